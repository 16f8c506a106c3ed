"""Transitions as runs of images, with a part set aside that no network is trained on."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.images import Images
from bayesembed.data.transitions import Transitions

HELD_OUT = 0.2
_LONGEST_STRETCH = 60  # rows that are held out together
_FEWEST_STRETCHES = 25
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fall evenly, and in step with no cycle in the data


class Runs(NamedTuple):
    """Each row leads from the image `first` to the next, and begins a run of `ahead` rows without a break."""

    first: Any
    ahead: Any
    action: Any

    def windows(self, rows: Any, steps: int) -> tuple[Any, Any, Any]:
        """By row and step, the images from the start on, the actions, and whether the run lasts that long."""
        step = np.arange(steps + 1)
        reached = step <= self.ahead[rows, None]
        actions = self.action[rows[:, None] + step[:-1] * reached[:, 1:]]
        return self.first[rows, None] + step * reached, actions, reached[:, 1:]


class Episodes(NamedTuple):
    images: Images  # each once, so an episode has one more than it has transitions
    every: Runs
    training: Runs
    held_out: Runs

    @classmethod
    def of(cls, data: Transitions) -> Self:
        rows, episode = np.arange(len(data)), data.episode
        first = rows + episode
        images = np.empty((first[-1] + 2, *data.observation.shape[1:]), np.uint8)
        images[first + 1], images[first] = data.next_observation, data.observation
        longest = np.clip(len(data) // _FEWEST_STRETCHES, 1, _LONGEST_STRETCH)
        stretch = np.cumsum((rows - np.searchsorted(episode, episode)) % longest == 0)
        held = stretch * _GOLDEN % 1 < HELD_OUT
        return cls(images, *(_runs(first[part], data.action[part]) for part in (rows, ~held, held)))


def _runs(first: NDArray[np.integer], action: NDArray[np.float32]) -> Runs:
    run = np.cumsum(np.diff(first, prepend=first[:1]) > 1)
    ahead = np.searchsorted(run, run, side="right") - np.arange(len(run))
    return Runs(first.astype(np.int32), ahead.astype(np.int32), action)
