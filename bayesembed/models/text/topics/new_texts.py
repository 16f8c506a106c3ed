"""The topics of texts that were not fitted, given one draw of the topics."""

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import borrowing, kernel
from bayesembed.numerics.lanes import (
    WIDTH,
    Lanes,
    add,
    aligned,
    clear,
    count_at_most,
    equals,
    exceeds,
    full,
    lane,
    load,
    maximum,
    running_total,
    store,
    total,
    uniform,
)

_ROUNDS, _SWEEPS = 10, 20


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


@borrowing
def _accumulate(fits: Singles, token: int, counts: Singles, prior: Lanes, sums: Singles) -> Lanes:
    """Fill `sums` with the running totals of a token's weights in the topics, and return the last."""
    running = full(0)
    for topic in range(len(counts)):
        running += load(fits, (token * len(counts) + topic,)) * (load(counts, (topic,)) + prior)
        store(sums, (topic,), running)
    return running


@borrowing
def _place(sums: Singles, counts: Singles, chance: Lanes) -> Lanes:
    """Draw a token's topic, given uniform numbers, and count it."""
    mark, chosen, before = chance * load(sums, (len(sums) - 1,)), full(0), full(1)
    for topic in range(len(sums)):
        beyond = exceeds(mark, load(sums, (topic,)))
        add(counts, (topic,), before - beyond)
        chosen, before = chosen + beyond, beyond
    return chosen


@kernel
def draw_counts(fits: Singles, concentrations: Floats, rng: np.random.Generator) -> Floats:
    """One text's tokens in each topic, by draw, given each token's chance by draw, topic and token.

    Each lane runs Gibbs sweeps under a draw of its own.
    """
    n_draws, n_topics, length = fits.shape
    drawn, abreast, priors = np.empty((n_draws, n_topics)), aligned(length * n_topics, WIDTH), aligned(1, WIDTH)
    counts, sums, topics = aligned(n_topics, WIDTH), aligned(n_topics, WIDTH), aligned(length, WIDTH)
    chances = aligned((_SWEEPS + 1) * length, WIDTH)
    for first in range(0, n_draws, WIDTH):
        for own in range(min(WIDTH, n_draws - first)):  # draw by draw, the order on which saved fits' answers rest
            for step in range(len(chances)):
                chances[step, own] = rng.random()
        for own in range(WIDTH):
            draw = min(first + own, n_draws - 1)
            priors[0, own] = concentrations[draw] / n_topics
            for topic in range(n_topics):
                for token in range(length):
                    abreast[token * n_topics + topic, own] = fits[draw, topic, token]
        clear(counts)
        for sweep in range(_SWEEPS + 1):
            for token in range(length):
                for topic in range(n_topics if sweep else 0):
                    add(counts, (topic,), -equals(load(topics, (token,)), topic))
                _accumulate(abreast, token, counts, load(priors, (0,)), sums)
                store(topics, (token,), _place(sums, counts, load(chances, (sweep * length + token,))))
        for own in range(min(WIDTH, n_draws - first)):
            for topic in range(n_topics):
                drawn[first + own, topic] = counts[topic, own]
    return drawn


@kernel
def weigh_text(fits: Singles, concentrations: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """By draw, the log of an unbiased estimate of a text's probability, and counts of which that is the weight.

    A particle filter places the tokens one by one, with a particle in each lane.
    """
    n_draws, n_topics, length = fits.shape
    log_weights, drawn, parents = np.zeros(n_draws), np.empty((n_draws, n_topics)), np.empty(WIDTH, np.uint32)
    counts, offspring = aligned(n_topics, WIDTH), aligned(n_topics, WIDTH)
    abreast, sums = aligned(n_topics, WIDTH), aligned(n_topics, WIDTH)
    for draw in range(n_draws):
        prior = full(concentrations[draw] / n_topics)
        clear(counts)
        for token in range(length):
            for topic in range(n_topics):
                store(abreast, (topic,), full(fits[draw, topic, token]))
            weights = running_total(_accumulate(abreast, 0, counts, prior, sums))
            mean, offset = lane(weights, WIDTH - 1) / WIDTH, rng.random()
            log_weights[draw] += np.log(mean / (token + concentrations[draw]))
            for child in range(WIDTH):
                parents[child] = min(count_at_most(weights, full((child + offset) * mean)), WIDTH - 1)
            for topic in range(n_topics):
                for child in range(WIDTH):
                    offspring[topic, child] = counts[topic, parents[child]]
            counts, offspring = offspring, counts
            _accumulate(abreast, 0, counts, prior, sums)
            _place(sums, counts, uniform(rng))
        chosen = rng.integers(0, WIDTH)
        for topic in range(n_topics):
            drawn[draw, topic] = counts[topic, chosen]
    return log_weights, drawn
