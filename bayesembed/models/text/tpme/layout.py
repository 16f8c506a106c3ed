"""Messages and their model, as the arrays that compiled code reads.

The effects are the rows of one matrix, with a column for each person and padded to whole lanes. Each kind fills a
block of rows and has a scale. The likelihood never sees the padding, which simply follows the prior. Loops
over all effects index the matrix by `(0, cell)`, which runs on from row to row.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayesembed.data.messages import Messages
from bayesembed.models.text.tpme.features import WordFeatures
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.lanes import padded, zeros

KINDS = ("intercept", "position", "receiver", "sender", "popularity", "bond", "dyad", "word")
INTERCEPT, POSITION, RECEIVER, SENDER, POPULARITY, BOND, DYAD, WORD = range(len(KINDS))
# The scalars are the logarithm of each kind's scale, and then these.
LEVEL, USED, OWNED = range(len(KINDS), len(KINDS) + 3)
SCALARS = (*(f"{kind}_scale" for kind in KINDS), "level", "used_word_effect", "owned_word_effect")

MOST_WORD_EFFECTS = 2**20
SUMMED = 512  # cells that are added up in single precision, before the sum goes on in double
SMOOTHING = 1e-12  # added to squared distances, so that their roots have a gradient everywhere

Ints = NDArray[np.int64]


class Rows(NamedTuple):
    """A sparse matrix by rows."""

    starts: Ints
    columns: Ints
    values: Singles

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Rows":
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data.astype(np.float32))


class Layout(NamedTuple):
    n_people: int
    n_topics: int
    dim: int
    blocks: Ints  # each kind's first row, and the end of the last
    sent: Rows  # each person's messages
    recipients: Rows  # of each message
    features: Rows  # the weighted words of each message
    ownership: Singles  # word, person: see `WordFeatures`
    mean_echoes: Singles  # message, used or owned: likewise


def rows_of(layout: Layout, kind: str) -> slice:
    number = KINDS.index(kind)
    return slice(*layout.blocks[number : number + 2])


def block_sizes(model: Any, n_people: int, n_words: int) -> dict[str, int]:
    """The rows of each kind of effect. Only the commonest words have effects of their own."""
    return {
        "intercept": -(-model.topics // padded(n_people)),
        "position": model.topics * model.dim,
        "receiver": model.topics * model.receivers,
        "sender": int(model.dyads),
        "popularity": int(model.dyads),
        "bond": n_people * model.dyads,
        "dyad": n_people * model.dyads,
        "word": min(n_words, MOST_WORD_EFFECTS // n_people) * model.words,
    }


def lay_out(model: Any, messages: Messages, features: WordFeatures) -> Layout:
    n, corpus = messages.n_people, messages.corpus
    ownership = zeros(len(features.ownership), padded(n))
    ownership[:, :n] = features.ownership
    return Layout(
        n_people=n,
        n_topics=model.topics,
        dim=model.dim,
        blocks=np.cumsum([0, *block_sizes(model, n, corpus.n_words).values()]),
        sent=Rows.of(features.sent),
        recipients=Rows.of(messages.recipients),
        features=Rows.of(features.fitted),
        ownership=ownership,
        mean_echoes=features.fitted_echoes,
    )
