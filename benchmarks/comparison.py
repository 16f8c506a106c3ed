"""Cross-validation of networks: its cost at 1,000 nodes, and whether the true family wins.

python benchmarks/comparison.py memory|families
"""

import sys
import tracemalloc
import warnings

import networkx as nx
from common import cpu_timed

import bayesembed as be

QUIET = {"progress": False, "threads": 1}
MODELS = {"space": be.LatentSpace(), "blocks": be.BlockModel()}


def memory():
    """By refits of approximate draws, and by importance sampling."""
    network = be.Network(nx.random_geometric_graph(1000, 0.06, seed=0))
    for model, engine in ((be.LatentSpace(), "auto"), (be.BlockModel(4), be.Gibbs(warmup=50))):
        fit, fitting = cpu_timed(model.fit, network, engine=engine, draws=500, **QUIET)
        tracemalloc.start()
        result, seconds = cpu_timed(fit.loo, 2, **QUIET)
        print(f"{result}\nFit {fitting:.0f} s, loo {seconds:.0f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB.")
        tracemalloc.stop()


def families():
    like = nx.gnm_random_graph(40, 150, seed=0)
    for truth, source in {"space": be.LatentSpace(), "blocks": be.BlockModel(4)}.items():
        for seed in range(4):
            network = source.simulate(like, seed)[0]
            fits = {name: model.fit(network, chains=2, draws=400, **QUIET) for name, model in MODELS.items()}
            table = be.compare(fits, folds=4, **QUIET)
            gap, error = table[["difference", "difference_se"]].iloc[1]
            print(f"From {truth}, with {network.n_ties} ties: {table.index[0]} wins by {-gap:.1f} (SE {error:.1f}).")


if __name__ == "__main__":
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    {"memory": memory, "families": families}[sys.argv[1]]()
