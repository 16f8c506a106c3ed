"""The embedding: where each point lies, and how sure that is."""

from statistics import NormalDist

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats
from bayesembed.plots import look
from bayesembed.plots.labels import place_labels
from bayesembed.plots.marks import Marks, sample

Ints = NDArray[np.integer]

MAX_REGIONS = 300
SAMPLED_REGIONS = 80  # Once some must go, a few that can be followed say more than hundreds.
HUB_REGIONS = 10
_MAX_DEPTH = 8  # Ellipses that cover the map more often than this cannot be traced to their points.
MAX_LINKS = 8_000
MAX_LABELS = 150
_MAX_LEADERS = 40  # Among more names, lines to them would be one more tangle.
_RASTERISE_ABOVE = 2_000
_MAX_NAMED_ROWS = 80
_ROW_HEIGHT = 9  # In points: the least that a row's name needs.


def plot_embedding(
    points: pd.DataFrame,
    *,
    links: Ints | None = None,
    color: pd.Series | None = None,
    size: pd.Series | None = None,
    labels: pd.Series | None = None,
    n_sources: int = 0,
    inner: bool = False,
    prob: float = 0.9,
    ax: Axes | None = None,
) -> Figure:
    """Draw points with regions that hold `prob` of a Gaussian with their moments.

    `points` is indexed by id, with `mean_0` and `sd_0` and, for a map, `mean_1`, `sd_1` and `corr`. One-dimensional
    points are drawn as sorted intervals. `links` holds pairs of row positions. `color`, `size` and `labels` follow
    the rows of `points`; a missing label leaves its point unnamed, and with no `labels` the best-connected points
    are named while there is room. In a bipartite network, the rows after the first `n_sources` are squares. With
    `inner`, inner products have meaning in place of distances, so the origin is marked. Whatever is thinned to keep a
    large picture readable is noted beneath it.
    """
    level = look.percent(prob)
    if points.empty:
        raise ValueError("There are no points to plot.")
    for name, values in {"color": color, "size": size, "labels": labels}.items():
        if values is not None and len(values) != len(points):
            raise ValueError(f"{name} has {len(values)} values, but there are {len(points)} points.")
    links = np.asarray([] if links is None else links, dtype=int).reshape(-1, 2)
    marks = Marks.of(len(points), color, size, n_sources)
    names = choose_names(points.index, labels, _best_connected(links, len(points)))
    is_map, has_regions = "mean_1" in points, points["sd_0"].notna().any()

    if ax is None:
        width = 7 if color is None and size is None else 8.2
        height = 6.4 if is_map else 5 if len(points) > _MAX_NAMED_ROWS else max(3, 1 + 0.15 * len(points))
        description = f"Positions of {len(points):,} points, with {level if has_regions else 'no'} uncertainty regions"
        ax = look.new_figure(width, height, description, "compressed" if is_map else "constrained").add_subplot()
    xy, notes = _draw_map(ax, points, links, marks, prob) if is_map else _draw_intervals(ax, points, marks, prob)
    if inner:
        notes[0] = "Only inner products have meaning: ties are likely between points far out in the same direction."
        for draw_axis in (ax.axvline, ax.axhline) if is_map else (ax.axvline,):
            draw_axis(0, color=look.GREY, linewidth=0.8, zorder=0)
    marks.draw(ax, xy, rasterized=len(points) > _RASTERISE_ABOVE)
    marks.draw_keys(ax)

    if n_sources:
        notes.append("Circles are sources and squares are targets.")
    if not has_regions:
        notes.append("This is a point estimate, with no measure of uncertainty.")
    crowded = labels is not None and labels.count() > MAX_LABELS
    if crowded:
        notes.append("Only the labels that fit are shown.")
    look.write_notes(ax, notes)
    if not is_map and ax.bbox.height * 72 / ax.figure.dpi >= _ROW_HEIGHT * len(points):
        ax.set_yticks(xy[list(names), 1], list(names.values()), **look.text_style(look.SMALL))
    else:
        force = labels is not None and not crowded
        place_labels(ax, xy, marks.areas, names, force=force, leaders=len(names) <= _MAX_LEADERS)
    return look.figure_of(ax)


def choose_names(ids: pd.Index, labels: pd.Series | None, rows: Ints, limit: int = MAX_LABELS) -> dict[int, str]:
    """Return the texts to write by row position, for the first of `rows` that have one."""
    if labels is not None:
        rows = rows[labels.notna().to_numpy()[rows]]
    texts = ids if labels is None else labels.array
    return {row: look.shorten(texts[row], 24) for row in rows[:limit]}


def _best_connected(links: Ints, n_points: int) -> Ints:
    return np.argsort(-np.bincount(links.ravel(), minlength=n_points), kind="stable")


