import numpy as np
import pytest
from scipy import sparse

from bayesembed.numerics.truncated_svd import refined, truncated_svd


def gram_of(spectrum):
    return (spectrum.vectors * spectrum.values**2) @ spectrum.vectors.T


@pytest.mark.parametrize(
    ("shape", "count"), [((1, 1), 3), ((5, 400), 20), ((400, 5), 2), ((40, 300), 100), ((300, 200), 40), ((90, 70), 70)]
)
def test_it_agrees_with_a_dense_svd(shape, count):
    dense = np.random.default_rng(count).poisson(3 / np.arange(1, 1 + shape[1]) + 0.1, shape).astype(np.float32)
    _, values, right = (x[:count] for x in np.linalg.svd(dense.astype(float), full_matrices=False))
    found = truncated_svd(sparse.csr_array(dense), count)
    for spectrum in (found, refined(sparse.csr_array(dense), found)):
        np.testing.assert_allclose(spectrum.values[: len(values)], values, rtol=1e-3)
        assert not spectrum.values[len(values) :].any()
        np.testing.assert_allclose(gram_of(spectrum), (right.T * values**2) @ right, atol=1e-4 * values[0] ** 2)


def test_zeros_stay_zeros():
    empty = truncated_svd(sparse.csr_array((4, 3), dtype=np.float32), 2)
    assert not empty.vectors.any()
    assert not refined(sparse.csr_array(np.ones((4, 3), np.float32)), empty).vectors.any()
    assert not truncated_svd(sparse.csr_array(np.float32([[1, 0, 2], [3, 0, 1]])), 3).vectors[1].any()


def test_refining_follows_a_subspace_that_moves():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(200, 4)) @ rng.normal(size=(4, 100))
    before, after = (sparse.csr_array(rng.normal(signal).astype(np.float32)) for _ in range(2))
    old, new = truncated_svd(before, 4), truncated_svd(after, 4)
    left, whole = (np.linalg.norm(gram_of(each) - gram_of(new)) for each in (refined(after, old), old))
    assert left < 0.01 * whole
