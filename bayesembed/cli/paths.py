"""Checks the files that a command names, before any work is done."""

import os
from argparse import ArgumentTypeError
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bayesembed.cli.outcome import UsageError
from bayesembed.data.atomic import require_writable

PICTURES = (".png", ".svg", ".pdf")


def output(text: str) -> Path:
    if not text or text.endswith(("/", os.sep)):
        raise ArgumentTypeError(f"give the name of a file, not {text!r}")
    try:
        return require_writable(text)
    except OSError as error:
        raise ArgumentTypeError(str(error)) from None


def picture(text: str) -> Path:
    if Path(text).suffix.lower() not in PICTURES:
        raise ArgumentTypeError(f"{text!r} must end in one of {', '.join(PICTURES)}")
    return output(text)


def require_inputs(*paths: Path | None) -> None:
    for path in filter(None, paths):
        if not path.exists():
            raise FileNotFoundError(f"There is no file {str(path)!r}.")
        if not (path.is_file() or path.is_dir()):  # a reader looks at the start first, and a pipe would lose it
            raise OSError(f"{str(path)!r} is a pipe or a device. Save its contents to a file first.")


def require_apart(outputs: Iterable[Path | None], inputs: Any) -> None:
    """No output may be an input under any name, or another output."""
    taken = list(paths_in(inputs))
    for path in filter(None, outputs):
        for other in taken:
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise UsageError(f"Writing {str(path)!r} would overwrite {str(other)!r}. Choose another name.")
        taken.append(path)


def paths_in(value: Any) -> Iterator[Path]:
    """Whatever exists among some settings. pathlib would raise on a text that cannot be a path."""
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from paths_in(item)
    elif isinstance(value, str | Path) and os.path.exists(path := os.path.expanduser(value)):  # noqa: PTH110, PTH111
        yield Path(path)
