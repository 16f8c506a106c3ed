"""A particle filter in JAX, for a state and observations with additive Gaussian noise.

Half of the particles move blindly, and half are drawn towards the observation by a Kalman update of their own. The
first half bounds the weights, and the second keeps up with precise observations. The state's noise may be singular.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from bayesembed.numerics.small_matrices import solve, times

# From a state and a step's inputs to the matrix and the shift of an equation near that state, and anything else.
Linearise = Callable[[Any, Any], tuple[Any, ...]]


class Steps(NamedTuple):
    """By step. The randomness is given, since JAX's own would take longer to compile than the filter."""

    observed: Any  # with zeros for what is missing
    whitening: Any  # makes the observation's noise standard normal, and has zeros for what is missing
    inputs: Any
    cov: Any  # of the noise that leads to the step's state
    shocks: Any  # draws of that noise, by particle
    jitters: Any  # standard normals, by particle and series
    offset: Any  # uniform, for resampling


class Particles(NamedTuple):
    log_likelihood: Any  # but for the noise's normalising constants
    states: Any  # by step and particle
    survivors: Any  # by step, the particles that were resampled
    effective: Any  # by step, the number of even weights that the particles' are worth


def particle_filter(mean: Any, observe: Linearise, move: Linearise, steps: Steps) -> Particles:
    count = steps.shocks.shape[1]

    def step(centres: Any, now: Steps) -> tuple[Any, Particles]:
        def advance(centre: Any, shock: Any, jitter: Any, is_drawn: Any) -> tuple[Any, Any, Any]:
            def error(state: Any) -> tuple[Any, Any]:
                matrix, shift, *_ = observe(state, now.inputs)
                return times(now.whitening, matrix), times(now.whitening, now.observed - times(matrix, state) - shift)

            slope, miss = error(centre)
            cross = times(slope, now.cov)
            right = jnp.column_stack([miss, miss - times(slope, shock) - jitter])
            solved, log_determinant = solve(times(cross, slope.T) + jnp.eye(len(miss)), right)
            state = centre + shock + jnp.where(is_drawn, times(cross.T, solved[:, 1]), 0)
            # The odds of the drawn particles' density against the blind ones', by Bayes' rule in the linear model
            odds = (
                (miss * solved[:, 0]).sum() + log_determinant - ((miss - times(slope, state - centre)) ** 2).sum()
            ) / 2
            weight = -(error(state)[1] ** 2).sum() / 2 - jnp.logaddexp(odds, 0) + math.log(2)
            matrix, shift, *_ = move(state, now.inputs)
            return state, times(matrix, state) + shift, jnp.where(jnp.isnan(weight), -jnp.inf, weight)

        states, following, logs = jax.vmap(advance)(centres, now.shocks, now.jitters, jnp.arange(count) % 2 == 1)
        weights = jnp.exp(logs - logs.max())
        sums = weights.cumsum()
        # Systematic resampling: a particle's copies end where its share of the cumulated weights does.
        ends = jnp.ceil(sums / sums[-1] * count - now.offset).astype(int)
        survivors = jnp.zeros(count, int).at[ends].add(1, mode="drop").cumsum().clip(max=count - 1)
        log_density, effective = logs.max() + jnp.log(sums[-1] / count), sums[-1] ** 2 / (weights**2).sum()
        return following[survivors], Particles(log_density, states, survivors, effective)

    found = jax.lax.scan(step, jnp.broadcast_to(mean, (count, len(mean))), steps)[1]
    return found._replace(log_likelihood=found.log_likelihood.sum())
