"""Whether default fits of small real networks converge, judged by ArviZ on every pair, and how long they take.

python benchmarks/convergence.py [EDGES.csv ...]
"""

import argparse
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from common import convergence, has_converged, random_pairs, show, timed_fit

import bayesembed as be


def trial(network, seed):
    fit, seconds = timed_fit(be.LatentSpace(), network, seed=seed)
    rhat, ess = convergence(fit.score_draws(random_pairs(network, 10 * network.n_observed)[2]))
    verdicts = {"ok": fit.diagnostics.ok, "every pair": has_converged(rhat, ess)}
    return verdicts | {"max R-hat": rhat.max(), "1% ESS": np.quantile(ess, 0.01), "s": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges", nargs="*", type=Path, help="edge lists to fit beside karate and Les Misérables")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    networks = {
        f"{name}, {'weighted' if weight else 'binary'}": be.Network(graph, weight=weight)
        for name, graph in {"karate": nx.karate_club_graph(), "Les Misérables": nx.les_miserables_graph()}.items()
        for weight in ("weight", None)
    } | {path.parent.name: be.Network(pd.read_csv(path)) for path in options.edges}
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    show([{"network": name} | trial(each, seed) for name, each in networks.items() for seed in range(options.seeds)])
