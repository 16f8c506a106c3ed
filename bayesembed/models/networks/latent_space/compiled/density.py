"""The log posterior in the coordinates that NUTS and SVI move in.

A change of variables takes out the narrow ridges. The scalars move along the layout's directions. What the likelihood
cannot see of each part of the nodes' rows is measured in the part's scale, and the scalars make up for it. The rest is
measured in its approximate posterior standard deviation given that scale, which makes a non-centred form where the
data say little and a centred one where they say much.

A large map would still take long to grow or shrink, one node at a time. So a position may end with a spare coordinate
that dilates it. That has a prior of its own, and leaves the posterior of the unknowns as it is.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesembed.inference.priors import log_prior_and_slope
from bayesembed.models.networks.latent_space.compiled.gradient import Observations, set_log_likelihood
from bayesembed.models.networks.latent_space.compiled.layout import (
    COLUMN,
    FIRST,
    SCALE,
    STOP,
    Layout,
    Unknowns,
    dim_of,
    is_clustered,
    n_scalars_of,
)
from bayesembed.models.networks.latent_space.compiled.mixture import add_mixture, centre_slot
from bayesembed.models.networks.latent_space.compiled.unseen import Unseen
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import borrowing, kernel, subroutine
from bayesembed.numerics.lanes import WIDTH, full, store
from bayesembed.numerics.scalars import dot

_DILATION_SD = 0.3


class Inputs(NamedTuple):
    layout: Layout
    unseen: Unseen
    seen: Observations


@kernel
def units_of(layout: Layout, scalars: Floats, part: int) -> tuple[float, float, float]:
    """The units of a part's unseen changes and of the rest, and the slope of the second's logarithm by the scale's."""
    scale = layout.shares[layout.parts[part, COLUMN]] * math.exp(scalars[layout.parts[part, SCALE]])
    information = layout.information / (dim_of(layout) if part < dim_of(layout) else 1)
    if is_clustered(layout, part):  # only the centres hold the map in its place
        return scale * math.sqrt(layout.n_nodes / layout.clusters.size), 1 / math.sqrt(1 + information), 0.0
    shrinkage = 1 / (1 + information * scale**2)
    return scale, scale * math.sqrt(shrinkage), shrinkage


@borrowing
def _dilation(layout: Layout, position: Floats) -> float:
    return position[-1] if len(position) > layout.n_unknowns else 0.0


@borrowing
def _add_multiple(vector: Floats | Singles, amount: float, other: Floats | Singles) -> None:
    for entry in range(len(vector)):
        vector[entry] += amount * other[entry]


@kernel
def unpack(layout: Layout, unseen: Unseen, position: Floats) -> Unknowns:
    scalars, columns = np.zeros(n_scalars_of(layout)), np.zeros((dim_of(layout) + 2, layout.n_nodes), np.float32)
    for entry in range(len(layout.slots)):
        _add_multiple(scalars, position[entry], layout.directions[entry])
    start = len(layout.slots)
    for part in range(len(layout.parts)):
        column, first, stop = layout.parts[part, COLUMN], layout.parts[part, FIRST], layout.parts[part, STOP]
        (unit, spread, _), free = units_of(layout, scalars, part), position[start : start + stop - first]
        spread *= math.exp(_dilation(layout, position) * (part < dim_of(layout)))
        values = columns[column, first:stop]
        _add_multiple(values, spread, free)
        for change in range(unseen.offsets[part], unseen.offsets[part + 1]):
            amount = dot(unseen.basis[change, first:stop], free)
            _add_multiple(values, (unit - spread) * amount, unseen.basis[change, first:stop])
            _add_multiple(scalars, unit * amount, unseen.makeup[change])
        start += stop - first
    return Unknowns(scalars, columns.T)


def pack(layout: Layout, unseen: Unseen, at: Unknowns) -> Floats:
    scalars, parts = at.scalars.copy(), []
    for part, (column, first, stop, _) in enumerate(layout.parts):
        changes, (unit, spread, _) = slice(*unseen.offsets[part : part + 2]), units_of(layout, at.scalars, part)
        values, basis = at.nodes[first:stop, column], unseen.basis[changes, first:stop]
        parts.append(values / np.float64(spread) + (1 / unit - 1 / spread) * (basis @ values) @ basis)
        scalars -= (basis @ values) @ unseen.makeup[changes]
    head = np.linalg.solve(layout.directions[:, layout.slots].T, scalars[layout.slots])
    return np.concatenate([head, *parts])


