"""Predictive checks: statistics of the data against the same statistics of simulated data."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayesembed.numerics.arrays import Floats
from bayesembed.plots import look

_HISTOGRAMS_PER_ROW, _DISTRIBUTIONS_PER_ROW = 4, 3
_MAX_BARS = 20
_TICK_CHARACTERS = 36  # About as many as fit under one panel.
_REPLICATE_COLOR, _BAND_COLOR = "#6fb0d8", "#dcecf7"


def plot_checks(
    observed: pd.Series, replicated: pd.DataFrame, panels: dict[str, dict[str, str]], *, prob: float
) -> Figure:
    """Compare observed statistics with the central `prob` interval of their replicates, marking those outside it.

    `replicated` has a row per replicate and a column per statistic. `panels` maps each title to its statistics and
    their bin labels: one statistic gives a histogram, and several give a distribution over those bins. Values that
    are not finite count as undefined, and are left out.
    """
    level = look.percent(prob)
    observed, replicated = observed.astype(float), replicated.astype(float)
    observed, replicated = observed.where(np.isfinite(observed)), replicated.where(np.isfinite(replicated))
    table = replicated.quantile([(1 - prob) / 2, 0.5, (1 + prob) / 2]).T.set_axis(["lower", "median", "upper"], axis=1)
    table["observed"] = observed
    table["misfit"] = (table["observed"] < table["lower"]) | (table["observed"] > table["upper"])

    histograms = {title: next(iter(bins)) for title, bins in panels.items() if len(bins) == 1}
    distributions = {title: bins for title, bins in panels.items() if len(bins) > 1}
    if not histograms and not distributions:
        raise ValueError("There are no statistics to plot.")
    kinds = [(len(histograms), _HISTOGRAMS_PER_ROW, 1.8), (len(distributions), _DISTRIBUTIONS_PER_ROW, 2.4)]
    description = f"Observed statistics against {len(replicated):,} simulated data sets"
    figure, axes = _lay_out([kind for kind in kinds if kind[0]], description)
    for title, name in histograms.items():
        _draw_histogram(next(axes), title, replicated[name].to_numpy(), table.loc[name])
    for title, bins in distributions.items():
        _draw_distribution(next(axes), title, list(bins.values()), table.loc[list(bins)])

    key = {
        "observed": Line2D([], [], color=look.INK),
        "outside the interval": Line2D([], [], color=look.RED, marker="X", markersize=7, linestyle=""),
        "simulated": Patch(color=_REPLICATE_COLOR),
        f"{level} interval": Patch(color=_BAND_COLOR),
    }
    figure.legend(
        key.values(), key, loc="outside upper center", ncols=4, frameon=False, fontsize=look.SMALL, labelcolor=look.INK
    )
    return figure


def _lay_out(kinds: list[tuple[int, int, float]], description: str) -> tuple[Figure, Iterator[Axes]]:
    """Stack a grid for each kind of panel, given as its count, the most in a row, and a row's height."""
    shapes = [(n_rows := math.ceil(count / per_row), math.ceil(count / n_rows)) for count, per_row, _ in kinds]
    heights = [n_rows * height for (n_rows, _), (_, _, height) in zip(shapes, kinds, strict=True)]
    width = np.clip(3.2 * max(n_columns for _, n_columns in shapes), 6, 9.5)
    figure = look.new_figure(width, sum(heights) + 0.5, description)
    strips = figure.subfigures(len(kinds), height_ratios=heights, squeeze=False, facecolor="white")[:, 0]
    axes: list[Axes] = []
    for strip, shape, (count, _, _) in zip(strips, shapes, kinds, strict=True):
        grid = strip.add_gridspec(*shape, wspace=0.08, hspace=0.08)
        axes += [strip.add_subplot(grid[position]) for position in range(count)]
    return figure, iter(axes)


