"""Read a table from a delimited file, a workbook or Parquet, as people save them. Every table is read through here."""

import csv
import io
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import ZipFile

import pandas as pd

from bayesembed.data import limits
from bayesembed.data.errors import DataError
from bayesembed.data.files import opened, read_text, suffix_of
from bayesembed.data.tables import blanks, is_blank, plain_name
from bayesembed.data.wording import listed

_UNSUPPORTED = (".xls", ".xlsb", ".ods")
_WORKBOOKS = (".xlsx", ".xlsm", *_UNSUPPORTED)
_PARQUET = (".parquet", ".pq")
TOP = 100  # the header is among this many first rows
MARKS = "\t;|,"  # the later ones are likelier to occur inside cells
_LONGEST_NAME = 3  # words. A longer first cell is a text, and the file has no header.
_LONGEST_CELL = 2**31 - 1
_LONGEST_GUESSED = 100_000  # characters of a line, which is within the csv module's own limit

_reader = partial(csv.reader, skipinitialspace=True)


def is_parquet(path: Path) -> bool:
    return suffix_of(path) in _PARQUET


def is_workbook(path: Path) -> bool:
    return suffix_of(path) in _WORKBOOKS


def is_table(path: Path) -> bool:
    """Whether a file's name says that it is a table, as opposed to lines of text."""
    return suffix_of(path) in (".csv", ".tsv", *_WORKBOOKS, *_PARQUET)


def read_sheet(path: Path, names: Iterable[Hashable]) -> pd.DataFrame:
    """Read the table under the row that holds the most `names`, with rows numbered as a spreadsheet shows them.

    Cells stay text, so the ids "007" and "NA" survive.
    """
    wanted = set(map(plain_name, names))
    header, cells = (_workbook_cells if is_workbook(path) else _delimited_cells)(path, wanted)
    return under(header, cells.iloc[1:]) if header else pd.DataFrame()


def under(header: list[str], cells: pd.DataFrame) -> pd.DataFrame:
    """Name the columns of some cells."""
    width = len(header)
    for _, extra in cells.iloc[:, width:].items():
        for number in extra.index[~blanks(extra)][:1]:
            raise DataError(f"Row {number} has more cells than the header. Quote cells that hold the separator.")
    cells = cells.iloc[:, :width]
    # Files joined end to end repeat the header, and its byte-order mark.
    suspects = cells[cells.iloc[:, 0].isin([header[0], "\ufeff" + header[0]])]
    again = suspects.index[suspects.iloc[:, 1:].eq(header[1 : cells.shape[1]]).all(axis=1)]
    return (cells.drop(again) if len(again) else cells).set_axis(header[: cells.shape[1]], axis=1)


def guess_header(path: Path) -> list[str]:
    """The names in the first row that is as wide as most, for a table whose names are not known."""
    if is_workbook(path):
        layouts = [top_rows(cells) for cells in read_book(path).values()]
    else:
        top = top_lines(read_text(path))
        layouts = [line_by_line(top, mark) for mark in MARKS]
    guesses: list[tuple[int, list[str]]] = [(0, [])]
    for rows in layouts:
        filled = [{at: cell for at, cell in enumerate(row) if not is_blank(cell)} for row in rows]
        filled = [cells for cells in filled if len(cells) > 1]
        for last, count in Counter(map(max, filled)).most_common(1):
            guesses.append((count, next([*cells.values()] for cells in filled if max(cells) >= last)))
    header = max(guesses, key=lambda guess: guess[0])[1]
    return header if all(len(name.split()) <= _LONGEST_NAME for name in header) else []


