"""Sets of pairs that any model of a network is asked about, as positions of nodes."""

from collections.abc import Callable, Hashable, Mapping
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.errors import DataError
from bayesembed.data.foreign import as_pandas
from bayesembed.data.network import Network
from bayesembed.data.roles import across_modes
from bayesembed.data.sources import is_biadjacency
from bayesembed.data.tables import table_of_tuples, with_columns

Pairs = NDArray[np.int64]
T = TypeVar("T")

MONITORED = 300
MOST_PAIRS = 50_000_000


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

    def find(self, pairs: Pairs) -> NDArray[np.intp]:
        """The place of each pair in the set, or -1."""
        keys = self._keys(pairs)
        places = self._sorted.searchsorted(keys)
        return np.where(self._sorted[places] == keys, places, -1)

    def lacks(self, pairs: Pairs) -> NDArray[np.bool_]:
        return self.find(pairs) < 0

    def _keys(self, pairs: Pairs) -> NDArray[np.int64]:
        return pairs[:, 0].astype(np.int64) * self._n + pairs[:, 1]


def once_per_network(compute: Callable[[Network], T]) -> Callable[[Network], T]:
    """Let several callers share a result, for as long as its network lives."""
    results: WeakKeyDictionary[Network, T] = WeakKeyDictionary()

    @wraps(compute)
    def recall(network: Network) -> T:
        if network not in results:
            results[network] = compute(network)
        return results[network]

    return recall


@once_per_network
def _known(network: Network) -> tuple[PairSet, NDArray[np.float64]]:
    """The tied and the missing pairs, and their weights. One more, a zero, is that of any other pair."""
    known = PairSet(network, network.pairs, network.missing)
    weights = np.append(np.full(len(known), np.nan), 0)
    weights[known.find(network.pairs)] = network.weights
    return known, weights


def weights_at(network: Network, pairs: Pairs) -> NDArray[np.float64]:
    """0 without a tie, and NaN if missing. Undirected pairs have their lower node first."""
    known, weights = _known(network)
    return weights[known.find(pairs)]


def observed_pairs(network: Network) -> Pairs:
    """Every pair that could hold a tie and is not missing, in the order of the network's own ties."""
    if network.n_observed > MOST_PAIRS:
        raise DataError(
            f"This network has {network.n_observed:,} pairs, and at most {MOST_PAIRS:,} can be listed. "
            "Give a table of the pairs that matter."
        )
    n, corner = network.n_nodes, np.array([0, network.n_sources])
    if network.bipartite:
        observed = np.ones((network.n_sources, n - network.n_sources), dtype=bool)
    else:
        observed = ~np.eye(n, dtype=bool) if network.directed else ~np.tri(n, dtype=bool)
    observed[tuple((network.missing - corner).T)] = False
    pairs = np.argwhere(observed)
    pairs += corner
    return pairs


def random_pairs(network: Network, size: int, rng: np.random.Generator) -> Pairs:
    """Drawn evenly, and with replacement, from all pairs that could hold a tie."""
    n, sources = network.n_nodes, rng.integers(len(network.sources), size=size)
    if network.bipartite:
        return np.column_stack([sources, rng.integers(network.n_sources, n, size)])
    return np.column_stack([sources, (sources + rng.integers(1, n, size)) % n])


