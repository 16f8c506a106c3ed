"""Moves between partitions: of one node, and merges and splits of whole blocks."""

import math

import numpy as np

from bayesembed.models.networks.blocks.evidence import Priors, merge_gain, node_gain
from bayesembed.models.networks.blocks.layout import Chain, Form, Graph, Ints, opposite
from bayesembed.models.networks.blocks.tally import Tally, empty_block, look_around, look_away, move, shift
from bayesembed.numerics import lanes
from bayesembed.numerics.compiling import borrowing, subroutine, uncounted
from bayesembed.numerics.scalars import below

Generator = np.random.Generator

# A node is offered a new block, a random node's, a neighbour's, or else one to which the neighbour's block is linked.
_NEW, _RANDOM, _NEIGHBOURS = 0.004, 0.06, 0.4
_LINKED = 1 - _NEW - _RANDOM - _NEIGHBOURS
_AHEAD = 128  # slots: most nodes read only one of theirs, so the processor sees no stream to fetch by itself
_SPLIT_SHARE, _SPLIT_NODES = 0.2, 100  # about so many nodes lie in the blocks that a sweep tries to reshape


@uncounted
def move_nodes(
    graph: Graph, form: Form, chain: Chain, tally: Tally, priors: Priors, n_blocks: int, greedy: bool, rng: Generator
) -> int:
    """Visit each node with a Metropolis step, or a step uphill if `greedy`. Return the new number of blocks."""
    for node in range(graph.n_nodes):
        home, guide, role = np.int64(chain.blocks[node]), -1, 0
        for ahead in (graph.starts[node] + _AHEAD, graph.starts[node] + _AHEAD + lanes.WIDTH):
            lanes.prefetch(graph.others, (ahead,))
            lanes.prefetch(graph.places, (ahead,))
            lanes.prefetch(tally.slot_counts, (ahead,))
        if graph.tie_counts[node]:
            slot = graph.starts[node] + below(graph.tie_counts[node], rng)
            guide, role = chain.blocks[graph.others[slot]], opposite(graph, graph.places[slot] & (graph.n_roles - 1))
        offer = _offer(graph, chain, tally, home, guide, role, rng)
        if offer in (home, -1):
            continue
        births = int(tally.members[offer] == 0) - int(tally.members[home] == 1)
        ratio = form.partition_prior[n_blocks + births] - form.partition_prior[n_blocks]
        forward = _chance(graph, tally, offer, guide, role)

        n_near = look_around(graph, chain, tally, node)
        shift(graph, chain, tally, node, n_near, home, -1)
        for block, sign in ((offer, 1), (home, -1)):
            ratio += sign * node_gain(graph, form, chain, tally, priors, node, n_near, block)
        level = 0.0 if greedy else math.log(forward * rng.random())
        accepted = ratio > level  # so far as if the way back were certain
        shift(graph, chain, tally, node, n_near, offer if accepted else home, 1)
        look_away(graph, tally, n_near)
        if accepted and not greedy and ratio + math.log(_chance(graph, tally, home, guide, role)) < level:
            move(graph, chain, tally, node, home)
        elif accepted:
            n_blocks += births
    return n_blocks


@borrowing
def _offer(graph: Graph, chain: Chain, tally: Tally, home: int, guide: int, role: int, rng: Generator) -> int:
    luck = rng.random()
    if luck < _NEW:
        return empty_block(tally, -1) if tally.members[home] > 1 else home
    if luck < _NEW + _RANDOM or guide < 0 or not tally.totals[role, guide]:
        return chain.blocks[below(graph.n_nodes, rng)]
    if luck < 1 - _LINKED:
        return guide
    return linked_block(tally, role, guide, home, (1 - luck) / _LINKED)


@borrowing
def linked_block(tally: Tally, role: int, block: int, likely: int, luck: float) -> int:
    """A block in proportion to its links with the given one. The `likely` one is tried first."""
    left = luck * tally.totals[role, block] - tally.counts[role, block, likely]
    if left <= 0:
        return likely
    for start in range(0, len(tally.members), lanes.WIDTH):
        counts = lanes.load(tally.counts, (role, block, start))
        sums = lanes.running_total(
            lanes.if_positive(lanes.magnitude(lanes.running_total(lanes.full(1)) + (start - 1 - likely)), counts, 0)
        )
        if left < lanes.lane(sums, lanes.WIDTH - 1):
            return start + min(lanes.count_at_most(sums, lanes.full(left)), lanes.WIDTH - 1)
        left -= lanes.lane(sums, lanes.WIDTH - 1)
    return likely


@borrowing
def _chance(graph: Graph, tally: Tally, block: int, guide: int, role: int) -> float:
    """That `_offer` names the block."""
    if not tally.members[block]:
        return _NEW
    share = tally.members[block] / graph.n_nodes
    if guide < 0 or not tally.totals[role, guide]:
        return (1 - _NEW) * share
    linked = tally.counts[role, guide, block] / tally.totals[role, guide]
    return _RANDOM * share + _NEIGHBOURS * (block == guide) + _LINKED * linked


