"""Evaluations of sentences, on texts that are only the numbers of rows of known vectors."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import bayesembed as be
from bayesembed.evaluate import paraphrase_detection, sentence_classification, sentence_similarity


def rows_of(vectors):
    return lambda texts: vectors[np.array(texts, int)]


def pairs_of(count, **outcome):
    return pd.DataFrame({"text": np.arange(count), "other": count + np.arange(count), **outcome})


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_accuracy_is_near_the_best_possible(kind):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=2000)
    vectors = kind(1e4 * (rng.normal(size=(2000, 4)) + labels[:, None]))
    found = sentence_classification(rows_of(vectors), range(2000), labels, folds=3, prob=0.99).loc["accuracy"]
    best = stats.norm.cdf(1)
    assert found.lower < best < found.upper
    assert found.upper - found.lower == pytest.approx(2 * 2.576 * np.sqrt(best * (1 - best) / 2000), rel=0.1)


def test_labels_that_could_be_learned_by_heart_score_as_chance():
    vectors = np.random.default_rng(0).normal(size=(120, 300))
    found = sentence_classification(rows_of(vectors), range(120), 40 * list("abc"), folds=2, prob=0.99).loc["accuracy"]
    assert found.lower < 1 / 3 < found.upper


def test_paraphrases_are_scored_against_the_test_labels():
    first, noise = np.random.default_rng(0).normal(size=(2, 400, 20))
    is_same = np.arange(400) % 2 == 0
    encoder = rows_of(np.vstack([first, np.where(is_same[:, None], first, noise)]))
    pairs = pairs_of(400, label=is_same | (np.arange(400) >= 360))  # 20 paraphrases that cannot be found
    found = paraphrase_detection(encoder, pairs[:200], pairs[200:])
    np.testing.assert_allclose(found.estimate, [180 / 200, 2 * 100 / (100 + 120)])
    assert ((found.lower < found.estimate) & (found.estimate < found.upper)).all()


def test_pearsons_interval_is_fishers_for_normal_scores():
    cosines, scores = np.random.default_rng(0).multivariate_normal([0, 0], [[0.01, 0.06], [0.06, 1]], 900).T
    vectors = np.vstack([np.tile([3.0, 0], (900, 1)), np.c_[cosines, np.sqrt(1 - cosines**2)]])
    found = sentence_similarity(rows_of(vectors), pairs_of(900, score=scores)).loc["Pearson"]
    expected = stats.pearsonr(cosines, scores)
    assert found.estimate == pytest.approx(expected.statistic, abs=1e-6)
    np.testing.assert_allclose([found.lower, found.upper], expected.confidence_interval(0.9), atol=0.005)


@pytest.mark.parametrize(
    ("encoder", "labels", "message"),
    [
        (rows_of(np.eye(8)), "aaaabbb", "one label for each"),
        (rows_of(np.eye(8)), "aaaaaaaa", "two classes"),
        (rows_of(np.eye(8)), "aaaaaabb", "class 'b'"),
        (rows_of(np.full((8, 2), np.nan)), "aaaabbbb", "not finite"),
        (lambda texts: np.eye(3), "aaaabbbb", "a row for each"),
        (be.ConvDic(), "aaaabbbb", "a fit with `transform`"),
    ],
)
def test_bad_input_is_named(encoder, labels, message):
    with pytest.raises(be.DataError, match=message):
        sentence_classification(encoder, range(8), list(labels))
