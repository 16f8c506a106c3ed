"""The topics of texts that were not fitted, given one draw of the topics."""

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import kernel, subroutine
from bayesembed.numerics.lanes import WIDTH, add, full, load, maximum, store, total

_ROUNDS, _SWEEPS, _PARTICLES = 10, 20, 16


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
def _weight(fits: Singles, counts: Floats, prior: float) -> float:
    weight = 0.0
    for topic in range(len(counts)):
        weight += fits[topic] * (counts[topic] + prior)
    return weight


@subroutine
def _place(fits: Singles, counts: Floats, prior: float, rng: np.random.Generator) -> int:
    """Draw a token's topic and count it."""
    left = rng.random() * _weight(fits, counts, prior)
    for topic in range(len(counts)):
        left -= fits[topic] * (counts[topic] + prior)
        if left <= 0:
            break
    counts[topic] += 1
    return topic


@kernel
def draw_counts(fits: Singles, concentrations: Floats, rng: np.random.Generator) -> Floats:
    """One text's tokens in each topic, by draw, given each token's chance by draw, token and topic."""
    n_draws, length, n_topics = fits.shape
    counts, topics = np.zeros((n_draws, n_topics)), np.empty(length, np.int64)
    for draw in range(n_draws):
        for sweep in range(_SWEEPS + 1):
            for token in range(length):
                if sweep:
                    counts[draw, topics[token]] -= 1
                topics[token] = _place(fits[draw, token], counts[draw], concentrations[draw] / n_topics, rng)
    return counts


@kernel
def weigh_text(fits: Singles, concentrations: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """By draw, the log of an unbiased estimate of a text's probability, and counts of which that is the weight.

    A particle filter places the tokens one by one.
    """
    n_draws, length, n_topics = fits.shape
    log_weights, counts, sums = np.zeros(n_draws), np.empty((n_draws, n_topics)), np.zeros(_PARTICLES + 1)
    for draw in range(n_draws):
        prior = concentrations[draw] / n_topics
        particles, offspring = np.zeros((_PARTICLES, n_topics)), np.empty((_PARTICLES, n_topics))
        for token in range(length):
            for particle in range(_PARTICLES):
                sums[particle + 1] = sums[particle] + _weight(fits[draw, token], particles[particle], prior)
            log_weights[draw] += np.log(sums[-1] / _PARTICLES / (token + concentrations[draw]))
            offset = rng.random()
            for child in range(_PARTICLES):
                offspring[child] = particles[np.searchsorted(sums[1:], (child + offset) / _PARTICLES * sums[-1])]
                _place(fits[draw, token], offspring[child], prior, rng)
            particles, offspring = offspring, particles
        counts[draw] = particles[rng.integers(0, _PARTICLES)]
    return log_weights, counts
