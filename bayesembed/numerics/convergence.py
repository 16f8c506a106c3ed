"""R-hat and effective sample size for many quantities at once.

The definitions are ArviZ's, from "Rank-normalization, folding, and localization" (arXiv:1903.08008).
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from bayesembed.numerics.arrays import Floats, blocks
from bayesembed.numerics.compiling import borrowing, kernel, subroutine, uncounted
from bayesembed.numerics.scalars import dot, total
from bayesembed.numerics.threads import in_threads

Ints = NDArray[np.int64]

MIN_DRAWS = 4
_BLOCK_CELLS = 2**16  # Small enough that a block's temporaries stay in the cache.
_MOST_SUMMED = 256  # lags, which take about as long as an FFT of them all
_ROUNDING_VARIANCE = 1e-24  # What rounding can leave of the variance of equal normal scores.


def rhat_and_ess(draws: ArrayLike, threads: int = 1) -> tuple[Floats, Floats]:
    """Return each quantity's rank-normalised split R-hat and bulk ESS, given draws of shape (chain, draw, quantity).

    A single chain is compared with itself, half against half. A constant has R-hat 1 and counts every draw;
    chains stuck at different values have infinite R-hat. Chains of under four draws, or a NaN draw, give NaN.
    """
    draws = np.asarray(draws)
    if draws.ndim != 3:
        raise ValueError(f"draws must have axes (chain, draw, quantity), but their shape is {draws.shape}.")
    n_chains, n_draws, n_quantities = draws.shape
    rhat, ess = np.full(n_quantities, np.nan), np.full(n_quantities, np.nan)
    if n_chains == 0 or n_draws < MIN_DRAWS:
        return rhat, ess

    half = n_draws // 2
    size = 2 * n_chains * half
    # Tied draws share a mean rank, so the table goes in half steps.
    quantiles = special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
    parts = list(blocks(n_quantities, max(1, _BLOCK_CELLS // size)))

    def measure(block: slice) -> None:
        chains = np.moveaxis(draws[:, :, block], -1, 0)
        halves = np.empty((len(chains), 2 * n_chains, half))
        halves[:, :n_chains], halves[:, n_chains:] = chains[..., :half], chains[..., -half:]
        pooled = halves.reshape(len(halves), size)
        order, ordered = _sorted(pooled)
        constant, undefined = ordered[:, 0] == ordered[:, -1], np.isnan(pooled).any(axis=1)
        variances = np.empty((len(halves), 2))
        _diagnose(order, ordered, quantiles, halves, variances, rhat[block])
        times = _correlation_times(halves, variances, np.empty((len(halves), 0)))
        if len(slow := np.flatnonzero(np.isinf(times))):
            times[slow] = _correlation_times(halves[slow], variances[slow], _autocovariances(halves[slow]))
        ess[block] = size / np.maximum(times, 1 / math.log10(size))
        rhat[block][constant], ess[block][constant] = 1, n_chains * n_draws
        rhat[block][undefined] = ess[block][undefined] = np.nan

    list(in_threads(measure, parts, min(threads, len(parts)) or 1))
    return rhat, ess


def _sorted(values: Floats) -> tuple[Ints, Floats]:
    """The order of each row, and its sorted values.

    NumPy sorts several times as fast as it finds an order, so each value carries its place in its last bits. A row
    in which those bits mattered is ordered in the usual way.
    """
    mask = (1 << (values.shape[1] - 1).bit_length()) - 1
    bits = values.view(np.int64)
    order = bits ^ (bits >> 63 & 2**63 - 1)  # whole numbers in the order of the values
    order &= ~mask
    order |= np.arange(values.shape[1])
    order.sort()
    order &= mask
    ordered = np.empty_like(values)
    for row in np.flatnonzero(_take_unsorted(values, order, ordered)):
        order[row] = values[row].argsort()
        ordered[row] = values[row, order[row]]
    return order, ordered


@kernel
def _take_unsorted(values: Floats, order: Ints, ordered: Floats) -> Ints:
    """Fill in `ordered`, and count in each row the values that are out of place."""
    faults = np.zeros(len(values), np.int64)
    for row in range(len(values)):
        previous = -math.inf
        for at in range(values.shape[1]):
            ordered[row, at] = value = values[row, order[row, at]]
            faults[row] += value < previous
            previous = value
    return faults


@kernel
def _diagnose(
    order: Ints, ordered: Floats, quantiles: Floats, centred: Floats, variances: Floats, rhat: Floats
) -> None:
    """Fill in each quantity's centred chains of normal scores, their variances within and between, and its R-hat."""
    size = order.shape[1]
    by_gap, gaps, folded = np.empty(size, np.int64), np.empty(size), np.empty(centred.shape[1:])
    for quantity in range(len(order)):
        bulk = centred[quantity]
        _fold(order[quantity], ordered[quantity], by_gap, gaps)
        _normal_scores(order[quantity], ordered[quantity], quantiles, bulk.reshape(size))
        _normal_scores(by_gap, gaps, quantiles, folded.reshape(size))
        (within, between), (tail_within, tail_between) = _centre(bulk), _centre(folded)
        of_bulk, of_tails = _rhat(within, between, bulk.shape[1]), _rhat(tail_within, tail_between, bulk.shape[1])
        # Folding can turn a two-valued quantity into a constant, whose NaN is passed over.
        rhat[quantity] = of_tails if of_tails > of_bulk else of_bulk
        variances[quantity, 0], variances[quantity, 1] = within, between


