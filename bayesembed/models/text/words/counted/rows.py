"""The sparse rows of a weighted matrix, as vectors with a coordinate for each context."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NoReturn, cast

import numpy as np
import pandas as pd
from scipy import sparse

from bayesembed.inference.driver import Controls
from bayesembed.inference.engine import Arrays
from bayesembed.models.text.words.counted.problem import CountedProblem, Factors, Plain
from bayesembed.models.text.words.problem import Vectors, WordProblem
from bayesembed.numerics.arrays import Floats, blocks
from bayesembed.posterior.problem import MissingPiece, Scores
from bayesembed.posterior.ranking import Ints

_PAIRS_AT_ONCE = 1024


class RowsProblem(CountedProblem):
    """The rows are quicker to count again than to store, so a saved fit holds only the corpus."""

    _rows: list[sparse.csr_array] | None = None

    def learn(self, controls: Controls) -> None:
        counts = self.model.count(self.corpus)
        self._rows = [_unit_rows(self.whole_matrix(counts)), *self.without_groups(counts, _unit_rows, controls)]

    @property
    def rows(self) -> list[sparse.csr_array]:
        """Each estimate's."""
        if self._rows is None:
            self.learn(Controls(progress=False))
        return cast(list[sparse.csr_array], self._rows)

    @cached_property
    def estimates(self) -> tuple[WordProblem, Arrays]:
        return _PlainRows(self, self.rows), {}

    @property
    def factors(self) -> NoReturn:
        raise MissingPiece(
            "A fit with `dim=None` has no dense vectors. Its rows are in `fit.matrix()`. Or give a `dim`."
        )

    def in_own_span(self, words: Ints) -> CountedProblem:
        """With dense vectors for these words alone, on axes that keep all the cosines among them."""
        products = np.stack([(each[words] @ self.rows[0][words].T).toarray() for each in self.rows])
        squares, axes = np.linalg.eigh(products[0])
        vectors = np.zeros((len(products), self.corpus.n_words, len(words)), np.float32)
        vectors[:, words] = products @ (axes / np.sqrt(squares.clip(1e-4)))
        learned = self.learned._replace(factors=Factors(vectors, squares))
        return CountedProblem(replace(self.model, dim=len(words)), self.corpus, learned)

    def count_empty(self) -> int:
        return int(np.count_nonzero(np.diff(self.rows[0].indptr) == 0))


def _unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    matrix.data /= np.sqrt(np.bincount(matrix.indices, matrix.data**2), dtype=np.float32)[matrix.indices]
    return matrix.T.tocsr()


class _PlainRows(Plain):
    def __init__(self, problem: RowsProblem, rows: list[sparse.csr_array]) -> None:
        super().__init__(problem.model, problem.corpus)
        self.rows = rows

    def cosines(self, draws: Arrays, probes: Ints, words: Ints, combine: Callable[[Vectors], Vectors]) -> Floats:
        return np.stack([combine((each[words] @ each[probes].T.toarray()).clip(0, 1)) for each in self.rows])

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        name = super().scores(draws, table[:0], kind).name
        words, others = self.number(table["word"]), self.number(table["other"])

        def cosines(rows: Ints) -> Floats:
            for probes, rest in ((words[rows], others[rows]), (others[rows], words[rows])):
                if len(rows) and (probes == probes[0]).all():
                    return self.cosines(draws, probes[:1], rest, lambda found: found[..., 0])
            found = np.empty((len(self.rows), len(rows)))
            for part in blocks(len(rows), _PAIRS_AT_ONCE):
                found[:, part] = [(x[words[rows[part]]] * x[others[rows[part]]]).sum(axis=1) for x in self.rows]
            return found

        return Scores(name, cosines)
