"""Write names beside points, clear of one another."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats
from bayesembed.plots import look

_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])
_GAP = 1.5  # In points.
_LEADERS = (0, 10, 22)  # In points: how much further out a name may stand, with a line to its point.
_MAY_COVER_POINTS = 10  # The first few names matter more than the unnamed points beneath them.


def place_labels(
    ax: Axes,
    xy: Floats,
    areas: Floats,
    names: dict[int, str],
    *,
    force: bool,
    keep_clear: Sequence[int] = (),
    leaders: bool = False,
) -> int:
    """Name rows of `xy`, most important first, and return how many were named.

    A name with no room is left out, unless `force` puts it where it does least harm. There is no room on a
    named point, or on a row in `keep_clear`. With `leaders`, room is also sought further out. The axes must be
    otherwise complete, since room is measured on the page.
    """
    figure = look.figure_of(ax)
    if layout := figure.get_layout_engine():
        layout.execute(figure)
    ax.apply_aspect()
    to_points = 72 / figure.dpi
    centres, radii = ax.transData.transform(xy) * to_points, np.sqrt(areas)[:, None] / 2
    frame = ax.bbox.get_points() * to_points
    dots = np.stack([centres - radii, centres + radii], axis=1)
    halo = withStroke(linewidth=2, foreground="white", alpha=0.85)
    style = look.text_style(look.SMALL)
    style.update(textcoords="offset points", ha="center", va="center", in_layout=False, path_effects=[halo], zorder=4)
    lengths = np.reshape(_LEADERS if leaders else 0, (-1, 1, 1))

    taken: list[Floats] = []
    named: list[int] = []
    for row, name in names.items():
        label = ax.annotate(name, tuple(xy[row]), (0, 0), **style)
        half = np.array(label.get_window_extent().size) * to_points / 2 + _GAP / 2
        label.remove()
        away = (radii[row] + _GAP + lengths) / np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)
        offsets = (_DIRECTIONS * (half + away)).reshape(-1, 2)
        boxes = (centres[row] + offsets)[:, None] + [-half, half]

        outside = ((boxes[:, 0] < frame[0]) | (boxes[:, 1] > frame[1])).any(axis=1)
        clashes = outside + _overlaps(
            boxes, np.concatenate([np.reshape(taken, (-1, 2, 2)), dots[[*named, *keep_clear]]])
        )
        covered = _overlaps(boxes, dots)
        best = np.lexsort((covered, clashes))[0]
        hidden = _overlaps(centres[row] + np.zeros((1, 2, 2)), np.reshape(taken, (-1, 2, 2)))[0]
        if force or not (clashes[best] or hidden or (covered[best] and len(named) >= _MAY_COVER_POINTS)):
            line = {"arrowstyle": "-", "color": look.INK, "linewidth": 0.5, "shrinkA": 0, "shrinkB": radii[row, 0]}
            leader = line if best >= len(_DIRECTIONS) else None
            ax.annotate(name, tuple(xy[row]), tuple(offsets[best]), arrowprops=leader, **style)
            taken.append(boxes[best])
            named.append(row)
    return len(named)


def _overlaps(boxes: Floats, others: Floats) -> NDArray[np.int_]:
    """Count the others that each box overlaps. A box is its lower left and upper right corners."""
    (left, bottom), (right, top) = boxes.transpose(1, 2, 0)[..., None]
    (other_left, other_bottom), (other_right, other_top) = others.transpose(1, 2, 0)
    return ((left < other_right) & (other_left < right) & (bottom < other_top) & (other_bottom < top)).sum(axis=1)
