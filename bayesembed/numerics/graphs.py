"""Counting on graphs given as arrays of node pairs, in memory proportional to nodes plus edges."""

import numpy as np

from bayesembed.numerics.compiling import kernel

WORD = 64  # bits in each word of a bit set


def shared_partners(pairs: np.ndarray, n_nodes: int) -> np.ndarray:
    """Count the neighbours that the two ends of each edge share. Edges are undirected, unique and not loops."""
    is_dense = n_nodes * n_nodes <= WORD * len(pairs)  # a bit for every pair takes no more room than the edges do
    if is_dense:
        return _count_common_bits(pairs, n_nodes)
    # With each edge pointing to its better connected end, no node has many successors, however large the hubs.
    degree = np.bincount(pairs.ravel(), minlength=n_nodes)
    low, high = np.minimum(*pairs.T), np.maximum(*pairs.T)
    upward = degree[low] <= degree[high]
    starts, successors, edges = _group(np.where(upward, low, high), np.where(upward, high, low), n_nodes)
    counts = np.empty(len(pairs), dtype=np.int64)
    counts[edges] = _count_triangles(starts, successors)
    return counts


def geodesic_counts(pairs: np.ndarray, n_nodes: int, sources: np.ndarray, directed: bool) -> np.ndarray:
    """Count shortest paths by length: entry d is the number of (source, node) pairs that lie d steps apart.

    `sources` are distinct nodes. A source's distance to itself is not counted, nor are nodes that it cannot reach.
    """
    arcs = pairs if directed else np.concatenate([pairs, pairs[:, ::-1]])
    starts, successors, _ = _group(arcs[:, 0], arcs[:, 1], n_nodes)
    counts = np.zeros(n_nodes, dtype=np.int64)
    for first in range(0, len(sources), WORD):
        _search_together(starts, successors, sources[first : first + WORD], counts)
    return counts[: np.count_nonzero(counts) + 1]  # no length is skipped


@kernel
def _group(tails: np.ndarray, heads: np.ndarray, n_nodes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort arcs by tail. Node v's arcs fill slots starts[v]:starts[v + 1]; each slot gets its head and its arc."""
    starts = np.zeros(n_nodes + 1, dtype=np.int64)
    for tail in tails:
        starts[tail + 1] += 1
    starts = np.cumsum(starts)
    free = starts.copy()
    successors, arcs = np.empty(len(tails), dtype=np.uint32), np.empty(len(tails), dtype=np.int64)
    for arc, tail in enumerate(tails):
        successors[free[tail]], arcs[free[tail]] = heads[arc], arc
        free[tail] += 1
    return starts, successors, arcs


@kernel
def _count_triangles(starts: np.ndarray, successors: np.ndarray) -> np.ndarray:
    """Count the triangles on each slot of an acyclic graph, finding each once as a -> b -> c beside a -> c."""
    counts = np.zeros(len(successors), dtype=np.int64)
    slot_to = np.full(len(starts) - 1, -1)
    for a in range(len(starts) - 1):
        for ac in range(starts[a], starts[a + 1]):
            slot_to[successors[ac]] = ac
        for ab in range(starts[a], starts[a + 1]):
            b = successors[ab]
            for bc in range(starts[b], starts[b + 1]):
                ac = slot_to[successors[bc]]
                if ac >= starts[a]:  # lower slots are left over from earlier nodes
                    counts[ab] += 1
                    counts[bc] += 1
                    counts[ac] += 1
    return counts


@kernel
def _count_common_bits(pairs: np.ndarray, n_nodes: int) -> np.ndarray:
    neighbours = np.zeros((n_nodes, n_nodes // WORD + 1), dtype=np.uint64)
    for a, b in pairs:
        neighbours[a, b // WORD] |= _bit(b % WORD)
        neighbours[b, a // WORD] |= _bit(a % WORD)
    counts = np.zeros(len(pairs), dtype=np.int64)
    for edge, (a, b) in enumerate(pairs):
        common = 0
        for word in range(neighbours.shape[1]):
            common += _count_bits(neighbours[a, word] & neighbours[b, word])
        counts[edge] = common
    return counts


@kernel
def _search_together(starts: np.ndarray, successors: np.ndarray, sources: np.ndarray, counts: np.ndarray) -> None:
    """Search breadth first from up to 64 sources at once, one bit for each, and add the distances to `counts`."""
    n_nodes = len(starts) - 1
    seen, arriving = np.zeros(n_nodes, dtype=np.uint64), np.zeros(n_nodes, dtype=np.uint64)
    frontier, searches = np.empty(n_nodes, dtype=np.int64), np.empty(n_nodes, dtype=np.uint64)
    reached = np.empty(n_nodes + 1, dtype=np.int64)
    for place, source in enumerate(sources):
        frontier[place] = source
        searches[place] = seen[source] = _bit(place)

    size, distance = len(sources), 0
    while size:
        distance += 1
        n_reached = 0
        for place in range(size):
            node, bits = frontier[place], searches[place]
            for successor in successors[starts[node] : starts[node + 1]]:
                # Always written but kept only on a first visit, which spares an unpredictable branch.
                reached[n_reached] = successor
                n_reached += arriving[successor] == 0
                arriving[successor] |= bits
        size = 0
        for node in reached[:n_reached]:
            new = arriving[node] & ~seen[node]
            arriving[node] = 0
            if new:
                seen[node] |= new
                counts[distance] += _count_bits(new)
                frontier[size], searches[size] = node, new
                size += 1


@kernel
def _bit(place: int) -> np.uint64:
    return np.uint64(1) << np.uint64(place)


@kernel
def _count_bits(word: np.uint64) -> int:
    """The compiler recognises this loop and emits the processor's single instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count
