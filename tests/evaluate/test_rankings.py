from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, ndcg_score, roc_auc_score

import bayesembed as be
from bayesembed.evaluate import ranking_difference, ranking_metrics

SEEDED = settings(max_examples=15, derandomize=True, deadline=None)
one_list = st.lists(st.tuples(st.booleans(), st.integers(0, 3)), max_size=4).map(
    lambda rows: [*rows, (True, 1), (False, 2)]
)


def by_definition(rows, k):
    """Averages over every order that the scores allow, or scikit-learn's value."""
    outcome, score = np.array(rows).T
    orders = np.array(
        [outcome[list(p)] for p in permutations(range(len(rows))) if (np.diff(score[list(p)]) <= 0).all()]
    )
    found = orders[:, :k].sum(axis=1)
    return {
        "AUC": roc_auc_score(outcome, score),
        "average precision": average_precision_score(outcome, score),
        "MRR": np.mean(1 / (orders.argmax(axis=1) + 1)),
        f"precision@{k}": found.mean() / k,
        f"recall@{k}": found.mean() / outcome.sum(),
        f"hits@{k}": np.mean(found > 0),
        f"NDCG@{k}": ndcg_score([outcome], [score], k=k),
    }


def binormal(rng, shape, gap=1.0):
    outcome = rng.random(shape) < 0.3
    return outcome, rng.normal(gap * outcome)


@SEEDED
@given(st.lists(one_list, min_size=1, max_size=3), st.integers(1, 7))
def test_metrics_match_their_definitions_under_ties(lists, k):
    rows = pd.DataFrame([(*row, query) for query, each in enumerate(lists) for row in each])
    expected = pd.DataFrame(by_definition(each, k) for each in lists)
    assert ranking_metrics(rows[0], rows[1], query=rows[2], k=k).estimate.to_dict() == pytest.approx(
        expected.mean().to_dict()
    )
    pooled = ranking_metrics(*np.array(lists[0]).T, k=k)
    assert pooled.estimate.to_dict() == pytest.approx(expected.iloc[0].to_dict())


