"""How strongly the columns of a table depend on each other, and the chain or tree that keeps the most of it."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree
from scipy.special import ndtri, xlogy

from bayesembed.deferred import stats

_MOST_ROWS = 20_000
_ROWS_PER_CELL = 10
_MOST_BINS = 12


def dependence(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mutual information of each two columns, from the rows that have both.

    A histogram sees dependence of any shape, but only up to its resolution, and the correlation of normal scores sees
    the tight, monotone kind. Both err low, so the larger is taken.
    """
    rows = (
        values[np.random.default_rng(0).permutation(len(values))[:_MOST_ROWS]] if len(values) > _MOST_ROWS else values
    )
    seen = ~np.isnan(rows)
    shares = np.nan_to_num(stats.rankdata(rows, axis=0, nan_policy="omit") / (seen.sum(axis=0) + 1), nan=0.5)
    information = np.maximum(_binned_information(shares, seen), _normal_information(ndtri(shares), seen)).clip(0)
    np.fill_diagonal(information, 0)
    return (information + information.T) / 2


def chain_order(information: NDArray[np.float64]) -> NDArray[np.intp]:
    """An order in which neighbours depend much on each other: the best of greedy paths, each improved by reversals."""
    paths = [_untangled(_greedy_path(information, first), information) for first in range(min(len(information), 20))]
    best = max(paths, key=lambda path: information[path[:-1], path[1:]].sum())
    return best if best[0] < best[-1] else best[::-1].copy()


def spanning_tree(information: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Chow and Liu's tree: the columns depth first from column 0, and the place of each one's parent or -1."""
    order, parents = depth_first_order(minimum_spanning_tree(information.max() + 1 - information), 0, directed=False)
    return order.astype(np.intp), np.r_[-1, order.argsort()[parents[order[1:]]]]


def _binned_information(shares: NDArray[np.float64], seen: NDArray[np.bool_]) -> NDArray[np.float64]:
    (n_rows, n_columns), bins = shares.shape, int(np.clip(np.sqrt(len(shares) / _ROWS_PER_CELL), 2, _MOST_BINS))
    member = (seen[..., None] & ((shares * bins).astype(int)[..., None] == np.arange(bins))).astype(np.float32)
    member = member.reshape(n_rows, -1)
    counts = (member.T @ member).astype(float).reshape(n_columns, bins, n_columns, bins).transpose(0, 2, 1, 3)
    left, right, total = counts.sum(axis=3), counts.sum(axis=2), counts.sum(axis=(2, 3)).clip(1)
    gain = xlogy(counts, counts).sum(axis=(2, 3)) - xlogy(left, left).sum(axis=2) - xlogy(right, right).sum(axis=2)
    by_chance = ((left > 0).sum(axis=2) - 1) * ((right > 0).sum(axis=2) - 1) / 2
    return (gain + xlogy(total, total) - by_chance) / total


def _normal_information(scores: NDArray[np.float64], seen: NDArray[np.bool_]) -> NDArray[np.float64]:
    present = seen.astype(float)
    together, sums = (present.T @ present).clip(1), scores.T @ present
    spread = ((scores**2).T @ present - sums**2 / together).clip(1e-9)
    explained = (scores.T @ scores - sums * sums.T / together) ** 2 / (spread * spread.T)
    adjusted = 1 - (1 - explained) * (together - 1) / (together - 2).clip(1)
    return np.where(together > 3, -np.log1p(-adjusted.clip(0, 1 - 1e-9)) / 2, 0)


def _greedy_path(information: NDArray[np.float64], first: int) -> NDArray[np.intp]:
    path, free = [first], np.arange(len(information)) != first
    while free.any():
        path.append(int(np.where(free, information[path[-1]], -np.inf).argmax()))
        free[path[-1]] = False
    return np.array(path)


def _untangled(path: NDArray[np.intp], information: NDArray[np.float64]) -> NDArray[np.intp]:
    """Reverse stretches while that gains. A stop that depends on nothing closes the path, so its ends can move too."""
    weights, ring = np.pad(information, (0, 1)), np.r_[len(path), path]
    while True:
        after = np.roll(ring, -1)
        kept = weights[ring, after]
        gains = np.triu(weights[np.ix_(ring, ring)] + weights[np.ix_(after, after)] - kept - kept[:, None], 1)
        if gains.max() < 1e-9:
            return ring[1:]
        low, high = np.unravel_index(gains.argmax(), gains.shape)
        ring[low + 1 : high + 1] = ring[high:low:-1]
