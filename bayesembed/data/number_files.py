"""Find a table of numbers in a file, when no column's name is known beforehand."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bayesembed.data import sheets
from bayesembed.data.errors import DataError
from bayesembed.data.files import read_lines
from bayesembed.data.wording import counted, listed
from bayesembed.data.written_numbers import UNIT, converted, is_number, is_text


class Found(NamedTuple):
    """`cells` is indexed as errors should name its rows, and `labels` as results should. Bare columns had no names."""

    cells: pd.DataFrame
    labels: pd.Index
    notes: tuple[str, ...] = ()
    is_bare: bool = False


def read_numbers(path: Path) -> Found:
    """Cells that are not numbers stay text, since a caller may not want their columns."""
    if sheets.is_parquet(path):
        table = sheets.read_parquet(path)
        return Found(table, table.index)
    rows, mark = (_only_sheet(path), "") if sheets.is_workbook(path) else _delimited(path)
    filled = {number: cells for number, row in enumerate(rows, 1) if any(cells := [cell.strip() for cell in row])}
    if not filled:
        return Found(pd.DataFrame(), pd.RangeIndex(0))
    top = dict(list(filled.items())[: sheets.TOP])
    units = _units(top.values())
    start, header, width = _layout({number: row for number, row in top.items() if row != units})
    if header and not "".join(filled.get(start, "0")).strip("-"):
        start += 1  # dashes beneath the header, for a rule or for no units
    body = {n: _fitted(row, width, n) for n, row in filled.items() if n >= start and row not in (header, units)}
    cells = pd.DataFrame(list(body.values()), list(body), header and _fitted(header, width, start - 1), object)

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
    table, remarks = converted(cells if header else cells.set_axis(range(cells.shape[1]), axis=1), mark)
    return Found(table, labels, (*notes, *remarks), not header)


def _only_sheet(path: Path) -> list[list[str]]:
    book = {name: cells.to_numpy().tolist() for name, cells in sheets.read_book(path).items()}
    names = [name for name, rows in book.items() if any(any(map(is_number, row)) for row in rows[: sheets.TOP])]
    if len(names) > 1:
        raise DataError(f"The sheets {listed(names)} all hold numbers. Join or choose them with pandas.")
    return book[names[0]] if names else []


def _delimited(path: Path) -> tuple[list[list[str]], str]:
    lines = [re.sub(r"^# +(?=[^\W\d])", "", line) for line in read_lines(path)]  # NumPy's way to write a header
    top = lines[: sheets.TOP]
    mark = sheets.guess_mark([line for line in top if re.search(r'[\d"]', line)] or top)
    return sheets.split_rows(lines, 0, mark), mark


def _units(top: Iterable[list[str]]) -> list[str] | None:
    """A row above the numbers that mostly holds units, each beneath a name. Its shape alone is that of a header."""
    for names, row in pairwise(takewhile(lambda row: not any(map(is_number, row)), top)):
        named = [(name, cell) for name, cell in zip(names, row, strict=False) if is_text(cell)]
        votes = [bool(UNIT.fullmatch(cell)) for _, cell in named]
        if len(names) == len(row) and all(name for name, _ in named) and 2 * sum(votes) > len(votes):
            return row
    return None


def _layout(top: dict[int, list[str]]) -> tuple[int, list[str] | None, int]:
    """The number of the first row of data, the header if there is one, and the count of columns."""
    numeric = [row for row in top.values() if any(map(is_number, row))]
    if not numeric:
        number, header = next(iter(top.items()))
        return number + 1, header, len(header)
    width = Counter(map(len, numeric[::-1])).most_common(1)[0][0]
    votes = Counter(place for row in numeric for place, cell in enumerate(row) if is_number(cell))
    texts = Counter(place for row in numeric for place, cell in enumerate(row) if is_text(cell))
    places = [place for place in sorted(votes) if votes[place] >= texts[place] and place < width] or [0]
    words = {n: sum(is_text(row[place]) for place in places if place < len(row)) for n, row in top.items()}
    clean = (n for n, row in top.items() if not words[n] and len(row) > places[0] and any(map(is_number, row)))
    start = next(clean, max(top) + 1)

    above = {number: row for number, row in top.items() if number < start}
    if above and len(last := above[max(above)]) == width - 1 and not any(map(is_number, last)):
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
    return column.name in ("", "Unnamed: 0") or (column.is_unique and all(map(is_text, column)))


def _fitted(row: list[str], width: int, number: int) -> list[str]:
    """The row with blank cells added or removed at its end."""
    if any(row[width:]):
        raise DataError(f"Row {number} has more cells than the header. Quote cells that hold the separator.")
    return row[:width] + [""] * (width - len(row))
