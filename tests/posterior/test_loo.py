"""Cross-validation and comparison, on a model whose leave-one-out densities have a closed form."""

import multiprocessing
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from arviz_stats import loo as arviz_loo
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import bayesembed as be
from bayesembed.inference.engine import Target
from bayesembed.models.base import Model
from bayesembed.posterior import importance
from bayesembed.posterior.problem import Problem
from bayesembed.posterior.refits import deal_folds, folds_needed
from bayesembed.posterior.units import Units

QUIET = {"progress": False}


@dataclass(frozen=True, eq=False, repr=False)
class Mean(Model):
    """Normal values around an unknown mean, whose prior has a standard deviation of 10."""

    noise: float = 1.0
    precise: str = ""  # the label of a value with little noise
    leak: str = ""
    engines = ("exact",)

    def bind(self, data):
        return MeanProblem(self, data, data)

    def from_dataset(self, dataset):
        raise NotImplementedError

    def noises(self, labels):
        return np.where(labels == self.precise, 0.02, self.noise)

    def posterior(self, values):
        weights = self.noises(values.index) ** -2.0
        precision = 0.01 + weights.sum()
        return weights @ values / precision, precision**-0.5

    def exact_loo(self, data):
        mean, sd = np.transpose([self.posterior(data.drop(label)) for label in data.index])
        return stats.norm.logpdf(data, mean, np.hypot(sd, self.noises(data.index)))


@dataclass
class MeanProblem(Problem):
    model: Mean
    data: pd.Series
    seen: pd.Series

    def target(self):
        mean, sd = self.model.posterior(self.seen)
        return Target(None, {}, closed_form=lambda count, rng: {"mean": rng.normal(mean, sd, count)})

    def default_engine(self):
        return be.Exact()

    def describe(self):
        return []

    def to_dataset(self):
        raise NotImplementedError

    def units(self):
        rows = np.arange(len(self.data))
        return Units("value", self.data.index, self.data.to_numpy(), rows, "density", leak=self.model.leak)

    def unit_log_likelihood(self, draws, units):
        noises = self.model.noises(units.labels)
        return lambda rows: stats.norm.logpdf(units.outcomes[rows], draws["mean"][:, None], noises[rows])

    def without(self, units):
        return replace(self, seen=self.data.drop(units.labels))


VALUES = pd.Series(np.random.default_rng(0).normal(1, 1, 12), list("abcdefghijkl"))


def fitted(data=VALUES, draws=1000, **model):
    return Mean(**model).fit(data, draws=draws, **QUIET)


def test_importance_sampling_agrees_with_arviz_and_the_closed_form():
    fit = fitted()
    result, means = fit.loo(**QUIET), fit._run.sites["mean"]
    groups = {
        "posterior": xr.Dataset({"mean": (("chain", "draw"), means)}),
        "log_likelihood": xr.Dataset({"y": (("chain", "draw", "unit"), stats.norm.logpdf(VALUES, means[..., None]))}),
    }
    theirs = arviz_loo(xr.DataTree.from_dict(groups), pointwise=True, reff=1.0)
    np.testing.assert_allclose([result.elpd, result.se, result.p_loo], [theirs.elpd, theirs.se, theirs.p])
    np.testing.assert_allclose(result.pointwise["pareto_k"], theirs.pareto_k)
    np.testing.assert_allclose(result.pointwise["elpd"], fit.model.exact_loo(VALUES), atol=0.05)
    assert (result.refits, result.ok, list(result.pointwise.index)) == (0, True, list(VALUES.index))


def test_a_refit_mends_the_unit_for_which_importance_sampling_fails():
    # A precise value all but fixes the mean, so the draws never visit where it would lie without that value.
    fit = fitted(VALUES[:4], 5000, precise="d")
    exact = fit.model.exact_loo(VALUES[:4])
    with pytest.warns(be.ConvergenceWarning, match="elpd may be too high"):
        plain = fit.loo(refit="never", **QUIET)
    assert plain.elpd > exact.sum() + 0.5
    assert not plain.ok
    result = fit.loo(**QUIET)
    assert result.pointwise["method"].tolist() == ["psis"] * 3 + ["refit"]
    np.testing.assert_allclose(result.pointwise["elpd"], exact, atol=0.2)  # four times the refit's Monte Carlo error


