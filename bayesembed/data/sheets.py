"""Read a table from a delimited file or a workbook, as people save them."""

import csv
import io
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import pandas as pd

from bayesembed.data.errors import DataError
from bayesembed.data.files import opened, read_lines
from bayesembed.data.tables import is_blank, plain_name
from bayesembed.data.wording import listed

_UNSUPPORTED = (".xls", ".ods")
WORKBOOKS = (".xlsx", ".xlsm", *_UNSUPPORTED)
PARQUET = (".parquet", ".pq")
TOP = 100  # the header is among this many first rows
_LONGEST_CELL = 2**31 - 1
_LONGEST_GUESSED = 100_000  # characters of a line, which is within the csv module's own limit
_MARKS = ",\t;|"

_reader = partial(csv.reader, skipinitialspace=True)


def read_sheet(path: Path, names: Iterable[Hashable]) -> pd.DataFrame:
    """Read the table under the row that holds the most `names`, with rows numbered as a spreadsheet shows them.

    Cells stay text, so the ids "007" and "NA" survive.
    """
    wanted = set(map(plain_name, names))
    start, rows = (_workbook_rows if path.suffix.lower() in WORKBOOKS else _delimited_rows)(path, wanted)
    if not rows:
        return pd.DataFrame()
    header, width = rows[0], len(rows[0])
    for number, row in enumerate(rows, start + 1):
        if len(row) != width:
            row[:] = fitted(row, width, number)
    table = pd.DataFrame(rows, index=range(start + 1, start + 1 + len(rows)), columns=header, dtype=object)
    return table[[row != header for row in rows]]  # files joined end to end repeat the header


def read_long_sheet(path: Path, names: Iterable[Hashable]) -> pd.DataFrame:
    """Read as `read_sheet` does, but many times faster where a delimited file is regular and its cells repeat."""
    names = list(names)
    table = None if path.suffix.lower() in WORKBOOKS else _regular_table(path, set(map(plain_name, names)))
    return read_sheet(path, names) if table is None else table


def guess_header(path: Path) -> list[str]:
    """The names in the first row that is as wide as most, for a table whose names are not known."""
    if path.suffix.lower() in WORKBOOKS:
        layouts = [cells[:TOP].to_numpy().tolist() for cells in read_book(path).values()]
    else:
        top = [line[:_LONGEST_GUESSED] for line in read_lines(path)[:TOP]]
        layouts = [_line_by_line(top, mark) for mark in _MARKS]
    guesses: list[tuple[int, list[str]]] = [(0, [])]
    for rows in layouts:
        filled = [{at: cell for at, cell in enumerate(row) if not is_blank(cell)} for row in rows]
        filled = [cells for cells in filled if len(cells) > 1]
        for last, count in Counter(map(max, filled)).most_common(1):
            guesses.append((count, next([*cells.values()] for cells in filled if max(cells) >= last)))
    return max(guesses, key=lambda guess: guess[0])[1]


def read_parquet(path: Path) -> pd.DataFrame:
    with opened(path) as file:
        return pd.read_parquet(file)


def read_book(path: Path) -> dict[str, pd.DataFrame]:
    """Each sheet's cells, as text."""
    if path.suffix.lower() in _UNSUPPORTED:
        raise DataError(f"Cannot read a workbook in the format of {path.name!r}. Save it as .xlsx or CSV.")
    with opened(path) as file:
        return pd.read_excel(file, sheet_name=None, header=None, dtype=str, na_filter=False)


def fitted(row: list[str], width: int, number: int) -> list[str]:
    """The row with blank cells added or removed at its end."""
    if not all(map(is_blank, row[width:])):
        raise DataError(f"Row {number} has more cells than the header. Quote cells that hold the separator.")
    return row[:width] + [""] * (width - len(row))


def _regular_table(path: Path, wanted: set[str]) -> pd.DataFrame | None:
    with opened(path) as file, io.TextIOWrapper(file, encoding="utf-8-sig") as lines:
        try:
            mark, _, start = _layout(list(islice(lines, TOP)), wanted)
            lines.seek(0)
            header = _line_by_line(list(islice(lines, start + 1))[-1:], mark)
            options = {"na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
            table = pd.read_csv(lines, sep=mark, header=None, dtype=object, **options)
        except (csv.Error, pd.errors.ParserError, pd.errors.EmptyDataError):
            return None
    if len(header[0]) != table.shape[1] or wanted.isdisjoint(map(plain_name, header[0])):
        return None
    table = pd.DataFrame({at: pd.Categorical.from_codes(*pd.factorize(column)) for at, column in table.items()})
    cells = [column.cat.categories for _, column in table.items()]
    if any(values.str.contains("\n").any() for values in cells) or all(map(pd.Index.__contains__, cells, header[0])):
        return None  # a stray quotation mark may have swallowed rows, or the header is repeated
    return table.set_axis(header[0], axis=1).set_axis(range(start + 2, start + 2 + len(table)))


def _layout(top: list[str], wanted: set[str]) -> tuple[str, int, int]:
    """Give the separator under which a line holds the most wanted names, how many it holds, and where it is."""
    headers = {mark: _header(_line_by_line(top, mark), wanted) for mark in _MARKS}
    mark = max(headers, key=lambda mark: headers[mark][0])
    return mark, *headers[mark]


def _header(rows: Sequence[list[str]], wanted: set[str]) -> tuple[int, int]:
    """Say how many of the wanted names the best row holds, and where it is."""
    counts = [len(wanted.intersection(map(plain_name, row))) for row in rows] or [0]
    return max(counts), counts.index(max(counts))


def _workbook_rows(path: Path, wanted: set[str]) -> tuple[int, list[list[str]]]:
    book = read_book(path)
    headers = {name: _header(cells[:TOP].to_numpy().tolist(), wanted) for name, cells in book.items()}
    found, start = max(headers.values())
    if not found:
        return 0, []
    name, *others = (name for name, (count, _) in headers.items() if count == found)
    if others:
        raise DataError(f"The sheets {listed([name, *others])} all have such columns. Join or choose them with pandas.")
    # Excel spells a carriage return this way.
    return start, book[name][start:].replace("_x000D_", "", regex=True).to_numpy().tolist()


def _delimited_rows(path: Path, wanted: set[str]) -> tuple[int, list[list[str]]]:
    lines = read_lines(path)
    limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        mark, found, start = _layout(lines[:TOP], wanted)
        return start, split_rows(lines, start, mark) if found else []
    finally:
        csv.field_size_limit(limit)


def split_rows(lines: list[str], start: int, mark: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        # Unless strict, the reader lets one stray quotation mark swallow the rows below it.
        rows.extend(_reader(lines[start:], delimiter=mark, strict=True))
    except csv.Error:
        number = start + len(rows) + 1
        rows = _line_by_line(lines[start:], mark)
        if any(len(row) not in (0, len(rows[0])) for row in rows):
            raise DataError(f"Row {number} has a stray quotation mark. Close it, or double it inside a cell.") from None
    return rows


def _line_by_line(lines: list[str], mark: str) -> list[list[str]]:
    return [next(_reader([line], delimiter=mark)) for line in lines]
