"""Joulin et al.'s classifier: a softmax on the mean of the vectors of a text's words and n-grams."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError, require_within
from bayesembed.data.labelled_texts import LabelledTexts
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.text.classifiers.grams import Reading, choose_grams, count_words, find_grams, rarity
from bayesembed.models.text.classifiers.layers import Rows, add_to_row, combine, learn_label, random_output
from bayesembed.models.text.classifiers.model import Classifier
from bayesembed.models.text.classifiers.training import Lesson, Positions, Trainer
from bayesembed.numerics import lanes
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import kernel, subroutine
from bayesembed.numerics.ngrams import subword_buckets

_MOST_ROWS = 2_000_000  # for words, for their n-grams, and for those of characters
_LEAST_USES = 2  # of an n-gram of words
_RARITY, _RATE, _OUTPUT_RATE = 4, 0.2, 0.005


class Bags(NamedTuple):
    """Texts as rows of a table: words first, then their n-grams, then buckets for n-grams of characters."""

    grams: Rows  # see `find_grams`
    tokens: Rows
    starts: Positions
    subwords: Rows  # the rows of each word's character n-grams or -1, from its `subword_starts`
    subword_starts: Positions


@dataclass(frozen=True, eq=False, repr=False)
class FastTextClassifier(Classifier):
    """A quick classifier of texts: the mean of the vectors of their words and n-grams, and then a softmax.

    Args:
        dim: the size of each network's vectors. By default 16, or with more labels than that up to 128.
        ngrams: the longest run of words that has a vector.
        subwords: the shortest and longest n-grams of characters, such as (3, 6). They help with unseen words.
        folds: the number of networks. Each is trained without one fold of the labelled texts, and tested on it.
        epochs: the passes over the labelled texts. By default from 3 to 100, the fewer the texts the more.
    """

    dim: int | None = None
    _: KW_ONLY
    ngrams: int = 2
    subwords: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("dim", 1 if self.dim is None else self.dim, 4096)
        require_within("ngrams", self.ngrams, 5)
        if self.subwords is not None:
            if not isinstance(self.subwords, tuple | list) or len(self.subwords) != 2:
                raise DataError(f"`subwords` must be None or two lengths, such as (3, 6), not {self.subwords!r}.")
            require_within("subwords[0]", self.subwords[0], 20)
            require_within("subwords[1]", self.subwords[1], 20, least=self.subwords[0])
            object.__setattr__(self, "subwords", tuple(map(int, self.subwords)))

    def width(self, labels: int) -> int:
        return self.dim or min(lanes.padded(labels), 128)

    def survey(self, corpus: Corpus) -> Arrays:
        chosen = choose_grams(corpus, _MOST_ROWS, self.ngrams, _LEAST_USES, _MOST_ROWS)
        hashes, starts = self._hashes(corpus.vocabulary.tolist())
        buckets, places = np.unique(hashes, return_inverse=True)
        return chosen | {"buckets": buckets, "bucket_uses": np.bincount(places, corpus.uses.repeat(np.diff(starts)))}

    def count_weights(self, shared: Arrays, labels: int) -> int:
        return self.folds * (len(shared["uses"]) + len(shared["bucket_uses"])) * lanes.padded(self.width(labels))

    def read(self, shared: Arrays, reading: Reading) -> Bags:
        hashes, starts = self._hashes(reading.words)
        places = pd.Index(shared["buckets"]).get_indexer_for(hashes)
        rows = np.where(places < 0, -1, len(shared["uses"]) + places).astype(np.int32)
        grams = find_grams(reading, shared, self.ngrams)
        return Bags(grams, reading.tokens, reading.starts, rows, starts)

    def train(
        self, shared: Arrays, texts: Bags, data: LabelledTexts, parts: list[Positions], trainer: Trainer
    ) -> tuple[Arrays, list[Arrays]]:
        paces = rarity(np.append(shared["uses"], shared["bucket_uses"]), _RARITY, count_words(shared))
        start, step = partial(self._start, len(paces), len(data.labels)), partial(_step, texts, data.codes, paces)
        return shared, trainer.train([Lesson(start, step, part) for part in parts], self.epochs_on(parts, 3))

    def encode(self, weights: Arrays, texts: Bags, chosen: Positions) -> Singles:
        return _encode(texts, chosen, weights["table"])

    def _hashes(self, words: Sequence[str]) -> tuple[Rows, Positions]:
        if self.subwords is None:
            return np.zeros(0, np.int32), np.zeros(len(words) + 1, np.int64)
        return subword_buckets(words, *self.subwords, _MOST_ROWS)

    def _start(self, rows: int, labels: int, rng: Generator) -> Arrays:
        """Vectors start at zero, so that those which no labelled text uses add no noise."""
        output = random_output(labels, self.width(labels), rng)
        return {"table": lanes.zeros(rows, output.shape[1]), "output": output, "bias": np.zeros(labels, np.float32)}


def _step(
    bags: Bags, labels: Positions, paces: Singles, state: Arrays, chosen: Positions, share: float, rng: Generator
) -> None:
    rates = share * _RATE, share * _OUTPUT_RATE
    learn(bags, chosen, labels, paces, state["table"], state["output"], state["bias"], rates)


@subroutine
def _average(bags: Bags, text: int, table: Singles, met: NDArray[np.bool_], mean: Singles) -> Rows:
    """Fill in the mean of a text's distinct rows, and give those. `met` is false before and after."""
    first, end, count = bags.starts[text], bags.starts[text + 1], 0
    room = len(bags.grams) * (end - first)
    words = bags.tokens[first : end if len(bags.subwords) else first]
    for word in words:
        room += bags.subword_starts[word + 1] - bags.subword_starts[word]
    rows = np.empty(room, np.int32)
    for extra in range(len(bags.grams)):
        for at in range(first, end):
            rows[count] = bags.grams[extra, at]
            count += rows[count] >= 0
    for word in words:
        for entry in range(bags.subword_starts[word], bags.subword_starts[word + 1]):
            rows[count] = bags.subwords[entry]
            count += rows[count] >= 0
    distinct = 0
    for row in rows[:count]:
        lanes.prefetch(table, (row, 0))
        rows[distinct] = row
        distinct += not met[row]
        met[row] = True
    for row in rows[:distinct]:
        met[row] = False
    combine(table, rows, np.full(distinct, 1 / max(distinct, 1), np.float32), 0, distinct, mean)
    return rows[:distinct]


@kernel
def _encode(bags: Bags, chosen: Positions, table: Singles) -> Singles:
    means, met = np.empty((len(chosen), table.shape[1]), np.float32), np.zeros(len(table), np.bool_)
    for row, text in enumerate(chosen):
        _average(bags, text, table, met, means[row])
    return means


@kernel
def learn(
    bags: Bags,
    chosen: Positions,
    labels: Positions,
    paces: Singles,
    table: Singles,
    output: Singles,
    bias: Singles,
    rates: tuple[float, float],
) -> None:
    """A step up each chosen text's log likelihood. The table's is scaled to move the mean alike at every length."""
    work, odds = lanes.aligned(2, table.shape[1]), np.empty(len(bias), np.float32)
    mean, slope, met = work[0], work[1], np.zeros(len(table), np.bool_)
    for text in chosen:
        rows = _average(bags, text, table, met, mean)
        learn_label(output, bias, mean, labels[text], rates[1], odds, slope)
        for row in rows:
            add_to_row(table, row, np.float32(rates[0]) * paces[row], slope)
