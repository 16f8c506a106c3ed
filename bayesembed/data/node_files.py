"""Read ids, and their attributes, from a file or from a frame that has no index."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from bayesembed.data import sheets
from bayesembed.data.edge_files import names_ends
from bayesembed.data.errors import DataError
from bayesembed.data.files import existing
from bayesembed.data.foreign import as_pandas, is_foreign
from bayesembed.data.ids import as_index, lookalikes
from bayesembed.data.listings import bare_name, read_listing, with_header
from bayesembed.data.tables import blanks, holds_numbers
from bayesembed.data.wording import listed
from bayesembed.data.written_ids import typed_ids
from bayesembed.data.written_numbers import converted, is_number, is_text

_ID_NAMES = ("id", "node", "nodeid", "vertex", "name", "label")
_CODE = re.compile(r"0\d+|\+\d+|\d{16,}")  # as a number, it would lose its spelling


def lacks_index(nodes: Any) -> bool:
    return isinstance(nodes, str | os.PathLike) or is_foreign(nodes)


def indexed_nodes(nodes: Any, known: Collection[Any] = (), *, keep_types: bool = True) -> tuple[Any, tuple[str, ...]]:
    """Give a table indexed by id, and notes. Anything but a path or a foreign frame is returned as it is.

    The `known` ids show which column holds ids. With `keep_types`, those in a file take the types of the known ones.
    """
    if not lacks_index(nodes):
        return nodes, ()
    texts = {str(node).strip() for node in known}
    if not is_foreign(nodes):
        path = existing(nodes, "Give a list of ids, a DataFrame indexed by id, or the path of such a table.")
        if not sheets.is_parquet(path):
            return _read(path, texts, known if keep_types else ())
        nodes = sheets.read_parquet(path)
    table = as_pandas(nodes)
    if not isinstance(table, pd.DataFrame) or table.columns.empty or _has_own_index(table):
        return table, ()
    return table.set_index(table.columns[_id_place(table, texts)]), ()


def _has_own_index(table: pd.DataFrame) -> bool:
    return table.index.name is not None or table.index.dtype.kind not in "iu"


def _names_ids(row: list[str]) -> bool:
    return not set(_ID_NAMES).isdisjoint(map(bare_name, row)) and not names_ends(row)


def _read(path: Path, texts: set[str], known: Collection[Any]) -> tuple[pd.DataFrame, tuple[str, ...]]:
    listing = with_header(read_listing(path, _names_ids, known=texts), 1, _names_ids, texts)
    notes = list(listing.notes)
    if listing.is_unsure:
        first = listing.cells.iloc[0].tolist()
        if len(first) > 1:  # attributes need names
            listing = listing.starting(0, is_header=True)
        notes.append(f"Read the first row, {listed(first)}, as {'the header' if len(first) > 1 else 'an id'}.")
    table = listing.table().map(str.strip)
    if table.empty:
        raise DataError(f"{path.name!r} has a header but no ids. Check that it is the right file.")
    place = _id_place(table, texts)
    for number in table.index[blanks(table.iloc[:, place])][:1]:
        raise DataError(f"Row {number} of {path.name!r} has no id. Fill it in or drop the row.")
    if bare_name(last := table.iat[-1, place]) in ("total", "sum", "grandtotal") and last not in texts:
        raise DataError(f"Row {table.index[-1]} of {path.name!r} looks like a total, not a node. Delete it.")
    others = [at for at, name in enumerate(table.columns) if at != place and name != ""]
    columns = {at: _attribute(table.iloc[:, [at]], listing.mark, notes) for at in others}
    attributes = pd.DataFrame(columns, index=table.index).set_axis(table.columns[others], axis=1)
    ids = as_index(typed_ids(table.iloc[:, place].tolist(), known))
    return attributes.set_axis(ids), tuple(f"In {path.name!r}: {note}" for note in dict.fromkeys(notes))


def _id_place(table: pd.DataFrame, texts: set[str]) -> int:
    """The column that holds the most known ids. Among equals, one that is named like ids, or else the first."""

    def merit(at: int) -> tuple[int, int]:
        name = bare_name(table.columns[at])
        rank = _ID_NAMES.index(name) if name in _ID_NAMES else len(_ID_NAMES)
        return len(texts.intersection(map(str, table.iloc[:, at]))) if texts else 0, -rank

    return max(range(table.shape[1]), key=merit)


def _attribute(cells: pd.DataFrame, mark: str, notes: list[str]) -> pd.Series:
    """Numbers or booleans if all cells are such or gaps. Among texts only an empty cell is a gap."""
    column = cells.iloc[:, 0].str.normalize("NFC")
    distinct = column.unique().tolist()
    if {cell.lower() for cell in distinct} <= {"true", "false"}:
        return column.str.lower().eq("true")
    if any(map(is_number, distinct)) and not any(is_text(cell) or _CODE.fullmatch(cell) for cell in distinct):
        try:
            values, remarks = converted(cells, mark)
        except DataError as error:
            notes.append(f"Kept a column as text. {error}")
        else:
            notes += remarks
            are_whole = all(re.fullmatch(r"-?\d+", cell) for cell in distinct)
            return values.iloc[:, 0].astype("int64" if are_whole else "float64")
    elif holds_numbers(column) and (odd := [*filter(is_text, distinct)]):
        notes.append(f"Kept the column {column.name!r} as text, because of {listed(odd)}.")
    elif alike := lookalikes(distinct):
        notes.append(f"The column {column.name!r} has values that differ only in case or form: {listed(alike)}.")
    return column.mask(column == "").infer_objects()
