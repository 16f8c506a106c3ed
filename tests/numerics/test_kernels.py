import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist

from bayesembed.numerics import kernel_train, mmd
from bayesembed.numerics.kernel_train import fit_train, log_train_density
from bayesembed.numerics.kernels import gaussian_kernel, log_kernel_density, median_distance, pivoted_cholesky

few = settings(max_examples=10, deadline=None, derandomize=True)
seeds = st.integers(0, 10**6)


def plain_kernel(x, y, scale=1.0):
    return np.exp(-cdist(x, y, "sqeuclidean") / (2 * scale**2))


def clusters(n, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 3)) + np.array([[0, 0, 0], [5, 4, -3], [-4, 5, 5]])[rng.integers(3, size=n)]


@few
@given(seeds, st.floats(0.2, 5))
def test_the_kernel_follows_its_formula(seed, scale):
    x, y = np.random.default_rng(seed).normal(size=(2, 9, 3))
    np.testing.assert_allclose(gaussian_kernel(x, y, scale), plain_kernel(x, y, scale), atol=1e-12)


def test_the_median_distance_ignores_ties():
    assert median_distance(np.repeat([[0.0], [3.0]], [20, 2], axis=0)) == 3
    assert median_distance(np.zeros((5, 2))) == 1


@few
@given(seeds)
def test_pivoted_cholesky_recovers_a_matrix_of_low_rank(seed):
    rng = np.random.default_rng(seed)
    gram = (root := rng.normal(size=(30, 4))) @ root.T
    factor, pivots = pivoted_cholesky(gram.diagonal(), gram.__getitem__, 20, 1e-10, rng)
    assert len(pivots) == 4
    np.testing.assert_allclose(factor @ factor.T, gram, atol=1e-8)
    np.testing.assert_allclose(np.triu(factor[pivots], 1), 0, atol=1e-8)


def test_the_heavy_tailed_estimate_is_a_mixture_of_students_and_leaves_a_point_out_of_itself():
    points = clusters(12)
    queries = np.array([[1.0, 2, 3], [1, np.nan, 3], points[0]])
    expected = [
        sum(stats.multivariate_t(point[seen], df=4).pdf(query[seen]) for point in points[first:]) / 12
        for query, seen, first in zip(queries, ~np.isnan(queries), (0, 0, 1), strict=True)
    ]
    np.testing.assert_allclose(np.exp(log_kernel_density(queries, points, 4)), expected)


def test_the_train_is_the_svd_of_the_dense_tensor():
    """The kernel is the inner product of Gaussians on a grid, so the embedding can be written out and truncated."""
    points, grid = clusters(80), np.arange(-12, 14, 0.5)
    queries = points[:25] + 0.3

    def features(rows):
        return stats.norm.pdf(rows.T[..., None], grid, 0.5**0.5) * 0.5**0.5

    tensor = np.einsum("ia,ib,ic->abc", *features(points))
    for cut in (1, 2):
        unfolded = tensor.reshape(len(grid) ** cut, -1)
        kept = np.linalg.svd(unfolded, full_matrices=False)[0][:, :3]
        tensor = (kept @ (kept.T @ unfolded)).reshape(tensor.shape)
    expected = np.einsum("abc,ia,ib,ic->i", tensor, *features(queries), optimize=True)
    expected /= tensor.sum() * 0.5**1.5
    (found,) = log_train_density(fit_train(points, 3, smoothing=1, iterations=6), queries, [3])
    np.testing.assert_allclose(np.exp(found), expected, rtol=0.02)
    assert np.abs(found - log_kernel_density(queries, points)).max() > 0.1


def test_pivots_give_the_train_of_the_whole_matrices(monkeypatch):
    points, queries = clusters(300), clusters(40, seed=1)
    whole = log_train_density(fit_train(points, 3, 2.5), queries, [3])
    monkeypatch.setattr(kernel_train, "MOST_DENSE_ROWS", 100)
    monkeypatch.setattr(kernel_train, "_MOST_PIVOTS", 80)
    train = fit_train(points, 3, 2.5)
    assert train.centres.shape == (3, 80)
    np.testing.assert_allclose(log_train_density(train, queries, [3]), whole, atol=0.02)


@few
@given(seeds, st.integers(2, 7), st.integers(2, 7))
def test_the_unbiased_square_follows_its_formula(seed, m, n):
    points = np.random.default_rng(seed).normal(size=(m + n, 2))
    gram = plain_kernel(points, points)
    within = (gram[:m, :m].sum() - m) / (m * (m - 1)) + (gram[m:, m:].sum() - n) / (n * (n - 1))
    found = mmd.unbiased_squares(gram, np.repeat([[1.0, 0]], [m, n], axis=1))
    assert found == pytest.approx(within - 2 * gram[:m, m:].mean())


@pytest.mark.parametrize(("landmarks", "tolerance"), [(100, 1e-12), (45, 0.003)])
def test_groups_have_the_mean_kernel_of_their_rows(landmarks, tolerance):
    points = clusters(400)
    expected = plain_kernel(points, points, 5).reshape(20, 20, 20, 20).mean(axis=(1, 3))
    np.testing.assert_allclose(mmd.group_gram(points, np.arange(0, 400, 20), 5, landmarks), expected, atol=tolerance)


def test_the_test_of_grouped_rows_holds_its_level(monkeypatch):
    for name, value in {"_USUAL_GROUPS": 12, "_FEWEST_GROUPS": 5, "_MOST_GROUPS": 9}.items():
        monkeypatch.setattr(mmd, name, value)
    rng = np.random.default_rng(0)
    samples = ((rng.standard_cauchy((16, 2)), rng.standard_cauchy((45, 2))) for _ in range(300))
    p_values = [mmd.permutation_test(x, y, {3.0: 0.7, 1.0: 0.3}, 99).p_value for x, y in samples]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
