"""The test of a change in meaning, on texts whose topics are known."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesembed as be
from bayesembed.data.corpus import Corpus, running_text
from bayesembed.models.text.words.given import GivenVectors
from bayesembed.models.text.words.shift import _permute

WORDS = np.array([f"w{number}" for number in range(600)])
VECTORS = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 6)), WORDS)


def texts(count, rng, length=60):
    """A text keeps to one of ten topics and repeats its own phrases, so its tokens are far from independent."""
    chances = np.where(np.arange(600) % 10 == np.arange(10)[:, None], 1, 0.02) / np.arange(10, 610)
    phrases = [rng.choice(600, (12, 3), p=x / x.sum()) for x in chances[rng.integers(10, size=count)]]
    return [WORDS[each[rng.integers(12, size=length // 3)].ravel()].tolist() for each in phrases]


def fitted(source, vectors=VECTORS):
    corpus = running_text(source, 3)
    fit = GivenVectors.of(vectors.loc[corpus.vocabulary])
    fit._problem.corpus = corpus
    return fit


def test_without_texts_only_the_turned_vectors_are_compared():
    moved = VECTORS @ stats.ortho_group.rvs(6, random_state=0)
    moved.loc["w7"] *= -1
    table = GivenVectors.of(VECTORS).shift(GivenVectors.of(moved[::-1].drop("w9")))
    assert (list(table), len(table), table.index[0]) == (["cosine"], 599, "w7")
    np.testing.assert_allclose(table["cosine"], np.r_[-1, np.ones(598)], atol=1e-3)
    with pytest.raises(be.DataError, match="'w9' is not in the vocabulary of the other fit"):
        GivenVectors.of(VECTORS).shift(GivenVectors.of(moved.drop("w9")), ["w1", "w9"])
    with pytest.raises(be.DataError, match="in common"):
        GivenVectors.of(VECTORS[:5]).shift(GivenVectors.of(VECTORS[5:]))


@pytest.mark.system
def test_permutations_agree_with_enumeration():
    rows = np.random.default_rng(0).normal(size=(9, 4)).astype("f4") + np.float32(np.arange(9)[:, None] > 5)
    rows -= rows.mean(axis=0)
    sizes = [np.sum(rows[list(x)].sum(axis=0) ** 2) for x in itertools.combinations(range(9), 3)]
    exact, rng = np.mean(np.array(sizes) >= sizes[-1]), np.random.default_rng(1)
    made = [_permute(rows, 6, 10**6, rng)[2] for _ in range(400)]
    assert np.mean(made) == pytest.approx(10 / exact, abs=4 * stats.sem(made))


@pytest.mark.system
@pytest.mark.parametrize("sizes", [(400, 400), (100, 1500)])
def test_corpora_from_one_source_raise_few_false_alarms(sizes):
    rng = np.random.default_rng(0)
    tables = [fitted(texts(sizes[0], rng)).shift(fitted(texts(sizes[1], rng))) for _ in range(4)]
    assert sum(table["changed"].any() for table in tables) <= 1
    table = pd.concat(tables)
    is_rare = table[["uses", "other_uses"]].min(axis=1) < 15
    for p_values in (table["p_value"][is_rare], table["p_value"][~is_rare]):
        assert abs(np.mean(p_values <= 0.05) - 0.05) < 4 * np.sqrt(0.05 * 0.95 / len(p_values))


@pytest.mark.system
@pytest.mark.parametrize("as_one_text", [False, True])
def test_swapped_words_are_found(as_one_text):
    rng, swap = np.random.default_rng(1), {"w41": "w52", "w52": "w41"}
    sources = texts(800, rng), [[swap.get(word, word) for word in text] for text in texts(800, rng)]
    first, second = (fitted([np.concatenate(each)] if as_one_text else each) for each in sources)
    table = first.shift(second)
    assert set(table.index[:2]) == set(swap)
    assert 2 <= table["changed"].sum() <= 4
    assert first.shift(second, "w41")["changed"].tolist() == [True]


@pytest.mark.system
def test_texts_without_contexts_show_no_change():
    fit = fitted(Corpus(3 * [["w1"], ["w2"], []]))
    assert fit.shift(fit)["p_value"].tolist() == [1, 1]
