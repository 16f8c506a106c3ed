import gc
import weakref

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from bayesembed.data.network import Network
from bayesembed.models.networks.statistics import default_statistics
from bayesembed.numerics.graphs import geodesic_counts, shared_partners

pytestmark = pytest.mark.filterwarnings("error")

GRAPHS = {
    "karate": nx.karate_club_graph(),
    "les miserables": nx.les_miserables_graph(),
    "sparse with hubs": nx.powerlaw_cluster_graph(300, 2, 0.6, seed=0),
    "dense": nx.gnp_random_graph(70, 0.4, seed=0),
    "in pieces": nx.gnp_random_graph(130, 0.012, seed=0),
    "long ring": nx.cycle_graph(150),
    "directed dense": nx.gnp_random_graph(40, 0.2, seed=0, directed=True),
    "directed sparse": nx.DiGraph(nx.scale_free_graph(200, seed=0)),
}


def evaluate(network, observed=None):
    found = {name: statistic(network) for name, statistic in default_statistics(observed or network).items()}
    return {name: pd.Series(value) if isinstance(value, dict) else value for name, value in found.items()}


def shares_in(labels, values):
    """Bin values by reading the labels, as a person would."""
    values = np.array(values, dtype=float)

    def holds(label):
        if label == "unreachable":
            return np.isinf(values)
        if label.endswith("+"):
            return np.isfinite(values) & (values >= int(label[:-1]))
        return (values >= int(label.split("-")[0])) & (values <= int(label.split("-")[-1]))

    return [holds(label).mean() for label in labels]


def reference(graph):
    """Numbers, and lists of the values behind each distribution, from networkx."""
    plain = nx.Graph(graph)
    degrees = [degree for _, degree in graph.degree]
    lengths = dict(nx.all_pairs_shortest_path_length(graph))
    geodesics = [lengths[a].get(b, np.inf) for a in graph for b in graph if a != b]
    expected = {
        "density": nx.density(graph),
        "max degree": max(degrees),
        "degree sd": np.std(degrees),
        "isolates": nx.number_of_isolates(graph),
        "transitivity": nx.transitivity(plain),
        "mean geodesic": np.mean([length for length in geodesics if length < np.inf]),
        "shared partners": [len(list(nx.common_neighbors(plain, a, b))) for a, b in plain.edges],
        "geodesic": geodesics,
    }
    if nx.is_weighted(graph):
        weights = list(nx.get_edge_attributes(graph, "weight").values())
        expected |= {"mean weight": np.mean(weights), "weight sd": np.std(weights), "max weight": max(weights)}
    if not graph.is_directed():
        return expected | {"degree": degrees}
    return expected | {
        "reciprocity": nx.reciprocity(graph),
        "in-degree": [degree for _, degree in graph.in_degree],
        "out-degree": [degree for _, degree in graph.out_degree],
    }


@pytest.mark.parametrize("name", GRAPHS)
def test_every_statistic_matches_networkx(name):
    graph = GRAPHS[name].copy()
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    found, expected = evaluate(Network(graph)), reference(graph)
    assert found.keys() == expected.keys()
    for key, value in found.items():
        if isinstance(value, pd.Series):
            assert value.tolist() == pytest.approx(shares_in(value.index, expected[key])), key
            assert value.sum() == pytest.approx(1), key
            assert len(value) <= 13, key
        else:
            assert type(value) is float, key
            assert value == pytest.approx(expected[key]), key


@pytest.mark.parametrize("name", ["sparse with hubs", "dense"])
def test_shared_partners_come_back_in_the_order_of_the_edges(name):
    graph = GRAPHS[name]
    pairs = np.random.default_rng(0).permuted(np.array(graph.edges), axis=1)[::-1].copy()
    expected = [len(list(nx.common_neighbors(graph, a, b))) for a, b in pairs.tolist()]
    assert shared_partners(pairs, len(graph)).tolist() == expected


def test_geodesics_from_chosen_sources_follow_direction():
    path = np.array([[0, 1], [1, 2], [2, 3]])
    assert geodesic_counts(path, 4, np.array([2, 0]), directed=True).tolist() == [0, 2, 1, 1]
    assert geodesic_counts(path, 4, np.array([2, 0]), directed=False).tolist() == [0, 3, 2, 1]


