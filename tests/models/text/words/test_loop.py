"""The compiled loop, against its NumPyro program and against closed forms."""

import copy

import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy.special import expit

import bayesembed as be
from bayesembed.models.text.words.counting import cooccurrences
from bayesembed.models.text.words.parts import Part
from bayesembed.models.text.words.program import program
from bayesembed.models.text.words.training.lesson import INPUT_BIAS, OUTPUT_BIAS, TABLES, Lesson
from bayesembed.models.text.words.training.loop import train
from bayesembed.models.text.words.training.outputs import hierarchical_softmax
from bayesembed.models.text.words.training.predictions import Table

WORDS = ["rain", "rains", "wind", "windy", "sun", "sunny"]
PLAIN = {"window": 2, "subsample": None, "min_count": 1}


def chain(n_texts, length, seed=0):
    """Texts in which each word depends on the last."""
    rng = np.random.default_rng(seed)
    moves, tokens = rng.dirichlet(np.full(6, 2.0), 6).cumsum(axis=1), [rng.integers(6, size=n_texts)]
    for _ in range(length - 1):
        tokens.append((rng.random((n_texts, 1)) > moves[tokens[-1]]).sum(axis=1))
    return np.take(WORDS, np.transpose(tokens)).tolist()


@pytest.mark.system
@pytest.mark.parametrize(
    "model",
    [
        be.SkipGram(3, negatives=4, **PLAIN),
        be.SkipGram(15, hierarchical=True, **PLAIN),
        be.CBOW(3, **PLAIN),
        be.LBL(3, positional=True, **PLAIN),
        be.LBL(3, positional=True, inverse=True, **PLAIN),
        be.FastText(3, shortest=4, longest=4, **PLAIN),
        be.ParagraphVectors(3, **PLAIN),
        be.ParagraphVectors(3, form="dm", **PLAIN),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_slow_epoch_follows_the_gradient_of_the_program(model):
    layout, rng, dim, speed = model.bind(chain(6, 7)).layout, np.random.default_rng(0), model.dim, 1e-3
    lesson = Lesson(layout, Part.whole(layout.corpus), epochs=1)
    start = lesson.start(rng)
    for name, (pace, columns) in zip(TABLES, lesson.paces, strict=True):
        start[name] += rng.normal(0, 0.4, start[name].shape) * columns[0] * (pace[:, :1] > 0)

    def as_sites(tables):
        inputs = tables["inputs"][:, [*range(dim), dim + INPUT_BIAS]]
        sites = {"inputs": inputs[: len(layout.sharers)], "texts": inputs[len(layout.sharers) :]}
        sites["weights"] = np.delete(tables["weights"][:, :dim], layout.window, axis=0) if layout.positional else []
        sites["outputs"] = tables["outputs"][:-1, [*range(dim), dim + OUTPUT_BIAS]]
        return {name: np.asarray(x, float) for name, x in sites.items() if len(x)}

    def epoch(seed):
        state = copy.deepcopy(start)
        tables = tuple(Table(state[name], *pace) for name, pace in zip(TABLES, lesson.paces, strict=True))
        text = np.asarray(layout.corpus.tokens), *lesson.part
        train(lesson.task(start["noise"]), text, tables, lesson.stretches, np.full(1, speed), seed)
        moves = zip(TABLES, tables, strict=True)
        return as_sites({name: (x.rows - start[name]) / (speed * x.pace[:, :1]).clip(1e-12) for name, x in moves})

    epochs = [epoch(seed) for seed in rng.integers(2**62, size=300).tolist()]
    gradients = jax.jit(jax.grad(lambda sites: log_density(program, (layout,), {}, sites)[0]))(as_sites(start))
    for name, exact in gradients.items():
        if name == "inputs" and not layout.window:  # no word's vector is used
            continue
        found = np.array([each[name] for each in epochs])
        error = found.std(axis=0) / np.sqrt(len(found))
        # Rows move a little during the epoch, and single precision rounds such small steps.
        np.testing.assert_array_less(np.abs(found.mean(axis=0) - exact), 5 * error + 0.02 * np.abs(exact).max())
        assert np.abs(exact).max() > 20 * error.max()


@pytest.mark.system
def test_skip_gram_at_full_rank_finds_the_shifted_pointwise_mutual_information():
    layout = be.SkipGram(6, scale=10.0, **PLAIN).bind(chain(4000, 5)).layout
    lesson, rng = Lesson(layout, Part.whole(layout.corpus), epochs=40), np.random.default_rng(0)
    state = lesson.start(rng)
    for step in range(lesson.steps):
        lesson.advance(state, step, rng)
    counts, noise = cooccurrences(layout.corpus, 2, "linear").toarray(), layout.corpus.uses**0.75
    expected = np.log(counts / counts.sum(axis=1, keepdims=True) / (noise / noise.sum()) / 5)
    assert np.ptp(expected) > 1
    np.testing.assert_allclose(state["inputs"] @ state["outputs"][:-1].T, expected, atol=0.06)


@pytest.mark.parametrize("seed", range(5))
def test_a_hierarchical_softmax_sums_to_one_on_a_tree_that_is_near_the_entropy(seed):
    rng = np.random.default_rng(seed)
    uses = rng.pareto(1, 2 + 9 * seed) + 1
    tree, scores, chances = hierarchical_softmax(uses), rng.normal(size=len(uses) - 1), uses / uses.sum()
    assert np.exp(tree.yes @ np.log(expit(scores)) + tree.no @ np.log(expit(-scores))).sum() == pytest.approx(1)
    lengths = np.diff(tree.paths.starts)
    np.testing.assert_array_equal(lengths, (tree.yes + tree.no).sum(axis=1))
    assert 0 <= chances @ (lengths + np.log2(chances)) < 1


@pytest.fixture(scope="module", params=[False, True], ids=["vLBL", "ivLBL"])
def fit(request):
    model = be.LBL(6, inverse=request.param, positional=True, negatives=25, epochs=20, **PLAIN)
    return model.fit(chain(2000, 9), engine="point", progress=False)


def log_chances(fit, words, place):
    """Of each word at a place, from each of its neighbours or from their mean."""
    inputs, outputs, weights = (fit._problem.learned[name] for name in TABLES)
    near = [other for other in range(len(words)) if 0 < abs(other - place) <= 2]
    hidden = np.array([weights[other - place + 2] * inputs[words[other]] for other in near])
    hidden = hidden if fit.model.inverse else hidden.mean(axis=0, keepdims=True)
    return hidden @ outputs[:-1].T + np.log(25 * fit.data.uses / fit.data.n_tokens), near


@pytest.mark.system
def test_lbl_scores_learn_to_be_normalised(fit):
    totals = [np.exp(log_chances(fit, fit.data.tokens_of(text), 4)[0]).sum(axis=1) for text in range(50)]
    assert np.abs(np.log(totals)).mean() < 0.1


@pytest.mark.system
def test_completion_ranks_by_the_score_of_the_whole_sentence(fit):
    def total(filler):
        words = fit.data.vocabulary.get_indexer(["sun", filler, "wind", "rain", "windy"])
        found = [(*log_chances(fit, words, place), word) for place, word in enumerate(words)]
        if not fit.model.inverse:
            return sum(logs[0, word] for logs, _, word in found)
        prior = np.log(fit.data.uses[words[1]])
        return prior + sum(logs[near.index(1), word] for logs, near, word in found if 1 in near)

    table = fit.complete("Sun _ wind, rain: windy.")
    totals = np.array([total(word) for word in table.index])
    np.testing.assert_allclose(table["score"], totals - totals.max(), atol=1e-4)
    assert list(fit.complete("sun _", ["rain", "wind"], k=1).index) in (["rain"], ["wind"])
    with pytest.raises(be.DataError, match="one blank"):
        fit.complete("_ sun _")
