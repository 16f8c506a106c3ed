"""Milliseconds for one step of `Controller.act` on a fit of E2C, against the same iLQR in NumPy on the same network.

python benchmarks/e2c.py pendulum --save FOLDER
OMP_NUM_THREADS=1 python benchmarks/replanning.py FOLDER/*.nc

At each step of a run, the controller is copied and the copy is given the NumPy solver, so both do the same work.
Figures are medians.
"""

import copy
import sys
import time
from pathlib import Path

import numpy as np
from common import show
from e2c import WORLDS
from scipy.special import expit

import bayesembed as be
from bayesembed.control import Controller
from bayesembed.control.planners import FIRST_DAMPING, HALVINGS, LEAST_DAMPING, MOST_DAMPING, Result
from bayesembed.control.plans import Plan
from bayesembed.models.dynamics.e2c.networks import FIRST_STEP


def numpy_model(dynamics):
    """The step of one state or of many, and the Jacobians of many, with axes row, output and input."""
    transition, rest, strength = dynamics.transition, dynamics.limits.rest, dynamics.limits.strength
    assert (transition.kind, transition.still) == ("local", False)
    (w1, b1), (w2, b2), (w3, b3) = (
        (np.array(layer.weight.T, float, order="C"), np.array(layer.bias, float)) for layer in transition.network.layers
    )
    fence = transition.fence
    normals, places, pushes = (np.array(x, float) for x in (fence.normals, fence.places, fence.pushes))

    def unfenced(state, action):
        first = state @ w1 + b1
        second = (first * expit(first)) @ w2 + b2
        head = ((second * expit(second)) @ w3 + b3).reshape(*state.shape[:-1], -1, state.shape[-1])
        if state.ndim == 1:
            move = head[0] * (head[1] @ state) + head[2] + action @ head[3:]
        else:
            move = head[:, 0] * np.vecdot(head[:, 1], state)[:, None] + head[:, 2] + np.vecmat(action, head[:, 3:])
        return state + FIRST_STEP * move, first, second, head

    def step(state, action):
        moved = unfenced(state, (action - rest) / strength)[0]
        return moved + np.maximum(moved @ normals - places, 0) @ pushes

    def jacobians(states, actions):
        (rows, dim), actions = states.shape, (actions - rest) / strength
        moved, first, second, head = unfenced(states, actions)
        v, r = head[:, 0], head[:, 1]
        scales = np.column_stack([np.vecdot(r, states), np.zeros(rows), np.ones(rows), actions])
        by_head = scales[:, None, :, None] * np.eye(dim)[:, None]
        by_head[:, :, 1] = v[:, :, None] * states[:, None]
        back = by_head.reshape(rows * dim, -1)
        for weights, layer in ((w3, second), (w2, first)):
            slope = expit(layer) * (1 + layer * expit(-layer))
            back = ((back @ weights.T).reshape(rows, dim, -1) * slope[:, None]).reshape(rows * dim, -1)
        by_state = np.eye(dim) + FIRST_STEP * (v[:, :, None] * r[:, None] + (back @ w1.T).reshape(rows, dim, dim))
        by_moved = np.eye(dim) + (pushes.T * (moved @ normals > places)[:, None]) @ normals.T
        return by_moved @ np.concatenate([by_state, FIRST_STEP * head[:, 3:].mT / strength], axis=2)

    return step, jacobians


class NumpySolver:
    """Stands in for a controller's compiled solver. All that can be done for every step at once is done so."""

    def __init__(self, task, planner, horizon):
        (self.step, self.jacobians), self.tolerance = numpy_model(task.dynamics), planner.tolerance
        vectors = task.miss.goal, task.miss.scale**2, task.action_weight, *task.limits(horizon)
        self.goal, self.state_weight, self.weight, self.low, self.high = (np.asarray(x, float) for x in vectors)

    def cost(self, states, actions):
        return ((states - self.goal) ** 2 * self.state_weight).sum((-2, -1)) + (actions**2 * self.weight).sum((-2, -1))

    def costs(self, start, sequences):
        states = [np.tile(start, (len(sequences), 1))]
        sequences = sequences.clip(self.low, self.high)
        for actions in sequences.swapaxes(0, 1):
            states.append(self.step(states[-1], actions))
        return self.cost(np.stack(states[1:], axis=1), sequences)

    def follow(self, start, plan):
        states, actions = [start], []
        for expected, action, gain, low, high in zip(*plan, self.low, self.high, strict=False):
            actions.append(np.minimum(np.maximum(action + gain @ (states[-1] - expected), low), high))
            states.append(self.step(states[-1], actions[-1]))
        plan = Plan(np.array(states), np.array(actions), plan.gains)
        return plan, self.cost(plan.states[1:], plan.actions)

    def sweep_back(self, plan, damping):
        dim = plan.states.shape[1]
        jacobians = self.jacobians(plan.states[:-1], plan.actions)
        slopes, efforts = self.state_weight * (plan.states[1:] - self.goal), self.weight * plan.actions
        lows, highs = self.low - plan.actions, self.high - plan.actions
        own, weight, damped = (
            self.state_weight * np.eye(dim),
            np.diag(self.weight),
            1 + damping * np.eye(len(self.weight)),
        )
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


def compare(path):
    name = path.stem.rsplit("-", 1)[0]
    fit, world = be.load(path), WORLDS[name][0]()
    task = fit.task(world.goal, effort=world.effort)
    state = fit.encode(world.reset(options={"state": world.start(np.random.default_rng(0))})[0])
    compiling = timed(Controller(task, world.horizon).act, state)[1]
    ours, rows = Controller(task, world.horizon), []
    solver = NumpySolver(task, ours.planner, world.horizon)
    action, first = timed(ours.act, state)
    for _ in range(world.steps - 1):
        state, encoding = timed(fit.encode, world.step(action)[0])
        theirs = copy.deepcopy(ours, {id(ours.solver): solver, id(ours._unreserved): None, id(task): task})
        (action, our_time), (_, their_time) = timed(ours.act, state), timed(theirs.act, state)
        our_cost, their_cost = (solver.cost(each._plan.states, each._plan.actions) for each in (ours, theirs))
        rows.append((encoding, our_time, their_time, abs(our_cost / their_cost - 1)))
    encoding, our_time, their_time, difference = np.median(rows, axis=0)
    assert difference < 0.01, f"The two reach costs that differ by {difference:.1%}."
    return {
        "fit": path.stem,
        "compile s": (compiling - first) / 1000,
        "first plan": first,
        "encode": encoding,
        "act": our_time,
        "slowest step": max(row[0] + row[1] for row in rows),
        "NumPy": their_time,
        "times as fast": their_time / our_time,
        "costs differ": difference,
    }


if __name__ == "__main__":
    show([compare(Path(path)) for path in sys.argv[1:]])
