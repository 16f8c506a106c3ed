import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.decomposition import KernelPCA
from sklearn.kernel_approximation import PolynomialCountSketch
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.metrics.pairwise import polynomial_kernel
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bayesembed as be

SMALL = {"sketch_size": 64}
ESTIMATORS = [
    be.TensorSketch(),
    be.CompactBilinear(split=1),
    be.KSpace(5, **SMALL),
    be.KernelPCR(**SMALL),
    be.KernelCCA(**SMALL),
]
KERNEL = {"degree": 2, "gamma": 0.5, "coef0": 1.0}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def name(estimator):
    return type(estimator).__name__


def assert_mean(draws, expected):
    assert (abs(np.mean(draws, axis=0) - expected) < 4 * np.std(draws, axis=0) / len(draws) ** 0.5).all()


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name)
def test_scikit_learn_accepts_the_estimator(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize(("degree", "size"), [(2, 7), (3, 32), (2, 1031)])
def test_the_kernel_is_estimated_without_bias_and_within_the_published_variance(degree, size):
    rows, kernel = 1 + normal(3, 12), KERNEL | {"degree": degree}
    features = [be.TensorSketch(size, random_state=seed, **kernel).fit_transform(rows) for seed in range(500)]
    estimates, exact = [each @ each.T for each in features], polynomial_kernel(rows, **kernel)
    assert_mean(estimates, exact)
    assert (np.var(estimates, axis=0) < (3**degree - 1) / size * np.outer(np.diag(exact), np.diag(exact))).all()


def test_the_error_is_below_that_of_independent_buckets():
    rows = 1 + normal(20, 10) / 2
    errors = []
    for kind in (be.TensorSketch, PolynomialCountSketch):
        features = (kind(n_components=31, random_state=seed).fit_transform(rows) for seed in range(200))
        errors.append(np.mean([(each @ each.T - (rows @ rows.T) ** 2) ** 2 for each in features]))
    assert errors[0] < 0.8 * errors[1]


def test_bilinear_pooling_estimates_the_product_of_inner_products():
    first, second = normal(3, 5), normal(3, 9, seed=1)
    features = [be.CompactBilinear(13, random_state=seed).fit_transform(first, second) for seed in range(300)]
    assert_mean([each @ each.T for each in features], (first @ first.T) * (second @ second.T))
    joined = be.CompactBilinear(13, split=5).fit_transform(sparse.csr_array(np.c_[first, second]), ["a", "b", "c"])
    np.testing.assert_allclose(joined, features[0], atol=1e-12)


@pytest.mark.parametrize("n_rows", [150, 1100])
@pytest.mark.parametrize(
    ("width", "tolerance"), [(6, 1e-4), (40, 2 * (8 / 512) ** 0.5)], ids=["a bucket each", "collisions"]
)
def test_k_space_is_close_to_exact_kernel_pca(n_rows, width, tolerance):
    """With collisions, the tolerance is twice the standard error of a sketch of 512 buckets."""
    rows = normal(n_rows + 100, 6) * 0.7 ** np.arange(6) @ linalg.orth(normal(width, 6, seed=1)).T
    exact = KernelPCA(6, kernel="poly", random_state=0, **KERNEL).fit(rows[100:])
    space = be.KSpace(6, center=True, sketch_size=256, **KERNEL).fit(rows[100:])
    np.testing.assert_allclose(space.explained_variance_, exact.eigenvalues_ / n_rows, rtol=tolerance)
    found, expected = space.transform(rows[:100]), exact.transform(rows[:100])
    assert linalg.norm(found @ found.T - expected @ expected.T) < tolerance * linalg.norm(expected @ expected.T)


def test_k_space_is_orthonormal_nearly_optimal_and_better_than_a_plain_sketch():
    rows, labels = load_digits(return_X_y=True)
    seen, unseen = rows[:600] / 16, rows[600:] / 16
    basis = be.KSpace(20, whiten=True, sketch_size=512).fit_transform(seen) / 600**0.5
    np.testing.assert_allclose(basis.T @ basis, np.eye(20), atol=1e-8)
    kernel = (seen @ seen.T) ** 2
    assert np.trace(kernel) - np.trace(basis.T @ kernel @ basis) < 1.1 * linalg.eigvalsh(kernel)[:-20].sum()
    ours, theirs = (
        make_pipeline(sketch, RidgeClassifier()).fit(seen, labels[:600]).score(unseen, labels[600:])
        for sketch in (be.KSpace(20, sketch_size=512), PolynomialCountSketch(n_components=20, random_state=0))
    )
    assert ours > theirs + 0.05


def test_features_past_the_rank_are_zero():
    features = be.KSpace(5, whiten=True).fit_transform(normal(30, 2))
    assert features.any(axis=0).tolist() == [True] * 3 + [False] * 2
    assert not be.KSpace(2, center=True).fit_transform(np.full((7, 3), 0.1)).any()


def test_regression_matches_least_squares_on_exact_components():
    rows = normal(400, 4) * [1, 0.7, 0.4, 0.2]
    targets = 3 + rows[:, 0] * rows[:, 1] - rows[:, 0] + normal(400, seed=1) / 10
    for count in (6, 14):  # the kernel's rank is 14
        exact = make_pipeline(KernelPCA(count, kernel="poly", random_state=0, **KERNEL), LinearRegression())
        models = (exact, be.KernelPCR(count, **KERNEL))
        expected, found = (model.fit(rows[100:], targets[100:]).predict(rows[:100]) for model in models)
        assert np.std(found - expected) + abs(np.mean(found - expected)) < 1e-4 * np.std(expected)


def test_regression_on_noise_keeps_few_components():
    assert be.KernelPCR().fit(normal(100, 20), normal(100, seed=1)).n_components_ < 10


def test_canonical_correlations_match_exact_kernel_cca():
    first = normal(300, 3)
    second = np.c_[first[:, 0] * first[:, 1], first[:, 2]] + normal(300, 2, seed=1) / 2
    bases = [
        KernelPCA(n, kernel="poly", random_state=0, **KERNEL).fit_transform(x) for n, x in ((9, first), (5, second))
    ]
    model = be.KernelCCA(3, **KERNEL).fit(first, sparse.csr_array(second))
    np.testing.assert_allclose(model.correlations_, np.cos(linalg.subspace_angles(*bases))[::-1][:3], atol=1e-4)
    expected = np.kron(np.eye(2), np.eye(3)) + np.kron(1 - np.eye(2), np.diag(model.correlations_))
    np.testing.assert_allclose(np.cov(np.hstack(model.transform(first, second)).T, ddof=0), expected, atol=1e-8)


@pytest.mark.parametrize("estimator", [*ESTIMATORS[:3], ESTIMATORS[4]], ids=name)
def test_frames_and_sparse_rows_give_the_same_named_features(estimator):
    rows, other = np.float32(normal(60, 4)), normal(60, 2, seed=1)
    frame = pd.DataFrame(rows, range(5, 65), list("abcd"))
    fitted = clone(estimator).set_output(transform="pandas").fit(frame, other)
    features = fitted.transform(frame)
    assert (features.columns[1], features.index[0]) == (f"{name(estimator).lower()}1", 5)
    assert set(features.dtypes) == {np.dtype("float32")}
    np.testing.assert_allclose(clone(estimator).fit_transform(sparse.coo_matrix(rows), other), features, atol=1e-4)
    with pytest.raises(be.DataError, match="same order"):
        fitted.transform(frame.iloc[:, ::-1])


@pytest.mark.parametrize("estimator", [be.TensorSketch(200), be.KSpace(50, subsample=2000, **SMALL)], ids=name)
def test_memory_is_the_outputs_even_for_wide_sparse_rows(estimator):
    rows = sparse.random_array((10_000, 50_000), density=1e-4, format="csr", rng=0)
    tracemalloc.start()
    features = estimator.fit_transform(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < features.nbytes + 10e6


@pytest.mark.parametrize(
    ("estimator", "inputs", "message"),
    [
        (be.TensorSketch(0), [[[1]]], "`n_components` must be a whole number"),
        (be.TensorSketch(degree=1.5), [[[1]]], "`degree` must be a whole number"),
        (be.TensorSketch(coef0=-1), [[[1]]], "`coef0` must be a finite number"),
        (be.TensorSketch(random_state="a"), [[[1]]], "`random_state` must be"),
        (be.TensorSketch(), [np.array([[np.nan]])], "contains NaN"),
        (be.TensorSketch(degree=4), [np.float32([[1e12, 1]])], "overflow float32"),
        (be.KSpace(), [[[1e100, 1]]], "overflow float64"),
        (be.KSpace(5000), [[[1]]], "at most 8,192"),
        (be.KSpace(sketch_size=10), [[[1]]], "at least 100"),
        (be.CompactBilinear(), [[[1], [2]], [0, 1]], "set `split`"),
        (be.CompactBilinear(), [[[1], [2]], [[1]]], "X has 2 rows and y has 1"),
        (be.KernelCCA(), [[[1], [2]], [3, 3]], "rows of y are all alike"),
    ],
)
def test_bad_input_is_refused(estimator, inputs, message):
    with pytest.raises(be.DataError, match=message):
        estimator.fit_transform(*inputs)


@pytest.mark.slow
def test_a_first_call_waits_for_no_compiler():
    script = "import sys, bayesembed as be; be.KSpace(2).fit([[1, 2]]); print(*sys.modules)"
    assert not {"jax", "numba"} & set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


@pytest.mark.parametrize("estimator", [be.KernelCCA(**SMALL), be.CompactBilinear()])
def test_the_columns_of_a_second_input_are_checked(estimator):
    x, y = np.random.default_rng(0).normal(size=(2, 30, 2))
    y = pd.DataFrame(y, columns=["u", "v"])
    np.testing.assert_array_equal(estimator.fit(x, y).transform(x, y), estimator.transform(x, y.to_numpy()))
    for other, message in ((y[["v", "u"]], "same order: 'u'"), (y.assign(w=1), "has 3 columns")):
        with pytest.raises(be.DataError, match=message):
            estimator.transform(x, other)


@pytest.mark.filterwarnings("error")
def test_two_rows_leave_nothing_to_validate_a_component():
    assert be.KernelPCR(**SMALL).fit([[0], [1]], [1, 3]).predict([[5]]) == pytest.approx(2)
