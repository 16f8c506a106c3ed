import tracemalloc

import arviz as az
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

import bayesembed as be

TABLE = pd.DataFrame(
    {"source": [0, 0, 5, 5, 5], "target": [9, 33, 1, 16, 2], "note": list("vwxyz")}, index=list("abcde")
)


def test_predictions_summarise_the_score_draws_in_the_tables_order(karate):
    scores = karate.score_draws(TABLE)
    assert scores.shape == (4, karate.idata.posterior.sizes["draw"], 5)
    flat = scores.reshape(-1, 5)
    expected = {
        "mean": flat.mean(0),
        "sd": flat.std(0),
        "lower": np.quantile(flat, 0.1, 0),
        "upper": np.quantile(flat, 0.9, 0),
    }
    pd.testing.assert_frame_equal(karate.predict(TABLE, prob=0.8), pd.DataFrame(expected, index=TABLE.index))
    assert karate.predict(TABLE[:0]).empty


def test_aligned_draws_give_the_same_scores(karate):
    draws = karate.idata.posterior
    distance = np.linalg.norm(draws["position"].sel(node=5) - draws["position"].sel(node=16), axis=-1)
    affinity = draws["intercept"] + draws["popularity"].sel(node=[5, 16]).sum("node") - distance
    np.testing.assert_allclose(1 / (1 + np.exp(-affinity)), karate.score_draws(TABLE)[..., 3], atol=1e-4)


def test_expected_ties_match_the_observed_count(karate):
    every_pair = pd.DataFrame(nx.complete_graph(34).edges, columns=["source", "target"])
    assert karate.predict(every_pair)["mean"].sum() == pytest.approx(78, abs=1)


def test_rank_leaves_out_the_query_and_its_ties_unless_they_are_named(karate):
    ranked = karate.rank(source=0, k=100)
    assert set(ranked.index) == set(nx.non_neighbors(nx.karate_club_graph(), 0))
    assert ranked.index.name == "target"
    assert ranked["mean"].is_monotonic_decreasing
    pd.testing.assert_frame_equal(karate.rank(target=0, k=100).rename_axis("target"), ranked)
    assert set(karate.rank(source=0, candidates=[0, 1, 1, 9]).index) == {0, 1, 9}


def test_ranks_within_groups_follow_the_draws(karate):
    ranked = karate.rank_rows(TABLE, within="source", k=1)
    assert ranked.source.tolist() == [0, 5]
    assert ranked.index[1] == "d"
    ranks = rankdata(-karate.score_draws(TABLE[2:]), axis=-1)[..., 1]
    assert ranked.p_top_k["d"] == pytest.approx((ranks == 1).mean())


def test_a_ranking_plot_names_its_rows(karate):
    for table, label in ((karate.rank(source=0, k=3), "33"), (karate.rank_rows(TABLE), "5 → 16")):
        assert label in [tick.get_text() for tick in karate.plot_ranking(table).axes[0].get_yticklabels()]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda fit: fit.rank(source="lamp"), be.DataError, "'lamp' is not a node"),
        (lambda fit: fit.rank(source=34), be.DataError, "34 is not a node"),
        (lambda fit: fit.predict(TABLE.assign(target=-1)), be.DataError, "-1 is not a node"),
        (lambda fit: fit.predict(TABLE[["source"]]), be.DataError, "column 'target'"),
        (lambda fit: fit.predict([(0, 1)]), be.DataError, "DataFrame"),
        (lambda fit: fit.predict(TABLE, prob=90), ValueError, "prob"),
        (lambda fit: fit.rank(), TypeError, "all but one"),
        (lambda fit: fit.rank(source=0, target=1), TypeError, "all but one"),
        (lambda fit: fit.rank(node=0), TypeError, "all but one"),
        (lambda fit: fit.rank_rows(TABLE, within="group"), be.DataError, "'group'"),
        (lambda fit: fit.log_predictive(TABLE), be.DataError, "'weight'"),
        (lambda fit: fit.log_predictive(TABLE.assign(weight=np.nan)), be.DataError, "row 'a'"),
        (lambda fit: fit.check(["girth"]), ValueError, "'girth'"),
        (lambda fit: fit.score_draws(TABLE.sample(10**5, replace=True)), be.DataError, "GB"),
    ],
)
def test_bad_questions_get_clear_errors(karate, call, error, message):
    with pytest.raises(error, match=message):
        call(karate)


