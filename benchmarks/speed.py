"""Effective draws of tie probabilities per second: default fits against plain NumPyro NUTS, on the same two threads.

python benchmarks/speed.py [nodes ...]
"""

import argparse
import warnings
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import plain_numpyro
from common import convergence, has_converged, random_pairs, show, simulated, timed_fit

import bayesembed as be

GRAPHS = {34: nx.karate_club_graph, 77: nx.les_miserables_graph}


def compare(n, seed, pool):
    network = be.Network(GRAPHS[n](), weight=None) if n in GRAPHS else simulated(n, seed)[0]
    sources, targets, table = random_pairs(network, 500)
    fit, our_seconds = timed_fit(be.LatentSpace(), network, seed=seed, threads=2)
    draws, plain_seconds = plain_numpyro.sample(network.adjacency().toarray(), pool, seed=seed)
    runs = {
        fit.engine.name: (fit.score_draws(table), our_seconds),
        "plain": (plain_numpyro.tie_probabilities(draws, sources, targets), plain_seconds),
    }
    rows = []
    for sampler, (scores, seconds) in runs.items():
        rhat, ess = convergence(scores)
        rates = {"median ESS/s": np.median(ess) / seconds, "worst ESS/s": ess.min() / seconds}
        verdict = {"max R-hat": rhat.max(), "converged": has_converged(rhat, ess)}
        rows.append(
            {"nodes": n, "ties": network.n_ties, "seed": seed, "sampler": sampler, "s": seconds} | rates | verdict
        )
    return [
        row | {f"{k} ratio": row[f"{k} ESS/s"] / rows[1][f"{k} ESS/s"] for k in ("median", "worst")} for row in rows
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "nodes", nargs="*", type=int, default=[34, 77, 500], help="other sizes than 34 and 77 are simulated"
    )
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    with ThreadPoolExecutor(2) as threads:
        for size in arguments.nodes:
            show([row for seed in range(arguments.seeds) for row in compare(size, seed, threads)])
