"""The samplers against an enumeration of every grouping of a tiny corpus's tokens. It shares no code with them."""

import functools
import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, gammaln

import bayesembed as be
from bayesembed.models.text.topics.abreast import plan_rounds, resample_abreast, rounds_if_quicker
from bayesembed.models.text.topics.tokens import Texts, count
from bayesembed.numerics.convergence import rhat_and_ess

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")

TOPICS, PEOPLE, SAMPLES = 20, 3, 60_000
TEXTS = [["a", "a", "b"], ["b", "c"], []]
SENDERS, RECEIVED = [0, 1, 0], [[1], [0, 2], [2]]
WORD, TEXT = np.array([0, 0, 1, 1, 2, -1]), np.array([0, 0, 0, 1, 1, 2])
PAIRS = np.triu_indices(len(WORD), 1)


def groupings(n):
    """Labels in order of first use. Topics are exchangeable, so each stands for all its relabellings."""
    return [
        z for z in itertools.product(*map(range, range(1, n + 1))) if all(z[i] <= max(z[:i]) + 1 for i in range(1, n))
    ]


def polya(each, cells):
    """The chance of a sequence with given counts, under a symmetric Dirichlet prior."""

    @functools.cache
    def rising(n, times=1):
        return gammaln(times * each + n) - gammaln(times * each)

    return lambda counts: np.exp(sum(map(rising, counts)) - rising(sum(counts), cells))


def prior_chances(rng, full):
    """The chance of each recipient by message, person, topic and prior draw; and the draws of `level`."""

    def normal(*shape, scale=(-0.5, 1)):
        return rng.lognormal(*scale, (SAMPLES, *[1] * len(shape))) * rng.normal(size=(SAMPLES, *shape))

    level, position = 2.5 * rng.standard_t(3, SAMPLES) - 2, normal(len(WORD), PEOPLE, 2, scale=(0.5, 0.75))
    distance = np.linalg.norm(position[:, :, SENDERS, None] - position[:, :, None], axis=-1).swapaxes(1, 2)
    logit = level[:, None, None, None] + normal(1, len(WORD), 1) - distance
    if full:
        bond = np.triu(normal(PEOPLE, PEOPLE), 1)
        pair = normal(PEOPLE, 1) + normal(1, PEOPLE) + bond + bond.mT + normal(PEOPLE, PEOPLE)
        x = np.array([[1 + np.log(2), 1, 0], [0, 1, 1], [0, 0, 0]]) * (1 + np.log(4 / np.array([2, 3, 2])))
        x[:2] /= np.linalg.norm(x[:2], axis=1, keepdims=True)
        owned = np.sqrt(np.c_[x[0], x[1], np.zeros(3)] / x.sum(axis=0)[:, None])
        used_effect, owned_effect = 2.5 * rng.standard_t(3, (2, SAMPLES, 1, 1))
        echo = x @ (used_effect * (owned > 0) + owned_effect * owned)
        echo -= np.average(echo, axis=2, weights=np.broadcast_to(1 - np.eye(PEOPLE)[SENDERS], echo.shape))[..., None]
        words = x @ normal(3, PEOPLE, scale=(0.3, 1)) + echo
        logit += normal(1, len(WORD), PEOPLE) + (pair[:, SENDERS] + words)[:, :, None]
    return np.ascontiguousarray(expit(logit.clip(-30, 30)).transpose(1, 3, 2, 0)), level


def exact_means(kind):
    """Whether each two tokens share a topic, the log concentrations and the level, with Monte Carlo errors."""
    rng = np.random.default_rng(0)
    alpha, beta = rng.lognormal([[0], [-3]], 1, (2, SAMPLES))
    chances, level = prior_chances(rng, kind == "default")
    of_topic, of_text, labels = polya(beta, 3), polya(alpha / TOPICS, TOPICS), np.array(groupings(len(WORD)))
    joint = np.ones((len(labels), SAMPLES))
    for z, weight in zip(labels, joint, strict=True):
        weight *= math.perm(TOPICS, z.max() + 1)
        for topic in set(z):
            weight *= of_topic(np.unique_counts(WORD[(z == topic) & (WORD >= 0)]).counts)
        for text, sender in enumerate(SENDERS):
            weight *= of_text(np.unique_counts(z[text == TEXT]).counts)
            for person in set(range(PEOPLE)) - {sender} if kind != "lda" else ():
                chance = chances[text, person, z[text == TEXT]].mean(axis=0)
                weight *= chance if person in RECEIVED[text] else 1 - chance
    weights, together = joint.sum(axis=0), joint.T @ (labels[:, PAIRS[0]] == labels[:, PAIRS[1]])
    values = np.c_[together / weights[:, None], np.log(alpha), np.log(beta), level][:, : -1 if kind == "lda" else None]
    shares = weights / weights.sum()
    return shares @ values, np.sqrt(shares**2 @ (values - shares @ values) ** 2)


