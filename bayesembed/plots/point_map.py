"""A table of points, as the script of a map that can be searched and hovered."""

import hashlib
import json
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from numpy.typing import NDArray
from scipy.spatial import KDTree

from bayesembed.data.errors import DataError
from bayesembed.numerics.arrays import Floats, spaced
from bayesembed.plots import look
from bayesembed.plots.cells import write_cells
from bayesembed.plots.marks import SCALE, community_colors, sample

Ints = NDArray[np.integer]

_SCRIPTS = ("atlas", "camera", "painter", "labels", "search", "gestures", "panels", "explorer")
_PROB = 0.9
_LONGEST_TEXT = 80
_NEAREST = 5
_TREE_DIMENSIONS = 15  # in more, a tree searches no faster than a comparison with all
_FEWEST_TIMES = 5  # that are kept, however many things must then be left out
_RESOLUTION = 1e-4  # of the span of the central points, at the coarsest


class Cap(NamedTuple):
    """The most that a map may hold. A thing counts as a point in each frame that shows it."""

    points: int
    links: int
    size: int  # in bytes


PAGE_CAP, NOTEBOOK_CAP = Cap(25_000, 100_000, 4_000_000), Cap(5_000, 25_000, 700_000)


class Script(NamedTuple):
    """JavaScript that turns the elements marked with `key` into the map."""

    key: str
    text: str


@dataclass(frozen=True, eq=False)
class PointMap:
    """Points to explore. Every array, Series and table follows the rows of `points`, and all text is plain.

    Attributes:
        points: indexed by name, with `mean_0`, `mean_1` and so on. With `sd_0`, `sd_1` and `corr` they have regions.
        values: what hovering shows. The columns of text are also searched.
        attributes: the user's own columns, which may be private. They enter a page only through `revealing`.
        weight: the heaviest points are the first to be named, and the last to be left out.
        links: pairs of rows. Without any, a point's neighbours are the nearest ones in all dimensions.
        color: categories, whose name heads the legend. Ordered ones get a scale of colours.
        shape: at most two categories, for circles and squares. The nearest neighbours are then of the other one.
        ringed: booleans, whose name says what the ring means.
        frame: categories, of which one is shown at a time. Rows with one name and shape are the same thing.
        timed: whether frames are times, which share their axes.
        inner: whether inner products have meaning, in place of distances.
        is_layout: whether the coordinates are only a layout, and not worth showing.
        notes: how to read the map.
    """

    points: pd.DataFrame
    values: pd.DataFrame = field(default_factory=pd.DataFrame)
    attributes: pd.DataFrame = field(default_factory=pd.DataFrame)
    weight: NDArray[Any] | None = None
    links: Ints | None = None
    directed: bool = False
    color: pd.Series | None = None
    shape: pd.Series | None = None
    ringed: pd.Series | None = None
    frame: pd.Series | None = None
    timed: bool = False
    inner: bool = False
    is_layout: bool = False
    notes: Sequence[str] = ()

    def revealing(self, names: Sequence[Hashable]) -> "PointMap":
        """The map with these attributes among its values."""
        if absent := [name for name in names if name not in self.attributes]:
            raise DataError(f"There is no attribute {absent[0]!r}. The map's points have {list(self.attributes)}.")
        parts = self.values, self.attributes[list(names)]
        return replace(self, values=pd.concat([part.reset_index(drop=True) for part in parts], axis=1))

    def atlas(self, cap: Cap) -> dict[str, Any]:
        """The data of the script: as much of the map as the cap allows."""
        atlas = _Selection(self, cap).atlas()
        excess = len(_as_json(atlas).encode()) / cap.size  # as long names cause
        points = int(0.95 * len(atlas["x"]) / excess)
        if excess <= 1 or len(atlas["names"]) <= 1:
            return atlas
        return self.atlas(Cap(points, int(cap.links / excess), cap.size))

    def script(self, cap: Cap) -> Script:
        (code, css), data = _sources(), _as_json(self.atlas(cap))
        key = hashlib.sha256(f"{code}{css}{data}".encode()).hexdigest()[:16]
        return Script(key, f'(() => {{\n"use strict";\n{code}\nstart("{key}", {_as_json(css)}, {data});\n}})();')


