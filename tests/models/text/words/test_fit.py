"""The verbs of word vectors, on draws that are made up so that the answers are known."""

import io
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import bayesembed as be
from bayesembed.data.corpus import running_text
from bayesembed.inference.driver import Run
from bayesembed.models.text.words import fit as fit_module
from bayesembed.models.text.words.fit import WordFit
from bayesembed.models.text.words.model import WordModel
from bayesembed.models.text.words.problem import WordProblem
from bayesembed.posterior.diagnostics import Diagnostics


@dataclass(frozen=True, eq=False, repr=False)
class Made(WordModel):
    def bind(self, data):
        return MadeProblem(self, running_text(data, self.min_count))


class MadeProblem(WordProblem):
    target = default_engine = None


def names(count):
    return [f"w{number:05}" for number in range(count)]


def made(draws, texts=None, min_count=1):
    problem = Made(draws.shape[2], min_count=min_count).bind(texts or [names(draws.shape[1])])
    engine = be.Bootstrap() if len(draws) > 1 else be.Point()
    run = Run(
        engine, {"vectors": draws[None].astype("f4", copy=False)}, {}, [{"objectives": [0]}], [], 0, 1, True, "complete"
    )
    return WordFit(problem, run, Diagnostics(np.nan, np.nan, [], engine.uncertainty))


def noisy(truth, sd, count=100, seed=0):
    """Each draw is turned at random, as a model's would be."""
    rng = np.random.default_rng(seed)
    turns = stats.ortho_group.rvs(truth.shape[1], count, rng)
    return (truth + np.reshape(sd, (-1, 1)) * rng.normal(size=(count, *truth.shape))) @ turns


TRUTH = np.random.default_rng(0).normal(size=(300, 8))
SD = np.linspace(0.02, 0.3, 300)
DRAWS = noisy(TRUTH, SD)
COSINES = np.stack([1 - cdist(draw[:20], draw, "cosine") for draw in DRAWS])
WORDS = names(300)


@pytest.fixture(scope="module")
def fit():
    return made(DRAWS)


def assert_ranks(table, scores, left_out):
    kept = np.delete(np.arange(scores.shape[1]), left_out)
    scores, ranks = scores[:, kept], stats.rankdata(-scores[:, kept], axis=1)
    best = np.argsort(-scores.mean(axis=0))[: len(table)]
    assert table.index.tolist() == [WORDS[x] for x in kept[best]]
    np.testing.assert_allclose(table["lower"], np.quantile(scores[:, best], 0.05, axis=0), rtol=1e-3)
    np.testing.assert_allclose(table["rank_median"], np.median(ranks[:, best], axis=0))
    np.testing.assert_allclose(table["p_top_k"], (ranks[:, best] <= len(table)).mean(axis=0))


def test_neighbours_and_pairs_match_a_direct_count(fit):
    assert_ranks(fit.rank(word=WORDS[3]), COSINES[:, 3], [3])
    assert_ranks(fit.rank(other=WORDS[4], k=3), COSINES[:, 4], [4])
    pairs = pd.DataFrame({"word": WORDS[:20], "other": WORDS[100:120]})
    np.testing.assert_allclose(fit.score_draws(pairs)[0], COSINES[:, range(20), range(100, 120)], atol=1e-5)
    assert fit.predict(pairs[:0]).empty


@pytest.mark.parametrize("by", ["mean", "lower", "upper", "thompson"])
def test_screening_changes_no_rank(fit, monkeypatch, by):
    whole = [fit.rank(word=word, by=by) for word in WORDS[::60]]
    monkeypatch.setattr(fit_module, "_SCREENED_ABOVE", 0)
    for word, table in zip(WORDS[::60], whole, strict=True):
        pd.testing.assert_frame_equal(fit.rank(word=word, by=by), table, atol=1e-6)


def test_analogies_follow_their_formulas_and_leave_out_the_question(fit):
    a, b, c = COSINES[:, :3].transpose(1, 0, 2)
    assert_ranks(fit.analogy(*WORDS[:3]), b - a + c, [0, 1, 2])
    assert_ranks(fit.analogy(*WORDS[:3], 5, "mul"), (b + 1) / 2 * (c + 1) / 2 / ((a + 1) / 2 + 0.001), [0, 1, 2])
    assert set(fit.analogy(*WORDS[:3], candidates=WORDS[2:4]).index) == set(WORDS[2:4])
    with pytest.raises(ValueError, match="'add' or 'mul'"):
        fit.analogy(*WORDS[:3], method="sum")


