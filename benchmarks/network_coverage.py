"""How often the default fit's 90% intervals hold the truth, on networks simulated from the model's prior.

python benchmarks/network_coverage.py [nodes ...] [--weights count] [--directed] [--engine svi] [--model blocks]
"""

import argparse
import time
import warnings

import networkx as nx
import numpy as np
import pandas as pd
from common import random_pairs, show
from scipy.stats import rankdata

import bayesembed as be

WEIGHTS = {"binary": [1, 1, 1], "count": [1, 2, 5], "positive": [0.5, 1.5, 4], "real": [-1, 0.5, 2]}
MODELS = {
    "latent": be.LatentSpace,
    "blocks": lambda dim: be.BlockModel(),
    "four blocks": lambda dim: be.BlockModel(4),
    "mixed": lambda dim: be.BlockModel(3, mixed=True),
}


def template(n, weights, directed):
    """A network that only lends its size, direction and kind of weights to simulations."""
    graph = nx.empty_graph(n, nx.DiGraph if directed else nx.Graph)
    graph.add_weighted_edges_from((0, target, weight) for target, weight in enumerate(WEIGHTS[weights], 1))
    return be.Network(graph)


def trial(model, like, seed, engine):
    network, truth = model.simulate(like, seed=seed)
    began = time.perf_counter()
    fit = model.fit(network, engine=engine, seed=seed, progress=False)
    seconds = time.perf_counter() - began

    table = random_pairs(network, 2000)[2]
    predicted, true = fit.predict(table), truth.score(table)
    rank_hits = []
    for source in range(10):
        others = pd.DataFrame({"source": source, "target": network.nodes.delete(source)})
        ranked = fit.rank_rows(others, k=len(others)).sort_index()
        rank = rankdata(-truth.score(others))
        rank_hits.append((ranked.rank_lower <= rank) & (rank <= ranked.rank_upper))
    return {
        "engine": fit.engine.name,
        "mean degree": 2 * network.n_ties / network.n_nodes,
        "scores": ((predicted.lower <= true) & (true <= predicted.upper)).mean(),
        "ranks": np.mean(rank_hits),
        "width": (predicted.upper - predicted.lower).mean(),
        "ok": fit.diagnostics.ok,
        "s": seconds,
    }


def prior_width(model):
    pair = pd.DataFrame({"source": [0], "target": [1]})
    scores = [model.simulate(nx.empty_graph(2), seed=seed)[1].score(pair)[0] for seed in range(200)]
    return np.ptp(np.quantile(scores, [0.05, 0.95]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", nargs="*", type=int, default=[30, 100, 300, 1000, 2000])
    parser.add_argument("--networks", type=int, default=10, help="at each size")
    parser.add_argument("--weights", choices=WEIGHTS, default="binary")
    parser.add_argument("--directed", action="store_true")
    parser.add_argument("--model", choices=MODELS, default="latent")
    parser.add_argument("--dim", type=int, default=2)
    parser.add_argument("--engine", default="auto")
    options = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    chosen = MODELS[options.model](options.dim)
    print(f"The prior's 90% interval for a tie's probability is {prior_width(chosen):.3f} wide.")
    for size in options.nodes:
        like = template(size, options.weights, options.directed)
        trials = pd.DataFrame(trial(chosen, like, size + seed, options.engine) for seed in range(options.networks))
        print(f"\n{size} nodes")
        show(trials)
        show([trials.drop(columns="engine").mean()])
