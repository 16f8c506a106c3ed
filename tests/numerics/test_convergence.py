import tracemalloc

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bayesembed.numerics.convergence import rhat_and_ess

pytestmark = pytest.mark.filterwarnings("error")


def varied_draws(n_chains, n_draws):
    """Antithetic to sticky chains, as they are and with shifts, unequal scales, heavy tails and ties."""
    rng = np.random.default_rng(n_chains * n_draws)
    noise = rng.normal(size=(n_chains, n_draws))
    plain = np.stack([lfilter([1], [1, -phi], rng.permuted(noise, axis=1)) for phi in (-0.9, 0, 0.5, 0.99)], axis=-1)
    chain = np.arange(n_chains)[:, None, None]
    repeated = np.repeat(plain, 2, axis=1)[:, :n_draws]
    return np.concatenate([plain, plain + chain, plain * (1 + chain), plain**5, plain.round(), repeated], axis=-1)


@pytest.mark.parametrize("n_chains", [2, 4])
@pytest.mark.parametrize("n_draws", [4, 5, 6, 9, 10, 13, 50, 101, 1000])
def test_values_equal_arviz(n_chains, n_draws):
    draws = varied_draws(n_chains, n_draws)
    rhat, ess = rhat_and_ess(draws)
    with np.errstate(all="ignore"):
        expected_rhat = array_stats.rhat(draws, chain_axis=0, draw_axis=1, method="rank")
        expected_ess = array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk")
    varies = np.ptp(draws, axis=(0, 1)) > 0
    np.testing.assert_allclose(rhat[varies], expected_rhat[varies], rtol=1e-9)
    np.testing.assert_allclose(ess[varies], expected_ess[varies], rtol=1e-9)


def test_a_quantity_that_folds_to_a_constant_equals_arviz():
    draws = np.random.default_rng(0).permutation(np.arange(400) % 2).reshape(4, 100, 1)
    with np.errstate(all="ignore"):
        expected = array_stats.rhat(draws, chain_axis=0, draw_axis=1, method="rank")
    np.testing.assert_allclose(rhat_and_ess(draws)[0], expected)


def test_one_chain_is_judged_by_its_halves():
    noise = np.random.default_rng(0).normal(size=1001)
    draws = np.stack([noise, noise + np.linspace(0, 4, 1001)], axis=-1)[None]
    (steady, drifting), ess = rhat_and_ess(draws)
    assert steady < 1.01
    assert drifting > 1.3
    np.testing.assert_allclose(ess, array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk"))


@pytest.mark.parametrize("n_draws", [4, 101, 1000])
def test_a_constant_has_converged_and_stuck_chains_have_not(n_draws):
    draws = np.full((3, n_draws, 2), 0.1)
    draws[1, :, 1] = 0.7
    rhat, ess = rhat_and_ess(draws)
    assert rhat.tolist() == [1, np.inf]
    assert ess[0] == 3 * n_draws


@pytest.mark.parametrize("n_draws", [0, 1, 3])
def test_too_few_draws_give_nan(n_draws):
    result = np.array(rhat_and_ess(np.ones((4, n_draws, 5))))
    assert result.shape == (2, 5)
    assert np.isnan(result).all()


def test_nan_spoils_only_its_own_quantity_and_infinity_is_just_the_largest_value():
    draws = np.random.default_rng(0).normal(size=(4, 100, 1)).repeat(3, axis=-1)
    draws[0, 0] = np.nan, np.inf, 1e9
    for result in rhat_and_ess(draws):
        assert np.isnan(result[0])
        assert result[1] == pytest.approx(result[2])


def test_wrong_axes_are_refused():
    with pytest.raises(ValueError, match=r"\(chain, draw, quantity\)"):
        rhat_and_ess(np.zeros((4, 100)))


def test_memory_stays_below_the_size_of_the_input():
    draws = np.random.default_rng(0).random((4, 500, 1000), dtype=np.float32)
    tracemalloc.start()
    rhat_and_ess(draws)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < draws.nbytes / 2
