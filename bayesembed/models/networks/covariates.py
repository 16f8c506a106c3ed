"""Covariates of pairs of nodes, held node by node so that no table of all pairs is needed."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayesembed.numerics.arrays import Floats


class Kind(IntEnum):
    SUM = 0  # left[i] + right[j]
    EQUAL = 1  # 1 if left[i] == right[j], and otherwise 0
    GAP = 2  # |left[i] - right[j]|
    TABLE = 3  # table[i, j]


class Factor(NamedTuple):
    """A number for each pair (i, j). `left` and `right` are finite, and whole numbers below 2**24 for EQUAL."""

    kind: Kind
    left: Floats
    right: Floats
    table: sparse.csr_array | None = None

    def of_pairs(self, sources: NDArray[np.int64], targets: NDArray[np.int64]) -> Floats:
        if self.table is not None:
            return self.table[sources, targets] if len(sources) else np.empty(0)
        left, right = self.left[sources], self.right[targets]
        return (
            left + right if self.kind == Kind.SUM else np.abs(left - right) if self.kind == Kind.GAP else left == right
        )


@dataclass(frozen=True)
class Covariates:
    """Named columns, each the product of its factors. Those of an undirected one-mode network are symmetric."""

    names: tuple[str, ...] = ()
    columns: tuple[tuple[Factor, ...], ...] = ()

    def __len__(self) -> int:
        return len(self.names)

    @property
    def is_additive(self) -> NDArray[np.bool_]:
        """Marks the columns that are a number of the source plus a number of the target."""
        return np.array([[factor.kind for factor in column] == [Kind.SUM] for column in self.columns], dtype=bool)

    def of_nodes(self, n_sources: int, *, receiving: bool) -> Floats:
        """By additive column and node, the node's own part less its mean. A second mode is always receiving."""
        rows = []
        for (factor,) in compress(self.columns, self.is_additive):
            modes = (
                [factor.left[:n_sources], factor.right[n_sources:]]
                if n_sources
                else [factor.right if receiving else factor.left]
            )
            rows.append(np.concatenate([mode - np.mean(mode) for mode in modes]))
        return np.array(rows)

    def of_pairs(self, pairs: NDArray[np.int64]) -> Floats:
        """By pair and column."""
        values = np.ones((len(self), len(pairs)))
        for row, column in zip(values, self.columns, strict=True):
            for factor in column:
                row *= factor.of_pairs(*pairs.T)
        return values.T
