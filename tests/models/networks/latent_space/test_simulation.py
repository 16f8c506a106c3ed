from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.special import expit, softmax

import bayesembed as be
from bayesembed.models.networks.covariates import Covariates, Factor, Kind
from bayesembed.models.networks.latent_space.affinity import Affinity
from bayesembed.models.networks.latent_space.ceiling import Ceiling
from bayesembed.models.networks.latent_space.simulation import draw_ties
from bayesembed.models.networks.latent_space.tree import Cut, search
from bayesembed.models.networks.queries import observed_pairs


def blank(n, layout):
    shape = (n // 3, n - n // 3) if layout == "bipartite" else (n, n)
    return be.Network(sparse.csr_array(shape), directed=layout == "directed", bipartite=layout == "bipartite")


def invented(network, *, dim=2, scale=2.0, effects=1.0, inner=False, strength=0.0, density=0.1, tables=True, seed=0):
    """One draw, whose intercept gives even odds to the best `density` of the pairs."""
    rng, n = np.random.default_rng(seed), network.n_nodes
    symmetric = not (network.directed or network.bipartite)

    def ends(make):
        left = make()
        return left, left if symmetric else make()

    table = sparse.random_array((n, n), density=0.05, rng=rng, data_sampler=rng.standard_normal).tocsr()
    listed = Factor(Kind.TABLE, np.zeros(n), np.zeros(n), table + table.T if symmetric else table)
    added, gap = (Factor(kind, *ends(lambda: rng.normal(size=n))) for kind in (Kind.SUM, Kind.GAP))
    equal = Factor(Kind.EQUAL, *ends(lambda: rng.integers(4, size=n).astype(float)))
    columns = [(added,), (equal,), (gap,), (added, equal, gap), *[(listed,), (listed, gap)] * tables] * bool(strength)
    affinity = Affinity(
        np.zeros(1),
        rng.normal(0, scale, (1, n, dim)).astype(np.float32),
        *ends(lambda: rng.normal(0, effects, (1, n)).astype(np.float32)),
        strength * np.array([[0.3, 1, -1, 0.3, 2, -1][: len(columns)]]),
        None,
        Covariates(tuple("abcdef"[: len(columns)]), tuple(columns)),
        inner,
    )
    return replace(affinity, intercept=-np.quantile(affinity(observed_pairs(network)), [1 - density]))


def replicates(affinity, network, count):
    rng, tied = np.random.default_rng(1), np.zeros((count, network.n_nodes, network.n_nodes), bool)
    for matrix in tied:
        pairs = draw_ties(affinity, network, rng)
        matrix[tuple(pairs.T)] = True
        assert np.array_equal(np.argwhere(matrix), pairs)
    return tied


def assert_independent_coins(outcomes, chances):
    """`outcomes` is by replicate and coin. Each check has a false alarm in about 10,000 runs."""
    count, heads = len(outcomes), outcomes.sum(axis=0)
    tails = np.minimum(stats.binom.cdf(heads, count, chances), stats.binom.sf(heads - 1, count, chances))
    assert tails.min() > 1e-4 / len(chances)
    excess, variance = heads - count * chances, count * chances * (1 - chances)
    for coins in [slice(None), *np.array_split(chances.argsort(), 8)]:
        assert abs(excess[coins].sum()) < 4.3 * np.sqrt(variance[coins].sum()) + 2
    spread = outcomes.sum(axis=1).var() / (chances * (1 - chances)).sum()
    assert abs(spread - 1) < 4 * np.sqrt(2 / count)


@pytest.mark.parametrize(
    ("n", "layout", "options"),
    [
        (9, "undirected", {"density": 0.7}),
        (40, "undirected", {"dim": 1, "scale": 50.0}),
        (40, "directed", {"dim": 64, "scale": 0.5, "effects": 8.0}),
        (40, "undirected", {"inner": True, "dim": 3, "scale": 1.0, "strength": 1.0}),
        (60, "bipartite", {"strength": 4.0}),
        (270, "undirected", {"scale": 5.0, "density": 0.003, "strength": 1.0}),
        (270, "directed", {"inner": True, "scale": 1.0, "density": 0.0002}),
    ],
)
def test_every_pair_is_tied_independently_with_its_own_probability(n, layout, options):
    network = blank(n, layout)
    affinity, pairs = invented(network, **options), observed_pairs(network)
    tied = replicates(affinity, network, 600 if n < 100 else 150)
    assert tied[:, *pairs.T].sum() == tied.sum()
    assert_independent_coins(tied[:, *pairs.T], expit(affinity(pairs)[0]))


@pytest.mark.parametrize(("reciprocity", "inner", "lowered"), [(1.5, False, 0), (-3.0, True, -2), (9.0, False, 3)])
def test_every_dyad_takes_its_four_states_in_proportion(reciprocity, inner, lowered):
    network = blank(30, "directed")
    affinity = invented(network, inner=inner, scale=1.0, strength=1.0)
    affinity = replace(affinity, reciprocity=np.array([reciprocity]), intercept=affinity.intercept - lowered)
    pairs = np.column_stack(np.triu_indices(30, 1))
    there, back = affinity(pairs)[0], affinity(pairs[:, ::-1])[0]
    tied = replicates(affinity, network, 300)
    states = tied[:, *pairs.T] + 2 * tied[:, *pairs.T[::-1]]
    for state, chances in enumerate(softmax([0 * there, there, back, there + back + reciprocity], axis=0)):
        assert_independent_coins(states == state, chances)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    n=st.sampled_from([3, 16, 17, 33, 100, 257]),
    layout=st.sampled_from(["undirected", "directed", "bipartite"]),
    dim=st.sampled_from([1, 2, 8, 64]),
    scale=st.sampled_from([0.0, 0.5, 50.0]),
    effects=st.sampled_from([0.0, 1.0, 100.0]),
    strength=st.sampled_from([0.0, 1.0, -30.0]),
    inner=st.booleans(),
)
def test_a_search_finds_every_pair_above_its_floor_once(n, layout, **options):
    network = blank(n, layout)
    affinity, pairs = invented(network, tables=False, **options), observed_pairs(network)
    cut, rng = Cut(floor=0, shift=np.inf), np.random.default_rng(0)
    batches = search(Ceiling.of(affinity), network.n_sources, network.directed, cut, rng)
    found = np.concatenate([batch @ (n, 1) for batch, _ in batches])
    assert len(set(found)) == len(found)
    assert set(pairs[affinity(pairs)[0] >= 0] @ (n, 1)) <= set(found) <= set(pairs @ (n, 1))


def test_a_large_network_takes_many_batches_and_few_candidates():
    network = blank(30_000, "undirected")
    rng, effect = np.random.default_rng(0), np.zeros((1, 30_000), np.float32)
    position = rng.normal(0, 10, (1, 30_000, 2)).astype(np.float32)
    affinity = Affinity(np.array([-2.5]), position, effect, effect, np.empty((1, 0)), None, Covariates(), False)
    batches = [pairs for pairs, _ in search(Ceiling.of(affinity), 0, False, Cut(), rng)]
    ties = draw_ties(affinity, network, rng)
    chances = expit(affinity(rng.integers(30_000, size=(1_000_000, 2)))[0]) * network.n_observed
    assert abs(len(ties) - chances.mean()) < 4 * np.sqrt(chances.var() / len(chances) + len(ties))
    assert len(batches) > 1
    assert sum(map(len, batches)) < 1.1 * len(ties)


def test_a_broken_draw_is_refused():
    network = blank(9, "undirected")
    with pytest.raises(ValueError, match="not finite"):
        draw_ties(replace(invented(network), intercept=np.array([np.nan])), network, np.random.default_rng(0))
