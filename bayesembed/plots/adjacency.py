"""The adjacency matrix, reordered so that communities are blocks."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from bayesembed.numerics.arrays import Floats
from bayesembed.plots import look
from bayesembed.plots.marks import community_colors
from bayesembed.plots.membership import Ints, Membership, draw_badge, write_wrapped_notes

MAX_CELLS = 250  # Along each side. More would be finer than a screen shows, and lone ties would vanish.
_STRIP, _STRIP_GAP = 17, 4  # In points, as are the next.
_LEAST_NAME, _LEAST_BLOCK = 5.5, 3
_STRIP_BARS, _STRIP_LEVELS = 1_000, 50
# Neither scale reaches white, which stands for no tie.
_SHADES = LinearSegmentedColormap.from_list("shades", ["#c3c7cc", look.INK])
_SIGNED_SHADES = LinearSegmentedColormap.from_list("signed", ["#a83c00", look.RED, "#d5d8dc", look.BLUE, "#004a75"])


@dataclass(frozen=True)
class _Side:
    """The matrix's rows or its columns. Node `order[i]` fills i to i + 1, and a node takes `pitch` points."""

    order: Ints
    pitch: float
    blocks: dict[int, tuple[int, int]]

    @classmethod
    def of(cls, members: Membership, rows: Ints, length: float) -> "_Side":
        sureness = members.probability[rows].round(2)  # Finer differences are noise, and would scramble the degrees.
        order = rows[np.lexsort((-members.degree[rows], -sureness, members.community[rows]))]
        communities, starts, sizes = np.unique(members.community[order], return_index=True, return_counts=True)
        blocks = dict(zip(communities, zip(starts, starts + sizes, strict=True), strict=True))
        return cls(order, length / len(rows), blocks)

    def __len__(self) -> int:
        return len(self.order)

    @property
    def step(self) -> int:
        """The nodes in a cell, which is at least a point wide."""
        return math.ceil(max(len(self) / MAX_CELLS, 1 / self.pitch))

    def cells(self, nodes: Ints) -> Ints:
        return np.argsort(self.order)[nodes - self.order.min()] // self.step

    def blocks_over(self, points: float) -> dict[int, tuple[int, int]]:
        return {
            key: (start, stop) for key, (start, stop) in self.blocks.items() if (stop - start) * self.pitch >= points
        }


