"""A Gibbs update that moves all the tokens of one topic in a text at once.

When texts hold few topics, tokens that move one by one can hardly carry a text from one topic to another.
"""

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.text.topics.tokens import (
    IN_TEXT,
    LEANING,
    NO_WORD,
    PRIOR,
    SUMS,
    TOTAL,
    Counts,
    Texts,
    pick,
    shift,
    width_of,
)
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing
from bayesembed.numerics.lanes import WIDTH, full, if_positive, load, maximum, store, total


@borrowing
def resample_group(
    texts: Texts, counts: Counts, text: int, pulls: Singles, repeats: NDArray[np.float32], rng: np.random.Generator
) -> None:
    """Give a random token's group any topic that the rest of the text lacks. `repeats` is scratch, zero for each word.

    This follows `resample_text`, whose counts of the text it uses.
    """
    first, stop, rows = texts.starts[text], texts.starts[text + 1], counts.rows
    old = counts.topics[first + int(rng.random() * (stop - first))]
    if texts.words[first] == NO_WORD or rows[IN_TEXT, old] == 1:
        return
    for token in range(first, stop):
        if counts.topics[token] == old:
            shift(counts, texts.words[token], np.int64(old), -1)
    for block in range(0, width_of(counts), WIDTH):
        store(rows, (LEANING, block), if_positive(load(rows, (IN_TEXT, block)), 0, load(rows, (PRIOR, block))))
    each, every, scale = counts.concentrations[1], counts.concentrations[1] * texts.n_words, np.float32(1)
    sums = full(0)
    for token in range(first, stop):
        if counts.topics[token] == old:
            word, sums = texts.words[token], full(0)
            for block in range(0, width_of(counts), WIDTH):
                fit = (load(counts.by_word, (word, block)) + each + repeats[word]) / (
                    load(rows, (TOTAL, block)) + every
                )
                so_far = load(rows, (LEANING, block))
                # A floor keeps the product off subnormal numbers, and the topics that are ruled out stay so.
                weights = if_positive(
                    so_far, maximum(so_far * scale * fit * load(pulls, (token - first, block)), 1e-30), 0
                )
                sums += weights
                store(rows, (LEANING, block), weights)
                store(rows, (SUMS, block), sums)
            repeats[word] += 1
            every, scale = every + 1, np.float32(1e8) / total(sums)
    new = pick(counts, sums, rng.random() * total(sums))
    for token in range(first, stop):
        if counts.topics[token] == old:
            counts.topics[token], repeats[texts.words[token]] = new, 0
            shift(counts, texts.words[token], np.int64(new), 1)
