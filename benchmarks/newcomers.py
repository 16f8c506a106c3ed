"""How close `fit.place` comes to a refit, whether its intervals cover, and how long it takes.

python benchmarks/newcomers.py [refit] [coverage] [speed] [--sets karate lesmis directed large] [--repeats 20]
"""

import argparse
import resource
import time
import warnings
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
from common import show

import bayesembed as be
from bayesembed.models.base import Truth

FORMULA = "sender(age) + match(office)"


def simulate(model, like, seed, **chosen):
    """A network with the given scalars, so that it is neither empty nor complete, and its truth."""
    problem, rng = model.bind(like), np.random.default_rng(seed)
    n, effects = problem.data.n_nodes, problem.structure.effects
    values = {site: np.asarray(value, float) for site, value in chosen.items()}
    values["position"] = rng.normal(0, chosen["position_scale"], (n, 2)).astype(np.float32)
    values |= {effect: rng.normal(0, chosen[f"{effect}_scale"], n).astype(np.float32) for effect in effects}
    network = problem.replicate(Truth(problem, values).draw, rng)
    return network, Truth(problem.with_data(network), values)


def plain(n, seed, degree=15):
    like = be.Network([], nodes=range(n))
    scalars = {"intercept": np.log(degree / n) + 2.2, "position_scale": 2, "popularity_scale": 0.6}
    return be.LatentSpace(), *simulate(be.LatentSpace(), like, seed, **scalars)


def directed(n, seed):
    rng, model = np.random.default_rng(seed), be.LatentSpace(formula=FORMULA)
    nodes = pd.DataFrame({"age": rng.normal(size=n), "office": rng.choice(list("abc"), n)})
    scalars = {"intercept": -0.8, "position_scale": 1.5, "sender_scale": 0.6, "receiver_scale": 0.6}
    like = be.Network([], nodes=nodes, directed=True)
    return model, *simulate(model, like, seed, **scalars, reciprocity=1.5, coefficient=[0.5, 1])


def cases(name):
    """A model, a network, and the groups of nodes to leave out in turn."""
    if name == "large":
        model, network, _ = plain(1000, 0)
        return model, network, [list(range(10))]
    graphs = {"karate": nx.karate_club_graph, "lesmis": nx.les_miserables_graph}
    model, network = (be.LatentSpace(), be.Network(graphs[name]())) if name in graphs else directed(60, 0)[:2]
    by_degree = network.nodes[np.bincount(network.pairs.ravel(), minlength=network.n_nodes).argsort(kind="stable")]
    return model, network, [[by_degree[int(share * (network.n_nodes - 1))]] for share in (0.1, 0.5, 0.8, 1)]


def split(network, newcomers):
    """The network without some nodes, and the arguments of `place` that bring them back."""
    edges = network.edges
    is_new = edges.source.isin(newcomers) | edges.target.isin(newcomers)
    old = be.Network(edges[~is_new], nodes=network.attributes.drop(newcomers), directed=network.directed)
    return old, {"ties": edges[is_new], "nodes": network.attributes.loc[newcomers]}


def pairs_of(network, newcomers):
    table = pd.MultiIndex.from_product([newcomers, network.nodes], names=["source", "target"]).to_frame(index=False)
    table = table[table.source != table.target]
    return pd.concat([table, table.set_axis(["target", "source"], axis=1)]) if network.directed else table


def compare(found, wanted):
    gaps, ratios = (found["mean"] - wanted["mean"]).abs() / wanted.sd, found.sd / wanted.sd
    quantiles = {f"sd ratio {share:.0%}": ratios.quantile(share) for share in (0.05, 0.5, 0.95)}
    return {"gap 50%": gaps.median(), "gap 95%": gaps.quantile(0.95), "gap max": gaps.max()} | quantiles


def refit(names):
    for name in names:
        model, network, groups = cases(name)
        whole = model.fit(network, progress=False)
        for newcomers in groups:
            old, arguments = split(network, newcomers)
            placed, table = (
                model.fit(old, progress=False).place(**arguments, progress=False),
                pairs_of(network, newcomers),
            )
            row = {"set": name, "newcomers": len(newcomers), "ties": len(arguments["ties"])}
            yield row | compare(placed.predict(table), whole.predict(table)) | {"ok": placed.diagnostics.ok}


def coverage(repeats):
    """Five newcomers at a time. Their pairs are not independent, so the error comes from the networks."""
    for name, make in (("undirected", lambda seed: plain(50, seed, 10)), ("directed", lambda seed: directed(40, seed))):
        shares, newcomers = [], list(range(5))
        for seed in range(repeats):
            model, network, truth = make(seed)
            old, arguments = split(network, newcomers)
            table = pairs_of(network, newcomers)
            found = model.fit(old, draws=250, progress=False).place(**arguments, progress=False).predict(table)
            shares.append(np.mean((found.lower <= truth.score(table)) & (truth.score(table) <= found.upper)))
        yield {"networks": name, "coverage": np.mean(shares), "error": np.std(shares, ddof=1) / np.sqrt(repeats)}


def fabricated(template, n, newcomers, draws):
    """A fit whose draws scatter around the truth, as a real one of that size would take minutes."""
    model, network, truth = plain(n + newcomers, 0, 20)
    old, arguments = split(network, list(range(newcomers)))
    rng, sites = np.random.default_rng(0), {}
    for site, value in truth.values.items():
        kept = value[newcomers:] if value.ndim else value
        noise = rng.standard_normal((2, draws // 2, *kept.shape), np.float32)
        sites[site] = kept + (0.2 if value.ndim else 0.02) * noise.astype(value.dtype, copy=False)
    return replace(template, _problem=model.bind(old), _run=replace(template._run, sites=sites, stats={})), arguments


def speed():
    old, arguments = split(be.Network(nx.karate_club_graph()), [8])
    small = be.LatentSpace().fit(old, progress=False)
    for size in (None, (2000, 100, 1000), (100_000, 1, 150)):
        fit, arguments = (small, arguments) if size is None else fabricated(small, *size)
        began = time.process_time()
        placed = fit.place(**arguments, progress=False)
        yield {
            "nodes": fit.data.n_nodes,
            "newcomers": len(arguments["nodes"]),
            "draws": placed._n_draws,
            "CPU seconds": time.process_time() - began,
            "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
            "ok": placed.diagnostics.ok,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["refit", "coverage", "speed"])
    parser.add_argument("--sets", nargs="+", default=["karate", "lesmis", "directed", "large"])
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    parts = {"refit": refit(options.sets), "coverage": coverage(options.repeats), "speed": speed()}
    for part in options.parts:
        show(list(parts[part]))
