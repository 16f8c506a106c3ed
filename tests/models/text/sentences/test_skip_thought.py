"""SkipThought and the documents that it reads."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesembed as be

TOPICS = [[f"{letter}{number}" for number in range(10)] for letter in "abcd"]


def sentences(topic, count, rng):
    return [" ".join(rng.choice(TOPICS[topic], rng.integers(1, 4))) for _ in range(count)]


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    documents = [sentences(number % 4, 5, rng) for number in range(100)]
    return be.SkipThought(16, form="combine", word_dim=8).fit(documents, engine=be.Point(200), progress=False)


def test_triples_never_cross_documents():
    texts = {"x": 'Mr. A. Fox ran. "Why?" He hid!', "y": None, "z": [["a"], "b c", "", "d", "e"], "w": "One.\n\nTwo"}
    documents = be.Documents(texts)
    assert documents.corpus.texts.tolist() == ["mr a fox ran", "why", "he hid", "a", "b c", "d", "e", "one", "two"]
    assert "".join(documents.corpus.index) == "xxxzzzzww"
    assert documents.middles.tolist() == [1, 4, 5]
    lines = ["a", "b", "", "c", "the", "e"]
    assert be.Documents(lines, split=False).middles.tolist() == be.Documents(be.Corpus(lines)).middles.tolist() == [3]


@pytest.mark.system
@pytest.mark.parametrize(
    ("texts", "engine", "message"),
    [(["a", "b", "c"], "auto", "split=False"), ([""], "auto", "No text"), (["a. b. c"], "bootstrap", "10 documents")],
)
def test_too_little_running_text_is_refused(texts, engine, message):
    with pytest.raises(be.DataError, match=message):
        be.SkipThought().fit(texts, engine=engine)


@pytest.mark.system
def test_a_vector_is_the_last_state_of_the_papers_gru(fit):
    def last_state(gru, words):
        state = np.zeros(gru.units)
        for word in 8 * words:
            reset, update, proposal = np.split(word @ gru.inputs + gru.bias, 3)
            reset, update = np.split(expit(np.r_[reset, update] + state @ gru.gates), 2)
            state = (1 - update) * state + update * np.tanh(proposal + (reset * state) @ gru.proposal)
        return state

    tokens, expected = fit.data.corpus.vocabulary.get_indexer(["a1", "b2", "c3"]), []
    for network in fit._problem.networks(fit._run.sites["weights"][0, 0]):
        words = network.words[tokens]
        state = np.concatenate([last_state(gru, words[:: 1 - 2 * way]) for way, gru in enumerate(network.encoders)])
        padded = jax.jit(type(network).encode)(network, network.words[[*tokens, 0, 1], None], np.arange(5)[:, None] < 3)
        np.testing.assert_allclose(padded[0], state, atol=1e-5)
        expected += [*state / np.linalg.norm(state)]
    vectors = fit.transform(["d1", "", "a1 b2 unseen c3", 50 * "a0 "])
    np.testing.assert_allclose(vectors[2], expected, atol=1e-5)
    assert not vectors[1].any()


@pytest.mark.system
def test_training_brings_together_sentences_that_share_only_their_documents(fit):
    pairs = [(a, b, a[0] == b[0]) for a, b in np.random.default_rng(0).choice(np.ravel(TOPICS), (300, 2)) if a != b]
    pairs = pd.DataFrame(pairs, columns=["text", "other", "score"])
    trained, untrained = (be.evaluate.sentence_similarity(each, pairs).iloc[0] for each in (fit, fit.untrained()))
    assert trained.lower > 0.7 > 0.3 > untrained.upper


@pytest.mark.system
def test_expansion_recovers_words_whose_given_vectors_are_linear_in_the_encoders(fit, tmp_path):
    learned = np.hstack([network.words for network in fit._problem.networks(fit._run.sites["weights"][0, 0])])
    given = pd.DataFrame(learned @ np.random.default_rng(0).normal(size=(16, 20)) + 1, fit.data.corpus.vocabulary)
    fit.expand(given.rename({"a1": "novel"})).save(tmp_path / "fit.nc")
    expanded = be.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(expanded.transform("b2 novel"), fit.transform("b2 a1"), atol=1e-3)
    with pytest.raises(be.DataError, match="knows 5 words"):
        fit.expand(given[:5])
