"""What a planner is asked to do."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jax import Array


class Task(eqx.Module):
    """Dynamics, costs and limits. A plan pays for each action, and for the state that the action leads to.

    `dynamics` and `miss` may be pytrees, whose arrays can then change without compiling a planner again.
    """

    dynamics: Callable[[Array, Array], Array]
    miss: Callable[[Array], Array]  # a state costs the sum of the squares of this vector
    action_weight: Array  # an action costs sum(action_weight * action**2)
    low: Array
    high: Array

    def cost(self, state: Array, action: Array) -> Array:
        return (self.miss(state) ** 2).sum() + (self.action_weight * action**2).sum()


class Misses(eqx.Module):
    """How far a state is from the goal, and how deep it is inside each round obstacle."""

    goal: Array
    scale: Array
    centres: Array
    radii: Array
    obstacle_weight: Array

    def __call__(self, state: Array) -> Array:
        distances = jnp.sqrt(((state - self.centres) ** 2).sum(axis=1) + 1e-12)
        depths = jnp.maximum(1 - distances / self.radii, 0)
        return jnp.concatenate([self.scale * (state - self.goal), jnp.sqrt(self.obstacle_weight) * depths])
