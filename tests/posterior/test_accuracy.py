import dataclasses
import warnings

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import bayesembed as be
from bayesembed.inference.exact_run import follow
from bayesembed.posterior.accuracy import Reference, assess

PLAIN = be.SVI(correct=False, steps=600, max_draws=200)


def normal(rho):
    precision = np.linalg.inv([[1, rho], [rho, 1]])
    return lambda x: (-np.vecdot(x, x @ precision) / 2, -x @ precision)


def followed(draws, slopes, rng, leaps=150, chains=16):
    return Reference(draws, follow(slopes, draws[:chains], leaps, rng), draws[:chains])


def test_the_exact_run_leaves_a_skewed_distribution_as_it_is():
    rng = np.random.default_rng(0)
    starts = np.log(rng.exponential(size=(4000, 1)))
    ends = follow(lambda x: ((x - np.exp(x))[:, 0], 1 - np.exp(x)), starts, 50, rng)[:, -1]
    assert abs(np.corrcoef(starts.T, ends.T)[0, 1]) < 0.2
    assert np.exp(ends).mean() == pytest.approx(1, abs=4 / 4000**0.5)
    assert np.mean(np.exp(ends) < 0.1) == pytest.approx(1 - np.exp(-0.1), abs=4 * 0.3 / 4000**0.5)


def test_the_exact_run_keeps_to_its_budget_and_to_where_the_density_is_finite():
    rng, calls = np.random.default_rng(0), []

    def slopes(x):
        calls.append(np.isfinite(x).all())
        return np.log(x[:, 0]) - x[:, 0], np.where(x > 0, 1 / x - 1, np.nan)

    assert (follow(slopes, rng.gamma(2, size=(16, 1)), 100, rng) > 0).all()
    assert all(calls)
    assert len(calls) <= 100


@settings(max_examples=15, deadline=None, derandomize=True)
@given(spread=st.floats(0.3, 1.4), shift=st.floats(-1.5, 1.5), unit=st.sampled_from([1e-6, 1.0, 1e6]))
def test_the_figures_are_those_of_two_normals(spread, shift, unit):
    rng = np.random.default_rng(0)
    reference = Reference(unit * rng.normal(shift, spread, (2000, 30)), unit * rng.normal(size=(50, 10, 30)))
    found, end = assess("", {"x": reference}), norm.ppf(0.95) * spread
    coverage = norm.cdf(shift + end) - norm.cdf(shift - end)
    assert found.coverage == pytest.approx(coverage, abs=4 * found.error)
    assert (found.spread, found.shift) == pytest.approx((spread, abs(shift)), abs=0.05)
    if abs(coverage - 0.85) > 0.02:
        assert (found.verdict == "failed") == (coverage < 0.85)


def test_exact_draws_seldom_raise_an_alarm():
    rng, cov = np.random.default_rng(0), [[1, 0.8], [0.8, 1]]
    references = (followed(rng.multivariate_normal([0, 0], cov, 400), normal(0.8), rng, 60) for _ in range(60))
    verdicts = [assess("", {"x": reference}).verdict for reference in references]
    assert verdicts.count("failed") <= 1
    assert verdicts.count("passed") >= 50


def test_chains_that_hardly_move_pass_nothing():
    rng, rho = np.random.default_rng(0), 1 - 1e-6
    draws = rng.multivariate_normal([1, 1], [[1, rho], [rho, 1]], 1000)  # a standard deviation off, along the ridge
    slow = followed(draws, normal(rho), rng)
    assert "moved too little" in str(assess("a run", {"x": slow}))
    quick = Reference(rng.normal(size=(1000, 9)), rng.normal(size=(16, slow.exact.shape[1], 9)))
    both = assess("a run", {"x": slow, "y": quick})
    assert (both.verdict, both.compared, both.undecided) == ("passed", ["y"], ["x"])


def test_one_bad_coefficient_is_not_hidden_by_good_ones_nor_a_constant_taken_for_one():
    rng = np.random.default_rng(0)
    fitted, exact = rng.normal(size=(1000, 20)), rng.normal(size=(16, 8, 20))
    fitted[:, 0], exact[..., 0] = 0.1, np.float32(0.1)
    assert assess("", {"b": Reference(fitted, exact)}).verdict == "passed"
    fitted[:, 7] *= 0.4
    assert assess("", {"b": Reference(fitted, exact)}).compared == ["entry 7 of b"]


