"""Ties TPME's compiled code to its NumPyro program, and to answers worked out by hand."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from numba import njit
from numpyro import handlers
from scipy import stats
from scipy.special import expit

import bayesembed as be
from bayesembed.models.text.topics.new_texts import draw_counts, expected_shares, weigh_text
from bayesembed.models.text.tpme import gradient, odds, statistics
from bayesembed.models.text.tpme.chances import WORD_STEP
from bayesembed.models.text.tpme.layout import KINDS, SCALARS, rows_of
from bayesembed.numerics.lanes import zeros


@njit
def log_likelihood(layout, shares, at, slopes):
    odds.add_echoes(layout, at)
    return gradient.log_likelihood(layout, shares, at, slopes, True)


def random_mail(people=19, messages=40):
    rng = np.random.default_rng(0)
    texts = [[f"w{k}" for k in rng.integers(12, size=rng.integers(6))] for _ in range(messages)]
    recipients = [rng.integers(people, size=rng.integers(4)).tolist() for _ in range(messages)]
    table = pd.DataFrame({"sender": rng.integers(people - 2, size=messages), "recipients": recipients, "text": texts})
    return be.Messages(table, people=range(people))


@pytest.mark.parametrize("model", [be.TPME(3, 3), be.TPME.published(40, 1)], ids=["default", "published"])
def test_the_compiled_likelihood_and_gradient_are_the_programs(model):
    problem, rng = model.bind(random_mail(35)), np.random.default_rng(1)
    target = problem.target()
    sweep = target.sweep()
    state = sweep.start(rng)
    state["scalars"][-3:] = rng.normal(size=3)
    shares = gradient.topic_shares(sweep.texts, state["topics"], model.topics)

    def program(scalars, effects):
        block = {kind: effects[rows_of(sweep.layout, kind), :35] for kind in KINDS}
        block["intercept"] = effects.ravel()[: model.topics]
        block["position"] = block["position"].reshape(model.topics, model.dim, 35).swapaxes(1, 2)
        block |= {kind: block[kind].ravel() for kind in ("sender", "popularity")}
        values = {f"{kind}_standard": x for kind, x in block.items()} | {f"{kind}_scale": 1.0 for kind in block}
        values |= dict(zip(SCALARS[-3:], scalars[-3:], strict=True))
        trace = handlers.trace(handlers.substitute(handlers.seed(target.program, 0), values))
        return trace.get_trace(topics=state["topics"])["recipients"]["fn"].log_factor

    with jax.enable_x64(True):
        exact = jax.jit(jax.value_and_grad(program, (0, 1)))(state["scalars"], state["effects"].astype(float))
    slopes = odds.Unknowns(np.zeros(len(SCALARS)), zeros(*state["effects"].shape))
    value = log_likelihood(sweep.layout, shares, odds.Unknowns(state["scalars"], state["effects"].copy()), slopes)
    assert value == pytest.approx(float(exact[0]), abs=0.01)
    for ours, theirs in zip(slopes, exact[1], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3)


def test_the_smooth_form_sums_a_lone_token_out_exactly():
    table = pd.DataFrame({"sender": [0, 1], "recipients": [[1], [0, 2]], "text": [["a"], []]})
    program = be.TPME.published(2).bind(be.Messages(table, people=range(3))).target().program
    with jax.enable_x64(True):
        trace = handlers.trace(handlers.seed(program, 3)).get_trace()
    x = {site: np.asarray(each["value"]) for site, each in trace.items() if each["type"] != "plate"}
    gaps = np.linalg.norm(x["position"][:, :, None] - x["position"][:, None], axis=-1)
    p = expit(x["level"] + x["intercept"][:, None, None] - gaps)
    exact = (x["mixture"][0] @ (p[:, 0, 1] * (1 - p[:, 0, 2]))) * (x["mixture"][1] @ (p[:, 1, 0] * p[:, 1, 2]))
    assert float(trace["recipients"]["fn"].log_factor) == pytest.approx(np.log(exact))


def test_expected_shares_are_near_those_of_an_enumeration():
    rng, errors = np.random.default_rng(0), []
    for _ in range(40):
        chances, words = rng.dirichlet(np.full(8, 0.3), 3).astype(np.float32), rng.integers(8, size=4, dtype=np.int32)
        counts, weights = [], []
        for z in itertools.product(range(3), repeat=4):
            counts.append(np.bincount(z, minlength=3))
            weights.append(chances[z, words].prod() * np.prod([1 / 3 + z[:n].count(z[n]) for n in range(4)]))
        exact = np.average(counts, axis=0, weights=weights) / 4
        errors.append(abs(expected_shares(chances, 1.0, words, np.array([0, 4]))[0, :3] - exact).max())
    assert np.mean(errors) < 0.03


def test_true_scores_follow_the_models_formula_and_average_over_novel_words():
    messages, truth = be.TPME(1).simulate(random_mail(), seed=2)
    x, features = truth.values, be.TPME(1).bind(messages).features
    commonest = features.totals.argmax()
    word, sender, person = messages.corpus.vocabulary[commonest], 18, features.ownership[commonest].argmax().item()
    base = x["level"] + x["intercept"][0] + x["receiver"][0, person] + x["pair"][sender, person]
    base -= np.linalg.norm(x["position"][0, sender] - x["position"][0, person])
    used = features.fitted[:, [commonest]].toarray().ravel()
    owned = np.sqrt(np.bincount(messages.senders, used, 19) / (used.sum() + 1))  # the new message weighs 1
    echo = x["used_word_effect"] * (owned > 0) + x["owned_word_effect"] * owned
    direct = x["word_effect"][commonest, person] + echo[person] - np.delete(echo, sender).mean()
    blurred = expit(base + x["word_scale"] * np.random.default_rng(0).normal(size=10**6)).mean()
    scores = truth.score(pd.DataFrame({"sender": sender, "text": [word, "novelty"], "recipient": person}))
    assert scores == pytest.approx([expit(base + direct), blurred], rel=0.01 + WORD_STEP * x["word_scale"])


def test_the_particle_filter_is_unbiased_and_weighs_its_counts():
    fits = np.random.default_rng(0).dirichlet(np.full(3, 0.5), 5).astype(np.float32)
    ways = list(itertools.product(range(3), repeat=5))
    joint = [np.prod([fits[n, z[n]] * (0.1 + z[:n].count(z[n])) / (0.3 + n) for n in range(5)]) for z in ways]
    exact = np.array([[1, z.count(0)] for z in ways]).T @ joint
    logs, counts = weigh_text(np.tile(fits.T.copy(), (20_000, 1, 1)), np.full(20_000, 0.3), np.random.default_rng(1))
    found = np.exp(logs) * [np.ones(20_000), counts[:, 0]]
    np.testing.assert_array_less(abs(found.mean(axis=1) - exact), 4 * stats.sem(found, axis=1))


def test_each_draw_gives_a_new_text_the_counts_of_an_enumeration():
    fits, concentrations = np.random.default_rng(0).dirichlet(np.ones(4), (3, 3)).astype(np.float32), [1.0, 3.0, 9.0]
    repeated = np.tile(fits, (3001, 1, 1)), np.tile(concentrations, 3001)
    counts = draw_counts(*repeated, np.random.default_rng(1)).reshape(-1, 3, 3)
    ways = list(itertools.product(range(3), repeat=4))
    for draw, total in enumerate(concentrations):
        joint = [np.prod([fits[draw, z[n], n] * (total / 3 + z[:n].count(z[n])) for n in range(4)]) for z in ways]
        exact = np.average([np.bincount(z, minlength=3) for z in ways], axis=0, weights=joint)
        np.testing.assert_array_less(abs(counts[:, draw].mean(axis=0) - exact), 4 * stats.sem(counts[:, draw]))


def test_the_papers_statistics_on_a_small_network():
    rows = 4 * [("a", "b")] + [("b", "a"), ("b", "c"), ("b", "c"), ("a", "c"), ("c", "d")]
    messages = be.Messages(pd.DataFrame(rows, columns=["sender", "recipients"]), text=None)
    closed, unclosed = (4 + 2) + (1 + 1), (2 + 1) + (1 + 1)
    found = {name: statistic(messages) for name, statistic in statistics.default_statistics(messages).items()}
    assert found["transitivity"] == pytest.approx(closed / (closed + unclosed))
    assert found["dyad intensity"]["50%"] == 2
    assert found["degree"].tolist() == [7, 6, 4, 1]
    assert found["geodesic"]["50%"] == np.median([1 / 4, 3 / 4, 7 / 4, 1, 1 / 2, 3 / 2, 1])
    assert found["unreachable pairs"] == 5 / 12
