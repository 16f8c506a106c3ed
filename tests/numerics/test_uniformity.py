import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bayesembed.numerics import uniformity


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 50), st.floats(0.05, 0.95), st.integers(0, 1000))
def test_ranks_are_uniform_with_ties_and_any_number_of_draws(draws, chance, seed):
    rng = np.random.default_rng(seed)
    values = rng.binomial(2, chance, (1 + draws, 500))
    assert stats.kstest(uniformity.fractional_ranks(values[0], values[1:], rng)[0], "uniform").pvalue > 1e-4


def data_set(rng, correlation):
    """Two groups, of one quantity and of 20 that depend on each other, from an exact sampler."""
    values = correlation**0.5 * rng.normal(size=(41, 1)) + (1 - correlation) ** 0.5 * rng.normal(size=(41, 21))
    ranks = uniformity.fractional_ranks(values[0], values[1:], rng)
    return np.stack([uniformity.shares(part, 0.9) for part in np.hsplit(ranks, [1])], axis=1)


@pytest.mark.parametrize("correlation", [0, 0.95])
def test_false_alarms_come_at_the_nominal_rate_however_quantities_depend(monkeypatch, correlation):
    monkeypatch.setattr(uniformity, "RESAMPLES", 199)
    rng, alarms, outside = np.random.default_rng(0), [], []
    for _ in range(200):
        found = uniformity.judge([data_set(rng, correlation) for _ in range(4)], 0.9, 0.2, rng)
        alarms.append(found.p_value.min() <= 0.2)
        outside.append(np.any((found.observed < found.lower) | (found.observed > found.upper)))
    assert stats.binomtest(sum(alarms), len(alarms), 0.2).pvalue > 0.005
    assert alarms == outside
