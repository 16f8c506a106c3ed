"""The types of arrays that annotations name most, and a way through their rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]


def blocks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def spaced(items: NDArray[Any], most: int) -> NDArray[Any]:
    """At most so many of the items, evenly spaced."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items)), dtype=int)]
