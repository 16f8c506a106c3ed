"""A calibration curve: how often things happened, against the probabilities that they were given."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator

from bayesembed.plots import look

_SKEWED = 0.05  # With a bin so near to 0 or 1, the axes are in log odds.
_NEAREST = 1e-9  # that such axes come to 0 and 1
_MOST_TICKS = 8


def plot_reliability(table: pd.DataFrame, prob: float, ax: Axes | None = None) -> Figure:
    """Draw each bin's `observed` share, from `lower` to `upper`, against its mean `predicted` probability."""
    if ax is None:
        ax = look.new_figure(4.8, 4.8, "Observed shares against predicted probabilities").add_subplot()
    look.style_axes(ax)
    values = table[["predicted", "observed", "lower", "upper"]].to_numpy().T
    is_missed = (values[0] < values[2]) | (values[0] > values[3])
    notes = [f"Bars are {look.percent(prob)} intervals. Crosses mark the {is_missed.sum()} of {len(table)} that miss."]
    low, high = 0.0, 1.0
    if np.minimum(values[0], 1 - values[0]).min() < _SKEWED:
        low, high = _use_log_odds(ax, values[[0, 1, 3]])
        is_beyond = ((values[:2] < low) | (values[:2] > high)).any()
        notes.append("Axes are in log odds" + (", and 0 or 1 is drawn at the edge." if is_beyond else "."))
    predicted, observed, lower, upper = values.clip(low, high)

    ax.set(xlim=(low, high), ylim=(low, high), box_aspect=1, axisbelow=True)
    ax.grid(True, color=look.FAINT, linewidth=0.8)
    ax.plot([low, high], [low, high], color=look.MUTED, linewidth=0.9)
    ax.vlines(predicted, lower, upper, np.where(is_missed, look.RED, look.BLUE).tolist(), alpha=0.45, linewidth=3)
    for chosen, marker, color in ((~is_missed, "o", look.BLUE), (is_missed, "X", look.RED)):
        ax.scatter(predicted[chosen], observed[chosen], 34, color, marker=marker, linewidths=0, zorder=3, clip_on=False)
    ax.set_xlabel("Predicted probability", **look.text_style())
    ax.set_ylabel("Observed share", **look.text_style())
    ax.set_title("\n".join(notes), loc="left", **look.text_style(look.SMALL, look.MUTED))
    return look.figure_of(ax)


def _use_log_odds(ax: Axes, values: np.ndarray) -> tuple[float, float]:
    """Set both axes' scales and ticks, and give limits that hold all the values but 0 and 1."""
    inside = values[(values > 0) & (values < 1)].clip(_NEAREST, 1 - _NEAREST)
    low, high = inside.min(initial=_SKEWED * 5) / 2, (1 + inside.max(initial=_SKEWED / 5)) / 2
    high = min(high, 3 * inside.max(initial=_SKEWED))
    small = 10.0 ** np.arange(-9, 0)
    ticks = np.r_[small, 0.5, 1 - small[::-1]]
    ax.set(xscale="logit", yscale="logit")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(FixedLocator(ticks[(low <= ticks) & (ticks <= high)].tolist(), nbins=_MOST_TICKS))
        axis.set_major_formatter(lambda tick, _: f"{tick:.9g}")
        axis.set_minor_locator(NullLocator())
    return low, high
