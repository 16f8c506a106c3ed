"""What the words leave to chance.

A source picks each target with a softmax probability. That is the same as picking the best after adding Gumbel noise
to every logit. With that noise in each draw's score, the share of draws that a candidate wins is its predictive chance.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from bayesembed.deferred import optimize, stats

Prints = NDArray[np.uint64]

TRUE_LUCKS = 1000  # of which a simulated truth has one
_LOG_TEMPERATURES = -5, 10
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Luck:
    """Noise that is fixed by the two bags, so a pair scores the same in any table, and equal bags tie.

    Every pair has the same quantiles in another order. Their mean is 0, so they leave the mean score alone.
    """

    def __init__(self, n_draws: int) -> None:
        quantiles, rng = stats.gumbel_r.ppf((np.arange(n_draws) + 0.5) / n_draws), np.random.default_rng(0)
        self.order, self.values = rng.permutation(n_draws), np.tile(rng.permutation(quantiles - quantiles.mean()), 2)

    def of(self, sources: Prints, targets: Prints) -> NDArray[np.float64]:
        """The noise by draw and pair."""
        n_draws, mixed = len(self.order), (sources * _MIXER ^ targets) * _MIXER
        first, second = ((part % np.uint32(n_draws)).astype(np.intp) for part in (mixed >> 32, mixed >> 8))
        shifted = np.lib.stride_tricks.sliding_window_view(np.tile(self.order, 2), n_draws)
        return self.values[shifted[first] + second[:, None]].T


def unrevealed_error(scores: NDArray[Any], errors: NDArray[Any], candidates: NDArray[np.bool_]) -> float:
    """The standard deviation of that part of the scores' `errors` for which luck does not stand.

    The temperature learns of an error only where it changes a choice along the last axis. That misses what a source's
    best candidates share, and what lies far below them. So choices are made under the errors alone, and the variance
    of the luck that explains them is taken from that of the errors.
    """
    spread, variance = scores[candidates].var(), np.mean(errors[candidates] ** 2)
    if not variance:
        return 0.0
    # Cosines under other vectors have the same spread, which bounds how far they can stray.
    total = 2 * spread * (1 - np.sqrt(spread / (spread + variance)))
    has_choice = candidates.any(axis=-1)
    scores, errors = np.where(candidates, scores, -np.inf)[has_choice], errors[has_choice]
    chosen = np.column_stack([(scores + sign * errors).argmax(axis=-1) for sign in (1, -1)])

    def loss(log: float) -> float:
        return -np.take_along_axis(log_softmax(np.exp(log) * scores, axis=-1), chosen, axis=-1).sum()

    revealed = stats.gumbel_r.var(scale=np.exp(-optimize.minimize_scalar(loss, bounds=_LOG_TEMPERATURES).x))
    return float(np.sqrt(max(total - revealed, 0)))


def shared_noise(n_draws: int) -> NDArray[np.float64]:
    """A standard normal for each draw, with mean 0. All pairs share it, so it widens intervals and changes no rank."""
    return np.random.default_rng(1).permutation(stats.norm.ppf((np.arange(n_draws) + 0.5) / n_draws))
