import base64
import html
import re

import numpy as np
import pandas as pd
import pytest

from bayesembed.plots.report import Section, render_fragment, render_page, render_table
from bayesembed.plots.traces import plot_traces

pytestmark = pytest.mark.filterwarnings("error")


def cells(table):
    page = render_page("Title", "Fine.", True, [Section("Table", table=table)])
    rows = re.findall(r"<tr>(.*?)</tr>", page, re.DOTALL)
    return [[html.unescape(cell) for cell in re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row)] for row in rows]


@pytest.mark.parametrize("render", [render_page, render_fragment])
def test_markup_is_shown_as_text_everywhere(render):
    text = '<b>"R&D"</b>'
    table = pd.DataFrame({text: [text]}, index=pd.Index([text], name=text))
    figure = plot_traces({"x": [[1, 2]]})
    figure.set_label(text)
    page = render(text, text, True, [Section(text, [text], [text], table, figure)])
    assert "<b>" not in page
    assert html.unescape(page).count(text) == 10 + (render is render_page)


def test_a_table_with_notes_is_neither_markup_nor_mathematics():
    text = "<b>$x$</b>"
    shown = render_table(pd.DataFrame({"mean": [0.5]}, [text]), [text, ""], title=text)
    assert re.match(r'<div class="[^"]*tex2jax_ignore mathjax_ignore">', shown)
    assert "<b>" not in shown
    assert html.unescape(shown).count(text) == 3
    assert shown.count("<p") == 1


def test_the_page_embeds_its_figures_and_requests_nothing():
    page = render_page("Title", "Fine.", True, [Section("Traces", figure=plot_traces({"x": [[1, 2]]}))])
    ((alt, data),) = re.findall(r'<img alt="(.*?)" .*?base64,(.*?)"', page)
    assert alt == "Traces and histograms of the chains"
    assert base64.b64decode(data).startswith(b"\x89PNG")
    assert not re.search(r'(src|href)="(?!data:)|url\(|@import|<script', page)


def test_a_fragment_styles_only_itself():
    css = re.search(r"<style>\s*/\*.*?\*/(.*)</style>", render_fragment("Title", "Fine.", True, []), re.DOTALL)[1]
    selectors = [selector.strip() for rule in re.findall(r"([^{}]+)\{", css) for selector in rule.split(",")]
    assert selectors
    assert all(selector.startswith(".bayesembed-report") for selector in selectors)


@pytest.mark.parametrize(("ok", "style"), [(True, "ok"), (False, "warning")])
def test_the_verdict_is_coloured_by_ok(ok, style):
    assert f'bayesembed-{style}">So it is.</p>' in render_page("Title", "So it is.", ok, [])


def test_measurements_are_rounded_and_ids_are_not():
    columns = {"mean": [1.00449, 12345.6, 3.21e-5], "rank": [1, 2.5, np.nan], "target": [10001, 2, 3]}
    index = pd.MultiIndex.from_arrays([[0.123456, 1.5, 2.5], [("a", 1), "b", 40]], names=["x", None])
    assert cells(pd.DataFrame(columns, index)) == [
        ["x", "", "mean", "rank", "target"],
        ["0.123456", "('a', 1)", "1.004", "1", "10001"],
        ["1.5", "b", "12,346", "2.5", "2"],
        ["2.5", "40", "3.2e-05", "n/a", "3"],
    ]


def test_an_empty_table_keeps_its_headings():
    assert cells(pd.DataFrame({"mean": []})) == [["", "mean"]]
