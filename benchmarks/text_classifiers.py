"""Errors and times of the classifiers of texts, beside TF-IDF with logistic regression and the fasttext package.

    python benchmarks/text_classifiers.py DATA [--sets imdb ...] [--views unsup3 ...] [--fasttext PYTHON]

PYTHON is an interpreter that has fasttext. Times are CPU seconds on one thread, from strings to a trained model.
"""

import argparse
import json
import subprocess
import tarfile
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import text_sets
from scipy.stats import norm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import bayesembed as be
from bayesembed.data.tokens import split_words

PAPER = {None: 8.39, "unsup3": 7.05, "all": 6.51, "unsup": 7.12, "parsup": 7.12}  # on imdb, at 100 dimensions a view
PEER = """
import json, sys, time, fasttext
began = time.process_time()
model = fasttext.train_supervised(sys.argv[1], thread=1, verbose=0, wordNgrams=2, **json.loads(sys.argv[3]))
seconds = time.process_time() - began
labels = model.predict(open(sys.argv[2], encoding="utf-8").read().split("\\n"))[0]
print(json.dumps([seconds, [each[0].removeprefix("__label__") for each in labels]]))
"""


def imdb(data):
    table = text_sets.imdb(data)
    return table[table.split == "train"], table[table.split == "test"]


def imdb_few(data):
    """All the training reviews, of which one in ten keeps its label."""
    train, test = imdb(data)
    return train.assign(label=train.label.where(np.arange(len(train)) % 10 == 0)), test


def news(data):
    """Posts without their headers. Every fourth is a test."""
    with tarfile.open(data / "20news-mini/raw/mini_newsgroups.tar.gz") as archive:
        posts = sorted(
            (each.name, archive.extractfile(each).read().decode("latin-1")) for each in archive if each.isfile()
        )
    table = pd.DataFrame(
        [(post.partition("\n\n")[2], name.split("/")[-2]) for name, post in posts], columns=["text", "label"]
    )
    return table[table.index % 4 > 0], table[table.index % 4 == 0]


def ours(model, train, test):
    began = time.process_time()
    fit = model.fit(train, threads=1, progress=False)
    return time.process_time() - began, fit.probabilities(test.text)


def tfidf(longest, train, test):
    began, train = time.process_time(), train.dropna()
    words = TfidfVectorizer(
        tokenizer=split_words, token_pattern=None, ngram_range=(1, longest), min_df=longest, sublinear_tf=True
    )
    model = LogisticRegression(C=30, max_iter=1000).fit(words.fit_transform(train.text), train.label)
    return time.process_time() - began, pd.DataFrame(
        model.predict_proba(words.transform(test.text)), columns=model.classes_
    )


def peer(python, settings, train, test):
    """It is handed the words that we read, and that is not timed."""
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "train"), Path(folder, "test")
        lines = [part.text.map(split_words).str.join(" ") for part in (train.sample(frac=1, random_state=0), test)]
        paths[0].write_text("\n".join("__label__" + train.label[lines[0].index] + " " + lines[0]), "utf-8")
        paths[1].write_text("\n".join(lines[1]), "utf-8")
        return json.loads(subprocess.check_output([python, "-c", PEER, *paths, json.dumps(settings)]))


def report(name, run, train, test, reference=None):
    """Print a row, with the paired difference from a `reference`, and give the mistakes."""
    seconds, answer = run(train, test)
    has_chances = isinstance(answer, pd.DataFrame)
    wrong = np.asarray(answer.idxmax(axis=1) if has_chances else answer) != test.label.to_numpy()
    row = f"{name:48} error {100 * wrong.mean():5.2f}  {seconds:6.1f} s"
    if has_chances:
        true = answer.to_numpy()[np.arange(len(test)), answer.columns.get_indexer(test.label)]
        row += f"  stated error {100 - 100 * answer.max(axis=1).mean():5.2f}  log loss {-np.log(true).mean():.3f}"
    if reference is not None:
        gaps = 100.0 * wrong - 100.0 * reference
        row += f"  difference {gaps.mean():+.2f} ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.2f}"
    print(row, flush=True)
    return wrong


def agreement(model, train, test):
    """How often the log odds of two fits to separate texts lie within their joint 90% interval."""
    train = train.dropna().sample(frac=1, random_state=0)[:5000]
    rows, odds = test[:1000], []
    for half in (train[::2], train[1::2]):
        chances = model.fit(half, threads=1, progress=False).score_draws(rows).reshape(-1, len(rows))
        odds.append(np.log(chances) - np.log1p(1e-12 - chances))
    gap, variance = odds[0].mean(axis=0) - odds[1].mean(axis=0), odds[0].var(axis=0) + odds[1].var(axis=0)
    print(
        f"{type(model).__name__}: two fits agree on {np.mean(np.abs(gap) < norm.ppf(0.95) * variance**0.5):.0%}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=list(SETS), default=list(SETS))
    parser.add_argument("--views", nargs="*", choices=list(PAPER)[1:], help="by default, all that a set has")
    parser.add_argument("--fasttext")
    given = parser.parse_args()
    for name in given.sets:
        read, regions, views, longest, peers = SETS[name]
        train, test = read(given.data)
        print(f"\n{name}: {train.label.count():,} labelled of {len(train):,} texts, {len(test):,} tests", flush=True)
        fast, plain = be.FastTextClassifier(), be.RegionCNN(regions=regions, views=None)
        for model in (fast, be.RegionCNN(regions=regions, views="all", epochs=1)):  # to compile
            model.fit((["a b", "c d"] * 4, [0, 1] * 4), progress=False)
        row = partial(report, train=train, test=test)
        row(f"TF-IDF of 1-{longest} words, logistic regression", partial(tfidf, longest))
        mistakes = row("FastTextClassifier", partial(ours, fast))
        for settings in peers if given.fasttext else ():
            row(f"fasttext {settings}", partial(peer, given.fasttext, settings), reference=mistakes)
        mistakes = None
        for each in views if given.views is None else [None, *given.views]:
            title = f"RegionCNN, views={each}" + f" (paper {PAPER[each]})" * (name == "imdb")
            wrong = row(title, partial(ours, be.RegionCNN(regions=regions, views=each)), reference=mistakes)
            mistakes = wrong if each is None else mistakes
        for model in (fast, plain) if name != "imdb-few" else ():
            agreement(model, train, test)


SETS = {
    "imdb": (imdb, "sequence", PAPER, 2, [{"dim": 10, "lr": 0.5, "epoch": 5}, {"dim": 10, "lr": 0.5, "epoch": 15}]),
    "imdb-few": (imdb_few, "sequence", [None, "unsup3"], 2, []),
    "news": (news, "bag", PAPER, 1, [{"dim": 32, "lr": 1.0, "epoch": 25}, {"dim": 32, "lr": 1.0, "epoch": 100}]),
}

if __name__ == "__main__":
    with threadpool_limits(1):
        main()
