"""The logistic function and its kin in double precision, written so that the compiler can use vector instructions.

SciPy's `expit` calls the C library for each number, which takes longer than all the rest of a large ranking.
"""

import math

import numpy as np

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import borrowing, fusing, kernel

_ROUNDER = 1.5 * 2**52  # adding this leaves the nearest whole number in the lowest bits
_LOG_2_HEAD, _LOG_2_TAIL = 0.6931471803691238, 1.9082149292705877e-10  # whole multiples of the head are exact
_EXP = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ARTANH = tuple(1 / (2 * power + 1) for power in range(15, -1, -1))
_UNDERFLOW, _PIECE = 708.0, 1024


def logistic(values: Floats) -> Floats:
    """`1 / (1 + exp(-values))`, to within a few roundings. It may overwrite `values`."""
    values = np.require(values, np.float64, ["C", "W"])
    _logistic(values.reshape(-1))
    return values


def log_logistic(values: Floats) -> Floats:
    """The logarithm of `logistic`, just as exact. It may overwrite `values`."""
    values = np.require(values, np.float64, ["C", "W"])
    _log_logistic(values.reshape(-1))
    return values


@borrowing
def decay(size: float) -> float:
    """`exp(-size)`, for a size of zero or more."""
    rounded = np.float64(_ROUNDER - size * (1 / math.log(2)))
    rest = -size - (rounded - _ROUNDER) * _LOG_2_HEAD - (rounded - _ROUNDER) * _LOG_2_TAIL
    power_of_two = np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64)
    value = _polynomial(_EXP, rest) * power_of_two
    return 0.0 if size > _UNDERFLOW else value


@fusing
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """From the highest power down. Even and odd powers are summed apart, so that neither waits for the other."""
    even = odd = 0.0
    for term in range(0, len(coefficients), 2):
        odd, even = odd * (x * x) + coefficients[term], even * (x * x) + coefficients[term + 1]
    return even + odd * x


@kernel
def _logistic(values: Floats) -> None:
    for at in range(len(values)):
        small = decay(abs(values[at]))
        values[at] = (1.0 if values[at] > 0 else small) / (1 + small)


@kernel
def _log_logistic(values: Floats) -> None:
    """In two short loops, whose turns the processor overlaps better than those of a long one."""
    ratios = np.empty(_PIECE)
    for first in range(0, len(values), _PIECE):
        piece = values[first : first + _PIECE]
        for at in range(len(piece)):
            small = decay(abs(piece[at]))
            ratios[at] = small / (2 + small)
        for at in range(len(piece)):
            ratio = ratios[at]
            piece[at] = (piece[at] if piece[at] < 0 else 0.0) - 2 * ratio * _polynomial(_ARTANH, ratio * ratio)
