"""Simulated ties."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from bayesembed.data.network import Network
from bayesembed.inference.engine import Generator
from bayesembed.models.networks.latent_space.affinity import Affinity


def draw_ties(affinity: Affinity, network: Network, rng: Generator) -> NDArray[np.int64]:
    """Ties among the network's nodes, under a stack of one draw. Some may fall on missing pairs."""
    found = []
    for node in range(len(network.sources)):
        others = np.arange(network.n_sources or node + 1, network.n_nodes)
        pairs = np.column_stack([np.full_like(others, node), others])
        tied = rng.random(len(pairs)) < expit(affinity.log_odds(pairs, np.full(len(pairs), np.nan))[0])
        found.append(pairs[tied])
        if network.directed:
            back = pairs[:, ::-1]
            found.append(back[rng.random(len(back)) < expit(affinity.log_odds(back, tied.astype(float))[0])])
    return np.concatenate(found)