def _draw_map(ax: Axes, points: pd.DataFrame, links: Ints, marks: Marks, prob: float) -> tuple[Floats, list[str]]:
    xy, sd = points[["mean_0", "mean_1"]].to_numpy(dtype=float), points[["sd_0", "sd_1"]].to_numpy(dtype=float)
    reach = np.sqrt(-2 * np.log1p(-prob)) * np.nan_to_num(sd)
    uncertain = np.flatnonzero(reach.any(axis=1))
    look.style_axes(ax)
    frame(ax, xy, reach)

    notes = ["Only distances have meaning, not the axes' directions or origin."]
    if "mean_2" in points:
        notes.append("These are the first two dimensions: points that look close may be apart in the others.")
    if len(uncertain):
        rows = uncertain if len(uncertain) <= MAX_REGIONS else sample(uncertain, SAMPLED_REGIONS)
        some = "" if len(rows) == len(uncertain) else f", for a random {len(rows):,} of {len(points):,} points"
        corr = np.nan_to_num(points["corr"].to_numpy(dtype=float))
        shares = _shares_of_map(ax, reach.prod(axis=1) * np.sqrt((1 - corr**2).clip(0)))
        if len(links) and len(rows) > HUB_REGIONS and shares[rows].clip(max=1).sum() > _MAX_DEPTH:
            ranked = _best_connected(links, len(points))
            rows = ranked[np.isin(ranked, uncertain)][:HUB_REGIONS]
            some = f", for the {len(rows)} best-connected of {len(points):,} points.\n"
            some += f"The median region is {np.median(shares[uncertain]):.0%} of this picture's area"
        draw_ellipses(ax, xy[rows], reach[rows], corr[rows], marks.colors[rows])
        notes.append(f"Ellipses are {look.percent(prob)} uncertainty regions{some}.")
    if len(links):
        shown = sample(links, MAX_LINKS)
        alpha = float(np.clip(6 / np.sqrt(len(shown)), 0.06, 0.5))
        lines = LineCollection(list(xy[shown]), colors=look.MUTED, linewidths=0.3 + alpha, alpha=alpha, zorder=2)
        ax.add_collection(lines, autolim=False).set_rasterized(len(shown) > _RASTERISE_ABOVE)
        if len(shown) < len(links):
            notes.append(f"Lines are a random {len(shown):,} of {len(links):,} links.")
    return xy, notes


def frame(ax: Axes, xy: Floats, reach: Floats, least_sides: tuple[float, float] = (0.9, 0.75)) -> None:
    """Frame all points and typical ellipses. Among many, the widest may run off rather than squeeze the rest."""
    if len(xy) > 20:
        reach = np.minimum(reach, np.median(reach, axis=0))
    low, high = np.nanmin(xy - reach, axis=0), np.nanmax(xy + reach, axis=0)
    longest = (high - low).max() or 1
    half = np.maximum(high - low, np.array(least_sides) * longest) / 2 + 0.04 * longest
    xlim, ylim = np.column_stack([(low + high) / 2 - half, (low + high) / 2 + half])
    ax.set(xlim=xlim, ylim=ylim, aspect="equal")


def _shares_of_map(ax: Axes, radius_products: Floats) -> Floats:
    return np.pi * radius_products / (ax.viewLim.width * ax.viewLim.height)


def draw_ellipses(ax: Axes, xy: Floats, reach: Floats, corr: Floats, colors: Floats) -> None:
    shape = reach[:, :, None] * reach[:, None, :] * np.where(np.eye(2), 1, corr[:, None, None])
    squared_radii, directions = np.linalg.eigh(shape)
    minor, major = np.sqrt(squared_radii.clip(0)).T
    angles = np.degrees(np.arctan2(directions[:, 1, 1], directions[:, 0, 1]))

    # The deeper the ellipses pile up, the paler each is. Wide ones are paler still, as their mass is spread thin.
    depth = _shares_of_map(ax, major * minor).sum()
    radius = np.hypot(major, minor)
    strength = np.clip(np.median(radius) / radius, 0.5, 2) / (1 + 2 * depth)
    faces, edges = colors.copy(), colors.copy()
    edges[:, 3] = np.clip(1.8 * strength, 0.18, 0.6)
    faces[:, 3] = np.minimum(0.35 * strength, 0.15)
    faces[faces[:, 3] < 0.02, 3] = 0  # Fainter fills round to the wrong hue in an 8-bit image.
    ellipses = EllipseCollection(
        2 * major,
        2 * minor,
        angles,
        units="xy",
        offsets=xy,
        offset_transform=ax.transData,
        facecolors=faces,
        edgecolors=edges,
        linewidths=0.6,
        zorder=1,
    )
    ax.add_collection(ellipses, autolim=False)


def _draw_intervals(ax: Axes, points: pd.DataFrame, marks: Marks, prob: float) -> tuple[Floats, list[str]]:
    mean = points["mean_0"].to_numpy(dtype=float)
    reach = NormalDist().inv_cdf((1 + prob) / 2) * points["sd_0"].to_numpy(dtype=float)
    height = np.argsort(np.argsort(mean, kind="stable"))
    look.style_axes(ax, spines=("bottom",))
    ax.set(yticks=[], ylim=np.array([-1, 1]) * (0.2 + 0.52 * len(mean)) + (len(mean) - 1) / 2)
    ax.tick_params(axis="y", length=0)

    notes = ["Position, with points in order. Only distances along this axis have meaning."]
    uncertain = np.flatnonzero(reach > 0)
    if len(uncertain):
        rows = sample(uncertain, MAX_REGIONS)
        left, right, width = (mean - reach)[rows], (mean + reach)[rows], np.clip(100 / len(rows), 0.6, 2)
        ax.hlines(height[rows], left, right, colors=marks.colors[rows].tolist(), linewidths=width, alpha=0.5)
        some = "" if len(rows) == len(uncertain) else f", for a random {len(rows):,} of {len(points):,} points"
        notes.append(f"Bars are {look.percent(prob)} intervals{some}.")
    return np.column_stack([mean, height]), notes
