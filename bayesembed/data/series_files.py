"""Read series by time from a file, or from a frame that has no index."""

import os
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data.files import existing
from bayesembed.data.foreign import as_pandas, is_foreign
from bayesembed.data.number_files import Found, read_numbers
from bayesembed.data.tables import blanks, find_name, holds_numbers, plain_name
from bayesembed.data.times import packed_dates, read_times

_TIME_NAMES = ("time", "t", "date", "datetime", "timestamp", "year", "step")
_WITH_OFFSET = r"\d{4}-\d\d-\d\d[T ][\d:.]+(?:Z|[-+]\d\d:?\d\d)"


def indexed_by_time(source: Any, time: Hashable) -> tuple[Any, Hashable, tuple[str, ...]]:
    """Give the source, what is left of `time`, and notes. Only a path or a foreign frame is changed."""
    if isinstance(source, str | os.PathLike):
        found = read_numbers(existing(source, "Give a path, a DataFrame or an array."))
    elif is_foreign(source) and isinstance(source := as_pandas(source), pd.DataFrame):
        found = Found(source, source.index)
    else:
        return source, time, ()
    table, notes = found.cells.set_axis(found.labels), found.notes
    has_labels = not isinstance(found.labels, pd.RangeIndex) and (found.labels.name or found.labels.dtype.kind != "i")
    if time is not None:
        name = find_name(time, table.columns)
        if name is None and plain_name(time) != plain_name(found.labels.name):
            return table, time, notes
    elif (name := None if has_labels else _time_column(table)) is not None:
        notes += (f"Took the column {name!r} as the times. If it is not, name another with time=.",)
    table = table if name is None else table.set_index(name)
    return table.set_axis(_as_times(table.index, found.cells.index)), None, notes


def _time_column(table: pd.DataFrame) -> Hashable:
    """The only column that is not numbers, or else the first that is named like a time and has no repeats."""
    others = [name for name, column in table.items() if column.dtype.kind == "M" or _holds_text(column)]
    named = [name for name, column in table.items() if plain_name(name) in _TIME_NAMES and _is_ordered(column)]
    names = others if len(others) == 1 else named
    return names[0] if names and table.shape[1] > 1 else None


def _holds_text(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and not holds_numbers(column) and not blanks(column).all()


def _is_ordered(column: pd.Series) -> bool:
    return column.is_unique and (column.is_monotonic_increasing or column.is_monotonic_decreasing)


def _as_times(labels: pd.Index, rows: pd.Index) -> pd.Index:
    if isinstance(labels, pd.RangeIndex) or labels.dtype.kind not in "Oif" or labels.hasnans or labels.empty:
        return labels
    if labels.astype(str).str.fullmatch(_WITH_OFFSET).all():  # clock times would repeat an hour in autumn
        return pd.to_datetime(labels, format="ISO8601", utc=True, errors="coerce")
    times = read_times(labels, lambda at: f"The time in row {rows[at]}")
    if times.dtype.kind == "f" and (times % 1 == 0).all():
        dates = packed_dates(times) if (times >= 10**7).all() else None
        times = times.astype(np.int64) if dates is None else dates
    return times.rename(labels.name)
