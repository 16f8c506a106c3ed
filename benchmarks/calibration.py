"""Simulation-based calibration of every generative model, on every engine that gives intervals.

python benchmarks/calibration.py [case ...] [--engine auto] [--n 100] [--cache FOLDER] [--write docs/calibration.md]
"""

import argparse
import pickle
import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from network_coverage import template as network

import bayesembed as be


def texts(count, words, length):
    return np.char.add("w", np.random.default_rng(0).integers(words, size=(count, length)).astype(str)).tolist()


def mail(count, people):
    senders = np.arange(count) % people
    table = pd.DataFrame({"sender": senders, "recipients": None, "text": texts(count, 20, 6)})
    return be.Messages(table, people=range(people))


def counts(entities, features, steps, total):
    rows = [(entity, 0, step, total) for entity in range(entities) for step in range(steps)]
    rows += [(0, feature, 0, 0) for feature in range(features)]
    return pd.DataFrame(rows, columns=["entity", "feature", "time", "count"])


def columns(rows):
    return np.random.default_rng(0).normal(size=(rows, 3)) @ np.triu(np.ones((3, 3)))


def translations(count, words):
    """Texts of six words, four tenths of which are translated at random."""
    rng, chances = np.random.default_rng(0), 1 / np.arange(5, words + 5)
    source, stray = rng.choice(words, (2, count, 6), p=chances / chances.sum())
    sides = {"source": source, "target": np.where(rng.random(source.shape) < 0.4, stray, source)}
    return pd.DataFrame({side: [" ".join(f"{side[0]}{w}" for w in row) for row in x] for side, x in sides.items()})


def autoregression(persistence, noise, error):
    return be.StateSpace(0, 1, persistence, noise, 1, error)


def pendulum(gravity):
    def swing(x, gravity):
        return [x[0] + 0.1 * x[1], 0.95 * x[1] - 0.1 * gravity * jnp.sin(x[0])]

    def height(x):
        return jnp.sin(x[0])

    return be.StateSpace([1, 0], 0.05, swing, [0.002, 0.02], height, 0.02, parameters={"gravity": gravity})


def regression(x, y):
    slope = numpyro.sample("slope", dist.Normal().expand([x.shape[1]]).to_event(1))
    noise = numpyro.sample("noise", dist.LogNormal(0, 0.5))
    with numpyro.plate("row", len(x)):
        numpyro.sample("y", dist.Normal(x @ slope, noise), obs=y)


UNKNOWN = dist.Uniform(0, 1), dist.LogNormal(0, 0.7), dist.LogNormal(-1, 0.7)
# By name: what the table calls it, the model, and the data that it imitates
CASES = {
    "latent": ("`LatentSpace()`, 30 nodes", be.LatentSpace(), network(30, "binary", False)),
    "directed": ("`LatentSpace()`, directed", be.LatentSpace(), network(30, "binary", True)),
    "weighted": ("`LatentSpace()`, directed counts", be.LatentSpace(), network(30, "count", True)),
    "blocks": ("`BlockModel()`, 30 nodes", be.BlockModel(), network(30, "binary", False)),
    "mixed": ("`BlockModel(2, mixed=True)`, 20 nodes", be.BlockModel(2, mixed=True), network(20, "binary", False)),
    "lda": ("`LDA(3)`, 20 texts of 10 words", be.LDA(3), texts(20, 20, 10)),
    "tpme": ("`TPME(2)`, 30 messages among 5", be.TPME(2), mail(30, 5)),
    "dcode": ("`DCODE()`, 6 entities, 10 features, 4 steps", be.DCODE(), counts(6, 10, 4, 50)),
    "dcode-larger": ("`DCODE()`, 10 entities, 20 features, 6 steps", be.DCODE(), counts(10, 20, 6, 50)),
    "dcode-counts": ("`DCODE()`, 20, 40 and 8, with large counts", be.DCODE(), counts(20, 40, 8, 3000)),
    "dcode-largest": ("`DCODE()`, 100, 300 and 10", be.DCODE(), counts(100, 300, 10, 40)),
    "linear": ("`StateSpace`, linear, 30 steps", autoregression(0.8, 1, 0.5), np.zeros(30)),
    "linear-unknown": ("`StateSpace`, linear, 3 unknowns", autoregression(*UNKNOWN), np.zeros(30)),
    "pendulum": ("`StateSpace`, pendulum, 30 steps", pendulum(5), np.zeros(30)),
    "pendulum-unknown": ("`StateSpace`, pendulum, unknown gravity", pendulum(dist.LogNormal(1.5, 0.3)), np.zeros(30)),
    "tree": ("`LatentTree()`, 40 rows of 3", be.LatentTree(), columns(40)),
    "cross": ("`CrossDomain()`, 200 pairs", be.CrossDomain(), translations(200, 40)),
    "gaussian": ("`CrossDomain(2)`, Gaussian, 30 pairs", be.CrossDomain(2, kernel="gaussian"), translations(30, 8)),
    "program": ("`Program`, regression of 30 rows", be.Program(regression), {"x": columns(30), "y": np.zeros(30)}),
}
# The published rows: by case and engine, the number of data sets
DATA_SETS = {
    "latent": {"auto": 60, "nuts": 16, "svi": 20, "bootstrap": 10},
    "directed": {"auto": 20},
    "weighted": {"auto": 20},
    "blocks": {"auto": 20, "svi": 10, "bootstrap": 10},
    "mixed": {"auto": 16, "svi": 6, "bootstrap": 3},
    "lda": {"auto": 24, "nuts": 6, "svi": 8, "bootstrap": 6},
    "tpme": {"auto": 16, "nuts": 2, "svi": 3, "bootstrap": 2},
    "dcode": {"auto": 30, "nuts": 3, "svi": 3, "bootstrap": 4},
    "dcode-larger": {"auto": 24},
    "dcode-counts": {"auto": 24},
    "dcode-largest": {"auto": 12},
    "linear": {"auto": 100},
    "linear-unknown": {"auto": 30, "svi": 10, "bootstrap": 10},
    "pendulum": {"auto": 30},
    "pendulum-unknown": {"auto": 30, "svi": 10, "bootstrap": 8},
    "tree": {"auto": 30, "nuts": 3, "svi": 3},
    "cross": {"auto": 24, "svi": 10, "bootstrap": 10},
    "gaussian": {"auto": 8, "nuts": 8, "bootstrap": 3},
    "program": {"auto": 60, "gibbs": 20, "svi": 10, "bootstrap": 10},
}


