"""A large simulated network from end to end: the time of each verb, peak memory, and the coverage of 90% intervals.

python benchmarks/scale.py NODES [--degree 20] [--position-scale 2] [--seed 0]
"""

import argparse
import resource
import time
import warnings

import numpy as np
import pandas as pd
from common import show

import bayesembed as be

PAIRS = 5000


def coverage(fit, truth, pairs):
    table = pd.DataFrame(pairs[pairs[:, 0] != pairs[:, 1]], columns=["source", "target"])
    predicted, true = fit.predict(table), truth.score(table)
    return ((predicted.lower <= true) & (true <= predicted.upper)).mean()


def main(options):
    seconds, rng = {}, np.random.default_rng(options.seed)

    def timed(name, call):
        began = time.perf_counter()
        result = call()
        seconds[name] = time.perf_counter() - began
        return result

    small = be.LatentSpace().fit(be.datasets.latent_space(1100)[0], engine=be.SVI(20, max_draws=8), progress=False)
    small.check(n=2), small.rank(source=0), small.missing_ties()  # compiles the kernels

    settings = {"position_scale": options.position_scale, "seed": options.seed}
    network, truth = timed("simulate", lambda: be.datasets.latent_space(options.nodes, options.degree, **settings))
    fit = timed("fit", lambda: be.LatentSpace().fit(network, progress=False))
    timed("rank", lambda: fit.rank(source=1))
    timed("rank again", lambda: fit.rank(source=2))
    if not options.fit_only:
        timed("check", fit.check)
        timed("missing_ties", fit.missing_ties)
        timed("surprising_ties", fit.surprising_ties)
        timed("rank_nodes", lambda: fit.rank_nodes("popularity"))
    print(fit)
    show([seconds])
    found = {
        "random pairs": coverage(fit, truth, rng.integers(options.nodes, size=(PAIRS, 2))),
        "ties": coverage(fit, truth, rng.permutation(network.pairs)[:PAIRS]),
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }
    show([found])
    show(fit.summary().assign(truth=lambda table: [float(truth.values[site]) for site in table.index]).reset_index())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nodes", type=int)
    parser.add_argument("--degree", type=float, default=20)
    parser.add_argument("--position-scale", type=float, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fit-only", action="store_true", help="leave out the checks and the whole-network rankings")
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    main(parser.parse_args())
