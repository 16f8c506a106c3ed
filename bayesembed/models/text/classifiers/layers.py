"""The two layers that every classifier here is made of. Their tables' columns come in whole lanes."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics import lanes
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, uncounted
from bayesembed.numerics.lanes import WIDTH

Rows = NDArray[np.int32]


def random_table(rows: int, columns: int, spread: float, rng: np.random.Generator) -> Singles:
    """Uniform within `spread` of zero. The columns that fill the last lanes are zero, and training leaves them so."""
    table = lanes.zeros(rows, lanes.padded(columns))
    rng.random(dtype=np.float32, out=table)
    table -= 0.5
    table *= 2 * spread
    table[:, columns:] = 0
    return table


def random_output(labels: int, columns: int, rng: np.random.Generator) -> Singles:
    """Rows of length 1 that add up to nearly zero, and are as far apart as there is room for."""
    table = random_table(labels, columns, 1.0, rng)
    left, sizes, right = np.linalg.svd(table[:, :columns] - table[:, :columns].mean(axis=0), full_matrices=False)
    spread = (left * (sizes > 1e-4 * sizes[0])) @ right
    table[:, :columns] = spread / np.linalg.norm(spread, axis=1, keepdims=True)
    return table


@borrowing
def combine(table: Singles, rows: Rows, values: Singles, first: int, end: int, total: Singles) -> None:
    """`total = values[first:end] @ table[rows[first:end]]`."""
    wide = len(total) - len(total) % (4 * WIDTH)
    for at in range(0, wide, 4 * WIDTH):  # four sums at a time, so that none waits for its last addition
        a = b = c = d = lanes.full(0)
        for entry in range(first, end):
            row, value = rows[entry], lanes.full(values[entry])
            a += value * lanes.load(table, (row, at))
            b += value * lanes.load(table, (row, at + WIDTH))
            c += value * lanes.load(table, (row, at + 2 * WIDTH))
            d += value * lanes.load(table, (row, at + 3 * WIDTH))
        lanes.store(total, (at,), a)
        lanes.store(total, (at + WIDTH,), b)
        lanes.store(total, (at + 2 * WIDTH,), c)
        lanes.store(total, (at + 3 * WIDTH,), d)
    for at in range(wide, len(total), WIDTH):
        a = lanes.full(0)
        for entry in range(first, end):
            a += values[entry] * lanes.load(table, (rows[entry], at))
        lanes.store(total, (at,), a)


@borrowing
def add_to_row(table: Singles, row: int, factor: float, vector: Singles) -> None:
    for at in range(0, len(vector), WIDTH):
        lanes.add(table, (row, at), factor * lanes.load(vector, (at,)))


@borrowing
def times_row(table: Singles, row: int, vector: Singles) -> float:
    total = lanes.full(0)
    for at in range(0, len(vector), WIDTH):
        total += lanes.load(table, (row, at)) * lanes.load(vector, (at,))
    return lanes.total(total)


@borrowing
def correct_row(table: Singles, row: int, error: float, rate: float, features: Singles, slope: Singles) -> None:
    """Pass an output's error back to the `slope` of the features, and move the output's own row."""
    for at in range(0, len(features), WIDTH):
        weights = lanes.load(table, (row, at))
        lanes.add(slope, (at,), error * weights)
        lanes.store(table, (row, at), weights + rate * error * lanes.load(features, (at,)))


@uncounted
def learn_label(
    output: Singles, bias: Singles, features: Singles, label: int, rate: float, odds: Singles, slope: Singles
) -> None:
    """One step of the softmax up the label's log probability, whose gradient in the features is left in `slope`."""
    highest, total = -np.inf, 0.0
    for each in range(len(bias)):
        odds[each] = bias[each] + times_row(output, each, features)
        highest = max(highest, odds[each])
    for each in range(len(bias)):
        odds[each] = math.exp(max(odds[each] - highest, -30))  # smaller numbers lead to slow, subnormal ones
        total += odds[each]
    for at in range(0, len(slope), WIDTH):
        lanes.store(slope, (at,), lanes.full(0))
    for each in range(len(bias)):
        error = (each == label) - odds[each] / total
        correct_row(output, each, error, rate, features, slope)
        bias[each] += rate * error
