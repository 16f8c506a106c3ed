"""What the figures of communities share: their checked input, the parts of a node's probability, and badges."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.text import Annotation
from numpy.typing import NDArray

from bayesembed.data.wording import counted
from bayesembed.numerics.arrays import Floats
from bayesembed.plots import look
from bayesembed.plots.marks import community_colors

Ints = NDArray[np.integer]

_COLUMNS = ("community", "probability", "runner_up", "runner_up_probability")
_REST_COLOR = "#d5d8dc"


@dataclass(frozen=True)
class Membership:
    """A network's nodes in their communities. Where no probability is given, a node is drawn as if it were sure."""

    community: Ints
    probability: Floats
    runner_up: Ints
    runner_up_probability: Floats
    has_probabilities: bool
    links: Ints
    degree: Ints

    @classmethod
    def of(cls, nodes: pd.DataFrame, links: Ints, n_sources: int) -> "Membership":
        if absent := [name for name in _COLUMNS if name not in nodes]:
            raise ValueError(f"nodes needs the columns {list(_COLUMNS)}, but lacks {absent}.")
        if nodes.empty:
            raise ValueError("There are no nodes to plot.")
        community, first, runner_up, second = (nodes[name].to_numpy(dtype=float, na_value=np.nan) for name in _COLUMNS)
        if not (community >= 0).all():
            raise ValueError("Every node needs a community, numbered from 0.")
        links = np.asarray(links, dtype=int).reshape(-1, 2)
        if ((links < 0) | (links >= len(nodes))).any():
            raise ValueError(f"links must hold row positions of nodes, from 0 to {len(nodes) - 1:,}.")
        if not 0 <= n_sources < len(nodes):
            raise ValueError(f"n_sources must lie between 0 and {len(nodes) - 1:,}, not {n_sources!r}.")
        if n_sources and ((links < n_sources).sum(axis=1) != 1).any():
            raise ValueError(f"Each link must join one of the first {n_sources:,} nodes to one of the rest.")
        probability = np.nan_to_num(first, nan=1).clip(0, 1)
        return cls(
            community.astype(int),
            probability,
            np.nan_to_num(runner_up, nan=-1).astype(int),
            np.where(runner_up >= 0, np.nan_to_num(second), 0).clip(0, 1 - probability),
            bool(np.isfinite(first).any()),
            links,
            np.bincount(links.ravel(), minlength=len(nodes)),
        )

    def describe(self) -> str:
        count = len(np.unique(self.community))
        return f"{counted(len(self.community), 'node')} in {count:,} {'community' if count == 1 else 'communities'}"

    def parts(self, rows: Ints) -> tuple[Floats, Floats]:
        """Split 0 to 1 among community, runner-up and the rest. Return each row's four bounds and three colours."""
        first, zero = self.probability[rows], np.zeros(len(rows))
        bounds = np.column_stack([zero, first, first + self.runner_up_probability[rows], zero + 1])
        rest = np.tile(to_rgba(_REST_COLOR), (len(rows), 1))
        colors = [community_colors(self.community[rows]), community_colors(self.runner_up[rows]), rest]
        return bounds, np.stack(colors, axis=1)


def draw_badge(ax: Axes, community: int, xy: tuple[float, float], shift: tuple[float, float] = (0, 0)) -> Annotation:
    """Write a community's number on its colour, so that it is not taken for a node's id. The shift is in points."""
    color = community_colors(np.array(community))
    is_pale = color[:3] @ [0.3, 0.59, 0.11] > 0.55
    return ax.annotate(
        str(community),
        xy,
        shift,
        textcoords="offset points",
        ha="center",
        va="center_baseline",
        fontweight="bold",
        bbox={"boxstyle": "round,pad=0.22", "facecolor": color, "edgecolor": "white", "linewidth": 0.6},
        annotation_clip=False,
        zorder=3.8,
        **look.text_style(look.SMALL, look.INK if is_pale else "white"),
    )


def write_wrapped_notes(ax: Axes, notes: list[str]) -> None:
    """Beneath the axes, wrapped to the room that they were given, which in a user's grid may be narrow."""
    inches = ax.get_position(original=True).width * ax.figure.bbox.width / ax.figure.dpi
    lines = [line for note in notes for line in textwrap.wrap(note, max(30, int(18 * inches)))]
    look.write_notes(ax, lines)
