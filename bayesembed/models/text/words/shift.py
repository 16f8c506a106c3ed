"""Test whether a word keeps other company in one corpus than in another.

Two fits cannot be tested against each other directly: their spaces match only up to a rotation and noise, a rare
word's vector is shrunk by how rare it is, and a model takes for independent the uses that one text repeats. So both
corpora are described in one space that is blind to which is which, each text's uses of a word become one observation,
and the observations are permuted between the corpora.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus
from bayesembed.data.spool import renumber
from bayesembed.deferred import stats
from bayesembed.models.text.words.counting import cooccurrences
from bayesembed.models.text.words.problem import Vectors, unit
from bayesembed.numerics.compiling import kernel
from bayesembed.posterior.ranking import Ints

_DIM = 48
_MOST_CONTEXTS = 10_000  # the most frequent words, which describe the others
_MOST_TOKENS = 10_000_000  # of each corpus; beyond them, texts are sampled
_MOST_TEXTS = 120  # of each corpus, for one word
_FEWEST_TEXTS, _PASSAGES = 20, 100  # a corpus of fewer texts is cut into passages
_SETTLED = 10  # permutations that reach the observed statistic, after which a word's test stops
_FIRST_LIMIT, _LEAST_WORK = 1000, 100_000  # permutations of a word, and of all words together


class _Pooled(NamedTuple):
    """Both corpora, the first before the second."""

    corpus: Corpus
    n_first: int  # texts
    space: Vectors  # by corpus, word and coordinate: what a word adds to a context
    places: Ints  # of the tokens, sorted by word
    bounds: Ints
    window: int


def compare_contexts(
    first: Corpus, second: Corpus, shared: pd.Index, words: Ints, window: int, fdr: float, seed: int
) -> pd.DataFrame:
    """The `shift`, `p_value` and `q_value` of some of the `shared` words, given by their positions."""
    pooled = _pool(first, second, shared, window, np.random.default_rng(seed))
    shift, (reached, made) = np.zeros(len(words)), np.zeros((2, len(words)), int)
    limit, undecided = _FIRST_LIMIT, np.arange(len(words))
    while True:
        for row in undecided:
            rng = np.random.default_rng([seed, words[row]])
            contexts, n_first = _contexts(pooled, words[row], rng)
            shift[row], reached[row], made[row] = _permute(contexts, n_first, limit, rng)
        undecided = np.flatnonzero(reached < _SETTLED)
        # The more words stand out, the larger the p-value that the control of false discoveries lets pass.
        needed = max(2 * _SETTLED * len(words) / fdr, _LEAST_WORK) / max(len(undecided), 1)
        if not len(undecided) or limit >= needed:
            break
        limit = int(min(8 * limit, 1.5 * needed))
    # Besag and Clifford's p-value, in the form that holds whenever the test is stopped (Fischer and Ramdas, 2024).
    p_value = _SETTLED / (made + _SETTLED - reached)
    return pd.DataFrame({"shift": shift, "p_value": p_value, "q_value": stats.false_discovery_control(p_value)})


def _pool(first: Corpus, second: Corpus, shared: pd.Index, window: int, rng: np.random.Generator) -> _Pooled:
    """Only shared words stay, since `min_count` would set aside more of a smaller corpus."""
    is_few = min(first.n_texts, second.n_texts) < _FEWEST_TEXTS
    passage = max(min(first.n_tokens, second.n_tokens, _MOST_TOKENS) // _PASSAGES, 4 * window)
    parts = []
    for corpus in (first, second):
        if is_few:
            cuts = np.union1d(corpus.starts, np.arange(0, corpus.n_tokens, passage))
            corpus = Corpus.of_numbers(corpus.vocabulary, corpus.tokens, cuts)
        if corpus.n_tokens > _MOST_TOKENS:
            corpus = corpus.take(rng.random(corpus.n_texts) < _MOST_TOKENS / corpus.n_tokens)
        parts.append(renumber(corpus.tokens, corpus.starts, shared.get_indexer(corpus.vocabulary)))
    (tokens, starts), (more, later) = parts
    both = Corpus.of_numbers(shared, np.concatenate([tokens, more]), np.r_[starts[:-1], later + len(tokens)])
    space = _space(both, window, rng)
    # What all of a corpus's contexts have in common, such as its period's style, is no change in any one word.
    usual = [np.bincount(each, minlength=len(shared)) @ space / max(len(each), 1) for each in (tokens, more)]
    places, bounds = np.argsort(both.tokens, kind="stable"), np.r_[0, both.uses.cumsum()]
    centred = (space - np.array(usual)[:, None]).astype(np.float32)
    return _Pooled(both, len(starts) - 1, centred, places, bounds, window)


def _space(corpus: Corpus, window: int, rng: np.random.Generator) -> Vectors:
    """Vectors from positive pointwise mutual information, shortened for the frequent words that say least."""
    from sklearn.utils.extmath import randomized_svd

    counts = cooccurrences(corpus, window, "linear")[
        :, np.argsort(-corpus.uses, kind="stable")[:_MOST_CONTEXTS]
    ].tocoo()
    rows, columns = counts.sum(axis=1), counts.sum(axis=0) ** 0.75
    counts.data = np.log(counts.data * columns.sum() / (rows[counts.row] * columns[counts.col])).clip(0)
    counts.eliminate_zeros()
    left, sizes, _ = randomized_svd(counts.tocsr(), _DIM, n_iter=2, random_state=int(rng.integers(2**31)))
    space = unit(left * np.sqrt(sizes))
    return unit(space - space.mean(axis=0)) / (1 + 1000 * corpus.uses / corpus.n_tokens)[:, None]


def _contexts(pooled: _Pooled, word: int, rng: np.random.Generator) -> tuple[Vectors, int]:
    """For each text that uses the word, the direction in which its contexts depart from the word's usual one."""
    corpus, places = pooled.corpus, pooled.places[pooled.bounds[word] : pooled.bounds[word + 1]]
    texts = np.searchsorted(corpus.starts, places, side="right") - 1
    edges = np.flatnonzero(np.diff(texts, prepend=-1, append=-1))
    sides = np.split(np.arange(len(edges) - 1), [np.searchsorted(texts[edges[:-1]], pooled.n_first)])
    first, second = (rng.permutation(side)[:_MOST_TEXTS] for side in sides)
    kept = np.concatenate([first, second])
    spans = np.column_stack([edges[kept], edges[kept + 1], texts[edges[kept]]])
    sums, sizes = _sum_contexts(corpus.tokens, corpus.starts, places, spans, pooled.space, len(first), pooled.window)
    directions = unit(sums - sizes[:, None] * (sums.sum(axis=0) / max(sizes.sum(), 1)))
    return directions - directions.sum(axis=0) / max(len(kept), 1), len(first)


