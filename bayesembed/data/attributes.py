"""One value for each node or person, as users name or give it."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError

ByNode: TypeAlias = Hashable | pd.Series | Mapping[Hashable, Any]


def values_by_id(given: ByNode, table: pd.DataFrame, locate: Callable[[Iterable[Hashable]], np.ndarray]) -> pd.Series:
    """A column of the table, or a Series or dict by id, in the order of the table's rows."""
    if isinstance(given, pd.Series | Mapping):
        values = given if isinstance(given, pd.Series) else pd.Series(list(given.values()))
        return values.set_axis(locate(given.keys())).reindex(range(len(table)))
    if not isinstance(given, Hashable):
        raise TypeError(f"Give an attribute's name, or a Series or dict by id, not a {type(given).__name__}.")
    if given not in table:
        choices = f"Choose from {', '.join(map(repr, table))}, or give" if len(table.columns) else "Give"
        raise DataError(f"There is no attribute {given!r}. {choices} a Series or dict by id.")
    return table[given]
