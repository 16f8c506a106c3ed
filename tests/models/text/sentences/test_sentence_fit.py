"""The verbs of texts' vectors, on a model that only adds up random vectors of words."""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ortho_group
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline

import bayesembed as be
from bayesembed.inference.engine import Target
from bayesembed.models.base import Model
from bayesembed.models.text.sentences import problem
from bayesembed.models.text.sentences.fit import SentenceFit

TEXTS = pd.Series(["red fox", "grey owl", "", "red owl owl", "grey fox", "red fox"], list("abcdef"))
WORDS = np.random.default_rng(0).normal(size=(4, 3))


class Sums(problem.SentenceProblem):
    dim, shares_axes = 3, False

    def vectors(self, draws, texts):
        return np.float32([texts.counts() @ words for words in draws["words"]])

    def target(self):
        def turned(count, rng):
            return {"words": np.array([WORDS @ ortho_group.rvs(3, random_state=rng) for _ in range(count)])}

        return Target(None, {}, closed_form=turned)

    def default_engine(self):
        return be.Exact(max_draws=5)


@dataclass(frozen=True, eq=False, repr=False)
class Adding(Model):
    engines, result = ("exact",), SentenceFit

    def bind(self, data):
        return Sums(self, be.Corpus(data))

    def from_dataset(self, dataset):
        return be.Corpus.from_dataset(dataset)


@pytest.fixture(scope="module")
def fit():
    return Adding().fit(TEXTS, progress=False)


@pytest.mark.parametrize("cells", [1, 2**23])
def test_scores_are_cosines_of_new_and_fitted_texts_in_blocks_of_any_size(fit, cells, monkeypatch):
    monkeypatch.setattr(problem, "_BLOCK_CELLS", cells)
    table = pd.DataFrame({"text": ["red fox", "Owl!", ["fox"], None], "other": ["grey owl", "red fox", "owl", "fox"]})
    first, second = (fit.data.like(table[field]).counts() @ WORDS for field in table)
    np.testing.assert_allclose(fit.predict(table)["mean"], cosine_similarity(first, second).diagonal(), atol=1e-6)
    assert fit.predict(table[:0]).empty


def test_draws_are_turned_to_match_before_they_are_averaged(fit):
    vectors, truth, table = fit.transform(TEXTS), fit.data.counts() @ WORDS, fit.embedding()
    np.testing.assert_allclose(vectors @ vectors.T, truth @ truth.T, atol=1e-4)
    assert table.index.equals(TEXTS.index)
    np.testing.assert_array_equal(table.filter(like="mean"), vectors)
    np.testing.assert_allclose(table.filter(like="sd"), 0, atol=1e-4)


def test_every_text_gets_a_row(fit):
    assert [fit.transform(texts).shape for texts in ("red fox", [], ["", "unseen", None])] == [(1, 3), (0, 3), (3, 3)]


def test_a_ranking_leaves_out_its_query_and_repeats(fit):
    assert sorted(fit.rank(text="Red fox!").index) == ["grey fox", "grey owl", "red owl owl"]


@pytest.mark.system
def test_a_saved_fit_gives_the_same_vectors_and_a_picture(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = be.load(tmp_path / "fit.nc", model=Adding())
    np.testing.assert_array_equal(loaded.transform(TEXTS), fit.transform(TEXTS))
    loaded.plot().savefig(io.BytesIO())


def test_a_model_or_its_fit_is_a_step_of_a_pipeline(fit):
    is_red = TEXTS.str.contains("red")
    for step in (be.Embedder(Adding(), {"chains": 1}), be.Embedder(fit)):
        assert clone(make_pipeline(step, LogisticRegression(C=1e4))).fit(TEXTS, is_red).score(TEXTS, is_red) == 1
    table = clone(step.set_output(transform="pandas")).fit_transform(TEXTS)
    assert (list(table), list(table.index)) == (["embedder0", "embedder1", "embedder2"], list(TEXTS.index))
    with pytest.raises(be.DataError, match="has `transform`"):
        be.Embedder(be.LDA()).fit(TEXTS)
