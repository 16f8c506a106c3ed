import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import bayesembed as be
from bayesembed.inference.engine import Target
from bayesembed.inference.traced import trace_program

RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(40), RNG.normal(2, 1, 40)])
DATA = {"x": X, "y": pd.Series(X @ [300, -2] + RNG.normal(size=40))}
COVARIANCE = np.linalg.inv(X.T @ X + np.eye(2) / 1000**2)
MEAN = COVARIANCE @ X.T @ DATA["y"]


def regression(x, y, batch=None):
    slopes = numpyro.sample("slopes", dist.Normal(0, 1000).expand([2]).to_event(1))
    numpyro.deterministic("total", slopes.sum())
    with numpyro.plate("row", len(x), subsample_size=batch) as rows:
        numpyro.sample("y", dist.Normal(x[rows] @ slopes, 1), obs=y[rows])


@pytest.fixture(scope="module")
def fit():
    return be.Program(regression).fit(DATA, progress=False)


def test_nuts_matches_the_closed_form(fit):
    assert fit.diagnostics.ok
    table = fit.summary()
    assert table.index.tolist() == ["slopes[0]", "slopes[1]", "total"]
    np.testing.assert_array_less(abs(table["mean"] - [*MEAN, MEAN.sum()]), 4 * table.mcse_mean)
    np.testing.assert_array_less(
        abs(table["sd"] - np.sqrt([*np.diag(COVARIANCE), COVARIANCE.sum()])), 4 * table.mcse_sd
    )


@pytest.mark.parametrize("batch", [None, 20])
@pytest.mark.system
def test_svi_comes_close_with_or_without_minibatches(batch):
    fit = be.Program(regression).fit(DATA | {"batch": batch}, engine="svi", progress=False)
    slopes = fit.idata.posterior["slopes"].to_numpy().reshape(-1, 2)
    sd = np.sqrt(np.diag(COVARIANCE))
    assert fit.diagnostics.uncertainty == "approximate"
    np.testing.assert_array_less(abs(slopes.mean(axis=0) - MEAN), 0.3 * sd)
    np.testing.assert_allclose(slopes.std(axis=0), sd, rtol=0.2)


@pytest.mark.parametrize("engine", ["nuts", "svi"])
@pytest.mark.system
def test_constrained_sites_match_a_dirichlet_posterior(engine):
    def shares(counts):
        with numpyro.handlers.scope(prefix="die"):
            chances = numpyro.sample("chances", dist.Dirichlet(np.ones(3)))
        numpyro.sample("counts", dist.Multinomial(12, chances), obs=counts)

    table = be.Program(shares).fit({"counts": [8, 3, 1]}, engine=engine, progress=False).summary()
    exact = stats.dirichlet([9, 4, 2])
    np.testing.assert_allclose(table["mean"], exact.mean(), atol=0.015)
    np.testing.assert_allclose(table["sd"], np.sqrt(exact.var()), rtol=0.12)


def test_new_data_compile_nothing_and_leave_jax_as_it_was(fit, caplog):
    with jax.log_compiles():
        shifted = be.Program(regression).fit(DATA | {"y": DATA["y"] + 10}, progress=False)
    assert "Finished XLA compilation of jit(_advance)" not in caplog.text
    assert shifted.summary()["mean"]["slopes[0]"] == pytest.approx(MEAN[0] + 10, abs=0.1)
    assert not jax.config.jax_enable_x64


@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
def test_a_value_that_the_function_reads_from_outside_is_read_again():
    outside = {"centre": np.zeros(2000)}

    def program():
        numpyro.sample("x", dist.Normal(outside["centre"], 1))

    def fitted():
        fit = be.Program(program).fit({}, engine=be.SVI(steps=200), chains=1, draws=50, progress=False)
        return float(fit.idata.posterior["x"][..., 1000].mean())

    assert abs(fitted()) < 2
    outside["centre"] = 10.0 * (np.arange(2000) == 1000)
    assert abs(fitted() - 10) < 2


