"""The log posterior in the coordinates that NUTS and SVI move in.

A change of variables takes out the narrow ridges. The mean of each column of the nodes' rows, which only the prior
knows, is measured in the column's scale; the intercept absorbs the mean effects. Departures from the mean are
measured in their approximate posterior standard deviation given that scale, which makes a non-centred form where the
data say little and a centred one where they say much.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesembed.inference.priors import log_prior_and_slope
from bayesembed.models.networks.latent_space.gradient import Blocks, Unknowns, add_log_likelihood
from bayesembed.models.networks.latent_space.layout import INTERCEPT, N_SCALARS, Layout, dim_of, scale_of, width_of
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import inline, kernel


class Inputs(NamedTuple):
    layout: Layout
    blocks: Blocks


@inline
def _units(layout: Layout, scalars: Floats, column: int) -> tuple[float, float]:
    """The units of a column's mean and of the departures from it."""
    scale = layout.shares[column] * math.exp(scalars[scale_of(layout, column)])
    information = layout.information / (dim_of(layout) if column < dim_of(layout) else 1)
    return scale, scale / math.sqrt(1 + information * scale**2)


@inline
def _times_in_affinity(layout: Layout, column: int) -> int:
    return 0 if column < dim_of(layout) else 1 if layout.directed else 2


@inline
def _part(layout: Layout, vector: Floats, column: int) -> Floats:
    start = len(layout.slots) + column * layout.n_nodes
    return vector[start : start + layout.n_nodes]


@kernel
def unpack(layout: Layout, position: Floats) -> Unknowns:
    scalars, nodes = np.zeros(N_SCALARS), np.zeros((layout.n_nodes, dim_of(layout) + 2), np.float32)
    for entry, slot in enumerate(layout.slots):
        scalars[slot] = position[entry]
    for column in range(width_of(layout)):
        (scale, spread), part = _units(layout, scalars, column), _part(layout, position, column)
        mean = part.mean()
        for node in range(layout.n_nodes):
            nodes[node, column] = scale * mean + spread * (part[node] - mean)
        scalars[INTERCEPT] -= _times_in_affinity(layout, column) * scale * mean
    return Unknowns(scalars, nodes)


@kernel
def pack(layout: Layout, at: Unknowns) -> Floats:
    position = np.empty(len(layout.slots) + layout.n_nodes * width_of(layout))
    for entry, slot in enumerate(layout.slots):
        position[entry] = at.scalars[slot]
    for column in range(width_of(layout)):
        (scale, spread), part = _units(layout, at.scalars, column), _part(layout, position, column)
        mean = at.nodes[:, column].mean()
        for node in range(layout.n_nodes):
            part[node] = mean / scale + (at.nodes[node, column] - mean) / spread
        position[INTERCEPT] += _times_in_affinity(layout, column) * mean
    return position


@kernel
def log_density(position: Floats, gradient: Floats, inputs: Inputs) -> float:
    """Return the log posterior, up to a constant, and write its gradient."""
    layout, n, at = inputs.layout, inputs.layout.n_nodes, unpack(inputs.layout, position)
    slopes = Unknowns(np.zeros(N_SCALARS), np.zeros(at.nodes.shape, np.float32))
    value = add_log_likelihood(layout, inputs.blocks, at, slopes)
    # The likelihood sees only the departures, so the means answer to the priors alone.
    intercept_prior_slope = log_prior_and_slope(layout.priors, INTERCEPT, at.scalars[INTERCEPT])[1]
    for table, slot in enumerate(layout.slots):
        height, slope = log_prior_and_slope(layout.priors, table, at.scalars[slot])
        value += height
        slopes.scalars[slot] += slope
    for column in range(width_of(layout)):
        scale, spread = _units(layout, at.scalars, column)
        part, part_gradient = _part(layout, position, column), _part(layout, gradient, column)
        mean, mean_slope, shrinkage = part.mean(), slopes.nodes[:, column].mean(), (spread / scale) ** 2
        through_intercept = -_times_in_affinity(layout, column) * scale * intercept_prior_slope
        squares, outward = 0.0, 0.0
        for node in range(n):
            departure, pull = part[node] - mean, spread * (slopes.nodes[node, column] - mean_slope)
            part_gradient[node] = pull - shrinkage * departure - mean + through_intercept / n
            squares += departure**2
            outward += departure * pull
        value += ((n - 1) * math.log(shrinkage) - shrinkage * squares - n * mean**2) / 2
        slopes.scalars[scale_of(layout, column)] += (
            (1 - shrinkage) * (shrinkage * squares - (n - 1)) + shrinkage * outward + through_intercept * mean
        )
    for entry, slot in enumerate(layout.slots):
        gradient[entry] = slopes.scalars[slot]
    return value
