from functools import reduce

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import sparse

from bayesembed.numerics.sketches import draw_power, outer_sketch


def explicit(sketches, rows, size):
    """The CountSketch of each row's outer power, entry by entry."""
    buckets = reduce(np.add.outer, np.vstack([each.buckets for each in sketches])) % sketches[0].length % size
    weights = np.vstack([each.weights for each in sketches])
    powers = (reduce(np.multiply.outer, weights * np.r_[row, 1]) for row in rows)
    return np.array([np.bincount(buckets.ravel(), power.ravel(), size) for power in powers])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from([1, 5, 70]),
    st.integers(1, 30),
    st.integers(1, 3),
    st.sampled_from([1, 2, 7, 13, 64, 101, 1024, 2025, 3001]),
    st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array, np.float32]),
)
@example(70, 3, 4, 3001, np.asarray)
@example(70, 30, 2, 2025, np.asarray)
@example(70, 30, 2, 3001, sparse.csr_array)
def test_every_route_gives_the_count_sketch_of_the_outer_power(n_rows, width, degree, size, form):
    rng = np.random.default_rng(width)
    rows = rng.normal(size=(n_rows, width)) * (rng.random((n_rows, width)) < 0.5)
    sketches = draw_power(degree, width, size, rng, gamma=0.5, coef0=2)
    found, expected = outer_sketch([(each, form(rows)) for each in sketches], size), explicit(sketches, rows, size)
    assert found.dtype == form(rows).dtype
    np.testing.assert_allclose(found, expected, atol=200 * np.finfo(found.dtype).eps * (1 + abs(expected).max()))


def test_a_strided_mode_leaves_entries_colliding_no_more_often():
    rng, size, pairs = np.random.default_rng(0), 1024, 31**2 * (31**2 - 1) / 2
    collisions = []
    for _ in range(300):
        first, second = draw_power(2, 30, size, rng)
        counts = np.bincount(np.add.outer(first.buckets[0], second.buckets[0]).ravel() % size)
        collisions.append(counts @ (counts - 1) / 2)
    assert first.stride == 8
    assert np.mean(collisions) + 3 * np.std(collisions) / 300**0.5 < pairs / size
