"""Read the numbers in a file's cells, with either decimal mark and the usual words for a gap."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError

MISSING = ("", "na", "n/a", "n.a.", "nan", "null", "none", "<na>", "#n/a", "-", "?", ".")
UNIT = re.compile(
    r"[(\[].*[)\]]|\S*[/%°^²³$€£]\S*|[nµμumcdhkM]?(m[23]?|g|s|l|mol|Hz|Pa|bar|V|W|Wh|J|N|cal)|[mµμ]A|[KCF]|deg[CF]?|rad"
    r"|(sec|min|hr|yr|lb)s?|(second|minute|hour|day|week|month|year|mile|inche)s|h|oz|ft|in|pp[mb]|USD|EUR",
    re.IGNORECASE,
)
_WORDS = dict.fromkeys(MISSING, np.nan) | {"true": 1.0, "false": 0.0}
_DECIMAL_COMMA = re.compile(r"[-+\u2212]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2},\d{3}")
_DOTTED_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}\.\d{3}")
_GROUPED = re.compile(
    r"[-+\u2212]?[1-9]\d{0,2}(?P<mark>[,. '\u2019])\d{3}(?:(?P=mark)\d{3})*(?:(?P<decimal>[.,])(?P<digits>\d+))?"
)
_DECIMAL_POINT = re.compile(r"[-+\u2212]?\d*\.\d+")


def converted(cells: pd.DataFrame, mark: str) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The cells as numbers where they are such, and a note if commas were decimal marks. `mark` parted the cells."""
    if mark != ";":
        with suppress(ValueError):
            return cells.astype(np.float64), ()
    flat = [_ungrouped(cell) for cell in pd.unique(cells.to_numpy().ravel())]
    commas = [cell for cell in flat if "," in cell and _DECIMAL_COMMA.fullmatch(cell)]
    points = [cell for cell in flat if "." in cell and _DECIMAL_POINT.fullmatch(cell)]
    if commas and (points or (mark != ";" and all(map(_THOUSANDS.fullmatch, commas)))):
        _refuse(cells, commas[0], "comma")
    # Where semicolons part the cells, 1.250 among whole numbers is often a thousand and more.
    if mark == ";" and points and all(map(_DOTTED_THOUSANDS.fullmatch, points)) and any(map(str.isdigit, flat)):
        _refuse(cells, points[0], "point")
    return cells.map(value), ("Read commas as decimal marks.",) * bool(commas)


def value(cell: str) -> float | str:
    try:
        return float(_ungrouped(cell).replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return _WORDS.get(cell.strip().lower(), cell)


def is_text(cell: str) -> bool:
    return isinstance(value(cell), str)


def is_number(cell: str) -> bool:
    return not is_text(cell) and cell.strip().lower() not in MISSING


def _ungrouped(cell: str) -> str:
    """Drop the marks between thousands where they can be nothing else, as in 1,250.5 and 1 250."""
    cell = unicodedata.normalize("NFKC", cell).strip()
    found = _GROUPED.fullmatch(cell)
    if not found or found["mark"] == found["decimal"] or (found["mark"] in ",." and not found["decimal"]):
        return cell
    return cell.replace(found["mark"], "") + "0" * (len(found["digits"] or "") == 3)  # lest it look grouped again


def _refuse(cells: pd.DataFrame, cell: str, mark: str) -> None:
    row, place = np.argwhere(cells.map(_ungrouped).eq(cell))[0]
    cell = cells.iat[row, place].strip()
    raise DataError(
        f"Cannot tell whether the {mark} of {cell!r}, in row {cells.index[row]} of column "
        f"{cells.columns[place]!r}, marks decimals or thousands. Save the file with one decimal mark and no "
        "grouping, or read it with pandas."
    )
