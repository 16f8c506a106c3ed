import copy
import io
import re
import tracemalloc
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bayesembed.data.errors import DataError
from bayesembed.data.network import Network

pytestmark = pytest.mark.filterwarnings("error")

ABC = ["a", "b", "c"]
repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=40)


def ties(network):
    return {(source, target): weight for source, target, weight in network.edges.itertuples(index=False)}


def content(network):
    arrays = (network.nodes, network.pairs, network.weights, network.missing)
    return network.directed, *(array.tolist() for array in arrays)


def notes(network):
    return " ".join(network.notes)


def csv(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


@st.composite
def matrices(draw):
    """Ids of mixed types, and weights with zeros, self-loops and unobserved pairs."""
    ids = draw(st.lists(st.sampled_from([0, 1, 7, "7", "oak", 2.5, (0, 1)]), min_size=2, max_size=5, unique=True))
    size = len(ids) ** 2
    cells = draw(st.lists(st.sampled_from([0, 0, 1, 3, -0.5, np.nan]), min_size=size, max_size=size))
    return ids, np.reshape(cells, (len(ids), -1)).astype(float)


@repeatable
@given(matrices(), st.booleans(), st.sampled_from(["weight", None]))
def test_graph_table_and_matrix_give_the_same_network(drawn, directed, weight):
    ids, matrix = drawn
    if not directed:
        matrix = np.triu(matrix) + np.triu(matrix, 1).T
    rows = [(ids[i], ids[j], matrix[i, j]) for i, j in np.argwhere(matrix != 0)]
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_nodes_from(ids)
    graph.add_weighted_edges_from(rows)
    index = pd.Index(ids, dtype=object, tupleize_cols=False)
    sources = [
        *(
            graph,
            list(graph.edges(data="weight")),
            rows[::-1],
            pd.DataFrame(rows, columns=["u", "v", "weight"], dtype=object),
        ),
        *(sparse.csr_array(matrix), np.ma.masked_invalid(matrix), pd.DataFrame(matrix, index, index), Network(graph)),
    ]
    network = Network(matrix, nodes=ids, directed=directed, weight=weight)
    for source in sources:
        assert content(Network(source, nodes=ids, directed=directed, weight=weight)) == content(network)

    np.fill_diagonal(matrix, 0)
    expected = np.nan_to_num(matrix)
    np.testing.assert_array_equal(network.adjacency().toarray(), expected if weight else expected != 0)
    assert network.missing.tolist() == np.argwhere(np.isnan(matrix if directed else np.triu(matrix))).tolist()
    assert network.pairs.tolist() == np.argwhere(expected if directed else np.triu(expected)).tolist()


@repeatable
@given(matrices(), st.sampled_from([None, False, True]))
def test_what_is_stored_at_a_missing_pair_never_matters(drawn, directed):
    ids, matrix = drawn
    seen = set()
    for stored in (0, 1, -4, np.nan, np.inf):
        matrix[0, 1] = stored
        rows = [(ids[i], ids[j], matrix[i, j]) for i, j in np.argwhere(matrix != 0)]
        read = [Network(source, nodes=ids, directed=directed, missing=[ids[:2]]) for source in (matrix, rows)]
        assert all([0, 1] in network.missing.tolist() for network in read)
        seen.add(repr([content(network) for network in read]))
    assert len(seen) == 1


def test_missing_pairs_are_unique_ordered_and_not_observed():
    missing = pd.DataFrame({"Target": ["a", "c", "b"], "Source": ["c", "a", "b"], "label": [1, 1, 0]})
    network = Network([("a", "b"), ("a", "c"), ("c", "d")], missing=missing)
    assert network.missing.tolist() == [[0, 2]]
    assert (network.n_ties, network.n_observed) == (2, 5)
    assert "Discarded 1 value" in notes(network)


def test_a_missing_direction_leaves_the_other_one_alone():
    network = Network(nx.DiGraph([("a", "b"), ("b", "a")]), missing=np.array([["a", "b"]]))
    assert (ties(network), network.n_observed) == ({("b", "a"): 1}, 1)


def test_isolates_are_kept():
    graph = nx.Graph([("a", "b"), ("b", "c")])
    graph.add_node("d")
    for network in (Network(graph), Network(graph.edges, nodes=[*ABC, "d"])):
        assert network.nodes.tolist() == [*ABC, "d"]
        assert "1 isolate" in network.describe()


def test_ids_keep_their_types_and_lookalikes_are_pointed_out():
    rows = [("oak", 40), (40, "40")]
    for source in (rows, pd.DataFrame(rows, columns=["source", "target"]), nx.Graph(rows)):
        network = Network(source)
        assert repr(network.nodes.tolist()) == "['oak', 40, '40']"
        assert "(40, '40')" in notes(network)


def test_columns_of_different_types_are_not_cast_to_a_common_one():
    table = pd.DataFrame({"source": [2**60 + 1, 2**60], "target": [0.5, 0.5]})
    assert Network(table).nodes.tolist() == [2**60 + 1, 0.5, 2**60]


def test_nodes_come_in_order_of_first_appearance_unless_given():
    rows = [("z", "m"), ("a", "z")]
    assert Network(rows).nodes.tolist() == ["z", "m", "a"]
    assert Network(set(rows)).nodes.tolist() == ["a", "z", "m"]
    assert ties(Network(nx.Graph(rows), nodes=["a", "m", "z"])) == {("a", "z"): 1, ("m", "z"): 1}


def test_a_nodes_table_adds_to_the_attributes_of_a_graph():
    graph = nx.Graph([("a", "b")])
    nx.set_node_attributes(graph, {"a": {"age": 1, "team": "x"}, "b": {"age": 2, "team": "y"}})
    network = Network(graph, nodes=pd.DataFrame({"age": [30, 20, 10]}, index=["c", "b", "a"]))
    assert network.attributes.index.equals(network.nodes)
    assert network.attributes.fillna("-").to_dict("list") == {"team": ["-", "y", "x"], "age": [30, 20, 10]}


@pytest.mark.parametrize("kind", [list, nx.DiGraph])
def test_directed_ties_all_survive(kind):
    network = Network(kind([("a", "b"), ("b", "a"), ("b", "c")]))
    assert network.directed
    assert ties(network) == {("a", "b"): 1, ("b", "a"): 1, ("b", "c"): 1}


@pytest.mark.parametrize(
    ("rows", "directed", "expected"),
    [
        ([("a", "b", 2), ("c", "b", 1)], False, {("a", "b"): 2, ("b", "c"): 1}),
        ([("a", "b", 2), ("b", "a", 2)], False, {("a", "b"): 2}),
        ([("a", "b", 2), ("b", "a", 2), ("a", "c", 0), ("c", "c", 1)], False, {("a", "b"): 2}),
        ([("a", "b", 2), ("b", "a", 2), ("a", "c", np.nan)], False, {("a", "b"): 2}),
        ([("a", "b", 2), ("b", "a", 3)], True, {("a", "b"): 2, ("b", "a"): 3}),
        ([("a", "b", 2), ("b", "a", 0)], True, {("a", "b"): 2}),
        ([("a", "b", 2), ("b", "a", np.nan)], True, {("a", "b"): 2}),
    ],
)
def test_the_direction_of_a_table_is_inferred_and_explained(rows, directed, expected):
    network = Network(rows)
    assert (network.directed, ties(network)) == (directed, expected)
    assert (" directed," if directed else "undirected") in notes(network)


def test_a_matrix_is_directed_unless_symmetric_up_to_rounding():
    assert Network(np.array([[0, 1], [0, 0]])).directed
    assert not Network(np.array([[0, 0.1 + 0.2], [0.3, 0]])).directed


def test_parallel_edges_add_in_every_form():
    rows = [("a", "b"), ("a", "b"), ("b", "a"), ("b", "c")]
    repeated_entries = sparse.coo_array(([1, 1, 1, 1], ([0, 0, 1, 1], [1, 1, 0, 2])), shape=(3, 3))
    symmetric = np.array([[0, 3, 0], [3, 0, 1], [0, 1, 0]])
    for source in (rows, nx.MultiGraph(rows), nx.MultiDiGraph(rows), repeated_entries, symmetric):
        assert ties(Network(source, directed=False, nodes=ABC)) == {("a", "b"): 3, ("b", "c"): 1}
        assert ties(Network(source, directed=False, nodes=ABC, weight=None)) == {("a", "b"): 1, ("b", "c"): 1}


def test_symmetrising_adds_directions_unless_they_are_mirrored():
    added = Network(nx.DiGraph([("a", "b"), ("b", "a"), ("b", "c")]), directed=False)
    assert ties(added) == {("a", "b"): 2, ("b", "c"): 1}
    assert "adding the two directions" in notes(added)
    assert ties(Network(nx.DiGraph([("a", "b"), ("b", "a")]), directed=False)) == {("a", "b"): 1}


def test_an_undirected_graph_can_be_given_both_directions():
    network = Network(nx.Graph([("a", "b", {"weight": 2}), ("b", "c", {"weight": None})]), directed=True)
    assert ties(network) == {("a", "b"): 2, ("b", "a"): 2}
    assert network.missing.tolist() == [[1, 2], [2, 1]]


def test_a_self_loop_is_reported_and_changes_nothing():
    graph = nx.complete_graph(ABC)
    looped = Network([*graph.edges, ("a", "a")])
    assert content(looped) == content(Network(graph))
    assert "1 self-loop, at 'a'" in notes(looped)


def test_zero_weight_is_no_tie_but_keeps_its_nodes():
    network = Network([("a", "b", 1), ("b", "c", 0)])
    assert (network.n_nodes, ties(network), network.weighted) == (3, {("a", "b"): 1}, False)


def test_a_binary_reading_tolerates_text_in_the_weight_column():
    assert ties(Network([("a", "b", "strong")], weight=None)) == {("a", "b"): 1}


def test_an_untidy_spreadsheet_is_read():
    network = Network(csv("WEIGHT, Target,Source \n9,2,1\n,,\n1,3,2\n"))
    assert repr(network.nodes.tolist()) == "[1, 2, 3]"
    assert ties(network) == {(1, 2): 9, (2, 3): 1}
    assert "1 empty row" in notes(network)


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_pandas_column_types_are_read(dtype):
    table = pd.DataFrame({"from": ["a", "b"], "to": ["b", "c"], "weight": ["2", None]}).astype(dtype)
    network = Network(table)
    assert (ties(network), network.missing.tolist()) == ({("a", "b"): 2}, [[1, 2]])


def test_unused_numbers_are_mentioned():
    graph = nx.Graph([("a", "b", {"calls": 4, "kind": "work"})])
    for source in (graph, graph.edges(data=True), nx.to_pandas_edgelist(graph)):
        assert "weight='calls'" in notes(Network(source))
        assert "kind" not in notes(Network(source))
        assert ties(Network(source, weight="calls")) == {("a", "b"): 4}


def test_unused_numbers_are_mentioned_even_when_read_as_text():
    assert "weight='calls'" in notes(Network(csv("source,target,calls\n1,2,4", dtype=str)))


def test_three_named_edges_are_not_mistaken_for_a_matrix():
    triangle = pd.DataFrame([("a", "b", 1), ("b", "c", 2), ("a", "c", 3)])
    assert ties(Network(triangle, weight=2)) == {("a", "b"): 1, ("b", "c"): 2, ("a", "c"): 3}


def test_edges_without_a_weight_weigh_one_and_are_mentioned():
    network = Network(nx.Graph([("a", "b", {"Weight": 4}), ("b", "c")]))
    assert ties(network) == {("a", "b"): 4, ("b", "c"): 1}
    assert "weight 1 to 1 edge" in notes(network)


def test_a_labelled_matrix_is_matched_by_label():
    network = Network(csv(",20,10,30\n10,5,0,0\n20,0,5,1\n30,1,0,0\n", index_col=0))
    assert (network.directed, ties(network)) == (False, {(10, 20): 5, (20, 30): 1})


def test_a_square_list_of_lists_is_a_matrix_but_tuples_are_edges():
    assert ties(Network([[0, 2], [2, 0]])) == {(0, 1): 2}
    assert ties(Network([(0, 2), (2, 0)])) == {(0, 2): 1}


def test_the_callers_data_is_neither_changed_nor_shared():
    table = pd.DataFrame({" Source": ["a", "a"], "target": ["b", "c"], "weight": [2.0, 3.0]})
    nodes = pd.DataFrame({"age": [1, 2, 3]}, index=ABC)
    matrix = sparse.coo_array(([1.0, 0.0, 2.0], ([1, 0, 1], [0, 1, 0])), shape=(2, 2))
    before = copy.deepcopy((table, nodes, matrix))
    network = Network(table, nodes=nodes)
    Network(matrix)
    assert table.equals(before[0])
    assert nodes.equals(before[1])
    assert matrix.data.tolist() == before[2].data.tolist()
    table.loc[0, "weight"] = nodes.loc["a", "age"] = 99
    assert (network.weights[0], network.attributes.loc["a", "age"]) == (2, 1)


def test_sparse_input_is_never_made_dense():
    matrix = sparse.eye_array(20_000, k=1)
    tracemalloc.start()
    description = Network(matrix).describe()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "19,999 ties" in description
    assert peak < 50e6


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("edges.csv", {}, "no file"),
        (Path("edges.csv"), {}, "no file"),
        (None, {}, "from NoneType"),
        ({"a": ["b"]}, {}, "from dict"),
        ([], {}, "at least 2 nodes"),
        ([("a", "a")], {}, "at least 2 nodes"),
        (["ab", "bc"], {}, "Row 0 is 'ab'"),
        ([("a", ["b", "c"])], {}, "hashable"),
        ([("a", "b"), ("c", None)], {}, "Row 1 of the edge table has nothing in column 'target'"),
        ([("a", "b"), (" ", "c")], {}, "Row 1 of the edge table has nothing in column 'source'"),
        ([("a", "b", 1), (None, None, 5)], {}, "Row 1"),
        ([("a", "b", 1), ("b", "c", "lots")], {}, "row 1 of column 'weight' holds 'lots'"),
        ([("a", "b", np.inf), ("a", "b", -np.inf)], {}, "('a', 'b') is not a finite number"),
        ([("a", "b", pd.Timestamp("2020"))], {}, "not a finite number"),
        (nx.Graph([("a", "b", {"weight": "x"})]), {"directed": True}, "('a', 'b') is not a finite number"),
        (nx.path_graph(2), {"weight": "calls"}, "no edge attribute 'calls'"),
        (csv("a,b,n\nx,y,1"), {"weight": "calls"}, "no column 'calls' among ['a', 'b', 'n']"),
        (csv("source,target\n1,2"), {"weight": "target"}, "cannot be the weight"),
        (csv("a\nx"), {}, "needs a source and a target"),
        (csv("id,source,to\n1,x,y"), {}, "Name them 'source' and 'target'"),
        (csv("Source,SOURCE,target\nx,y,z"), {}, "Several columns"),
        (csv(",a,b\na,0,1\nb,1,0"), {}, "index_col=0"),
        (csv(",a,b\na,0,x\nb,1,0", index_col=0), {}, "('a', 'b') is not a finite number: the matrix holds x"),
        (csv(",a,b\na,0,1\nc,1,0", index_col=0), {}, "looks like a matrix"),
        (pd.DataFrame(np.eye(2), ["a", "a"], ["a", "a"]), {}, "Duplicate ids in the matrix's index: 'a'"),
        (np.ones((3, 2)), {}, "shape (3, 2)"),
        (np.ones((2, 2, 2)), {}, "must be square"),
        (np.array([["a", "b"], ["b", "c"]]), {}, "Row 0, column 0 of the matrix holds 'a'"),
        (np.array([[0, np.inf], [1, 0]]), {}, "(0, 1) is not a finite number"),
        (np.array([[0, np.inf], [1, 0]]), {"weight": None}, "(0, 1) is not a finite number"),
        (np.eye(2) * 1j, {}, "real"),
        (np.eye(2), {"nodes": ABC}, "2 rows but `nodes` has 3"),
        (np.eye(2), {"weight": "calls"}, "a matrix has none"),
        ([("a", "b")], {"nodes": ["a", "c"]}, "'b' is not in `nodes`"),
        ([("a", "b")], {"nodes": ["a", "b", "a"]}, "Duplicate ids in `nodes`: 'a'"),
        ([("a", "b")], {"nodes": ["a", "b", None]}, "position 2 of `nodes` is empty"),
        ([("a", "b")], {"nodes": pd.DataFrame({"id": ["a", "b"]})}, "set_index"),
        ([("a", "b")], {"nodes": 2}, "list of ids"),
        ([("a", "b")], {"missing": [("a", "z")]}, "'z' is in `missing` but is not a node"),
        ([("a", "b")], {"missing": ("a", "b")}, "must list (source, target) pairs"),
        ([("a", "b")], {"directed": "no"}, "True, False or None"),
        ([("a", "b")], {"weight": [2]}, "must name a column"),
    ],
)
def test_bad_input_is_refused_with_its_place_named(source, options, message):
    with pytest.raises(DataError, match=re.escape(message)):
        Network(source, **options)


@pytest.mark.parametrize("graph", [nx.MultiGraph([(0, 1), (0, 1), (1, 2)]), nx.karate_club_graph()])
def test_a_view_of_the_edges_keeps_their_weights(graph):
    assert sorted(Network(graph.edges).weights) == sorted(Network(graph).weights)


@pytest.mark.parametrize("index", [True, False])
def test_a_matrix_read_without_its_index_is_not_taken_for_edges(index):
    text = nx.to_pandas_adjacency(nx.florentine_families_graph()).rename_axis("family").to_csv(index=index)
    with pytest.raises(DataError, match="index_col=0"):
        Network(pd.read_csv(io.StringIO(text)))
