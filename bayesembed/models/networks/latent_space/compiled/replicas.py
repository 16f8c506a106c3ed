"""Sixteen replicas of the unknowns, one in each lane, and their log prior.

A state has one row for each unknown: the scalars first, then `dim + 2` rows for each node.
"""

import numpy as np

from bayesembed.inference.priors import log_prior_and_slope
from bayesembed.models.networks.latent_space.compiled.layout import (
    COLUMN,
    FIRST,
    SCALE,
    SMOOTHING,
    STOP,
    Layout,
    dim_of,
    is_clustered,
    n_scalars_of,
)
from bayesembed.models.networks.latent_space.compiled.mixture import add_cluster_pulls, centre_slot, log_mixture
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, subroutine, uncounted
from bayesembed.numerics.lanes import WIDTH, Lanes, add, exp, full, load, sqrt

State = Singles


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
def _precision(layout: Layout, state: State, part: int) -> Lanes:
    return exp(-2 * load(state, (layout.parts[part, SCALE],))) / layout.shares[layout.parts[part, COLUMN]] ** 2


@borrowing
def _log_normals(layout: Layout, state: State, part: int, squares: Lanes, count: int) -> Lanes:
    return -0.5 * squares * _precision(layout, state, part) - count * load(state, (layout.parts[part, SCALE],))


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


@uncounted
def add_prior_slopes(layout: Layout, state: State, node: int, slopes: Singles) -> None:
    """Of `nodes_log_prior`, by each column of one node's row."""
    row = row_of(layout, node)
    if layout.clusters.size:
        add_cluster_pulls(layout, state, row, slopes)
    for part in range(len(layout.parts)):
        if layout.parts[part, FIRST] <= node < layout.parts[part, STOP] and not is_clustered(layout, part):
            column = layout.parts[part, COLUMN]
            add(slopes, (column,), -load(state, (row + column,)) * _precision(layout, state, part))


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
