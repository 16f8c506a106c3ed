"""Groups of nodes that may hang together on the map, so that the sampler can try moving each as a whole."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.network import Network
from bayesembed.deferred import hierarchy

_EFFORT = 0.35  # nodes moved in larger groups in each sweep, as a share of all nodes


class Groups(NamedTuple):
    offsets: NDArray[np.int64]  # group g is members[offsets[g] : offsets[g + 1]]
    members: NDArray[np.int64]
    pivot_offsets: NDArray[np.int64]
    pivots: NDArray[np.int64]  # the ends of the ties that leave each group
    chances: NDArray[np.float64]  # of trying each group in a sweep


def find_groups(network: Network, *, rigid: bool) -> Groups:
    """Each node, and each cluster of up to half the nodes in a tree that joins nodes whose random walks are alike.

    Without `rigid`, moving a group would change the affinities within it, so there are only the nodes.
    """
    n = network.n_nodes
    tied = network.adjacency().toarray() != 0
    links = (tied | tied.T) + np.eye(n)
    walks = np.linalg.matrix_power(links / links.sum(axis=1, keepdims=True), 3) / np.sqrt(links.sum(axis=0))
    clusters = [[node] for node in range(n)]
    for left, right in hierarchy.linkage(walks, "average", "cosine")[:, :2].astype(int):
        clusters.append(clusters[left] + clusters[right])
    clusters = [cluster for cluster in clusters if len(cluster) <= (n / 2 if rigid else 1)]

    pivots, chances = [], np.empty(len(clusters))
    for number, cluster in enumerate(clusters):
        inside = np.isin(network.pairs, cluster)
        crossing = inside[:, 0] != inside[:, 1]
        if len(cluster) == 1:
            ends = network.pairs[crossing][~inside[crossing]]
            chances[number] = 1 / (2 + len(ends))  # with many ties, a node's mirror image seldom suits them all
        else:
            ends = network.pairs[crossing].ravel()
            # Groups that keep most of their ties to themselves are the ones that can move.
            chances[number] = (1 - crossing.sum() / (inside.sum() + 1)) ** 2 / len(cluster) ** 0.5
        pivots.append(ends if len(ends) else cluster)
    if len(clusters) > n:
        chances[n:] *= _EFFORT * n / (chances[n:] @ list(map(len, clusters[n:])))
    return Groups(*_pack(clusters), *_pack(pivots), chances)


def _pack(lists: Sequence[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return np.cumsum([0, *map(len, lists)]), np.concatenate(lists)
