"""Sequences of images, as film strips or as a film."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike, NDArray

from bayesembed.plots import look
from bayesembed.plots.film import Animation

MAX_STRIP = 10
MAX_FRAMES = 101
_RATE = 10  # frames a second
_MISSING = "#fbeccd"


def plot_frames(rows: Mapping[str, ArrayLike], steps: ArrayLike | None = None) -> Figure:
    """Draw a strip for each sequence of (steps, channels, height, width) on 0-1. `steps` numbers the images."""
    strips = _sequences(rows)
    lengths = [len(images) for images in strips]
    labels = np.arange(lengths[0]) if steps is None else np.atleast_1d(steps)
    if set(lengths) != {len(labels)}:
        raise ValueError(f"Each row needs an image for each of the {len(labels)} steps, but they have {lengths}.")
    shown = range(0, len(labels), math.ceil(len(labels) / MAX_STRIP))
    names = [look.shorten(name, 16) for name in rows]
    description = f"Images at {len(shown)} steps: {', '.join(names)}"
    figure = look.new_figure(0.9 + 0.9 * len(shown), 0.3 + 0.9 * _aspect(strips[0]) * len(strips), description)
    grid = figure.subplots(len(strips), len(shown), squeeze=False)
    for axes, name, images in zip(grid, names, strips, strict=True):
        for ax, step in zip(axes, shown, strict=True):
            _show(ax, images[step])
        axes[0].set_ylabel(name, rotation=0, ha="right", va="center", **look.text_style())
    for ax, step in zip(grid[0], shown, strict=True):
        ax.set_title(f"step {labels[step]}", pad=4, **look.text_style(look.SMALL, look.MUTED))
    return figure


def animate_frames(panels: Mapping[str, ArrayLike]) -> Animation:
    """Play sequences of (steps, channels, height, width) side by side. One that ends early holds its last image."""
    films, names = _sequences(panels), [look.shorten(name) for name in panels]
    figure = look.new_figure(2.4 * len(films), 0.6 + 2.3 * _aspect(films[0]), f"Step by step: {', '.join(names)}")
    screens = []
    for ax, name, images in zip(figure.subplots(1, len(films), squeeze=False)[0], names, films, strict=True):
        screens.append(_show(ax, images[0]))
        ax.set_title(name, pad=4, **look.text_style())
    clock = figure.supxlabel("step 0", **look.text_style(look.SMALL, look.MUTED))

    def show(step: int) -> None:
        for screen, images in zip(screens, films, strict=True):
            screen.set_data(_picture(images[min(step, len(images) - 1)]))
        clock.set_text(f"step {step}")

    steps = np.unique(np.linspace(0, max(map(len, films)) - 1, MAX_FRAMES).round().astype(int))
    return Animation(figure, show, steps, _RATE)


def _sequences(named: Mapping[str, ArrayLike]) -> list[NDArray[Any]]:
    sequences = [np.asarray(images) for images in named.values()]
    if not sequences or any(images.ndim != 4 or not images.size for images in sequences):
        shapes = [images.shape for images in sequences]
        raise ValueError(f"Give one or more sequences of (steps, channels, height, width), not shapes {shapes}.")
    return sequences


def _aspect(images: NDArray[Any]) -> float:
    return float(np.clip(images.shape[2] / images.shape[3], 0.4, 2))


def _show(ax: Axes, image: NDArray[Any]) -> AxesImage:
    look.style_axes(ax, tuple(ax.spines))
    ax.set(xticks=[], yticks=[], box_aspect=_aspect(image[None]))
    return ax.imshow(_picture(image), interpolation="nearest", origin="upper", aspect="auto")


def _picture(image: NDArray[Any]) -> NDArray[np.float64]:
    """Three channels are colours. Any others are frames: the newest in ink, over a trace of the earlier ones."""
    image = np.moveaxis(image.astype(float), 0, -1).clip(0, 1)
    picture = image
    if image.shape[-1] != 3:
        earlier, newest = 0.55 * image[..., :-1].max(axis=-1, keepdims=True, initial=0), image[..., -1:]
        picture = (1 - newest) * (1 - earlier + earlier * to_rgb(look.SKY)) + newest * to_rgb(look.INK)
    return np.where(np.isnan(image).any(axis=-1, keepdims=True), to_rgb(_MISSING), picture.clip(0, 1))
