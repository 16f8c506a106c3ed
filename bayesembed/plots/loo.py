"""Cross-validation unit by unit."""

import pandas as pd
from matplotlib.figure import Figure

from bayesembed.plots import look

_METHODS = {
    "steady": ("Importance sampling, with even weights", look.GREY),
    "psis": ("Importance sampling", look.BLUE),
    "refit": ("A refit", look.ORANGE),
    "unsound": ("Importance sampling, which failed", look.RED),
}


def plot_loo(pointwise: pd.DataFrame, noun: str) -> Figure:
    """Draw the `elpd` and `p_loo` of each row, coloured by its `method`."""
    ax = look.new_figure(6.4, 4.4, f"Each {noun}'s held-out score against its influence on the fit").add_subplot()
    look.style_axes(ax)
    for method, (name, colour) in _METHODS.items():
        if len(rows := pointwise[pointwise["method"] == method]):
            label = f"{name} ({len(rows):,})"
            ax.scatter(rows["elpd"], rows["p_loo"], 14, colour, alpha=0.7, linewidths=0, label=label, rasterized=True)
    ax.set_xlabel(f"Log density of the {noun} when left out (elpd)", **look.text_style(color=look.MUTED))
    ax.set_ylabel("What it gains by being fitted (p_loo)", **look.text_style(color=look.MUTED))
    figure = look.figure_of(ax)
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=look.SMALL, labelcolor=look.INK)
    return figure
