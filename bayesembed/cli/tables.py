"""Writes a table as text for people, or in full precision as CSV or JSON."""

import csv
import datetime as dt
import io
import json
import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.cli.outcome import UNPRINTABLE, printable
from bayesembed.data.typed_json import as_python

_FORMULA = re.compile(r"[\t\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_NEGATIVE = re.compile(r"-[0-9]*\.?[0-9]+(e[-+]?[0-9]+)?", re.IGNORECASE)


def as_text(result: Any) -> str:
    names, columns = _columns(result)
    n_labels = _as_frame(result).index.nlevels
    aligned = []
    for place, (name, column) in enumerate(zip(names, columns, strict=True)):
        cells = [printable(name), *(printable(_written(x) if place < n_labels else _rounded(x)) for x in column)]
        widths, are_numbers = list(map(_width, cells)), all(isinstance(x, int | float | None) for x in column)
        gaps = [" " * (widest - width) for widest in [max(widths)] for width in widths]
        aligned.append([gap + cell if are_numbers else cell + gap for cell, gap in zip(cells, gaps, strict=True)])
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*aligned, strict=True))


def as_csv(result: Any) -> str:
    (names, columns), text = _columns(result), io.StringIO()
    rows = [names, *zip(*columns, strict=True)]
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def as_json(result: Any) -> str:
    names, columns = _columns(result)
    records = (dict(zip(names, map(_plain, row), strict=True)) for row in zip(*columns, strict=True))
    lines = (json.dumps(record, ensure_ascii=False, allow_nan=False) for record in records)
    escaped = (UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", line) for line in lines)
    return "[" + ",\n ".join(escaped) + "]\n"


WRITERS: dict[str, Callable[[Any], str]] = {"text": as_text, "csv": as_csv, "json": as_json}


def _as_frame(result: Any) -> pd.DataFrame:
    if isinstance(result, pd.Series | pd.DataFrame):
        return result.to_frame(result.name or "value") if isinstance(result, pd.Series) else result
    if "cov" in result:  # a Dataset. Of a matrix, only the diagonal fits in the rows
        spread = result["mean"].copy(data=np.sqrt(np.diagonal(result["cov"], axis1=-2, axis2=-1)))
        result = result.assign(sd=result.get("sd", spread)).drop_dims(result["cov"].dims[-1])
    return result.to_dataframe()


def _columns(result: Any) -> tuple[list[str], list[list[Any]]]:
    """Distinct names, and cells as Python's own values with None for a gap. The index comes first."""
    table = _as_frame(result)
    names: list[str] = []
    labelled = [(name or "index", table.index.get_level_values(at)) for at, name in enumerate(table.index.names)]
    for name, _ in reversed([*labelled, *table.items()]):
        name = str(name)
        while name in names:
            name += "_given"
        names.insert(0, name)
    return names, [list(map(_cell, column.tolist())) for _, column in [*labelled, *table.items()]]


def _cell(value: Any) -> Any:
    value = as_python(value)
    return None if value is pd.NA or value is pd.NaT or (isinstance(value, float) and math.isnan(value)) else value


def _written(value: Any) -> str:
    """As `rank` reads it back."""
    if isinstance(value, list | np.ndarray):
        return ";".join(map(_written, value))
    if isinstance(value, dt.datetime) and value.time() == dt.time() and not value.tzinfo:
        return str(value.date())
    return "" if value is None else str(value)


def _rounded(value: Any) -> str:
    if isinstance(value, float):
        return format(value, ".0f" if 1000 <= abs(value) < 1e15 else ".4g")
    return "-" if value is None else _written(value)


def _width(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


def _inert(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a text as a formula."""
    if isinstance(value, int | float):
        return value
    text = printable(_written(value), keep="\t\n")
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list | np.ndarray):
        return [_plain(_cell(item)) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else _written(value)
