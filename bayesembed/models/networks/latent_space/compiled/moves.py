"""What the sweep's Metropolis moves share.

A move changes `state` in place, and `keep` then accepts or undoes it lane by lane. Between moves, `saved` equals
`state`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Generator
from bayesembed.inference.tempering import Ladder
from bayesembed.models.networks.latent_space.compiled.replicas import State
from bayesembed.numerics.compiling import borrowing, inline
from bayesembed.numerics.lanes import Lanes, if_positive, load, log, store, uniform

WALK_ACCEPTANCE = 0.3  # what suits a random walk


class Replicas(NamedTuple):
    state: State
    saved: State
    ladder: Ladder
    lowest_power: float
    precisions: NDArray[np.float32]  # of each column of each node's row, given all else
    node_steps: NDArray[np.float32]  # proposal sizes, by move and lane
    group_steps: NDArray[np.float32]
    scalar_steps: NDArray[np.float32]


@inline
def jitter(rng: Generator) -> Lanes:
    return 2 * uniform(rng) - 1


@inline
def stride(rng: Generator) -> Lanes:
    """A step of about 1 either way. In one dimension, leaving out the tiny steps makes a random walk quicker."""
    step = jitter(rng)
    return step + if_positive(step, 0.5, -0.5)


@inline
def decide(log_ratio: Lanes, rng: Generator) -> Lanes:
    """1 in the lanes that accept, and 0 in the others."""
    return if_positive(log_ratio - log(uniform(rng)), 1, 0)


@borrowing
def keep(replicas: Replicas, start: int, stop: int, accepted: Lanes) -> None:
    for row in range(start, stop):
        kept = if_positive(accepted, load(replicas.state, (row,)), load(replicas.saved, (row,)))
        store(replicas.state, (row,), kept)
        store(replicas.saved, (row,), kept)


@borrowing
def tune(steps: NDArray[np.float32], move: int, surplus: Lanes, gain: float) -> None:
    """`surplus` is by how much the acceptance exceeds its target."""
    store(steps, (move,), load(steps, (move,)) * (1 + gain * surplus))
