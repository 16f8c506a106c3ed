"""The metrics of many ranked lists at once.

A list is a run of blocks, best first, and each block has a size and a count of positives. The rows of a block are in no
order: they have equal scores, or they are all negative, so that their order changes no metric.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from bayesembed.evaluate.predictions import Ints
from bayesembed.evaluate.resampling import ratio
from bayesembed.numerics.arrays import Floats


def find_blocks(lists: Ints, score: Floats, outcome: Floats) -> tuple[Ints, Ints]:
    """Each row's block, and each list's first block."""
    order = np.lexsort([-score, lists])
    opens_list = _changes(lists[order])
    opens_tie = opens_list | _changes(score[order])
    ties = np.cumsum(opens_tie) - 1
    is_mixed = (np.bincount(ties, outcome[order]) > 0)[ties]
    opens_block = opens_list | (opens_tie & (is_mixed | np.roll(is_mixed, 1)))
    blocks = np.empty(len(order), np.int64)
    blocks[order] = np.cumsum(opens_block) - 1
    return blocks, blocks[order][opens_list]


def measure(starts: Ints, size: Floats, found: Floats, ks: Sequence[int], *, first: bool = True) -> dict[str, Floats]:
    """Each metric by list, or NaN for a list without a positive. `first` adds the metrics of the first positive."""
    lengths = np.diff(starts, append=len(size))

    def total(values: Floats) -> Floats:
        return np.add.reduceat(values, starts)

    def before(values: Floats) -> Floats:
        running = np.cumsum(values) - values
        return running - running[starts].repeat(lengths)

    above, found_above, positives = before(size), before(found), total(found)
    density, negatives = found / np.maximum(size, 1), total(size - found)
    metrics: dict[str, np.ndarray] = {
        "AUC": ratio(total((size - found) * (found_above + found / 2)), positives * negatives),
        "average precision": ratio(total(found * (found_above + found) / np.maximum(above + size, 1)), positives),
    }
    if first:
        leading = np.flatnonzero((found > 0) & (found_above == 0))
        block, rank, chance = _first_positive(above[leading], size[leading], found[leading])
        owner = np.flatnonzero(positives)[block]
        metrics["MRR"] = np.bincount(owner, chance / rank, len(starts))
    for k in ks:
        top, bottom = (np.minimum(edge, k).astype(int) for edge in (above, above + size))
        discounts = np.r_[0, np.cumsum(1 / np.log2(2 + np.arange(bottom.max())))]
        hits, best = total(density * (bottom - top)), discounts[np.minimum(positives, k).astype(int)]
        metrics[f"precision@{k}"], metrics[f"recall@{k}"] = hits / k, ratio(hits, positives)
        if first:
            metrics[f"hits@{k}"] = np.bincount(owner, chance * (rank <= k), len(starts))
        metrics[f"NDCG@{k}"] = ratio(total(density * (discounts[bottom] - discounts[top])), best)
    return {name: np.where(positives > 0, values.clip(0, 1), np.nan) for name, values in metrics.items()}


def steps(positives: Floats, ks: Sequence[int]) -> dict[str, Floats]:
    """By list, the jump in each coarse metric when a positive crosses rank `k`, or for MRR leaves the first place."""
    jumps = {"MRR": np.full(len(positives), 0.5)}
    for k in ks:
        best = np.cumsum(1 / np.log2(2 + np.arange(min(k, positives.max()))))[positives.clip(max=k).astype(int) - 1]
        jumps[f"precision@{k}"], jumps[f"recall@{k}"] = np.full(len(positives), 1 / k), 1 / positives
        jumps[f"hits@{k}"], jumps[f"NDCG@{k}"] = np.ones(len(positives)), 1 / np.log2(1 + k) / best
    return jumps


def _first_positive(above: Floats, size: Floats, found: Floats) -> tuple[Ints, Floats, Floats]:
    """The ranks that each block's first positive can take when its rows are shuffled, with their chances."""
    options = (size - found + 1).astype(int)
    block = np.arange(len(size)).repeat(options)
    passed = np.arange(len(block)) - (np.cumsum(options) - options)[block]
    chance = np.exp(_log_choose(size[block] - passed - 1, found[block] - 1) - _log_choose(size, found)[block])
    return block, above[block] + passed + 1, chance


def _log_choose(n: Floats, k: Floats) -> Floats:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def _changes(values: np.ndarray) -> np.ndarray:
    return np.r_[True, values[1:] != values[:-1]]
