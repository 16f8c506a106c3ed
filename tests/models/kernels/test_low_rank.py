import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.neighbors import KernelDensity
from threadpoolctl import threadpool_limits

import bayesembed as be

MEANS = np.array([[0, 0, 0, 0, 0], [3, -3, 3, 0, -3], [-3, 3, 3, -3, 3]])


def mixture(n, seed=0, columns=5):
    rng = np.random.default_rng(seed)
    values = rng.normal(MEANS[rng.integers(3, size=n)]) * [1, 100, 0.01, 1, 1] + [0, 1e4, 0, 0, 0]
    return pd.DataFrame(values, columns=list("abcde")).iloc[:, :columns]


def fitted(table, *settings, engine="auto", **named):
    return be.LowRankKernel(*settings, **named).fit(table, engine=engine, progress=False)


@pytest.fixture(scope="module")
def fit():
    return fitted(mixture(300))


def grid_over(table, points):
    lines = [np.linspace(x.mean() - 4.5 * x.std(), x.mean() + 4.5 * x.std(), points) for _, x in table.items()]
    return np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, len(lines)), [x[1] - x[0] for x in lines]


@pytest.mark.parametrize("rank", ["full", 60, 10**9])
def test_full_rank_is_the_product_kernel_estimate(rank):
    table, new = mixture(60), mixture(20, seed=1)
    estimate = KernelDensity(bandwidth=0.4).fit((table / table.std()).to_numpy())
    expected = estimate.score_samples((new / table.std()).to_numpy()) - np.log(table.std()).sum()
    np.testing.assert_allclose(fitted(table, rank, 0.4).log_predictive(new), expected, atol=1e-8)


def test_a_rank_that_cuts_nothing_comes_to_the_same():
    table = mixture(12, columns=3).loc[[*range(12), *range(12)]]
    high, full = fitted(table, 12, 0.3, floor=1e-9), fitted(table, "full", 0.3)
    np.testing.assert_allclose(high.log_predictive(table * 1.001), full.log_predictive(table * 1.001), atol=0.01)


def test_the_search_finds_a_low_rank_that_beats_any_plain_estimate(fit):
    new = mixture(300, seed=1)
    plain = max(fitted(fit.data, "full", width).log_predictive(new).mean() for width in (0.2, 0.25, 0.3, 0.4))
    assert fit.log_predictive(new).mean() > plain
    assert fit.chosen["rank"] == fit.search["rank"][0] == 4
    assert fit.search["bandwidth"].min() < fit.chosen["bandwidth"] < fit.search["bandwidth"].max()


@pytest.mark.parametrize(("columns", "rank", "points"), [(2, 2, 90), (3, 2, 36)])
def test_a_truncated_estimate_with_negative_parts_is_a_density(columns, rank, points):
    table = mixture(40, columns=columns)
    fit = fitted(table, rank, 0.35, floor=0.1)
    grid, steps = grid_over(table, points)
    assert fit.floor_rate(grid[::7]) > 0.05
    assert np.exp(fit.log_predictive(grid)).sum() * np.prod(steps) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize(("rank", "missing"), [("full", 0), (5, 0), (5, 1)])
def test_a_missing_cell_is_integrated_out(rank, missing):
    table = mixture(100, columns=2)
    fit, (line, (step,)) = fitted(table, rank, 0.3, floor=0.01), grid_over(table.iloc[:, [missing]], 200)
    rows = np.tile(table.iloc[0], (201, 1))
    rows[:, missing] = [np.nan, *line[:, 0]]
    density = np.exp(fit.log_predictive(rows).to_numpy())
    assert density[0] == pytest.approx(density[1:].sum() * step, rel=0.02)
    assert fit.log_predictive([np.nan, np.nan]).item() == pytest.approx(0, abs=1e-12)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.floats(allow_infinity=False), min_size=5, max_size=5))
def test_every_row_has_a_finite_log_density(fit, row):
    assert np.isfinite(fit.log_predictive([row]).item())


def test_copies_and_rounding_do_not_shrink_the_bandwidth():
    table = mixture(80, columns=2)
    assert fitted(pd.concat([table] * 3)).chosen["bandwidth"] > fitted(table).chosen["bandwidth"] / 2
    rounded = fitted(np.random.default_rng(0).normal(0, 2, 400).round())
    np.testing.assert_allclose(
        np.exp(rounded.log_predictive([0, 0.5, 1])), stats.norm.pdf([0, 0.5, 1], 0, 2), rtol=0.25
    )


@pytest.mark.parametrize(
    "values",
    [np.ones((6, 2)), np.eye(4), np.c_[np.arange(30.0), np.full(30, 7)], np.r_[np.arange(40.0), 1e30], [0] * 30 + [1]],
)
def test_awkward_tables_fit(values):
    fit = fitted(values)
    assert np.isfinite(fit.log_predictive(values)).all()
    assert fit.diagnostics.ok


def test_unusual_rows_come_first_though_they_were_fitted():
    table = mixture(200)
    table.loc[[17, 90]] = [[3, 1e4 + 300, -0.03, 3, 3], [12, 1e4, 0, 0, 0]]
    assert set(fitted(table, 4, 0.25, floor=0.1).unusual(k=2).index) == {17, 90}


