"""A plan, and how it is followed through a task's dynamics."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayesembed.control.task import Task
from bayesembed.numerics.one_kernel import as_one_kernel
from bayesembed.numerics.small_matrices import times


class Plan(NamedTuple):
    """A row for each step. In `state`, step `t` takes `actions[t] + gains[t] @ (state - states[t])`, within limits."""

    states: Any  # before each action, and after the last
    actions: Any
    gains: Any


def without_feedback(start: Any, actions: Any) -> Plan:
    states = np.zeros((len(actions) + 1, len(start)), start.dtype)
    return Plan(states, actions, np.zeros((*actions.shape, len(start)), start.dtype))


def shifted(plan: Plan) -> Plan:
    """The plan one step later, with its last step repeated."""
    return Plan(*(np.concatenate([rows[1:], rows[-1:]]) for rows in plan))


def follow(task: Task, start: Any, plan: Plan) -> tuple[Plan, Any]:
    """What comes of a plan from `start`, and its cost, which is infinite if anything is not finite."""

    def step(carried: tuple[Any, Any], row: Any) -> tuple[Any, Any]:
        (state, cost), (expected, action, gain, low, high) = carried, row
        action = jnp.clip(action + times(gain, state - expected), low, high)
        state = task.dynamics(state, action).astype(start.dtype)
        return (state, cost + task.cost(state, action).astype(start.dtype)), (state, action)

    rows = plan.states[:-1], plan.actions, plan.gains, *task.limits(len(plan.actions))
    (_, cost), (states, actions) = as_one_kernel(lambda: jax.lax.scan(step, (start, jnp.zeros((), start.dtype)), rows))
    cost = jnp.where(jnp.isfinite(cost + states.sum()), cost, jnp.inf)
    return Plan(jnp.concatenate([start[None], states]), actions, plan.gains), cost
