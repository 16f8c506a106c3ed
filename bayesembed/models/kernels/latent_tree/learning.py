"""Learns the tree, once and before sampling.

Groups of columns are tried together, the most dependent first, and become one where short fits show that one node
predicts them better than two do. The groups are then joined by Chow and Liu's tree, or by the best chain.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from bayesembed.models.kernels.latent_tree.structure import Ints, Tree
from bayesembed.models.kernels.latent_tree.sweep import TreeSweep, log_densities
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.dependence import chain_order, dependence, spanning_tree

SweepOf = Callable[[Tree, Singles], TreeSweep]

_TRIAL_ROWS, _TRIAL_WARMUP, _TRIAL_DRAWS, _TRIAL_THIN = 1000, 100, 40, 3
_ROWS_PER_COLUMN = 5  # of a group, as any few rows lie in a plane
_NEIGHBOURS = 3  # of each column, with whose groups its own is tried
_FAINT = 0.01  # information, in nats for each row, that is not worth a trial


def learn_tree(codes: Singles, n_levels: Ints, sweep_of: SweepOf, together: int, chain: bool) -> Tree:
    information, together = dependence(codes.astype(float)), min(together, len(codes) // _ROWS_PER_COLUMN)
    labels, line = _group_labels(codes, information, n_levels, sweep_of, together), chain_order(information)
    groups = [line[labels[line] == label].tolist() for label in dict.fromkeys(labels[line])]
    between = np.array([[information[np.ix_(one, other)].max() * (one != other) for other in groups] for one in groups])
    order, parents = (chain_order(between), None) if chain else spanning_tree(between)
    return Tree.of([groups[node] for node in order], n_levels, parents)


def _group_labels(codes: Singles, information: Floats, n_levels: Ints, sweep_of: SweepOf, together: int) -> Ints:
    information = information * np.outer(n_levels == 0, n_levels == 0)
    is_near = np.argsort(np.argsort(-information, kind="stable")) < _NEIGHBOURS
    links = np.argwhere(np.triu(is_near | is_near.T) & (information > _FAINT))
    labels, tried = np.arange(len(information)), set()
    for one, other in links[np.argsort(-information[*links.T], kind="stable")]:
        first, second = np.flatnonzero(labels == labels[one]), np.flatnonzero(labels == labels[other])
        if one in second or len(first) + len(second) > together or (union := frozenset([*first, *second])) in tried:
            continue
        tried.add(union)
        cells, places = codes[:, [*first, *second]], list(range(len(first) + len(second)))
        if _trial(cells, [places], sweep_of) > _trial(cells, [places[: len(first)], places[len(first) :]], sweep_of):
            labels[second] = labels[one]
    return labels


def _trial(cells: Singles, groups: list[list[int]], sweep_of: SweepOf) -> float:
    """How well a chain of these groups would predict new rows, by Watanabe's criterion."""
    rng = np.random.default_rng(0)
    fullest_first = np.lexsort([rng.random(len(cells)), np.isnan(cells).sum(axis=1)])
    cells, tree = (
        np.ascontiguousarray(cells[fullest_first[:_TRIAL_ROWS]]),
        Tree.of(groups, np.zeros(cells.shape[1], int)),
    )
    sweep = sweep_of(tree, cells)
    state = sweep.start(rng)
    sweep.run(state, 0, 1, _TRIAL_WARMUP, True, rng)
    densities = log_densities(tree, sweep.run(state, 0, _TRIAL_DRAWS, _TRIAL_THIN, False, rng), cells)
    return (logsumexp(densities, axis=0) - densities.var(axis=0)).sum()
