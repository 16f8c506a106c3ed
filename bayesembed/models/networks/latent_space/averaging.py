"""One map from a short chain, for the point and bootstrap engines.

The variational mean would be cheaper, but on small or sparse networks it draws all nodes into one place.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import log_expit, logsumexp

from bayesembed.data.network import Network
from bayesembed.deferred import optimize
from bayesembed.inference.engine import Arrays, Averaging, Batch
from bayesembed.inference.gibbs import Gibbs
from bayesembed.inference.svi import SVI
from bayesembed.models.networks.latent_space.affinity import Affinity
from bayesembed.models.networks.latent_space.structure import SAMPLED_PAIRS
from bayesembed.models.networks.queries import random_pairs

_SMALL = 600  # nodes, which settle in fewer steps
_TINY = 60  # nodes, where Gibbs is cheap and a short SVI chain understates the scale of the map


def averaging(
    network: Network, has_zeros: bool, affinity: Callable[[Arrays], Affinity], align: Callable[[Arrays], Arrays]
) -> Averaging:
    def estimate(chain: Batch) -> tuple[float, Arrays]:
        draws = {site: x[0] for site, x in align({site: x[None] for site, x in chain.sites.items()}).items()}
        mean = {site: x.mean(axis=0, keepdims=True) for site, x in draws.items()}
        _level(mean, draws, network, has_zeros, affinity)
        return chain.stats["lp"].mean(), mean

    return Averaging(
        lambda steps: SVI(steps, max_draws=max(steps // 10, 8)),
        600 if network.n_nodes <= _SMALL else 1000,
        estimate,
        (lambda steps: Gibbs(steps // 2, thin=5, max_draws=max(steps // 10, 8))) if network.n_nodes <= _TINY else None,
    )


def _level(
    mean: Arrays, draws: Arrays, network: Network, has_zeros: bool, affinity: Callable[[Arrays], Affinity]
) -> None:
    """Mean positions lie too close together. Move the intercepts to keep the draws' density and typical weight."""
    rng = np.random.default_rng(0)
    pairs = random_pairs(network, SAMPLED_PAIRS, rng)
    drawn, plugged = affinity(draws)(pairs), affinity(mean)(pairs)
    if not has_zeros:
        mean["intercept"] += drawn.mean() - plugged.mean()
        return
    wanted = _log_odds(drawn)
    mean["intercept"] += optimize.brentq(
        lambda shift: _log_odds(plugged + shift) - wanted, wanted - plugged.max() - 1, wanted - plugged.min() + 1
    )
    if "weight_slope" in mean and network.n_ties:
        ties = rng.permutation(network.pairs)[:SAMPLED_PAIRS]
        rise = draws["weight_slope"][:, None] * affinity(draws)(ties)
        mean["weight_intercept"] += rise.mean() - mean["weight_slope"] * affinity(mean)(ties).mean()


def _log_odds(affinity: np.ndarray) -> float:
    """Of the mean probability of a tie."""
    return logsumexp(log_expit(affinity)) - logsumexp(log_expit(-affinity))
