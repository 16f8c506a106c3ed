"""Networks from the latent space model, of a wanted size and mean degree."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from bayesembed.data.errors import DataError, require_between, require_count
from bayesembed.data.network import Network
from bayesembed.deferred import nx, optimize

if TYPE_CHECKING:
    from bayesembed.models.base import Truth

MOST_NODES, MOST_TIES = 1_000_000, 50_000_000
_SAMPLED_PAIRS = 500_000  # on which the intercept is set
_NO_TIES = -50.0  # an intercept


def latent_space(
    n: int,
    mean_degree: float = 10,
    *,
    dim: int = 2,
    directed: bool = False,
    position_scale: float = 2,
    popularity_scale: float = 0.5,
    seed: int = 0,
) -> tuple[Network, "Truth"]:
    """Draw a binary network of nodes 0 to n - 1 from `LatentSpace(dim, reciprocity=False)`, with its truth.

    Parameters
    ----------
    mean_degree
        The expected number of a node's ties, or of those that it sends. The intercept is set to give it.
    position_scale, popularity_scale
        The standard deviations of positions and of node effects. A wider map has more triangles and longer paths.
    """
    import numpyro.distributions as dist

    from bayesembed.models.base import Truth
    from bayesembed.models.networks.latent_space.model import LatentSpace

    require_count("n", n, least=2)
    require_count("seed", seed, least=0)
    require_between("mean_degree", mean_degree, n - 1)
    require_between("position_scale", position_scale)
    require_between("popularity_scale", popularity_scale, 5)
    if n > MOST_NODES or (n * mean_degree / (1 if directed else 2)) > MOST_TIES:
        raise DataError(
            f"At most {MOST_NODES:,} nodes and {MOST_TIES:,} ties can be drawn. Lower `n` or `mean_degree`."
        )

    # Priors this narrow fix their values. The first network is empty, and only its nodes' unknowns are kept.
    model = LatentSpace(
        dim,
        reciprocity=False,
        intercept=dist.Normal(_NO_TIES, 1e-9),
        position_scale=dist.LogNormal(math.log(position_scale), 1e-9),
        popularity_scale=dist.LogNormal(math.log(popularity_scale), 1e-9),
    )
    empty, unknowns = model.simulate(Network(nx.empty_graph(n), directed=directed), seed)
    problem, rng = model.bind(empty), np.random.default_rng([seed, 1])

    sources = np.arange(_SAMPLED_PAIRS) % n
    pairs = np.column_stack([sources, (sources + rng.integers(1, n, _SAMPLED_PAIRS)) % n])
    affinity = problem.affinity(unknowns.draw)(pairs)[0].astype(float) - _NO_TIES
    reach = np.abs(affinity).max() + 100
    intercept = optimize.brentq(
        lambda shift: expit(affinity + shift).mean() * (n - 1) - mean_degree, -reach, reach, xtol=1e-4
    )
    values = unknowns.values | {"intercept": np.array(intercept)}
    network = problem.replicate(Truth(problem, values).draw, rng)
    return network, Truth(problem.with_data(network), values)
