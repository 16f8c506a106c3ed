"""Belief propagation through one row's tree, in compiled code with the states along the lanes.

A missing cell is integrated out exactly. Its group's scale matrix is factorised with the seen cells first, which
gives their density and then the others' conditional distribution. Each such pattern is factorised once for a draw.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.kernels.latent_tree.structure import Tree
from bayesembed.numerics import lanes
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, kernel, subroutine, uncounted
from bayesembed.numerics.lanes import WIDTH, full, load, store
from bayesembed.numerics.triangles import factorise

# Their product is far from the subnormal numbers, which are slow.
LEAST_CHANCE, _LEAST_BELIEF = 1e-15, 1e-20
_HUGE = 1e30


class Parameters(NamedTuple):
    """One draw, or a stack of them."""

    transition: Singles  # by node, its parent's state and its own. The first node has only the first row.
    level_chances: Singles  # by node, state and level
    location: Singles  # by column and state
    root: Singles  # by column, place in its group and state: the rows of the scale matrices' Cholesky factors
    freedom: Singles  # by node


class Hidden(NamedTuple):
    """All that the rows do not show."""

    states: NDArray[np.uint8]  # by row and node
    weights: Singles  # by row and node: a t variable is a normal one with its precision scaled by this
    codes: Singles  # by row and column, with the missing cells filled in


class Workspace(NamedTuple):
    """A draw laid out in whole lanes, and the current row's messages. The last axis is a state."""

    downward: Singles
    upward: Singles
    by_level: Singles
    location: Singles
    first_pattern: NDArray[np.int64]  # by node
    seen: NDArray[np.int64]  # by pattern: how many cells, or -1 until it is factorised
    order: NDArray[np.int64]  # by pattern: the columns, seen ones first
    factor: Singles  # by pattern, with the diagonal inverted
    log_norm: Singles  # by pattern
    pattern: NDArray[np.int64]  # by node
    residual: Singles  # by node and place, whitened
    belief: Singles  # by node: the likelihood of all that hangs from it
    matrix: NDArray[np.float64]


@subroutine
def new_workspace(tree: Tree, parameters: Parameters) -> Workspace:
    (nodes, states, levels), (columns, size, _) = parameters.level_chances.shape, parameters.root.shape
    width, first = states + -states % WIDTH, np.zeros(nodes + 1, np.int64)
    for node in range(nodes):
        first[node + 1] = first[node] + (1 << tree.sizes[node])
    return Workspace(
        np.zeros((nodes, width, width), np.float32),
        np.zeros((nodes, width, width), np.float32),
        np.zeros((nodes, levels, width), np.float32),
        np.zeros((columns, width), np.float32),
        first,
        np.zeros(first[-1], np.int64),
        np.zeros((first[-1], size), np.int64),
        np.empty((first[-1], size * size, width), np.float32),
        np.zeros((first[-1], width), np.float32),
        np.zeros(nodes, np.int64),
        np.zeros((nodes, size, width), np.float32),
        np.zeros((nodes, width), np.float32),
        np.zeros((size, size), np.float64),
    )


@uncounted
def lay_out(parameters: Parameters, work: Workspace) -> None:
    nodes, states, levels = parameters.level_chances.shape
    for node in range(nodes):
        for state in range(states):
            for own in range(states):
                chance = max(parameters.transition[node, state, own], LEAST_CHANCE)
                work.downward[node, state, own] = work.upward[node, own, state] = chance
            for level in range(levels):
                work.by_level[node, level, state] = max(parameters.level_chances[node, state, level], LEAST_CHANCE)
    for column in range(len(work.location)):
        for state in range(states):
            work.location[column, state] = parameters.location[column, state]
    for pattern in range(len(work.seen)):
        work.seen[pattern] = -1


@uncounted
def _factorise_pattern(tree: Tree, parameters: Parameters, work: Workspace, node: int, mask: int) -> None:
    size, pattern, matrix, root = tree.sizes[node], work.first_pattern[node] + mask, work.matrix, parameters.root
    seen, unseen = 0, size
    for place in range(size):
        if mask >> place & 1:
            work.order[pattern, seen] = tree.members[node, place]
            seen += 1
        else:
            unseen -= 1
            work.order[pattern, unseen] = tree.members[node, place]
    work.seen[pattern], freedom = seen, np.float64(parameters.freedom[node])
    constant = math.lgamma((freedom + seen) / 2) - math.lgamma(freedom / 2) - seen / 2 * math.log(freedom * math.pi)

    for state in range(work.belief.shape[1]):
        exists, volume = state < root.shape[2], 1.0
        for i in range(size):
            for j in range(i + 1):
                one, other, matrix[i, j] = work.order[pattern, i], work.order[pattern, j], 0 if exists else i == j
                for place in range(size if exists else 0):
                    matrix[i, j] += np.float64(root[one, place, state]) * root[other, place, state]
        factorise(matrix, size)
        for i in range(size):
            volume *= matrix[i, i] if i < seen else 1
            for j in range(i + 1):
                work.factor[pattern, i * size + j, state] = 1 / matrix[i, i] if i == j else matrix[i, j]
        work.log_norm[pattern, state] = constant - math.log(volume) if exists else -_HUGE


