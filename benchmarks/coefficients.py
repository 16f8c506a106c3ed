"""How often the default fit's 90% intervals hold the true coefficients, and how often it finds the true dimension.

python benchmarks/coefficients.py [nodes ...] [--networks 12] [--modes directed] [--truths fixed]
python benchmarks/coefficients.py 150 --dimensions 1 2 3 4 [--networks 3]

A "fixed" truth is simulated here in plain NumPy, with set coefficients. A "prior" truth is drawn by `model.simulate`.
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd
from common import cpu_timed, show
from scipy.optimize import brentq
from scipy.special import expit, softmax

import bayesembed as be

TWO_ENDS = {"sender(rank)": 0.3, "receiver(rank)": -0.2, "match(office)": 2.0, "absdiff(age)": -0.05}
ONE_END = {"node(rank)": 0.3, "match(office)": 2.0, "absdiff(age)": -0.05}
COEFFICIENTS = {"directed": TWO_ENDS, "undirected": ONE_END, "bipartite": TWO_ENDS}
RECIPROCITY, EFFECT_SD, POSITION_SD, MEAN_DEGREE = 1.5, 0.5, 1.0, 15


def draw_network(n, mode, coefficients, rng, dim=2, position_sd=POSITION_SD):
    """A network, and its true terms. The intercept is the one that gives the mean degree, or a quarter of the pairs."""
    rank, office, age = (
        rng.integers(1, 6, n),
        rng.choice(["Boston", "Hartford", "Providence"], n),
        rng.normal(45, 10, n),
    )
    i, j = np.triu_indices(n, 1)
    if mode == "bipartite":
        across = (i < n // 2) & (j >= n // 2)
        i, j = i[across], j[across]
    position, (sender, receiver) = rng.normal(0, position_sd, (n, dim)), rng.normal(0, EFFECT_SD, (2, n))

    def affinity(i, j):
        columns = {
            "sender(rank)": rank[i],
            "receiver(rank)": rank[j],
            "node(rank)": rank[i] + rank[j],
            "match(office)": office[i] == office[j],
            "absdiff(age)": abs(age[i] - age[j]),
        }
        effects = sender[i] + (sender if mode == "undirected" else receiver)[j]
        distance = np.linalg.norm(position[i] - position[j], axis=1)
        return effects - distance + sum(value * columns[term] for term, value in coefficients.items())

    def chances(intercept, out, back):
        """Of no tie, the tie out alone, the tie back alone, and both."""
        if mode != "directed":
            return np.array([expit(-intercept - out), expit(intercept + out), 0 * out, 0 * out])
        return softmax([0 * out, intercept + out, intercept + back, 2 * intercept + out + back + RECIPROCITY], axis=0)

    ways, some = np.array([affinity(i, j), affinity(j, i)]), rng.integers(len(i), size=50_000)
    ties_per_pair = min(MEAN_DEGREE * n / 2 / len(i), 0.25) * (2 if mode == "directed" else 1)
    intercept = brentq(lambda x: np.mean([0, 1, 1, 2] @ chances(x, *ways[:, some])) - ties_per_pair, -30, 30)
    outcome = (rng.random(len(i)) > chances(intercept, *ways).cumsum(axis=0)[:-1]).sum(axis=0)
    ties = np.concatenate([np.c_[i, j][outcome % 2 == 1], np.c_[j, i][outcome >= 2]])
    nodes = pd.DataFrame({"rank": rank, "office": office, "age": age})
    if mode == "bipartite":
        matrix = pd.DataFrame((outcome == 1).reshape(n // 2, -1) * 1, columns=range(n // 2, n))
        network = be.Network(matrix, nodes=nodes, bipartite=True)
    else:
        network = be.Network(pd.DataFrame(ties, columns=["source", "target"]), nodes=nodes, directed=mode == "directed")
    return network, {"intercept": intercept} | coefficients | (
        {"reciprocity": RECIPROCITY} if mode == "directed" else {}
    )


def fitted(model, network, seed):
    fit, seconds = cpu_timed(model.fit, network, seed=seed, progress=False)
    return fit, {"engine": fit.engine.name, "ok": fit.diagnostics.ok, "cpu s": seconds}


def recover_coefficients(n, mode, truth, seed):
    """A row for each term."""
    model = be.LatentSpace(formula=" + ".join(COEFFICIENTS[mode]))
    network, true = draw_network(n, mode, COEFFICIENTS[mode], np.random.default_rng([n, seed]))
    if truth == "prior":
        network, drawn = model.simulate(network, seed=n + seed)
        values = [drawn.values[site] for site in ("intercept", "coefficient", "reciprocity") if site in drawn.values]
        true = dict(zip(true, np.hstack(values), strict=True))
    fit, facts = fitted(model, network, seed)
    table, true = fit.coefficients(), pd.Series(true)
    degree = network.n_ties / n * (1 if network.directed else 2)
    rows = pd.DataFrame({"covered": true.between(table.lower, table.upper), "z": (table["mean"] - true) / table.sd})
    return rows.rename_axis("term").reset_index().assign(seed=seed, mode=mode, truth=truth, degree=degree, **facts)


def summarise(rows):
    """The terms of one network err together, so the standard error comes from the networks' totals."""
    share = rows.covered.mean()
    excess, fits = (rows.covered - share).groupby(rows.seed).sum(), rows.drop_duplicates("seed")
    coverage = {"networks": len(fits), "intervals": len(rows), "coverage": share}
    errors = {
        "se": excess.std() * len(fits) ** 0.5 / len(rows),
        "mean z": rows.z.mean(),
        "rms z": (rows.z**2).mean() ** 0.5,
    }
    return coverage | errors | dict(fits[["ok", "cpu s"]].mean())


