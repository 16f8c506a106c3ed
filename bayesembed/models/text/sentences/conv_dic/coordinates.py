"""Coordinates of words, each of which makes a text a signal."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import norm

from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.truncated_svd import truncated_svd

_TURNS = 25
_TURNED_WORDS = 8000  # the most frequent, by which axes are chosen


def of_one_hots(counts: sparse.csr_array, dim: int) -> Singles:
    """The principal components of the tokens' one-hot vectors.

    Their covariance, `diag(p) - p p'`, is all but diagonal, so the rarest words have no part in the leading ones.
    """
    shares = counts.sum(axis=0) / counts.sum()
    common = np.argsort(-shares, kind="stable")[: 4 * dim]
    axes = np.zeros((len(shares), dim), np.float32)
    axes[common] = np.linalg.eigh(np.diag(p := shares[common]) - np.outer(p, p)).eigenvectors[:, : -dim - 1 : -1]
    return axes


def of_bags(counts: sparse.csr_array, dim: int) -> Singles:
    """The leading directions of the texts' bags of words, weighted by TF-IDF. Words that share texts share those."""
    rarity = 1 + np.log((1 + counts.shape[0]) / (1 + (counts > 0).sum(axis=0)))
    bags = counts.log1p() @ sparse.diags_array(rarity)
    bags = sparse.diags_array(1 / norm(bags, axis=1).clip(1e-30)) @ bags
    return (rarity[:, None] * truncated_svd(sparse.csr_array(bags, dtype=np.float32), dim).vectors).astype(np.float32)


def skewed_axes(words: Singles) -> Singles:
    """The rotation that makes coordinates most skewed, as the filters need: small for all but a few words."""
    words, axes = words[:_TURNED_WORDS], np.eye(words.shape[1], dtype=np.float32)
    for _ in range(_TURNS):
        axes = nearest_rotation(words.T @ (words @ axes) ** 2)
    return axes


def nearest_rotation(matrix: Singles) -> Singles:
    left, _, right = np.linalg.svd(matrix)
    return left @ right
