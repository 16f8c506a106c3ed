"""Find and clean the columns of a table."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError
from bayesembed.data.foreign import as_pandas
from bayesembed.data.ids import as_list
from bayesembed.data.limits import TABLE_CELLS
from bayesembed.data.typed_json import as_python
from bayesembed.data.wording import listed


def as_frame(source: Any, wanted: str, dtype: type | None = None) -> pd.DataFrame:
    """Take a DataFrame, a dict of columns or a list of dicts. `wanted` tells the user what to give instead."""
    source = as_pandas(source)
    if isinstance(source, dict) or (isinstance(source, list) and all(isinstance(row, dict) for row in source)):
        try:
            return pd.DataFrame(source, dtype=dtype)
        except ValueError as error:
            raise DataError(f"Give one list for each column, all of one length ({error}).") from None
    if not isinstance(source, pd.DataFrame):
        raise DataError(f"Give {wanted}, not a {type(source).__name__}.")
    return source


def find_name(wanted: Hashable, names: Iterable[Hashable]) -> Hashable | None:
    """Find a column's name as it is written, or else in another letter case or with stray spaces."""
    names = list(names)
    alike = [name for name in names if plain_name(name) == plain_name(wanted)]
    matches = [name for name in names if name == wanted] or alike
    if len(matches) > 1:
        raise DataError(f"Several columns could be {wanted!r}: {listed(matches)}. Rename or drop all but one.")
    return matches[0] if matches else None


def with_columns(table: pd.DataFrame, wanted: Sequence[str], remedy: str = "") -> pd.DataFrame:
    """The table with the wanted columns under their exact names."""
    table = as_pandas(table)
    if not isinstance(table, pd.DataFrame):
        raise DataError(f"Give a DataFrame with the columns {list(wanted)}, not a {type(table).__name__}.")
    found = {name: find_name(name, table.columns) for name in wanted}
    if absent := [name for name in wanted if found[name] is None]:
        raise DataError(f"The table has no column {absent[0]!r} among [{listed(table.columns, 20)}]. {remedy}".strip())
    renamed = {written: name for name, written in found.items() if written != name}
    return table.rename(columns=renamed) if renamed else table.copy(deep=False)


def plain_name(name: Hashable) -> str:
    return str(name).strip(" \t\r\n\xa0\ufeff").casefold()


def end_columns(table: pd.DataFrame, weight: Hashable | None = None) -> list[Hashable]:
    """Name the columns that hold a pair's ends: source and target, or else the first two that are not the weight."""
    named = [find_name(end, table.columns) for end in ("source", "target")]
    if None not in named:
        return named
    first_two = [name for name in table.columns if name != weight][:2]
    if len(first_two) < 2:
        raise DataError(f"A table of pairs needs a source and a target column, but has only [{listed(table.columns)}].")
    if first_two[0] == "Unnamed: 0":
        raise DataError("The column 'Unnamed: 0' holds saved row labels, not ids. Read the file with index_col=0.")
    misplaced = any(name not in (None, guess) for name, guess in zip(named, first_two, strict=True))
    if misplaced or table[first_two].shape[1] > 2 or first_two[0] == first_two[1]:
        raise DataError(f"Cannot tell which of {listed(table.columns)} are the ends. Name them 'source' and 'target'.")
    return first_two


def table_of_tuples(rows: Sequence[Any]) -> pd.DataFrame:
    """Lay out (source, target) or (source, target, weight) tuples without changing any id's type."""
    for number, row in enumerate(rows):
        if not isinstance(row, tuple | list) or len(row) not in (2, 3):
            raise DataError(f"Row {number} is {row!r}. Give (source, target) or (source, target, weight).")
    columns = {"source": [row[0] for row in rows], "target": [row[1] for row in rows]}
    if any(len(row) == 3 for row in rows):
        columns["weight"] = [row[2] if len(row) == 3 else 1 for row in rows]
    return pd.DataFrame({name: pd.Series(values, dtype=object) for name, values in columns.items()})


