"""Kernel principal components from two sketches."""

from functools import partial
from typing import Any, Self

import numpy as np
from scipy.fft import next_fast_len

from bayesembed.data.errors import DataError, require_count
from bayesembed.models.kernels.sketches.base import SketchTransformer, draw_polynomial, refusing_overflow, sketched
from bayesembed.numerics import subspaces
from bayesembed.numerics.arrays import blocks
from bayesembed.numerics.sketches import CountSketches, Rows, exact_if_possible

LARGEST_SKETCH = 8192  # a fit holds a few square matrices of this side, of 0.5 GB each


class KSpace(SketchTransformer):
    """The leading principal components of the kernel `(gamma * x @ y + coef0) ** degree`, found from sketches.

    The features are principal scores, so their inner products approximate the kernel. Those past its rank are zero.

    Args:
        n_components: the number of features.
        center: whether to subtract the mean in the kernel's feature space, as kernel PCA does.
        whiten: whether to give each feature a mean square of one.
        sketch_size: the buckets of the sketch that rows pass through. More are slower and more exact.
        subsample: the most rows to fit on, drawn at random. None takes all.
        random_state: a seed, a NumPy generator, or None for other features at each fit.
    """

    def __init__(
        self,
        n_components: int = 100,
        *,
        degree: int = 2,
        gamma: float = 1.0,
        coef0: float = 0.0,
        center: bool = False,
        whiten: bool = False,
        sketch_size: int | None = None,
        subsample: int | None = 20_000,
        random_state: Any = 0,
    ) -> None:
        self.n_components, self.random_state = n_components, random_state
        self.degree, self.gamma, self.coef0 = degree, gamma, coef0
        self.center, self.whiten, self.sketch_size, self.subsample = center, whiten, sketch_size, subsample

    def fit(self, X: Any, y: Any = None) -> Self:
        size, rng = self._sketch_size(), self._rng()
        rows = self._read(X, reset=True)
        if self.subsample is not None:
            require_count("subsample", self.subsample)
            if rows.shape[0] > self.subsample:
                rows = rows[np.sort(rng.choice(rows.shape[0], self.subsample, replace=False))]
        sizes = size, min(2 * size, LARGEST_SKETCH)
        self.sketches_, second = (exact_if_possible(draw_polynomial(self, rows.shape[1], each, rng)) for each in sizes)
        sketchers = partial(_sketch, self.sketches_, rows), partial(_sketch, second, rows)
        with refusing_overflow(np.dtype(np.float64)):
            found = subspaces.k_space(*sketchers, rows.shape[0], self.n_components, bool(self.center))
        self.mean_, self.rank_, self._n_features_out = found.mean, len(found.spreads), self.n_components
        self.components_ = (found.directions / found.spreads if self.whiten else found.directions).T
        self.explained_variance_ = found.spreads**2
        return self

    def transform(self, X: Any) -> np.ndarray:
        rows = self._read(X, reset=False)
        features = np.zeros((rows.shape[0], self._n_features_out), rows.dtype)
        for block in blocks(len(features), subspaces.ROWS_AT_ONCE):
            features[block, : self.rank_] = (_sketch(self.sketches_, rows, block) - self.mean_) @ self.components_.T
        return features

    def _sketch_size(self) -> int:
        require_count("n_components", self.n_components)
        size = self.sketch_size
        if size is None:
            size = int(np.clip(4 * self.n_components, 1024, max(4096, 2 * self.n_components)))
        require_count("sketch_size", size, least=self.n_components)
        if size > LARGEST_SKETCH:
            raise DataError(
                f"k-Space takes a `sketch_size` of at most {LARGEST_SKETCH:,}, and by default twice `n_components` or "
                f"more, but here it is {size:,}. Ask for less, or use TensorSketch, which has no limit."
            )
        return next_fast_len(size, real=True)


def _sketch(sketches: list[CountSketches], rows: Rows, block: slice) -> np.ndarray:
    # Single precision would drown the smaller components.
    return sketched(sketches, [rows[block].astype(np.float64, copy=False)], sketches[0].length)
