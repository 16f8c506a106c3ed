"""The collapsed sweep, and the entry points of compiled code."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.networks.blocks.conditionals import (
    Generator,
    Parameters,
    draw_parameters,
    impute_counts,
    loosen_rates,
    update_octaves,
    update_scalar,
    update_weights,
)
from bayesembed.models.networks.blocks.evidence import cell_priors
from bayesembed.models.networks.blocks.layout import Chain, Form, Graph, Ints
from bayesembed.models.networks.blocks.moves import merge_and_split, move_nodes
from bayesembed.models.networks.blocks.tally import count
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import kernel, subroutine

PASSES = 4  # over the nodes in each sweep, which then take about as long as all else


class Plan(NamedTuple):
    """What a sweep does. The defaults sample the posterior, and the search departs from them."""

    passes: int = PASSES
    greedy: bool = False
    reshapes: bool = True  # whether blocks merge and split
    imputes: bool = True  # whether counts, boosts, strengths and responses change
    scalar_chance: float = 0.5


class Draw(NamedTuple):
    blocks: NDArray[np.int16]
    parameters: Parameters
    strengths: Singles
    scalars: Floats


@kernel
def sweep(graph: Graph, form: Form, chain: Chain, plan: Plan, draws: int, thin: int, rng: Generator) -> list[Draw]:
    """Make `draws * thin` sweeps. Greedy ones record the parameters' means, and others a draw."""
    kept = []
    for number in range(1, draws * thin + 1):
        tally, n_blocks = count(graph, chain)
        for slot in form.learned:
            if rng.random() < plan.scalar_chance:
                update_scalar(graph, form, chain, tally, slot, rng)
        for role in range(graph.n_roles * (plan.imputes and form.degree_corrected)):
            update_octaves(graph, chain, tally, role, rng)
        priors = cell_priors(graph, form, chain.scalars)
        if plan.reshapes:
            n_blocks = merge_and_split(graph, form, chain, tally, priors, n_blocks, rng)
        for _ in range(plan.passes):
            n_blocks = move_nodes(graph, form, chain, tally, priors, n_blocks, plan.greedy, rng)
        if not plan.imputes and number % thin:
            continue
        drawn = draw_parameters(graph, form, chain, tally, priors, not plan.greedy, rng)
        if number % thin == 0:
            kept.append(_record(chain, drawn, tally.members))
        if plan.imputes and graph.has_zeros:
            if not form.assortative:
                loosen_rates(graph, chain, tally, priors, drawn, rng)
            impute_counts(graph, chain, drawn, rng)
        if plan.imputes and len(graph.bounds):
            update_weights(graph, form, chain, drawn, rng)
    return kept


@subroutine
def _record(chain: Chain, drawn: Parameters, members: Ints) -> Draw:
    """Copy the state, without the empty blocks."""
    used, numbers, blocks = np.flatnonzero(members), np.empty_like(members), np.empty(len(chain.blocks), np.int16)
    for number, block in enumerate(used):
        numbers[block] = number
    for node, block in enumerate(chain.blocks):
        blocks[node] = numbers[block]
    parameters = Parameters(_select(drawn.rate, used), _select(drawn.weight_mean, used), drawn.activity)
    return Draw(blocks, parameters, chain.strengths.astype(np.float32), chain.scalars.copy())


@subroutine
def _select(matrix: Singles, used: Ints) -> Singles:
    size = min(len(matrix), len(used))
    part = np.empty((size, size), np.float32)
    for row in range(size):
        for column in range(size):
            part[row, column] = matrix[used[row], used[column]]
    return part
