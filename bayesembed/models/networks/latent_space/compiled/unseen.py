"""Changes of the nodes' rows that some scalars make up for, so that the likelihood cannot see them.

They are the posterior's narrowest ridges: a shift of the whole map, a shift of all effects against the intercept, and
a node covariate added to the effects against its coefficient.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.network import Network
from bayesembed.models.networks.latent_space.compiled.layout import INTERCEPT, Layout
from bayesembed.models.networks.latent_space.compiled.terms import NodeTerms
from bayesembed.numerics.arrays import Floats


class Unseen(NamedTuple):
    offsets: NDArray[np.int64]  # part p has the changes from offsets[p] to offsets[p + 1]
    basis: Floats  # by change and node, orthonormal within each part
    makeup: Floats  # by change and scalar


def find_unseen(network: Network, layout: Layout, terms: NodeTerms) -> Unseen:
    dim, unit = len(layout.axes), np.eye(layout.directions.shape[1])
    bases, makeups = [], []
    for column, first, stop, _ in layout.parts:
        shift = np.zeros(layout.n_nodes)
        shift[first:stop] = 1
        if column < dim:
            centres = layout.clusters.first + 2 * layout.clusters.size + dim * np.arange(layout.clusters.size) + column
            changes = [] if layout.inner else [(shift, unit[centres].sum(axis=0))]
        else:
            changes = [(shift, -unit[INTERCEPT] * (1 if network.directed or network.bipartite else 2))]
            for slot, values in zip(terms.slots, terms.values, strict=True):
                if np.count_nonzero(own := values[column - dim] * shift) == np.count_nonzero(values):
                    changes.append((own, -unit[slot]))
        vectors = np.reshape([vector for vector, _ in changes], (-1, layout.n_nodes))
        squares, mixes = np.linalg.eigh(vectors @ vectors.T)
        kept = squares > 1e-9 * squares.sum()
        orthonormal = (mixes[:, kept] / np.sqrt(squares[kept])).T
        bases.append(orthonormal @ vectors)
        makeups.append(orthonormal @ np.reshape([makeup for _, makeup in changes], (-1, len(unit))))
    return Unseen(np.cumsum([0, *map(len, bases)]), np.concatenate(bases), np.concatenate(makeups))