@uncounted
def _fold(order: Ints, ordered: Floats, by_gap: Ints, gaps: Floats) -> None:
    """Sort by the distance from the median, in a merge of the two sides from their far ends."""
    low, high = 0, len(order) - 1
    median = (ordered[high // 2] + ordered[high // 2 + 1]) / 2
    for at in range(high, -1, -1):
        below, above = abs(ordered[low] - median), abs(ordered[high] - median)
        is_low = below > above
        by_gap[at], gaps[at] = order[low if is_low else high], below if is_low else above
        low, high = low + is_low, high + is_low - 1


@uncounted
def _normal_scores(order: Ints, ordered: Floats, quantiles: Floats, scores: Floats) -> None:
    """Give each place the normal quantile of its rank."""
    first = 0
    for last in range(len(order)):
        if last + 1 == len(order) or ordered[last + 1] != ordered[last]:
            for at in range(first, last):
                scores[order[at]] = quantiles[first + last]
            scores[order[last]], first = quantiles[first + last], last + 1


@subroutine
def _centre(chains: Floats) -> tuple[float, float]:
    """Take each chain's mean from it. Gives the variance within the chains, and that of their means."""
    (n_chains, n_draws), within = chains.shape, 0.0
    means = np.empty(n_chains)
    for chain in range(n_chains):
        own = chains[chain]
        means[chain] = mean = total(own) / n_draws
        for draw in range(n_draws):
            own[draw] -= mean
        within += dot(own, own) / (n_draws - 1) / n_chains
    middle = total(means) / n_chains
    for chain in range(n_chains):
        means[chain] -= middle
    return within * (within >= _ROUNDING_VARIANCE), dot(means, means) / (n_chains - 1)


@borrowing
def _rhat(within: float, between: float, n_draws: int) -> float:
    return math.sqrt(between / within + (n_draws - 1) / n_draws)


def _autocovariances(centred: Floats) -> Floats:
    """By quantity and lag, as means over the chains."""
    n_draws = centred.shape[2]
    length = 1 << (2 * n_draws - 1).bit_length()
    spectra = np.fft.rfft(centred, length)
    return np.fft.irfft((spectra.real**2 + spectra.imag**2).mean(axis=1), length)[:, :n_draws] / n_draws


@kernel
def _correlation_times(centred: Floats, variances: Floats, known: Floats) -> Floats:
    """Few lags usually do, so autocovariances that are not `known` are summed. Where that would be slow, gives inf."""
    times = np.empty(len(centred))
    for each in range(len(times)):
        times[each] = _correlation_time(centred[each], known[each], variances[each, 0], variances[each, 1])
    return times


@subroutine
def _correlation_time(centred: Floats, known: Floats, within: float, between: float) -> float:
    """Sum the autocorrelations by Geyer's initial monotone sequence."""
    n_pairs = max(1, (centred.shape[1] - 1) // 2)
    time, least = -1.0, math.inf
    for number in range(min(n_pairs, max(len(known), _MOST_SUMMED // 2))):
        even = _autocorrelation(centred, known, 2 * number, within, between) if number else 1.0
        pair = even + _autocorrelation(centred, known, 2 * number + 1, within, between)
        if not pair > 0 or number == n_pairs - 1:
            # Half of the first pair left out is kept, which steadies the estimate for antithetic chains.
            return time + (even if even > 0 or pair >= 0 else 0.0)
        least = min(least, pair)
        time += 2 * least
    return math.inf


@subroutine
def _autocorrelation(centred: Floats, known: Floats, lag: int, within: float, between: float) -> float:
    """Disagreement between chains counts as correlation."""
    (n_chains, n_draws), covariance = centred.shape, known[lag] if len(known) else 0.0
    for chain in range(0 if len(known) else n_chains):
        covariance += dot(centred[chain, : n_draws - lag], centred[chain, lag:]) / centred.size
    return 1 - (within - covariance) / (within * (n_draws - 1) / n_draws + between)
