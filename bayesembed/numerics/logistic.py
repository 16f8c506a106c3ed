"""The logistic function in double precision, written so that the compiler can use vector instructions.

SciPy's `expit` calls the C library for each number, which takes longer than all the rest of a large ranking.
"""

import math

import numpy as np

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import kernel

_ROUNDER = 1.5 * 2**52  # adding this leaves the nearest whole number in the lowest bits
_LOG_2_HEAD, _LOG_2_TAIL = 0.6931471803691238, 1.9082149292705877e-10  # whole multiples of the head are exact
_SERIES = tuple(1 / math.factorial(2 * power + odd) for power in range(6, -1, -1) for odd in (0, 1))
_UNDERFLOW = 708.0


def logistic(values: Floats) -> Floats:
    """`1 / (1 + exp(-values))`, to within a few roundings. It may overwrite `values`."""
    values = np.require(values, np.float64, ["C", "W"])
    _logistic(values.reshape(-1))
    return values


@kernel
def _logistic(values: Floats) -> None:
    for at in range(len(values)):
        value = values[at]
        size = abs(value)
        rounded = np.float64(_ROUNDER - size * (1 / math.log(2)))
        rest = -size - (rounded - _ROUNDER) * _LOG_2_HEAD - (rounded - _ROUNDER) * _LOG_2_TAIL
        even = odd = 0.0
        for term in range(0, len(_SERIES), 2):
            even, odd = even * (rest * rest) + _SERIES[term], odd * (rest * rest) + _SERIES[term + 1]
        power_of_two = np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64)
        small = 0.0 if size > _UNDERFLOW else (even + odd * rest) * power_of_two
        values[at] = (1.0 if value > 0 else small) / (1 + small)
