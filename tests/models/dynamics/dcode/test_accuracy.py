from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax
from scipy.stats import dirichlet_multinomial

import bayesembed as be
from bayesembed.models.dynamics.dcode import accuracy


def test_a_windows_likelihood_is_the_dirichlet_multinomials(shoppers):
    problem, rng = be.DCODE().bind(shoppers), np.random.default_rng(0)
    counts, own = np.zeros(problem.design.shape), np.array([2, 7])
    counts[*problem.observed.cells.T] = problem.observed.counts
    window, logs = accuracy.Window(problem.design, problem.observed, own, 6), {"overdispersion": -0.5, "habit": -1}
    features, places = rng.normal(0, 0.5, (4, 16, 3)), rng.normal(0, 0.5, (2, 4, 2, 2))
    seen = counts[6:, own]
    earlier = (counts.cumsum(axis=0) - counts)[6:, own] * np.exp(logs["habit"] - problem.design.typical_activity)

    def expected(places):
        shares = softmax(2 * places @ features[..., :2].mT + features[:, None, :, 2], axis=2)
        shares = (1 + earlier.sum(axis=2, keepdims=True)) * shares + earlier
        shapes = shares / shares.sum(axis=2, keepdims=True) * seen.sum(axis=2, keepdims=True) / np.exp(-0.5)
        return dirichlet_multinomial.logpmf(seen, shapes, seen.sum(axis=2)).sum(axis=0)

    (first, gradient), (second, _) = (window.log_likelihood(x, features, logs) for x in places)
    np.testing.assert_allclose(first - second, expected(places[0]) - expected(places[1]))
    slopes = approx_fprime(places[0].ravel(), lambda x: expected(x.reshape(4, 2, 2)).sum(), 1e-6)
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=2e-3)


@pytest.mark.parametrize("window", [12, 5])
def test_the_smoother_passes_unless_it_overrates_the_counts(shoppers, monkeypatch, window):
    monkeypatch.setattr(accuracy, "_WINDOW", window)
    engine = be.Kalman(covariance="block", max_draws=60)
    fit = be.DCODE().fit(shoppers, engine=engine, chains=2, progress=False)
    assert fit.diagnostics.accuracy.verdict == "passed"

    sampler, rng = engine.sampler(fit._problem.target()), np.random.default_rng(0)
    for state in fit._run.states:
        for name in ("entity precision", "entity information"):
            state[name] *= 5
    batches = [sampler.draw(state, range(300, 360), rng).sites for state in fit._run.states]
    sites = {site: np.stack([batch[site] for batch in batches]) for site in batches[0]}
    assert fit._problem.accuracy(replace(fit._run, sites=sites, sampler=sampler), rng, 1).verdict == "failed"
