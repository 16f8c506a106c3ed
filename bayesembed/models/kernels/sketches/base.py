"""What the estimators share: checks of their settings and of their input."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_array, validate_data

from bayesembed.data.errors import DataError, require_count
from bayesembed.data.wording import listed
from bayesembed.numerics.sketches import CountSketches, Rows, draw_power, outer_sketch

_FLOATS = (np.float64, np.float32)


class SketchEstimator(BaseEstimator):
    """Takes dense or sparse rows."""

    random_state: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _read(self, X: Any, *, reset: bool, fewest: int = 1) -> Rows:
        """X as floats, dense or CSR. With `reset` its columns are noted, and otherwise checked."""
        if not reset and not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit` first.")
        # scikit-learn's own checks take longer than the sketch of a small array.
        if _is_clean(X, fewest) and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        try:
            return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=_FLOATS, ensure_min_samples=fewest)
        except ValueError as error:
            raise DataError(str(error)) from None

    def _read_second(self, y: Any, X: Rows, remedy: str, *, reset: bool) -> Rows:
        """A second input. Its columns are noted or checked, as those of X are."""
        rows, names = read_partner(y, X, remedy), list(getattr(y, "columns", []))
        if reset:
            self.n_y_features_in_, self.y_names_in_ = rows.shape[1], names
        if rows.shape[1] != self.n_y_features_in_:
            raise DataError(f"y has {rows.shape[1]:,} columns, but had {self.n_y_features_in_:,} in `fit`.")
        if names and self.y_names_in_ and names != self.y_names_in_:
            raise DataError(
                f"y has the columns {listed(names, 20)}. Give those of `fit`, in the same order: "
                f"{listed(self.y_names_in_, 20)}."
            )
        return rows

    def _rng(self) -> np.random.Generator:
        try:
            return np.random.default_rng(self.random_state)
        except (TypeError, ValueError):
            wanted = "a whole number of at least 0, a NumPy generator or None"
            raise DataError(f"`random_state` must be {wanted}, not {self.random_state!r}.") from None


class SketchTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SketchEstimator):
    """Names its features after its class."""


def _is_clean(X: Any, fewest: int) -> bool:
    values = X.data if sparse.issparse(X) and X.format == "csr" else X
    is_matrix = type(values) is np.ndarray and X.ndim == 2 and X.shape[0] >= fewest and X.shape[1] > 0
    return is_matrix and values.dtype in _FLOATS and _is_finite(values)


def _is_finite(values: np.ndarray) -> bool:
    return bool(np.isfinite(values.min(initial=0)) and np.isfinite(values.max(initial=0)))


def read_partner(y: Any, X: Rows, remedy: str, accept_sparse: str | bool = "csr") -> Rows:
    """A second input with a row for each of X's. A vector is one column."""
    if y is None:
        raise DataError(f"This estimator requires y to be passed, but the target y is None. {remedy}")
    try:
        rows = check_array(y, accept_sparse=accept_sparse, dtype=_FLOATS, ensure_2d=False, input_name="y")
    except ValueError as error:
        raise DataError(str(error)) from None
    if rows.shape[0] != X.shape[0]:
        raise DataError(f"X has {X.shape[0]:,} rows and y has {rows.shape[0]:,}. {remedy}")
    return rows.reshape(-1, 1) if rows.ndim == 1 else rows


def draw_polynomial(kernel: Any, width: int, size: int, rng: np.random.Generator) -> list[CountSketches]:
    """Sketches for the polynomial kernel with the `degree`, `gamma` and `coef0` of an estimator."""
    require_count("degree", kernel.degree)
    for name in ("gamma", "coef0"):
        if not isinstance(value := getattr(kernel, name), Real) or not 0 <= float(value) < np.inf:
            raise DataError(f"`{name}` must be a finite number of at least 0, not {value!r}.")
    return draw_power(kernel.degree, width, size, rng, float(kernel.gamma), float(kernel.coef0))


def sketched(sketches: list[CountSketches], inputs: list[Rows], size: int) -> np.ndarray:
    """The sketch of the outer product of one input for each of `sketches`, or of the outer power of a single input."""
    with refusing_overflow(inputs[0].dtype):
        return outer_sketch(list(zip(sketches, cycle(inputs))), size)


@contextmanager
def refusing_overflow(dtype: np.dtype) -> Iterator[None]:
    try:
        with np.errstate(over="raise"):
            yield
    except FloatingPointError:
        raise DataError(f"Products of the columns overflow {dtype}. Scale the data down, or lower `gamma`.") from None