@pytest.mark.parametrize("argument", [None, "query", "groups"])
def test_the_order_of_rows_changes_nothing(argument):
    rng = np.random.default_rng(0)
    outcome, score = binormal(rng, 1500)
    table = pd.DataFrame({"outcome": outcome, "mean": score.round(), "id": [1, "1", (2, 3)] * 500})
    first, second = (
        ranking_metrics(each.outcome, each, **{argument: each.id} if argument else {})
        for each in (table, table.sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert first.units["AUC"] == (3 if argument else outcome.sum())


def test_a_matrix_has_a_query_in_each_row_and_those_without_a_positive_are_left_out():
    outcome = np.array([[1, 0, 0], [0, 0, 1], [0, 0, 0], [1, 1, 1]])
    table = ranking_metrics(outcome, np.tile([np.inf, 0, -np.inf], (4, 1)), k=[1, 2])
    assert table.estimate[["AUC", "MRR", "hits@1", "recall@2"]].tolist() == pytest.approx([0.5, 7 / 9, 2 / 3, 5 / 9])
    assert table.units[["AUC", "MRR"]].tolist() == [2, 3]


def test_a_perfect_score_keeps_an_interval_and_one_unit_has_none():
    perfect = ranking_metrics(np.eye(20), np.eye(20), k=1).loc["hits@1"]
    assert (perfect.lower, perfect.upper) == pytest.approx(stats.binomtest(20, 20).proportion_ci(0.9))
    top = ranking_metrics(np.arange(400) < 200, -np.arange(400))
    assert top.lower["recall@10"] == pytest.approx(stats.binomtest(10, 10).proportion_ci(0.9).low * 10 / 200)
    assert ranking_metrics([1, 0, 1], [3, 2, 1], query=list("aaa")).lower.isna().all()
    pooled = ranking_metrics(*binormal(np.random.default_rng(0), 50))
    assert pooled.index[pooled.lower.isna()].tolist() == ["MRR", "hits@10"]


def test_a_difference_over_queries_agrees_with_the_paired_t_interval():
    rng = np.random.default_rng(1)
    outcome, score = binormal(rng, (12, 40))
    baseline = score + rng.normal(0, 0.5, score.shape)
    aucs = ([roc_auc_score(*pair) for pair in zip(outcome, each, strict=True)] for each in (score, baseline))
    low, high = stats.ttest_rel(*aucs).confidence_interval(0.9)
    found = ranking_difference(outcome, score, baseline).loc["AUC"]
    assert found.estimate == pytest.approx((low + high) / 2)
    assert found.upper - found.lower == pytest.approx(high - low, rel=0.08)  # 1,000 replicates give an sd to 2.2%


def test_the_pooled_interval_agrees_with_delong_and_copies_in_groups_add_nothing():
    outcome, score = binormal(np.random.default_rng(2), 3000)
    wins = score[outcome, None] > score[~outcome]
    width = 2 * stats.norm.ppf(0.95) * np.hypot(*(stats.sem(wins.mean(axis=axis)) for axis in (0, 1)))
    copied = ranking_metrics(outcome.repeat(4), score.repeat(4), groups=np.arange(3000).repeat(4))
    for table in (ranking_metrics(outcome, score), copied):
        assert table.upper["AUC"] - table.lower["AUC"] == pytest.approx(width, rel=0.11)


@pytest.mark.parametrize("trials", [40, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("shape", [(15, 30), 60], ids=["by query", "pooled"])
def test_intervals_cover_the_true_auc(shape, trials):
    rng, truth = np.random.default_rng(3), stats.norm.cdf(1.5 / np.sqrt(2))
    found = pd.DataFrame(ranking_metrics(*binormal(rng, shape, 1.5), k=[], prob=0.8).loc["AUC"] for _ in range(trials))
    assert abs(((found.lower <= truth) & (truth <= found.upper)).mean() - 0.8) < 3 * np.sqrt(0.16 / trials)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"score": [1, np.nan, 3]}, r"`score` is missing \(NaN\) in row 1"),
        ({"outcome": pd.array([True, None, False])}, "`outcome` is missing"),
        ({"outcome": [0, 2, 1]}, "weight > 0"),
        ({"outcome": [0, 0, 0]}, "nothing to find"),
        ({"outcome": [], "score": []}, "a value for each row"),
        ({"score": [1, 2]}, "same rows"),
        ({"score": list("abc")}, "must hold numbers"),
        ({"score": pd.DataFrame({"sd": [1, 2, 3]})}, "no column 'mean'"),
        ({"outcome": pd.Series([0, 1, 1]), "score": pd.Series([1, 2, 3], [2, 1, 0])}, "different indexes"),
        ({"query": "source"}, "an id for each row"),
        ({"query": ["a", None, "b"]}, "`query` is missing"),
        ({"query": [["a"], ["a"], ["b"]]}, "hashable"),
        ({"query": list("aab"), "groups": list("xyy")}, "several `groups`"),
        ({"k": 0}, "`k`"),
        ({"prob": 90}, "`prob`"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(be.DataError, match=message):
        ranking_metrics(**{"outcome": [0, 1, 1], "score": [1, 2, 3]} | arguments)


def test_scorers_that_happen_to_agree_on_every_hit_may_still_differ():
    outcome, score = np.eye(20, 30, dtype=bool), np.random.default_rng(0).random((2, 20, 30))
    first, second = score + outcome
    found = ranking_difference(outcome, first, second).loc["hits@10"]
    assert found.upper == -found.lower == pytest.approx(stats.norm.ppf(0.95) / 20)
    assert not ranking_difference(outcome, first, np.exp(first))[["lower", "upper"]].any(axis=None)
