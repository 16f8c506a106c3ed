"""Song and Dai's tensor-train SVD of a product-kernel density estimate, carried out on Gram matrices.

Points are in units of the bandwidth. A state `b` passes column `j`, where the query has the value `x`, as
`((b @ left[j].T) * k(x, centres[j])) @ right[j]`. It starts as the first unit vector, and its first entry ends
proportional to the estimate.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack, qr

from bayesembed.numerics import compiling, lanes
from bayesembed.numerics.arrays import blocks
from bayesembed.numerics.kernels import gaussian_kernel, pivoted_cholesky, row_blocks

Floats = NDArray[Any]  # of single or double precision

MOST_DENSE_ROWS = 4000
_MOST_PIVOTS, _PIVOT_CANDIDATES, _PIVOT_TOLERANCE = 400, 2000, 1e-7
_SPARE_DIRECTIONS, _PROBES = 8, 400
_STRIP = 128  # rows of a Gram matrix
_ROUNDING = 1e-6  # of a Gram matrix's largest eigenvalue, in single precision
_FARTHEST = 1e5  # bandwidths, within which single precision still tells points apart
_FARTHEST_SQUARE = 120  # beyond it the kernel is zero in single precision, as subnormal numbers would be slow
_GRID_STEP, _GRID_REACH = 1 / 3, 15  # in bandwidths, and in steps


class Train(NamedTuple):
    """By column, centre and rank, filled up with zeros. The directions of each rank are in order of importance."""

    centres: Floats
    left: Floats
    right: Floats

    def truncated(self, rank: int) -> "Train":
        return Train(self.centres, self.left[..., :rank], self.right[..., :rank])


Kernel = Callable[[Floats, Floats], Floats]


class _WholeGram:
    """The Gram matrix of few points. Each product works out its upper half afresh, which is quicker than storing it."""

    def __init__(self, kernel: Kernel, points: Floats) -> None:
        self.kernel, self.points, self.pivots = kernel, points, np.arange(len(points))

    def on_pivots(self, weights: Floats) -> Floats:
        return weights

    def __matmul__(self, weights: Floats) -> Floats:
        product = np.zeros_like(weights, order="C")
        for rows in blocks(len(weights), _STRIP):
            strip = self.kernel(self.points[rows], self.points[rows.start :])
            product[rows] += strip @ weights[rows.start :]
            product[rows.stop :] += strip[:, len(strip) :].T @ weights[rows]
        return product


class _PivotedGram:
    """The Gram matrix of many points, through the columns of its Cholesky pivots."""

    def __init__(self, kernel: Kernel, points: Floats, diagonal: Floats, rng: np.random.Generator) -> None:
        few = points[some := rng.permutation(len(points))[:_PIVOT_CANDIDATES]]
        factor, pivots = pivoted_cholesky(
            diagonal[some], lambda pivots: kernel(few[pivots], few), _MOST_PIVOTS, _PIVOT_TOLERANCE, rng
        )
        self.kernel, self.points = kernel, points
        self.pivots, self.root = some[pivots], np.tril(lapack.dtrtri(factor[pivots], lower=True)[0])
        self.columns, centres = np.empty((len(points), len(pivots))), points[self.pivots]
        for rows in row_blocks(*self.columns.shape):
            self.columns[rows] = kernel(points[rows], centres)

    def on_pivots(self, weights: Floats) -> Floats:
        """Weights of the pivots that give, as nearly as can be, the same function as these weights of all points."""
        return self.root.T @ (self.root @ (weights.T @ self.columns).T)

    def __matmul__(self, weights: Floats) -> Floats:
        return self.columns @ self.on_pivots(weights)


_Gram = _WholeGram | _PivotedGram


def _gram(kernel: Kernel, points: Floats, diagonal: Floats, rng: np.random.Generator) -> _Gram:
    return _WholeGram(kernel, points) if len(points) <= MOST_DENSE_ROWS else _PivotedGram(kernel, points, diagonal, rng)


def fit_train(points: Floats, rank: int, smoothing: float, iterations: int = 2) -> Train:
    """Each state keeps what best predicts the later columns, as seen through a kernel `smoothing` times as wide.

    One iteration finds the directions well enough to compare settings.
    """
    # Single precision doubles the speed, but a Cholesky factor's inverse would magnify its rounding.
    points = points.clip(-_FARTHEST, _FARTHEST).astype(np.float32 if len(points) <= MOST_DENSE_ROWS else np.float64)
    (n_rows, n_columns), rng = points.shape, np.random.default_rng(0)
    size = n_rows if n_rows <= MOST_DENSE_ROWS else _MOST_PIVOTS
    train = Train(*(np.zeros((n_columns, size, *tail), points.dtype) for tail in ((), (rank,), (rank,))))
    ones = np.ones(n_rows, points.dtype)
    states = ones[:, None]
    for column in range(n_columns):
        values, rest = points[:, column], points[:, column + 1 :] / float(smoothing)
        before = _gram(_joined_kernel, np.c_[values, states], (states**2).sum(axis=1), rng)
        if rest.size:
            after = _gram(_kernel, rest, ones, rng)
            weights, images = _leading_directions(before, after, rank, iterations, rng)
            del after  # to free its memory before the next is built
        else:
            weights, images = ones[:, None] / n_rows, states
        kept = len(before.pivots)
        train.centres[column] = np.resize(values[before.pivots], size)
        train.left[column, :kept, : states.shape[1]] = states[before.pivots]
        train.right[column, :kept, : weights.shape[1]] = before.on_pivots(weights)
        states = images / np.abs(images).max()  # or many columns would underflow
    return train


def log_train_density(train: Train, queries: Floats, ranks: list[int]) -> Floats:
    """By rank and query, with missing cells integrated out. It is -inf where the estimate is not positive.

    A truncated estimate has negative parts, and a mass other than one. So each column's density given those before
    it is cut off at zero and divided by its integral, which leaves an estimate without negative parts as it is.
    """
    trains, dtype = [train.truncated(rank) for rank in ranks], train.left.dtype
    masses = [_masses_after(each) for each in trains]
    states = [np.eye(1, each.left.shape[-1], dtype=dtype).repeat(len(queries), axis=0) for each in trains]
    density = np.zeros((len(ranks), len(queries)))
    for column, centres in enumerate(train.centres):
        values = queries[:, column].clip(-2 * _FARTHEST, 2 * _FARTHEST).astype(dtype)
        weights = [
            each.left[column].T * (each.right[column] @ mass[column]) for each, mass in zip(trains, masses, strict=True)
        ]
        curves = np.split(_on_grid(np.vstack(weights), centres), np.cumsum([len(each) for each in weights])[:-1])
        for each, mass, state, curve, total in zip(trains, masses, states, curves, density, strict=True):
            parts = row_blocks(len(queries), curve.shape[1])
            integral = np.hstack([(state[rows] @ curve).clip(0).sum(axis=1) for rows in parts]) * _GRID_STEP
            passed = _passed(state, values, *(np.ascontiguousarray(part[column]) for part in each))
            height = (passed @ mass[column]).clip(0)
            # The height bounds the integral of a positive part so narrow that it slips through the grid.
            conditional = height / np.maximum(integral, height * _GRID_STEP + np.finfo(dtype).tiny)
            with np.errstate(divide="ignore"):
                total += np.where(np.isnan(values), 0, np.log(conditional))
            state[:] = _rescaled(passed)
    return density


def _passed(states: Floats, values: Floats, centres: Floats, left: Floats, right: Floats) -> Floats:
    """The states after a column. Where a value is missing, all centres count in full."""
    passed = np.empty_like(states)
    for rows in row_blocks(len(states), len(centres)):
        terms = np.dot(states[rows], left.T)
        _damp(terms, values[rows], centres)
        passed[rows] = terms @ right
    return passed


def _leading_directions(
    before: _Gram, after: _Gram, rank: int, iterations: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The top solutions `t` of `K L K t = s² K t` with `t' K t = 1`, by subspace iteration, and `K t`."""
    n_rows, dtype = len(after.points), after.points.dtype
    # Random mixtures of some of the columns of `L` start it about as well as those of all.
    probes = after.points[rng.permutation(n_rows)[:_PROBES]]
    mixing = rng.standard_normal((len(probes), min(rank + _SPARE_DIRECTIONS, n_rows)), dtype)
    seen = np.vstack([after.kernel(after.points[rows], probes) @ mixing for rows in row_blocks(n_rows, len(probes))])
    for _ in range(iterations):
        weights = qr(seen, mode="economic", check_finite=False)[0]
        images = before @ weights
        sizes, axes = np.linalg.eigh((weights.T @ images).astype(float))
        kept = sizes > _ROUNDING * sizes[-1]
        whitening = (axes[:, kept] / np.sqrt(sizes[kept])).astype(dtype)
        weights, images = weights @ whitening, images @ whitening
        seen = after @ images
    best = np.linalg.eigh(images.T @ seen)[1][:, : -rank - 1 : -1].copy()
    return weights @ best, images @ best


