"""How well and how fast DCODE maps counts over time.

    python benchmarks/counts.py JOB [DATA] [--years 1999] [--sizes 40,348,2]

protocols.py, beside DATA, gives the NIPS papers and their split: `nips_abstracts()`, `split_papers(papers, year,
authors, words)` and `author_baselines(counts, test)`. A size is the number of authors, words and dimensions.
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import protocols, show
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax
from sklearn.manifold import LocallyLinearEmbedding

import bayesembed as be

COLUMNS = {"entity": "author", "feature": "word", "time": "year"}
WINDOW = 4  # steps that dynamic PCA averages


def fitted(model, data, test, **settings):
    """For each paper, each author's probability."""
    fit = model.fit(data, progress=False, **settings)
    rows = pd.DataFrame({"features": test.words.repeat(data.n_entities), "entity": np.tile(data.entities, len(test))})
    return fit.predict(rows)["mean"].to_numpy().reshape(len(test), -1)


def plugged_in(authors, words, tables, data, test):
    """CODE's probabilities at given coordinates, scaled to a mean squared distance of 1, and recent marginals."""
    recent, distances = tables[-WINDOW:].sum(axis=0) + 0.01, cdist(authors, words, "sqeuclidean")
    logs = log_softmax(np.log(recent.sum(axis=0)) - distances / distances.mean(), axis=1)
    return softmax(
        [logs[:, data.locate_features(x)].sum(axis=1) + np.log(recent.sum(axis=1)) for x in test.words], axis=1
    )


def dynamic_pca(tables, dim):
    """The normalised bipartite graph's leading eigenvectors over a sliding window, each turned to match the last."""
    places = None
    for end in range(1, len(tables) + 1):
        table = tables[max(end - WINDOW, 0) : end].mean(axis=0) + 1e-3
        left, values, right = np.linalg.svd(
            table / np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0))), full_matrices=False
        )
        new = (np.vstack([left, right.T]) * values)[:, 1 : dim + 1]
        places = new if places is None else new @ orthogonal_procrustes(new, places)[0]
    return np.split(places, [tables.shape[1]])


def lle(tables, dim):
    """Of the authors' word shares at the last step, with each word at the mean of its users."""
    table = tables[-1] + 1e-3
    embedding = LocallyLinearEmbedding(n_components=dim, n_neighbors=max(8, dim + 2), eigen_solver="dense")
    authors = embedding.fit_transform(table / table.sum(axis=1, keepdims=True))
    return authors, (table / table.sum(axis=0)).T @ authors


def authors():
    """The true authors of a year's papers: their median rank, and their mean log probability."""
    source = protocols(options.data)
    for *size, dim in options.sizes:
        for year in options.years:
            counts, test = source.split_papers(source.nips_abstracts(), year, *size)
            data, paper = be.Cooccurrence(counts, **COLUMNS), be.DCODE(dim, habit=None)
            static = be.Cooccurrence(
                counts.assign(count=counts["count"] * (counts.year == year - 1)), **COLUMNS | {"time": None}
            )
            tables = np.zeros((data.n_steps, data.n_entities, data.n_features))
            tables[*data.cells.T] = data.counts
            chances = {
                "DCODE": fitted(be.DCODE(dim), data, test),
                "DCODE, means plugged in": fitted(be.DCODE(dim), data, test, engine="point"),
            }
            if options.rivals:
                chances |= {
                    "without habit": fitted(paper, data, test),
                    "without habit, plugged in": fitted(paper, data, test, engine="point"),
                    "static": fitted(paper, static, test),
                    "static, plugged in": fitted(paper, static, test, engine="point"),
                    "dynamic PCA": plugged_in(*dynamic_pca(tables, dim), tables, data, test),
                    "LLE": plugged_in(*lle(tables, dim), tables, data, test),
                }
            rows = [{"method": name, "rank": rank} for name, rank in source.author_baselines(counts, test).items()]
            for name, chance in chances.items():
                true = np.arange(len(test)), data.locate_entities(test.author)
                ranks = pd.DataFrame(chance).rank(axis=1, ascending=False).to_numpy()[true]
                rows.append({"method": name, "rank": np.median(ranks), "log p": np.log(chance[true]).mean()})
            print(f"\n{year}, {size[0]} authors, {dim} dimensions")
            show(rows)


