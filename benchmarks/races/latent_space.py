"""Effective draws of tie probabilities: the default `LatentSpace` against the same model in NumPyro and in PyMC.

A lap's work is the median bulk ESS of 500 random pairs, and its time includes the warm-up.
"""

from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import nutpie
import plain_numpyro
import pymc as pm
from common import convergence, random_pairs, warm_up

import bayesembed as be
from races.record import Lap, Race, compiling, timed


def pymc_model(adjacency):
    n = len(adjacency)
    sources, targets = np.triu_indices(n, 1)
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 3)
        position = pm.Normal("position", 0, pm.Gamma("position_scale", 2, 1), shape=(n, 2))
        popularity = pm.Normal("popularity", 0, pm.Gamma("popularity_scale", 2, 2), shape=n)
        x, y = position[:, 0], position[:, 1]
        distance = pm.math.sqrt((x[sources] - x[targets]) ** 2 + (y[sources] - y[targets]) ** 2 + 1e-12)
        affinity = intercept + popularity[sources] + popularity[targets] - distance
        pm.Bernoulli("tied", logit_p=affinity, observed=adjacency[sources, targets] != 0)
    return model