def _kernel(x: Floats, y: Floats) -> Floats:
    """The Gaussian kernel between the rows of `x` and of `y`, in their precision."""
    if x.dtype != np.float32:
        return gaussian_kernel(x, y, 1)
    by_axis = np.zeros((y.shape[1], lanes.padded(len(y))), np.float32)
    by_axis[:, : len(y)] = y.T
    return _in_lanes(np.ascontiguousarray(x), by_axis)[:, : len(y)]


@compiling.kernel
def _in_lanes(x: Floats, by_axis: Floats) -> Floats:
    cells = np.empty((len(x), by_axis.shape[1]), np.float32)
    for start in range(0, by_axis.shape[1], lanes.WIDTH):
        for row in range(len(x)):
            square = lanes.full(0)
            for axis in range(len(by_axis)):
                gap = lanes.load(by_axis, (axis, start)) - x[row, axis]
                square += gap * gap
            lanes.store(cells, (row, start), _bell(square))
    return cells


def _damp(cells: Floats, x: Floats, y: Floats) -> Floats:
    """Multiplies each cell by the kernel between the numbers of its row and its column. NaN leaves a row as it is."""
    if cells.dtype == np.float32:
        _damp_in_lanes(cells, np.ascontiguousarray(x), np.ascontiguousarray(y))
    else:
        exponents = np.subtract.outer(x, y)
        exponents *= exponents
        exponents *= -0.5
        exponents[np.isnan(x)] = 0
        cells *= np.exp(exponents, out=exponents)
    return cells


