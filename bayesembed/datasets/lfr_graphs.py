"""Lancichinetti, Fortunato and Radicchi's benchmark graphs, whose communities are known and may overlap.

networkx's generator overshoots the mixing and the degrees, refuses an exponent of 1, and has no overlap.
"""

from numbers import Real

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import boxcox, inv_boxcox

from bayesembed.data.errors import DataError, require_count
from bayesembed.data.network import Network
from bayesembed.datasets.wiring import wire
from bayesembed.deferred import optimize

MOST_LOST = 0.05  # the share of ties that may find no place before the settings are refused


def lfr(
    n: int,
    mixing: float,
    *,
    mean_degree: float = 20,
    max_degree: int = 50,
    sizes: tuple[int, int] = (10, 50),
    degree_exponent: float = 2,
    size_exponent: float = 1,
    overlapping: int = 0,
    memberships: int = 2,
    seed: int = 0,
) -> tuple[Network, pd.Series]:
    """Draw a simple undirected network of nodes 0 to n - 1, and give each node's community.

    Parameters
    ----------
    mixing
        The share of each node's ties that go to nodes with which it shares no community.
    mean_degree, max_degree, degree_exponent
        Degrees follow a power law, whose lower end is set to give the mean.
    sizes, size_exponent
        The sizes of communities follow a power law between these two numbers, both included.
    overlapping, memberships
        So many nodes belong to so many communities each, and divide their inner ties evenly among them. With any
        overlap, the truth gives every node a tuple of communities.
    """
    _check_counts(n, max_degree, sizes, overlapping, memberships, seed)
    _check_range("mixing", mixing, 0, 1)
    _check_range("mean_degree", mean_degree, 1, max_degree)
    _check_range("degree_exponent", degree_exponent, 0, 10)
    _check_range("size_exponent", size_exponent, 0, 10)
    rng = np.random.default_rng(seed)
    degrees = _draw_degrees(n, mean_degree, max_degree, degree_exponent, rng)
    inner = _round_at_random((1 - mixing) * degrees, rng)

    # A node has a seat in each of its communities, and each seat has its share of the node's inner ties.
    n_seats = np.where(rng.permutation(n) < overlapping, memberships, 1)
    node, rank = np.nonzero(np.arange(n_seats.max()) < n_seats[:, None])
    share = (inner[node] + rank) // n_seats[node]
    community_sizes = _draw_sizes(len(node), *sizes, size_exponent, rng)
    community = _separate(_seat(share, community_sizes, rng), node, share, community_sizes, rng)
    by_node = community[np.minimum(np.arange(n_seats.max()), n_seats[:, None] - 1) + np.flatnonzero(rank == 0)[:, None]]
    outside = len(community_sizes)

    def is_barred(source: np.ndarray, target: np.ndarray, group: np.ndarray) -> np.ndarray:
        return (group == outside) & (by_node[source, :, None] == by_node[target, None, :]).any(axis=(1, 2))

    counts = np.concatenate([np.minimum(share, community_sizes[community] - 1), degrees - inner])
    stubs, groups = np.concatenate([node, np.arange(n)]), np.concatenate([community, np.full(n, outside)])
    pairs = wire(np.repeat(stubs, counts), np.repeat(groups, counts), is_barred, rng)
    if len(pairs) + outside < (1 - MOST_LOST) * degrees.sum() / 2:
        raise DataError(
            f"Only {len(pairs):,} of {degrees.sum() // 2:,} ties found a place. Lower the degrees, or choose `sizes` "
            "that leave room for a node's ties both inside its community and outside."
        )
    network = Network(sparse.csr_array((n, n)), directed=False).with_ties(pairs, np.ones(len(pairs)))
    labels = [tuple(sorted(set(row))) for row in by_node.tolist()] if overlapping else community
    return network, pd.Series(labels, index=network.nodes, name="community")


