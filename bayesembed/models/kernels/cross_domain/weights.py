"""How much each word counts in its bag."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import xlogy

from bayesembed.data.bags import Bags
from bayesembed.numerics.kernels import row_blocks

WEIGHTINGS = ("equal", "rarity", "association")
SPARE = 16  # further words, which stand for any that were never seen
_ANCHORS = 2000  # the most widespread words of the other side, among which a word's association is sought
_BY_CHANCE = np.log(
    _ANCHORS
)  # the best of so many can be this strong by chance, and there a word keeps half its weight


@dataclass(frozen=True, eq=False)
class Weights:
    """The weights of one side's words, which are 0 for those that no fitted bag holds, and then of the spare words."""

    of_words: NDArray[np.float64]
    damped: bool  # whether repeats count by their logarithm

    @classmethod
    def learn(cls, bags: Bags, partners: Bags, weighting: str) -> Self:
        spread = _spread(bags)
        weights = np.ones(len(spread)) if weighting == "equal" else 1 + np.log((1 + len(bags)) / (1 + spread))
        if weighting == "association":
            weights /= 1 + (_BY_CHANCE / (1 + _association(bags, partners))) ** 2
        of_rarest = np.median(weights[spread == spread[spread > 0].min()])
        return cls(np.r_[weights * (spread > 0), np.full(SPARE, of_rarest)], weighting != "equal")

    def of(self, bags: Bags) -> sparse.csr_array:
        """Weigh the words of each bag. Unseen tokens become spare words, and so does a bag with no token at all."""
        is_known = self.of_words[:-SPARE] > 0
        unseen = np.where(bags.lengths + bags.unseen > 0, bags.unseen + bags.counts @ ~is_known, 1)
        used = np.ceil(unseen).clip(1, SPARE)[:, None]
        spare = sparse.csr_array((np.arange(SPARE) < used) * unseen[:, None] / used)
        counts = sparse.hstack([bags.counts, spare], format="csr")
        counts.data = (np.log1p(counts.data) if self.damped else counts.data) * self.of_words[counts.indices]
        counts.eliminate_zeros()
        return counts


def _spread(bags: Bags) -> NDArray[np.integer]:
    """The number of bags that hold each word."""
    return np.bincount(bags.counts.indices, minlength=len(bags.words))


def _association(bags: Bags, partners: Bags) -> NDArray[np.float64]:
    """For each word, the largest log likelihood ratio for its going with some word of the partners (Dunning, 1993)."""
    n, own_spread, other_spread = len(bags), _spread(bags), _spread(partners)
    anchors = np.argsort(-other_spread, kind="stable")[:_ANCHORS]
    own, other = (bags.counts > 0).T.tocsr().astype(np.int32), (partners.counts[:, anchors] > 0).astype(np.int32)
    x_log_x = xlogy(np.arange(n + 1), np.arange(n + 1))

    def entropy(*cells: NDArray[np.integer]) -> NDArray[np.float64]:
        return x_log_x[n] - sum(x_log_x[cell] for cell in cells)

    strongest = np.zeros(len(own_spread))
    for rows in row_blocks(len(own_spread), len(anchors)):
        together = (own[rows] @ other).tocoo()
        both, first, second = together.data, own_spread[rows][together.row], other_spread[anchors][together.col]
        ratio = entropy(first, n - first) + entropy(second, n - second)
        ratio -= entropy(both, first - both, second - both, n - first - second + both)
        np.maximum.at(strongest[rows], together.row, ratio * (both > first * second / n))
    return strongest