def without_empty_rows(table: pd.DataFrame, ends: list[Hashable], title: str) -> pd.DataFrame:
    """Drop the rows that hold nothing at all, and refuse any other row that lacks an end."""
    lacks_end = blanks(table[ends[0]]) | blanks(table[ends[1]])
    if not lacks_end.any():
        return table
    suspects = table[lacks_end]
    empty = np.all([blanks(column) for _, column in suspects.items()], axis=0)
    if not empty.all():
        row = suspects[~empty].iloc[:1]
        end = ends[0] if blanks(row[ends[0]])[0] else ends[1]
        raise DataError(
            f"Row {listed(row.index.tolist())} of {title} has nothing in column {end!r}. "
            "Fill it in or drop the row. A node without ties belongs in `nodes`."
        )
    kept = table[~lacks_end]
    # An empty row makes pandas read integer ids as floats.
    return kept.astype({end: "int64" for end in ends if _holds_whole_floats(kept[end])})


def _holds_whole_floats(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool(((column % 1 == 0) & (column.abs() < 2**53)).all())


def is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else pd.api.types.is_scalar(cell) and bool(pd.isna(cell))


def blanks(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biufmM":
        return column.isna().to_numpy()
    return np.fromiter(map(is_blank, column.tolist()), dtype=bool)


def as_numbers(column: pd.Series) -> np.ndarray:
    """Convert to floats: NaN where the cell is empty, and infinity where it holds anything but a real number."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    return np.where(blanks(column), np.nan, [_as_number(value) for value in as_list(column)])


def as_matrix(source: Any, role: str, unit: str, remedy: str) -> np.ndarray:
    """Copy a DataFrame or an array, which has a row for each `unit`, into a matrix of floats. NaN marks a gap."""
    source = as_pandas(source)
    if not isinstance(source, pd.DataFrame):
        try:
            array = np.ma.asarray(source) if np.ma.isMaskedArray(source) else np.asarray(source)
        except ValueError:
            raise DataError(f"The rows of the {role} differ in length. Mark what is missing with NaN.") from None
        if array.ndim not in (1, 2):
            given = f"an array of shape {array.shape}" if array.ndim else f"one {type(source).__name__}"
            raise DataError(f"Give the {role} as a table or an array with a row for each {unit}, not as {given}.")
        TABLE_CELLS.check(array.size, f"The array of the {role} has")
        if array.dtype.kind in "biuf":
            values = np.ma.filled(array.astype(float, order="C"), np.nan)
            if not np.isinf(values).any():
                return values[:, None] if values.ndim == 1 else values
        # In a list, one cell of text makes NumPy write all the others as text too.
        source = pd.DataFrame(np.asarray(source, dtype=object) if array.dtype.kind == "U" else array)
    values = np.empty(source.shape)
    for place, (name, column) in enumerate(source.items()):
        values[:, place] = np.where(column.isna(), np.nan, np.inf) if column.dtype.kind in "mM" else as_numbers(column)
        if len(bad := np.flatnonzero(np.isinf(values[:, place]))):
            raise DataError(
                f"Column {name!r} of the {role} holds {as_python(column.iloc[bad[0]])!r} in row "
                f"{source.index[bad[0]]}, which is no finite number. Mark a missing value with NaN, and {remedy}."
            )
    return values


def holds_numbers(column: pd.Series) -> bool:
    """Say whether a column is mostly numbers, even if they were read as text. Its first values decide."""
    finite = np.isfinite(as_numbers(column.dropna().head(100)))
    return 2 * int(finite.sum()) > len(finite)


def holds_texts(column: pd.Series) -> bool:
    filled = column[~blanks(column)]
    return column.dtype.kind in "OU" and len(filled) > 0 and not holds_numbers(filled)


def _as_number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return np.inf
