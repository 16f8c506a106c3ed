"""What every source of counts is first turned into: rows of numbered entities, features and times.

Cells are checked and converted once for each distinct value, which is what makes long tables quick to read.
"""

import os
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError
from bayesembed.data.files import existing
from bayesembed.data.ids import as_index
from bayesembed.data.sheets import is_parquet, read_parquet, read_sheet
from bayesembed.data.tables import as_frame, as_numbers, blanks, find_name
from bayesembed.data.times import Where, read_times
from bayesembed.data.wording import counted, listed
from bayesembed.data.written_ids import doubtful_id_notes, typed_ids

_GROUPED = re.compile(r"\s*[1-9]\d{0,2}([.,]\d{3})+\s*")
_PADDING = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}\b)|,00?\s*$")


class Columns(NamedTuple):
    entity: Hashable = "entity"
    feature: Hashable = "feature"
    time: Hashable | None = "time"
    count: Hashable | None = "count"  # type: ignore[assignment]


class Coded(NamedTuple):
    """A column, as `values[codes]`."""

    codes: np.ndarray
    values: pd.Index


@dataclass(frozen=True)
class Tally:
    """Counts as the source lists them, with repeats and zeros still in."""

    entities: Coded
    features: Coded
    times: Coded | None
    counts: np.ndarray
    notes: tuple[str, ...] = ()


def read_tally(source: Any, columns: Columns, known: tuple[pd.Index, pd.Index] | None = None) -> Tally:
    """Read a long table or its file.

    Rows that add to `known` entities and features may also use the default names of the columns, and ids that were
    written as text take the types that they have there.
    """
    table, from_file = _as_table(source, [*columns, *(Columns() if known else ())])
    found = _find_columns(table, columns, or_defaults=known is not None)
    coded = {name: _coded(table[name]) for name in found if name is not None}
    labels, notes = table.index, () if known else _unused_column_notes(table, columns, found)
    if (empty := _empty_rows(coded, labels)).any():
        coded = {name: _without(column, empty) for name, column in coded.items()}
        labels, notes = labels[~empty], (f"Set aside {counted(int(empty.sum()), 'empty row')}.", *notes)
    if labels.empty:
        raise DataError("The table has no rows. Check that the source is not empty.")

    def converted(name: Hashable, convert: Callable[[pd.Index, Where], Any]) -> Coded:
        codes, values = coded[name]
        return Coded(codes, convert(values, lambda at: f"Row {_row(labels, codes == at)} of column {name!r}"))

    if from_file:
        for name, ids in zip(found[:2], known or ((), ()), strict=True):
            written = coded[name].values.str.strip().tolist()
            coded[name] = Coded(coded[name].codes, as_index(typed_ids(written, ids)))
            notes += doubtful_id_notes(written, name)

    counts = None if found.count is None else converted(found.count, _read_counts)
    return Tally(
        coded[found.entity],
        coded[found.feature],
        None if found.time is None else converted(found.time, read_times),
        np.ones(len(labels)) if counts is None else counts.values[counts.codes],
        notes,
    )


def are_counts(numbers: np.ndarray) -> np.ndarray:
    return (numbers >= 0) & (numbers <= 2**53) & (numbers == np.floor(numbers))


def _as_table(source: Any, names: list[Any]) -> tuple[pd.DataFrame, bool]:
    """Give the table, and whether its cells are all text that may stand for something else."""
    if isinstance(source, str | os.PathLike):
        path = existing(source, "Give a DataFrame, or the path of a CSV, TSV, Excel or Parquet file.")
        if not is_parquet(path):
            return read_sheet(path, [name for name in names if name is not None]), True
        source = read_parquet(path)
    wanted = "a DataFrame with columns for the entity, feature, time and count, or the path of such a table"
    source = as_frame(source, wanted)
    # A groupby leaves its keys in the index.
    keys = [name for name in source.index.names if name is not None and name in names and name not in source.columns]
    return source.reset_index(keys) if keys else source, False


