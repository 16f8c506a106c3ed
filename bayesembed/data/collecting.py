"""Runs a Gymnasium environment to collect transitions. Gymnasium itself is never imported."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesembed.data.errors import DataError
from bayesembed.data.images import Layout, require_room

Policy = Callable[[NDArray[Any]], ArrayLike]
_FEWEST_PIXELS = 16


def collect(env: Any, n: int, seed: int, episode_steps: int, policy: Policy | None) -> dict[str, Any]:
    """The arguments of `Transitions`. An image that two rows share is held once."""
    _check_spaces(env, n)
    space, rng = env.action_space, np.random.default_rng(seed)
    low, high = (np.broadcast_to(bound, space.shape).astype(float).ravel() for bound in (space.low, space.high))
    bounded = np.isfinite(low) & np.isfinite(high)

    def choose(image: NDArray[Any]) -> NDArray[np.float64]:
        if policy is None:
            action = rng.standard_normal(len(low))
            action[bounded] = rng.uniform(low[bounded], high[bounded])
        else:
            action = np.array(policy(image.copy()), float).ravel()
            if action.shape != low.shape or not np.isfinite(action).all():
                raise DataError(f"The policy must return finite actions of shape {space.shape}, but it gave {action}.")
        return action.clip(low, high)

    # Given `seed` itself, the environment would draw the very numbers that the actions are made from.
    image, state = _copied(*env.reset(seed=int(rng.integers(2**31))))
    Layout.of([image], name="observation")  # refuse bad values now, not after the whole run
    rows, elapsed = [], 0
    for _ in range(n):
        action = choose(image)
        after, _, terminated, truncated, info = env.step(action.astype(space.dtype).reshape(space.shape))
        after, next_state = _copied(after, info)
        rows.append((image, action, after, state))
        image, state, elapsed = after, next_state, elapsed + 1
        if terminated or truncated or elapsed == episode_steps:
            (image, state), elapsed = _copied(*env.reset()), 0

    images, actions, afters, states = zip(*rows, strict=True)
    return {
        "observation": images,
        "action": np.array(actions),
        "next_observation": afters,
        "low": np.where(np.isfinite(low), low, np.min(actions, axis=0)),
        "high": np.where(np.isfinite(high), high, np.max(actions, axis=0)),
        "state": _state_table(env, states),
    }


def _check_spaces(env: Any, n: int) -> None:
    if not all(hasattr(env, name) for name in ("reset", "step", "observation_space", "action_space")):
        raise DataError(f"Give a Gymnasium environment, such as `gymnasium.make` returns, not {env!r}.")
    if isinstance(env, type) or hasattr(env, "num_envs"):
        raise DataError("Give one instance of an environment, not a class or a vector of environments.")
    actions, images = env.action_space, env.observation_space
    if not _is_box(actions) or np.dtype(actions.dtype).kind != "f":
        raise DataError(
            f"The actions must be continuous, a Box of floats, but they are {actions}. "
            "Use a continuous version of the environment, or map a Box to its actions with TransformAction."
        )
    if not _is_image(images):
        raise DataError(
            f"The observations must be images, but they are {images}. Make the environment with "
            "render_mode='rgb_array' and wrap it in Gymnasium's AddRenderObservation, then ResizeObservation, "
            "then FrameStackObservation so that velocities show."
        )
    require_room(2 * n, tuple(images.shape), np.dtype(images.dtype).itemsize)


def _is_box(space: Any) -> bool:
    return all(hasattr(space, name) for name in ("low", "high", "shape", "dtype"))


def _is_image(space: Any) -> bool:
    if not _is_box(space) or math.prod(space.shape) < _FEWEST_PIXELS:
        return False
    return len(space.shape) > 1 or bool(np.min(space.low) >= 0 and np.max(space.high) <= 255)


def _copied(image: ArrayLike, info: dict[str, Any]) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """An environment may write its next image and state over these. A state that is not numbers is left empty."""
    try:
        state = np.array(info.get("state", ()), float).ravel()
    except (TypeError, ValueError):
        state = np.empty(0)
    return np.array(image), state


def _state_table(env: Any, states: tuple[NDArray[np.float64], ...]) -> pd.DataFrame | None:
    size = len(states[0])
    if not size or any(len(state) != size or np.isinf(state).any() for state in states):
        return None
    names = list(getattr(getattr(env, "unwrapped", env), "state_names", ()))
    return pd.DataFrame(np.array(states), columns=names if len(names) == size else None)
