"""Shifted positive pointwise mutual information, which skip-gram factors implicitly (Levy and Goldberg, 2014)."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import require_between
from bayesembed.data.limits import Limit
from bayesembed.models.text.words.counted.fit import CountedFit
from bayesembed.models.text.words.counted.gap import skip_gram_gap
from bayesembed.models.text.words.counted.model import CountedModel
from bayesembed.models.text.words.counted.problem import CountedProblem
from bayesembed.models.text.words.counted.rows import RowsProblem
from bayesembed.models.text.words.counting import cooccurrences
from bayesembed.models.text.words.fit import WordFit, Words
from bayesembed.models.text.words.problem import Vectors
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.ranking import Ints

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAPPED = 30
_DENSE_ROWS = Limit(3 * 10**8, "cells", 8, "Name fewer words, or use `fit.matrix()`, which is sparse.")


class SPPMIFit(CountedFit):
    def matrix(self) -> sparse.csr_array:
        """The shifted positive PMI of words by contexts, both in the order of `data.vocabulary`."""
        return self.model.weigh(self.model.count(self.data)).T.tocsr()

    def gap(self) -> pd.DataFrame:
        """Skip-gram's `objective` at this fit, its `optimum`, and the `gap` between them as a share of the optimum.

        The rows sum over all pairs of words, and over those that were seen together.
        """
        counts = self.model.count(self.data)
        directions = self._problem.directions if self.model.dim else None
        contexts, words = self.model.noise(counts)
        return skip_gram_gap(counts, contexts, words, self.model.weigh(counts), directions)


class SparseFit(SPPMIFit):
    _problem: RowsProblem

    def vectors(self, words: Words | None = None) -> pd.DataFrame:
        """Some words' rows of the `matrix`, at length one, with a column for each context."""
        return super().vectors(words).set_axis(self.data.vocabulary.rename("context"), axis=1)

    def plot(self, words: Words | None = None, *, prob: float = 0.9) -> "Figure":
        if isinstance(words, str):
            words = [words, *self.rank(word=words, k=_MAPPED // 2).index]
        index, numbers = self._look_up(self._telling_words(_MAPPED) if words is None else words)
        return WordFit(self._problem.in_own_span(numbers), self._run, self.diagnostics).plot(index, prob=prob)

    def _centres_of(self, numbers: Ints, known: Vectors | None = None) -> Vectors:
        _DENSE_ROWS.check(len(numbers) * self.data.n_words, "Dense rows for these words have")
        return self._problem.rows[0][numbers].toarray()


@dataclass(frozen=True, eq=False, repr=False)
class SPPMI(CountedModel):
    """How much more often than chance each word is near each other, as sparse rows or by their truncated SVD.

    Args:
        dim: the number of singular vectors, or None to keep the sparse rows.
        window: the words to each side that count as near.
        negatives: skip-gram's noise words for each pair. Its logarithm is taken off the PMI.
        smoothing: the power of their counts by which contexts are expected. With 1 the PMI is the usual one.
        exponent: the power of the singular values in the vectors. With 0.5 words and contexts share them equally.
        min_count: rarer words are set aside.
        groups: of texts, each of which the bootstrap leaves out once. More give steadier intervals, and take longer.
    """

    dim: int | None = 100  # type: ignore[assignment]
    _: KW_ONLY
    negatives: float = 1
    smoothing: float = 0.75
    exponent: float = 0.5

    def __post_init__(self) -> None:
        if self.dim is None:
            replace(self, dim=1)  # which checks the other settings
            return
        super().__post_init__()
        require_between("negatives", self.negatives)
        self._require_power("smoothing")

    @property
    def result(self) -> Any:  # type: ignore[override]
        return SPPMIFit if self.dim else SparseFit

    @property
    def why_empty(self) -> str:
        remedy = "Lower `negatives`." if self.negatives > 1 else "Give longer texts."
        return f"A word's row is empty unless its PMI with some word is above log({self.negatives:g}). {remedy}"

    @property
    def problem(self) -> type[CountedProblem]:
        return CountedProblem if self.dim else RowsProblem

    def count(self, corpus: Corpus) -> sparse.csr_array:
        return cooccurrences(corpus, self.window)

    def noise(self, counts: sparse.csr_array) -> tuple[Floats, Floats]:
        """Factors for contexts and for words, whose product is how many noise pairs skip-gram expects."""
        uses = counts @ np.ones(counts.shape[1])
        shares = np.where(uses > 0, uses**self.smoothing, 0)
        return self.negatives * shares / max(shares.sum(), 1), uses

    def weigh(self, counts: sparse.csr_array) -> sparse.csr_array:
        contexts, words = (factor.astype(np.float32) for factor in self.noise(counts))
        matrix = counts.copy()
        matrix.data /= np.repeat(contexts, np.diff(matrix.indptr)) * words[matrix.indices]
        np.log(np.maximum(matrix.data, 1, out=matrix.data), out=matrix.data)
        matrix.eliminate_zeros()
        return matrix
