"""The network by community, with its doubtful nodes in plain view."""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PathCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform
from numpy.typing import NDArray
from scipy.spatial import KDTree

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.community_layout import Layout, lay_out_communities
from bayesembed.plots import look
from bayesembed.plots.embedding import MAX_LABELS, MAX_LINKS, choose_names, frame
from bayesembed.plots.labels import place_labels
from bayesembed.plots.marks import community_colors, sample
from bayesembed.plots.membership import Ints, Membership, draw_badge, write_wrapped_notes

DOUBTFUL_BELOW = 0.9
MAX_PIES = 400
SAMPLED_PIES = 80
MAX_BADGES = 40
_ALL_NAMED_UP_TO = 80
_FEW_NAMES = 20
_FEW_ISOLATES = 10
_RASTERISE_ABOVE = 2_000
_PIE_SHARE = 0.02  # Of the picture's width: the room that the smallest pie needs.
_BADGE_WIDTH = 14  # In points.


def plot_communities(
    nodes: pd.DataFrame, links: Ints, *, n_sources: int = 0, labels: pd.Series | None = None, ax: Axes | None = None
) -> Figure:
    """Draw each community as a disc of its sure nodes, and each doubtful node as a pie on the way to its runner-up.

    `nodes` is indexed by id, with `community`, `probability`, `runner_up` (-1 for none) and `runner_up_probability`.
    `links` holds pairs of row positions. In a bipartite network the first `n_sources` rows are of one kind and the
    rest of the other. `labels` follows the rows of `nodes`; a missing label leaves its node unnamed, and with no
    `labels` the doubtful nodes and then the best-connected are named while there is room. Whatever is thinned to
    keep a large picture readable is noted beneath it.
    """
    members = Membership.of(nodes, links, n_sources)
    if labels is not None and len(labels) != len(nodes):
        raise ValueError(f"labels has {len(labels)} values, but there are {len(nodes)} nodes.")
    rows, adrift = _in_doubt(members)
    pies = rows if len(rows) <= MAX_PIES else np.sort(sample(rows, SAMPLED_PIES))
    layout = _lay_out(members, rows, adrift)
    is_square = np.arange(len(nodes)) >= (n_sources or len(nodes))

    if ax is None:
        description = f"A network of {members.describe()}"
        description += f", with {len(rows) + adrift.sum():,} in doubt" if members.has_probabilities else ""
        side = float(np.clip(5 + len(nodes) / 20, 6, 7))
        ax = look.new_figure(side, side, description, "compressed").add_subplot()
    unit = _frame(ax, layout)
    dot = float(np.clip(1.05 * unit, 0.7, 9))
    pie = float(np.clip(1.5 * unit, 7, 15))
    areas = np.full(len(nodes), dot**2)
    areas[pies] = pie**2

    _draw_discs(ax, layout)
    link_notes = _draw_links(ax, layout.xy, members)
    colors = np.where(adrift[:, None], to_rgba(look.GREY), community_colors(members.community))
    colors[rows] = (colors[rows] + 1) / 2  # Paler, for the doubtful nodes that get no pie.
    _draw_dots(ax, layout.xy, colors, np.setdiff1d(np.arange(len(nodes)), pies), is_square, dot)
    _draw_pies(ax, layout.xy, members, pies, is_square, pie)
    badges = _draw_badges(ax, layout, unit)

    notes = _reading_notes(members, len(rows), len(pies), int(adrift.sum()))
    if n_sources:
        notes.append("Circles are sources and squares are targets.")
    notes += link_notes
    crowded = labels is not None and labels.count() > MAX_LABELS
    if crowded:
        notes.append("Only the labels that fit are shown.")
    write_wrapped_notes(ax, notes)
    xy, areas = np.concatenate([layout.xy, badges]), np.append(areas, np.full(len(badges), _BADGE_WIDTH**2))
    names, keep_clear = _names(nodes.index, members, pies, labels), [*pies, *range(len(nodes), len(xy))]
    place_labels(ax, xy, areas, names, force=labels is not None and not crowded, keep_clear=keep_clear)
    return look.figure_of(ax)