def test_as_many_folds_as_units_is_exact_on_any_executor():
    fit = fitted(draws=4000)
    result = fit.loo(12, refit="all", **QUIET)
    np.testing.assert_allclose(result.pointwise["elpd"], fit.model.exact_loo(VALUES), atol=0.04)
    with ThreadPoolExecutor(2) as pool:
        pd.testing.assert_frame_equal(fit.loo(12, refit="all", executor=pool, **QUIET).pointwise, result.pointwise)
    assert fit.loo(12, refit="all", seed=1, **QUIET).elpd != result.elpd


def test_a_heavy_tail_of_no_size_passes_and_is_accurate():
    log_odds = np.random.default_rng(0).normal([-18, -1], 4, (4000, 2))
    log_likelihood = -np.logaddexp(0, log_odds)
    found = importance.reweigh(log_likelihood)
    assert (found.pareto_k > 0.7).all()
    assert found.is_sound.tolist() == [True, False]
    assert found.elpd[0] == pytest.approx(-np.log1p(np.exp(-18 + 4**2 / 2)), abs=1e-4)


@pytest.mark.parametrize("n_draws", [100, 1000, 8000])
def test_smoothing_equals_arviz_from_light_tails_to_absurd_ones(n_draws):
    values = -np.logaddexp(0, np.random.default_rng(0).normal(0, [0.01, 0.3, 1, 3, 10, 60], (n_draws, 6)))
    log_weights, pareto_k = array_stats.psislw(values.T.copy())
    found = importance.reweigh(values)
    np.testing.assert_allclose(found.pareto_k, pareto_k, rtol=1e-8)
    np.testing.assert_allclose(found.elpd, special.logsumexp(log_weights + values.T, axis=1), rtol=1e-8)
    np.testing.assert_allclose(found.fitted, special.logsumexp(values, axis=0, b=1 / n_draws))


def test_constant_tied_and_impossible_likelihoods_and_few_draws():
    values = np.tile([-1.0, -1.0, -1.0], (1000, 1))
    values[::2, 1], values[0, 2] = -2, -np.inf
    found = importance.reweigh(values)
    np.testing.assert_allclose(found.elpd, [-1, -np.log((np.e + np.e**2) / 2), -np.inf])
    np.testing.assert_allclose(found.fitted, np.log(np.exp(values).mean(axis=0)))
    assert found.is_sound.tolist() == [True, True, False]
    assert importance.reweigh(values[:20]).is_sound.tolist() == [True, False, False]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 10))
def test_folds_part_the_units_and_spread_each_node_in_any_order(seed, folds):
    rng, pairs = np.random.default_rng(seed), np.array(nx.barabasi_albert_graph(40, 3, seed).edges)
    units = Units("pair", pd.MultiIndex.from_arrays(pairs.T), np.ones(len(pairs)), pairs, "probability", pairs)
    parts = deal_folds(units, folds, seed)
    assert sorted(np.concatenate(parts)) == list(range(len(pairs)))
    fair = np.ceil(np.bincount(pairs.ravel()) / folds)
    assert all((np.bincount(pairs[part].ravel(), minlength=40) <= fair + 2).all() for part in parts)
    shuffled = units.take(rng.permutation(len(units)))
    assert [set(shuffled.labels[x]) for x in deal_folds(shuffled, folds, seed)] == [set(units.labels[x]) for x in parts]


def test_scattered_failures_need_few_folds():
    ring = np.array(nx.cycle_graph(500).edges)
    pairs = np.vstack([ring, [[0, 100], [0, 200], [0, 300]]])
    units = Units("pair", pd.RangeIndex(503), np.r_[np.ones(500), 0, 0, 0], pairs, "probability", pairs)
    assert folds_needed(units, np.arange(10, 110, 10)) == 1
    assert folds_needed(units, np.arange(10, 410, 10)) == 4  # 2% of the ties in each
    assert folds_needed(units, np.arange(500, 503)) == 3  # all of one node


def test_a_sample_states_its_own_error():
    values, errors = np.random.default_rng(0).exponential(size=400), []
    for trial in range(300):
        rows = np.arange(400)
        sample = Units("row", pd.Index(rows + 400 * trial), values, rows, "density").at_most(100)
        errors.append((sample.total(sample.outcomes) - values.sum()) / sample.sampling_error(sample.outcomes))
    assert np.std(errors) == pytest.approx(1, abs=0.15)
    assert sample.error(sample.outcomes) == pytest.approx(sample.outcomes.std() * np.sqrt(400 + 400 * 3))


