"""Which engine suits a network, and which would be overwhelmed by it."""

import math

from bayesembed.data.errors import DataError
from bayesembed.data.network import Network
from bayesembed.inference.engine import Engine
from bayesembed.inference.gibbs import Gibbs
from bayesembed.inference.nuts import NUTS
from bayesembed.inference.svi import SVI
from bayesembed.models.networks.latent_space.structure import Structure

GIBBS_UP_TO = 150  # nodes, for engine="auto"
NUTS_UP_TO, _LONG_RUNS_UP_TO = 600, 400
MOST_NODES = {"gibbs": 1000, "nuts": 10_000, "svi": 1_000_000}
MOST_BYTES = 16e9

_BYTES_PER_PAIR = {"gibbs": 40, "nuts": 5}
_BYTES_PER_TIE, _BYTES_PER_UNKNOWN, _BYTES_OF_DRAWS = 120, 800, 2**29


def default_engine(network: Network, structure: Structure) -> Engine:
    # Chains get trapped in few dimensions, where branches of the map cannot pass each other; tempering frees them.
    if network.n_nodes <= GIBBS_UP_TO and structure.dim <= 3:
        return Gibbs()
    size = network.n_nodes
    if network.bipartite:  # a one-mode network of this size has as many pairs
        size = max(math.isqrt(2 * network.n_sources * (size - network.n_sources)), size // 3)
    if size > NUTS_UP_TO:
        is_huge = network.n_nodes * (structure.dim + 1) > 75_000 or _listed(network, structure) > 500_000
        return SVI(steps=600, max_draws=100) if is_huge else SVI()
    # A vanishing axis or a tight cluster makes a funnel, in which the usual steps diverge.
    accept = 0.95 if "axis_scale" in structure.sites else 0.9 if structure.clusters else NUTS.target_accept
    warmup = 300 if accept == NUTS.target_accept else NUTS.warmup  # the start and the coordinates leave little to tune
    return NUTS(warmup, accept, max_draws=NUTS.max_draws if size <= _LONG_RUNS_UP_TO else 2500)


def _listed(network: Network, structure: Structure) -> int:
    """The pairs that are held one by one."""
    return (network.n_ties if structure.has_zeros else network.n_observed) + len(network.missing)


def estimate_bytes(network: Network, structure: Structure, engine: str) -> float:
    """The peak memory of a fit with four chains, roughly."""
    n, columns = network.n_nodes, len(structure.covariates)
    per_pair = _BYTES_PER_PAIR.get(engine, 0) + 4 * columns * (engine == "gibbs")
    per_tie = _BYTES_PER_TIE + 4 * (1 + network.directed) * (~structure.covariates.is_additive).sum()
    per_node = _BYTES_PER_UNKNOWN * (structure.dim + 2) + 50 * columns
    return _BYTES_OF_DRAWS + per_pair * n**2 + per_tie * _listed(network, structure) + per_node * n


def require_room(network: Network, structure: Structure, engine: Engine) -> None:
    def takes(name: str) -> bool:
        return network.n_nodes <= MOST_NODES[name] and estimate_bytes(network, structure, name) <= MOST_BYTES

    name = engine.name if engine.name in MOST_NODES else "svi"  # the others run SVI
    if not takes(name):
        able = " or ".join(f"engine={other!r}" for other in MOST_NODES if takes(other))
        raise DataError(
            f"The {engine.name} engine takes up to {MOST_NODES[name]:,} nodes and {MOST_BYTES / 1e9:.0f} GB. This "
            f"network has {network.n_nodes:,} nodes, and would need about "
            f"{estimate_bytes(network, structure, name) / 1e9:,.1f} GB. "
            f"Use {able or 'a part of the network, such as its largest k-core, or fewer dimensions and covariates'}."
        )
