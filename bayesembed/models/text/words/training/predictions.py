"""The arithmetic of training: hidden vectors answer yes or no at some output rows, and both learn from the errors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics import lanes
from bayesembed.numerics.compiling import borrowing
from bayesembed.numerics.lanes import WIDTH, Lanes, load, store

AT_ONCE = 3  # output rows, which with their gradients fill the registers
SURE = 30.0  # a score whose error is nothing

Singles = NDArray[np.float32]
Numbers = NDArray[np.int32]


class Table(NamedTuple):
    """Rows that learn. A use of one moves it by `rate * (moves * gradient - share * precision * row)`."""

    rows: Singles
    pace: Singles  # by row: the rate, and the share of the prior that one use bears
    columns: Singles  # `moves`, and the prior's precision


class Hidden(NamedTuple):
    """Vectors, the sums of their gradients, and the numbers of those that are to predict."""

    values: Singles
    gradients: Singles
    chosen: Numbers


@borrowing
def learn(table: Table, row: int, start: int, gradient: Lanes, speed: float) -> None:
    """Move sixteen columns of a row."""
    rate, values = np.float32(speed) * table.pace[row, 0], load(table.rows, (row, start))
    pull = table.pace[row, 1] * load(table.columns, (1, start)) * values
    store(table.rows, (row, start), values + rate * (load(table.columns, (0, start)) * gradient - pull))


@borrowing
def fetch(table: Table, row: int) -> None:
    """Start to bring a row into the cache."""
    lanes.prefetch(table.pace, (row,))
    for start in range(0, table.rows.shape[1], WIDTH):
        lanes.prefetch(table.rows, (row, start))


@borrowing
def predict(
    hidden: Hidden, count: int, outputs: Table, targets: Numbers, signs: Singles, errors: Singles, speed: float
) -> Lanes:
    """Score `count` hidden vectors against the targets, which come in threes. Lanes that sum to the loss are returned.

    The sign of a target is 1 for yes and -1 for no. The outputs move at once, and hidden gradients add up.
    """
    filled, loss = len(targets) * count, lanes.full(0)
    store(errors, (filled - filled % WIDTH,), lanes.full(-SURE))
    for at in range(0, len(targets), AT_ONCE):
        _score(hidden, count, outputs.rows, targets[at:], signs[at:], errors[at * count :])
    for start in range(0, filled, WIDTH):
        surprise, error = lanes.softplus_and_sigmoid(lanes.maximum(load(errors, (start,)), -SURE))
        store(errors, (start,), error)
        loss += surprise
    for at in range(0, len(targets), AT_ONCE):
        _correct(hidden, count, outputs, targets[at:], signs[at:], errors[at * count :], speed)
    return loss


@borrowing
def _score(hidden: Hidden, count: int, rows: Singles, targets: Numbers, signs: Singles, errors: Singles) -> None:
    """Write the log odds of a wrong answer, for each hidden vector and each of the first three targets."""
    first, second, third = targets[0], targets[1], targets[2]
    for i in range(np.uint32(count)):
        row = hidden.chosen[i]
        a = b = c = lanes.full(0)
        for start in range(0, rows.shape[1], WIDTH):
            h = load(hidden.values, (row, start))
            a += h * load(rows, (first, start))
            b += h * load(rows, (second, start))
            c += h * load(rows, (third, start))
        errors[3 * i] = -signs[0] * lanes.total(a)
        errors[3 * i + 1] = -signs[1] * lanes.total(b)
        errors[3 * i + 2] = -signs[2] * lanes.total(c)


@borrowing
def _correct(
    hidden: Hidden, count: int, outputs: Table, targets: Numbers, signs: Singles, errors: Singles, speed: float
) -> None:
    first, second, third = np.uint32(targets[0]), np.uint32(targets[1]), np.uint32(targets[2])
    rows, sign_a, sign_b, sign_c = outputs.rows, signs[0], signs[1], signs[2]
    for start in range(0, rows.shape[1], WIDTH):
        u, v = sign_a * load(rows, (first, start)), sign_b * load(rows, (second, start))
        w = sign_c * load(rows, (third, start))
        a = b = c = lanes.full(0)
        for i in range(np.uint32(count)):
            row = hidden.chosen[i]
            x, y, z, h = errors[3 * i], errors[3 * i + 1], errors[3 * i + 2], load(hidden.values, (row, start))
            a, b, c = a + x * h, b + y * h, c + z * h
            store(hidden.gradients, (row, start), load(hidden.gradients, (row, start)) + x * u + y * v + z * w)
        learn(outputs, first, start, sign_a * a, speed)
        learn(outputs, second, start, sign_b * b, speed)
        learn(outputs, third, start, sign_c * c, speed)
