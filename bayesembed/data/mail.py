"""Read mbox files and Maildir folders into a table of messages."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from email import message_from_bytes
from itertools import chain, pairwise
from pathlib import Path

import pandas as pd

from bayesembed.data.addresses import addresses_in, entries_in, unaddressed_notes
from bayesembed.data.errors import DataError
from bayesembed.data.files import opened
from bayesembed.data.mail_text import headers_of, text_of
from bayesembed.data.wording import counted

# Not every program escapes a body's line that starts with "From ", so a header must follow.
_NEW_MESSAGE = re.compile(rb"From [^\n]*\n(?:[\w-]+:|>From )")
_HEADER = re.compile(rb"[\w-]+: ")


def is_mailbox(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".mbox", ".mbx") or bool(_NEW_MESSAGE.match(_start(path)))


def read_mailbox(path: Path) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Give the sender, recipients and text of each distinct message, and notes on those set aside."""
    rows: dict[object, tuple[str, list[str], str]] = {}
    skipped: Counter[str] = Counter()
    unaddressed = 0
    for stored in filter(None, map(_trimmed, _stored_messages(path))):
        message = message_from_bytes(stored)
        senders = [address for value in headers_of(message, "from") for address in addresses_in(value)]
        entries = [entry for value in headers_of(message, "to", "cc") for entry in entries_in(value)]
        recipients = list(chain(*entries))
        if not senders:
            skipped["with no sender's address"] += 1
            continue
        text = text_of(message)
        identity = str(message.get("message-id", "")).strip("<> \t\r\n")
        key = senders[0], identity or (str(message["date"]), text, *recipients)
        if key in rows:
            skipped["stored more than once"] += 1
            continue
        rows[key] = senders[0], recipients, text
        unaddressed += entries.count([])
    if not rows:
        raise DataError(
            f"Found no message with a sender in {str(path)!r}. An mbox file starts each message with a 'From ' line, "
            "and a folder holds such files or one file for each message."
        )
    notes = tuple(f"Set aside {counted(count, 'message')} {reason}." for reason, count in skipped.items())
    notes += unaddressed_notes(unaddressed)
    return pd.DataFrame(list(rows.values()), columns=["sender", "recipients", "text"], dtype=object), notes


def _stored_messages(path: Path) -> Iterator[bytes]:
    if path.is_file():
        yield from _split_mbox(path)
    # Unlike mailbox.Maildir, this reaches nested folders, and gives the same order on every file system.
    for file in sorted(filter(Path.is_file, path.rglob("[!.]*"))):
        is_undelivered = file.parent.name == "tmp" and (file.parent.parent / "cur").is_dir()
        if is_undelivered or {".zip", ".tar"}.intersection(map(str.lower, file.suffixes)):
            continue
        if file.parent.name in ("cur", "new") or _HEADER.match(_start(file)):
            with opened(file) as content:
                yield content.read()
        elif is_mailbox(file):
            yield from _split_mbox(file)


def _start(path: Path) -> bytes:
    with opened(path) as file:
        return _trimmed(file.read(1000))


def _trimmed(stored: bytes) -> bytes:
    return stored.removeprefix(BOM_UTF8).lstrip()


def _split_mbox(path: Path) -> Iterator[bytes]:
    lines: list[bytes] = []
    with opened(path) as file:
        for line, following in pairwise(chain(file, [b""])):
            if line.startswith(b"From ") and _NEW_MESSAGE.match(line + following):
                yield b"".join(lines)
                lines = []
            lines.append(line)
    yield b"".join(lines)
