"""Give each email address one spelling."""

import re
from email.utils import getaddresses
from typing import Any

import regex

from bayesembed.data.wording import counted

# Recent Pythons reject a whole header for one fault, such as a last comma or Outlook's semicolons.
_LENIENT = {"strict": False} if "strict" in (getaddresses.__kwdefaults__ or {}) else {}
_BARE = re.compile(r"[^@]+@[^@.]+\.[^@]+")
_BRACKETED = re.compile(r"<[^<>@]+@[^<>@]+>")
# A quotation or comment that runs past the end of an address was left open, whatever seems to close it.
_QUOTED = r'"(?:\\.|(?!\b@[\w.-]+>? ?[,;])[^"\\])*+"(?!\w)'
_COMMENT = r"(?P<comment>\((?:\\.|(?!\b@[^,;()]*[,;(])[^()\\]|(?&comment))*+\))"
_ENTRY = regex.compile(rf"(?:{_QUOTED}|{_COMMENT}|[^,;])+")
# The parser reads on from an unclosed mark, and joins a domain to the word after it.
_BREAK = regex.compile(rf'(?:{_QUOTED}|{_COMMENT})(*SKIP)(*FAIL)|["()]|<(?![^<>]*>)|(?<=\w@[\w.-]+) |(?<!@)\[')


def entries_in(header: str) -> list[list[str]]:
    """Give the addresses of each entry of a header, parsed alone so that its faults cannot hide the next."""
    entries = (match[0] for match in _ENTRY.finditer(" ".join(header.split())) if match[0].strip())
    parsed = (getaddresses([_BREAK.sub(",", entry)], **_LENIENT) for entry in entries)
    return [[address.strip("'\"").lower() for _, address in pairs if "@" in address[1:]] for pairs in parsed]


def addresses_in(header: str) -> list[str]:
    """List a header's addresses in lower case, without their display names."""
    return [address for entry in entries_in(header) for address in entry]


def unaddressed_notes(count: int) -> tuple[str, ...]:
    return (f"Set aside {counted(count, 'recipient name')} with no address.",) if count else ()


def as_addresses(person: Any) -> list[Any]:
    """Read an id as the addresses that it spells. Any other id stays as it is."""
    if not isinstance(person, str) or "@" not in person:
        return [person]
    words = person.replace(",", " ").split()
    if all(map(_BARE.fullmatch, words)):
        return addresses_in(",".join(words)) or [person]
    return (_BRACKETED.search(person) and addresses_in(person)) or [person]
