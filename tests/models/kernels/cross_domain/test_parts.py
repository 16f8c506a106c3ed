"""Each part against a plain calculation that shares no code with it."""

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro.infer.util import log_density, potential_energy
from scipy import linalg, sparse, stats
from scipy.special import log_softmax

import bayesembed as be
from bayesembed.models.kernels.cross_domain import cca
from bayesembed.models.kernels.cross_domain.groups import chosen_places, deal, members
from bayesembed.models.kernels.cross_domain.weights import Weights


@pytest.mark.parametrize(("n", "words", "most"), [(12, 20, 1000), (40, 9, 1000), (40, 20, 10)])
def test_cca_solves_the_generalised_eigenproblem(monkeypatch, n, words, most):
    monkeypatch.setattr(cca, "MOST_COMPONENTS", most)
    rng, ridge = np.random.default_rng(0), 0.7
    sides = [rng.random((n, 8)) ** 4 @ rng.random((8, words)) ** 4 for _ in range(2)]
    found = cca.canonical_vectors(*map(sparse.csr_array, sides), dim=3, ridge=ridge)

    centrings = [np.eye(words) - np.outer(np.ones(words), x.sum(axis=0) / x.sum()) for x in sides]
    a, b = (x @ centring for x, centring in zip(sides, centrings, strict=True))
    grams = [x.T @ x + ridge * np.eye(words) for x in (a, b)]
    squares, left = (part[..., :-4:-1] for part in linalg.eigh(a.T @ b @ np.linalg.solve(grams[1], b.T @ a), grams[0]))
    right = np.linalg.solve(grams[1], b.T @ a @ left) / np.sqrt(squares)
    expected = (centrings[0] @ left * squares) @ (centrings[1] @ right * squares).T
    np.testing.assert_allclose(found[0].mean @ found[1].mean.T, expected, atol=1e-4)
    np.testing.assert_allclose(found[0].word_sd ** 2, np.diag(np.linalg.inv(grams[0])), atol=1e-4)


def test_association_is_the_best_likelihood_ratio(translations):
    pairs = be.Pairs(translations(60, words=8))
    rarity, weighted = (Weights.learn(pairs.source, pairs.target, by).of_words for by in ("rarity", "association"))
    own, others = pairs.source.counts.toarray()[:, 3] > 0, pairs.target.counts.toarray().T > 0
    tables = [pd.crosstab(own, other) for other in others if np.corrcoef(own, other)[0, 1] > 0]
    best = max(stats.chi2_contingency(table, correction=False, lambda_="log-likelihood")[0] for table in tables)
    assert weighted[3] / rarity[3] == pytest.approx(1 / (1 + (np.log(2000) / (1 + best / 2)) ** 2))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(4, 3000), st.integers(1, 2))
def test_groups_hold_each_pair_once(n, fewest):
    groups = deal(n, fewest)
    assert sorted(members(groups)) == list(range(n))
    assert groups.shape[1] <= 100
    assert (groups[:, :-1] >= 0).all()
    assert (np.take_along_axis(groups, chosen_places(groups, np.arange(n)), axis=1) == groups).all()


def test_the_compiled_density_is_the_programs(translations):
    model = be.CrossDomain()
    target = model.bind(model.simulate(like=translations(173))[0]).target()

    @jax.jit
    @jax.value_and_grad
    def energy(position):
        free = dict(zip(("temperature", "crowding", "doubt"), position, strict=True))
        return potential_energy(target.program, (), target.arguments, free)

    for position in np.array([[3.0, 0.4, -2.0], [0.5, -0.3, 1.0], [6.0, 1.0, -5.0]]):
        value, gradient = target.subsampled().estimate(position, None)
        with jax.enable_x64(True):
            expected, slopes = map(np.asarray, energy(position))
        assert value == pytest.approx(-expected, rel=1e-5)
        np.testing.assert_allclose(gradient, -slopes, rtol=1e-3, atol=0.01)


def test_the_gaussian_form_is_the_published_likelihood(translations, crossed):
    table, model = translations(7, words=5), be.CrossDomain(2, kernel="gaussian", weights="equal")
    pairs, truth = model.simulate(like=table)
    values, (first, second) = truth.values, (pairs.source.words, pairs.offered.words)
    places = dict(zip(first, values["vector"], strict=False))
    places |= dict(zip(second, values["vector"][len(first) + 16 :], strict=False))

    def overlap(one, other):
        gaps = [places[x] - places[y] for x in one.split() for y in other.split()]
        return np.exp(-np.square(gaps).sum(axis=1) / (2 * values["length_scale"] ** 2)).mean()

    mmd = np.array([overlap(a, a) + overlap(b, b) - 2 * overlap(a, b) for a, b in crossed(table).to_numpy()])
    np.testing.assert_allclose(truth.score(crossed(table), "closeness"), -mmd, atol=1e-12)

    expected = log_softmax(-values["temperature"] * mmd.reshape(7, 7), axis=1)[np.arange(7), pairs.partners].sum()
    target = model.bind(pairs).target()
    with jax.enable_x64(True):

        @jax.jit
        def likelihood(values):
            site = log_density(target.program, (), target.arguments, values)[1]["partner"]
            return site["fn"].log_prob(site["value"]).sum()

        assert float(likelihood(values)) == pytest.approx(expected)
