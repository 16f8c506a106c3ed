"""Number the words of texts as they stream past."""

import io
import string
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError
from bayesembed.data.files import opened
from bayesembed.data.ids import as_list
from bayesembed.data.spool import gather, spooled
from bayesembed.data.tokens import split_words
from bayesembed.data.typed_json import as_python

Numbered = tuple[list[str], np.ndarray, np.ndarray]
"""The distinct words, every token's number among them, and where each text starts."""

_BATCH = 2**22  # characters
_TOKEN_SIZE = 6  # in characters, roughly
_COMPARED = 32  # bytes, beyond which a stretch is too rare to be worth matching
_WITHIN = f"{string.ascii_letters}{string.digits}_'".encode()
_SPACED = bytes(byte if byte > 127 or byte in _WITHIN else ord(" ") for byte in range(256))
_PAST_END = np.array([2**64 - 256**size for size in range(9)], np.uint64)  # bytes of 255, which UTF-8 never has


def number_texts(
    texts: Iterable[Any], labels: pd.Index | None = None, split: Callable[[str], list[str]] | None = None
) -> tuple[Numbered, bool]:
    """Also says whether any text is a string. `split` replaces the usual way to split one."""
    numbering, has_strings = _Numbering(), False

    def pieces() -> Iterator[np.ndarray]:
        nonlocal has_strings
        for batch in _batches(texts):
            are_strings = [isinstance(text, str) for text in batch]
            has_strings |= any(are_strings)
            if all(are_strings) and split is None:
                encoded = [text.encode(errors="replace") for text in batch]
                yield from numbering.of_bytes(b" ".join(encoded), np.cumsum([len(text) + 1 for text in encoded]) - 1)
            else:
                yield numbering.of_any(batch, labels, split or split_words)

    return numbering.finish(pieces()), has_strings


def number_lines(path: Path) -> Numbered:
    """Of a UTF-8 file with one text a line, however long."""
    numbering = _Numbering()
    parts = map(str.encode, _parts_of(path))
    return numbering.finish(x for part in parts for x in numbering.of_bytes(part, _places_of(b"\n", part)))


