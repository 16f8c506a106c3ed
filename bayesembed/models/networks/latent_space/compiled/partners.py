"""The log likelihood of one node's pairs and its gradient, for sixteen replicas at once.

The pairs are visited in short passes. In a single long one, each step would wait for the last.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.networks.latent_space.compiled.blocks import BACK, OUT
from bayesembed.models.networks.latent_space.compiled.dyads import SAFE_DIRECTED_PRODUCT, SAFE_PRODUCT, dyad_given
from bayesembed.models.networks.latent_space.compiled.layout import (
    INTERCEPT,
    NO_WEIGHTS,
    UNOBSERVED,
    UNTIED,
    WEIGHT_INTERCEPT,
    WEIGHT_SLOPE,
    Layout,
    dim_of,
    n_scalars_of,
)
from bayesembed.models.networks.latent_space.compiled.replicas import State, row_of
from bayesembed.models.networks.latent_space.compiled.weights import normaliser, weight_term
from bayesembed.models.networks.latent_space.compiled.within_block import closeness_of
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, subroutine, uncounted
from bayesembed.numerics.lanes import WIDTH, Lanes, add, decay, exp, full, load, log, softplus_and_sigmoid, store

# The planes of the room. The affinities take the first two, OUT and BACK, and decays and then slopes the next two.
_DECAY = _SLOPE = 2
_STIFFNESS, PLANES = 4, 5


class Neighbours(NamedTuple):
    states: NDArray[np.uint8]  # of each pair
    covariates: Singles  # standardised, by source, target and column
    split: int  # the first node of a second mode, or else 0
    pairs: NDArray[np.int64]  # the ties
    responses: Singles
    offsets: NDArray[np.int64]  # node i is an end of ties[offsets[i] : offsets[i + 1]]
    ties: NDArray[np.int64]
    room: Singles  # a chain's own, by plane, partner and lane


@borrowing
def _summed(inner: bool, layout: Layout, state: State, i: int, j: int) -> Lanes:
    """An inner product or a squared distance."""
    summed = full(0)
    for axis in range(dim_of(layout)):
        here, there = load(state, (row_of(layout, i) + axis,)), load(state, (row_of(layout, j) + axis,))
        summed += here * there if inner else (there - here) * (there - here)
    return summed


@borrowing
def _effects(layout: Layout, state: State, source: int, target: int) -> Lanes:
    sender = load(state, (row_of(layout, source) + dim_of(layout),))
    return (
        load(state, (INTERCEPT,)) + sender + load(state, (row_of(layout, target) + dim_of(layout) + layout.directed,))
    )


@borrowing
def _term(layout: Layout, near: Neighbours, state: State, source: int, target: int, column: int) -> Lanes:
    return load(state, (layout.coefficients.first + column,)) * near.covariates[source, target, column]


@borrowing
def tie_affinity(layout: Layout, near: Neighbours, state: State, tie: int) -> Lanes:
    source, target = near.pairs[tie, 0], near.pairs[tie, 1]
    value = closeness_of(layout, _summed(layout.inner, layout, state, source, target))[0]
    for column in range(layout.coefficients.size):
        value += _term(layout, near, state, source, target, column)
    return value + _effects(layout, state, source, target)


@borrowing
def _find_affinities(layout: Layout, near: Neighbours, state: State, node: int, partners: range) -> None:
    for other in partners:
        store(near.room, (OUT, other), _summed(layout.inner, layout, state, node, other))
    for other in partners:
        closeness, stiffness = closeness_of(layout, load(near.room, (OUT, other)))
        store(near.room, (_STIFFNESS, other), stiffness)
        store(near.room, (OUT, other), closeness + _effects(layout, state, node, other))
        if layout.directed:
            store(near.room, (BACK, other), closeness + _effects(layout, state, other, node))
    for column in range(layout.coefficients.size):
        for other in partners:
            add(near.room, (OUT, other), _term(layout, near, state, node, other, column))
            if layout.directed:
                add(near.room, (BACK, other), _term(layout, near, state, other, node, column))


@borrowing
def _weigh(directed: bool, near: Neighbours, node: int, partners: range, reciprocity: Lanes) -> Lanes:
    """Find the slopes by the affinities, and return the log probability of which ties there are."""
    room, value, bond = near.room, full(0), exp(reciprocity)
    for way in range(1 + directed):
        for other in partners:
            store(room, (_DECAY + way, other), decay(load(room, (way, other))))
    stride = SAFE_DIRECTED_PRODUCT if directed else SAFE_PRODUCT
    for start in range(partners.start, partners.stop, stride):
        product = full(1)
        for other in range(start, min(start + stride, partners.stop)):
            out_state = near.states[np.uint64(node), np.uint64(other)]
            back_state = near.states[np.uint64(other), np.uint64(node)] if directed else out_state
            out, back = load(room, (OUT, other)), load(room, (BACK, other))
            out_slope, back_slope = full(0), full(0)
            if out_state != UNOBSERVED or back_state != UNOBSERVED:
                decays = load(room, (_DECAY + OUT, other)), load(room, (_DECAY + BACK, other))
                common, factor, out_chance, back_chance, _ = dyad_given(directed, out, back, decays, bond)
                sent, received = full(out_state > UNTIED), full(directed and back_state > UNTIED)
                term, product = sent * out - common, product * factor
                if directed:
                    term += received * (back + sent * reciprocity)
                    if out_state == UNOBSERVED:  # summed out
                        either, sent = softplus_and_sigmoid(out + received * reciprocity)
                        term += either
                    elif back_state == UNOBSERVED:
                        either, received = softplus_and_sigmoid(back + sent * reciprocity)
                        term += either
                value, out_slope, back_slope = value + term, sent - out_chance, received - back_chance
            store(room, (_SLOPE + OUT, other), out_slope)
            if directed:
                store(room, (_SLOPE + BACK, other), back_slope)
        value -= log(product)
    return value


@uncounted
def presence(layout: Layout, near: Neighbours, state: State, node: int, partners: range) -> Lanes:
    """The log probability of which ties a node has with these partners. Affinities and slopes stay in the room."""
    _find_affinities(layout, near, state, node, partners)
    reciprocity = load(state, (layout.reciprocity.first,)) * layout.reciprocity.size
    if not layout.has_zeros:
        for other in partners:
            store(near.room, (_SLOPE + OUT, other), full(0))
            store(near.room, (_SLOPE + BACK, other), full(0))
        return full(0)
    if layout.directed:  # each constant compiles to a loop of its own
        return _weigh(True, near, node, partners, reciprocity)
    return _weigh(False, near, node, partners, reciprocity)


@borrowing
def partners_of(near: Neighbours, node: int, stop: int) -> range:
    """The nodes before `stop` with which a node can have a tie."""
    if node < near.split:
        return range(near.split, max(stop, near.split))
    return range(0, min(near.split or stop, stop))


@borrowing
def weight_and_slope(layout: Layout, near: Neighbours, state: State, tie: int, affinity: Lanes) -> tuple[Lanes, Lanes]:
    rise = exp(load(state, (WEIGHT_SLOPE,)))
    location = load(state, (WEIGHT_INTERCEPT,)) + rise * affinity
    term, by_location, _ = weight_term(layout, full(near.responses[tie]), location, state)
    return term, rise * by_location


@borrowing
def node_log_likelihood(layout: Layout, near: Neighbours, state: State, node: int) -> Lanes:
    """The terms that depend on one node."""
    value = presence(layout, near, state, node, partners_of(near, node, layout.n_nodes))
    if layout.weight_kind != NO_WEIGHTS:
        value += _node_weights(layout, near, state, node)
    return value


@uncounted
def _node_weights(layout: Layout, near: Neighbours, state: State, node: int) -> Lanes:
    value = full(0)
    for entry in range(near.offsets[node], near.offsets[node + 1]):
        tie = near.ties[entry]
        source, target = near.pairs[tie, 0], near.pairs[tie, 1]
        way, other = BACK if layout.directed and target == node else OUT, source + target - node
        term, slope = weight_and_slope(layout, near, state, tie, load(near.room, (way, other)))
        add(near.room, (_SLOPE + way, other), slope)
        value += term
    return value


@borrowing
def set_node_slopes(layout: Layout, near: Neighbours, state: State, node: int, slopes: Singles) -> None:
    """After `node_log_likelihood`, write its slope by each column of the node's row."""
    room, dim, partners = near.room, dim_of(layout), partners_of(near, node, layout.n_nodes)
    sent, received = full(0), full(0)
    for other in partners:
        slope = load(room, (_SLOPE + OUT, other))
        sent += slope
        if layout.directed:
            received, slope = received + load(room, (_SLOPE + BACK, other)), slope + load(room, (_SLOPE + BACK, other))
        store(room, (_STIFFNESS, other), slope * load(room, (_STIFFNESS, other)))
    store(slopes, (dim,), sent)
    store(slopes, (dim + 1,), received)
    for axis in range(dim):
        origin, pull = load(state, (row_of(layout, node) + axis,)) * (not layout.inner), full(0)
        for other in partners:
            pull += load(room, (_STIFFNESS, other)) * (load(state, (row_of(layout, other) + axis,)) - origin)
        store(slopes, (axis,), pull)


@uncounted
def presence_log_likelihood(layout: Layout, near: Neighbours, state: State) -> Lanes:
    value = full(0)
    for node in range(layout.n_nodes if layout.has_zeros else 0):
        value += presence(layout, near, state, node, partners_of(near, node, node))
    return value


@subroutine
def weight_log_likelihood(layout: Layout, near: Neighbours, state: State) -> Lanes:
    value = full(0)
    if layout.weight_kind == NO_WEIGHTS:
        return value
    # A share at a time, the normaliser cancels against the ties' terms and keeps the sum small.
    scalars, shares = np.empty(n_scalars_of(layout)), np.zeros(WIDTH, np.float32)
    for replica in range(WIDTH if len(layout.tally) else 0):
        for slot in range(len(scalars)):
            scalars[slot] = state[slot, replica]
        shares[replica] = normaliser(layout, scalars) / len(near.pairs)
    for tie in range(len(near.pairs)):
        affinity = tie_affinity(layout, near, state, tie)
        value += weight_and_slope(layout, near, state, tie, affinity)[0] + load(shares, (0,))
    return value