def test_comparison_pairs_the_units_in_any_order():
    fits = {"wide": fitted(noise=3.0), "right": fitted(VALUES[::-1]), "narrow": fitted(noise=0.5).loo(**QUIET)}
    table = be.compare(fits, **QUIET)
    exact = np.array([Mean(noise).exact_loo(VALUES) for noise in (1.0, 0.5, 3.0)])
    assert table.index.tolist() == ["right", "narrow", "wide"]
    np.testing.assert_allclose(table["difference"], (exact - exact[0]).sum(axis=1), atol=0.2)
    np.testing.assert_allclose(table["difference_se"], (exact - exact[0]).std(axis=1) * 12**0.5, atol=0.1)

    def loss(weights):
        return -np.log(np.abs(weights) @ np.exp(exact) / np.abs(weights).sum()).sum()

    best = np.abs(optimize.minimize(loss, np.ones(3), method="Nelder-Mead").x)
    np.testing.assert_allclose(table["weight"], best / best.sum(), atol=0.05)


def test_if_one_model_needs_folds_all_get_them():
    plain, leaky = fitted(), fitted(leak="it peeks")
    table = be.compare({"plain": plain, "leaky": leaky}, folds=2, **QUIET)
    assert table["difference"].tolist() == [0, 0]
    table = be.compare({"plain": plain.loo(**QUIET), "leaky": leaky}, folds=2, **QUIET)
    assert "refit='all'" in table.loc["plain", "notes"]
    assert "difference_se" in repr(table)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (VALUES[1:], "one has 12 values and the other 11"),
        (VALUES.rename({"c": "z"}), "only the first has the value 'c'"),
        (VALUES.mask(VALUES.index == "d", 0), "outcomes differ in 1 value, such as 'd'"),
    ],
)
def test_other_data_are_refused(other, cause):
    with pytest.raises(be.DataError, match=cause):
        be.compare({"a": fitted(draws=5), "b": fitted(other, draws=5)})


def test_bad_requests_name_the_remedy():
    fit = fitted(draws=5)
    for options, message in (({"folds": 1}, "at least 2"), ({"refit": True}, "'auto'"), ({"seed": -1}, "`seed`")):
        with pytest.raises(ValueError, match=message):
            fit.loo(**options)
    with pytest.raises(ValueError, match="only by refits, as it peeks"):
        fitted(draws=5, leak="it peeks").loo(refit="never")
    with pytest.raises(be.DataError, match="at least two values"):
        fitted(VALUES[:1], draws=5).loo()
    for fits in ([fit, fit], {"a": fit}, {"a": fit, "b": Mean()}):
        with pytest.raises(TypeError, match="Give"):
            be.compare(fits)
    with pytest.raises(TypeError, match="KernelMean has no likelihood"):
        be.KernelMean().fit(VALUES.to_numpy(), **QUIET).loo()


def test_failed_refits_are_reported(quick_fit):
    fit = quick_fit(nx.karate_club_graph(), engine=be.Gibbs(warmup=0), draws=6)
    with pytest.warns(be.ConvergenceWarning, match="2 of 2 refits failed"):
        result = fit.loo(2, **QUIET)
    assert "fit itself failed" in repr(result)
    assert "2 of 2 refits failed" in result._repr_html_()
    assert sum(len(dots.get_offsets()) for dots in result.plot().axes[0].collections) == 561


@pytest.mark.system
@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
def test_refits_in_other_processes_give_the_same(quick_fit):
    fits = {"space": quick_fit(nx.florentine_families_graph())}
    fits["blocks"] = quick_fit(nx.florentine_families_graph(), be.BlockModel())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for fit in fits.values():
            there = fit.loo(2, refit="all", executor=pool, **QUIET)
            pd.testing.assert_frame_equal(there.pointwise, fit.loo(2, refit="all", **QUIET).pointwise)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
def test_memory_at_a_thousand_nodes_and_two_thousand_draws():
    network = nx.random_geometric_graph(1000, 0.06, seed=0)
    fit = be.BlockModel(4).fit(network, engine=be.Gibbs(warmup=50), draws=500, **QUIET)
    tracemalloc.start()
    result = fit.loo(2, **QUIET)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e8
    assert result.pointwise["weight"].sum() == pytest.approx(499_500)
