"""The estimate for given settings: a truncated train above a heavy-tailed floor, or at full rank the plain estimate."""

import numpy as np

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.kernel_train import MOST_DENSE_ROWS
from bayesembed.numerics.kernels import capped_spreads, log_kernel_density

_FLOOR_DF = 4
_NEUTRAL_WIDTH = (2 * np.pi) ** -0.5  # at which a Gaussian peaks at 1


class Columns:
    """Where the columns lie and how far they spread, which turns a bandwidth into a width for each."""

    def __init__(self, values: Floats, factors: Floats | float | None) -> None:
        """A spread is a standard deviation times its factor. With None, guards keep a search from following outliers
        up, or rounding down.
        """
        self.centres, self.varies = np.median(values, axis=0), np.ptp(values, axis=0) > 0
        self.deviations, self.narrowest = values.std(axis=0, ddof=1), np.zeros(values.shape[1])
        self.spreads = capped_spreads(values) if factors is None else factors * self.deviations
        if factors is None:
            self.narrowest[self.varies] = [np.median(np.diff(np.unique(x))) / 2 for x in values.T[self.varies]]

    def widths(self, bandwidth: float) -> Floats:
        return np.where(self.varies, np.maximum(bandwidth * self.spreads, self.narrowest), _NEUTRAL_WIDTH)

    def in_deviations(self, bandwidth: float) -> Floats | float:
        """The setting that gives the same widths without guards: one number if that will do, or one for each column."""
        widths = self.widths(bandwidth)
        differs = self.varies & (widths != bandwidth * self.deviations)
        each = np.divide(widths, self.deviations, out=np.full_like(widths, bandwidth), where=differs)
        return each if differs.any() else bandwidth


def log_floor(queries: Floats, points: Floats) -> Floats:
    """The points must come in random order."""
    return log_kernel_density(queries, points[:MOST_DENSE_ROWS], _FLOOR_DF)


def with_floor(train: Floats, floor: Floats, share: float) -> Floats:
    """The log density of the mixture in which the floor has this share."""
    return np.logaddexp(train + np.log1p(-share), floor + np.log(share))
