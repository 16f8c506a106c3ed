"""What a planner is asked to do."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesembed.data.errors import DataError

_RESERVE_STEPS = 10  # ahead of which the whole reserve is kept


class Task(eqx.Module):
    """Dynamics, costs and limits. A plan pays for each action, and for the state that the action leads to.

    `dynamics` and `miss` may be pytrees, whose arrays can then change without compiling a planner again.
    """

    dynamics: Callable[[Array, Array], Array]
    miss: Callable[[Array], Array]  # a state costs the sum of the squares of this vector
    action_weight: Array  # an action costs sum(action_weight * action**2)
    low: Array
    high: Array
    reserve: float = 0.0  # the share of their strength that later actions keep back, while plans are being remade

    def limits(self, horizon: int) -> tuple[Array, Array]:
        """By step. A plan that counts on full strength to the end has nothing left with which to mend an error."""
        share = 1 - self.reserve * jnp.minimum(jnp.arange(horizon)[:, None] / _RESERVE_STEPS, 1)
        rest = jnp.clip(0, self.low, self.high)
        return rest + share * (self.low - rest), rest + share * (self.high - rest)

    def cost(self, state: Array, action: Array) -> Array:
        return (self.miss(state) ** 2).sum() + (self.action_weight * action**2).sum()


def require_task(task: object) -> None:
    if not isinstance(task, Task):
        raise DataError(f"`task` must be a Task, such as a world's `task`, not {type(task).__name__}.")
    vectors = task.action_weight, task.low, task.high
    if not all(eqx.is_array(vector) and vector.size and vector.shape == (np.size(task.low),) for vector in vectors):
        raise DataError("`action_weight`, `low` and `high` must be arrays with one number for each part of an action.")
    weight, low, high = (np.asarray(vector) for vector in vectors)
    if not np.all((weight >= 0) & np.isfinite(weight)):
        raise DataError(f"`action_weight` must be finite and not negative, but is {weight}.")
    if not np.all((low <= high) & (low < np.inf) & (high > -np.inf)):
        raise DataError(f"No action lies between `low` {low} and `high` {high}. Use infinity for no limit.")
    if not 0 <= task.reserve < 1:
        raise DataError(f"`reserve` must be at least 0 and below 1, not {task.reserve!r}.")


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