@compiling.kernel
def _damp_in_lanes(cells: Floats, x: Floats, y: Floats) -> None:
    whole = len(y) - len(y) % lanes.WIDTH
    ends = np.zeros((2, lanes.WIDTH), np.float32)
    ends[0, : len(y) - whole] = y[whole:]
    for row in range(len(x)):
        if np.isnan(x[row]):
            continue
        for start in range(0, whole, lanes.WIDTH):
            gap = lanes.load(y, (start,)) - x[row]
            lanes.store(cells, (row, start), lanes.load(cells, (row, start)) * _bell(gap * gap))
        gap = lanes.load(ends, (0,)) - x[row]
        lanes.store(ends, (1,), _bell(gap * gap))
        for place in range(whole, len(y)):
            cells[row, place] *= ends[1, place - whole]


@compiling.inline
def _bell(square: lanes.Lanes) -> lanes.Lanes:
    return lanes.if_positive(square - _FARTHEST_SQUARE, 0, lanes.exp(square * -0.5))


def _joined_kernel(x: Floats, y: Floats) -> Floats:
    """Between rows that hold a value of this column, and then the state before it."""
    return _damp(np.dot(x[:, 1:], y[:, 1:].T), x[:, 0], y[:, 0])


def _masses_after(train: Train) -> list[Floats]:
    """For each column, what turns the state after it into the integral over the later columns, up to a factor."""
    masses = [np.eye(1, train.left.shape[-1], dtype=train.left.dtype)[0]]
    for left, right in zip(train.left[:0:-1], train.right[:0:-1], strict=True):
        masses.append(_rescaled(left.T @ (right @ masses[-1])))
    return masses[::-1]


def _on_grid(weights: Floats, centres: Floats) -> Floats:
    """Weighted sums of kernels, at the steps of a grid that lie near some centre."""
    steps = np.unique(np.unique(np.round(centres / _GRID_STEP))[:, None] + np.arange(-_GRID_REACH, _GRID_REACH + 1))
    grid = (steps * _GRID_STEP).astype(centres.dtype)
    return np.hstack(
        [weights @ _kernel(centres[:, None], grid[part, None]) for part in row_blocks(len(grid), len(centres))]
    )


def _rescaled(states: Floats) -> Floats:
    return states / np.abs(states).max(axis=-1, keepdims=True).clip(np.finfo(states.dtype).tiny)
