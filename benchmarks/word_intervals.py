"""How often 90% intervals of cosines cover, for the models that are trained in the compiled loop, and what they cost.

python benchmarks/word_intervals.py DATA [simulated] [laplace] [real] [paragraphs] [cost]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import text_sets
from common import show
from races.record import timed
from scipy.special import expit, softmax

import bayesembed as be
from bayesembed.models.text.words.counting import cooccurrences
from bayesembed.models.text.words.gauge import word_weights
from bayesembed.models.text.words.parts import Part
from bayesembed.numerics.spectral import directions_of

QUIET = {"progress": False, "threads": 1}
SIZES = {"small": (300, 30_000, 3), "middle": (2000, 200_000, 10), "wide": (2000, 200_000, 100)}  # words, tokens, dim
MODELS = {
    "SkipGram": be.SkipGram,
    "CBOW": be.CBOW,
    "SkipGram, hierarchical": lambda dim: be.SkipGram(dim, hierarchical=True),
    "vLBL": be.LBL,
    "ivLBL, positional": lambda dim: be.LBL(dim, inverse=True, positional=True),
    "FastText": be.FastText,
}
SEEDS, PAIRS = 4, 400


def zipfian(n_words, n_tokens):
    rng, chances = np.random.default_rng(0), 1 / (np.arange(n_words) + 3)
    words = pd.unique(np.array(["".join(rng.choice(list("abcdefgh"), rng.integers(3, 9))) for _ in range(2 * n_words)]))
    tokens = rng.choice(n_words, n_tokens, p=chances / chances.sum())
    return be.Corpus.of_numbers(words[:n_words], tokens, np.arange(0, n_tokens + 1, 20))


def tables(fit):
    """Random pairs from the commonest tenth of the words and the rarest half, and words with their nearest."""
    rng, words, found = np.random.default_rng(0), fit.data.vocabulary, {}
    for name, among in (("common", words[: len(words) // 10]), ("rare", words[len(words) // 2 :])):
        found[name] = pd.DataFrame(rng.choice(among, (PAIRS, 2)), columns=["word", "other"]).query("word != other")
    means = fit._problem.gaussians
    expected = means.mean / np.sqrt((means.mean**2 + means.sd**2).sum(axis=1, keepdims=True))
    for name, among in (("neighbours of any", len(words)), ("of the top 5%", len(words) // 20)):
        closeness = expected[asked := rng.integers(among, size=PAIRS)] @ expected.T
        closeness[np.arange(PAIRS), asked] = -1
        found[name] = pd.DataFrame({"word": words[asked], "other": words[closeness.argmax(axis=1)]})
    return found


def covered(table, truth):
    return np.mean((table["lower"] <= truth) & (truth <= table["upper"]))


def simulated(data):
    rows = []
    for size, (n_words, n_tokens, dim) in SIZES.items():
        for name, model in MODELS.items():
            for seed in range(SEEDS):
                texts, truth = model(dim).simulate(zipfian(n_words, n_tokens), seed)
                fit = model(dim).fit(texts, seed=seed, **QUIET)
                shares = {kind: covered(fit.predict(x), truth.score(x)) for kind, x in tables(fit).items()}
                rows.append({"size": size, "model": name, **shares})
    table = pd.DataFrame(rows).groupby(["size", "model"], sort=False)
    return table.mean().assign(largest_se=table.sem().max(axis=1)).reset_index()


def laplace(data):
    """Each word's Gaussian from the curvature of the skip-gram objective, with all else held at its estimate."""
    rows = []
    for size, (n_words, n_tokens, dim) in SIZES.items():
        (texts, truth), rng = be.SkipGram(dim).simulate(zipfian(n_words, n_tokens)), np.random.default_rng(0)
        problem = be.SkipGram(dim).bind(texts)
        lesson, layout = problem.trainer(Part.whole(texts), 1), problem.layout
        state = lesson.start(rng)
        for step in range(lesson.steps):
            lesson.advance(state, step, rng)
        inputs, outputs = state["inputs"], state["outputs"][:-1]
        kept = rng.random(texts.n_tokens) < layout.kept[texts.tokens]
        thinned = be.Corpus.of_numbers(texts.vocabulary, texts.tokens[kept], np.r_[0, kept.cumsum()][texts.starts])
        asked = np.add(*layout.outputs.answers(cooccurrences(thinned, layout.window, "linear").toarray()))
        curvature = asked * (chances := expit(inputs @ outputs.T)) * (1 - chances)
        draws = np.empty((100, texts.n_words, dim))
        for word, weights in enumerate(curvature):
            precision = outputs[:, :dim].T * weights @ outputs[:, :dim] + np.eye(dim) / layout.scale**2
            draws[:, word] = rng.multivariate_normal(
                inputs[word, :dim], np.linalg.inv(precision), 100, method="cholesky"
            )
        draws, row = directions_of(draws - word_weights(texts.uses) @ inputs[:, :dim]), {"size": size}
        for kind, pairs in tables(be.SkipGram(dim).fit(texts, **QUIET)).items():
            cosines = np.vecdot(*(draws[:, texts.vocabulary.get_indexer(x)] for _, x in pairs.items()))
            ends = dict(zip(("lower", "upper"), np.quantile(cosines, [0.05, 0.95], axis=0), strict=True))
            row[kind] = covered(ends, truth.score(pairs))
        rows.append(row)
    return pd.DataFrame(rows)


