"""From draws of the unknowns to the affinities of pairs of nodes, and their log odds of a tie."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Arrays
from bayesembed.models.networks.covariates import Covariates
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import kernel
from bayesembed.numerics.logistic import logistic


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
        popularity = (
            draws["popularity"] if "popularity" in draws else np.broadcast_to(np.float32(0), position.shape[:2])
        )
        effects = draws.get("sender", popularity), draws.get("receiver", popularity)
        coefficient = draws.get("coefficient", np.empty((len(position), 0)))
        return cls(draws["intercept"], position, *effects, coefficient, draws.get("reciprocity"), covariates, inner)

    def __call__(self, pairs: NDArray[np.int64]) -> Floats:
        """By draw and pair. A bipartite network's pairs have the first mode first."""
        sources, targets = (np.array(ends, np.uint32) for ends in pairs.T)
        columns = np.ascontiguousarray(self.covariates.of_pairs(pairs).T)
        values = np.empty((len(self.intercept), len(pairs)))
        shared = np.column_stack([self.intercept, self.coefficient]).astype(float, order="C")
        _affinities(shared, self.position, self.sender, self.receiver, self.inner, sources, targets, columns, values)
        return values

    def __getitem__(self, draw: int) -> "Affinity":
        """A stack of that one draw."""
        stacks = {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        return replace(self, **{name: x[draw][None] for name, x in stacks.items()})  # type: ignore[arg-type]

    def log_odds(self, pairs: NDArray[np.int64], returned: Floats) -> Floats:
        """Of a tie, given whether the opposite tie is there (1), is not (0), or is not known (NaN)."""
        values = self(pairs)
        if self.reciprocity is None:
            return values
        back, bond = self._chances_back(pairs, returned), np.exp(self.reciprocity)[:, None]
        return values + np.log(1 - back + back * bond)

    def chances(self, pairs: NDArray[np.int64], returned: Floats) -> Floats:
        """The probabilities that go with `log_odds`, found with no logarithm."""
        chances = logistic(self(pairs))
        if self.reciprocity is not None:
            _reciprocate(chances, self._chances_back(pairs, returned), np.exp(self.reciprocity, dtype=float))
        return chances

    def _chances_back(self, pairs: NDArray[np.int64], returned: Floats) -> Floats:
        """Of the opposite tie, were this one absent."""
        back, is_known = logistic(self(pairs[:, ::-1])), ~np.isnan(returned)
        back[:, is_known] = returned[is_known]
        return back


@kernel
def _reciprocate(chances: Floats, back: Floats, bonds: Floats) -> None:
    """An opposite tie multiplies the odds by the bond."""
    for draw in range(len(bonds)):
        own, opposite, bond = chances[draw], back[draw], bonds[draw]
        for row in range(len(own)):
            raised = own[row] * (1 - opposite[row] + opposite[row] * bond)
            own[row] = raised / (raised + (1 - own[row]))


@kernel
def _affinities(
    shared: Floats,
    position: Singles,
    sender: Singles,
    receiver: Singles,
    inner: bool,
    sources: NDArray[np.uint32],
    targets: NDArray[np.uint32],
    columns: Floats,
    values: Floats,
) -> None:
    """`shared` holds the intercept and the coefficients. Unsigned positions spare a check for negative ones."""
    dim, effects = position.shape[2], np.empty(len(sources))
    for draw in range(len(shared)):
        intercept = shared[draw, 0]
        for row in range(len(sources)):
            i, j, summed = sources[row], targets[row], 0.0
            if dim == 2 and not inner:
                summed = (np.float64(position[draw, i, 0]) - position[draw, j, 0]) ** 2
                summed += (np.float64(position[draw, i, 1]) - position[draw, j, 1]) ** 2
            else:
                for axis in range(dim):
                    here, there = np.float64(position[draw, i, axis]), position[draw, j, axis]
                    summed += here * there if inner else (here - there) ** 2
            # The effects are added first, so that an undirected pair scores exactly alike both ways.
            values[draw, row], effects[row] = summed, np.float64(sender[draw, i]) + receiver[draw, j]
        for row in range(len(sources)):  # apart from the look-ups, the roots become vector instructions
            summed = values[draw, row]
            values[draw, row] = intercept + effects[row] + (summed if inner else -np.sqrt(summed))
        for column in range(len(columns)):
            coefficient = shared[draw, 1 + column]
            for row in range(len(sources)):
                values[draw, row] += coefficient * columns[column, row]