def report_coverage(n, options):
    plans = itertools.cycle(itertools.product(options.truths, options.modes))
    seeds = range(options.first_seed, options.first_seed + options.networks)
    rows = pd.concat(
        (recover_coefficients(n, mode, truth, seed) for seed, (truth, mode) in zip(seeds, plans, strict=False)),
        ignore_index=True,
    )
    slopes = rows[rows.term != "intercept"]
    groups = [
        ("all but the intercept", slopes),
        *slopes.groupby("truth"),
        *slopes.groupby("mode"),
        *rows.groupby("term"),
    ]
    print(f"\n{n} nodes, by {' and '.join(rows.engine.unique())}; median degree {rows.degree.median():.0f}")
    show({"of": name} | summarise(group) for name, group in groups)
    if options.save:
        rows.assign(nodes=n).to_csv(options.save, mode="a", index=False)


def find_dimension(n, dim, seed):
    network, _ = draw_network(n, "undirected", {}, np.random.default_rng([n, dim, seed]), dim, position_sd=1.5)
    fit, facts = fitted(be.LatentSpace("auto"), network, seed)
    needed = fit.dimensions().p_needed
    return {"true": dim, "found": (needed > 0.5).sum(), **facts, "p_needed": " ".join(f"{p:.2f}" for p in needed[:6])}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nodes", nargs="*", type=int, default=[40, 200, 1000])
    parser.add_argument("--networks", type=int, default=12, help="at each size, or of each dimension")
    parser.add_argument("--modes", nargs="+", choices=COEFFICIENTS, default=list(COEFFICIENTS), help="taken in turn")
    parser.add_argument("--truths", nargs="+", choices=["fixed", "prior"], default=["fixed", "prior"])
    parser.add_argument("--dimensions", nargs="+", type=int, help='true ones for `dim="auto"` to find')
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--save", help="a CSV file to which each term of each fit is added")
    options = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    for size in options.nodes:
        if options.dimensions:
            plans = itertools.product(options.dimensions, range(options.networks))
            show(find_dimension(size, dim, options.first_seed + seed) for dim, seed in plans)
        else:
            report_coverage(size, options)
