"""Effective draws of tie probabilities: the default `LatentSpace` against the same model in NumPyro and in PyMC.

A lap's work is the median bulk ESS of 500 random pairs, and its time includes the warm-up. The peers start from one of
our draws, and so all in one mode. On the real networks NumPyro also runs as it comes, from its own starts.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import networkx as nx
import numpy as np
import nutpie
import plain_numpyro
import pymc as pm
from common import convergence, random_pairs, warm_up

import bayesembed as be
from races.record import Lap, Race, compiling, timed

SITES = "intercept", "position_scale", "popularity_scale", "position", "popularity"
NUTPIE_UP_TO = 500  # nodes


def races(data):
    yield race("karate, 34 nodes", be.Network(nx.karate_club_graph(), weight=None), 4, 1000, unaided=True)
    yield race("Les Misérables, 77", be.Network(nx.les_miserables_graph(), weight=None), 2, 1000, unaided=True)
    for nodes, steps in ((120, 500), (250, 500), (500, 200)):
        yield race(f"simulated, {nodes}", be.datasets.latent_space(nodes, 15)[0], 2, steps)


def race(case, network, chains, steps, unaided=False):
    """The peers run so many chains, with so many steps of warm-up and as many draws."""
    (*pairs, table), model, adjacency = random_pairs(network, 500), be.LatentSpace(), network.adjacency().toarray()
    loading = compiling(lambda: warm_up(model, network))
    fit, seconds = timed(model.fit, network, progress=False)
    scores = fit.score_draws(table)
    start = {site: fit.idata.posterior[site].to_numpy()[0, -1].astype(float) for site in SITES}

    def lap(who, draws, *times):
        theirs = plain_numpyro.tie_probabilities(draws, *pairs)
        return _lap(who, theirs, *times, f"; widths {np.median(_widths(theirs) / _widths(scores)):.2f} of ours")

    with ThreadPoolExecutor(2) as pool:
        sample = partial(plain_numpyro.sample, adjacency, pool, warmup=steps, draws=steps)
        peers = [lap("NumPyro", *sample(chains=chains, start=start))]
        if unaided:
            peers.append(lap("NumPyro, own starts", *sample(chains=4)))
    if network.n_nodes <= NUTPIE_UP_TO:
        peers.append(lap("PyMC, nutpie", *with_nutpie(adjacency != 0, chains, steps, start)))
    ours = _lap(f"bayesembed, {fit.engine.name}", scores, seconds, loading)
    return Race("Latent space", case, 20, ours, peers, "effective draws")


def _lap(who, scores, seconds, compiled, remark=""):
    rhat, ess = convergence(scores)
    return Lap(who, seconds, compiled, f"R-hat {rhat.max():.2f}, least ESS {ess.min():.0f}{remark}", np.median(ess))


def _widths(scores):
    return np.ptp(np.log(np.quantile(scores, [0.05, 0.95], axis=(0, 1))), axis=0)


def with_nutpie(tied, chains, steps, start):
    n = len(tied)
    is_dense = n > plain_numpyro.DENSE_ABOVE
    pairs = np.triu_indices(n, 1)
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 3)
        position = pm.Normal("position", 0, pm.Gamma("position_scale", 2, 1), shape=(n, 2))
        popularity = pm.Normal("popularity", 0, pm.Gamma("popularity_scale", 2, 2), shape=n)
        columns = position[:, 0], position[:, 1], popularity
        x, y, effects = ((z[:, None], z) if is_dense else (z[pairs[0]], z[pairs[1]]) for z in columns)
        affinity = intercept + sum(effects) - pm.math.sqrt((x[0] - x[1]) ** 2 + (y[0] - y[1]) ** 2 + 1e-12)
        if is_dense:
            pm.Potential("tied", (np.triu(np.ones((n, n)), 1) * (tied * affinity - pm.math.log1pexp(affinity))).sum())
        else:
            pm.Bernoulli("tied", logit_p=affinity, observed=tied[pairs])
    backend = {"backend": "jax", "gradient_backend": "jax"} if is_dense else {"backend": "numba"}
    compiled, compiled_in = timed(nutpie.compile_pymc_model, model, initial_points=start, jitter_rvs=set(), **backend)
    trace, seconds = timed(
        nutpie.sample, compiled, draws=steps, tune=steps, chains=chains, cores=2, seed=0, progress_bar=False
    )
    return {site: trace.posterior[site].to_numpy() for site in SITES}, seconds, compiled_in
