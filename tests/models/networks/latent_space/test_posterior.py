"""The engines against answers that share no code with them."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import bayesembed as be
from bayesembed.numerics.convergence import rhat_and_ess

NAN = np.nan
NETWORKS = {
    "binary": [[0, 1, 1, 0, 0], [1, 0, 1, 0, NAN], [1, 1, 0, 1, 0], [0, 0, 1, 0, 0], [0, NAN, 0, 0, 0]],
    "directed": [[0, 1, 1, 0], [1, 0, 0, 0], [0, NAN, 0, 1], [0, 0, 0, 0]],
    "count": [[0, 7, 1, 0], [7, 0, 2, 0], [1, 2, 0, 1], [0, 0, 1, 0]],
    "positive": [[0, 7.5, 0.2, 0], [7.5, 0, 2, 0], [0.2, 2, 0, NAN], [0, 0, NAN, 0]],
    "complete": [[0, -2, 0.5], [-2, 0, 1.5], [0.5, 1.5, 0]],
}


def weigh_prior_draws(kind, size):
    """Posterior means of each pair's score and of the logs of the scales, with errors, by importance sampling."""
    matrix, rng = np.array(NETWORKS[kind], float), np.random.default_rng(0)
    n = len(matrix)
    i, j = np.nonzero(~np.eye(n, dtype=bool)) if kind == "directed" else np.triu_indices(n, 1)
    scale, sender_scale, receiver_scale = rng.gamma(2, [[[1]], [[0.5]], [[0.5]]], (3, size, 1))
    position = scale[..., None] * rng.normal(size=(size, n, 2))
    sender = sender_scale * rng.normal(size=(size, n))
    receiver = receiver_scale * rng.normal(size=(size, n)) if kind == "directed" else sender
    affinity = rng.normal(0, 3, (size, 1)) + sender[:, i] + receiver[:, j]
    affinity -= np.linalg.norm(position[:, i] - position[:, j], axis=-1)
    location = rng.normal(0, 2.5, (size, 1)) + rng.gamma(2, 0.25, (size, 1)) * affinity
    noise = rng.lognormal(-0.5, 0.5, (size, 1))

    y, score = matrix[i, j], expit(affinity)
    tied = np.nan_to_num(y) != 0
    weights = y[tied]
    likelihood = score[:, tied].prod(axis=1) * (1 - score[:, y == 0]).prod(axis=1)
    if kind == "count":
        mean = (sum(weights - 1) + 1) / (len(weights) + 1) * np.exp(location[:, tied])
        likelihood *= stats.nbinom.pmf(weights - 1, noise**-2, 1 / (1 + mean * noise**2)).prod(axis=1)
    if kind == "positive":
        likelihood *= stats.norm.pdf(stats.zscore(np.log(weights)), location[:, tied], noise).prod(axis=1)
    if kind == "complete":
        likelihood = stats.norm.pdf(stats.zscore(weights), affinity, noise).prod(axis=1)
        score = weights.mean() + weights.std() * affinity

    values, shares = np.hstack([score, np.log(scale), np.log(sender_scale)]), likelihood / likelihood.sum()
    means = shares @ values
    return pd.DataFrame({"source": i, "target": j}), means, np.sqrt(shares**2 @ (values - means) ** 2)


@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("effort", [1, pytest.param(4, marks=pytest.mark.slow)])
def test_engines_match_importance_sampling_within_monte_carlo_error(kind, effort):
    table, exact, exact_error = weigh_prior_draws(kind, 150_000 * effort)
    nuts = be.NUTS(target_accept=0.9)
    for engine, draws, allowance in (("gibbs", 2500 * effort, 0), (nuts, 1000 * effort, 0), ("svi", 600, 0.1)):
        fit = be.LatentSpace().fit(np.array(NETWORKS[kind]), engine=engine, draws=draws, progress=False)
        posterior = fit.idata.posterior
        scales = [posterior["position_scale"], posterior["sender_scale" if kind == "directed" else "popularity_scale"]]
        values = np.dstack([fit.score_draws(table), *np.log(scales)])
        sd = values.std(axis=(0, 1))
        error = np.hypot(sd / np.sqrt(rhat_and_ess(values)[1]), exact_error)
        np.testing.assert_array_less(abs(values.mean(axis=(0, 1)) - exact), 4 * error + allowance * sd, str(engine))


