"""The dynamics of codes, with what is not known about them.

Beside its trained units, the transition's last layer has random waves of the code and the action: a Gaussian process
on top of the network. The posterior of their weights is Laplace's, centred on the trained network. Near the data it
leaves a step as the network has it, and far from them it may change the step by as much as a typical one.
"""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array, vmap
from scipy.linalg import cholesky, solve_triangular

from bayesembed.inference import placement
from bayesembed.inference.engine import Generator
from bayesembed.models.dynamics.e2c.networks import Spread, Transition
from bayesembed.models.dynamics.e2c.programs import TAILS
from bayesembed.numerics.arrays import Floats, Singles

WAVES = 128
CALIBRATED_STEPS = 10
_FARTHEST = 30  # codes have a spread of about 1, and a path that leaves the map must not overflow


class Limits(eqx.Module):
    """Of the actions. Networks see them on about [-1, 1], with an action of zero still at zero if it is allowed."""

    low: Singles
    high: Singles
    rest: Singles
    strength: Singles

    @classmethod
    def of(cls, low: Singles, high: Singles) -> Self:
        rest = np.where((low <= 0) & (high >= 0), 0, (low + high) / 2)
        strength = np.maximum(high - rest, rest - low)
        return cls(low, high, rest, strength + (strength == 0))

    def scaled(self, action: Any) -> Any:
        return (action - self.rest) / self.strength


class Dynamics(eqx.Module):
    """From a code and an action, in the user's units, to the likeliest next code."""

    transition: Transition
    limits: Limits

    def __call__(self, code: Array, action: Array) -> Array:
        return self.transition(code, self.limits.scaled(action)).clip(-_FARTHEST, _FARTHEST)


class Noise(eqx.Module):
    """Errors that move the state, and errors in reading it from an image, which do not add up over the steps."""

    spread: Spread
    process: Any  # a multiple of `spread`
    reading: Any  # a standard deviation on each axis


class LastLayer(eqx.Module):
    frequencies: Any  # by the code's axes, the scaled action's and a phase, and by wave
    amplitude: Any  # on each axis, of the waves' sum under the prior
    root: Any  # on each axis, of the weights' posterior covariance

    @classmethod
    def prior(cls, amplitude: Floats, actions: int, rng: Generator) -> Self:
        """A wave turns by about two radians between two typical points."""
        size = len(amplitude) + actions
        frequencies = np.vstack([rng.normal(0, 2 / size**0.5, (size, WAVES)), rng.uniform(0, 2 * np.pi, WAVES)])
        root = np.tile(np.eye(WAVES), (len(amplitude), 1, 1))
        return cls(frequencies.astype(np.float32), amplitude.astype(np.float32), root)

    def waves(self, code: Any, action: Any) -> Any:
        return (2 / WAVES) ** 0.5 * jnp.sin(
            jnp.concatenate([code, action], -1) @ self.frequencies[:-1] + self.frequencies[-1]
        )

    def given(self, waves: Floats, sd: Floats) -> Self:
        """The posterior of `last_layer_program`."""
        designs = (waves / scale[:, None] for scale in sd.T)
        roots = [solve_triangular(cholesky(each.T @ each + np.eye(WAVES)), np.eye(WAVES)) for each in designs]
        return type(self)(self.frequencies, self.amplitude, np.array(roots))

    def draw(self, count: int, rng: Generator) -> Singles:
        """Weights by draw, axis and wave."""
        normals = rng.standard_normal((count, *self.root.shape[:2]))
        return np.stack([(self.root * each[:, None]).sum(axis=2) for each in normals], dtype=np.float32)


def last_layer_program(waves: Floats, sd: Floats) -> None:
    """At each transition, the waves change the step by no more than its error `sd`, in units of their amplitude."""
    weights = numpyro.sample("last_layer", dist.Normal().expand((sd.shape[1], WAVES)))
    numpyro.sample("change", dist.Normal(waves @ weights.T, sd), obs=jnp.zeros(sd.shape))


@placement.on()
@eqx.filter_jit
def simulate(
    dynamics: Dynamics, last_layer: LastLayer, noise: Noise, weights: Any, starts: Any, actions: Any, kicks: Any
) -> Array:
    """States after each action, by run, draw, step and axis, as are `kicks`. A draw keeps its weights throughout."""

    def path(weights: Array, start: Array, actions: Array, kicks: Array) -> Array:
        def step(code: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
            (action, kick), scaled = now, dynamics.limits.scaled(now[0])
            doubt = last_layer.amplitude * (weights * last_layer.waves(code, scaled)).sum(axis=1)
            doubt *= jnp.abs(scaled).max(initial=1)  # a typical step is no bound on that of an action past its limits
            moved = dynamics(code, action) + doubt + noise.process * noise.spread(code, scaled) * kick
            return moved, moved

        return jax.lax.scan(step, start, (actions, kicks))[1]

    return jax.lax.map(lambda run: vmap(path, (0, 0, None, 0))(weights, *run), (starts, actions, kicks))


def draw_kicks(shape: tuple[int, ...], rng: Generator) -> Singles:
    """Student's t, by step and axis last. One factor serves all axes: a collision stops a move along each of them.

    Nothing shows that errors still cancel past the calibrated steps, so there they grow as if they were systematic.
    """
    kicks = rng.standard_normal(shape) / np.sqrt(rng.chisquare(TAILS, (*shape[:-1], 1)) / TAILS)
    growth = np.sqrt(np.maximum(np.arange(1, shape[-2] + 1) / CALIBRATED_STEPS, 1))
    return (kicks * growth[:, None]).astype(np.float32)
