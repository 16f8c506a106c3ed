"""How often approximate fits fail their own check, what the check says of their coverage, and what it costs.

Usage: python benchmarks/self_checks.py CASE... [--seeds N]
"""

import argparse
import time
import warnings
from collections import Counter

import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from common import show
from counts import simulated

import bayesembed as be
from bayesembed.posterior.diagnostics import Monitor

PLAIN = be.SVI(correct=False)


def correlated(rho):
    numpyro.sample("x", dist.MultivariateNormal(jnp.zeros(2), jnp.array([[1, rho], [rho, 1]])))


def funnel():
    numpyro.sample("x", dist.Normal(0, jnp.exp(numpyro.sample("v", dist.Normal(0, 3)) / 2)).expand([9]))


def pendulum(gravity=5):
    def swing(x, gravity):
        return [x[0] + 0.1 * x[1], 0.95 * x[1] - 0.1 * gravity * jnp.sin(x[0])]

    return be.StateSpace([1, 0], 0.05, swing, [0.002, 0.02], height, 0.02, parameters={"gravity": gravity})


def height(x):
    return jnp.sin(x[0])


def growth(noise=10):
    def grow(x, time):
        return x / 2 + 25 * x / (1 + x**2) + 8 * jnp.cos(1.2 * time)

    return be.StateSpace(0, 5, grow, noise, lambda x: x**2 / 20, 1)


def series(model, seed, fitted=None, engine="auto"):
    return fitted or model, model.simulate(np.zeros(60), seed)[0], engine


def network(nodes, seed, engine="svi"):
    model = be.LatentSpace(intercept=dist.Normal(-np.log(nodes / 100), 0.1), position_scale=dist.LogNormal(0.7, 0.1))
    return model, model.simulate(nx.path_graph(nodes), seed)[0], engine


def topics(seed):
    """Large counts from mixtures of five topics, which no plane holds."""
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(5, 0.5), 20) @ rng.dirichlet(np.full(40, 0.3), 5)
    counts = rng.multinomial(3000, shares, (8, 20))
    table = pd.DataFrame(np.argwhere(counts), columns=["time", "entity", "feature"]).assign(count=counts[counts > 0])
    return be.DCODE(), table, "kalman"


KARATE = be.Network(nx.karate_club_graph(), weight=None)
CASES = {
    "normal": lambda seed: (be.Program(correlated), {"rho": 0.9}, "svi"),
    "normal-plain": lambda seed: (be.Program(correlated), {"rho": 0.9}, PLAIN),
    "independent-plain": lambda seed: (be.Program(correlated), {"rho": 0.0}, PLAIN),
    "funnel": lambda seed: (be.Program(funnel), {}, "svi"),
    "funnel-plain": lambda seed: (be.Program(funnel), {}, PLAIN),
    "karate": lambda seed: (be.LatentSpace(), KARATE, "svi"),
    "karate-plain": lambda seed: (be.LatentSpace(), KARATE, PLAIN),
    "network-700": lambda seed: network(700, seed),
    "network-700-plain": lambda seed: network(700, seed, PLAIN),
    "network-3100": lambda seed: network(3100, seed),
    "counts-small": lambda seed: (be.DCODE(), simulated(10, 20, 6, 50, seed)[0], "kalman"),
    "counts-large": lambda seed: (be.DCODE(), simulated(20, 40, 8, 3000, seed)[0], "kalman"),
    "counts-topics": topics,
    "pendulum": lambda seed: series(pendulum(), seed),
    "growth": lambda seed: series(growth(), seed),
    "pendulum-nuts": lambda seed: series(pendulum(), seed, pendulum(dist.LogNormal(1.5, 0.3))),
    "growth-nuts": lambda seed: series(growth(), seed, growth(dist.LogNormal(2.3, 0.5)), be.NUTS(200, max_draws=300)),
}


def measure(case, seeds):
    audited, spent, found, total = Monitor.audited, [], [], 0

    def timed(*arguments):
        began = time.process_time()
        diagnostics = audited(*arguments)
        spent.append(time.process_time() - began)
        return diagnostics

    Monitor.audited = timed
    for seed in range(seeds):
        model, data, engine = CASES[case](seed)
        began = time.process_time()
        found.append(model.fit(data, engine=engine, seed=seed, threads=1, progress=False).diagnostics.accuracy)
        total += time.process_time() - began
    Monitor.audited = audited
    verdicts = Counter(each.verdict for each in found)
    row = {"case": case} | {name: verdicts[name] for name in ("passed", "inconclusive", "failed", "skipped")}
    coverage = pd.Series([each.coverage for each in found], dtype=float).median()
    return row | {"coverage": coverage, "fit s": (total - sum(spent)) / seeds, "check s": np.mean(spent)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    for case in options.cases:
        show([measure(case, options.seeds)])
