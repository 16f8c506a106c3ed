"""The samplers against an enumeration of every grouping of a tiny corpus's tokens. It shares no code with them."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, gammaln

import bayesembed as be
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


def polya(counts, each, cells):
    total = each * cells
    return np.exp(
        gammaln(total) - gammaln(total + sum(counts)) + sum(gammaln(each + n) - gammaln(each) for n in counts)
    )


def prior_chances(rng, full):
    """The chance of each recipient by prior draw, message, topic and person; and the draws of `level`."""

    def normal(rate, *shape):
        return rng.gamma(2, 1 / rate, (SAMPLES, *[1] * len(shape))) * rng.normal(size=(SAMPLES, *shape))

    level, position = rng.normal(-2, 2, SAMPLES), normal(1, len(WORD), PEOPLE, 2)
    distance = np.linalg.norm(position[:, :, SENDERS, None] - position[:, :, None], axis=-1).swapaxes(1, 2)
    logit = level[:, None, None, None] + normal(3, 1, len(WORD), 1) - distance
    if full:
        bond = np.triu(normal(3, PEOPLE, PEOPLE), 1)
        pair = normal(3, PEOPLE, 1) + normal(3, 1, PEOPLE) + bond + bond.mT + normal(3, PEOPLE, PEOPLE)
        x = np.array([[1 + np.log(2), 1, 0], [0, 1, 1], [0, 0, 0]]) * (1 + np.log(4 / np.array([2, 3, 2])))
        x[:2] /= np.linalg.norm(x[:2], axis=1, keepdims=True)
        owned = np.sqrt(np.c_[x[0], x[1], np.zeros(3)] / x.sum(axis=0)[:, None])
        used_effect, owned_effect = rng.normal(0, 1.5, (2, SAMPLES, 1, 1))
        words = x @ (normal(1.5, 3, PEOPLE) + used_effect * (owned > 0) + owned_effect * owned)
        logit += normal(3, 1, len(WORD), PEOPLE) + (pair[:, SENDERS] + words)[:, :, None]
    return expit(logit), level


def exact_means(kind):
    """Whether each two tokens share a topic, the log concentrations and the level, with Monte Carlo errors."""
    rng = np.random.default_rng(0)
    alpha, beta = rng.lognormal([[0], [-3]], 1, (2, SAMPLES))
    chances, level = prior_chances(rng, kind == "default")
    weights, together = np.zeros(SAMPLES), np.zeros((SAMPLES, len(PAIRS[0])))
    for z in map(np.array, groupings(len(WORD))):
        weight = math.perm(TOPICS, z.max() + 1)
        for topic in set(z):
            weight *= polya(np.unique_counts(WORD[(z == topic) & (WORD >= 0)]).counts, beta, 3)
        for text, sender in enumerate(SENDERS):
            weight *= polya(np.unique_counts(z[text == TEXT]).counts, alpha / TOPICS, TOPICS)
            for person in set(range(PEOPLE)) - {sender} if kind != "lda" else ():
                chance = chances[:, text, z[text == TEXT], person].mean(axis=1)
                weight *= chance if person in RECEIVED[text] else 1 - chance
        weights += weight
        together += np.outer(weight, z[PAIRS[0]] == z[PAIRS[1]])
    values = np.c_[together / weights[:, None], np.log(alpha), np.log(beta), level][:, : -1 if kind == "lda" else None]
    shares = weights / weights.sum()
    return shares @ values, np.sqrt(shares**2 @ (values - shares @ values) ** 2)


@pytest.mark.parametrize("kind", ["lda", "published", "default"])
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
