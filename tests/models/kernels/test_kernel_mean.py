import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro.infer.util import log_density
from scipy import stats

import bayesembed as be
from bayesembed.models.kernels.means.program import posterior


def fitted(data, *settings, **named):
    return be.KernelMean(*settings, **named).fit(data, chains=1, draws=400, progress=False)


def expected_kernel(gaps, variance, scale):
    """Between two points whose difference is normal."""
    total = scale**2 + variance
    return np.prod(scale / np.sqrt(total) * np.exp(-(gaps**2) / (2 * total)), axis=-1)


def covers(band, truth):
    return np.mean((band["lower"] <= truth) & (truth <= band["upper"]))


@pytest.fixture(scope="module")
def bump():
    rng = np.random.default_rng(0)
    after = np.r_[rng.normal(size=120), rng.normal(2, 0.1, 40)]
    return fitted({"before": pd.Series(rng.normal(size=150), name="a"), "after": pd.Series(after, name="b")})


def test_the_closed_form_is_the_posterior_of_the_program():
    rng = np.random.default_rng(0)
    target = be.KernelMean().bind(rng.normal(size=(9, 2))).target()
    mean, sd = posterior(target.arguments["atoms"])
    weights = rng.normal(mean, 2 * sd, (3, len(mean)))
    with jax.enable_x64(True):
        joint = jax.jit(jax.vmap(lambda w: log_density(target.program, (), target.arguments, {"weight": w})[0]))
        evidence = np.asarray(joint(weights)) - stats.norm.logpdf(weights, mean, sd).sum(axis=1)
    assert np.ptp(evidence) < 1e-8


@pytest.mark.slow
def test_nuts_agrees_with_the_closed_form():
    x, y = np.random.default_rng(0).normal([[[0]], [[1]]], size=(2, 20, 2))
    exact, nuts = (be.KernelMean().fit((x, y), engine=engine, progress=False) for engine in ("exact", "nuts"))
    assert nuts.diagnostics.ok
    np.testing.assert_allclose(nuts.witness()[["mean", "sd"]], exact.witness()[["mean", "sd"]], atol=0.015)


@pytest.mark.parametrize("n", [60, 1000])
def test_the_embedding_has_the_mean_and_standard_error_of_the_kernel(n):
    rng = np.random.default_rng(1)
    x, rows = rng.normal(size=(n, 2)), rng.normal(0, 0.7, (5, 2))
    kernel = np.exp(-((rows[:, None] - x) ** 2).sum(axis=2) / (2 * 1.5**2))
    band, error = fitted(x, 1.5).embedding(rows), stats.sem(kernel, axis=1)
    assert (np.abs(band["mean"] - kernel.mean(axis=1)) < 0.2 * error).all()
    np.testing.assert_allclose(band["sd"], error, rtol=0.2)


def test_bands_and_the_mmd_cover_the_truth():
    rng, shift, trials = np.random.default_rng(2), np.array([0.8, 0, 0.4]), []
    for _ in range(60):
        rows = rng.normal(size=(12, 3))
        fit = fitted((rng.normal(size=(40, 3)), rng.normal(shift, 1, (50, 3))), permutations=99)
        first, second = (expected_kernel(rows - mean, 1, fit.length_scale) for mean in (0, shift))
        mmd = np.sqrt(
            2 * (expected_kernel(0 * shift, 2, fit.length_scale) - expected_kernel(shift, 2, fit.length_scale))
        )
        bands = fit.embedding(rows, sample="x"), fit.witness(rows), fit.mmd()
        trials.append([*map(covers, bands, (first, first - second, mmd)), fit.different()])
    embedding, witness, mmd, power = np.mean(trials, axis=0)
    assert (embedding, witness) == pytest.approx((0.9, 0.9), abs=0.06)  # three standard errors
    assert min(mmd, power) > 0.78


def test_samples_of_one_distribution_are_seldom_told_apart():
    rng = np.random.default_rng(3)
    fits = [fitted((rng.poisson(2, (12, 2)), rng.poisson(2, (30, 2))), permutations=99) for _ in range(100)]
    assert stats.kstest([fit.p_value for fit in fits], "uniform").pvalue > 0.01
    assert np.mean([fit.mmd()["lower"] > 0 for fit in fits]) < 0.13


def test_the_learned_scale_finds_ripples_that_the_median_misses():
    rng = np.random.default_rng(4)
    x, y = rng.normal(size=(2, 250))
    y *= np.where(rng.uniform(-1, 1, 250) < np.sin(8 * y), 1, -1)
    fit = fitted((x, y))
    assert fit.different(0.01) is True
    assert fit.length_scale < 0.3
    assert fit.mmd()["lower"] > 0
    assert fitted((x, y), 1.0).different() is False


def test_the_scale_of_one_sample_follows_its_structure_and_units():
    rng = np.random.default_rng(5)
    smooth, clumped = rng.normal(size=(2, 300, 2))
    clumped = clumped / 20 + rng.choice([-1, 1], (300, 2))
    scale = fitted(smooth).length_scale
    assert fitted(clumped).length_scale < scale / 3
    assert fitted(1000 * smooth + 1e9).length_scale == pytest.approx(1000 * scale)
    assert fitted(np.r_[smooth, [[1e6, 1e6]]]).length_scale == pytest.approx(scale, rel=0.5)


def test_a_column_in_large_units_does_not_hide_the_others():
    x, y = np.random.default_rng(6).normal([[[0, 0]], [[0, 1]]], size=(2, 60, 2)) * [1000, 1]
    assert fitted((x, y)).different()
    assert not fitted((x, y), standardise=False).different()


