"""Which words and runs of words get rows in a classifier's tables, and where they stand in texts."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus, running_text
from bayesembed.data.texts import read_texts
from bayesembed.inference.engine import Arrays
from bayesembed.models.text.classifiers.layers import Rows
from bayesembed.numerics.arrays import Singles

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FEWEST_TOKENS = 300_000  # or in a small corpus the few words that recur would hardly move


class Reading(NamedTuple):
    """Texts with all their words, also those that a fit has never seen."""

    words: Sequence[str]
    numbers: Rows  # of each of these words in the fitted vocabulary, or -1
    tokens: Rows  # places in `words`
    starts: NDArray[np.int64]
    names: pd.Index  # of the texts


def own_texts(corpus: Corpus) -> Reading:
    """Copies, since a kernel would be compiled again for arrays that are read-only."""
    numbers = np.arange(corpus.n_words, dtype=np.int32)
    return Reading(corpus.vocabulary.tolist(), numbers, np.array(corpus.tokens), np.array(corpus.starts), corpus.index)


def new_texts(source: Any, fitted: Corpus) -> Reading:
    if isinstance(source, Corpus):
        reading = own_texts(running_text(source))
    else:
        (words, tokens, starts), names, _ = read_texts(
            [source] if isinstance(source, str) else source, split=fitted._split
        )
        reading = Reading(words, tokens[:0], np.array(tokens), np.array(starts), names)
    return reading._replace(numbers=fitted.vocabulary.get_indexer_for(reading.words).astype(np.int32))


def choose_grams(corpus: Corpus, most_words: int, longest: int, least_uses: int, most_ngrams: int) -> Arrays:
    """The keys of the commonest `ngrams`, and the `uses` of the commonest words and then of those n-grams."""
    ngrams, uses = np.zeros(0, np.uint64), np.zeros(0, np.int64)
    for keys in _keys(np.where(corpus.tokens < most_words, corpus.tokens, -1), corpus.starts, longest):
        distinct, counts = np.unique(keys, return_counts=True)
        is_common = (counts >= least_uses) & (distinct != 0)
        ngrams, uses = np.append(ngrams, distinct[is_common]), np.append(uses, counts[is_common])
    kept = np.argsort(-uses, kind="stable")[:most_ngrams]
    return {"ngrams": ngrams[kept], "uses": np.append(corpus.uses[:most_words], uses[kept])}


def count_words(chosen: Arrays) -> int:
    return len(chosen["uses"]) - len(chosen["ngrams"])


def find_grams(reading: Reading, chosen: Arrays, longest: int) -> Rows:
    """By length and token, the place in `chosen["uses"]` of the n-gram that starts there, or -1."""
    grams, words, known = np.empty((longest, len(reading.tokens)), np.int32), count_words(chosen), chosen["ngrams"]
    grams[0] = np.where(reading.numbers < words, reading.numbers, -1)[reading.tokens]
    for row, keys in zip(grams[1:], _keys(grams[0], reading.starts, longest), strict=True):
        row[:] = pd.Index(known).get_indexer_for(keys)
        np.add(row, words, out=row, where=row >= 0)
    return grams


def rarity(uses: NDArray[Any], power: float, words: int) -> Singles:
    """A power of each row's surprisal. Its mean is 1 over the tokens of the `words` that come first.

    Steps grow with it, or common words would explain the labels before rare and telling ones had moved.
    """
    weights = np.log1p(max(uses[:words].sum(), _FEWEST_TOKENS) / np.maximum(uses, 1)) ** power
    return (weights / np.average(weights[:words], weights=uses[:words])).astype(np.float32)


def _keys(words: Rows, starts: NDArray[np.int64], longest: int) -> Iterator[NDArray[np.uint64]]:
    """For each length from 2, a 64-bit hash of the n-gram at each token. It is 0 across a gap or a text's end."""
    keys = (words + 1).astype(np.uint64)
    following = keys.copy()
    for _ in range(1, longest):
        following = np.roll(following, -1)
        following[starts[starts > 0] - 1] = 0
        keys = np.where((keys > 0) & (following > 0), keys * _MIXER + following, 0)
        yield keys
