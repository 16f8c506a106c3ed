"""Read text files and tables from disk."""

import os
from collections.abc import Hashable
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from bayesembed.data.errors import DataError
from bayesembed.data.tables import find_name

_ENCODING = "utf-8-sig"


def existing(source: str | os.PathLike, remedy: str) -> Path:
    """Check a path. The error quotes only what looks like one, since a string may be somebody's text."""
    path = os.path.expanduser(source)  # noqa: PTH111 (pathlib raises on strings that cannot be paths)
    if os.path.exists(path):  # noqa: PTH110
        return Path(path)
    is_name = not isinstance(source, str) or len(source.split()) == 1
    raise DataError(f"There is no file {repr(path) if is_name else 'of that name'}. {remedy}")


def read_lines(source: str | os.PathLike) -> list[str]:
    path = existing(source, "Check the path, or put a single text in a list.")
    try:
        with path.open(encoding=_ENCODING) as lines:
            return list(lines)
    except (UnicodeError, OSError) as error:
        raise _unreadable(path, error) from None


def read_table(path: Path, column: Hashable) -> pd.DataFrame:
    """Read a table whose header holds `column`. Delimited cells stay text, so the ids "007" and "NA" survive."""
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return pd.read_parquet(path)
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
            cells = pd.read_excel(path, header=None, dtype=str, na_filter=False)
        else:
            cells = _read_cells(path, _separator(path, column))
    except (ValueError, OSError, EOFError, BadZipFile) as error:
        raise _unreadable(path, error) from None
    except ImportError as error:
        raise DataError(f"To read {path.name!r}, run: pip install 'bayesembed[files]'. ({error})") from None
    return cells[1:].set_axis(cells.iloc[0].tolist(), axis=1).reset_index(drop=True) if len(cells) else cells


def _separator(path: Path, column: Hashable) -> str:
    fitting = (mark for mark in ",\t;|" if find_name(column, _read_cells(path, mark, rows=1).iloc[0]) is not None)
    return next(fitting, ",")


def _read_cells(path: Path, separator: str, rows: int | None = None) -> pd.DataFrame:
    # With the header as a row like any other, pandas refuses a longer row instead of shifting its columns.
    return pd.read_csv(path, sep=separator, header=None, nrows=rows, dtype=str, na_filter=False, encoding=_ENCODING)


def _unreadable(path: Path, error: Exception) -> DataError:
    if isinstance(error, UnicodeError):
        return DataError(f"{path.name!r} is not UTF-8 text. Save it with the UTF-8 encoding.")
    problem = f"Cannot read {path.name!r}: {str(error).strip().rstrip('.')}."
    if isinstance(error, pd.errors.ParserError):
        problem += " The header must be the first line, with no title above it. Quote cells that hold the separator."
    return DataError(problem)
