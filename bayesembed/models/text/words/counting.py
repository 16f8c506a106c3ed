"""The one counter of the words that occur near each other."""

from typing import Literal

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from bayesembed.data.corpus import Corpus
from bayesembed.data.limits import Limit
from bayesembed.numerics.compiling import kernel
from bayesembed.numerics.lanes import prefetch

Decay = Literal["flat", "linear", "harmonic"]

PAIRS = Limit(5 * 10**8, "distinct pairs of words or more", 24, "Raise `min_count`, or narrow the `window`.")
_PAIRS_AT_ONCE = 2**24
_AHEAD = 8  # uses, whose neighbours are on their way into the cache


def cooccurrences(
    corpus: Corpus, window: int, decay: Decay = "flat", weights: ArrayLike | None = None
) -> sparse.csr_array:
    """A symmetric float32 matrix of how often each word has each other within `window` places, in the same text.

    Args:
        decay: a pair at distance d counts 1 if "flat", `(window + 1 - d) / window` if "linear", which is the mean
            over word2vec's random windows, and `1 / d` if "harmonic", as in GloVe.
        weights: what each text's pairs are multiplied by. Texts that weigh nothing are skipped.
    """
    weights = np.ones(corpus.n_texts) if weights is None else np.array(weights, dtype=float)
    if weights.shape != (corpus.n_texts,) or not np.all(np.isfinite(weights) & (weights >= 0)):
        raise ValueError(f"Give one weight of zero or more for each of the {corpus.n_texts:,} texts.")
    reach = int(np.clip(np.diff(corpus.starts).max(initial=0) - 1, 1, window))
    distance = np.abs(np.arange(-reach, reach + 1.0)).clip(1)
    by_offset = {"flat": distance**0, "linear": (window + 1 - distance) / window, "harmonic": 1 / distance}[decay]
    rows = np.zeros(0, np.float32), np.zeros(0, np.int32), np.zeros(corpus.n_words + 1, np.int64)
    first = 0
    while first < corpus.n_tokens:
        # Each stretch of tokens copies the matrix, so the stretches grow with it.
        held = len(rows[0])
        last = min(first + max(_PAIRS_AT_ONCE, 4 * held) // (2 * reach) + 1, corpus.n_tokens)
        room = min(held + 2 * reach * (last - first), corpus.n_words**2)
        more = np.empty(room, np.float32), np.empty(room, np.int32), np.zeros_like(rows[2])
        uses = _uses_by_word(corpus.tokens, corpus.starts, weights, first, last, corpus.n_words)
        _add_neighbours(corpus.tokens, corpus.starts, weights, by_offset, uses, rows, more)
        for part in more[:2]:
            part.resize(more[2][-1], refcheck=False)
        rows, first = more, last
        PAIRS.check(len(rows[0]), "The corpus has")
    return sparse.csr_array((*rows[:2], rows[2].astype(np.int32)), shape=(corpus.n_words, corpus.n_words))


@kernel
def _uses_by_word(
    tokens: NDArray, starts: NDArray, weights: NDArray, first: int, last: int, n_words: int
) -> tuple[NDArray, NDArray]:
    """The place and the text of each token from `first` to `last`, sorted by word, and where each word's begin."""
    texts = range(np.searchsorted(starts, first, side="right") - 1, np.searchsorted(starts, last))
    bounds = np.zeros(n_words + 2, np.int64)
    for text in texts:
        if weights[text] > 0:
            for word in tokens[max(starts[text], first) : min(starts[text + 1], last)]:
                bounds[word + 2] += 1
    bounds = np.cumsum(bounds)
    places = np.empty((bounds[-1], 2), np.int64)
    for text in texts:
        if weights[text] > 0:
            for place in range(max(starts[text], first), min(starts[text + 1], last)):
                slot = bounds[tokens[place] + 1]
                places[slot, 0], places[slot, 1] = place, text
                bounds[tokens[place] + 1] += 1
    return places, bounds


@kernel
def _add_neighbours(
    tokens: NDArray, starts: NDArray, weights: NDArray, by_offset: NDArray, uses: tuple, old: tuple, new: tuple
) -> None:
    """Sum one row at a time in a dense array, which stays in the cache where a hash table of pairs would not.

    Two levels of bits mark the row's columns, so that they are read back in order without a sort.
    """
    (places, bounds), (old_counts, old_columns, old_ends), (counts, columns, ends) = uses, old, new
    n_words, reach, filled = len(ends) - 1, len(by_offset) // 2, 0
    row, fine, coarse = (
        np.zeros(n_words),
        np.zeros(n_words // 64 + 1, np.int64),
        np.zeros(n_words // 4096 + 1, np.int64),
    )

    def add(other: int, count: float) -> None:
        row[np.uint32(other)] += count
        fine[np.uint32(other >> 6)] |= 1 << (other & 63)
        coarse[np.uint32(other >> 12)] |= 1 << (other >> 6 & 63)

    for word in range(n_words):
        for cell in range(old_ends[word], old_ends[word + 1]):
            add(old_columns[cell], old_counts[cell])
        for use in range(bounds[word], bounds[word + 1]):
            place, text, ahead = places[use, 0], places[use, 1], places[min(use + _AHEAD, len(places) - 1), 0]
            prefetch(tokens, (max(ahead - reach, 0),))
            prefetch(tokens, (ahead + reach,))
            for near in range(max(place - reach, starts[text]), min(place + reach + 1, starts[text + 1])):
                if near != place:
                    add(tokens[np.uint64(near)], weights[text] * by_offset[np.uint64(near - place + reach)])
        for high in range(len(coarse)):
            while coarse[high]:
                low = 64 * high + trailing_zeros(coarse[high])  # type: ignore[call-arg]
                coarse[high] &= coarse[high] - 1
                bits, fine[low] = fine[low], 0
                while bits:
                    other = 64 * low + trailing_zeros(bits)  # type: ignore[call-arg]
                    bits &= bits - 1
                    counts[filled], columns[filled], row[other] = row[other], other, 0
                    filled += 1
        ends[word + 1] = filled
