"""The compiled messages, the sweep and the program, each against an answer that shares no code with it."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro import handlers
from scipy import stats
from scipy.special import softmax

import bayesembed as be
from bayesembed.models.kernels.latent_tree.moments import column_moments
from bayesembed.models.kernels.latent_tree.prior import draw_prior
from bayesembed.models.kernels.latent_tree.sweep import log_densities
from bayesembed.numerics.convergence import rhat_and_ess

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")

TAME = {"width": dist.LogNormal(-0.3, 0.3), "concentration": dist.LogNormal(1.0, 0.5)}


def gap_in_errors(draws, expected, expected_error=0.0):
    """Of the means of quantities by chain and draw, in Monte Carlo standard errors."""
    error = draws.std(axis=(0, 1)) / np.sqrt(rhat_and_ess(draws, 1)[1])
    return np.abs(draws.mean(axis=(0, 1)) - expected) / np.hypot(error, expected_error)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.sampled_from([1, 2, 5, 16, 19]), st.integers(0, 1000))
def test_messages_equal_the_sum_over_all_states(branching, enumerated, states, seed):
    arranged = branching(rows=6, seed=seed)
    _, truth = be.LatentTree(states, **TAME).simulate(arranged, seed)
    codes = arranged.columns.encode(arranged.table.values)[0]
    expected = np.log([enumerated(arranged.tree, truth.values, row) for row in codes])
    np.testing.assert_allclose(log_densities(arranged.tree, truth.draw, codes)[0], expected, atol=2e-4)


def test_gaps_are_drawn_from_their_conditional_distribution(branching):
    arranged, rng = branching(), np.random.default_rng(0)
    _, truth = be.LatentTree(3, **TAME).simulate(arranged, 1)
    row, problem = np.array([[np.nan, 0.5, -1.0, np.nan, np.nan, 0.3]]), truth._problem
    filled = problem.complete(truth.draw, np.zeros(20_000, int), row, rng)[:, 0]

    def conditional(column, values):
        queries = row.repeat(len(values), axis=0)
        queries[:, column] = values
        return softmax(truth.score(queries))

    grid = np.linspace(-60, 60, 60_001)
    for column in (0, 3):
        assert stats.kstest(np.interp(filled[:, column], grid, conditional(column, grid).cumsum()), "uniform")[1] > 1e-3
    assert stats.chisquare(np.bincount(filled[:, 4].astype(int)), len(filled) * conditional(4, [0, 1, 2]))[1] > 1e-3


def test_the_moments_are_those_of_simulated_rows(branching):
    arranged = branching()
    _, truth = be.LatentTree(4, **TAME).simulate(arranged, 2)
    rows = truth._problem.complete(
        truth.draw, np.zeros(1, int), np.full((100_000, 6), np.nan), np.random.default_rng(0)
    )
    (mean,), (sd,) = column_moments(arranged.tree, arranged.columns, truth.draw)
    for terms, expected in ((rows[0], mean), ((rows[0] - mean) ** 2, sd**2)):
        assert np.all(np.abs(terms.mean(axis=0) - expected) < 4 * stats.sem(terms))


def test_the_sweep_matches_importance_sampling_from_the_prior(branching):
    gap, model = np.nan, be.LatentTree(2, **TAME)
    rows = be.Table([[0.5, 1, gap, -0.4, 0, 0.2], [-0.8, gap, 2, 0.3, 2, gap], [gap, -1, gap, gap, 0, gap]])
    arranged = branching()._replace(table=rows)
    problem, rng = model.bind(arranged), np.random.default_rng(0)
    probes = arranged.columns.encode(np.r_[arranged.table.values, branching(rows=6, seed=4).table.values])[0]

    def quantities(draws):
        densities = log_densities(arranged.tree, draws, probes)
        return np.column_stack([densities, np.log(draws["freedom"][:, [0, 1, 3]] - 3)])

    prior = draw_prior(model, problem.sweep, 100_000, rng)
    weights, values = softmax(log_densities(arranged.tree, prior, problem.codes).sum(axis=1)), quantities(prior)
    expected = weights @ values
    sites = model.fit(arranged, engine=be.Gibbs(100, 4), draws=2500, progress=False)._run.sites
    drawn = np.stack([quantities({site: x[chain] for site, x in sites.items()}) for chain in range(4)])
    assert 1 / (weights @ weights) > 100
    assert gap_in_errors(drawn, expected, np.sqrt(weights**2 @ (values - expected) ** 2)).max() < 4


def test_the_program_has_the_likelihood_of_the_messages(branching):
    arranged, rng = branching(), np.random.default_rng(0)
    problem = be.LatentTree(3).bind(arranged).for_engine(be.NUTS())
    target = problem.target()
    start = target.start(rng) | {"states_free": rng.normal(size=(10, 3)), "levels_2_free": rng.normal(size=(3, 3))}

    @jax.jit
    def run():
        trace = handlers.trace(handlers.substitute(handlers.seed(target.program, 0), start)).get_trace()
        draw = {name: site["value"][None] for name, site in trace.items() if site["type"] == "deterministic"}
        return draw, trace["cells"]["fn"].log_factor

    with jax.enable_x64(True):
        draw, log_likelihood = jax.tree.map(np.array, run())
    np.testing.assert_allclose(log_densities(arranged.tree, draw, problem.codes)[0], log_likelihood, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("engine", [be.NUTS(target_accept=0.9), be.SVI(2000)], ids=["nuts", "svi"])
def test_the_gradient_engines_agree_with_the_sweep(branching, engine):
    arranged, model = branching(rows=25, missing=0.15), be.LatentTree(2, **TAME)
    rows = branching(rows=10, seed=1).table.table
    exact = model.fit(arranged, engine=be.Gibbs(500, 10), draws=5000, progress=False).score_draws(rows)
    drawn = model.fit(arranged, engine=engine, draws=1000, progress=False).score_draws(rows)
    bias = 0 if engine.exact else 0.1 * exact.std(axis=(0, 1))
    error = np.hypot(exact.std(axis=(0, 1)) / np.sqrt(rhat_and_ess(exact, 1)[1]), bias)
    assert gap_in_errors(drawn, exact.mean(axis=(0, 1)), error).max() < 4
    np.testing.assert_allclose(drawn.std(axis=(0, 1)), exact.std(axis=(0, 1)), rtol=0.25)
