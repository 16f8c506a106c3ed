import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesembed.inference.engine import Target
from bayesembed.inference.minibatches import MinibatchDensity, stratified_rows
from bayesembed.inference.traced import TracedDensity

KEYS = 4000
_many_batches = jax.jit(
    lambda size: jax.vmap(lambda key: stratified_rows(size, 7, key))(jax.random.split(jax.random.key(0), KEYS))
)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(8, 60))
def test_every_row_is_as_likely_as_any_other(size):
    rows = np.asarray(_many_batches(size))
    expected = KEYS * 7 / size
    assert np.bincount(rows.ravel()) == pytest.approx(np.full(size, expected), abs=4.5 * expected**0.5)


def test_the_gradient_is_unbiased_on_sorted_rows():
    def mean(y):
        centre = numpyro.sample("centre", dist.Normal())
        with numpyro.plate("row", len(y), subsample_size=4):
            numpyro.sample("y", dist.Normal(centre), obs=numpyro.subsample(y, event_dim=0))

    y, rng = np.arange(9.0) ** 2, np.random.default_rng(0)
    density = MinibatchDensity(TracedDensity(Target(mean, {"y": y})))
    slopes = [density.estimate(np.ones(1), rng)[1] for _ in range(1000)]
    assert np.mean(slopes) == pytest.approx((y - 1).sum() - 1, abs=4 * np.std(slopes) / 1000**0.5)
