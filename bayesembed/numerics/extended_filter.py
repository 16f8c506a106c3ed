"""The extended Kalman filter in JAX, which can differentiate it and call a user's functions from within it.

It carries covariances, in Joseph's form, because the root of a singular one has no derivative. Its results serve as a
likelihood for gradients, and as the points at which `filtering` is given a linearised system.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from bayesembed.numerics.small_matrices import sandwich, solve, times

# From a state and a step's inputs to the matrix, the shift and the noise's covariance of an equation near that state.
Linearise = Callable[[Any, Any], tuple[Any, Any, Any]]

_SETTLED = 1e-7  # of the predicted standard deviation


class Pass(NamedTuple):
    log_densities: Any
    observed_at: Any  # the state near which each step's observation was linearised
    moved_at: Any


def extended_filter(
    initial: tuple[Any, Any], observe: Linearise, move: Linearise, observed: Any, inputs: Any, iterations: Any = None
) -> Pass:
    """With `iterations`, each update is linearised up to so many times, and cannot be differentiated."""

    def step(belief: tuple[Any, Any], row: Any) -> tuple[tuple[Any, Any], Pass]:
        (values, now), (point, cov) = row, belief

        def update(near: Any) -> tuple[Any, Any, Any]:
            return _update(*belief, *observe(near, now), values)

        if iterations is not None:
            point = _fixed_point(lambda near: update(near)[0], point, jnp.sqrt(cov.diagonal()), iterations)
        mean, cov, log_density = update(point)
        matrix, drift, noise = move(mean, now)
        return (times(matrix, mean) + drift, sandwich(matrix, cov) + noise), Pass(log_density, point, mean)

    # Recomputing a step for its gradient is faster than storing its many small parts.
    return jax.lax.scan(jax.checkpoint(step, prevent_cse=False), initial, (observed, inputs))[1]


def relaxed(share: Any, last: Any, move: Any) -> Any:
    """The share of a proposed move to make, given the last proposal and its share. It damps overshooting (Aitken)."""
    change = move - last
    secant = -share * (last * change).sum() / ((change**2).sum() + 1e-300)
    # A negative secant means that the proposals grow and do not swing, so it says nothing.
    return (secant * (secant > 0) + share * (secant <= 0)).clip(0.02, 1)


def _fixed_point(improve: Callable[[Any], Any], start: Any, sd: Any, iterations: Any) -> Any:
    unit = jnp.where(sd > 0, sd, 1)

    def advance(state: Any) -> Any:
        count, point, last, share = state
        move = (improve(point) - point) / unit
        new_share = relaxed(share, last, move)
        onwards = point + new_share * move * unit, move, new_share
        back = point - share / 2 * last * unit, last, share / 2  # if the last move left the function's domain
        return count + 1, *jax.tree.map(partial(jnp.where, jnp.isfinite(move).all()), onwards, back)

    def goes_on(state: Any) -> Any:
        return (state[0] < iterations) & ((state[0] == 1) | (jnp.abs(state[2]).max() > _SETTLED))

    return jax.lax.while_loop(goes_on, advance, (1, start, jnp.zeros_like(start), 1.0))[1]


def _update(mean: Any, cov: Any, matrix: Any, offset: Any, noise: Any, values: Any) -> tuple[Any, Any, Any]:
    seen = ~jnp.isnan(values)
    error = jnp.where(seen, jnp.where(seen, values, 0) - times(matrix, mean) - offset, 0)
    matrix = jnp.where(seen[:, None], matrix, 0)
    noise = jnp.where(seen[:, None] & seen, noise, jnp.eye(len(seen)))
    cross = times(matrix, cov)
    solved, log_determinant = solve(times(cross, matrix.T) + noise, jnp.column_stack([cross, error]))
    gain = solved[:, :-1].T
    cov = sandwich(jnp.eye(len(mean)) - times(gain, matrix), cov) + sandwich(gain, noise)
    log_density = -((error * solved[:, -1]).sum() + log_determinant + seen.sum() * math.log(2 * math.pi)) / 2
    return mean + times(gain, error), (cov + cov.T) / 2, log_density
