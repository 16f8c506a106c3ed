"""D-CODE as users meet it."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

import bayesembed as be

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")

SMOOTHER = be.Kalman(covariance="dense")  # without the correction of small tables
QUICK = be.Kalman(covariance="block", max_draws=100)


def quick_fit(data, model=None, **options):
    return (model or be.DCODE()).fit(data, **{"engine": QUICK, "chains": 2, "progress": False} | options)


@pytest.fixture(scope="module")
def fit(shoppers):
    return be.DCODE().fit(shoppers, engine=SMOOTHER, progress=False)


def test_the_map_has_each_time_with_its_places_and_counts(fit, shoppers):
    found = fit._point_map()
    rows = ((found.frame == "2002").to_numpy() & (found.shape == "entity")).to_numpy()
    pd.testing.assert_frame_equal(found.points[rows][list(fit.embedding())], fit.embedding(2002))
    counts = shoppers.query("time == 2002").groupby("entity")["count"].sum()
    assert found.values[rows]["count at this time"].to_dict() == counts.to_dict()
    assert len(found.points) == 10 * (10 + 16)


def test_the_mover_alone_has_moved(fit):
    movers = fit.movers()
    assert fit.diagnostics.ok
    assert movers.index[0] == "mover"
    assert movers.moved.sum() == 1
    assert movers.lower.iloc[0] > 3 * movers.distance.iloc[1]


def test_its_rank_follows_its_taste(fit, shoppers):
    west, east = (
        fit.rank_history([shoppers.attrs[side]] * 3, ["mover"]).rank_median["mover"] for side in ("west", "east")
    )
    assert list(west.index) == list(range(2000, 2011))
    assert west[2000] < 3 < 5 < west[2009]
    assert east[2010] < 5 < 8 < east[2000]
    assert fit.rank(entity="mover", kind="features", k=16)["mean"].sum() == pytest.approx(1, abs=1e-4)
    assert fit.rank(features="g0")["mean"].sum() == pytest.approx(1)


def test_uncertainty_grows_in_a_missing_step_and_ahead(fit):
    spread = fit.trajectories().filter(like="sd_").pow(2).sum(axis=1).groupby("time").mean()
    assert spread[2004] > max(spread[2003], spread[2005])
    last, ahead = (fit.embedding(time).filter(like="sd_").pow(2).sum(axis=1).mean() for time in (None, 2019))
    assert ahead - last == pytest.approx(10 * (fit.idata.posterior["drift"] ** 2).mean().item(), rel=0.1)


def test_checks_pass_and_everything_is_drawn(fit, tmp_path):
    assert fit.check(n=50).table.p_value.between(0.01, 0.99).sum() >= 5
    assert "mover" in [text.get_text() for text in fit.plot(["mover", "s0"]).axes[0].texts]
    assert "mover" in [text.get_text() for text in fit.plot_rank_history("g0", ["mover", "s0"]).axes[0].texts]
    assert len(fit.animate(["mover"]).steps) == 10
    assert "Who moved most" in fit.report(tmp_path / "report.html").read_text("utf-8")


@pytest.mark.system
def test_a_saved_fit_opens_whole_and_goes_on_as_if_never_stopped(shoppers, tmp_path):
    quick_fit(shoppers, draws=25, threads=1).save(tmp_path / "counts.nc")
    longer, whole = be.load(tmp_path / "counts.nc").extend(15, progress=False), quick_fit(shoppers, draws=40, threads=2)
    pd.testing.assert_frame_equal(longer.rank(features=["g1", "g2"]), whole.rank(features=["g1", "g2"]))


@pytest.mark.parametrize("novel", ["entity", "feature"])
@pytest.mark.system
def test_an_update_comes_close_to_a_refit_and_takes_in_newcomers(shoppers, novel, tmp_path):
    old, new = shoppers[shoppers.time < 2009], shoppers[shoppers.time == 2009]
    new = pd.concat([new, new[new[novel] == new[novel].iloc[0]].assign(**{novel: "newcomer"})])
    quick_fit(old).save(tmp_path / "old.nc")
    before = be.load(tmp_path / "old.nc")
    updated, refit = before.update(new, progress=False), quick_fit(pd.concat([old, new]))
    table = new.assign(features=new.feature)
    ours, theirs = (each.predict(table, kind="features") for each in (updated, refit))
    assert np.median(np.abs(ours["mean"] - theirs["mean"]) / theirs["sd"]) < 0.6
    assert before.data.n_steps == 9
    with pytest.raises(be.DataError, match="later than the last step"):
        updated.update(new)


def test_updates_from_a_single_step_learn_the_drift(shoppers):
    steps = [rows for _, rows in shoppers[shoppers.time < 2004].groupby("time")]
    updated, refit = quick_fit(steps[0], chains=1), quick_fit(pd.concat(steps), chains=1)
    for rows in steps[1:]:
        updated = updated.update(rows, progress=False)
    for site in ("drift", "activity_drift", "overdispersion"):
        ours, theirs = (np.log(each.idata.posterior[site]) for each in (updated, refit))
        assert abs(ours.mean() - theirs.mean()) < theirs.std()


def test_a_newcomer_is_expected_and_one_who_left_is_not(shoppers):
    gone = ((shoppers.entity == "s0") & (shoppers.time < 2009)) | ((shoppers.entity == "s1") & (shoppers.time > 2002))
    fit = quick_fit(shoppers[~gone])
    expected = fit.rank(features=[])["mean"]
    assert expected["s1"] < 0.02 < 0.07 < expected["s0"]
    assert fit.rank(features=[], time=2005)["mean"]["s0"] < 1e-9


def test_a_trend_in_popularity_moves_nobody():
    rng = np.random.default_rng(0)
    goods, places = rng.normal(0, 0.7, (20, 2)), rng.normal(0, 0.5, (12, 2))
    logits = 2 * places @ goods.T + np.linspace(0, 1.5, 8)[:, None, None] * goods[:, 0]
    counts = pd.Series(rng.multinomial(300, softmax(logits, axis=2)).ravel(), name="count")
    index = pd.MultiIndex.from_product(map(range, logits.shape), names=["time", "entity", "feature"])
    assert quick_fit(counts.set_axis(index).reset_index()).movers().moved.sum() <= 1


def test_amounts_in_a_tiny_unit_do_not_make_the_smoother_diverge(shoppers):
    few = shoppers[shoppers.time > 2005]
    fit = quick_fit(few.assign(count=few["count"] * 10**4), engine=be.Kalman(130, "block", 50), chains=1)
    table = few[few.time == 2009].rename(columns={"feature": "features"})
    assert np.corrcoef(fit.predict(table, kind="features")["mean"], table["count"])[0, 1] > 0.85


def test_the_smoother_settles_where_recentring_takes_back_each_step():
    years = range(5)
    rows = [("Ada", "proof", year, 30 - 6 * year) for year in years]
    rows += [("Ada", "robot", year, 2 + 6 * year) for year in years]
    rows += [(who, word, year, 25) for who, word in (("Bo", "proof"), ("Cy", "robot")) for year in years]
    counts = be.Cooccurrence(pd.DataFrame(rows, columns=["entity", "feature", "time", "count"]))
    assert "has not settled" not in repr(quick_fit(counts, be.DCODE(dim=1)))


def test_habit_forecasts_tastes_that_no_map_holds():
    rng = np.random.default_rng(0)
    counts = pd.Series(
        rng.multinomial(150, softmax(rng.normal(0, 1.2, (20, 30)), axis=1), (6, 20)).ravel(), name="count"
    )
    table = counts.set_axis(
        pd.MultiIndex.from_product(map(range, (6, 20, 30)), names=["time", "entity", "feature"])
    ).reset_index()
    fits = [quick_fit(table[table.time < 5], model, chains=1) for model in (be.DCODE(), be.DCODE(habit=None))]
    with_habit, without = (each.log_predictive(table[table.time == 5]) for each in fits)
    assert (with_habit > without).all()
    assert "settled" not in " ".join(fits[0].diagnostics.problems)


def test_bags_can_be_counters_and_group_rows(fit):
    pd.testing.assert_frame_equal(fit.rank(features={"g1": 2, "g2": 1}), fit.rank(features=["g1", "g2", "g1"]))
    table = pd.DataFrame({"entity": ["s0", "s1"] * 2, "features": [["g1", "g2"]] * 2 + [["g3"]] * 2})
    assert fit.rank_rows(table, within="features", k=1).features.tolist() == [["g1", "g2"], ["g3"]]


def test_the_papers_synthetic_drift_reverses_the_ranks():
    rng, rows = np.random.default_rng(0), []
    for step in range(60):
        late = np.clip((step - 20) / 30, 0, 1)
        rates = {"X": 20 - 18 * late, "Y": 2 + 18 * late}
        rows += [
            (f"{x}{i}", word, step, rng.poisson(rate)) for x, rate in rates.items() for i in range(3) for word in "abc"
        ]
    fit = quick_fit(pd.DataFrame(rows, columns=["entity", "feature", "time", "count"]))
    ranks = [fit.rank(features=list("abc"), time=step).rank_median.filter(like="X").mean() for step in (10, 59)]
    assert ranks == [pytest.approx(2, abs=0.4), pytest.approx(5, abs=0.4)]


def test_one_step_is_static_code_and_a_point_estimate_has_no_spread(shoppers):
    static = be.Cooccurrence(shoppers[shoppers.time == 2009], time=None)
    estimate = quick_fit(static, be.DCODE(habit=None), engine="point")
    places, goods = estimate.embedding(), estimate.feature_embedding()
    assert places.sd_0.isna().all()
    # Among the shoppers, the nearer buy more of a good.
    near = -np.linalg.norm(
        places.filter(like="mean").to_numpy()[:, None] - goods.filter(like="mean").to_numpy(), axis=2
    )
    bought = static.table.pivot_table("count", "entity", "feature", fill_value=0).pipe(
        lambda x: x.div(x.sum(axis=1), axis=0)
    )
    assert np.median(stats.pearsonr(near, bought.to_numpy(), axis=0).statistic) > 0.7


@pytest.mark.parametrize(
    ("rows", "model"),
    [
        ([("a", "x", 1, 3)], be.DCODE()),
        ([("a", "x", 1, 3), ("b", "y", 2, 10**9)], be.DCODE(5)),
        ([("a", "x", 1, 1), ("b", "y", 3, 0)], be.DCODE(1, feature_drift=dist.LogNormal(-2.0, 0.5))),
    ],
)
def test_degenerate_counts_get_finite_answers(rows, model):
    fit = quick_fit(
        pd.DataFrame(rows, columns=["entity", "feature", "time", "count"]), model, engine=be.Kalman(40, max_draws=10)
    )
    assert np.isfinite(fit.rank(features=["x"])).all(axis=None)


def test_bad_queries_and_sizes_are_refused(fit, blank):
    with pytest.raises(be.DataError, match="'g99' is not among the features"):
        fit.rank(features=["g1", "g99"])
    with pytest.raises(be.DataError, match="1999"):
        fit.rank(features="g1", time=1999)
    with pytest.raises(be.DataError, match="Use the kalman engine"):
        be.DCODE().fit(blank(300, 2000, 10, 1), engine="nuts")
    assert "nuts" not in be.DCODE().bind(blank(300, 2000, 10, 1)).monitor(1)._engines


@pytest.mark.parametrize(
    ("shape", "covariance"),
    [
        ((10, 20, 6, 50), "block"),
        pytest.param((10, 20, 6, 50), "dense", marks=pytest.mark.slow),
        pytest.param((100, 300, 10, 40), "auto", marks=pytest.mark.slow),
    ],
)
@pytest.mark.system
def test_intervals_cover_simulated_truth(blank, shape, covariance):
    model, covered, rng = be.DCODE(), [], np.random.default_rng(0)
    for seed in range(12):
        data, truth = model.simulate(blank(*shape), seed)
        table = pd.DataFrame({"entity": rng.integers(shape[0], size=200), "time": rng.integers(shape[2] + 1, size=200)})
        table = table.assign(features=rng.integers(shape[1], size=(200, 3)).tolist())
        predicted, true = (
            quick_fit(data, engine=be.Kalman(covariance=covariance), chains=1).predict(table),
            truth.score(table),
        )
        covered.append(np.mean((predicted.lower <= true) & (true <= predicted.upper)))
    print(f"Coverage is {np.mean(covered):.3f}, with a standard error of {stats.sem(covered):.3f}.")
    assert stats.sem(covered) < 0.025
    assert 0.85 <= np.mean(covered) <= 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    "engine", [be.NUTS(warmup=300), "svi", be.Bootstrap(max_draws=25)], ids=["nuts", "svi", "bootstrap"]
)
def test_other_engines_agree_with_the_smoother(blank, engine):
    data, _ = be.DCODE().simulate(blank(8, 12, 4, 40), seed=2)
    table = data.table.sample(100, random_state=0).rename(columns={"feature": "features"})
    ours = be.DCODE().fit(data, progress=False).predict(table)
    theirs = quick_fit(data, engine=engine, draws=300 if isinstance(engine, be.NUTS) else None).predict(table)
    print((ours["sd"] / theirs["sd"]).describe())
    assert np.median(np.abs(ours["mean"] - theirs["mean"]) / theirs["sd"]) < 0.4
    assert 0.7 < np.median(ours["sd"] / theirs["sd"]) < 1.3


@pytest.mark.system
def test_large_counts_pin_down_the_overdispersion(blank):
    data, truth = be.DCODE().simulate(blank(10, 20, 6, 3000), seed=0)
    logs = np.log(quick_fit(data, engine=SMOOTHER).idata.posterior["overdispersion"].to_numpy())
    assert logs.std() < 0.15  # a variance from 1,200 cells has a relative error of at least 0.04, and the prior 1.5
    assert abs(logs.mean() - np.log(truth.values["overdispersion"])) < 4 * logs.std()


@pytest.mark.system
def test_a_sampler_knows_a_chain_by_its_state_and_not_by_its_place_in_memory(shoppers):
    fit = quick_fit(shoppers, engine=SMOOTHER, draws=20)
    sampler, reused = fit.engine.sampler(fit._problem.target()), {}
    for chain, state in enumerate(fit._run.states):
        reused.update(state)
        drawn = sampler.draw(reused, range(sampler.warmup, sampler.warmup + 1), None)
        np.testing.assert_array_equal(drawn.sites["position"][0], fit._run.sites["position"][chain, 0])
