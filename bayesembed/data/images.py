"""Images in any common layout and scale, read as (channels, height, width)."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesembed.data.errors import DataError, require_count

Images = NDArray[np.uint8]
Shape = tuple[int, ...]

MAX_VALUES = 2**16  # in one image
MAX_BYTES = 4 * 10**9
_BLOCK = 2**21  # values converted at a time
_MOST_LAST_CHANNELS = 16
_ROUNDING = 1e-3
_CLEARLY_BYTES = 16  # floats that reach this are on the scale 0-255
_NOISE = 3  # how far outside 0-1 the pixels of a later image may stray
_SCALES = "Give booleans, integers from 0 to 255, or floats from 0 to 1"


@dataclass(frozen=True)
class Layout:
    """How the user holds one image."""

    given: Shape
    shape: Shape  # channels, height and width; each colour of each frame in a stack is a channel
    channels_last: bool
    scale: int  # the value of a white pixel

    @classmethod
    def of(cls, source: Any, shape: Shape | None = None, name: str = "images") -> Self:
        """Check a sequence of images and find its layout. `shape` says what the axes of one image mean."""
        rows = as_rows(source, name)
        given = _numbers(rows[:1], name).shape[1:]
        require_room(len(rows), given)
        shape, channels_last = _arrangement(given, shape, name)
        return cls(given, shape, channels_last, _scale(rows, given, name))

    def stored(self, source: Any, name: str = "images") -> Images:
        """A copy of checked images as bytes, made without a float copy of them all."""
        rows = as_rows(source, name)
        images = np.empty((len(rows), *self.shape), np.uint8)
        for start, block in _blocks(rows, self.given, name):
            if block.dtype.kind == "f":
                block = np.rint(block * np.float32(255 / self.scale)).clip(0, 255)
            elif self.scale == 1:
                block = block * np.uint8(255)
            images[start : start + len(block)] = self._channels_first(block)
        return images

    def read(self, source: Any) -> tuple[NDArray[np.float32], bool]:
        """Later images on the scale 0-1, and whether there was just one. They may be noisy, or hold NaN."""
        array = _numbers(source, "images")
        if not array.size:
            raise DataError(f"There are no images. Give one of shape {self.given}, or a sequence of them.")
        if self.given in (array.shape, array.shape[1:]):
            single, array = array.shape == self.given, self._channels_first(array.reshape(-1, *self.given))
        elif self.shape in (array.shape, array.shape[1:]):
            single, array = array.shape == self.shape, array.reshape(-1, *self.shape)
        else:
            raise DataError(f"Give one image of shape {self.given} or a sequence of them, not shape {array.shape}.")
        images = array.astype(np.float32, order="C")
        low, high = np.nanmin(images, initial=0), np.nanmax(images, initial=0)
        # An image that is plainly on the other scale would otherwise be read as all black or all white.
        is_unit = array.dtype.kind == "b" or (array.dtype.kind == "f" and high <= 1 + _NOISE)
        scale = 1 if is_unit else 255 if high >= _CLEARLY_BYTES else self.scale
        if low < -_NOISE * scale or high > (1 + _NOISE) * scale:
            raise DataError(f"The images run from {low:g} to {high:g}, far outside the fit's 0 to {self.scale}.")
        images /= scale
        return images, single

    def as_given(self, images: ArrayLike) -> NDArray[Any]:
        """Turn the last three axes back into the user's layout. The values stay as they are."""
        images = np.asarray(images)
        if images.shape[-3:] != self.shape:
            raise DataError(f"The last three axes must be {self.shape}, but the shape is {images.shape}.")
        if not self.channels_last:
            return images.reshape(*images.shape[:-3], *self.given)
        *frames, height, width, colours = self.given
        return np.moveaxis(images.reshape(*images.shape[:-3], *frames, colours, height, width), -3, -1)

    def _channels_first(self, block: NDArray[Any]) -> NDArray[Any]:
        return (np.moveaxis(block, -1, -3) if self.channels_last else block).reshape(-1, *self.shape)


def as_unit(images: Images) -> NDArray[np.float32]:
    """On the scale 0-1."""
    return np.divide(images, 255, dtype=np.float32)


