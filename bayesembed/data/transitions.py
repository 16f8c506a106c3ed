"""An image, an action, and the image that followed."""

import copy
from dataclasses import astuple
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesembed.data import tables, typed_json
from bayesembed.data.collecting import Policy, collect
from bayesembed.data.errors import DataError, require_count
from bayesembed.data.ids import decode_ids, encode_ids
from bayesembed.data.images import Images, Layout, Shape, as_rows, require_room
from bayesembed.data.table import Table
from bayesembed.data.wording import counted

Floats = NDArray[np.float32]
MIN_ROWS = 20


class Transitions:
    """Images before and after continuous actions, held as uint8 arrays of (rows, channels, height, width).

    Args:
        observation: images, with channels first, last or absent, stacks of colour frames, or flat rows of pixels.
            Values are booleans, 0 to 255, or 0 to 1.
        action: a row of numbers for each image, or one number.
        next_observation: the image after each action, given in the same way.
        low, high: the limits of the actions. By default, their range.
        state: a table of the true state at each `observation`. Only plots use it.
        shape: (channels, height, width), where the images' own shape leaves that in doubt.
    """

    observation: Images
    action: Floats
    next_observation: Images
    low: Floats
    high: Floats
    state: pd.DataFrame | None

    def __init__(
        self,
        observation: Any,
        action: Any,
        next_observation: Any,
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        state: Any = None,
        shape: Shape | None = None,
    ) -> None:
        before, after = as_rows(observation, "observation"), as_rows(next_observation, "next_observation")
        self.action = _as_actions(action)
        self.state = None if state is None else Table(state).table.reset_index(drop=True)
        for name, rows in {"action": self.action, "next_observation": after, "state": self.state}.items():
            if rows is not None and len(rows) != len(before):
                raise DataError(
                    f"`observation` has {counted(len(before), 'row')}, but `{name}` has {len(rows):,}. "
                    "Give one row of each for every transition."
                )
        if len(before) < MIN_ROWS:
            raise DataError(f"{counted(len(before), 'transition')} are too few. Give at least {MIN_ROWS}.")
        self.low = _as_limit("low", low, self.action.min(axis=0))
        self.high = _as_limit("high", high, self.action.max(axis=0))
        if (self.low > self.high).any():
            raise DataError(f"`low` must not exceed `high`, but they are {self.low} and {self.high}.")

        require_room(2 * len(before), np.shape(before[:1])[1:])
        self.layout = _common_layout(before, after, shape)
        self.observation, self.next_observation = self.layout.stored(before), self.layout.stored(after)
        if not np.ptp(self.observation, axis=0).any():
            raise DataError(
                "Every observation is the same image, to the nearest 1/255 of white. Check that each frame was "
                "copied when it was recorded, and that the images are not too faint."
            )

    @classmethod
    def from_env(
        cls, env: Any, n: int, seed: int = 0, *, episode_steps: int = 12, policy: Policy | None = None
    ) -> Self:
        """Take `n` steps in a Gymnasium environment with image observations and continuous actions.

        Actions are random, or else `policy(observation)`. An episode lasts at most `episode_steps`.
        """
        require_count("n", n, MIN_ROWS)
        require_count("seed", seed, 0)
        require_count("episode_steps", episode_steps)
        return cls(**collect(env, n, seed, episode_steps, policy))

    def __len__(self) -> int:
        return len(self.action)

    def __repr__(self) -> str:
        return f"Transitions: {self.describe()}"

    @cached_property
    def episode(self) -> NDArray[np.int64]:
        """For each row, its episode. A row goes on from the one before if it starts with the image that one ends on."""
        breaks = [not np.array_equal(*pair) for pair in zip(self.next_observation, self.observation[1:], strict=False)]
        return np.cumsum([0, *breaks])

    def describe(self) -> str:
        channels, height, width = self.layout.shape
        episodes = int(self.episode[-1]) + 1
        runs = f"in {counted(episodes, 'episode')}" if episodes < len(self) else "that do not follow one another"
        limits = " x ".join(f"[{low:.3g}, {high:.3g}]" for low, high in zip(self.low, self.high, strict=True))
        return (
            f"{counted(len(self), 'transition')} {runs}. Images are {height} x {width} with "
            f"{counted(channels, 'channel')}, and actions lie in {limits}."
        )

    def read(self, images: Any) -> tuple[Floats, bool]:
        """Later images, given as these were, as (m, channels, height, width) on 0-1, and whether there was just one."""
        return self.layout.read(images)

    def as_given(self, images: ArrayLike) -> NDArray[Any]:
        """Turn (..., channels, height, width) into the layout in which these images were given, keeping the values."""
        return self.layout.as_given(images)

    def take(self, rows: Any) -> Self:
        """The rows at these positions, in a slice or under a mask, however few. The limits stay."""
        try:
            places = np.arange(len(self))[rows].ravel()
        except IndexError as error:
            raise DataError(f"Cannot take these rows of {counted(len(self), 'transition')}: {error}.") from None
        if not places.size:
            raise DataError("No rows were chosen.")
        part = copy.copy(self)
        vars(part).pop("episode", None)
        part.observation, part.next_observation = self.observation[places], self.next_observation[places]
        part.action = self.action[places]
        part.state = None if self.state is None else self.state.iloc[places].reset_index(drop=True)
        return part

    def to_dataset(self) -> Any:
        """Of the next observations only each episode's last is stored: the rest are the observations that follow."""
        import xarray as xr

        ends, axes = _ends(self.episode), ("channel", "height", "width")
        packed = {"zlib": True, "complevel": 1, "chunksizes": (min(len(ends), 64), *self.layout.shape)}
        variables = {
            "observation": xr.Variable(("row", *axes), self.observation, encoding=packed),
            "last_observation": xr.Variable(("end", *axes), self.next_observation[ends], encoding=packed),
            "episode": ("row", self.episode),
            "action": (("row", "control"), self.action),
            "low": ("control", self.low),
            "high": ("control", self.high),
        }
        attrs = {"layout": typed_json.dumps(astuple(self.layout))}
        if self.state is not None:
            variables["state"] = (("row", "state_column"), self.state.to_numpy())
            attrs["state_names"] = encode_ids(self.state.columns)
        return xr.Dataset(variables, attrs=attrs)

    @classmethod
    def from_dataset(cls, dataset: Any) -> Self:
        data = cls.__new__(cls)
        data.layout = Layout(*typed_json.loads(dataset.attrs["layout"]))
        for name in ("observation", "action", "low", "high"):
            setattr(data, name, dataset[name].to_numpy())
        data.next_observation = np.roll(data.observation, -1, axis=0)
        data.next_observation[_ends(dataset["episode"].to_numpy())] = dataset["last_observation"].to_numpy()
        data.state = None
        if "state" in dataset:
            data.state = pd.DataFrame(dataset["state"].to_numpy(), columns=decode_ids(dataset.attrs["state_names"]))
        return data


