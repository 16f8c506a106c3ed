"""Parallel tempering with one replica in each lane.

The first lane samples the posterior. Later lanes raise the likelihood to ever lower powers, so they cross between
modes more freely. Neighbours trade states in alternating even and odd pairs, which carries states up and down the
ladder in runs and not at random (Syed, Bouchard-Côté, Deligiannidis and Doucet, 2022).

A ladder is a stack of two rows: each lane's power, and the gap in log power at which it trades well with the lane
before. Lanes that are not needed to reach the lowest useful power sample the posterior too.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.compiling import inline
from bayesembed.numerics.lanes import WIDTH, Lanes, lane

POWERS, GAPS = 0, 1
_TARGET_ACCEPTANCE = 0.55
_WIDEST_GAP = 0.5

Ladder = NDArray[np.float32]


def initial_ladder(size: int, lowest: float) -> Ladder:
    """Gaps that would suit a Gaussian posterior of so many numbers."""
    ladder = np.full((2, WIDTH), min(size**-0.5, _WIDEST_GAP), np.float32)
    _place_rungs.py_func(ladder, lowest)
    return ladder


@inline
def _place_rungs(ladder: Ladder, lowest: float) -> None:
    depth = min(ladder[GAPS, 1:].sum(), -math.log(lowest))
    for rung in range(WIDTH - 1, 0, -1):
        ladder[POWERS, rung] = math.exp(-max(depth, 0.0))
        depth -= ladder[GAPS, rung]
    ladder[POWERS, 0] = 1


@inline
def exchange(
    replicas: NDArray[np.float32],
    ladder: Ladder,
    lowest: float,
    log_likelihood: Lanes,
    sweep: int,
    gain: float,
    rng: np.random.Generator,
) -> None:
    """Trade columns of `replicas` between neighbours.

    A gain above zero also moves the ladder towards even trading, down to the power `lowest` at most.
    """
    for hot in range(1 + sweep % 2, WIDTH, 2):
        cold = hot - 1
        lead = lane(log_likelihood, hot) - lane(log_likelihood, cold)
        acceptance = math.exp(min((ladder[POWERS, cold] - ladder[POWERS, hot]) * lead, 0.0))
        if rng.random() < acceptance:
            for row in range(len(replicas)):
                replicas[row, cold], replicas[row, hot] = replicas[row, hot], replicas[row, cold]
        if gain > 0 and ladder[POWERS, hot] < 1:
            ladder[GAPS, hot] = min(ladder[GAPS, hot] * math.exp(gain * (acceptance - _TARGET_ACCEPTANCE)), _WIDEST_GAP)
    if gain > 0:
        _place_rungs(ladder, lowest)


@inline
def count_untempered(ladder: Ladder) -> int:
    """The lanes that sample the posterior, which come first."""
    count = 1
    while count < WIDTH and ladder[POWERS, count] == 1:
        count += 1
    return count
