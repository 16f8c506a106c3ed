"""Find a table of numbers in a file, when no column's name is known beforehand."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesembed.data import sheets
from bayesembed.data.errors import DataError
from bayesembed.data.files import read_lines
from bayesembed.data.wording import counted, listed

_MISSING = ("", "na", "n/a", "n.a.", "nan", "null", "none", "<na>", "#n/a", "-", "?", ".")
_WORDS = dict.fromkeys(_MISSING, np.nan) | {"true": 1.0, "false": 0.0}
_DECIMAL_COMMA = re.compile(r"[-+\u2212]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2},\d{3}")
_DECIMAL_POINT = re.compile(r"[-+\u2212]?\d*\.\d+")
_UNIT = re.compile(
    r"[(\[].*[)\]]|\S*[/%°^²³$€£]\S*|[nµμumcdhkM]?(m[23]?|g|s|l|mol|Hz|Pa|bar|V|W|Wh|J|N|cal)|[mµμ]A|[KCF]|deg[CF]?|rad"
    r"|(sec|min|hr|yr|lb)s?|(second|minute|hour|day|week|month|year|mile|inche)s|h|oz|ft|in|pp[mb]|USD|EUR",
    re.IGNORECASE,
)


class Found(NamedTuple):
    """`cells` is indexed as errors should name its rows, and `labels` as results should. Bare columns had no names."""

    cells: pd.DataFrame
    labels: pd.Index
    notes: tuple[str, ...] = ()
    is_bare: bool = False


def read_numbers(path: Path) -> Found:
    """Cells that are not numbers stay text, since a caller may not want their columns."""
    if path.suffix.lower() in sheets.PARQUET:
        table = sheets.read_parquet(path)
        return Found(table, table.index)
    rows, mark = (_only_sheet(path), "") if path.suffix.lower() in sheets.WORKBOOKS else _delimited(path)
    filled = {number: cells for number, row in enumerate(rows, 1) if any(cells := [cell.strip() for cell in row])}
    if not filled:
        return Found(pd.DataFrame(), pd.RangeIndex(0))
    top = dict(list(filled.items())[: sheets.TOP])
    units = _units(top.values())
    start, header, width = _layout({number: row for number, row in top.items() if row != units})
    if header and not "".join(filled.get(start, "0")).strip("-"):
        start += 1  # dashes beneath the header, for a rule or for no units
    body = {n: sheets.fitted(row, width, n) for n, row in filled.items() if n >= start and row not in (header, units)}
    cells = pd.DataFrame(list(body.values()), list(body), header and sheets.fitted(header, width, start - 1), object)

    notes = [f"Skipped the row of units {listed(units)}."] if units else []
    if above := sum(number < start for number in filled) - bool(header):
        notes.append(f"Skipped {counted(above, 'line')} above the table.")
    if empty := sum(number not in filled for number in range(min(body, default=0), max(body, default=0))):
        notes.append(f"Skipped {counted(empty, 'empty row')}.")
    if not header:
        notes.append("Found no header, so the columns are numbered.")
    # A margin, or a separator at the end of each line, leaves columns with neither name nor content.
    cells = cells.loc[:, [name != "" or column.ne("").any() for name, column in cells.items()]]
    labels = pd.RangeIndex(len(cells))
    if cells.shape[1] > 1 and len(cells) and _holds_labels(first := cells.iloc[:, 0]):
        are_whole = first.str.fullmatch(r"-?(0|[1-9]\d{0,17})").all()
        labels = pd.Index(list(map(int if are_whole else str, first)), name=first.name or None)
        cells = cells.iloc[:, 1:]
        notes.append("Took the first column as the rows' labels.")
    table, has_commas = _converted(cells if header else cells.set_axis(range(cells.shape[1]), axis=1), mark)
    return Found(table, labels, (*notes, *["Read commas as decimal marks."] * has_commas), not header)


def _only_sheet(path: Path) -> list[list[str]]:
    # pandas gives NaN for a formula's error.
    book = {name: cells.fillna("#N/A").to_numpy().tolist() for name, cells in sheets.read_book(path).items()}
    names = [name for name, rows in book.items() if any(any(map(_is_number, row)) for row in rows[: sheets.TOP])]
    if len(names) > 1:
        raise DataError(f"The sheets {listed(names)} all hold numbers. Join or choose them with pandas.")
    return book[names[0]] if names else []


def _delimited(path: Path) -> tuple[list[list[str]], str]:
    """Split at the first separator that most lines with digits have. Commas and spaces also occur inside cells."""
    lines = [re.sub(r"^# +(?=[^\W\d])", "", line) for line in read_lines(path)]  # NumPy's way to write a header
    top = [re.sub(r'"[^"]*"', "0", line).strip(" \n") for line in lines[: sheets.TOP]]
    sample = [line for line in top if re.search(r"\d", line)] or top
    mark = next((mark for mark in "\t;|, " if 2 * sum(mark in line for line in sample) > len(sample)), "\t")
    return sheets.split_rows([line.strip() for line in lines] if mark == " " else lines, 0, mark), mark


def _units(top: Iterable[list[str]]) -> list[str] | None:
    """A row above the numbers that mostly holds units, each beneath a name. Its shape alone is that of a header."""
    for names, row in pairwise(takewhile(lambda row: not any(map(_is_number, row)), top)):
        named = [(name, cell) for name, cell in zip(names, row, strict=False) if _is_text(cell)]
        votes = [bool(_UNIT.fullmatch(cell)) for _, cell in named]
        if len(names) == len(row) and all(name for name, _ in named) and 2 * sum(votes) > len(votes):
            return row
    return None


def _layout(top: dict[int, list[str]]) -> tuple[int, list[str] | None, int]:
    """The number of the first row of data, the header if there is one, and the count of columns."""
    numeric = [row for row in top.values() if any(map(_is_number, row))]
    if not numeric:
        number, header = next(iter(top.items()))
        return number + 1, header, len(header)
    width = Counter(map(len, numeric[::-1])).most_common(1)[0][0]
    votes = Counter(place for row in numeric for place, cell in enumerate(row) if _is_number(cell))
    texts = Counter(place for row in numeric for place, cell in enumerate(row) if _is_text(cell))
    places = [place for place in sorted(votes) if votes[place] >= texts[place] and place < width] or [0]
    words = {n: sum(_is_text(row[place]) for place in places if place < len(row)) for n, row in top.items()}
    clean = (n for n, row in top.items() if not words[n] and len(row) > places[0] and any(map(_is_number, row)))
    start = next(clean, max(top) + 1)

    above = {number: row for number, row in top.items() if number < start}
    if above and len(last := above[max(above)]) == width - 1 and not any(map(_is_number, last)):
        if width == 2:
            raise DataError(
                f"Row {max(above)} has one cell, and the rows below have two. If it is a title, delete it. If it names "
                "a column with decimal commas, write them as points."
            )
        return start, ["", *last], width  # R leaves the column of row labels out of the header
    # A title does not reach the last column of numbers.
    if headers := [n for n, row in above.items() if places[-1] < len(row) and row[places[-1]] and words[n]]:
        number = max(reversed(headers), key=words.__getitem__)
        return number + 1, top[number], max(width, len(top[number]))
    if start in top and _numbers_the_columns(top[start], numeric[1:]):
        return start + 1, top[start], width
    return start, None, width


def _numbers_the_columns(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row is the header 0, 1, 2 that pandas writes. Above whole numbers, it could as well be data."""
    names = row if row[0] else row[1:]
    is_range = names == [str(place) for place in range(len(names))]
    return is_range and bool(below) and (not row[0] or not any(cell.isdigit() for each in below for cell in each))


