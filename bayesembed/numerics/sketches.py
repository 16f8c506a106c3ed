"""CountSketches, and sketches of outer products made from their spectra (Pham and Pagh, 2013).

An entry `(i, j, ...)` of an outer product goes to the bucket `(h1[i] + h2[j] + ...) % length`, with the product of the
modes' signs. That is the circular convolution of the modes' own sketches, so the product is never formed.

Nothing here is compiled: a first call would wait longer for the compiler than for its result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import imul
from typing import Any, Literal

import numpy as np
from scipy import fft, sparse

from bayesembed.numerics.arrays import blocks

Rows = Any  # a 2-D array or a CSR matrix, of float32 or float64
Route = Callable[[slice], np.ndarray]  # from a block of rows to an array with axes sketch, row and bucket or frequency

_BLOCK = 2**17  # numbers that are worked on together, so that they stay in the processor's cache
_FEWEST_ROWS = 8  # the FFT takes several rows in one vector instruction
_NARROW = 24  # with so few columns, multiplying by each one's spectrum is quicker than an FFT


@dataclass(frozen=True, eq=False)
class CountSketches:
    """Independent CountSketches of the same rows. Each adds column `i`, times `weights[i]`, to bucket `buckets[i]`.

    Both arrays have a row for each sketch. Their last column is that of a one appended to each row of data.
    """

    buckets: np.ndarray
    weights: np.ndarray
    length: int
    stride: int = 1  # divides the length and every bucket

    @property
    def width(self) -> int:
        return self.buckets.shape[1] - 1

    @property
    def period(self) -> int:
        """The buckets that can be used. The spectra repeat after so many frequencies."""
        return self.length // self.stride

    def spectra(self, rows: Rows, most: int) -> Route:
        """Prepare to give the real FFTs of the sketches of `rows`, in blocks of at most `most` rows."""
        if sparse.issparse(rows):
            sketch = self._from_sparse(rows)
        elif self.width <= _NARROW and rows.shape[0] >= 4 * (self.width + 1):
            return self._spectra_by_linearity(rows)
        else:
            sketch = self._from_many(rows) if 4 * self.width >= self.period else self._from_few(rows, most)
        if self.stride == 1:
            return lambda block: fft.rfft(sketch(block))
        return lambda block: np.tile(fft.fft(sketch(block)), self.stride // 2 + 1)[..., : self.length // 2 + 1]

    def _spectra_by_linearity(self, rows: np.ndarray) -> Route:
        units = np.zeros((*self.buckets.shape, self.length), rows.dtype)
        np.put_along_axis(units, self.buckets[..., None], self.weights[..., None], axis=2)
        waves = fft.rfft(units)
        return lambda block: (_with_ones(rows[block]) @ waves.view(rows.dtype)).view(waves.dtype)

    def _from_few(self, rows: np.ndarray, most: int) -> Route:
        """No two columns share a bucket, so each block overwrites just what the last one wrote."""
        sketches = np.zeros((len(self.buckets), most, self.period), rows.dtype)
        starts = np.arange(0, sketches.size, self.period).reshape(-1, most, 1)
        places, weights = starts + self.buckets[:, None] // self.stride, self.weights[:, None].astype(rows.dtype)

        def sketch(block: slice) -> np.ndarray:
            values = _with_ones(rows[block])
            sketches.ravel()[places[:, : len(values)].ravel()] = (values * weights).ravel()
            return sketches[:, : len(values)]

        return sketch

    def _from_many(self, rows: np.ndarray) -> Route:
        count, columns = self.buckets.shape
        places = self.buckets // self.stride + self.period * np.arange(count)[:, None]
        entries = self.weights.T.astype(rows.dtype).ravel(), places.T.ravel(), count * np.arange(columns + 1)
        matrix = sparse.csc_array(entries, shape=(count * self.period, columns))
        return lambda block: (matrix @ _with_ones(rows[block], "F").T).reshape(count, self.period, -1).swapaxes(1, 2)

    def _from_sparse(self, rows: Rows) -> Route:
        places, weights = self.buckets // self.stride, self.weights.astype(rows.dtype, copy=False)

        def sketch(block: slice) -> np.ndarray:
            ends = rows.indptr[block.start : block.stop + 1]
            columns, values = rows.indices[ends[0] : ends[-1]], rows.data[ends[0] : ends[-1]]
            sketches = np.zeros((len(places), len(ends) - 1, self.period), rows.dtype)
            starts = np.arange(0, sketches.size, self.period).reshape(len(places), -1)
            sketches.ravel()[starts + places[:, -1:]] = weights[:, -1:]
            where = starts.repeat(np.diff(ends), axis=1) + places.take(columns, axis=1)
            np.add.at(sketches.ravel(), where.ravel(), (weights.take(columns, axis=1) * values).ravel())
            return sketches

        return sketch


def _with_ones(rows: np.ndarray, order: Literal["C", "F"] = "C") -> np.ndarray:
    extended = np.empty((len(rows), rows.shape[1] + 1), rows.dtype, order)
    extended[:, :-1], extended[:, -1] = rows, 1
    return extended


def draw_sketches(
    count: int, width: int, size: int, rng: np.random.Generator, gamma: float = 1, coef0: float = 0, stride: int = 1
) -> CountSketches:
    """Sketches whose inner products estimate `gamma * x @ y + coef0`, with `size` buckets or a few more."""
    length = fft.next_fast_len(size, real=True)
    period = length // stride
    # Dealing the columns out evenly avoids collisions that independent buckets would have, and so lowers variance.
    slots = period * -(-(width + 1) // period)
    buckets = np.array([rng.choice(slots, width + 1, replace=False) for _ in range(count)]) % period
    weights = np.where(rng.random(buckets.shape) < 0.5, -1.0, 1.0)
    weights[:, :-1] *= gamma**0.5
    weights[:, -1] *= coef0**0.5
    return CountSketches(buckets * stride, weights, length, stride)


def draw_power(
    degree: int, width: int, size: int, rng: np.random.Generator, gamma: float = 1, coef0: float = 0
) -> list[CountSketches]:
    """A sketch for each mode of an outer power.

    One mode may keep to every so-manyth bucket, which shortens its FFT. While its own columns do not collide, the
    other modes spread the product's entries as evenly as before.
    """
    length = fft.next_fast_len(size, real=True)
    strides = range(length // max(4 * (width + 1), 128), 3, -1)
    stride = next((stride for stride in strides if length % stride == 0), 1)
    plan = [(1, stride), (degree - 1, 1)] if stride > 1 and degree > 1 else [(degree, 1)]
    return [draw_sketches(count, width, size, rng, gamma, coef0, stride) for count, stride in plan]


def exact_if_possible(sketches: list[CountSketches]) -> list[CountSketches]:
    """Give each entry of an outer power a bucket of its own, if there are enough. Inner products are then exact."""
    weights = np.vstack([each.weights for each in sketches])
    degree, columns = weights.shape
    if columns**degree > sketches[0].length:
        return sketches
    return [CountSketches(np.outer(columns ** np.arange(degree), np.arange(columns)), weights, sketches[0].length)]


@np.errstate(over="ignore", invalid="ignore")
def outer_sketch(modes: Sequence[tuple[CountSketches, Rows]], size: int) -> np.ndarray:
    """For each row, the CountSketch of an outer product that has one mode for every sketch of every pair in `modes`.

    The sketches have a length at which the FFT is fast. Buckets from `size` on wrap around to the first.
    """
    length, (n_rows, _), dtype = modes[0][0].length, modes[0][1].shape, modes[0][1].dtype
    per_row = sum(len(each.buckets) * length + rows.size // max(n_rows, 1) for each, rows in modes)
    most = max(1, min(n_rows, _FEWEST_ROWS * (1 + _BLOCK // (_FEWEST_ROWS * per_row))))
    routes = [each.spectra(rows, most) for each, rows in modes]
    result = np.empty((n_rows, size), dtype)
    for block in blocks(n_rows, most):
        # The last spectrum is contiguous, and so the best to multiply into.
        product = reduce(imul, [spectrum for route in routes for spectrum in route(block)][::-1])
        sketch = fft.irfft(product, length)
        sketch[:, : length - size] += sketch[:, size:]
        result[block] = sketch[:, :size]
        if not np.isfinite(result[block]).all():
            raise FloatingPointError("The sketch overflowed.")
    return result
