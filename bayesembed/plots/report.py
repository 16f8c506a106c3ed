"""A report as HTML that needs nothing from outside: a whole page, or a fragment for a notebook."""

import hashlib
from base64 import b64encode
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from io import BytesIO
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from bayesembed.plots import look
from bayesembed.plots.cells import write_cells
from bayesembed.plots.point_map import NOTEBOOK_CAP, PAGE_CAP, PointMap

_PAGE_DPI, _NOTEBOOK_DPI = 160, 120
_CSS_PIXELS_PER_INCH = 96
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


@dataclass(frozen=True)
class Section:
    """One part of a report, shown in the order of these fields. All text is plain, never markup.

    Where scripts run, a `point_map` takes the place of the `figure`.
    """

    title: str
    paragraphs: Sequence[str] = ()
    bullets: Sequence[str] = ()
    table: pd.DataFrame | None = None
    figure: Figure | None = None
    point_map: PointMap | None = None


def revealing(sections: Sequence[Section], attributes: Hashable | list[Hashable]) -> list[Section]:
    if not any(section.point_map for section in sections):
        raise ValueError("This fit has no map on which to show `attributes`.")
    names = attributes if isinstance(attributes, list) else [attributes]
    return [replace(each, point_map=each.point_map and each.point_map.revealing(names)) for each in sections]


def render_page(title: str, verdict: str, ok: bool, sections: Sequence[Section]) -> str:
    """Return a self-contained page. `verdict` is the sentence that heads it, coloured by `ok`.

    Its policy lets the browser make no request, and run no script but those of its maps.
    """
    scripts = [section.point_map and section.point_map.script(PAGE_CAP) for section in sections]
    digests = [b64encode(hashlib.sha256(script.text.encode()).digest()).decode() for script in scripts if script]
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests) or "'none'"
    head = {"title": title, "verdict": verdict, "ok": ok, "policy": f"{_POLICY}; script-src {allowed}"}
    return _render("page.html", **head, sections=sections, scripts=scripts, dpi=_PAGE_DPI)


def render_fragment(title: str, verdict: str, ok: bool, sections: Sequence[Section]) -> str:
    """Return the same report for `_repr_html_`. It takes its text colour from the notebook, and styles only itself."""
    scripts = [section.point_map and section.point_map.script(NOTEBOOK_CAP) for section in sections]
    head = {"title": title, "verdict": verdict, "ok": ok}
    return _render("fragment.html", **head, sections=sections, scripts=scripts, dpi=_NOTEBOOK_DPI)


def render_table(table: pd.DataFrame, notes: Iterable[str] = (), *, title: str = "") -> str:
    """Return a table with notes beneath it, for the `_repr_html_` of a result. Empty notes are passed over.

    All text is plain: a notebook reads none of it as markup or as mathematics.
    """
    sections = [Section(title, table=table), Section("", [note for note in notes if note])]
    return render_fragment("", "", True, sections)


def _render(template: str, **context: Any) -> str:
    """Half of a surrogate pair, which a badly decoded id may hold, could not be written to any file."""
    return _templates().get_template(template).render(context).encode(errors="replace").decode()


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


def _image(figure: Figure, dpi: int) -> dict[str, Any]:
    """With a palette, which takes a third of the room."""
    image, png = Image.open(BytesIO(look.to_png(figure, dpi))).convert("RGB"), BytesIO()
    image.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(png, "png")
    width = image.width * _CSS_PIXELS_PER_INCH // dpi
    return {"data": b64encode(png.getvalue()).decode(), "width": width, "alt": figure.get_label()}


def _grid(table: pd.DataFrame) -> dict[str, Any]:
    """Lay a table out as text. The index holds ids, which are written in full even when they are numbers."""
    ids = [[str(value) for value in table.index.get_level_values(level)] for level in range(table.index.nlevels)]
    columns = [column for _, column in table.items()]
    kinds = ["id"] * len(ids) + ["number" if pd.api.types.is_numeric_dtype(column) else "text" for column in columns]
    headings = ["" if name is None else str(name) for name in [*table.index.names, *table.columns]]
    return {"kinds": kinds, "headings": headings, "rows": list(zip(*ids, *map(write_cells, columns), strict=True))}