def real(data):
    """A fit to a tenth of the texts. The truth is a point estimate on the rest, which has some noise of its own."""
    rows, corpora = (
        [],
        {
            "imdb": text_sets.imdb(data).query("split == 'train'")["text"],
            "gcide": pd.Series(text_sets.gcide(data)),
            "state-of-the-union": text_sets.state_of_the_union(data)["text"],
        },
    )
    for name, texts in corpora.items():
        tenth = texts.sample(frac=0.1, random_state=0)
        for model in (be.SkipGram(), be.CBOW()):
            fit, rest = model.fit(tenth, **QUIET), model.fit(texts.drop(tenth.index), engine="point", **QUIET)
            vectors = rest.vectors().reindex(fit.data.vocabulary)
            vectors -= word_weights(fit.data.uses) @ vectors.fillna(0)
            row = {"corpus": name, "model": type(model).__name__}
            for kind, pairs in tables(fit).items():
                truth = np.vecdot(*(directions_of(vectors.loc[x].to_numpy()) for _, x in pairs.items()))
                row[kind] = covered(fit.predict(pairs)[known := np.isfinite(truth)], truth[known])
            rows.append(row)
    return pd.DataFrame(rows)


def paragraphs(data):
    """Each text draws its words from a softmax of its own vector. New texts come from the same source."""
    rng, rows, dim = np.random.default_rng(0), [], 8
    words, themes = rng.normal(0, 0.4, (1000, dim)), rng.normal(0, 1, (2400, dim))
    chances = softmax(themes @ words.T - np.log(np.arange(1000) + 20), axis=1)
    texts = np.array([" ".join(f"w{x}" for x in rng.choice(1000, rng.integers(15, 150), p=p)) for p in chances])
    for form in ("dbow", "dm"):
        fit, row = be.ParagraphVectors(dim, form=form).fit(texts[:2000], **QUIET), {"form": form}
        for kind, first in (("fitted", 0), ("new", 2000)):
            pairs = np.arange(first, first + 400).reshape(2, -1)
            table = fit.predict(pd.DataFrame({"text": texts[pairs[0]], "other": texts[pairs[1]]}))
            row[kind] = covered(table, np.vecdot(*directions_of(themes[pairs])))
        rows.append(row)
    return pd.DataFrame(rows)


def cost(data):
    """Seconds on the wall clock, on gcide."""
    texts, rows = text_sets.tokenised(text_sets.gcide(data)), []
    be.SkipGram().fit(texts[:100], **QUIET)
    for model in (be.SkipGram(), be.CBOW()):
        for threads in (1, 2):
            point, halves = (
                timed(model.fit, texts, engine=x, threads=threads, progress=False)[1] for x in ("point", "auto")
            )
            rows.append({"model": type(model).__name__, "threads": threads, "point": point, "ratio": halves / point})
        free = timed(type(model)(lock_free=True).fit, texts, engine="point", threads=2, progress=False)[1]
        rows[-1]["lock-free"] = free
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (simulated, laplace, real, paragraphs, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        show(parts[name](arguments.data))
