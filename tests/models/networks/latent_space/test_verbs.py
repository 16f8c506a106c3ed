"""Coefficients, communities and dimensions, and the usual verbs under each setting of the model."""

import dataclasses

import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn.metrics import adjusted_rand_score

import bayesembed as be

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")

FORMULA = "sender(age) + receiver(age) + match(office) + absdiff(age) + pair(miles)"
VANISHING = dist.LogNormal(np.log(1e-3), 0.01)


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


def firm(n, reciprocity=0.0):
    """Ties that depend on covariates alone, with the nodes' table, the miles, and the columns by source and target."""
    rng = np.random.default_rng(0)
    age, office = rng.integers(25, 65, n), rng.choice([*"abc"], n)
    miles = rng.gamma(2, 50, (n, n)) * (rng.random((n, n)) < 0.5) * (1 - np.eye(n))
    same, gap = office[:, None] == office, abs(age[:, None] - age)
    columns = np.dstack(np.broadcast_arrays(1, age[:, None], age, same, gap, miles))
    out = columns @ [-1.5, 0.04, -0.03, 1.2, -0.05, 0.005]
    outcome = rng.gumbel([0 * out, out, out.T, out + out.T + reciprocity]).argmax(axis=0)
    ties = np.triu(outcome % 2, 1) + np.triu(outcome // 2, 1).T
    return ties, pd.DataFrame({"age": age, "office": office}), miles, columns


def table_of(i, j, **columns):
    return pd.DataFrame({"source": i, "target": j, **columns})


def assert_agrees(table, regression):
    np.testing.assert_array_less(abs(table["mean"] - regression.params), 0.25 * regression.bse)
    np.testing.assert_allclose(table.sd, regression.bse, rtol=0.12)
    bounds = regression.conf_int(0.1)
    np.testing.assert_array_less(abs(table[["lower", "upper"]] - bounds).max(axis=1), 0.45 * regression.bse)
    np.testing.assert_allclose(table.p_positive, stats.norm.cdf(regression.params / regression.bse), atol=0.08)


@pytest.mark.parametrize("engine", ["svi", slow("gibbs"), slow("nuts")])
def test_without_positions_and_effects_coefficients_are_those_of_logistic_regression(engine):
    ties, nodes, miles, columns = firm(40)
    model = be.LatentSpace(formula=FORMULA, reciprocity=False, position_scale=VANISHING, popularity_scale=VANISHING)
    network = be.Network(ties, nodes=nodes, pair_attributes={"miles": miles})
    table = model.fit(network, engine=engine, draws=400, progress=False).coefficients()
    assert list(table.index) == ["intercept", *FORMULA.split(" + ")]
    pairs = ~np.eye(40, dtype=bool)
    assert_agrees(table, sm.Logit(ties[pairs], columns[pairs]).fit(disp=False))


@pytest.mark.slow
def test_with_reciprocity_they_are_those_of_a_choice_among_four_outcomes():
    ties, nodes, miles, columns = firm(40, reciprocity=1.5)
    model = be.LatentSpace(formula=FORMULA, position_scale=VANISHING, popularity=False)
    network = be.Network(ties, nodes=nodes, pair_attributes={"miles": miles})
    table = model.fit(network, engine=be.NUTS(warmup=200), draws=400, progress=False).coefficients()
    assert table.index[-1] == "reciprocity"
    (i, j), outcomes = np.triu_indices(40, 1), [(0, 0), (0, 1), (1, 0), (1, 1)]
    chosen = np.concatenate([(ties[i, j] == out) & (ties[j, i] == back) for out, back in outcomes])
    design = np.vstack(
        [np.c_[out * columns[i, j] + back * columns[j, i], 0 * i + out * back] for out, back in outcomes]
    )
    choice = sm.ConditionalLogit(1 * chosen, design / design.std(axis=0), groups=np.tile(np.arange(len(i)), 4))
    assert_agrees(table.mul(design.std(axis=0), axis=0).assign(p_positive=table.p_positive), choice.fit(disp=False))


@settings(deadline=None, derandomize=True, max_examples=4)
@given(st.sampled_from([1e-6, 1 / 12, 365.25, 3e7]), st.sampled_from([-40, 0, 1e5]), st.sampled_from([1e-3, 1609.0]))
def test_a_covariates_unit_and_origin_only_rescale_its_coefficient(quick_fit, unit, origin, mile):
    ties, nodes, miles, _ = firm(12)

    def fit(age, miles):
        network = be.Network(ties, nodes=nodes.assign(age=age), pair_attributes={"miles": miles})
        return quick_fit(network, be.LatentSpace(formula=FORMULA), engine=be.Gibbs(warmup=0), draws=2, chains=2)

    usual, other = fit(nodes.age, miles), fit(unit * (nodes.age + origin), mile * miles)
    expected, found = usual.coefficients()["mean"], other.coefficients()["mean"]
    found *= [1, unit, unit, 1, unit, mile, 1]
    found["intercept"] += origin * found[["sender(age)", "receiver(age)"]].sum()
    np.testing.assert_allclose(found, expected, rtol=1e-3)
    pairs = table_of(*np.nonzero(ties))
    np.testing.assert_allclose(other.score_draws(pairs), usual.score_draws(pairs), rtol=1e-3)


def test_a_nodes_effect_includes_its_own_covariates(quick_fit):
    ties, nodes, *_ = firm(30)
    fit = quick_fit(
        be.Network(ties, nodes=nodes), be.LatentSpace(formula="sender(age)", popularity_scale=VANISHING), draws=20
    )
    slope, effects = fit.coefficients()["mean"]["sender(age)"], fit.nodes()
    np.testing.assert_allclose(effects.sender_mean, slope * (nodes.age - nodes.age.mean()), atol=0.01)
    np.testing.assert_allclose(effects.receiver_mean, 0, atol=0.01)


def ties_among(position, intercept, rng):
    chances = expit(intercept - np.linalg.norm(position[:, None] - position, axis=-1))
    upper = np.triu(rng.random(chances.shape) < chances, 1)
    return 1 * (upper | upper.T)


HOMES = np.repeat([0, 1, 2], [18, 12, 8])


@pytest.fixture(scope="module")
def clustered(quick_fit):
    rng, corners = np.random.default_rng(0), np.array([[0, 0], [4.5, 0], [2.2, 4]])
    return quick_fit(ties_among(rng.normal(corners[HOMES], 0.4), 2, rng), be.LatentSpace(clusters=3), draws=200)


def test_planted_clusters_are_found_and_numbered_from_the_largest(clustered):
    communities, memberships = clustered.communities(), clustered.memberships()
    np.testing.assert_array_equal(communities.community, HOMES)
    np.testing.assert_array_equal(communities.probability, memberships.max(axis=1))
    np.testing.assert_allclose(memberships.sum(axis=1), 1, rtol=1e-5)
    assert communities.probability.mean() > 0.9
    assert nx.get_node_attributes(clustered.to_networkx(), "community") == dict(enumerate(HOMES))


@pytest.mark.slow
def test_a_node_without_observed_pairs_belongs_to_each_cluster_by_its_share(quick_fit, clustered):
    matrix = np.pad(clustered.data.adjacency().toarray().astype(float), (0, 1), constant_values=np.nan)
    fit = quick_fit(matrix, clustered.model, draws=300)
    np.testing.assert_allclose(fit.memberships().iloc[-1], (np.bincount(HOMES) + 3) / (len(HOMES) + 9), atol=0.08)


def test_the_clusters_order_within_a_draw_changes_nothing(clustered):
    sites, rng = dict(clustered._run.sites), np.random.default_rng(0)
    chain, draw, _ = np.indices(sites["cluster_mass"].shape)
    order = rng.random(chain.shape).argsort(axis=-1)
    sites |= {site: x[chain, draw, order] for site, x in sites.items() if site.startswith("cluster")}
    shuffled = dataclasses.replace(clustered, _run=dataclasses.replace(clustered._run, sites=sites))
    np.testing.assert_allclose(shuffled.memberships(), clustered.memberships(), atol=0.05)

    posterior = shuffled.idata.posterior
    assert np.mean(posterior["cluster_scale"] == clustered.idata.posterior["cluster_scale"]) > 0.95
    members = posterior["position"].values
    middles = np.stack([members[:, :, home == HOMES].mean(axis=2) for home in range(3)], axis=2)
    assert np.mean(np.linalg.norm(posterior["cluster_centre"].values - middles, axis=-1) < 1.5) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["nuts", "svi", "point"])
