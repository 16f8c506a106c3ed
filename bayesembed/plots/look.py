"""The look that all figures share. It is set on each artist, never through matplotlib's global settings."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import Any, Literal

import pandas as pd
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
INK, MUTED, GREY, FAINT = "#22272e", "#636c76", "#b5b9be", "#e8eaed"
SMALL, NORMAL = 8, 9.5

_WIDE_COVERAGE_FONTS = {"Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS"}
_JOINERS = "\u200c\u200d"  # They are unseen, but Persian words and many emoji are spelt with them.


class NotebookFigure(Figure):
    """A figure that a notebook can show although pyplot, which usually arranges that, has never heard of it."""

    def _repr_png_(self) -> bytes:
        return to_png(self, dpi=110)


def new_figure(
    width: float, height: float, description: str, layout: Literal["constrained", "compressed"] = "constrained"
) -> Figure:
    """Start a figure, sized in inches. The description becomes its alt text in a report."""
    figure = NotebookFigure(figsize=(width, height), layout=layout, facecolor="white")
    figure.set_label(description)
    FigureCanvasAgg(figure)
    return figure


def figure_of(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert isinstance(figure, Figure)
    return figure


def to_png(figure: Figure, dpi: float) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, bbox_inches="tight")
    return buffer.getvalue()


def style_axes(ax: Axes, spines: tuple[str, ...] = ("left", "bottom")) -> None:
    ax.set_facecolor("white")
    ax.grid(False)
    for side, spine in ax.spines.items():
        spine.set(visible=side in spines, color=GREY, linewidth=0.8)
    ax.tick_params(color=GREY, labelcolor=MUTED, labelsize=SMALL, length=3)


def text_style(size: float = NORMAL, color: str = INK) -> dict[str, Any]:
    """Return text properties under which `$`, `_` and `\\` mean themselves, and other scripts find a font."""
    installed = _WIDE_COVERAGE_FONTS.intersection(font_manager.get_font_names())
    family = [*rcParams["font.family"], *sorted(installed)]
    return {"fontsize": size, "color": color, "fontfamily": family, "parse_math": False, "usetex": False}


@contextmanager
def without_glyph_warnings() -> Iterator[None]:
    """For the pictures of a report, whose reader has the same names as text and cannot mend matplotlib's fonts."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support", UserWarning)
        yield


def write_notes(ax: Axes, notes: Sequence[str]) -> None:
    """Beneath the axes, one to a line."""
    ax.set_xlabel("\n".join(notes), **text_style(SMALL, MUTED), labelpad=6, linespacing=1.4)


def shorten(value: object, limit: int = 28) -> str:
    """Fit any value on one short line. The middle goes, since long ids often differ only at their ends."""
    text = " ".join(str(value).split())
    if not text.isprintable():
        text = "".join(letter for letter in text if letter.isprintable() or letter in _JOINERS)
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail - 1]}…{text[-tail:]}"


def percent(prob: float) -> str:
    """Name an interval's probability, refusing one that no interval has."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie strictly between 0 and 1, such as 0.9 for a 90% interval, not {prob!r}.")
    return f"{100 * prob:g}%"


def bulk(values: pd.Series) -> pd.Series:
    """With gaps for what would stretch an axis: values further from the central 90% than that is wide."""
    low, high = values.quantile([0.05, 0.95])
    return values.where(values.between(2 * low - high, 2 * high - low)) if low < high else values
