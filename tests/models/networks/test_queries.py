from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayesembed as be
from bayesembed.models.networks import queries

RATINGS = np.array([[5, 0, np.nan], [0, 2, 1]])


@pytest.fixture
def shared():
    """Users 0 and 1 rate items 0, 1 and 2."""
    return be.Network(RATINGS, bipartite=True)


@pytest.fixture
def distinct():
    return be.Network(RATINGS, nodes=list("abxyz"), bipartite=True)


def test_observed_pairs_cross_the_modes(shared):
    pairs = [[0, 2], [0, 3], [1, 2], [1, 3], [1, 4]]
    assert queries.observed_pairs(shared).tolist() == pairs
    full = queries.with_zeros_as_ties(shared)
    assert (full.n_sources, full.pairs.tolist()) == (2, pairs)
    assert full.weights == pytest.approx([5, 0, 0, 2, 1])


def test_a_narrow_network_lists_its_pairs_without_a_square():
    network = be.Network(np.ones((1, 30_000)), nodes={"source": ["hub"]}, bipartite=True)
    assert np.array_equal(queries.observed_pairs(network), network.pairs)


@pytest.mark.parametrize("shape", [(1, 1), (2, 90), (40, 40)])
def test_monitored_pairs_cross_the_modes_and_take_in_every_node(shape):
    network = be.Network(np.eye(*shape), bipartite=True)
    pairs = queries.monitored_pairs(network)
    assert ((pairs < shape[0]) == [True, False]).all()
    assert np.unique(pairs).tolist() == list(range(sum(shape)))
    assert len(pairs) > min(np.prod(shape), queries.MONITORED) / 2


def test_candidates_are_the_other_modes_own_ids(shared, distinct):
    def ranked(network, all_pairs=False, **query):
        field = "target" if "source" in query else "source"
        return queries.candidates(network, field, query, all_pairs=all_pairs).tolist()

    assert ranked(shared, source=0) == ranked(shared, source=("source", 0)) == [1, 2]
    assert ranked(shared, target=0) == [1]
    assert ranked(shared, source=0, all_pairs=True) == [0, 1, 2]
    assert ranked(shared, source=("target", 0)) == [("source", 1)]
    assert ranked(distinct, source="a") == ranked(distinct, target="a") == ["y", "z"]
    assert ranked(distinct, source="x") == ranked(distinct, target="x") == ["b"]
    with pytest.raises(be.DataError, match="2 is not a source"):
        ranked(shared, source=2)


def test_every_candidate_can_be_paired_with_its_query(shared, distinct):
    for network, (given, field) in product((shared, distinct), [("source", "target"), ("target", "source")]):
        for position, node in enumerate(network.nodes):
            found = queries.candidates(network, field, {given: node}, all_pairs=True)
            ends = {given: [node] * len(found), field: found}
            pairs = network.locate_pairs(ends["source"], ends["target"]).tolist()
            assert pairs == [list(pair) for pair in product(range(2), range(2, 5)) if position in pair]


def test_new_data_are_matched_by_role(shared):
    matrix = pd.DataFrame([[7, 0]], index=pd.Index([1], name="user"), columns=[2, 1])
    table = pd.DataFrame({"source": [1, 1], "target": [2, 1], "weight": [7, 0]})
    for data in (table, matrix, be.Network(matrix, bipartite=True)):
        labels, pairs, weights = queries.weighed_pairs(shared, data)
        assert (pairs.tolist(), weights.tolist()) == ([[1, 4], [1, 3]], [7, 0])
    assert labels.tolist() == [(1, 2), (1, 1)]
    assert np.array_equal(queries.weighed_pairs(shared, RATINGS)[1], queries.observed_pairs(shared))


def test_new_data_may_list_distinct_modes_the_other_way_round(distinct):
    assert queries.weighed_pairs(distinct, nx.path_graph("xay"))[1].tolist() == [[0, 2], [0, 3]]
    for within in (nx.path_graph("ab"), [("a", "b", 1)]):
        with pytest.raises(be.DataError, match="joins two sources"):
            queries.weighed_pairs(distinct, within)


def test_a_one_mode_fit_refuses_new_data_with_two_modes(shared):
    with pytest.raises(be.DataError, match="the fitted one has one mode"):
        queries.weighed_pairs(be.Network(nx.path_graph(3)), shared)
