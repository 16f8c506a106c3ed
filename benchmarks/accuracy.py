"""Link prediction with `dim=8`: the AUC on a tenth of the ties and as many non-ties, all hidden from the fit.

    python benchmarks/accuracy.py DATA [network ...]

DATA has a folder for each network, with an edge list `edges.csv` or `edges.csv.gz` somewhere inside. Beside it,
protocols.py defines the split and the baselines: `split_links(edges, seed)` returns an object with `n`, `train` and
`test`, and `link_baselines(split)` returns AUCs by name.
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

import common
import pandas as pd
from common import show

import bayesembed as be


def trial(protocols, edges, seed):
    split = protocols.split_links(edges, seed)
    began = time.perf_counter()
    network = be.Network(split.train, nodes=range(split.n), missing=split.test[["source", "target"]], directed=False)
    fit = be.LatentSpace(dim=8).fit(network, progress=False)
    auc = be.evaluate.ranking_metrics(split.test.linked, fit.predict(split.test)).estimate["AUC"]
    cost = {"s": time.perf_counter() - began, "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}
    return {"engine": fit.engine.name, "ok": fit.diagnostics.ok, "AUC": auc} | cost | protocols.link_baselines(split)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("networks", nargs="*", default=["football", "polblogs", "cora", "facebook-pages"])
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    for name in options.networks:
        table = pd.read_csv(min((options.data / name).rglob("edges.csv*")))
        trials = pd.DataFrame(trial(common.protocols(options.data), table, seed) for seed in range(options.seeds))
        print(f"\n{name}")
        show(trials)
        show([trials.drop(columns="engine").mean()])