def plot_adjacency(
    nodes: pd.DataFrame,
    links: Ints,
    *,
    directed: bool,
    n_sources: int = 0,
    weights: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the ties as a matrix in order of community, and within one the surest and then best-connected nodes first.

    `nodes` is indexed by id, with `community`, `probability`, `runner_up` (-1 for none) and `runner_up_probability`.
    `links` holds pairs of row positions, and `weights` a number of either sign for each. In a bipartite network the
    first `n_sources` nodes are the matrix's rows and the rest its columns. In a large one, a cell adds up many pairs.
    """
    members = Membership.of(nodes, links, n_sources)
    ties, values = _entries(members.links, weights, directed=directed, bipartite=n_sources > 0)
    everyone = np.arange(len(nodes))
    sources, targets = np.split(everyone, [n_sources]) if n_sources else (everyone, everyone)
    if ax is None:
        side = float(np.clip(3 + 0.12 * max(len(sources), len(targets)), 4.5, 7.4))
        description = f"Adjacency matrix of {members.describe()}, ordered by community"
        ax = look.new_figure(max(side, 6), side + 0.4, description, "compressed").add_subplot()
    height, width = _size(ax, len(sources) / len(targets))
    rows, columns = _Side.of(members, sources, height), _Side.of(members, targets, width)

    look.style_axes(ax, spines=())
    image, totals = _draw_cells(ax, rows, columns, ties, values)
    _draw_blocks(ax, rows, columns)
    _draw_margins(ax, rows, columns, members, nodes.index)
    binned = rows.step * columns.step > 1
    if (totals != 1).any():
        _draw_scale(ax, image, totals, "ties" if weights is None else "total weight" if binned else "weight")

    notes = [
        "Bars show the probabilities of community, runner-up and the rest (grey)."
        if members.has_probabilities
        else "Bars mark the communities of a single estimate, which has no probabilities."
    ]
    if directed or n_sources:
        notes.append("Rows are sources and columns are targets.")
    if binned:
        notes.append(f"A cell adds up {rows.step:,} by {columns.step:,} nodes, and is white if they have no tie.")
    write_wrapped_notes(ax, notes)
    return look.figure_of(ax)


def _entries(links: Ints, weights: ArrayLike | None, *, directed: bool, bipartite: bool) -> tuple[Ints, Floats]:
    """Return the row node, column node and value of each entry of the matrix."""
    values = np.ones(len(links)) if weights is None else np.asarray(weights, dtype=float)
    if values.shape != (len(links),) or not np.isfinite(values).all():
        raise ValueError(f"weights needs one finite number for each of the {len(links):,} links.")
    if bipartite:
        return np.sort(links, axis=1), values
    if directed:
        return links, values
    mirrored = links[:, 0] != links[:, 1]
    return np.concatenate([links, links[mirrored, ::-1]]), np.append(values, values[mirrored])


def _size(ax: Axes, shape: float) -> tuple[float, float]:
    """Return the matrix's height and width in points. Cells are square unless that would leave a sliver."""
    shape = np.clip(shape, 0.4, 2)
    room = (np.array(ax.bbox.size) * 72 / ax.figure.dpi - _STRIP).clip(_STRIP)
    width = min(room[0], room[1] / shape)
    return shape * width, width


def _draw_cells(ax: Axes, rows: _Side, columns: _Side, ties: Ints, values: Floats) -> tuple[AxesImage, Floats]:
    """Return the image, and the totals of the cells that hold a tie."""
    shape = math.ceil(len(rows) / rows.step), math.ceil(len(columns) / columns.step)
    cells = np.ravel_multi_index((rows.cells(ties[:, 0]), columns.cells(ties[:, 1])), shape)
    counts, totals = (np.bincount(cells, each, math.prod(shape)).reshape(shape) for each in (None, values))
    filled = totals[counts > 0].astype(float)
    shades, norm = _shading(filled, crowded=bool(np.median(counts) > 1))
    extent = (0, shape[1] * columns.step, shape[0] * rows.step, 0)
    shown = np.ma.masked_where(counts == 0, totals)
    return ax.imshow(shown, shades, norm, extent=extent, origin="upper", interpolation="nearest"), filled


def _shading(totals: Floats, *, crowded: bool) -> tuple[LinearSegmentedColormap, Normalize]:
    """A few extreme cells run off the scale rather than leave all the others pale, or a crowded background dark."""
    if not totals.any():
        return _SHADES, Normalize(0, 1)
    low, high = totals.min(), np.quantile(np.abs(totals[totals != 0]), 0.99, method="higher")
    if low < 0:
        return _SIGNED_SHADES, Normalize(-high, high)
    if crowded:
        low, high = np.median(totals), totals.max()
    return _SHADES, LogNorm(low, high) if 0 < 30 * low < high else Normalize(low if low < high else 0, high)


def _draw_scale(ax: Axes, image: AxesImage, totals: Floats, title: str) -> None:
    low, high = image.get_clim()
    extend = ["neither", "min", "max", "both"][int(totals.min() < low) + 2 * int(totals.max() > high)]
    bar = ax.figure.colorbar(
        image, ax=ax, extend=extend, shrink=0.4, aspect=18, pad=0.03, fraction=0.04, anchor=(0, 0.5)
    )
    look.style_axes(bar.ax, spines=())
    if isinstance(image.norm, LogNorm):
        bar.locator = LogLocator(subs=(1, 3) if high < 1e3 * low else (1,))
    else:
        bar.locator = MaxNLocator(5, steps=[1, 2, 5, 10], integer=bool((totals % 1 == 0).all()))
    bar.ax.yaxis.set_major_formatter("{x:,g}")
    bar.ax.yaxis.set_minor_locator(NullLocator())
    bar.set_label(title, **look.text_style(look.SMALL))


def _draw_blocks(ax: Axes, rows: _Side, columns: _Side) -> None:
    """Rule off the communities that are wide enough to see, and outline each one's ties to itself."""
    across, down = rows.blocks_over(_LEAST_BLOCK), columns.blocks_over(_LEAST_BLOCK)
    ax.hlines(
        np.unique([0, len(rows), *np.ravel([*across.values()])]), 0, len(columns), look.GREY, lw=0.5, clip_on=False
    )
    ax.vlines(np.unique([0, len(columns), *np.ravel([*down.values()])]), 0, len(rows), look.GREY, lw=0.5, clip_on=False)
    for community in sorted(across.keys() & down.keys()):
        (top, bottom), (left, right) = across[community], down[community]
        color = community_colors(np.array(community))
        box = Rectangle((left, top), right - left, bottom - top, fill=False, color=color, lw=1.2, zorder=3)
        ax.add_patch(box).set_clip_on(False)


def _draw_margins(ax: Axes, rows: _Side, columns: _Side, members: Membership, ids: pd.Index) -> None:
    """Strips and badges go to the left and above, and names to the right and below."""
    left, top = -(_STRIP + _STRIP_GAP) / columns.pitch, -(_STRIP + _STRIP_GAP) / rows.pitch
    inner = _STRIP_GAP / (_STRIP + _STRIP_GAP)
    beside = _strip(members, rows.order).swapaxes(0, 1)
    ax.imshow(beside, extent=(left * inner, left, len(rows), 0), origin="upper", interpolation="nearest")
    above = _strip(members, columns.order)
    ax.imshow(above, extent=(0, len(columns), top, top * inner), origin="upper", interpolation="nearest")
    ax.set(xlim=(left, len(columns)), ylim=(len(rows), top), aspect=rows.pitch / columns.pitch)
    for community, middle in _badge_places(rows):
        draw_badge(ax, community, (left, middle), (-11, 0))
    for community, middle in _badge_places(columns):
        draw_badge(ax, community, (middle, top), (0, 9))

    ax.tick_params(length=0, left=False, labelleft=False, labelright=True, top=False, labeltop=False)
    for axis, side, angle in [(ax.yaxis, rows, 0), (ax.xaxis, columns, 90)]:
        named = side.order if side.pitch >= _LEAST_NAME else side.order[:0]
        names = [look.shorten(name, 18) for name in ids[named]]
        style = look.text_style(min(look.SMALL, max(side.pitch - 1, _LEAST_NAME)))
        upright = all(len(name) * 0.7 * style["fontsize"] < side.pitch for name in names)
        axis.set_ticks(np.arange(len(named)) + 0.5, names, rotation=0 if upright else angle, **style)


def _strip(members: Membership, order: Ints) -> Floats:
    """An image of stacked bars, by level and node. Nodes are sorted, so evenly spaced ones stand for the rest."""
    count = min(len(order), _STRIP_BARS)
    bounds, colors = members.parts(order[((np.arange(count) + 0.5) * len(order) / count).astype(int)])
    levels = (np.arange(_STRIP_LEVELS) + 0.5) / _STRIP_LEVELS
    part = (levels[:, None, None] > bounds[:, 1:3]).sum(axis=2)
    return colors[np.arange(count), part]


def _badge_places(side: _Side) -> list[tuple[int, float]]:
    """The middle of each community whose badge clears the one before."""
    places: list[tuple[int, float]] = []
    for community, (start, stop) in side.blocks.items():
        middle, room = (start + stop) / 2, 7 + 6 * len(str(community))
        if not places or (middle - places[-1][1]) * side.pitch >= room:
            places.append((community, middle))
    return places
