"""The model's log density for sixteen replicas at once, one in each lane.

A state has one row for each unknown: the scalars first, then `dim + 2` rows for each node.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.priors import log_prior_and_slope
from bayesembed.models.networks.latent_space.layout import (
    COUNTS,
    INTERCEPT,
    N_SCALARS,
    NO_WEIGHTS,
    SMOOTHING,
    UNOBSERVED,
    UNTIED,
    WEIGHT_INTERCEPT,
    WEIGHT_NOISE,
    WEIGHT_SLOPE,
    Layout,
    dim_of,
    scale_of,
    width_of,
)
from bayesembed.models.networks.latent_space.weights import count_normaliser, weight_term
from bayesembed.numerics.compiling import inline, subroutine
from bayesembed.numerics.lanes import WIDTH, Lanes, decay, exp, full, load, log, maximum, sqrt

State = NDArray[np.float32]
_SAFE_PRODUCT = 32  # so many pairs' factors, each at most 4, cannot overflow


class Neighbours(NamedTuple):
    states: NDArray[np.uint8]  # of each pair
    offsets: NDArray[np.int64]  # node i is an end of ties[offsets[i] : offsets[i + 1]]
    ties: NDArray[np.int64]


@inline
def row_of(layout: Layout, node: int) -> int:
    return N_SCALARS + node * (dim_of(layout) + 2)


@inline
def distance(layout: Layout, state: State, i: int, j: int) -> Lanes:
    squared = full(SMOOTHING)
    for axis in range(dim_of(layout)):
        gap = load(state, (row_of(layout, i) + axis,)) - load(state, (row_of(layout, j) + axis,))
        squared += gap * gap
    return sqrt(squared)


@inline
def baseline(layout: Layout, state: State, source: int, target: int) -> Lanes:
    """The affinity that a pair would have at no distance."""
    sender = load(state, (row_of(layout, source) + dim_of(layout),))
    receiver = load(state, (row_of(layout, target) + dim_of(layout) + layout.directed,))
    return load(state, (INTERCEPT,)) + sender + receiver


@inline
def tie_affinity(layout: Layout, state: State, tie: int) -> Lanes:
    source, target = layout.pairs[tie, 0], layout.pairs[tie, 1]
    return baseline(layout, state, source, target) - distance(layout, state, source, target)


@inline
def _add_pair(pair_state: int, affinity: Lanes, linear: Lanes, product: Lanes) -> tuple[Lanes, Lanes]:
    """A pair's log likelihood is a linear part less a logarithm; multiplying first saves most of the logarithms."""
    if pair_state == UNOBSERVED:
        return linear, product
    tied = np.float32(pair_state - UNTIED)
    return linear + (tied * affinity - maximum(affinity, 0)), product + product * decay(affinity)


@inline
def _presence(layout: Layout, near: Neighbours, state: State, node: int, stop: int) -> Lanes:
    """The log probability of which ties a node has with the nodes before `stop`."""
    value = full(0)
    for start in range(0, stop if layout.has_zeros else 0, _SAFE_PRODUCT):
        linear, product = full(0), full(1)
        for other in range(start, min(start + _SAFE_PRODUCT, stop)):
            apart = distance(layout, state, node, other)
            outward = baseline(layout, state, node, other) - apart
            linear, product = _add_pair(near.states[node, other], outward, linear, product)
            if layout.directed:
                inward = baseline(layout, state, other, node) - apart
                linear, product = _add_pair(near.states[other, node], inward, linear, product)
        value += linear - log(product)
    return value


@inline
def _weight(layout: Layout, state: State, tie: int) -> Lanes:
    slope = exp(load(state, (WEIGHT_SLOPE,)))
    location = load(state, (WEIGHT_INTERCEPT,)) + slope * tie_affinity(layout, state, tie)
    return weight_term(layout, full(layout.responses[tie]), location, load(state, (WEIGHT_NOISE,)))[0]


@subroutine
def node_log_likelihood(layout: Layout, near: Neighbours, state: State, node: int) -> Lanes:
    """The terms that depend on one node."""
    value = _presence(layout, near, state, node, layout.n_nodes)
    if layout.weight_kind != NO_WEIGHTS:
        for entry in range(near.offsets[node], near.offsets[node + 1]):
            value += _weight(layout, state, near.ties[entry])
    return value


@subroutine
def presence_log_likelihood(layout: Layout, near: Neighbours, state: State) -> Lanes:
    value = full(0)
    for node in range(layout.n_nodes):
        value += _presence(layout, near, state, node, node)
    return value


@subroutine
def weight_log_likelihood(layout: Layout, state: State) -> Lanes:
    value, shares = full(0), np.zeros(WIDTH, np.float32)
    if layout.weight_kind == COUNTS:  # a share at a time, it cancels against the ties' terms and keeps the sum small
        for replica in range(WIDTH):
            shares[replica] = count_normaliser(layout, state[WEIGHT_NOISE, replica]) / max(len(layout.pairs), 1)
    if layout.weight_kind != NO_WEIGHTS:
        for tie in range(len(layout.pairs)):
            value += _weight(layout, state, tie) + load(shares, (0,))
    return value


@inline
def node_log_prior(layout: Layout, state: State, node: int) -> Lanes:
    value = full(0)
    for column in range(width_of(layout)):
        log_scale = load(state, (scale_of(layout, column),))
        standard = load(state, (row_of(layout, node) + column,)) * exp(-log_scale) * (1 / layout.shares[column])
        value -= 0.5 * standard * standard + log_scale
    return value


@subroutine
def log_prior(layout: Layout, state: State) -> Lanes:
    scalars = np.zeros(WIDTH, np.float32)
    for table, slot in enumerate(layout.slots):
        for replica in range(WIDTH):
            scalars[replica] += log_prior_and_slope(layout.priors, table, state[slot, replica])[0]
    value = load(scalars, (0,))
    for column in range(width_of(layout)):
        squares = full(0)
        for node in range(layout.n_nodes):
            entry = load(state, (row_of(layout, node) + column,))
            squares += entry * entry
        log_scale = load(state, (scale_of(layout, column),))
        value -= 0.5 / layout.shares[column] ** 2 * squares * exp(-2 * log_scale) + layout.n_nodes * log_scale
    return value
