from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

import bayesembed as be
from bayesembed.models.networks import fit as network_fit
from bayesembed.models.networks import tie_rankings
from bayesembed.models.networks.latent_space.search import missing


@pytest.fixture(scope="module")
def club(quick_fit):
    return quick_fit(be.Network(nx.karate_club_graph(), weight=None, missing=[(0, 1), (32, 33)]))


@pytest.fixture
def searching(club, monkeypatch):
    search = missing.missing_search(club._problem.affinity, club.data)
    monkeypatch.setattr(type(club), "_missing_search", lambda _: search)
    monkeypatch.setattr(tie_rankings, "SEARCHED_FROM", 0)
    monkeypatch.setattr(tie_rankings, "MOST_SEARCHED_DRAWS", 400)
    return club


def ranked_by_hand(fit, pairs, k):
    ties = set(zip(fit.data.edges.source, fit.data.edges.target, strict=True))
    table = pd.DataFrame([pair for pair in pairs if pair not in ties], columns=["source", "target"])
    return fit.rank_rows(table, k=k).reset_index(drop=True)


def test_missing_ties_are_ranked_among_all_untied_pairs_with_the_unobserved_ones(club):
    table = club.missing_ties(k=7)
    pd.testing.assert_frame_equal(table, ranked_by_hand(club, combinations(range(34), 2), 7))
    assert {(0, 1), (32, 33)} <= set(zip(table.source, table.target, strict=True))
    assert club.plot_ranking(table).axes[0].get_yticklabels()[0].get_text() in ("0 → 1", "32 → 33")


def test_two_modes_that_share_ids_are_ranked_by_a_block_model(quick_fit):
    matrix = np.random.default_rng(0).random((6, 9)) < 0.4
    fit = quick_fit(be.Network(matrix, bipartite=True), be.BlockModel(2), draws=20)
    pd.testing.assert_frame_equal(fit.missing_ties(k=99), ranked_by_hand(fit, product(range(6), range(9)), 99))
    assert len(fit.surprising_ties(k=99)) == matrix.sum()


def test_the_least_probable_tie_has_rank_one(club):
    table, edges = club.surprising_ties(k=5, prob=0.8), club.data.edges
    scores = club.score_draws(edges).reshape(-1, len(edges))
    best = scores.mean(axis=0).argsort()[:5]
    ranks = rankdata(scores, axis=1)[:, best]
    expected = edges[["source", "target"]].join(club.predict(edges, prob=0.8)).iloc[best].reset_index(drop=True)
    pd.testing.assert_frame_equal(table[expected.columns], expected)
    np.testing.assert_allclose(table.rank_median, np.median(ranks, axis=0))
    np.testing.assert_allclose(table.p_top_k, (ranks <= 5).mean(axis=0))


def test_a_search_gives_the_table_that_a_list_of_all_pairs_gives(searching):
    pd.testing.assert_frame_equal(searching.missing_ties(), ranked_by_hand(searching, combinations(range(34), 2), 10))


def test_a_search_scores_reciprocity_as_predict_does(quick_fit):
    graph = nx.karate_club_graph().to_directed()
    graph.remove_edges_from(list(graph.edges)[::5])
    fit = quick_fit(be.Network(graph, weight=None, missing=list(graph.edges)[::9]), chains=1, draws=10)
    ranking = fit._tie_ranking(30, 0.9)
    found = missing.missing_search(fit._problem.affinity, fit.data)(ranking.draws, 30, np.random.default_rng(0), 1)
    pd.testing.assert_frame_equal(ranking._searched(found), ranked_by_hand(fit, permutations(range(34), 2), 30))


def test_a_search_that_proves_nothing_gives_way_to_a_list_or_warns(searching, monkeypatch):
    monkeypatch.setattr(tie_rankings, "MOST_SEARCHED_DRAWS", 10)
    monkeypatch.setattr(missing, "_DEEPEST", 2)
    assert searching.missing_ties().attrs["draws"] == 400
    monkeypatch.setattr(tie_rankings, "MOST_LISTED_PAIRS", 100)
    with pytest.warns(UserWarning, match="cannot rule out"):
        assert not searching.missing_ties().attrs["exhaustive"]
    with pytest.raises(be.DataError, match="`k` can be at most 5,000"):
        searching.missing_ties(k=6000)


def test_many_pairs_thin_the_draws_and_too_many_are_refused(club, monkeypatch):
    monkeypatch.setattr(type(club), "_missing_search", lambda _: None)
    monkeypatch.setattr(tie_rankings, "MOST_SCORES", 1000)
    assert club.missing_ties().attrs["draws"] == tie_rankings.FEWEST_DRAWS
    monkeypatch.setattr(tie_rankings, "MOST_LISTED_PAIRS", 100)
    with pytest.raises(be.DataError, match=r"485 pairs with no known tie.*at most 100\."):
        club.missing_ties()


def test_a_network_with_a_weight_on_every_pair_has_no_ties_to_rank(quick_fit):
    weights = np.random.default_rng(0).normal(size=(6, 6))
    fit = quick_fit(weights + weights.T, draws=10)
    for verb in (fit.missing_ties, fit.surprising_ties):
        with pytest.raises(be.DataError, match="Every observed pair of this network has a weight"):
            verb()


def test_a_large_network_is_checked_in_threads_with_fewer_replicates(club, monkeypatch):
    monkeypatch.setattr(network_fit, "_THREADS_FROM", 0)
    monkeypatch.setattr(network_fit, "_CHECKED_SIZE", 1)
    monkeypatch.setattr(type(club), "_threads", 1)
    alone = club.check()
    monkeypatch.setattr(type(club), "_threads", 3)
    together = club.check()
    pd.testing.assert_frame_equal(alone.replicated, together.replicated)
    assert alone.replicated.density.tolist() == [each.n_ties / each.n_observed for each in club.simulate(20)]
    assert alone.replicated.density.nunique() > 5
    assert "20 replicates" in repr(alone)
    assert not club.check(n=2).note