def place_nodes(nodes: pd.DataFrame, links: Ints) -> pd.DataFrame:
    """Where `plot_communities` draws each node, as `mean_0` and `mean_1`."""
    members = Membership.of(nodes, links, 0)
    return pd.DataFrame(_lay_out(members, *_in_doubt(members)).xy, nodes.index, ["mean_0", "mean_1"])


def _in_doubt(members: Membership) -> tuple[Ints, NDArray[np.bool_]]:
    """The rows of the nodes that are torn between two sides, and which nodes are adrift."""
    doubtful = members.probability < DOUBTFUL_BELOW
    # Isolates are in doubt for want of any tie, and many of them would bury the others.
    adrift = doubtful & (members.degree == 0)
    adrift &= adrift.sum() > _FEW_ISOLATES
    return np.flatnonzero(doubtful & ~adrift), adrift


def _lay_out(members: Membership, torn: Ints, adrift: NDArray[np.bool_]) -> Layout:
    """Nodes that are adrift are set apart, as if in a community that has no disc."""
    first, second = members.probability[torn], members.runner_up_probability[torn]
    lean = np.zeros(len(adrift))
    lean[torn] = (2 * second / (first + second).clip(1e-9)).clip(0.01, 1)
    count = members.community.max() + 1
    groups = np.where(adrift, count, members.community)
    runner_up = np.where(members.runner_up < count, members.runner_up, -1)
    xy, centres, radii = lay_out_communities(
        members.links, groups, runner_up, lean, _PIE_SHARE * (len(torn) <= MAX_PIES)
    )
    return Layout(xy, centres[:count], radii[:count])


def _reading_notes(members: Membership, n_doubtful: int, n_pies: int, n_adrift: int) -> list[str]:
    notes = ["Each numbered disc is a community. Distances have no exact meaning."]
    level = look.percent(DOUBTFUL_BELOW)
    if not members.has_probabilities:
        notes.append("This is a single estimate: it does not say which nodes are in doubt.")
    elif not n_doubtful + n_adrift:
        notes.append(f"Every node is at least {level} sure of its community.")
    if n_doubtful:
        notes.append(f"Nodes under {level} sure lie outside their disc, towards their runner-up.")
        notes.append("Pies show the probabilities of community, runner-up and the rest (grey).")
    if n_pies < n_doubtful:
        notes.append(f"Pies mark a random {n_pies:,} of those {n_doubtful:,} nodes; the others are pale.")
    if n_adrift:
        notes.append(f"Grey dots are {n_adrift:,} nodes with no ties, which leaves them under {level} sure.")
    return notes


def _names(ids: pd.Index, members: Membership, pies: Ints, labels: pd.Series | None) -> dict[int, str]:
    """Return the texts to write by row position: the least sure pies, then the best-connected nodes."""
    sureness = np.ones(len(ids))
    sureness[pies] = members.probability[pies]
    limit = _FEW_NAMES if labels is None and len(ids) > _ALL_NAMED_UP_TO else MAX_LABELS
    return choose_names(ids, labels, np.lexsort((-members.degree, sureness)), limit)


def _frame(ax: Axes, layout: Layout) -> float:
    """Frame the nodes and discs, and return the layout's unit in points."""
    look.style_axes(ax, spines=())
    ax.set(xticks=[], yticks=[])
    reach = layout.radii[:, None]
    corners = np.concatenate([layout.xy, layout.centres - reach, layout.centres + reach])
    frame(ax, corners, np.ones_like(corners), least_sides=(1, 0.3))
    ax.apply_aspect()
    return ax.bbox.width * 72 / ax.figure.dpi / ax.viewLim.width


def _draw_discs(ax: Axes, layout: Layout) -> None:
    filled = np.flatnonzero(layout.radii)
    widths = 2 * layout.radii[filled] + 1
    discs = EllipseCollection(
        widths,
        widths,
        0,
        units="xy",
        offsets=layout.centres[filled],
        offset_transform=ax.transData,
        facecolors=community_colors(filled),
        alpha=0.1,
        zorder=1,
    )
    ax.add_collection(discs, autolim=False)


