import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesembed as be

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")

COVARIANCE = np.array([[4.0, 1.6], [1.6, 1.0]])


def short_fit(table, draws=60, **settings):
    return be.LatentTree(**settings).fit(table, engine=be.Gibbs(150, 3), chains=2, draws=draws, progress=False)


def survey(rows, seed):
    """Two correlated normal columns, a flag that follows the first, an independent count and a constant."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.multivariate_normal([10, -3], COVARIANCE, rows), columns=["x", "y"])
    flag = rng.random(rows) < stats.norm.cdf(table.x - 10)
    return table.assign(flag=flag.astype(float), count=rng.poisson(30, rows).astype(float), site=7.0)


@pytest.fixture(scope="module")
def fit():
    table = survey(450, 0).set_axis([f"case {number}" for number in range(450)])
    return short_fit(table.mask(np.random.default_rng(1).random(table.shape) < 0.1), draws=150)


def test_the_density_is_near_the_true_one_and_integrates_to_one(fit):
    new = survey(1000, 2).assign(flag=np.nan, count=np.nan, site=np.nan)
    gaps = stats.multivariate_normal([10, -3], COVARIANCE).logpdf(new[["x", "y"]]) - fit.log_predictive(new)
    assert -3 * stats.sem(gaps) < gaps.mean() < 0.06
    grid = np.linspace(-15, 35, 501)
    assert fit.conditional("x", {"y": -2, "flag": 1}, at=grid)["mean"].sum() * 0.1 == pytest.approx(1, abs=0.005)
    assert fit.conditional("count", at=np.arange(100))["mean"].sum() == pytest.approx(1, abs=0.01)


def test_a_conditional_distribution_is_the_true_one(fit):
    sample = fit.sample(4000, given={"X ": 12})
    assert (sample.x == 12).all()
    assert (sample.y.mean(), sample.y.std()) == pytest.approx((-3 + 0.4 * 2, 0.6), abs=0.12)
    chances = fit.conditional("flag", {"x": 14})
    assert chances.index.tolist() == [0, 1]
    assert chances.loc[1, "mean"] > 0.9


def test_imputed_intervals_cover_and_seen_cells_stay(fit):
    whole = survey(400, 3)
    imputed = fit.impute(whole.assign(y=np.nan, site=np.nan)[["site", "count", "flag", "y", "x"]])
    covered = whole.y.between(imputed["lower"].y, imputed["upper"].y)
    assert abs(covered.mean() - 0.9) < 4 * np.sqrt(0.09 / 400)
    assert (imputed["mean"].y - whole.y).std() < 0.7
    pd.testing.assert_frame_equal(imputed["mean"].drop(columns="y"), whole.drop(columns="y"), check_column_type=False)
    assert (imputed["sd"].x == 0).all()


def test_completed_tables_differ_and_hold_only_possible_values(fit):
    first, second = fit.imputations(n=2)
    assert first.index.equals(fit.data.index)
    assert first.notna().all(axis=None)
    assert ((first != second) <= fit.data.table.isna()).all(axis=None)
    assert not first.equals(second)
    assert (set(first.flag), set(first.site), set(first["count"] % 1)) == ({0, 1}, {7}, {0})


def test_the_structure_names_each_kind_of_column(fit):
    structure = fit.structure()
    assert structure.kind[["x", "flag", "count", "site"]].tolist() == [
        "continuous",
        "discrete",
        "continuous",
        "constant",
    ]
    assert structure.node.x == structure.node.y != structure.node["count"]


@pytest.mark.parametrize("structure", ["chain", "tree"])
def test_the_order_of_a_shuffled_chain_is_learned(structure):
    rng = np.random.default_rng(0)
    walk = pd.DataFrame(rng.normal(size=(400, 6)).cumsum(axis=1), columns=list("abcdef"))
    order = short_fit(walk[list("cfadbe")], draws=4, structure=structure, together=1).order
    assert "".join(order) in ("abcdef", "fedcba")


def test_a_given_chain_is_kept():
    fit = short_fit(survey(60, 0), draws=4, structure=["count", ["y", "x"], "site", "flag"])
    assert fit.order == ["count", "y", "x", "site", "flag"]
    assert fit.structure().parent.tolist() == [-1, 0, 0, 1, 2]


def test_fitted_outliers_come_first_whatever_is_missing_and_in_any_units():
    table = survey(300, 4) * [1e6, 1e6, 1, 1, 1]
    table.loc[:1, ["x", "y"]] = [[14e6, -6e6], [500e6, np.nan]]  # the first is ordinary in each column
    table.loc[100:, "y"] = np.nan
    assert set(short_fit(table).unusual(k=2).index) == {0, 1}


def test_a_value_that_a_discrete_column_never_had_is_unusual_but_possible(fit):
    rows = survey(1, 5).loc[[0, 0, 0]].assign(site=[7, 8, 800]).reset_index(drop=True)
    assert fit.unusual(rows).index.tolist() == [2, 1, 0]
    assert np.isfinite(fit.log_predictive(rows)).all()


def test_a_value_between_levels_counts_as_the_nearest_and_a_huge_level_merges_none():
    rng = np.random.default_rng(0)
    dose = rng.choice([0, 10, 20, 30, 99_999_999], 300)
    fit = short_fit(pd.DataFrame({"dose": dose, "effect": dose.clip(max=40) + rng.normal(size=300)}))
    effects = fit.impute({"dose": [10, 22, -5], "effect": [np.nan] * 3})["median"].effect
    assert effects.tolist() == pytest.approx([10, 20, 0], abs=0.6)
    assert fit.conditional("dose")["mean"].sum() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("share", "decimals"), [(0.8, 1), (0.95, 1), (0.6, 12)])
def test_a_column_that_is_mostly_zero_is_drawn_as_it_was_recorded(share, decimals):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(600) < share, 0, rng.normal(70, 5, 600).round(decimals))
    drawn = short_fit(values).sample(2000)[0]
    assert np.mean(drawn == 0) == pytest.approx(np.mean(values == 0), abs=0.04)
    assert drawn.between(1e-300, 45).mean() < 0.02


def test_one_wild_cell_does_not_swamp_imputed_means():
    table = survey(400, 10)[["x", "y"]]
    imputed = short_fit(table.assign(x=np.r_[99_999, table.x[1:]])).impute(table[1:100].assign(x=np.nan))
    assert (imputed["mean"].x - table.x).std() < 1.5  # the true conditional sd is 1.2
    assert imputed["sd"].x.median() < 2 * 1.2


def test_repeated_rows_are_pointed_out():
    assert "60 rows repeat" in repr(short_fit(NORMAL[:30].repeat(3, axis=0), draws=4))


def test_a_change_of_units_only_shifts_the_log_density():
    table = survey(80, 6)[["x", "y"]]
    plain, scaled = (short_fit(table * unit, draws=10).log_predictive(table * unit) for unit in (1, 2.0**30))
    np.testing.assert_allclose(plain, scaled + 60 * np.log(2), atol=1e-6)


def test_few_rows_of_many_columns_give_wide_intervals():
    rng = np.random.default_rng(0)
    new = pd.DataFrame(rng.normal(size=(40, 15)))
    gaps = rng.random(new.shape) < 0.3
    imputed = short_fit(rng.normal(size=(8, 15))).impute(new.mask(gaps))
    assert ((imputed["lower"] < new) & (new < imputed["upper"])).to_numpy()[gaps].mean() > 0.78


NORMAL = np.random.default_rng(0).normal(size=(90, 3))


@pytest.mark.parametrize(
    "values",
    [
        NORMAL[:2],
        NORMAL[:, 0],
        np.ones((5, 2)),
        NORMAL > 0,
        np.c_[NORMAL, NORMAL.sum(axis=1), NORMAL[:, 0]],
        np.r_[NORMAL, [[1e9, 0, 0], [np.nan] * 3]],
        np.where(np.arange(90)[:, None] % 3 == np.arange(3), NORMAL, np.nan),
        np.maximum(NORMAL, 0),
    ],
    ids=["two rows", "one column", "constant", "binary", "collinear", "outlier", "never together", "many zeros"],
)
def test_awkward_tables_give_finite_answers(values):
    fit = short_fit(values, draws=10)
    assert np.isfinite(fit.predict(values)).all(axis=None)
    assert np.isfinite(fit.sample(20)).all(axis=None)
    assert len(fit.unusual(k=2)) == 2


@pytest.mark.parametrize(
    ("table", "settings", "cause"),
    [
        (survey(30, 0).assign(y=np.nan), {}, "too few values in the columns 'y'"),
        (survey(30, 0).assign(y=[7.3] + 29 * [np.nan]), {}, "too few values in the columns 'y'"),
        (survey(30, 0).assign(name="ann"), {}, "'name'"),
        (survey(1, 0), {}, "at least two"),
        (np.zeros((2, 301)), {}, "up to 300 columns"),
        (survey(30, 0), {"structure": ["x", "y", "flag", "count"]}, "'site'"),
        (survey(30, 0), {"structure": ["x", "z"]}, "'z'"),
        (survey(30, 0), {"structure": [["x", "flag"], "y", "count", "site"]}, "one discrete column"),
        (survey(30, 0), {"structure": "star"}, "'tree', 'chain' or a list"),
        (survey(30, 0), {"states": 500}, "at most 128"),
    ],
)
def test_bad_input_names_its_cause(table, settings, cause):
    with pytest.raises(ValueError, match=cause):
        be.LatentTree(**settings).fit(table)


def test_the_workflow_runs_and_survives_saving(fit, tmp_path):
    fit.save(tmp_path / "tree.nc")
    loaded, rows = be.load(tmp_path / "tree.nc"), survey(5, 7)
    pd.testing.assert_frame_equal(loaded.structure(), fit.structure())
    pd.testing.assert_frame_equal(
        loaded.extend(2, progress=False).predict(rows), fit.extend(2, progress=False).predict(rows)
    )
    assert fit.summary().loc["mean[x]", "mean"] == pytest.approx(np.nanmean(fit.data.table.x), abs=0.1)
    assert fit.rank(x=14, y=-1.5, count=30, site=7).index.tolist() == [1, 0]
    assert next(fit.simulate()).table.isna().equals(fit.data.table.isna())
    assert "x with flag" in fit.check(n=10).table.index
    assert [ax.get_title("left") for ax in fit.plot({"flag": 1}).axes] == ["x", "y", "count"]


def test_a_check_sees_what_too_few_states_miss():
    table = survey(300, 8)[["x"]] + np.arange(300)[:, None] % 2 * 20
    p_values = (short_fit(table, states=states).check(n=60).table.p_value["x: 99%"] for states in (1, None))
    assert [0.02 < p < 0.98 for p in p_values] == [False, True]


def test_intervals_cover_the_true_density_of_simulated_tables():
    model, like, shares = be.LatentTree(), survey(120, 9).drop(columns=["site", "count"]), []
    for seed in range(12):
        table, truth = model.simulate(like, seed)
        predicted, true = short_fit(table).predict(table), truth.score(table)
        shares.append(np.mean((predicted.lower <= true) & (true <= predicted.upper)))
    assert abs(np.mean(shares) - 0.9) < 0.03 + 3 * stats.sem(shares)