@borrowing
def _emit_group(tree: Tree, parameters: Parameters, work: Workspace, node: int, codes: Singles, row: int) -> float:
    """Set the node's belief to the density of its seen cells, and return the logarithm of the factor left out."""
    size, mask, freedom = tree.sizes[node], 0, parameters.freedom[node]
    for place in range(size):
        mask |= (not math.isnan(codes[row, tree.members[node, place]])) << place
    pattern = work.pattern[node] = work.first_pattern[node] + mask
    if work.seen[pattern] < 0:
        _factorise_pattern(tree, parameters, work, node, mask)

    highest = full(-_HUGE)
    for start in range(0, work.belief.shape[1], WIDTH):
        distance = full(0)
        for i in range(work.seen[pattern]):
            column = work.order[pattern, i]
            rest = codes[row, column] - load(work.location, (column, start))
            for j in range(i):
                rest -= load(work.factor, (pattern, i * size + j, start)) * load(work.residual, (node, j, start))
            rest *= load(work.factor, (pattern, i * size + i, start))
            store(work.residual, (node, i, start), rest)
            distance += rest * rest
        falloff = lanes.log(1 + lanes.minimum(distance * (1 / freedom), _HUGE)) * ((freedom + work.seen[pattern]) / 2)
        logs = load(work.log_norm, (pattern, start)) - falloff
        store(work.belief, (node, start), logs)
        highest = lanes.maximum(highest, logs)
    top = lanes.largest(highest)
    for start in range(0, work.belief.shape[1], WIDTH):
        likelihood = lanes.exp(load(work.belief, (node, start)) - top)
        store(work.belief, (node, start), lanes.maximum(likelihood, _LEAST_BELIEF))
    return top


@borrowing
def _pass_up(work: Workspace, node: int, parent: int, states: int) -> float:
    """Fold a node's belief into its parent's, and return the factor by which that was scaled down."""
    belief, upward, sums = work.belief, work.upward, full(0)
    for start in range(0, belief.shape[1], WIDTH):
        a = b = c = d = full(0)  # four sums, so that none waits for its last addition
        for own in range(0, states, 4):
            a += load(upward, (node, own, start)) * belief[node, own]
            b += load(upward, (node, own + 1, start)) * belief[node, own + 1]
            c += load(upward, (node, own + 2, start)) * belief[node, own + 2]
            d += load(upward, (node, own + 3, start)) * belief[node, own + 3]
        product = load(belief, (parent, start)) * (a + b + c + d)
        store(belief, (parent, start), product)
        sums = lanes.maximum(sums, product)
    top = lanes.largest(sums)
    for start in range(0, belief.shape[1], WIDTH):
        store(belief, (parent, start), lanes.maximum(load(belief, (parent, start)) * (1 / top), _LEAST_BELIEF))
    return top


@borrowing
def _posterior(work: Workspace, node: int, given: int, start: int) -> lanes.Lanes:
    """The chances of a node's states given its parent's, up to a factor."""
    return load(work.belief, (node, start)) * load(work.downward, (node, given, start))


@borrowing
def _evidence(work: Workspace, node: int, given: int) -> float:
    sums = full(0)
    for start in range(0, work.belief.shape[1], WIDTH):
        sums += _posterior(work, node, given, start)
    return lanes.total(sums)


@borrowing
def _climb(tree: Tree, parameters: Parameters, work: Workspace, codes: Singles, row: int) -> float:
    """Pass a row's messages up to the first node, and return its log density."""
    log_scale, scale = 0.0, 1.0
    for node in range(len(tree.parents)):
        if not tree.levels[node]:
            log_scale += _emit_group(tree, parameters, work, node, codes, row)
            continue
        level = codes[row, tree.members[node, 0]]
        for start in range(0, work.belief.shape[1], WIDTH):
            chances = full(1) if math.isnan(level) else load(work.by_level, (node, int(level), start))
            store(work.belief, (node, start), chances)
    for node in range(len(tree.parents) - 1, 0, -1):
        scale *= _pass_up(work, node, tree.parents[node], parameters.location.shape[1])
        if not 1e-200 < scale < 1e200:
            log_scale, scale = log_scale + math.log(scale), 1.0
    return log_scale + math.log(scale * _evidence(work, 0, 0))


