from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.tree_util import Partial
from scipy.optimize import lsq_linear

import bayesembed as be
from bayesembed.control import AICO, ILQR, Controller, Misses, Task, solver
from bayesembed.control.planners import belief_means
from bayesembed.control.plans import Plan, without_feedback
from bayesembed.control.riccati import linearise, sweep_back

DIM, ACTIONS, HORIZON = 3, 2, 8
BOTH = pytest.mark.parametrize("kind", [ILQR, AICO])


def affine(a, b, o, state, action):
    return a @ state + b @ action + o


def linear_problem(seed, limit=np.inf):
    rng = np.random.default_rng(seed)
    a = np.eye(DIM) + 0.2 * rng.normal(size=(DIM, DIM))
    dynamics = Partial(affine, a, rng.normal(size=(DIM, ACTIONS)), 0.2 * rng.normal(size=DIM))
    miss = Misses(rng.normal(size=DIM), rng.uniform(0.5, 2, DIM), np.zeros((0, DIM)), np.zeros(0), np.ones(()))
    low, high = limit * rng.uniform(0.2, 1, (2, ACTIONS))
    return Task(dynamics, miss, rng.uniform(0.01, 1, ACTIONS), -low, high), 2 * rng.normal(size=DIM)


def least_squares(task, start, strength=1):
    """All the actions at once, by SciPy."""
    a, b, o = task.dynamics.args
    free, effect, rows, targets = start, np.zeros((DIM, HORIZON, ACTIONS)), [], []
    for t in range(HORIZON):
        free, effect = a @ free + o, np.tensordot(a, effect, 1)
        effect[:, t] = b
        rows.append(task.miss.scale[:, None] * effect.reshape(DIM, -1))
        targets.append(task.miss.scale * (task.miss.goal - free))
    matrix = np.vstack([*rows, np.diag(np.tile(task.action_weight, HORIZON) ** 0.5)])
    target = np.concatenate([*targets, np.zeros(HORIZON * ACTIONS)])
    bounds = [(np.broadcast_to(strength, HORIZON)[:, None] * limit).ravel() for limit in (task.low, task.high)]
    best = lsq_linear(matrix, target, bounds, method="bvls", tol=1e-14, max_iter=1000)
    return best.x.reshape(HORIZON, ACTIONS), 2 * best.cost


def precise(task, planner):
    with jax.enable_x64():
        return Controller(task, HORIZON, planner)


@BOTH
def test_one_iteration_on_a_linear_problem_is_lqr(kind):
    task, start = linear_problem(0)
    actions, cost = least_squares(task, start)
    solution = precise(task, kind(starts=1, iterations=1)).plan(start)
    assert solution.actions == pytest.approx(actions, abs=1e-4)
    assert solution.cost == pytest.approx(cost, rel=1e-8)
    assert solution.states[0] == pytest.approx(start)
    assert solution.states[-1] == pytest.approx(task.dynamics(solution.states[-2], solution.actions[-1]))


@BOTH
@settings(max_examples=40, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), limit=st.sampled_from([0.1, 0.5, 2.0, np.inf]))
def test_within_limits_a_plan_is_the_bounded_least_squares_solution(kind, seed, limit):
    task, start = linear_problem(seed, limit)
    actions, cost = least_squares(task, start)
    solution = precise(task, kind(starts=1, tolerance=1e-13)).plan(start)
    assert solution.cost == pytest.approx(cost, rel=1e-8)
    assert solution.actions == pytest.approx(actions, abs=1e-3)
    assert ((task.low <= solution.actions) & (solution.actions <= task.high)).all()


@BOTH
def test_a_reserve_narrows_the_later_limits_of_a_run_but_not_of_a_plan(kind):
    task, start = linear_problem(3, limit=0.5)
    controller = precise(replace(task, reserve=0.8), kind(starts=1, tolerance=1e-13))
    full, kept = (least_squares(task, start, share)[0] for share in (1, 1 - 0.08 * np.arange(HORIZON)))
    assert np.abs(full - kept).max() > 0.02
    assert controller.act(start) == pytest.approx(kept[0], abs=1e-3)
    assert controller._plan.actions[:-1] == pytest.approx(kept[1:], abs=1e-3)
    assert controller.plan(start).actions == pytest.approx(full, abs=1e-3)


def test_clamped_actions_get_no_feedback():
    task, start = linear_problem(1, limit=0.5)
    guess = without_feedback(start, np.zeros((HORIZON, ACTIONS)))
    plan = precise(task, ILQR(tolerance=1e-13)).solver.improve(start, guess, 100).plan
    clamped = np.isclose(plan.actions, task.low) | np.isclose(plan.actions, task.high)
    assert 0 < clamped.mean() < 1
    assert np.array_equal(~plan.gains.any(axis=2), clamped)


def test_new_numbers_and_settings_compile_nothing():
    task, start = linear_problem(0)
    precise(task, ILQR(starts=1)).plan(start)
    compiled = solver._improve._cache_size()
    task, start = linear_problem(1, limit=1)
    precise(task, ILQR(starts=1, iterations=7, tolerance=0.1)).plan(start)
    assert solver._improve._cache_size() == compiled


