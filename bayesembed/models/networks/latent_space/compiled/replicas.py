"""The model's log density for sixteen replicas at once, one in each lane.

A state has one row for each unknown: the scalars first, then `dim + 2` rows for each node.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.priors import log_prior_and_slope
from bayesembed.models.networks.latent_space.compiled.dyads import SAFE_DIRECTED_PRODUCT, SAFE_PRODUCT, dyad
from bayesembed.models.networks.latent_space.compiled.layout import (
    COLUMN,
    FIRST,
    INTERCEPT,
    NO_WEIGHTS,
    SCALE,
    SMOOTHING,
    STOP,
    UNOBSERVED,
    UNTIED,
    WEIGHT_INTERCEPT,
    WEIGHT_SLOPE,
    Layout,
    dim_of,
    is_clustered,
    n_scalars_of,
)
from bayesembed.models.networks.latent_space.compiled.mixture import centre_slot, log_mixture
from bayesembed.models.networks.latent_space.compiled.weights import normaliser, weight_term
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, subroutine, uncounted
from bayesembed.numerics.lanes import WIDTH, Lanes, exp, full, load, log, softplus_and_sigmoid, sqrt

State = Singles


class Neighbours(NamedTuple):
    states: NDArray[np.uint8]  # of each pair
    covariates: Singles  # standardised, by source, target and column
    pairs: NDArray[np.int64]  # the ties
    responses: Singles
    offsets: NDArray[np.int64]  # node i is an end of ties[offsets[i] : offsets[i + 1]]
    ties: NDArray[np.int64]


@borrowing
def row_of(layout: Layout, node: int) -> int:
    return n_scalars_of(layout) + node * (dim_of(layout) + 2)


@borrowing
def distance(layout: Layout, state: State, i: int, j: int) -> Lanes:
    squared = full(SMOOTHING)
    for axis in range(dim_of(layout)):
        gap = load(state, (row_of(layout, i) + axis,)) - load(state, (row_of(layout, j) + axis,))
        squared += gap * gap
    return sqrt(squared)


@borrowing
def _closeness(layout: Layout, state: State, i: int, j: int) -> Lanes:
    if not layout.inner:
        return -distance(layout, state, i, j)
    product = full(0)
    for axis in range(dim_of(layout)):
        product += load(state, (row_of(layout, i) + axis,)) * load(state, (row_of(layout, j) + axis,))
    return product


@borrowing
def _baseline(layout: Layout, near: Neighbours, state: State, source: int, target: int) -> Lanes:
    """The part of a pair's affinity that does not depend on positions."""
    sender = load(state, (row_of(layout, source) + dim_of(layout),))
    receiver = load(state, (row_of(layout, target) + dim_of(layout) + layout.directed,))
    value = load(state, (INTERCEPT,)) + sender + receiver
    for column in range(layout.coefficients.size):
        value += load(state, (layout.coefficients.first + column,)) * near.covariates[source, target, column]
    return value


@borrowing
def tie_affinity(layout: Layout, near: Neighbours, state: State, tie: int) -> Lanes:
    source, target = near.pairs[tie, 0], near.pairs[tie, 1]
    return _baseline(layout, near, state, source, target) + _closeness(layout, state, source, target)


@borrowing
def _pair(layout: Layout, near: Neighbours, state: State, i: int, j: int) -> tuple[Lanes, Lanes]:
    """The log likelihood is the first less the logarithm of the second."""
    affinity = _baseline(layout, near, state, i, j) + _closeness(layout, state, i, j)
    common, factor, _, _, _ = dyad(False, affinity, affinity, affinity)
    return np.float32(near.states[i, j] - UNTIED) * affinity - common, factor


@borrowing
def _dyad(
    layout: Layout, near: Neighbours, state: State, i: int, j: int, reciprocity: Lanes, bond: Lanes
) -> tuple[Lanes, Lanes]:
    """Likewise for both directions, of which at least that from i to j is observed."""
    closeness, tied = _closeness(layout, state, i, j), np.float32(near.states[i, j] - UNTIED)
    out, back = _baseline(layout, near, state, i, j) + closeness, _baseline(layout, near, state, j, i) + closeness
    common, every, _, _, _ = dyad(True, out, back, bond)
    back += tied * reciprocity
    if near.states[j, i] == UNOBSERVED:
        return tied * out + softplus_and_sigmoid(back)[0] - common, every
    return tied * out + np.float32(near.states[j, i] - UNTIED) * back - common, every


