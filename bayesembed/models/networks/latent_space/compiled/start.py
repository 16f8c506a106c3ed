"""Where chains begin: a map from eigenvectors or from path lengths, blurred differently for each."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit

from bayesembed.data.network import Network
from bayesembed.inference.engine import Generator
from bayesembed.models.networks.latent_space.compiled.layout import INTERCEPT, WEIGHT_SLOPE, Layout, Unknowns, slots_of
from bayesembed.models.networks.latent_space.structure import SAMPLED_PAIRS, Structure
from bayesembed.models.networks.queries import random_pairs
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.landmarks import landmark_layout
from bayesembed.numerics.spectral import spectral_layout

_EFFECT_SCALE = 0.5
_BLUR, _MOST_BLUR = 0.3, 0.6  # as a share of the map's size, and in all
_LARGE = 600  # nodes. A smaller map soon finds its shape
_TIE_LENGTH = 2.0  # on average, in a wide plane


class Start:
    def __init__(self, network: Network, structure: Structure, layout: Layout) -> None:
        self.network, self.layout, self.slots = network, layout, slots_of(structure)
        # Ranks make the map indifferent to the weights' unit and sign.
        strength = pd.Series(network.weights).rank().to_numpy() / max(network.n_ties, 1) + layout.has_zeros
        similarity = sparse.csr_array((strength, tuple(network.pairs.T)), shape=(network.n_nodes,) * 2)
        self.map = spectral_layout(similarity + similarity.T, structure.dim)
        self.sizes, self.map = (1.0, 2.0), self.map * structure.taper
        if structure.inner:  # an inner product grows with the square of the map's size
            self.sizes = 0.4, 0.8
        elif network.n_nodes > _LARGE and network.n_ties:
            self._try_paths(landmark_layout(similarity + similarity.T, structure.dim))
        sent, received = similarity.sum(axis=1), similarity.sum(axis=0)
        self.activity = np.log1p([sent, received] if network.directed else [sent + received])

    def __call__(self, rng: Generator) -> Unknowns:
        layout, network, dim = self.layout, self.network, len(self.layout.axes)
        scalars, nodes = np.zeros(layout.directions.shape[1]), np.zeros((network.n_nodes, dim + 2), np.float32)
        size = rng.uniform(*self.sizes)
        nodes[:, :dim] = rng.normal(size * self.map, min(_BLUR * size, _MOST_BLUR) * layout.shares[:dim])
        scalars[layout.parts[:dim, -1]] = np.log((nodes[:, :dim] / layout.shares[:dim]).std() + 0.1)
        for column, first, stop, scale in layout.parts[dim:]:
            activity = self.activity[column - dim, first:stop]
            nodes[first:stop, column] = rng.normal((activity - activity.mean()) / 2, _EFFECT_SCALE / 2)
            scalars[scale] = np.log(_EFFECT_SCALE)
        scalars[WEIGHT_SLOPE] = -1.0 * ("weight_slope" in self.slots)
        if layout.clusters.size:
            self._cluster(nodes[:, :dim], scalars, rng)

        source, target = random_pairs(network, max(1000, network.n_nodes), rng).T
        here, there = nodes[source, :dim], nodes[target, :dim]
        closeness = (here * there).sum(axis=1) if layout.inner else -np.linalg.norm(here - there, axis=1)
        affinity = nodes[source, dim] + nodes[target, dim + network.directed] + closeness
        density = (network.n_ties + 1) / (network.n_observed + 2)
        scalars[INTERCEPT] = logit(density) - np.log(np.exp(affinity).mean()) if layout.has_zeros else -affinity.mean()
        return Unknowns(scalars, nodes)

    def _try_paths(self, other: Floats) -> None:
        """Take the other map if it tells ties from random pairs better, at a size that suits the ties' length."""
        rng = np.random.default_rng(0)
        ties = self.network.pairs[rng.integers(self.network.n_ties, size=SAMPLED_PAIRS)]
        pairs = np.stack([ties, random_pairs(self.network, SAMPLED_PAIRS, rng)])
        old, new = (np.linalg.norm(x[pairs[..., 0]] - x[pairs[..., 1]], axis=-1) for x in (self.map, other))
        if np.mean(new[0] < new[1]) > np.mean(old[0] < old[1]):
            size = _TIE_LENGTH / new[0].mean()
            self.map, self.sizes = other, (0.9 * size, 1.1 * size)

    def _cluster(self, points: Singles, scalars: Floats, rng: Generator) -> None:
        from sklearn.cluster import KMeans

        count = self.layout.clusters.size
        found = KMeans(count, n_init=3, random_state=rng.integers(2**31)).fit(points)
        scalars[self.slots["cluster_centre"]] = found.cluster_centers_
        scalars[self.slots["cluster_scale"]] = np.log((found.inertia_ / points.size) ** 0.5 + 0.1)
        scalars[self.slots["cluster_mass"]] = 1
