"""Functions and samplers of single numbers, for compiled code."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import borrowing, subroutine, summing, uncounted

_SHORT = 8  # a product of so many factors is quicker than two log gammas, and Stirling's series holds beyond


@summing
def dot(left: Floats, right: Floats) -> float:
    value = 0.0
    for entry in range(len(left)):
        value += left[entry] * right[entry]
    return value


@summing
def total(values: Floats) -> float:
    value = 0.0
    for entry in range(len(values)):
        value += values[entry]
    return value


@borrowing
def _stirling(x: float) -> float:
    """log gamma, less a constant. The C library's is slower, and makes threads queue to write its sign."""
    square = 1 / (x * x)
    return (x - 0.5) * math.log(x) - x + x * square * (1 / 12 - square * (1 / 360 - square * (1 / 1260)))


@uncounted
def log_rising(base: float, count: float) -> float:
    """log(base * (base + 1) * ...), with a whole number of factors."""
    if count == 0:
        return 0.0
    if base >= _SHORT < count:
        return _stirling(base + count) - _stirling(base)
    product = base
    for step in range(1, int(min(count, _SHORT))):
        product *= base + step
    return math.log(product) + (_stirling(base + count) - _stirling(base + _SHORT) if count > _SHORT else 0.0)


@borrowing
def below(limit: int, rng: np.random.Generator) -> int:
    """A whole number from 0 to `limit - 1`, several times faster than `rng.integers`."""
    return int(rng.random() * limit)


def slice_sampler(log_density: Callable[[float, Any], float], width: float) -> Callable[..., float]:
    """Compile Neal's slice sampler, `(x, context, rng) -> new x`, for a compiled `log_density(x, context)`."""

    @subroutine
    def update(x: float, context: Any, rng: np.random.Generator) -> float:
        level, low = log_density(x, context) - rng.standard_exponential(), x - width * rng.random()
        high, proposal = low + width, low + width * rng.random()
        while log_density(proposal, context) < level:
            low, high = (proposal, high) if proposal < x else (low, proposal)
            proposal = low + (high - low) * rng.random()
        return proposal

    return update