@subroutine
def _add_log_prior(layout: Layout, scalars: Singles, at: Unknowns, slopes: Unknowns) -> float:
    value = add_mixture(layout, scalars, at, slopes) if layout.clusters.size else 0.0
    for entry, row in enumerate(layout.prior_rows):
        height, slope = log_prior_and_slope(layout.priors, row, at.scalars[layout.slots[entry]])
        value += height
        slopes.scalars[layout.slots[entry]] += slope
    for part in range(len(layout.parts)):
        column, slot, squares = layout.parts[part, COLUMN], layout.parts[part, SCALE], 0.0
        precision = math.exp(-2 * at.scalars[slot]) / layout.shares[column] ** 2
        if is_clustered(layout, part):
            count = layout.clusters.size
            for cluster in range(count):
                centre = centre_slot(layout, cluster, column)
                squares += at.scalars[centre] ** 2
                slopes.scalars[centre] -= precision * at.scalars[centre]
        else:
            first, stop = layout.parts[part, FIRST], layout.parts[part, STOP]
            values = at.nodes.T[column, first:stop]
            count, squares = len(values), dot(values, values)
            _add_multiple(slopes.nodes.T[column, first:stop], -precision, values)
        value -= precision * squares / 2 + count * at.scalars[slot]
        slopes.scalars[slot] += precision * squares - count
    return value


@subroutine
def _pull_back(inputs: Inputs, position: Floats, scalars: Floats, slopes: Unknowns, gradient: Floats) -> float:
    """Write the gradient by the position, and return the log Jacobian of `unpack`."""
    layout, unseen, start = inputs.layout, inputs.unseen, len(inputs.layout.slots)
    dilation = _dilation(layout, position)
    value, by_dilation = -((dilation / _DILATION_SD) ** 2) / 2, -dilation / _DILATION_SD**2
    for part in range(len(layout.parts)):
        column, first, stop = layout.parts[part, COLUMN], layout.parts[part, FIRST], layout.parts[part, STOP]
        free, pulls = position[start : start + stop - first], gradient[start : start + stop - first]
        unit, spread, shrinkage = units_of(layout, scalars, part)
        spread *= math.exp(dilation * (part < dim_of(layout)))
        for entry, slope in enumerate(slopes.nodes.T[column, first:stop]):
            pulls[entry] = spread * slope
        n_unseen = unseen.offsets[part + 1] - unseen.offsets[part]
        by_spread, by_unit = dot(pulls, free) + len(free) - n_unseen, float(n_unseen)
        for change in range(unseen.offsets[part], unseen.offsets[part + 1]):
            basis = unseen.basis[change, first:stop]
            along, amount = dot(basis, pulls), dot(basis, free)
            wanted = unit * (along / spread + dot(unseen.makeup[change], slopes.scalars))
            by_spread, by_unit = by_spread - along * amount, by_unit + wanted * amount
            _add_multiple(pulls, wanted - along, basis)
        slopes.scalars[layout.parts[part, SCALE]] += shrinkage * by_spread + by_unit
        by_dilation += by_spread * (part < dim_of(layout))
        value += (len(free) - n_unseen) * math.log(spread) + n_unseen * math.log(unit)
        start += stop - first
    for entry in range(len(layout.slots)):
        gradient[entry] = dot(layout.directions[entry], slopes.scalars)
    if len(position) > layout.n_unknowns:
        gradient[-1] = by_dilation
    return value


@kernel
def log_density(position: Floats, gradient: Floats, inputs: Inputs) -> float:
    """Return the log posterior, up to a constant, and write its gradient."""
    layout, at = inputs.layout, unpack(inputs.layout, inputs.unseen, position)
    slopes = Unknowns(np.zeros(len(at.scalars)), np.zeros(at.nodes.T.shape, np.float32).T)
    scalars = np.empty((len(at.scalars), WIDTH), np.float32)
    for slot, scalar in enumerate(at.scalars):
        store(scalars, (slot,), full(scalar))
    value = set_log_likelihood(layout, inputs.seen, scalars, at, slopes)
    value += _add_log_prior(layout, scalars, at, slopes)
    return value + _pull_back(inputs, position, at.scalars, slopes, gradient)
