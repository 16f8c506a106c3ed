"""The bootstrap over groups of texts, for estimates that cost too much to make hundreds of times.

Each group is left out once. That shows how far it moves any score, and a draw moves the whole corpus's score by a
random mix of those effects. Scores are mixed, not counts or vectors, so the bias that repeated texts and lost cells
give a resampled estimate stays out of the intervals.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus
from bayesembed.inference.engine import Generator


def long_texts(corpus: Corpus, groups: int) -> NDArray[np.bool_]:
    """Those that would not fit in one group."""
    return np.diff(corpus.starts) > corpus.n_tokens / groups


def deal(corpus: Corpus, groups: int, rng: Generator) -> Iterator[Corpus]:
    """Random groups of about equal size. Each has every text's place, and only long texts are shared among them."""
    lengths, order = np.diff(corpus.starts), rng.permutation(corpus.n_texts)
    ends = np.empty_like(lengths)
    ends[order] = lengths[order].cumsum()
    cuts = np.arange(groups + 1) * corpus.n_tokens // groups
    before = (cuts[:, None] - (ends - lengths)).clip(0, lengths)
    before = np.where(long_texts(corpus, groups), before, lengths * (2 * before > lengths))
    for first, last in pairwise(corpus.starts[:-1] + before):
        stretches = (corpus.tokens[first[text] : last[text]] for text in np.flatnonzero(last > first))
        tokens = np.concatenate([corpus.tokens[:0], *stretches])
        yield Corpus.of_numbers(corpus.vocabulary, tokens, np.r_[0, (last - first).cumsum()])


def draw_weights(groups: int, rng: Generator) -> NDArray[np.float64]:
    """For the whole corpus's estimate and those without each group.

    A score that is mixed with them follows Student's t, scaled by the jackknife's standard error.
    """
    effects = rng.standard_normal(groups)
    return np.r_[1, (effects - effects.mean()) * (groups - 1) / np.sqrt(groups * rng.chisquare(groups - 1))]
