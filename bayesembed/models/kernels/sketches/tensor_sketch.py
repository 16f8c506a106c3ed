"""Random features for products of columns. They depend on the data's width alone."""

from typing import Any, Self

import numpy as np

from bayesembed.data.errors import DataError, require_count
from bayesembed.models.kernels.sketches.base import SketchTransformer, draw_polynomial, sketched
from bayesembed.numerics.sketches import Rows, draw_sketches


class TensorSketch(SketchTransformer):
    """Features whose inner products estimate the kernel `(gamma * x @ y + coef0) ** degree` without bias.

    Args:
        n_components: the number of features. The variance of the estimate falls in proportion.
        random_state: a seed, a NumPy generator, or None for other features at each fit.
    """

    def __init__(
        self, n_components: int = 100, *, degree: int = 2, gamma: float = 1.0, coef0: float = 0.0, random_state: Any = 0
    ) -> None:
        self.n_components, self.random_state = n_components, random_state
        self.degree, self.gamma, self.coef0 = degree, gamma, coef0

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(X)
        return self

    def transform(self, X: Any) -> np.ndarray:
        rows = self._read(X, reset=False)
        return sketched(self.sketches_, [rows], self._n_features_out)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        rows = self._fit(X)
        return sketched(self.sketches_, [rows], self._n_features_out)

    def _fit(self, X: Any) -> Rows:
        require_count("n_components", self.n_components)
        rows = self._read(X, reset=True)
        self._n_features_out = int(self.n_components)
        self.sketches_ = draw_polynomial(self, rows.shape[1], self._n_features_out, self._rng())
        return rows


class CompactBilinear(SketchTransformer):
    """Compact bilinear pooling (Fukui et al., 2016): a sketch of the outer product of two inputs, row by row.

    Inner products of the features estimate `(x1 @ x2) * (y1 @ y2)` without bias.

    Args:
        n_components: the number of features.
        split: for pipelines, where `y` holds labels. X holds both inputs, and the second starts at this column.
        random_state: a seed, a NumPy generator, or None for other features at each fit.
    """

    def __init__(self, n_components: int = 100, *, split: int | None = None, random_state: Any = 0) -> None:
        self.n_components, self.split, self.random_state = n_components, split, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        require_count("n_components", self.n_components)
        inputs, rng = self._inputs(X, y, reset=True), self._rng()
        self._n_features_out = int(self.n_components)
        self.sketches_ = [draw_sketches(1, rows.shape[1], self._n_features_out, rng) for rows in inputs]
        return self

    def transform(self, X: Any, y: Any = None) -> np.ndarray:
        first, second = self._inputs(X, y, reset=False)
        dtype = np.result_type(first.dtype, second.dtype)
        inputs = [rows.astype(dtype, copy=False) for rows in (first, second)]
        return sketched(self.sketches_, inputs, self._n_features_out)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X, y).transform(X, y)

    def _inputs(self, X: Any, y: Any, reset: bool) -> tuple[Rows, Rows]:
        rows = self._read(X, reset=reset)
        if self.split is None:
            remedy = "Give the second input as a matrix y. In a pipeline, join the two inputs in X and set `split`."
            second = self._read_second(y, rows, remedy, reset=reset)
            if second.shape[1] == 1 and np.ndim(y) == 1:
                raise DataError(f"y is a vector, as labels are. {remedy}")
            return rows, second
        require_count("split", self.split)
        if self.split >= rows.shape[1]:
            raise DataError(f"X has {rows.shape[1]} feature(s), so `split={self.split}` leaves no second input.")
        return rows[:, : self.split], rows[:, self.split :]
