"""The classifiers of texts, on simulated texts whose labels are known."""

import numpy as np
import pandas as pd
import pytest

import bayesembed as be
from bayesembed.models.text.classifiers import model as shared
from bayesembed.models.text.classifiers.regions import MOST_REGIONS

SMALL = {"neurons": 32, "view_dim": 16, "folds": 2}
MODELS = [be.FastTextClassifier(), be.RegionCNN(**SMALL, views="all")]
both = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
TINY = ["good film", "a good plot", "bad film", "a bad plot", "", "film"], ["pos", "pos", "neg", "neg", "neg", None]


def fitted(model, texts, labels, **options):
    return model.fit((texts, labels), **{"progress": False, "threads": 1} | options)


def topical(rng, count, words=100, purity=0.65, length=12):
    """Each label has its own words, and a share `purity` of a text's words are its label's."""
    labels = rng.integers(2, size=count)
    sides = np.where(rng.random((count, length)) < purity, labels[:, None], 1 - labels[:, None])
    return (sides * words + rng.integers(words, size=sides.shape)).astype(str).tolist(), labels


def error(fit, texts, labels):
    return np.mean(fit.classify(texts)["label"] != labels)


@pytest.mark.system
@both
def test_stated_chances_are_not_above_the_share_that_is_right(model):
    rng = np.random.default_rng(0)
    fit, (texts, labels) = fitted(model, *topical(rng, 1000)), topical(rng, 3000)
    stated, right = fit.classify(texts)["mean"].mean(), 1 - error(fit, texts, labels)
    assert right > 0.76  # the best possible is 0.85
    assert right - 0.08 < stated < right + 0.04  # the error of 1,000 held-out and 3,000 new texts is 0.015


@pytest.mark.system
@both
def test_memorised_labels_give_no_confidence(model):
    """Each text has words of its own, so the networks and parsup's teachers can learn any labels by heart."""
    rng = np.random.default_rng(0)
    texts, labels = [[f"{text}-{word % 4}" for word in range(16)] for text in range(400)], rng.integers(2, size=400)
    fit = fitted(model, texts, labels)
    assert error(fit, texts, labels) < 0.2
    assert fit.labels()["recall"].mean() == pytest.approx(0.5, abs=0.08)
    assert fit._problem.tested_chances.max(axis=1).mean() < 0.56


@pytest.mark.system
def test_only_sequences_and_bigrams_see_the_order_of_words():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=400)
    noise = rng.integers(20, size=(2, 400, 4)).astype(str).tolist()
    texts = [[*a, *["dog", "bites"][:: 2 * y - 1], *b] for a, b, y in zip(*noise, labels, strict=True)]
    models = be.RegionCNN(**SMALL, views=None), be.FastTextClassifier(), be.FastTextClassifier(ngrams=1)
    errors = [error(fitted(model, texts[:200], labels[:200]), texts[200:], labels[200:]) for model in models]
    assert max(errors[:2]) < 0.03 < 0.38 < errors[2]


@pytest.mark.system
@pytest.mark.parametrize("views", ["unsup", "unsup3", "parsup"])
def test_views_carry_labels_to_words_that_only_unlabelled_texts_hold(views):
    rng = np.random.default_rng(0)
    (texts, labels), test = (topical(rng, count, words=500, purity=0.9, length=20) for count in (1500, 500))
    few = [*labels[:40], *[None] * 1460]
    plain, helped = (error(fitted(be.RegionCNN(**SMALL, views=x), texts, few), *test) for x in (None, views))
    assert helped < plain / 2


@pytest.mark.system
def test_subwords_classify_unseen_words():
    stems = [first + second for first in "bdfgklmn" for second in "aeiou"]
    texts = [stem + ending for stem in stems for ending in ("ning", "tion")]
    fit = fitted(be.FastTextClassifier(subwords=(3, 5)), texts, ["verb", "noun"] * len(stems))
    assert fit.classify(["xyzning", "xyztion"])["label"].tolist() == ["verb", "noun"]