def _draw_links(ax: Axes, xy: Floats, members: Membership) -> list[str]:
    """Ties within a community take its colour. Return any note on thinning."""
    shown = sample(members.links, MAX_LINKS)
    first, second = members.community[shown].T
    within = first == second
    colors = np.where(within[:, None], community_colors(first), to_rgba(look.MUTED))
    colors[:, 3] = np.where(within, _opacity(len(shown)), _opacity(4 * np.sum(~within)))
    lines = LineCollection(list(xy[shown]), colors=colors, linewidths=0.3 + _opacity(len(shown)), zorder=2)
    ax.add_collection(lines, autolim=False).set_rasterized(len(shown) > _RASTERISE_ABOVE)
    thinned = len(shown) < len(members.links)
    return [f"Lines are a random {len(shown):,} of {len(members.links):,} links."] if thinned else []


def _opacity(n_lines: int) -> float:
    return float(np.clip(8 / np.sqrt(n_lines + 1), 0.05, 0.5))


def _draw_dots(ax: Axes, xy: Floats, colors: Floats, rows: Ints, is_square: NDArray[np.bool_], width: float) -> None:
    for shape, area, chosen in [("o", 1, rows[~is_square[rows]]), ("s", np.pi / 4, rows[is_square[rows]])]:
        ax.scatter(
            xy[chosen, 0],
            xy[chosen, 1],
            s=area * width**2,
            c=colors[chosen],
            marker=shape,
            edgecolors="white",
            linewidths=0.5 if width > 4 else 0,
            rasterized=len(rows) > _RASTERISE_ABOVE,
            zorder=3,
        )


def _draw_pies(
    ax: Axes, xy: Floats, members: Membership, rows: Ints, is_square: NDArray[np.bool_], width: float
) -> None:
    """One collection holds each pie's three slices and then its outline, so that pies overlap whole."""
    bounds, colors = members.parts(rows)
    paths = []
    for cuts, square in zip(bounds, is_square[rows], strict=True):
        paths += [Path([(0, 0), *_arc(start, stop, square), (0, 0)], closed=True) for start, stop in pairwise(cuts)]
        paths.append(Path(_arc(0, 1, square), closed=True))
    pies = PathCollection(
        paths,
        sizes=[width**2],
        offsets=np.repeat(xy[rows], 4, axis=0),
        offset_transform=ax.transData,
        transform=IdentityTransform(),
        facecolors=np.pad(colors, ((0, 0), (0, 1), (0, 0))).reshape(-1, 4),
        edgecolors=["none", "none", "none", look.INK],
        linewidths=width / 16,
        zorder=3.5,
    )
    ax.add_collection(pies, autolim=False)


def _arc(start: float, stop: float, square: bool) -> Floats:
    """Follow the rim of a mark one unit wide, between shares of a turn clockwise from the top."""
    steps = np.arange(1, 40) / 40  # These take in a square's corners.
    angles = 2 * np.pi * np.array([start, *steps[(start < steps) & (steps < stop)], stop])
    rim = np.column_stack([np.sin(angles), np.cos(angles)]) / 2
    return rim * np.sqrt(np.pi) / 4 / np.abs(rim).max(axis=1, keepdims=True) if square else rim


def _draw_badges(ax: Axes, layout: Layout, unit: float) -> Floats:
    """Number the first communities on their rims, where nodes leave room and otherwise at the top."""
    angles = np.radians(90 + 22.5 * np.array([0, *np.outer(range(1, 9), [1, -1]).ravel()]))
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    marks, size = KDTree(layout.xy), _BADGE_WIDTH / unit
    spots: list[Floats] = []
    communities = np.flatnonzero(layout.radii)
    if len(communities) > MAX_BADGES:
        communities = communities[:MAX_BADGES]
        communities = communities[layout.radii[communities] > size / 2]
    for community in communities:
        radius = layout.radii[community]
        if size > 3 and radius > size / 2 + 3:  # Nodes are many and small, so a few may lie beneath it.
            spot = layout.centres[community]
        else:
            choices = layout.centres[community] + (radius + 0.3 + 0.4 * size) * directions
            spot = choices[np.argmax(marks.query(choices)[0].clip(max=0.9 * size))]
        if all(np.abs(spot - other).max() > 1.2 * size for other in spots):
            draw_badge(ax, int(community), tuple(spot))
            spots.append(spot)
    return np.reshape(spots, (-1, 2))
