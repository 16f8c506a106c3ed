"""Word vectors that were fitted elsewhere."""

import os
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError
from bayesembed.data.vector_files import read_vectors
from bayesembed.data.wording import counted
from bayesembed.inference.driver import Run
from bayesembed.inference.point import Point
from bayesembed.models.text.words.fit import WordFit
from bayesembed.models.text.words.problem import WordProblem
from bayesembed.posterior.diagnostics import Diagnostics
from bayesembed.posterior.problem import MissingPiece


def read_word2vec(path: str | os.PathLike[str], *, limit: int | None = None) -> "GivenVectors":
    """Read word vectors in word2vec's text or binary format, or GloVe's. The file may be compressed.

    The result has the verbs of a point estimate. `limit` keeps only the first words, usually the most frequent.
    """
    return GivenVectors.of(*read_vectors(path, limit))


class _GivenProblem(WordProblem):
    name = written = "word vectors"

    def target(self) -> NoReturn:
        self._lacks("program")

    def default_engine(self) -> NoReturn:
        self._lacks("program")

    def to_dataset(self) -> NoReturn:
        raise MissingPiece("These vectors were not fitted here. Save them with `save_word2vec`.")

    def _lacks(self, piece: str) -> NoReturn:
        raise MissingPiece(f"These vectors were not fitted here, so they have no {piece}.")


class _NoVerdict(Diagnostics):
    @property
    def verdict(self) -> str:
        return "They were fitted elsewhere, so they have no diagnostics and no intervals."


class GivenVectors(WordFit):
    @classmethod
    def of(cls, table: pd.DataFrame, notes: tuple[str, ...] = ()) -> "GivenVectors":
        """From a table of numbers that is indexed by word."""
        if table.empty or not all(isinstance(word, str) for word in table.index) or not table.index.is_unique:
            raise DataError("Give a table with a row of numbers for each word, and the words, each once, as its index.")
        if not all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
            raise DataError("Every column of a table of vectors must hold numbers. Make the words its index.")
        if list(table.columns[:2]) == ["mean_0", "sd_0"]:  # from `embedding`
            table = table.iloc[:, ::2]
        vectors = np.ascontiguousarray(table.to_numpy(np.float32, na_value=np.nan))
        if not (is_finite := np.isfinite(vectors).all(axis=1)).all():
            raise DataError(f"The vector of {table.index[is_finite.argmin()]!r} has a missing or infinite number.")
        corpus = Corpus.of_numbers(table.index.tolist(), [], [0])
        corpus.notes = notes
        run = Run(Point(), {"vectors": vectors[None, None]}, {}, [{}], [], 0, 1, True, "complete")
        return cls(_GivenProblem(None, corpus), run, _NoVerdict(np.nan, np.nan, [], "none"))

    @property
    def _title(self) -> str:
        return "Word vectors"

    def _description(self) -> list[str]:
        words, dim = self._centres.shape
        return [f"{counted(words, 'word')} in {counted(dim, 'dimension')}.", *self._problem.corpus.notes]


def as_word_fit(vectors: Any) -> WordFit:
    """A fit as it is, or else a table indexed by word or a file of vectors."""
    if isinstance(vectors, WordFit):
        return vectors
    if isinstance(vectors, pd.DataFrame):
        return GivenVectors.of(vectors)
    if isinstance(vectors, str | os.PathLike):
        return read_word2vec(vectors)
    raise DataError(
        f"Give a fit of words, a table indexed by word or a file of vectors, not a {type(vectors).__name__}."
    )
