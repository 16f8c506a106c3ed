"""Tokens per second of LDA on one thread, against tomotopy (`pip install tomotopy`), which is optional.

python benchmarks/topic_speed.py TEXTS.csv ... [--texts N]

Each file has a column `text`. Both samplers start at random, learn their concentrations and make the same sweeps.
"""

import argparse
import time
import warnings
from pathlib import Path

import pandas as pd
import tomotopy
from common import show

import bayesembed as be

SWEEPS = 300


def ours(corpus, topics, sweeps):
    began = time.perf_counter()
    be.LDA(topics).fit(corpus, engine=be.Gibbs(warmup=sweeps - 1), chains=1, draws=1, threads=1, progress=False)
    return time.perf_counter() - began


def theirs(corpus, topics, sweeps):
    model = tomotopy.LDAModel(k=topics, seed=0)
    for text in corpus.texts[corpus.texts != ""]:
        model.add_doc(text.split())
    began = time.perf_counter()
    model.train(sweeps, workers=1)
    return time.perf_counter() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--texts", type=int, help="the most to read from each file")
    options = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    rows = []
    for path in options.files:
        texts = be.Corpus(pd.read_csv(path, nrows=options.texts).text)
        for count in (20, 100):
            ours(texts, count, 60)
            rates = {run.__name__: texts.n_tokens * SWEEPS / run(texts, count, SWEEPS) / 1e6 for run in (ours, theirs)}
            about = {"texts": path.parent.name, "tokens": texts.n_tokens, "topics": count}
            rows.append(about | rates | {"ratio": rates["ours"] / rates["theirs"]})
    show(rows)
