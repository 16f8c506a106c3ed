"""Regression and canonical correlation on k-Space features."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from bayesembed.data.errors import DataError, require_count
from bayesembed.models.kernels.sketches.base import SketchEstimator, SketchTransformer, read_partner
from bayesembed.models.kernels.sketches.k_space import KSpace
from bayesembed.numerics import subspaces
from bayesembed.numerics.sketches import Rows

_MOST_CHOSEN = 256
_ROWS_PER_COMPONENT, _USUAL_RANK = 20, 100


@dataclass(eq=False, repr=False, kw_only=True)
class _OnKSpace(SketchEstimator):
    """The settings that are passed on to `KSpace`."""

    degree: int = 2
    gamma: float = 1.0
    coef0: float = 1.0
    sketch_size: int | None = None
    random_state: Any = 0

    def _space(self, count: int, rng: np.random.Generator) -> KSpace:
        shared = {name: getattr(self, name) for name in ("degree", "gamma", "coef0", "sketch_size")}
        space = KSpace(count, center=True, whiten=True, random_state=int(rng.integers(2**63)), **shared)
        return space.set_output(transform="default")


@dataclass(eq=False, repr=False)
class KernelPCR(MultiOutputMixin, RegressorMixin, _OnKSpace):
    """Least squares on the leading principal components of the kernel `(gamma * x @ y + coef0) ** degree`.

    Args:
        n_components: fewer regularise more. By default generalised cross-validation chooses up to 256.
        sketch_size, random_state: as in `KSpace`.
    """

    n_components: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        rows = self._read(X, reset=True, fewest=2)
        targets = read_partner(y, rows, "Give a target for each row.", accept_sparse=False).astype(np.float64)
        count = min(_MOST_CHOSEN, self.sketch_size or _MOST_CHOSEN) if self.n_components is None else self.n_components
        self.space_ = self._space(count, self._rng()).fit(rows)
        scores, means = _centred_scores(self.space_, rows)
        weights = subspaces.principal_regression(scores, targets - targets.mean(axis=0), self.n_components is None)
        self.n_components_ = len(weights)
        intercept = targets.mean(axis=0) - means[: len(weights)] @ weights
        self.coef_, self.intercept_ = (
            (weights[:, 0], intercept[0]) if np.asarray(y).ndim == 1 else (weights.T, intercept)
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        rows = self._read(X, reset=False)
        return _scores(self.space_, rows)[:, : self.n_components_] @ self.coef_.T + self.intercept_


@dataclass(eq=False, repr=False)
class KernelCCA(SketchTransformer, _OnKSpace):
    """The most correlated pairs of polynomials of two views, X and y, of the same rows.

    Args:
        n_components: the number of pairs.
        rank: each view's kernel principal components. Fewer regularise more. By default one for 20 rows, up to 100.
        degree, gamma, coef0, sketch_size, random_state: as in `KSpace`, for both views.
    """

    n_components: int = 2
    _: KW_ONLY
    rank: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        require_count("n_components", self.n_components)
        views, rng = self._views(self._read(X, reset=True, fewest=2), y, reset=True), self._rng()
        usual = max(self.n_components, min(_USUAL_RANK, views[0].shape[0] // _ROWS_PER_COMPONENT))
        rank = usual if self.rank is None else self.rank
        require_count("rank", rank, least=self.n_components)
        self.spaces_ = [self._space(rank, rng).fit(rows) for rows in views]
        for name, space in zip("Xy", self.spaces_, strict=True):
            if not space.rank_:
                raise DataError(f"The rows of {name} are all alike under this kernel, so they correlate with nothing.")
        scores, self.means_ = zip(*map(_centred_scores, self.spaces_, views), strict=True)
        correlations, *weights = subspaces.canonical_pairs(*scores)
        count = self._n_features_out = self.n_components
        spare = (0, max(count - len(correlations), 0))  # pairs past the rank of a view are zero
        self.correlations_ = np.pad(correlations[:count], spare)
        self.weights_ = [np.pad(each[:, :count], ((0, 0), spare)) for each in weights]
        return self

    def transform(self, X: Any, y: Any = None) -> Any:
        """The canonical variates of X, or with y those of both views."""
        rows = self._read(X, reset=False)
        if y is None:
            return self._variates(0, rows)
        return tuple(map(self._variates, (0, 1), self._views(rows, y, reset=False)))

    def _views(self, rows: Rows, y: Any, reset: bool) -> tuple[Rows, Rows]:
        return rows, self._read_second(y, rows, "Give the second view as y, with a row for each row of X.", reset=reset)

    def _variates(self, view: int, rows: Rows) -> np.ndarray:
        return ((_scores(self.spaces_[view], rows) - self.means_[view]) @ self.weights_[view]).astype(rows.dtype)


def _scores(space: KSpace, rows: Rows) -> np.ndarray:
    return space.transform(rows.astype(np.float64, copy=False))[:, : space.rank_]


def _centred_scores(space: KSpace, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The space may have been centred on a subsample."""
    scores = _scores(space, rows)
    means = scores.mean(axis=0)
    scores -= means
    return scores, means
