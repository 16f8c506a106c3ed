"""Statistics that compare a network with networks simulated from its fit.

Transitivity and shared partners ignore direction, while geodesics follow it. Only the weight statistics look at
weights. Density and reciprocity leave missing pairs out; the others see no tie there, in data and replicates alike.
A bipartite network has no triangles, so four-cycles take their place, and each of its modes has its own degrees.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from bayesembed.data.network import Network
from bayesembed.models.networks.queries import once_per_network
from bayesembed.numerics.graphs import geodesic_counts, shared_partners

Statistic = Callable[[Network], float | dict[str, float]]
Tally = Callable[[Network], np.ndarray]  # entry k counts the nodes, ties or paths whose value is k

MAX_NODES_FOR_EXACT_GEODESICS = 1024
SAMPLED_SOURCES = 256
MAX_NODES_FOR_FULL_SAMPLE = 20_000  # beyond it a quarter of the sample, which one search takes together
MAX_EVEN_BINS = 10
MAX_TWO_PATHS_FOR_CYCLES = 5_000_000  # counting four-cycles takes time and memory for each


def default_statistics(network: Network) -> dict[str, Statistic]:
    """Choose the statistics that suit a network. Each gives a number, or shares in bins fixed from this network."""
    modes = {"degree": slice(None)}
    if network.bipartite:
        modes = {"source degree": slice(network.n_sources), "target degree": slice(network.n_sources, None)}
    statistics: dict[str, Statistic] = {"density": lambda other: _ratio(other.n_ties, other.n_observed)}
    for name, mode in modes.items():
        statistics[f"max {name}"] = partial(_summarise_degrees, np.ndarray.max, mode)
        statistics[f"{name} sd"] = partial(_summarise_degrees, _sd, mode)
    statistics["isolates"] = lambda other: float(other.n_nodes - np.count_nonzero(_degrees(other)))
    if not network.bipartite:
        statistics["transitivity"] = _transitivity
    elif min(_two_paths(network)) <= MAX_TWO_PATHS_FOR_CYCLES:
        statistics["four-cycle closure"] = _four_cycle_closure
    if network.directed:
        statistics["reciprocity"] = _reciprocity
    statistics["mean geodesic"] = _mean_geodesic
    if network.weighted:
        statistics["mean weight"] = partial(_summarise_weights, np.mean)
        statistics["weight sd"] = partial(_summarise_weights, np.std)
        statistics["max weight"] = partial(_summarise_weights, np.max)
    if (network.weights < 0).any():
        statistics["negative share"] = lambda other: _ratio((other.weights < 0).sum(), other.n_ties)

    for name, mode in modes.items():
        for prefix, end in ({"in-": 1, "out-": 0} if network.directed else {"": None}).items():
            statistics[prefix + name] = _distribution(partial(_degree_tally, end, mode), network)
    if not network.bipartite:
        statistics["shared partners"] = _distribution(lambda other: _triangles(other)[0], network)
    statistics["geodesic"] = partial(_geodesic_shares, _Bins(_choose_bins(_geodesics(network), lowest=1)))
    return statistics


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def _sd(values: np.ndarray) -> float:
    """`np.std` takes several times as long on the degrees of a small network."""
    offsets = values - values.sum() / len(values)
    return math.sqrt(np.einsum("i,i", offsets, offsets) / len(values))


def _summarise_weights(summary: Callable[[np.ndarray], float], network: Network) -> float:
    return float(summary(network.weights)) if network.n_ties else math.nan


@once_per_network
def _degrees_by_end(network: Network) -> np.ndarray:
    return np.array([np.bincount(nodes, minlength=network.n_nodes) for nodes in network.pairs.T])


@once_per_network
def _degrees(network: Network) -> np.ndarray:
    return _degrees_by_end(network).sum(axis=0)


def _summarise_degrees(summary: Callable[[np.ndarray], float], mode: slice, network: Network) -> float:
    return float(summary(_degrees(network)[mode]))


def _degree_tally(end: int | None, mode: slice, network: Network) -> np.ndarray:
    return np.bincount((_degrees(network) if end is None else _degrees_by_end(network)[end])[mode])


def _count_reversed(network: Network, pairs: np.ndarray) -> int:
    """Count the ties whose opposite direction is among `pairs`."""
    n = network.n_nodes
    keys = np.sort(np.concatenate([network.pairs @ (1, n), pairs @ (n, 1)]))
    return int(np.count_nonzero(keys[1:] == keys[:-1]))


def _reciprocity(network: Network) -> float:
    """The share of ties that are returned, among those whose return could have been seen."""
    hidden = _count_reversed(network, network.missing)
    return _ratio(_count_reversed(network, network.pairs), network.n_ties - hidden)


@once_per_network
def _triangles(network: Network) -> tuple[np.ndarray, int]:
    """Tally the edges by their number of shared partners, and count the two-paths."""
    edges = network.pairs
    if network.directed:
        keys = np.sort(np.minimum(*edges.T) * network.n_nodes + np.maximum(*edges.T))
        edges = np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], network.n_nodes))
    degrees = np.bincount(edges.ravel())
    return np.bincount(shared_partners(edges, network.n_nodes)), int(degrees @ (degrees - 1)) // 2


def _transitivity(network: Network) -> float:
    tally, two_paths = _triangles(network)
    return _ratio(tally @ np.arange(len(tally)), two_paths)


def _two_paths(network: Network) -> list[int]:
    """Count the two-paths whose middle is a source, and those whose middle is a target."""
    return [int(degrees @ (degrees - 1)) // 2 for degrees in np.split(_degrees(network), [network.n_sources])]


def _four_cycle_closure(network: Network) -> float:
    """The share of three-paths whose ends are tied: Robins and Alexander's clustering of a bipartite network."""
    middle = int(np.argmin(_two_paths(network)))  # either mode gives the same count, and this one gives it sooner
    ends = network.pairs[:, middle], network.pairs[:, 1 - middle]
    ties = sparse.csr_array((np.ones(network.n_ties, dtype=np.int64), ends), shape=(network.n_nodes,) * 2)
    shared = sparse.triu(ties.T @ ties, k=1).data
    onward = _degrees(network)[network.pairs] - 1
    return _ratio(2 * shared @ (shared - 1), onward[:, 0] @ onward[:, 1])


