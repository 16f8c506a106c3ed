"""The log likelihood and its gradient in one pass over the pairs, sixteen pairs at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.networks.latent_space.blocks import BACK, COUNTED, HIDDEN, OUT, Blocks, Listed
from bayesembed.models.networks.latent_space.dyads import dyad_chances
from bayesembed.models.networks.latent_space.layout import (
    INTERCEPT,
    LEVELS,
    NO_WEIGHTS,
    SMOOTHING,
    UNTIED,
    WEIGHT_INTERCEPT,
    WEIGHT_NOISE,
    WEIGHT_SLOPE,
    Layout,
    Unknowns,
    dim_of,
)
from bayesembed.models.networks.latent_space.terms import (
    NodeTerms,
    PairTerms,
    add_node_slopes,
    add_row_slopes,
    add_to_effects,
    fill_row,
    make_row,
)
from bayesembed.models.networks.latent_space.weights import normaliser, weight_term
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import borrowing, subroutine, uncounted
from bayesembed.numerics.lanes import (
    WIDTH,
    Lanes,
    add,
    aligned,
    clear,
    exp,
    full,
    if_positive,
    load,
    maximum,
    minimum,
    softplus_and_sigmoid,
    sqrt,
    store,
    total,
)

_NUDGE = 1e-4
_SUMMED, _EFFECTS, _SHARED = 0, 1, 3  # rows of room for listed pairs. The effects take one for each way


class Observations(NamedTuple):
    blocks: Blocks
    listed: Listed
    node_terms: NodeTerms
    pair_terms: PairTerms


@borrowing
def _reciprocity(layout: Layout, scalars: Floats) -> Lanes:
    return full(scalars[layout.reciprocity.first] * layout.reciprocity.size)


@borrowing
def _closeness(layout: Layout, summed: Lanes) -> tuple[Lanes, Lanes]:
    """From an inner product or a squared distance, what it adds to the affinity and how hard that pulls."""
    if layout.inner:
        return summed, full(1)
    distance = sqrt(summed + SMOOTHING)
    return -distance, 1 / distance


@subroutine
def _add_block(
    layout: Layout, blocks: Blocks, terms: PairTerms, members: NDArray[np.int64], at: Unknowns, slopes: Unknowns
) -> float:
    dim, receiver, padded = dim_of(layout), dim_of(layout) + layout.directed, blocks.states.shape[2]
    columns, pulls, own = aligned(dim + 2, padded), aligned(dim + 2, padded), aligned(dim, WIDTH)
    for place, node in enumerate(members):
        for column in range(dim + 2):
            columns[column, place] = at.nodes[node, column]
    row, reciprocity = make_row(terms, members, padded), _reciprocity(layout, at.scalars)
    bond, intercept, value = exp(reciprocity), np.float32(at.scalars[INTERCEPT]), 0.0
    own_share = np.float32(not layout.inner)  # of a node's own position, in the pull on it
    for i in range(blocks.states.shape[1]):
        first = max(i + 1, blocks.split) // WIDTH * WIDTH
        if len(terms.slots):
            fill_row(terms, row, blocks.seats, members[i], first, at.scalars)
        sending, receiving = full(intercept + columns[dim, i]), full(intercept + columns[receiver, i])
        row_value, by_sending, by_receiving, by_reciprocity = full(0), full(0), full(0), full(0)
        for j in range(first, padded, WIDTH):
            summed = full(0)
            for axis in range(dim):
                gap = load(columns, (axis, j)) - own_share * columns[axis, i]
                summed += gap * (full(columns[axis, i]) if layout.inner else gap)
            closeness, stiffness = _closeness(layout, summed)
            out = closeness + sending + load(columns, (receiver, j)) + load(row.sums, (OUT, j))
            back = closeness + receiving + load(columns, (dim, j)) + load(row.sums, (BACK, j))
            log_normaliser, out_chance, back_chance, both_chance = dyad_chances(layout.directed, out, back, bond)
            state = load(blocks.states, (OUT, i, j))
            observed, tied = minimum(state, UNTIED), maximum(state - UNTIED, 0)
            slope = tied - observed * out_chance
            row_value += tied * out - observed * log_normaliser
            by_sending += slope
            add(pulls, (receiver, j), slope)
            store(row.slopes, (OUT, j), slope)
            if layout.directed:
                returned = observed * load(blocks.states, (BACK, i, j))
                back_slope = returned - observed * back_chance
                row_value += returned * (back + tied * reciprocity)
                by_receiving += back_slope
                by_reciprocity += tied * returned - observed * both_chance
                add(pulls, (dim, j), back_slope)
                store(row.slopes, (BACK, j), back_slope)
                slope += back_slope
            tension = slope * stiffness
            for axis in range(dim):
                there = load(columns, (axis, j))
                add(own, (axis,), tension * (there - own_share * columns[axis, i]))
                add(pulls, (axis, j), tension * (columns[axis, i] - own_share * there))
        value += total(row_value)
        slopes.scalars[INTERCEPT] += blocks.scale * total(by_sending + by_receiving)
        pulls[dim, i] += total(by_sending)
        if layout.directed:
            pulls[receiver, i] += total(by_receiving)
            slopes.scalars[layout.reciprocity.first] += blocks.scale * total(by_reciprocity) * layout.reciprocity.size
        if len(terms.slots):
            add_row_slopes(terms, row, first, blocks.scale, slopes.scalars)
        for axis in range(dim):
            pulls[axis, i] += total(load(own, (axis,)))
            store(own, (axis,), full(0))
    for place, node in enumerate(members):
        for column in range(dim + 2):
            slopes.nodes[node, column] += blocks.scale * pulls[column, place]
    return blocks.scale * value


@uncounted
def _add_weights(
    layout: Layout, tied: Lanes, response: Lanes, affinity: Lanes, scalars: Singles, slopes: Floats
) -> tuple[Lanes, Lanes]:
    """Return the weights' terms and their slopes by affinity, and add their slopes by the scalars."""
    rise = exp(load(scalars, (WEIGHT_SLOPE,)))
    location = load(scalars, (WEIGHT_INTERCEPT,)) + rise * affinity
    term, by_location, by_shape = weight_term(layout, response, location, scalars)
    by_location, by_shape = if_positive(tied, by_location, 0), if_positive(tied, by_shape, 0)
    slopes[WEIGHT_INTERCEPT] += total(by_location)
    slopes[WEIGHT_SLOPE] += total(by_location * affinity * rise)
    if layout.weight_kind != LEVELS:
        slopes[WEIGHT_NOISE] += total(by_shape)
    for number in range(layout.level_gaps.size):
        slot, by_lower = layout.level_gaps.first + number, -by_location - by_shape
        by_gap = if_positive(response - number, by_shape, 0) + if_positive(response - (number + 1), by_lower, 0)
        slopes[slot] += total(by_gap * exp(load(scalars, (slot,))))
    return if_positive(tied, term, 0), by_location * rise


