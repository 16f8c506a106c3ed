import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers, plate, sample
from numpyro.contrib.control_flow import scan
from scipy import stats

import bayesembed as be

N = 400


def is_standard_normal(values):
    return stats.kstest(np.ravel(values), "norm").pvalue > 1e-3


@pytest.mark.system
def test_indexed_masked_subsampled_and_logged_arguments_get_their_own_draws():
    def program(table, order, size, heads):
        means = sample("means", dist.Normal(0, 10).expand([N]))
        with plate("row", N, subsample_size=10) as rows, handlers.mask(mask=~jnp.isnan(table["y"][order][rows, 1])):
            sample("y", dist.Normal(means[rows], 1), obs=table["y"][order][rows, 1])
        sample("log_size", dist.Normal(means, 1), obs=jnp.log(size))
        sample("tosses", dist.Binomial(1000, 0.5), obs=heads)

    order, y = np.random.default_rng(0).permutation(N), np.full((N, 2), 7.0)
    y[3] = np.nan
    like = {"table": {"y": y}, "order": order, "size": np.ones(N, int), "heads": 0}
    data, truth = be.Program(program).simulate(like=like, seed=1)
    errors = data["table"]["y"][order, 1] - truth.values["means"]
    assert np.isnan(errors).tolist() == (order == 3).tolist()
    assert is_standard_normal(errors[order != 3])
    assert is_standard_normal(np.log(data["size"]) - truth.values["means"])
    assert is_standard_normal(truth.values["means"] / 10)
    assert abs(data["heads"] - 500) < 4 * np.sqrt(250)
    np.testing.assert_array_equal(data["table"]["y"][:, 0], y[:, 0])
    np.testing.assert_array_equal(data["order"], order)
    assert np.nanmax(y) == np.nanmin(y) == 7


def lagged(x, y):
    sample("unused", dist.Normal())
    sample("x", dist.Normal(0.9 * x[:-1], 1), obs=x[1:])
    sample("y", dist.Normal(5 * x, 1), obs=y)


def scanned(x, y):
    def step(before, now):
        now = sample("x", dist.Normal(0.9 * before, 1), obs=now)
        return now, None

    sample("unused", dist.Normal())
    scan(step, x[0], x[1:])
    sample("y", dist.Normal(5 * x, 1), obs=y)


@pytest.mark.parametrize("program", [lagged, pytest.param(scanned, marks=pytest.mark.system)])
def test_observations_that_feed_later_ones_are_drawn_jointly(program):
    data, _ = be.Program(program).simulate(like={"x": np.full(N, 3.0), "y": np.zeros(N)})
    assert data["x"][0] == 3
    assert is_standard_normal(data["x"][1:] - 0.9 * data["x"][:-1])
    assert is_standard_normal(data["y"] - 5 * data["x"])


def observing(observe):
    return lambda y: observe(sample("mean", dist.Normal()), y)


@pytest.mark.parametrize(
    ("observe", "message"),
    [
        (lambda mean, y: sample("y", dist.Normal(mean), obs=y - y.mean()), "'y' cannot be simulated, as its `obs`"),
        (lambda mean, y: sample("y", dist.Normal(), obs=y - mean), "depends on themselves|alters its argument"),
        (lambda mean, y: sample("y", dist.Normal(mean, y.std()), obs=y), "depends on themselves"),
        (lambda mean, y: sample("y", dist.Normal(mean).expand([2, 1]), obs=y), "more than once"),
        (lambda mean, y: sample("y", dist.Normal(mean).mask(y > 3), obs=y), "mask depends"),
        (lambda mean, y: numpyro.factor("y", -((y - mean) ** 2).sum()), "no site has an `obs`"),
        (lambda mean, y: (numpyro.factor("pull", -mean), sample("y", dist.Normal(), obs=y)), "'pull' is a factor"),
    ],
)
def test_what_cannot_be_simulated_is_refused(observe, message):
    with pytest.raises(ValueError, match=message):
        be.Program(observing(observe)).simulate(like={"y": [4.0, 5.0, 7.0]})
