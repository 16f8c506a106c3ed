"""The parts of a map of paths among features, which the still figure and the animation share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.markers import MarkerStyle
from matplotlib.patches import Circle
from matplotlib.text import Annotation
from matplotlib.transforms import Affine2D
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats
from bayesembed.plots import look, timelines
from bayesembed.plots.embedding import Ints, draw_ellipses, frame
from bayesembed.plots.labels import place_labels
from bayesembed.plots.marks import community_colors

MAX_NAMED = 40
_BOLD_PATHS = 14  # As many as there are colours.
_ALWAYS_NAMED = 20
_MAX_MARKED_STEPS = 30
_ARROWHEAD = [(1, 0), (-0.8, 0.75), (-0.4, 0), (-0.8, -0.75), (1, 0)]
_END_AREA = 80
_OUTERMOST = 1.7  # times the radius that holds the paths
_RASTERISE_ABOVE = 2_000


@dataclass(frozen=True)
class Paths:
    """Arrays by entity and step. Positions are NaN before an entity's first counts and after its last."""

    ids: pd.Index
    times: pd.Index
    xy: Floats
    sd: Floats
    corr: Floats
    active: NDArray[np.bool_]
    colors: Floats

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """Read a table indexed by entity and time, leaving out the entities that are never active."""
        ids, times, values = timelines.by_time(table, ["mean_0", "mean_1", "sd_0", "sd_1", "corr", "active"])
        active = (values[..., 5] == 1) & np.isfinite(values[..., 0])
        if not active.any():
            raise ValueError("There are no paths to plot: no row is active.")
        values[(active.cumsum(axis=1) == 0) | (active[:, ::-1].cumsum(axis=1)[:, ::-1] == 0)] = np.nan
        kept = active.any(axis=1)
        values, colors = values[kept], community_colors(np.arange(kept.sum()))
        return cls(ids[kept], times, values[..., :2], values[..., 2:4], values[..., 4], active[kept], colors)

    def part(self, rows: slice | Ints, steps: slice = slice(None)) -> Self:
        arrays = {name: getattr(self, name)[rows, steps] for name in ("xy", "sd", "corr", "active")}
        return replace(self, ids=self.ids[rows], times=self.times[steps], colors=self.colors[rows], **arrays)

    @property
    def steps(self) -> list[Ints]:
        """The steps at which each entity has a position."""
        return [np.flatnonzero(np.isfinite(xy[:, 0])) for xy in self.xy]

    @property
    def ends(self) -> Floats:
        return np.reshape([xy[steps[-1]] for xy, steps in zip(self.xy, self.steps, strict=True)], (-1, 2))

    def reach(self, prob: float) -> Floats:
        """How far along each axis the ellipses that hold `prob` extend."""
        return np.sqrt(-2 * np.log1p(-prob)) * np.nan_to_num(self.sd)


def draw_in(ax: Axes, paths: Paths, features: Floats, prob: float) -> tuple[Floats, list[str]]:
    """Where the features would dwarf the paths, give places for the outer ones that are nearer, and a note."""
    offsets = features - (middle := np.nanmean(features.reshape(-1, 2), axis=0) if features.size else np.zeros(2))
    radii = np.linalg.norm(offsets, axis=-1, keepdims=True)
    inner = np.nanmax(np.linalg.norm(paths.xy - middle, axis=-1) + paths.reach(prob).max(axis=-1), initial=0)
    if not 0 < inner < np.nanmax(radii, initial=0) / 2:
        return features, []
    ax.add_patch(Circle((middle[0], middle[1]), inner, fill=False, color=look.GREY, linestyle="--", linewidth=0.7))
    drawn = np.interp(radii, [0, inner, np.nanmax(radii)], [0, inner, _OUTERMOST * inner])
    note = "Features beyond the dashed circle lie further out than they are drawn."
    return middle + offsets * drawn / (radii + 1e-300), [note]


