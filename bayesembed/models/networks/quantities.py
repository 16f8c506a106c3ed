"""What calibration ranks for any model of a network."""

from typing import Any

import pandas as pd

from bayesembed.data.network import Network
from bayesembed.inference.engine import Arrays
from bayesembed.models.networks.families import Binary
from bayesembed.models.networks.queries import random_pairs
from bayesembed.models.quantities import PROBES, identified, probing, scored


def network_quantities(problem: Any, draws: Arrays, network: Network) -> Arrays:
    """The weights' own unknowns are in units that each network sets anew, so expected weights stand for them."""
    sources, targets = random_pairs(network, 2 * PROBES, probing()).T
    table = pd.DataFrame({"source": network.nodes[sources], "target": network.nodes[targets]})
    found = scored(problem, draws, table)
    if not isinstance(problem.family, Binary):
        found |= scored(problem, draws, table, "weight")
    own = identified(problem, draws)
    return found | {site: x for site, x in own.items() if "weight" not in site and site != "strength_scale"}
