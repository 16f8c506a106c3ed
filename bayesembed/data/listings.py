"""Find a list of edges or of nodes among a file's cells, when its header may have any names or be absent."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from bayesembed.data import sheets
from bayesembed.data.errors import DataError
from bayesembed.data.files import read_text
from bayesembed.data.tables import is_blank, plain_name
from bayesembed.data.wording import counted, listed
from bayesembed.data.written_numbers import UNIT, is_number, is_text

IsHeader = Callable[[list[str]], bool]

_COMMENT = re.compile(r"^[ \t]*[#%](?:[ \t#%=*-].*)?$", re.MULTILINE)  # "#metoo" may be an id
_BEFORE_A_COMMENT = {" ": r'[^"\n]', "\t": r"[-\d. \t]"}  # between tabs, "Room # 4" is one cell
_SPACED_NUMBERS = re.compile(r"^\d+(?: +[-\d.]+)+ *$", re.MULTILINE)
_NOUN = re.compile(
    r"(id|name|node|vertex|label|user|item|person|people|actor|author|paper|member|friend|group"
    r"|event|movie|film|product|customer|student|course|employee|manager|company|country|gene|protein|word|tag|parent"
    r"|child|follower|followee|citing|cited|head|tail|start|end|winner|loser|row|col|column)s?(id|name)?[12ab]?"
)


@dataclass(frozen=True)
class Listing:
    cells: pd.DataFrame  # text, indexed by the rows' numbers in the file
    mark: str = ""
    comments: tuple[str, ...] = ()
    header: list[str] | None = None
    is_unsure: bool = False  # whether the first row could be either a header or data
    notes: tuple[str, ...] = ()

    def starting(self, at: int, *, is_header: bool) -> Self:
        """Set aside what is above a row, which is the header or else the first of the data."""
        row = self.cells.iloc[at].tolist()
        titles = [" ".join(each).strip() for each in self.cells.iloc[:at].to_numpy().tolist()]
        notes = (f"Skipped {counted(at, 'line')} above the table: {listed(titles, 3)}.",) * bool(at)
        header = row[: extent(row)] if is_header else None
        cells = self.cells.iloc[at + is_header :]
        if is_header and len(cells) and _are_units(below := [cell.strip() for cell in cells.iloc[0]]):
            cells, notes = cells.iloc[1:], (*notes, f"Skipped the row {listed(below)} beneath the header.")
        return replace(self, cells=cells, header=header, notes=self.notes + notes)

    def table(self) -> pd.DataFrame:
        """The cells under their names, or else numbered from zero."""
        cells = _without_empty_columns(self.cells, keep=len(self.header or ()))
        if self.header is None:
            return cells
        table = sheets.under(self.header, cells)
        return table.set_axis([name.strip().lstrip("#%").strip() or name.strip() for name in table.columns], axis=1)


def read_listing(path: Path, is_header: IsHeader, part: str | None = None, known: Collection[str] = ()) -> Listing:
    """Read the cells that are not comments or empty rows. `is_header` helps to choose the sheet or the separator."""
    if sheets.is_workbook(path):
        listing = Listing(_chosen_sheet(sheets.read_book(path), is_header, part))
    else:
        listing = _split(read_text(path), is_header, known)
    cells = listing.cells
    for name in listing.cells:
        cells = cells[cells[name].isin([cell for cell in cells[name].unique() if is_blank(cell)])]
    if len(cells) == len(listing.cells):
        raise DataError(f"{path.name!r} holds no rows. Check that it is the right file.")
    return replace(listing, cells=_without_empty_columns(listing.cells.drop(cells.index)))


def with_header(listing: Listing, n_ids: int, is_header: IsHeader, known: Collection[str] = ()) -> Listing:
    """Find where the data start. Their first `n_ids` columns hold ids, of which some may be `known`."""
    top = [[cell.strip() for cell in row] for row in sheets.top_rows(listing.cells)]
    width, is_spaced = usual_width(top), listing.mark == " "

    def is_wide(row: list[str]) -> bool:  # at blanks, a title falls into any number of cells
        return extent(row) == width if is_spaced else extent(row) >= width and sum(map(bool, row)) >= min(width - 1, 2)

    def recurs(at: int) -> bool:
        return _recurs(listing.cells, at, n_ids)

    for at, row in enumerate(top):
        if all(cell in known for cell in row[:n_ids]) and not is_header(row):
            break
        is_plain = {"source", "target"} <= set(map(plain_name, row))
        if is_header(row) and (is_wide(row) or not is_spaced) and (is_plain or not recurs(at)):
            return listing.starting(at, is_header=True)

    below = top[len(top) // 2 :]
    numeric = [at for at in range(width) if sum(is_number(row[at]) - is_text(row[at]) for row in below) > 0]
    forms = {_form(cell) for row in below for cell in row[:n_ids]}

    def is_data(at: int) -> bool:
        row, ids = top[at], top[at][:n_ids]
        if all(cell in known for cell in ids):
            return True
        if not all(ids) or extent(row) < min(width, 2) or (is_spaced and extent(row) > width and is_text(row[width])):
            return False
        if (stated := [row[place] for place in numeric if row[place]]) and not all(map(is_text, stated)):
            return True
        is_coded = all(_form(cell) != cell and _form(cell) in forms for cell in ids)
        return is_coded or recurs(at) or (not stated and bool(numeric))

    start = next(filter(is_data, range(len(top))), len(top))
    above = [at for at in range(start) if is_wide(top[at])]
    if not above:
        listing = listing.starting(start % len(top), is_header=False)
        return replace(listing, header=_header_in_comment(listing, width, is_header))
    at = above[-1] if numeric else above[0]
    if numeric or not top[at][0] or _are_names(top[at][:n_ids]):
        return listing.starting(at, is_header=True)
    return replace(listing.starting(at, is_header=False), is_unsure=True)


def extent(row: list[str]) -> int:
    return max((at for at, cell in enumerate(row, 1) if cell.strip()), default=0)


def usual_width(rows: list[list[str]]) -> int:
    return Counter(map(extent, rows[::-1])).most_common(1)[0][0]


def bare_name(name: object) -> str:
    return re.sub(r"[\W_]", "", plain_name(name))


def _chosen_sheet(book: dict[str, pd.DataFrame], is_header: IsHeader, part: str | None) -> pd.DataFrame:
    if part is not None:
        if part not in book:
            raise DataError(f"There is no sheet {part!r} among {listed(book, 20)}. Name one with part=.")
        return book[part]
    filled = [name for name, cells in book.items() if cells.size]
    names = [name for name in filled if any(map(is_header, sheets.top_rows(book[name])))] or filled
    if len(names) > 1:
        raise DataError(
            f"Any of the sheets {listed(names)} could be meant. For a network's own file, choose one with "
            f"part={names[0]!r}. Otherwise read it with pandas."
        )
    return book[names[0]] if names else pd.DataFrame()


def _split(text: str, is_header: IsHeader, known: Collection[str]) -> Listing:
    comments = _COMMENT.findall(text) if "#" in text or "%" in text else []
    text = _COMMENT.sub("", text) if comments else text
    start = len(text) - len(text.lstrip("\n"))
    top = [line for line in sheets.top_lines(text[start:]) if line.strip()]
    named = (
        mark for mark in sheets.MARKS if any(len(row) > 1 and is_header(row) for row in sheets.line_by_line(top, mark))
    )
    mark = next(named, None) or sheets.guess_mark([line for line in top if line[0] not in "#%"] or top)
    if any(mark in line and line.strip() in known for line in top):
        mark = "\t"  # each line is one id, such as "Lee, Ann"
    if mark in _BEFORE_A_COMMENT and "# " in text:
        text = re.sub(rf"(?m)^({_BEFORE_A_COMMENT[mark]}+?)[ \t]# .*", r"\1", text)
    if mark == "\t" and " " in text:  # some programs mix the two
        text = _SPACED_NUMBERS.sub(lambda line: "\t".join(line[0].split()), text)
    cells = sheets.split_text(text, mark, start)
    if re.search(r"^[#%]", text, re.MULTILINE):
        tight = _tight_comments(cells, mark)
        comments += [mark.join(row).strip(mark) for row in cells[tight].to_numpy().tolist()]
        cells = cells[~tight]
    notes = (f"Skipped {counted(len(comments), 'comment line')}.",) if comments else ()
    return Listing(cells, mark, tuple(comments), notes=notes)


def _tight_comments(cells: pd.DataFrame, mark: str) -> np.ndarray:
    """Mark the rows such as "#note" that cannot be data: of another width than the rest, or among whole numbers."""
    marked = cells[0].str.startswith(("#", "%")).to_numpy(dtype=bool, copy=True)
    others = [row for row in sheets.top_rows(cells[~marked]) if extent(row)]
    if not others or (mark in " \t" and all(row[0].isdigit() for row in others[len(others) // 2 :])):
        return marked & bool(others)
    width = usual_width(others)
    extents = np.array([extent(row) for row in cells[marked].to_numpy().tolist()])
    marked[marked] = extents != width if mark == " " else extents < min(width, 2)
    return marked


def _without_empty_columns(cells: pd.DataFrame, keep: int = 0) -> pd.DataFrame:
    """Drop a margin, and what a separator at the end of each line leaves."""
    kept = [at for at in range(cells.shape[1]) if at < keep or not all(map(is_blank, cells.iloc[:, at]))]
    return cells.iloc[:, kept].set_axis(range(len(kept)), axis=1)


def _recurs(cells: pd.DataFrame, at: int, n_ids: int) -> bool:
    """Whether a row shares an id with another. Since a node is listed once, its attributes serve in place of one."""
    row = cells.iloc[at].tolist()
    columns = cells.iloc[:, :n_ids] if n_ids > 1 else cells
    words = [cell for cell in row[: columns.shape[1]] if cell.strip()]
    alike = cells[columns.isin({*words, *map(str.strip, words)}).any(axis=1)]
    return bool(alike.ne(row).any(axis=None))


def _are_units(row: list[str]) -> bool:
    """A row of units or a rule has no id where the others start."""
    return not row[0].strip("-") and all(not cell.strip("-") or UNIT.fullmatch(cell) for cell in row)


def _form(cell: str) -> str:
    """Write "u17" as "u0", and every address alike."""
    return "@" if "@" in cell else re.sub(r"\d+", "\0", cell)


def _are_names(cells: list[str]) -> bool:
    names = list(map(bare_name, cells))
    if len(names) == 2 and names[0][:-1] == names[1][:-1] != "" and names[0][-1] + names[1][-1] in ("12", "ab"):
        return True
    return names in (["u", "v"], ["i", "j"], ["0", "1"]) or all(map(_NOUN.fullmatch, names))


def _header_in_comment(listing: Listing, width: int, is_header: IsHeader) -> list[str] | None:
    """SNAP names the columns in a comment."""
    for comment in reversed(listing.comments[: sheets.TOP]):
        bare = comment.lstrip("#% \t")[:1000]
        for row in (*sheets.line_by_line([bare, comment[:1000]], listing.mark), bare.split()):
            if len(row) == width and is_header(row):
                return row
    return None
