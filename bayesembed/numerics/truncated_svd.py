"""The leading singular values and right singular vectors of a large sparse matrix, in single precision."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from bayesembed.numerics import lanes
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import kernel

_BLOCK = 2 * lanes.WIDTH
_ROUNDING = 1e-8  # a squared singular value below this share of the largest counts as zero


class Spectrum(NamedTuple):
    """Largest first. Past the matrix's rank, values and vectors are zero."""

    vectors: Singles  # in columns
    values: Singles
    spare: Singles  # in rows: rough vectors of the next few values, which `refined` may turn towards

    def scaled(self, exponent: float) -> Singles:
        return self.vectors * self.values**exponent


def truncated_svd(matrix: sparse.csr_array, count: int) -> Spectrum:
    """By block Lanczos, until a block raises the singular values by under 0.3%, or less where blocks cost little."""
    n = matrix.shape[1]
    most, tolerance = min(8 * max(count, 2 * _BLOCK), n), min(1e-9 * matrix.nnz, 3e-3)
    basis, gram = np.empty((most, n), np.float32), np.zeros((most, most))
    block = _times_gram(matrix, np.random.default_rng(0).standard_normal((_BLOCK, n), np.float32))
    size, level = 0, -np.inf
    while len(block := _orthonormal(block, basis[:size])[: most - size]):
        new = slice(size, size := size + len(block))
        basis[new], block = block, _times_gram(matrix, block)
        gram[new, :size] = overlap = block @ basis[:size].T
        block -= overlap @ basis[:size]
        if size >= count:
            squares = linalg.eigvalsh(gram[:size, :size])[-count:]
            before, level = level, np.log(squares.clip(_ROUNDING * squares[-1])).mean() / 2
            if level - before < tolerance:
                break
    squares, turn = linalg.eigh(gram[:size, :size])
    return _spectrum(squares, turn, basis[:size], count)


def refined(matrix: sparse.csr_array, near: Spectrum) -> Spectrum:
    """The spectrum of a matrix from that of a similar one, by one power step and Nyström's formula."""
    rows = np.vstack([near.vectors.T[near.values > 0], near.spare])
    product = _times_gram(matrix, rows)
    wide = product.astype(float)
    whitener = _whitener(wide @ rows.T, _ROUNDING)
    squares, turn = linalg.eigh(whitener @ (wide @ wide.T) @ whitener.T)
    return _spectrum(squares, whitener.T @ turn / np.sqrt(squares.clip(1e-30)), product, len(near.values))


def _spectrum(squares: NDArray, turn: NDArray, basis: NDArray, count: int) -> Spectrum:
    with_spare = -(-(count + count // 10 + _BLOCK // 2) // _BLOCK) * _BLOCK
    kept = np.flatnonzero(squares > _ROUNDING * squares.max(initial=0))[::-1][:with_spare]
    rows, rank = turn[:, kept].T.astype(np.float32) @ basis, min(len(kept), count)
    vectors, values = np.zeros((basis.shape[1], count), np.float32), np.zeros(count, np.float32)
    vectors[:, :rank], values[:rank] = rows[:rank].T, np.sqrt(squares[kept[:rank]])
    vectors *= np.where(vectors.max(axis=0) < -vectors.min(axis=0), np.float32(-1), 1)
    return Spectrum(vectors, values, rows[rank:].copy())


def _orthonormal(rows: Singles, basis: Singles) -> Singles:
    """Rows with the same span, less what is only rounding error. A second round mends the rounding of the first."""
    wide = rows.astype(float)
    rows = _whitener(wide @ wide.T, 1e-13).astype(np.float32) @ rows
    rows -= rows @ basis.T @ basis
    return _whitener((rows @ rows.T).astype(float), 0, floor=0.1).astype(np.float32) @ rows


def _whitener(gram: NDArray, share: float, floor: float = 0) -> NDArray:
    squares, turn = linalg.eigh(gram)
    kept = squares > share * squares.max(initial=0) + floor
    return (turn[:, kept] / np.sqrt(squares[kept])).T


def _times_gram(matrix: sparse.csr_array, rows: Singles) -> Singles:
    """`rows @ matrix.T @ matrix`."""
    product = np.empty(rows.shape, np.float32)
    for first in range(0, len(rows), _BLOCK):
        part = rows[first : first + _BLOCK]
        panel, result = lanes.zeros(2, rows.shape[1], _BLOCK)
        panel[:, : len(part)] = part.T
        columns, ends = matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.uint64)
        _add_product(matrix.data, columns, ends, panel, result)
        product[first : first + _BLOCK] = result.T[: len(part)]
    return product


@kernel
def _add_product(values: Singles, columns: NDArray, ends: NDArray, panel: Singles, result: Singles) -> None:
    """Both products are made while a row is in the cache, so the matrix is never transposed."""
    for row in range(len(ends) - 1):
        low, high = lanes.full(0), lanes.full(0)
        for cell in range(ends[row], ends[row + 1]):
            low += values[cell] * lanes.load(panel, (columns[cell], 0))
            high += values[cell] * lanes.load(panel, (columns[cell], lanes.WIDTH))
        for cell in range(ends[row], ends[row + 1]):
            value, column = values[cell], columns[cell]
            lanes.store(result, (column, 0), lanes.load(result, (column, 0)) + value * low)
            lanes.store(result, (column, lanes.WIDTH), lanes.load(result, (column, lanes.WIDTH)) + value * high)
