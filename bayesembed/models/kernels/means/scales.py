"""The units of the columns, and the length scale of one sample."""

import numpy as np

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.kernels import capped_spreads, median_distance

_ALIKE = 3  # the widest ratio of spreads at which columns keep their own units
_LADDER = 2.0 ** np.arange(1, -7, -1 / 3)  # of multiples of the median distance
_MOST_ROWS, _MOST_DIRECTIONS, _MOST_LANDMARKS = 200, 8, 50
_FEWEST_DISTINCT, _KEPT_SHARE = 12, 0.8


def column_units(values: Floats, standardise: bool | None) -> Floats:
    """Ones, or each column's spread. By default the latter if the spreads are too unlike to compare."""
    varies = np.ptp(values, axis=0) > 0
    spreads = np.where(varies, capped_spreads(values), 1)
    if standardise is None:
        standardise = varies.any() and spreads[varies].max() > _ALIKE * spreads[varies].min()
    return spreads if standardise else np.ones_like(spreads)


def likeliest_scale(points: Floats) -> float:
    """The length scale of the highest marginal likelihood, in which each row is seen as its kernel values at landmarks.

    Those values lie in (0, 1], so with the paper's unit noise their Gaussian density hardly depends on the scale. What
    decides is the Jacobian of the map from a row to them. The rows that it serves worst are left out, as one outlier
    would otherwise stretch the kernel until it is reached.
    """
    rng, median = np.random.default_rng(0), median_distance(points)
    distinct = rng.permutation(np.unique(points, axis=0)) / median
    if len(distinct) < _FEWEST_DISTINCT:
        return median
    _, sizes, axes = np.linalg.svd(distinct[1:_MOST_ROWS] - distinct[0], full_matrices=False)
    axes = axes[sizes > 1e-6 * sizes[0]][:_MOST_DIRECTIONS].T
    # Landmarks grow more slowly than rows, so that ever more rows lie within a length scale of each other.
    count = int(np.clip(len(distinct) ** (axes.shape[1] / (axes.shape[1] + 2)), axes.shape[1] + 2, _MOST_LANDMARKS))
    rows = np.resize(np.arange(len(distinct)), _MOST_ROWS)[:, None]
    # Each row has landmarks of its own, so that no one choice of them matters.
    landmarks = (rows + rng.integers(1, len(distinct) - count + 1, rows.shape) + np.arange(count)) % len(distinct)
    offsets = distinct[rows] - distinct[landmarks]
    squared, offsets = (offsets**2).sum(axis=2, keepdims=True), offsets @ axes

    def log_likelihood(scale: float) -> float:
        jacobians = np.exp(-np.minimum(squared / (2 * scale**2), 100)) / scale**2 * offsets
        with np.errstate(divide="ignore"):
            volumes = np.linalg.slogdet(jacobians.mT @ jacobians).logabsdet / 2
        return np.sort(volumes)[-int(_KEPT_SHARE * len(rows)) :].sum()

    return float(median * max(_LADDER, key=log_likelihood))
