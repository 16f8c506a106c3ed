import numpy as np
import pytest
from numba import njit
from scipy import special, stats

from bayesembed.numerics import lanes
from bayesembed.numerics.lanes import WIDTH, load, store


def apply(function, values):
    @njit
    def loop(rows):
        for row in range(len(rows)):
            store(rows, (row,), function(load(rows, (row,))))
        return rows

    return loop(values.reshape(-1, WIDTH).copy()).ravel()


@lanes.inline
def softplus(x):
    return lanes.softplus_and_sigmoid(x)[0]


@lanes.inline
def sigmoid(x):
    return lanes.softplus_and_sigmoid(x)[1]


@pytest.mark.parametrize(
    ("ours", "exact"), [(lanes.exp, np.exp), (softplus, lambda x: np.logaddexp(0, x)), (sigmoid, special.expit)]
)
def test_functions_keep_their_relative_precision_far_into_the_tails(ours, exact):
    x = np.linspace(-60, 60, 4096, dtype=np.float32)
    np.testing.assert_allclose(apply(ours, x), exact(x.astype(float)), rtol=5e-6)


def test_log_matches_numpy():
    x = np.geomspace(1e-30, 1e30, 4096, dtype=np.float32)
    np.testing.assert_allclose(apply(lanes.log, x), np.log(x.astype(float)), rtol=3e-7, atol=3e-7)


def test_inverse_sqrt_matches_numpy():
    x = np.geomspace(1e-30, 1e30, 4096, dtype=np.float32)
    np.testing.assert_allclose(apply(lanes.inverse_sqrt, x), x.astype(float) ** -0.5, rtol=5e-7)


def test_exp_never_overflows():
    x = np.resize(np.float32([-np.inf, -1e9, 1e9, np.inf]), WIDTH)
    np.testing.assert_allclose(apply(lanes.exp, x)[:4], 2.0 ** np.array([-100, -100, 100, 100]))


def test_uniform_lanes_are_uniform_and_independent():
    @njit
    def fill(rows, rng):
        for row in range(len(rows)):
            store(rows, (row,), lanes.uniform(rng))
        return rows

    draws = fill(lanes.zeros(40_000, WIDTH), np.random.default_rng(0))
    assert 0 < draws.min() < draws.max() < 1
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 1e-3
    with_next = np.hstack([draws[1:], draws[:-1]])
    assert np.abs(np.corrcoef(with_next.T) - np.eye(2 * WIDTH)).max() < 4.5 / np.sqrt(len(draws))


def test_zeros_start_on_a_cache_line():
    assert all(lanes.zeros(rows, WIDTH).ctypes.data % 64 == 0 for rows in range(1, 20))


def test_running_totals_and_counts_match_numpy():
    x = np.random.default_rng(0).integers(9, size=(5, WIDTH)).astype(np.float32)
    np.testing.assert_array_equal(apply(lanes.running_total, x), x.cumsum(axis=1).ravel())
    counts = apply(lanes.inline(lambda row: lanes.full(lanes.count_at_most(row, lanes.full(4)))), x)
    np.testing.assert_array_equal(counts[::WIDTH], (x <= 4).sum(axis=1))


def test_four_columns_of_any_rows_match_numpy():
    @njit
    def gather(matrix, rows, out):
        for number, column in enumerate(lanes.four_columns(matrix, rows, 3)):
            store(out, (number,), column)
        return out

    rng = np.random.default_rng(0)
    matrix, rows = rng.random((40, 9), np.float32), rng.integers(40, size=WIDTH, dtype=np.uint32)
    np.testing.assert_array_equal(gather(matrix, rows, lanes.zeros(4, WIDTH)), matrix[rows, 3:7].T)


def test_normal_draws_are_normal():
    @njit
    def fill(rows, rng):
        for row in range(len(rows)):
            store(rows, (row,), lanes.normal(rng))
        return rows

    assert stats.kstest(fill(lanes.zeros(20_000, WIDTH), np.random.default_rng(0)).ravel(), "norm").pvalue > 0.001
