"""Calibration of a user's programs with default settings, and the cost of a sweep over discrete sites."""

import argparse
import time
import warnings

import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

import bayesembed as be


def league(home, away, won):
    spread = sample("spread", dist.LogNormal(0, 0.3))
    with plate("team", 8):
        skill = sample("skill", dist.Normal(0, spread))
    sample("won", dist.Bernoulli(logits=skill[home] - skill[away]), obs=won)


def mixture(y):
    weight = sample("weight", dist.Dirichlet(np.full(2, 3.0)))
    with plate("component", 2):
        mean = sample("mean", dist.Normal(0, 3))
    with plate("row", len(y)):
        sample("y", dist.Normal(mean[sample("label", dist.Categorical(weight))], 1), obs=y)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=40)
    n = parser.parse_args().data_sets

    home, away = np.nonzero(1 - np.eye(8))
    ranked = be.Program(league, symmetries=[be.Translation("skill")])
    mixed = be.Program(mixture, symmetries=[be.Relabelling("mean", "weight", labels="label")])
    for model, like in (ranked, {"home": home, "away": away, "won": 0 * home}), (mixed, {"y": np.zeros(15)}):
        began = time.process_time()
        print(be.calibrate(model, like, n=n, progress=False), f"{time.process_time() - began:.0f} s", flush=True)

    warnings.simplefilter("ignore", be.ConvergenceWarning)
    for rows in (100, 1000):
        data, seconds = be.Program(mixture).simulate({"y": np.zeros(rows)})[0], []
        for draws in (4, 4, 104):  # the first compiles
            began = time.process_time()
            be.Program(mixture).fit(data, engine=be.Gibbs(warmup=50), chains=1, draws=draws, progress=False)
            seconds.append(time.process_time() - began)
        print(f"{rows} rows: {(seconds[2] - seconds[1]) * 10:.1f} ms a step", flush=True)


if __name__ == "__main__":
    main()
