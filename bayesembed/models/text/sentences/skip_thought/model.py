"""SkipThought's settings, and the verbs of its fit."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from bayesembed.data.documents import Documents
from bayesembed.data.errors import DataError, require_count
from bayesembed.models.base import Model
from bayesembed.models.text.sentences.fit import SentenceFit
from bayesembed.models.text.sentences.lexicon import table_in, word_table
from bayesembed.models.text.sentences.skip_thought.problem import SkipThoughtProblem

MOST_DIM = 4800
_FORMS = ("uni", "bi", "combine")


class SkipThoughtFit(SentenceFit):
    _problem: SkipThoughtProblem

    def expand(self, vectors: Any) -> Self:
        """A fit that also reads the other words of `vectors`: a table indexed by word, a word model's fit or a file.

        A linear regression on the words that both know maps the given vectors to the encoder's own.
        """
        table = word_table(vectors)
        if (shared := self._problem.trained.isin(table.index).sum()) <= table.shape[1]:
            raise DataError(
                f"The fit knows {shared:,} words of `vectors`, and needs more than their {table.shape[1]:,} columns. "
                "Give vectors of more words, spelled in lower case."
            )
        return replace(self, _problem=SkipThoughtProblem(self.model, self.data, table))

    def untrained(self) -> Self:
        """The same encoder with the weights that training began from: a baseline for any evaluation."""
        sites = self._run.sites
        weights = np.array([[self._problem.first_weights(seed) for seed in chain] for chain in sites["seed"]])
        diagnostics = replace(self.diagnostics, problems=["These are the weights from before the training."])
        return replace(self, _run=replace(self._run, sites=sites | {"weights": weights}), diagnostics=diagnostics)


@dataclass(frozen=True, eq=False, repr=False)
class SkipThought(Model[SkipThoughtFit]):
    """Skip-thought vectors: a GRU reads a sentence, and learns to predict the sentences before and after it.

    Args:
        dim: the length of a sentence's vector.
        form: "uni" reads forward, "bi" reads both ways, and "combine" joins one of each, trained side by side.
        word_dim: the length of a word's vector.
        max_words: how many of the most frequent words are learned. Others are skipped, until `fit.expand`.
    """

    dim: int = 256
    _: KW_ONLY
    form: str = "bi"
    word_dim: int = 128
    max_words: int = 20_000

    engines = ("point", "bootstrap")
    result = SkipThoughtFit
    container = Documents

    def __post_init__(self) -> None:
        require_count("dim", self.dim, least=4)
        require_count("word_dim", self.word_dim)
        require_count("max_words", self.max_words)
        if max(self.dim, self.word_dim) > MOST_DIM:
            raise DataError(f"`dim` and `word_dim` can be at most {MOST_DIM:,}.")
        if self.form not in _FORMS:
            raise DataError(f"`form` must be one of {', '.join(map(repr, _FORMS))}, not {self.form!r}.")

    @property
    def units(self) -> tuple[tuple[int, ...], ...]:
        """By network and direction."""
        forward = {"uni": self.dim, "bi": 0, "combine": self.dim // 2}[self.form]
        both = self.dim - forward
        return tuple(units for units in ((forward,), (both // 2, both - both // 2)) if all(units))

    def fit(self, data: Any, *, chains: int = 1, **options: Any) -> SkipThoughtFit:
        """As `Model.fit`, but with one chain by default, since each is a whole training."""
        return super().fit(data, chains=chains, **options)

    def bind(self, data: Any) -> SkipThoughtProblem:
        return data if isinstance(data, SkipThoughtProblem) else SkipThoughtProblem(self, Documents(data))

    def from_dataset(self, dataset: Any) -> SkipThoughtProblem:
        return SkipThoughtProblem(self, Documents.from_dataset(dataset), table_in(dataset))
