"""The compiled steps of the multilevel search."""

import numpy as np

from bayesembed.models.networks.blocks.evidence import cell_priors, log_partition, merge_gain
from bayesembed.models.networks.blocks.layout import Chain, Form, Graph, Ints, opposite
from bayesembed.models.networks.blocks.moves import Generator, linked_block
from bayesembed.models.networks.blocks.tally import Tally, count
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import kernel, uncounted
from bayesembed.numerics.scalars import below

_MOST_STEPS, _GOES_ON = 8, 0.4


@kernel
def survey(graph: Graph, form: Form, chain: Chain, tries: int, rng: Generator) -> tuple[float, Ints, Floats]:
    """The partition's log probability, and for each block the best partner found and the gain from merging them."""
    tally, n_blocks = count(graph, chain)
    priors, tries_all = cell_priors(graph, form, chain.scalars), n_blocks <= 4 * tries
    partners, gains = np.zeros(n_blocks, np.int32), np.full(n_blocks, -np.inf)
    for block in range(n_blocks):
        for attempt in range(n_blocks if tries_all else tries):
            other = attempt if tries_all else _wander(graph, tally, n_blocks, block, rng)
            gain = -np.inf if other == block else merge_gain(graph, form, tally, priors, block, other)
            if gain > gains[block]:
                partners[block], gains[block] = other, gain
    return log_partition(graph, form, tally, priors, n_blocks), partners, gains


@uncounted
def _wander(graph: Graph, tally: Tally, n_blocks: int, start: int, rng: Generator) -> int:
    """Another block, a short random walk away if there is one."""
    block, role = start, below(graph.n_roles, rng)
    for _ in range(_MOST_STEPS):
        block, role = linked_block(tally, role, block, block, rng.random()), opposite(graph, role)
        if block != start and rng.random() > _GOES_ON:
            return block
    return (start + 1 + below(n_blocks - 1, rng)) % n_blocks
