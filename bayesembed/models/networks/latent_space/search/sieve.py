"""Searches over all pairs of a network, with those set apart that a tree would bound badly."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.network import Network
from bayesembed.inference.engine import Generator
from bayesembed.models.networks.covariates import Covariates
from bayesembed.models.networks.latent_space.search.ceiling import Ceiling
from bayesembed.models.networks.latent_space.search.tree import Cut, search
from bayesembed.models.networks.queries import Pairs
from bayesembed.numerics.arrays import Floats, blocks

_BATCH = 2**18


class PairSet:
    """Pairs of a network's nodes, sorted and without repeats."""

    def __init__(self, network: Network, *parts: Pairs) -> None:
        self._n = network.n_nodes
        keys = np.sort(np.concatenate([[self._n**2], *map(self._keys, parts)]))  # every search ends at the last key
        self._sorted = keys[np.diff(keys, prepend=-1) > 0]

    def __len__(self) -> int:
        return len(self._sorted) - 1

    def __getitem__(self, rows: slice | NDArray[np.integer]) -> Pairs:
        return np.column_stack(np.divmod(self._sorted[:-1][rows], self._n))

    def lacks(self, pairs: Pairs) -> NDArray[np.bool_]:
        keys = self._keys(pairs)
        return self._sorted[self._sorted.searchsorted(keys)] != keys

    def _keys(self, pairs: Pairs) -> NDArray[np.int64]:
        return pairs[:, 0].astype(np.int64) * self._n + pairs[:, 1]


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
