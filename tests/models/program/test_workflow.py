"""The verbs of a program's fit, on a model whose posterior is known: each shop's rate has a gamma prior."""

import re
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import deterministic, plate, sample
from scipy import stats

import bayesembed as be

SHOPS = ["oak", 40, ("mill", 2)]  # ids keep their types
SALES = pd.DataFrame({"seller": [SHOPS[n] for n in np.arange(12) % 3], "sold": [9, 2, 5, 7, 0, 4, 8, 1, 6, 12, 3, 3]})
SHAPE, RATE = 4 + np.array([36, 6, 18]), 1 + 4


def sales(shop, seller, sold):
    with plate("shop", len(shop)):
        rate = sample("rate", dist.Gamma(4, 1))
    deterministic("column", rate[:, None])
    deterministic("by_season", rate[:, None] * np.array([1, 10]))
    with plate("day", len(sold)):
        sample("sold", dist.Poisson(rate[seller]), obs=sold)


def lead(draw, seller, rival):
    return draw["rate"][seller] - draw["rate"][rival]


DIMS = {"by_season": ["shop", "season"], "column": ["shop", "column_dim_1"]}
MODEL = be.Program(sales, ids={"seller": "shop", "rival": "shop"}, dims=DIMS, score=lead)


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit({**SALES, "season": ["winter", "summer"]}, draws=1000, progress=False)


def predictive(shape, rate):
    return stats.nbinom(shape, rate / (rate + 1))


@pytest.mark.system
def test_sites_are_predicted_and_ranked_by_their_ids(fit):
    rates = fit.predict(site="rate")
    assert rates.index.tolist() == SHOPS
    np.testing.assert_array_less(abs(rates["mean"] - SHAPE / RATE), 4 * fit.summary().mcse_mean[:3].to_numpy())
    assert fit.rank(site="rate", k=2, by="lower").index.tolist() == ["oak", ("mill", 2)]
    assert fit.rank(site="by_season", k=1).index.tolist() == [("oak", "summer")]
    assert fit.rank(site="by_season", season="winter")["mean"].tolist() == sorted(rates["mean"])[::-1]
    assert fit.rank(site="column", k=1).index.tolist() == ["oak"]
    assert fit.idata.posterior["by_season"].dims == ("chain", "draw", "shop", "season")
    with pytest.raises(be.DataError, match="Did you mean 'oak'"):
        fit.rank(site="rate", candidates=["oaks"])


@pytest.mark.system
def test_the_score_has_fields_like_a_built_in_models(fit):
    best, rates = fit.rank(seller="oak"), fit.idata.posterior["rate"].to_numpy()
    assert best.index.tolist() == [40, ("mill", 2)]
    pair = pd.DataFrame({"seller": ["oak"], "rival": [40]})
    np.testing.assert_allclose(fit.score_draws(pair)[..., 0], rates[..., 0] - rates[..., 1])
    with pytest.raises(be.DataError, match="'40' in 'rival' is not among the ids of 'shop'"):
        fit.predict(pair.assign(rival="40"))


@pytest.mark.system
def test_replicates_follow_the_predictive_distribution_and_can_be_checked(fit):
    replicates = list(fit.simulate(400))
    assert replicates[0]["seller"].tolist() == SALES["seller"].tolist()
    first, exact = np.array([each["sold"][:3] for each in replicates]), predictive(SHAPE, RATE)
    np.testing.assert_array_less(abs(first.mean(axis=0) - exact.mean()), 4 * exact.std() / 20)
    table = fit.check().table
    assert table["observed"]["sold spread by seller"] == pytest.approx(np.std([9, 1.5, 4.5]))
    assert table["p_value"].between(0.05, 0.95).all()
    assert fit.check({"first": lambda data: data["sold"][0]}).table["observed"]["first"] == 9


