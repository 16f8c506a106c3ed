"""Read an mbox file or a Maildir folder into a table of messages."""

import hashlib
import mailbox
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from email import message_from_bytes
from email.message import Message
from email.utils import getaddresses
from pathlib import Path

import pandas as pd

from bayesembed.data.errors import DataError
from bayesembed.data.mail_text import text_of
from bayesembed.data.wording import counted


def is_mailbox(path: Path) -> bool:
    if path.is_dir() or path.suffix.lower() in (".mbox", ".mbx"):
        return True
    with path.open("rb") as file:
        start = file.readline(1000)
    # A table's header could begin with "From " too, but it would hold no time of day.
    return start.startswith(b"From ") and b":" in start


def read_mailbox(path: Path) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Give the sender, recipients and text of each distinct message, and notes on those set aside."""
    rows: dict[object, tuple[str, list[str], str]] = {}
    skipped: Counter[str] = Counter()
    for stored in _stored_messages(path):
        message = message_from_bytes(stored)
        senders = _addresses(message, "from")
        if not senders:
            skipped["with no sender's address"] += 1
            continue
        row = senders[0], _addresses(message, "to", "cc"), text_of(message)
        content = hashlib.sha256(ascii((row, str(message["date"]))).encode()).digest()
        key = row[0], str(message.get("message-id", "")).strip() or content
        if key in rows:
            skipped["stored more than once"] += 1
        rows.setdefault(key, row)
    if not rows:
        raise DataError(
            f"Found no message with a sender in {str(path)!r}. An mbox file starts each message with a 'From ' line, "
            "and a Maildir folder keeps its messages in 'cur' and 'new'."
        )
    notes = tuple(f"Set aside {counted(count, 'message')} {reason}." for reason, count in skipped.items())
    return pd.DataFrame(list(rows.values()), columns=["sender", "recipients", "text"], dtype=object), notes


def _stored_messages(path: Path) -> Iterator[bytes]:
    if path.is_dir():
        # Unlike mailbox.Maildir, this reaches nested folders, and gives the same order on every file system.
        files = (file for file in path.rglob("[!.]*") if file.parent.name in ("cur", "new") and file.is_file())
        yield from map(Path.read_bytes, sorted(files))
    else:
        with closing(mailbox.mbox(path, create=False)) as box:
            yield from map(box.get_bytes, box.iterkeys())


def _addresses(message: Message, *fields: str) -> list[str]:
    values = [value for name, value in message.raw_items() if name.lower() in fields]
    return [address.lower() for value in values for address in _parse_addresses(value) if "@" in address]


def _parse_addresses(value: str) -> list[str]:
    text = " ".join(value.encode("utf-8", "surrogateescape").decode("utf-8", "replace").split())
    # Recent Pythons reject a whole header for one fault, such as a last comma or Outlook's semicolons.
    lenient = {"strict": False} if "strict" in (getaddresses.__kwdefaults__ or {}) else {}
    return [address.strip("'") for _, address in getaddresses([text.replace(";", ",")], **lenient)]
