"""The sums by block that decide a partition's probability, kept up to date as nodes move."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.networks.blocks.layout import EVENNESS, Chain, Graph, Indices, Ints, nodes_in, opposite, roles_of
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import borrowing, subroutine, uncounted
from bayesembed.numerics.lanes import WIDTH

TIES, SUM = 0, 1


class Tally(NamedTuple):
    """Arrays are by role, and then by block or node. Some blocks are empty, to leave room for new ones.

    A cell `[role, r, s]` and its mirror `[opposite role, s, r]` both count each link. So in an undirected network,
    where the two coincide on the diagonal, that counts twice.
    """

    counts: Ints
    weights: Floats  # with a last axis for the number of TIES and the SUM of their residuals; empty if binary
    sizes: NDArray[np.float32]
    totals: Floats  # of the degrees
    masses: Floats  # of the shapes
    members: Ints  # by block alone
    degrees: Floats
    shapes: Floats  # each node's parameter in the Dirichlet prior of its block's activities
    residuals: Floats  # by tie: the response less the strengths of its ends
    slot_counts: Ints  # each link's count again, where a node's lie side by side
    # The links of the node that is being moved, by role and block, and the blocks that they reach
    near_counts: Ints
    near_weights: Floats
    near: Indices
    is_near: NDArray[np.bool_]


@subroutine
def count(graph: Graph, chain: Chain) -> tuple[Tally, int]:
    """Renumber the blocks without gaps and tally them. Also return their number."""
    numbers = np.zeros(chain.blocks.max() + 1, np.int32)
    for block in chain.blocks:
        numbers[block] = 1
    n_blocks = 0
    for block in range(len(numbers)):
        numbers[block], n_blocks = n_blocks, n_blocks + numbers[block]
    for node, block in enumerate(chain.blocks):
        chain.blocks[node] = numbers[block]

    roles, room = graph.n_roles, ((n_blocks + n_blocks // 16 + 10) // WIDTH + 1) * WIDTH
    weighed = room if len(graph.bounds) else 0
    tally = Tally(
        counts=np.zeros((roles, room, room), np.int32),
        weights=np.zeros((roles, weighed, weighed, 2)),
        sizes=np.zeros((roles, room), np.float32),
        totals=np.zeros((roles, room)),
        masses=np.zeros((roles, room)),
        members=np.zeros(room, np.int32),
        degrees=np.zeros((roles, graph.n_nodes)),
        shapes=np.zeros((roles, graph.n_nodes)),
        residuals=np.zeros(len(graph.bounds)),
        slot_counts=np.empty(len(graph.others), np.int32),
        near_counts=np.zeros((roles, room), np.int32),
        near_weights=np.zeros((roles, weighed, 2)),
        near=np.zeros(room + 1, np.uint32),
        is_near=np.zeros(room, np.bool_),
    )
    _fill(graph, chain, tally)
    return tally, n_blocks


@uncounted
def _fill(graph: Graph, chain: Chain, tally: Tally) -> None:
    last = graph.n_roles - 1
    for node in range(np.uint64(graph.n_nodes)):
        block, both, received = np.uint32(chain.blocks[node]), 0, 0
        for slot in _slots(graph, node):
            side, amount = np.uint32(graph.places[slot] & last), chain.counts[graph.places[slot] >> 1]
            tally.counts[side, block, np.uint32(chain.blocks[graph.others[slot]])] += amount
            tally.slot_counts[slot], both, received = amount, both + amount, received + side * amount
        tally.degrees[0, node] += both - received + chain.loops[node]
        tally.degrees[last, node] += received + chain.loops[node]
    for tie in range(len(graph.bounds)):
        i, j = graph.ends[tie, 0], graph.ends[tie, 1]
        tally.residuals[tie] = chain.responses[tie] - chain.strengths[0, i] - chain.strengths[last, j]
        _add_weight(graph, tally, 0, chain.blocks[i], chain.blocks[j], 1.0, tally.residuals[tie])
    for role in range(graph.n_roles):
        evenness = math.exp(chain.scalars[EVENNESS + role])
        for node in nodes_in(graph, role):
            tally.shapes[role, node] = evenness * boost(chain.octaves[role, node])
    for node in range(graph.n_nodes):
        shift(graph, chain, tally, node, 0, chain.blocks[node], 1)


@borrowing
def _slots(graph: Graph, node: int) -> range:
    return range(np.uint64(graph.starts[node]), np.uint64(graph.starts[np.int64(node) + 1]))


@borrowing
def boost(octave: float) -> float:
    return math.exp(octave * math.log(2)) if octave > 0 else 1.0


@borrowing
def _add_count(graph: Graph, tally: Tally, role: int, block: int, other: int, amount: int) -> None:
    tally.counts[role, block, other] += amount
    tally.counts[opposite(graph, role), other, block] += amount


@borrowing
def _add_weight(graph: Graph, tally: Tally, role: int, block: int, other: int, ties: float, total: float) -> None:
    for cell in ((role, np.int64(block), np.int64(other)), (opposite(graph, role), np.int64(other), np.int64(block))):
        tally.weights[cell[0], cell[1], cell[2], TIES] += ties
        tally.weights[cell[0], cell[1], cell[2], SUM] += total


@borrowing
def look_around(graph: Graph, chain: Chain, tally: Tally, node: int) -> int:
    """Sum a node's links by block, and return how many blocks they reach. `look_away` must follow."""
    n_near = 0
    for slot in _slots(graph, node):
        link, role = graph.places[slot] >> 1, np.uint32(graph.places[slot] & (graph.n_roles - 1))
        block = np.uint32(chain.blocks[graph.others[slot]])
        # Always written but kept only when new, which spares an unpredictable branch.
        tally.near[np.uint32(n_near)] = block
        n_near += not tally.is_near[block]
        tally.is_near[block] = True
        tally.near_counts[role, block] += tally.slot_counts[slot]
        if link < len(graph.bounds):
            tally.near_weights[role, block, TIES] += 1
            tally.near_weights[role, block, SUM] += tally.residuals[link]
    return n_near


