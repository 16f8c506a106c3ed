"""Find the two sides of pairs in what the user gives."""

import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesembed.data.bags import is_matrix
from bayesembed.data.errors import DataError
from bayesembed.data.files import existing, suffix_of
from bayesembed.data.foreign import as_pandas
from bayesembed.data.graph_files import read_matrix_market
from bayesembed.data.sheets import guess_header, is_parquet, read_parquet, read_sheet
from bayesembed.data.tables import as_frame, blanks, find_name, holds_texts
from bayesembed.data.texts import text_series
from bayesembed.data.wording import listed

SIDES = ("source", "target")
_WANTED = "a table or a file with two text columns, or two count matrices"


class Sides(NamedTuple):
    source: Any  # a Series of texts, or a matrix
    target: Any
    index: pd.Index
    columns: tuple[Hashable, ...] | None = None  # of the table that they came from


def read_sides(source: Any, target: Any, columns: Sequence[Hashable] | None) -> Sides:
    if columns is not None and (isinstance(columns, str) or len(columns) != 2 or columns[0] == columns[1]):
        raise DataError(f"`columns` must name two different columns, as ('en', 'de') does, not {columns!r}.")
    if target is not None:
        return _side_by_side(source, target)
    if isinstance(source, str | os.PathLike):
        source = _read_file(existing(source, f"Give {_WANTED}."), columns)
    elif isinstance(source, list | tuple | zip):
        rows = list(source)
        if len(rows) == 2 and (isinstance(source, tuple) or any(map(is_matrix, rows))):
            return _side_by_side(*rows)
        is_pairs = rows and all(isinstance(row, list | tuple) and len(row) == 2 for row in rows)
        source = pd.DataFrame(rows, columns=SIDES, dtype=object) if is_pairs else rows
    table = as_frame(source, _WANTED, dtype=object)
    names = _text_columns(table, columns)
    table = table[~np.all([blanks(column) for _, column in table.items()], axis=0)]
    return Sides(table[names[0]], table[names[1]], table.index, names)


def _side_by_side(source: Any, target: Any) -> Sides:
    source, target = _loaded(source), _loaded(target)
    sides = [side if is_matrix(side) else text_series(side) for side in (source, target)]
    if (sizes := [side.shape[0] for side in sides])[0] != sizes[1]:
        raise DataError(f"There are {sizes[0]:,} sources and {sizes[1]:,} targets. Give one of each for every pair.")
    labels = [side.index for side in (source, target) if isinstance(side, pd.Series | pd.DataFrame)]
    if len(labels) == 2 and not labels[0].equals(labels[1]) and labels[0].isin(labels[1]).all():
        raise DataError("The two sides have the same row labels in different orders. Sort both by their index.")
    return Sides(sides[0], sides[1], labels[0] if labels else pd.RangeIndex(sizes[0]))


def _loaded(side: Any) -> Any:
    if isinstance(side, str | os.PathLike) and suffix_of(Path(side)) == ".mtx":
        return read_matrix_market(existing(side, f"Give {_WANTED}."))
    return as_pandas(side)


def _read_file(path: Path, columns: Sequence[Hashable] | None) -> pd.DataFrame:
    if is_parquet(path):
        return read_parquet(path)
    table = read_sheet(path, names := columns or SIDES)
    if any(find_name(name, table.columns) is None for name in names):
        if not (header := guess_header(path)):
            raise DataError(f"{path.name!r} has no row of column names. Add one, such as 'source,target'.")
        table = read_sheet(path, header)
    return table.reset_index(drop=True)


def _text_columns(table: pd.DataFrame, columns: Sequence[Hashable] | None) -> tuple[Hashable, ...]:
    found = tuple(find_name(name, table.columns) for name in columns or SIDES)
    if None not in found:
        return found
    if columns is not None:
        raise DataError(f"The table has no column {columns[found.index(None)]!r} among [{listed(table.columns, 20)}].")
    texts = tuple(name for name, column in table.items() if holds_texts(column))
    if len(texts) != 2 or texts[0] == texts[1]:
        raise DataError(
            f"Pairs need two text columns, and among [{listed(table.columns, 20)}] those are [{listed(texts, 20)}]. "
            "Call two 'source' and 'target', name them with `Pairs(table, columns=(...))`, or give two count matrices."
        )
    is_reversed = texts[0] == found[1] or texts[1] == found[0]
    return tuple(find_name(name, table.columns) for name in (texts[::-1] if is_reversed else texts))
