"""Simulated ties, exactly, and in a large network without a visit to every pair.

A pair is tied if its clock, a standard exponential number, is below the softplus of its log odds. That is less than
the odds, so a search for clocks below the odds finds every tie.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.network import Network
from bayesembed.inference.engine import Generator
from bayesembed.models.networks.latent_space.affinity import Affinity
from bayesembed.models.networks.latent_space.search.ceiling import Ceiling
from bayesembed.models.networks.latent_space.search.sieve import sift, tabled
from bayesembed.models.networks.latent_space.search.tree import NOT_FINITE, Cut
from bayesembed.models.networks.queries import Pairs, PairSet
from bayesembed.numerics.arrays import Floats

_FEW_PAIRS = 2**17  # which are sooner visited than a tree is built


def draw_ties(affinity: Affinity, network: Network, rng: Generator) -> Pairs:
    """Sorted ties among the network's nodes, under a stack of one draw. Some may fall on missing pairs."""
    is_small = network.n_observed + len(network.missing) <= _FEW_PAIRS
    return (visit_every_pair if is_small else search_for_ties)(affinity, network, rng)


def visit_every_pair(affinity: Affinity, network: Network, rng: Generator) -> Pairs:
    def toss(pairs: Pairs, returned: Floats) -> NDArray[np.bool_]:
        if np.isnan((chances := affinity.chances(pairs, returned)[0]).sum()):
            raise ValueError(NOT_FINITE)
        return rng.random(len(pairs)) < chances

    pairs = _unordered_pairs(network.n_nodes, network.n_sources)
    upwards = toss(pairs, np.full(len(pairs), np.nan))
    if not network.directed:
        return pairs.take(upwards.nonzero()[0], axis=0)
    return PairSet(network, pairs[upwards], pairs[toss(pairs[:, ::-1], upwards.astype(float)), ::-1])[:]


@lru_cache(1)
def _unordered_pairs(n: int, n_sources: int) -> Pairs:
    possible = np.ones((n_sources, n - n_sources), bool) if n_sources else ~np.tri(n, dtype=bool)
    return np.column_stack(possible.nonzero()) + np.array([0, n_sources])


def search_for_ties(affinity: Affinity, network: Network, rng: Generator) -> Pairs:
    def toss(log_odds: Callable[[Pairs], Floats], ceiling: Ceiling, listed: Pairs, ordered: bool) -> Pairs:
        batches = sift(ceiling, PairSet(network, listed), network.n_sources, ordered, Cut(), rng)
        with np.errstate(over="ignore"):
            tied = [pairs.compress(np.expm1(clocks) < np.exp(log_odds(pairs)), axis=0) for pairs, clocks in batches]
        return np.concatenate(tied)

    ceiling, listed = Ceiling.of(affinity), tabled(affinity.covariates, network)
    if affinity.reciprocity is None:
        return PairSet(network, toss(lambda pairs: affinity(pairs)[0], ceiling, listed, network.directed))[:]
    reciprocity = float(affinity.reciprocity[0])

    # Two nodes are tied both ways; or failing that, upwards from the lower node; or failing that, downwards.
    def both_ways(pairs: Pairs) -> Floats:
        there, back = affinity(pairs)[0], affinity(pairs[:, ::-1])[0]
        return there + back + reciprocity - np.logaddexp(np.logaddexp(0, there), back)

    def one_way(pairs: Pairs) -> Floats:
        log_odds, upwards = affinity(pairs)[0], pairs[:, 0] < pairs[:, 1]
        log_odds[upwards] -= np.logaddexp(0, affinity(pairs[upwards, ::-1])[0])
        return log_odds

    mutual = toss(both_ways, ceiling.mutual(reciprocity), np.sort(listed), ordered=False)
    single = PairSet(network, toss(one_way, ceiling, listed, ordered=True))[:]
    upwards = single[single[:, 0] < single[:, 1]]
    single = single[PairSet(network, upwards[:, ::-1]).lacks(single)]
    return PairSet(network, mutual, mutual[:, ::-1], single)[:]
