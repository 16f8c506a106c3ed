"""One No-U-Turn transition for a density compiled with numba (Hoffman and Gelman, 2014; Betancourt, 2017).

Momenta are standard normal, and `scale` turns them into velocities.
"""

import math
from typing import Any

import numpy as np

from bayesembed.inference.engine import Generator, Vector
from bayesembed.numerics.compiling import inline, kernel
from bayesembed.numerics.scalars import dot

_DIVERGENCE = 1000.0


@inline
def _copy(source: Vector, destination: Vector) -> None:
    for i in range(len(source)):
        destination[i] = source[i]


@inline
def _turned(first: Vector, last: Vector, momentum_sum: Vector) -> bool:
    return dot(first, momentum_sum) <= 0 or dot(last, momentum_sum) <= 0


@inline
def _leapfrog(log_density: Any, data: Any, point: Vector, scale: Vector, step: float) -> float:
    position, momentum, gradient = point[0], point[1], point[2]
    for i in range(len(scale)):
        momentum[i] += step / 2 * scale[i] * gradient[i]
        position[i] += step * scale[i] * momentum[i]
    value = log_density(position, gradient, data)
    for i in range(len(scale)):
        momentum[i] += step / 2 * scale[i] * gradient[i]
    return value


@kernel
def transition(
    log_density: Any,
    data: Any,
    position: Vector,
    gradient: Vector,
    scale: Vector,
    step: float,
    max_depth: int,
    rng: Generator,
) -> tuple[float, int, bool]:
    """Replace `position` and its `gradient`. Returns the mean acceptance, the leapfrog count, and any divergence."""
    size = len(position)
    start_value = log_density(position, gradient, data)
    momentum_sum = rng.standard_normal(size)
    start_energy = dot(momentum_sum, momentum_sum) / 2 - start_value
    ends = np.empty((2, 3, size))
    for side in range(2):
        _copy(position, ends[side, 0])
        _copy(momentum_sum, ends[side, 1])
        _copy(gradient, ends[side, 2])
    # A subtree of each height is under way at any time: keep its first momentum and its sum so far.
    firsts, sums = np.empty((max_depth, size)), np.empty((max_depth, size))
    candidate = np.empty((2, size))
    log_weight, accepted, leapfrogs = 0.0, 0.0, 0

    for depth in range(max_depth):
        side = int(rng.random() < 0.5)
        point, momentum, new_log_weight = ends[side], ends[side, 1], -np.inf
        for leaf in range(2**depth):
            value = _leapfrog(log_density, data, point, scale, step if side else -step)
            gain = start_energy - (dot(momentum, momentum) / 2 - value)
            leapfrogs += 1
            if not gain > -_DIVERGENCE:
                return accepted / leapfrogs, leapfrogs, True
            accepted += math.exp(min(gain, 0.0))
            new_log_weight = np.logaddexp(new_log_weight, gain)
            if rng.random() < math.exp(gain - new_log_weight):
                _copy(point[0], candidate[0])
                _copy(point[2], candidate[1])
            _copy(momentum, firsts[0])
            _copy(momentum, sums[0])
            for height in range(1, depth + 1):
                if not leaf >> (height - 1) & 1:  # the left half of this subtree is now whole
                    _copy(firsts[height - 1], firsts[height])
                    _copy(sums[height - 1], sums[height])
                    break
                for i in range(size):
                    sums[height, i] += sums[height - 1, i]
                if _turned(firsts[height], momentum, sums[height]):
                    return accepted / leapfrogs, leapfrogs, False

        if rng.random() < math.exp(min(new_log_weight - log_weight, 0.0)):
            _copy(candidate[0], position)
            _copy(candidate[1], gradient)
        log_weight = np.logaddexp(log_weight, new_log_weight)
        for i in range(size):
            momentum_sum[i] += sums[depth, i]
        if _turned(ends[0, 1], ends[1, 1], momentum_sum):
            break
    return accepted / leapfrogs, leapfrogs, False