def test_association_follows_its_definition(fit):
    simple = fit.association(WORDS[:4], WORDS[50:55])
    assert simple["mean"].tolist() == pytest.approx([COSINES[:, :4, 50:55].mean()], abs=1e-5)
    leanings = COSINES[:, :8, 50:55].mean(axis=2) - COSINES[:, :8, 60:63].mean(axis=2)
    effects = (leanings[:, :4].mean(axis=1) - leanings[:, 4:].mean(axis=1)) / leanings.std(axis=1, ddof=1)
    found = fit.association(WORDS[:4], WORDS[50:55], versus=WORDS[4:8], opposite=WORDS[60:63]).loc["effect_size"]
    wanted = [effects.mean(), *np.quantile(effects, [0.05, 0.95]), np.mean(effects > 0)]
    np.testing.assert_allclose(found[["mean", "lower", "upper", "p_positive"]], wanted, atol=1e-4)
    with pytest.raises(be.DataError, match="`attributes` must be a word"):
        fit.association(WORDS[0], [])


def test_the_embedding_undoes_the_turns(fit):
    table = fit.embedding()
    mean, sd = table.filter(like="mean").to_numpy(), table.filter(like="sd").to_numpy()
    assert np.corrcoef((mean @ mean.T).ravel(), (TRUTH @ TRUTH.T).ravel())[0, 1] > 0.999
    np.testing.assert_allclose(np.sqrt((sd**2).mean(axis=1)), SD, rtol=0.1, atol=0.015)
    pd.testing.assert_frame_equal(fit.embedding(WORDS[7]), table.iloc[[7]], atol=1e-5)
    np.testing.assert_allclose(fit._problem.align(fit._run.sites)["vectors"].mean(axis=(0, 1)), mean, atol=1e-5)


def test_senses_recover_planted_atoms():
    rng = np.random.default_rng(0)
    atoms, kinds = stats.ortho_group.rvs(24, random_state=rng)[:12], np.arange(600) % 12
    truth = atoms[kinds] + 0.05 * rng.normal(size=(600, 24))
    truth[0] = 0.8 * atoms[0] + 0.5 * atoms[7]
    table = made(noisy(truth, 0.03, 40)).senses("w00000", 3, atoms=12)
    shown = [{kinds[int(word[1:])] for word in words.split(", ")} for words in table["words"]]
    assert shown[:2] == [{0}, {7}]
    assert table["p_chosen"].tolist()[:2] == [1, 1]
    assert table["lower"].iloc[0] > table["upper"].iloc[1] > table["lower"].iloc[1] > 0.3
    assert (table["mean"].iloc[2:] < 0.15).all()


def test_a_point_estimate_has_every_verb_and_no_intervals():
    point = made(TRUTH[None])
    tables = [
        point.rank(word=WORDS[0]),
        point.analogy(*WORDS[:3]),
        point.association(WORDS[:2], WORDS[2], versus=WORDS[3:5]),
        point.senses(WORDS[0]),
    ]
    for table in tables:
        assert table["mean"].notna().all()
        assert table.filter(regex="sd|lower|upper|^p_").isna().all(axis=None)
    np.testing.assert_allclose(point.vectors(), TRUTH, rtol=1e-6)
    assert point.embedding().filter(like="sd").isna().all(axis=None)


@pytest.mark.parametrize(
    ("word", "help"),
    [
        ("owl", "used 1 time, and `min_count` is 2"),
        ("Foxes", "Did you mean 'foxes'.*lower case"),
        ("red foxes", r"\['red', 'foxes'\]"),
        ("foxez", "Did you mean 'foxes'.*fewer than 2 times"),
        (0, "0 is not in the vocabulary"),
    ],
)
def test_an_unseen_word_is_explained(word, help):
    with pytest.raises(be.DataError, match=help):
        made(TRUTH[None, :2], ["Red foxes, red foxes", "owl"], 2).rank(word=word)


@pytest.mark.system
@pytest.mark.parametrize("shape", [(50, 300, 8), (1, 300, 8), (5, 1, 3), (5, 2, 1)])
def test_maps_and_reports_of_any_size(shape, tmp_path):
    fit = made(DRAWS[: shape[0], : shape[1], : shape[2]])
    for figure in (fit.plot(), fit.plot(WORDS[0])):
        figure.savefig(io.BytesIO())
        assert WORDS[0] in [text.get_text() for text in figure.axes[0].texts]
    assert "Neighbours" in fit.report(tmp_path / "page.html").read_text("utf-8")
    assert 0 < len(fit.summary()) <= 28
    assert len(fit.senses(WORDS[0])) <= 5


@pytest.mark.slow
def test_a_large_vocabulary_is_ranked_in_little_memory():
    rng = np.random.default_rng(0)
    fit = made(np.broadcast_to(rng.standard_normal((50_000, 100), "f4"), (200, 50_000, 100)))
    tracemalloc.start()
    fit.rank(word="w00001"), fit.analogy(*names(3)), fit.embedding(), fit.senses("w00001")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e8
