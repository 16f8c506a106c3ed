"""Kernel mean embeddings and the witness of their difference, with bands."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from bayesembed.plots import look

_COLOURS = (look.BLUE, look.ORANGE)
_LEGEND = {"frameon": False, "fontsize": look.SMALL, "labelcolor": look.INK, "ncols": 3}
_BINS = 8


def plot_along_column(
    rows: pd.DataFrame, embeddings: Mapping[Hashable, pd.DataFrame], witness: pd.DataFrame | None, prob: float
) -> Figure:
    """The bands are indexed by the values of the one column of `rows`."""
    panels, band = 1 if witness is None else 2, f"{look.percent(prob)} band"
    figure = look.new_figure(7, 0.8 + 2.1 * panels, f"The embeddings along the column, each with a {band}")
    axes = figure.subplots(panels, sharex=True, squeeze=False)[:, 0]
    for (name, embedding), colour in zip(embeddings.items(), _COLOURS, strict=False):
        _draw_band(axes[0], embedding, colour, None if witness is None else _label(name))
    _finish(axes[0], f"Embedding, with a {band}")
    if witness is not None:
        _draw_witness(axes[1], witness, list(embeddings))
        _finish(axes[1], f"Witness, with a {band}")
    axes[-1].set_xlabel(_column_name(rows.columns[0]), **look.text_style(look.SMALL, look.MUTED))
    return figure


def plot_at_rows(rows: pd.DataFrame, band: pd.DataFrame, samples: Sequence[Hashable], prob: float) -> Figure:
    """The rows on the two columns that best explain the score, and beside them all their bands in order."""
    score = "Witness" if len(samples) == 2 else "Embedding"
    figure = look.new_figure(9, 3.9, f"The {score.lower()} at the rows, on two columns and in order")
    left, right = figure.subplots(1, 2, width_ratios=(1.2, 1))
    shown = rows.iloc[:, np.argsort([-_explained(x, band["mean"]) for _, x in rows.items()], kind="stable")[:2]]
    # A far row stays if the score there is clear of zero, as it may be just where the samples differ.
    stays = shown.apply(look.bulk).notna().all(axis=1).to_numpy() | (band["lower"] * band["upper"] > 0).to_numpy()
    shown, scores = shown[stays], band["mean"][stays]
    ordered, top = band.sort_values("mean", ignore_index=True), band["mean"].abs().max() or 1
    if len(samples) == 2:
        shades, limits = [look.ORANGE, look.FAINT, look.BLUE], Normalize(-top, top)
        _draw_witness(right, ordered, samples)
    else:
        shades, limits = [look.FAINT, look.BLUE], Normalize(0, top)
        _draw_band(right, ordered, look.BLUE, None)

    colours, size = LinearSegmentedColormap.from_list(score, shades), np.clip(6000 / len(rows), 6, 28)
    dots = left.scatter(*shown.to_numpy().T, size, scores, cmap=colours, norm=limits, lw=0.2, ec=look.GREY)
    look.style_axes(figure.colorbar(dots, ax=left, aspect=30).ax, ())
    left.set_xlabel(_column_name(shown.columns[0]), **look.text_style(look.SMALL, look.MUTED))
    left.set_ylabel(_column_name(shown.columns[1]), **look.text_style(look.SMALL, look.MUTED))
    _finish(left, f"{score} at the rows")
    right.set_xlabel("rows, in order", **look.text_style(look.SMALL, look.MUTED))
    _finish(right, f"With a {look.percent(prob)} band")
    return figure


def _draw_band(ax: Axes, band: pd.DataFrame, colour: str, label: str | None) -> None:
    ax.plot(band.index, band["mean"], color=colour, lw=1.3, label=label)
    ax.fill_between(band.index, band["lower"], band["upper"], color=colour, alpha=0.2, lw=0)


def _draw_witness(ax: Axes, witness: pd.DataFrame, samples: Sequence[Hashable]) -> None:
    """Where the band clears zero, the gap takes the colour of the denser sample."""
    ax.axhline(0, color=look.GREY, lw=0.8)
    _draw_band(ax, witness, look.MUTED, None)
    for name, gap, colour in zip(
        samples, (witness["lower"].clip(0), witness["upper"].clip(None, 0)), _COLOURS, strict=True
    ):
        ax.fill_between(witness.index, gap, color=colour, alpha=0.7, lw=0, label=f"more of {_label(name)}")


def _finish(ax: Axes, title: str) -> None:
    look.style_axes(ax)
    ax.set_title(title, loc="left", pad=6, **look.text_style())
    if ax.get_legend_handles_labels()[0]:
        for text in ax.legend(**_LEGEND).get_texts():
            text.set(**look.text_style(look.SMALL))


def _explained(column: pd.Series, score: pd.Series) -> float:
    """The variance of the score's means over equally filled bins of the column."""
    bins = np.ceil(column.rank(pct=True).to_numpy() * _BINS)
    return float(score.groupby(bins).transform("mean").var())


def _label(name: Hashable) -> str:
    return look.shorten(name).lstrip("_")  # a legend skips what begins with an underscore


def _column_name(name: Hashable) -> str:
    return look.shorten(name, 40) if isinstance(name, str) else f"column {look.shorten(name)}"
