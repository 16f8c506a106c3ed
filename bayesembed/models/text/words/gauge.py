"""Only products of word and context vectors are learned. These conventions make the vectors themselves comparable."""

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats, Singles


def word_weights(uses: NDArray[np.integer]) -> Floats:
    """Shares that favour the words that are known well, without leaving it all to the commonest few."""
    return np.sqrt(uses) / np.sqrt(uses).sum()


def covariance(vectors: Singles, weights: Floats) -> Floats:
    scaled = (vectors - weights.astype(np.float32) @ vectors) * np.sqrt(weights, dtype=np.float32)[:, None]
    return (scaled.T @ scaled).astype(float)


def principal_axes(vectors: Singles, weights: Floats) -> tuple[Singles, Singles]:
    """The words' centre, and the rotation onto their axes in order of variance."""
    axes = np.linalg.eigh(covariance(vectors, weights)).eigenvectors[:, ::-1]
    return weights.astype(np.float32) @ vectors, axes.astype(np.float32)


def balancing(words: Floats, contexts: Floats) -> Singles:
    """From the two covariances, the map of word vectors after which contexts, mapped inversely, would have the same."""
    own, other = _root(words), _root(contexts)
    left, sizes, _ = np.linalg.svd(own @ other)
    return (np.linalg.pinv(own, rtol=1e-3, hermitian=True) @ left * np.sqrt(sizes)).astype(np.float32)


def _root(matrix: Floats) -> Floats:
    sizes, axes = np.linalg.eigh(matrix)
    return axes * np.sqrt(sizes.clip(0)) @ axes.T
