"""Open the user's files, and say why one cannot be read."""

import bz2
import gzip
import io
import lzma
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from bayesembed.data.errors import DataError
from bayesembed.data.limits import TEXT_BYTES, Limit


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
        if len(names := [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]) != 1:
            raise ValueError(f"it holds {len(names)} entries, not one. Unpack it first")
        with archive.open(names[0]) as file:
            yield file


_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _unzipped}


def suffix_of(path: Path) -> str:
    """The suffix that names a file's format, beneath any for its compression."""
    return next((each for each in map(str.lower, path.suffixes[::-1]) if each not in (*_OPENERS, ".gzip")), "")


@contextmanager
def explained(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """Turn a failure to read a file into DataError. `faults` are what its library raises besides the usual."""
    faults += (ValueError, OSError, EOFError, BadZipFile, lzma.LZMAError, ZlibError)
    try:
        yield
    except DataError:
        raise
    except UnicodeError:
        raise DataError(f"{path.name!r} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except faults as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error).strip().rstrip(".")
        raise DataError(f"Cannot read {path.name!r}: {cause}.") from None
    except ImportError as error:
        remedy = "For .xlsx and Parquet files, run: pip install 'bayesembed[files]'"
        raise DataError(f"Reading {path.name!r} needs another package. {remedy}. ({error})") from None


@contextmanager
def opened(path: Path, *faults: type[Exception]) -> Iterator[Any]:
    """Give a file's bytes, decompressed if its name says so. A failure to read them raises DataError."""
    if ".tar" in map(str.lower, path.suffixes) or path.suffix.lower() == ".tgz":
        raise DataError(f"{path.name!r} is a tar archive. Unpack it first.")
    with explained(path, *faults), _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        yield file


def first_bytes(path: Path) -> bytes:
    with opened(path) as file:
        return file.read(2**16)


def read_bytes(path: Path, limit: Limit = TEXT_BYTES) -> bytes:
    limit.check(path.stat().st_size, f"{path.name!r} has")
    with opened(path) as file:
        if path.suffix.lower() in _OPENERS:  # seeking measures the contents without holding them
            limit.check(file.seek(limit.most + 1), f"{path.name!r} unpacks to")
            file.seek(0)
        return file.read()


def read_text(path: Path, limit: Limit = TEXT_BYTES) -> str:
    with explained(path):
        text = io.TextIOWrapper(io.BytesIO(read_bytes(path, limit)), encoding="utf-8-sig").read()
        if "\0" in text[:8]:  # UTF-16, or no text at all
            raise UnicodeError
    return text


def read_lines(path: Path) -> list[str]:
    return re.findall(r".*\n|.+", read_text(path))
