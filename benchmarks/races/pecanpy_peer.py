"""Runs PecanPy, which needs NumPy 1, in an environment of its own: `python pecanpy_peer.py FILE`.

FILE holds `ties` among `n` nodes, and is overwritten with their `vectors`, the `seconds` and the `compiling`.
"""

import sys
import time

import numpy as np
from pecanpy.pecanpy import FirstOrderUnweighted
from scipy import sparse


def embed(ties, n):
    """Its defaults, in its quickest mode: ten walks of 80 steps from each node, and 128 dimensions."""
    began = time.perf_counter()
    half = sparse.coo_array((np.ones(len(ties), np.float32), tuple(ties.T)), shape=(n, n))
    adjacency, graph = (half + half.T).tocsr(), FirstOrderUnweighted(workers=2, random_state=0)
    graph.set_node_ids(list(map(str, range(n))))
    graph.indptr, graph.indices = adjacency.indptr.astype(np.uint32), adjacency.indices.astype(np.uint32)
    graph.data = adjacency.data
    return graph.embed(), time.perf_counter() - began


given = np.load(sys.argv[1])
embed(np.array([[0, 1]]), 2)
_, compiling = embed(np.array([[0, 1]]), 2)  # it compiles its walks at every call
vectors, seconds = embed(given["ties"], int(given["n"]))
np.savez(sys.argv[1], vectors=vectors, seconds=seconds - compiling, compiling=compiling)