def guess_mark(lines: Sequence[str]) -> str:
    """The first separator that most of these lines have. Commas and spaces also occur inside cells."""
    lines = [re.sub(r'"[^"]*"', "0", line).strip(" \n") for line in lines]
    if lines and all(re.fullmatch(r"([-\d.]+ +)+-?\d+(,\d+)?", line) for line in lines[len(lines) // 2 :]):
        return " "  # any commas are decimal marks
    return next((mark for mark in MARKS + " " if 2 * sum(mark in line for line in lines) > len(lines)), "\t")


def read_parquet(path: Path) -> pd.DataFrame:
    with opened(path) as file:
        from pyarrow.parquet import read_metadata

        about = read_metadata(file)
        limits.TABLE_CELLS.check(about.num_rows * about.num_columns, f"{path.name!r} has")
        return pd.read_parquet(file)


def read_book(path: Path) -> dict[str, pd.DataFrame]:
    """Each sheet's cells, as text."""
    if suffix_of(path) in _UNSUPPORTED:
        raise DataError(f"Cannot read a workbook in the format of {path.name!r}. Save it as .xlsx or CSV.")
    with opened(path, KeyError, ParseError) as file:
        limits.MARKUP_BYTES.check(sum(part.file_size for part in ZipFile(file).infolist()), f"{path.name!r} has")
        book = pd.read_excel(file, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    # Excel spells a carriage return this way, and pandas gives NaN for a formula's error.
    book = {name: cells.fillna("#N/A").replace("_x000D_", "", regex=True) for name, cells in book.items()}
    return {name: cells.astype(object).set_axis(cells.index + 1) for name, cells in book.items()}


def split_text(text: str, mark: str, start: int = 0) -> pd.DataFrame:
    """The cells from the line `start` on, with short rows padded. The mark " " stands for any run of blanks."""
    text = text.split("\n", start)[-1]
    n_lines = text.count("\n") + (not text.endswith("\n"))
    width = max(map(len, line_by_line(top_lines(text), mark)), default=0)
    cells = None
    if width and "\0" not in text:
        options = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        with suppress(pd.errors.ParserError):
            data, separator = io.BytesIO(text.encode()), r"\s+" if mark == " " else mark
            cells = pd.read_csv(data, sep=separator, header=None, names=range(width), **options)
    # pandas is many times faster, but it stops at a long row, and lets a stray quotation mark swallow others.
    if cells is None or len(cells) != n_lines or not isinstance(cells.index, pd.RangeIndex):
        cells = pd.DataFrame(split_rows(io.StringIO(text).readlines(), start, mark), dtype=object)
        cells = cells.where(cells.notna(), "")
    return cells.set_axis(range(start + 1, start + 1 + len(cells)))


def split_rows(lines: list[str], start: int, mark: str) -> list[list[str]]:
    """Split lines, of which the first is the file's line `start`."""
    rows: list[list[str]] = []
    limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        # Unless strict, the reader lets one stray quotation mark swallow the rows below it.
        rows.extend(_reader(_evenly_spaced(lines, mark), delimiter=mark, strict=True))
    except csv.Error:
        number = start + len(rows) + 1
        rows = line_by_line(lines, mark)
        if len({len(row) for row in rows if row}) > 1:
            raise DataError(f"Row {number} has a stray quotation mark. Close it, or double it inside a cell.") from None
    finally:
        csv.field_size_limit(limit)
    return rows


def line_by_line(lines: list[str], mark: str) -> list[list[str]]:
    return [next(_reader([line], delimiter=mark)) for line in _evenly_spaced(lines, mark)]


def top_lines(text: str) -> list[str]:
    return [line[:_LONGEST_GUESSED] for line in text.split("\n", TOP)[:TOP]]


def top_rows(cells: pd.DataFrame) -> list[list[str]]:
    return cells.head(TOP).to_numpy().tolist()


def _evenly_spaced(lines: list[str], mark: str) -> list[str]:
    return [line.replace("\t", " ").strip() for line in lines] if mark == " " else lines


def _header(rows: Sequence[list[str]], wanted: set[str]) -> tuple[int, int]:
    """Say how many of the wanted names the best row holds, and where it is."""
    counts = [len(wanted.intersection(map(plain_name, row))) for row in rows] or [0]
    return max(counts), counts.index(max(counts))


def _workbook_cells(path: Path, wanted: set[str]) -> tuple[list[str], pd.DataFrame]:
    book = read_book(path)
    headers = {name: _header(top_rows(cells), wanted) for name, cells in book.items()}
    found, start = max(headers.values())
    if not found:
        return [], pd.DataFrame()
    name, *others = (name for name, (count, _) in headers.items() if count == found)
    if others:
        raise DataError(f"The sheets {listed([name, *others])} all have such columns. Join or choose them with pandas.")
    return book[name].iloc[start].tolist(), book[name].iloc[start:]


def _delimited_cells(path: Path, wanted: set[str]) -> tuple[list[str], pd.DataFrame]:
    """Split at the separator under which a line holds the most wanted names."""
    text = read_text(path)
    top = top_lines(text)
    headers = {mark: _header(line_by_line(top, mark), wanted) for mark in MARKS}
    mark = max(headers, key=lambda mark: headers[mark][0])
    found, start = headers[mark]
    if not found:
        return [], pd.DataFrame()
    return line_by_line(top, mark)[start], split_text(text, mark, start)