def test_a_new_network_is_scored_pair_by_pair_with_its_zeros(karate):
    density = karate.log_predictive(nx.Graph([(5, 16, {"weight": 3}), (16, 2, {"weight": 1})]))
    table = pd.DataFrame([(5, 16, 3), (5, 2, 0), (16, 2, 1)], columns=["source", "target", "weight"])
    assert density.index.tolist() == [(5, 16), (5, 2), (16, 2)]
    np.testing.assert_allclose(density, karate.log_predictive(table))


def test_checks_cover_the_usual_statistics_and_take_the_users_own(karate):
    assert {"transitivity", "degree", "shared partners", "geodesic"} <= set(karate.check(n=5).panels)
    check = karate.check({"ties": lambda network: network.n_ties}, n=50, prob=0.8, seed=3)
    counts = np.array([each.n_ties for each in karate.simulate(50, seed=3)])
    expected = [78, *np.quantile(counts, [0.1, 0.9]), np.mean(counts > 78) + np.mean(counts == 78) / 2]
    np.testing.assert_allclose(check.table.loc["ties", ["observed", "lower", "upper", "p_value"]], expected)
    assert len(check.plot().axes) == 1


def test_arviz_accepts_the_draws_and_agrees_with_the_summary(karate):
    theirs = az.summary(karate.idata, var_names=["intercept"], round_to="none")
    columns = ["mean", "ess_bulk", "r_hat"]
    np.testing.assert_allclose(theirs[columns].astype(float), karate.summary().loc[["intercept"], columns])
    assert not karate.summary().index.str.startswith("position[").any()


def test_editing_a_result_does_not_edit_the_fit(quick_fit):
    fit = quick_fit(nx.path_graph(3))
    before = fit.summary(), fit.embedding().copy()
    fit.idata.posterior["intercept"].values[:] = 0
    embedding = fit.embedding()
    embedding.iloc[:] = 0
    pd.testing.assert_frame_equal(fit.summary(), before[0])
    pd.testing.assert_frame_equal(fit.embedding(), before[1])


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def rough_fit(quick_fit, n, draws):
    return quick_fit(nx.cycle_graph(n), engine=be.SVI(steps=20, correct=False), draws=draws // 4)


def test_nothing_builds_an_array_of_draws_by_nodes_by_nodes(quick_fit):
    fit = rough_fit(quick_fit, 1000, 2000)  # that array would take 8 GB
    for work in (lambda: fit.idata, fit.summary, fit.nodes, lambda: fit.check("degree", n=20)):
        assert peak_bytes(work) < 2**28


@pytest.mark.parametrize(("n", "queries"), [(2000, 10), pytest.param(20_000, 1000, marks=pytest.mark.slow)])
def test_many_queries_among_many_nodes_are_ranked_in_bounded_memory(quick_fit, n, queries):
    fit = rough_fit(quick_fit, n, 500)
    assert peak_bytes(lambda: [fit.rank(source=source) for source in range(queries)]) < 2**28


def test_a_page_holds_only_the_attributes_that_are_named(quick_fit, tmp_path):
    graph = nx.path_graph(4)
    for node, office in zip(graph, ["Oslo", "Lima", "Rome", "Bern"], strict=True):
        graph.nodes[node].update(illness="measles", office=office)
    fit = quick_fit(graph)
    page = fit.report(tmp_path / "page.html", attributes="office").read_text("utf-8")
    assert ("Lima" in page, "measles" in page) == (True, False)
    assert "Lima" not in fit._repr_html_()
    with pytest.raises(be.DataError, match="no attribute 'town'"):
        fit.report(tmp_path / "page.html", attributes=["town"])
