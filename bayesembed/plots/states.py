"""Hidden states over time, with bands, and the series behind them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from bayesembed.plots import look

_MOST_VECTOR_POINTS = 5000


def plot_states(
    mean: pd.DataFrame,
    ends: tuple[NDArray[np.float64], NDArray[np.float64]],
    series: pd.DataFrame,
    measured: Sequence[Hashable | None],
    *,
    prob: float,
    kind: str,
) -> Figure:
    """Draw a panel for each column of `mean`. A series joins the one that it has `measured`, or else gets its own."""
    band = f"{look.percent(prob)} band"
    times, time_name = _positions(mean.index)
    n_panels = mean.shape[1] + sum(name not in mean for name in measured)
    figure = look.new_figure(8, 1.7 + 1.45 * n_panels, f"The {kind} states over time, each with a {band}")
    axes = figure.subplots(n_panels, sharex=True, squeeze=False)[:, 0]
    dense = len(times) > _MOST_VECTOR_POINTS

    for ax, (name, centre), low, high in zip(axes, mean.items(), ends[0].T, ends[1].T, strict=False):
        ax.plot(times, centre, color=look.BLUE, lw=1.3, marker="o" if len(times) == 1 else "", label=f"{kind} mean")
        ax.fill_between(times, low, high, color=look.BLUE, alpha=0.2, lw=0, label=band, rasterized=dense)
        ax.set_title(_title(name, "state"), loc="left", pad=4, **look.text_style())
    spare = iter(axes[mean.shape[1] :])
    size = float(np.clip(40 / len(times) ** 0.5, 1, 3.5))
    for (name, values), component in zip(series.items(), measured, strict=True):
        ax = axes[mean.columns.get_loc(component)] if component in mean else next(spare)
        ax.plot(times, values, "o", color=look.MUTED, ms=size, mew=0, zorder=1.5, label="observed", rasterized=dense)
        title = ", with ".join(filter(None, dict.fromkeys([ax.get_title("left"), _title(name, "series")])))
        ax.set_title(look.shorten(title, 90), loc="left", pad=4, **look.text_style())

    for ax in axes:
        look.style_axes(ax)
        ax.margins(x=0.01)
        ax.yaxis.set_major_locator(MaxNLocator(4))
    if times.dtype.kind == "M":
        axes[-1].xaxis.set_major_locator(locator := AutoDateLocator())
        axes[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes[-1].set_xlabel(look.shorten(time_name), **look.text_style(look.SMALL, look.MUTED))
    key = {label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    style = {"ncols": 3, "frameon": False, "fontsize": look.SMALL, "labelcolor": look.INK}
    figure.legend(key.values(), key.keys(), loc="outside upper right", **style)
    return figure


def _positions(times: pd.Index) -> tuple[NDArray[Any], Hashable]:
    """Times as matplotlib can draw them, and what to call them."""
    if isinstance(times, pd.TimedeltaIndex):
        return times.total_seconds().to_numpy(), "seconds"
    dates = times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times
    return (dates.tz_localize(None) if isinstance(dates, pd.DatetimeIndex) else dates).to_numpy(), times.name or "time"


def _title(name: Hashable, noun: str) -> str:
    return look.shorten(name, 40) if isinstance(name, str) else f"{noun} {look.shorten(name)}"
