"""The log likelihood and its gradient in one pass over the pairs, sixteen pairs at a time.

Nodes are dealt into blocks, and all pairs within a block are visited. One block of all nodes is exact. Several random
blocks, scaled up, estimate the untied pairs' share without bias, and the ties are then added exactly from their list.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.networks.latent_space.layout import (
    COUNTS,
    INTERCEPT,
    NO_WEIGHTS,
    SMOOTHING,
    UNTIED,
    WEIGHT_INTERCEPT,
    WEIGHT_NOISE,
    WEIGHT_SLOPE,
    Layout,
    dim_of,
)
from bayesembed.models.networks.latent_space.weights import count_normaliser, weight_term
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import subroutine
from bayesembed.numerics.lanes import (
    WIDTH,
    add,
    aligned,
    full,
    load,
    maximum,
    minimum,
    softplus_and_sigmoid,
    sqrt,
    store,
    total,
)


class Blocks(NamedTuple):
    members: NDArray[np.int64]  # block, place
    states: NDArray[np.uint8]  # of the pairs of places in a block
    scale: float  # one over the chance that a pair shares a block
    listed: NDArray[np.int64]  # pairs to visit one by one: the ties first
    linear: Singles  # each adds linear * affinity + curved * softplus(affinity)
    curved: Singles


class Unknowns(NamedTuple):
    """Values of the unknowns, or the slopes of the log density by them."""

    scalars: Floats
    nodes: Singles


@subroutine
def _add_block(layout: Layout, blocks: Blocks, members: NDArray[np.int64], at: Unknowns, slopes: Unknowns) -> float:
    dim, receiver, padded = dim_of(layout), dim_of(layout) + layout.directed, blocks.states.shape[1]
    columns, pulls, own = aligned(dim + 2, padded), aligned(dim + 2, padded), aligned(dim, WIDTH)
    for place, node in enumerate(members):
        for column in range(dim + 2):
            columns[column, place] = at.nodes[node, column]
    value = 0.0
    for i in range(len(members)):
        outgoing = np.float32(at.scalars[INTERCEPT]) + columns[dim, i]
        row_value, row_slope = full(0), full(0)
        for j in range(0 if layout.directed else (i + 1) // WIDTH * WIDTH, padded, WIDTH):
            squared = full(SMOOTHING)
            for axis in range(dim):
                gap = load(columns, (axis, j)) - columns[axis, i]
                squared += gap * gap
            distance = sqrt(squared)
            affinity = outgoing + load(columns, (receiver, j)) - distance
            softplus, chance = softplus_and_sigmoid(affinity)
            state = load(blocks.states, (i, j))
            observed, tied = minimum(state, UNTIED), maximum(state - UNTIED, 0)
            slope = tied - observed * chance
            row_value += tied * affinity - observed * softplus
            row_slope += slope
            add(pulls, (receiver, j), slope)
            tension = slope / distance
            for axis in range(dim):
                pull = tension * (load(columns, (axis, j)) - columns[axis, i])
                add(own, (axis,), pull)
                add(pulls, (axis, j), -pull)
        value += total(row_value)
        slopes.scalars[INTERCEPT] += blocks.scale * total(row_slope)
        pulls[dim, i] += total(row_slope)
        for axis in range(dim):
            pulls[axis, i] += total(load(own, (axis,)))
            store(own, (axis,), full(0))
    for place, node in enumerate(members):
        for column in range(dim + 2):
            slopes.nodes[node, column] += blocks.scale * pulls[column, place]
    return blocks.scale * value


@subroutine
def _add_listed(layout: Layout, blocks: Blocks, at: Unknowns, slopes: Unknowns) -> float:
    dim, receiver, nodes = dim_of(layout), dim_of(layout) + layout.directed, at.nodes
    weight_slope = np.exp(at.scalars[WEIGHT_SLOPE])
    squares, effects, weighed = np.ones(WIDTH, np.float32), np.zeros(WIDTH, np.float32), np.zeros(WIDTH, np.float32)
    value = 0.0
    for start in range(0, len(blocks.listed), WIDTH):
        count = min(WIDTH, len(blocks.listed) - start)
        for k in range(count):
            i, j = blocks.listed[start + k, 0], blocks.listed[start + k, 1]
            squared = np.float32(SMOOTHING)
            for axis in range(dim):
                squared += (nodes[j, axis] - nodes[i, axis]) ** 2
            squares[k], effects[k] = squared, nodes[i, dim] + nodes[j, receiver]
        distance = sqrt(load(squares, (0,)))
        affinity = at.scalars[INTERCEPT] + load(effects, (0,)) - distance
        softplus, chance = softplus_and_sigmoid(affinity)
        linear, curved = load(blocks.linear, (start,)), load(blocks.curved, (start,))
        terms, slope = linear * affinity + curved * softplus, linear + curved * chance
        if layout.weight_kind != NO_WEIGHTS and start < len(layout.pairs):
            for k in range(WIDTH):
                weighed[k] = start + k < len(layout.pairs)
            is_tie, location = load(weighed, (0,)), at.scalars[WEIGHT_INTERCEPT] + weight_slope * affinity
            response, log_noise = load(layout.responses, (start,)), full(at.scalars[WEIGHT_NOISE])
            term, by_location, by_noise = weight_term(layout, response, location, log_noise)
            terms += is_tie * term
            slope += is_tie * by_location * weight_slope
            slopes.scalars[WEIGHT_INTERCEPT] += total(is_tie * by_location)
            slopes.scalars[WEIGHT_SLOPE] += total(is_tie * by_location * affinity) * weight_slope
            slopes.scalars[WEIGHT_NOISE] += total(is_tie * by_noise)
        value += total(terms)
        slopes.scalars[INTERCEPT] += total(slope)
        store(effects, (0,), slope)
        store(squares, (0,), slope / distance)
        for k in range(count):
            i, j, tension = blocks.listed[start + k, 0], blocks.listed[start + k, 1], squares[k]
            slopes.nodes[i, dim] += effects[k]
            slopes.nodes[j, receiver] += effects[k]
            for axis in range(dim):
                pull = tension * (nodes[j, axis] - nodes[i, axis])
                slopes.nodes[i, axis] += pull
                slopes.nodes[j, axis] -= pull
        store(squares, (0,), full(1))
    return value


@subroutine
def add_log_likelihood(layout: Layout, blocks: Blocks, at: Unknowns, slopes: Unknowns) -> float:
    """Return the log likelihood, and add its gradient to `slopes`."""
    value = _add_listed(layout, blocks, at, slopes)
    for block in range(len(blocks.members)):
        value += _add_block(layout, blocks, blocks.members[block], at, slopes)
    if layout.weight_kind == COUNTS:
        # numba has no digamma function; a central difference is good to eight digits here.
        log_noise, nudge = at.scalars[WEIGHT_NOISE], 1e-4
        rise = count_normaliser(layout, log_noise + nudge) - count_normaliser(layout, log_noise - nudge)
        slopes.scalars[WEIGHT_NOISE] += rise / (2 * nudge)
        value += count_normaliser(layout, log_noise)
    return value
