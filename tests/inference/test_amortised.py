import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import bayesembed as be
from bayesembed.inference import driver
from bayesembed.inference.amortised import Training, with_weights
from bayesembed.inference.engine import Amortised, Target

NOISE = 0.5
VALUES = np.random.default_rng(0).normal(0, np.hypot(1, NOISE), 2000).astype(np.float32)


def model(line, values, rows, done):
    hidden = numpyro.sample("hidden", dist.Normal().expand(rows.shape))
    numpyro.sample("value", dist.Normal(hidden, NOISE), obs=values[rows])


def guide(line, values, rows, done):
    slope, intercept, log_sd = line["weights"]
    numpyro.sample("hidden", dist.Normal(slope * values[rows] + intercept, jnp.exp(log_sd)))


def new_line(key):
    return {"weights": 0.3 * jax.random.normal(key, (3,)), "name": "not trained"}


PROBLEM = Amortised(model, guide, new_line, VALUES, len(VALUES), 128)


def train(steps, chains=2, seed=0, **controls):
    target, controls = Target(None, {}, amortised=PROBLEM), driver.Controls(progress=False, **controls)
    return driver.run(be.SVI(steps), target, chains=chains, draws=1, seed=seed, enough=bool, controls=controls)


def test_training_reaches_the_exact_posterior_and_the_evidence():
    run, shrinkage = train(3000), 1 / (1 + NOISE**2)
    log_evidence = stats.norm(0, np.hypot(1, NOISE)).logpdf(VALUES)
    for weights, elbo in zip(run.sites["weights"][:, 0], run.stats["lp"][:, 0], strict=True):
        line = with_weights(new_line(jax.random.key(0)), weights)
        slope, intercept, log_sd = line["weights"]
        assert line["name"] == "not trained"
        np.testing.assert_allclose(
            [slope, intercept, np.exp(log_sd)], [shrinkage, 0, NOISE * shrinkage**0.5], atol=0.01
        )
        assert elbo == pytest.approx(log_evidence.mean(), abs=4 * log_evidence.std() / (300 * 128) ** 0.5)


@pytest.mark.parametrize("cuts", [[1], [63, 64, 65], [7, 140, 199]])
def test_it_does_not_matter_how_the_steps_are_split(cuts):
    def state_after(cuts):
        training, rng = Training(PROBLEM, 200), np.random.default_rng(0)
        state = training.start(rng)
        for first, stop in zip([0, *cuts], [*cuts, 200], strict=True):
            training.warm(state, range(first, stop), rng)
        return state

    np.testing.assert_equal(state_after(cuts), state_after([]))


def test_the_seed_decides_the_weights_and_the_threads_do_not():
    one, two, other = (train(100, seed=s, threads=t).sites["weights"] for s, t in [(0, 1), (0, 2), (1, 2)])
    np.testing.assert_array_equal(one, two)
    assert len(np.unique([one, other])) == 2 * one.size


def test_training_that_is_cut_short_says_so_and_scores_the_steps_it_made():
    run = train(100_000, max_time=1e-6)
    assert not run.warmed
    np.testing.assert_allclose(run.stats["lp"][:, 0], [state["elbo"][0] for state in run.states])


@pytest.mark.slow
def test_the_chains_threads_keep_the_callers_precision():
    with jax.enable_x64(True):
        assert train(20, threads=2).sites["weights"].dtype == np.float64
