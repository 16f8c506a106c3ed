"""The linear-quadratic problem that resembles a task near a path, and its solution within the limits of the actions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from bayesembed.control.plans import Plan
from bayesembed.control.task import Task
from bayesembed.numerics.one_kernel import as_one_kernel
from bayesembed.numerics.small_matrices import sandwich, solve, times


class Local(NamedTuple):
    """A row for each step, in deviations from the path. Slopes and curvatures are those of half the cost."""

    by_state: Any
    by_action: Any
    gap: Any  # from the path's next state to where the dynamics lead
    slope: Any  # at the next state
    curvature: Any


def linearise(task: Task, path: Plan) -> Local:
    def step(state: Any, action: Any, following: Any) -> Local:
        reached, pull_back = jax.vjp(task.dynamics, state, action)
        by_state, by_action = jax.vmap(pull_back)(jnp.eye(len(state), dtype=reached.dtype))
        jacobian = jax.jacfwd(task.miss)(following).T
        slope, curvature = times(jacobian, task.miss(following)), times(jacobian, jacobian.T)  # Gauss-Newton
        return Local(by_state, by_action, reached - following, slope, curvature)

    return jax.vmap(step)(path.states[:-1], path.actions, path.states[1:])


def sweep_back(task: Task, local: Local, actions: Any, damping: Any) -> tuple[Any, Any, Any]:
    """Changes to the actions, their gains, and the fall in cost that they promise.

    `damping` adds that share to each action's curvature, so it means the same in any units.
    """

    def step(to_go: tuple[Any, Any], row: tuple[Local, Any, Any, Any]) -> tuple[Any, Any]:
        (by_state, by_action, gap, slope, curvature), action, low, high = row
        curvature = curvature + to_go[1]
        slope = slope + to_go[0] + times(curvature, gap)
        through = times(by_action.T, curvature)
        felt = times(through, by_action)
        identity = jnp.eye(len(action))
        weight = task.action_weight + damping * (task.action_weight + (felt * identity).sum(axis=0)) + 1e-20
        gradient = task.action_weight * action + times(by_action.T, slope)
        hessian, cross = felt + identity * weight, times(through, by_state)
        change, gain = _best_within(hessian, gradient, cross, low - action, high - action)
        # Joseph's form, a sum of squares, which rounding cannot make negative.
        curvature = sandwich((by_state + times(by_action, gain)).T, curvature) + times(gain.T * weight, gain)
        slope = times(by_state.T, slope) + times(cross.T, change)
        promise = -(change * (2 * gradient + times(hessian, change))).sum()
        return (slope, (curvature + curvature.T) / 2), (change, gain, promise)

    nothing = jnp.zeros_like(local.slope[0]), jnp.zeros_like(local.curvature[0])
    rows = local, actions, *task.limits(len(actions))
    changes, gains, promises = as_one_kernel(lambda: jax.lax.scan(step, nothing, rows, reverse=True))[1]
    return changes, gains, promises.sum()


def _best_within(hessian: Any, gradient: Any, cross: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """The minimum of a quadratic in a box around zero, by active sets, and its gain, which is zero where clamped."""
    size = len(gradient)

    def advance(search: Any) -> Any:
        count, point, side, _, _ = search  # `side` is -1 or 1 where clamped
        free = side == 0
        right = jnp.column_stack([gradient + times(hessian, point), cross])
        solved = -solve(jnp.where(free[:, None] & free, hessian, jnp.eye(size)), jnp.where(free[:, None], right, 0))[0]
        move = solved[:, 0]
        room = jnp.where(move == 0, jnp.inf, (jnp.where(move > 0, high, low) - point) / move)
        share = jnp.minimum(room.min(), 1)
        point = jnp.clip(point + share * move, low, high)
        inwards = side * (gradient + times(hessian, point))
        blocked = (share < 1) & (room == share)
        released = (share == 1) & (inwards > 0) & (inwards == inwards.max())
        side = jnp.where(blocked, jnp.sign(move), jnp.where(released, 0, side))
        return count + 1, point, side, solved[:, 1:], (blocked | released).any()

    side = jnp.where(jnp.where(gradient > 0, low, high) == 0, -jnp.sign(gradient), 0)
    start = 0, jnp.zeros_like(gradient), side, jnp.zeros_like(cross), True
    _, point, _, gain, _ = jax.lax.while_loop(lambda search: search[-1] & (search[0] < 4 * size), advance, start)
    return point, gain
