"""One Hamiltonian move of all effects and scalars together, given the tokens' topics.

Each effect is measured in its approximate posterior standard deviation given its scale: a non-centred form where the
data say little and a centred one where they say much. In those units most effects are nearly standard normal, so the
integrator turns them exactly, and takes steps only for the rest of the force.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesembed.inference.priors import log_prior_and_slope
from bayesembed.models.text.tpme.gradient import log_likelihood
from bayesembed.models.text.tpme.layout import KINDS, SUMMED, Layout, Rows
from bayesembed.models.text.tpme.odds import Unknowns, add_echoes
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import borrowing, kernel, subroutine, uncounted
from bayesembed.numerics.lanes import WIDTH, clear, full, inverse_sqrt, load, log, normal, store, total

_N_KINDS = len(KINDS)
_NUDGE = 0.1


class Workspace(NamedTuple):
    priors: Floats  # a table for each scalar
    information: Singles  # roughly the precision that the data give to each effect
    standard: Singles  # the effects in their units
    momentum: Singles
    at: Unknowns
    slopes: Unknowns


@kernel
def place(layout: Layout, work: Workspace, scalars: Floats, effects: Singles) -> None:
    """Set `work.at` to a chain's state."""
    work.at.scalars[:] = scalars
    for cell in range(0, effects.size, WIDTH):
        store(work.at.effects, (0, cell), load(effects, (0, cell)))
    add_echoes(layout, work.at)


@uncounted
def _rescale(layout: Layout, work: Workspace, source: Singles, target: Singles, to_standard: bool) -> None:
    width = source.shape[1]
    for kind in range(_N_KINDS):
        precision = np.float32(math.exp(-2 * work.at.scalars[kind]))
        for cell in range(layout.blocks[kind] * width, layout.blocks[kind + 1] * width, WIDTH):
            unit, value = inverse_sqrt(load(work.information, (0, cell)) + precision), load(source, (0, cell))
            store(target, (0, cell), value / unit if to_standard else value * unit)


@borrowing
def _push(
    work: Workspace, cells: range, precision: float, time: float, turn: tuple[float, float], measuring: bool
) -> tuple[float, float]:
    """`_kick` for some effects of one kind. Returns their parts of its value and of the slope by their scale."""
    twice, outward, (cosine, sine) = full(0), full(0), turn
    for cell in cells:
        unit = inverse_sqrt(load(work.information, (0, cell)) + precision)
        standard, from_prior = load(work.standard, (0, cell)), unit * unit * precision
        pull, before = unit * load(work.slopes.effects, (0, cell)), load(work.momentum, (0, cell))
        force = pull + (1 - from_prior) * standard
        outward += from_prior * (standard * force + 1) - 1
        momentum = before + time * force
        if measuring:
            outer = before if sine else momentum
            twice += log(from_prior) - from_prior * standard * standard - outer * outer
        store(work.standard, (0, cell), cosine * standard + sine * momentum)
        store(work.momentum, (0, cell), cosine * momentum - sine * standard)
    return total(twice) / 2, total(outward)


@subroutine
def _kick(layout: Layout, shares: Rows, work: Workspace, time: float, turn: float, measuring: bool) -> float:
    """Push the effects' momentum for a `time`, then `turn` them. Return the log density and kinetic energy between.

    The scalars' slopes are left in `work.slopes`. The log density is right only when `measuring`.
    """
    _rescale(layout, work, work.standard, work.at.effects, False)
    add_echoes(layout, work.at)
    value = log_likelihood(layout, shares, work.at, work.slopes, measuring)
    for scalar in range(len(work.priors)):
        height, slope = log_prior_and_slope(work.priors, scalar, work.at.scalars[scalar])
        value += height
        work.slopes.scalars[scalar] += slope
    rotation, width = (np.float32(math.cos(turn)), np.float32(math.sin(turn))), work.standard.shape[1]
    for kind in range(_N_KINDS):
        precision, stop = np.float32(math.exp(-2 * work.at.scalars[kind])), layout.blocks[kind + 1] * width
        for first in range(layout.blocks[kind] * width, stop, SUMMED):
            cells = range(first, min(first + SUMMED, stop), WIDTH)
            part, slope = _push(work, cells, precision, np.float32(time), rotation, measuring)
            value += part
            work.slopes.scalars[kind] += slope
    return value


@kernel
def curvature(layout: Layout, shares: Rows, work: Workspace, scalars: Floats, effects: Singles) -> Floats:
    """Minus the second derivatives of the log density by the scalars, with the effects fixed in their units."""
    work.at.scalars[:] = scalars
    _rescale(layout, work, effects, work.standard, True)
    clear(work.momentum)  # a move that diverged leaves NaN there, which even a turn of zero would pass on
    values = np.zeros((len(scalars), len(scalars)))
    for scalar in range(len(scalars)):
        for nudge in (-_NUDGE, _NUDGE):
            work.at.scalars[:] = scalars
            work.at.scalars[scalar] += nudge
            _kick(layout, shares, work, 0.0, 0.0, False)
            values[scalar] -= work.slopes.scalars / (2 * nudge)
    return values


@kernel
def move(
    layout: Layout,
    shares: Rows,
    work: Workspace,
    scalars: Floats,
    effects: Singles,
    units: Floats,
    step: float,
    steps: int,
    rng: np.random.Generator,
) -> float:
    """Update `scalars` and `effects`, and return the chance of acceptance. `units` has a direction in each column."""
    work.at.scalars[:] = scalars
    _rescale(layout, work, effects, work.standard, True)
    for cell in range(0, effects.size, WIDTH):
        store(work.momentum, (0, cell), normal(rng))
    momentum, reach = rng.standard_normal(len(scalars)), step * units
    gain = (momentum**2).sum() / 2
    for number in range(steps + 1):
        is_last = number == steps
        share = 0.5 if number == 0 or is_last else 1.0
        value = _kick(layout, shares, work, share * step, 0.0 if is_last else step, share < 1)
        momentum += share * (reach.T * work.slopes.scalars).sum(axis=1)
        if not is_last:
            work.at.scalars[:] += (reach * momentum).sum(axis=1)
        if share < 1:
            gain += value if is_last else -value
    gain -= (momentum**2).sum() / 2
    acceptance = math.exp(min(gain, 0.0)) if math.isfinite(gain) else 0.0
    if rng.random() < acceptance:
        scalars[:] = work.at.scalars
        _rescale(layout, work, work.standard, effects, False)
    return acceptance


@kernel
def stretch(
    layout: Layout,
    shares: Rows,
    work: Workspace,
    scalars: Floats,
    effects: Singles,
    by: float,
    rng: np.random.Generator,
) -> None:
    """Propose to multiply every affinity by `exp(by)`. Where the fit is close, Hamiltonian moves do that slowly."""
    factor, proposed = np.float32(math.exp(by)), scalars.copy()
    proposed[:_N_KINDS] += by
    proposed[_N_KINDS:] *= factor
    gain = by * (len(scalars) - _N_KINDS)
    for sign, values, stretched in ((-1, scalars, effects), (1, proposed, effects * factor)):
        place(layout, work, values, stretched)
        gain += sign * log_likelihood(layout, shares, work.at, work.slopes, True)
        for scalar in range(len(values)):
            gain += sign * log_prior_and_slope(work.priors, scalar, values[scalar])[0]
    if -rng.standard_exponential() < gain:
        scalars[:] = proposed
        effects *= factor