@kernel
def _sum_contexts(
    tokens: NDArray, starts: NDArray, places: NDArray, spans: NDArray, space: NDArray, n_first: int, window: int
) -> tuple[NDArray, NDArray]:
    sums, sizes = np.zeros((len(spans), space.shape[2]), np.float32), np.zeros(len(spans), np.float32)
    for row in range(len(spans)):
        side, text = int(row >= n_first), spans[row, 2]
        for place in places[spans[row, 0] : spans[row, 1]]:
            for near in range(max(place - window, starts[text]), min(place + window + 1, starts[text + 1])):
                if near != place:
                    weight, vector = np.float32(window + 1 - abs(near - place)), space[side, tokens[near]]
                    sizes[row] += weight
                    for axis in range(len(vector)):
                        sums[row, axis] += weight * vector[axis]
    return sums, sizes


def _permute(contexts: Vectors, n_first: int, limit: int, rng: np.random.Generator) -> tuple[float, int, int]:
    """The distance between the corpora's mean rows less what chance gives, and the permutations that reach it, of all.

    The rows sum to zero, so the sum over the smaller side says everything.
    """
    count, smaller = len(contexts), min(contexts[:n_first], contexts[n_first:], key=len)
    if not (pairs := n_first * (count - n_first)):
        return 0.0, _SETTLED, _SETTLED
    observed = float(np.linalg.norm(smaller.sum(axis=0)))
    by_chance = float(np.linalg.norm(contexts)) * (pairs / (count * (count - 1))) ** 0.5
    bar = observed**2 * (1 - 1e-4) - 1e-9  # so that rounding breaks no tie
    reached, made = _count_reaching(contexts, np.arange(count), len(smaller), bar, limit, rng)
    return max(observed - by_chance, 0) * count / pairs, reached, made


@kernel
def _count_reaching(
    contexts: NDArray, order: NDArray, size: int, bar: float, limit: int, rng: np.random.Generator
) -> tuple[int, int]:
    total, reached, made = np.zeros(contexts.shape[1], np.float32), 0, 0
    while reached < _SETTLED and made < limit:
        for slot in range(size):
            other = slot + int(rng.random() * (len(order) - slot))
            order[slot], order[other] = order[other], order[slot]
        for slot in range(size):
            row = np.uint64(order[slot])
            for axis in range(len(total)):
                total[axis] += contexts[row, axis]
        square = 0.0
        for axis in range(len(total)):
            square += total[axis] * total[axis]
            total[axis] = 0
        reached += square >= bar
        made += 1
    return reached, made
