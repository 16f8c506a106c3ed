"""How a command ends: its status, and what it has to say on stderr."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from enum import IntEnum

from bayesembed.cli.remedies import Remedies

# Controls, marks that reorder a line or break it, and halves of surrogate pairs.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Status(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    NOT_CONVERGED = 3
    INTERRUPTED = 130
    PIPE_CLOSED = 141


class UsageError(Exception):
    """The command line itself is wrong."""


@dataclass
class Outcome:
    """`notes` are held back until the work is done, so that an error stands alone."""

    status: Status = Status.OK
    notes: list[str] = field(default_factory=list)
    remedies: Remedies = field(default_factory=Remedies)

    def say(self, message: str) -> None:
        print(printable(self.remedies.as_typed(re.sub(r"\s*\n\s*", " ", message.strip()))), file=sys.stderr)


def printable(text: str, keep: str = "") -> str:
    """Spell out the characters that could drive a terminal, as Python does."""
    return UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence with a space before it, or nothing."""
    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(typed.casefold(), by_folded, n=1, cutoff=0.65)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""
