"""The topics of texts that were not fitted, given one draw of the topics."""

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.compiling import kernel, subroutine
from bayesembed.numerics.lanes import WIDTH, add, full, load, maximum, store, total

Singles = NDArray[np.float32]

_ROUNDS = 10


@kernel
def expected_shares(
    chances: Singles, concentration: float, words: NDArray[np.int32], starts: NDArray[np.int64]
) -> Singles:
    """The expected share of each text's tokens in each topic, padded to whole lanes.

    Each token's chances of the topics are updated in turn, with the others' expected counts standing in for their
    topics (zero-order collapsed variational Bayes).
    """
    n_topics = len(chances)
    width, longest = n_topics + -n_topics % WIDTH, (starts[1:] - starts[:-1]).max()
    shares = np.zeros((len(starts) - 1, width), np.float32)
    fits, beliefs = np.zeros((longest, width), np.float32), np.zeros((longest, width), np.float32)
    prior = np.float32(concentration / n_topics)
    for text in range(len(shares)):
        length = starts[text + 1] - starts[text]
        if not length:
            shares[text, :n_topics] = 1 / n_topics
            continue
        for token in range(length):
            fits[token, :n_topics] = chances[:, words[starts[text] + token]]
        for repeat in range(_ROUNDS + 1):
            for token in range(length):
                sums = full(0)
                for block in range(0, width, WIDTH):
                    weights = load(fits, (token, block))
                    if repeat:
                        others = maximum(load(shares, (text, block)) - load(beliefs, (token, block)), 0)
                        store(shares, (text, block), others)
                        weights *= others + prior
                    store(beliefs, (token, block), weights)
                    sums += weights
                scale = 1 / total(sums)
                for block in range(0, width, WIDTH):
                    belief = maximum(load(beliefs, (token, block)) * scale, 1e-30)
                    store(beliefs, (token, block), belief)
                    add(shares, (text, block), belief)
        shares[text] /= length
    return shares


@subroutine
def _place(fits: Singles, counts: NDArray[np.float64], prior: float, rng: np.random.Generator) -> tuple[int, float]:
    """Draw a token's topic and count it. Also return the total weight."""
    weight = 0.0
    for topic in range(len(counts)):
        weight += fits[topic] * (counts[topic] + prior)
    left = rng.random() * weight
    for topic in range(len(counts)):
        left -= fits[topic] * (counts[topic] + prior)
        if left <= 0:
            break
    counts[topic] += 1
    return topic, weight


@kernel
def draw_counts(
    fits: Singles, concentrations: NDArray[np.float64], sweeps: int, rng: np.random.Generator
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """One text's tokens in each topic, by draw, given each token's chance by draw, token and topic.

    Tokens are placed one by one, which also gives the log of an unbiased estimate of the text's probability. That is
    the importance weight of the counts, unless Gibbs `sweeps` follow.
    """
    n_draws, length, n_topics = fits.shape
    counts, log_weights, topics = np.zeros((n_draws, n_topics)), np.zeros(n_draws), np.empty(length, np.int64)
    for draw in range(n_draws):
        prior = concentrations[draw] / n_topics
        for sweep in range(sweeps + 1):
            for token in range(length):
                if sweep:
                    counts[draw, topics[token]] -= 1
                topics[token], weight = _place(fits[draw, token], counts[draw], prior, rng)
                if not sweep:
                    log_weights[draw] += np.log(weight / (token + concentrations[draw]))
    return counts, log_weights
