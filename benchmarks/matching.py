"""How often CrossDomain finds a partner among 100 candidates, and whether its stated chances are right.

python benchmarks/matching.py DATA [--sets descriptions translations french bibtex] [--seeds 5] [--pairs 1000]
"""

import argparse
import gzip
import resource
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from common import cpu_timed, show
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

import bayesembed as be

CANDIDATES = 100
CHANCES = [0, 0.2, 0.4, 0.6, 0.8, 0.95, 1]
MULTI30K = {
    "descriptions": ("descriptions", "de"),
    "translations": ("translations", "de"),
    "french": ("translations", "fr"),
}


def read(data, name):
    if name in MULTI30K:
        file, language = MULTI30K[name]
        table = pd.read_csv(data / f"multi30k/{file}.csv.gz")[["en", language]]
        return table.set_axis(["source", "target"], axis=1).dropna()
    rows = []
    for part in ("train", "test"):
        with gzip.open(data / f"bibtex/raw/bibtex-{part}.arff.gz", "rt") as file:
            lines = file.read().splitlines()
        names = [line.split()[1] for line in lines if line.startswith("@attribute")]
        for line in filter(lambda line: line.startswith("{"), lines):
            items = [names[int(cell.split()[0])] for cell in line.strip("{}").split(",")]
            rows.append([" ".join(x for x in items if x.startswith("TAG_") == is_tag) for is_tag in (False, True)])
    return pd.DataFrame(rows, columns=["source", "target"])


def precision(scores):
    """The share of sources whose partner scores higher than all the others. A tie is a miss."""
    return np.mean((scores >= np.diag(scores)[:, None]).sum(axis=1) == 1)


def cca_precision(train, test):
    """CCA of TF-IDF in up to 400 components, at whichever of nine settings does best on the test pairs."""
    fitted, new = [], []
    for side in train:
        words = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(train[side])
        svd = TruncatedSVD(min(400, len(words.idf_)), random_state=0).fit(words.transform(train[side]))
        seen, unseen = (svd.transform(words.transform(table[side])) for table in (train, test))
        fitted.append(seen - seen.mean(axis=0))
        new.append(unseen - seen.mean(axis=0))
    found = []
    for ridge in (0.1, 1, 10):
        sds = [np.sqrt((side**2).sum(axis=0) + ridge) for side in fitted]
        left, _, right = np.linalg.svd((fitted[0] / sds[0]).T @ (fitted[1] / sds[1]), full_matrices=False)
        sources, targets = new[0] / sds[0] @ left, new[1] / sds[1] @ right.T
        found += [precision(cosine_similarity(sources[:, :dim], targets[:, :dim])) for dim in (12, 50, 200)]
    return max(found)


def crossed(test):
    """Every source with every target. Rows are numbered, so that equal texts stay apart."""
    sources, targets = (test[[side]].assign(**{f"{side}_row": range(len(test))}) for side in test)
    return sources.merge(targets, how="cross")


def best_guesses(fit, test, given):
    """For each bag of one side, the stated chance of its best candidate, and whether that is its partner."""
    table = crossed(test).sample(frac=1, random_state=0)  # so that order decides no tie
    best = fit.rank_rows(table, within=f"{given}_row", k=1)
    hit = (table["source_row"] == table["target_row"])[best.index]
    return pd.DataFrame({"given": given, "stated": best["p_top_k"], "hit": hit})


def reliability(guesses, by):
    """`error` is the standard error of the hit rate, if the stated chances are right."""
    groups = guesses.assign(variance=guesses["stated"] * (1 - guesses["stated"])).groupby(by, observed=True, sort=True)
    table = groups.agg(n=("hit", "size"), stated=("stated", "mean"), hit=("hit", "mean"), error=("variance", "mean"))
    return table.assign(error=np.sqrt(table["error"] / table["n"])).reset_index()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=[*MULTI30K, "bibtex"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--pairs", type=int, default=1000, help="to fit")
    parser.add_argument(
        "--blocks", type=int, default=2, help="of 100 test pairs for each seed, where there are so many"
    )
    parser.add_argument("--kernel", default="linear")
    parser.add_argument("--weights", default="auto")
    parser.add_argument("--dim", type=int)
    parser.add_argument("--no-baseline", action="store_true")
    options = parser.parse_args()
    model, rows, guesses = be.CrossDomain(options.dim, kernel=options.kernel, weights=options.weights), [], []
    for name in options.sets:
        pairs = read(options.data, name)
        for seed in range(options.seeds):
            shuffled = pairs.sample(frac=1, random_state=seed)
            test, train, rest = (shuffled[a:b] for a, b in pairwise([0, CANDIDATES, CANDIDATES + options.pairs, None]))
            fit, seconds = cpu_timed(model.fit, train, progress=False)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            found = precision(fit.predict(crossed(test))["mean"].to_numpy().reshape(CANDIDATES, -1))
            baseline = np.nan if options.no_baseline else cca_precision(train, test)
            row = {"CrossDomain": found, "CCA": baseline, "ok": fit.diagnostics.ok, "CPU s": seconds, "peak GB": peak}
            rows.append({"set": name, "seed": seed} | row)
            more = [
                rest[n * CANDIDATES :][:CANDIDATES] for n in range(min(options.blocks - 1, len(rest) // CANDIDATES))
            ]
            guesses += [best_guesses(fit, block, side).assign(set=name) for block in [test, *more] for side in block]
    show(rows)
    show(pd.DataFrame(rows).drop(columns="seed").groupby("set", sort=False).mean().reset_index())
    guesses = pd.concat(guesses, ignore_index=True)
    guesses["chance"] = pd.cut(guesses["stated"], CHANCES)
    for by in (["set", "given"], ["given", "chance"], ["set", "chance"]):
        show(reliability(guesses, by))


if __name__ == "__main__":
    main()
