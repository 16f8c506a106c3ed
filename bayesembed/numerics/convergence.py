"""R-hat and effective sample size for many quantities at once.

The definitions are ArviZ's, from "Rank-normalization, folding, and localization" (arXiv:1903.08008).
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, special

from bayesembed.numerics.arrays import Floats

MIN_DRAWS = 4
_BLOCK_CELLS = 2**15  # Small enough that a block's temporaries stay in the cache.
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
    step = max(1, _BLOCK_CELLS // size)

    def measure(start: int) -> None:
        block = slice(start, start + step)
        chains = np.moveaxis(draws[:, :, block], -1, 0)
        halves = np.empty((len(chains), 2 * n_chains, half))
        halves[:, :n_chains], halves[:, n_chains:] = chains[..., :half], chains[..., -half:]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            rhat[block], ess[block] = _diagnose(halves, quantiles, n_chains * n_draws)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(measure, range(0, n_quantities, step)))
    return rhat, ess


def _diagnose(halves: Floats, quantiles: Floats, total_draws: int) -> tuple[Floats, Floats]:
    """Diagnose split chains of shape (quantity, chain, draw)."""
    pooled = halves.reshape(len(halves), -1)
    bulk, ordered = _normal_scores(pooled, quantiles)
    middle = pooled.shape[1] // 2
    median = (ordered[:, middle - 1] + ordered[:, middle]) / 2
    folded, _ = _normal_scores(np.abs(pooled - median[:, None]), quantiles)
    bulk, folded = bulk.reshape(halves.shape), folded.reshape(halves.shape)

    # Folding can turn a two-valued quantity into a constant, whose NaN fmax passes over.
    rhat, ess = np.fmax(_rhat(bulk), _rhat(folded)), _ess(bulk)
    constant, undefined = ordered[:, 0] == ordered[:, -1], np.isnan(ordered[:, -1])
    rhat[constant], ess[constant] = 1, total_draws
    rhat[undefined] = ess[undefined] = np.nan
    return rhat, ess


def _normal_scores(values: Floats, quantiles: Floats) -> tuple[Floats, Floats]:
    """Replace each value by the normal quantile of its rank in its row. Also return the sorted rows."""
    n_rows, size = values.shape
    order = np.argsort(values, axis=1) + size * np.arange(n_rows)[:, None]
    ordered = values.ravel()[order]
    scores = np.empty(values.size)
    scores[order] = quantiles[::2]

    # Ties are usually few, so they are patched afterwards, run by run.
    equals_next = np.zeros(values.size + 1, dtype=bool)
    equals_next[1:].reshape(values.shape)[:, :-1] = ordered[:, :-1] == ordered[:, 1:]
    first, last = np.flatnonzero(equals_next[1:] != equals_next[:-1]).reshape(-1, 2).T
    tied = order.ravel()[equals_next[1:] | equals_next[:-1]]
    scores[tied] = np.repeat(quantiles[first % size + last % size], last - first + 1)
    return scores.reshape(values.shape), ordered


def _rhat(chains: Floats) -> Floats:
    n_draws = chains.shape[-1]
    means = chains.mean(axis=-1)
    centred = chains - means[..., None]
    within = np.vecdot(centred, centred).mean(axis=-1) / (n_draws - 1)
    within[within < _ROUNDING_VARIANCE] = 0
    return np.sqrt(means.var(axis=-1, ddof=1) / within + (n_draws - 1) / n_draws)


def _ess(chains: Floats) -> Floats:
    """Sum the autocorrelations by Geyer's initial monotone sequence."""
    n_quantities, n_chains, n_draws = chains.shape
    correlation = _autocorrelation(chains)
    n_pairs = max(1, (n_draws - 1) // 2)
    even = correlation[:, : 2 * n_pairs : 2]
    pairs = even + correlation[:, 1 : 2 * n_pairs : 2]
    summed = np.logical_and.accumulate(pairs > 0, axis=1)
    summed[:, -1] = False
    time = 2 * np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=summed) - 1

    # Half of the first pair left out is kept, which steadies the estimate for antithetic chains.
    cut = np.arange(n_quantities), summed.sum(axis=1)
    time += np.where((even[cut] > 0) | (pairs[cut] >= 0), even[cut], 0)
    size = n_chains * n_draws
    return size / np.maximum(time, 1 / np.log10(size))


def _autocorrelation(chains: Floats) -> Floats:
    """Return (quantity, lag) autocorrelations, in which disagreement between chains counts as correlation."""
    n_draws = chains.shape[-1]
    means = chains.mean(axis=-1, keepdims=True)
    length = fft.next_fast_len(2 * n_draws, real=True)
    spectrum = fft.rfft(chains - means, length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = fft.irfft(power, length)[:, :n_draws] / n_draws
    variance = covariance[:, :1]
    correlation = 1 - (variance * n_draws / (n_draws - 1) - covariance) / (variance + means.var(axis=1, ddof=1))
    correlation[:, 0] = 1
    return correlation
