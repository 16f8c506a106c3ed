"""Read the usual tests of word vectors: pairs rated for similarity, and analogies."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data import sheets
from bayesembed.data.errors import DataError
from bayesembed.data.files import existing, read_lines
from bayesembed.data.foreign import as_pandas
from bayesembed.data.tables import find_name
from bayesembed.data.wording import listed

_RATINGS = ("score", "similarity", "rating", "simlex999")


def read_rated_pairs(source: Any) -> pd.DataFrame:
    """The columns `word`, `other` and `score`. Unless they are so named, the first two and the first of numbers."""
    if isinstance(source, str | os.PathLike):
        table = _cells(path := existing(source, "Check the path."), 3)
        if table.iloc[0, 2:].str.match(r"(?!nan$|inf$)[^\W\d]{2}", case=False).all() and len(table) > 1:
            table = table[1:].set_axis(table.iloc[0], axis=1)
        place = f"line {{}} of {path.name!r}"
    else:
        table, place = _as_table(source, 3, "two words and a rating"), "row {!r}"
    if not table.columns.is_unique:
        raise DataError(f"The columns of the pairs need different names, not [{listed(table.columns)}].")
    words = _named(table, ["word", "other"]) or list(table.columns[:2])
    rest = table.drop(columns=words)
    numbers = rest.apply(pd.to_numeric, errors="coerce").astype(float)
    named = next(filter(None, (_named(rest, [name]) for name in _RATINGS)), [numbers.notna().any().idxmax()])
    if not (is_number := np.isfinite(score := numbers[named[0]])).all():
        where = place.format(table.index.tolist()[is_number.argmin()])
        raise DataError(f"The rating in {where} is {rest[named[0]].tolist()[is_number.argmin()]!r}, not a number.")
    return table[words].set_axis(["word", "other"], axis=1).assign(score=score.to_numpy())


def read_analogies(source: Any) -> pd.DataFrame:
    """The columns `a`, `b`, `c`, `d` and `section`. In a file, a line that starts with a colon names a section."""
    if isinstance(source, str | os.PathLike):
        table = _cells(existing(source, "Check the path."), 4)
        if _named(header := table[1:].set_axis(table.iloc[0], axis=1), list("abcd")):
            table = header
        else:
            table = table.assign(section=table.attrs["sections"])
    else:
        table = _as_table(source, 4, "four words")
    section = _named(table, ["section"])
    words = _named(table, list("abcd")) or list(table.drop(columns=section).columns[:4])
    if len(words) < 4:
        raise DataError(f"Give four columns of words, not [{listed(table.columns)}].")
    questions = table[words].set_axis(list("abcd"), axis=1)
    return questions.assign(section=table[section[0]].fillna("").to_numpy() if section else "")


def _named(table: pd.DataFrame, names: list[str]) -> list[Any]:
    found = [find_name(name, table.columns) for name in names]
    return [] if None in found else found


def _as_table(source: Any, width: int, holding: str) -> pd.DataFrame:
    try:
        table = pd.DataFrame(as_pandas(source))
    except (TypeError, ValueError):
        table = pd.DataFrame()
    if table.empty or table.shape[1] < width:
        raise DataError(f"Give a table, a list or a file in which each row holds {holding}.")
    return table


def _cells(path: Path, width: int) -> pd.DataFrame:
    """By line number, without comments and empty lines. `attrs` has the section that each line is in."""
    lines, sections, section = {}, [], ""
    for number, line in enumerate(map(str.strip, read_lines(path)), 1):
        if line.startswith(":"):
            section = line[1:].strip()
        elif line.strip(",;") and not line.startswith("#"):
            lines[number] = line
            sections.append(section)
    if not lines:
        raise DataError(f"{path.name!r} has no rows.")
    texts = list(lines.values())
    rows = sheets.line_by_line(texts, sheets.guess_mark(texts[: sheets.TOP]))
    wanted = max(width, len(rows[0]))
    for number, row in zip(lines, rows, strict=True):
        if len(row) != wanted or not all(row[:width]):
            raise DataError(f"Line {number:,} of {path.name!r} should have {wanted} filled cells, not [{listed(row)}].")
    table = pd.DataFrame([[cell.strip() for cell in row] for row in rows], list(lines))
    table.attrs["sections"] = np.array(sections)
    return table
