"""Open the user's files, and say why one cannot be read."""

import bz2
import gzip
import io
import lzma
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from bayesembed.data.errors import DataError


def existing(source: str | os.PathLike, remedy: str) -> Path:
    """Check a path. The error quotes only what looks like one, since a string may be somebody's text."""
    path = os.path.expanduser(source)  # noqa: PTH111 (pathlib raises on strings that cannot be paths)
    if os.path.exists(path):  # noqa: PTH110
        return Path(path)
    is_name = not isinstance(source, str) or len(source.split()) == 1
    raise DataError(f"There is no file {repr(path) if is_name else 'of that name'}. {remedy}")


@contextmanager
def _unzipped(path: Path, mode: str) -> Iterator[IO[bytes]]:
    with ZipFile(path) as archive:
        if len(names := archive.namelist()) != 1:
            raise ValueError(f"it holds {len(names)} entries, not one. Unpack it first")
        with archive.open(names[0]) as file:
            yield file


_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _unzipped}


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Give a file's bytes, decompressed if its name says so. A failure to read them raises DataError."""
    if ".tar" in map(str.lower, path.suffixes):
        raise DataError(f"{path.name!r} is a tar archive. Unpack it first.")
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file
    except UnicodeError:
        raise DataError(f"{path.name!r} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except (ValueError, OSError, EOFError, BadZipFile, lzma.LZMAError, ZlibError) as error:
        raise DataError(f"Cannot read {path.name!r}: {str(error).strip().rstrip('.')}.") from None
    except ImportError as error:
        remedy = "For .xlsx and Parquet files, run: pip install 'bayesembed[files]'"
        raise DataError(f"Reading {path.name!r} needs another package. {remedy}. ({error})") from None


def read_lines(path: Path) -> list[str]:
    with opened(path) as file, io.TextIOWrapper(file, encoding="utf-8-sig") as lines:
        return list(lines)