def _check_counts(
    n: int, max_degree: int, sizes: tuple[int, int], overlapping: int, memberships: int, seed: int
) -> None:
    if np.shape(sizes) != (2,):
        raise DataError(f"`sizes` must be the smallest and the largest size of a community, not {sizes!r}.")
    require_count("n", n, 2)
    require_count("max_degree", max_degree)
    require_count("sizes[0]", sizes[0], 2)
    require_count("sizes[1]", sizes[1], sizes[0])
    require_count("overlapping", overlapping, 0)
    require_count("memberships", memberships)
    require_count("seed", seed, 0)
    _check_range("max_degree", max_degree, 1, n - 1)
    _check_range("sizes[1]", sizes[1], sizes[0], n)
    _check_range("overlapping", overlapping, 0, n)


def _check_range(name: str, value: float, least: float, most: float) -> None:
    if not isinstance(value, Real) or not least <= value <= most:
        raise DataError(f"`{name}` must be a number from {least} to {most}, not {value!r}.")


def _power_law(quantiles: np.ndarray, least: float, most: float, exponent: float) -> np.ndarray:
    """The quantile function of a density proportional to x ** -exponent."""
    return least * inv_boxcox(quantiles * boxcox(most / least, 1 - exponent), 1 - exponent)


def _round_at_random(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (values + rng.random(len(values))).astype(np.int64)


def _draw_degrees(n: int, mean: float, most: int, exponent: float, rng: np.random.Generator) -> np.ndarray:
    quantiles = (rng.permutation(n) + rng.random(n)) / n

    def excess(least: float) -> float:
        return _power_law(quantiles, least, most, exponent).mean() - mean

    if excess(1) > 0:
        raise DataError(
            f"Even from a least degree of 1, the mean degree is {excess(1) + mean:.3g}. "
            "Raise `mean_degree` or `degree_exponent`, or lower `max_degree`."
        )
    return _round_at_random(_power_law(quantiles, optimize.brentq(excess, 1, most), most, exponent), rng)


def _draw_sizes(total: int, least: int, most: int, exponent: float, rng: np.random.Generator) -> np.ndarray:
    fewest, at_most = -(-total // most), total // least
    if fewest > at_most:
        raise DataError(f"No communities of {least} to {most} nodes add up to {total:,} members. Widen `sizes`.")
    sizes = _power_law(rng.random(at_most), least - 0.5, most + 0.5, exponent).round().astype(np.int64)
    sizes = sizes[: max(fewest, np.abs(np.cumsum(sizes) - total).argmin() + 1)]
    gap = total - sizes.sum()
    room = most - sizes if gap > 0 else sizes - least
    return sizes + np.sign(gap) * rng.multivariate_hypergeometric(room, abs(gap))


def _seat(shares: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each share a random community with room for its ties, or the largest left. The largest shares go first."""
    free = np.repeat(np.arange(len(sizes)), sizes)
    free = free[np.argsort(-sizes[free], kind="stable")]
    community = np.empty_like(shares)
    for share in np.unique(shares)[::-1]:
        waiting = np.flatnonzero(shares == share)
        roomy = int(np.count_nonzero(sizes[free] > share))
        chosen = rng.choice(max(roomy, len(waiting)), len(waiting), replace=False)
        community[waiting], free = free[chosen], np.delete(free, chosen)
    return community


def _separate(
    community: np.ndarray, node: np.ndarray, shares: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Trade seats until no node has two in one community."""
    community = community.copy()
    for _ in range(1000):
        seats = np.flatnonzero(pd.Index(node * len(sizes) + community).duplicated())
        if not len(seats):
            return community
        trades = np.stack([seats, rng.integers(len(node), size=len(seats))], axis=1)
        before, after = sizes[community[trades]], sizes[community[trades[:, ::-1]]]
        trades = trades[((after > shares[trades]) | (after >= before)).all(axis=1)]
        trades = trades[~pd.Index(trades.ravel()).duplicated().reshape(-1, 2).any(axis=1)]
        community[trades] = community[trades[:, ::-1]]
    raise DataError(f"{len(sizes)} communities are too few for so much overlap. Lower `memberships` or `sizes`.")
