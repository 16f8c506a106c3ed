"""A free vector for each text, which helps to predict its words (Le and Mikolov, 2014)."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus, running_text
from bayesembed.data.errors import DataError, require_count
from bayesembed.inference.engine import Arrays, Engine, Generator
from bayesembed.models.base import Model
from bayesembed.models.text.sentences.fit import SentenceFit
from bayesembed.models.text.sentences.problem import Rows, SentenceProblem
from bayesembed.models.text.trained import Stored, Trained, VectorTrainer
from bayesembed.models.text.words import program
from bayesembed.models.text.words.parts import Part, halves_of_each
from bayesembed.models.text.words.predictive import Training
from bayesembed.models.text.words.training.layout import Layout
from bayesembed.models.text.words.training.texts import TextLesson
from bayesembed.numerics.arrays import Singles

_FEWEST_EPOCHS = 10  # as a text's vector is moved only by its own few words


class ParagraphProblem(Trained, SentenceProblem):
    model: "ParagraphVectors"

    @property
    def dim(self) -> int:
        return self.model.dim

    @property
    def evidence(self) -> NDArray[np.int64]:
        return np.diff(self.corpus.starts)

    @cached_property
    def layout(self) -> Layout:
        is_dm = self.model.form == "dm"
        return self.model.lay_out(self.corpus, self.dim, self.model.window * is_dm, pooled=is_dm, has_texts=True)

    def admit(self, engine: Engine) -> None:
        super().admit(engine)
        if np.count_nonzero(self.evidence) < 2:
            raise DataError("Paragraph vectors tell texts apart, so they need two or more that have words.")

    def trainer(self, part: Part, threads: int) -> VectorTrainer:
        return self._lesson(part, self.model.threads_of(threads))

    def program(self) -> None:
        program.program(self.layout)

    def halves(self, rng: Generator) -> list[Part]:
        return halves_of_each(self.corpus, rng)

    def fitted_vectors(self, draws: Arrays, rows: Rows) -> Singles:
        return self.gaussians.draw(draws["seed"], rows, rows)

    def vectors(self, draws: Arrays, texts: Corpus) -> Singles:
        """A new text is known as well as the fitted texts of about its length are."""
        learned, lengths = self.learned, np.diff(texts.starts)
        keys = np.array([2**32 + zlib.crc32(texts.tokens_of(text).tobytes()) for text in range(texts.n_texts)], int)
        estimates = (self._reader.infer(learned, texts, keys) - learned["centre"]) @ learned["axes"]
        vectors = np.empty((len(draws["seed"]), *estimates.shape), np.float32)
        for octave in np.unique(_octaves(lengths)):
            rows, gaps = np.flatnonzero(_octaves(lengths) == octave), np.abs(_octaves(self.evidence) - octave)
            gaussians = self.gaussians.for_new(estimates[rows], learned["vectors"], np.flatnonzero(gaps == gaps.min()))
            vectors[:, rows] = gaussians.draw(draws["seed"], np.arange(len(rows)), keys[rows])
        return vectors * (lengths > 0)[:, None]

    def _lesson(self, part: Part, threads: int) -> TextLesson:
        epochs = self.model.epochs or max(self.model.epochs_for(self.corpus), _FEWEST_EPOCHS)
        return TextLesson(self.layout, part, epochs, threads)

    @cached_property
    def _reader(self) -> TextLesson:
        return self._lesson(Part.whole(self.corpus), 1)


def _octaves(lengths: Rows) -> Rows:
    return np.frexp(lengths)[1]


@dataclass(frozen=True, eq=False, repr=False)
class ParagraphVectors(Training, Model[SentenceFit]):
    """Vectors of texts. A new text's is inferred with all else held fixed. Other arguments are `SkipGram`'s.

    Args:
        dim: the length of a text's vector.
        form: "dbow", in which the vector alone predicts each word, or "dm", in which it is averaged with the word's
            neighbours within the `window`.
    """

    dim: int = 100
    form: str = field(default="dbow", kw_only=True)
    window: int = field(default=5, kw_only=True)
    min_count: int = field(default=5, kw_only=True)

    engines = ("halves", "point")
    container = Corpus
    result = SentenceFit

    def __post_init__(self) -> None:
        require_count("dim", self.dim)
        require_count("min_count", self.min_count)
        self.check(self.window)
        if self.form not in ("dbow", "dm"):
            raise ValueError(f"`form` must be 'dbow' or 'dm', not {self.form!r}.")

    def bind(self, data: Any) -> ParagraphProblem:
        return ParagraphProblem(self, *(data if isinstance(data, Stored) else (running_text(data, self.min_count), {})))

    def from_dataset(self, dataset: Any) -> Stored:
        return Stored.read(dataset)
