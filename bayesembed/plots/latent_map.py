"""Latent states, coloured by what is known about them."""

import math
import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from bayesembed.plots import look

MAX_PANELS = 6
MAX_POINTS = 4000
_ANGLE = re.compile(r"angle|theta|θ|heading|phase|(?<![a-z])(phi|yaw)(?![a-z])", re.IGNORECASE)
_RATE = re.compile(r"speed|vel|rate|dot", re.IGNORECASE)
_WHEEL = LinearSegmentedColormap.from_list(
    "wheel", [look.BLUE, look.GREEN, look.ORANGE, look.RED, look.PINK, look.BLUE]
)


def plot_latent_map(codes: ArrayLike, colours: pd.DataFrame | None = None) -> Figure:
    """Draw the codes, on up to three axes, once for each column of `colours`. One axis is drawn against the column."""
    codes = np.asarray(codes, float)
    if codes.ndim != 2 or not codes.size:
        raise ValueError(f"codes must have a row for each state and a column for each axis, not shape {codes.shape}.")
    count, dim = codes.shape
    colours = pd.DataFrame(index=range(count)) if colours is None else colours
    if len(colours) != count:
        raise ValueError(f"There are {count:,} codes, but colours has {len(colours):,} rows.")
    if len(wordy := colours.select_dtypes(exclude=["number", "bool"]).columns):
        raise ValueError(f"Column {wordy[0]!r} of colours does not hold numbers. Code it as numbers, or leave it out.")
    colours = colours.astype(float)
    rows = np.random.default_rng(0).permutation(count)[:MAX_POINTS]  # shuffled, so that no episode lies on top
    columns = [values for _, values in colours.iloc[rows, :MAX_PANELS].items()] or [None]
    down = math.ceil(len(columns) / 3)
    across = math.ceil(len(columns) / down)
    figure = look.new_figure(3.9 * across, 0.2 + 3.3 * down, f"A map of {count:,} latent states")
    for place, values in enumerate(columns, 1):
        ax = figure.add_subplot(down, across, place, projection="3d" if dim > 2 else None)
        _draw_panel(ax, codes[rows, :3], values)
    sizes = {"axes": (3, dim), "states": (MAX_POINTS, count), "columns": (MAX_PANELS, colours.shape[1])}
    if parts := [f"{most:,} of {total:,} {noun}" for noun, (most, total) in sizes.items() if total > most]:
        figure.supxlabel(f"Shown: {', '.join(parts)}.", **look.text_style(look.SMALL, look.MUTED))
    return figure


def _draw_panel(ax: Any, codes: NDArray[np.float64], values: pd.Series | None) -> None:
    dim, name = codes.shape[1], "Latent states" if values is None else _title(values.name)
    dots = {"s": float(np.clip(12000 / len(codes), 4, 24)), "linewidths": 0, "rasterized": True}
    if dim > 1:
        shades = {"color": look.BLUE} if values is None else _shades(values)
        drawn = ax.scatter(*codes.T, **dots, **shades, **({"depthshade": False} if dim == 3 else {}))
        if values is not None:
            bar = ax.figure.colorbar(drawn, ax=ax, aspect=30, shrink=0.8, pad=0.12 if dim == 3 else 0.03)
            look.style_axes(bar.ax, ())
    elif values is None:
        ax.hist(codes[:, 0], bins=40, color=look.BLUE)
    else:
        ax.scatter(codes[:, 0], _shades(values)["c"], color=look.BLUE, **dots)
    if dim == 1:
        ax.set_ylabel("count" if values is None else name, **look.text_style(look.SMALL, look.MUTED))
    ax.set_title(name, loc="left", pad=4, **look.text_style())
    _frame(ax, dim)


def _frame(ax: Any, dim: int) -> None:
    look.style_axes(ax)
    for number, letter in enumerate("xyz"[:dim]):
        axis = getattr(ax, f"{letter}axis")
        axis.set_major_locator(MaxNLocator(4))
        axis.set_label_text(f"latent {number}", **look.text_style(look.SMALL, look.MUTED))
        if dim == 3:
            axis.line.set_color(look.GREY)
            axis.labelpad = -3
            axis.set_tick_params(pad=-1)
    if dim == 2:
        ax.set_aspect("equal", "datalim")
    elif dim == 3:
        ax.set_box_aspect(None, zoom=0.88)


def _title(name: Hashable) -> str:
    return look.shorten(name) if isinstance(name, str) else f"column {look.shorten(name)}"


def _shades(values: pd.Series) -> dict[str, Any]:
    """An angle that makes a full turn, in radians or in degrees, gets colours that do too."""
    name, span = str(values.name), values.max() - values.min()
    half = 180 if span > 60 else np.pi
    if _ANGLE.search(name) and not _RATE.search(name) and span > 1.8 * half:
        return {"c": (values + half) % (2 * half) - half, "cmap": _WHEEL, "vmin": -half, "vmax": half}
    return {"c": values, "cmap": "viridis"}
