"""The square-root Kalman filter and smoother of a linear Gaussian system.

Given the steps before it, a state is `predicted + root @ z` with `z` standard normal. One orthogonal map takes `z` and
the step's noises to the standardised innovation, the next state's `z`, and a `rest` that nothing later depends on:

    z = shift + carry @ next_z + spread @ rest

where `shift` is linear in the innovation. Read backwards, that line gives smoothed means, covariances and draws of
whole paths. No state's covariance is inverted or subtracted, so singular ones need no special care.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import inline, kernel, summing, uncounted
from bayesembed.numerics.roots import fold

_STEADY = 1e-13  # the relative change in a root below which it is no longer computed afresh
_ROUNDING = 1e-14
_SMALL = 5  # states, up to which a product takes less time than a call to BLAS


class System(NamedTuple):
    """`y = observation @ x + offset + noise`, and then `x = transition @ x + drift + noise`.

    All but the first two are stacks: with one entry for each step, or one for all. Roots are lower triangular.
    """

    initial_mean: Floats
    initial_root: Floats
    transition: Floats
    drift: Floats
    transition_root: Floats
    observation: Floats
    offset: Floats
    observation_root: Floats


class Breakdown(ArithmeticError):
    def __init__(self, step: int, cause: str) -> None:
        super().__init__(f"The filter broke down at step {step}. {cause}")
        self.step, self.cause = step, cause


class _Factors(NamedTuple):
    """What depends on where values are missing, but not on the values. Steps in a steady state share one entry."""

    entry: NDArray[np.int64]  # of each step
    root: Floats
    gain: Floats  # the loadings of the observation, the next state and `z` on the standardised innovation
    carry: Floats
    spread: Floats


def bytes_needed(steps: int, states: int, series: int) -> int:
    """At most, to filter and smooth."""
    return 8 * steps * (4 * states**2 + (series + 2 * states) * series)


class Filtered:
    """A system that has met its observations: an array by step and series, with NaN for what is missing."""

    def __init__(self, system: System, observed: Floats) -> None:
        self.system = system = System(*map(_plain, system))
        observed = _plain(observed)
        (steps, m), n, seen = observed.shape, len(system.initial_mean), ~np.isnan(observed)
        repeats = np.ones(steps, bool)
        for stack in (seen, system.transition, system.transition_root, system.observation, system.observation_root):
            if len(stack) > 1:
                repeats[1:] &= (stack[1:] == stack[:-1]).reshape(steps - 1, -1).all(axis=1)
        shapes = (n, n), (m + 2 * n, m), (n, n), (n, n)
        self._factors = _Factors(np.empty(steps, np.int64), *(np.empty((steps, *shape)) for shape in shapes))
        self._predicted, self._shift, self.log_densities = np.empty((steps, n)), np.empty((steps, n)), np.empty(steps)

        done, is_finite = _factorise(system, seen, repeats, self._factors)
        _innovate(system, observed[:done], self._factors, self._predicted, self._shift, self.log_densities)
        if len(lost := np.flatnonzero(~np.isfinite(self.log_densities[:done]))) or not is_finite:
            cause = (
                "A mean or variance is not finite. Look for a transition that explodes, or a function that gives NaN."
            )
            raise Breakdown(int(min([done, *lost[:1]])), cause)
        if done < steps:
            cause = (
                "An observation has no variance left, to within rounding, given those before it. "
                "Add some noise, mark it as missing, or narrow a very wide initial covariance."
            )
            raise Breakdown(done, cause)

    def means(self, smoothed: bool = True) -> Floats:
        return self._walk(np.zeros((1, len(self._shift) + 1, self._shift.shape[1])), smoothed)[0]

    def covariances(self, smoothed: bool = True, last: int | None = None) -> Floats:
        """Of all the states, or of so many at the end."""
        covariances = np.empty((last or len(self._shift), *self._factors.root.shape[1:]))
        _spread_back(self._factors, smoothed, covariances)
        return covariances

    def paths(self, noise: Floats) -> Floats:
        """Draws of the last `k` states, from standard normals by draw, `k + 1` steps (the last first) and state."""
        return self._walk(_plain(noise), True)

    def _walk(self, noise: Floats, smoothed: bool) -> Floats:
        paths = np.empty((len(noise), noise.shape[1] - 1, noise.shape[2]))
        _walk_back(self._factors, self._predicted, self._shift, noise, smoothed, paths)
        return paths


def _plain(array: Floats) -> Floats:
    """Of the one type for which the kernels are compiled."""
    return np.require(array, float, ["C", "W"])


@kernel
def _factorise(system: System, seen: NDArray[np.bool_], repeats: NDArray[np.bool_], out: _Factors) -> tuple[int, bool]:
    """Return the steps made, and whether the numbers stayed finite."""
    (steps, m), n = seen.shape, len(system.initial_mean)
    # Rows are the observation, the next state and `z`. They load on the two noises in `lower`, and on `z` in `dense`.
    lower, dense = np.empty((m + 2 * n, m + n)), np.empty((m + 2 * n, n))
    noise, scrap, root, following = np.empty((m, m)), np.empty((m, m)), np.empty((n, n)), np.empty((n, n))
    widest = np.zeros(n)  # that each state has been, which sets the size of its rounding errors
    _copy(system.initial_root, 0, 0, root)
    entry, is_steady = -1, False
    for t in range(steps):
        if is_steady and repeats[t]:
            out.entry[t] = entry
            continue
        out.entry[t] = entry = entry + 1
        _copy(root, 0, 0, out.root[entry])
        for i in range(n):
            widest[i] = max(widest[i], math.sqrt(_dot(root, i, root[i])))

        observation, transition_root = _at(system.observation, t), _at(system.transition_root, t)
        _multiply(observation, root, dense[:m])
        _multiply(_at(system.transition, t), root, dense[m : m + n])
        if t == 0 or not repeats[t]:
            _copy(_at(system.observation_root, t), 0, 0, scrap)
            _root_of_seen(scrap, seen[t], noise)
        lower.fill(0.0)
        dense[m + n :].fill(0.0)
        for i in range(m):
            for j in range(i + 1):
                lower[i, j] = noise[i, j]
            if not seen[t, i]:
                lower[i, i] = 1.0
                dense[i].fill(0.0)
        for i in range(n):
            dense[m + n + i, i] = 1.0
            for j in range(i + 1):
                lower[m + i, m + j] = transition_root[i, j]
        fold(lower, dense)

        for i in range(m + n):
            if not math.isfinite(_dot(lower, i, lower[i])):
                return t, False
        for i in range(m):
            floor = math.sqrt(_dot(noise, i, noise[i]))
            for j in range(n):
                floor += abs(observation[i, j]) * widest[j]
            if seen[t, i] and not lower[i, i] > _ROUNDING * floor:
                return t, True
        _copy(lower, 0, 0, out.gain[entry])
        _copy(lower, m + n, m, out.carry[entry])
        _copy(dense, m + n, 0, out.spread[entry])
        _copy(lower, m, m, following)
        is_steady = _is_close(following, root)
        if not is_steady:
            root, following = following, root
    return steps, True


@kernel
def _innovate(
    system: System, observed: Floats, factors: _Factors, predicted: Floats, shift: Floats, log_densities: Floats
) -> None:
    (steps, m), n = observed.shape, len(system.initial_mean)
    mean, innovation, constant = system.initial_mean.copy(), np.empty(m), 0.0
    for t in range(steps):
        gain, observation, transition = (
            factors.gain[factors.entry[t]],
            _at(system.observation, t),
            _at(system.transition, t),
        )
        offset, drift, now = _at(system.offset, t), _at(system.drift, t), predicted[t]
        if t == 0 or factors.entry[t] != factors.entry[t - 1]:
            constant = 0.0
            for i in range(m):
                if not math.isnan(observed[t, i]):
                    constant -= math.log(math.sqrt(2 * math.pi) * gain[i, i])
        total = constant
        for i in range(n):
            now[i] = mean[i]
            if not math.isfinite(mean[i]):
                total = math.nan
        for i in range(m):
            innovation[i] = 0.0
            if not math.isnan(observed[t, i]):
                error = observed[t, i] - offset[i] - _dot(observation, i, now) - _dot(gain, i, innovation[:i])
                innovation[i] = error / gain[i, i]
                total -= innovation[i] * innovation[i] / 2
        log_densities[t] = total
        for i in range(n):
            mean[i] = drift[i] + _dot(transition, i, now) + _dot(gain, m + i, innovation)
            shift[t, i] = _dot(gain, m + n + i, innovation)


@kernel
def _walk_back(
    factors: _Factors, predicted: Floats, shift: Floats, noise: Floats, smoothed: bool, paths: Floats
) -> None:
    draws, count, n = paths.shape
    following, z = np.empty((draws, n)), np.empty(n)
    _copy(noise.reshape(draws, -1), 0, 0, following)
    for back in range(1, count + 1):
        t = len(predicted) - back
        entry = factors.entry[t]
        root, carry, spread = factors.root[entry], factors.carry[entry], factors.spread[entry]
        for draw in range(draws):
            next_z, rest = following[draw], noise[draw, back]
            for i in range(n):
                z[i] = shift[t, i] + _dot(carry, i, next_z) + _dot(spread, i, rest)
            for i in range(n):
                paths[draw, count - back, i] = predicted[t, i] + _dot(root, i, z)
                next_z[i] = z[i] if smoothed else 0.0


@kernel
def _spread_back(factors: _Factors, smoothed: bool, covariances: Floats) -> None:
    steps, n, _ = covariances.shape
    entries = factors.entry[len(factors.entry) - steps :]
    following, root, product, dense = np.zeros((n, n)), np.empty((n, n)), np.empty((n, n)), np.empty((n, 2 * n))
    for i in range(n):
        following[i, i] = 1.0
    is_steady, cells = False, covariances.reshape(steps, -1)
    for t in range(steps - 1, -1, -1):
        entry = entries[t]
        if is_steady and entry == entries[t + 1]:
            _repeat_row(cells, t + 1, t)
            continue
        _multiply(factors.carry[entry], following, product)
        for i in range(n):
            for j in range(n):
                dense[i, j], dense[i, n + j] = product[i, j], factors.spread[entry, i, j]
        root.fill(0.0)
        fold(root, dense)
        _multiply(factors.root[entry], root, product)
        _square(product, covariances[t])
        is_steady = not smoothed or _is_close(root, following)
        if not is_steady:
            root, following = following, root


@inline
def _root_of_seen(root: Floats, seen: NDArray[np.bool_], out: Floats) -> None:
    """A triangular root in which what is missing has a row and a column of zeros. `root` is spoilt."""
    for i in range(len(seen)):
        if not seen[i]:
            root[i].fill(0.0)
    out.fill(0.0)
    fold(out, root)


@inline
def _multiply(matrix: Floats, root: Floats, out: Floats) -> None:
    if len(root) > _SMALL:
        np.dot(matrix, root, out)
        return
    for i in range(len(matrix)):
        for j in range(len(root)):
            total = 0.0
            for k in range(j, len(root)):
                total += matrix[i, k] * root[k, j]
            out[i, j] = total


@inline
def _square(root: Floats, out: Floats) -> None:
    """The covariance, exactly symmetric."""
    if len(root) > _SMALL:
        np.dot(root, root.T, out)
    for i in range(len(root)):
        for j in range(i + 1):
            out[j, i] = out[i, j] = out[i, j] if len(root) > _SMALL else _dot(root, i, root[j])


@uncounted
def _repeat_row(matrix: Floats, source: int, target: int) -> None:
    row, copy = matrix[source], matrix[target]
    for k in range(len(row)):
        copy[k] = row[k]


@inline
def _at(stack: Floats, step: int) -> Floats:
    return stack[min(step, len(stack) - 1)]


@summing
def _dot(matrix: Floats, row: int, vector: Floats) -> float:
    total = 0.0
    for k in range(len(vector)):
        total += matrix[row, k] * vector[k]
    return total


@uncounted
def _copy(source: Floats, row: int, column: int, out: Floats) -> None:
    """Fill `out` with the block of `source` that starts at a row and a column."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = source[row + i, np.uint64(column + j)]


@uncounted
def _is_close(root: Floats, other: Floats) -> bool:
    for i in range(len(root)):
        for j in range(i + 1):
            if not abs(root[i, j] - other[i, j]) <= _STEADY * root[i, i]:
                return False
    return True
