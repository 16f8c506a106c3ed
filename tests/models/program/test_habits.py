"""Programs as NumPyro's users write them."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import factor, handlers, plate, sample
from scipy import stats

import bayesembed as be

pytestmark = pytest.mark.system
QUICK = {"chains": 2, "draws": 1000, "progress": False}
Y = np.array([0.5, 1.5, np.nan, 1.0, np.nan, 2.0])
SEEN = ~np.isnan(Y)


def grouped(group, y=None):
    with plate("groups", len(np.unique(group))):
        mean = sample("mean", dist.Normal())
    sample("y", dist.Normal(mean[group]), obs=y)


def test_numpy_can_read_an_argument(tmp_path):
    model, y = be.Program(grouped), [4.0, 4.0, -4.0, -4.0]
    for group, means in ([0, 0, 1, 1], [8 / 3, -8 / 3]), ([0, 1, 1, 1], [2, -1]):  # the second is no stale compilation
        fit = model.fit({"group": group, "y": y}, **QUICK)
        np.testing.assert_allclose(fit.summary()["mean"], means, atol=0.1)
    assert not np.array_equal(next(iter(fit.simulate(1)))["y"], y)
    fit.save(tmp_path / "fit.nc")
    assert be.load(tmp_path / "fit.nc", model=model).summary().equals(fit.summary())


def test_python_can_read_several_arguments_but_no_unknown():
    def crossed(row, column, y):
        effects = sample("effects", dist.Normal().expand([int(row.max()) + 1, int(column.max()) + 1]))
        sample("y", dist.Normal(effects[row, column]), obs=y)

    data = {"row": [0, 1], "column": [2, 0], "y": [0.0, 0.0]}
    simulated, _ = be.Program(crossed).simulate(data)
    assert simulated["y"].all()
    with pytest.raises(TypeError, match="cannot trace"):
        be.Program(lambda y: sample("y", dist.Normal(np.exp(sample("x", dist.Normal()))), obs=y)).fit({"y": [1.0]})


def test_a_misnamed_column_does_not_leave_the_prior_unnoticed():
    with pytest.raises(be.DataError, match=r"no column 'y'.*'Y'"):
        be.Program(grouped).fit(pd.DataFrame({"group": [0, 1], "Y": [1.0, 2.0]}))
    assert "from the prior" in be.Program(grouped).bind({"group": [0, 1]}).describe()[1]


def with_obs_mask(y):
    mean = sample("mean", dist.Normal())
    with plate("row", len(y)):
        sample("y", dist.Normal(mean), obs=y, obs_mask=~jnp.isnan(y))


def with_imputation(y):
    mean, gaps = sample("mean", dist.Normal()), np.flatnonzero(np.isnan(y))
    filled = jnp.asarray(y).at[gaps].set(sample("filled", dist.Normal().expand([len(gaps)]).mask(False)))
    sample("y", dist.Normal(mean), obs=filled)


@pytest.mark.parametrize("function", [with_obs_mask, with_imputation])
def test_missing_values_are_imputed_and_never_scored(function):
    fit = be.Program(function).fit({"y": Y}, progress=False)
    assert fit.diagnostics.ok
    assert fit.summary().loc["mean", ["mean", "sd"]].tolist() == pytest.approx([1, 0.2**0.5], abs=0.06)
    found = fit.loo(progress=False).pointwise["elpd"]
    assert found.index.tolist() == np.flatnonzero(SEEN).tolist()
    np.testing.assert_allclose(found, stats.norm((5 - Y[SEEN]) / 4, 1.25**0.5).logpdf(Y[SEEN]), atol=0.06)


def test_the_spare_unknowns_of_a_bounded_site_follow_its_distribution():
    def waiting(y):
        rate = sample("rate", dist.Gamma(6, 5))
        with plate("row", len(y)):
            sample("y", dist.Exponential(rate), obs=y, obs_mask=SEEN)

    fit = be.Program(waiting).fit({"y": Y}, **QUICK)
    assert fit.diagnostics.ok
    np.testing.assert_allclose(fit.predict(site="y_unobserved")["mean"], 10 / 9, atol=0.15)  # the rate is Gamma(10, 10)


def test_a_symmetric_matrix_is_simulated_whole():
    def ties(matrix):
        sample("ties", dist.Poisson(sample("rate", dist.Gamma(50, 1))), obs=matrix[np.triu_indices(4, 1)])

    matrix = be.Program(ties).simulate({"matrix": np.zeros((4, 4), int)})[0]["matrix"]
    assert np.array_equal(matrix, matrix.T)
    assert np.count_nonzero(matrix) == 12


def test_a_comparison_minds_scales_and_factors():
    def tempered(y, power=1, censored=0):
        mean = sample("mean", dist.Normal())
        with handlers.scale(scale=power):
            sample("y", dist.Normal(mean), obs=y)
        if censored:
            factor("censored", jnp.log(dist.Normal(mean).cdf(0)))

    plain, half, cut = (
        be.Program(tempered).fit({"y": Y[SEEN], **more}, **QUICK) for more in ({}, {"power": 0.5}, {"censored": 1})
    )
    with pytest.raises(be.DataError, match=r"scaled by 0\.5"):
        be.compare({"plain": plain, "half": half})
    with pytest.warns(be.ConvergenceWarning, match="'censored' is neither left out nor scored"):
        notes = be.compare({"plain": plain, "cut": cut}, progress=False)["notes"]
    assert notes.to_dict() == {"plain": "", "cut": "factors not scored"}
