"""What is worth checking in simulated pairs. Their bags are the real ones, so only the pairing can differ."""

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from bayesembed.data.bags import Bags
from bayesembed.data.pairs import Pairs
from bayesembed.deferred import stats
from bayesembed.models.kernels.cross_domain.groups import Ints, among_present, chosen_places
from bayesembed.models.kernels.cross_domain.space import Floats

_COMMON_WORDS = 50
_RANKS = {"1": 1, "2": 2, "3-5": 5, "6-20": 20, "21+": np.inf}  # and the last of each


def length_correlation(pairs: Pairs) -> float:
    """Of the ranks of partners' lengths."""
    source, target = (_standard(stats.rankdata(bags.lengths)[:, None]) for bags in (pairs.source, pairs.target))
    return float((source @ target.T).item())


def word_correlation(pairs: Pairs) -> float:
    """How well a common source word goes with the common target word that suits it best, on average."""
    return float((_presence(pairs.source) @ _presence(pairs.target).T).max(axis=1).mean())


def partner_ranks(cosines: Floats, groups: Ints, pairs: Pairs) -> pd.Series:
    """The shares of sources whose partner is the nearest target of their group, the second nearest, and so on."""
    own = np.take_along_axis(cosines, chosen_places(groups, pairs.partners)[..., None], axis=-1)
    ranks = 1 + (among_present(cosines, groups) > own).sum(axis=-1)[groups >= 0]
    bins = np.searchsorted(list(_RANKS.values()), ranks)
    return pd.Series(np.bincount(bins, minlength=len(_RANKS)) / len(ranks), index=list(_RANKS))


def _presence(bags: Bags) -> Floats:
    present = bags.counts > 0
    return _standard(present[:, np.argsort(-present.sum(axis=0), kind="stable")[:_COMMON_WORDS]].toarray())


def _standard(columns: Floats) -> Floats:
    return normalize((columns - columns.mean(axis=0)).T)
