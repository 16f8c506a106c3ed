"""Every exported model has the whole workflow. `make test-contract` runs this on the oldest and newest Python."""

import html
import io

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from cases import CASES, MODELS, ODD, SAVED

import bayesembed as be
from bayesembed.posterior.storage import FORMAT_VERSION

pytestmark = [
    pytest.mark.contract,
    pytest.mark.filterwarnings(
        "ignore::bayesembed.ConvergenceWarning", "ignore::matplotlib.MatplotlibDeprecationWarning"
    ),
]


def diagnostics(case, fit):
    verdict = fit.diagnostics
    assert verdict.uncertainty in ("posterior", "approximate", "bootstrap")
    assert np.isnan(verdict.rhat_max) != fit.engine.exact
    assert not (fit.engine.exact and verdict.ok)  # twenty draws are too few
    assert verdict.verdict in repr(fit)


def arviz(case, fit):
    assert type(fit.idata) is type(az.from_dict({}))
    smallest = min(fit.idata.posterior.data_vars.values(), key=lambda draws: draws.size or np.inf)
    with np.errstate(all="ignore"):
        table = az.summary(fit.idata, round_to="none")
    assert len(table) == sum(draws[0, 0].size for draws in fit.idata.posterior.data_vars.values())
    assert np.isfinite(table["mean"]).all()
    assert np.isfinite(fit.summary()["mean"]).all()
    plt.switch_backend("agg")
    az.plot_trace(fit.idata, var_names=[smallest.name], coords={x: smallest[x].values[:2] for x in smallest.dims[2:]})
    assert any(axes.lines for axes in plt.gcf().axes)
    plt.close("all")


def predict(case, fit):
    table = fit.predict(case.rows)
    assert list(table) == ["mean", "sd", "lower", "upper"]
    assert (table["lower"] <= table["upper"]).all()
    np.testing.assert_allclose(table["mean"], fit.score_draws(case.rows).mean(axis=(0, 1)), rtol=1e-5, atol=1e-9)
    best = fit.rank_rows(case.rows, k=3)
    np.testing.assert_allclose(best["mean"], np.sort(table["mean"])[::-1], rtol=1e-5, atol=1e-9)


def rank(case, fit):
    is_table = isinstance(case.model, be.LatentTree | be.LowRankKernel | be.KernelMean)
    best = fit.rank(k=2, candidates=[-2.0, 0.0, 2.0] if is_table else None, **case.query)
    assert len(best) == 2
    assert best["mean"].is_monotonic_decreasing
    assert (best["rank_lower"] <= best["rank_upper"]).all()
    assert best["p_top_k"].between(0, 1).all()
    fit.plot_ranking(best).savefig(io.BytesIO())


def check(case, fit):
    result = fit.check(n=10)
    assert list(result.table) == ["observed", "lower", "upper", "p_value"]
    assert (result.table["lower"] < result.table["upper"]).any()
    result.plot().savefig(io.BytesIO())


def plot(case, fit):
    figure = fit.plot()
    figure.savefig(io.BytesIO())
    assert any(axes.has_data() for axes in figure.axes)


def report(case, fit):
    for page in (fit.report("report.html").read_text("utf-8"), fit._repr_html_()):
        assert fit.diagnostics.verdict in html.unescape(page)
        assert ODD not in page
        assert 'src="http' not in page


def save_and_load(case, fit):
    fit.save("fit.nc")
    loaded = case.load("fit.nc")
    assert (type(loaded), repr(loaded)) == (type(fit), repr(fit))
    pd.testing.assert_frame_equal(be.load("fit.nc").summary(), fit.summary())
    np.testing.assert_array_equal(*(case.answer(each.extend(2, progress=False)) for each in (loaded, fit)))


@pytest.mark.parametrize("name", MODELS)
def test_the_whole_workflow(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = CASES[name]
    fit = case.fit()
    for verb in (diagnostics, arviz, predict, rank, check, plot, report, save_and_load):
        if verb.__name__ not in case.lacks:
            verb(case, fit)
        else:
            with pytest.raises((TypeError, be.DataError), match=r"has no |DataFrame"):
                verb(case, fit)


@pytest.mark.parametrize("name", MODELS)
def test_its_saved_fits_still_open_and_give_their_answers(name):
    paths = sorted(SAVED.glob(f"*/{name}.nc"))
    assert SAVED / f"format_{FORMAT_VERSION}" / f"{name}.nc" in paths, "Run tests/contract/cases.py to save one."
    for path in paths:
        fit, answer = CASES[name].load(path), np.loadtxt(path.with_suffix(".txt"))
        np.testing.assert_allclose(CASES[name].answer(fit).ravel(), answer, rtol=1e-4, atol=1e-6)
        assert fit.extend(2, progress=False).idata.posterior.sizes["draw"] == 12
