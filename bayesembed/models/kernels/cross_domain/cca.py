"""Word vectors from a ridge-penalised canonical correlation analysis (CCA) of two sparse matrices."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from sklearn.utils.extmath import randomized_svd

Floats = NDArray[np.floating]

MOST_COMPONENTS = 1000  # of each side. With no more bags or words than this, the analysis is exact.
_TINY = 1e-4  # a variance that single precision cannot tell from 0


class WordVectors(NamedTuple):
    """Independent Gaussians, with standard deviation `word_sd[word] * axis_sd[axis]`."""

    mean: Floats
    word_sd: Floats
    axis_sd: Floats


def canonical_vectors(
    sources: sparse.csr_array, targets: sparse.csr_array, dim: int, ridge: float
) -> list[WordVectors]:
    """Each side's vectors, whose weighted sums over partners are as correlated as the ridge allows.

    An axis is scaled by its squared correlation, so weak axes fade and more of them do no harm. Along each, the vectors
    are the posterior of a Gaussian regression of the partner's coordinate on the words.
    """
    sides = _Whitened(sources, ridge), _Whitened(targets, ridge)
    left, correlations, right = _leading_pairs(sides[0].bags.T @ sides[1].bags, dim)
    return [
        sides[0].vectors(left, sides[1].bags @ right, correlations),
        sides[1].vectors(right, sides[0].bags @ left, correlations),
    ]


class _Whitened:
    """One side in its principal components, each divided by the root of its variance plus the ridge."""

    def __init__(self, weights: sparse.csr_array, ridge: float) -> None:
        # Centring takes the same vector from every word, so that a bag is still a weighted sum of its words.
        self.seen = weights.sum(axis=0) > 0
        self.weights, self.ridge = weights.astype(np.float32), ridge
        self.masses, self.average = self.weights.sum(axis=1), self.weights.sum(axis=0) / self.weights.sum()
        self.variances, self.basis, components = self._components()
        self.bags = components / np.sqrt(self.variances + ridge)

    def vectors(self, directions: Floats, of_partners: Floats, correlations: Floats) -> WordVectors:
        mean = self.basis @ (directions * correlations**2 / np.sqrt(self.variances + self.ridge)[:, None])
        mean[self.seen] -= self.average @ mean
        learned = self.basis**2 @ (self.variances / (self.variances + self.ridge))
        noise = ((of_partners**2).sum(axis=0) - correlations**2).clip(0) / len(of_partners)
        return WordVectors(mean, np.sqrt((1 - learned).clip(0) / self.ridge), correlations * np.sqrt(noise))

    def _components(self) -> tuple[Floats, Floats, Floats]:
        """Their sums of squares, and each one's values over words and over bags."""
        n_bags, n_words = self.weights.shape
        if n_bags <= min(n_words, MOST_COMPONENTS):
            variances, over_bags = _eigen(self._to_bags(self._to_words(np.eye(n_bags, dtype=np.float32))))
            return variances, self._to_words(over_bags / np.sqrt(variances)), over_bags * np.sqrt(variances)
        if n_words <= MOST_COMPONENTS:
            span = np.eye(n_words, dtype=np.float32)
        else:
            span = randomized_svd(self.weights, MOST_COMPONENTS, n_iter=1, random_state=0)[2].T
        reduced = self._to_bags(span)
        variances, turn = _eigen(reduced.T @ reduced)
        return variances, span @ turn, reduced @ turn

    def _to_bags(self, over_words: Floats) -> Floats:
        return self.weights @ over_words - np.outer(self.masses, self.average @ over_words)

    def _to_words(self, over_bags: Floats) -> Floats:
        return self.weights.T @ over_bags - np.outer(self.average, self.masses @ over_bags)


def _eigen(gram: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues that are not zero, largest first, and their vectors."""
    values, vectors = linalg.eigh(gram, driver="evd")
    kept = np.flatnonzero(values > _TINY)[::-1]
    return values[kept], vectors[:, kept]


def _leading_pairs(cross: Floats, dim: int) -> tuple[Floats, Floats, Floats]:
    """A singular value decomposition, cut to `dim` or filled up with zeros."""
    squares, right = (part[..., :dim] for part in _eigen(cross.T @ cross))
    left, values, right = cross @ right / np.sqrt(squares), np.sqrt(squares), right
    short = dim - len(values)
    return np.pad(left, ((0, 0), (0, short))), np.pad(values, (0, short)), np.pad(right, ((0, 0), (0, short)))
