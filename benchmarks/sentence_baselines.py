"""Simple methods for sentences, against which ours are measured."""

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import softmax
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from bayesembed.data.corpus import running_text


def mean_of(vectors):
    """From texts to the direction of the mean of their words' vectors."""
    listing = running_text([vectors.index.tolist()])
    table = vectors.loc[listing.vocabulary].to_numpy()
    return lambda texts: normalize(listing.like(texts).counts() @ table)


def dan(vectors, texts, labels):
    """Iyyer et al.'s deep averaging network, by 10-fold cross-validation. Words' vectors stay fixed."""
    network = MLPClassifier((100, 100), early_stopping=True, n_iter_no_change=3, random_state=0)
    folds, means = StratifiedKFold(10, shuffle=True, random_state=0), np.float32(mean_of(vectors)(texts))
    classes = pd.factorize(labels)[0]
    right = cross_val_predict(make_pipeline(StandardScaler(), network), means, classes, cv=folds) == classes
    lower, upper = stats.binomtest(right.sum(), len(right)).proportion_ci(0.9)
    return pd.DataFrame({"estimate": [right.mean()], "lower": lower, "upper": upper})


def siamese_cbow(documents, dim=300, batch=100, rate=0.02):
    """Kenter et al.'s vectors: by the cosine of means, a sentence picks its two neighbours from two random others.

    One pass, with AdaGrad's rate for each word.
    """
    rng, corpus = np.random.default_rng(0), documents.corpus
    counts = sparse.csr_array(corpus.counts()[:, corpus.uses >= 5], dtype=np.float32)
    vectors, squares = 0.01 * rng.standard_normal((counts.shape[1], dim), np.float32), np.full(counts.shape[1], 1e-12)
    for middles in np.array_split(rng.permutation(documents.middles), len(documents.middles) // batch):
        rows = [middles, middles - 1, middles + 1, *rng.integers(corpus.n_texts, size=(2, len(middles)))]
        bags = counts[np.concatenate(rows)]
        used, columns = np.unique_inverse(bags.indices)
        bags = sparse.csr_array((bags.data, columns, bags.indptr), (bags.shape[0], len(used)))
        sums = (bags @ vectors[used]).reshape(5, len(middles), dim)
        lengths = np.linalg.norm(sums, axis=-1, keepdims=True) + 1e-9
        units = sums / lengths
        errors = (np.float32([0.5, 0.5, 0, 0])[:, None] - softmax(np.vecdot(units[0], units[1:]), axis=0))[..., None]
        pulls = np.concatenate([(errors * units[1:]).sum(axis=0, keepdims=True), errors * units[0]])
        slopes = bags.T @ ((pulls - units * np.vecdot(pulls, units)[..., None]) / lengths).reshape(-1, dim)
        squares[used] += (slopes**2).mean(axis=1)
        vectors[used] += np.float32(rate / np.sqrt(squares[used, None])) * slopes
    return pd.DataFrame(vectors, corpus.vocabulary[corpus.uses >= 5])
