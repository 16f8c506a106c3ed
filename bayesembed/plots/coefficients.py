"""A forest plot: each term's coefficient, and whether its interval holds zero."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesembed.plots import look
from bayesembed.plots.ranking import write_columns


def plot_coefficients(table: pd.DataFrame, prob: float, ax: Axes | None = None) -> Figure:
    """Draw the `mean`, `lower` and `upper` of a table indexed by term, from top to bottom, with the figures beside.

    `prob` is the one that made the table, and serves only the headings.
    """
    interval = f"{look.percent(prob)} interval"
    names = [look.shorten(term, 60) for term in table.index]
    rows = np.arange(len(table))
    mean, lower, upper = table[["mean", "lower", "upper"]].to_numpy(dtype=float).T
    has_intervals = table.empty or not np.isnan(lower).all()
    if ax is None:
        description = f"Coefficients by term{', with intervals' if has_intervals else ''}"
        width = 6 + 0.07 * max(map(len, names), default=0)
        ax = look.new_figure(width, 1.1 + 0.28 * max(len(table), 1), description).add_subplot()

    look.style_axes(ax, spines=("bottom",))
    ax.grid(True, axis="x", color=look.FAINT, linewidth=0.8)
    ax.set(axisbelow=True, ylim=(max(len(table), 1) - 0.4, -0.6))
    ax.set_yticks(rows, names, **look.text_style())
    ax.tick_params(axis="y", length=0, pad=6)
    if table.empty:
        ax.set_xticks([])
        ax.text(0.5, 0.5, "No coefficients", transform=ax.transAxes, ha="center", va="center", **look.text_style())
        return look.figure_of(ax)

    holds_zero = (lower <= 0) & (upper >= 0)
    ax.axvline(0, color=look.MUTED, linewidth=0.9, zorder=1)
    ax.hlines(rows, lower, upper, color=look.BLUE, alpha=0.45, linewidth=3)
    ax.scatter(mean, rows, 30, np.where(holds_zero, "white", look.BLUE), edgecolors=look.BLUE, linewidths=1.2, zorder=3)

    caption = f"Coefficient ({f'mean and {interval}' if has_intervals else 'a point estimate, with no interval'})"
    if holds_zero.any():
        caption += "\nHollow where the interval holds zero"
    ax.set_xlabel(caption, **look.text_style(look.NORMAL, look.MUTED))
    cells = [_figures(*row) for row in zip(mean, lower, upper, strict=True)]
    columns = {"Mean" if has_intervals else "Estimate": [middle for middle, _ in cells]}
    write_columns(ax, columns | ({interval: [span for _, span in cells]} if has_intervals else {}))
    return look.figure_of(ax)


def _figures(mean: float, lower: float, upper: float) -> tuple[str, str]:
    """Two decimals, or as many as give the interval's width two digits: a slope per unit can be tiny."""
    size = upper - lower if upper > lower else abs(mean)
    decimals = max(2, 1 - int(np.floor(np.log10(size)))) if 0 < size < np.inf else 2
    style = f",.{decimals}f" if decimals <= 6 else ".3g"
    middle, low, high = (f"{value:{style}}".replace("-", "\N{MINUS SIGN}") for value in (mean, lower, upper))
    return middle, "" if np.isnan(lower) else f"{low} to {high}"
