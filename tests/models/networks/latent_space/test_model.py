import dataclasses
import os
import subprocess
import sys
import warnings

import jax
import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numba.core import event
from scipy import integrate, stats
from scipy.special import expit

import bayesembed as be

ENGINES = [be.Gibbs(warmup=50), be.NUTS(warmup=50), be.SVI(steps=50)]


def pairs(*rows):
    return pd.DataFrame(rows, columns=["source", "target", "weight"][: len(rows[0])])


def test_an_isolate_has_a_finite_position_and_interval(quick_fit):
    nodes = quick_fit(be.Network([("a", "b"), ("b", "c")], nodes=["a", "b", "c", "d"])).nodes()
    assert nodes.index.tolist() == ["a", "b", "c", "d"]
    assert np.isfinite(nodes).all(axis=None)
    assert nodes.lower_0["d"] < nodes.mean_0["d"] < nodes.upper_0["d"]


def test_a_heavier_tie_is_predicted_to_be_heavier_and_likelier(quick_fit):
    fit = quick_fit([("a", "b", 9), ("b", "c", 1)], draws=4000)
    for kind in ("weight", "tie"):
        heavy, light = np.median(fit.score_draws(pairs(("a", "b"), ("b", "c")), kind=kind), axis=(0, 1))
        assert heavy > light


@pytest.mark.parametrize(
    ("family", "weight", "remedy"),
    [("binary", 9, "weight=None"), ("count", -2, ""), ("count", 0.5, ""), ("positive", -1, "")],
)
def test_weights_that_a_family_cannot_produce_are_refused_by_name(family, weight, remedy):
    with pytest.raises(be.DataError, match=f"'b' to 'c' weighs {weight}.*{remedy}"):
        be.LatentSpace(family=family).fit([("a", "b", 1), ("b", "c", weight)])


@pytest.mark.parametrize(
    ("weights", "family"),
    [((1, 1), "binary"), ((2.5, 2.5), "binary"), ((1, 4), "count"), ((0.5, 4), "positive"), ((-1, 4), "real")],
)
def test_the_likelihood_follows_the_weights(weights, family):
    assert be.LatentSpace().bind([("a", "b", weights[0]), ("b", "c", weights[1])]).family.name == family


def test_direction_is_modelled(quick_fit):
    star = nx.DiGraph([*((0, leaf) for leaf in range(1, 8)), (1, 0)])
    fit = quick_fit(star, draws=500)
    outward, inward = fit.predict(pairs((0, 5), (5, 0)))["mean"]
    assert outward > 0.6 > 0.4 > inward
    assert fit.rank(source=0).empty
    assert set(fit.rank(target=0).index) == set(range(2, 8))
    assert {"sender_mean", "receiver_upper"} <= set(fit.nodes())


def test_a_loop_is_reported_and_changes_nothing(quick_fit):
    edges = list(nx.complete_graph("abcd").edges)
    plain, looped = quick_fit(edges), quick_fit([*edges, ("a", "a")])
    pd.testing.assert_frame_equal(plain.embedding(), looped.embedding())
    assert "self-loop" in repr(looped)


def test_ids_keep_their_types(quick_fit):
    ids = ["oak", 40, "40", (1, "x")]
    fit = quick_fit(nx.path_graph(ids))
    assert fit.embedding().index.tolist() == ids
    assert set(fit.rank(source=(1, "x")).index) == {"oak", 40}
    assert fit.idata.posterior.indexes["node"].is_unique
    assert list(fit.to_networkx()) == ids


def test_a_missing_pair_is_predicted_but_never_simulated(quick_fit):
    fit = quick_fit(be.Network(nx.complete_graph("abcd"), missing=[("a", "c")]), draws=500)
    assert fit.rank(source="a").index.tolist() == ["c"]
    assert fit.predict(pairs(("a", "c")))["mean"].item() > 0.5
    assert not any(replicate.adjacency()[0, 2] for replicate in fit.simulate(50))
    assert fit.check("density").table.observed.item() == 1


def test_replicates_of_a_ring_vary_and_stay_simple_and_symmetric(quick_fit):
    matrices = np.array([each.adjacency().toarray() for each in quick_fit(nx.cycle_graph(6)).simulate(200)])
    assert len(np.unique(matrices, axis=0)) > 150
    assert len(np.unique(matrices.sum(axis=(1, 2)))) > 5
    np.testing.assert_array_equal(matrices, matrices.transpose(0, 2, 1))
    assert not matrices.trace(axis1=1, axis2=2).any()


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 2, 6), (0.5, 1, 3), (-1, 0.5, 3)], ids=str)
def test_simulated_ties_and_weights_average_to_the_predictions(quick_fit, weights, directed):
    graph = nx.watts_strogatz_graph(19, 6, 0.2, seed=0)
    graph = nx.DiGraph(graph.edges) if directed else graph
    nx.set_edge_attributes(graph, dict(zip(graph.edges, np.resize(weights, len(graph.edges)), strict=True)), "weight")
    fit, (i, j) = quick_fit(graph), np.nonzero(~np.eye(19, dtype=bool))
    table = pd.DataFrame({"source": fit.data.nodes[i], "target": fit.data.nodes[j]})
    simulated = np.array([each.adjacency().toarray()[i, j] for each in fit.simulate(2000)])
    for kind, values in (("tie", simulated != 0), ("weight", simulated)):
        z = (values.mean(axis=0) - fit.predict(table, kind=kind)["mean"]) / stats.sem(values)
        assert abs(z.mean()) < 0.3
        assert z.std() < 1.2


