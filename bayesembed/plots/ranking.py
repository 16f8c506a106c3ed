"""A ranking: each row's score, and how firm its place is."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesembed.plots import look

MAX_ROWS = 50


def plot_ranking(
    table: pd.DataFrame,
    *,
    labels: Iterable[object],
    score_name: str,
    k: int | None = None,
    prob: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a ranking table's rows from top to bottom: the score's mean and interval, with the ranks written beside.

    `labels` names the rows. `k` and `prob` are those that made the table, and serve only the headings.
    """
    names = [look.shorten(label, 40) for label in labels]
    if len(names) != len(table):
        raise ValueError(f"labels has {len(names)} values, but the table has {len(table)} rows.")
    shown = table.head(MAX_ROWS)
    rows = np.arange(len(shown))
    interval = "interval" if prob is None else f"{look.percent(prob)} interval"
    has_intervals = shown.empty or shown["p_top_k"].notna().any()
    if ax is None:
        description = f"Rows ranked by {score_name}{', with intervals' if has_intervals else ''}"
        width = 6.5 + 0.07 * max(map(len, names[:MAX_ROWS]), default=0)
        ax = look.new_figure(width, 1.1 + 0.28 * max(len(shown), 1), description).add_subplot()

    look.style_axes(ax, spines=("bottom",))
    ax.grid(True, axis="x", color=look.FAINT, linewidth=0.8)
    ax.set(axisbelow=True, ylim=(max(len(shown), 1) - 0.4, -0.6))
    ax.set_yticks(rows, names[:MAX_ROWS], **look.text_style())
    ax.tick_params(axis="y", length=0, pad=6)
    ax.hlines(rows, shown["lower"], shown["upper"], color=look.BLUE, alpha=0.45, linewidth=3)
    ax.plot(shown["mean"].to_numpy(), rows, "o", color=look.BLUE, markersize=7, markeredgecolor="white")

    marks = f"mean and {interval}" if has_intervals else "a point estimate, with no interval"
    caption = f"{look.shorten(score_name, 50)} ({marks})"
    if len(shown) < len(table):
        caption += f"\nThe first {len(shown)} of {len(table):,} rows"
    ax.set_xlabel(caption, **look.text_style(look.NORMAL, look.MUTED))
    if shown.empty:
        ax.set_xticks([])
        ax.text(0.5, 0.5, "Nothing to rank", transform=ax.transAxes, ha="center", va="center", **look.text_style())

    if not has_intervals:
        write_columns(ax, {"Rank": [_rank(rank) for rank in shown["rank_median"]]})
        return look.figure_of(ax)
    spans = zip(shown["rank_lower"], shown["rank_upper"], strict=True)
    columns = {
        "Median\nrank": [_rank(median) for median in shown["rank_median"]],
        f"Rank\n{interval}": [_rank(low) if low == high else f"{_rank(low)} to {_rank(high)}" for low, high in spans],
        f"Chance of\ntop {k or 'k'}": [_chance(share) for share in shown["p_top_k"]],
    }
    write_columns(ax, columns)
    return look.figure_of(ax)


def write_columns(ax: Axes, columns: dict[str, list[str]]) -> None:
    """Write right-aligned columns beside the axes, each as wide as its widest entry."""
    write = partial(
        ax.annotate, xytext=(0, 0), xycoords=ax.get_yaxis_transform(), textcoords="offset points", ha="right"
    )
    heading_style, cell_style = look.text_style(look.SMALL, look.MUTED), look.text_style()
    edge = 0.0
    for heading, cells in columns.items():
        texts = [write(heading, (1, -0.6), va="bottom", annotation_clip=False, **heading_style)]
        texts += [write(cell, (1, row), va="center_baseline", **cell_style) for row, cell in enumerate(cells)]
        edge += 14 + max(text.get_window_extent().width for text in texts) * 72 / ax.figure.dpi
        for text in texts:
            text.set_x(edge)


def _rank(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def _chance(share: float) -> str:
    """Never round a doubt to a certainty."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"
