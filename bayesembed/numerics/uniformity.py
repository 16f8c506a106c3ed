"""A test that ranks are uniform, which holds however those of one data set depend on each other.

Under an exact sampler the truth is one more draw. So any draw can stand in for it, and its ranks among the others have
the right dependence. Choosing one stand-in for each data set, many times over, gives the test's null distribution.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from bayesembed.deferred import stats
from bayesembed.numerics.arrays import Floats

GRID = np.arange(1, 20) / 20
RESAMPLES = 9999
STAND_INS = 39


def fractional_ranks(truth: Floats, draws: Floats, rng: np.random.Generator) -> Floats:
    """Ranks between 0 and 1, by quantity: the truth's in the first row, and then those of some stand-ins.

    Ties are broken at random, and a rank is spread over its share of the line, so any number of draws will do.
    """
    values = np.vstack([truth, draws])
    rows = np.r_[0, 1 + rng.permutation(len(draws))[:STAND_INS]]
    below, through = (stats.rankdata(values, method, axis=0)[rows] for method in ("min", "max"))
    return rng.uniform(below - 1, through) / len(values)


def shares(ranks: Floats, prob: float) -> NDArray[np.float32]:
    """For each row of ranks, the shares below the points of `GRID`, and last the share within the central `prob`."""
    return np.column_stack(
        [(ranks[..., None] < GRID).mean(axis=1), (np.abs(ranks - 0.5) < prob / 2).mean(axis=1)]
    ).astype(np.float32)


class Verdicts(NamedTuple):
    """By group, and but for `p_value` by the columns of `shares`."""

    observed: Floats
    departure: Floats  # from what is expected, in standard deviations
    lower: Floats
    upper: Floats
    p_value: Floats


def judge(data_sets: list[NDArray[np.float32]], prob: float, alpha: float, rng: np.random.Generator) -> Verdicts:
    """Each data set has `shares` by stand-in and group, which are NaN for a group that it lacks.

    The p-values and the bands allow for all groups and shares at once (Westfall and Young, 1993).
    """
    totals, expected = np.zeros((1 + RESAMPLES, *data_sets[0].shape[1:])), np.r_[GRID, prob]
    for each in data_sets:
        totals += np.nan_to_num(each)[np.r_[0, rng.integers(len(each), size=RESAMPLES)]]
    means = (totals / sum(~np.isnan(each[0]) for each in data_sets)).clip(0, 1)
    # The signed root of the deviance is nearly normal even in the tails, where a share is skewed.
    deviance = rel_entr(means, expected) + rel_entr(1 - means, 1 - expected)
    departure = np.sign(means - expected) * np.sqrt(deviance.clip(0) / (deviance.mean(axis=0) + 1e-12))
    sizes = np.abs(departure)
    worst = sizes.max(axis=(1, 2))
    usual = sizes <= np.sort(worst)[-1 - int(alpha * len(worst))]
    lower, upper = means.min(axis=0, where=usual, initial=1), means.max(axis=0, where=usual, initial=0)
    return Verdicts(means[0], departure[0], lower, upper, (worst[:, None] >= sizes[0].max(axis=1)).mean(axis=0))