def as_rows(source: Any, name: str) -> Any:
    """Something that can be sliced by image. An array on disk stays there."""
    if isinstance(source, pd.DataFrame | pd.Series):
        source = source.to_numpy()
    if isinstance(source, str | bytes | dict) or not isinstance(source, Iterable) or getattr(source, "ndim", 1) == 0:
        raise DataError(f"`{name}` must be an array or a list with an image in each row, not {type(source).__name__}.")
    rows: Any = source if hasattr(source, "shape") and getattr(source, "dtype", None) != np.dtype("O") else list(source)
    if not (rows.shape[0] if hasattr(rows, "shape") else len(rows)):
        raise DataError(f"`{name}` is empty.")
    _numbers(rows[:1], name)
    return rows


def require_room(count: int, shape: Shape, itemsize: int = 1) -> None:
    size = math.prod(shape)
    if size > MAX_VALUES:
        raise DataError(
            f"An image of shape {shape} has {size:,} values, and the limit is {MAX_VALUES:,}. "
            "Make the images smaller, or grey."
        )
    if (needed := count * size * itemsize) > MAX_BYTES:
        raise DataError(
            f"{count:,} images of shape {shape} need {needed / 1e9:.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB. "
            "Use fewer or smaller images."
        )


def _arrangement(given: Shape, shape: Shape | None, name: str) -> tuple[Shape, bool]:
    """The channels, height and width of an image, and whether its channels come last."""
    size = math.prod(given)
    if not size or not 1 <= len(given) <= 4 or (len(given) == 4 and given[-1] not in (1, 3, 4)):
        raise DataError(
            f"A row of `{name}` has shape {given}, which is not an image. Give rows of (height, width), (channels, "
            "height, width), (height, width, channels), (frames, height, width, colours) or (pixels,)."
        )
    readings: list[tuple[Shape, bool]]  # the likeliest first
    if len(given) == 1:
        side = math.isqrt(size)
        readings = [((1, side, side) if side**2 == size else (1, 1, size), False)]
    elif len(given) == 2:
        readings = [((1, *given), False)]
    else:
        height, width, last = given[-3:]
        readings = [((size // (height * width), height, width), True)]
        if len(given) == 3:
            readings.insert(int(last < height and last <= _MOST_LAST_CHANNELS), (given, False))
    if shape is None:
        return readings[0]
    if not isinstance(shape, tuple | list) or len(shape) not in (2, 3):
        raise DataError(f"`shape` must be (height, width) or (channels, height, width), not {shape!r}.")
    for length in shape:
        require_count("shape", length)
    shape = (1, *map(int, shape))[-3:]
    if len(given) == 1 and math.prod(shape) == size:
        return shape, False
    if matches := [reading for reading in readings if reading[0] == shape]:
        return matches[0]
    raise DataError(f"A row of `{name}` has shape {given}, which cannot be read as {shape}.")


def _scale(rows: Any, given: Shape, name: str) -> int:
    low, high, has_floats = math.inf, -math.inf, False
    for start, block in _blocks(rows, given, name):
        least, most = float(block.min()), float(block.max())
        if not math.isfinite(least + most):
            row = start + np.argwhere(~np.isfinite(block))[0, 0]
            raise DataError(f"Row {row} of `{name}`, counting from 0, has NaN or an infinity. Leave that row out.")
        low, high, has_floats = min(low, least), max(high, most), has_floats or block.dtype.kind == "f"
    scale = 1 if high <= 1 + _ROUNDING else 255
    if low < -_ROUNDING or high > 255 + _ROUNDING or (has_floats and scale == 255 and high < _CLEARLY_BYTES):
        raise DataError(f"The values of `{name}` run from {low:g} to {high:g}. {_SCALES}: rescale or clip them.")
    return scale


def _blocks(rows: Any, given: Shape, name: str) -> Iterator[tuple[int, NDArray[Any]]]:
    step = _BLOCK // math.prod(given)
    for start in range(0, len(rows), step):
        block = _numbers(rows[start : start + step], name)
        if block.shape[1:] != given:
            raise DataError(f"`{name}` has images of shapes {given} and {block.shape[1:]}. Give them all one shape.")
        yield start, block


def _numbers(source: Any, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(source)
    except ValueError:
        raise DataError(f"`{name}` has images of different shapes. Give them all one shape.") from None
    if array.dtype.kind not in "buif":
        raise DataError(f"`{name}` must be a dense array of numbers, but it holds {array.dtype.name}. {_SCALES}.")
    return np.where(source.mask, np.nan, array) if np.ma.is_masked(source) else array