def test_other_engines_find_the_planted_clusters(clustered, engine):
    communities = clustered.model.fit(
        clustered.data, engine=engine, chains=2, draws=None if engine == "point" else 200, progress=False
    ).communities()
    assert adjusted_rand_score(communities.community, HOMES) == 1
    assert communities.probability.isna().all() == (engine == "point")


@pytest.mark.parametrize("kernel", ["distance", "inner"])
def test_dimensions_are_the_principal_axes_of_each_draw(quick_fit, kernel):
    fit = quick_fit(nx.florentine_families_graph(), be.LatentSpace(3, kernel=kernel), draws=30)
    maps = np.concatenate(fit.idata.posterior["position"].values)
    spreads = np.linalg.svd(maps, compute_uv=False) / 15**0.5
    shares = spreads**2 / (spreads**2).sum(axis=1, keepdims=True)
    expected = [spreads.mean(axis=0), shares.mean(axis=0), (shares > 0.1).mean(axis=0)]
    np.testing.assert_allclose(fit.dimensions()[["mean", "share", "p_needed"]].T, expected, rtol=1e-3)


@pytest.mark.parametrize("dim", [1, slow(2), slow(3)])
def test_the_automatic_dimension_is_the_planted_one(dim):
    rng = np.random.default_rng(0)
    ties = ties_among(rng.normal(0, 2, (80, dim)), 1.5 * dim, rng)
    fit = be.LatentSpace("auto").fit(ties, engine=be.NUTS(warmup=150), draws=100, chains=2, progress=False)
    assert list(fit.dimensions().p_needed > 0.5) == [axis < dim for axis in range(8)]


