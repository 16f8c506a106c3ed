import numpy as np
import pytest

import bayesembed as be
from bayesembed.models.text.words import counting
from bayesembed.models.text.words.counting import cooccurrences


def pair_by_pair(corpus, window, decay, weights):
    counts = {}
    for text, weight in enumerate(weights):
        words = corpus.tokens_of(text).tolist()
        for i, word in enumerate(words):
            for j, other in enumerate(words):
                if weight and 0 < (d := abs(i - j)) <= window:
                    share = {"flat": 1, "linear": 1 - (d - 1) / window, "harmonic": 1 / d}[decay]
                    counts[word, other] = counts.get((word, other), 0) + weight * share
    return counts


@pytest.mark.parametrize("seed", range(9))
def test_counts_are_those_of_a_plain_loop(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(counting, "_PAIRS_AT_ONCE", int(rng.choice([1, 50, 10**6])))
    n_words, n_texts = [(3, 5), (100, 30), (20_000, 900)][seed // 3]
    lengths = rng.integers(0, 25, n_texts) * (rng.random(n_texts) < 0.8)
    corpus = be.Corpus([[f"w{word}" for word in rng.integers(n_words, size=length)] for length in lengths])
    window, decay = int(rng.choice([1, 4, 1000])), ["flat", "linear", "harmonic"][seed % 3]
    weights = rng.poisson(1, n_texts) / 2
    counts = cooccurrences(corpus, window, decay, weights)
    expected = pair_by_pair(corpus, window, decay, weights)
    assert counts.has_canonical_format
    assert list(zip(*counts.tocoo().coords, strict=True)) == sorted(expected)
    np.testing.assert_allclose(counts.data, [expected[pair] for pair in sorted(expected)], rtol=1e-5)


def test_texts_of_one_word_or_none_have_no_pairs():
    assert cooccurrences(be.Corpus([["a"], [], ["b"]]), 5).nnz == 0
    assert cooccurrences(be.Corpus([[]]), 5).shape == (0, 0)


def test_too_many_pairs_and_bad_weights_are_refused(monkeypatch):
    corpus = be.Corpus([list("abcdef")])
    with pytest.raises(ValueError, match="one weight"):
        cooccurrences(corpus, 2, weights=[-1])
    monkeypatch.setattr(counting, "PAIRS", counting.PAIRS._replace(most=10))
    with pytest.raises(be.DataError, match="min_count"):
        cooccurrences(corpus, 2)