def monitored_pairs(network: Network) -> Pairs:
    """A fixed sample that takes in as many nodes as it can. A quarter are ties, since few random pairs are."""
    rng, n, size = np.random.default_rng(0), network.n_nodes, MONITORED * 3 // 4
    sources = np.resize(rng.permutation(len(network.sources)), size)
    if network.bipartite:
        targets = rng.permutation(np.resize(rng.permutation(np.arange(network.n_sources, n)), size))
    else:
        targets = (sources + rng.integers(1, n, size)) % n
    others = np.column_stack([sources, targets])
    pairs = np.concatenate([rng.permutation(network.pairs)[: MONITORED // 4], others])
    return np.unique(pairs if network.directed else np.sort(pairs), axis=0)


def _possible_partners(network: Network, node: int) -> NDArray[np.bool_]:
    others = np.arange(network.n_nodes)
    return (others < network.n_sources) != (node < network.n_sources) if network.bipartite else others != node


def strangers(network: Network, node: int, *, outgoing: bool) -> NDArray[np.bool_]:
    """Marks the other nodes to which (or from which) a node could have a tie, but has no known one."""
    unknown = _possible_partners(network, node)
    for near in (int(not outgoing),) if network.directed else (0, 1):
        unknown[network.pairs[network.pairs[:, near] == node, 1 - near]] = False
    return unknown


def candidates(network: Network, field: str, query: Mapping[str, Hashable], *, all_pairs: bool) -> pd.Index:
    """The ids to rank in `field`, given the other end. Known ties are left out unless `all_pairs`."""
    outgoing = field == "target"
    (node,) = network.locate(list(query.values()), "source" if outgoing else "target")
    chosen = _possible_partners(network, node) if all_pairs else strangers(network, node, outgoing=outgoing)
    # Plain ids stand for the mode of their field, so a query from that mode is answered with labels.
    if not network.bipartite or outgoing != (node < network.n_sources):
        return network.nodes[chosen]
    return network.targets[chosen[network.n_sources :]] if outgoing else network.sources[chosen[: network.n_sources]]


def _every_weight(network: Network) -> tuple[Pairs, NDArray[np.float64]]:
    pairs = observed_pairs(network)
    return pairs, weights_at(network, pairs)


def with_zeros_as_ties(network: Network) -> Network:
    """The network with a tie at every observed pair. No tie can weigh zero, so those weigh the next number above."""
    pairs, weights = _every_weight(network)
    return network.with_ties(pairs, np.where(weights == 0, np.finfo(float).tiny, weights))


def weighed_pairs(fitted: Network, data: Any) -> tuple[pd.Index, Pairs, NDArray[np.float64]]:
    """Labels, pairs and weights of new data: the rows of a table, or every observed pair of a network."""
    data = as_pandas(data)
    if isinstance(data, list) and all(isinstance(row, tuple) for row in data):
        data = table_of_tuples(data)
    if isinstance(data, pd.DataFrame):
        is_matrix = is_biadjacency(data) if fitted.bipartite else data.index.equals(data.columns)
        if not is_matrix:
            return data.index, *_read_table(fitted, data)
    if isinstance(data, Network) and data.bipartite and not fitted.bipartite:
        raise DataError("This network is bipartite, but the fitted one has one mode. Give a table of pairs instead.")
    new = Network(data, directed=fitted.directed, bipartite=fitted.bipartite)
    pairs, weights = _every_weight(new)
    codes = pairs[:, 0], pairs[:, 1] - new.n_sources
    labels = pd.MultiIndex([new.sources, new.targets], codes, names=["source", "target"])
    ends = fitted.locate(new.sources, "source")[codes[0]], fitted.locate(new.targets, "target")[codes[1]]
    return labels, across_modes(np.column_stack(ends), fitted.nodes, fitted.n_sources), weights


def _read_table(fitted: Network, table: pd.DataFrame) -> tuple[Pairs, NDArray[np.float64]]:
    table = with_columns(table, ["source", "target", "weight"], "Give a weight of 0 where there is no tie.")
    weights = pd.to_numeric(table["weight"], errors="coerce").to_numpy(float, na_value=np.nan)
    if not np.isfinite(weights).all():
        raise DataError(f"The weight in row {table.index[~np.isfinite(weights)][0]!r} is not a finite number.")
    pairs = fitted.locate_pairs(table["source"], table["target"])
    if (loops := pairs[:, 0] == pairs[:, 1]).any():
        raise DataError(f"Row {table.index[loops][0]!r} pairs a node with itself, and self-loops are not modelled.")
    return pairs, weights


def returned(network: Network, pairs: Pairs) -> NDArray[np.float64]:
    """For each pair of a directed network, whether the opposite tie is there (1), is not (0), or is missing (NaN)."""
    return np.abs(np.sign(weights_at(network, pairs[:, ::-1])))
