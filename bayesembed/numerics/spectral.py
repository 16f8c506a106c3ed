"""Spectral coordinates of a graph."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import eigsh


def spectral_layout(similarity: sparse.csr_array, dim: int) -> NDArray[np.float64]:
    """Coordinates with unit variance, from a symmetric matrix with no negative entry. Axes it cannot fill are zero.

    Adding the mean degree to each degree keeps small components and dangling chains from taking over the leading
    eigenvectors (Qin and Rohe, 2013).
    """
    n = similarity.shape[0]
    layout, degrees = np.zeros((n, dim)), similarity.sum(axis=1)
    count = min(dim + 1, n - 1)
    if count < 2 or not degrees.any():
        return layout
    shrink = sparse.diags_array((degrees + degrees.mean()) ** -0.5)
    operator = shrink @ similarity @ shrink
    if n <= 20 * count:
        vectors = np.linalg.eigh(operator.toarray())[1][:, -count:]
    else:
        vectors = eigsh(operator, count, which="LA", tol=1e-4, v0=np.random.default_rng(0).random(n))[1]
    # The length of a node's row mostly repeats its degree; its direction is what places it.
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    directions = vectors[:, -2::-1] / (lengths + 1e-3 * lengths.mean())
    layout[:, : count - 1] = (directions - directions.mean(axis=0)) / (directions.std(axis=0) + 1e-9)
    return layout
