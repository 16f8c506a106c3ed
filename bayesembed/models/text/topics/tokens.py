"""The collapsed Gibbs update of each token's topic, sixteen topics at a time.

Counts are float32, which holds whole numbers exactly up to `MOST_TOKENS`. They change by whole lanes, because a
processor stalls when it loads lanes just after storing a single number among them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, kernel
from bayesembed.numerics.lanes import (
    WIDTH,
    Lanes,
    add,
    count_at_most,
    full,
    load,
    padded,
    prefetch,
    running_total,
    store,
    total,
    uniform,
    zeros,
)

MOST_TOKENS = 2**24
NO_WORD = -1
_AHEAD = 4  # tokens: by then a rare word's counts have come from memory


class Texts(NamedTuple):
    """A corpus in which an empty text has one token without a word, so that it too has a topic."""

    words: NDArray[np.int32]
    starts: NDArray[np.int64]
    n_words: int


class Counts(NamedTuple):
    """Each token's topic and the counts that follow, with topics padded to whole lanes."""

    n_topics: int
    blocks: tuple[int, ...]  # its length is part of the type, so loops over the blocks of lanes are unrolled
    topics: NDArray[np.int16]
    concentrations: NDArray[np.float64]  # of a text's topics in total, and of a topic's words for each word
    by_word: Singles  # word, topic
    rows: Singles  # by topic, as named below
    window: Singles  # a one amid zeros: slid along the topics, it marks one of them
    order: NDArray[np.uint16]  # the topics, lane by lane
    shares: Singles  # room for a uniform draw for each token of a text


# LEANING is what a token's weights owe to its text and to the topics' sizes. SUMS adds the weights up within lanes.
TOTAL, IN_TEXT, PRIOR, LEANING, SUMS = range(5)


def lay_out_texts(corpus: Corpus) -> Texts:
    lengths = np.diff(corpus.starts)
    words = np.insert(corpus.tokens, corpus.starts[:-1][lengths == 0], NO_WORD)
    return Texts(words, np.r_[0, np.maximum(lengths, 1).cumsum()], corpus.n_words)


def count(texts: Texts, n_topics: int, topics: NDArray[np.int16], concentrations: NDArray[np.float64]) -> Counts:
    """Tally the tokens' topics. Sweeps then change `topics` and `concentrations` in place."""
    width = padded(n_topics)
    window = zeros(2 * width)
    window[width] = 1
    order = np.arange(width).reshape(-1, WIDTH).T.ravel()
    # Only rounding can pick a lane of padding, or the place after the last.
    order = np.minimum(np.r_[order, 0], n_topics - 1).astype(np.uint16)
    blocks, shares = tuple(range(width // WIDTH)), zeros(padded(np.diff(texts.starts).max()))
    tables = zeros(texts.n_words, width), zeros(5, width)
    counts = Counts(n_topics, blocks, topics, concentrations, *tables, window, order, shares)
    _tally(texts, counts)
    return counts


@kernel
def _tally(texts: Texts, counts: Counts) -> None:
    for token, word in enumerate(texts.words):
        if word != NO_WORD:
            counts.by_word[word, counts.topics[token]] += 1
            counts.rows[TOTAL, counts.topics[token]] += 1


@borrowing
def width_of(counts: Counts) -> int:
    return WIDTH * len(counts.blocks)


@borrowing
def pick(counts: Counts, sums: Lanes, mass: float) -> int:
    """The topic at which the weights in SUMS add up to `mass`, given their last sums."""
    limit, place = mass - (running_total(sums) - sums), 0
    for block in range(0, width_of(counts), WIDTH):
        place += count_at_most(load(counts.rows, (SUMS, block)), limit)
    return counts.order[np.uint64(place)]


@borrowing
def _mark(counts: Counts, topic: int, block: int) -> Lanes:
    return load(counts.window, (width_of(counts) - topic + block,))


@borrowing
def _lean(counts: Counts, block: int, every: float) -> None:
    rows = counts.rows
    in_text = load(rows, (IN_TEXT, block)) + load(rows, (PRIOR, block))
    store(rows, (LEANING, block), in_text / (load(rows, (TOTAL, block)) + every))


@borrowing
def shift(counts: Counts, word: int, topic: int, change: int) -> None:
    """Add a token to a topic's counts, or take one out."""
    block = topic & -WIDTH
    step = _mark(counts, topic, block) * change
    add(counts.by_word, (word, block), step)
    add(counts.rows, (TOTAL, block), step)
    add(counts.rows, (IN_TEXT, block), step)


@borrowing
def begin_sweep(counts: Counts) -> None:
    counts.rows[PRIOR, : counts.n_topics] = counts.concentrations[0] / counts.n_topics


@borrowing
def resample_text(texts: Texts, counts: Counts, text: int, pulls: Singles | None, rng: np.random.Generator) -> None:
    """Draw the topic of each token of a text. `pulls` has a further factor for each of its tokens and each topic.

    Most tokens keep their topic. That is tried first and changes no count, so the processor can run ahead.
    """
    first, stop, rows, one = texts.starts[text], texts.starts[text + 1], counts.rows, np.float32(1)
    if texts.words[first] == NO_WORD:
        sums = full(0)
        for block in range(0, width_of(counts), WIDTH):
            sums += load(rows, (PRIOR, block)) * (full(1) if pulls is None else load(pulls, (0, block)))
            store(rows, (SUMS, block), sums)
        counts.topics[first] = pick(counts, sums, rng.random() * total(sums))
        return
    each, every = np.float32(counts.concentrations[1]), np.float32(counts.concentrations[1] * texts.n_words)
    for block in range(0, width_of(counts), WIDTH):
        store(rows, (IN_TEXT, block), full(0))
    for token in range(first, stop):
        rows[IN_TEXT, np.uint16(counts.topics[token])] += 1
    for block in range(0, width_of(counts), WIDTH):
        _lean(counts, block, every)
    for start in range(0, stop - first, WIDTH):
        store(counts.shares, (start,), uniform(rng))
    for place in range(np.uint64(stop - first)):  # unsigned indices spare numba's test for negative ones
        index = np.uint64(first) + place
        word, topic = np.uint32(texts.words[index]), np.uint16(counts.topics[index])
        coming = np.uint32(texts.words[min(index + np.uint64(_AHEAD), np.uint64(stop - 1))])
        own = (rows[IN_TEXT, topic] - one + rows[PRIOR, topic]) * (counts.by_word[word, topic] - one + each)
        own /= rows[TOTAL, topic] - one + every
        if pulls is not None:
            own *= pulls[place, topic]
        sums = full(0)
        for block in range(0, width_of(counts), WIDTH):
            prefetch(counts.by_word, (coming, block))
            weights = (load(counts.by_word, (word, block)) + each) * (1 - _mark(counts, np.int64(topic), block))
            if pulls is not None:
                weights *= load(pulls, (place, block))
            sums += weights * load(rows, (LEANING, block))
            store(rows, (SUMS, block), sums)
        beyond = counts.shares[place] * (own + total(sums)) - own
        if beyond > 0:
            counts.topics[index] = new = pick(counts, sums, beyond)
            for changed, change in ((np.int64(topic), -1), (np.int64(new), 1)):
                shift(counts, word, changed, change)
                _lean(counts, changed & -WIDTH, every)


@kernel
def resample_texts(texts: Texts, counts: Counts, rng: np.random.Generator) -> None:
    begin_sweep(counts)
    for text in range(len(texts.starts) - 1):
        resample_text(texts, counts, text, None, rng)