class _Selection:
    """The `rows` of a map that fit within a cap, heaviest first."""

    def __init__(self, whole: PointMap, cap: Cap) -> None:
        self.whole, self.cap, count = whole, cap, len(whole.points)
        self.frames, self.frame_names = _categories(whole.frame, count)
        self.squares, self.shape_names = _categories(whole.shape, count)
        self.means = whole.points.filter(regex=r"^mean_\d+$").to_numpy(float)
        ids = whole.points.index.to_flat_index().factorize(use_na_sentinel=False)[0]
        self.things = np.arange(count) if whole.frame is None else 2 * ids + self.squares

        order = np.arange(count) if whole.weight is None else np.argsort(-whole.weight, kind="stable")
        order = order[np.isfinite(self.means[order]).all(axis=1)]
        self.kept_frames = np.unique(self.frames[order])
        if whole.timed:
            room = max(cap.points * len(self.kept_frames) // len(order), _FEWEST_TIMES)
            self.kept_frames = spaced(self.kept_frames, room)
            order = order[np.isin(self.frames[order], self.kept_frames)]
        ranks = pd.factorize(self.things[order])[0]  # a thing is kept in all its frames or in none
        self.rows = order[(np.bincount(ranks).cumsum() <= cap.points)[ranks] | (ranks == 0)]

    def atlas(self) -> dict[str, Any]:
        """What atlas.js reads. It takes an absent column of numbers for zeros."""
        whole, rows = self.whole, self.rows
        things = pd.factorize(self.things[rows])[0]
        firsts = rows[np.unique(things, return_index=True)[1]]
        groups, group_names = _categories(whole.color, len(whole.points))
        unit, geometry = self._geometry()
        columns = geometry | {
            "frame": np.searchsorted(self.kept_frames, self.frames[rows]),
            "group": groups[rows],
            "square": self.squares[rows],
            "ringed": np.zeros(0) if whole.ringed is None else whole.ringed.to_numpy(int)[rows],
        }
        values = [column.iloc[rows] for _, column in whole.values.items() if column.notna().any()]
        neighbours = self._nearest() if whole.links is None else self._linked(whole.links)
        return {name: x.tolist() for name, x in columns.items() if x.any() or name in ("x", "y")} | {
            "names": list(map(_text, whole.points.index[firsts])),
            "thing": None if whole.frame is None else things.tolist(),
            "neighbours": neighbours,
            "values": [[_text(column.name), list(map(_text, write_cells(column, missing="")))] for column in values],
            "searched": [place for place, column in enumerate(values) if not pd.api.types.is_numeric_dtype(column)],
            "groups": list(zip(group_names or [""], _colors(whole.color, len(group_names) or 1), strict=True)),
            "groupTitle": _title(whole.color),
            "frames": [(self.frame_names or [""])[frame] for frame in self.kept_frames],
            "frameTitle": _title(whole.frame),
            "shapes": self.shape_names,
            "ringName": _title(whole.ringed) if columns["ringed"].any() else "",
            "regionName": f"{look.percent(_PROB)} {'interval' if self._is_flat else 'region'}",
            "unit": unit,
            "flat": self._is_flat,
            "linked": whole.links is not None,
            "partial": len(firsts) < len(np.unique(self.things)),
            "notes": [*self._reading_notes(), *self._omissions(len(firsts), sum(map(len, neighbours)))],
            "placed": not whole.is_layout,
            **{name: getattr(whole, name) for name in ("directed", "timed", "inner")},
        }

    @property
    def _is_flat(self) -> bool:
        return self.means.shape[1] == 1

    def _geometry(self) -> tuple[float, dict[str, Ints]]:
        """Places, and how far regions reach along each axis, as whole numbers of a unit. They are short to write."""
        xy = self.means[self.rows, :2]
        spread = self.whole.points.reindex(columns=["sd_0", "sd_1", "corr"]).iloc[self.rows].to_numpy(float)
        spread = np.nan_to_num(spread, posinf=0)
        span = np.ptp(np.quantile(xy, [0.05, 0.95], axis=0), axis=0).max() or 1
        if self._is_flat:
            xy = np.column_stack([xy, xy[:, 0].argsort(kind="stable").argsort() * 0.7 * span / len(xy)])
        sds = NormalDist().inv_cdf((1 + _PROB) / 2) if self._is_flat else np.sqrt(-2 * np.log1p(-_PROB))
        unit = float(10 ** np.floor(np.log10(span * _RESOLUTION)))
        table = np.column_stack([xy / unit, sds * spread[:, :2] / unit, 100 * spread[:, 2]]).round().astype(np.int64)
        return unit, dict(zip(("x", "y", "rx", "ry", "corr"), table.T, strict=True))

    def _linked(self, links: Ints) -> list[list[int]]:
        """For each row, the other ends of the links that start there."""
        place = np.full(len(self.whole.points), -1)
        place[self.rows] = np.arange(len(self.rows))
        links = place[links.reshape(-1, 2)]
        links = links[sample(np.flatnonzero((links >= 0).all(axis=1)), self.cap.links)]
        starts, ends = links[np.lexsort(links.T[::-1])].T
        return [part.tolist() for part in np.split(ends, np.searchsorted(starts, np.arange(1, len(self.rows))))]

    def _nearest(self) -> list[list[int]]:
        means: Floats = self.means[self.rows]
        if self.whole.inner:
            means = means / np.linalg.norm(means, axis=1, keepdims=True).clip(1e-300)
        frames, squares = self.frames[self.rows], self.squares[self.rows]
        nearest: list[list[int]] = [[] for _ in self.rows]
        for frame, square in np.unique(np.column_stack([frames, squares]), axis=0):
            own = np.flatnonzero((frames == frame) & (squares == square))
            others = np.flatnonzero((frames == frame) & (squares != square)) if self.shape_names else own
            if len(others):
                closest = _closest(means[own], means[others], min(_NEAREST + 1, len(others)))
                for row, found in zip(own, others[closest], strict=True):
                    nearest[row] = found[found != row][:_NEAREST].tolist()
        return nearest

    def _reading_notes(self) -> list[str]:
        notes, dim = list(self.whole.notes), self.means.shape[1]
        if self.whole.inner:
            notes.append("Points are alike if they lie in the same direction from the origin, where the lines cross.")
        elif not self.whole.is_layout:
            notes.append("Only distances have meaning, not the axes' directions or origin.")
        if self._is_flat:
            notes.append("There is one dimension, from left to right. Heights only put the points in order.")
        if dim > 2:
            notes.append(f"These are the first two of {dim} dimensions: points that look close may be far apart.")
        return notes

    def _omissions(self, things: int, links: int) -> list[str]:
        whole, notes = self.whole, []
        if things < (total := len(np.unique(self.things))):
            chosen = "first" if whole.weight is None else "commonest" if whole.links is None else "best-connected"
            notes.append(
                f"The map holds the {chosen} {things:,} of {total:,} points. The other {total - things:,} are left "
                "out, also from searches and from lists of neighbours."
            )
        if whole.links is not None and links < len(whole.links):
            chosen = "a random sample" if links == self.cap.links else "those between its points"
            notes.append(f"It holds {links:,} of {len(whole.links):,} links: {chosen}.")
        if len(self.kept_frames) < len(np.unique(self.frames)):
            notes.append(f"There is room for {len(self.kept_frames)} of the times, evenly spaced.")
        return notes


def _categories(values: pd.Series | None, count: int) -> tuple[Ints, list[str]]:
    if values is None:
        return np.zeros(count, int), []
    categories = pd.Categorical(values)
    return categories.codes.astype(int), list(map(_text, categories.categories))


def _colors(color: pd.Series | None, count: int) -> list[str]:
    is_ordered = color is not None and pd.Categorical(color).ordered
    return list(map(to_hex, SCALE(np.linspace(0, 1, count)) if is_ordered else community_colors(np.arange(count))))


def _title(values: pd.Series | None) -> str:
    return "" if values is None else _text(values.name)


def _text(value: object) -> str:
    return look.shorten(value, _LONGEST_TEXT)


def _as_json(value: Any) -> str:
    """Without "<", so that no text can end the script's element or open a comment in it."""
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).replace("<", r"\u003c")


@cache
def _sources() -> tuple[str, str]:
    """The code and the style, less indents and lines of comment, since a notebook stores them with every view."""
    folder = files("bayesembed.plots") / "templates" / "map"

    def read(name: str) -> str:
        return re.sub(r"^\s*(//.*\n|/\*.*\*/\n)?", "", (folder / name).read_text("utf-8"), flags=re.MULTILINE)

    return "".join(read(f"{name}.js") for name in _SCRIPTS), read("map.css")


def _closest(points: Floats, among: Floats, count: int) -> Any:
    if among.shape[1] <= _TREE_DIMENSIONS:
        return KDTree(among).query(points, range(1, count + 1))[1]
    from sklearn.neighbors import NearestNeighbors  # which takes longer to import than most maps take to make

    return NearestNeighbors(n_neighbors=count).fit(among).kneighbors(points, return_distance=False)
