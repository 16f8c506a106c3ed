"""The engines on compiled densities whose moments are known."""

import numpy as np
import pytest
from numba import njit
from scipy import stats

import bayesembed as be
from bayesembed.inference import driver
from bayesembed.inference.engine import Compiled, Target
from bayesembed.inference.tempering import POWERS, count_untempered, exchange, initial_ladder
from bayesembed.numerics import lanes
from bayesembed.numerics.convergence import rhat_and_ess

SD = np.array([0.01, 1.0, 30.0])
CORRELATION = np.array([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]])
PRECISION = np.linalg.inv(CORRELATION * np.outer(SD, SD))


@njit(nogil=True)
def gaussian(position, gradient, precision):
    gradient[:] = -(precision * position).sum(axis=1)
    return (gradient * position).sum() / 2


@njit(nogil=True)
def log_of_exponential(position, gradient, precision):
    gradient[:] = 1 - np.exp(position)
    return (position - np.exp(position)).sum()


class Density:
    def __init__(self, function, noise=0.0):
        self.function, self.noise = function, noise

    def start(self, rng):
        return rng.uniform(-2, 2, 3)

    def estimate(self, position, rng):
        gradient = np.empty(3)
        value = self.function(position, gradient, PRECISION)
        return value, gradient + self.noise * np.sqrt(np.diag(PRECISION)) * rng.normal(size=3)

    def sites(self, positions):
        return {"x": positions}


def sample(engine, density, draws):
    target = Target(
        None, {}, compiled=lambda: Compiled(density, density.function, PRECISION), subsampled=lambda: density
    )
    controls = driver.Controls(threads=1, progress=False)
    return driver.run(engine, target, chains=4, draws=draws, seed=0, enough=None, controls=controls).sites["x"]


def assert_mean_is(values, expected):
    error = values.std(axis=(0, 1)) / np.sqrt(rhat_and_ess(values)[1])
    np.testing.assert_array_less(np.abs(values.mean(axis=(0, 1)) - expected), 4 * error)


def products(x):
    standard = x / SD
    return (standard[..., :, None] * standard[..., None, :]).reshape(*x.shape[:2], -1)


def test_nuts_recovers_a_correlated_and_badly_scaled_gaussian():
    x = sample(be.NUTS(), Density(gaussian), 5000)
    assert_mean_is(x, 0)
    assert_mean_is(products(x), CORRELATION.ravel())


def test_nuts_recovers_the_quantiles_of_a_skewed_density():
    x = sample(be.NUTS(), Density(log_of_exponential), 5000)
    for level in (0.02, 0.5, 0.98):
        assert_mean_is((np.exp(x) < stats.expon.ppf(level)).astype(float), level)


@pytest.mark.parametrize("noise", [0, 2])
def test_corrected_svi_recovers_correlations_even_from_noisy_gradients(noise):
    x = sample(be.SVI(), Density(gaussian, noise), 1500)
    assert_mean_is(x, 0)
    np.testing.assert_allclose(products(x).mean(axis=(0, 1)), CORRELATION.ravel(), atol=0.15)


def test_uncorrected_svi_finds_the_conditional_variances():
    x = sample(be.SVI(steps=3000, correct=False), Density(gaussian), 1000)
    np.testing.assert_allclose(x.std(axis=1).mean(axis=0), np.diag(PRECISION) ** -0.5, rtol=0.15)


def test_tempering_weighs_modes_that_no_single_replica_could_cross():
    @njit
    def log_likelihood(x):
        return np.logaddexp(np.log(0.25) - (x + 6) ** 2 / 2, np.log(0.75) - (x - 6) ** 2 / 2).astype(np.float32)

    @njit
    def walk(ladder, sweeps, rng):
        x, cold = np.full((1, lanes.WIDTH), -6, np.float32), np.empty(sweeps)
        for sweep in range(sweeps):
            proposed = x[0] + rng.uniform(-2, 2, lanes.WIDTH)
            gain = ladder[POWERS] * (log_likelihood(proposed) - log_likelihood(x[0]))
            x[0] = np.where(np.log(rng.random(lanes.WIDTH)) < gain, proposed, x[0])
            heights = log_likelihood(x[0])
            exchange(x, ladder, 0.02, lanes.load(heights, (0,)), sweep, 0.1 * (sweep < 500), rng)
            cold[sweep] = x[0, rng.integers(0, count_untempered(ladder))]
        return cold[1000:]

    x = np.stack([walk(initial_ladder(1, 0.02), 40_000, np.random.default_rng(seed)) for seed in range(8)])
    for statistic, expected in (((x > 0).mean(axis=1), 0.75), (((np.abs(x) - 6) ** 2).mean(axis=1), 1)):
        assert abs(statistic.mean() - expected) < 4 * stats.sem(statistic) < 0.06


@pytest.mark.parametrize(
    ("engine", "setting"),
    [(be.NUTS, {"target_accept": 1}), (be.NUTS, {"warmup": -1}), (be.Gibbs, {"thin": 0}), (be.SVI, {"steps": 3})],
)
def test_bad_settings_are_named(engine, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        engine(**setting)
