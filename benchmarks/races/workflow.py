"""`check`, `loo` and `rank` of a latent space fit, against NumPyro, networkx and ArviZ on the same draws.

The peer's NumPyro calls are jitted, and its draws are on the device beforehand. Memory is read from Linux.
"""

import statistics
from functools import partial

import arviz as az
import jax
import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr
from numpyro.infer import Predictive, log_likelihood
from plain_numpyro import model
from scipy.stats import rankdata

import bayesembed as be
from races.record import Lap, Race, measured

GOAL, REPLICATES, TOP = 10, 200, 10
SITES = "intercept", "position_scale", "popularity_scale", "position", "popularity"
_SECONDS_OF_TURNS, _MOST_TURNS = 1, 15


def races(data):
    networks = {
        "Les Misérables": (be.Network(nx.les_miserables_graph(), weight=None), 1000),
        "300 nodes": (be.datasets.latent_space(300, seed=1)[0], 500),
    }
    for name, (network, draws) in networks.items():
        fit = be.LatentSpace().fit(network, draws=draws, progress=False)
        peer = Plain(fit)
        yield race(
            f"`check`, {name}",
            lambda table: f"transitivity {table['transitivity'].mean():.3f}",
            lambda fit=fit: fit.check(n=REPLICATES).replicated,
            ("Predictive, networkx", peer.check),
        )
        yield rank_race(name, fit, peer)
        reweighted = race(
            f"`loo` without refits, {name}",
            lambda result: f"elpd {getattr(result, 'elpd', None) or result.elpd_loo:,.1f}",
            partial(fit.loo, refit="never", progress=False),
            ("NumPyro, ArviZ", peer.loo),
        )
        yield reweighted
        if name == "Les Misérables":  # ArviZ only warns of the pairs that these refits mend
            result, seconds, megabytes = measured(partial(fit.loo, progress=False))
            quality = f"elpd {result.elpd:,.1f}, with {result.refits} refits"
            ours = Lap("bayesembed", seconds, reweighted.ours.compiling, quality, megabytes=megabytes)
            yield reweighted._replace(case=f"`loo` with refits, against ArviZ without, {name}", ours=ours)
    # Here the peers' other verbs would take hours.
    fit = be.LatentSpace().fit(be.datasets.latent_space(5000, seed=1)[0], progress=False)
    yield rank_race("5,000 nodes", fit, Plain(fit))


def rank_race(name, fit, peer):
    hub = np.bincount(fit.data.pairs.ravel()).argmax()
    return race(
        f"`rank`, {name}",
        lambda table: f"best {table['mean'].iloc[0]:.3f}, top {TOP} in {table['p_top_k'].iloc[0]:.1%}",
        partial(fit.rank, TOP, source=fit.data.nodes[hub]),
        ("NumPyro, SciPy", partial(peer.rank, hub)),
    )


def race(case, quality, ours, peer):
    return Race("Workflow", case, GOAL, lap(quality, "bayesembed", ours), [lap(quality, *peer)])


def lap(quality, who, call):
    result, first, megabytes = measured(call)
    if first > 10 * _SECONDS_OF_TURNS and who != "bayesembed":  # what a second turn would spare is lost in the noise
        return Lap(who, first, 0, quality(result), megabytes=megabytes)
    turns = [measured(call)[1:]]
    while sum(seconds for seconds, _ in turns) < _SECONDS_OF_TURNS and len(turns) < _MOST_TURNS:
        turns.append(measured(call)[1:])
    seconds, megabytes = map(statistics.median, zip(*turns, strict=True))
    return Lap(who, seconds, max(first - seconds, 0), quality(result), megabytes=megabytes)


class Plain:
    """The three verbs, as a user of the peers would write them."""

    def __init__(self, fit):
        posterior, self.n = fit.idata.posterior, fit.data.n_nodes
        self.shape = posterior["intercept"].shape
        draws = {site: posterior[site].to_numpy() for site in SITES}
        self.draws = jax.device_put({site: x.reshape(-1, *x.shape[2:]) for site, x in draws.items()})
        self.posterior = xr.Dataset({site: posterior[site] for site in SITES if site != "position"})
        self.adjacency, self.pairs = fit.data.adjacency().toarray(), np.triu_indices(self.n, 1)
        self._log_likelihood = jax.jit(lambda draws, *data: log_likelihood(model, draws, self.n, *data)["tied"])
        self._replicates = jax.jit(self._predict)

    def _predict(self, key, draws, *pairs):
        rows = jax.random.choice(key, len(draws["intercept"]), (REPLICATES,), replace=False)
        return Predictive(model, {site: x[rows] for site, x in draws.items()})(key, self.n, *pairs, None)["tied"]

    def check(self):
        replicates = np.asarray(self._replicates(jax.random.key(0), self.draws, *self.pairs))
        return pd.DataFrame(self._statistics(tied > 0) for tied in replicates)

    def _statistics(self, tied):
        graph = nx.empty_graph(self.n)
        graph.add_edges_from(zip(*(ends[tied].tolist() for ends in self.pairs), strict=True))
        degrees = [degree for _, degree in graph.degree]
        lengths = [length for _, found in nx.all_pairs_shortest_path_length(graph) for length in found.values()]
        geodesics = np.bincount(lengths)[1:]
        return {
            "density": nx.density(graph),
            "max degree": max(degrees),
            "degree sd": np.std(degrees),
            "isolates": nx.number_of_isolates(graph),
            "transitivity": nx.transitivity(graph),
            "mean geodesic": np.average(np.arange(len(geodesics)) + 1, weights=geodesics),
            "degree": nx.degree_histogram(graph),
            "shared partners": np.bincount([len(nx.common_neighbors(graph, *edge)) for edge in graph.edges]),
            "geodesic": geodesics,
        }

    def rank(self, source):
        targets = np.flatnonzero((self.adjacency[source] == 0) & (np.arange(self.n) != source))
        ties = np.full(len(targets), source), targets, np.ones(len(targets), np.float32)
        chances = np.exp(np.asarray(self._log_likelihood(self.draws, *ties)))
        best = np.argsort(-chances.mean(axis=0))[:TOP]
        scores, ranks = chances[:, best], rankdata(-chances, axis=1)[:, best]
        columns = [scores.mean(axis=0), scores.std(axis=0), *np.quantile(scores, [0.05, 0.95], axis=0)]
        columns += [*np.quantile(ranks, [0.5, 0.05, 0.95], axis=0), (ranks <= TOP).mean(axis=0)]
        names = "mean", "sd", "lower", "upper", "rank_median", "rank_lower", "rank_upper", "p_top_k"
        return pd.DataFrame(dict(zip(names, columns, strict=True)), targets[best])

    def loo(self):
        values = self._log_likelihood(self.draws, *self.pairs, self.adjacency[self.pairs].astype(np.float32))
        values = np.asarray(values, float).reshape(*self.shape, -1)  # in single precision, ArviZ's elpd is NaN
        by_pair = xr.Dataset({"tied": (("chain", "draw", "pair"), values)})
        idata = az.from_dict({})  # which every version of ArviZ takes
        idata["posterior"], idata["log_likelihood"] = self.posterior, by_pair
        return az.loo(idata, pointwise=True, reff=1.0)
