"""Decide who is meant by an id that was written as text: in a file, or joined to others by ";"."""

import re
from collections.abc import Collection, Hashable, Iterable
from typing import Any
from unicodedata import normalize

from bayesembed.data.errors import DataError
from bayesembed.data.tokens import fold
from bayesembed.data.wording import listed

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")  # pandas writes 7.0 in a column with a gap
_SAVED_BY_NUMPY = re.compile(r"\d\.\d{18}e\+\d\d")
_NO_VALUE = re.compile(r"NA|#?N/A|n/a|NULL|null|None|NaN|nan|\\N|#[A-Z/0]+[!?]")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d+")
_GROUPED = re.compile(r"\d{1,3}(?:[,.\s]\d{3})+")
_IF_A_PERSON = "If it is one person, name them in `people`."


def typed_ids(written: list[str], known: Collection[Any]) -> list[Any]:
    """Give for each written id the known one that reads the same. New ones are integers if all ids are."""
    by_text = {str(each).strip(): each for each in known}
    if _are_integers(written, known):
        return [by_text.get(text, int(_digits(text).removesuffix(".0"))) for text in written]
    composed = {normalize("NFC", text): each for text, each in by_text.items()}  # an accent has two encodings
    return [by_text.get(text, composed.get(normalize("NFC", text), text)) for text in written]


def doubtful_id_notes(written: list[str], column: Hashable) -> tuple[str, ...]:
    """Point out what a program may have written in place of an id. It is kept, since "null" is also a word."""
    others = [text for text in written if not _INTEGER.fullmatch(text)]
    if 2 * len(others) >= len(written):  # among integers, anything else stands out
        others = [text for text in others if _NO_VALUE.fullmatch(text) or _ROUNDED.fullmatch(text)]
    note = f"Kept as ids in column {column!r} what may be missing values or reformatted numbers: {listed(others)}."
    return (note,) if others else ()


def _are_integers(written: list[str], known: Collection[Any]) -> bool:
    return not any(isinstance(each, str) for each in known) and all(map(_INTEGER.fullmatch, map(_digits, written)))


def _digits(text: str) -> str:
    """Undo full-width digits, and the long form in which numpy.savetxt writes every number."""
    if _SAVED_BY_NUMPY.fullmatch(text):
        return str(float(text))
    return text if text.isascii() else fold(text)


def settle_ids(written: list[str], known: Collection[Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Give the written ids that stand for another: a known id that reads the same, or else an earlier written one.

    If all ids are integers, so are the new ones.
    """
    by_text = {str(person).strip(): person for person in known}
    if _are_integers(written, known):
        return dict(zip(written, typed_ids(written, known), strict=True)), ()
    spellings = {fold(text): text for text in reversed([*by_text, *written])}
    merged = {text: spellings[fold(text)] for text in written if text not in by_text and spellings[fold(text)] != text}
    names = {text: by_text[text] for text in written if text in by_text}
    names |= {text: by_text.get(usual, usual) for text, usual in merged.items()}
    note = (
        f"Merged ids that differ only in case or form: {listed(merged.items())}. To part them, name both in `people`."
    )
    return names, (note,) if merged else ()


def refuse_lists(written: list[str], known: set[str], column: Hashable) -> None:
    """Stop at "ann,bob", which is two people, but not at "Lee, Ann", who is one."""
    for person in written:
        parts = [part.strip() for part in re.split("[,|]", person)]
        is_name = ", " in person and not any(part in known or "@" in part for part in parts)
        if len(parts) > 1 and person not in known and not is_name:
            raise DataError(
                f"{person!r} in column {column!r} looks like several people. "
                f"Join recipients by ';', not by commas or bars. {_IF_A_PERSON}"
            )


def refuse_non_ids(cells: Iterable[str], written: list[str], senders: Collection[Any]) -> None:
    """Stop at the cells where a program wrote something else in place of an id. Whoever sends mail is somebody."""
    ids = set(written)
    for cell in sorted(cells):
        if _NO_VALUE.fullmatch(cell) and cell not in senders:
            raise DataError(f"The id {cell!r} looks like a missing value. Leave such cells empty. {_IF_A_PERSON}")
        if _ROUNDED.fullmatch(cell) or (_GROUPED.fullmatch(cell) and re.sub(r"\D", "", cell) in ids):
            raise DataError(f"The id {cell!r} was formatted as a number. Save ids as text. {_IF_A_PERSON}")
