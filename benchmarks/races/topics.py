"""LDA's collapsed Gibbs sweep against tomotopy's, in tokens a second.

Both start at random and make the same sweeps. Ours is a whole `fit`, which also learns the two concentrations.
tomotopy is given those, so that it samples the same posterior and learns nothing, and only its sweeps are timed.
"""

from functools import partial

import numpy as np
import pandas as pd
import tomotopy
from scipy.special import gammaln

import bayesembed as be
from races.record import Lap, Race, compiling, timed

SWEEPS = 300
CORPORA = {
    "New Hanover mail": ("new-hanover-emails/messages.csv.gz", None),
    "60 NIPS papers": ("nips-1987-1999/papers.csv.gz", 60),
}


def ours(corpus, topics, sweeps, seed):
    return be.LDA(topics).fit(corpus, engine=be.Gibbs(warmup=sweeps - 1), chains=1, draws=1, seed=seed, progress=False)


def theirs(corpus, topics, of_texts, of_words, seed):
    model = tomotopy.LDAModel(k=topics, alpha=of_texts / topics, eta=of_words, seed=seed)
    model.optim_interval = 0
    for text in range(corpus.n_texts):
        model.add_doc(list(corpus.vocabulary[corpus.tokens_of(text)]))
    model.train(0, workers=1)
    seconds = timed(model.train, SWEEPS, workers=1)[1]
    return np.concatenate([text.topics for text in model.docs]), seconds


def log_likelihood(corpus, topics, of_texts, of_words, assigned):
    """Of the words and their tokens' topics, for each token."""

    def evidence(groups, members, choices, each):
        cells, sizes = np.unique(groups.astype(int) * choices + members, return_counts=True)[1], np.bincount(groups)
        of_cells = gammaln(cells + each) - gammaln(each)
        return of_cells.sum() - (gammaln(sizes + choices * each) - gammaln(choices * each)).sum()

    texts = np.repeat(np.arange(corpus.n_texts), np.diff(corpus.starts))
    both = evidence(texts, assigned, topics, of_texts / topics)
    return (both + evidence(assigned, corpus.tokens, corpus.n_words, of_words)) / corpus.n_tokens


def turn(corpus, topics, seed):
    """For us and then for tomotopy, the seconds and the log likelihood."""
    fit, seconds = timed(ours, corpus, topics, SWEEPS, seed)
    drawn = {site: x.to_numpy()[0, 0] for site, x in fit.idata.posterior.items()}
    setting = corpus, topics, float(drawn["topic_concentration"]), float(drawn["word_concentration"])
    results = (drawn["token_topic"], seconds), theirs(*setting, seed)
    return [(seconds, log_likelihood(*setting, assigned)) for assigned, seconds in results]


def race(name, corpus, topics, turns):
    loading = compiling(partial(ours, corpus, topics, 1, 0))
    medians = np.median([turn(corpus, topics, seed) for seed in range(turns)], axis=0).tolist()
    our_lap, their_lap = (
        Lap(who, seconds, first, f"log likelihood {quality:.2f}", SWEEPS * corpus.n_tokens)
        for who, first, (seconds, quality) in zip(("bayesembed", "tomotopy"), (loading, 0), medians, strict=True)
    )
    return Race("Topic sweep", f"{name}, {topics} topics", 2, our_lap, [their_lap], unit="tokens")


def races(data):
    for name, (path, most) in CORPORA.items():
        corpus = be.Corpus(pd.read_csv(data / path, nrows=most).text)
        corpus = corpus.take(np.flatnonzero(np.diff(corpus.starts)))  # tomotopy drops empty texts
        for topics, turns in ((20, 3), (100, 1), (500, 1)):
            yield race(name, corpus, topics, turns)
