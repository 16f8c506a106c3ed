"""iLQR and AICO. Both solve one linear-quadratic problem after another, and differ in where they linearise."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from bayesembed.control.plans import Plan, follow
from bayesembed.control.riccati import Local, linearise, sweep_back
from bayesembed.control.task import Task
from bayesembed.data.errors import DataError, require_between, require_count
from bayesembed.numerics.one_kernel import as_one_kernel
from bayesembed.numerics.small_matrices import times

HALVINGS = 6  # of a step, before more damping is tried instead
LEAST_DAMPING, FIRST_DAMPING, MOST_DAMPING = 1e-6, 1e-2, 1e6


@dataclass(frozen=True, kw_only=True)
class Planner:
    """A thorough plan gives each of `starts` guesses up to `iterations`, and a warm start gets `replan_iterations`.

    A search ends early once it can expect to gain less than `tolerance` times its cost.
    """

    starts: int = 16
    iterations: int = 100
    replan_iterations: int = 5
    tolerance: float = 1e-5

    def __post_init__(self) -> None:
        for name in ("starts", "iterations", "replan_iterations"):
            require_count(name, getattr(self, name))
        require_between("tolerance", self.tolerance, 1)


@dataclass(frozen=True, kw_only=True)
class ILQR(Planner):
    """The iterative linear-quadratic regulator, which linearises along the plan's own path."""


@dataclass(frozen=True, kw_only=True)
class AICO(Planner):
    """Approximate inference control, which linearises at beliefs about the states that need not form a path.

    Each sweep moves those points the share `rate` of the way to the new beliefs' means.
    """

    rate: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("rate", self.rate, 1)


def as_planner(planner: str | Planner) -> Planner:
    if isinstance(planner, ILQR | AICO):
        return planner
    if planner not in ("ilqr", "aico"):
        raise DataError(f'`planner` must be "ilqr", "aico", ILQR(...) or AICO(...), not {planner!r}.')
    return ILQR() if planner == "ilqr" else AICO()


class Result(NamedTuple):
    plan: Plan
    cost: Any
    settled: Any  # whether more iterations would be of no use
    smooth: Any  # whether the last derivatives were finite


class _Search(NamedTuple):
    best: Result
    near: Plan  # where to linearise next
    on_plan: Any  # whether that is the best plan's own path
    damping: Any
    iteration: Any


def improve(task: Task, start: Any, guess: Plan, iterations: Any, tolerance: Any, rate: Any = None) -> Result:
    """Lower a guess's cost by iLQR or, given a `rate`, by AICO. No iteration raises the cost."""

    def iterate(search: _Search) -> _Search:
        best, near, on_plan, damping, iteration = search
        local = linearise(task, near)
        changes, gains, promise = sweep_back(task, local, near.actions, damping)
        smooth = jnp.isfinite(promise) | ~on_plan
        # Only on the plan's own path does a failure, or a small promise, say anything about the plan.
        settled = on_plan & (~smooth | (promise <= tolerance * best.cost) | (damping > MOST_DAMPING))
        plan, cost, step = _line_search(task, start, near._replace(gains=gains), changes, best.cost, skip=settled)
        fell = cost < best.cost
        plan, cost = _either(fell, (plan, cost), (best.plan, best.cost))
        eased = jnp.where(step == 1, jnp.maximum(damping / 10, LEAST_DAMPING), damping)
        damping = jnp.where(fell, eased, jnp.where(on_plan, jnp.maximum(damping * 10, FIRST_DAMPING), damping))
        if rate is None:
            near = plan
        else:
            means = belief_means(task, local, near._replace(gains=gains), step * changes)
            on_plan = best.cost - cost <= tolerance * cost
            near = _either(on_plan, plan, jax.tree.map(lambda old, new: old + rate * (new - old), near, means))
        return _Search(Result(plan, cost, settled, smooth), near, on_plan, damping, iteration + 1)

    plan, cost = follow(task, start, guess)
    first = _Search(Result(plan, cost, jnp.isinf(cost), True), plan, True, jnp.asarray(LEAST_DAMPING, cost.dtype), 0)
    return jax.lax.while_loop(lambda now: ~now.best.settled & (now.iteration < iterations), iterate, first).best


def belief_means(task: Task, local: Local, near: Plan, changes: Any) -> Plan:
    """The means of AICO's beliefs, each the product of a forward message, a cost and a backward message.

    The gains hold the backward messages, so running the linearised chain forwards under them gives those means, with
    no need to invert the forward messages' covariances, which start out singular.
    """

    def step(deviation: Any, row: Any) -> tuple[Any, Any]:
        here, action, change, gain, low, high = row
        taken = jnp.clip(action + change + times(gain, deviation), low, high)
        deviation = times(here.by_state, deviation) + times(here.by_action, taken - action) + here.gap
        return deviation, (deviation, taken)

    none = jnp.zeros_like(near.states[0])
    rows = local, near.actions, changes, near.gains, *task.limits(len(changes))
    deviations, actions = as_one_kernel(lambda: jax.lax.scan(step, none, rows))[1]
    return Plan(near.states + jnp.concatenate([none[None], deviations]), actions, near.gains)


def _line_search(task: Task, start: Any, plan: Plan, changes: Any, to_beat: Any, skip: Any) -> tuple[Plan, Any, Any]:
    """Halve the changes until the cost falls. Returns the last plan tried, its cost and its step."""

    def halve(trial: Any) -> Any:
        step = trial[2] / 2
        return *follow(task, start, plan._replace(actions=plan.actions + step * changes)), step

    first = plan, to_beat, jnp.where(skip, 0, 2).astype(start.dtype)
    return jax.lax.while_loop(lambda trial: (trial[1] >= to_beat) & (trial[2] > 0.5**HALVINGS), halve, first)


def _either(condition: Any, this: Any, that: Any) -> Any:
    return jax.tree.map(partial(jnp.where, condition), this, that)
