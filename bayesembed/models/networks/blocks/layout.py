"""A network and a chain's unknowns, laid out for compiled code.

Behind each pair lies a Poisson count, of which the data show only whether it is above zero. A chain imputes these
counts, which makes every prior conjugate. A *link* is a pair whose count can be positive: a tie or a missing pair.

A node acts in *roles*. In an undirected network there is one. Otherwise role 0 sends and role 1 receives, and a node
of a bipartite network has only the role of its mode.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import borrowing

Ints = NDArray[np.int32]
Indices = NDArray[np.uint32]  # unsigned, which spares numba's test for negative ones

SCALARS = (
    "within_ties",
    "between_ties",
    "within_shape",
    "between_shape",
    "within_weight",
    "between_weight",
    "weight_spread",
    "weight_noise",
    "strength_scale",
    "evenness",
    "target_evenness",
)
WITHIN_TIES, BETWEEN_TIES, WITHIN_SHAPE, BETWEEN_SHAPE = range(4)
WITHIN_WEIGHT, BETWEEN_WEIGHT, WEIGHT_SPREAD, WEIGHT_NOISE, STRENGTH_SCALE, EVENNESS = range(4, 10)

# Nodes are ordinary, or boosted up to twice, up to four times, and so on. Of those that reach an octave, the share that
# go beyond it has a beta prior with these parameters.
OCTAVE_PRIOR = np.array([(0.5, 2.0)] + 16 * [(1.0, 2.0)])


def is_positive(scalar: str) -> bool:
    return not scalar.endswith("_weight")


class Graph(NamedTuple):
    n_nodes: int
    n_sources: int  # of a bipartite network, and else 0
    n_roles: int
    ends: Ints  # of each link, ties first
    n_ties: int
    starts: NDArray[np.int64]  # node i has the slots starts[i] : starts[i + 1], ties first
    tie_counts: Ints  # by node
    others: Indices  # the node at the far end of each slot
    places: Indices  # each slot's place in `ends.ravel()`
    bounds: Floats  # of each tie's standardised weight; empty in a binary network
    has_zeros: bool  # if not, every pair is tied and only the weights speak


class Form(NamedTuple):
    """The model's settings."""

    degree_corrected: bool
    assortative: bool
    learned: NDArray[np.int64]  # the scalars that have a prior
    priors: Floats  # their tables, by scalar
    partition_prior: Floats  # the log weight of a partition into each number of blocks, sizes aside


class Chain(NamedTuple):
    blocks: Ints  # by node
    counts: Ints  # by link
    loops: Ints  # by node: self-loops are never observed, and the closed forms include them
    octaves: Floats  # by role and node: the log2 of its boost in activity, where above zero
    responses: Floats  # by tie: the standardised weight before rounding
    strengths: Floats  # by role and node
    scalars: Floats  # as logarithms, if positive


@borrowing
def opposite(graph: Graph, role: int) -> int:
    return graph.n_roles - 1 - role


@borrowing
def roles_of(graph: Graph, node: int) -> range:
    if graph.n_sources:
        return range(int(node >= graph.n_sources), int(node >= graph.n_sources) + 1)
    return range(graph.n_roles)


@borrowing
def nodes_in(graph: Graph, role: int) -> range:
    return range(graph.n_sources * role, graph.n_sources if graph.n_sources and not role else graph.n_nodes)
