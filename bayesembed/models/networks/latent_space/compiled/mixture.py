"""The prior of clustered positions, with the labels summed out, for compiled code.

`scalars` and `points` have a row of lanes for each number, and a position starts at the row `row` of `points`.
"""

import numpy as np

from bayesembed.models.networks.latent_space.compiled.layout import Layout, Unknowns, dim_of
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, subroutine, uncounted
from bayesembed.numerics.lanes import WIDTH, Lanes, add, exp, full, lane, load, log, maximum, total


@borrowing
def scale_slot(layout: Layout, cluster: int) -> int:
    return layout.clusters.first + layout.clusters.size + cluster


@borrowing
def centre_slot(layout: Layout, cluster: int, axis: int) -> int:
    return layout.clusters.first + 2 * layout.clusters.size + cluster * dim_of(layout) + axis


@borrowing
def _offset(layout: Layout, scalars: Singles, points: Singles, row: int, cluster: int, axis: int) -> Lanes:
    """From the cluster's centre, over the axis's share."""
    return (load(points, (row + axis,)) - load(scalars, (centre_slot(layout, cluster, axis),))) / layout.shares[axis]


@borrowing
def component(layout: Layout, scalars: Singles, points: Singles, row: int, cluster: int) -> Lanes:
    """The logarithm of a cluster's mass times its density."""
    squares, log_scale = full(0), load(scalars, (scale_slot(layout, cluster),))
    for axis in range(dim_of(layout)):
        offset = _offset(layout, scalars, points, row, cluster, axis)
        squares += offset * offset
    log_mass = load(scalars, (layout.clusters.first + cluster,))
    return log_mass - dim_of(layout) * log_scale - 0.5 * squares * exp(-2 * log_scale)


@borrowing
def total_mass(layout: Layout, scalars: Singles) -> Lanes:
    mass = full(0)
    for cluster in range(layout.clusters.size):
        mass += exp(load(scalars, (layout.clusters.first + cluster,)))
    return mass


@uncounted
def log_mixture(layout: Layout, scalars: Singles, points: Singles, row: int) -> Lanes:
    highest, summed = full(-1e30), full(0)
    for cluster in range(layout.clusters.size):
        height = component(layout, scalars, points, row, cluster)
        raised = maximum(highest, height)
        highest, summed = raised, summed * exp(highest - raised) + exp(height - raised)
    return highest + log(summed / total_mass(layout, scalars))


@borrowing
def add_cluster_pulls(layout: Layout, state: Singles, row: int, slopes: Singles) -> None:
    """The slopes of `log_mixture` by one position, where `state` holds both the scalars and the points."""
    density = log_mixture(layout, state, state, row) + log(total_mass(layout, state))
    for cluster in range(layout.clusters.size):
        log_precision = -2 * load(state, (scale_slot(layout, cluster),))
        stiffness = exp(component(layout, state, state, row, cluster) - density + log_precision)
        for axis in range(dim_of(layout)):
            add(slopes, (axis,), -stiffness * _offset(layout, state, state, row, cluster, axis) / layout.shares[axis])


@subroutine
def add_mixture(layout: Layout, scalars: Singles, at: Unknowns, slopes: Unknowns) -> float:
    """Return the log prior of all positions, and add its gradient to `slopes`."""
    dim, mass, value = dim_of(layout), total_mass(layout, scalars), 0.0
    points, present = np.zeros((dim, WIDTH), np.float32), np.zeros(WIDTH, np.float32)
    for start in range(0, layout.n_nodes, WIDTH):
        count = min(WIDTH, layout.n_nodes - start)
        for k in range(WIDTH):
            present[k] = k < count
            for axis in range(dim):
                points[axis, k] = at.nodes[start + min(k, count - 1), axis]
        weight, density = load(present, (0,)), log_mixture(layout, scalars, points, 0)
        value += total(weight * density)
        for cluster in range(layout.clusters.size):
            mass_slot, squares = layout.clusters.first + cluster, full(0)
            chance = weight * exp(component(layout, scalars, points, 0, cluster) - density) / mass
            precision = exp(-2 * load(scalars, (scale_slot(layout, cluster),)))
            for axis in range(dim):
                offset = _offset(layout, scalars, points, 0, cluster, axis)
                squares += offset * offset
                pull = chance * precision * offset / layout.shares[axis]
                slopes.scalars[centre_slot(layout, cluster, axis)] += total(pull)
                for k in range(count):
                    slopes.nodes[start + k, axis] -= lane(pull, k)
            slopes.scalars[scale_slot(layout, cluster)] += total(chance * (squares * precision - dim))
            slopes.scalars[mass_slot] += total(chance - weight * exp(load(scalars, (mass_slot,))) / mass)
    return value
