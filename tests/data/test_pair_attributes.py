import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bayesembed import DataError, Network

IDS = ["a", "b", "c"]
EDGES = [("a", "b"), ("b", "c")]
APART = np.array([[0, 0, 2.5], [0, 0, -1], [2.5, -1, 0]])
TABLE = pd.DataFrame({"source": ["c", "b"], "target": ["a", "c"], "km": [2.5, -1]})


def read(source, **options):
    return Network(EDGES, pair_attributes={"x": source}, **options).pair_attributes["x"].toarray()


@pytest.mark.parametrize(
    "source",
    [
        APART,
        APART.tolist(),
        APART + np.diag([np.nan, 7, np.inf]),
        sparse.coo_matrix(APART),
        pd.DataFrame(APART, IDS, IDS).iloc[::-1, [1, 2, 0]],
        TABLE,
        TABLE.rename(columns={"km": "X"}).assign(weight=9),
        pd.concat([TABLE, TABLE]),
        [("a", "c", 2.5), ("c", "a", 2.5), ("b", "c", -1)],
        [("a", "c", 2), ("a", "c", 0.5), ("b", "c", -1)],
        nx.from_pandas_edgelist(TABLE, edge_attr="km"),
        Network(TABLE, weight="km"),
    ],
)
def test_every_source_gives_the_same_matrix(source):
    np.testing.assert_array_equal(read(source), APART)


def test_in_a_directed_network_rows_have_a_direction_and_undirected_edges_do_not():
    network = Network(EDGES, directed=True, pair_attributes={"x": TABLE, "y": nx.Graph([("c", "a")])})
    assert dict(network.pair_attributes["x"].todok()) == {(2, 0): 2.5, (1, 2): -1}
    assert dict(network.pair_attributes["y"].todok()) == {(2, 0): 1, (0, 2): 1}
    assert "one direction" in network.notes[-1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([("a", "z")], "'z' is not a node"),
        ([("a", "c", np.nan)], r"\('a', 'c'\) has no value"),
        ([("a", "c", "far")], "'far'"),
        ([("a", "c", 1), ("c", "a", 0)], "two directions"),
        (np.triu(APART), "two directions"),
        (nx.DiGraph([("a", "c")]), "two directions"),
        (np.ones((4, 4)), r"shape \(3, 3\)"),
        (TABLE.assign(hours=1), "any of 'km', 'hours'"),
        (pd.concat([TABLE, TABLE.assign(km=4)]), "different values"),
        (TABLE.assign(x="yes"), "'yes'"),
    ],
)
def test_unusable_sources_are_refused_by_name(source, message):
    with pytest.raises(DataError, match=f"pair attribute 'x'.*{message}"):
        read(source)


@pytest.mark.parametrize("items", [[0, 1, 2], ["p", "q", "r"]])
def test_two_modes_put_sources_in_rows(items):
    block = np.array([[1, 0, 2], [0, 3, 0]])
    expected = np.zeros((5, 5))
    expected[:2, 2:] = block
    rows = [(1, items[1], 3), (0, items[2], 2), (0, items[0], 1)]
    plain = Network([(0, items[0])], bipartite=True, nodes={"source": [0, 1], "target": items})
    frame = pd.DataFrame(block, pd.Index([0, 1], name="user"), items)
    for source in (block, expected, expected + expected.T, frame, rows, Network(rows, bipartite=True)):
        network = Network(Network(plain, pair_attributes={"x": source}))
        np.testing.assert_array_equal(network.pair_attributes["x"].toarray(), expected)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.permutations(range(4)), st.booleans())
def test_attributes_follow_their_nodes(order, directed):
    values = np.random.default_rng(0).normal(size=(4, 4)) * (1 - np.eye(4))
    values = values if directed else values + values.T
    network = Network(nx.path_graph(4), directed=directed, pair_attributes={"x": values})
    moved = Network(network.with_ties([(0, 3)], [1]), nodes=order)
    np.testing.assert_array_equal(moved.pair_attributes["x"].toarray(), values[np.ix_(order, order)])


def test_attributes_are_saved_and_older_datasets_have_none(tmp_path):
    network = Network(EDGES, pair_attributes={"a/b": APART, "none": np.zeros((3, 3))})
    network.to_dataset().to_netcdf(tmp_path / "n.nc", engine="h5netcdf")
    dataset = xr.load_dataset(tmp_path / "n.nc", engine="h5netcdf")
    loaded = Network.from_dataset(dataset).pair_attributes
    np.testing.assert_array_equal(loaded["a/b"].toarray(), APART)
    assert loaded["none"].nnz == 0
    del dataset.attrs["pair_attributes"]
    assert Network.from_dataset(dataset).pair_attributes == {}
