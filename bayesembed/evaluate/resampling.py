"""The bootstrap over independent units of rows, and intervals from the spread of its replicates.

Percentiles of the replicates would cover too little where units or positives are few, and shrink to a point at a
perfect score. So only the replicates' standard deviation is used.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bayesembed.deferred import stats
from bayesembed.evaluate.predictions import Ints
from bayesembed.numerics.arrays import Floats

REPLICATES = 1000
_ROUNDING = 1e-12
_MOST_BUNDLES = 1000  # More units are dealt at random into so many bundles, which are as independent as they are.


@dataclass(frozen=True)
class Resampling:
    bundles: Ints  # by row
    weights: Floats
    """How often each replicate holds each bundle. The first replicate is the data themselves."""

    @classmethod
    def of(cls, units: Ints, seed: int) -> Self:
        """`units` numbers each row's unit, from 0 and without gaps."""
        rng, n_units = np.random.default_rng(seed), int(units.max()) + 1
        count = min(n_units, _MOST_BUNDLES)
        picks = rng.integers(count, size=(REPLICATES, count)) + count * np.arange(REPLICATES)[:, None]
        weights = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
        return cls((rng.permutation(n_units) % count)[units], np.vstack([np.ones(count), weights]))

    def tally(self, values: Floats, cells: Ints) -> sparse.csc_array:
        """Add up the rows' values by bundle and cell. `weights @ tally` has each replicate's totals."""
        return sparse.csc_array((values, (self.bundles, cells)), shape=(self.weights.shape[1], cells.max() + 1))

    def totals(self, values: Floats) -> Floats:
        return self.weights @ np.bincount(self.bundles, values)


def ratio(above: ArrayLike, below: ArrayLike) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.divide(above, np.where(np.equal(below, 0), np.nan, below))


def widening(units: ArrayLike, prob: float) -> Floats:
    """The factor by which few units widen a normal interval, as in Student's. One unit gives NaN."""
    freedom, level = np.where(np.greater(units, 1), np.subtract(units, 1), np.nan), (1 + prob) / 2
    return np.sqrt(1 + 1 / freedom) * stats.t.ppf(level, freedom) / stats.norm.ppf(level)


def standard_error(replicates: Floats, units: ArrayLike, prob: float) -> Floats:
    """Along the first axis, of the replicates in which the value is defined, and widened for few units."""
    defined = np.isfinite(replicates)
    mean = ratio(np.sum(replicates, axis=0, where=defined), defined.sum(axis=0))
    variance = ratio(np.sum((replicates - mean) ** 2, axis=0, where=defined), defined.sum(axis=0))
    return np.sqrt(variance) * widening(units, prob)


def normal_interval(estimate: ArrayLike, error: ArrayLike, prob: float) -> Floats:
    reach = stats.norm.ppf((1 + prob) / 2) * np.asarray(error)
    return np.array([estimate - reach, estimate + reach])


def effective_trials(share: Floats, error: Floats, otherwise: ArrayLike) -> Floats:
    """The number of coin tosses that would give a share this error (after Korn and Graubard).

    A share of 0 or 1, or one without spread, does not tell, and gets `otherwise`.
    """
    variance = share * (1 - share)
    is_silent = (np.minimum(variance, error) < _ROUNDING) & ~np.isnan(error)
    return np.where(is_silent, otherwise, ratio(variance, error**2))


def share_interval(share: Floats, trials: Floats, prob: float) -> Floats:
    """Jeffreys' interval, stretched to hold the share itself. At 0 or 1, where that is too short, the exact one."""
    lower, upper = stats.beta.interval(prob, share * trials + 0.5, (1 - share) * trials + 0.5)
    unseen = 1 - ((1 - prob) / 2) ** np.divide(1, trials)
    lower, upper = np.where(share > 1 - _ROUNDING, 1 - unseen, lower), np.where(share < _ROUNDING, unseen, upper)
    return np.array([np.minimum(lower, share), np.maximum(upper, share)])
