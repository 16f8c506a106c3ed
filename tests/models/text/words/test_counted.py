"""LSA and SPPMI against dense formulas, and their bootstrap against independent corpora."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_expit, xlogy

import bayesembed as be
from bayesembed.models.text.words.counted import gap
from bayesembed.models.text.words.counted.groups import deal, draw_weights

QUIET = {"progress": False, "threads": 1}
POINT = QUIET | {"engine": "point"}


def topical(seed, n_texts=80, length=30, n_words=40):
    """Texts from one source, in which each mixes four topics."""
    source, rng = np.random.default_rng(0), np.random.default_rng(seed)
    topics = np.exp(source.normal(size=(4, n_words))) / np.arange(3, n_words + 3)
    chances = rng.dirichlet(np.full(4, 0.3), n_texts) @ (topics / topics.sum(axis=1, keepdims=True))
    words = (rng.random((n_texts, length, 1)) > chances.cumsum(axis=1)[:, None]).sum(axis=2)
    return [[f"w{word}" for word in text] for text in words]


def counted_by_hand(texts, vocabulary, window=None):
    numbers = [vocabulary.get_indexer(text) for text in texts]
    numbers = [text[text >= 0] for text in numbers]
    if window is None:
        return np.array([np.bincount(text, minlength=len(vocabulary)) for text in numbers], float)
    counts = np.zeros((len(vocabulary),) * 2)
    for text in numbers:
        for distance in range(1, window + 1):
            np.add.at(counts, (text[:-distance], text[distance:]), 1)
    return counts + counts.T


def assert_same_products(found, expected):
    products = expected @ expected.T
    np.testing.assert_allclose(found @ found.T, products, atol=1e-3 * products.max())


def all_pairs(words):
    return pd.DataFrame(np.array(words)[np.transpose(np.triu_indices(len(words), 1))], columns=["word", "other"])


@pytest.mark.parametrize("context", ["texts", "windows"])
@pytest.mark.parametrize("weighting", ["raw", "tf-idf", "log-entropy"])
def test_lsa_is_the_svd_of_the_weighted_counts(context, weighting):
    texts = topical(1, length=8)
    fit = be.LSA(5, context=context, weighting=weighting, window=2).fit(texts, **POINT)
    x = counted_by_hand(texts, fit.data.vocabulary, 2 if context == "windows" else None)
    shares = x / x.sum(axis=0)
    local, weights = {
        "raw": (np.abs, 1),
        "tf-idf": (np.abs, np.log(len(x) / (x > 0).sum(axis=0))),
        "log-entropy": (np.log1p, 1 + xlogy(shares, shares).sum(axis=0) / np.log(len(x))),
    }[weighting]
    _, values, right = (each[:5] for each in np.linalg.svd(local(x) * weights))
    np.testing.assert_allclose(fit.singular_values, values, rtol=1e-4)
    assert_same_products(fit.vectors().to_numpy(), right.T * values)
    new = [*topical(2, n_texts=3), [], ["unseen"]]
    assert_same_products(fit.transform(new), local(counted_by_hand(new, fit.data.vocabulary)) * weights @ right.T)


@pytest.mark.parametrize(
    ("dim", "negatives", "smoothing", "exponent"), [(None, 1.5, 1, 0), (6, 1, 0.75, 0.5), (4, 1.2, 1, 0)]
)
def test_sppmi_and_its_gap_follow_their_formulas(dim, negatives, smoothing, exponent, monkeypatch):
    texts = topical(1)
    model = be.SPPMI(dim, window=2, negatives=negatives, smoothing=smoothing, exponent=exponent)
    fit = model.fit(texts, **POINT)
    counts = counted_by_hand(texts, fit.data.vocabulary, 2)
    uses, seen = counts.sum(axis=1), counts > 0
    noise = negatives * np.outer(uses, uses**smoothing / (uses**smoothing).sum())
    best = np.log(counts.clip(1e-100) / noise)
    scores = vectors = best.clip(0)
    np.testing.assert_allclose(fit.matrix().toarray(), scores, atol=1e-5)
    if dim:
        left, values, right = np.linalg.svd(scores)
        vectors, scores = left[:, :dim] * values[:dim] ** exponent, left[:, :dim] * values[:dim] @ right[:dim]
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    cosines = (vectors @ vectors.T)[np.triu_indices(len(uses), 1)]
    np.testing.assert_allclose(fit.predict(all_pairs(fit.data.vocabulary))["mean"], cosines, atol=1e-3)
    neighbours = fit.rank(word=fit.data.vocabulary[0], k=3)["mean"]
    np.testing.assert_allclose(neighbours, np.sort(cosines[: len(uses) - 1])[:-4:-1], atol=1e-3)

    found, optimum = (counts * log_expit(x) + noise * log_expit(-x) for x in (scores, best))
    gaps = [found.sum() / optimum.sum() - 1, found[seen].sum() / optimum.sum() - 1]
    np.testing.assert_allclose(fit.gap()["gap"], gaps, rtol=1e-3)
    monkeypatch.setattr(gap, "_EXACT_CONTEXTS", 12)
    np.testing.assert_allclose(fit.gap()["gap"], gaps, atol=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_groups_share_out_every_token_and_cut_only_long_texts(seed):
    rng = np.random.default_rng(seed)
    lengths = (20 * rng.lognormal(0, seed / 2, [1, 3, 30][seed % 3])).astype(int) + 1
    corpus = be.Corpus([[], *([f"w{word}" for word in rng.integers(9, size=length)] for length in lengths)])
    groups = list(deal(corpus, 5, rng))
    assert all(0 < group.n_tokens <= 2 * corpus.n_tokens / 5 + 1 for group in groups)
    for text in range(corpus.n_texts):
        parts = [group.tokens_of(text) for group in groups]
        np.testing.assert_array_equal(np.concatenate(parts), corpus.tokens_of(text))
        assert sum(map(any, parts)) <= 1 or len(corpus.tokens_of(text)) > corpus.n_tokens / 5


def test_the_draws_of_a_mean_follow_students_t():
    rng = np.random.default_rng(0)
    values = rng.normal(size=5)
    estimates = np.r_[values.mean(), (values.sum() - values) / 4]
    draws = [draw_weights(5, rng) @ estimates for _ in range(5000)]
    assert stats.kstest(draws, stats.t(4, values.mean(), stats.sem(values)).cdf).pvalue > 0.01


@pytest.mark.system
@pytest.mark.parametrize(
    "model", [be.LSA(4, min_count=1), be.SPPMI(4, min_count=1), be.SPPMI(None, min_count=1)], ids=repr
)
def test_intervals_cover_the_mean_over_independent_corpora(model):
    pairs = all_pairs([f"w{word}" for word in range(0, 60, 4)])
    tables = [model.fit(topical(seed, 300, 40, 60), draws=50, **QUIET).predict(pairs) for seed in range(20)]
    mean, lower, upper = np.array(tables)[..., [0, 2, 3]].transpose(2, 0, 1)
    target = (mean.sum(axis=0) - mean) / (len(mean) - 1)
    shares = ((lower <= target) & (target <= upper)).mean(axis=1)
    assert abs(shares.mean() - 0.9) < 0.05 + 2 * stats.sem(shares)


def test_one_long_text_is_cut_into_passages_and_says_so():
    fit = be.SPPMI(4).fit([np.ravel(topical(1)).tolist()], **QUIET)
    assert fit.diagnostics.ok
    assert "cut 1 long text into passages" in repr(fit)
    assert (fit.predict(all_pairs(["w1", "w2", "w3"]))["sd"] > 0).all()
    assert "passages" not in repr(be.SPPMI(4).fit(topical(1), **QUIET))


@pytest.mark.parametrize("model", [be.LSA(20), be.SPPMI(20), be.SPPMI(None)], ids=repr)
def test_a_cosine_that_rests_on_one_text_may_be_zero(model):
    fit = model.fit([*topical(1), 5 * ["ann", "bob"] + ["cy"] * 5], **QUIET)
    found = fit.predict(all_pairs(["ann", "bob"])).iloc[0]
    assert found["mean"] > 0.3
    assert found["lower"] <= 0


def test_empty_rows_and_low_ranks_are_reported():
    texts = [*topical(1), *5 * [["alone"]]]
    fit = be.SPPMI(100).fit(texts, **QUIET)
    assert "for 1 word." in repr(fit)
    assert "The matrix has rank" in repr(fit)
    assert not fit.vectors("alone").any(axis=None)
    with pytest.warns(be.ConvergenceWarning, match="Most words.*Lower `negatives`"):
        be.SPPMI(None, negatives=3).fit(texts, **POINT)
    with pytest.warns(be.ConvergenceWarning, match="too little text"):
        be.LSA(min_count=1).fit(["red fox", "grey owl"], **QUIET)
    for model, data in [(be.SPPMI(negatives=1000), texts), (be.LSA(), texts[:1]), (be.SPPMI(), [["a"], []])]:
        with pytest.raises(be.DataError, match=r"nothing to learn|min_count"):
            model.fit(data, **QUIET)


@pytest.mark.parametrize(
    ("kind", "setting"),
    [(be.LSA, {"weighting": "idf"}), (be.LSA, {"dim": None}), (be.LSA, {"groups": 1}), (be.SPPMI, {"exponent": 2})],
)
def test_bad_settings_are_named(kind, setting):
    with pytest.raises(be.DataError, match=next(iter(setting))):
        kind(**setting)


@pytest.mark.system
def test_sparse_rows_have_the_verbs_that_need_no_dense_vectors(tmp_path):
    fit = be.SPPMI(None).fit(topical(1), **QUIET)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(be.load(tmp_path / "fit.nc").analogy("w0", "w1", "w2"), fit.analogy("w0", "w1", "w2"))
    first, second = fit.vectors(["w1", "w2"]).to_numpy()
    found = fit.association("w1", "w2").iloc[0]
    assert found["mean"] == pytest.approx(first @ second, abs=found["sd"] / 4)
    fit.plot("w1").savefig(io.BytesIO())
    fit.report(tmp_path / "report.html")
    with pytest.raises(TypeError, match=r"fit\.matrix"):
        fit.embedding()
