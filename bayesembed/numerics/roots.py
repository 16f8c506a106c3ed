"""Square roots of covariances. A root's row holds one variable's loadings on independent standard normals."""

import math

import numpy as np

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import summing

_ROUNDING = 1e-14
_SLACK = 1e-6  # a covariance that was computed in single precision is this far from a true one
_UNDERFLOW = 1e-280
_PANEL, _WIDE = 4, 16


def lower_root(cov: Floats) -> Floats:
    """Lower triangular roots of a stack of covariances, singular or not. What is no covariance gets NaN."""
    if not np.isfinite(cov).all():
        finite = np.isfinite(cov).all(axis=(-2, -1), keepdims=True)
        return np.where(finite, lower_root(np.where(finite, cov, 0)), np.nan)
    variances = cov.diagonal(axis1=-2, axis2=-1)
    if np.count_nonzero(cov) == np.count_nonzero(variances > 0):  # diagonal
        return np.sqrt(cov)
    # Correlations are judged, so that a variable in small units is not taken for rounding error.
    sd = np.sqrt(np.abs(variances))[..., None]
    unit = np.where(sd > 0, sd, 1)
    correlation = cov / unit / unit.mT
    try:
        root = np.linalg.cholesky(correlation)
        if root.diagonal(axis1=-2, axis2=-1).min() ** 2 < _ROUNDING:
            root = _singular_root(correlation)
    except np.linalg.LinAlgError:
        root = _singular_root(correlation)
    is_root = np.abs(root @ root.mT - correlation).max(axis=(-2, -1), keepdims=True) < _SLACK
    return np.where(is_root, sd * root, np.nan)


def _singular_root(correlation: Floats) -> Floats:
    values, vectors = np.linalg.eigh(correlation)
    values = np.where(values > _ROUNDING * values[..., -1:], values, 0)
    upper = np.linalg.qr((vectors * np.sqrt(values)[..., None, :]).mT).R
    return upper.mT * np.where(upper.diagonal(axis1=-2, axis2=-1) < 0, -1, 1)[..., None, :]


@summing
def fold(lower: Floats, dense: Floats) -> None:
    """Reflect the root `[lower, dense]` until as many rows as `lower` has columns load on `lower` alone.

    `lower` is lower triangular with no negative diagonal entry, and stays so. Those rows of `dense` are left as scrap.
    This is Householder's method, which LAPACK runs at half the speed on matrices as small as these.
    """
    (rows, count), width = lower.shape, dense.shape[1]
    for first in range(0, count, _PANEL):
        # A whole panel's reflections reach the rows below it in one pass.
        reach = first + _PANEL if first + _PANEL <= count and width >= _WIDE else rows
        a = b = c = d = (1.0, 0.0, 0.0)
        for j in range(first, min(first + _PANEL, count)):
            square = 0.0
            for k in range(width):
                square += dense[j, k] * dense[j, k]
            a, b, c, d = b, c, d, (1.0, 0.0, 0.0)
            if square < _UNDERFLOW:
                continue
            length = math.sqrt(lower[j, j] * lower[j, j] + square)
            d = (lower[j, j] / length, 1 / length, 1 / (lower[j, j] + length))
            lower[j, j] = length
            for i in range(j + 1, reach):
                product = 0.0
                for k in range(width):
                    product += dense[i, k] * dense[j, k]
                lower[i, j], share = _reflected(lower[i, j], product, d)
                for k in range(width):
                    dense[i, k] -= share * dense[j, k]
        if reach < rows:
            _fold_below(lower, dense, first, a, b, c, d)


Reflection = tuple[float, float, float]


@summing
def _reflected(entry: float, product: float, reflection: Reflection) -> tuple[float, float]:
    """A row's new entry in `lower`, and the share of the pivot's row that it loses in `dense`."""
    new = reflection[0] * entry + reflection[1] * product
    return new, reflection[2] * (entry + new)


@summing
def _fold_below(
    lower: Floats, dense: Floats, j: int, a: Reflection, b: Reflection, c: Reflection, d: Reflection
) -> None:
    u, v, w, x = dense[j], dense[j + 1], dense[j + 2], dense[j + 3]
    uv = uw = ux = vw = vx = wx = 0.0
    for k in range(len(u)):
        uv, uw, ux = uv + u[k] * v[k], uw + u[k] * w[k], ux + u[k] * x[k]
        vw, vx, wx = vw + v[k] * w[k], vx + v[k] * x[k], wx + w[k] * x[k]
    for i in range(j + _PANEL, len(dense)):
        p = q = r = s = 0.0
        for k in range(len(u)):
            entry = dense[i, k]
            p, q, r, s = p + entry * u[k], q + entry * v[k], r + entry * w[k], s + entry * x[k]
        lower[i, j], p = _reflected(lower[i, j], p, a)
        lower[i, j + 1], q = _reflected(lower[i, j + 1], q - p * uv, b)
        lower[i, j + 2], r = _reflected(lower[i, j + 2], r - p * uw - q * vw, c)
        lower[i, j + 3], s = _reflected(lower[i, j + 3], s - p * ux - q * vx - r * wx, d)
        for k in range(len(u)):
            dense[i, k] -= p * u[k] + q * v[k] + r * w[k] + s * x[k]
