"""The units of fitted data that cross-validation leaves out."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Units:
    """Every array has one entry, or one row, for each unit.

    Two fits can be compared if they have the same `noun`, `labels`, `outcomes` and `measure`, in any order of units.
    """

    noun: str  # in the singular: "pair", "row", "observation"
    labels: pd.Index  # unique, and made of the user's own ids where there are any
    outcomes: NDArray[Any]  # the numbers that were observed, or a hash of them
    places: NDArray[np.integer]  # by which the problem finds a unit again, such as a row number or a pair of nodes
    measure: str  # of the outcome: "probability" if it is discrete, and else "density"
    # By number, the things whose own unknowns a unit informs, such as a pair's nodes. Folds spread each one's units.
    owners: NDArray[np.integer] | None = None
    # If these are a sample: how many of the data's units each stands for. Equal weights make one stratum.
    weights: NDArray[np.floating] | None = None
    # A sentence on why reweighted draws cannot stand for a fit without a unit, if so. All units are then refitted.
    leak: str = ""

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray[np.integer]) -> Self:
        by_unit = {name: getattr(self, name) for name in ("labels", "outcomes", "places", "owners", "weights")}
        return replace(self, **{name: x[rows] for name, x in by_unit.items() if x is not None})