@uncounted
def _presence(layout: Layout, near: Neighbours, state: State, node: int, stop: int) -> Lanes:
    """The log probability of which ties a node has with the nodes before `stop`."""
    value, reciprocity = full(0), load(state, (layout.reciprocity.first,)) * layout.reciprocity.size
    bond, stride = exp(reciprocity), SAFE_DIRECTED_PRODUCT if layout.directed else SAFE_PRODUCT
    for start in range(0, stop if layout.has_zeros else 0, stride):
        linear, product = full(0), full(1)
        if layout.directed:
            for other in range(start, min(start + stride, stop)):
                i, j = (other, node) if near.states[node, other] == UNOBSERVED else (node, other)
                if near.states[i, j] != UNOBSERVED:
                    term, factor = _dyad(layout, near, state, i, j, reciprocity, bond)
                    linear, product = linear + term, product * factor
        else:
            for other in range(start, min(start + stride, stop)):
                if near.states[node, other] != UNOBSERVED:
                    term, factor = _pair(layout, near, state, node, other)
                    linear, product = linear + term, product * factor
        value += linear - log(product)
    return value


@borrowing
def _weight(layout: Layout, near: Neighbours, state: State, tie: int) -> Lanes:
    slope = exp(load(state, (WEIGHT_SLOPE,)))
    location = load(state, (WEIGHT_INTERCEPT,)) + slope * tie_affinity(layout, near, state, tie)
    return weight_term(layout, full(near.responses[tie]), location, state)[0]


@uncounted
def node_log_likelihood(layout: Layout, near: Neighbours, state: State, node: int) -> Lanes:
    """The terms that depend on one node."""
    value = _presence(layout, near, state, node, layout.n_nodes)
    if layout.weight_kind != NO_WEIGHTS:
        for entry in range(near.offsets[node], near.offsets[node + 1]):
            value += _weight(layout, near, state, near.ties[entry])
    return value


@uncounted
def presence_log_likelihood(layout: Layout, near: Neighbours, state: State) -> Lanes:
    value = full(0)
    for node in range(layout.n_nodes):
        value += _presence(layout, near, state, node, node)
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
        value += _weight(layout, near, state, tie) + load(shares, (0,))
    return value


@borrowing
def _log_normals(layout: Layout, state: State, part: int, squares: Lanes, count: int) -> Lanes:
    log_scale = load(state, (layout.parts[part, SCALE],))
    return -0.5 / layout.shares[layout.parts[part, COLUMN]] ** 2 * squares * exp(-2 * log_scale) - count * log_scale


@uncounted
def nodes_log_prior(layout: Layout, state: State, first: int, stop: int) -> Lanes:
    """Of the nodes from `first` to `stop`, given the scalars."""
    value = full(0)
    for node in range(first, stop if layout.clusters.size else first):
        value += log_mixture(layout, state, state, row_of(layout, node))
    for part in range(len(layout.parts)):
        nodes, squares = range(max(first, layout.parts[part, FIRST]), min(stop, layout.parts[part, STOP])), full(0)
        if not is_clustered(layout, part):
            for node in nodes:
                entry = load(state, (row_of(layout, node) + layout.parts[part, COLUMN],))
                squares += entry * entry
            value += _log_normals(layout, state, part, squares, len(nodes))
    return value


@subroutine
def scalars_log_prior(layout: Layout, state: State) -> Lanes:
    heights = np.zeros(WIDTH, np.float32)
    for entry in range(len(layout.prior_rows)):
        for replica in range(WIDTH):
            free = state[layout.slots[entry], replica]
            heights[replica] += log_prior_and_slope(layout.priors, layout.prior_rows[entry], free)[0]
    value = load(heights, (0,))
    for cluster in range(layout.clusters.size):
        for axis in range(dim_of(layout)):
            centre = load(state, (centre_slot(layout, cluster, axis),))
            value += _log_normals(layout, state, axis, centre * centre, 1)
    return value


@subroutine
def log_prior(layout: Layout, state: State) -> Lanes:
    return scalars_log_prior(layout, state) + nodes_log_prior(layout, state, 0, layout.n_nodes)
