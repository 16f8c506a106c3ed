"""What the base of all fits puts in a report and in a notebook."""

import os
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bayesembed.posterior.checks import Check
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import Problem
from bayesembed.posterior.sections import check_section, parameter_section


class Bare(Problem):
    model = target = default_engine = to_dataset = None

    def describe(self):
        return ["Nothing but draws."]


class Located(Bare):
    def locations(self, sites):
        return pd.Index(["north", "south"]), sites["scale"][..., None, None] * np.array([[0, 1], [0.5, -1]])


@pytest.fixture(scope="module")
def fit_of(karate):
    run = replace(karate._run, sites={"scale": karate._run.sites["position_scale"][:, :20]})
    return lambda problem: Fit(problem, run, karate.diagnostics)


def test_locations_alone_give_a_map_and_its_still_picture(fit_of):
    view = fit_of(Located())._repr_html_()
    assert '"names":["north","south"]' in view
    assert re.findall('<img alt="(.*?)[,"]', view) == ["Positions of 2 points"]


def test_a_fit_without_a_picture_shows_its_parameters_and_traces_once(fit_of, tmp_path):
    fit = fit_of(Bare())
    for html in (fit._repr_html_(), fit.report(tmp_path / "report.html").read_text("utf-8")):
        assert re.findall("<h2>(.*)</h2>", html) == ["Parameters", "Traces"]
        assert (html.count("<img"), html.count("<script")) == (1, 0)
        assert "loaded without its model" in html


def test_a_failed_write_leaves_the_older_report_whole(fit_of, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "report.html").write_text("older")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fit_of(Bare()).report(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["older"]
    with pytest.raises(FileNotFoundError, match="no folder"):
        fit_of(Bare()).report(tmp_path / "absent" / "report.html")


def test_a_check_names_what_the_model_misses():
    observed = pd.Series({"big": 9, "small": -9, "fine": 0.5, "void": np.nan, "by: 0": 0.5, "by: 1": 9})
    panels = {name: {name: ""} for name in observed.index[:4]} | {"by": {"by: 0": "0", "by: 1": "1"}}
    replicated = pd.DataFrame(dict.fromkeys(observed.index, np.linspace(0, 1, 20)))
    section = check_section(Check(observed, replicated, panels, 0.9))
    assert section.bullets == [
        "Outside the simulations' 90% interval: big (model too low); small (model too high); by (1 of 2 bins).",
        "Within the simulations' 90% interval: fine.",
    ]


def test_a_large_site_does_not_hide_the_other_parameters():
    summary = pd.DataFrame({"mean": 0.0}, [*(f"big[{k}]" for k in range(100)), "scale"])
    section = parameter_section(summary, 12)
    assert section.table.index[-1] == "scale"
    assert section.paragraphs[0].startswith(f"{len(section.table)} of 101")
