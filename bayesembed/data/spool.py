"""Word numbers that need not fit in memory. They are made and read a piece at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from tempfile import TemporaryFile

import numpy as np

PIECE = 2**20  # tokens
MOST_HELD = 2**25  # tokens, which is 128 MB


def spooled(pieces: Iterable[np.ndarray]) -> np.ndarray:
    """Join pieces of int32. Many go to a temporary file, which lasts as long as the array that maps it."""
    held, count, pieces = [np.empty(0, np.int32)], 0, iter(pieces)
    for piece in pieces:
        held.append(piece)
        if (count := count + len(piece)) > MOST_HELD:
            with TemporaryFile() as file:
                file.writelines(np.ascontiguousarray(each).data for each in chain(held, pieces))
                file.flush()
                return np.asarray(np.memmap(file, np.int32, "r"))
    return np.concatenate(held)


def pieces_of(tokens: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    return ((first, tokens[first : first + PIECE]) for first in range(0, len(tokens), PIECE))


def count_uses(tokens: np.ndarray, n_words: int) -> np.ndarray:
    return sum((np.bincount(piece, minlength=n_words) for _, piece in pieces_of(tokens)), np.zeros(n_words, np.int64))


def count_texts(tokens: np.ndarray, starts: np.ndarray, n_words: int) -> np.ndarray:
    """How many texts each word occurs in."""
    counts, last_text = np.zeros(n_words, np.int64), np.full(n_words, -1)
    for first, piece in pieces_of(tokens):
        cells = np.sort(_texts_at(starts, first, first + len(piece)) * n_words + piece)
        texts, words = np.divmod(cells[np.diff(cells, prepend=-1) > 0], n_words)
        counts += np.bincount(words[texts > last_text[words]], minlength=n_words)
        np.maximum.at(last_text, words, texts)
    return counts


def renumber(tokens: np.ndarray, starts: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each word its new number, and drop those whose number is negative."""
    numbers, new_starts = numbers.astype(np.int32), np.zeros_like(starts)

    def pieces() -> Iterator[np.ndarray]:
        lost = 0
        for first, piece in pieces_of(tokens):
            new = numbers.take(piece)
            dropped, here = np.flatnonzero(new < 0), slice(*np.searchsorted(starts, [first, first + len(new)], "right"))
            new_starts[here] = starts[here] - lost - np.searchsorted(dropped, starts[here] - first)
            lost += len(dropped)
            yield new[new >= 0] if len(dropped) else new

    return spooled(pieces()), new_starts


def gather(tokens: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tokens and starts of the texts in these rows."""
    new_starts = np.r_[0, np.cumsum(starts[rows + 1] - starts[rows])]
    moves, count = starts[rows] - new_starts[:-1], int(new_starts[-1])
    bounds = ((first, min(first + PIECE, count)) for first in range(0, count, PIECE))
    return spooled(tokens[np.arange(*each) + moves[_texts_at(new_starts, *each)]] for each in bounds), new_starts


def _texts_at(starts: np.ndarray, first: int, last: int) -> np.ndarray:
    """The text of each token from `first` to `last`."""
    low, high = np.searchsorted(starts, [first, last - 1], "right")
    return np.repeat(np.arange(low - 1, high), np.diff(starts[low - 1 : high + 1].clip(first, last)))
