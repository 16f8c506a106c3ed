import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesembed.numerics.dependence import chain_order, dependence, spanning_tree


def test_dependence_is_the_mutual_information_of_normal_columns_despite_gaps_and_transforms():
    rng, correlations = np.random.default_rng(0), np.array([0, 0.5, 0.95])
    first = rng.normal(size=(8000, 1))
    values = np.c_[np.exp(first), first * correlations + rng.normal(size=(8000, 3)) * np.sqrt(1 - correlations**2)]
    values[rng.random(values.shape) < 0.2] = np.nan
    assert dependence(values)[0, 1:] == pytest.approx(-np.log(1 - correlations**2) / 2, abs=0.045)


def test_dependence_sees_a_ring_and_nothing_in_a_constant():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 1000)
    information = dependence(np.c_[np.cos(angles), np.sin(angles), np.ones(1000)])
    assert information[0, 1] > 0.5
    assert information[2] == pytest.approx(0, abs=1e-9)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 7), st.integers(0, 1000))
def test_the_tree_is_the_heaviest_and_the_chain_nearly_so(size, seed):
    weights = np.triu(np.random.default_rng(seed).random((size, size)), 1)
    weights += weights.T
    order, parents = spanning_tree(weights)
    assert np.all(parents < np.arange(size))
    heaviest = nx.maximum_spanning_tree(nx.from_numpy_array(weights)).size("weight")
    assert weights[order[1:], order[parents[1:]]].sum() == pytest.approx(heaviest)

    chain, paths = chain_order(weights), np.array(list(itertools.permutations(range(size))))
    assert sorted(chain) == list(range(size))
    assert weights[chain[1:], chain[:-1]].sum() >= 0.95 * weights[paths[:, 1:], paths[:, :-1]].sum(axis=1).max()