@borrowing
def _draw_state(work: Workspace, node: int, given: int, rng: np.random.Generator) -> int:
    left, state = rng.random() * _evidence(work, node, given), 0
    for start in range(0, work.belief.shape[1], WIDTH):
        sums = lanes.running_total(_posterior(work, node, given, start))
        state += lanes.count_at_most(sums, full(left))
        left -= lanes.lane(sums, WIDTH - 1)
    return state


@borrowing
def _draw_level(chances: Singles, node: int, state: int, levels: int, rng: np.random.Generator) -> int:
    level, left = 0, rng.random() - chances[node, state, 0]
    while left > 0 and level < levels - 1:
        level += 1
        left -= chances[node, state, level]
    return level


@borrowing
def _fill_group(
    size: int, freedom: float, work: Workspace, node: int, hidden: Hidden, row: int, rng: np.random.Generator
) -> None:
    pattern, state, distance = work.pattern[node], hidden.states[row, node], 0.0
    seen = work.seen[pattern]
    for i in range(seen):
        distance += work.residual[node, i, state] ** 2
    weight = 2 * rng.standard_gamma((freedom + seen) / 2) / (freedom + distance)
    hidden.weights[row, node] = weight
    for i in range(seen, size):
        column, work.residual[node, i, state] = work.order[pattern, i], rng.standard_normal() / math.sqrt(weight)
        value = work.location[column, state] + work.residual[node, i, state] / work.factor[pattern, i * size + i, state]
        for j in range(i):
            value += work.factor[pattern, i * size + j, state] * work.residual[node, j, state]
        hidden.codes[row, column] = value


@uncounted
def draw_hidden(
    tree: Tree, parameters: Parameters, work: Workspace, codes: Singles, hidden: Hidden, rng: np.random.Generator
) -> None:
    """Draw each row's states, weights and missing cells, all at once given its seen cells. Call `lay_out` first."""
    for row in range(len(codes)):
        _climb(tree, parameters, work, codes, row)
        for node in range(len(tree.parents)):
            given, column = np.int64(hidden.states[row, tree.parents[node]]) if node else 0, tree.members[node, 0]
            state = min(_draw_state(work, node, given, rng), parameters.location.shape[1] - 1)
            hidden.states[row, node] = state
            if not tree.levels[node]:
                _fill_group(tree.sizes[node], parameters.freedom[node], work, node, hidden, row, rng)
            elif math.isnan(codes[row, column]):
                hidden.codes[row, column] = _draw_level(parameters.level_chances, node, state, tree.levels[node], rng)


@subroutine
def _one(stack: Parameters, draw: int) -> Parameters:
    return Parameters(stack[0][draw], stack[1][draw], stack[2][draw], stack[3][draw], stack[4][draw])


@kernel
def fill_log_densities(tree: Tree, stack: Parameters, codes: Singles, densities: NDArray[np.float64]) -> None:
    """By draw and row."""
    work = new_workspace(tree, _one(stack, 0))
    for draw in range(len(densities)):
        _log_densities(tree, _one(stack, draw), work, codes, densities[draw])


@uncounted
def _log_densities(
    tree: Tree, parameters: Parameters, work: Workspace, codes: Singles, densities: NDArray[np.float64]
) -> None:
    lay_out(parameters, work)
    for row in range(len(codes)):
        densities[row] = _climb(tree, parameters, work, codes, row)


@kernel
def fill_cells(
    tree: Tree, stack: Parameters, draws: NDArray[np.int64], codes: Singles, copies: Singles, rng: np.random.Generator
) -> None:
    """Complete each copy of the rows under its own draw."""
    work, shape = new_workspace(tree, _one(stack, 0)), (len(codes), len(tree.parents))
    states, weights = np.zeros(shape, np.uint8), np.zeros(shape, np.float32)
    for copy in range(len(draws)):
        parameters = _one(stack, draws[copy])
        if copy == 0 or draws[copy] != draws[copy - 1]:
            lay_out(parameters, work)
        draw_hidden(tree, parameters, work, codes, Hidden(states, weights, copies[copy]), rng)