def summary_of_large_counts(n, offset, unit, engine, draws):
    matrix = nx.to_numpy_array(nx.karate_club_graph())[:n, :n]
    matrix = np.where(matrix > 0, offset + unit * matrix, 0)
    return be.LatentSpace().fit(matrix, engine=engine, draws=draws, progress=False).summary()


def assert_mixes_and_agrees(gibbs, other):
    np.testing.assert_array_less(abs(gibbs["mean"] - other["mean"]), 4 * np.hypot(gibbs.mcse_mean, other.mcse_mean))
    assert gibbs.ess_bulk.min() > 50


@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
def test_the_unit_of_large_counts_does_not_matter_to_gibbs():
    assert_mixes_and_agrees(*(summary_of_large_counts(10, 0, unit, "gibbs", 2000) for unit in (1e12, 1e3)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
@pytest.mark.parametrize(("offset", "unit"), [(0, 1e6), (0, 1e12), (2000, 10)])
def test_gibbs_matches_nuts_on_large_counts(offset, unit):
    runs = ("gibbs", 3000), ("nuts", 500)
    assert_mixes_and_agrees(*(summary_of_large_counts(34, offset, unit, *run) for run in runs))


def coverage(n, networks, engine="auto"):
    """The mean share of true tie probabilities inside their 90% intervals, and its standard error."""
    model, shares = be.LatentSpace(), []
    for seed in range(networks):
        network, truth = model.simulate(nx.empty_graph(n), seed=seed)
        pairs = np.random.default_rng(seed).integers(n, size=(500, 2))
        table = pd.DataFrame(pairs[pairs[:, 0] != pairs[:, 1]], columns=["source", "target"])
        predicted, true = model.fit(network, engine=engine, progress=False).predict(table), truth.score(table)
        shares.append(((predicted.lower <= true) & (true <= predicted.upper)).mean())
    return np.mean(shares), stats.sem(shares)


@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
@pytest.mark.parametrize(
    ("n", "networks", "engine"),
    [
        pytest.param(30, 15, be.Gibbs(max_draws=300), id="30-15-short"),
        pytest.param(30, 15, "auto", marks=pytest.mark.slow),
        (300, 3, "svi"),
        pytest.param(100, 20, "auto", marks=pytest.mark.slow),
        pytest.param(400, 10, "auto", marks=pytest.mark.slow),
        pytest.param(2000, 6, "auto", marks=pytest.mark.slow),
    ],
)
@pytest.mark.system
def test_intervals_cover_simulated_truth(n, networks, engine):
    share, error = coverage(n, networks, engine)
    assert error < 0.025
    assert 0.85 <= share <= 0.95


@pytest.mark.parametrize("weight", ["weight", None])
@pytest.mark.parametrize("graph", [nx.karate_club_graph, pytest.param(nx.les_miserables_graph, marks=pytest.mark.slow)])
def test_default_fits_of_small_real_networks_converge_in_silence(graph, weight, capsys):
    fit = be.LatentSpace().fit(be.Network(graph(), weight=weight), progress=False)
    assert fit.diagnostics.ok
    assert capsys.readouterr() == ("", "")
    ends = np.random.default_rng(5).choice(fit.data.nodes, (500, 2))
    rhat, ess = rhat_and_ess(fit.score_draws(pd.DataFrame(ends, columns=["source", "target"])))
    assert np.mean((rhat <= 1.01) & (ess >= 400)) >= 0.99
    assert rhat.max() <= 1.05
