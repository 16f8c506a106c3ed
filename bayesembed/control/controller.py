"""Plans from many starts, and control that plans again at every step."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesembed.control.planners import ILQR, Planner, Result, as_planner
from bayesembed.control.plans import Plan, shifted, without_feedback
from bayesembed.control.solver import Solver
from bayesembed.control.task import Task, require_task
from bayesembed.data.errors import DataError, require_count
from bayesembed.numerics.arrays import Floats

MAX_HORIZON = 10_000
SCREENED = 8  # random sequences, of which the cheapest becomes a start
PATIENCE = 4  # steps that a rival has to overtake the plan in use


class Solution(NamedTuple):
    """`states` begins with the start, so it has one row more than `actions`."""

    actions: Floats
    states: Floats
    cost: float


class Controller:
    """Chooses actions for a task, looking `horizon` steps ahead. `planner` is "ilqr", "aico" or their settings."""

    def __init__(self, task: Task, horizon: int, planner: str | Planner = ILQR(), seed: int = 0) -> None:  # noqa: B008
        require_task(task)
        require_count("horizon", horizon)
        require_count("seed", seed, least=0)
        if horizon > MAX_HORIZON:
            raise DataError(f"`horizon` can be at most {MAX_HORIZON:,}, not {horizon:,}. Use `act` for a longer run.")
        self.task, self.horizon, self.planner = task, horizon, as_planner(planner)
        self.solver, self._unreserved = (Solver(each, self.planner) for each in (task, replace(task, reserve=0.0)))
        self._limits = np.asarray(task.low, float), np.asarray(task.high, float)
        self._rng = np.random.default_rng(seed)
        self.reset()

    def reset(self) -> None:
        """Forget the plan in use, so that the next `act` plans thoroughly."""
        self._plan: Plan | None = None
        self._rival: Plan | None = None
        self._rival_age = 0

    def plan(self, state: ArrayLike) -> Solution:
        """The best plan found from several starts. It is to be followed as it is, so it keeps no reserve."""
        best = self._search(_as_state(state), self._unreserved)
        return Solution(best.plan.actions.astype(float), best.plan.states.astype(float), float(best.cost))

    def act(self, state: ArrayLike) -> Floats:
        """The next action of a run. The last plan is improved a little, and so is a rival that may replace it."""
        state = _as_state(state)
        best = self._search(state, self.solver) if self._plan is None else self._replan(state, self._plan)
        self._plan = shifted(best.plan)
        return best.plan.actions[0].astype(float)

    def _search(self, state: Floats, solver: Solver) -> Result:
        guesses = [without_feedback(state, np.zeros((self.horizon, len(self._limits[0]))))]
        guesses += [self._guess(state) for _ in range(self.planner.starts - 1)]
        results = [solver.improve(state, guess, self.planner.iterations) for guess in guesses]
        best = min(results, key=lambda result: result.cost)
        if np.isinf(best.cost):
            raise FloatingPointError(
                f"Every plan from the state {state} meets NaN or overflows. "
                "Check the task's `dynamics` and `miss`, or shorten the horizon."
            )
        if not best.smooth:
            message = "The task's derivatives are not finite along the best plan, so it could not be improved further."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return best

    def _replan(self, state: Floats, plan: Plan) -> Result:
        if state.shape != plan.states[0].shape:
            raise DataError(f"The state had {len(plan.states[0])} numbers at the last step, and now has {len(state)}.")
        best = self.solver.improve(state, plan, self.planner.replan_iterations)
        if self.planner.starts > 1:
            best = self._challenge(state, best)
        return best if np.isfinite(best.cost) and best.smooth else self._search(state, self.solver)

    def _challenge(self, state: Floats, best: Result) -> Result:
        """Warm starts stay in one valley of the cost, so a random start is improved alongside, over several steps."""
        rival = self.solver.improve(state, self._rival or self._guess(state), self.planner.replan_iterations)
        self._rival, self._rival_age = shifted(rival.plan), self._rival_age + 1
        if rival.cost < best.cost or rival.settled or self._rival_age == PATIENCE:
            self._rival, self._rival_age = None, 0
        return rival if rival.cost < best.cost else best

    def _guess(self, state: Floats) -> Plan:
        sequences = random_sequences(self._rng, SCREENED, self.horizon, *self._limits)
        return without_feedback(state, sequences[self.solver.costs(state, sequences).argmin()])


def random_sequences(rng: np.random.Generator, count: int, horizon: int, low: Floats, high: Floats) -> Floats:
    """Waves with up to three periods and a bias, from gentle to so strong that they jump between the limits."""
    periods, phase, bias, strength = rng.random((4, count, 1, len(low)))
    time = np.linspace(0, 1, horizon)[:, None]
    waves = (np.sin(2 * np.pi * (3 * periods * time + phase)) + 2 * bias - 1) * 0.2 * 30**strength
    bounded, rest = np.isfinite(high - low), np.clip(0, low, high)
    bottom, top = np.where(bounded, low, rest - 1), np.where(bounded, high, rest + 1)
    return np.clip((bottom + top) / 2 + (top - bottom) / 2 * waves.clip(-1, 1), low, high)


def _as_state(state: Any) -> Floats:
    try:
        vector = np.asarray(state, float)
    except (TypeError, ValueError) as error:
        raise DataError(f"A state must be a vector of numbers, not {type(state).__name__}.") from error
    if vector.ndim != 1 or not vector.size:
        raise DataError(f"A state must be a vector, but this has shape {vector.shape}. Encode an image first.")
    if not np.isfinite(vector).all():
        raise DataError(f"A state must be finite, not {vector}.")
    return vector
