"""Named lines with bands, against time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from scipy.optimize import isotonic_regression

from bayesembed.numerics.arrays import Floats
from bayesembed.plots import look

MAX_LINES = 14  # As many as there are colours.
MAX_BANDS = 8
_MAX_MARKED_STEPS = 30
_NAME_HEIGHT = 10.5  # In points.
_TICK_LETTERS = 64  # About as many as fit along the axis.
_ROUND = [digit * 10**power for power in range(4) for digit in (1, 2, 5)]
_STRIDES = {"M": [1, 2, 3, 6, *(12 * years for years in _ROUND)], "Q": [1, 2, *(4 * years for years in _ROUND)]}


def by_time(table: pd.DataFrame, columns: Sequence[str]) -> tuple[pd.Index, pd.Index, Floats]:
    """Give the ids in order of appearance, the times in order, and values by id, time and column (NaN if absent)."""
    if table.empty:
        raise ValueError("There are no rows to plot.")
    if table.index.nlevels != 2 or table.index.has_duplicates:
        raise ValueError("The table needs one row for each pair in an index of two levels: the id and the time.")
    rows, ids = pd.factorize(table.index.get_level_values(0))
    steps, times = pd.factorize(table.index.get_level_values(1), sort=True)
    values = np.full((len(ids), len(times), len(columns)), np.nan)
    values[rows, steps] = table.reindex(columns=columns).to_numpy(dtype=float, na_value=np.nan)
    return ids, times, values


def time_name(time: object) -> str:
    """Write a time briefly: a week as its first day."""
    return look.shorten(str(time).partition("/")[0] if isinstance(time, pd.Period) else time)


def time_positions(times: pd.Index) -> Floats:
    return np.asarray(times.asi8 if isinstance(times, pd.PeriodIndex) else times, dtype=float)


def draw_time_axis(ax: Axes, times: pd.Index) -> Floats:
    """Mark round times along the x axis, and give the position of each time."""
    x = time_positions(times)
    room = _TICK_LETTERS // (max(len(time_name(time)) for time in times[[0, -1]]) + 2) + 1
    # Ordinals count from a January, so these strides keep to the same months or quarters of each year.
    strides = _STRIDES.get(times.freqstr[0], _ROUND) if isinstance(times, pd.PeriodIndex) else _ROUND
    ticks = next((at for stride in strides if len(at := np.flatnonzero(x % stride == 0)) <= room), np.arange(0))
    if len(x) <= room or len(ticks) < 3:
        ticks = np.arange(0, len(x), -(-len(x) // room))
    look.style_axes(ax)
    ax.set_xticks(x[ticks], map(time_name, times[ticks]), **look.text_style(look.SMALL, look.MUTED))
    margin = 0.015 * np.ptp(x) or 0.5
    ax.set_xlim(x[0] - margin, x[-1] + margin)
    return x


def draw_lines(ax: Axes, x: Floats, values: Floats, colors: Floats, last_solid: float = np.inf) -> int:
    """Draw each row's centre, lower and upper values, dashed after `last_solid`. Return how many have a band."""
    banded = np.flatnonzero(np.isfinite(values[..., 1]).any(axis=1))[:MAX_BANDS]
    solid = np.count_nonzero(x <= last_solid)
    places, lone = _side_by_side(ax, x, values[..., 0])
    for row, color in enumerate(colors):
        centre, lower, upper = values[row].T
        at, alone = places[row], lone[row]
        if row in banded:
            ax.fill_between(x, lower, upper, color=color, alpha=min(0.2, 0.1 + 0.2 / len(banded)), linewidth=0)
            ax.vlines(at[alone], lower[alone], upper[alone], color=color, alpha=0.45, linewidth=3)
        width = 1.7 if row < MAX_BANDS else 0.9
        style: dict[str, Any] = {"color": color, "linewidth": width, "zorder": 3 - row / len(colors)}
        ax.plot(at[:solid], centre[:solid], **style)
        ax.plot(at[max(solid - 1, 0) :], centre[max(solid - 1, 0) :], dashes=(2.5, 1.5), **style)
        marked = alone | (len(x) <= _MAX_MARKED_STEPS)
        ax.plot(at[marked], centre[marked], "o", markersize=1.5 + 1.3 * width, markeredgewidth=0, **style)
    return len(banded)


def _side_by_side(ax: Axes, x: Floats, centres: Floats) -> tuple[Floats, np.ndarray]:
    """Place each row's points along x, and mark the lone ones. These have bars for bands, and must not hide others."""
    known = np.pad(np.isfinite(centres), ((0, 0), (1, 1)))
    lone = known[:, 1:-1] & ~known[:, :-2] & ~known[:, 2:]
    shifts = (np.arange(len(centres)) + 0.5) / len(centres) - 0.5
    return x + lone * shifts[:, None] * np.ptp(ax.get_xlim()) * (0.8 if len(x) == 1 else 0.02), lone


def band_note(n_banded: int, n_lines: int, prob: float) -> str:
    if not n_banded:
        return "This is a point estimate, with no measure of uncertainty."
    some = f", for the first {n_banded} lines" if n_banded < n_lines else ""
    return f"Bands are {look.percent(prob)} intervals{some}."


def text_color(color: Floats) -> str:
    """Darken a line's colour until small letters in it can be read."""
    return to_hex(tuple(color[:3] / max(1, float(color[:3] @ [0.3, 0.59, 0.11]) / 0.42)))


def name_lines(ax: Axes, x: Floats, centres: Floats, ids: pd.Index, colors: Floats) -> None:
    """Write names in the right margin, tied to the ends of their lines. The axes must be otherwise complete."""
    last = centres.shape[1] - 1 - np.isfinite(centres)[:, ::-1].argmax(axis=1)
    ends = np.stack([_side_by_side(ax, x, centres)[0], centres], axis=2)[np.arange(len(ids)), last]
    heights = (ax.transScale + ax.transLimits).transform(ends)[:, 1]
    rows = np.argsort(-heights, kind="stable")[::-1]
    tie = {"arrowstyle": "-", "linewidth": 0.6, "linestyle": (0, (0.5, 4)), "relpos": (0, 0.5), "patchA": None}
    labels = [
        ax.annotate(
            look.shorten(ids[row], 24),
            tuple(ends[row]),
            (1.03, heights[row]),
            textcoords="axes fraction",
            va="center_baseline",
            arrowprops=tie | {"color": colors[row]},
            **look.text_style(look.SMALL, text_color(colors[row])),
        )
        for row in rows
    ]
    lay_out(ax)
    # The nearest heights, by least squares, that are a line of text apart.
    stack = np.arange(len(rows)) * min(_NAME_HEIGHT * ax.figure.dpi / 72 / ax.bbox.height, 0.98 / len(rows))
    spread = isotonic_regression(heights[rows] - stack).x.clip(0.01, 0.99 - stack[-1]) + stack
    for label, height in zip(labels, spread, strict=True):
        label.set_y(height)


def lay_out(ax: Axes) -> None:
    """Settle the size of the axes on the page."""
    figure = look.figure_of(ax)
    if layout := figure.get_layout_engine():
        layout.execute(figure)