@subroutine
def merge_and_split(
    graph: Graph, form: Form, chain: Chain, tally: Tally, priors: Priors, n_blocks: int, rng: Generator
) -> int:
    """Dahl's moves: two nodes in one block try to split it, and two in different blocks try to merge them."""
    attempts, effort = int(math.sqrt(graph.n_nodes)), _SPLIT_SHARE * graph.n_nodes + min(_SPLIT_NODES, graph.n_nodes)
    order, origins = np.empty(graph.n_nodes, np.int32), np.empty(graph.n_nodes, np.int32)
    for _ in range(attempts):
        first, second = _anchors(graph, rng)
        a, b = np.int64(chain.blocks[first]), np.int64(chain.blocks[second])
        size, splitting = tally.members[a] + tally.members[b] * (a != b), a == b
        # Large blocks are seldom tried. Merged or split they hold the same nodes, so the odds are unchanged.
        if first == second or rng.random() * size * attempts > effort:
            continue
        change, level = 1 if splitting else -1, -rng.standard_exponential()
        ratio = form.partition_prior[n_blocks + change] - form.partition_prior[n_blocks]
        if not splitting:
            ratio += merge_gain(graph, form, tally, priors, a, b)
        left = empty_block(tally, -1)
        right = empty_block(tally, left)
        if right < 0 or ratio == -np.inf or (ratio < level and not splitting):
            continue

        _line_up(graph, chain, first, second, order, origins)
        for place in range(size):
            if origins[place] != a:
                move(graph, chain, tally, order[place], a)
        dealt = _deal(graph, form, chain, tally, priors, order[:size], origins, left, right, rng)
        ratio += -merge_gain(graph, form, tally, priors, left, right) - dealt if splitting else dealt
        if ratio > level:
            n_blocks += change
        if (ratio > level) != splitting:
            kept = left if tally.members[left] > tally.members[right] else right
            for place in range(size):
                if chain.blocks[order[place]] != kept:
                    move(graph, chain, tally, order[place], kept)
    return n_blocks


@borrowing
def _anchors(graph: Graph, rng: Generator) -> tuple[int, int]:
    """A node, and another that is one or two ties away or anywhere. The partition has no say in this."""
    first = second = below(graph.n_nodes, rng)
    steps = below(3, rng) if graph.tie_counts[first] else 0
    for _ in range(steps):
        second = graph.others[graph.starts[second] + below(graph.tie_counts[second], rng)]
    return first, second if steps else below(graph.n_nodes, rng)


@uncounted
def _line_up(graph: Graph, chain: Chain, first: int, second: int, order: Ints, origins: Ints) -> None:
    """List the anchors' blocks outwards from the anchors, so that most nodes come after a neighbour."""
    a, b, blocks = chain.blocks[first], chain.blocks[second], chain.blocks
    order[0], order[1], origins[0], origins[1] = first, second, a, b
    blocks[first] = blocks[second] = -1
    size, done, unreached = 2, 0, 0
    while done < size or unreached < graph.n_nodes:
        if done < size:
            start = graph.starts[order[done]]
            for node in graph.others[start : start + graph.tie_counts[order[done]]]:
                if blocks[node] in (a, b):
                    order[size], origins[size], blocks[node], size = node, blocks[node], -1, size + 1
            done += 1
        else:
            if blocks[unreached] in (a, b):
                order[size], origins[size], blocks[unreached], size = unreached, blocks[unreached], -1, size + 1
            unreached += 1
    for place in range(size):
        blocks[order[place]] = origins[place]


@uncounted
def _deal(
    graph: Graph,
    form: Form,
    chain: Chain,
    tally: Tally,
    priors: Priors,
    order: Ints,
    origins: Ints,
    left: int,
    right: int,
    rng: Generator,
) -> float:
    """Deal a block's nodes in turn to two empty ones, and return the log probability of the outcome.

    If the nodes came from two blocks, they are dealt as they were.
    """
    move(graph, chain, tally, order[0], left)
    move(graph, chain, tally, order[1], right)
    log_chance = 0.0
    for place in range(2, len(order)):
        node = order[place]
        n_near = look_around(graph, chain, tally, node)
        shift(graph, chain, tally, node, n_near, chain.blocks[node], -1)
        odds = 0.0
        for block, sign in ((left, 1), (right, -1)):
            odds += sign * node_gain(graph, form, chain, tally, priors, node, n_near, block)
        log_left = min(odds, 0.0) - math.log1p(math.exp(-abs(odds)))
        goes_left = origins[place] == origins[0] if origins[0] != origins[1] else math.log(rng.random()) < log_left
        log_chance += log_left if goes_left else log_left - odds
        shift(graph, chain, tally, node, n_near, left if goes_left else right, 1)
        look_away(graph, tally, n_near)
    return log_chance
