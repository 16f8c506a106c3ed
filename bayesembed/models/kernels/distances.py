"""What a table must be for distances between its rows to be computed."""

import numpy as np

from bayesembed.data.errors import DataError
from bayesembed.data.table import Table
from bayesembed.data.wording import listed

_WIDEST = 1e100  # so that squares neither overflow nor vanish


def require_complete(table: Table, title: str, remedy: str = "fill them in") -> Table:
    if (gaps := np.isnan(table.values).any(axis=0)).any():
        raise DataError(
            f"{title} has missing cells in the column {listed(table.names[gaps].tolist())}, and a kernel needs whole "
            f"rows. Drop those rows with `table.dropna()`, or {remedy}."
        )
    return table


def require_moderate(table: Table) -> None:
    sizes = np.abs(table.values).max(axis=0)
    if (extreme := (sizes > _WIDEST) | ((sizes > 0) & (sizes < 1 / _WIDEST))).any():
        raise DataError(
            f"The column {listed(table.names[extreme].tolist())} reaches {sizes[extreme][0]:.1e}. Change its units, so "
            f"that its largest value lies between {1 / _WIDEST:.0e} and {_WIDEST:.0e}."
        )
