"""Character n-grams of words, hashed into buckets."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.compiling import kernel

_FNV_START, _FNV_PRIME = 2166136261, 16777619


def subword_buckets(
    words: Sequence[str], shortest: int, longest: int, buckets: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Word `i` has the buckets `rows[starts[i]:starts[i + 1]]`, one for each n-gram of "<word>" but the whole.

    An n-gram has `shortest` to `longest` characters, and its bucket is the 32-bit FNV-1a hash of its UTF-8 bytes,
    modulo `buckets`. A boundary mark alone is no n-gram.
    """
    marked = [f"<{word}>" for word in words]
    text = np.frombuffer("".join(marked).encode(errors="surrogatepass"), np.uint8)
    characters = np.append(np.flatnonzero(text & 0xC0 != 0x80), len(text))  # other bytes continue a character
    lengths = np.fromiter(map(len, marked), np.int64, len(marked))
    counts = np.zeros_like(lengths)
    for size in range(max(shortest, 1), min(longest, lengths.max(initial=0)) + 1):
        counts += np.where(lengths > size, lengths - size + 1 - 2 * (size == 1), 0)
    starts = np.append(0, counts.cumsum())
    rows = np.empty(starts[-1], np.int32)
    _hash_ngrams(text, characters, lengths, shortest, longest, buckets, rows)
    return rows, starts


@kernel
def _hash_ngrams(
    text: NDArray[np.uint8],
    characters: NDArray[np.int64],
    lengths: NDArray[np.int64],
    shortest: int,
    longest: int,
    buckets: int,
    rows: NDArray[np.int32],
) -> None:
    filled = end = 0
    for length in lengths:
        end += length
        for first in range(end - length, end):
            code = _FNV_START
            for size in range(1, min(longest, end - first, length - 1) + 1):
                for byte in text[characters[first + size - 1] : characters[first + size]]:
                    code = (code ^ byte) * _FNV_PRIME & 0xFFFFFFFF
                if size >= shortest and (size > 1 or end - length < first < end - 1):
                    rows[filled] = code % buckets
                    filled += 1