def test_a_saved_fit_opens_alone_and_goes_on_with_its_function(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    alone = be.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(alone.summary(), fit.summary())
    assert repr(alone) == repr(fit)
    with pytest.raises(TypeError, match="model="):
        alone.extend(10)
    whole = be.load(tmp_path / "fit.nc", model=be.Program(regression)).extend(70, progress=False)
    draws = whole.idata.posterior.sizes["draw"]
    unbroken = be.Program(regression).fit(DATA, draws=draws, threads=1, progress=False)
    np.testing.assert_array_equal(whole.idata.posterior["slopes"], unbroken.idata.posterior["slopes"])


def test_a_saved_fit_refuses_its_function_once_that_is_edited(fit, tmp_path):
    def edited(x, y):
        numpyro.sample("slopes", dist.Normal(50, 0.1).expand([2]).to_event(1))

    fit.save(tmp_path / "fit.nc")
    with pytest.raises(be.DataError, match="another model"):
        be.load(tmp_path / "fit.nc", model=be.Program(edited))
    edited.__name__ = "regression"
    with pytest.raises(be.DataError, match="another log density"):
        be.load(tmp_path / "fit.nc", model=be.Program(edited))


@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.system
def test_svi_does_not_pass_a_ridge_that_it_has_not_crossed(seed):
    years = np.column_stack([np.ones(100), np.linspace(2000, 2020, 100)])
    data = {"x": years, "y": years[:, 1] / 2 + np.random.default_rng(0).normal(size=100)}
    assert not be.Program(regression).fit(data, engine="svi", seed=seed, progress=False).diagnostics.ok


@pytest.mark.system
def test_priors_of_matrices_pass_the_check_of_indices():
    def matrices():
        numpyro.sample("cov", dist.Wishart(4, np.eye(2)))
        numpyro.sample("corr", dist.LKJ(2, 1))

    assert trace_program(Target(matrices, {})).call.shapes == (("cov", (3,)), ("corr", (1,)))


def grouped(group):
    numpyro.factor("fit", -(numpyro.sample("means", dist.Normal().expand([3]))[group] ** 2).sum())


def local_in_minibatch():
    with numpyro.plate("row", 12, subsample_size=4):
        numpyro.sample("z", dist.Normal())


def test_verbs_that_need_a_score_say_so_and_the_rest_work(fit, tmp_path):
    for verb in (fit.embedding, fit.rank):
        with pytest.raises(TypeError, match="Program has no"):
            verb()
    assert "slopes[1]" in fit.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "regression" in fit._repr_html_()


def test_a_funnel_is_not_passed_as_converged():
    def funnel():
        numpyro.sample("x", dist.Normal(0, numpyro.sample("scale", dist.LogNormal(0, 3))).expand([9]))

    with pytest.warns(be.ConvergenceWarning):
        assert not be.Program(funnel).fit({}, draws=300, progress=False).diagnostics.ok


@pytest.mark.filterwarnings("ignore:Out-of-support")
@pytest.mark.parametrize(
    ("function", "data", "error", "message"),
    [
        (regression, [X], be.DataError, "dict"),
        (regression, {"x": X}, be.DataError, "'y'"),
        (regression, DATA | {"y": pd.Series(["a"] * 40)}, be.DataError, "'y' holds values that are not numbers"),
        (regression, DATA | {"y": DATA["y"].where(np.arange(40) != 7)}, be.DataError, r"\[7\], site 'y'"),
        (regression, DATA | {"x": X * np.nan}, (be.DataError, ValueError), "not finite|invalid"),
        (regression, DATA | {"batch": 5}, ValueError, "subsample_size"),
        (lambda: numpyro.sample("k", dist.Poisson(1.0), rng_key=jax.random.key(0)), {}, ValueError, "'k' is discrete"),
        (lambda: numpyro.param("w", 0.0), {}, ValueError, "'w' is a `numpyro.param`"),
        (grouped, {"group": [1, 2, 3]}, be.DataError, "index past the end"),
        (grouped, {"group": [[1, 2], [0]]}, be.DataError, "different lengths"),
        (grouped, {"group": [1, None]}, be.DataError, "not numbers"),
        (local_in_minibatch, {}, ValueError, "'z' lies in a subsampled plate"),
        (lambda: None, {}, ValueError, "nothing to infer"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(function, data, error, message):
    with pytest.raises(error, match=message):
        be.Program(function).fit(data, progress=False)
