"""The two updates of the SVI engine, compiled, since a large network has millions of unknowns."""

import math

import numpy as np

from bayesembed.inference.engine import Generator, Vector
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, inline, kernel
from bayesembed.numerics.lanes import WIDTH, exp, load, log, magnitude, maximum, normal, store, uniform

LEARNING_RATE = 0.1
_SMOOTHING = 0.1  # of the running mean of gradients

TIME_STEP = 0.25  # in standard deviations of a coordinate given the others
_FRICTION = 0.15
_THERMOSTAT_MASS = 300
_HARDEST_KICK = 10


@inline
def _in_lanes(values: Vector) -> Singles:
    singles = np.zeros(len(values) + WIDTH, np.float32)
    for i in range(len(values)):
        singles[i] = values[i]
    return singles


@kernel
def perturb(guide: Vector, rng: Generator) -> Vector:
    """A draw from independent Gaussians, given their means and the logarithms of their standard deviations."""
    offsets = _in_lanes(guide[1])
    for start in range(0, guide.shape[1], WIDTH):
        store(offsets, (start,), exp(load(offsets, (start,))) * normal(rng))
    return guide[0] + offsets[: guide.shape[1]]


@inline
def _paces(guide: Vector, done: float) -> Singles:
    """Steps begin in proportion to the mean, to travel far, and end in proportion to the sd, to settle finely."""
    paces, log_sds = _in_lanes(guide[0]), _in_lanes(guide[1])
    for start in range(0, guide.shape[1], WIDTH):
        log_size = log(maximum(magnitude(load(paces, (start,))), 1))
        store(paces, (start,), exp((1 - done) * log_size + done * (load(log_sds, (start,)) + math.log(0.3))))
    return paces


@borrowing
def _direction(means: Vector, squares: Vector, i: int, gradient: float, forgetting: float) -> float:
    mean = means[i] + _SMOOTHING * (gradient - means[i])
    square = squares[i] + forgetting * (gradient**2 + 1e-30 - squares[i])
    means[i], squares[i] = mean, square
    return LEARNING_RATE * mean / math.sqrt(square)


@kernel
def climb(guide: Vector, moments: tuple[Vector, Vector], drawn: Vector, slope: Vector, number: int, steps: int) -> None:
    """A step of Adam up the evidence lower bound, from the slope at one draw."""
    (means, squares), done = moments, number / steps
    # A short memory at first, or the steep slopes around a distant start would damp the steps for long.
    forgetting = max(_SMOOTHING * 0.2**done, 1 / (number + 1))
    paces, sd_pace = _paces(guide, done), 0.1**done
    for i in range(len(slope)):
        by_log_sd = slope[i] * (drawn[i] - guide[0, i]) + 1
        guide[1, i] += sd_pace * _direction(means[1], squares[1], i, by_log_sd, forgetting)
    for i in range(len(slope)):
        guide[0, i] += paces[i] * _direction(means[0], squares[0], i, slope[i], forgetting)


@kernel
def track(drift: Vector, variance: Vector, slope: Vector, forgetting: float) -> None:
    """Update the running mean and variance of the gradient."""
    for i in range(len(slope)):
        drift[i] += _SMOOTHING * (slope[i] - drift[i])
        variance[i] += forgetting * ((slope[i] - drift[i]) ** 2 + 1e-30 - variance[i])


@kernel
def langevin(
    position: Vector, momentum: Vector, thermostat: Vector, slope: Vector, variance: Vector, rng: Generator
) -> None:
    """A step that is scaled by the gradient's own spread, so that curvature and noise are both at most 1."""
    kept, fresh = math.exp(-TIME_STEP * _FRICTION), math.sqrt(1 - math.exp(-2 * TIME_STEP * _FRICTION))
    # The momentum sums the noise of many steps, so that need not be normal, and uniform numbers are cheaper.
    noise = np.empty(len(position) + WIDTH, np.float32)
    for start in range(0, len(position), WIDTH):
        store(noise, (start,), (uniform(rng) - 0.5) * math.sqrt(12))
    for i in range(len(position)):
        reach = TIME_STEP / math.sqrt(variance[i])
        kicked = momentum[i] + min(max(reach * slope[i], -_HARDEST_KICK), _HARDEST_KICK)
        damped = kicked * kept * (1 - TIME_STEP * thermostat[i]) + fresh * noise[i]
        position[i] += reach / 2 * (kicked + damped)
        momentum[i] = damped
        # Noise alone never needs more, and more would hold back a coordinate that has far to go.
        thermostat[i] = min(thermostat[i] + TIME_STEP / _THERMOSTAT_MASS * (damped**2 - 1), TIME_STEP)
