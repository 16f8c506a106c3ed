"""Give each email address one spelling."""

import re
from email.utils import getaddresses
from typing import Any

# Recent Pythons reject a whole header for one fault, such as a last comma or Outlook's semicolons.
_LENIENT = {"strict": False} if "strict" in (getaddresses.__kwdefaults__ or {}) else {}
_BARE = re.compile(r"[^@]+@[^@.]+\.[^@]+")
_BRACKETED = re.compile(r"<[^<>@]+@[^<>@]+>")


def addresses_in(header: str) -> list[str]:
    """List a header's addresses in lower case, without their display names."""
    pairs = getaddresses([" ".join(header.replace(";", ",").split())], **_LENIENT)
    return [address.strip("'\"").lower() for _, address in pairs if "@" in address]


def as_addresses(person: Any) -> list[Any]:
    """Read an id as the addresses that it spells. Any other id stays as it is."""
    if not isinstance(person, str) or "@" not in person:
        return [person]
    words = person.replace(",", " ").split()
    if all(map(_BARE.fullmatch, words)):
        return addresses_in(",".join(words)) or [person]
    return (_BRACKETED.search(person) and addresses_in(person)) or [person]
