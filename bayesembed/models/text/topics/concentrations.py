"""Slice sampling of the two Dirichlet concentrations, with mixtures and topics integrated out."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from bayesembed.inference.priors import log_prior_and_slope
from bayesembed.models.text.topics.tokens import TOTAL, Counts, Texts
from bayesembed.numerics.compiling import kernel, subroutine
from bayesembed.numerics.lanes import WIDTH, load, positive_bits

Ints = NDArray[np.int64]

_SLICES = 2


@subroutine
def _log_rising(base: float, tally: Ints) -> float:
    """The sum of log(base * (base + 1) * ...) over products of which `tally[n]` have `n` factors."""
    value, start = 0.0, math.lgamma(base)
    for n in range(1, len(tally)):
        if tally[n]:
            value += tally[n] * (math.lgamma(base + n) - start)
    return value


@subroutine
def _slice(
    free: float,
    shares: tuple[float, float],
    tallies: tuple[Ints, Ints],
    priors: NDArray[np.float64],
    row: int,
    rng: np.random.Generator,
) -> float:
    """Update a log concentration. `shares` scale it to that of one cell and of one group of cells."""

    def log_density(x: float) -> float:
        evidence = _log_rising(shares[0] * math.exp(x), tallies[0]) - _log_rising(shares[1] * math.exp(x), tallies[1])
        return evidence + log_prior_and_slope(priors, row, x)[0]

    for _ in range(_SLICES):
        level, low = log_density(free) - rng.standard_exponential(), free - rng.random()
        high, proposal = low + 1, low + rng.random()
        while log_density(proposal) < level:
            low, high = (proposal, high) if proposal < free else (low, proposal)
            proposal = low + (high - low) * rng.random()
        free = proposal
    return free


@kernel
def resample_concentrations(
    texts: Texts, counts: Counts, priors: NDArray[np.float64], rng: np.random.Generator
) -> None:
    lengths = np.bincount(texts.starts[1:] - texts.starts[:-1])
    cells, in_text = np.zeros_like(lengths), np.zeros(counts.n_topics, np.int64)
    for text in range(len(texts.starts) - 1):
        for token in range(texts.starts[text], texts.starts[text + 1]):
            in_text[counts.topics[token]] += 1
        for token in range(texts.starts[text], texts.starts[text + 1]):
            cells[in_text[counts.topics[token]]] += 1
            in_text[counts.topics[token]] = 0
    free = math.log(counts.concentrations[0])
    counts.concentrations[0] = math.exp(_slice(free, (1 / counts.n_topics, 1.0), (cells, lengths), priors, 0, rng))

    sizes = np.bincount(counts.rows[TOTAL].astype(np.int64))
    cells = np.zeros_like(sizes)
    by_cell = counts.by_word.ravel()
    for start in range(0, len(by_cell), WIDTH):
        filled = positive_bits(load(by_cell, (start,)))
        while filled:
            cells[int(by_cell[start + trailing_zeros(filled)])] += 1  # type: ignore[call-arg]
            filled &= filled - 1
    free, n_words = math.log(counts.concentrations[1]), max(texts.n_words, 1)
    counts.concentrations[1] = math.exp(_slice(free, (1.0, float(n_words)), (cells, sizes), priors, 1, rng))
