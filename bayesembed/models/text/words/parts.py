"""Parts of a corpus, without a copy of its tokens."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus
from bayesembed.inference.engine import Generator
from bayesembed.numerics.compiling import kernel

_FEWEST_PASSAGES, _SHORTEST_CUT = 64, 20


class Part(NamedTuple):
    """Passage `i` is `tokens[starts[i]:starts[i + 1]]`, and belongs to the part if `kept[i]`."""

    starts: NDArray[np.int64]
    kept: NDArray[np.bool_]

    @classmethod
    def whole(cls, corpus: Corpus) -> "Part":
        return cls(np.array(corpus.starts), np.ones(corpus.n_texts, bool))

    def uses(self, corpus: Corpus) -> NDArray[np.int64]:
        """How often each word is used."""
        return corpus.uses if self.kept.all() else _count(np.asarray(corpus.tokens), *self, corpus.n_words)


def cut(starts: NDArray[np.int64], longest: int) -> NDArray[np.int64]:
    """The starts of passages, when longer texts are cut into equal ones."""
    lengths = np.diff(starts)
    pieces = (-(-lengths // longest)).clip(1)
    text = np.repeat(np.arange(len(lengths)), pieces)
    piece = np.arange(len(text)) - np.repeat(pieces.cumsum() - pieces, pieces)
    return np.append(starts[text] + lengths[text] * piece // pieces[text], starts[-1])


def halves(corpus: Corpus, rng: Generator) -> list[Part]:
    """Texts stay whole, as the words of one are not independent, unless there would be too few to deal out."""
    starts = cut(corpus.starts, max(corpus.n_tokens // _FEWEST_PASSAGES, _SHORTEST_CUT))
    by_length = np.lexsort([rng.random(len(starts) - 1), np.diff(starts)])
    coins = rng.random(-(-len(by_length) // 2)) < 0.5
    kept = np.empty(len(by_length), bool)
    kept[by_length] = np.column_stack([coins, ~coins]).ravel()[: len(kept)]
    return [Part(starts, kept), Part(starts, ~kept)]


def halves_of_each(corpus: Corpus, rng: Generator) -> list[Part]:
    """Each part has the beginning or the end of every text."""
    middles, coins = (corpus.starts[:-1] + corpus.starts[1:]) // 2, rng.random(corpus.n_texts) < 0.5
    starts = np.append(np.column_stack([corpus.starts[:-1], middles]), corpus.n_tokens)
    kept = np.column_stack([coins, ~coins]).ravel()
    return [Part(starts, kept), Part(starts, ~kept)]


@kernel
def _count(tokens: NDArray, starts: NDArray, kept: NDArray, n_words: int) -> NDArray[np.int64]:
    uses = np.zeros(n_words, np.int64)
    for passage in np.flatnonzero(kept):
        for word in tokens[starts[passage] : starts[passage + 1]]:
            uses[word] += 1
    return uses