def frame_map(ax: Axes, paths: Paths, features: Floats, prob: float, has_more_dimensions: bool) -> list[str]:
    """Frame the paths and the features, and give the notes that every map carries."""
    placed = np.isfinite(paths.xy[..., 0])
    xy, reach = paths.xy[placed], paths.reach(prob)[placed]
    if len(features := features[np.isfinite(features).all(axis=1)]):
        # A few stray features would squeeze everything else.
        low, high = np.quantile(features, [0.01, 0.99], axis=0, method="nearest")
        margin = 0.2 * (high - low).max()
        corners = np.clip([features.min(axis=0), features.max(axis=0)], low - margin, high + margin)
        xy, reach = np.vstack([xy, corners]), np.vstack([reach, np.zeros((2, 2))])
    look.style_axes(ax)
    frame(ax, xy, reach)

    notes = ["Only distances have meaning, not the axes' directions or origin."]
    if has_more_dimensions:
        notes.append("These are the first two dimensions: points that look close may be apart in the others.")
    if not _inside(ax, features).all():
        notes.append("The most outlying features are beyond the frame.")
    if not reach.any():
        notes.append("This is a point estimate, with no measure of uncertainty.")
    return notes


def draw_features(ax: Axes, xy: Floats) -> None:
    area = np.clip(130 / np.sqrt(max(len(xy), 1)), 1.5, 28)
    style: dict[str, Any] = {
        "alpha": 0.9 if len(xy) < 100 else 0.6,
        "linewidths": 0,
        "rasterized": len(xy) > _RASTERISE_ABOVE,
    }
    ax.scatter(xy[:, 0], xy[:, 1], s=area, color=look.GREY, zorder=0.5, **style)


def draw_regions(ax: Axes, paths: Paths, chosen: NDArray[np.bool_], prob: float) -> int:
    """Draw the ellipses of the chosen entities and steps, and return how many there are."""
    reach = paths.reach(prob)
    at = np.nonzero(chosen & reach.any(axis=2))
    if len(at[0]):
        draw_ellipses(ax, paths.xy[at], reach[at], np.nan_to_num(paths.corr[at]), paths.colors[at[0]])
    return len(at[0])


def draw_paths(ax: Axes, paths: Paths) -> None:
    """Draw lines that widen from a ring to an arrowhead, with a dot at each step that had counts."""
    for row, (steps, color) in enumerate(zip(paths.steps, paths.colors, strict=True)):
        xy, weight = paths.xy[row, steps], 1 if row < _BOLD_PATHS else 0.6
        style: dict[str, Any] = {"color": color, "zorder": 3 - row / len(paths.ids), "markeredgewidth": 0.7 * weight}
        moved = np.flatnonzero((xy != xy[-1]).any(axis=1))
        if not len(moved):
            ax.plot(*xy[-1], "o", markersize=7 * weight, markeredgecolor="white", **style)
            continue
        widths = weight * np.linspace(0.7, 2.1, len(xy))[1:]
        segments = list(np.stack([xy[:-1], xy[1:]], axis=1))
        lines = LineCollection(segments, colors=[color], linewidths=widths, capstyle="round", zorder=style["zorder"])
        ax.add_collection(lines, autolim=False)
        if len(steps) <= _MAX_MARKED_STEPS and row < _BOLD_PATHS:
            ax.plot(*xy[paths.active[row, steps]][:-1].T, "o", markersize=2.4, **style)
        ax.plot(*xy[0], "o", markersize=4.5 * weight, markerfacecolor="white", **style)
        heading = Affine2D().rotate(np.angle((xy[-1] - xy[moved[-1]]) @ [1, 1j]))
        marker = MarkerStyle(_ARROWHEAD, transform=heading)
        ax.plot(*xy[-1], marker=marker, markersize=13 * weight, markeredgecolor="white", **style)


