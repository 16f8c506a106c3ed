"""The Gaussian kernel `exp(-|x - y|² / (2 scale²))`, rules for its scale, and ways round its n x n matrix."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist

Floats = NDArray[np.float64]

_BLOCK_CELLS = 2**18  # 2 MB, which stays in the cache
_MOST_FOR_MEDIAN = 1000


def squared_distances(x: Floats, y: Floats) -> Floats:
    """From each row of `x` to each row of `y`. Centre both first, or distant points lose digits."""
    squared = x @ (-2 * y.T)
    squared += np.einsum("ia,ia->i", x, x)[:, None]
    squared += np.einsum("ia,ia->i", y, y)
    return np.maximum(squared, 0, out=squared)


def gaussian_kernel(x: Floats, y: Floats, scale: float) -> Floats:
    exponents = squared_distances(x, y)
    exponents *= -0.5 / scale**2
    return np.exp(exponents, out=exponents)


def row_blocks(n_rows: int, cells_each: int) -> Iterator[slice]:
    """Slices of so few rows that their part of a kernel matrix is small."""
    step = max(_BLOCK_CELLS // max(cells_each, 1), 16)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def median_distance(points: Floats) -> float:
    """The median heuristic, over pairs that differ. It is 1 if there are none."""
    distances = pdist(points[:: -(-len(points) // _MOST_FOR_MEDIAN)])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def scott_bandwidth(n_rows: int, n_columns: int) -> float:
    """Scott's rule for a density, in standard deviations."""
    return float(n_rows ** (-1 / (n_columns + 4)))


def pivoted_cholesky(
    diagonal: Floats, column: Callable[[int], Floats], most: int, tolerance: float
) -> tuple[Floats, NDArray[np.intp]]:
    """A factor `F` of at most `most` columns with `F @ F.T` close to a Gram matrix, and the rows that it pivots on.

    It stops once the trace that is left is `tolerance` times the whole. `F[pivots]` is lower triangular.
    """
    left, factor, pivots = diagonal.astype(float), np.empty((min(most, len(diagonal)), len(diagonal))), list[int]()
    for step in range(len(factor)):
        if left.sum() <= tolerance * diagonal.sum():
            break
        pivots.append(pivot := int(left.argmax()))
        factor[step] = (column(pivot) - factor[:step, pivot] @ factor[:step]) / np.sqrt(left[pivot])
        left = np.maximum(left - factor[step] ** 2, 0)
    return factor[: len(pivots)].T, np.array(pivots, np.intp)