def _find_columns(table: pd.DataFrame, wanted: Columns, or_defaults: bool) -> Columns:
    def find(name: Hashable | None) -> Hashable | None:
        return None if name is None else find_name(name, table.columns)

    if table.columns.empty:
        raise DataError(
            f"The table has neither of the columns {listed(wanted[:2])}. Name yours with entity= and feature=. "
            "A file needs a header, and commas, tabs, semicolons or bars between its columns."
        )
    found, defaults = Columns(*map(find, wanted)), Columns()
    if or_defaults:
        if None in found[:2] and None not in (ends := [find(name) for name in defaults[:2]]):
            found = found._replace(entity=ends[0], feature=ends[1])
        found = found._replace(
            time=find("time") if found.time is None and wanted.time is not None else found.time,
            count=find("count") if found.count is None else found.count,
        )
    if wanted.count == "count" and found.count in found[:3]:
        found = found._replace(count=None)
    for role, asked, name in zip(Columns._fields, wanted, found, strict=True):
        is_optional = role in ("time", "count") and asked in (role, None)
        if name is None and not is_optional:
            remedy = "Rename yours to match" if or_defaults else f"Name the right one with {role}="
            raise DataError(f"The table has no column {asked!r} among [{listed(table.columns, 20)}]. {remedy}.")
        if name is not None and [*found].count(name) > 1:
            raise DataError(f"The column {name!r} is named twice. Give each role a column of its own.")
    return found


def _unused_column_notes(table: pd.DataFrame, wanted: Columns, found: Columns) -> tuple[str, ...]:
    unused = [name for name in table.columns if name not in found and name != ""]
    outcomes = {"time": "all rows form one step", "count": "each row counts 1"}
    return tuple(
        f"No column was read as the {role}, so {outcome}. If it is among {listed(unused)}, name it with {role}=."
        for role, outcome in outcomes.items()
        if unused and getattr(found, role) is None and getattr(wanted, role) is not None
    )


def _coded(column: pd.Series) -> Coded:
    """Number a column's distinct values. Blank cells get -1."""
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise DataError(
            f"Each cell of column {column.name!r} must hold one string, number, date or tuple ({error}). "
            "To give each item of a list its own row, use DataFrame.explode."
        ) from None
    if isinstance(values, pd.CategoricalIndex):
        values = values.categories[values.codes]
    if (blank := blanks(pd.Series(values))).any():
        codes, values = np.append(np.where(blank, -1, np.cumsum(~blank) - 1), -1)[codes], values[~blank]
    return Coded(codes, values)


def _empty_rows(coded: dict[Hashable, Coded], labels: pd.Index) -> np.ndarray:
    """Find the rows that hold nothing, and refuse those that are partly filled."""
    blank = {name: column.codes < 0 for name, column in coded.items()}
    empty = np.all(list(blank.values()), axis=0)
    for name, lacking in blank.items():
        if (lacking := lacking & ~empty).any():
            raise DataError(f"Row {_row(labels, lacking)} has nothing in column {name!r}. Fill it in or drop the row.")
    return empty


def _without(column: Coded, empty: np.ndarray) -> Coded:
    codes, values = column
    # An empty row makes pandas hold integers as floats.
    were_integers = values.dtype.kind == "f" and are_counts(np.abs(values.to_numpy(float))).all()
    return Coded(codes[~empty], values.astype(np.int64) if were_integers else values)


def _row(labels: pd.Index, marked: np.ndarray) -> str:
    return listed(labels[[marked.argmax()]].tolist())


def _read_counts(values: pd.Index, where: Where) -> np.ndarray:
    cells = pd.Series(values)
    if values.dtype.kind not in "biuf":
        for at, cell in enumerate(values):
            if isinstance(cell, str) and _GROUPED.fullmatch(cell):
                raise DataError(
                    f"{where(at)} is {cell!r}, which may hold thousands or decimals. Write counts in digits alone."
                )
        cells = cells.map(lambda cell: _PADDING.sub("", cell) if isinstance(cell, str) else cell)
    numbers = as_numbers(cells)
    if not (usable := are_counts(numbers)).all():
        at = int(usable.argmin())
        raise DataError(
            f"{where(at)} is {listed(values[[at]].tolist())}, but a count must be a whole number that is not negative. "
            "Correct it or drop the row."
        )
    return numbers
