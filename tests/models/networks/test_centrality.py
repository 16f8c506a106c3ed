import itertools

import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

import bayesembed as be
from bayesembed.models.networks import centrality
from bayesembed.posterior.ranking import RANK_COLUMNS, SCORE_COLUMNS


def measure(by, graph, weighted=False):
    network = be.Network(graph)
    return centrality.choose_centrality(by, network, weighted, []).of(network)


def in_order(by_node, graph):
    return [by_node[node] for node in graph]


@pytest.fixture(scope="module")
def fit(barbell, quick_fit):
    return quick_fit(barbell)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(4, 12), st.floats(0, 0.6), st.booleans(), st.booleans(), st.integers(0, 999))
def test_quick_centralities_agree_with_networkx(n, density, directed, weighted, seed):
    graph, rng = nx.gnp_random_graph(n, density, seed, directed), np.random.default_rng(seed)
    nx.set_edge_attributes(graph, {edge: rng.uniform(0.5, 4) for edge in graph.edges}, "weight")
    graph.add_node("isolate")
    weight = "weight" if weighted else None
    for by in ("degree", "in_degree", "out_degree") if directed else ("degree",):
        assert measure(by, graph, weighted) == pytest.approx(in_order(dict(getattr(graph, by)(weight=weight)), graph))
    expected = nx.pagerank(graph, weight=weight, tol=1e-10, max_iter=1000)
    assert measure("pagerank", graph, weighted) == pytest.approx(in_order(expected, graph), abs=1e-5)
    assert np.linalg.norm(measure("eigenvector", graph, weighted)) == pytest.approx(1)


@pytest.mark.parametrize(
    "graph",
    [nx.karate_club_graph(), nx.davis_southern_women_graph(), nx.gnp_random_graph(20, 0.3, 1, directed=True)],
    ids=["weighted", "two modes", "directed"],
)
def test_eigenvector_centrality_is_the_leading_eigenvector(graph):
    expected = nx.eigenvector_centrality_numpy(graph, weight="weight")
    assert measure("eigenvector", graph, weighted=True) == pytest.approx(in_order(expected, graph), abs=1e-5)


def test_eigenvector_centrality_exists_where_networkx_finds_none():
    twins = nx.disjoint_union_all([nx.cycle_graph(3), nx.cycle_graph(3), nx.path_graph(2)])
    assert measure("eigenvector", twins) == pytest.approx([6**-0.5] * 6 + [0, 0], abs=1e-5)
    assert measure("eigenvector", nx.path_graph(4, nx.DiGraph)) == pytest.approx([0, 0, 0, 1], abs=1e-2)


def test_strong_ties_are_short_steps():
    ring = nx.Graph()
    ring.add_weighted_edges_from([("strong", "a", 4), ("strong", "b", 4), ("weak", "a", 1), ("weak", "b", 1)])
    strong, _, _, weak = measure("betweenness", ring, weighted=True)
    assert (strong, weak) == (pytest.approx(1 / 3), 0)
    assert measure("closeness", ring, weighted=True)[0] == pytest.approx(3 / (1 / 4 + 1 / 4 + 5 / 4))
    assert measure("harmonic", ring, weighted=True)[0] == pytest.approx(4 + 4 + 4 / 5)
    assert measure("load", ring, weighted=True)[3] == 0
    assert len(set(measure("betweenness", ring))) == 1


def test_the_table_summarises_the_simulated_networks(fit, barbell):
    table = fit.rank_nodes("betweenness", k=3, n=21, prob=0.8, seed=5)
    values = pd.DataFrame(nx.betweenness_centrality(other.to_networkx()) for other in fit.simulate(21, seed=5))
    best = values.mean().nlargest(3).index
    assert list(table) == [*SCORE_COLUMNS, *RANK_COLUMNS, "observed"]
    assert table.index.tolist() == best.tolist()
    assert table["upper"].tolist() == pytest.approx(values[best].quantile(0.9).tolist())
    assert table["rank_median"].tolist() == values.rank(axis=1, ascending=False)[best].median().tolist()
    assert table["observed"].tolist() == pytest.approx(in_order(nx.betweenness_centrality(barbell), best))
    pd.testing.assert_frame_equal(table, fit.rank_nodes(nx.betweenness_centrality, k=3, n=21, prob=0.8, seed=5))

    (ax,) = fit.plot_ranking(table).axes
    assert [label.get_text() for label in ax.get_yticklabels()] == list(map(str, best))
    assert ax.get_xlabel() == "betweenness (mean and 80% interval)"


@pytest.mark.parametrize("model", [be.LatentSpace(), be.BlockModel(2)], ids=["latent space", "blocks"])
def test_missing_pairs_are_drawn_like_any_other(model, barbell, quick_fit):
    hidden = [(0, other) for other in barbell if other != 0][::2]
    fit = quick_fit(be.Network(barbell, missing=hidden), model)
    row = fit.rank_nodes(k=25, n=200).loc[0]
    expected = fit.predict(pd.DataFrame({"source": 0, "target": list(barbell)}))["mean"].sum()
    assert abs(row["mean"] - expected) < 4 * row["sd"] / 200**0.5
    assert row["mean"] > row["observed"] + 1
    assert len(next(fit.simulate()).missing) == len(fit.data.missing) == len(hidden)


