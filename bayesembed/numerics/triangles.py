"""Cholesky factors of a few rows, for compiled code, where a call to LAPACK would cost more than the sums.

Each function works in place on the lower triangle of the first `size` rows.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.compiling import uncounted

_ROUNDING = 1e-15


@uncounted
def factorise(matrix: NDArray[np.float64], size: int) -> None:
    for row in range(size):
        for column in range(row + 1):
            rest = matrix[row, column]
            for earlier in range(column):
                rest -= matrix[row, earlier] * matrix[column, earlier]
            if column < row:
                matrix[row, column] = rest / matrix[column, column]
            else:
                matrix[row, row] = math.sqrt(max(rest, _ROUNDING * matrix[row, row]))


@uncounted
def invert(lower: NDArray[np.float64], size: int) -> None:
    for row in range(size):
        lower[row, row] = 1 / lower[row, row]
        for column in range(row):
            total = 0.0
            for middle in range(column, row):
                total += lower[row, middle] * lower[middle, column]
            lower[row, column] = -total * lower[row, row]
