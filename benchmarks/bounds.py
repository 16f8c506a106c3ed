"""When does ranking by a bound, or by Thompson sampling, find more ties than ranking by the mean?

    python benchmarks/bounds.py DATA [network ...] [--splits 16] [--rounds 10]

DATA has a folder for each network, with an edge list `edges.csv` or `edges.csv.gz` somewhere inside. In each split a
random share of the pairs is known. A rule picks a quarter as many of the others as there are ties, in one shot, or
a tenth as many in each of several rounds, with a refit after each. Intervals are Student's 90%, over the splits.
"""

import argparse
import itertools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import bayesembed as be

RULES = ["mean", "lower", "upper", "thompson"]


def fit_to(network, pairs, known, seed):
    """One short chain, as there are thousands of fits."""
    ends = pairs[["source", "target"]]
    seen = be.Network(ends[known & pairs.tied], nodes=network.nodes, missing=ends[~known], directed=False)
    return be.LatentSpace().fit(seen, engine=be.Gibbs(warmup=100), chains=1, draws=100, seed=seed, progress=False)


def one_shot(network, pairs, share, split):
    known = pd.Series(np.random.default_rng(split).random(len(pairs)) < share)
    fit = fit_to(network, pairs, known, split)
    for rule in RULES:
        picks = fit.rank_rows(pairs[~known], k=network.n_ties // 4, by=rule, seed=split)
        found = pairs.tied[picks.index].sum()
        yield {"split": split, "rule": rule, "found": found, "shortfall": picks["mean"].sum() - found}


def in_rounds(network, pairs, rounds, split):
    """A fifth of the pairs can never be asked about, and test what the last fit has learned."""
    lot = pd.Series(np.random.default_rng(split).random(len(pairs)))
    start, test = lot < 0.1, lot > 0.8
    first = fit_to(network, pairs, start, split)
    for rule in RULES:
        known, fit = start.copy(), first
        for turn in range(rounds):
            seed = 1000 * split + turn
            known[fit.rank_rows(pairs[~known & ~test], k=network.n_ties // 10, by=rule, seed=seed).index] = True
            fit = fit_to(network, pairs, known, seed)
        learned = be.evaluate.ranking_metrics(pairs.tied[test], fit.predict(pairs[test]), k=[]).estimate
        found = pairs.tied[known & ~start].sum()
        yield {"split": split, "rule": rule, "found": found, "100 x test AP": 100 * learned["average precision"]}


def report(title, trials):
    """The mean rule's own figures, and the other rules' paired gains over it."""
    table = pd.DataFrame(itertools.chain.from_iterable(trials)).pivot(index="split", columns="rule")
    print(title)
    for measure in table.columns.unique(0):
        values = table[measure].astype(float)
        gains = values[RULES[1:]].sub(values["mean"], axis=0)
        reach = stats.t.ppf(0.95, len(gains) - 1) * gains.sem()
        others = [f"{rule} {gains[rule].mean():+.1f} ± {reach[rule]:.1f}" for rule in gains]
        print(f"  {measure}: mean {values['mean'].mean():.1f}", *others, sep=", ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("networks", nargs="*", default=["dolphins", "les-miserables"])
    parser.add_argument("--splits", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    for name in options.networks:
        edges = pd.read_csv(min((options.data / name).rglob("edges.csv*")))
        network = be.Network(edges.iloc[:, :2], weight=None, directed=False)
        graph = network.to_networkx()
        rows = [(*pair, graph.has_edge(*pair)) for pair in itertools.combinations(graph, 2)]
        pairs, splits = pd.DataFrame(rows, columns=["source", "target", "tied"]), range(options.splits)
        print(f"\n{name}: {network.n_nodes} nodes, {network.n_ties} ties")
        for share in (0.1, 0.5):
            report(f"One shot, {share:.0%} known", (one_shot(network, pairs, share, split) for split in splits))
        report(f"{options.rounds} rounds", (in_rounds(network, pairs, options.rounds, split) for split in splits))
