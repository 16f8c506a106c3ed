"""Searches over all pairs of a network, with those set apart that a tree would bound badly."""

from collections.abc import Iterator

import numpy as np

from bayesembed.data.network import Network
from bayesembed.inference.engine import Generator
from bayesembed.models.networks.covariates import Covariates
from bayesembed.models.networks.latent_space.search.ceiling import Ceiling
from bayesembed.models.networks.latent_space.search.tree import Cut, search
from bayesembed.models.networks.queries import Pairs, PairSet
from bayesembed.numerics.arrays import Floats, blocks

_BATCH = 2**18


def tabled(covariates: Covariates, network: Network) -> Pairs:
    """The possible ties that some table of pair attributes lists."""
    tables = {id(each.table): each.table for column in covariates.columns for each in column if each.table is not None}
    pairs = np.vstack([network.pairs[:0], *(np.column_stack(table.nonzero()) for table in tables.values())])
    source, target = pairs.T
    if network.bipartite:
        return pairs[(source < network.n_sources) & (target >= network.n_sources)]
    return pairs[source != target if network.directed else source < target]


def sift(
    ceiling: Ceiling, listed: PairSet, n_sources: int, ordered: bool, cut: Cut, rng: Generator
) -> Iterator[tuple[Pairs, Floats]]:
    """As `search`, but the `listed` pairs all come, whatever the ceiling says."""
    for rows in blocks(len(listed), _BATCH):
        yield listed[rows], rng.standard_exponential(rows.stop - rows.start)
    for pairs, clocks in search(ceiling, n_sources, ordered, cut, rng):
        kept = listed.lacks(pairs) if listed else slice(None)
        yield pairs[kept], clocks[kept]
