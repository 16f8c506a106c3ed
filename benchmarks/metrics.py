"""How often the 90% intervals of `be.evaluate` hold the truth, on simulated predictions.

    python benchmarks/metrics.py [--trials 400]

The truth of a ranking metric is its mean over all the trials. That of a calibration score comes from the true
probabilities of a large sample.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit, xlogy

import bayesembed as be


def draw(rng, lists, length, level, shared):
    """Outcomes, their true log odds, two noisy scores, and each row's list. Lists differ by `shared` in two ways."""
    query = np.arange(lists).repeat(length)
    signal = rng.normal(0, 1.5, len(query))
    offset, blur = rng.normal(0, shared, (2, lists))[:, query]
    odds = level + signal + offset
    score, baseline = (signal + np.exp(blur) * rng.normal(0, noise, len(query)) for noise in (0.7, 1.2))
    return rng.random(len(query)) < expit(odds), odds, score, baseline, query


def covered(tables, truth):
    return pd.concat([(each.lower <= truth) & (truth <= each.upper) for each in tables], axis=1).mean(axis=1)


def ranking(trials, argument, *design):
    rng, single, paired = np.random.default_rng(0), [], []
    for trial in range(trials):
        outcome, _, score, baseline, query = draw(rng, *design)
        options = {"seed": trial} | ({argument: query} if argument else {})
        single.append(be.evaluate.ranking_metrics(outcome, score, **options))
        paired.append(be.evaluate.ranking_difference(outcome, score, baseline, **options))
    return {
        name: covered(tables, sum(each.estimate for each in tables) / trials).where(tables[0].lower.notna())
        for name, tables in (("metric", single), ("difference", paired))
    }


def calibration(trials, slope, lists, length, level, shared):
    """The stated log odds are `slope` times the true ones, less each list's offset."""
    rng, edges = np.random.default_rng(0), np.r_[0, expit(level + np.arange(-1, 5)), 1]

    def sample(lists):
        query = np.arange(lists).repeat(length)
        signal = rng.normal(0, 1.5, len(query))
        return expit(level + slope * signal), expit(level + signal + rng.normal(0, shared, lists)[query]), query

    stated, true, _ = sample(4_000_000 // length)
    bins = pd.DataFrame({"true": true, "gap": true - stated}).groupby(np.searchsorted(edges[1:-1], stated))
    brier = np.mean(true * (1 - stated) ** 2 + (1 - true) * stated**2)
    truth = {
        "Brier score": brier,
        "Brier skill": 1 - brier / (true.mean() * (1 - true.mean())),
        "log loss": -np.mean(xlogy(true, stated) + xlogy(1 - true, 1 - stated)),
        "calibration error": bins.gap.sum().abs().sum() / len(true),
        "observed / predicted": true.mean() / stated.mean(),
    }
    summaries, by_bin, shares = [], [], bins.true.mean()
    for trial in range(trials):
        stated, true, query = sample(lists)
        outcome, groups = rng.random(len(true)) < true, query if shared else None
        curve = be.evaluate.calibration_curve(outcome, stated, bins=edges, groups=groups, seed=trial)
        share = shares[np.searchsorted(edges[1:-1], curve.table.predicted)].to_numpy()
        by_bin.append(((curve.table.lower <= share) & (share <= curve.table.upper))[curve.table.lower.notna()])
        summaries.append(curve.summary)
    return pd.concat([pd.Series({"bins": pd.concat(by_bin).mean()}), covered(summaries, pd.Series(truth))])


RANKINGS = {
    "20 queries": ("query", 20, 50, -4, 0.5),
    "200 queries": ("query", 200, 50, -4, 0.5),
    "pooled, 200 rows": (None, 200, 1, 0, 0),
    "pooled, 30 positives": (None, 4000, 1, -6, 0),
    "pooled, 20 groups": ("groups", 20, 50, -3, 0.5),
}
CURVES = {
    "calibrated, 500 rows": (1, 500, 1, -1.5, 0),
    "calibrated, 30 positives": (1, 4000, 1, -6, 0),
    "overconfident, 150 positives": (1.5, 20_000, 1, -6, 0),
    "overconfident, 30 groups": (1.5, 30, 100, -3, 0.7),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    found = {(name, kind): x for name, design in RANKINGS.items() for kind, x in ranking(trials, *design).items()}
    print(pd.DataFrame(found).T.round(2).to_string(), flush=True)
    print(pd.DataFrame({name: calibration(trials, *design) for name, design in CURVES.items()}).T.round(2).to_string())
