"""A sample as the atoms of its embedding."""

import numpy as np

from bayesembed.models.kernels.means.program import Atoms
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.mmd import group_means

_MOST_GROUPS, _UNSEEN = 300, 50


class Groups:
    """Random groups of a sample's rows, and then some unseen rows, which together weigh as a row or a few.

    Without those, the bands would shrink to nothing wherever the sample happens to have no row.
    """

    def __init__(self, points: Floats, first_atom: int, rng: np.random.Generator) -> None:
        n_rows, n_groups = len(points), min(len(points), _MOST_GROUPS)
        self.points, self.starts = rng.permutation(points), np.arange(n_groups) * n_rows // n_groups
        self.shares = np.diff(self.starts, append=n_rows) / n_rows
        self.own = slice(first_atom, first_atom + n_groups + _UNSEEN)
        self._steps = rng.standard_normal((_UNSEEN, points.shape[1])) / np.sqrt(points.shape[1])

    def atoms(self, unseen_rows: float) -> Atoms:
        n_rows, n_groups = len(self.points), len(self.shares)
        mass = np.r_[self.shares, np.full(_UNSEEN, unseen_rows * n_groups / n_rows**2 / _UNSEEN)]
        # The noise is estimated from these same groups. This precision gives the variance of Student's t.
        return Atoms(mass, np.pad(self.shares, (0, _UNSEEN)), np.full(len(mass), max(n_groups - 4, 0.5)))

    def embedding(self, weights: Floats, queries: Floats, scale: float, reach: float) -> Floats:
        """By draw and query. The weights are made to sum to one, as those of a distribution do."""
        unseen = np.resize(self.points, self._steps.shape) + reach * self._steps
        starts = np.r_[self.starts, len(self.points) + np.arange(_UNSEEN)]
        means = group_means(np.vstack([self.points, unseen]), starts, queries, scale).T
        empirical = self.shares @ means[:-_UNSEEN]
        return empirical + weights[:, self.own] @ (means - empirical)

    def errors(self, weights: Floats) -> Floats:
        """By draw and group: how far the weights of the embedding lie from the shares."""
        seen = weights[:, self.own][:, : len(self.shares)]
        return seen - seen.sum(axis=1, keepdims=True) * self.shares

    def spreads(self, gram: Floats) -> Floats:
        """Each group's squared distance from the true embedding, without bias. They are what inflates a square."""
        towards_mean = gram @ self.shares
        return (gram.diagonal() - 2 * towards_mean + self.shares @ towards_mean) * len(gram) / (len(gram) - 1)
