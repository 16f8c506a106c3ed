"""Turn attributes of points into colours, shapes and sizes, with the keys that explain them."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgba, to_rgba_array
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from bayesembed.plots import look

_HUES = (*look.PALETTE, "#332288", "#999933")
_COMMUNITY_HUES = (*_HUES, "#882255", "#8c5a2b", "#aa44cc", "#1d5c2e", "#ee3355", "#33c4b5")
_SHAPES = "o^s"  # Each use of the hues takes a new shape, if points are large enough to show one.
_SHAPE_AREA = 8
_MAX_CATEGORIES = 18
SCALE = ListedColormap(colormaps["viridis"](np.linspace(0, 0.9, 256)))  # Its palest yellow is lost on white.
_AREA_RANGE = (0.4, 4.5)  # In multiples of a plain point's area.
_MISSING_AREA = 0.15

Key = list[tuple[str, Line2D]]


@dataclass
class Marks:
    """How each point is drawn. Areas are in square points."""

    colors: NDArray[np.float64]
    shapes: NDArray[np.str_]
    areas: NDArray[np.float64]
    color_title: str = ""
    color_key: Key = field(default_factory=list)
    color_scale: ScalarMappable | None = None
    size_title: str = ""
    size_key: Key = field(default_factory=list)

    @classmethod
    def of(cls, n_points: int, color: pd.Series | None, size: pd.Series | None, n_sources: int = 0) -> "Marks":
        """With two modes, the points after the first `n_sources` are squares."""
        area = float(np.clip(250 / np.sqrt(n_points), 1.5, 50))
        marks = cls(np.tile(to_rgba(look.BLUE), (n_points, 1)), np.full(n_points, "o"), np.full(n_points, area))
        if n_sources:
            marks.shapes[n_sources:] = "s"
        if color is not None:
            marks.color_title = _title(color)
            (marks._color_by_value if _is_number(color) else marks._color_by_category)(color)
        if size is not None:
            marks.size_title = _title(size)
            marks._size_by_value(size, area)
        return marks

    def draw(self, ax: Axes, xy: NDArray[np.float64], *, rasterized: bool) -> None:
        """Draw the points, small ones over large ones and rare shapes over common ones."""
        order = np.argsort(-self.areas, kind="stable")
        for shape in pd.Series(self.shapes).value_counts().index:
            rows = order[self.shapes[order] == shape]
            ax.scatter(
                xy[rows, 0],
                xy[rows, 1],
                s=self.areas[rows] * (np.pi / 4 if shape == "s" else 1),  # A square would outweigh its circle.
                c=self.colors[rows],
                marker=shape,
                edgecolors="white",
                linewidths=0 if rasterized else 0.6,
                rasterized=rasterized,
                zorder=3,
            )

    def draw_keys(self, ax: Axes) -> None:
        """To the right of the axes."""
        if self.color_scale is not None:
            bar = ax.figure.colorbar(self.color_scale, cax=ax.inset_axes((1.04, 0.55, 0.025, 0.45)))
            look.style_axes(bar.ax, spines=())
            bar.set_label(self.color_title, **look.text_style(look.SMALL))
            _add_legend(ax, self.color_key, "", "upper left", 0.53)
        else:
            _add_legend(ax, self.color_key, self.color_title, "upper left", 1)
        _add_legend(ax, self.size_key, self.size_title, "lower left", 0)

    def _color_by_value(self, color: pd.Series) -> None:
        values = color.to_numpy(dtype=float, na_value=np.nan)
        known = np.isfinite(values)
        if known.any():
            self.color_scale = ScalarMappable(Normalize(*_padded_range(values[known])), SCALE)
            self.colors[known] = self.color_scale.to_rgba(values[known])
        self._paint(~known, "missing", look.GREY)

    def _color_by_category(self, color: pd.Series) -> None:
        values = pd.Categorical(color).remove_unused_categories()
        counts = np.bincount(values.codes[values.codes >= 0])
        has_free_shapes = self.areas.min() >= _SHAPE_AREA and (self.shapes == "o").all()
        limit = _MAX_CATEGORIES if has_free_shapes else len(_HUES)
        commonest = np.sort(np.argsort(-counts, kind="stable")[:limit])
        for place, code in enumerate(commonest):
            shape, hue = divmod(place, len(_HUES))
            if has_free_shapes:
                self.shapes[values.codes == code] = _SHAPES[shape]
            self._paint(values.codes == code, look.shorten(values.categories[code]), _HUES[hue])
        missing = values.codes < 0
        self._paint(~missing & ~np.isin(values.codes, commonest), f"{len(counts) - limit:,} more", look.MUTED)
        self._paint(missing, "missing", look.GREY)

    def _paint(self, rows: NDArray[np.bool_], label: str, color: str) -> None:
        if rows.any():
            self.colors[rows] = to_rgba(color)
            self.color_key.append((label, _swatch(color, self.shapes[rows][0], 36)))

    def _size_by_value(self, size: pd.Series, plain_area: float) -> None:
        if not (pd.api.types.is_numeric_dtype(size.infer_objects()) or size.isna().all()):
            raise ValueError(f"size needs numbers, but {size.name!r} holds {size.dtype}. Use color for categories.")
        values = size.to_numpy(dtype=float, na_value=np.nan)
        known = np.isfinite(values)
        if known.any():
            low, high = values[known].min(), values[known].max()
            scale = _padded_range(values[known]), plain_area * np.array(_AREA_RANGE)
            self.areas[known] = np.interp(values[known], *scale)
            middle = values[known][np.abs(values[known] - (low + high) / 2).argmin()]
            for value in np.unique([low, middle, high]):
                label = f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
                self.size_key.append((label, _swatch(look.MUTED, "o", np.interp(value, *scale))))
        if not known.all():
            self.areas[~known] = plain_area * _MISSING_AREA
            if not self.color_key and self.color_scale is None:
                self.colors[~known] = to_rgba(look.GREY)
            self.size_key.append(("missing", _swatch(look.GREY, "o", plain_area * _MISSING_AREA)))


def community_colors(communities: NDArray[np.integer]) -> NDArray[np.float64]:
    """A community has one colour in every figure. Colours come round again, so figures also write the numbers."""
    return to_rgba_array(_COMMUNITY_HUES)[communities % len(_COMMUNITY_HUES)]


def sample(items: NDArray[np.integer], limit: int) -> NDArray[np.integer]:
    """Thin to at most `limit` items, the same ones each time."""
    return items if len(items) <= limit else np.random.default_rng(0).choice(items, limit, replace=False)


def _is_number(values: pd.Series) -> bool:
    return pd.api.types.is_any_real_numeric_dtype(values.infer_objects())


def _title(values: pd.Series) -> str:
    return "" if values.name is None else look.shorten(values.name)


def _padded_range(values: NDArray[np.float64]) -> tuple[float, float]:
    low, high = values.min(), values.max()
    return (low, high) if low < high else (low - 0.5, high + 0.5)


def _swatch(color: str, shape: str, area: float) -> Line2D:
    return Line2D([], [], color=color, marker=shape, markersize=np.sqrt(area), markeredgewidth=0, linestyle="")


def _add_legend(ax: Axes, key: Key, title: str, corner: Literal["upper left", "lower left"], height: float) -> None:
    if not key:
        return
    legend = Legend(
        ax,
        [swatch for _, swatch in key],
        [label for label, _ in key],
        title=title,
        loc=corner,
        bbox_to_anchor=(1.01, height),
        borderaxespad=0,
        handletextpad=0.3,
        alignment="left",
        fontsize=look.SMALL,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set(**look.text_style(look.SMALL))
    legend.get_title().set(**look.text_style(look.SMALL), fontweight="bold")
    # Axes hold one legend; others are plain artists, which layout ignores while they are clipped.
    if ax.legend_ is None:
        ax.legend_ = legend
    else:
        ax.add_artist(legend).set_clip_on(False)