def _draw_histogram(ax: Axes, title: str, replicates: Floats, row: pd.Series) -> None:
    look.style_axes(ax, spines=("bottom",))
    ax.set_yticks([])
    ax.use_sticky_edges = False
    defined = replicates[~np.isnan(replicates)]
    whole = bool(len(defined)) and bool((defined % 1 == 0).all()) and not row["observed"] % 1 > 0
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1))
    ax.ticklabel_format(axis="x", useOffset=False)
    if len(defined):
        ax.axvspan(row["lower"], row["upper"], color=_BAND_COLOR, linewidth=0)
        counts, edges = np.histogram(defined, _bin_edges(defined, whole))
        ax.stairs(counts / counts.max(), edges, fill=True, color=_REPLICATE_COLOR)
        if len(counts) == 1:
            ax.margins(x=2)
    ax.set_ylim(0, 1.2)

    note = "not defined for the data"
    if not np.isnan(row["observed"]):
        ax.axvline(row["observed"], color=look.RED if row["misfit"] else look.INK, linewidth=1.6)
        note = f"observed {row['observed']:,.0f}" if abs(row["observed"]) >= 100 else f"observed {row['observed']:.3g}"
    elif not len(defined):
        ax.set_xticks([])
    if row["misfit"]:
        _mark_misfit(ax, [row["observed"]], [1.08])
        note += ": model too low" if row["observed"] > row["upper"] else ": model too high"
    if len(defined) < len(replicates):
        undefined = f"undefined in {len(replicates) - len(defined):,} of {len(replicates):,} simulations"
        ax.set_xlabel(undefined, **look.text_style(look.SMALL, look.MUTED))
    _head(ax, title, note, row["misfit"])


def _bin_edges(values: Floats, whole: bool) -> Floats:
    low, high = values.min(), values.max()
    if whole:  # Each bar covers equally many integers, or the histogram would grow a comb.
        width = math.ceil((high - low + 1) / _MAX_BARS)
        return np.arange(low - 0.5, high + width, width)
    if np.isclose(low, high, atol=0):
        return low + np.array([-0.02, 0.02]) * abs(low or 1)
    return np.linspace(low, high, min(_MAX_BARS, 2 * math.isqrt(len(values))) + 1)


def _draw_distribution(ax: Axes, title: str, labels: list[str], rows: pd.DataFrame) -> None:
    look.style_axes(ax)
    bins, misfit, observed = np.arange(len(rows)), rows["misfit"].to_numpy(), rows["observed"].to_numpy()
    if not rows["observed"].min() > rows["observed"].max() / 2:  # which would flatten values far from zero
        ax.update_datalim([(0, 0)])
    ax.fill_between(bins, rows["lower"], rows["upper"], color=_BAND_COLOR)
    ax.plot(bins, rows["median"].to_numpy(), color=_REPLICATE_COLOR, linewidth=1.4)
    ax.plot(bins, observed, color=look.INK, linewidth=1.2, marker="o", markersize=2.5)
    if misfit.any():
        _mark_misfit(ax, bins[misfit].tolist(), observed[misfit].tolist())

    labels = [look.shorten(label, 12) for label in labels]
    step = math.ceil(len(labels) * (1 + max(map(len, labels))) / _TICK_CHARACTERS)
    # The last bin is often special ("none", "10+"), so it is always named.
    named = [*range(0, len(labels) - step, step), len(labels) - 1]
    ax.set_xticks(named, [labels[position] for position in named], **look.text_style(look.SMALL, look.MUTED))
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    compared = rows[["observed", "lower"]].notna().all(axis=1).sum()
    _head(ax, title, f"{misfit.sum()} of {compared} bins outside the interval", misfit.any())


def _mark_misfit(ax: Axes, x: list[float], y: list[float]) -> None:
    ax.plot(x, y, "X", color=look.RED, markersize=8, markeredgecolor="white", markeredgewidth=0.5, gid="misfit")


def _head(ax: Axes, title: str, note: str, misfit: bool) -> None:
    ax.set_title(look.shorten(title, 30), loc="left", pad=17, **look.text_style())
    style = look.text_style(look.SMALL, look.RED if misfit else look.MUTED)
    ax.annotate(note, (0, 1), (0, 5), xycoords="axes fraction", textcoords="offset points", **style)
