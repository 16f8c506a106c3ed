import pickle
from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numba import njit
from scipy import stats

from bayesembed.inference.priors import Prior, default_prior, log_prior_and_slope, tabulate


@njit
def read(table, free):
    return log_prior_and_slope(table, 0, free)


@pytest.mark.parametrize(
    ("prior", "exact", "positive"),
    [
        (dist.Normal(0.0, 3.0), stats.norm(0, 3), False),
        (dist.Normal(-40.0, 0.001), stats.norm(-40, 0.001), False),
        (dist.Cauchy(1.0, 2.0), stats.cauchy(1, 2), False),
        (dist.Gamma(0.5, 2.0), stats.gamma(0.5, scale=0.5), True),
        (dist.HalfCauchy(5.0), stats.halfcauchy(scale=5), True),
        (dist.InverseGamma(3.0, 2.0), stats.invgamma(3, scale=2), True),
    ],
)
def test_tables_match_scipy(prior, exact, positive):
    def log_density(free):
        return exact.logpdf(np.exp(free)) + free if positive else exact.logpdf(free)

    values = exact.ppf(np.linspace(0.005, 0.995, 41))
    free = np.log(values) if positive else values
    table = tabulate(prior, positive=positive)[None]
    heights, slopes = np.transpose([read(table, x) for x in free])
    nudge = 1e-5 * free.std()
    np.testing.assert_allclose(heights, log_density(free), atol=1e-4)
    np.testing.assert_allclose(
        slopes, (log_density(free + nudge) - log_density(free - nudge)) / (2 * nudge), rtol=0.01, atol=0.01 / free.std()
    )


@pytest.mark.parametrize("free", [np.nan, np.inf, -1e300])
def test_absurd_values_are_impossible_and_read_nothing(free):
    assert read(tabulate(dist.Normal(), positive=False)[None], free)[0] < -1e29


def test_a_default_prior_is_a_distribution_when_read_even_under_a_trace():
    @dataclass(frozen=True)
    class Settings:
        level: Prior = default_prior("StudentT", 3.0, -2.0, 2.5)

    settings, own = Settings(), dist.Normal()
    traced = jax.jit(lambda x: settings.level.log_prob(x))(1.0)
    assert traced == pytest.approx(stats.t.logpdf(1, 3, -2, 2.5), rel=1e-5)
    assert float(pickle.loads(pickle.dumps(settings.level)).df) == 3
    assert Settings(own).level is own
