"""Open the user's files, and say why one cannot be read."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

from pandas.io.common import get_handle

from bayesembed.data.errors import DataError


def existing(source: str | os.PathLike, remedy: str) -> Path:
    """Check a path. The error quotes only what looks like one, since a string may be somebody's text."""
    path = os.path.expanduser(source)  # noqa: PTH111 (pathlib raises on strings that cannot be paths)
    if os.path.exists(path):  # noqa: PTH110
        return Path(path)
    is_name = not isinstance(source, str) or len(source.split()) == 1
    raise DataError(f"There is no file {repr(path) if is_name else 'of that name'}. {remedy}")


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Give a file's bytes, decompressed if its name says so. A failure to read them raises DataError."""
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as handles:
            yield handles.handle
    except UnicodeError:
        raise DataError(f"{path.name!r} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except (ValueError, OSError, EOFError, BadZipFile, LZMAError, ZlibError) as error:
        raise DataError(f"Cannot read {path.name!r}: {str(error).strip().rstrip('.')}.") from None
    except ImportError as error:
        remedy = "For .xlsx and Parquet files, run: pip install 'bayesembed[files]'"
        raise DataError(f"Reading {path.name!r} needs another package. {remedy}. ({error})") from None


def read_lines(path: Path) -> list[str]:
    with opened(path) as file, io.TextIOWrapper(file, encoding="utf-8-sig") as lines:
        return list(lines)
