"""LSA, SPPMI and GloVe on the imdb reviews.

    python benchmarks/word_counts.py DATA [scores] [speed] [coverage] [simulated]

For gensim's LsiModel, set GENSIM_PYTHON to an interpreter that has it. Times are CPU seconds on one thread.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
import text_sets
from common import cpu_timed, show
from races import elsewhere
from sklearn.decomposition import TruncatedSVD
from threadpoolctl import threadpool_limits

import bayesembed as be
from bayesembed.data.corpus import running_text
from bayesembed.numerics.truncated_svd import truncated_svd

QUIET = {"progress": False, "threads": 1}
MODELS = {
    "LSA": be.LSA(),
    "LSA-windows": be.LSA(context="windows"),
    "SPPMI": be.SPPMI(),
    "SPPMI-5": be.SPPMI(negatives=5),
    "sparse": be.SPPMI(None),
    "sparse-5": be.SPPMI(None, negatives=5),
    "GloVe": be.GloVe(),
    "GloVe-plain": be.GloVe(detrend=False),
}
TIMED = ("LSA", "SPPMI", "sparse", "GloVe")  # with intervals too
PARTS, PAIRS = 24, 300


def sparse_analogies(fit, questions):
    """3CosAdd on sparse rows, which `be.evaluate.analogies` does not take."""
    numbers = np.column_stack([fit.data.vocabulary.get_indexer(questions[column]) for column in "abcd"])
    numbers, rows = numbers[(numbers >= 0).all(axis=1)], fit.matrix()
    probes, places = np.unique_inverse(numbers[:, :3])
    cosines = (rows @ fit.vectors(fit.data.vocabulary[probes]).to_numpy().T).T / np.sqrt((rows**2).sum(axis=1) + 1e-30)
    cosines, right = np.ascontiguousarray(cosines), 0
    for (a, b, c), (*asked, answer) in zip(places, numbers, strict=True):
        scores = cosines[b] - cosines[a] + cosines[c]
        scores[asked] = -np.inf
        right += scores.argmax() == answer
    return right / len(numbers)


def scores(data, corpus, models):
    rows, questions = [], text_sets.analogies(data)
    for name, model in models.items():
        model.fit(corpus.take(np.arange(50)), **QUIET)  # compiles
        fit, point = cpu_timed(model.fit, corpus, engine="point", **QUIET)
        row = {"model": name, "point": point}
        if name in TIMED:
            row["intervals"] = cpu_timed(model.fit, corpus, **QUIET)[1]
        for pairs in ("wordsim-353", "simlex-999"):
            row[pairs] = be.evaluate.word_similarity(fit, text_sets.similarities(data, pairs))["spearman"]
        row["analogies"] = (
            be.evaluate.analogies(fit, questions)["accuracy"]["all"] if model.dim else sparse_analogies(fit, questions)
        )
        rows.append(row | (fit.gap()["gap"].add_prefix("gap ").to_dict() if isinstance(model, be.SPPMI) else {}))
    show(rows)


def speed(data, corpus, models):
    """Each library factors the same weighted matrix. `captured` is the sum of squares that it keeps, over the most."""

    def scikit_learn(matrix, algorithm):
        # `fit` also multiplies the matrix by the result, once.
        found, seconds = cpu_timed(TruncatedSVD(100, algorithm=algorithm, random_state=0).fit, matrix)
        return found.components_.T, seconds

    for name in {"LSA", "SPPMI"} & set(models):
        matrix = models[name].weigh(models[name].count(corpus))
        truncated_svd(matrix[:50], 1)  # compiles
        found, seconds = cpu_timed(truncated_svd, matrix, 100)
        runs = {"bayesembed": (found.vectors, seconds)}
        runs |= {f"scikit-learn, {each}": scikit_learn(matrix, each) for each in ("randomized", "arpack")}
        if "GENSIM_PYTHON" in os.environ:
            parts = {part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}
            found = elsewhere.peer("lsi_peer.py", "GENSIM_PYTHON")(dim=100, **parts)
            runs["gensim"] = found["vectors"], float(found["seconds"])
        kept = {peer: np.sum((matrix @ vectors) ** 2, dtype=float) for peer, (vectors, _) in runs.items()}
        most = max(kept.values())
        show({"matrix": name, "library": x, "seconds": runs[x][1], "captured": kept[x] / most} for x in runs)


def coverage(data, corpus, models):
    """The reviews are dealt into independent corpora. The target is the mean of the other corpora's estimates.

    Rare words are used 6 to 10 times in an average corpus. Neighbours are among a word's ten nearest in a larger one.
    """
    rng, rows = np.random.default_rng(0), []
    parts = [corpus.take(texts) for texts in np.array_split(rng.permutation(corpus.n_texts), PARTS)]
    frequent = rng.choice(corpus.vocabulary[:500], (2, PAIRS))
    rare = rng.choice(corpus.vocabulary[(corpus.uses >= 6 * PARTS) & (corpus.uses <= 10 * PARTS)], (2, PAIRS))
    larger = be.SPPMI(min_count=24).fit(corpus.take(np.arange(0, corpus.n_texts, 6)), engine="point", **QUIET)

    def neighbours(words):
        known = [word for word in words if word in larger.data.vocabulary]
        return known, [rng.choice(larger.rank(word=word).index) for word in known]

    kinds = {"frequent": frequent, "rare": rare, "mixed": (frequent[0], rare[0])}
    kinds |= {"frequent neighbours": neighbours(frequent[0]), "rare neighbours": neighbours(rare[0])}
    pairs = pd.concat({kind: pd.DataFrame({"word": x, "other": y}) for kind, (x, y) in kinds.items()})
    pairs = pairs[pairs["word"] != pairs["other"]]
    for name, model in models.items():
        if isinstance(model, be.GloVe):  # whose intervals are for the truth, not for its estimate's mean
            continue
        tables = []
        for number, part in enumerate(parts):
            fit = model.fit(part, engine="auto" if number < PARTS // 3 else "point", seed=number, **QUIET)
            tables.append(fit.predict(pairs[pairs.isin(fit.data.vocabulary).all(axis=1)]).reindex(pairs.index))
        mean, lower, upper = (
            pd.concat([x[column] for x in tables], axis=1, ignore_index=True) for column in ("mean", "lower", "upper")
        )
        target = mean.rsub(mean.sum(axis=1), axis=0).div(mean.count(axis=1) - 1, axis=0)
        is_judged = lower.notna().mul(mean.count(axis=1) >= PARTS // 2, axis=0)
        hits = ((lower <= target) & (target <= upper) & is_judged).sum(axis=1)
        shares = hits.groupby(level=0, sort=False).sum() / is_judged.sum(axis=1).groupby(level=0, sort=False).sum()
        rows.append({"model": name} | shares.to_dict())
    show(rows)


def simulated(data, corpus, models):
    """GloVe's intervals against the true cosines of texts simulated like some of the reviews, three times each."""
    rows = []
    for n_texts, n_words, dim in [(500, 300, 5), (500, 1000, 10), (2000, 1000, 20), (2000, 3000, 50)]:
        like = be.Corpus(corpus.take(np.arange(n_texts)), stop_words=None, max_words=n_words)
        for seed in range(3):
            texts, truth = be.GloVe(dim).simulate(like, seed)
            words, rng = texts.vocabulary, np.random.default_rng(seed)
            for detrend in (True, False)[: 1 + (seed == 0)]:
                fit = be.GloVe(dim, detrend=detrend).fit(texts, seed=seed, **QUIET)
                rows.append({"tokens": like.n_tokens, "words": n_words, "dim": dim, "detrend": detrend})
                for kind, among in {"frequent": words[: len(words) // 10], "rare": words[len(words) // 2 :]}.items():
                    pairs = pd.DataFrame(rng.choice(among, (1000, 2)), columns=["word", "other"]).query("word != other")
                    table, true = fit.predict(pairs), truth.score(pairs)
                    rows[-1][kind] = np.mean((table["lower"] <= true) & (true <= table["upper"]))
    show(pd.DataFrame(rows).groupby(["detrend", "tokens", "words", "dim"]).mean().reset_index())


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (scores, speed, coverage, simulated)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args()
    reviews = running_text(text_sets.imdb(options.data)["text"], 5)
    print(reviews.describe())
    with threadpool_limits(1):
        for job in options.jobs:
            jobs[job](options.data, reviews, {name: MODELS[name] for name in options.models})
