"""A planner compiled for a task. Tasks that differ only in their numbers share the compiled code."""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from bayesembed.control.planners import AICO, Planner, Result, improve
from bayesembed.control.plans import Plan, follow, without_feedback
from bayesembed.control.task import Task
from bayesembed.data.errors import DataError
from bayesembed.inference import placement


class Solver:
    """NumPy arrays in and out. It works in the precision that JAX had when it was made."""

    def __init__(self, task: Task, planner: Planner) -> None:
        self._dtype = jnp.result_type(float)
        self._settings = planner.tolerance, planner.rate if isinstance(planner, AICO) else None
        leaves, structure = jax.tree.flatten(task)
        numbers, others = eqx.partition(tuple(leaves), lambda leaf: eqx.is_array(leaf) or isinstance(leaf, float))
        numbers = jax.tree.map(lambda x: np.asarray(x, self._dtype) if eqx.is_inexact_array_like(x) else x, numbers)
        # A plan is a long chain of tiny steps, which an accelerator would only slow down.
        self._task = (structure, others), jax.device_put(numbers, placement.cpu())

    def costs(self, start: Any, sequences: Any) -> Any:
        """The cost of each sequence of actions."""
        return self._call(_costs, (start, sequences))

    def improve(self, start: Any, guess: Plan, iterations: int) -> Result:
        return self._call(_improve, (start, guess, *self._settings), int(iterations))

    def _call(self, compiled: Any, floats: Any, *rest: Any) -> Any:
        floats = jax.tree.map(lambda x: np.asarray(x, self._dtype), floats)
        with jax.enable_x64(self._dtype == np.float64):
            return jax.tree.map(np.asarray, compiled(*self._task, *floats, *rest))


@partial(jax.jit, static_argnums=0)
def _costs(frame: Any, numbers: Any, start: Any, sequences: Any) -> Any:
    task = _assemble(frame, numbers, start)
    return jax.lax.map(lambda actions: follow(task, start, without_feedback(start, actions))[1], sequences)


@partial(jax.jit, static_argnums=0)
def _improve(frame: Any, numbers: Any, start: Any, guess: Plan, tolerance: Any, rate: Any, iterations: Any) -> Result:
    return improve(_assemble(frame, numbers, start), start, guess, iterations, tolerance, rate)


def _assemble(frame: Any, numbers: Any, start: Any) -> Task:
    """The task, checked against the state. This runs only while compiling."""
    structure, others = frame
    task = jax.tree.unflatten(structure, eqx.combine(numbers, others))
    wanted = f"a state of {len(start)} numbers and an action of {len(task.low)}"
    try:
        reached, missed = jax.eval_shape(lambda: (task.dynamics(start, task.low), task.miss(start)))
    except (TypeError, ValueError) as error:
        raise DataError(f"The task's `dynamics` and `miss` must be JAX functions of {wanted}: {error}") from error
    if reached.shape != start.shape or missed.ndim != 1:
        raise DataError(
            f"Given {wanted}, the task's `dynamics` must return such a state and its `miss` a vector, "
            f"but their shapes are {reached.shape} and {missed.shape}."
        )
    return task
