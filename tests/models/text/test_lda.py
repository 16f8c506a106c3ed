import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesembed as be
from bayesembed.models.text.topics.matching import match_topics, stability


@pytest.fixture(scope="module")
def fit(office, short_fit):
    return short_fit(be.LDA(2), office)


def tax_topic(fit):
    return next(topic for topic, words in fit.topics().words.items() if words[0].startswith("tax"))


def test_planted_topics_are_found_and_matched_across_chains(fit):
    table = fit.topics()
    assert set(table.words[tax_topic(fit)]) == {f"tax{k}" for k in range(10)}
    assert table.stability.min() > 0.97
    assert table.share.sum() == pytest.approx(1)
    assert (fit.idata.posterior["word_chances"].sel(word="tax1", topic=tax_topic(fit)) > 0.03).all()
    is_tax = fit.data.texts.str.startswith("tax")
    assert fit.mixtures()[tax_topic(fit)][is_tax].min() > 0.9


def test_new_texts_are_scored_alike_wherever_they_stand(fit):
    table = pd.DataFrame({"text": ["parks1 parks2", "tax1 tax2 nonsense", "", None], "topic": tax_topic(fit)})
    predicted = fit.predict(table)
    np.testing.assert_allclose(predicted["mean"], [0, 1, 0.5, 0.5], atol=0.1)
    pd.testing.assert_frame_equal(fit.predict(table[::-1]), predicted[::-1])
    assert fit.rank(text="tax3 tax4", k=1).index.tolist() == [tax_topic(fit)]
    assert fit.rank(topic=tax_topic(fit), k=1).index[0].startswith("tax")
    with pytest.raises(be.DataError, match="2 is not a topic"):
        fit.predict(table.assign(topic=2))


def test_an_empty_text_keeps_its_row_and_gets_the_prior_mixture(short_fit):
    fit = short_fit(be.LDA(3), [["rain", "wind"], [], ["sun"]], draws=1000)
    assert np.isfinite(fit.embedding()).all(axis=None)
    np.testing.assert_allclose(fit.mixtures().loc[1], 1 / 3, atol=0.03)


def test_a_default_fit_of_a_small_clear_corpus_converges():
    texts = 10 * ["rain wind storm rain", "goal match team goal", "storm wind flood", "team coach match"]
    assert be.LDA(2).fit(texts, progress=False).diagnostics.ok


def test_coherence_follows_its_definition(short_fit):
    fit = short_fit(be.LDA(1), [["a", "a", "a", "b"], ["a", "b", "b"], ["a", "c"]])
    assert fit.coherence(3).item() == pytest.approx(np.log(3 / 3) + np.log(2 / 3) + np.log(1 / 2))


def test_matching_undoes_any_relabelling_and_stability_sees_other_topics():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(200, 0.05), 6)
    shuffled = np.array([rng.permutation(topics) for _ in range(50)])
    matched = shuffled[np.arange(50)[:, None], match_topics(shuffled)]
    np.testing.assert_array_equal(matched, np.broadcast_to(matched[0], matched.shape))
    np.testing.assert_allclose(stability(np.array([[[[1, 0], [0.5, 0.5]]], [[[0, 1], [0.5, 0.5]]]])), [0, 1])


def test_simulated_topics_are_recovered_and_the_checks_pass(short_fit):
    model = be.LDA(3, topic_concentration=dist.LogNormal(-0.5, 0.1), word_concentration=dist.LogNormal(-2, 0.1))
    corpus, truth = model.simulate([[f"w{(7 * text + k) % 60}" for k in range(30)] for text in range(200)], seed=1)
    fit = short_fit(be.LDA(3), corpus)
    found = fit.idata.posterior["word_chances"].mean(["chain", "draw"]).to_numpy()
    assert np.minimum(found[:, None], truth.values["word_chances"]).sum(axis=2).max(axis=0).min() > 0.9
    assert fit.check(n=100).table.p_value.between(0.005, 0.995).all()


@settings(deadline=None, derandomize=True, max_examples=25)
@given(st.lists(st.lists(st.sampled_from("abcd"), max_size=4), min_size=1, max_size=4), st.sampled_from([1, 3, 20]))
def test_any_small_corpus_gives_mixtures_that_sum_to_one(short_fit, texts, topics):
    fit = short_fit(be.LDA(topics), texts, engine=be.Gibbs(warmup=5), draws=5, chains=2)
    np.testing.assert_allclose(fit.mixtures().sum(axis=1), np.ones(len(texts)))
    assert fit.rank(text="a", k=topics)["mean"].sum() == pytest.approx(1)


def test_a_saved_fit_opens_whole_and_reports(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(be.load(tmp_path / "fit.nc").topics(), fit.topics())
    assert "tax1" in fit.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(fit.plot().axes[0].patches) == 2


def test_an_unused_topic_has_no_stability_and_an_empty_text_keeps_the_prior(short_fit):
    rng = np.random.default_rng(0)
    texts = [[f"{subject}{k}" for k in rng.integers(10, size=12)] for subject in 60 * ["tax", "parks"]]
    fit = short_fit(be.LDA(6), [*texts, []], chains=1, engine=be.Gibbs(warmup=3000))
    topics = fit.topics().sort_values("share")
    assert np.isnan(topics.stability.iloc[0])
    assert topics.stability.iloc[-1] > 0.9
    assert fit.mixtures().iloc[-1].tolist() == pytest.approx(6 * [1 / 6])
