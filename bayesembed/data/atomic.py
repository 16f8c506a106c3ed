"""Writes a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def require_writable(path: str | os.PathLike[str]) -> Path:
    """The path, if a file can be written there. Long work asks before it begins."""
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to write {path.name!r} in.")
    if path.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder. Give the name of a file.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise PermissionError(f"There is no permission to write {str(path)!r}.")
    return path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """An open draft, which takes the place of `path` once the block has ended and all of it is on the disk."""
    path = require_writable(path)
    if path.exists() and not path.is_file():  # a device or a pipe must stay what it is
        with path.open("wb") as stream:
            yield stream
        return
    real = path.resolve()
    draft = real.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            if real.exists():
                shutil.copymode(real, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(real)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) if error.errno else error from None
    finally:
        draft.unlink(missing_ok=True)
