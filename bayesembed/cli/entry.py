"""Runs one command: results go to stdout, all else to stderr, and every ending has a status."""

import atexit
import gc
import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

from bayesembed.cli import grammar
from bayesembed.cli.outcome import Outcome, Status, UsageError
from bayesembed.data.atomic import replacing

_TRACEBACK = "BAYESEMBED_TRACEBACK"


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        _spare_the_collector()
    outcome = Outcome()
    _set_stdout(errors="backslashreplace")
    try:
        _run(list(sys.argv[1:] if arguments is None else arguments), outcome)
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except BrokenPipeError:
        return Status.PIPE_CLOSED
    except Exception as error:
        if os.environ.get(_TRACEBACK):
            raise
        outcome.say(f"bayesembed: error: {_explained(error)}")
        return Status.USAGE if isinstance(error, UsageError) else Status.FAILED
    return outcome.status


def _spare_the_collector() -> None:
    """The process is ours. Full collections would search the libraries' objects as they load, and again at the end."""
    gc.set_threshold(2000, 10, 100)
    atexit.register(gc.freeze)


def _run(words: list[str], outcome: Outcome) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: outcome.say(f"bayesembed: warning: {message}")
        try:
            given = grammar.parse(words, outcome)
        except SystemExit:  # help, or the version
            return _print("")
        result = given.verb(given, outcome)
    text = result if isinstance(result, str | None) else _written_out(result, given)
    for note in outcome.notes:  # before the table, whose reader may stop early
        outcome.say(note)
    return _print(text or "")


def _written_out(table: object, given: Namespace) -> str | None:
    """Write the table to its file, or else give the text for stdout."""
    from bayesembed.cli import tables

    form = given.format or (given.out and given.out.suffix[1:].lower())
    text = tables.WRITERS.get(form, tables.as_text)(table)
    if given.out:
        with replacing(given.out) as file:
            file.write(text.encode())
        return None
    if form in ("csv", "json"):
        _set_stdout(encoding="utf-8")
    return text


def _set_stdout(**settings: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(**settings)  # type: ignore[arg-type]


def _print(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError:
        with suppress(OSError):  # or else Python tries to flush the rest as it exits, and complains
            sys.stdout.close()
        raise


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {os.fsdecode(error.filename)!r}." if error.filename else f"{error.strerror}."
    if isinstance(error, UsageError | ValueError | TypeError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error} (set {_TRACEBACK}=1 to see where)"
