"""From draws of blocks to pairs of nodes: their rates and weights, and simulated ties.

Draws have a `rate` between blocks, and each node's `block` or else its mixed `membership`. They may have each node's
`activity` as a source and as a target (one row, if undirected), and likewise a `weight_mean` and a `strength`.
"""

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.network import Network
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import kernel

Pairs = NDArray[np.int64]


def tie_rates(draws: Arrays, pairs: Pairs) -> Floats:
    """By draw and pair. A pair is tied with probability `1 - exp(-rate)`."""
    rates = _between_blocks(draws, "rate", pairs)
    if "activity" in draws:
        _scale_by_ends(draws["activity"], _unsigned(pairs), rates)
    return rates


def weight_locations(draws: Arrays, pairs: Pairs) -> Floats:
    means = _between_blocks(draws, "weight_mean", pairs)
    return means + np.add(*_at_ends(draws["strength"], pairs)) if "strength" in draws else means


def _at_ends(by_role: NDArray[np.floating], pairs: Pairs) -> tuple[Floats, Floats]:
    return by_role[:, 0, pairs[:, 0]].astype(float), by_role[:, -1, pairs[:, 1]].astype(float)


def _between_blocks(draws: Arrays, site: str, pairs: Pairs) -> Floats:
    if "membership" not in draws:
        _look_up(draws[site], draws["block"], _unsigned(pairs), values := np.empty((len(draws[site]), len(pairs))))
        return values
    sources, targets = pairs.T
    by_draw = zip(draws["membership"], draws[site].astype(float), strict=True)
    return np.array([np.vecdot(shares[sources] @ matrix, shares[targets]) for shares, matrix in by_draw])


def _unsigned(pairs: Pairs) -> NDArray[np.uint32]:
    """Which spares compiled code a check for negative positions."""
    return pairs.astype(np.uint32, order="C")


@kernel
def _look_up(matrices: Floats, blocks: NDArray[np.integer], pairs: NDArray[np.uint32], values: Floats) -> None:
    for draw in range(len(values)):
        for row in range(len(pairs)):
            source, target = np.uint32(blocks[draw, pairs[row, 0]]), np.uint32(blocks[draw, pairs[row, 1]])
            values[draw, row] = matrices[draw, source, target]


@kernel
def _scale_by_ends(by_role: NDArray[np.floating], pairs: NDArray[np.uint32], values: Floats) -> None:
    last = by_role.shape[1] - 1
    for draw in range(len(values)):
        for row in range(len(pairs)):
            values[draw, row] *= np.float64(by_role[draw, 0, pairs[row, 0]]) * by_role[draw, last, pairs[row, 1]]


def draw_ties(draw: Arrays, network: Network, rng: Generator) -> Pairs:
    """Under a stack of one draw: draw each two blocks' number of events, and deal their ends among the members."""
    n, rate = network.n_nodes, draw["rate"][0].astype(float)
    if "membership" in draw:
        blocks, nodes = np.divmod(np.arange(len(rate) * n), n)
        shares = draw["membership"][0].T.ravel()
    else:
        nodes = np.argsort(draw["block"][0], kind="stable")
        blocks, shares = draw["block"][0][nodes], np.ones(n)
    activity = draw["activity"][0] if "activity" in draw else roles_held(network)
    chances = [shares * activity[role, nodes].astype(float) for role in (0, -1)]
    totals = [np.bincount(blocks, each, len(rate)) for each in chances]
    events = rng.poisson(rate * np.outer(*totals) * len(activity) / 2)
    cells = np.divmod(np.repeat(np.arange(rate.size), events.ravel()), len(rate))
    ends = []
    for chance, total, block in zip(chances, totals, cells, strict=True):
        luck = total.cumsum()[block] - total[block] * rng.random(len(block))
        ends.append(nodes[np.searchsorted(chance.cumsum(), luck).clip(max=len(nodes) - 1)])
    return network.with_ties(np.column_stack(ends), np.ones(events.sum())).pairs


def roles_held(network: Network) -> NDArray[np.bool_]:
    """By role and node, with one role in an undirected network and else two: as a source and as a target."""
    if network.bipartite:
        return np.equal.outer([False, True], np.arange(network.n_nodes) >= network.n_sources)
    return np.ones((1 + network.directed, network.n_nodes), bool)