def test_a_node_effect_is_ranked_over_all_draws(fit):
    table, nodes = fit.rank_nodes("popularity", k=4), fit.nodes().nlargest(4, "popularity_mean")
    assert table.index.tolist() == nodes.index.tolist()
    assert table["lower"].tolist() == pytest.approx(nodes["popularity_lower"].tolist())
    assert "observed" not in table
    with pytest.raises(ValueError, match="`by` can be 'popularity', 'degree'"):
        fit.rank_nodes("sender")


def test_each_mode_has_its_own_ranking(quick_fit):
    ties = [(source, target) for source, target in itertools.product(range(8), range(5)) if source + target < 7]
    fit = quick_fit(be.Network(ties, bipartite=True), be.BlockModel(1))
    sources, targets = fit.rank_nodes(k=99, n=50), fit.rank_nodes(k=1, mode="target", n=50)
    assert (sources.index.name, sorted(sources.index)) == ("source", list(range(7)))
    assert sources["observed"].sort_index().tolist() == [5, 5, 5, 4, 3, 2, 1]
    assert targets.index.name == "target"
    assert targets["observed"].item() == 7 - targets.index.item()
    assert targets["rank_upper"].item() <= 5
    with pytest.raises(ValueError, match="'source' or 'target'"):
        fit.rank_nodes(mode="events")


def test_a_point_estimate_shows_no_spread(barbell, quick_fit):
    table = quick_fit(barbell, be.BlockModel(2), engine="point", draws=None).rank_nodes(k=3, n=50)
    assert table.dropna(axis=1).columns.tolist() == ["mean", "rank_median", "observed"]
    assert table["mean"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "fame"}, "another networkx centrality"),
        ({"by": 3}, "a name or a function"),
        ({"by": "in_degree"}, "no direction"),
        ({"by": "katz", "weighted": True}, "pass a function"),
        ({"by": "edge_betweenness"}, "a number for every node"),
        ({"by": "group_degree"}, "needs more than a graph"),
        ({"by": nx.density}, "a number for every node"),
        ({"by": lambda graph: dict.fromkeys(graph, np.nan)}, "of 0 is NaN"),
        ({"by": nx.eccentricity}, "can be disconnected"),
        ({"mode": "source"}, "one mode"),
        ({"k": 0}, "`k`"),
        ({"n": 1}, "`n`"),
        ({"prob": 90}, "prob"),
        ({"n": 10**9}, "GB"),
        ({"by": nx.betweenness_centrality, "n": 10**7}, "hours"),
        ({"by": "betweenness", "n": 10**7}, r"hours.*Pass `n=[\d,]+` or less"),
    ],
)
def test_bad_requests_are_refused(fit, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit.rank_nodes(**options)


def test_a_slow_function_is_refused_after_one_call(fit, monkeypatch):
    calls = []
    monkeypatch.setattr(centrality, "process_time", lambda: 100.0 * len(calls))
    with pytest.raises(be.DataError, match="Pass `n=36` or less"):
        fit.rank_nodes(lambda graph: calls.append(graph) or dict(graph.degree))
    assert len(calls) == 1


def test_weights_that_a_centrality_cannot_use_or_do_without_are_refused():
    with pytest.raises(be.DataError, match="Negative weights"):
        measure("pagerank", [("a", "b", -1), ("b", "c", 2)], weighted=True)
    assert measure("degree", [("a", "b", -1), ("b", "c", 2)], weighted=True).tolist() == [-1, 1, 2]
    with pytest.raises(ValueError, match="weighted=True"):
        measure("degree", [("a", "b", 1), ("b", "c", 2), ("a", "c", 3)])


def coverages(fit_to, n_nodes, n_networks, measures):
    """By network and measure, the share of nodes whose 90% rank interval holds their rank in a new true network."""
    # The default priors draw many networks so empty or full that all ranks tie, which would blunt the test.
    model, shares = be.LatentSpace(intercept=dist.Normal(1.0, 0.5), position_scale=dist.Gamma(20.0, 12.0)), []
    like = be.Network(nx.empty_graph(n_nodes), missing=[(0, other) for other in range(1, n_nodes, 2)])
    for seed in range(n_networks):
        network, truth = model.simulate(like, seed)
        pairs = pd.DataFrame(itertools.combinations(range(n_nodes), 2), columns=["source", "target"])
        again = nx.empty_graph(n_nodes)
        again.add_edges_from(pairs[np.random.default_rng([seed, 7]).random(len(pairs)) < truth.score(pairs)].to_numpy())
        fit, row = fit_to(network, model, chains=2), {}
        for by, function in measures.items():
            ranks = rankdata(-np.round(in_order(function(again), again), 9))
            table = fit.rank_nodes(by, k=n_nodes, n=100).sort_index()
            row[by] = np.mean((table["rank_lower"] <= ranks) & (ranks <= table["rank_upper"]))
        shares.append(row)
    return pd.DataFrame(shares)


def assert_nominal(shares):
    # Ranks are whole or half numbers and their intervals are rounded outwards, which adds a few points.
    assert (shares.mean() > 0.9 - 3 * shares.sem()).all()
    assert (shares.mean() < 0.94 + 3 * shares.sem()).all()


def test_rank_intervals_cover_the_truth(quick_fit):
    assert_nominal(coverages(quick_fit, 25, 6, {"degree": nx.degree}))


@pytest.mark.slow
def test_rank_intervals_cover_the_truth_for_each_kind_of_centrality(quick_fit):
    measures = {"degree": nx.degree, "pagerank": nx.pagerank, "betweenness": nx.betweenness_centrality}
    assert_nominal(coverages(quick_fit, 40, 40, measures))
