"""Topics beside their words: their sizes, their maps of people, and their assortativity."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from bayesembed.numerics.alignment import lay_out_distances
from bayesembed.numerics.arrays import spaced
from bayesembed.plots import look
from bayesembed.plots.embedding import draw_ellipses, frame
from bayesembed.plots.labels import place_labels
from bayesembed.plots.marks import Marks
from bayesembed.plots.point_map import PointMap

Floats = NDArray[Any]

_MOST_ROWS = 30
_MAPS_PER_ROW = 4
_MOST_PEOPLE, _MOST_LINES, _NAMED, _RINGED = 40, 120, 8, 3
_EXPLORED_PEOPLE, _EXPLORED_DRAWS = 200, 200  # a layout costs the square of the first times the second
_LEAST_TRAFFIC = 0.5  # messages, for a person or a line to be drawn


def _topic_rows(topics: pd.DataFrame, description: str) -> tuple[Axes, pd.DataFrame]:
    """Axes with a labelled row for each of the first topics."""
    shown = topics.head(_MOST_ROWS)
    ax = look.new_figure(8.5, 1 + 0.25 * len(shown), description).add_subplot()
    look.style_axes(ax, spines=("bottom",))
    labels = [f"{look.shorten(words, 60)}  ({topic})" for topic, words in shown["words"].items()]
    ax.set_yticks(range(len(shown)), labels, **look.text_style(look.SMALL))
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    if len(shown) < len(topics):
        ax.set_title(f"The largest {len(shown)} of {len(topics)} topics", **look.text_style(look.SMALL, look.MUTED))
    return ax, shown


def plot_topics(topics: pd.DataFrame) -> Figure:
    """`topics` has the columns `words`, `share` and `stability`, with the largest topic first."""
    ax, shown = _topic_rows(topics, "Each topic's words, share of the tokens and stability")
    bars = ax.barh(range(len(shown)), shown["share"], color=look.BLUE, height=0.65)
    notes = ["" if np.isnan(value) else f"{value:.2f}" for value in shown["stability"]]
    ax.bar_label(bars, notes, padding=3, **look.text_style(look.SMALL, look.MUTED))
    ax.margins(x=0.1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("share of the tokens, and stability across chains (0 to 1)", **look.text_style(color=look.MUTED))
    return look.figure_of(ax)


def plot_assortativity(topics: pd.DataFrame, attribute: str, prob: float) -> Figure:
    """`topics` has the columns `words`, `mean`, `lower` and `upper`, with the largest topic first."""
    order = topics.head(_MOST_ROWS).sort_values("mean", ascending=False).index.append(topics.index[_MOST_ROWS:])
    ax, shown = _topic_rows(topics.loc[order], "How far each topic's mail stays within groups")
    ax.axvline(0, color=look.GREY, linewidth=0.8)
    ax.hlines(range(len(shown)), shown["lower"], shown["upper"], color=look.BLUE, alpha=0.5, linewidth=3)
    ax.plot(shown["mean"], range(len(shown)), "o", color=look.BLUE, markeredgecolor="white")
    marks = f"mean and {look.percent(prob)} interval" if shown["lower"].notna().any() else "with no interval"
    label = f"assortativity by {look.shorten(attribute)} ({marks})"
    ax.set_xlabel(label, **look.text_style(color=look.MUTED))
    return look.figure_of(ax)


def plot_topic_maps(
    topics: pd.DataFrame,
    names: pd.Index,
    maps: Sequence[Floats],
    traffic: Sequence[Floats],
    color: pd.Series | None,
    prob: float,
) -> Figure:
    """A panel for each row of `topics`, with its positions by draw, person and axis, and its mail by pair."""
    level, columns = look.percent(prob), min(len(maps), _MAPS_PER_ROW)
    if not maps:
        raise ValueError("There are no topics to plot.")
    rows = math.ceil(len(maps) / columns)
    marks = Marks.of(len(names), color, None)
    height = max(3 * rows + 0.5, 1.7 + 0.2 * len(marks.color_key))
    figure = look.new_figure(max(2.7 * columns, 6) + (color is not None), height, "A map for each topic")
    grid, named = figure.add_gridspec(rows, columns), []
    for place, (topic, about) in enumerate(topics.iterrows()):
        ax = figure.add_subplot(grid[divmod(place, columns)])
        heading = f"{topic}: {about['share']:.0%} of tokens"
        heading += "" if np.isnan(about["stability"]) else f", stability {about['stability']:.2f}"
        words = textwrap.wrap(look.shorten(about["words"], 200), 38, max_lines=2, placeholder="")
        ax.set_title("\n".join([heading, *words]), loc="left", **look.text_style(look.SMALL))
        named.append((ax, *_draw_map(ax, names, maps[place], traffic[place], marks, prob)))
    marks.draw_keys(figure.add_subplot(grid[:, -1], frameon=False, xticks=[], yticks=[]))
    regions = f"{level} regions for the busiest three" if len(maps[0]) > 1 else "no regions: this is a point estimate"
    note = (
        f"People in a topic, sized by their mail, with {regions}.\n"
        "Distances within a panel follow their means over the draws, and directions have no meaning."
    )
    figure.supxlabel(note, **look.text_style(look.SMALL, look.MUTED))
    for ax, xy, areas, labels in named:
        place_labels(ax, xy, areas, labels, force=False)
    return figure


def map_topics(
    topics: pd.DataFrame, people: pd.DataFrame, positions: Floats, traffic: Callable[[int], Floats]
) -> PointMap:
    """The same maps to explore, one at a time. `positions` are by draw, topic, person and axis."""
    shown, draws = topics.head(_MOST_ROWS), spaced(np.arange(len(positions)), _EXPLORED_DRAWS)
    points, values, links, weights, start = [], [], [], [], 0
    for topic in shown.index:
        mail = traffic(topic) * (1 - np.eye(len(people)))
        sent, received = mail.sum(axis=1), mail.sum(axis=0)
        rows = _busiest(sent + received, _EXPLORED_PEOPLE)
        xy, spread, corr = _lay_out(positions[draws[:, None], topic, rows])
        columns = np.column_stack([xy, spread * (len(draws) > 1), corr])
        points.append(pd.DataFrame(columns, people.index[rows], ["mean_0", "mean_1", "sd_0", "sd_1", "corr"]))
        values.append(pd.DataFrame({"links sent": sent[rows], "links received": received[rows]}, rows))
        links.append(start + np.argwhere(mail[np.ix_(rows, rows)] >= _LEAST_TRAFFIC))
        weights.append((sent + received)[rows])
        start += len(rows)
    names = [f"{topic} ({about['share']:.0%}): {about['words']}" for topic, about in shown.iterrows()]
    frame = pd.Categorical(np.repeat(names, list(map(len, points))), names)
    notes = [
        f"Each topic has its own map of the people who write or read about it, up to the busiest {_EXPLORED_PEOPLE}. "
        "Distances follow their means over the draws, and directions have no meaning.",
        *[f"These are the largest {len(shown)} of {len(topics)} topics."] * (len(shown) < len(topics)),
    ]
    counts = pd.concat(values)
    return PointMap(
        pd.concat(points),
        counts,
        attributes=people.iloc[counts.index],
        weight=np.concatenate(weights),
        links=np.concatenate(links),
        directed=True,
        frame=pd.Series(frame, name="topic"),
        is_layout=True,
        notes=notes,
    )


def _busiest(busy: Floats, most: int) -> NDArray[np.intp]:
    return np.argsort(-busy, kind="stable")[: np.clip(np.sum(busy >= _LEAST_TRAFFIC), 2, most)]


def _lay_out(positions: Floats) -> tuple[Floats, Floats, Floats]:
    """Places in a plane, and about each the spread along both axes and their correlation."""
    xy, squares = lay_out_distances(positions)
    spread = np.sqrt(squares.diagonal(axis1=1, axis2=2)).clip(1e-12)
    return xy, spread, squares[:, 0, 1] / spread.prod(axis=1)


def _draw_map(
    ax: Axes, names: pd.Index, positions: Floats, traffic: Floats, marks: Marks, prob: float
) -> tuple[Floats, Floats, dict[int, str]]:
    """Returns the places, sizes and names of the people drawn."""
    between = np.triu(traffic + traffic.T, 1)
    busy = between.sum(axis=0) + between.sum(axis=1)
    people = _busiest(busy, _MOST_PEOPLE)
    xy, spread, corr = _lay_out(positions[:, people])
    reach = np.sqrt(-2 * np.log1p(-prob)) * spread
    look.style_axes(ax, spines=("left", "bottom", "right", "top"))
    ax.set(xticks=[], yticks=[])
    frame(ax, xy, reach / 4, least_sides=(1, 1))
    few = slice(_RINGED)
    if len(positions) > 1:
        draw_ellipses(ax, xy[few], reach[few], corr[few], marks.colors[people[few]])

    mail = between[np.ix_(people, people)]
    ends = np.argwhere(mail >= _LEAST_TRAFFIC)
    ends = ends[np.argsort(-mail[*ends.T], kind="stable")[:_MOST_LINES]]
    widths = 0.3 + 2 * np.sqrt(mail[*ends.T] / max(mail.max(), 1))
    ax.add_collection(LineCollection(list(xy[ends]), colors=look.MUTED, linewidths=widths, alpha=0.4), autolim=False)
    areas = 10 + 70 * np.sqrt(busy[people] / max(busy.max(), 1))
    replace(marks, colors=marks.colors[people], shapes=marks.shapes[people], areas=areas).draw(ax, xy, rasterized=False)
    return xy, areas, {row: look.shorten(name, 14) for row, name in enumerate(names[people[:_NAMED]])}
