import networkx as nx
import numpy as np
from scipy import sparse
from scipy.spatial import procrustes

from bayesembed.numerics.landmarks import landmark_layout
from bayesembed.numerics.spectral import spectral_layout


def test_a_wide_map_keeps_its_shape_better_than_with_eigenvectors():
    places = np.random.default_rng(0).random((1500, 2)) * [2, 1]
    graph = nx.random_geometric_graph(1500, 0.09, pos=dict(enumerate(places)))
    adjacency = nx.to_scipy_sparse_array(graph, dtype=float)
    by_paths, by_vectors = (procrustes(places, lay(adjacency, 2))[2] for lay in (landmark_layout, spectral_layout))
    assert by_paths < 0.02 < by_vectors


def test_a_small_component_lies_together_where_the_largest_is_loosest():
    graph = nx.disjoint_union(nx.path_graph(60), nx.path_graph(2))
    line = landmark_layout(nx.to_scipy_sparse_array(graph, dtype=float), 1)[:, 0]
    assert line[60] == line[61]
    assert line[60] in (line[0], line[59])


def test_a_graph_of_tiny_components_has_no_shape():
    assert not landmark_layout(sparse.eye_array(50, format="csr"), 2).any()
