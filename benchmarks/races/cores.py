"""Default fits on two threads against the same fits on one. Their draws are the same, and so is their work."""

from functools import partial

import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist

import bayesembed as be
from races.record import Lap, Race, compiling, timed

GOAL = 1.8
_SECONDS_OF_TURNS = 4


def races(data):
    karate = be.Network(nx.karate_club_graph(), weight=None)
    fits = {
        "`LatentSpace`, karate": (be.LatentSpace(), karate),
        "`LatentSpace`, 1,000 nodes": (be.LatentSpace(), be.datasets.latent_space(1000, seed=1)[0]),
        "`BlockModel`, Les Misérables": (be.BlockModel(), be.Network(nx.les_miserables_graph(), weight=None)),
        "`LDA`, 300 texts": (be.LDA(10), _texts()),
        "`Program`, 2,000 rows": (be.Program(regression), _rows()),
    }
    for case, (model, given) in fits.items():
        fit = partial(model.fit, given, progress=False)
        yield _race(case, fit, compiling(partial(fit, chains=2, draws=4)))


def _race(case, fit, compiled):
    seconds, fits = {1: [], 2: []}, {}
    while sum(seconds[1]) < _SECONDS_OF_TURNS:
        for threads, turns in seconds.items():
            fits[threads], taken = timed(fit, threads=threads)
            turns.append(taken)
    is_same = fits[1].summary().equals(fits[2].summary())
    two = Lap("bayesembed", np.median(seconds[2]), compiled, "the same draws" if is_same else "other draws")
    return Race("Two cores", case, GOAL, two, [Lap("on one thread", np.median(seconds[1]), compiled, "")])


def regression(features, group, outcome=None):
    slopes = numpyro.sample("slopes", dist.Normal().expand(features.shape[1:]).to_event())
    spread = numpyro.sample("spread", dist.HalfNormal())
    levels = numpyro.sample("levels", dist.Normal(0, spread).expand([30]).to_event())
    with numpyro.plate("row", len(features)):
        numpyro.sample("outcome", dist.Bernoulli(logits=features @ slopes + levels[group]), obs=outcome)


def _rows():
    rng = np.random.default_rng(0)
    features, group = rng.normal(size=(2000, 10)), rng.integers(30, size=2000)
    log_odds = features @ rng.normal(0, 0.5, 10) + rng.normal(size=30)[group]
    return {"features": features, "group": group, "outcome": (rng.logistic(log_odds) > 0).astype(int)}


def _texts():
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.full(10, 0.2), 300) @ rng.dirichlet(np.full(1000, 0.05), 10)
    return [[f"w{word}" for word in rng.choice(1000, 80, p=own)] for own in chances]
