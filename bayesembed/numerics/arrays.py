"""The types of arrays that annotations name most, and ways to cut and join their rows."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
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


def stack_padded(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Stack arrays along a new first axis. Shorter axes are filled up with zeros at the end."""
    return concatenate_padded([np.asarray(array)[None] for array in arrays])


def concatenate_padded(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len(shapes := {array.shape[1:] for array in arrays}) == 1:
        return np.concatenate(arrays)
    shape = sum(map(len, arrays)), *np.max(list(shapes), axis=0)
    return fill_padded(np.zeros(shape, np.result_type(*{array.dtype for array in arrays})), arrays)


def fill_padded(zeros: NDArray[Any], arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Write the arrays into `zeros`, one after another along the first axis."""
    for end, array in zip(accumulate(map(len, arrays)), arrays, strict=True):
        zeros[end - len(array) : end, *map(slice, array.shape[1:])] = array
    return zeros