@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 2, 6), (0.5, 1, 3), (-1, 0.5, 3)], ids=str)
def test_the_predictive_density_of_a_pair_sums_to_one(quick_fit, weights):
    fit = quick_fit([(i, (i + 1) % 12, weights[i % 3]) for i in range(12)], draws=20)
    whole = all(weight == int(weight) for weight in weights)
    grid = np.arange(1.0, 3000 if max(weights) > 1 else 2) if whole else np.sinh(np.linspace(-7, 7, 20_000))
    grid = grid[grid > 0] if min(weights) > 0 else grid
    density = np.exp(fit.log_predictive(pd.DataFrame({"source": 0, "target": 1, "weight": grid})))
    untied = np.exp(fit.log_predictive(pairs((0, 1, 0))).item())
    assert untied == pytest.approx(1 - fit.predict(pairs((0, 1)))["mean"].item())
    assert untied + (density.sum() if whole else integrate.trapezoid(density, grid)) == pytest.approx(1, abs=2e-3)


def test_a_network_with_no_untied_pair_scores_its_weights(quick_fit):
    places = np.random.default_rng(0).normal(size=(15, 2))
    matrix = 50 - 10 * np.linalg.norm(places[:, None] - places, axis=-1)
    np.fill_diagonal(matrix, 0)
    fit = quick_fit(be.Network(matrix - 40 * (matrix != 0), missing=[(0, 1)]), engine="auto", draws=1000)
    assert fit.predict(pairs((0, 1)))["mean"].item() == pytest.approx(matrix[0, 1] - 40, abs=2)
    assert len(fit.rank(source=0, k=20)) == 14
    with pytest.raises(ValueError, match="'weight'"):
        fit.predict(pairs((0, 1)), kind="tie")


def test_a_correlation_that_rounds_to_zero_is_a_value_like_any_other(quick_fit):
    matrix = np.corrcoef(np.random.default_rng(0).normal(size=(12, 4)))
    scores = []
    for entry in (1e-30, 0):
        matrix[2, 3] = matrix[3, 2] = entry
        scores.append(quick_fit(matrix, draws=5).score_draws(pairs((0, 1), (2, 3))))
    np.testing.assert_allclose(*scores, atol=1e-3)


def test_a_node_has_no_tie_to_itself(karate):
    assert karate.predict(pairs((0, 0)), kind="weight").upper.item() == 0
    assert karate.rank(source=11, candidates=[11, 33, 0]).index[-1] == 11


@pytest.mark.parametrize(
    ("weight", "new", "message"),
    [
        (None, nx.karate_club_graph(), "0 to 1 weighs 4.*weight=None"),
        ("weight", [(0, 1, 1.5)], "weighs 1.5.*count"),
        ("weight", [(0, 1, -2)], "weighs -2"),
        ("weight", [(0, 0, 1)], "itself"),
        ("weight", [(0, 1)], "no column 'weight'"),
    ],
)
def test_new_data_that_the_fit_cannot_produce_are_refused(quick_fit, weight, new, message):
    with pytest.raises(be.DataError, match=message):
        quick_fit(be.Network(nx.karate_club_graph(), weight=weight), draws=5).log_predictive(new)


def test_new_rows_score_alike_as_tuples_and_under_other_spellings(karate):
    rows = [(0, 9, 1), (5, 20, 0), (3, 30, 2)]
    shouted = pairs(*rows).rename(columns=str.title)
    pd.testing.assert_series_equal(karate.log_predictive(rows), karate.log_predictive(shouted))
    pd.testing.assert_frame_equal(karate.rank_rows(shouted, "Source"), karate.rank_rows(pairs(*rows), "source"))


def test_a_network_with_no_observed_pair_is_refused():
    with pytest.raises(be.DataError, match="triangular"):
        be.LatentSpace().fit(be.Network(np.where(np.tri(4), 1, np.nan), directed=False))


def test_truth_scores_follow_the_models_formula():
    like = be.Network(nx.path_graph("abcde", nx.DiGraph), missing=[("a", "e")])
    network, truth = be.LatentSpace(3, reciprocity=False).simulate(like, seed=4)
    x = truth.values
    expected = expit(
        x["intercept"] + x["sender"][3] + x["receiver"][1] - np.linalg.norm(x["position"][3] - x["position"][1])
    )
    assert truth.score(pairs(("d", "b"))) == pytest.approx([expected], rel=1e-5)
    assert (network.directed, network.missing.tolist(), list(network.nodes)) == (True, [[0, 4]], list("abcde"))
    assert be.LatentSpace(3, reciprocity=False).simulate(like, seed=5)[1].values["intercept"] != x["intercept"]


