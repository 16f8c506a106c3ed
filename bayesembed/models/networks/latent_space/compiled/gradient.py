"""The log likelihood and its gradient over the blocks and the listed pairs, sixteen pairs at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.networks.latent_space.compiled.blocks import BACK, COUNTED, HIDDEN, OUT, Blocks, Listed
from bayesembed.models.networks.latent_space.compiled.dyads import dyad
from bayesembed.models.networks.latent_space.compiled.layout import (
    INTERCEPT,
    LEVELS,
    NO_WEIGHTS,
    WEIGHT_INTERCEPT,
    WEIGHT_NOISE,
    WEIGHT_SLOPE,
    Layout,
    Unknowns,
    dim_of,
)
from bayesembed.models.networks.latent_space.compiled.rows import AXES, RECEIVING, SENDING, Rows, from_rows, in_rows
from bayesembed.models.networks.latent_space.compiled.terms import (
    NodeTerms,
    PairTerms,
    add_node_slopes,
    add_to_effects,
)
from bayesembed.models.networks.latent_space.compiled.weights import normaliser, weight_term
from bayesembed.models.networks.latent_space.compiled.within_block import add_block, closeness_of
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
    log,
    prefetch,
    softplus_and_sigmoid,
    store,
    total,
)

_BATCH = 8 * WIDTH  # listed pairs
_NUDGE = 1e-4
_SUMMED, _EFFECTS, _SHARED = 0, 1, 3  # rows of room for listed pairs. The effects take one for each way


class Observations(NamedTuple):
    blocks: Blocks
    listed: Listed
    node_terms: NodeTerms
    pair_terms: PairTerms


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
def _gather(layout: Layout, pairs: NDArray[np.int32], start: int, rows: Rows, room: Singles) -> None:
    dim, nodes = np.uint64(dim_of(layout)), rows.values  # numba tests no unsigned index for wrapping round
    receiver, block = dim + np.uint64(layout.directed), dim + np.uint64(2)
    clear(room)
    for k in range(min(_BATCH, len(pairs) - start)):
        row, summed = np.uint64(start + k), full(0)
        i, j = np.uint32(pairs[row, 0]), np.uint32(pairs[row, 1])
        prefetch(rows.slopes, (i,))
        prefetch(rows.slopes, (j,))
        for column in range(0, dim_of(layout), WIDTH):
            here, there = load(nodes, (i, column)), load(nodes, (j, column))
            term = here * there if layout.inner else (there - here) * (there - here)
            summed += load(rows.masks, (AXES, column)) * term
        room[_SUMMED, k], room[_SHARED, k] = total(summed), nodes[i, block] == nodes[j, block]
        room[_EFFECTS + OUT, k] = nodes[i, dim] + nodes[j, receiver]
        if layout.directed:
            room[_EFFECTS + BACK, k] = nodes[j, dim] + nodes[i, receiver]


@borrowing
def _scatter(layout: Layout, pairs: NDArray[np.int32], start: int, rows: Rows, room: Singles) -> None:
    own_share = full(not layout.inner)
    for column in range(0, dim_of(layout) + 2, WIDTH):
        for k in range(min(_BATCH, len(pairs) - start)):
            row, ahead = np.uint64(start + k), np.uint64(min(start + k + _BATCH, len(pairs) - 1))
            prefetch(rows.values, (np.uint32(pairs[ahead, 0]), column))
            prefetch(rows.values, (np.uint32(pairs[ahead, 1]), column))
            i, j = np.uint32(pairs[row, 0]), np.uint32(pairs[row, 1])
            here, there = load(rows.values, (i, column)), load(rows.values, (j, column))
            tension = room[_SUMMED, k] * load(rows.masks, (AXES, column))
            sending, receiving = load(rows.masks, (SENDING, column)), load(rows.masks, (RECEIVING, column))
            out, back = room[_EFFECTS + OUT, k], room[_EFFECTS + BACK, k]
            add(rows.slopes, (i, column), tension * (there - own_share * here) + out * sending + back * receiving)
            add(rows.slopes, (j, column), tension * (here - own_share * there) + back * sending + out * receiving)


@borrowing
def _weigh(layout: Layout, seen: Observations, start: int, scalars: Singles, room: Singles, slopes: Floats) -> float:
    """Turn the gathered rows of `room` into slopes, and return the pairs' terms."""
    listed, terms = seen.listed, seen.pair_terms
    reciprocity = load(scalars, (layout.reciprocity.first,)) * layout.reciprocity.size
    bond, value, by_intercept = exp(reciprocity), full(0), full(0)
    for k in range(0, min(_BATCH, len(listed.pairs) - start), WIDTH):
        row = start + k
        for column in range(len(terms.slots)):
            added = load(scalars, (terms.slots[column],)) * load(listed.covariates, (column, row))
            add(room, (_EFFECTS + terms.ways[column], k), added)
        closeness, stiffness = closeness_of(layout, load(room, (_SUMMED, k)))
        out = load(scalars, (INTERCEPT,)) + closeness + load(room, (_EFFECTS + OUT, k))
        back = load(scalars, (INTERCEPT,)) + closeness + load(room, (_EFFECTS + BACK, k))
        common, factor, out_chance, back_chance, both_chance = dyad(layout.directed, out, back, bond)
        counted, tied = load(listed.marks, (COUNTED, row)), load(listed.marks, (OUT, row))
        normalising = counted - listed.excess * load(room, (_SHARED, k))
        value += counted * tied * out - normalising * (common + log(factor))
        store(room, (_EFFECTS + OUT, k), counted * tied - normalising * out_chance)
        if layout.directed:
            given_out = back + tied * reciprocity
            either, chance = softplus_and_sigmoid(given_out)
            returned, hidden = counted * load(listed.marks, (BACK, row)), load(listed.marks, (HIDDEN, row))
            value += returned * given_out + hidden * either
            returned += hidden * chance
            store(room, (_EFFECTS + BACK, k), returned - normalising * back_chance)
            slopes[layout.reciprocity.first] += (
                total(tied * returned - normalising * both_chance) * layout.reciprocity.size
            )
        for way in range(1 + layout.directed if layout.weight_kind != NO_WEIGHTS else 0):
            weighed, response = load(listed.marks, (way, row)), load(listed.responses, (way, row))
            term, slope = _add_weights(layout, weighed, response, back if way else out, scalars, slopes)
            value += term
            add(room, (_EFFECTS + way, k), slope)
        for column in range(len(terms.slots)):
            slope = load(room, (_EFFECTS + terms.ways[column], k))
            slopes[terms.slots[column]] += total(slope * load(listed.covariates, (column, row)))
        slope = load(room, (_EFFECTS + OUT, k)) + load(room, (_EFFECTS + BACK, k))
        by_intercept += slope
        store(room, (_SUMMED, k), slope * stiffness)
    slopes[INTERCEPT] += total(by_intercept)
    return total(value)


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
        at = Unknowns(at.scalars, at.nodes.T.copy().T)
        add_to_effects(layout, seen.node_terms, at)
    rows, room, value = in_rows(layout, at.nodes, seen.blocks.seats), aligned(4, _BATCH), 0.0
    for start in range(0, len(seen.listed.pairs), _BATCH):
        _gather(layout, seen.listed.pairs, start, rows, room)
        value += _weigh(layout, seen, start, scalars, room, slopes.scalars)
        _scatter(layout, seen.listed.pairs, start, rows, room)
    for members in seen.blocks.members:
        value += add_block(layout, seen.blocks, seen.pair_terms, members, rows, at.scalars, slopes.scalars)
    from_rows(rows.slopes, slopes.nodes)
    add_node_slopes(layout, seen.node_terms, slopes)
    return value + _add_normaliser(layout, at.scalars, slopes.scalars) if len(layout.tally) else value
