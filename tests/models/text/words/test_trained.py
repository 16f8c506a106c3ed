"""The models that learn by predicting words, as their users meet them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesembed as be
from bayesembed.models.text.words import parts
from bayesembed.models.text.words.simulation import simulate_texts

QUIET = {"progress": False}


def zipfian(n_words, n_tokens, length):
    rng, chances = np.random.default_rng(0), 1 / (np.arange(n_words) + 3)
    words = ["".join(rng.choice(list("abcdefgh"), 5)) + str(number) for number in range(n_words)]
    tokens = rng.choice(n_words, n_tokens, p=chances / chances.sum())
    return be.Corpus.of_numbers(words, tokens, np.arange(0, n_tokens + 1, length))


def pairs_among(words, count=200):
    pairs = pd.DataFrame(np.random.default_rng(0).choice(words, (count, 2)), columns=["word", "other"])
    return pairs[pairs["word"] != pairs["other"]]


@pytest.fixture(scope="module")
def corpus():
    return be.SkipGram(4).simulate(zipfian(200, 30_000, 15))[0]


def test_two_places_of_a_simulated_text_follow_the_closed_form():
    like, rng = zipfian(4, 60_000, 6), np.random.default_rng(1)
    vectors = rng.normal(0, 0.7, (4, 2))
    first, last = simulate_texts(like, vectors, rng).tokens.reshape(-1, 6)[:, [0, -1]].T
    counts, expected = np.bincount(4 * first + last).reshape(4, 4), np.exp(vectors @ vectors.T)
    for _ in range(100):  # the biases are whatever gives the margins
        expected *= counts.sum(axis=0) / expected.sum(axis=0)
        expected *= counts.sum(axis=1, keepdims=True) / expected.sum(axis=1, keepdims=True)
    assert stats.chisquare(counts.ravel(), expected.ravel(), ddof=6).pvalue > 0.001
    assert stats.chi2_contingency(counts).pvalue < 1e-20


@pytest.mark.parametrize("seed", range(5))
def test_halves_share_out_every_token_evenly_and_cut_only_texts_that_are_too_long(seed):
    rng = np.random.default_rng(seed)
    starts = np.append(0, np.append(rng.integers(0, 20, 40 * seed), 5000).cumsum())
    texts = be.Corpus.of_numbers(["a"], np.zeros(starts[-1]), starts)
    first, second = parts.halves(texts, rng)
    np.testing.assert_array_equal(first.kept, ~second.kept)
    np.testing.assert_array_equal(first.starts[: len(starts) - 1], starts[:-1])
    assert first.starts[-1] == starts[-1]
    assert np.diff(first.starts) @ first.kept == pytest.approx(starts[-1] / 2, rel=0.05)


@pytest.mark.parametrize(
    ("fitting", "message"),
    [
        (lambda: be.SkipGram().fit(["red fox", "grey owl"]), "Lower `min_count`"),
        (lambda: be.CBOW(min_count=1).fit(["red", "fox"]), "Nearly every text is one word"),
        (lambda: be.SkipGram().fit(zipfian(2000, 50_000, 10), engine="nuts"), "only tiny corpora"),
        (lambda: be.SkipGram().fit(["a b"], engine="gibbs"), "'halves', 'point', 'nuts'"),
        (lambda: be.SkipGram(window=101), "at most 100"),
        (lambda: be.FastText(shortest=4, longest=3), "longest"),
        (lambda: be.LBL(hierarchical=True), "cannot be `hierarchical`"),
        (lambda: be.ParagraphVectors(form="cbow"), "'dbow' or 'dm'"),
        (lambda: be.ParagraphVectors(min_count=1).fit(["red fox", ""]), "two or more"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_cause(fitting, message):
    with pytest.raises(ValueError, match=message):
        fitting()


@pytest.mark.system
@pytest.mark.parametrize(
    "model",
    [be.SkipGram(6, epochs=15), be.CBOW(6, epochs=15), be.FastText(6, epochs=10), be.SkipGram(40, epochs=10)],
    ids=lambda model: f"{type(model).__name__}{model.dim}",
)
def test_intervals_cover_the_cosines_of_common_and_of_rare_words(model):
    like, covered, widths = zipfian(800, 50_000, 20), [], []
    for seed in range(3):
        data, truth = model.simulate(like, seed)
        fit = model.fit(data, seed=seed, **QUIET)
        assert fit.diagnostics.ok
        for words in (data.vocabulary[:200], data.vocabulary[-300:]):
            table = fit.predict(pairs := pairs_among(words))
            covered.append(((table["lower"] < truth.score(pairs)) & (truth.score(pairs) < table["upper"])).mean())
            widths.append(table["sd"].mean())
    # The standard error of each mean is about 0.015.
    np.testing.assert_allclose(np.reshape(covered, (-1, 2)).mean(axis=0), 0.9, atol=0.05)
    assert model.dim > 6 or np.mean(widths[::2]) < 0.8 * np.mean(widths[1::2]) < 0.8 / np.sqrt(model.dim)


@pytest.mark.system
def test_the_seed_alone_decides_a_fit_and_its_vectors_are_the_point_estimate(corpus):
    model, pairs = be.SkipGram(4, epochs=8), pairs_among(corpus.vocabulary)
    one, two, other = (model.fit(corpus, threads=n, seed=seed, **QUIET) for n, seed in ((1, 3), (2, 3), (2, 4)))
    np.testing.assert_array_equal(one.score_draws(pairs), two.score_draws(pairs))
    np.testing.assert_array_equal(one.score_draws(pairs)[..., 7:9], one.score_draws(pairs[7:9]))
    assert not np.allclose(one.score_draws(pairs), other.score_draws(pairs))
    point = model.fit(corpus, engine="point", seed=3, threads=2, **QUIET)
    pd.testing.assert_frame_equal(point.vectors(), one.vectors())
    assert point.diagnostics.ok
    drawn, table = one.idata.posterior["vectors"], one.embedding()
    assert np.abs((drawn.mean(["chain", "draw"])[:, 0] - table["mean_0"]) / table["sd_0"]).max() < 5 / np.sqrt(200)
    assert point.predict(pairs)["sd"].isna().all()


@pytest.mark.system
def test_lock_free_training_agrees_with_the_ordinary_kind(corpus):
    pairs = pairs_among(corpus.vocabulary[:50])
    fits = (be.SkipGram(4, lock_free=x).fit(corpus, engine="point", threads=2, **QUIET) for x in (False, True))
    assert np.corrcoef([fit.predict(pairs)["mean"] for fit in fits])[0, 1] > 0.95


@pytest.mark.system
def test_training_that_is_cut_short_says_so(corpus):
    with pytest.warns(be.ConvergenceWarning, match="cut the training short"):
        be.SkipGram(4, epochs=10_000).fit(corpus, engine="point", max_time=0.01, **QUIET)


@pytest.mark.system
@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
@pytest.mark.parametrize("model", [be.SkipGram, be.CBOW, be.LBL, be.FastText, be.ParagraphVectors])
def test_a_corpus_of_four_words_gives_wide_intervals(model):
    fit = model(min_count=1).fit(["red fox", "", "grey owl", "red owl", "grey fox"], **QUIET)
    assert np.isfinite(fit.embedding()).all(axis=None)
    assert fit.summary()["sd"].min() > 0.05


@pytest.mark.system
def test_fast_text_without_ngrams_is_skip_gram(corpus):
    fits = [x.fit(corpus, engine="point", **QUIET) for x in (be.FastText(4, longest=0), be.SkipGram(4))]
    pd.testing.assert_frame_equal(fits[0].vectors(), fits[1].vectors())


@pytest.mark.system
def test_fast_text_places_an_unseen_word_by_its_spelling(tmp_path):
    rng = np.random.default_rng(0)
    kinds = [[stem + end for end in ("a", "er", "ing", "ed", "s")] for stem in ("storm", "coach", "plant", "brick")]
    fit = be.FastText(5, subsample=None).fit([rng.choice(kinds[i % 4], 6).tolist() for i in range(400)], **QUIET)
    assert set(fit.rank(word="stormy", k=5).index) == set(kinds[0])
    fit.save(tmp_path / "fit.nc")
    pairs = pd.DataFrame({"word": ["coaches", "stormy", "stormer"], "other": "storms"})
    pd.testing.assert_frame_equal(table := be.load(tmp_path / "fit.nc").predict(pairs), fit.predict(pairs))
    assert table["sd"][1] > table["sd"][2]
    with pytest.raises(be.DataError, match="'xyz' is not in the vocabulary"):
        fit.rank(word="xyz")
    with pytest.raises(be.DataError, match="lower case"):
        fit.rank(word="Storms")


@pytest.mark.system
@pytest.mark.parametrize("form", ["dbow", "dm"])
def test_a_paragraph_that_is_inferred_again_lands_nearest_to_its_own_vector(form):
    rng = np.random.default_rng(0)
    texts = [[f"w{x}" for x in rng.choice(rng.choice(300, 12), 60)] for _ in range(100)]
    fit = be.ParagraphVectors(20, form=form, subsample=None, epochs=20).fit(texts, **QUIET)
    stored, again = fit.embedding().filter(like="mean").to_numpy(), fit.transform(texts)
    assert np.mean((again @ stored.T / np.linalg.norm(stored, axis=1)).argmax(axis=1) == np.arange(100)) > 0.95
    np.testing.assert_allclose(fit.transform([texts[5], []]), [again[5], np.zeros(20)], atol=1e-5)
    assert fit.predict(pd.DataFrame({"text": ["zzz"], "other": ["qqq"]}))["mean"].item() == 0


def test_new_texts_in_a_corpus_keep_their_stop_words():
    texts = ["the fox and the owl", "the owl of the wood"]
    fitted = be.SkipGram(min_count=1).bind(texts).corpus
    np.testing.assert_array_equal(fitted.like(be.Corpus(texts)).tokens, fitted.tokens)