@pytest.mark.system
def test_new_data_share_the_fitted_shops_and_draw_new_ones_from_the_prior(fit):
    new = {"shop": ["elm", 40, "oak"], "seller": ["oak", 40, "elm"], "sold": [6, 2, 3]}
    exact = predictive(np.array([*SHAPE[:2], 4]), np.array([RATE, RATE, 1])).logpmf(new["sold"])
    np.testing.assert_allclose(fit.log_predictive(new), exact, atol=0.05)  # four standard errors


@pytest.mark.system
@pytest.mark.parametrize("refit", ["auto", "all"])
def test_cross_validation_matches_the_closed_form(fit, refit):
    exact = predictive(np.tile(SHAPE, 4) - SALES["sold"], RATE - 1).logpmf(SALES["sold"])
    found = fit.loo(folds=12, refit=refit, progress=False).pointwise["elpd"]
    np.testing.assert_allclose(found, exact, atol=0.15)


@pytest.mark.system
def test_a_saved_fit_ranks_its_sites_alone_and_does_the_rest_with_its_model(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    alone, whole = be.load(tmp_path / "fit.nc"), be.load(tmp_path / "fit.nc", model=MODEL)
    pd.testing.assert_frame_equal(alone.rank(site="by_season"), fit.rank(site="by_season"))
    pd.testing.assert_frame_equal(whole.rank(rival=40), fit.rank(rival=40))
    with pytest.raises(TypeError, match="model="):
        alone.rank(rival=40)


def spread(y):
    with plate("row", len(y)):
        sample("y", dist.Normal(sample("mean", dist.Normal()), 1), obs=y)


def test_a_pandas_index_labels_its_axis_and_rows_of_unknown_origin_are_refused():
    named = be.Program(spread).bind({"y": pd.Series([1.0, 2.0], ["a", "b"])})
    assert named.axes() == ({"mean": ["row"]}, {"row": ["a", "b"]})
    with pytest.raises(be.DataError, match="unclear which entries of site 'mean'"):
        be.Program(spread).bind({"y": [1.0, 2.0]}).log_likelihood({}, {"y": [0.0, 2.0]})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({**SALES, "shop": ["oak", 40]}, r"\('mill', 2\) in 'seller' is not among"),
        ({**SALES, "shop": [*SHOPS, "oak"]}, "'oak' twice"),
        ({**SALES, "season": ["winter"]}, "1 ids for axis 'season', which has 2"),
        ({**SALES, "seasons": ["winter", "summer"]}, "'seasons' is neither"),
        ({**SALES, "seller": [None] * 12}, "no id at position 0"),
    ],
)
def test_bad_ids_are_refused(data, message):
    with pytest.raises(be.DataError, match=message):
        MODEL.bind(data)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ids": {"sellers": "shop"}}, "no argument of the function"),
        ({"ids": {"seller": "seller"}}, "such as 'sellers'"),
        ({"symmetries": ["rate"]}, "declarations such as"),
        ({"score": lambda draw: 0}, "some fields"),
        ({"score": lambda draw, k: 0}, "cannot be called 'k'"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        be.Program(sales, **settings)


@pytest.mark.system
def test_the_manuals_new_model_is_short_and_recovers_the_truth(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "new_model.md").read_text("utf-8")
    [code], names = re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL), {}
    assert len([line for line in code.splitlines() if line]) <= 40
    exec(code[: code.index("fit.diagnostics")], names)
    fit, truth, fixtures = names["fit"], names["truth"], names["fixtures"]
    assert fit.diagnostics.ok
    skill, chances = fit.predict(site="skill"), fit.predict(fixtures)
    true_skill = truth.values["skill"] - truth.values["skill"].mean()
    np.testing.assert_array_less(abs(skill["mean"] - true_skill), 3.5 * skill["sd"])
    assert skill["sd"].max() < true_skill.std() / 2
    np.testing.assert_array_less(abs(chances["mean"] - truth.score(fixtures)), 4 * chances["sd"])
