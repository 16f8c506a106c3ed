"""Rank plots: how far the distribution of the truth's ranks lies from the uniform one."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayesembed.numerics.arrays import Floats
from bayesembed.plots import look

MOST_PANELS = 24
_PER_ROW = 4
_BAND_COLOR = "#dcecf7"


def plot_uniformity(
    table: pd.DataFrame, grid: Floats, excess: Floats, lower: Floats, upper: Floats, *, prob: float, alpha: float
) -> Figure:
    """A panel for each row of `table`, which has `coverage`, `se`, `p_value`, `verdict` and `fails`.

    `excess` and its band are by row and point of `grid`. Of too many rows, those with the least p-values are shown.
    """
    shown = np.sort(np.argsort(table["p_value"].to_numpy(), kind="stable")[:MOST_PANELS])
    n_rows = math.ceil(len(shown) / _PER_ROW)
    n_columns = math.ceil(len(shown) / n_rows)
    description = "The ranks of the truth among the draws, against uniform ranks"
    figure = look.new_figure(max(2.5 * n_columns, 6), 1.9 * n_rows + 0.7, description)
    x = np.r_[0, grid, 1]
    for place, number in enumerate(shown, 1):
        ax, row = figure.add_subplot(n_rows, n_columns, place), table.iloc[number]
        look.style_axes(ax)
        ax.fill_between(x, np.pad(lower[number], 1), np.pad(upper[number], 1), color=_BAND_COLOR, linewidth=0)
        ax.axhline(0, color=look.GREY, linewidth=0.8)
        ax.plot(x, np.pad(excess[number], 1), color=look.RED if row["fails"] else look.INK, linewidth=1.4)
        ax.set(xlim=(0, 1), xticks=[0, 0.5, 1])
        ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        ax.set_title(look.shorten(row.name, 32), loc="left", pad=17, **look.text_style())
        note = f"covers {row['coverage']:.0%} ± {100 * row['se']:.1f}: {row['verdict']}"
        style = look.text_style(look.SMALL, look.RED if row["fails"] else look.MUTED)
        ax.annotate(note, (0, 1), (0, 5), xycoords="axes fraction", textcoords="offset points", **style)

    style = look.text_style(look.SMALL, look.MUTED)
    left_out = f" {len(table) - len(shown)} more quantities are in the table." * (len(table) > len(shown))
    figure.supxlabel(f"Rank of the truth. Coverage is that of {look.percent(prob)} intervals.{left_out}", **style)
    figure.supylabel("Excess share below", **style)
    key = {
        "observed": Line2D([], [], color=look.INK),
        f"holds an exact sampler {look.percent(1 - alpha)} of the time": Patch(color=_BAND_COLOR),
    }
    figure.legend(
        key.values(), key, loc="outside upper center", ncols=2, frameon=False, fontsize=look.SMALL, labelcolor=look.INK
    )
    return figure
