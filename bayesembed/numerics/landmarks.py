"""Coordinates of a graph from the lengths of its shortest paths."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from bayesembed.numerics.arrays import Floats

_LANDMARKS, _SMOOTHINGS = 32, 6


def landmark_layout(similarity: sparse.csr_array, dim: int) -> Floats:
    """Classical scaling of the steps from a few nodes (Brandes and Pich, 2007), with a mean square of 1.

    Unlike eigenvectors, it keeps the shape of a graph whose paths are long. The matrix is symmetric.
    """
    rng, (_, components) = np.random.default_rng(0), connected_components(similarity, directed=False)
    is_inside = components == np.bincount(components).argmax()
    links = sparse.csr_array(similarity[is_inside][:, is_inside] != 0, dtype=float)
    degrees, layout = links.sum(axis=1), np.zeros((len(components), dim))
    if len(degrees) <= max(_LANDMARKS, dim):
        return layout
    landmarks = rng.choice(len(degrees), max(_LANDMARKS, dim), replace=False)
    squares = dijkstra(links, unweighted=True, indices=landmarks).T ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    sizes, directions = (x[..., : -dim - 1 : -1] for x in np.linalg.eigh(squares.T @ squares))
    points = squares @ directions / sizes.clip(1e-9) ** 0.25
    for _ in range(_SMOOTHINGS):  # whole steps are coarse
        points = (points + links @ points / degrees[:, None]) / 2
    layout[is_inside] = points / points.std()
    # Each smaller component goes where the largest has its loosest nodes.
    loosest = np.flatnonzero(is_inside)[np.argsort(degrees, kind="stable")[: max(np.sum(~is_inside), 1)]]
    layout[~is_inside] = layout[rng.choice(loosest, components.max() + 1)[components[~is_inside]]]
    return layout