@pytest.mark.parametrize("engine", ENGINES, ids=lambda engine: engine.name)
def test_priors_are_used(quick_fit, engine):
    model = be.LatentSpace(intercept=dist.Normal(2.0, 0.01), position_scale=dist.LogNormal(np.log(5), 0.01))
    means = quick_fit(nx.path_graph(6), model, engine=engine.name).summary()["mean"]
    np.testing.assert_allclose(means[["intercept", "position_scale"]], [2, 5], rtol=0.01)


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ({"dim": 0}, ValueError),
        ({"dim": 1000}, ValueError),
        ({"family": "poisson"}, ValueError),
        ({"popularity": "False"}, TypeError),
        ({"intercept": 1.0}, TypeError),
        ({"intercept": dist.Normal(np.zeros(2), 1)}, TypeError),
        ({"position_scale": dist.Normal(0, 1)}, ValueError),
        ({"position_scale": dist.Uniform(0, 5)}, ValueError),
    ],
)
def test_bad_settings_are_named(setting, error):
    with pytest.raises(error, match=next(iter(setting))):
        be.LatentSpace(**setting)


def test_models_are_immutable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        be.LatentSpace().dim = 3


def test_engines_are_chosen_by_size_and_refused_with_a_way_out():
    chosen = [be.LatentSpace().bind(nx.path_graph(n)).default_engine().name for n in (50, 500, 5000)]
    assert chosen == ["gibbs", "nuts", "svi"]
    with pytest.raises(ValueError, match="'gibbs', 'nuts', 'svi'"):
        be.LatentSpace().fit(nx.path_graph(3), engine="kalman")
    with pytest.raises(be.DataError, match=r"1,000 nodes.*engine='nuts'"):
        be.LatentSpace().fit(nx.path_graph(5000), engine="gibbs")


@settings(deadline=None, derandomize=True, max_examples=40)
@given(
    st.integers(2, 6).flatmap(
        lambda n: st.lists(st.sampled_from([0, 0, 0, 1, 1, 3, 1e6, 0.5, -2, np.nan]), min_size=n * n, max_size=n * n)
    ),
    st.sampled_from(ENGINES),
)
def test_any_small_matrix_gives_finite_answers(quick_fit, entries, engine):
    n = int(len(entries) ** 0.5)
    assume(not np.isnan([entries[1], entries[n]]).any())
    fit = quick_fit(np.reshape(entries, (n, n)), engine=engine, draws=10, chains=2)
    assert np.isfinite(fit.nodes()).all(axis=None)
    assert np.isfinite(fit.predict(pairs((0, 1), (1, 0)))).all(axis=None)
    assert all(each.n_nodes == n for each in fit.simulate(2))


@pytest.mark.parametrize("engine", ENGINES, ids=lambda engine: engine.name)
def test_threads_change_nothing_and_extending_equals_a_longer_run(quick_fit, engine):
    graph, table = nx.florentine_families_graph(), pairs(("Medici", "Strozzi"), ("Pazzi", "Ginori"))
    short = quick_fit(graph, engine=engine, draws=15, threads=1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", be.ConvergenceWarning)
        extended = short.extend(25, progress=False)
    np.testing.assert_array_equal(
        extended.score_draws(table), quick_fit(graph, engine=engine, draws=40, threads=3).score_draws(table)
    )
    assert short.score_draws(table).shape == (4, 15, 2)


@pytest.mark.slow
def test_draws_depend_on_the_seed_and_not_on_the_hash_seed():
    script = """
import bayesembed as be
network = be.Network([("fig", "plum"), ("plum", "pear")], nodes={"fig", "plum", "pear"})
for seed in (7, 8):
    print(be.LatentSpace().fit(network, seed=seed, progress=False).embedding().to_json(double_precision=15))
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}).splitlines()
        for seed in "12"
    )
    assert first == second
    assert first[0] != first[1]


@pytest.mark.parametrize("engine", ENGINES, ids=lambda engine: engine.name)
def test_new_graphs_compile_nothing_and_get_their_own_answers(quick_fit, engine, caplog):
    def hub_of(centre):
        graph = nx.empty_graph(8)
        graph.add_edges_from((centre, leaf) for leaf in range(8) if leaf != centre)
        fit = quick_fit(graph, engine=engine)
        table = pd.DataFrame([(i, j) for i in range(8) for j in range(8) if i != j], columns=["source", "target"])
        return fit.predict(table)["mean"].groupby(table.source).mean().idxmax()

    hub_of(0)
    with event.install_recorder("numba:compile") as compilations, jax.log_compiles():
        assert [hub_of(centre) for centre in range(8)] == list(range(8))
    assert not compilations.buffer
    assert "Compiling" not in caplog.text