def leveled(levels, mode):
    """Twelve nodes with an age, and ties of these weights."""
    rng = np.random.default_rng(0)
    matrix = rng.choice(levels, (12, 12)) * (rng.random((12, 12)) < 0.5) * (1 - np.eye(12))
    nodes = pd.DataFrame({"age": rng.normal(40, 10, 12)})
    if mode == "bipartite":
        return be.Network(pd.DataFrame(matrix).iloc[:5, 5:], nodes=nodes, bipartite=True)
    return be.Network(matrix if mode == "directed" else np.triu(matrix) + np.triu(matrix).T, nodes=nodes)


LEVELS = [(1, 2), (0.5, 2, 3, 10), (-1, 1), (-2, -1, 1, 3)]


@pytest.mark.parametrize("mode", ["undirected", "directed", "bipartite"])
@pytest.mark.parametrize("levels", LEVELS, ids=str)
def test_the_predictive_chances_of_the_levels_sum_to_one_and_average_to_the_weight(quick_fit, levels, mode):
    fit, weights = quick_fit(leveled(levels, mode), be.LatentSpace(family="ordinal"), draws=10), [0, *levels]
    chances = np.exp(fit.log_predictive(table_of(1, 7, weight=weights)))
    assert chances.sum() == pytest.approx(1)
    assert chances @ weights == pytest.approx(fit.predict(table_of([1], [7]), kind="weight")["mean"].item())
    with pytest.raises(be.DataError, match=r"weighs 1\.5.*ordinal"):
        fit.log_predictive([(1, 7, 1.5)])


@pytest.mark.parametrize(
    ("levels", "mode", "setting"),
    [
        ((1,), "bipartite", {"formula": "sender(age) + absdiff(age)"}),
        ((1,), "directed", {"formula": "sender(age) + absdiff(age)", "kernel": "inner"}),
        (LEVELS[1], "directed", {"family": "ordinal"}),
        (LEVELS[1], "bipartite", {"family": "ordinal", "kernel": "inner"}),
        (LEVELS[3], "undirected", {"family": "ordinal"}),
    ],
    ids=str,
)
def test_each_level_is_simulated_as_often_as_it_is_predicted(quick_fit, levels, mode, setting):
    fit, size = quick_fit(leveled(levels, mode), be.LatentSpace(**setting), draws=50), 400
    i, j = np.nonzero(~np.eye(12, dtype=bool) if mode == "directed" else ~np.tri(12, dtype=bool))
    if mode == "bipartite":
        i, j = np.mgrid[:5, 5:12].reshape(2, -1)
    replicates = list(fit.simulate(size))
    assert {(each.directed, each.bipartite) for each in replicates} == {(fit.data.directed, fit.data.bipartite)}
    simulated = np.array([each.adjacency().toarray()[i, j] for each in replicates])
    assert set(np.unique(simulated)) == {0, *levels}
    for level in (0, *levels):
        chance = np.exp(fit.log_predictive(table_of(i, j, weight=level)))
        z = ((simulated == level).mean(axis=0) - chance) / np.sqrt(chance * (1 - chance) / size)
        assert abs(z.mean()) < 4.5 / len(z) ** 0.5
        assert z.std() < 1.35


