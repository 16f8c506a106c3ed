"""Smooth lines on small images."""

import math
from itertools import pairwise

import numpy as np


def draw_line(image: np.ndarray, points: list[complex], width: float) -> np.ndarray:
    """Draw a line with round ends through points of `column + 1j * row` on a uint8 image, in place, and return it.

    A pixel's brightness falls with its distance from the line, so that a move of less than a pixel shows.
    """
    reach = width / 2 + 0.5
    for a, b in pairwise(points):
        rows, columns = _near(a.imag, b.imag, reach), _near(a.real, b.real, reach)
        patch = image[rows, columns]
        down, across = np.arange(patch.shape[0]) + rows.start + 0.5, np.arange(patch.shape[1]) + columns.start + 0.5
        # Turn the centres of the pixels so that the segment lies along the real axis, from zero to its length.
        length = abs(b - a)
        turned = (across - a + 1j * down[:, None]) * (length / (b - a))
        distance = np.abs(turned - turned.real.clip(0, length))
        np.maximum(patch, (255 * (reach - distance).clip(0, 1) + 0.5).astype(np.uint8), out=patch)
    return image


def pointing(angle: float) -> complex:
    """The unit step at an angle clockwise from straight up."""
    return complex(math.sin(angle), -math.cos(angle))


def _near(a: float, b: float, reach: float) -> slice:
    return slice(max(math.floor(min(a, b) - reach), 0), max(math.ceil(max(a, b) + reach), 0))
