"""Spectral coordinates of a graph."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import eigsh

_PROFILE_SIZE, _POWER_ROUNDS, _POWER_STEPS, _KMEANS_STEPS = 24, 3, 3, 8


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


def bethe_directions(
    adjacency: sparse.csr_array, most: int, *, bipartite: bool = False
) -> tuple[NDArray[np.float64], int]:
    """The lowest eigenvectors of a sparse graph's two Bethe Hessians, and how many have a clearly negative eigenvalue.

    So many blocks can be detected at all (Saade, Krzakala and Zdeborová, 2014). The second Hessian finds blocks that
    avoid themselves, which in a bipartite graph only mirrors the first. Each gives `most` vectors.
    """
    n, degrees = adjacency.shape[0], adjacency.sum(axis=1)
    branching = degrees @ degrees / max(degrees.sum(), 1) - 1
    if branching <= 1 or n <= 2 * most:
        return np.zeros((n, 0)), 0
    # Scaling by the diagonal keeps the signs of the eigenvalues, and takes the hubs out of the spectrum.
    shrink = sparse.diags_array((branching - 1 + degrees) ** -0.5)
    operator = branching**0.5 * (shrink @ adjacency @ shrink)
    count, which = (most, "LA") if bipartite else (2 * most, "BE")
    values, vectors = eigsh(operator, count, which=which, tol=1e-3, v0=np.random.default_rng(0).random(n))
    # The bulk of the spectrum ends at 1, give or take the fluctuations of Tracy and Widom. Equal blocks share one
    # eigenvalue, and the same fluctuations spread its copies, of which the last may barely show.
    blur = n ** (-2 / 3)
    clear = values[np.abs(values) > 1 + blur]
    is_detected = (np.abs(values) > 1) & (np.abs(values[:, None] - clear) < 4 * blur).any(axis=1)
    return shrink @ vectors[:, np.lexsort((-np.abs(values), ~is_detected))], int(is_detected.sum())


def similar_groups(matrices: list[sparse.csr_array], count: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Label the nodes whose rows and columns are alike in square matrices of any sign, whether or not they are tied.

    This is k-means on the leading singular vectors, which a few steps from a random start find well enough.
    """
    n, parts = matrices[0].shape[0], []
    for matrix in matrices:
        rows, columns = (sparse.diags_array((x + x.mean() + 1e-30) ** -0.5) for x in map(abs(matrix).sum, (1, 0)))
        operator = sparse.csr_array(rows @ matrix @ columns, dtype=np.float32)
        right = rng.standard_normal((n, min(_PROFILE_SIZE, n)), np.float32)
        for _ in range(_POWER_ROUNDS):
            right = np.linalg.qr(right)[0]
            for _ in range(_POWER_STEPS):
                left = operator @ right
                right = operator.T @ left
        parts += [directions_of(left), directions_of(right)]
    points = np.hstack(parts)
    centres = points[rng.permutation(n)[:count]]
    for _ in range(_KMEANS_STEPS):
        labels = (points @ directions_of(centres).T).argmax(axis=1)
        centres = sparse.csr_array((np.ones(n, np.float32), (labels, np.arange(n)))) @ points
    return labels.astype(np.int32)


def directions_of(points: NDArray[np.floating]) -> NDArray[np.floating]:
    """The length of a node's row mostly repeats its degree, and its direction is what places it."""
    return points / (np.linalg.norm(points, axis=-1, keepdims=True) + 1e-30)