def calibrated(case, engine, n, cache):
    path = cache and cache / f"{case} {engine} {n}.pickle"
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    result = be.calibrate(*CASES[case][1:], engine=engine, n=n)
    if path:
        path.write_bytes(pickle.dumps(result))
    return result


def row(case, result):
    table, fits, ranks = result.table, result.fits, result.ranks
    first, others = table.iloc[0], ranks[ranks["quantity"] != table.index[0]]
    covered = others.assign(hit=others["rank"].between(0.05, 0.95)).groupby(["seed", "quantity"])["hit"].mean()
    by_data_set, faults = covered.groupby("seed").mean(), table["verdict"][table["verdict"] != "passes"]
    by_fault = [f"{fault}: {', '.join(names)}" for fault, names in faults.groupby(faults).groups.items()]
    error = by_data_set.sem() if by_data_set.std() > 1e-9 else 0.3 / len(fits) ** 0.5  # as in `table`
    cells = [
        CASES[case][0],
        fits["engine"].dropna().iloc[0],
        len(fits),
        (~fits["converged"]).sum(),
        f"{first.name}: {100 * first['coverage']:.0f} ± {100 * first['se']:.1f}",
        f"{100 * by_data_set.mean():.0f} ± {100 * error:.1f}" if len(others) else "",
        "; ".join(by_fault) or "passes",
    ]
    return f"| {' | '.join(map(str, cells))} |\n"


def write(path, tables):
    """Replace the rows of the page's two tables, of which the first is that of `auto`."""
    head, bodies = r"\| Model \| Engine \|.*\n.*\n", iter(tables)
    path.write_text(re.sub(rf"({head})(\|.*\n)*", lambda found: found[1] + next(bodies), path.read_text()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--engine", help="by default, those that are published")
    parser.add_argument("--n", type=int, help="data sets; by default, as many as are published")
    parser.add_argument("--cache", type=Path, help="a folder that keeps each finished row")
    parser.add_argument("--write", type=Path, help="a page whose tables to replace")
    options = parser.parse_args()
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
    tables = ["", ""]
    for case in options.cases:
        for engine in [options.engine] if options.engine else DATA_SETS[case]:
            result = calibrated(case, engine, options.n or DATA_SETS[case].get(engine, 20), options.cache)
            print(result, end="\n\n", flush=True)
            tables[engine != "auto"] += row(case, result)
    print(*tables, sep="\n")
    if options.write:
        write(options.write, tables)