@borrowing
def look_away(graph: Graph, tally: Tally, n_near: int) -> None:
    for place in range(n_near):
        block = tally.near[place]
        tally.is_near[block] = False
        for role in range(graph.n_roles):
            tally.near_counts[role, block] = 0
            if len(graph.bounds):
                tally.near_weights[role, block, TIES] = tally.near_weights[role, block, SUM] = 0


@borrowing
def shift(graph: Graph, chain: Chain, tally: Tally, node: int, n_near: int, block: int, sign: int) -> None:
    """Put the node that was looked around into a block (sign 1), or take it out (sign -1)."""
    chain.blocks[node] = block
    tally.members[block] += sign
    _add_count(graph, tally, 0, block, block, sign * chain.loops[node])
    for role in roles_of(graph, node):
        tally.sizes[role, block] += sign
        tally.totals[role, block] += sign * tally.degrees[role, node]
        tally.masses[role, block] += sign * tally.shapes[role, node]
        for place in range(n_near):
            other = tally.near[place]
            _add_count(graph, tally, role, block, other, sign * tally.near_counts[role, other])
            if len(graph.bounds):
                ties, total = tally.near_weights[role, other, TIES], tally.near_weights[role, other, SUM]
                _add_weight(graph, tally, role, block, other, sign * ties, sign * total)


@uncounted
def move(graph: Graph, chain: Chain, tally: Tally, node: int, block: int) -> None:
    n_near = look_around(graph, chain, tally, node)
    for place, sign in ((np.int64(chain.blocks[node]), -1), (np.int64(block), 1)):
        shift(graph, chain, tally, node, n_near, place, sign)
    look_away(graph, tally, n_near)


@borrowing
def empty_block(tally: Tally, after: int) -> int:
    """The first one beyond `after`, or -1."""
    for block in range(after + 1, len(tally.members)):
        if not tally.members[block]:
            return block
    return -1
