"""From draws of the unknowns to pairs of nodes: their affinities, and simulated ties."""

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Arrays, Generator
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import kernel
from bayesembed.numerics.lanes import WIDTH, exp, full, if_positive, lane, load, sqrt, total, uniform


def _effects(draws: Arrays) -> tuple[Singles, Singles]:
    """As senders and as receivers."""
    popularity = draws.get("popularity", np.broadcast_to(np.float32(0), draws["position"].shape[:2]))
    return draws.get("sender", popularity), draws.get("receiver", popularity)


def affinities(draws: Arrays, pairs: NDArray[np.int64]) -> NDArray[np.float64]:
    """The log odds of a tie, by draw and pair."""
    return _affinities(draws["intercept"], draws["position"], *_effects(draws), np.ascontiguousarray(pairs))


@kernel
def _affinities(
    intercept: NDArray[np.float64], position: Singles, sender: Singles, receiver: Singles, pairs: NDArray[np.int64]
) -> NDArray[np.float64]:
    values = np.empty((len(intercept), len(pairs)))
    for draw in range(len(intercept)):
        for row in range(len(pairs)):
            i, j, squared = pairs[row, 0], pairs[row, 1], 0.0
            for axis in range(position.shape[2]):
                squared += (np.float64(position[draw, i, axis]) - position[draw, j, axis]) ** 2
            # The effects are added first, so that an undirected pair scores exactly alike both ways.
            values[draw, row] = intercept[draw] + (np.float64(sender[draw, i]) + receiver[draw, j]) - np.sqrt(squared)
    return values


def draw_ties(draw: Arrays, directed: bool, rng: Generator) -> NDArray[np.int64]:
    """Toss every pair's coin, under a stack of one draw."""
    sender, receiver = _effects(draw)
    columns = np.pad(np.vstack([draw["position"][0].T, receiver]), ((0, 0), (0, WIDTH)))
    outgoing = (draw["intercept"][0] + sender[0]).astype(np.float32)
    return np.column_stack(np.divmod(_toss(np.ascontiguousarray(columns), outgoing, directed, rng), len(outgoing)))


@kernel
def _toss(columns: Singles, outgoing: Singles, directed: bool, rng: Generator) -> NDArray[np.int64]:
    n, dim, keys = len(outgoing), len(columns) - 1, []
    for i in range(n):
        for start in range(0 if directed else i + 1, n, WIDTH):
            squared = full(0)
            for axis in range(dim):
                gap = load(columns, (axis, start)) - columns[axis, i]
                squared += gap * gap
            odds_against = exp(sqrt(squared) - outgoing[i] - load(columns, (dim, start)))
            tied = if_positive(1 - uniform(rng) * (1 + odds_against), 1, 0)
            for k in range(WIDTH if total(tied) else 0):
                if lane(tied, k) and i != start + k < n:
                    keys.append(i * n + start + k)
    return np.array(keys)
