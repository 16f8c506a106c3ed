"""Densities of tables: accuracy on held-out rows, size, and coverage.

    python benchmarks/densities.py accuracy DATA [table ...] [--seeds 3]
    python benchmarks/densities.py scale [--rows 100000]
    python benchmarks/densities.py calibration --rows 300 --seeds 20

DATA holds the UCI tables named in races/densities.py. protocols.py, beside it, defines the split and the baselines:
`split_table(table, seed)` returns training and test rows, and `density_baselines(train, test)` returns mean negative
log densities by name.
"""

import argparse
import resource
import sys
import warnings
from pathlib import Path

import common
import numpy as np
import pandas as pd
from common import cpu_timed, show
from races.densities import TABLES, read
from scipy.special import logsumexp
from scipy.stats import norm

import bayesembed as be

MODELS = {"LowRankKernel": be.LowRankKernel, "LatentTree": be.LatentTree}


def held_out(model, train, test):
    fit = model.fit(train, progress=False)
    return fit, -fit.log_predictive(test).mean()


def accuracy(protocols, train, test):
    row = {}
    for name, model in MODELS.items():
        (fit, row[name]), row[f"{name} s"] = cpu_timed(held_out, model(), train, test)
        if model is be.LowRankKernel:
            row |= {"rank": fit.chosen["rank"], "floor rate": fit.floor_rate(test)}
            row["floor alone"] = held_out(model(**fit.chosen | {"floor": 1 - 1e-9}), train, test)[1]
        else:
            row["R-hat"] = fit.diagnostics.rhat_max
    return row | protocols.density_baselines(train, test)


def scale(n_rows, n_columns=10, n_test=2000):
    """Rows from a mixture of eight Gaussians, whose true density is known."""
    rng = np.random.default_rng(0)
    means, sds = rng.normal(0, 1.5, (8, n_columns)), rng.uniform(0.4, 1.2, (8, n_columns))
    kinds = rng.integers(8, size=n_rows + n_test)
    test, train = np.split(rng.normal(means[kinds], sds[kinds]), [n_test])
    truth = np.log(8) - logsumexp(norm.logpdf(test[:, None], means, sds).sum(axis=2), axis=1).mean()
    for name, model in MODELS.items():
        (_, loss), seconds = cpu_timed(held_out, model(), train, test)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        yield {"model": name, "loss": loss, "true density": truth, "s": seconds, "peak GB": peak}


def calibration(n_rows, seed):
    """LatentTree on a table from its prior. The fit has to learn the tree and the units afresh."""
    rng, model = np.random.default_rng(seed), be.LatentTree()
    like = rng.normal(size=(n_rows, 6)) @ (np.eye(6) + np.triu(rng.random((6, 6)) < 0.25, 1))
    like[:, 5] = like[:, 5] > 0
    whole, truth = model.simulate(like, seed)
    gaps = (rng.random(like.shape) < 0.1) & (np.arange(6) < 5)
    fit, seconds = cpu_timed(lambda: model.fit(whole.table.mask(gaps), seed=seed, progress=False))
    rows, imputed = fit.data.table[:300].dropna(how="all"), fit.impute()
    predicted, true = fit.predict(rows), truth.score(rows)
    return {
        "densities covered": np.mean((predicted.lower <= true) & (true <= predicted.upper)),
        "cells covered": ((imputed["lower"] <= whole.table) & (whole.table <= imputed["upper"]))
        .to_numpy()[gaps]
        .mean(),
        "converged": fit.diagnostics.ok,
        "s": seconds,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["accuracy", "scale", "calibration"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--rows", type=int, default=100_000)
    options = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    if options.task == "calibration":
        trials = pd.DataFrame([calibration(options.rows, seed) for seed in range(options.seeds)]).astype(float)
        show(trials.agg(["mean", "sem", "min"]).reset_index())
        sys.exit()
    if options.task == "scale":
        show(scale(options.rows))
        sys.exit()
    if options.data is None:
        parser.error(f"{options.task} needs DATA")
    protocols = common.protocols(options.data)
    for name in options.tables:
        table = read(options.data, name)
        splits = (protocols.split_table(table, seed) for seed in range(options.seeds))
        show({"table": name, "seed": seed} | accuracy(protocols, *split) for seed, split in enumerate(splits))