@pytest.mark.slow
def test_truths_from_the_prior_have_clusters_and_coefficients_of_the_stated_sizes():
    nodes = pd.DataFrame({"age": np.linspace(20, 60, 60)})
    like = be.Network(nx.path_graph(60), nodes=nodes)
    model = be.LatentSpace(formula="node(age)", clusters=3, cluster_scale=VANISHING)
    truths = [model.simulate(like, seed=seed)[1].values for seed in range(20)]
    for x in truths:
        gaps = np.linalg.norm(x["position"][:, None] - x["cluster_centre"], axis=-1)
        assert gaps.min(axis=1).max() < 0.01
        shares = x["cluster_mass"] / x["cluster_mass"].sum()
        assert stats.chisquare(np.bincount(gaps.argmin(axis=1), minlength=3), 60 * shares).pvalue > 1e-4
    over_two_sds = (
        2 * (nodes.age.values[:, None] + nodes.age.values).std() * np.ravel([x["coefficient"] for x in truths])
    )
    assert stats.kstest(over_two_sds, stats.norm(0, 2.5).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("setting", "engine"),
    [
        ({"clusters": 2, "kernel": "inner"}, be.Gibbs(warmup=20)),
        ({"family": "ordinal"}, be.NUTS(warmup=20)),
        ({"dim": "auto", "coefficient": dist.StudentT(4.0, 0.0, 1.0)}, be.SVI(steps=20)),
    ],
    ids=["gibbs", "nuts", "svi"],
)
@pytest.mark.parametrize("bipartite", [False, slow(True)])
def test_a_loaded_fit_answers_alike_and_goes_on_as_if_it_had_never_stopped(
    quick_fit, tmp_path, setting, engine, bipartite
):
    ties, nodes, miles, _ = firm(14)
    nodes = nodes.astype({"office": pd.CategoricalDtype([*"cab"])}).set_axis([f"0{k}" for k in range(14)])
    ties, miles = (pd.DataFrame(x, nodes.index, nodes.index) for x in (ties * (1 + np.arange(14) % 3), miles))
    if bipartite:
        ties, miles = ties.iloc[:6, 6:], miles.iloc[:6, 6:]
    network = be.Network(
        ties, nodes=nodes, pair_attributes={"miles": miles}, missing=[("00", "09")], bipartite=bipartite
    )
    model = be.LatentSpace(
        formula="sender(scale(age)) + receiver(office) + match(office):pair(log1p(miles))", **setting
    )
    short, long = (quick_fit(network, model, engine=engine, draws=draws, chains=2) for draws in (5, 12))
    short.save(tmp_path / "fit.nc")
    loaded, pairs = be.load(tmp_path / "fit.nc"), table_of(["00", "03"], ["09", "012"])
    assert repr(loaded.model) == repr(model)
    for one, other in ((loaded, short), (loaded.extend(7, progress=False), long)):
        np.testing.assert_allclose(one.score_draws(pairs), other.score_draws(pairs), rtol=1e-9)
        for verb in ("coefficients", "nodes", "dimensions", *["memberships"] * ("clusters" in setting)):
            pd.testing.assert_frame_equal(getattr(one, verb)(), getattr(other, verb)())


@pytest.mark.parametrize(
    ("setting", "error", "message"),
    [
        ({"dim": "all"}, ValueError, '`dim`.*"auto"'),
        ({"dim": True}, ValueError, "`dim`"),
        ({"clusters": 1}, ValueError, "`clusters`.*from 2"),
        ({"clusters": 2.5}, ValueError, "`clusters`.*whole"),
        ({"clusters": 3, "dim": "auto"}, ValueError, "`clusters` need a number"),
        ({"kernel": "cosine"}, ValueError, "'distance' or 'inner'"),
        ({"formula": "sendr(age)"}, ValueError, "sender"),
        ({"reciprocity": 1}, TypeError, "`reciprocity`"),
        ({"coefficient": 2.5}, TypeError, "coefficient"),
        *(({name: dist.Normal()}, ValueError, name) for name in ("axis_scale", "cluster_scale", "level_gap")),
    ],
)
def test_bad_settings_are_named(setting, error, message):
    with pytest.raises(error, match=message):
        be.LatentSpace(**setting)


@pytest.mark.parametrize(
    ("setting", "weights", "message"),
    [
        ({"clusters": 5}, [1, 1, 1], "4 nodes cannot form 5 clusters"),
        ({"family": "ordinal"}, [2, 2, 2], "from 2 to 25.*have 1"),
        ({"family": "ordinal"}, range(1, 31), "have 30.*a few classes"),
        ({"formula": "node(age)"}, [1, 1, 1], "age"),
    ],
)
def test_settings_that_do_not_suit_the_data_are_refused(setting, weights, message):
    with pytest.raises(be.DataError, match=message):
        be.LatentSpace(**setting).fit([(k, k + 1, weight) for k, weight in enumerate(weights)])


def test_verbs_that_need_another_setting_say_which(quick_fit):
    fit = quick_fit(nx.path_graph(4), draws=5)
    with pytest.raises(TypeError, match="clusters=3"):
        fit.communities()
    with pytest.raises(TypeError, match="formula"):
        fit.plot_coefficients()
    with pytest.raises(ValueError, match="not 'conditional'"):
        fit.predict(table_of([0], [1]), kind="conditional")
    assert list(fit.coefficients().index) == ["intercept"]
