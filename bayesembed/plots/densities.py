"""Estimated densities of single columns, over their histograms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesembed.plots import look

_PANELS_ACROSS, _BINS = 4, 30


def plot_marginals(columns: pd.DataFrame, curves: Sequence[pd.Series]) -> Figure:
    """A panel for each column. Its curve is a density, indexed by the column's values."""
    across = min(len(curves), _PANELS_ACROSS)
    down = -(-len(curves) // across)
    figure = look.new_figure(max(2.2 * across, 4), 0.6 + 1.7 * down, "Each column's estimated density and histogram")
    for place, ((name, values), curve) in enumerate(zip(columns.items(), curves, strict=True)):
        ax = figure.add_subplot(down, across, place + 1)
        counts, edges = np.histogram(values, np.linspace(curve.index[0], curve.index[-1], _BINS + 1))
        ax.stairs(counts / len(values) / np.diff(edges), edges, fill=True, color=look.GREY, alpha=0.6, label="rows")
        ax.plot(curve.index, curve, color=look.BLUE, lw=1.4, label="estimate")
        ax.set_title(look.shorten(name), loc="left", pad=4, **look.text_style())
        look.style_axes(ax, ("bottom",))
        ax.set_yticks([])
        ax.xaxis.set_major_locator(MaxNLocator(4))
    key = ax.get_legend_handles_labels()
    figure.legend(*key, loc="outside upper right", ncols=2, frameon=False, fontsize=look.SMALL, labelcolor=look.INK)
    return figure