def _sources(n_nodes: int) -> np.ndarray:
    """Choose where paths start. The sample depends only on the size, so that replicates share it with the data."""
    if n_nodes <= MAX_NODES_FOR_EXACT_GEODESICS:
        return np.arange(n_nodes)
    size = SAMPLED_SOURCES if n_nodes <= MAX_NODES_FOR_FULL_SAMPLE else SAMPLED_SOURCES // 4
    return np.random.default_rng(0).choice(n_nodes, size, replace=False)


@once_per_network
def _geodesics(network: Network) -> np.ndarray:
    return geodesic_counts(network.pairs, network.n_nodes, _sources(network.n_nodes), network.directed)


def _mean_geodesic(network: Network) -> float:
    tally = _geodesics(network)
    return _ratio(tally @ np.arange(len(tally)), tally.sum())


class _Bins:
    def __init__(self, starts: list[int]) -> None:
        closed = [str(start) if stop == start + 1 else f"{start}-{stop - 1}" for start, stop in pairwise(starts)]
        self._starts, self._labels = np.array(starts), [*closed, f"{starts[-1]}+"]

    def counts(self, tally: np.ndarray) -> dict[str, int]:
        padded = np.zeros(max(len(tally), self._starts[-1] + 1), np.int64)
        padded[: len(tally)] = tally
        return dict(zip(self._labels, np.add.reduceat(padded, self._starts).tolist(), strict=True))


def _geodesic_shares(bins: _Bins, network: Network) -> dict[str, float]:
    counts = bins.counts(_geodesics(network))
    n_pairs = len(_sources(network.n_nodes)) * (network.n_nodes - 1)
    return _shares(counts | {"unreachable": n_pairs - sum(counts.values())})


def _distribution(tally: Tally, observed: Network) -> Statistic:
    bins = _Bins(_choose_bins(tally(observed), lowest=0))
    return lambda network: _shares(bins.counts(tally(network)))


def _choose_bins(tally: np.ndarray, lowest: int) -> list[int]:
    """Give the lowest value of each bin. The last is open and lies beyond the data, to catch a replicate's excess."""
    values = np.flatnonzero(tally)
    smallest, largest = (int(values[0]), int(values[-1])) if len(values) else (lowest, lowest)
    if largest - lowest < MAX_EVEN_BINS:
        return list(range(lowest, largest + 2))
    median = np.searchsorted(tally.cumsum(), tally.sum() / 2)
    if largest > 4 * median:  # a long tail: 0, 1, 2, 3-4, 5-8, ...
        return [*range(lowest, 2), *(2**power + 1 for power in range((largest - 1).bit_length() + 1))]
    width = math.ceil((largest - smallest + 1) / MAX_EVEN_BINS)
    return sorted({lowest, *range(smallest, largest + width + 1, width)})


def _shares(counts: dict[str, int]) -> dict[str, float]:
    total = sum(counts.values()) or math.nan
    return {label: count / total for label, count in counts.items()}
