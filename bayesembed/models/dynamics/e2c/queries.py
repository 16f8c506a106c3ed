"""The images, actions and codes that a fit is asked about, checked."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from bayesembed.data.errors import DataError
from bayesembed.data.transitions import Transitions
from bayesembed.models.dynamics.e2c.plans import Plan
from bayesembed.numerics.arrays import Singles

MAX_STEPS = 10_000


def as_transitions(data: Any, like: Transitions | None = None) -> Transitions:
    """With images and actions of the same sizes as those of `like`."""
    if isinstance(data, tuple | list) and len(data) == 3:
        data = Transitions(*data)
    if not isinstance(data, Transitions):
        raise DataError(
            f"E2C takes Transitions, not {type(data).__name__}. Use `be.Transitions(observation, action, "
            "next_observation)` or `be.Transitions.from_env(env, n)`."
        )
    if like is not None and (data.layout.shape, len(data.low)) != (like.layout.shape, len(like.low)):
        raise DataError(f"Images and actions must be like the fitted ones. Fitted: {like.describe()} Given: {data}")
    return data


def as_sequence(data: Transitions, images: Any) -> Singles:
    """Images on the scale 0-1. One that is None becomes NaN."""
    if not (isinstance(images, list | tuple) and any(image is None for image in images)):
        return data.read(images)[0]
    present = [image is not None for image in images]
    sequence = np.full((len(images), *data.layout.shape), np.nan, np.float32)
    if any(present):
        sequence[present] = data.read([image for image in images if image is not None])[0]
    return sequence


def as_actions(data: Transitions, actions: Any) -> Singles:
    """By step and part. A flat sequence is one number for each step, or else the parts of one action."""
    parts = len(data.low)
    values = _as_numbers("actions", actions.actions if isinstance(actions, Plan) else actions)
    if values.ndim < 2 and (parts == 1 or values.size == parts):
        values = values.reshape(-1, parts)
    if values.ndim != 2 or values.shape[1] != parts or not 0 < len(values) <= MAX_STEPS:
        raise DataError(
            f"`actions` must have shape (steps, {parts}), with 1 to {MAX_STEPS:,} steps, not {values.shape}."
        )
    if len(bad := np.argwhere(~np.isfinite(values))):
        raise DataError(f"Action {bad[0, 0]}, counting from 0, is missing or infinite.")
    return values


def as_run(data: Transitions, images: Any, actions: Any) -> tuple[Singles, Singles]:
    """Images, and the actions between them. One after the last image is allowed, and left out."""
    images, actions = as_sequence(data, images), as_actions(data, actions)
    if len(images) < 2 or len(actions) not in (len(images) - 1, len(images)):
        raise DataError(
            f"Give two or more images with an action between each two, not {len(images):,} and {len(actions):,}."
        )
    return images, actions[: len(images) - 1]


def as_candidates(data: Transitions, candidates: Any) -> dict[Hashable, Singles]:
    """The actions of each plan, by its name or else its position."""
    if not isinstance(candidates, Iterable):
        raise DataError(f"`candidates` must be a list or a dict of plans, not {type(candidates).__name__}.")
    pairs = candidates.items() if isinstance(candidates, Mapping) else enumerate(candidates)
    named = {name: as_actions(data, plan) for name, plan in pairs}
    if len(lengths := {len(actions) for actions in named.values()}) != 1:
        raise DataError(f"Give one or more plans of one length, as each step adds cost, not {sorted(lengths)}.")
    return named


def as_codes(codes: Any, dim: int) -> Singles:
    values = _as_numbers("codes", codes)
    if values.shape[-1:] != (dim,) or not values.size:
        raise DataError(f"A code is {dim} numbers along the last axis, but `codes` has shape {values.shape}.")
    if not np.isfinite(values).all():
        raise DataError("`codes` must be finite, but some are missing or infinite.")
    return values


def _as_numbers(name: str, values: Any) -> Singles:
    try:
        return np.asarray(values, np.float32)
    except (TypeError, ValueError):
        raise DataError(f"`{name}` must be an array of numbers, with rows of one length.") from None
