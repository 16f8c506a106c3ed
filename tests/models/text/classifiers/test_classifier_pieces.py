"""N-grams, calibration and the compiled steps, against plain statements of each."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro.infer.util import log_density
from scipy.special import softmax

import bayesembed as be
from bayesembed.data.corpus import running_text
from bayesembed.models.text.classifiers import fast_text, regions, views
from bayesembed.models.text.classifiers.calibration import Blend, Calibration
from bayesembed.models.text.classifiers.grams import choose_grams, find_grams, own_texts
from bayesembed.models.text.classifiers.regions import Layer, Network, Texts

GRAMS, LENGTH, LABELS = 9, 7, 3


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from("abc"), max_size=8), min_size=1, max_size=5), st.integers(1, 3))
def test_an_ngram_has_one_row_if_it_is_common_and_inside_one_text(texts, least):
    corpus = running_text([*texts, ["a"]])
    chosen = choose_grams(corpus, 3, 3, least, 100)
    grams, texts = find_grams(own_texts(corpus), chosen, 3), [*texts, ["a"]]
    for size in (2, 3):
        runs = ["".join(text[at : at + size]) for text in texts for at in range(len(text))]
        uses = Counter(run for run in runs if len(run) == size)
        rows = dict(zip(runs, grams[size - 1], strict=True))
        assert [rows[run] for run in runs] == grams[size - 1].tolist()
        found = {run: chosen["uses"][row] for run, row in rows.items() if row >= 0}
        assert found == {run: count for run, count in uses.items() if count >= least}
        assert len({rows[run] for run in found}) == len(found)


def test_calibration_recovers_a_known_scale_and_shifts_with_honest_errors():
    rng, distances, truth = np.random.default_rng(0), [], np.array([np.log(0.4), 1, -1, 0])
    for _ in range(100):
        logits = rng.normal(0, 4, (400, 3))
        labels = rng.multinomial(1, softmax(0.4 * logits + truth[1:], axis=1)).argmax(axis=1)
        found = Calibration.of(logits, labels)
        distances.append((np.linalg.solve(found.root, found.best - truth) ** 2).sum())
    # Chi-squared with 3 degrees of freedom, as a shift of all labels alike means nothing. Its mean's error is 0.25.
    assert np.mean(distances) == pytest.approx(3, abs=0.75)


def test_no_draw_of_the_calibration_overturns_forty_clear_cases():
    rng, labels = np.random.default_rng(0), np.arange(40) % 2
    found = Calibration.of(6.0 * np.eye(2)[labels], labels)
    log_scale, first, second = np.array([found.draw(rng) for _ in range(200)]).T
    assert (6 * np.exp(log_scale) > np.abs(first - second)).all()


def test_replicates_have_the_variance_of_a_mean_over_folds():
    rng, folds = np.random.default_rng(0), np.array([1.0, 4, -2, 0, 9])
    without_each = (folds.sum() - folds) / 4
    blend = Blend(Calibration(np.zeros(3), np.eye(3)), 5, spread=1)
    means = np.array([blend.best(rng)[1]["blend"][0] @ without_each for _ in range(2000)])
    assert means.mean() == pytest.approx(folds.mean(), abs=0.15)
    assert means.var() == pytest.approx(folds.var(ddof=1) / 5, rel=0.1)


def normal(rng, *shape):
    return rng.normal(0, 0.5, shape).astype(np.float32)


def second_of_two_texts(rng):
    """With gaps, and a first text that must not leak into it."""
    grams = rng.integers(-1, GRAMS, (3, 2 + LENGTH), np.int32)
    return Texts(grams, np.array([0, 2, 2 + LENGTH]), rng.uniform(0.5, 2, GRAMS).astype(np.float32))


def one_hot_regions(texts, layer):
    """A dense row for the region around each word of the second text."""
    rows = np.zeros((LENGTH, GRAMS, layer.places), np.float32)
    for centre, extra, place in np.ndindex(LENGTH, layer.longest, layer.size):
        at = centre - (layer.size - 1) // 2 + place
        if at >= 0 and at + extra < LENGTH and place + extra < layer.size and (gram := texts.grams[extra, 2 + at]) >= 0:
            rows[centre, gram, place % layer.places] += texts.weights[gram] / np.sqrt(layer.size)
    return np.c_[np.full(LENGTH, regions.BIAS_INPUT, np.float32), rows.reshape(LENGTH, -1)]


def assert_step_is_the_gradient(program, weights, step):
    before = [x.copy() for x in weights]
    gradient = jax.jit(jax.grad(lambda weights: log_density(program, weights, {}, {})[0]))(before)
    step()
    for new, old, slope in zip(weights, before, gradient, strict=True):
        assert np.abs(slope).max() > 0.01
        np.testing.assert_allclose(new - old, slope, atol=2e-5)


@pytest.mark.system
@pytest.mark.parametrize(("size", "places"), [(3, 3), (4, 1)])
def test_the_cnn_steps_up_the_gradient_of_a_dense_program(size, places):
    rng = np.random.default_rng(size)
    texts, layer = second_of_two_texts(rng), Layer(normal(rng, 1 + GRAMS * places, 80), size, places, 1)
    embeddings = [Layer(normal(rng, 1 + GRAMS, 16), size, 1, longest) for longest in (1, 3)]
    absent = Layer(np.zeros((0, 0), np.float32), 1, 1, 1)
    means, last = normal(rng, 32), (normal(rng, 80, 32), normal(rng, LABELS, 80) / 9, normal(rng, LABELS))
    network = Network(layer, 1, (embeddings[0], absent, embeddings[1]), means, *last)
    seen = np.hstack([one_hot_regions(texts, view) @ view.table for view in embeddings]).clip(0) - means

    def features(table, mix):
        return jax.nn.relu(one_hot_regions(texts, layer) @ table + seen @ mix.T).max(axis=0)

    def program(table, mix, output, bias):
        numpyro.sample("label", dist.Categorical(logits=output @ features(table, mix) + bias), obs=2)

    text = np.array([1])
    np.testing.assert_allclose(regions.encode(texts, text, network)[0], features(layer.table, last[0]), atol=1e-5)
    arguments = texts, text, np.array([0, 2]), network, 1.0, (1.0, 1.0, 1.0), rng
    assert_step_is_the_gradient(program, [layer.table, *last], lambda: regions.learn(*arguments))


@pytest.mark.system
def test_fast_text_steps_up_the_gradient_of_a_mean_of_vectors():
    rng, model, corpus = np.random.default_rng(0), be.FastTextClassifier(), running_text(["a b c", "a b a b d"])
    bags = model.read(shared := model.survey(corpus), own_texts(corpus))
    weights = [normal(rng, 5, 16), normal(rng, LABELS, 16), normal(rng, LABELS)]
    rows = np.array([0, 1, 3, 4])  # a, b, d, and the one bigram that is used twice
    assert shared["uses"].tolist() == [3, 3, 1, 1, 3]

    def program(table, output, bias):
        numpyro.sample("label", dist.Categorical(logits=output @ jnp.mean(table[rows], axis=0) + bias), obs=1)

    arguments = bags, np.array([1]), np.array([0, 1]), np.full(5, 1 / len(rows), np.float32), *weights, (1.0, 1.0)
    assert_step_is_the_gradient(program, weights, lambda: fast_text.learn(*arguments))


@pytest.mark.system
def test_parsup_steps_towards_the_teachers_features_of_the_rest_of_the_passage():
    rng, rate = np.random.default_rng(0), 0.002
    texts, head, usual = second_of_two_texts(rng), normal(rng, 16, 16), normal(rng, 16)
    view, teacher = Layer(normal(rng, 1 + GRAMS, 16), 1, 1, 1), Layer(normal(rng, 1 + 3 * GRAMS, 16), 3, 3, 1)
    responses, inputs = one_hot_regions(texts, teacher) @ teacher.table, one_hot_regions(texts, view)
    targets = np.array([responses[abs(np.arange(LENGTH) - at) > 1].max(axis=0, initial=0) for at in range(LENGTH)])
    hidden = (inputs @ view.table).clip(0)
    errors = targets - usual - hidden @ head.T
    expected = view.table + rate * inputs.T @ (errors @ head * (hidden > 0)), head + rate * errors.T @ hidden
    views.learn_view(texts, np.array([1]), view, head, teacher, usual, (rate, rate), rng)
    np.testing.assert_allclose(view.table[1:], expected[0][1:], atol=1e-6)
    np.testing.assert_allclose(head, expected[1], atol=1e-6)