@pytest.mark.system
@both
def test_the_verbs_agree_on_a_tiny_corpus_with_empty_and_unseen_texts(model):
    fit = fitted(model, *TINY)
    new = pd.Series(["good", "bad", "", "zzz", None], list("vwxyz"))
    best, chances = fit.classify(new), fit.probabilities(new)
    assert best["label"][:2].tolist() == ["pos", "neg"]
    assert best.index.equals(new.index)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(chances.max(axis=1), best["mean"])
    np.testing.assert_array_equal(fit.transform(["", None]), 0)
    np.testing.assert_allclose(fit.rank(text="good")["mean"][["neg", "pos"]], chances.loc["v"])
    np.testing.assert_allclose(fit.log_predictive((["bad", "good"], [None, "neg"])), np.log(chances.loc["v", "neg"]))
    assert fit.rank(label="pos").index.tolist() == ["film"]
    assert fit.classify([]).empty
    with pytest.raises(be.DataError, match="'poss' is not one of the fitted labels"):
        fit.rank(label="poss", candidates=["good"])


@pytest.mark.system
@both
def test_the_seed_alone_decides_the_result(model):
    texts, labels = topical(np.random.default_rng(0), 40)
    options = {}, {"threads": 3, "engine": "point"}, {"seed": 1}
    fits = [fitted(model, texts, labels, **each) for each in options]
    first, same, other = (fit.transform(texts) for fit in fits)
    np.testing.assert_array_equal(first, same)
    assert not np.allclose(first, other)
    assert fits[1].classify(texts)["lower"].isna().all()


@pytest.mark.system
@pytest.mark.parametrize("regions", ["sequence", "bag"])
def test_long_and_repetitive_texts_are_trained_on_and_read_to_the_end(regions):
    texts = [*TINY[0], "buy now " * 3 * MOST_REGIONS]
    fit = fitted(be.RegionCNN(**SMALL, regions=regions, views="all", epochs=5), texts, [*TINY[1], "neg"])
    short, long, without = fit.transform(["zzz " * 40 + "good", "zzz " * 8 * MOST_REGIONS + "good", "zzz " * 41])
    np.testing.assert_allclose(short, long, atol=1e-5)
    assert np.isfinite(long).all()
    assert not np.allclose(long, without)


@pytest.mark.system
def test_a_fit_that_runs_out_of_time_says_so():
    with pytest.warns(be.ConvergenceWarning, match="cut the training short"):
        fitted(be.FastTextClassifier(), *TINY, max_time=1e-6)


@pytest.mark.parametrize(
    ("texts", "labels", "cause"),
    [
        (list("abcd"), [1] * 4, "1 distinct label"),
        (list("abcd"), [None] * 4, "0 distinct labels"),
        (list("abcd"), [1, 2, 1, None], "cannot fill 4 folds"),
        (["", "?", "", ""], [1, 2, 1, 2], "No labelled text has a word"),
        (["a"] * 2001, range(2001), "from 2 to 2,000"),
    ],
)
def test_data_that_cannot_be_fitted_are_refused(texts, labels, cause):
    with pytest.raises(be.DataError, match=cause):
        fitted(be.RegionCNN(), texts, labels)


def test_networks_too_large_for_memory_are_refused_before_they_are_made():
    texts = np.arange(4000).astype(str).reshape(4, -1).tolist()
    with pytest.raises(be.DataError, match=f"The limit is {shared.WEIGHTS.most:,}"):
        fitted(be.RegionCNN(4096, size=100), texts, [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("kind", "setting", "value"),
    [
        (be.RegionCNN, "views", "unsup2"),
        (be.RegionCNN, "regions", "bow"),
        (be.RegionCNN, "size", 0),
        (be.RegionCNN, "folds", 1),
        (be.FastTextClassifier, "subwords", True),
        (be.FastTextClassifier, "subwords", (4, 3)),
        (be.FastTextClassifier, "epochs", 0),
    ],
)
def test_bad_settings_are_named(kind, setting, value):
    with pytest.raises(be.DataError, match=setting):
        kind(**{setting: value})