def test_the_witness_shows_where_the_samples_differ(bump):
    witness = bump.witness(pd.Series(line := np.linspace(-4, 4, 81), line))
    assert witness["upper"].idxmin() == pytest.approx(2, abs=0.25)
    assert witness["upper"].min() < 0 < witness["upper"][-4]
    assert bump.witness().loc["after"].shape == (160, 4)
    assert bump.rank_rows(pd.DataFrame([2.0, 0.0]), k=1)["p_top_k"].to_dict() == {1: 1}


@settings(max_examples=20, deadline=None, derandomize=True)
@given(*[st.lists(st.sampled_from([0, 1]) | st.floats(-(2.0**40), 2.0**40, width=32), min_size=2, max_size=15)] * 2)
def test_any_two_lists_give_finite_answers(x, y):
    fit = fitted((x, y), permutations=99)
    assert 0 < fit.p_value <= 1
    assert fit.mmd().between(0, 2**0.5).all()
    assert np.isfinite(fit.witness()).all(axis=None)
    assert np.isfinite(fitted(x).embedding(y)).all(axis=None)


def test_a_sample_does_not_differ_from_itself():
    for x in (np.ones((9, 2)), np.arange(20.0)):
        assert fitted((x, x)).p_value > 0.9
        assert fitted((x, x)).mmd()["lower"] == 0


def test_columns_are_matched_by_name():
    table = pd.DataFrame(np.random.default_rng(7).normal([0, 5], size=(60, 2)), columns=["a", "b"])
    assert not fitted([table[:30], table[30:][["b", "a"]]]).different()


def test_a_fit_is_saved_extended_and_reported(bump, tmp_path):
    bump.save(tmp_path / "fit.nc")
    loaded = be.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(bump)
    assert loaded.witness().equals(bump.witness())
    longer = bump.model.fit(bump.data, chains=1, draws=410, progress=False)
    assert loaded.extend(10, progress=False).mmd().equals(longer.mmd())
    assert bump.summary()["mean"]["mmd"] == pytest.approx(bump.mmd()["mean"])
    assert (bump.diagnostics.ok, bump.diagnostics.uncertainty) == (True, "posterior")
    assert "The samples differ" in bump.report(tmp_path / "fit.html").read_text()


def test_the_plot_of_many_columns_shows_those_that_differ():
    rng = np.random.default_rng(8)
    x, y = (pd.DataFrame(rng.normal(mean, size=(50, 4)), columns=list("abcd")) for mean in (0, [0, 2, 0, 2]))
    ax = fitted((x, y)).plot().axes[0]
    assert {ax.get_xlabel(), ax.get_ylabel()} == {"b", "d"}
    assert fitted(x).plot().axes[0].get_title("left") == "Embedding at the rows"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (([1, 2], [1, np.nan]), "'y' has missing cells"),
        (([1, 2], [1e-200, 0]), "Change its units"),
        (([1, 2], [3]), "'y' has 1 row"),
        ((np.eye(3), np.eye(2)), "3 and 2 columns"),
        (([1, 2], [3, 4], [5, 6]), "collection of 3"),
        ((pd.DataFrame(np.eye(2), columns=["a", "b"]), pd.DataFrame(np.eye(2), columns=["a", "c"])), "no column 'b'"),
    ],
)
def test_bad_samples_are_refused(data, message):
    with pytest.raises(be.DataError, match=message):
        fitted(data)


def test_questions_without_an_answer_are_refused(bump):
    with pytest.raises(TypeError, match="One sample has no"):
        fitted([1, 2, 3]).different()
    with pytest.raises(TypeError, match="'before', 'after'"):
        bump.embedding()
    with pytest.raises(ValueError, match="permutations=10000"):
        bump.different(1e-4)
    with pytest.raises(be.DataError, match="`level`"):
        bump.different(5)


@pytest.mark.parametrize("standardise", [None, True])
def test_an_outlier_does_not_hide_a_shift(standardise):
    x, y = np.random.default_rng(9).normal([[[0, 0]], [[1, 0]]], size=(2, 100, 2))
    x[0, 0] = 999
    fit = fitted((x, y), standardise=standardise)
    assert fit.different(0.01)
    assert fit.plot().axes[0].dataLim.max.max() < 10


def test_numbered_columns_are_matched_by_name_and_arrays_by_place():
    table = pd.DataFrame(np.random.default_rng(7).normal([0, 5], size=(60, 2)))
    assert not fitted((table[:30][[1, 0]], table[30:])).different()
    assert fitted((table[:30][[1, 0]], table[30:].to_numpy())).different()


def test_samples_come_from_files_and_a_dict_of_three_is_called_one_sample(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("u,v\n1,2\n3,5\n")
    assert list(fitted((str(tmp_path / "a"), tmp_path / "b")).data) == ["x", "y"]
    with pytest.raises(be.DataError, match="collection of 3"):
        fitted([str(tmp_path / "a")] * 3)
    assert "One sample of 2 rows, with 3 columns: 'a', 'b'" in repr(fitted(dict.fromkeys("abc", (1, 2))))


def test_rows_are_ranked_as_they_are_predicted(bump):
    assert bump.rank(k=1).index[0] == bump.data["before"].values[:, 0][bump.witness().loc["before", "mean"].argmax()]
    assert bump.rank_rows([2.0, 0.0]).index.tolist() == [1, 0]
