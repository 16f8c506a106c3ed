"""What the benchmarks share."""

import importlib
import sys
import time

import networkx as nx
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from races.record import timed

import bayesembed as be


def random_pairs(network, count, seed=1):
    """Node positions of pairs that the stopping rule has not chosen, and the same as a table of ids."""
    pairs = np.random.default_rng(seed).integers(network.n_nodes, size=(4 * count, 2))
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
    sources, targets = np.random.default_rng(seed).permutation(pairs)[:count].T
    return sources, targets, pd.DataFrame({"source": network.nodes[sources], "target": network.nodes[targets]})


def convergence(scores):
    """ArviZ's R-hat and bulk ESS of scores with axes chain, draw and pair."""
    axes = {"chain_axis": 0, "draw_axis": 1}
    return array_stats.rhat(scores, **axes), array_stats.ess(scores, **axes)


def has_converged(rhat, ess):
    return bool(np.mean((rhat <= 1.01) & (ess >= 400)) >= 0.99 and rhat.max() <= 1.05)


def protocols(data):
    """The module protocols.py, which lies beside the data folder and defines the splits and the baselines."""
    sys.path.append(str(data.parent))
    return importlib.import_module("protocols")


def cpu_timed(call, *arguments, **options):
    """As `timed`, in seconds of CPU time."""
    began = time.process_time()
    return call(*arguments, **options), time.process_time() - began


def warm_up(model, data, **options):
    """Have everything compiled that a fit needs."""
    model.fit(data, progress=False, max_time=0.1, **options).extend(4, progress=False)


def timed_fit(model, network, **options):
    """A fit and its seconds, once everything is compiled."""
    warm_up(model, network, **options)
    return timed(model.fit, network, progress=False, **options)


def simulated(n, seed, model=None):
    return (model or be.LatentSpace()).simulate(like=nx.empty_graph(n), seed=seed)


def first_stage(model, world, transitions):
    """What an E2C would train first, on random actions in a world."""
    from bayesembed.models.dynamics.e2c.training import Episodes, Lens, Limits, mapping_stage  # which loads JAX

    episodes = Episodes.of(data := be.Transitions.from_env(world, transitions, 0))
    return mapping_stage(model, Lens.of(episodes.images), episodes, Limits.of(data.low, data.high))


def show(rows):
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format), flush=True)