def test_aico_beliefs_are_the_product_of_forward_and_backward_messages():
    task, start = linear_problem(2)
    (a, b, o), eye, rng = task.dynamics.args, np.eye(DIM), np.random.default_rng(0)
    spread, precision = b / task.action_weight @ b.T, np.diag(task.miss.scale**2)
    information = precision @ task.miss.goal
    forward, backward = [(a @ start + o, spread)], [(precision, information)]  # the latter with each state's own cost
    for _ in range(HORIZON - 1):
        (mean, cov), (p, h) = forward[-1], backward[-1]
        ahead, behind = a @ np.linalg.inv(eye + cov @ precision), a.T @ np.linalg.inv(eye + p @ spread)
        forward.append((ahead @ (mean + cov @ information) + o, ahead @ cov @ a.T + spread))
        backward.append((behind @ p @ a + precision, behind @ (h - p @ o) + information))
    pairs = zip(forward, backward[::-1], strict=True)
    expected = [np.linalg.solve(eye + cov @ p, mean + cov @ h) for (mean, cov), (p, h) in pairs]

    @jax.jit
    def means(task, near):
        local = linearise(task, near)
        changes, gains, _ = sweep_back(task, local, near.actions, 0.0)
        return belief_means(task, local, near._replace(gains=gains), changes).states[1:]

    no_path = Plan(np.vstack([start, rng.normal(size=(HORIZON, DIM))]), rng.normal(size=(HORIZON, ACTIONS)), None)
    assert np.asarray(means(task, no_path)) == pytest.approx(np.array(expected), abs=1e-3)


def slide(state, action):
    """A place, a tilt that stays as it is, and a number whose root is taken."""
    return state + jnp.array([1, 0, 0]) * action


def two_wells(state):
    place, tilt, radicand = state
    return jnp.stack([3 * (place**2 - 1), 0.5 * (place - tilt), jnp.sqrt(radicand)])


WELLS = Task(slide, two_wells, np.array([0.1]), np.array([-0.8]), np.array([0.8]))


def test_several_starts_find_the_deeper_well():
    assert Controller(WELLS, 20, ILQR(starts=1)).plan([1, -1, 1]).states[-1, 0] > 0.9
    assert Controller(WELLS, 20).plan([1, -1, 1]).states[-1, 0] < -0.9


@pytest.mark.parametrize(("planner", "ends"), [(ILQR(starts=1), 1), (ILQR(), -1)])
def test_a_run_leaves_a_well_that_has_become_the_worse_one(planner, ends):
    controller, place = Controller(WELLS, 20, planner), 1.0
    for tilt in [1] * 3 + [-1] * 40:
        place += controller.act([place, tilt, 1])[0]
    assert place == pytest.approx(ends, abs=0.1)


@BOTH
def test_no_iteration_raises_the_cost(kind):
    improve, rng = Controller(WELLS, 20, kind()).solver.improve, np.random.default_rng(0)
    for start in rng.uniform(0.1, 2, (5, 3)):
        guess = without_feedback(start, rng.uniform(-0.8, 0.8, (20, 1)))
        costs = [improve(start, guess, count).cost for count in range(12)]
        assert (np.diff(costs) <= 0).all()
        assert costs[-1] < costs[0]


def test_the_seed_fixes_the_plan():
    plans = [Controller(WELLS, 20, ILQR(iterations=1), seed).plan([1, -9, 1]).actions for seed in (0, 0, 1)]
    assert np.array_equal(plans[0], plans[1])
    assert not np.array_equal(plans[0], plans[2])


def test_nan_is_never_passed_on_in_silence():
    controller = Controller(WELLS, 20)
    controller.act([1, 1, 1])
    with pytest.raises(FloatingPointError, match="meets NaN"):
        controller.act([1, 1, -1])
    with pytest.warns(RuntimeWarning, match="derivatives are not finite"):
        assert np.isfinite(controller.act([1, 1, 0])).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Controller(WELLS, 0), "`horizon` must be a whole number"),
        (lambda: Controller(WELLS, 10**6), "at most 10,000"),
        (lambda: Controller(WELLS, 5, "mppi"), '"ilqr", "aico"'),
        (lambda: Controller(WELLS, 5, seed=-1), "`seed`"),
        (lambda: Controller(slide, 5), "must be a Task"),
        (lambda: Controller(Task(slide, two_wells, 0.1, -1, 1), 5), "must be arrays"),
        (lambda: Controller(Task(slide, two_wells, WELLS.low, WELLS.low, WELLS.high), 5), "not negative"),
        (lambda: Controller(Task(slide, two_wells, WELLS.high, WELLS.high, WELLS.low), 5), "No action lies between"),
        (lambda: Controller(Task(slide, jnp.sum, WELLS.high, WELLS.low, WELLS.high), 5).plan([1, 1, 1]), "a vector"),
        (lambda: Controller(WELLS, 5).plan([1, 1]), "a state of 2 numbers"),
        (lambda: Controller(WELLS, 5).plan([1, np.nan, 1]), "must be finite"),
        (lambda: Controller(WELLS, 5).act(np.ones((1, 4, 4))), "Encode an image first"),
        (lambda: ILQR(iterations=0), "`iterations`"),
        (lambda: AICO(rate=2), "`rate`"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(be.DataError, match=message):
        call()
