"""The Gaussian kernel `exp(-|x - y|² / (2 scale²))`, rules for its scale, and ways round its n x n matrix."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.spatial.distance import cdist, pdist
from scipy.special import gammaln

from bayesembed.numerics.arrays import Floats, blocks

Places = NDArray[np.intp]

_BLOCK_CELLS = 2**16  # which stay in the cache
_LOWEST_EXPONENT = -60  # underflow would slow all later arithmetic
_MOST_FOR_MEDIAN = 1000
_PIVOT_BATCH, _LEAST_NEW = 40, 0.1  # the share of a pivot's variance that its batch must leave
_NORMAL_RANGE = 3.29  # standard deviations between the quantiles 0.05 and 0.95
_FARTHEST = 1e100  # whose square does not overflow


def gaussian_kernel(x: Floats, y: Floats, scale: float) -> Floats:
    """Between the rows of `x` and `y`, by one matrix product. Centre both first, or distant points lose digits."""
    x, y = x / scale, y / scale
    x_halves, y_halves = (-0.5 * np.einsum("ia,ia->i", z, z) for z in (x, y))
    exponents = np.column_stack([x, x_halves, np.ones_like(x_halves)])
    exponents = exponents @ np.column_stack([y, np.ones_like(y_halves), y_halves]).T
    return np.exp(exponents.clip(_LOWEST_EXPONENT, 0, out=exponents), out=exponents)


def row_blocks(n_rows: int, cells_each: int) -> Iterator[slice]:
    """Slices of so few rows that their part of a kernel matrix is small."""
    return blocks(n_rows, max(_BLOCK_CELLS // max(cells_each, 1), 64))


def capped_spreads(values: Floats) -> Floats:
    """Each column's standard deviation, but at most twice what its central 90% suggests, whatever its outliers."""
    spreads, bulk = values.std(axis=0, ddof=1), np.ptp(np.quantile(values, [0.05, 0.95], axis=0), axis=0)
    return np.where(bulk > 0, np.minimum(spreads, 2 * (bulk / _NORMAL_RANGE)), spreads)


def in_units(values: Floats, centres: Floats, units: Floats) -> Floats:
    """Centred and scaled, with wild values brought near enough to be squared."""
    with np.errstate(over="ignore"):
        return ((values - centres) / units).clip(-_FARTHEST, _FARTHEST)


def median_distance(points: Floats) -> float:
    """The median heuristic, over pairs that differ. It is 1 if there are none."""
    distances = pdist(points[:: -(-len(points) // _MOST_FOR_MEDIAN)])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def scott_bandwidth(n_rows: int, n_columns: int) -> float:
    """Scott's rule for a density, in standard deviations."""
    return float(n_rows ** (-1 / (n_columns + 4)))


def log_kernel_density(queries: Floats, points: Floats, df: float | None = None) -> Floats:
    """The kernel density estimate of `points` with a bandwidth of 1. A query's missing cells are integrated out.

    With `df` the kernel is Student's, and a query that is one of the points does not count itself.
    """
    density = np.zeros(len(queries))
    patterns, pattern_of = np.unique(~np.isnan(queries), axis=0, return_inverse=True)
    for number, seen in enumerate(patterns):
        if seen.any():
            alike, known = np.flatnonzero(pattern_of == number), np.ascontiguousarray(points[:, seen])
            for block in row_blocks(len(alike), len(points)):
                squared = cdist(queries[alike[block]][:, seen], known, "sqeuclidean")
                density[alike[block]] = _log_mean_kernel(squared, seen.sum(), df)
    return density


def _log_mean_kernel(squared: Floats, dim: int, df: float | None) -> Floats:
    if df is None:
        exponents, constant = squared * -0.5, -dim / 2 * np.log(2 * np.pi)
    else:
        nearest = squared.argmin(axis=1)
        itself = np.flatnonzero(squared[np.arange(len(squared)), nearest] == 0)
        squared[itself, nearest[itself]] = np.inf
        exponents = np.log(squared / df + 1) * (-(df + dim) / 2)
        constant = gammaln((df + dim) / 2) - gammaln(df / 2) - dim / 2 * np.log(df * np.pi)
    highest = exponents.max(axis=1)  # by hand, as SciPy's logsumexp takes several times as long
    exponents -= highest[:, None]
    return np.log(np.exp(exponents, out=exponents).mean(axis=1)) + highest + constant


def pivoted_cholesky(
    diagonal: Floats, rows: Callable[[Places], Floats], most: int, tolerance: float, rng: np.random.Generator
) -> tuple[Floats, Places]:
    """A factor `F` of at most `most` columns with `F @ F.T` close to a Gram matrix, and the rows that it pivots on.

    It stops once the trace that is left is `tolerance` times the whole. `F[pivots]` is lower triangular. Pivots are
    drawn in proportion to what is left of the diagonal: taking the largest would spend them all on outliers. They come
    in batches, less those that the rest of their batch explains.
    """
    left, factor = diagonal.astype(float), np.empty((min(most, len(diagonal)), len(diagonal)))
    pivots = np.empty(0, np.intp)
    while (done := len(pivots)) < len(factor) and (totals := left.cumsum())[-1] > tolerance * diagonal.sum():
        drawn = np.unique(totals.searchsorted(rng.uniform(0, totals[-1], min(_PIVOT_BATCH, len(factor) - done))))
        rest = rows(drawn) - factor[:done, drawn].T @ factor[:done]
        sd = np.sqrt(left[drawn])
        root, order, count, _ = lapack.dpstrf(rest[:, drawn] / np.outer(sd, sd), _LEAST_NEW, lower=True)
        kept = order[:count] - 1
        new = np.linalg.inv(np.tril(root[:count, :count]) * sd[kept, None]) @ rest[kept]
        factor[done : done + count], pivots = new, np.append(pivots, drawn[kept])
        left = np.maximum(left - np.einsum("ij,ij->j", new, new), 0)
    return factor[: len(pivots)].T, pivots
