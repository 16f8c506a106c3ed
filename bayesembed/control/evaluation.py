"""Episodes in a world, controlled from its pictures by a fit, and from its true state for comparison."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bayesembed.control.controller import Controller
from bayesembed.control.planners import Planner
from bayesembed.control.task import Task
from bayesembed.control.world import World, gymnasium
from bayesembed.data.errors import DataError, require_count
from bayesembed.numerics.arrays import Floats

if TYPE_CHECKING:
    from bayesembed.plots.film import Animation


@runtime_checkable
class Learned(Protocol):
    """What control needs of a fit. It is shown pictures, and never a true state."""

    def encode(self, observations: Any) -> Any:
        """A row of latent state for each observation."""

    def task(self, goal: Any, *, avoid: Any, effort: float) -> Task:
        """The task of reaching the observation `goal`, on latent states."""


@dataclass(frozen=True, eq=False)
class Episode:
    """`observations` and the true `states` begin with the start, so they have one row more than `actions`."""

    observations: np.ndarray = field(repr=False)
    states: Floats = field(repr=False)
    actions: Floats = field(repr=False)
    cost: float
    success: bool
    goal: np.ndarray = field(repr=False)

    def animate(self) -> "Animation":
        """A film of the run beside the goal."""
        from bayesembed.plots.frames import animate_frames

        return animate_frames({"run": self.observations / 255, "goal": self.goal[None] / 255})


def evaluate(
    fit: Learned,
    env: Any,
    episodes: int = 30,
    seed: int = 0,
    *,
    planner: str | Planner | None = None,
    horizon: int | None = None,
    open_loop: bool | None = None,
) -> pd.DataFrame:
    """A row for each episode. The reference is the same planner, from the same start, on the true dynamics.

    Costs are those of the true states. Settings left as None are the world's own.
    """
    require_count("episodes", episodes)
    trial = _Trial.of(env, planner, horizon, open_loop)
    learned, reference = _learned(fit, trial.world), _reference(trial.world)
    rows = []
    for episode in range(episodes):
        ours, best = (trial.play(pilot, seed, episode) for pilot in (learned, reference))
        rows.append((ours.success, ours.cost, best.cost, best.success))
    return pd.DataFrame(rows, columns=["success", "cost", "reference_cost", "reference_success"]).rename_axis("episode")


def run(
    fit: Learned | None,
    env: Any,
    seed: int = 0,
    *,
    episode: int = 0,
    planner: str | Planner | None = None,
    horizon: int | None = None,
    open_loop: bool | None = None,
) -> Episode:
    """The episode behind one row of `evaluate`. With None for the fit, it is the reference's."""
    require_count("episode", episode, least=0)
    trial = _Trial.of(env, planner, horizon, open_loop)
    return trial.play(_reference(trial.world) if fit is None else _learned(fit, trial.world), seed, episode)


def _as_world(env: Any) -> World:
    world = getattr(env, "unwrapped", None)
    if not isinstance(world, World):
        raise DataError(
            f"`env` must be a World such as Pendulum(), which has a goal and true dynamics, not {env!r}. "
            "To steer another environment, give `fit.task(goal)` to a Controller."
        )
    while env is not world:
        same_spaces = (env.observation_space, env.action_space) == (world.observation_space, world.action_space)
        if isinstance(env, gymnasium.ObservationWrapper | gymnasium.ActionWrapper) or not same_spaces:
            raise DataError(
                f"{env} changes observations or actions, so the world's goal and task do not apply to it. "
                "Pass `env.unwrapped`, or make the change in a subclass of the world."
            )
        env = env.env
    return world


@dataclass(frozen=True)
class _Pilot:
    task: Task
    sense: Callable[[np.ndarray], Any]  # from an observation to the state that the task speaks of


def _reference(world: World) -> _Pilot:
    return _Pilot(world.task, lambda _: world.state)


def _learned(fit: Learned, world: World) -> _Pilot:
    if not isinstance(fit, Learned):
        raise DataError(f"`fit` must have `encode` and `task`, as a fit of E2C does, but is {type(fit).__name__}.")
    task = fit.task(world.goal, avoid=world.obstacles, effort=world.effort)
    if np.shape(task.low) != (world.action_size,):
        raise DataError(
            f"The fit's actions have {np.size(task.low)} parts, and those of {type(world).__name__} have "
            f"{world.action_size}. Fit it to transitions from this world."
        )
    return _Pilot(task, lambda observation: np.asarray(fit.encode(observation[None]))[0])


@dataclass(frozen=True)
class _Trial:
    world: World
    planner: str | Planner
    horizon: int
    open_loop: bool

    @classmethod
    def of(cls, env: Any, planner: str | Planner | None, horizon: int | None, open_loop: bool | None) -> "_Trial":
        world = copy.deepcopy(_as_world(env))  # the caller's keeps its state and its random stream
        if open_loop not in (None, True, False):
            raise DataError(f"`open_loop` must be True, False or None, not {open_loop!r}.")
        open_loop = world.open_loop if open_loop is None else open_loop
        if horizon is None:
            horizon = world.steps if open_loop else world.horizon
        return cls(world, world.planner if planner is None else planner, horizon, open_loop)

    def play(self, pilot: _Pilot, seed: int, episode: int) -> Episode:
        """All the steps are played even if the world ends the episode, or an early failure would look cheap."""
        require_count("seed", seed, least=0)
        world, rng = self.world, np.random.default_rng([seed, episode])
        observations = [world.reset(seed=int(rng.integers(2**32)), options={"state": world.start(rng)})[0]]
        controller = Controller(pilot.task, self.horizon, self.planner, seed=int(rng.integers(2**32)))
        states, actions = [world.state.copy()], list[Floats]()
        while len(actions) < world.steps:
            state = pilot.sense(observations[-1])
            chosen = controller.plan(state).actions if self.open_loop else controller.act(state)[None]
            for action in chosen[: world.steps - len(actions)]:
                actions.append(action.clip(-world.strength, world.strength))
                observations.append(world.step(actions[-1])[0])
                states.append(world.state.copy())
        seen, path, taken = np.array(observations), np.array(states), np.array(actions)
        return Episode(seen, path, taken, world.cost(path, taken), world.succeeded(path), world.goal)
