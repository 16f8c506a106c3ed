"""What the words leave to chance.

A source picks each target with a softmax probability. That is the same as picking the best after adding Gumbel noise
to every logit. With that noise in each draw's score, the share of draws that a candidate wins is its predictive chance.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import gumbel_r

Prints = NDArray[np.uint64]

TRUE_LUCKS = 1000  # of which a simulated truth has one
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Luck:
    """Noise that is fixed by the two bags, so a pair scores the same in any table, and equal bags tie.

    Every pair has the same quantiles in another order. Their mean is 0, so they leave the mean score alone.
    """

    def __init__(self, n_draws: int) -> None:
        quantiles, rng = gumbel_r.ppf((np.arange(n_draws) + 0.5) / n_draws), np.random.default_rng(0)
        self.order, self.values = rng.permutation(n_draws), np.tile(rng.permutation(quantiles - quantiles.mean()), 2)

    def of(self, sources: Prints, targets: Prints) -> NDArray[np.float64]:
        """The noise by draw and pair."""
        n_draws, mixed = len(self.order), (sources * _MIXER ^ targets) * _MIXER
        first, second = ((part % np.uint32(n_draws)).astype(np.intp) for part in (mixed >> 32, mixed >> 8))
        shifted = np.lib.stride_tricks.sliding_window_view(np.tile(self.order, 2), n_draws)
        return self.values[shifted[first] + second[:, None]].T
