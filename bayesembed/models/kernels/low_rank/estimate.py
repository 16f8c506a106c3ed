"""The estimate for given settings: a truncated train above a heavy-tailed floor, or at full rank the plain estimate."""

import numpy as np

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.kernel_train import MOST_DENSE_ROWS
from bayesembed.numerics.kernels import log_kernel_density

_FLOOR_DF = 4
_FARTHEST = 1e100  # bandwidths, whose squares do not overflow
_NEUTRAL_WIDTH = (2 * np.pi) ** -0.5  # at which a Gaussian peaks at 1
_NORMAL_RANGE = 3.29  # standard deviations between the quantiles 0.05 and 0.95


class Columns:
    """Where the columns lie and how far they spread, which turns a bandwidth into a width for each."""

    def __init__(self, values: Floats, guarded: bool) -> None:
        """`guarded` keeps a search from following outliers up, or rounding down."""
        self.centres, self.varies = np.median(values, axis=0), np.ptp(values, axis=0) > 0
        self.spreads, self.narrowest = values.std(axis=0, ddof=1), np.zeros(values.shape[1])
        if guarded:
            bulk = np.ptp(np.quantile(values, [0.05, 0.95], axis=0), axis=0) / _NORMAL_RANGE
            self.spreads = np.where(bulk > 0, np.minimum(self.spreads, 2 * bulk), self.spreads)
            self.narrowest[self.varies] = [np.median(np.diff(np.unique(x))) / 2 for x in values.T[self.varies]]

    def widths(self, bandwidth: float) -> Floats:
        return np.where(self.varies, np.maximum(bandwidth * self.spreads, self.narrowest), _NEUTRAL_WIDTH)

    def scaled(self, values: Floats, widths: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((values - self.centres) / widths).clip(-_FARTHEST, _FARTHEST)


def log_floor(queries: Floats, points: Floats) -> Floats:
    """The points must come in random order."""
    return log_kernel_density(queries, points[:MOST_DENSE_ROWS], _FLOOR_DF)


def with_floor(train: Floats, floor: Floats, share: float) -> Floats:
    """The log density of the mixture in which the floor has this share."""
    return np.logaddexp(train + np.log1p(-share), floor + np.log(share))
