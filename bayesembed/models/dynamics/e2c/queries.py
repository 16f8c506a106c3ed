"""The images and actions that a fit is asked about, checked."""

from typing import Any

import numpy as np

from bayesembed.data.errors import DataError
from bayesembed.data.transitions import Transitions
from bayesembed.numerics.arrays import Singles

MAX_STEPS = 10_000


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
    try:
        values = np.asarray(actions, np.float32)
    except (TypeError, ValueError):
        raise DataError(f"`actions` must be an array of numbers, not {type(actions).__name__}.") from None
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