def test_the_order_is_by_name_and_puts_dependent_columns_together():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(np.tile(rng.normal(size=(200, 2)), 2) + rng.normal(0, 0.2, (200, 4)), columns=list("abAB"))
    learned, apart = fitted(table, 6, 0.3, floor=0.01), fitted(table, 6, 0.3, list("abAB"), floor=0.01)
    assert "".join(learned.chosen["order"]).lower() in ("aabb", "bbaa")
    assert learned.log_predictive(table).mean() > apart.log_predictive(table).mean() + 0.2


def test_a_point_estimate_has_no_intervals_and_the_bootstrap_is_labelled(fit):
    rows = mixture(30, seed=1)
    assert fit.diagnostics.uncertainty == "none"
    assert fit.predict(rows)[["sd", "lower", "upper"]].isna().all(axis=None)
    assert fit.rank_rows(rows, k=1).index[0] == fit.log_predictive(rows).idxmax()
    assert be.LowRankKernel(2, 0.5, floor=0.1).fit(rows, chains=1, progress=False).diagnostics.ok

    def estimate(seed, engine):
        return fitted(mixture(60, seed, 2), 3, 0.4, floor=0.1, engine=engine)

    boot, centre = estimate(0, "bootstrap"), [[0, 1e4]]
    assert (boot.diagnostics.uncertainty, boot.diagnostics.ok) == ("bootstrap", True)
    assert (boot.summary()["sd"] > 0).all()
    spread = np.std([estimate(seed, "point").log_predictive(centre).item() for seed in range(15)])
    assert 0.5 < boot.score_draws(centre).std() / spread < 2


def test_the_chosen_settings_repeat_a_fit_with_an_outlier_and_a_rounded_column(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2))).round({1: 0})
    table.loc[0, 0] = 999
    fit = fitted(table, 2, smoothing=2)
    fitted(table[[1, 0]], **fit.chosen).save(tmp_path / "fit.nc")
    np.testing.assert_allclose(be.load(tmp_path / "fit.nc").log_predictive(table), fit.log_predictive(table), atol=1e-4)
    assert f"bandwidth of {fit.widths[0] / table[0].std():.3g} to" in repr(fit)
    assert fit.plot().axes[0].get_xlim()[1] < 10


def test_the_threads_of_blas_change_nothing():
    def densities(threads):
        with threadpool_limits(threads, "blas"):
            return fitted(mixture(300), 8, 0.3).log_predictive(mixture(50, seed=1))

    assert densities(1).equals(densities(2))


def test_rankings_take_what_predict_takes_and_keep_both_score_and_columns():
    named = mixture(20, columns=2).set_axis(["mean", "b"], axis=1).rename(index="case {}".format)
    numbered = named.set_axis([0, 1], axis=1)
    for table, rows in ((named, numbered), (named.to_numpy(), named), (named, named)):
        fit = fitted(table, "full", 0.5)
        best = fit.rank_rows(rows, k=3)
        np.testing.assert_allclose(best["mean"], fit.predict(rows)["mean"].nlargest(3))
    assert best["mean_given"].equals(named["mean"][best.index])
    assert [label.get_text() for label in fit.plot_ranking(best).axes[0].get_yticklabels()] == best.index.tolist()
    assert fit.rank(mean=1.0, candidates=[1e4])["mean"].item() == fit.predict([1, 1e4])["mean"].item()


def test_a_fit_is_saved_reported_and_repeated(fit, tmp_path):
    rows = mixture(5, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = be.load(tmp_path / "fit.nc")
    for other in (loaded, fitted(fit.data, **fit.chosen)):
        np.testing.assert_allclose(other.log_predictive(rows), fit.log_predictive(rows), atol=1e-9)
    assert loaded.search.equals(fit.search)
    assert repr(loaded) == repr(fit)
    assert "rank 4" in fit.report(tmp_path / "fit.html").read_text()


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (mixture(9).assign(c=np.nan), {}, "missing cells.*'c'"),
        (mixture(3), {}, "not 3 rows"),
        (np.ones((9, 101)), {}, "100 columns"),
        (mixture(9), {"order": list("abcdd")}, "each of the columns"),
        (mixture(400), {"rank": 300}, "at most 256"),
        (mixture(9), {"rank": 0}, "`rank`"),
        (mixture(9), {"bandwidth": -1}, "`bandwidth`"),
        (mixture(9), {"bandwidth": [1, 1, 1, 1, 0]}, "`bandwidth`"),
        (mixture(9), {"bandwidth": dict.fromkeys("abcdz", 1)}, "one for each of the columns"),
        (mixture(9), {"floor": 0}, "`floor`"),
    ],
)
def test_bad_input_is_refused(table, settings, message):
    with pytest.raises(be.DataError, match=message):
        fitted(table, **settings)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory in kilobytes")
@pytest.mark.parametrize(
    "work", ["be.LowRankKernel().fit(x).log_predictive(x[:2000])", "be.KernelMean().fit((x, x + 0.1)).witness()"]
)
def test_a_hundred_thousand_rows_fit_in_two_gigabytes(work):
    script = f"""
import resource, numpy as np, bayesembed as be
rng = np.random.default_rng(0)
x = rng.normal(rng.normal(size=(8, 10))[rng.integers(8, size=100_000)])
{work}
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    assert int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) < 2e6