def test_sampled_geodesics_are_close_and_repeatable():
    network = Network(nx.barabasi_albert_graph(1500, 2, seed=0))
    tally = geodesic_counts(network.pairs, 1500, np.arange(1500), directed=False)
    found = evaluate(network)
    assert found["mean geodesic"] == pytest.approx(np.average(np.arange(len(tally)), weights=tally), rel=0.02)
    assert found["geodesic"]["unreachable"] == 0
    assert evaluate(Network(network))["geodesic"].equals(found["geodesic"])


def test_replicates_keep_the_bins_of_the_observed_network():
    ring = Network(nx.cycle_graph(8))
    complete = ring.with_ties(list(nx.complete_graph(8).edges), np.ones(28))
    assert evaluate(ring)["degree"].to_dict() == {"0": 0, "1": 0, "2": 1, "3+": 0}
    assert evaluate(complete, ring)["degree"].to_dict() == {"0": 0, "1": 0, "2": 0, "3+": 1}


def test_bins_double_for_a_long_tail_and_are_even_for_a_narrow_peak():
    assert list(evaluate(Network(nx.star_graph(16)))["degree"].index) == ["0", "1", "2", "3-4", "5-8", "9-16", "17+"]
    assert evaluate(Network(GRAPHS["dense"]))["degree"].max() < 0.4


@pytest.mark.parametrize("directed", [False, True])
def test_undefined_values_are_nan_without_warnings(directed):
    observed = Network([("a", "b", -2)], nodes=["a", "b", "c"], directed=directed)
    assert np.isnan(evaluate(observed)["transitivity"])
    empty = observed.with_ties([], [])
    found = evaluate(empty, observed)
    undefined = {name for name, value in found.items() if np.isnan(value).all()}
    assert undefined - {"reciprocity"} == {
        *("transitivity", "mean geodesic", "shared partners"),
        *("mean weight", "weight sd", "max weight", "negative share"),
    }
    assert evaluate(empty)["geodesic"]["unreachable"] == 1


def test_negative_share_appears_for_signed_weights():
    assert evaluate(Network([(0, 1, -1), (1, 2, 1), (2, 3, 4), (3, 4, 1)]))["negative share"] == 0.25


def test_density_and_reciprocity_leave_out_missing_pairs():
    found = evaluate(Network([(0, 1), (1, 0), (1, 2), (0, 2)], directed=True, missing=[(2, 1)]))
    assert found["density"] == 4 / 5
    assert found["reciprocity"] == 2 / 3


def test_statistics_do_not_keep_replicates_alive():
    observed = Network(nx.karate_club_graph())
    statistics = default_statistics(observed)
    replicate = observed.with_ties([[0, 1], [1, 2]], [1, 1])
    for statistic in statistics.values():
        statistic(replicate)
    survivor = weakref.ref(replicate)
    del replicate
    gc.collect()
    assert survivor() is None


@pytest.mark.parametrize(
    "graph",
    [
        nx.davis_southern_women_graph(),
        *(nx.bipartite.random_graph(*shape, 0.15, seed=0) for shape in [(9, 40), (40, 9)]),
    ],
)
def test_two_mode_statistics_match_networkx(graph):
    values = evaluate(Network(graph, bipartite=True))
    sources = [node for node, mode in graph.nodes(data="bipartite") if mode == 0]
    for role, nodes in {"source": sources, "target": graph.nodes - sources}.items():
        degrees = [degree for _, degree in graph.degree(nodes)]
        shares = values.pop(f"{role} degree")
        assert shares.tolist() == pytest.approx(shares_in(shares.index, degrees))
        assert values.pop(f"max {role} degree") == max(degrees)
        assert values.pop(f"{role} degree sd") == pytest.approx(np.std(degrees))
    assert values.pop("density") == pytest.approx(nx.bipartite.density(graph, sources))
    assert values.pop("four-cycle closure") == pytest.approx(nx.bipartite.robins_alexander_clustering(graph))
    assert set(values) == {"isolates", "mean geodesic", "geodesic"}


def test_four_cycles_are_counted_only_where_that_is_cheap():
    assert "four-cycle closure" not in default_statistics(Network(np.ones((250, 250)), bipartite=True))
    wide = Network(np.ones((2, 5000)), bipartite=True)
    closure = default_statistics(wide)["four-cycle closure"]
    assert closure(wide) == 1
    assert np.isnan(closure(wide.with_ties([], [])))
