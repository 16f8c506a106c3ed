"""Sets of pairs that any model of a network is asked about, as positions of nodes."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.errors import DataError
from bayesembed.data.network import Network
from bayesembed.data.tables import table_of_tuples, with_columns

Pairs = NDArray[np.int64]

MONITORED = 300
MOST_PAIRS = 50_000_000


def _keys(network: Network, pairs: Pairs) -> NDArray[np.int64]:
    return pairs[:, 0] * network.n_nodes + pairs[:, 1]


def observed_pairs(network: Network) -> Pairs:
    """Every pair that is not missing, in the order of the network's own ties."""
    if network.n_observed > MOST_PAIRS:
        raise DataError(
            f"This network has {network.n_observed:,} pairs, and at most {MOST_PAIRS:,} can be listed. "
            "Give a table of the pairs that matter."
        )
    n = network.n_nodes
    observed = ~np.eye(n, dtype=bool) if network.directed else ~np.tri(n, dtype=bool)
    observed[tuple(network.missing.T)] = False
    return np.argwhere(observed)


def monitored_pairs(network: Network) -> Pairs:
    """A fixed sample that takes in as many nodes as it can. A quarter are ties, since few random pairs are."""
    rng, n = np.random.default_rng(0), network.n_nodes
    sources = np.resize(rng.permutation(n), MONITORED * 3 // 4)
    others = np.column_stack([sources, (sources + rng.integers(1, n, len(sources))) % n])
    pairs = np.concatenate([rng.permutation(network.pairs)[: MONITORED // 4], others])
    return np.unique(pairs if network.directed else np.sort(pairs), axis=0)


def strangers(network: Network, node: int, *, outgoing: bool) -> NDArray[np.bool_]:
    """Marks the other nodes to which (or from which) a node has no known tie."""
    unknown = np.arange(network.n_nodes) != node
    for near in (int(not outgoing),) if network.directed else (0, 1):
        unknown[network.pairs[network.pairs[:, near] == node, 1 - near]] = False
    return unknown


def _every_weight(network: Network) -> tuple[Pairs, NDArray[np.float64]]:
    pairs = observed_pairs(network)
    weights = np.zeros(len(pairs))
    weights[np.searchsorted(_keys(network, pairs), _keys(network, network.pairs))] = network.weights
    return pairs, weights


def with_zeros_as_ties(network: Network) -> Network:
    """The network with a tie at every observed pair. No tie can weigh zero, so those weigh the next number above."""
    pairs, weights = _every_weight(network)
    return network.with_ties(pairs, np.where(weights == 0, np.finfo(float).tiny, weights))


def weighed_pairs(fitted: Network, data: Any) -> tuple[pd.Index, Pairs, NDArray[np.float64]]:
    """Labels, pairs and weights of new data: the rows of a table, or every observed pair of a network."""
    if isinstance(data, list) and all(isinstance(row, tuple) for row in data):
        data = table_of_tuples(data)
    if isinstance(data, pd.DataFrame) and not data.index.equals(data.columns):
        return data.index, *_read_table(fitted, data)
    new = Network(data, directed=fitted.directed)
    pairs, weights = _every_weight(new)
    labels = pd.MultiIndex([new.nodes, new.nodes], pairs.T, names=["source", "target"])
    return labels, fitted.locate(new.nodes)[pairs], weights


def _read_table(fitted: Network, table: pd.DataFrame) -> tuple[Pairs, NDArray[np.float64]]:
    table = with_columns(table, ["source", "target", "weight"], "Give a weight of 0 where there is no tie.")
    weights = pd.to_numeric(table["weight"], errors="coerce").to_numpy(float, na_value=np.nan)
    if not np.isfinite(weights).all():
        raise DataError(f"The weight in row {table.index[~np.isfinite(weights)][0]!r} is not a finite number.")
    pairs = np.column_stack([fitted.locate(table["source"]), fitted.locate(table["target"])])
    if (loops := pairs[:, 0] == pairs[:, 1]).any():
        raise DataError(f"Row {table.index[loops][0]!r} pairs a node with itself, and self-loops are not modelled.")
    return pairs, weights