@borrowing
def _gather(layout: Layout, seen: Observations, start: int, nodes: Singles, room: Singles) -> None:
    dim, receiver, pairs, seats = dim_of(layout), dim_of(layout) + layout.directed, seen.listed.pairs, seen.blocks.seats
    clear(room)
    for k in range(min(WIDTH, len(pairs) - start)):
        i, j, summed = np.uint32(pairs[start + k, 0]), np.uint32(pairs[start + k, 1]), np.float32(0)
        for axis in range(dim):
            summed += nodes[i, axis] * nodes[j, axis] if layout.inner else (nodes[j, axis] - nodes[i, axis]) ** 2
        room[_SUMMED, k], room[_SHARED, k] = summed, seats[i, 0] == seats[j, 0]
        room[_EFFECTS + OUT, k] = nodes[i, dim] + nodes[j, receiver]
        room[_EFFECTS + BACK, k] = nodes[j, dim] + nodes[i, receiver]


@borrowing
def _scatter(
    layout: Layout, pairs: NDArray[np.int32], start: int, nodes: Singles, room: Singles, slopes: Singles
) -> None:
    dim, receiver, own_share = dim_of(layout), dim_of(layout) + layout.directed, np.float32(not layout.inner)
    for k in range(min(WIDTH, len(pairs) - start)):
        i, j = np.uint32(pairs[start + k, 0]), np.uint32(pairs[start + k, 1])
        slopes[i, dim] += room[_EFFECTS + OUT, k]
        slopes[j, receiver] += room[_EFFECTS + OUT, k]
        if layout.directed:
            slopes[j, dim] += room[_EFFECTS + BACK, k]
            slopes[i, receiver] += room[_EFFECTS + BACK, k]
        for axis in range(dim):
            here, there = nodes[i, axis], nodes[j, axis]
            slopes[i, axis] += room[_SUMMED, k] * (there - own_share * here)
            slopes[j, axis] += room[_SUMMED, k] * (here - own_share * there)


