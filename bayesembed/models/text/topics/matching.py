"""Topics carry no labels of their own, so those of every draw are matched to a consensus."""

import numpy as np
from numpy.typing import NDArray

from bayesembed.deferred import optimize

_VOTERS = 40  # draws that shape the consensus
_ROUNDS = 3


def match_topics(chances: NDArray[np.floating]) -> NDArray[np.intp]:
    """For each draw, which of its topics stands for each topic of the consensus. Axes are draw, topic and word."""

    def match(draw: int, consensus: NDArray[np.floating]) -> NDArray[np.intp]:
        return optimize.linear_sum_assignment(consensus @ np.sqrt(chances[draw]).T, maximize=True)[1]

    voters = np.unique(np.linspace(0, len(chances) - 1, _VOTERS).astype(int))
    consensus = np.sqrt(chances[-1])
    for _ in range(_ROUNDS):
        consensus = np.sum([np.sqrt(chances[draw, match(draw, consensus)]) for draw in voters], axis=0)
    return np.array([match(draw, consensus) for draw in range(len(chances))])


def stability(chances: NDArray[np.floating]) -> NDArray[np.float64]:
    """The probability mass that two chains' versions of a matched topic share, averaged over the pairs of chains.

    Axes are chain, draw, topic and word. A lone chain's halves are compared.
    """
    parts = chances if len(chances) > 1 else np.array_split(chances[0], min(2, chances.shape[1]))
    means = [part.mean(axis=0, dtype=float) for part in parts]
    overlaps = [np.minimum(mean, other).sum(axis=1) for index, mean in enumerate(means) for other in means[:index]]
    return np.mean(overlaps, axis=0) if overlaps else np.full(chances.shape[2], np.nan)
