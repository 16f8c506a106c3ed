"""Write vectors as sums of a few atoms, with positive weights."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.spectral import directions_of

_ROUNDS = 15
_RIDGE = 1e-4  # for atoms that are unused or alike


def learn_atoms(vectors: Singles, count: int, sparsity: int, rng: np.random.Generator) -> Singles:
    """Atoms of length one, by the method of optimal directions (Engan, Aase and Husøy, 1999)."""
    atoms = directions_of(vectors[rng.permutation(len(vectors))[:count]])
    for step in range(_ROUNDS):
        # The first rounds are k-means, which spreads the atoms over the clusters.
        chosen, weights = pursue(vectors, atoms, 1 if step < _ROUNDS // 5 else sparsity)
        rows = np.arange(0, chosen.size + 1, chosen.shape[1])
        codes = sparse.csr_array((weights.ravel(), chosen.ravel(), rows), shape=(len(vectors), len(atoms)))
        gram = (codes.T @ codes).toarray() + _RIDGE * np.eye(len(atoms))
        atoms = directions_of(np.linalg.solve(gram, codes.T @ vectors + _RIDGE * atoms)).astype(np.float32)
    return atoms


def pursue(vectors: Singles, atoms: Singles, sparsity: int) -> tuple[NDArray[np.intp], Singles]:
    """Each vector's atoms and weights, by orthogonal matching pursuit of the atom most in line with what is left."""
    chosen, left = np.empty((len(vectors), 0), np.intp), vectors
    for _ in range(min(sparsity, len(atoms))):
        fits = left @ atoms.T
        np.put_along_axis(fits, chosen, -np.inf, axis=1)
        chosen = np.column_stack([chosen, fits.argmax(axis=1)])
        weights = weigh(vectors, atoms[chosen])
        left = vectors - (weights[:, None] @ atoms[chosen])[:, 0]
    return chosen, weights.clip(0)


def weigh(vectors: Singles, atoms: Singles) -> Singles:
    """Least squares on some atoms, which are shared or are given for each vector."""
    gram = atoms @ atoms.mT + np.float32(_RIDGE) * np.eye(atoms.shape[-2], dtype=np.float32)
    return np.linalg.solve(gram, atoms @ vectors[..., None])[..., 0]
