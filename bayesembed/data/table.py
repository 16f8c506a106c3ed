"""Rows of numbers, with gaps."""

import copy
import os
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesembed.data import tables, typed_json
from bayesembed.data.errors import DataError
from bayesembed.data.files import existing
from bayesembed.data.foreign import as_pandas
from bayesembed.data.ids import as_index, decode_ids, encode_ids
from bayesembed.data.number_files import Found, read_numbers
from bayesembed.data.wording import counted, listed

Floats = NDArray[np.float64]
_REMEDY = "drop a column of text or dates, make it the index, or code it as numbers"


class Table:
    """Rows of numbers. NaN marks what is missing.

    Args:
        source: a DataFrame or Series, an array, a list of rows, a dict of columns, another Table, or the path of a
            delimited, .xlsx or Parquet file.
    """

    values: Floats
    names: pd.Index
    index: pd.Index
    notes: tuple[str, ...]

    def __init__(self, source: Any) -> None:
        frame, labels, self.notes, self._is_bare = _read(source)
        self.values, self.names, self.index = _numbers(frame), _own(frame.columns), labels.copy()
        if not self.values.size:
            raise DataError("The table is empty. Give a row for each case, and a column for each number measured.")
        if not self.names.is_unique:
            repeated = self.names[self.names.duplicated()].tolist()[0]
            raise DataError(f"Several columns are named {repeated!r}. Rename or drop all but one.")

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype)

    def __repr__(self) -> str:
        return "\n- ".join([f"Table: {self.describe()}", *self.notes])

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, self.index, self.names, copy=True)

    def describe(self) -> str:
        text = f"{counted(len(self), 'row')} of {counted(len(self.names), 'column')}."
        if missing := int(np.isnan(self.values).sum()):
            text += f" Of {counted(self.values.size, 'value')}, {missing:,} missing."
        return text

    def aligned(self, source: Any) -> Self:
        """New rows, perhaps none, with these columns in this order. Names match where both have them, else places."""
        frame, labels, notes, is_bare = _read(source)
        if len(self.names) > 1 and frame.shape[1] == 1 and _is_flat(source):
            frame, labels = frame.T, frame.columns  # one row, as `array[0]` or `table.iloc[0]` gives it
        if frame.shape == (0, 0):
            frame = pd.DataFrame(columns=self.names)
        rows = copy.copy(self)
        rows.values = _numbers(frame.iloc[:, self.places(frame.columns, is_bare)])
        rows.index, rows.notes = labels.copy(), notes
        return rows

    def places(self, columns: pd.Index, is_bare: bool = False) -> list[int]:
        """Where these columns lie among those of new rows. The numbers of a bare array's columns are no names."""
        if not (is_bare or columns.equals(self.names)):
            found = [tables.find_name(name, columns) for name in self.names]
            pairs = zip(self.names.tolist(), found, strict=True)
            absent = [name for name, match in pairs if match is None or (match != name and found.count(match) > 1)]
            if not absent:
                return list(map(columns.tolist().index, found))
            if not (_is_unnamed(columns) or _is_unnamed(self.names)):
                raise DataError(
                    f"The new rows have no column {absent[0]!r} among [{listed(columns, 20)}]. "
                    "Add it, with NaN if it was not measured."
                )
        if len(columns) != (width := len(self.names)):
            raise DataError(
                f"The new rows have {counted(len(columns), 'column')}. Give {width:,}: {listed(self.names, 20)}."
            )
        return list(range(width))

    def with_values(self, values: ArrayLike) -> Self:
        """These columns with other numbers. Another count of rows is numbered from zero."""
        other = copy.copy(self)
        other.values, other.notes = np.array(values, dtype=np.float64, order="C"), ()
        if other.values.shape[1:] != self.values.shape[1:]:
            raise DataError(f"Give {counted(len(self.names), 'column')}, not an array of shape {other.values.shape}.")
        other.index = self.index if len(other) == len(self) else pd.RangeIndex(len(other))
        return other

    def to_dataset(self) -> Any:
        import xarray as xr

        index = self.index
        ids = {"range": [index.start, index.stop, index.step]} if isinstance(index, pd.RangeIndex) else index.tolist()
        about = typed_json.dumps([ids, list(index.names), self.notes])
        attrs = {"names": encode_ids(self.names), "about": about}
        return xr.Dataset({"values": (("row", "column"), self.values)}, attrs=attrs)

    @classmethod
    def from_dataset(cls, dataset: Any) -> Self:
        ids, levels, notes = typed_json.loads(dataset.attrs["about"])
        if isinstance(ids, dict):
            index = pd.RangeIndex(*ids["range"], name=levels[0])
        elif len(levels) > 1:
            index = pd.MultiIndex.from_tuples(ids, names=levels)
        else:
            is_time = all(isinstance(value, pd.Timestamp | pd.Timedelta | pd.Period) for value in ids)
            index = (pd.Index(ids) if is_time else as_index(ids)).rename(levels[0])
        table = cls(pd.DataFrame(dataset["values"].to_numpy(), index, as_index(decode_ids(dataset.attrs["names"]))))
        table.notes = notes
        return table


def _read(source: Any) -> Found:
    if isinstance(source, str | os.PathLike):
        return read_numbers(existing(source, "Give a path, a DataFrame or an array."))
    if isinstance(source, Table):
        frame = pd.DataFrame(source.values, source.index, source.names, copy=False)
        return Found(frame, source.index, source.notes, source._is_bare)
    labelled = _as_labelled(source)
    frame = pd.DataFrame(_numbers(source), copy=False) if labelled is None else labelled
    return Found(frame, frame.index, is_bare=labelled is None)


def _as_labelled(source: Any) -> pd.DataFrame | None:
    source = as_pandas(source)
    if hasattr(type(source), "to_pandas"):  # xarray
        source = source.to_pandas()
    if isinstance(source, pd.Series):
        return source.to_frame()
    if isinstance(source, dict) and not any(map(pd.api.types.is_list_like, source.values())):
        source = [source]  # one row
    is_records = isinstance(source, list) and all(isinstance(row, dict) for row in source)
    if is_records or isinstance(source, pd.DataFrame | dict):
        return tables.as_frame(source, "a table")
    return pd.DataFrame(source) if isinstance(source, np.ndarray) and source.dtype.names else None


def _numbers(source: Any) -> Floats:
    return tables.as_matrix(source, "data", "case", _REMEDY)


def _own(names: pd.Index) -> pd.Index:
    return names.copy() if isinstance(names, pd.RangeIndex) else as_index(names)


def _is_unnamed(names: pd.Index) -> bool:
    return names.equals(pd.RangeIndex(len(names)))


def _is_flat(source: Any) -> bool:
    return isinstance(source, list | tuple | np.ndarray | pd.Series) and np.ndim(source) == 1
