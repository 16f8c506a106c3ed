"""From draws of the unknowns to the affinities of pairs of nodes, and their log odds of a tie."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Arrays
from bayesembed.models.networks.covariates import Covariates
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import kernel


@dataclass(frozen=True)
class Affinity:
    """Every array has the draw as its first axis, and so has every result.

    The ties y of i to j and y' of j to i have a probability in proportion to
    `exp(y * affinity(i, j) + y' * affinity(j, i) + y * y' * reciprocity)`.
    """

    intercept: Floats
    position: Singles  # draw, node, axis
    sender: Singles  # draw, node
    receiver: Singles
    coefficient: Floats  # draw, column
    reciprocity: Floats | None
    covariates: Covariates
    inner: bool  # whether positions add their inner product, or else subtract their distance

    @classmethod
    def of_draws(cls, draws: Arrays, covariates: Covariates, inner: bool) -> "Affinity":
        position = draws["position"]
        popularity = draws.get("popularity", np.broadcast_to(np.float32(0), position.shape[:2]))
        effects = draws.get("sender", popularity), draws.get("receiver", popularity)
        coefficient = draws.get("coefficient", np.empty((len(position), 0)))
        return cls(draws["intercept"], position, *effects, coefficient, draws.get("reciprocity"), covariates, inner)

    def __call__(self, pairs: NDArray[np.int64]) -> Floats:
        """By draw and pair. A bipartite network's pairs have the first mode first."""
        pairs = np.ascontiguousarray(pairs)
        values = _affinities(self.intercept, self.position, self.sender, self.receiver, pairs, self.inner)
        if self.covariates:
            values += self.coefficient @ self.covariates.of_pairs(pairs).T
        return values

    def log_odds(self, pairs: NDArray[np.int64], returned: Floats) -> Floats:
        """Of a tie, given whether the opposite tie is there (1), is not (0), or is not known (NaN)."""
        values = self(pairs)
        if self.reciprocity is None:
            return values
        bond, unknown = self.reciprocity[:, None], np.isnan(returned)
        back = self(pairs[unknown, ::-1])
        values[:, returned == 1] += bond
        values[:, unknown] += np.logaddexp(0, back + bond) - np.logaddexp(0, back)
        return values


@kernel
def _affinities(
    intercept: Floats, position: Singles, sender: Singles, receiver: Singles, pairs: NDArray[np.int64], inner: bool
) -> Floats:
    values = np.empty((len(intercept), len(pairs)))
    for draw in range(len(intercept)):
        for row in range(len(pairs)):
            i, j, summed = pairs[row, 0], pairs[row, 1], 0.0
            for axis in range(position.shape[2]):
                here, there = np.float64(position[draw, i, axis]), position[draw, j, axis]
                summed += here * there if inner else (here - there) ** 2
            # The effects are added first, so that an undirected pair scores exactly alike both ways.
            effects = np.float64(sender[draw, i]) + receiver[draw, j]
            values[draw, row] = intercept[draw] + effects + (summed if inner else -np.sqrt(summed))
    return values