def _ends(episode: NDArray[np.int64]) -> NDArray[np.intp]:
    return np.flatnonzero(np.diff(episode, append=-1))


def _common_layout(before: Any, after: Any, shape: Shape | None) -> Layout:
    layout, other = Layout.of(before, shape, "observation"), Layout.of(after, shape, "next_observation")
    if layout != other:
        raise DataError(
            f"`observation` has images of shape {layout.given} on the scale 0-{layout.scale}, but `next_observation` "
            f"has shape {other.given} on 0-{other.scale}. Give both in the same way."
        )
    return layout


def _as_actions(action: Any) -> Floats:
    values = tables.as_matrix(action, "actions", "transition", "code each action as numbers")
    if not values.size:
        raise DataError("`action` is empty. Give at least one number for each transition.")
    if len(bad := np.argwhere(~(np.abs(values) <= np.finfo(np.float32).max))):
        raise DataError(f"Row {bad[0, 0]} of `action`, counting from 0, is missing or too large. Leave that row out.")
    return values.astype(np.float32)


def _as_limit(name: str, value: ArrayLike | None, default: Floats) -> Floats:
    wanted = f"`{name}` must be a finite number, or one for each of the {len(default)} columns of `action`"
    try:
        limit = np.broadcast_to(np.asarray(default if value is None else value, np.float32), default.shape)
    except (TypeError, ValueError):
        raise DataError(f"{wanted}, not {value!r}.") from None
    if not np.isfinite(limit).all():
        raise DataError(f"{wanted}, not {value!r}.")
    return limit.copy()
