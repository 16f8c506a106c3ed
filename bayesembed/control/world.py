"""A simulated world: a Gymnasium environment that shows pictures, with a task to do in it."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from bayesembed.control.task import Task
from bayesembed.inference import placement

try:
    import gymnasium
except ImportError as error:
    raise ImportError("The simulated worlds need Gymnasium. Run: pip install 'bayesembed[control]'") from error

Vector = Any  # NumPy's when a world steps, and JAX's when a planner traces it
EFFORT_DRAWS = 2000


class World(gymnasium.Env, ABC):
    """Observations are uint8 arrays of (frames, height, width), the newest frame last. The reward is minus the cost.

    `move` and `miss` compute with their argument's own array library, so one copy of the physics serves both stepping
    and planning. They belong to the class, so its instances share a planner's compiled code.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012 (Gymnasium's own attribute)

    state_names: tuple[str, ...]
    goal_state: tuple[float, ...]
    image_shape: tuple[int, int, int]
    dt: float  # the length of a step
    action_size: int
    strength: float  # each component of an action lies within this of zero
    action_weight: float
    steps: int  # in an episode
    horizon: int  # the steps that a plan looks ahead
    open_loop = False
    planner = "ilqr"

    def __init__(self, render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}.")
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Box(0, 255, self.image_shape, np.uint8)
        self.action_space = gymnasium.spaces.Box(-self.strength, self.strength, (self.action_size,), np.float32)
        self.state = np.array(self.goal_state, float)
        self._elapsed = 0

    @staticmethod
    @abstractmethod
    def move(state: Vector, action: Vector) -> Vector:
        """The state one step later."""

    @staticmethod
    @abstractmethod
    def goal_miss(state: Vector) -> Vector:
        """A vector whose sum of squares is the cost of being away from the goal."""

    @classmethod
    def miss(cls, state: Vector) -> Vector:
        """`goal_miss`, and the terms of any obstacles."""
        return cls.goal_miss(state)

    @abstractmethod
    def draw(self, position: np.ndarray) -> np.ndarray:
        """One frame."""

    @abstractmethod
    def anywhere(self, rng: np.random.Generator) -> np.ndarray:
        """A state from which to collect data."""

    @abstractmethod
    def start(self, rng: np.random.Generator) -> np.ndarray:
        """A state from which to try the task."""

    @abstractmethod
    def succeeded(self, states: ArrayLike) -> bool:
        """Whether a run through these states did the task."""

    def allows(self, state: np.ndarray) -> bool:
        """Whether a move may end here. Planners are not told: a cost keeps them away."""
        return True

    def ended(self, state: np.ndarray) -> bool:
        return False

    def observe(self, state: ArrayLike) -> np.ndarray:
        """Draw a state of positions and then velocities, one step ago and now.

        The worlds step by semi-implicit Euler, so the earlier frame is exactly the one that was shown before.
        """
        position, velocity = self._checked_state(state).reshape(2, -1)
        return np.stack([self.draw(position - self.dt * velocity), self.draw(position)])

    @property
    def goal(self) -> np.ndarray:
        return self.observe(self.goal_state)

    @property
    def obstacles(self) -> list[np.ndarray]:
        """For each region to keep out of, a stack of observations that outline it."""
        return []

    @property
    @placement.on()
    def task(self) -> Task:
        """The task on the true state."""
        ones = jnp.ones(self.action_size)
        limit = self.strength * ones
        return Task(Partial(self.move), Partial(type(self).miss), self.action_weight * ones, -limit, limit)

    @cached_property
    def effort(self) -> float:
        """The cost of one action component at full strength, over the mean goal cost of the states of `reset`."""
        rng = np.random.default_rng(0)
        costs = [np.sum(self.goal_miss(self.anywhere(rng)) ** 2) for _ in range(EFFORT_DRAWS)]
        return float(self.action_weight * self.strength**2 / np.mean(costs))

    def cost(self, states: ArrayLike, actions: ArrayLike) -> float:
        """The cost of a run's actions and of the states they led to. A start among `states` is free."""
        states, actions = np.asarray(states, float), np.asarray(actions, float)
        free = len(states) - len(actions)
        if free not in (0, 1):
            raise ValueError(f"Give the state after each of the {len(actions)} actions, not {len(states)} states.")
        misses = sum(np.sum(self.miss(state) ** 2) for state in states[free:])
        return float(misses + self.action_weight * np.sum(actions**2))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        """Begin at `options["state"]`, or else anywhere."""
        super().reset(seed=seed)
        state = (options or {}).get("state")
        self.state = self.anywhere(self.np_random) if state is None else self._checked_state(state)
        self._elapsed = 0
        return self.observe(self.state), {"state": self.state.copy()}

    def step(self, action: ArrayLike) -> tuple[np.ndarray, float, bool, bool, dict]:
        action = _checked("An action", action, self.action_size).clip(-self.strength, self.strength)
        moved = self.move(self.state, action)
        if self.allows(moved):
            self.state = moved
        self._elapsed += 1
        reward, truncated = -self.cost([self.state], [action]), self._elapsed >= self.steps
        return self.observe(self.state), reward, self.ended(self.state), truncated, {"state": self.state.copy()}

    def render(self) -> Any:
        return None if self.render_mode is None else np.stack([self.observe(self.state)[-1]] * 3, axis=-1)

    def _checked_state(self, state: ArrayLike) -> np.ndarray:
        return _checked("A state", state, len(self.state_names))


def _checked(what: str, values: ArrayLike, size: int) -> np.ndarray:
    vector = np.array(values, float).ravel()
    if vector.size != size or not np.isfinite(vector).all():
        raise ValueError(f"{what} of this world is a vector of length {size} with finite values, not {vector}.")
    return vector
