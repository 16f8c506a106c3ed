import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy.stats import norm

import bayesembed as be
from bayesembed.models.dynamics.state_space import accuracy


def test_the_particle_filter_agrees_with_the_kalman_filter_under_singular_noise_and_gaps():
    model = be.StateSpace([1, 0], 1, [[1, 0.5], [0, 0.8]], [0, 0.3], [[1, 0], [1, 1]], [[0.2, 0.1], [0.1, 0.3]])
    values, rng = model.simulate(np.zeros((8, 2)))[0].values.copy(), np.random.default_rng(0)
    values[2], values[5, 0] = np.nan, np.nan
    known = model.bind(values).given({})
    for first in (0, 3):
        runs = [accuracy._Filter(known, first).run(rng) for _ in range(30)]
        ratios = np.exp(
            [run.log_likelihood - known.filtered.log_densities[first + bool(first) :].sum() for run in runs]
        )
        assert ratios.mean() == pytest.approx(1, abs=4 * ratios.std() / 30**0.5)
        sd = known.filtered.covariances().diagonal(axis1=1, axis2=2) ** 0.5
        scores = (
            np.concatenate([accuracy._ancestors(run, rng) for run in runs]) - known.filtered.means()[first:]
        ) / sd[first:]
        np.testing.assert_allclose(scores.mean(axis=0), 0, atol=0.25)
        np.testing.assert_allclose(scores.std(axis=0), 1, atol=0.2)


def exponential(x):
    return jnp.exp(x)


def test_a_skewed_state_fails_by_what_quadrature_gives():
    def fit(value):  # the states are independent
        return be.StateSpace(0, 1, 0, 1, exponential, 1).fit(np.full(20, value), progress=False)

    with pytest.warns(be.ConvergenceWarning, match="too nonlinear"):
        skewed = fit(2.0)
    grid = np.linspace(-6, 6, 4001)
    density, paths = norm.pdf(grid) * norm.pdf(2 - np.exp(grid)), skewed.idata.posterior["state"]
    lower, upper = np.quantile(paths, [0.05, 0.95])
    exact, found = density[(lower < grid) & (grid < upper)].sum() / density.sum(), skewed.diagnostics.accuracy
    assert found.coverage == pytest.approx(exact, abs=4 * found.error)
    with pytest.warns(be.ConvergenceWarning, match="not settled|disagree"):
        assert "lost track" in fit(3000.0).diagnostics.verdict


def bent(x, bend, level):
    return level + x + bend * x**2


@pytest.mark.system
@pytest.mark.parametrize(("bend", "verdict"), [(0.01, "passed"), (0.5, "failed")])
def test_the_extended_filters_likelihood_is_weighed_against_the_particles(bend, verdict):
    """At a predicted state of zero the filter sees no bend, so its posterior is normal, and misses the bend's mean."""
    model = be.StateSpace(0, 1, 0, 1, bent, 1, parameters={"bend": bend, "level": dist.Normal(0, 10)})
    rng = np.random.default_rng(0)
    values = rng.normal(bent(rng.normal(size=30), bend, 0))
    draws = {"level": rng.normal(values.mean(), (2 / 30) ** 0.5, 1000)}
    assert accuracy.of_parameters(model.bind(values), draws, rng).verdict == verdict


def test_observations_without_noise_cannot_be_checked():
    problem = be.StateSpace(0, 1, 0, 1, exponential, 0).bind(np.ones(20))
    assert "needs noise" in accuracy.of_states(problem, {}, None).reason