@pytest.mark.parametrize("kind", ["lda", pytest.param("published", marks=pytest.mark.slow), "default"])
def test_gibbs_matches_enumeration_within_monte_carlo_error(kind):
    data = be.Messages(pd.DataFrame({"sender": SENDERS, "recipients": RECEIVED, "text": TEXTS}), people=range(PEOPLE))
    model = {"lda": be.LDA, "published": be.TPME.published, "default": be.TPME}[kind](TOPICS)
    draws = model.fit(data, engine=be.Gibbs(warmup=300, thin=2), draws=2500, threads=1, progress=False).idata.posterior
    z = draws["token_topic"].to_numpy()
    scalars = [np.log(draws["topic_concentration"]), np.log(draws["word_concentration"])]
    values = np.dstack([z[..., PAIRS[0]] == z[..., PAIRS[1]], *scalars, *([] if kind == "lda" else [draws["level"]])])
    exact, exact_error = exact_means(kind)
    error = np.hypot(values.std(axis=(0, 1)) / np.sqrt(rhat_and_ess(values)[1]), exact_error)
    assert error[: len(PAIRS[0])].max() < 0.02
    np.testing.assert_array_less(abs(values.mean(axis=(0, 1)) - exact), 4 * error)


@pytest.mark.system
@pytest.mark.parametrize("topics", [3, 18])
def test_texts_abreast_match_enumeration_where_topics_are_tiny_and_the_correction_matters(topics):
    words, text, alpha, beta = np.array([0, 1, 0, 2, 3, 4, -1]), np.array([0, 0, 1, 1, 2, 3, 4]), 2.0, 0.1
    first, second = np.triu_indices(len(words), 1)
    labels = np.array(groupings(len(words)))
    of_topic, of_text = polya(beta, 5), polya(alpha / topics, topics)
    weights = [
        math.perm(topics, z.max() + 1)
        * math.prod(of_topic(np.unique_counts(words[(z == topic) & (words >= 0)]).counts) for topic in set(z))
        * math.prod(of_text(np.unique_counts(z[text == number]).counts) for number in set(text))
        for z in labels
    ]
    exact = np.average(labels[:, first] == labels[:, second], axis=0, weights=weights)

    texts, rng = Texts(words.astype(np.int32), np.searchsorted(text, range(6)), 5), np.random.default_rng(0)
    counts, rounds = (
        count(texts, topics, np.zeros(len(words), np.int16), np.array([alpha, beta])),
        plan_rounds(texts, 9),
    )
    z = np.empty((12_000, len(words)))
    for draw in z:
        resample_abreast(rounds, counts, rng)
        draw[:] = counts.topics
    together = (z[:, first] == z[:, second]).reshape(4, -1, len(first)).astype(float)
    error = together.std(axis=(0, 1)) / np.sqrt(rhat_and_ess(together)[1])
    assert error.max() < 0.02
    assert z.max() == topics - 1
    np.testing.assert_array_less(abs(together.mean(axis=(0, 1)) - exact), 4 * error)


def test_sixteen_busy_lanes_visit_each_token_once_and_keep_the_counts_true():
    rng = np.random.default_rng(0)
    starts = np.r_[0, rng.integers(1, 60, 300).cumsum()]
    texts = Texts(rng.integers(200, size=starts[-1], dtype=np.int32), starts, 200)
    rounds, counts = rounds_if_quicker(texts, 30), count(texts, 30, np.zeros(starts[-1], np.int16), np.ones(2))
    np.testing.assert_array_equal(
        np.sort(rounds.tokens, axis=None)[: starts[-1] + 1].clip(max=starts[-1]), range(starts[-1] + 1)
    )
    for _ in range(3):
        resample_abreast(rounds, counts, rng)
    recounted = count(texts, 30, counts.topics, counts.concentrations)
    assert len(set(counts.topics)) == 30
    np.testing.assert_array_equal(counts.by_word, recounted.by_word)
    np.testing.assert_array_equal(counts.rows, recounted.rows)


@pytest.mark.slow
def test_nuts_on_lda_matches_gibbs():
    texts, new = [["a", "a", "b"], ["b", "c"], ["c", "c", "d"], []], [["a", "b"], ["a", "d"], ["c", "c", "c"]]
    gibbs, nuts = (be.LDA(2).fit(texts, engine=name, draws=1500, progress=False) for name in ("gibbs", "nuts"))
    ours, theirs = (np.log(fit.idata.posterior["word_concentration"].to_numpy())[..., None] for fit in (gibbs, nuts))
    error = np.hypot(*(x.std() / np.sqrt(rhat_and_ess(x)[1]) for x in (ours, theirs)))
    assert abs(ours.mean() - theirs.mean()) < 4 * error
    np.testing.assert_allclose(gibbs.log_predictive(new), nuts.log_predictive(new), atol=0.25)


def test_one_topic_gives_the_dirichlet_closed_form():
    fit = be.LDA(1).fit([["a", "a", "b"], ["a"]], draws=1000, progress=False)
    beta = fit.idata.posterior["word_concentration"].to_numpy().ravel()
    chance = fit.idata.posterior["word_chances"].sel(word="a").to_numpy().ravel()
    assert stats.kstest(stats.beta.cdf(chance, 3 + beta, 1 + beta), "uniform").pvalue > 0.001
    assert fit.log_predictive([["a", "b", "unseen"]]).item() == pytest.approx(np.log(np.mean(chance * (1 - chance))))
