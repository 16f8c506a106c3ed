"""The log likelihood of all pairs within a block, and its gradient.

One node's pairs are visited at a time, in short passes. In a single long one, each step would wait for the last.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.networks.latent_space.compiled.blocks import BACK, OUT, Blocks
from bayesembed.models.networks.latent_space.compiled.dyads import SAFE_DIRECTED_PRODUCT, SAFE_PRODUCT, dyad_given
from bayesembed.models.networks.latent_space.compiled.layout import (
    INTERCEPT,
    SMOOTHING,
    UNTIED,
    Layout,
    dim_of,
)
from bayesembed.models.networks.latent_space.compiled.rows import Rows
from bayesembed.models.networks.latent_space.compiled.terms import PairTerms, Row, add_row_slopes, fill_row, make_row
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import borrowing, subroutine
from bayesembed.numerics.lanes import (
    WIDTH,
    Lanes,
    add,
    aligned,
    decay,
    exp,
    full,
    if_positive,
    inverse_sqrt,
    load,
    log,
    minimum,
    store,
    total,
)

_STIFFNESS, _DECAY = 2, 3


class _Block(NamedTuple):
    """The place in the block is the last axis."""

    states: NDArray[np.uint8]
    columns: Singles  # of the nodes' rows
    pulls: Singles  # the slopes by those
    own: Singles  # by place and column, the rest of the slopes: from the pairs with later places
    pairs: Singles  # of one node: the affinities OUT and BACK, the _STIFFNESS, and the _DECAY of each affinity
    row: Row


@borrowing
def closeness_of(layout: Layout, summed: Lanes) -> tuple[Lanes, Lanes]:
    """From an inner product or a squared distance, what it adds to the affinity and how hard that pulls."""
    if layout.inner:
        return summed, full(1)
    inverse = inverse_sqrt(summed + SMOOTHING)
    return -(summed + SMOOTHING) * inverse, inverse


@borrowing
def _find_affinities(layout: Layout, block: _Block, i: int, first: int, intercept: float) -> None:
    dim, columns = dim_of(layout), block.columns
    sending, receiving = full(intercept + columns[dim, i]), full(intercept + columns[dim + 1, i])
    for j in range(first, columns.shape[1], WIDTH):
        summed = full(0)
        for axis in range(dim):
            here, there = full(columns[axis, i]), load(columns, (axis, j))
            summed += here * there if layout.inner else (there - here) * (there - here)
        closeness, stiffness = closeness_of(layout, summed)
        store(block.pairs, (_STIFFNESS, j), stiffness)
        out = sending + load(columns, (dim + layout.directed, j)) + load(block.row.sums, (OUT, j))
        store(block.pairs, (OUT, j), out + closeness)
        if layout.directed:
            back = receiving + load(columns, (dim, j)) + load(block.row.sums, (BACK, j))
            store(block.pairs, (BACK, j), back + closeness)
    for way in range(1 + layout.directed):
        for j in range(first, columns.shape[1], WIDTH):
            store(block.pairs, (_DECAY + way, j), decay(load(block.pairs, (way, j))))


@borrowing
def _weigh(directed: bool, block: _Block, i: int, first: int, reciprocity: Lanes, bond: Lanes) -> tuple[Lanes, Lanes]:
    """Find the slopes by the affinities. Returns the log likelihood, and its slope by reciprocity."""
    value, by_reciprocity, padded = full(0), full(0), block.columns.shape[1]
    stride = WIDTH * (SAFE_DIRECTED_PRODUCT if directed else SAFE_PRODUCT)
    for start in range(first, padded, stride):
        product = full(1)
        for j in range(start, min(start + stride, padded), WIDTH):
            out, back = load(block.pairs, (OUT, j)), load(block.pairs, (BACK, j))
            decays = load(block.pairs, (_DECAY + OUT, j)), load(block.pairs, (_DECAY + BACK, j))
            common, factor, out_chance, back_chance, both_chance = dyad_given(directed, out, back, decays, bond)
            state = load(block.states, (OUT, i, j))
            observed = minimum(state, UNTIED)
            tied = state - observed
            value += tied * out - observed * common
            product *= if_positive(observed, factor, 1)
            store(block.row.slopes, (OUT, j), tied - observed * out_chance)
            if directed:
                returned = observed * load(block.states, (BACK, i, j))
                value += returned * (back + tied * reciprocity)
                by_reciprocity += tied * returned - observed * both_chance
                store(block.row.slopes, (BACK, j), returned - observed * back_chance)
        value -= log(product)
    return value, by_reciprocity


@borrowing
def _pull(layout: Layout, block: _Block, i: int, first: int) -> float:
    """Pass the slopes by the affinities on to the nodes. Returns their sum."""
    dim, padded, sent, received = dim_of(layout), block.columns.shape[1], full(0), full(0)
    for j in range(first, padded, WIDTH):
        slope = load(block.row.slopes, (OUT, j))
        sent += slope
        add(block.pulls, (dim + layout.directed, j), slope)
        if layout.directed:
            back = load(block.row.slopes, (BACK, j))
            received, slope = received + back, slope + back
            add(block.pulls, (dim, j), back)
        store(block.pairs, (_STIFFNESS, j), slope * load(block.pairs, (_STIFFNESS, j)))
    for axis in range(dim):
        here, own = full(block.columns[axis, i]), full(0)
        for j in range(first, padded, WIDTH):
            tension, there = load(block.pairs, (_STIFFNESS, j)), load(block.columns, (axis, j))
            if layout.inner:
                own += tension * there
                add(block.pulls, (axis, j), tension * here)
            else:
                own += tension * (there - here)
                store(block.pulls, (axis, j), load(block.pulls, (axis, j)) - tension * (there - here))
        block.own[i, axis] = total(own)
    block.own[i, dim], block.own[i, dim + 1] = total(sent), total(received)
    return total(sent + received)


@subroutine
def add_block(
    layout: Layout,
    blocks: Blocks,
    terms: PairTerms,
    members: NDArray[np.int64],
    rows: Rows,
    scalars: Floats,
    slopes: Floats,
) -> float:
    """Return the block's share of the log likelihood, and add its gradient to the rows' and the scalars' slopes."""
    width, padded = dim_of(layout) + 2, blocks.states.shape[2]
    row = make_row(terms, members, padded)
    block = _Block(
        blocks.states, aligned(width, padded), aligned(width, padded), aligned(padded, width), aligned(5, padded), row
    )
    for place, node in enumerate(members):
        for column in range(width):
            block.columns[column, place] = rows.values[node, column]
    intercept = np.float32(scalars[INTERCEPT])
    reciprocity = full(scalars[layout.reciprocity.first] * layout.reciprocity.size)
    bond, value, by_intercept, by_reciprocity = exp(reciprocity), 0.0, 0.0, 0.0
    for i in range(blocks.states.shape[1]):
        first = max(i + 1, blocks.split) // WIDTH * WIDTH
        if len(terms.slots):
            fill_row(terms, row, blocks.seats, members[i], first, scalars)
        _find_affinities(layout, block, i, first, intercept)
        if layout.directed:  # each constant compiles to a loop of its own
            summed, mutual = _weigh(True, block, i, first, reciprocity, bond)
            by_reciprocity += total(mutual)
        else:
            summed, _ = _weigh(False, block, i, first, reciprocity, bond)
        value += total(summed)
        by_intercept += _pull(layout, block, i, first)
        if len(terms.slots):
            add_row_slopes(terms, row, first, blocks.scale, slopes)
    for place, node in enumerate(members):
        for column in range(width):
            rows.slopes[node, column] += blocks.scale * (block.pulls[column, place] + block.own[place, column])
    slopes[INTERCEPT] += blocks.scale * by_intercept
    slopes[layout.reciprocity.first] += blocks.scale * by_reciprocity * layout.reciprocity.size
    return blocks.scale * value
