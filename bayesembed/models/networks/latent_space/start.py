"""Where chains begin: a spectral map, blurred differently for each."""

import numpy as np
from scipy import sparse, stats
from scipy.special import logit

from bayesembed.data.network import Network
from bayesembed.models.networks.latent_space.gradient import Unknowns
from bayesembed.models.networks.latent_space.layout import INTERCEPT, N_SCALARS, POSITION_SCALE, WEIGHT_SLOPE, Layout
from bayesembed.numerics.spectral import spectral_layout

_EFFECT_SCALE = 0.5


class Start:
    def __init__(self, network: Network, layout: Layout) -> None:
        self.network, self.layout = network, layout
        # Ranks make the map indifferent to the weights' unit and sign.
        strength = stats.rankdata(network.weights) / max(network.n_ties, 1) + layout.has_zeros
        similarity = sparse.csr_array((strength, tuple(network.pairs.T)), shape=(network.n_nodes,) * 2)
        self.map = spectral_layout(similarity + similarity.T, len(layout.axes))
        sent, received = similarity.sum(axis=1), similarity.sum(axis=0)
        activity = np.log1p(np.column_stack([sent, received] if network.directed else [sent + received]))
        self.effects = (activity - activity.mean(axis=0))[:, : layout.n_effects] / 2

    def __call__(self, rng: np.random.Generator) -> Unknowns:
        layout, network, dim = self.layout, self.network, len(self.layout.axes)
        scalars, nodes = np.zeros(N_SCALARS), np.zeros((network.n_nodes, dim + 2), np.float32)
        nodes[:, :dim] = rng.uniform(1, 2) * rng.normal(self.map, 0.3) * layout.shares[:dim]
        nodes[:, dim : dim + layout.n_effects] = rng.normal(self.effects, _EFFECT_SCALE / 2)
        scalars[POSITION_SCALE] = np.log((nodes[:, :dim] / layout.shares[:dim]).std() + 0.1)
        scalars[POSITION_SCALE + 1 : POSITION_SCALE + 1 + layout.n_effects] = np.log(_EFFECT_SCALE)
        scalars[WEIGHT_SLOPE] = -1.0 * (WEIGHT_SLOPE in layout.slots)

        source, target = rng.integers(network.n_nodes, size=(2, 1000))
        distance = np.linalg.norm(nodes[source, :dim] - nodes[target, :dim], axis=1)
        affinity = nodes[source, dim] + nodes[target, dim + network.directed] - distance
        density = (network.n_ties + 1) / (network.n_observed + 2)
        scalars[INTERCEPT] = logit(density) - np.log(np.exp(affinity).mean()) if layout.has_zeros else -affinity.mean()
        return Unknowns(scalars, nodes)