def test_a_much_wider_fit_does_not_pass():
    rng = np.random.default_rng(0)
    assert (
        "times as wide" in assess("", {"x": Reference(rng.normal(0, 3, (500, 4)), rng.normal(size=(16, 8, 4)))}).reason
    )


def pair(rho):
    first = numpyro.sample("first", dist.Normal())
    numpyro.sample("second", dist.LogNormal(rho * first, (1 - rho**2) ** 0.5))


def fit_pair(rho, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", be.ConvergenceWarning)
        return be.Program(pair).fit({"rho": np.array(rho)}, **{"engine": PLAIN, "progress": False} | options)


@pytest.fixture(scope="module")
def narrow():
    with pytest.warns(be.ConvergenceWarning, match=r"is off for .* `engine=be.SVI\(correct=True\)`"):
        return be.Program(pair).fit({"rho": np.array(0.9)}, engine=PLAIN, progress=False)


def test_independent_gaussians_fail_on_a_correlated_posterior_and_pass_on_another(narrow):
    accuracy = narrow.diagnostics.accuracy
    assert (accuracy.verdict, narrow.diagnostics.ok) == ("failed", False)
    assert accuracy.coverage == pytest.approx(2 * norm.cdf(norm.ppf(0.95) * 0.19**0.5) - 1, abs=3 * accuracy.error)
    assert "It failed a check against a short exact run" in repr(narrow)
    assert fit_pair(0.0).diagnostics.accuracy.verdict == "passed"


@pytest.mark.system
def test_the_check_leaves_the_draws_alone_and_depends_on_no_thread(narrow, monkeypatch):
    monkeypatch.setattr("bayesembed.posterior.audit._THREADS_FROM", 0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", be.ConvergenceWarning)
        longer = fit_pair(0.9, draws=100, threads=1).extend(100, threads=3, progress=False)
    assert longer.diagnostics.accuracy == narrow.diagnostics.accuracy
    assert longer.idata.posterior.equals(narrow.idata.posterior)


def test_the_outcome_is_saved(narrow, tmp_path):
    narrow.save(tmp_path / "fit.nc")
    assert be.load(tmp_path / "fit.nc").diagnostics.accuracy == narrow.diagnostics.accuracy


def test_a_check_that_cannot_be_made_says_why(narrow):
    def interrupted(*_):
        raise KeyboardInterrupt

    def reason(check=None, **changes):
        run, blank = dataclasses.replace(narrow._run, **changes), dataclasses.replace(narrow.diagnostics, problems=[])
        diagnostics = narrow._problem.monitor(1).audited(blank, run, check)
        assert (diagnostics.accuracy.verdict, diagnostics.ok) == ("skipped", True)
        return diagnostics.verdict

    assert "cut short" in reason(ending="interrupt")
    assert "cut short" in reason(warmed=False)
    assert "was interrupted" in reason(interrupted)
    assert "fewer than 40 draws" in fit_pair(0.9, engine=be.SVI(20), draws=5).diagnostics.verdict
    assert "cost" in fit_pair(0.9, engine=be.SVI(20), draws=10).diagnostics.verdict


def test_an_exact_fit_has_no_check():
    assert be.StateSpace(0, 1, 1, 1, 1, 1).fit([1.0, 2.0], progress=False).diagnostics.accuracy is None


def regression(x, y, batch):
    slopes = numpyro.sample("slopes", dist.Normal(0, 5).expand([2]))
    with numpyro.plate("row", len(y), subsample_size=batch) as rows:
        mean = numpyro.deterministic("mean", x[rows] @ slopes)
        numpyro.sample("y", dist.Normal(mean), obs=y[rows])


@pytest.mark.system
def test_minibatches_are_checked_against_all_the_data():
    rng = np.random.default_rng(0)
    x = rng.normal([0, 0], [1, 0.3], (200, 2)) @ [[1, 1], [0, 1]]
    with pytest.warns(be.ConvergenceWarning, match="off for slopes"):
        fit = be.Program(regression).fit(
            {"x": x, "y": rng.normal(x @ [1, 2]), "batch": 100}, engine=PLAIN, progress=False
        )
    exact = np.linalg.inv(x.T @ x + np.eye(2) / 25).diagonal() ** 0.5
    assert fit.diagnostics.accuracy.spread == pytest.approx(np.mean(fit.summary()["sd"][:2] / exact), rel=0.5)
