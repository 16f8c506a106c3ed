"""No-U-Turn transitions for a density compiled with numba (Hoffman and Gelman, 2014; Betancourt, 2017).

Momenta are standard normal, and `scale` turns them into velocities.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Generator, Vector
from bayesembed.numerics.compiling import borrowing, kernel, uncounted
from bayesembed.numerics.scalars import dot

_DIVERGENCE = 1000.0
_POSITION, _MOMENTUM, _GRADIENT = range(3)  # the rows of a point


class Tuned(NamedTuple):
    """A chain's state."""

    position: Vector
    scale: Vector
    log_step: Vector  # one number, as is the next
    window_steps: NDArray[np.int64]
    moments: Vector  # sums and sums of squares, of position and gradient


class _Room(NamedTuple):
    current: Vector  # a point, whose momentum is the sum over the trajectory
    candidate: Vector
    ends: Vector
    firsts: Vector  # a subtree of each level is under way at any time: its first momentum
    sums: Vector  # and the sum of its momenta so far


@borrowing
def _copy(source: Vector, destination: Vector) -> None:
    for i in range(len(source)):
        destination[i] = source[i]


@borrowing
def _add(source: Vector, destination: Vector) -> None:
    for i in range(len(source)):
        destination[i] += source[i]


@borrowing
def _move(source: Vector, destination: Vector) -> None:
    _copy(source[_POSITION], destination[_POSITION])
    _copy(source[_GRADIENT], destination[_GRADIENT])


@borrowing
def _turned(first: Vector, last: Vector, momentum_sum: Vector) -> bool:
    return dot(first, momentum_sum) <= 0 or dot(last, momentum_sum) <= 0


@borrowing
def _leapfrog(log_density: Any, data: Any, point: Vector, scale: Vector, step: float) -> float:
    position, momentum, gradient = point[_POSITION], point[_MOMENTUM], point[_GRADIENT]
    for i in range(len(scale)):
        momentum[i] += step / 2 * scale[i] * gradient[i]
        position[i] += step * scale[i] * momentum[i]
    value = log_density(position, gradient, data)
    for i in range(len(scale)):
        momentum[i] += step / 2 * scale[i] * gradient[i]
    return value


@uncounted
def _transition(
    log_density: Any, data: Any, room: _Room, value: float, scale: Vector, step: float, rng: Generator
) -> tuple[float, float, int, bool]:
    """Move the current point. Returns its new value, the mean acceptance, the leapfrog count, and any divergence."""
    current, candidate, ends, firsts, sums = room
    momentum_sum = current[_MOMENTUM]
    for i in range(len(scale)):
        momentum_sum[i] = rng.standard_normal()
    start_energy = dot(momentum_sum, momentum_sum) / 2 - value
    for side in range(2):
        for row in range(3):
            _copy(current[row], ends[side, row])
    log_weight, accepted, leapfrogs, candidate_value = 0.0, 0.0, 0, value

    for depth in range(len(firsts)):
        side = int(rng.random() < 0.5)
        point, momentum, new_log_weight = ends[side], ends[side, _MOMENTUM], -np.inf
        for leaf in range(2**depth):
            height = _leapfrog(log_density, data, point, scale, step if side else -step)
            gain = start_energy - (dot(momentum, momentum) / 2 - height)
            leapfrogs += 1
            if not gain > -_DIVERGENCE:
                return value, accepted / leapfrogs, leapfrogs, True
            accepted += math.exp(min(gain, 0.0))
            new_log_weight = np.logaddexp(new_log_weight, gain)
            if rng.random() < math.exp(gain - new_log_weight):
                _move(point, candidate)
                candidate_value = height
            _copy(momentum, firsts[0])
            _copy(momentum, sums[0])
            for level in range(1, depth + 1):
                if not leaf >> (level - 1) & 1:  # the left half of this subtree is now whole
                    _copy(firsts[level - 1], firsts[level])
                    _copy(sums[level - 1], sums[level])
                    break
                _add(sums[level - 1], sums[level])
                if _turned(firsts[level], momentum, sums[level]):
                    return value, accepted / leapfrogs, leapfrogs, False

        if rng.random() < math.exp(min(new_log_weight - log_weight, 0.0)):
            _move(candidate, current)
            value = candidate_value
        log_weight = np.logaddexp(log_weight, new_log_weight)
        _add(sums[depth], momentum_sum)
        if _turned(ends[0, _MOMENTUM], ends[1, _MOMENTUM], momentum_sum):
            break
    return value, accepted / leapfrogs, leapfrogs, False


@kernel
def transitions(
    log_density: Any, data: Any, chain: Tuned, count: int, max_depth: int, accept: float, rng: Generator
) -> tuple[Vector, Vector]:
    """Returns the positions after each of `count` transitions, and their acceptances, leapfrog counts and divergences.

    With an acceptance to aim at, it tunes the step and adds up the moments.
    """
    size = len(chain.position)
    points, subtrees = np.empty((4, 3, size)), np.empty((2, max_depth, size))
    room = _Room(points[0], points[1], points[2:], subtrees[0], subtrees[1])
    positions, records = np.empty((count, size)), np.empty((3, count))
    position, gradient = room.current[_POSITION], room.current[_GRADIENT]
    _copy(chain.position, position)
    value = log_density(position, gradient, data)
    for number in range(count):
        # The step is varied, so that no period of the dynamics resonates with it.
        step = math.exp(chain.log_step[0]) * (0.9 + 0.2 * rng.random())
        value, acceptance, leapfrogs, diverged = _transition(log_density, data, room, value, chain.scale, step, rng)
        records[0, number], records[1, number], records[2, number] = acceptance, leapfrogs, diverged
        _copy(position, positions[number])
        if accept:
            chain.window_steps[0] += 1
            chain.log_step[0] += (acceptance - accept) / chain.window_steps[0] ** 0.7
            for row, values in enumerate((position, gradient)):
                for i in range(size):
                    chain.moments[0, row, i] += values[i]
                    chain.moments[1, row, i] += values[i] ** 2
    _copy(position, chain.position)
    return positions, records
