"""Any model whose fit has `transform`, as a scikit-learn transformer."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from bayesembed.data.errors import DataError


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A step of a pipeline that fits `model` and gives its vectors. The fit itself is kept as `fit_`.

    Args:
        model: a model that maps rows to vectors, such as `ConvDic()`. A fit of one is used as it is.
        options: the arguments of the model's `fit`, such as `{"seed": 1}`.
    """

    def __init__(self, model: Any, options: Mapping[str, Any] | None = None) -> None:
        self.model, self.options = model, options

    def fit(self, X: Any, y: Any = None) -> Self:
        if hasattr(self.model, "transform"):
            self.fit_ = self.model
        elif hasattr(getattr(self.model, "result", None), "transform") and not isinstance(self.model, type):
            self.fit_ = self.model.fit(X, **{"progress": False, **(self.options or {})})
        else:
            raise DataError(f"Give a model whose fit has `transform`, such as `be.ConvDic()`, not {self.model!r}.")
        self._n_features_out = self.fit_.transform([]).shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(self.fit_.transform(X))

    def __sklearn_clone__(self) -> Self:
        """Models and fits never change, so a clone shares its own."""
        clone = type(self)(self.model, self.options)
        return clone.set_output(**getattr(self, "_sklearn_output_config", {}))
