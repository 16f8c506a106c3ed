"""Which columns share a hidden state, and how the states are joined."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

LARGEST_GROUP = 8


class Tree(NamedTuple):
    """Nodes in an order that puts parents first. Each emits one discrete column, or a group of continuous ones."""

    parents: Ints  # -1 for the first
    members: Ints  # by node and place, filled up with -1
    sizes: Ints
    levels: Ints  # 0 for a continuous group

    @classmethod
    def of(cls, groups: Sequence[Sequence[int]], n_levels: Ints, parents: Ints | None = None) -> Self:
        """Without `parents`, a chain."""
        sizes = np.array([len(group) for group in groups])
        members = np.array([[*group, *[-1] * (sizes.max() - len(group))] for group in groups])
        return cls(np.arange(len(groups)) - 1 if parents is None else parents, members, sizes, n_levels[members[:, 0]])

    @property
    def groups(self) -> list[Ints]:
        return [members[:size] for members, size in zip(self.members, self.sizes, strict=True)]
