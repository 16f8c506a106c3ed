"""Pairs are dealt into groups, and a source chooses among the targets of its own. So no matrix is pairs by pairs."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer]

GROUP_SIZE = 100


def deal(n_pairs: int, fewest: int = 1) -> Ints:
    """Positions of pairs by group and place, in a fixed random order. A group that is one short ends in -1."""
    n_groups = max(-(-n_pairs // GROUP_SIZE), fewest)
    order = np.random.default_rng(0).permutation(n_pairs)
    return np.pad(order, (0, -n_pairs % n_groups), constant_values=-1).reshape(-1, n_groups).T


def members(groups: Ints) -> Ints:
    return groups[groups >= 0]


def chosen_places(groups: Ints, partners: Ints) -> Ints:
    """The place of each source's partner within their group, or -1 where there is no source."""
    places = np.zeros(len(partners), int)
    places[members(groups)] = np.nonzero(groups >= 0)[1]
    return np.where(groups >= 0, places[partners[groups]], -1)


def among_present(scores: NDArray[np.floating], groups: Ints) -> NDArray[np.floating]:
    """Scores by group, source and target, in which an empty place can never be chosen."""
    return np.where(groups[:, None] >= 0, scores, -np.inf)