def draw_points(ax: Axes, paths: Paths) -> None:
    """Draw entities that have one step: boldly those that may be named, and the rest as a haze."""
    first, rest = np.split(paths.ends, [MAX_NAMED])
    ax.scatter(first[:, 0], first[:, 1], s=32, c=paths.colors[:MAX_NAMED], edgecolors="white", linewidths=0.6, zorder=3)
    area = np.clip(150 / np.sqrt(len(paths.ids)), 1.5, 14)
    ax.scatter(
        rest[:, 0],
        rest[:, 1],
        s=area,
        color=look.SKY,
        alpha=0.55,
        linewidths=0,
        zorder=0.8,
        rasterized=len(rest) > _RASTERISE_ABOVE,
    )


def name_entities(ax: Axes, paths: Paths) -> int:
    """Name the ends of paths, off the paths where there is a choice, and return how many found room."""
    ends, force = paths.ends[:MAX_NAMED], len(paths.ids) <= _ALWAYS_NAMED
    # Among many paths there is hardly a place off them all.
    trails = _along(ax, list(paths.xy) if force else [])
    areas = np.repeat([_END_AREA, 1], [len(ends), len(trails)])
    names = {row: look.shorten(name, 24) for row, name in enumerate(paths.ids[:MAX_NAMED])}
    count = place_labels(ax, np.vstack([ends, trails]), areas, names, force=force)
    colors = {(name, *ends[row]): paths.colors[row] for row, name in names.items()}
    for label in _latest(ax, count):
        label.set_color(timelines.text_color(colors[label.get_text(), *label.xy]))
    return count


def name_quietly(ax: Axes, xy: Floats, names: list[str], lines: Floats, area: float = 12) -> list[Annotation]:
    """Add grey names where they cover no line and no earlier name, and return those that found room."""
    boxes = [label.get_window_extent().transformed(ax.transData.inverted()) for label in ax.texts]
    written = _along(ax, [np.array([[box.x0, y], [box.x1, y]]) for box in boxes for y in box.intervaly])
    taken = np.vstack([written, _along(ax, list(lines))])
    rows = np.flatnonzero(_inside(ax, xy))
    count = place_labels(
        ax,
        np.vstack([xy[rows], taken]),
        np.repeat([area, 4], [len(rows), len(taken)]),
        {at: names[row] for at, row in enumerate(rows)},
        force=False,
        keep_clear=range(len(rows), len(rows) + len(taken)),
    )
    return subdue(ax, count)


def subdue(ax: Axes, count: int) -> list[Annotation]:
    """Set the latest names in small grey italics, and return them."""
    labels = _latest(ax, count)
    for label in labels:
        label.set(color=look.MUTED, fontsize=look.SMALL - 1, fontstyle="italic", zorder=3.5)
    return labels


def name_features(ax: Axes, xy: Floats, ids: pd.Index, paths: Paths, limit: int) -> int:
    """Name those of the first `limit` features that have room, and darken their dots."""
    names = [look.shorten(name, 24) for name in ids[:limit]]
    named = np.reshape([label.xy for label in name_quietly(ax, xy[:limit], names, paths.xy[:MAX_NAMED])], (-1, 2))
    ax.scatter(named[:, 0], named[:, 1], s=7, color=look.MUTED, linewidths=0, zorder=1.5)
    return len(named)


def _latest(ax: Axes, count: int) -> list[Annotation]:
    return [text for text in ax.texts[len(ax.texts) - count :] if isinstance(text, Annotation)]


def _inside(ax: Axes, xy: Floats) -> NDArray[np.bool_]:
    return np.logical_and.reduce((xy >= ax.viewLim.min) & (xy <= ax.viewLim.max), axis=1)


def _along(ax: Axes, lines: list[Floats]) -> Floats:
    """Cover lines with points too close together for a name to slip between."""
    points = [np.empty((0, 2))]
    for line in lines:
        line = line[np.isfinite(line).all(axis=1)]
        travelled = np.linalg.norm(np.diff(line, axis=0, prepend=line[:1]) / ax.viewLim.size, axis=1).cumsum()
        stops = np.linspace(0, travelled[-1], min(int(70 * travelled[-1]) + 2, 400))
        points.append(np.column_stack([np.interp(stops, travelled, values) for values in line.T]))
    return np.vstack(points)
