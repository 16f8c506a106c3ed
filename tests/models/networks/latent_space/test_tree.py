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
from bayesembed.models.networks.latent_space.search import missing
from bayesembed.models.networks.latent_space.search.ceiling import Ceiling
from bayesembed.models.networks.latent_space.search.simulation import draw_ties, search_for_ties, visit_every_pair
from bayesembed.models.networks.latent_space.search.tree import Cut, search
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


both_ways_to_draw = pytest.mark.parametrize("draw", [search_for_ties, visit_every_pair])


def replicates(draw, affinity, network, count):
    rng, tied = np.random.default_rng(1), np.zeros((count, network.n_nodes, network.n_nodes), bool)
    for matrix in tied:
        pairs = draw(affinity, network, rng)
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
@both_ways_to_draw
def test_every_pair_is_tied_independently_with_its_own_probability(draw, n, layout, options):
    network = blank(n, layout)
    affinity, pairs = invented(network, **options), observed_pairs(network)
    tied = replicates(draw, affinity, network, 400 if n < 100 else 120)
    assert tied[:, *pairs.T].sum() == tied.sum()
    assert_independent_coins(tied[:, *pairs.T], expit(affinity(pairs)[0]))


@pytest.mark.parametrize(("reciprocity", "inner", "lowered"), [(1.5, False, 0), (-3.0, True, -2), (9.0, False, 3)])
@both_ways_to_draw
def test_every_dyad_takes_its_four_states_in_proportion(draw, reciprocity, inner, lowered):
    network = blank(30, "directed")
    affinity = invented(network, inner=inner, scale=1.0, strength=1.0)
    affinity = replace(affinity, reciprocity=np.array([reciprocity]), intercept=affinity.intercept - lowered)
    pairs = np.column_stack(np.triu_indices(30, 1))
    there, back = affinity(pairs)[0], affinity(pairs[:, ::-1])[0]
    tied = replicates(draw, affinity, network, 200)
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


@pytest.mark.parametrize("reciprocity", [-8.0, 0.0, 8.0])
def test_a_tie_s_chance_follows_from_the_four_states_of_its_dyad(reciprocity):
    network = blank(12, "directed")
    affinity = replace(invented(network, strength=1.0), reciprocity=np.array([reciprocity]))
    pairs = observed_pairs(network)
    there, back = affinity(pairs)[0], affinity(pairs[:, ::-1])[0]
    neither, this, that, both = softmax([0 * there, there, back, there + back + reciprocity], axis=0)
    returned = np.resize([0, 1, np.nan], len(pairs))
    expected = np.select([returned == 0, returned == 1], [this / (this + neither), both / (both + that)], this + both)
    np.testing.assert_allclose(affinity.chances(pairs, returned)[0], expected, rtol=1e-9)
    np.testing.assert_allclose(expit(affinity.log_odds(pairs, returned)[0]), expected, rtol=1e-9)


@both_ways_to_draw
def test_a_broken_draw_is_refused(draw):
    network = blank(9, "undirected")
    with pytest.raises(ValueError, match="not finite"):
        draw(replace(invented(network), intercept=np.array([np.nan])), network, np.random.default_rng(0))


def posterior(n, layout, noise, n_draws=12, reciprocity=None, **options):
    """A network with unobserved pairs, and draws scattered around the one that made it."""
    rng, empty = np.random.default_rng(2), blank(n, layout)
    truth = replace(invented(empty, density=0.02, **options), reciprocity=reciprocity and np.array([reciprocity]))
    ties = draw_ties(truth, empty, rng)
    hidden = [tuple(empty.nodes[pair]) for pair in ties[::7]]
    network = be.Network(empty, missing=hidden).with_ties(ties, np.ones(len(ties)))
    stacks = {name: x.repeat(n_draws, axis=0) for name, x in vars(truth).items() if isinstance(x, np.ndarray)}
    draws = replace(truth, **{name: x + rng.normal(0, noise, x.shape).astype(x.dtype) for name, x in stacks.items()})
    return network, draws if network.directed or network.bipartite else replace(draws, receiver=draws.sender)


def search_and_brute_force(network, affinity, k, threads=1):
    found = missing.missing_search(lambda _: affinity, network)({}, k, np.random.default_rng(0), threads)
    pairs, state = observed_pairs(network), network.adjacency().toarray()
    pairs = np.concatenate([pairs[state[*pairs.T] == 0], network.missing])
    state[*network.missing.T] = np.nan
    back = np.where(np.isnan(state), state.T, np.nan)
    log_odds = affinity.log_odds(pairs, back[*pairs.T])
    best = pairs[np.argsort(-expit(log_odds).mean(axis=0))[:k]]
    own = affinity.log_odds(found.pairs, back[*found.pairs.T])
    np.testing.assert_allclose(found.scores, expit(own))
    return found, best, (log_odds[:, None] > own[..., None]).sum(axis=2)


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ("undirected", {"strength": 1.0}),
        ("bipartite", {"inner": True, "scale": 1.0, "strength": 1.0}),
        ("directed", {"reciprocity": 3.0, "strength": 1.0}),
        ("directed", {"reciprocity": 0.3}),
        ("directed", {"reciprocity": -3.0}),
    ],
)
@pytest.mark.parametrize("depth", [150, 10**6])
def test_the_likeliest_missing_ties_and_their_ranks_equal_brute_force(layout, options, depth, monkeypatch):
    monkeypatch.setattr(missing, "_DEEPEST", depth)
    found, best, above = search_and_brute_force(*posterior(90, layout, 0.3, **options), k=8)
    assert found.is_exhaustive
    assert found.is_counted
    assert np.array_equal(found.pairs, best)
    assert np.array_equal(found.above, above)
    assert (found.tied == 1).all()


def test_deep_ranks_are_estimated_without_bias_and_shallow_lists_prove_nothing(monkeypatch):
    monkeypatch.setattr(missing, "_DEEPEST", 20)
    monkeypatch.setattr(missing, "_SAMPLED", 200)
    network, affinity = posterior(200, "undirected", 0.8, n_draws=40, effects=0.1)
    found, _, above = search_and_brute_force(network, affinity, k=3)
    assert not found.is_exhaustive
    assert not found.is_counted
    errors = found.above.max(axis=1) / above.max(axis=1) - 1
    assert 0 < errors.std() < 2 / np.sqrt(200)  # unequal weights cost up to three quarters of a sample
    assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(40)
    assert np.array_equal(search_and_brute_force(network, affinity, k=3, threads=3)[0].above, found.above)


def test_equal_pairs_end_the_search_early_and_share_their_rank():
    network, zeros = blank(3000, "undirected"), np.zeros((1, 3000), np.float32)
    flat = Affinity(np.array([-3.0]), zeros[..., None], zeros, zeros, np.empty((1, 0)), None, Covariates(), False)
    found = missing.missing_search(lambda _: flat, network)({}, 2, np.random.default_rng(0), 1)
    assert not found.above.any()
    np.testing.assert_allclose(found.tied, network.n_observed, rtol=4 / np.sqrt(missing._SAMPLED))
