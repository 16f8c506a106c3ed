"""Whether stated chances and intervals are right."""

import warnings

import numpy as np
import pytest
from scipy.special import softmax

import bayesembed as be
from bayesembed.models.kernels.cross_domain.luck import unrevealed_error
from bayesembed.posterior.problem import flatten


def top_guesses(fit, blocks, crossed, within="source"):
    stated, hits = [], []
    for block in blocks:
        block = block.drop_duplicates("source").drop_duplicates("target")
        best = fit.rank_rows(crossed(block), within=within, k=1)
        stated.append(best["p_top_k"].to_numpy())
        hits.append(best.index % (len(block) + 1) == 0)
    return np.concatenate(stated), np.concatenate(hits)


def test_p_top_k_is_the_predictive_chance(fit, translations, crossed):
    new = translations(6, seed=5, noise=0.9)
    table, temperature = crossed(new), fit._run.sites["temperature"][..., None, None]
    bags = fit.data.source.like(table["source"]), fit.data.offered.like(table["target"])
    closeness = fit._problem.space.closeness(flatten(fit._run.sites), *bags)(np.arange(36), np.arange(36))
    closeness = closeness.reshape(*temperature.shape[:2], 6, 6)
    chances = softmax(temperature * closeness, axis=-1).mean(axis=(0, 1))
    best = fit.rank_rows(table, within="source", k=1)
    np.testing.assert_allclose(best["p_top_k"], chances.max(axis=1), atol=4 * 0.5 / np.sqrt(temperature.size))
    np.testing.assert_allclose(np.exp(fit.log_predictive(new)), np.diag(chances), rtol=1e-5)


def test_closeness_is_refused_where_its_interval_would_leave_out_the_vectors_error(fit, translations):
    with pytest.raises(ValueError, match="no interval of its own"):
        fit.predict(translations(2), kind="closeness")


def test_stated_chances_match_the_hit_rate_on_new_pairs(fit, translations, crossed):
    stated, hits = top_guesses(fit, [translations(20, seed) for seed in range(1, 13)], crossed)
    assert 0.5 < hits.mean() < 0.9
    for part in (stated < np.median(stated), stated >= np.median(stated)):
        assert abs((hits - stated)[part].sum()) < 3 * np.sqrt((stated * (1 - stated))[part].sum())


def test_unrelated_sides_give_no_confidence(translations, crossed, quick_fit):
    """With more words than pairs, CCA matches the fitted pairs perfectly. Only held-out pairs show that it is luck."""
    fit = quick_fit(translations(100, words=300, noise=1), be.CrossDomain(), engine=be.NUTS(warmup=50))
    stated, _ = top_guesses(fit, [translations(20, seed=1, words=300, noise=1)], crossed)
    assert stated.mean() < 2 / 20


def test_svi_agrees_with_nuts(fit):
    approximate = be.CrossDomain(weights="rarity").fit(
        fit.data, engine=be.SVI(steps=400, max_draws=150), progress=False
    )
    assert approximate.diagnostics.ok
    for site, exact in fit._run.sites.items():
        exact, found = (x if site == "crowding" else np.log(x) for x in (exact, approximate._run.sites[site]))
        assert abs(found.mean() - exact.mean()) < 0.3 * exact.std()
        assert found.std() == pytest.approx(exact.std(), rel=0.2)


def test_simulated_pairs_return_the_scalars(translations):
    """Under the word vectors that made them, which a refit would have to estimate."""
    model = be.CrossDomain()
    problem = model.bind(translations(400))
    truth = {"temperature": np.array([9.0]), "crowding": np.array([0.8]), "doubt": np.array([0.2])}
    target = problem.resample(truth, np.random.default_rng(0))
    sampler, rng = be.NUTS(warmup=200).sampler(target), np.random.default_rng(0)
    sampler.warm(state := sampler.start(rng), range(200), rng)
    draws = sampler.draw(state, range(200, 600), rng).sites
    assert draws["temperature"].std() < 1
    assert all(abs(draws[site].mean() - true) < 3 * draws[site].std() for site, true in truth.items())


def test_the_blur_widens_intervals_and_changes_neither_means_nor_ranks(fit, translations, crossed, monkeypatch):
    table = crossed(translations(6, seed=1))
    blurred, blur = fit.rank_rows(table, k=36).sort_index(), fit._problem.space.blur
    monkeypatch.setattr(fit._problem.space, "blur", 0.0)
    plain = fit.rank_rows(table, k=36).sort_index()
    same = ["mean", "rank_lower", "rank_upper", "p_top_k"]
    np.testing.assert_allclose(blurred[same], plain[same], atol=1e-9)
    assert blur > 0
    assert (blurred["sd"] ** 2 - plain["sd"] ** 2).mean() == pytest.approx(blur**2, rel=0.2)


def test_only_errors_that_change_no_choice_are_unrevealed():
    rng, everyone = np.random.default_rng(0), np.ones((4000, 2), bool)
    scores, shared, own = rng.normal(0, [[[1]], [[0.1]], [[0.1]]], (3, 4000, 2))
    assert unrevealed_error(scores, shared[:, [0, 0]], everyone) == pytest.approx(0.1, rel=0.05)
    assert unrevealed_error(scores, own, everyone) < 0.05  # between two, Gumbel noise can pass for normal


def coverage(model, like, table, seeds, kind=None, **options):
    covered = []
    for seed in range(seeds):
        pairs, truth = model.simulate(like=like, seed=seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", be.ConvergenceWarning)
            found = model.fit(pairs, progress=False, **options).predict(table, kind=kind)
        true = truth.score(table, kind)
        covered.append((found["lower"] <= true) & (true <= found["upper"]))
    return np.mean(covered)


@pytest.mark.slow
def test_match_scores_cover_the_truth(translations, crossed):
    table, options = crossed(translations(20, seed=1)), {"engine": be.NUTS(warmup=100), "draws": 100}
    assert 0.85 < coverage(be.CrossDomain(), translations(400), table, 20, **options) < 0.95


@pytest.mark.slow
def test_the_gaussian_form_covers_the_true_closeness(translations, crossed):
    model, table = be.CrossDomain(2, kernel="gaussian"), crossed(translations(15, seed=1, words=14))
    assert 0.85 < coverage(model, translations(60, words=12), table, 20, "closeness", chains=1) < 0.95


@pytest.mark.slow
def test_svi_agrees_with_nuts_in_the_gaussian_form(translations, crossed):
    model, pairs = be.CrossDomain(3, kernel="gaussian"), translations(120, words=8)
    table = crossed(translations(10, seed=1, words=8))
    fits = (model.fit(pairs, engine=engine, progress=False) for engine in ("nuts", "svi"))
    exact, found = (fit.predict(table, kind="closeness") for fit in fits)
    assert np.median(abs(found["mean"] - exact["mean"]) / exact["sd"]) < 0.3
    assert np.median(found["sd"] / exact["sd"]) == pytest.approx(1, abs=0.2)
