"""Traces: whether the chains move, and whether they agree."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from bayesembed.plots import look

DESCRIPTION = "Traces and histograms of the chains"
_BINS = 24
_MAX_CHAINS_IN_KEY = 8


def plot_traces(traces: Mapping[str, ArrayLike]) -> Figure:
    """Draw each quantity's draws, of shape (chain, draw), in order and as one histogram per chain."""
    arrays = {name: np.asarray(draws, dtype=float) for name, draws in traces.items()}
    if not arrays:
        raise ValueError("There are no traces to plot.")
    for name, draws in arrays.items():
        if draws.ndim != 2:
            raise ValueError(f"The trace of {name!r} must have axes (chain, draw), but its shape is {draws.shape}.")

    n_columns = 1 if len(arrays) <= 3 else 2
    n_rows = math.ceil(len(arrays) / n_columns)
    figure = look.new_figure(7 if n_columns == 1 else 9.5, 0.6 + 1.25 * n_rows, DESCRIPTION)
    grid = figure.add_gridspec(n_rows, 2 * n_columns, width_ratios=[5, 1] * n_columns)
    colors = _chain_colors(max(len(draws) for draws in arrays.values()))
    for position, (name, draws) in enumerate(arrays.items()):
        trace = figure.add_subplot(grid[2 * position])
        marginal = figure.add_subplot(grid[2 * position + 1], sharey=trace)
        _draw_chains(trace, marginal, draws, colors)
        trace.set_title(look.shorten(name, 48), loc="left", pad=4, **look.text_style())
        if position >= len(arrays) - n_columns:
            trace.set_xlabel("draw", **look.text_style(look.SMALL, look.MUTED))

    if all(draws.size == 1 for draws in arrays.values()):
        figure.suptitle("A single estimate, with no chains", **look.text_style(look.SMALL, look.MUTED))
    if 1 < len(colors) <= _MAX_CHAINS_IN_KEY:
        figure.legend(
            handles=[Line2D([], [], color=color, label=f"chain {chain}") for chain, color in enumerate(colors)],
            loc="outside upper center",
            ncols=len(colors),
            columnspacing=1,
            frameon=False,
            fontsize=look.SMALL,
            labelcolor=look.INK,
        )
    return figure


def _chain_colors(n_chains: int) -> list[str]:
    if n_chains <= len(look.PALETTE):
        return list(look.PALETTE[:n_chains])
    return [to_hex(color) for color in colormaps["viridis"](np.linspace(0, 0.9, n_chains))]


def _draw_chains(trace: Axes, marginal: Axes, draws: NDArray[np.float64], colors: list[str]) -> None:
    look.style_axes(trace)
    trace.margins(x=0)
    trace.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    trace.yaxis.set_major_locator(MaxNLocator(3))
    trace.ticklabel_format(axis="y", useOffset=False)
    marginal.set_axis_off()

    finite = draws[np.isfinite(draws)]
    varies = finite.size > 0 and not np.isclose(finite.min(), finite.max(), rtol=1e-12, atol=0)
    marker = "o" if draws.shape[1] == 1 else ""  # One draw makes no line.
    for chain, color in zip(draws, colors, strict=False):
        trace.plot(chain, color=color, linewidth=0.5, alpha=0.7, marker=marker, rasterized=draws.size > 20_000)
        if varies:
            counts, edges = np.histogram(chain, _BINS, (finite.min(), finite.max()))
            marginal.stairs(counts, edges, orientation="horizontal", color=color, linewidth=0.9)
    marginal.use_sticky_edges = False
