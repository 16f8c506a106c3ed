"""How well and how fast BlockModel and DER find communities.

    python benchmarks/communities.py JOB [--data DATA] [--seeds N]

DATA has the folders football, polblogs and cora, each with `edges.csv.gz` and `nodes.csv.gz`, and email-eu-core with
its original files in `raw`. To compare with graph-tool, set GRAPH_TOOL_PYTHON to an interpreter that has it.
"""

import argparse
import os
import resource
import time
import warnings
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from common import show
from races.blocks import graph_tool, labelled
from scipy.optimize import linear_sum_assignment

import bayesembed as be
from bayesembed.evaluate import enmi, nmi


def ours(model, network, seed, **settings):
    began = time.perf_counter()
    return model.fit(network, seed=seed, progress=False, **settings).communities(), time.perf_counter() - began


def real():
    """Default fits of networks with known groups. Medians over the seeds."""
    for name, count in {"football": None, "email-eu-core": None, "cora": None, "polblogs": 2}.items():
        network, truth = labelled(options.data / name)
        models = [be.BlockModel(count), *([be.DER(count)] if count else [])]
        runs = {type(model).__name__: [ours(model, network, seed) for seed in range(options.seeds)] for model in models}
        if "GRAPH_TOOL_PYTHON" in os.environ:
            turns = graph_tool("search", network, options.seeds, count=count or 0)
            runs["graph-tool"] = [(blocks.to_frame("community"), seconds) for blocks, seconds in turns]
        for method, results in runs.items():
            scores = [(nmi(found, truth), found.community.nunique(), seconds) for found, seconds in results]
            medians = dict(zip(("NMI", "groups", "s"), np.median(scores, 0), strict=True))
            show([{"network": name, "method": method} | medians])


def scale():
    """Default fits of LFR graphs with a hundred thousand and a million ties."""
    for n in (10_000, 100_000):
        network, truth = be.datasets.lfr(n, 0.3, sizes=(200, 1000))
        for engine in ("point", "auto"):
            found, seconds = ours(be.BlockModel(), network, 0, engine=engine)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            show([{"ties": network.n_ties, "engine": engine, "NMI": nmi(found, truth), "s": seconds, "peak GB": peak}])


def threshold():
    """Equal planted blocks of mean degree 8. Below a signal of 1, no efficient method can find them."""
    rows, n = [], 2000
    for count, signal in ((2, 0.8), (2, 1.3), (2, 1.6), (2, 2.5), (4, 1.5)):
        contrast, truth = np.sqrt(signal / 8), np.arange(n) * count // n
        rates = 8 / n * (1 - contrast + count * contrast * np.eye(count))
        for seed in range(options.seeds):
            found, _ = ours(
                be.BlockModel(), nx.stochastic_block_model([n // count] * count, rates.tolist(), seed=seed), seed
            )
            confusion = pd.crosstab(found.community.to_numpy(), truth).to_numpy()
            right = confusion[linear_sum_assignment(-confusion)].sum() / n
            rows.append(
                {
                    "blocks": count,
                    "signal": signal,
                    "found": len(confusion),
                    "right": right,
                    "claimed": found.probability.mean(),
                }
            )
    show(rows)


def lfr():
    """DER, given the true number of communities."""
    for n, sizes, mixing in product(options.nodes, ((10, 50), (20, 100)), (0.5, 0.6)):
        graphs = [be.datasets.lfr(n, mixing, sizes=sizes, seed=seed) for seed in range(options.seeds)]
        results = [(*ours(be.DER(truth.nunique()), network, 0), truth) for network, truth in graphs]
        score, seconds = np.mean([(enmi(found, truth), seconds) for found, seconds, truth in results], axis=0)
        show([{"nodes": n, "sizes": sizes, "mixing": mixing, "ENMI": score, "s": seconds}])


def overlap():
    """DER with walks of two steps, where half the nodes are in four communities."""
    shape = {"mean_degree": 60, "max_degree": 100, "sizes": (200, 500), "overlapping": 5000, "memberships": 4}
    for mixing in (0, 0.2, 0.4):
        scores = []
        for seed in range(options.seeds):
            network, truth = be.datasets.lfr(10_000, mixing, seed=seed, **shape)
            fit = be.DER(truth.explode().nunique(), walk=2).fit(network, progress=False)
            scores.append(enmi(fit.communities(overlap=True), truth))
        show([{"mixing": mixing, "ENMI": np.mean(scores)}])


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (real, scale, threshold, lfr, overlap)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--nodes", type=int, nargs="*", default=[1000, 5000], help="of LFR graphs")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    ours(be.BlockModel(), nx.karate_club_graph(), 0, engine="point")  # compiles
    print(jobs[options.job].__doc__)
    jobs[options.job]()
