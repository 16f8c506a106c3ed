"""Finds the pairs of nodes whose affinity is high enough, without a visit to the others.

Every pair has a clock, an independent standard exponential number. A search finds the pairs whose clock is below
`exp(affinity + shift)` and whose affinity is above a floor. It may find a few more, and gives each with its clock.

The targets lie in a tree of boxes, sixteen to a parent, so one source bounds its affinity to sixteen boxes at a time.
Weigh each target by the exponential of its effect, and let its clock over its weight be its time. The earliest time in
a box is exponential too, at the rate of the box's weight. If that is too late for the bound, nothing in the box can be
found. Otherwise the earliest times of its children are drawn, given their parent's. So clocks are drawn only where
they matter. This is the top-down construction of A* sampling.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Generator
from bayesembed.models.networks.covariates import Factor, Kind
from bayesembed.models.networks.latent_space.search.ceiling import Ceiling
from bayesembed.models.networks.queries import Pairs
from bayesembed.numerics import lanes
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import borrowing, kernel
from bayesembed.numerics.lanes import WIDTH, Lanes, full, if_positive, load, maximum, minimum

# The rows of a block of sixteen boxes. From _EDGES on come the low and the high edge along each coordinate.
_CHILD, _LAST, _TOP_EFFECT, _LOG_WEIGHT, _SHARE, _EDGES = range(6)
_SUM, _GAP = int(Kind.SUM), int(Kind.GAP)
_LEAST_SHARE = 1e-30
_BATCH = 2**16
NOT_FINITE = "A draw holds numbers that are not finite. Check the fit's diagnostics."


@dataclass
class Cut:
    """What a search looks for. It may be tightened between batches."""

    floor: float = -math.inf
    shift: float = 0.0


def search(ceiling: Ceiling, n_sources: int, ordered: bool, cut: Cut, rng: Generator) -> Iterator[tuple[Pairs, Floats]]:
    """Batches of pairs with their clocks. Unless `ordered`, a pair comes once, with its lower node first."""
    factors = [factor for term in ceiling.terms for factor in term.factors]
    left = np.vstack([ceiling.position.T, *(factor.left for factor in factors)], dtype=np.float32)
    right = np.vstack([ceiling.position.T, *(factor.right for factor in factors)], dtype=np.float32)
    if not (np.isfinite(slack := _rounding(ceiling)) and np.isfinite(left).all() and np.isfinite(right).all()):
        raise ValueError(NOT_FINITE)
    targets = n_sources + _order(right[:, n_sources:], *_leverage(ceiling))
    sources = np.arange(n_sources) if n_sources else targets
    blocks = _blocks(right.take(targets, axis=1), ceiling.receiver[targets])
    queries = np.ascontiguousarray(left.T[sources]), (ceiling.sender[sources] + slack).astype(np.float32)
    terms = (
        np.array([term.coefficient for term in ceiling.terms], np.float32),
        np.array([len(term.factors) for term in ceiling.terms], np.int64),
        np.array([factor.kind for factor in factors], np.int64),
    )
    once, done = not (ordered or n_sources), 0
    room = min(_BATCH, len(sources) * len(targets)) + len(targets) + WIDTH
    found, clocks = np.empty((2, room), np.int64), np.empty(room, np.float32)
    while done < len(sources):
        limits = np.float32(cut.floor), np.float32(cut.shift)
        done, count = _descend(
            blocks, len(targets), *queries, ceiling.inner, *terms, once, *limits, done, found, clocks, rng
        )
        first, second = sources[found[0, :count]], targets[found[1, :count]]
        if once:
            yield np.column_stack([np.minimum(first, second), np.maximum(first, second)]), clocks[:count].astype(float)
        else:
            kept = first != second
            yield np.column_stack([first[kept], second[kept]]), clocks[:count][kept].astype(float)


def _size(factor: Factor) -> float:
    return 1.0 if factor.kind == Kind.EQUAL else float(np.abs(factor.left).max() + np.abs(factor.right).max())


def _rounding(ceiling: Ceiling) -> float:
    """How much single precision could take from a bound."""
    reach = np.abs(ceiling.position).max(initial=0)
    dim, steps = ceiling.position.shape[1], 8 + sum(len(term.factors) for term in ceiling.terms)
    size = 20 + np.abs(ceiling.sender).max() + np.abs(ceiling.receiver).max()
    size += dim * reach * (reach if ceiling.inner else 2)
    size += sum(abs(coefficient) * math.prod(map(_size, factors)) for coefficient, factors in ceiling.terms)
    return float(size * (dim + steps) * np.finfo(np.float32).eps)


def _leverage(ceiling: Ceiling) -> tuple[Floats, Floats]:
    """For each coordinate, how much a unit of a box's width loosens its bound, and the width past which none does."""
    dim = ceiling.position.shape[1]
    slopes = [np.sqrt(np.mean(axis**2)) if ceiling.inner else 1.0 for axis in ceiling.position.T]
    widest = [math.inf] * dim
    for coefficient, factors in ceiling.terms:
        for place, factor in enumerate(factors):
            slopes.append(abs(coefficient) * math.prod(map(_size, factors[:place] + factors[place + 1 :])))
            widest.append(1 if factor.kind == Kind.EQUAL else math.inf)
    return np.array(slopes)[:, None], np.array(widest)[:, None]


