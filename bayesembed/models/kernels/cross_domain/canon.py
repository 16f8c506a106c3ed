"""Word weights and vectors that are fitted to some pairs, and where they put any bag."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from bayesembed.data.bags import Bags
from bayesembed.models.kernels.cross_domain.cca import Floats, canonical_vectors
from bayesembed.models.kernels.cross_domain.weights import Weights
from bayesembed.numerics.kernels import row_blocks

_REFERENCES = 1000  # fitted bags of each side
_NEAREST_SHARE = 0.03


class Placed(NamedTuple):
    direction: Floats
    length: Floats  # of the mean vector, against that of a fitted bag
    crowd: Floats  # the mean cosine with the nearest fitted bags of the other side


class Canon:
    """Side 0 is the source, and side 1 the target."""

    def __init__(self, source: Bags, target: Bags, weighting: str, dim: int, ridge: float) -> None:
        self.weights = Weights.learn(source, target, weighting), Weights.learn(target, source, weighting)
        weighed = self.weigh(0, source), self.weigh(1, target)
        self.vectors = canonical_vectors(*weighed, dim, ridge)
        step = -(-len(source) // _REFERENCES)
        sums = [bags[::step] @ vectors.mean for bags, vectors in zip(weighed, self.vectors, strict=True)]
        self.usual_length = [np.sqrt((each**2).sum(axis=1).mean()) or 1.0 for each in sums]
        self.references = [normalize(each) for each in sums]

    def weigh(self, side: int, bags: Bags) -> sparse.csr_array:
        return normalize(self.weights[side].of(bags)).astype(np.float32)

    def place(self, side: int, bags: Bags) -> Placed:
        sums, others = self.weigh(side, bags) @ self.vectors[side].mean, self.references[1 - side]
        direction, crowd, nearest = normalize(sums), np.empty(len(bags)), int(np.ceil(_NEAREST_SHARE * len(others)))
        for rows in row_blocks(len(bags), len(others)):
            crowd[rows] = np.partition(direction[rows] @ others.T, -nearest)[:, -nearest:].mean(axis=1)
        return Placed(direction, np.linalg.norm(sums, axis=1).astype(float) / self.usual_length[side], crowd)
