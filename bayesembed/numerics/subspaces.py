"""Leading subspaces from sketches: k-Space (Avron, Nguyen and Woodruff, 2014), regression and canonical pairs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from bayesembed.numerics.arrays import blocks

Sketcher = Callable[[slice], np.ndarray]  # gives the sketches of a block of rows

ROWS_AT_ONCE = 1024
_RESOLUTION = 1e-13  # eigenvalues below this share of the largest are rounding error


class Components(NamedTuple):
    """A row's scores are `(sketch - mean) @ directions`. `spreads` are their root mean squares."""

    mean: np.ndarray
    directions: np.ndarray
    spreads: np.ndarray


def k_space(first: Sketcher, second: Sketcher, n_rows: int, count: int, center: bool) -> Components:
    """At most `count` principal components of the second sketch, as far as the first sketch predicts them.

    The published method predicts by least squares, which fits noise unless there are many more rows than buckets. So a
    ridge is chosen by generalised cross-validation.
    """
    parts = list(blocks(n_rows, ROWS_AT_ONCE))
    means: list[Any] = [
        sum(sketch(part).sum(axis=0) for part in parts) / n_rows if center else np.zeros_like(sketch(slice(0, 1))[0])
        for sketch in (first, second)
    ]
    floor = _RESOLUTION**2 * n_rows * (means[0] @ means[0])  # what centring leaves of equal rows
    if n_rows <= len(means[0]):
        inputs, targets = first(slice(0, n_rows)) - means[0], second(slice(0, n_rows)) - means[1]
        values, left = _leading(inputs @ inputs.T, floor)
        right, seen, total = inputs.T @ left / values**0.5, left.T @ targets, float(np.vdot(targets, targets))
    else:
        gram, cross = (np.zeros((len(means[0]), len(mean))) for mean in means)
        total = 0.0
        for part in parts:
            inputs, targets = first(part) - means[0], second(part) - means[1]
            gram += inputs.T @ inputs
            cross += inputs.T @ targets
            total += float(np.vdot(targets, targets))
        values, right = _leading(gram, floor)
        seen = (right / values**0.5).T @ cross
    if not len(values):
        return Components(means[0], right, values)
    seen *= _ridge_factors(values, np.einsum("ij,ij->i", seen, seen), total, n_rows - center)[:, None]
    energies, turn = _leading(seen @ seen.T, count=count)
    directions = right @ (turn * energies**0.5 / values[:, None] ** 0.5)
    return Components(means[0], directions * _signs(directions), (energies / n_rows) ** 0.5)


def _ridge_factors(values: np.ndarray, explained: np.ndarray, total: float, freedom: int) -> np.ndarray:
    """How far to trust each direction, given its eigenvalue and the sum of squares that it explains."""
    ridges = np.geomspace(1e-6 * values[-1], values[0], 100)[:, None]
    lost = ridges / (values + ridges)
    unexplained = max(total - explained.sum(), 0) if len(values) < freedom else 0
    errors = (unexplained + lost**2 @ explained) / (freedom - len(values) + lost.sum(axis=1)) ** 2
    return 1 - lost[errors.argmin()]


def principal_regression(scores: np.ndarray, targets: np.ndarray, choose: bool) -> np.ndarray:
    """Least squares on centred columns. With `choose`, generalised cross-validation drops the last ones."""
    basis, triangle = linalg.qr(scores, mode="economic")
    seen, kept = basis.T @ targets, scores.shape[1]
    if choose:
        n_rows = len(scores)
        explained = np.cumsum(np.r_[0, (seen**2).sum(axis=1)])[: min(1 + n_rows // 2, n_rows - 1)]
        errors = np.maximum(np.vdot(targets, targets) - explained, 0) / (n_rows - 1 - np.arange(len(explained))) ** 2
        kept = int(errors.argmin())
    return linalg.solve_triangular(triangle[:kept, :kept], seen[:kept])


def canonical_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The canonical correlations of two sets of centred columns, and the weights of variates of variance one."""
    whiteners = []
    for scores in (first, second):
        values, vectors = _leading(scores.T @ scores / len(scores))
        whiteners.append(vectors / values**0.5)
    cross = whiteners[0].T @ (first.T @ second / len(first)) @ whiteners[1]
    left, correlations, right = linalg.svd(cross, full_matrices=False)
    weights = whiteners[0] @ left, whiteners[1] @ right.T
    signs = _signs(weights[0])
    return np.minimum(correlations, 1), weights[0] * signs, weights[1] * signs


def _leading(gram: np.ndarray, floor: float = 0.0, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues that stand clear of rounding error, largest first, and their vectors."""
    values, vectors = linalg.eigh(gram, overwrite_a=True, driver="evd")
    kept = np.flatnonzero(values > values.max(initial=0) * _RESOLUTION + floor)[::-1][:count]
    return values[kept], vectors[:, kept]


def _signs(columns: np.ndarray) -> np.ndarray:
    """Signs that make each column's largest entry positive, so that results do not depend on the LAPACK build."""
    return np.sign(columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])])