def _holds_labels(column: pd.Series) -> bool:
    return column.name in ("", "Unnamed: 0") or (column.is_unique and all(map(_is_text, column)))


def _converted(cells: pd.DataFrame, mark: str) -> tuple[pd.DataFrame, bool]:
    """The cells as numbers where they are such, and whether commas were decimal marks."""
    flat = cells.to_numpy().ravel()
    commas = [cell for cell in flat if "," in cell and _DECIMAL_COMMA.fullmatch(cell)]
    could_be_thousands = mark != ";" and all(map(_THOUSANDS.fullmatch, commas))
    if commas and (could_be_thousands or any(map(_DECIMAL_POINT.fullmatch, flat))):
        row, place = np.argwhere(cells.eq(commas[0]))[0]
        raise DataError(
            f"Cannot tell whether the comma of {commas[0]!r}, in row {cells.index[row]} of column "
            f"{cells.columns[place]!r}, marks decimals or thousands. Save the file with one decimal mark and no "
            "grouping, or read it with pandas."
        )
    return cells.map(_value), bool(commas)


def _value(cell: str) -> float | str:
    try:
        return float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return _WORDS.get(cell.lower(), cell)


def _is_text(cell: str) -> bool:
    return isinstance(_value(cell), str)


def _is_number(cell: str) -> bool:
    return not _is_text(cell) and cell.lower() not in _MISSING
