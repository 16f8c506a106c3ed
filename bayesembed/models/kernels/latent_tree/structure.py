"""Which columns share a hidden state, and how the states are joined."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.dependence import chain_order, spanning_tree

Ints = NDArray[np.int64]

LARGEST_GROUP = 8
_TIGHT = -np.log(1 - 0.5**2) / 2  # the information of a correlation of 0.5


class Tree(NamedTuple):
    """Nodes in an order that puts parents first. Each emits one discrete column, or a group of continuous ones."""

    parents: Ints  # -1 for the first
    members: Ints  # by node and place, filled up with -1
    sizes: Ints
    levels: Ints  # 0 for a continuous group

    @classmethod
    def of(cls, groups: Sequence[Sequence[int]], parents: Sequence[int] | Ints, n_levels: Ints) -> Self:
        sizes = np.array([len(group) for group in groups])
        members = np.array([[*group, *[-1] * (sizes.max() - len(group))] for group in groups])
        return cls(np.array(parents), members, sizes, n_levels[members[:, 0]])

    @property
    def groups(self) -> list[Ints]:
        return [members[:size] for members, size in zip(self.members, self.sizes, strict=True)]


def chain_of(groups: Sequence[Sequence[int]], n_levels: Ints) -> Tree:
    return Tree.of(groups, range(-1, len(groups) - 1), n_levels)


def learn_tree(information: NDArray[np.float64], n_levels: Ints, together: int, chain: bool) -> Tree:
    """Group the columns that depend tightly on each other, and join the groups by their strongest dependences."""
    labels = _group_labels(information * np.outer(n_levels == 0, n_levels == 0), together)
    line = chain_order(information)
    groups = [line[labels[line] == label].tolist() for label in dict.fromkeys(labels[line])]
    between = np.array([[information[np.ix_(one, other)].max() * (one != other) for other in groups] for one in groups])
    if chain:
        return chain_of([groups[node] for node in chain_order(between)], n_levels)
    order, parents = spanning_tree(between)
    return Tree.of([groups[node] for node in order], parents, n_levels)


def _group_labels(information: NDArray[np.float64], together: int) -> Ints:
    """Merge along the tight pairs, tightest first, while groups stay within their size."""
    labels, pairs = np.arange(len(information)), np.argwhere(np.triu(information) > _TIGHT)
    for pair in pairs[np.argsort(-information[*pairs.T], kind="stable")]:
        if (merged := np.isin(labels, labels[pair])).sum() <= together:
            labels[merged] = labels[pair[0]]
    return labels
