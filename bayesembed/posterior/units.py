"""The units of fitted data that cross-validation leaves out."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats

Ints = NDArray[np.integer]
Hashes = NDArray[np.uint64]

_BY_UNIT = ("labels", "outcomes", "places", "owners", "weights", "groups")


@dataclass(frozen=True, eq=False)
class Units:
    """Every array has one entry, or one row, for each unit.

    Two fits can be compared if they have the same `noun`, `labels`, `outcomes` and `measure`, in any order of units.
    """

    noun: str  # in the singular: "pair", "row", "observation"
    labels: pd.Index  # made of the user's own ids where there are any
    outcomes: NDArray[Any]  # the numbers that were observed, or their `fingerprints`
    places: Ints  # by which the problem finds a unit again, such as a row number or a pair of nodes
    measure: str  # of the outcome: "probability" if it is discrete, and else "density"
    # By number, the things whose own unknowns a unit informs, such as a pair's nodes. Folds spread each one's units.
    owners: Ints | None = None
    # If these are a sample: how many of the data's units each stands for. Equal weights make one stratum.
    weights: Floats | None = None
    # A clause on why reweighted draws cannot stand for a fit without a unit, if so. All units are then refitted.
    leak: str = ""
    unscored: tuple[str, ...] = ()  # by name, terms of the log density that belong to no unit and to no prior
    groups: Ints | None = None  # units of one group are left out together
    source: Any = None  # the whole data, for a problem that no longer holds the units that it is to score

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def count(self) -> int:
        """Of the data's units, sampled or not."""
        return len(self) if self.weights is None else round(self.weights.sum())

    def take(self, rows: Ints) -> Self:
        by_unit = {name: getattr(self, name) for name in _BY_UNIT}
        return replace(self, **{name: x[rows] for name, x in by_unit.items() if x is not None})

    def order(self) -> Ints:
        """A shuffle that depends on the labels alone, and not on the order in which they come."""
        return hashed(self.labels).argsort(kind="stable")

    def at_most(self, size: int) -> Self:
        """A sample, which every fit of the same data shares."""
        if len(self) <= size:
            return self
        return replace(self.take(np.sort(self.order()[:size])), weights=np.full(size, len(self) / size))

    def total(self, values: Floats) -> float:
        """Over all the data's units, from a value for each of these."""
        return float(values.sum() if self.weights is None else self.weights @ values)

    def error(self, values: Floats) -> float:
        """The standard error of `total`: from one data set to another, and from one sample of its units to another."""
        with np.errstate(invalid="ignore"):
            variance = self.total((values - self.total(values) / self.count) ** 2)
            return float(np.sqrt(variance + self.sampling_error(values) ** 2))

    def sampling_error(self, values: Floats) -> float:
        if self.weights is None:
            return 0.0
        strata = ((weight, values[self.weights == weight]) for weight in np.unique(self.weights))
        return float(np.sqrt(sum(weight * (weight - 1) * len(x) * x.var() for weight, x in strata)))


def hashed(ids: pd.Index) -> Hashes:
    return pd.util.hash_array(np.array(list(map(repr, ids.tolist())), object), categorize=False)


def fingerprints(matrix: Any, columns: pd.Index) -> Hashes:
    """A number for each row of a sparse matrix, whatever the order of its named columns."""
    cells, prints = matrix.tocoo(), np.zeros(matrix.shape[0], np.uint64)
    values = np.where(np.isnan(cells.data), np.nan, cells.data).astype(float)  # NaN has many patterns of bits
    np.add.at(prints, cells.row, pd.util.hash_array(hashed(columns)[cells.col] + pd.util.hash_array(values)))
    return prints
