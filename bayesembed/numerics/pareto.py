"""The generalised Pareto distribution, as importance sampling uses it, for compiled code.

The fit is that of Zhang and Stephens (2009), with the prior on the shape of Vehtari et al. (2024, arXiv:1507.02646).
"""

import math

import numpy as np

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import inline, subroutine

_PRIOR_SHAPE, _PRIOR_COUNT = 0.5, 10
_LOG_RANGE = 700  # of a double
_LOG_LEAST_FACTOR = 7  # the grid keeps every `1 - rate * excess` above exp(-7)


@subroutine
def fit_pareto(excess: Floats) -> tuple[float, float]:
    """The shape and the scale, from descending values. They are NaN if a quarter of the values are zero."""
    n = len(excess)
    size, quartile = 30 + int(math.sqrt(n)), excess[n - int(n / 4 + 0.5)]
    if not quartile > excess[0] * 1e-300:
        return math.nan, math.nan
    rates, heights = np.empty(size), np.empty(size)
    for at in range(size):
        rates[at] = 1 / excess[0] + (1 - math.sqrt(size / (at + 0.5))) / (3 * quartile)
    shapes, top = _mean_logs(rates, excess), -math.inf
    for at in range(size):
        heights[at] = n * (math.log(-rates[at] / shapes[at]) - shapes[at])
        top = max(top, heights[at])
    rate = total = 0.0
    for at in range(size):
        weight = math.exp(heights[at] - top)
        rate, total = rate + weight * rates[at], total + weight
    rates[0] = rate / total
    shape = _mean_logs(rates[:1], excess)[0]
    return (n * shape + _PRIOR_COUNT * _PRIOR_SHAPE) / (n + _PRIOR_COUNT), -shape / rates[0]


@inline
def pareto_quantile(log_survival: float, shape: float, scale: float) -> float:
    return scale * (math.expm1(-shape * log_survival) / shape if shape else -log_survival)


@subroutine
def _mean_logs(rates: Floats, excess: Floats) -> Floats:
    """For ascending rates, the mean of `log(1 - rate * excess)`. One logarithm serves a whole run of factors."""
    means, products = np.zeros(len(rates)), np.empty(len(rates))
    steepest = math.log(1 - rates[0] * excess[0])
    run = max(int(_LOG_RANGE / steepest), 1) if steepest > _LOG_LEAST_FACTOR else _LOG_RANGE // _LOG_LEAST_FACTOR
    for first in range(0, len(excess), run):
        products[:] = 1
        for value in excess[first : first + run]:
            for at in range(len(rates)):
                products[at] *= 1 - rates[at] * value
        for at in range(len(rates)):
            means[at] += math.log(products[at]) / len(excess)
    return means
