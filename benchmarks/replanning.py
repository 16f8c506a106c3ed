"""Milliseconds for one step of `Controller.act`, against the same iLQR in NumPy on the same network.

OMP_NUM_THREADS=1 python benchmarks/replanning.py

At each step of a noisy run, the controller is copied and the copy is given the NumPy solver, so both do the same work.
Figures are medians. `compare` takes any task whose `miss` is `Misses` with no obstacles, and its dynamics in NumPy.
"""

import copy
import time

import jax.numpy as jnp
import numpy as np
from common import show
from jax.tree_util import Partial

from bayesembed.control import Controller, Misses, Task
from bayesembed.control.planners import FIRST_DAMPING, HALVINGS, LEAST_DAMPING, MOST_DAMPING, Result
from bayesembed.control.plans import Plan

HIDDEN, HORIZON, STEPS, NOISE = 64, 50, 15, 0.05


def random_layers(dim, actions, rng):
    sizes = [(dim + actions, HIDDEN, 1), (HIDDEN, HIDDEN, 1), (HIDDEN, dim * (3 + actions), 0.1)]
    return [(scale * rng.normal(size=(n, m)) / n**0.5, 0.3 * scale * rng.normal(size=m)) for n, m, scale in sizes]


def jax_step(layers, state, action):
    """The head gives v, r, o and B of the step (I + v r') state + B action + o."""
    (w1, b1), (w2, b2), (w3, b3) = layers
    hidden = jnp.tanh(jnp.tanh(jnp.concatenate([state, action]) @ w1 + b1) @ w2 + b2)
    head = (hidden @ w3 + b3).reshape(-1, len(state))
    return state + head[0] * (head[1] * state).sum() + head[2] + (action[:, None] * head[3:]).sum(axis=0)


def numpy_model(layers):
    """The step of one state or of many, and the Jacobians of many, with axes row, output and input."""
    (w1, b1), (w2, b2), (w3, b3) = layers

    def step(state, action):
        hidden = np.tanh(np.tanh(np.concatenate([state, action], axis=-1) @ w1 + b1) @ w2 + b2)
        head = (hidden @ w3 + b3).reshape(*state.shape[:-1], -1, state.shape[-1])
        if state.ndim == 1:
            return state + head[0] * (head[1] @ state) + head[2] + action @ head[3:]
        along = np.vecdot(head[:, 1], state)[:, None]
        return state + head[:, 0] * along + head[:, 2] + np.vecmat(action, head[:, 3:])

    def jacobians(states, actions):
        rows, dim = states.shape
        first = np.tanh(np.hstack([states, actions]) @ w1 + b1)
        second = np.tanh(first @ w2 + b2)
        head = (second @ w3 + b3).reshape(rows, -1, dim)
        v, r = head[:, 0], head[:, 1]
        scales = np.column_stack([np.vecdot(r, states), np.zeros(rows), np.ones(rows), actions])
        by_head = scales[:, None, :, None] * np.eye(dim)[:, None]
        by_head[:, :, 1] = v[:, :, None] * states[:, None]
        back = by_head.reshape(rows * dim, -1)
        for weights, layer in ((w3, second), (w2, first)):
            back = ((back @ weights.T).reshape(rows, dim, -1) * (1 - layer**2)[:, None]).reshape(rows * dim, -1)
        direct = np.concatenate([np.eye(dim) + v[:, :, None] * r[:, None], head[:, 3:].mT], axis=2)
        return direct + (back @ w1.T).reshape(rows, dim, -1)

    return step, jacobians