@subroutine
def _add_listed(layout: Layout, seen: Observations, scalars: Singles, at: Unknowns, slopes: Unknowns) -> float:
    listed, terms, reciprocity = seen.listed, seen.pair_terms, _reciprocity(layout, at.scalars)
    room, bond, value = aligned(4, WIDTH), exp(reciprocity), 0.0
    for start in range(0, len(listed.pairs), WIDTH):
        _gather(layout, seen, start, at.nodes, room)
        for column in range(len(terms.slots)):
            added = load(scalars, (terms.slots[column],)) * load(listed.covariates, (column, start))
            add(room, (_EFFECTS + terms.ways[column],), added)
        closeness, stiffness = _closeness(layout, load(room, (_SUMMED,)))
        out = load(scalars, (INTERCEPT,)) + closeness + load(room, (_EFFECTS + OUT,))
        back = load(scalars, (INTERCEPT,)) + closeness + load(room, (_EFFECTS + BACK,))
        log_normaliser, out_chance, back_chance, both_chance = dyad_chances(layout.directed, out, back, bond)
        counted, tied = load(listed.marks, (COUNTED, start)), load(listed.marks, (OUT, start))
        normalising = counted - listed.excess * load(room, (_SHARED,))
        summed = counted * tied * out - normalising * log_normaliser
        out_slope, back_slope = counted * tied - normalising * out_chance, full(0)
        if layout.directed:
            given_out = back + tied * reciprocity
            either, chance = softplus_and_sigmoid(given_out)
            returned, hidden = counted * load(listed.marks, (BACK, start)), load(listed.marks, (HIDDEN, start))
            summed += returned * given_out + hidden * either
            returned += hidden * chance
            back_slope = returned - normalising * back_chance
            by_reciprocity = total(tied * returned - normalising * both_chance)
            slopes.scalars[layout.reciprocity.first] += by_reciprocity * layout.reciprocity.size
        store(room, (_EFFECTS + OUT,), out_slope)
        store(room, (_EFFECTS + BACK,), back_slope)
        for way in range(1 + layout.directed if layout.weight_kind != NO_WEIGHTS else 0):
            weighed, response = load(listed.marks, (way, start)), load(listed.responses, (way, start))
            term, slope = _add_weights(layout, weighed, response, back if way else out, scalars, slopes.scalars)
            summed += term
            add(room, (_EFFECTS + way,), slope)
        for column in range(len(terms.slots)):
            slope = load(room, (_EFFECTS + terms.ways[column],))
            slopes.scalars[terms.slots[column]] += total(slope * load(listed.covariates, (column, start)))
        slope = load(room, (_EFFECTS + OUT,)) + load(room, (_EFFECTS + BACK,))
        value += total(summed)
        slopes.scalars[INTERCEPT] += total(slope)
        store(room, (_SUMMED,), slope * stiffness)
        _scatter(layout, listed.pairs, start, at.nodes, room, slopes.nodes)
    return value


@uncounted
def _add_normaliser(layout: Layout, scalars: Floats, slopes: Floats) -> float:
    """numba has no digamma function; a central difference is good to eight digits here."""
    for number in range(layout.level_gaps.size if layout.weight_kind == LEVELS else 1):
        slot = layout.level_gaps.first + number if layout.weight_kind == LEVELS else WEIGHT_NOISE
        held = scalars[slot]
        for nudge in (_NUDGE, -_NUDGE):
            scalars[slot] = held + nudge
            slopes[slot] += normaliser(layout, scalars) / (2 * nudge)
        scalars[slot] = held
    return normaliser(layout, scalars)


@subroutine
def set_log_likelihood(layout: Layout, seen: Observations, scalars: Singles, at: Unknowns, slopes: Unknowns) -> float:
    """Return the log likelihood, and put its gradient into `slopes` of zero. `scalars` repeats each in all lanes."""
    if len(seen.node_terms.slots):
        at = Unknowns(at.scalars, at.nodes.copy())
        add_to_effects(layout, seen.node_terms, at)
    value = _add_listed(layout, seen, scalars, at, slopes)
    for block in range(len(seen.blocks.members)):
        value += _add_block(layout, seen.blocks, seen.pair_terms, seen.blocks.members[block], at, slopes)
    add_node_slopes(layout, seen.node_terms, slopes)
    return value + _add_normaliser(layout, at.scalars, slopes.scalars) if len(layout.tally) else value
