"""A report as HTML that needs nothing from outside: a whole page, or a fragment for a notebook."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesembed.plots import look

_DPI = 160
_CSS_PIXELS_PER_INCH = 96


@dataclass(frozen=True)
class Section:
    """One part of a report, shown in the order of these fields. All text is plain, never markup."""

    title: str
    paragraphs: Sequence[str] = ()
    bullets: Sequence[str] = ()
    table: pd.DataFrame | None = None
    figure: Figure | None = None


def render_page(title: str, verdict: str, ok: bool, sections: Sequence[Section]) -> str:
    """Return a self-contained page. `verdict` is the sentence that heads it, coloured by `ok`."""
    return _templates().get_template("page.html").render(title=title, verdict=verdict, ok=ok, sections=sections)


def render_fragment(title: str, verdict: str, ok: bool, sections: Sequence[Section]) -> str:
    """Return the same report for `_repr_html_`. It takes its text colour from the notebook, and styles only itself."""
    return _templates().get_template("fragment.html").render(title=title, verdict=verdict, ok=ok, sections=sections)


def render_table(table: pd.DataFrame, notes: Iterable[str] = (), *, title: str = "") -> str:
    """Return a table with notes beneath it, for the `_repr_html_` of a result. Empty notes are passed over.

    All text is plain: a notebook reads none of it as markup or as mathematics.
    """
    sections = [Section(title, table=table), Section("", [note for note in notes if note])]
    return render_fragment("", "", True, sections)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesembed.plots"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(as_image=_image, as_grid=_grid)
    return templates


def _image(figure: Figure) -> dict[str, Any]:
    png = look.to_png(figure, _DPI)
    pixels = int.from_bytes(png[16:20])  # The width, in the PNG's header.
    return {"data": b64encode(png).decode(), "width": pixels * _CSS_PIXELS_PER_INCH // _DPI, "alt": figure.get_label()}


def _grid(table: pd.DataFrame) -> dict[str, Any]:
    """Lay a table out as text. The index holds ids, which are written in full even when they are numbers."""
    ids = [[str(value) for value in table.index.get_level_values(level)] for level in range(table.index.nlevels)]
    columns = [column for _, column in table.items()]
    kinds = ["id"] * len(ids) + ["number" if pd.api.types.is_numeric_dtype(column) else "text" for column in columns]
    headings = ["" if name is None else str(name) for name in [*table.index.names, *table.columns]]
    return {"kinds": kinds, "headings": headings, "rows": list(zip(*ids, *map(_cells, columns), strict=True))}


def _cells(column: pd.Series) -> list[str]:
    """Round measurements. Anything else, integers included, may be an id and is left as it is."""
    if not pd.api.types.is_float_dtype(column):
        return ["" if missing else str(value) for value, missing in zip(column, column.isna(), strict=True)]
    values = column.to_numpy(dtype=float, na_value=np.nan)
    finite = values[np.isfinite(values)]
    exact = bool((finite % 0.5 == 0).all())  # Counts and ranks.
    return [_number(value, exact) for value in values + 0.0]  # Adding zero clears the sign of -0.0.


def _number(value: float, exact: bool) -> str:
    size = abs(value)
    if np.isnan(value):
        return "n/a"
    if size >= 1e12 or 0 < size < 0.01:
        return f"{value:.2g}"
    if exact:
        return f"{value:,.1f}".removesuffix(".0")
    return f"{value:,.{0 if size >= 100 else 1 if size >= 10 else 3}f}"
