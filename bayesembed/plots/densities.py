"""Estimated densities of single columns, over their histograms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayesembed.plots import look

MOST_PANELS = 12
_PANELS_ACROSS, _BINS, _MOST_LEVELS = 4, 30, 20


def plot_marginals(columns: pd.DataFrame, curves: Sequence[pd.DataFrame], label: str = "estimate") -> Figure:
    """A panel for each column. Its curve has a `mean`, and perhaps a `lower` and `upper`, by the column's values.

    A curve of a few values holds the chances of a discrete column's levels, and any other a density.
    """
    down = -(-len(curves) // _PANELS_ACROSS)
    across = -(-len(curves) // down)
    figure = look.new_figure(max(2.2 * across, 4), 0.6 + 1.7 * down, "Each column's estimated density and histogram")
    for place, ((name, values), curve) in enumerate(zip(columns.items(), curves, strict=True)):
        ax = figure.add_subplot(down, across, place + 1)
        draw = _draw_levels if len(curve) <= _MOST_LEVELS else _draw_density
        draw(ax, values.dropna().to_numpy(), curve.reindex(columns=["mean", "lower", "upper"]))
        ax.set_title(look.shorten(name), loc="left", pad=4, **look.text_style())
        look.style_axes(ax, ("bottom",))
    key = [Patch(color=look.GREY, alpha=0.6), Line2D([], [], color=look.BLUE)], ["all rows", label]
    legend = figure.legend(*key, loc="outside upper right", ncols=2, frameon=False)
    for text in legend.get_texts():
        text.set(**look.text_style(look.SMALL))
    return figure


def _draw_density(ax: Axes, values: np.ndarray, curve: pd.DataFrame) -> None:
    low, high = min(curve.index[0], np.quantile(values, 0.05)), max(curve.index[-1], np.quantile(values, 0.95))
    width, gaps = (high - low) / _BINS, np.diff(np.unique(values))
    step = np.median(gaps) if len(gaps) else width
    # Each bar covers equally many of a rounded column's values, or the histogram would grow a comb.
    width, middle = step * np.ceil(width / step), np.quantile(values, 0.5, method="lower") - step / 2
    edges = middle + width * np.arange((low - middle) // width, (high - middle) // width + 2)
    ax.stairs(np.histogram(values, edges)[0] / len(values) / width, edges, fill=True, color=look.GREY, alpha=0.6)
    ax.fill_between(curve.index, curve["lower"], curve["upper"], color=look.BLUE, alpha=0.25, linewidth=0)
    ax.plot(curve.index, curve["mean"], color=look.BLUE, lw=1.4)
    ax.set(ylim=(0, None), yticks=[])
    ax.xaxis.set_major_locator(MaxNLocator(4))


def _draw_levels(ax: Axes, values: np.ndarray, curve: pd.DataFrame) -> None:
    places = np.arange(len(curve))
    ax.bar(places, [np.mean(values == level) for level in curve.index], color=look.GREY, alpha=0.6)
    ax.vlines(places, curve["lower"], curve["upper"], color=look.BLUE, lw=1.4)
    ax.plot(places, curve["mean"], "o", color=look.BLUE, markersize=3.5)
    ax.set_xticks(places, [f"{level:.3g}" for level in curve.index])
    ax.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
