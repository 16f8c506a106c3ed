"""ConvDic on texts."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import circulant
from sklearn.decomposition import PCA

import bayesembed as be
from bayesembed.models.text.sentences.conv_dic.coordinates import of_one_hots, skewed_axes

RNG = np.random.default_rng(0)
WORDS = [f"w{number}" for number in range(12)]
TEXTS = [" ".join(RNG.choice(WORDS[6 * (n % 2) :][:6], RNG.integers(2, 9))) for n in range(40)] + [""]
VECTORS = pd.DataFrame(RNG.exponential(size=(13, 3)), [*WORDS, "extra"])


def test_a_vector_holds_the_largest_activations_and_the_totals():
    fit = be.ConvDic(vectors=VECTORS, width=4, pool=2).fit(TEXTS, progress=False)
    draw = {site: x[0, 0] for site, x in fit._run.sites.items()}
    words = ["w3", "extra", "w0", "w3", "w9"]
    signals, peaks = (VECTORS.loc[words].to_numpy() @ draw["axes"] - draw["centre"]).T, []
    for signal, (_, filters) in zip(signals, fit.filters().groupby("coordinate"), strict=True):
        dense = np.hstack([circulant(np.r_[each, 0]) for each in filters.to_numpy()])
        peaks += [np.sort(each)[:-3:-1] for each in np.split(np.linalg.pinv(dense) @ signal, 2)]
    expected = np.concatenate([x / np.linalg.norm(x) for x in (np.ravel(peaks), signals.sum(axis=1))])
    vectors = fit.transform(["w1", "", [*words, "unseen"], words[::-1]])
    np.testing.assert_allclose(vectors[2], expected, atol=1e-5)
    assert not vectors[1].any()
    assert not np.allclose(vectors[2], vectors[3], atol=1e-3)


def test_one_hot_coordinates_are_principal_components():
    corpus = be.Corpus(TEXTS)
    components = PCA(3).fit(np.eye(corpus.n_words)[corpus.tokens])
    projected = of_one_hots(corpus.counts(), 3)[corpus.tokens]
    np.testing.assert_allclose(np.cov(projected.T), np.diag(components.explained_variance_), atol=1e-6)


def test_skewed_sources_are_unmixed():
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(4, 4))).Q
    turn = mixing @ skewed_axes(np.float32((rng.exponential(size=(5000, 4)) - 1) @ mixing))
    assert (turn.max(axis=1) > 0.99).all()


@pytest.mark.system
@pytest.mark.parametrize("settings", [{}, {"coordinates": "one-hot"}, {"vectors": VECTORS}])
def test_replicates_differ_and_survive_saving(settings, tmp_path):
    with pytest.warns(be.ConvergenceWarning, match="50 replicates"):
        fit = be.ConvDic(3, width=3, **settings).fit(TEXTS, engine="bootstrap", chains=1, draws=3, progress=False)
    assert fit.predict(pd.DataFrame({"text": TEXTS[:1], "other": TEXTS[1:2]}))["sd"][0] > 0
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(be.load(tmp_path / "fit.nc").transform(TEXTS), fit.embedding().filter(like="mean"))


@pytest.mark.system
def test_neighbours_share_a_topic():
    best = be.ConvDic(4).fit(TEXTS, progress=False).rank(text="w0 w1 w2")
    assert {word for text in best.index for word in text.split()} <= set(WORDS[:6])


@pytest.mark.system
@pytest.mark.parametrize("texts", [["fox"], ["red fox", "", "grey owl"]])
def test_tiny_corpora_give_finite_vectors(texts):
    assert np.isfinite(be.ConvDic().fit(texts, progress=False).transform(texts)).all()


@pytest.mark.parametrize(
    ("settings", "texts", "message"),
    [
        ({}, ["", "?"], "No text has a word"),
        ({}, np.ones((3, 3)), "decompose"),
        ({"filters": 10}, TEXTS, "at most 9"),
        ({"vectors": VECTORS}, ["unseen"], "a word of `vectors`"),
        ({"vectors": VECTORS.reset_index()}, TEXTS, "words as its index"),
        ({"vectors": VECTORS.reindex(["w0", "gap"])}, TEXTS, "'gap' is missing"),
        ({"vectors": VECTORS.iloc[[0, 0]]}, TEXTS, "several rows for 'w0'"),
    ],
)
def test_bad_input_is_named(settings, texts, message):
    with pytest.raises(be.DataError, match=message):
        be.ConvDic(**settings).fit(texts, progress=False)