def drift():
    """The paper's example: three authors X give way to three Y. The mean rank of the X, by step."""
    rng, rows = np.random.default_rng(0), []
    for step in range(60):
        late = np.clip((step - 20) / 30, 0, 1)
        rates = {"X": 20 - 18 * late, "Y": 2 + 18 * late}
        rows += [
            (f"{x}{i}", word, step, rng.poisson(rate)) for x, rate in rates.items() for i in range(3) for word in "abc"
        ]
    for engine in ("kalman", "point"):
        fit = be.DCODE().fit(
            pd.DataFrame(rows, columns=["entity", "feature", "time", "count"]), engine=engine, progress=False
        )
        everyone = pd.DataFrame({"entity": fit.data.entities, "features": 6 * [list("abc")]})
        scores = {step: fit.score_draws(everyone.assign(time=step)) for step in (10, 30, 32, 34, 36, 38, 40, 55)}
        show([{"engine": engine} | {step: 1 + (-x).argsort().argsort()[..., :3].mean() for step, x in scores.items()}])


def simulated(entities, features, steps, total, seed):
    rows = [(entity, 0, step, total) for entity in range(entities) for step in range(steps)]
    rows += [(0, feature, 0, 0) for feature in range(features)]
    return be.DCODE().simulate(pd.DataFrame(rows, columns=["entity", "feature", "time", "count"]), seed)


def coverage(fit, truth, step):
    """Of the 90% intervals for who produced three random features."""
    rng = np.random.default_rng(0)
    bags = pd.Series(rng.integers(fit.data.n_features, size=(30, 3)).tolist()).repeat(20)
    table = pd.DataFrame({"entity": rng.integers(fit.data.n_entities, size=len(bags)), "features": bags, "time": step})
    predicted, true = fit.predict(table), truth.score(table)
    return np.mean((predicted.lower <= true) & (true <= predicted.upper))


def nuts():
    """Seconds for one simulated problem. NUTS makes 500 draws a chain, and compiling is not counted."""
    data, truth = simulated(20, 100, 8, 40, seed=0)
    be.DCODE().fit(data, engine=be.Kalman(5), progress=False)
    for engine in ("kalman", "nuts"):
        began = time.perf_counter()
        if engine == "nuts":  # a run of no length measures the compiling, which a later fit repeats
            be.DCODE().fit(data, engine=be.NUTS(warmup=0, max_depth=1), draws=4, progress=False)
        overhead, began = time.perf_counter() - began, time.perf_counter()
        fit = be.DCODE().fit(data, engine=engine, draws=500 if engine == "nuts" else None, progress=False)
        seconds = time.perf_counter() - began - overhead
        show([{"engine": engine, "s": seconds, "ok": fit.diagnostics.ok, "coverage": coverage(fit, truth, 4)}])


def scale():
    """A default fit of 5,000 features over 13 steps, each entity with about 100 counts a step."""
    data, truth = simulated(options.entities, 5000, 13, 100, seed=0)
    began = time.perf_counter()
    fit = be.DCODE().fit(data, progress=False)
    seconds = {"fit s": time.perf_counter() - began}
    fit.rank(features=[0, 1, 2])
    seconds["first rank s"] = time.perf_counter() - began - seconds["fit s"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    outcome = {"peak GB": peak, "ok": fit.diagnostics.ok, "coverage": coverage(fit, truth, 6)}
    show([{"cells": len(data.counts)} | seconds | outcome])


def picture():
    """Writes nips.png, the map of the 40 most prolific authors."""
    source = protocols(options.data)
    counts = source.split_papers(source.nips_abstracts(), 1999, 40, 428)[0]
    fit = be.DCODE().fit(be.Cooccurrence(counts, **COLUMNS), progress=False)
    print(fit, fit.movers().head(), sep="\n")
    fit.plot().savefig("nips.png", dpi=100, bbox_inches="tight")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (authors, drift, nuts, scale, picture)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--years", type=int, nargs="*", default=[1997, 1998, 1999])
    parser.add_argument("--sizes", type=lambda x: [*map(int, x.split(","))], nargs="*", default=[[40, 348, 2]])
    parser.add_argument("--entities", type=int, default=2000)
    parser.add_argument("--rivals", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    print(jobs[options.job].__doc__)
    jobs[options.job]()
