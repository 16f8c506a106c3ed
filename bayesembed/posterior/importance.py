"""Leave-one-out densities from one posterior's draws, by Pareto-smoothed importance sampling."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import kernel
from bayesembed.numerics.logistic import decay
from bayesembed.numerics.pareto import fit_pareto, pareto_quantile
from bayesembed.numerics.scalars import total

FEWEST_DRAWS = 100  # from which a tail can be judged
HIGHEST_K = 0.7
MOST_SWAY = 0.01
_FLAT = 1e-9  # a range of log weights that is mere rounding


class Reweighted(NamedTuple):
    """By unit."""

    elpd: Floats
    fitted: Floats  # the log density under the draws as they are
    pareto_k: Floats
    sway: Floats  # the largest weight's share of all, less an equal share: how far one draw moves the `elpd`
    is_sound: NDArray[np.bool_]


def highest_k(n_draws: int) -> float:
    """Vehtari et al. (2024): fewer draws need a lighter tail."""
    return min(1 - 1 / np.log10(max(n_draws, FEWEST_DRAWS)), HIGHEST_K)


def log_mean(log_likelihood: Floats) -> tuple[Floats, Floats]:
    """Over the first axis: the log of the mean likelihood, and the largest one's share of their sum."""
    log_likelihood = np.ascontiguousarray(log_likelihood, float)
    top = log_likelihood.max(axis=0)
    sums = _sums_below(log_likelihood, top)
    with np.errstate(divide="ignore"):
        return np.where(np.isinf(top), top, top + np.log(sums / len(log_likelihood))), 1 / sums


def reweigh(log_likelihood: Floats) -> Reweighted:
    """From log likelihoods by draw and unit.

    Pareto's k describes the shape of the weights' tail, and is blind to its size. A far pair without a tie weighs
    `1 + exp(log odds)`, whose tail is heavy even if it never exceeds 1.001. So a unit also passes if no draw sways it.
    """
    n_draws, by_unit = len(log_likelihood), np.array(log_likelihood.T, float, order="C")
    tail = int(min(n_draws / 5, 3 * n_draws**0.5)) if n_draws >= FEWEST_DRAWS else 0
    by_unit.partition(tail)
    by_unit[:, :tail].sort()
    elpd, fitted, pareto_k, share = found = np.empty((4, len(by_unit)))
    _smooth(by_unit, np.log((np.arange(tail) + 0.5) / max(tail, 1)), found)
    if (extreme := ~np.isfinite(fitted)).any():
        fitted[extreme] = log_mean(log_likelihood[:, extreme])[0]
    sway = share - 1 / n_draws
    if not tail:
        return Reweighted(elpd, fitted, pareto_k, sway, (by_unit.max(axis=1) <= by_unit[:, 0] + _FLAT) & (n_draws > 1))
    return Reweighted(elpd, fitted, pareto_k, sway, (pareto_k <= highest_k(n_draws)) | (sway <= MOST_SWAY))


@kernel
def _sums_below(logs: Floats, top: Floats) -> Floats:
    sums = np.zeros(len(top))
    for draw in range(len(logs)):
        for unit in range(len(top)):
            sums[unit] += decay(top[unit] - logs[draw, unit])
    return sums


@kernel
def _smooth(by_unit: Floats, log_survivals: Floats, found: Floats) -> None:
    """Each unit's log likelihoods begin with those of its weights' tail, ascending, and then the next one."""
    n_draws, tail = by_unit.shape[1], len(log_survivals)
    weights, excess = np.empty(n_draws), np.empty(tail)
    for unit in range(len(by_unit)):
        logs = by_unit[unit]
        lowest = logs[0]
        for draw in range(n_draws):
            weights[draw] = decay(logs[draw] - lowest)
        body = total(weights[tail:])
        whole, shape = body + total(weights[:tail]), math.nan
        ratio = n_draws / whole
        if tail and math.isfinite(lowest + whole) and logs[tail - 1] > lowest + _FLAT:
            for draw in range(tail):
                excess[draw] = weights[draw] - weights[tail]
            shape, scale = fit_pareto(excess)
            weighted = float(n_draws - tail)  # a raw weight times its likelihood is the same in every draw
            for draw in range(tail):
                smoothed = min(weights[tail] + pareto_quantile(log_survivals[draw], shape, scale), 1.0)
                weighted, body = weighted + smoothed / weights[draw], body + smoothed
            if math.isfinite(shape + weighted / body):
                ratio = weighted / body
        found[0, unit] = lowest if math.isinf(lowest) else lowest + math.log(ratio)
        for draw in range(n_draws):
            weights[draw] = 1 / weights[draw]
        found[1, unit], found[2, unit], found[3, unit] = lowest + math.log(total(weights) / n_draws), shape, 1 / whole
