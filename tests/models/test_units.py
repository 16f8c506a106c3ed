"""Each family's units of cross-validation: that they are scored rightly, and that leaving them out hides them."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesembed as be
from bayesembed.models.dynamics.state_space.deletion import deleted_log_densities, unseen_log_densities
from bayesembed.models.networks import units as pair_units
from bayesembed.numerics.filtering import Filtered, System
from bayesembed.posterior.problem import flatten

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
QUIET = {"progress": False}
WORDS = np.array([[f"w{topic}{letter}" for letter in "abcdefgh"] for topic in "xyz"])


def random_network(seed, kind, order=None):
    rng = np.random.default_rng(seed)
    matrix = rng.choice([0, 0, 0, 1, 2, np.nan], (9, 9))
    matrix[0, 1] = 3
    matrix = np.triu(matrix, 1) + np.triu(matrix, 1).T if kind == "undirected" else matrix
    ids = [40, "40", (1, 2), "a", 3, 10, "b", "c", 2.5]
    table = pd.DataFrame(matrix, *[pd.Index(ids, tupleize_cols=False)] * 2)
    table = table if order is None else table.iloc[order, order]
    return be.Network(table, bipartite=True) if kind == "bipartite" else be.Network(table, directed=kind == "directed")


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(["undirected", "directed", "bipartite"]), st.permutations(range(9)))
def test_pairs_cover_what_was_observed_in_any_order_of_nodes(seed, kind, order):
    problem = be.BlockModel().bind(network := random_network(seed, kind))
    units, others = problem.units(), be.BlockModel().bind(random_network(seed, kind, order)).units()
    assert np.count_nonzero(~np.isnan(units.outcomes)) == network.n_observed
    assert np.nansum(units.outcomes) == network.weights.sum()
    assert units.labels.tolist() == others.labels.tolist()
    np.testing.assert_array_equal(units.outcomes, others.outcomes)
    rest = problem.without(units.take(np.arange(5))).units()
    assert rest.labels.tolist() == units.labels.tolist()[5:]
    np.testing.assert_array_equal(rest.outcomes, units.outcomes[5:])


def test_a_sample_of_pairs_stands_for_them_all(monkeypatch):
    graph = nx.gnm_random_graph(60, 200, seed=0)
    monkeypatch.setattr(pair_units, "MOST_UNITS", 400)
    monkeypatch.setattr(pair_units, "MOST_TIED", 100)
    units = be.LatentSpace().bind(graph).units()
    assert (len(units), units.count, units.total(units.outcomes[:, 0])) == (400, 1770, 200)
    assert units.labels.is_unique
    assert [graph.has_edge(*pair) for pair in units.labels] == (units.outcomes[:, 0] == 1).tolist()
    assert be.BlockModel().bind(be.Network(graph, nodes=range(59, -1, -1))).units().labels.equals(units.labels)


def test_a_hundred_thousand_nodes_have_a_bounded_sample():
    units = be.BlockModel().bind(pd.DataFrame({"source": range(99_999), "target": range(1, 100_000)})).units()
    assert (len(units), units.count) == (200_000, 100_000 * 99_999 // 2)


@pytest.mark.parametrize("model", [be.LatentSpace(), be.BlockModel()], ids=["space", "blocks"])
def test_the_outcomes_of_a_directed_pair_have_probabilities_that_sum_to_one(model, quick_fit):
    fit = quick_fit(nx.gnp_random_graph(8, 0.4, seed=0, directed=True), model, draws=4)
    units, chances = fit._problem.units(), []
    for outcome in ([0, 0], [0, 1], [1, 0], [1, 1], [1, np.nan], [np.nan, 1]):
        units.outcomes[:] = outcome
        chances.append(np.exp(fit._problem.unit_log_likelihood(flatten(fit._run.sites), units)(np.arange(28))))
    np.testing.assert_allclose(sum(chances[:4]), 1)
    np.testing.assert_allclose([chances[2] + chances[3], chances[1] + chances[3]], chances[4:])
    np.testing.assert_allclose(chances[4], fit.score_draws(units.labels.to_frame()).reshape(-1, 28))


def test_other_outcomes_of_a_network_are_refused(quick_fit):
    graph, short = nx.karate_club_graph(), {"engine": be.Gibbs(warmup=2), "draws": 2}
    weighted = quick_fit(graph, **short)
    for other, cause in (
        (quick_fit(be.Network(graph, weight=None), be.BlockModel(), **short), "outcomes differ in 72 pairs"),
        (quick_fit(graph, be.BlockModel(family="positive"), **short), "a probability and the other a density"),
        (quick_fit(be.Network(graph, directed=True), be.BlockModel(), **short), "the other directed pairs"),
    ):
        with pytest.raises(be.DataError, match=cause):
            be.compare({"a": weighted, "b": other})


def test_blocks_win_on_a_planted_partition_and_a_map_on_a_geometric_graph(quick_fit):
    # Opposed blocks have no place on a map of distances.
    opposed = nx.stochastic_block_model([15, 15], [[0.05, 0.7], [0.7, 0.05]], seed=0)
    for graph, winner in ((opposed, "blocks"), (nx.random_geometric_graph(40, 0.3, seed=0), "space")):
        turned = be.Network(graph, nodes=list(graph)[::-1])
        table = be.compare({"space": quick_fit(graph), "blocks": quick_fit(turned, be.BlockModel())}, folds=3, **QUIET)
        assert table.index[0] == winner
        assert table["difference"].iloc[1] < -2 * table["difference_se"].iloc[1]


@pytest.mark.slow
@pytest.mark.parametrize("model", [be.LatentSpace(), be.BlockModel()], ids=["space", "blocks"])
def test_the_default_answer_is_that_of_a_refit_for_every_pair(model):
    graph = nx.florentine_families_graph()
    default = model.fit(graph, **QUIET).loo(**QUIET)
    exact = model.fit(graph, chains=1, draws=2000, **QUIET).loo(105, refit="all", **QUIET)
    gaps = default.pointwise["elpd"] - exact.pointwise["elpd"]
    assert abs(gaps.sum()) < 3 * gaps.std() * len(gaps) ** 0.5 < default.se / 2


@pytest.mark.parametrize("noise", [0.0, 0.7])
def test_a_step_given_the_others_is_as_in_one_big_gaussian(noise):
    rng, steps = np.random.default_rng(0), 6
    move, look, shock = rng.normal(size=(3, 3)) / 2, rng.normal(size=(steps, 2, 3)), np.tril(rng.normal(size=(3, 3)))
    drift, offset, root = rng.normal(size=(steps, 3)), rng.normal(size=(1, 2)), noise * np.tril(np.ones((2, 2)))
    system = System(np.ones(3), np.eye(3), move[None], drift, shock[None], look, offset, root[None])
    values = rng.normal(size=(steps, 2))
    values[2, 0] = values[4] = np.nan

    mean, loadings, means, rows = np.ones(3), np.eye(3, 3 * steps + 3), [], []
    for t in range(steps):
        means.append(look[t] @ mean + offset[0])
        rows.append(look[t] @ loadings)
        mean, loadings = move @ mean + drift[t], move @ loadings + shock @ np.eye(3, 3 * steps + 3, 3 * t + 3)
    covariance = np.vstack(rows) @ np.vstack(rows).T + np.kron(np.eye(steps), root @ root.T)

    def joint(known):
        seen = ~np.isnan(known.ravel())
        return stats.multivariate_normal.logpdf(known.ravel()[seen], np.ravel(means)[seen], covariance[seen][:, seen])

    found = deleted_log_densities([Filtered(system, values)], values)[0]
    for t in (0, 1, 2, 3, 5):
        others = np.where(np.arange(steps)[:, None] == t, np.nan, values)
        unseen = unseen_log_densities(Filtered(system, others), np.array([t]), values[[t]])
        np.testing.assert_allclose([found[t], *unseen], joint(values) - joint(others), rtol=1e-6)


def test_a_series_with_known_parameters_needs_no_refit():
    rng = np.random.default_rng(0)
    series = rng.normal(size=12).cumsum() + rng.normal(size=12)
    series[3] = np.nan
    fit = be.StateSpace(0.0, 10.0, 1.0, 1.0, 1.0, 1.0).fit(series, draws=10, **QUIET)
    result, refitted = fit.loo(**QUIET), fit.loo(11, refit="all", **QUIET)
    assert (result.refits, refitted.refits, len(result.pointwise)) == (0, 11, 11)
    np.testing.assert_allclose(result.pointwise["elpd"], refitted.pointwise["elpd"])


def texts_of(topics, rng, length=8):
    return [list(rng.choice(WORDS[topic], length)) for topic in topics]


@pytest.mark.system
def test_the_true_number_of_topics_wins_and_one_topic_has_its_closed_form(quick_fit):
    rng = np.random.default_rng(0)
    texts = texts_of(rng.integers(3, size=30), rng)
    fits = {topics: quick_fit(texts, be.LDA(topics), draws=20, chains=2) for topics in (1, 3)}
    assert be.compare(fits, folds=3, **QUIET).index.tolist() == [3, 1]
    problem, draw = fits[1]._problem, {site: x[0, :1] for site, x in fits[1]._run.sites.items()}
    units, counts = problem.units().take(np.arange(2)), problem.corpus.counts().toarray()
    draw["token_topic"] = draw["token_topic"][:, 16:]
    shapes = counts[2:].sum(axis=0) + draw["word_concentration"]
    found = problem.without(units).unit_log_likelihood(draw, units)(np.arange(2))
    np.testing.assert_allclose(found[0], counts[:2] @ np.log(shapes / shapes.sum()), rtol=1e-5)


def cases(shift):
    """For each family a model, its options, and data of which the first unit alone depends on `shift`."""
    rng = np.random.default_rng(0)
    topics = np.arange(30) % 3
    texts, rows = texts_of(topics, rng, 40), rng.normal(size=(60, 1)) + 0.3 * rng.normal(size=(60, 3))
    cells = [(f"e{e}", word, t) for t in range(3) for e in range(6) for word in rng.choice(WORDS[e % 3], 30)]
    counts = pd.DataFrame(cells, columns=["entity", "feature", "time"])
    counts.loc[0, "feature"], rows[0] = WORDS[shift, 0], rows[0] + shift
    mail = pd.DataFrame({"sender": 3 + topics, "recipients": [[shift], *topics[1:, None].tolist()], "text": texts})
    bags = rng.poisson(1 + 4 * np.eye(3).repeat(4, axis=1)[topics], (2, 30, 12))
    bags[0, 0, 0] += shift
    gibbs = {"engine": be.Gibbs(warmup=20), "draws": 10}
    return {
        "counts": (be.DCODE(), {"engine": be.Kalman(covariance="dense"), "draws": 10}, counts),
        "mail": (be.TPME(topics=3), gibbs, be.Messages(mail, people=range(6))),
        "tree": (be.LatentTree(), gibbs, rows),
        "kernel": (be.LowRankKernel(), {}, rows),
        "bags": (be.CrossDomain(), {"engine": be.NUTS(warmup=50), "draws": 10}, be.Pairs(*bags)),
    }


@pytest.mark.parametrize("family", ["counts", "mail", "tree", "kernel", "bags"])
def test_every_unit_is_refitted_and_a_changed_one_is_noticed(family):
    (model, options, data), (_, _, changed) = cases(0)[family], cases(1)[family]
    fit, other = (model.fit(each, chains=2, **options, **QUIET) for each in (data, changed))
    result = fit.loo(2, **QUIET)
    assert (result.pointwise["method"] == "refit").all()
    assert np.isfinite(result.elpd)
    assert result.p_loo > 0
    with pytest.raises(be.DataError, match="outcomes differ in 1 "):
        be.compare({"a": result, "b": other})


def test_held_out_counts_score_as_new_data_do():
    model, options, counts = cases(0)["counts"]
    fit = model.fit(counts, chains=2, **options, **QUIET)
    units, draws = fit._problem.units().take(np.array([7, 2, 16])), flatten(fit._run.sites)
    labels, score = fit._problem.log_likelihood(draws, counts)
    found = fit._problem.unit_log_likelihood(draws, units)(np.arange(3))
    np.testing.assert_allclose(found, score(labels.get_indexer(units.labels)))
    rest = fit._problem.without(units)
    assert rest.data.counts.sum() == len(counts) - 90
    assert rest.observed.watched.sum() == 18 - 3


def test_unrelated_bags_are_matched_no_better_than_by_chance():
    # Vectors that had seen a pair would match it easily, as there are more words than pairs.
    pairs = be.Pairs(*np.random.default_rng(0).poisson(0.5, (2, 40, 60)))
    result = be.CrossDomain().fit(pairs, engine=be.NUTS(warmup=50), draws=20, chains=2, **QUIET).loo(2, **QUIET)
    assert result.elpd - result.se < 40 * np.log(1 / 5) < result.elpd + result.p_loo


def test_data_too_small_to_spare_a_fold_say_so():
    fit = be.LowRankKernel().fit(np.random.default_rng(0).normal(size=(4, 2)), **QUIET)
    with pytest.raises(be.DataError, match="Without 1 row, the data cannot be refitted"):
        fit.loo(**QUIET)