def _order(points: Singles, slopes: Floats, widest: Floats) -> NDArray[np.int64]:
    """Order points, given by coordinate, so that each aligned run of 16, 32, 64... is a cell of a k-d tree."""
    n = points.shape[1]
    order = np.arange(n)
    for power in range((n - 1).bit_length(), WIDTH.bit_length() - 1, -1):
        size, starts = 2**power, np.arange(0, n, 2**power)
        placed = points.take(order, axis=1)
        widths = np.maximum.reduceat(placed, starts, axis=1) - np.minimum.reduceat(placed, starts, axis=1)
        axes = (np.minimum(widths, widest) * slopes).argmax(axis=0)
        keys = np.full((len(starts), size), np.inf, np.float32)
        keys.ravel()[:n] = placed[axes.repeat(size)[:n], np.arange(n)]
        places = (keys.argpartition(size // 2) + starts[:, None]).ravel()
        order = order[places[places < n]]
    return order


def _blocks(points: Singles, effects: Floats) -> Singles:
    """The tree, by block, row and lane. The first blocks hold the points themselves, and the last is the root."""
    boxes = np.empty((_EDGES + 2 * len(points), len(effects)))
    boxes[_CHILD] = boxes[_LAST] = np.arange(len(effects))
    boxes[_TOP_EFFECT] = boxes[_LOG_WEIGHT] = effects
    boxes[_EDGES::2] = boxes[_EDGES + 1 :: 2] = points
    levels: list[Floats] = []
    while not levels or boxes.shape[1] > 1:
        count = boxes.shape[1]
        level = boxes.take(np.arange(lanes.padded(count)), axis=1, mode="clip")
        level[_TOP_EFFECT : _LOG_WEIGHT + 1, count:] = -np.inf
        level = np.ascontiguousarray(level.reshape(len(level), -1, WIDTH).transpose(2, 0, 1))  # lane, row, block
        boxes = level.max(axis=0)
        boxes[_EDGES::2] = level[:, _EDGES::2].min(axis=0)
        weights = np.exp(level[:, _LOG_WEIGHT] - boxes[_LOG_WEIGHT])
        level[:, _SHARE] = np.maximum(weights / weights.sum(axis=0), _LEAST_SHARE)
        boxes[_LOG_WEIGHT] += np.log(weights.sum(axis=0))
        boxes[_CHILD] = sum(map(len, levels)) + np.arange(boxes.shape[1])
        levels.append(level.T)
    return np.concatenate(levels, out=lanes.zeros(sum(map(len, levels)), len(boxes), WIDTH))


@kernel
def _descend(
    blocks: Singles,
    n_targets: int,
    left: Singles,
    sender: Singles,
    inner: bool,
    coefficients: Singles,
    lengths: NDArray[np.int64],
    kinds: NDArray[np.int64],
    once: bool,
    floor: float,
    shift: float,
    source: int,
    found: NDArray[np.int64],
    clocks: Singles,
    rng: Generator,
) -> tuple[int, int]:
    """Search from `source` on, until the next might overflow `found`. Gives that next source, and the count."""
    waiting, waiting_clocks = np.empty(8 * WIDTH, np.int64), np.empty(8 * WIDTH, np.float32)
    scratch = np.empty((2, WIDTH), np.float32)
    count, dim = 0, left.shape[1] - len(kinds)
    while source < len(sender) and count + n_targets + WIDTH <= len(clocks):
        waiting[0], waiting_clocks[0], depth = len(blocks) - 1, -math.log1p(-rng.random()), 1
        while depth:
            depth -= 1
            block = waiting[depth]
            bound = sender[source] + _closeness(blocks, block, left, source, dim, inner)
            bound += _covariates(blocks, block, left, source, dim, coefficients, lengths, kinds)
            is_open = if_positive(bound + load(blocks, (block, _TOP_EFFECT)) - floor, 1, 0)
            if once:
                is_open = if_positive(load(blocks, (block, _LAST)) - source, is_open, 0)
            clock = full(0)
            if shift < math.inf:
                # Times have no memory: the earliest is the parent's, and the others follow by their usual gaps.
                share = load(blocks, (block, _SHARE))
                early = lanes.log(lanes.uniform(rng)) / share
                clock = share * (lanes.largest(early) - early + waiting_clocks[depth])
                rate = lanes.exp(bound + load(blocks, (block, _LOG_WEIGHT)) + shift)
                is_open = if_positive(rate - clock, is_open, 0)
            if not lanes.total(is_open):
                continue
            lanes.store(scratch, (0,), is_open)
            lanes.store(scratch, (1,), clock)
            # Every child is written, but only an open one is kept, which spares an unpredictable branch.
            if block * WIDTH < n_targets:
                for k in range(WIDTH):
                    found[0, count], found[1, count], clocks[count] = source, block * WIDTH + k, scratch[1, k]
                    count += scratch[0, k] > 0
            else:
                for k in range(WIDTH):
                    waiting[depth], waiting_clocks[depth] = blocks[block, _CHILD, k], scratch[1, k]
                    depth += scratch[0, k] > 0
        source += 1
    return source, count


@borrowing
def _closeness(blocks: Singles, block: int, left: Singles, source: int, dim: int, inner: bool) -> Lanes:
    """The most that the positions can add, in each box."""
    summed = full(0)
    for axis in range(dim):
        low, high = load(blocks, (block, _EDGES + 2 * axis)), load(blocks, (block, _EDGES + 2 * axis + 1))
        here = left[source, axis]
        if inner:
            summed += maximum(here * low, here * high)
        else:
            gap = maximum(maximum(low - here, here - high), 0)
            summed += gap * gap
    return summed if inner else -lanes.sqrt(summed)


@borrowing
def _covariates(
    blocks: Singles,
    block: int,
    left: Singles,
    source: int,
    axis: int,
    coefficients: Singles,
    lengths: NDArray[np.int64],
    kinds: NDArray[np.int64],
) -> Lanes:
    """The most that the terms can add in each box, by interval arithmetic. Their coordinates start at `axis`."""
    summed, factor = full(0), 0
    for term in range(len(coefficients)):
        least = most = full(coefficients[term])
        for _ in range(lengths[term]):
            row, here = _EDGES + 2 * (axis + factor), left[source, axis + factor]
            low, high = load(blocks, (block, row)), load(blocks, (block, row + 1))
            if kinds[factor] == _SUM:
                low, high = low + here, high + here
            else:
                low, high = maximum(maximum(low - here, here - high), 0), maximum(here - low, high - here)
                if kinds[factor] != _GAP:
                    low, high = if_positive(high, 0, 1), if_positive(low, 0, 1)
            a, b, c, d = least * low, least * high, most * low, most * high
            least, most = minimum(minimum(a, b), minimum(c, d)), maximum(maximum(a, b), maximum(c, d))
            factor += 1
        summed += most
    return summed