class NumpySolver:
    """Stands in for a controller's compiled solver. All that can be done for every step at once is done so."""

    def __init__(self, task, planner, step, jacobians):
        self.step, self.jacobians, self.tolerance = step, jacobians, planner.tolerance
        vectors = task.miss.goal, task.miss.scale**2, task.action_weight, task.low, task.high
        self.goal, self.state_weight, self.weight, self.low, self.high = (np.asarray(x, float) for x in vectors)

    def cost(self, states, actions):
        return ((states - self.goal) ** 2 * self.state_weight).sum((-2, -1)) + (actions**2 * self.weight).sum((-2, -1))

    def costs(self, start, sequences):
        states = [np.tile(start, (len(sequences), 1))]
        for actions in sequences.swapaxes(0, 1):
            states.append(self.step(states[-1], actions))
        return self.cost(np.stack(states[1:], axis=1), sequences)

    def follow(self, start, plan):
        states, actions = [start], []
        for expected, action, gain in zip(*plan, strict=False):
            actions.append(np.minimum(np.maximum(action + gain @ (states[-1] - expected), self.low), self.high))
            states.append(self.step(states[-1], actions[-1]))
        plan = Plan(np.array(states), np.array(actions), plan.gains)
        return plan, self.cost(plan.states[1:], plan.actions)

    def sweep_back(self, plan, damping):
        dim = plan.states.shape[1]
        jacobians = self.jacobians(plan.states[:-1], plan.actions)
        slopes, efforts = self.state_weight * (plan.states[1:] - self.goal), self.weight * plan.actions
        lows, highs = self.low - plan.actions, self.high - plan.actions
        own, weight, damped = np.diag(self.state_weight), np.diag(self.weight), 1 + damping * np.eye(len(self.weight))
        changes, gains = np.empty_like(plan.actions), np.empty_like(plan.gains)
        slope, curvature, promise = 0, 0, 0
        for t in reversed(range(len(changes))):
            first = (slope + slopes[t]) @ jacobians[t]
            second = jacobians[t].T @ (curvature + own) @ jacobians[t]
            gradient, cross = first[dim:] + efforts[t], second[dim:, :dim]
            hessian = (second[dim:, dim:] + weight) * damped
            change, gain = changes[t], gains[t] = best_within(hessian, gradient, cross, lows[t], highs[t])
            slope, curvature = first[:dim] + change @ cross, second[:dim, :dim] + cross.T @ gain
            promise -= change @ (2 * gradient + hessian @ change)
        return changes, gains, promise

    def improve(self, start, guess, iterations):
        (plan, cost), damping, settled = self.follow(start, guess), LEAST_DAMPING, False
        for _ in range(iterations):
            changes, gains, promise = self.sweep_back(plan, damping)
            if settled := promise <= self.tolerance * cost or damping > MOST_DAMPING:
                break
            for halvings in range(HALVINGS + 1):
                trial, trial_cost = self.follow(start, Plan(plan.states, plan.actions + changes / 2**halvings, gains))
                if trial_cost < cost:
                    plan, cost = trial, trial_cost
                    damping = damping if halvings else max(damping / 10, LEAST_DAMPING)
                    break
            else:
                damping = max(damping * 10, FIRST_DAMPING)
        return Result(plan, cost, settled, True)


def best_within(hessian, gradient, cross, low, high):
    """Active sets, with a short cut for one action."""
    if len(gradient) == 1:
        change = -gradient[0] / hessian[0, 0]
        gain = cross / -hessian[0, 0] if low[0] < change < high[0] else np.zeros_like(cross)
        return np.array([min(max(change, low[0]), high[0])]), gain
    point, side = np.zeros(len(gradient)), np.sign(-gradient) * (np.where(gradient > 0, low, high) == 0)
    for _ in range(4 * len(gradient)):
        free = side == 0
        inverse = np.linalg.inv(np.where(free[:, None] & free, hessian, np.diag(~free))) * free
        move = -inverse @ (gradient + hessian @ point)
        reached = point + move
        if ((reached < low) | (reached > high)).any():
            room = np.divide(np.where(move > 0, high, low) - point, move, out=np.ones(len(move)), where=move != 0)
            first = room.argmin()
            point, side[first] = (point + room[first] * move).clip(low, high), np.sign(move[first])
            continue
        point = reached
        if free.all() or (inwards := side * (gradient + hessian @ point)).max() <= 0:
            break
        side[inwards.argmax()] = 0
    return point, -inverse @ cross


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), 1000 * (time.perf_counter() - began)


def compare(task, step, jacobians, start, horizon=HORIZON, noise=NOISE):
    compiling = timed(Controller(task, horizon).plan, start)[1]
    ours, rng = Controller(task, horizon), np.random.default_rng(0)
    solver = NumpySolver(task, ours.planner, step, jacobians)
    (action, first), state, rows = timed(ours.act, start), start, []
    for _ in range(STEPS):
        state = step(state, action) + noise * rng.normal(size=len(state))
        theirs = copy.deepcopy(ours, {id(ours.solver): solver, id(task): task})
        (action, our_time), (_, their_time) = timed(ours.act, state), timed(theirs.act, state)
        our_cost, their_cost = (solver.cost(each._plan.states, each._plan.actions) for each in (ours, theirs))
        rows.append((our_time, their_time, abs(our_cost / their_cost - 1)))
    our_time, their_time, difference = np.median(rows, axis=0)
    assert difference < 0.01, f"The two reach costs that differ by {difference:.1%}."
    return {
        "compile s": (compiling - first) / 1000,
        "first plan": first,
        "act": our_time,
        "slowest act": max(row[0] for row in rows),
        "NumPy": their_time,
        "times as fast": their_time / our_time,
        "costs differ": difference,
    }


if __name__ == "__main__":
    rows = []
    for dim, actions in ((2, 2), (3, 1), (8, 1), (8, 3)):
        layers, limit = random_layers(dim, actions, np.random.default_rng(0)), np.ones(actions)
        miss = Misses(np.ones(dim), np.ones(dim), np.zeros((0, dim)), np.zeros(0), np.ones(()))
        task = Task(Partial(jax_step, layers), miss, 0.1 * limit, -limit, limit)
        rows.append({"dim": dim, "actions": actions} | compare(task, *numpy_model(layers), np.zeros(dim)))
    show(rows)
