"""A map of words."""

import pandas as pd
from matplotlib.figure import Figure

from bayesembed.plots import look
from bayesembed.plots.embedding import plot_embedding


def plot_words(points: pd.DataFrame, shown: float, prob: float) -> Figure:
    """Draw words on a plane that holds the share `shown` of their spread. `points` is as for `plot_embedding`."""
    figure = plot_embedding(points, labels=points.index.to_series(), prob=prob)
    (ax,) = figure.axes
    plane = f"This plane shows {shown:.0%} of the spread of these words. Some that look close are apart in the rest."
    look.write_notes(ax, [plane, *ax.get_xlabel().splitlines()[1:]])
    ax.set(xticks=[], yticks=[])
    return figure
