"""Leave-one-out densities from one posterior's draws, by Pareto-smoothed importance sampling."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats

FEWEST_DRAWS = 100  # from which a tail can be judged
HIGHEST_K = 0.7
MOST_SWAY = 0.01
_FLAT = 1e-9  # a range of log weights that is mere rounding
_EVEN = 2  # times the mean weight: if none is larger, smoothing changes nothing that matters


class Reweighted(NamedTuple):
    """By unit."""

    elpd: Floats
    pareto_k: Floats
    sway: Floats  # the largest weight's share of all, less an equal share: how far one draw moves the `elpd`
    is_sound: NDArray[np.bool_]


def highest_k(n_draws: int) -> float:
    """Vehtari et al. (2024): fewer draws need a lighter tail."""
    return min(1 - 1 / np.log10(max(n_draws, FEWEST_DRAWS)), HIGHEST_K)


def log_mean(log_likelihood: Floats) -> tuple[Floats, Floats]:
    """Over the first axis: the log of the mean likelihood, and the largest one's share of their sum."""
    top = log_likelihood.max(axis=0)
    with np.errstate(invalid="ignore"):
        sums = np.exp(log_likelihood - top).sum(axis=0)
    return np.where(np.isinf(top), top, top + np.log(sums / len(log_likelihood))), 1 / sums


def reweigh(log_likelihood: Floats, every_k: bool = True) -> Reweighted:
    """From log likelihoods by draw and unit. Unless `every_k`, a unit whose weights are nearly even gets no k.

    Pareto's k describes the shape of the weights' tail, and is blind to its size. A far pair without a tie weighs
    `1 + exp(log odds)`, whose tail is heavy even if it never exceeds 1.001. So a unit also passes if no draw sways it.
    """
    from arviz_stats.base import array_stats

    n_draws = len(log_likelihood)
    log_mean_weight, share = log_mean(-log_likelihood)
    elpd, pareto_k, sway = -log_mean_weight, np.full(len(share), np.nan), share - 1 / n_draws
    lowest = log_likelihood.min(axis=0)
    is_flat = log_likelihood.max(axis=0) <= lowest + _FLAT
    if n_draws < FEWEST_DRAWS:
        return Reweighted(elpd, pareto_k, sway, is_flat & (n_draws > 1))

    shortest_tail = int(min(n_draws / 5, 3 * n_draws**0.5))
    has_tail = np.isfinite(elpd) & (np.count_nonzero(log_likelihood <= lowest + _FLAT, axis=0) < shortest_tail)
    if (smoothed := has_tail & (every_k | (share > _EVEN / n_draws))).any():
        by_unit = np.ascontiguousarray(log_likelihood.T[smoothed])
        with np.errstate(all="ignore"):
            log_weights, pareto_k[smoothed] = array_stats.psislw(by_unit)  # which takes minus the log weights
        found = log_mean((log_weights + by_unit).T)[0] + np.log(n_draws)
        elpd[smoothed] = np.where(np.isnan(found), elpd[smoothed], found)
    return Reweighted(elpd, pareto_k, sway, (pareto_k <= highest_k(n_draws)) | (sway <= MOST_SWAY))