def _batches(texts: Iterable[Any]) -> Iterator[list[Any]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += (
            len(text)
            if isinstance(text, str)
            else _TOKEN_SIZE * (len(text) if isinstance(text, list | tuple) else getattr(text, "size", 1))
        )
        if size + len(batch) > _BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _parts_of(path: Path) -> Iterator[str]:
    """The text, cut between words, with a break at the end of its last line."""
    with opened(path) as raw, io.TextIOWrapper(raw, encoding="utf-8-sig") as file:
        held: list[str] = []
        part, last = file.read(_BATCH), "\n"
        if "\0" in part[:8]:  # UTF-16, or no text at all
            raise UnicodeError
        while part:
            if cut := 1 + max(map(part.rfind, " \n\t,\u3002")):
                yield "".join([*held, part[:cut]])
                held = []
            held.append(part[cut:])
            last, part = part[-1], file.read(_BATCH)
    yield "".join(held) + "\n" * (last != "\n")


class _Numbering:
    """Python would take several times as long to look up every token, so NumPy first finds a batch's distinct ones."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = defaultdict(count().__next__)
        self.starts, self.n_tokens = array("q", [0]), 0

    def finish(self, pieces: Iterable[np.ndarray]) -> Numbered:
        tokens = spooled(pieces)
        return list(self.numbers), tokens, np.array(self.starts, np.int64)

    def of_bytes(self, text: bytes, ends: np.ndarray) -> Iterator[np.ndarray]:
        """Cut at ASCII spaces and punctuation, and search the distinct stretches for words. Texts end at `ends`."""
        text, first = text.translate(_SPACED) + b" ", 0
        while first < len(text):
            last = text.find(b" ", min(first + 2 * _BATCH, len(text) - 1)) + 1
            part = text[first:last]
            is_within = np.frombuffer(part, np.uint8) != ord(" ")
            firsts, lasts = np.flatnonzero(np.diff(is_within, prepend=False)).reshape(-1, 2).T
            codes, stretches = _distinct(part, firsts, lasts)
            words: list[str] = []
            bounds = [0]
            for stretch in stretches:
                words += (stretch.lower(),) if stretch.isascii() and stretch.isalnum() else split_words(stretch)
                bounds.append(len(words))
            tokens, places = gather(self._number(words), np.array(bounds), codes)
            self._add_ends(places[np.searchsorted(firsts, ends[(ends >= first) & (ends < last)] - first)], len(tokens))
            first = last
            yield tokens

    def of_any(self, texts: list[Any], labels: pd.Index | None, split: Callable[[str], list[str]]) -> np.ndarray:
        try:
            lists = [text if type(text) is list else _tokens_of(text, split) for text in texts]
            joined = "\0".join([*map("\0".join, filter(None, lists)), ""]).encode(errors="surrogatepass")
        except TypeError:
            for row, text in enumerate(texts, len(self.starts) - 1):
                _require_words(text, row if labels is None else as_python(labels[row]), split)
            raise
        ends, lasts = np.cumsum(list(map(len, lists))), _places_of(b"\0", joined)
        self._add_ends(ends, ends[-1])
        if not joined or len(lasts) != ends[-1]:  # there is no token, or one holds the separator
            return self._number(map(str, chain.from_iterable(lists)))
        codes, words = _distinct(joined, np.append(0, lasts[:-1] + 1), lasts)
        return self._number(words)[codes]

    def _number(self, words: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.numbers.__getitem__, words), np.int32)

    def _add_ends(self, ends: np.ndarray, n_tokens: int) -> None:
        self.starts.frombytes((ends + self.n_tokens).astype(np.int64).tobytes())
        self.n_tokens += n_tokens


def _places_of(byte: bytes, text: bytes) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(text, np.uint8) == ord(byte))


def _distinct(text: bytes, firsts: np.ndarray, lasts: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A code for each stretch of a text, and what each code spells. The text's last byte follows every stretch.

    Eight bytes are compared at a time, as one number.
    """
    eights = np.ndarray(len(text) + 1, "<u8", text + bytes(8), strides=(1,))
    sizes = lasts - firsts
    codes = _codes(eights[firsts] | _PAST_END.take(sizes, mode="clip"))
    for done in range(8, _COMPARED + 1, 8):
        rows = np.flatnonzero(sizes > done)
        more = _codes(eights[firsts[rows] + done] | _PAST_END.take(sizes[rows] - done, mode="clip"))
        pairs = codes[rows] * len(sizes) + more if done < _COMPARED else rows
        codes[rows] = codes.max(initial=0) + 1 + _codes(pairs)
    examples = np.full(codes.max(initial=0) + 1, -1)
    examples[codes] = np.arange(len(codes))
    used = examples[examples >= 0]
    spans = sizes[used] + 1
    places = np.arange(spans.sum()) + np.repeat(firsts[used] - spans.cumsum() + spans, spans)
    spelled = np.frombuffer(text, np.uint8)[places].tobytes().decode("utf-8", "surrogatepass")
    return (np.cumsum(examples >= 0) - 1)[codes], spelled.split(chr(text[-1]))[:-1]


def _codes(keys: np.ndarray) -> np.ndarray:
    return pd.factorize(keys, size_hint=2**10)[0]  # a table for all the keys would not stay in the cache


def _tokens_of(text: Any, split: Callable[[str], list[str]]) -> list[Any]:
    if isinstance(text, str):
        return split(text)
    if isinstance(text, list | tuple | set | frozenset | np.ndarray | pd.Series):
        return as_list(text)
    if isinstance(text, bytes) or not pd.api.types.is_scalar(text):
        raise TypeError
    # A spreadsheet turns a subject such as "2011" into a number.
    return [] if pd.isna(text) else split(str(as_python(text)).removesuffix(".0"))


def _require_words(text: Any, label: Hashable, split: Callable[[str], list[str]]) -> None:
    try:
        words = dict.fromkeys(_tokens_of(text, split))
    except TypeError:
        raise DataError(
            f"The text in row {label!r}, of type {type(text).__name__}, is not a string or a flat list of words. "
            "Decode or convert it first."
        ) from None
    for word in words:
        if not isinstance(word, str):
            raise DataError(
                f"The text in row {label!r} holds a token of type {type(word).__name__}. "
                "Tokens must be strings: convert them with str."
            ) from None
