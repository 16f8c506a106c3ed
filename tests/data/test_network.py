import copy
import datetime as dt
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayesembed.data.errors import DataError
from bayesembed.data.network import Network

pytestmark = pytest.mark.filterwarnings("error::FutureWarning", "error::DeprecationWarning:bayesembed")


@pytest.fixture
def network():
    nodes = pd.DataFrame({"age": [30, 40, None, 60]}, index=["Ann", "Bob", "Cy", "Di"])
    return Network([("Ann", "Bob", 9), ("Cy", "Bob", 1), ("Di", "Di", 1)], nodes=nodes, missing=[("Cy", "Ann")])


def saved_and_loaded(network, folder):
    network.to_dataset().to_netcdf(folder / "network.nc", engine="h5netcdf")
    return Network.from_dataset(xr.load_dataset(folder / "network.nc", engine="h5netcdf"))


def test_it_says_what_was_read(network):
    assert network.describe() == (
        "An undirected network of 4 nodes and 2 ties (weights from 1 to 9), in 2 components, "
        "with 1 isolate and 1 missing pair."
    )
    assert repr(network).splitlines() == [network.describe(), *(f"- {note}" for note in network.notes)]


def test_arrays_are_read_only(network):
    for other in (network, network.with_ties([[0, 1]], [1]), Network.from_dataset(network.to_dataset())):
        assert not any(array.flags.writeable for array in (other.pairs, other.weights, other.missing))


def test_it_can_be_copied_and_sent_to_a_worker(network):
    assert repr(pickle.loads(pickle.dumps(network))) == repr(copy.deepcopy(network)) == repr(network)


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Index, pd.Categorical, iter])
def test_locate_takes_any_sequence(network, kind):
    assert network.locate(kind(["Di", "Ann", "Di"])).tolist() == [3, 0, 3]


def test_locate_suggests_close_matches(network):
    with pytest.raises(DataError, match=r"'Anne' is not a node.*Did you mean 'Ann'\?.*1 other id: 'Zed'"):
        network.locate(["Bob", "Anne", "Zed"])


def test_integers_are_ids_and_never_positions():
    network = Network([(10, 0), (0, "5")])
    assert network.locate([0, 10]).tolist() == [1, 0]
    with pytest.raises(DataError, match="1 is not a node"):
        network.locate([1])
    with pytest.raises(DataError, match="Did you mean '5'"):
        network.locate([5])


def test_dates_and_tuples_are_located():
    days = pd.date_range("2020-01-01", periods=3, unit="ns")
    assert Network(pd.DataFrame({"a": days[:2], "b": days[1:]})).locate(days.to_numpy()).tolist() == [0, 1, 2]
    assert Network(nx.grid_2d_graph(2, 2)).locate([(1, 0)]).tolist() == [2]


def test_to_networkx_has_weights_attributes_and_isolates(network):
    graph = network.to_networkx()
    assert dict(graph.nodes(data=True)) == {"Ann": {"age": 30}, "Bob": {"age": 40}, "Cy": {}, "Di": {"age": 60}}
    assert list(graph.edges(data="weight")) == [("Ann", "Bob", 9), ("Bob", "Cy", 1)]
    assert Network([(0, 1)], directed=True).to_networkx().is_directed()


def test_with_ties_tidies_the_new_ties_and_keeps_the_rest(network):
    other = network.with_ties([[3, 1], [2, 0], [1, 3], [0, 1], [2, 2], [2, 3]], [1, 5, 2, 7, 1, 0])
    assert (other.pairs.tolist(), other.weights.tolist(), other.notes) == ([[0, 1], [1, 3]], [7, 3], ())
    assert other.attributes.equals(network.attributes)
    assert other.missing.tolist() == [[0, 2]]
    assert network.weights.tolist() == [9, 1]


@pytest.mark.parametrize(
    ("pairs", "weights"), [([[0, 4]], [1]), ([[-1, 0]], [1]), ([[0, 1]], []), ([[0, 1]], [np.nan])]
)
def test_with_ties_refuses_bad_ties(network, pairs, weights):
    with pytest.raises(DataError, match=r"positions from 0 to 3|one finite weight"):
        network.with_ties(pairs, weights)


@pytest.mark.parametrize(
    "source",
    [
        nx.karate_club_graph(),
        nx.empty_graph(2),
        nx.grid_2d_graph(2, 2),
        nx.path_graph(20_000),  # its ids pass the 64 kB that a fixed-size netCDF attribute can hold
        [("oak", 40, 2), (40, "oak", np.nan), ("40", dt.date(2020, 1, 1), -1.5), (40, 40, 1)],
    ],
)
def test_netcdf_round_trip(source, tmp_path):
    network = Network(source)
    loaded = saved_and_loaded(network, tmp_path)
    assert repr(loaded) == repr(network)
    assert repr(loaded.nodes.tolist()) == repr(network.nodes.tolist())
    assert loaded.missing.tolist() == network.missing.tolist()
    pd.testing.assert_frame_equal(loaded.edges, network.edges)
    pd.testing.assert_frame_equal(loaded.attributes, network.attributes, check_column_type=False)


def test_attributes_of_every_kind_are_saved(tmp_path):
    nodes = pd.DataFrame(
        {
            "text": ["Zoë", None],
            "flag": [True, False],
            "small": np.array([0.1, np.nan], dtype="float32"),
            "count": pd.array([2**60 + 1, None], dtype="Int64"),
            "grade": pd.Categorical(["low", None], ["low", "high"], ordered=True),
            "band": pd.cut([1, 5], [0, 2, 9]),
            "born": pd.to_datetime(["2020-01-01", None]).tz_localize("Europe/Paris"),
            "tenure": pd.to_timedelta([1, None], unit="D"),
            "tags": [["a", 1], ["b", 2]],
            "extra": [{1: {"x"}}, None],
            "position": [np.eye(2), np.eye(2)],
            7: [1, "1"],
        }
    )
    loaded = saved_and_loaded(Network([(0, 1)], nodes=nodes), tmp_path)
    pd.testing.assert_frame_equal(loaded.attributes, nodes)


def test_an_attribute_that_cannot_be_saved_is_named():
    network = Network([(0, 1)], nodes=pd.DataFrame({"callback": [print, print]}))
    with pytest.raises(DataError, match="'callback' cannot be saved"):
        network.to_dataset()
