"""Texts whose pairs of words follow given vectors exactly.

Each text has a theme y, and draws its words independently, with chances in proportion to `q[w] exp(-|v[w] - y|²)`.
Themes are drawn in such a way that two places of a text hold w and c with a chance in proportion to
`q[w] q[c] exp(-|v[w] - v[c]|² / 2)`. Its log is `v[w] @ v[c]` plus a bias for each word.
"""

import numpy as np

from bayesembed.data.corpus import Corpus
from bayesembed.data.limits import Limit
from bayesembed.inference.engine import Generator
from bayesembed.models.text.words.parts import cut
from bayesembed.numerics.arrays import Floats, blocks

SCALE = 0.4  # the usual sd of a coordinate. A tighter prior would wipe out the weak axes of real text
CHANCES = Limit(2 * 10**10, "chances of a word in a text", 0, "Simulate like a part of the corpus.")
_LONGEST_TEXT = 50  # since all that a text tells is its one theme
_SQUARED_LENGTH = 2.0  # of vectors. With much longer ones, a text would only repeat one word
_CELLS = 2**21


def shortened(vectors: Floats) -> Floats:
    """Vectors from the prior, scaled down if there are many dimensions. Their cosines stay the same."""
    return vectors * min(np.sqrt(_SQUARED_LENGTH / (vectors**2).sum(axis=1).mean()), 1)


def simulate_texts(like: Corpus, vectors: Floats, rng: Generator) -> Corpus:
    """With the vocabulary of `like`, about its frequencies, and its lengths once long texts are cut up."""
    starts, squares = cut(like.starts, _LONGEST_TEXT), (vectors**2).sum(axis=1)
    CHANCES.check(len(starts) * like.n_words, "The simulation needs")
    # Words far from the centre have few neighbours, which would make them rarer.
    log_chances = np.log(like.uses) + squares / (2 + 2 * vectors.var())
    themes, tokens = _themes(vectors, log_chances, len(starts) - 1, rng), np.empty(like.n_tokens, np.int32)
    for part in blocks(len(themes), max(1, _CELLS // like.n_words)):
        logs = 2 * themes[part] @ vectors.T + (log_chances - squares)
        totals = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
        for text, total in enumerate(totals, part.start):
            first, last = starts[text : text + 2]
            tokens[first:last] = total.searchsorted(rng.random(last - first) * total[-1])
    is_cut = len(starts) > len(like.starts)
    return Corpus.of_numbers(like.vocabulary, tokens, starts) if is_cut else like.with_tokens(tokens)


def as_pooled(vectors: Floats, chances: Floats, neighbours: float) -> Floats:
    """The vectors by which, in such texts, the mean of some neighbours predicts a word.

    To a Gaussian approximation the score is `v[w] @ inverse(I / neighbours + C) @ mean`, where C is the covariance of
    a text's words. Over all texts theirs is `C + C @ C`.
    """
    sizes, axes = np.linalg.eigh(np.atleast_2d(np.cov(vectors.T, aweights=chances, bias=True)))
    return vectors @ axes / np.sqrt(1 / neighbours + np.sqrt(sizes + 0.25) - 0.5)


def _themes(vectors: Floats, log_chances: Floats, count: int, rng: Generator) -> Floats:
    """Draw a pair of words by rejection, and then a theme given that pair."""
    chances, pairs = np.exp(log_chances - log_chances.max()), np.zeros((0, 2), int)
    while len(pairs) < count:
        tried = rng.choice(len(vectors), (_CELLS // 8 // vectors.shape[1], 2), p=chances / chances.sum())
        distances = ((vectors[tried[:, 0]] - vectors[tried[:, 1]]) ** 2).sum(axis=1)
        pairs = np.concatenate([pairs, tried[2 * rng.exponential(size=len(tried)) > distances]])
    return rng.normal(vectors[pairs[:count]].mean(axis=1), 0.5)
