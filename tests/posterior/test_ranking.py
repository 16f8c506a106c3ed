import tracemalloc
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

from bayesembed.posterior import ranking

pytestmark = pytest.mark.filterwarnings("error")


def rank(scores, groups=None, **options):
    groups = np.zeros(scores.shape[1], dtype=int) if groups is None else groups
    options = {"k": 3, "by": "mean", "prob": 0.9, "seed": 0} | options
    return ranking.rank(lambda rows: scores[:, rows], groups, len(scores), **options)


def brute_force(scores, groups, k, by, prob):
    tail, tables = (1 - prob) / 2, []
    codes = np.unique(groups)
    for code, draw in zip(codes, np.random.default_rng(0).integers(len(scores), size=len(codes)), strict=True):
        rows = np.flatnonzero(groups == code)
        own = scores[:, rows]
        ranks, first, last = (rankdata(-own, method, axis=1) for method in ("average", "min", "max"))
        places_in_top = sum((first <= place) & (place <= last) for place in range(1, k + 1))
        columns = {
            "mean": own.mean(axis=0),
            "sd": own.std(axis=0),
            "lower": np.quantile(own, tail, axis=0),
            "upper": np.quantile(own, 1 - tail, axis=0),
            "rank_median": np.median(ranks, axis=0),
            "rank_lower": np.quantile(ranks, tail, axis=0, method="lower"),
            "rank_upper": np.quantile(ranks, 1 - tail, axis=0, method="higher"),
            "p_top_k": (places_in_top / (last - first + 1)).mean(axis=0),
            "thompson": own[draw],
        }
        tables.append(pd.DataFrame(columns, index=rows).sort_values(by, ascending=False, kind="stable").head(k))
    return pd.concat(tables).drop(columns="thompson")


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    seed=st.integers(0, 1000),
    n_draws=st.integers(2, 20),
    n_rows=st.integers(1, 30),
    n_groups=st.sampled_from([1, 2, 8]),
    n_values=st.sampled_from([1, 3, 20, 10**6]),
    k=st.integers(1, 32),
    by=st.sampled_from(ranking.ORDERINGS),
    prob=st.sampled_from([0.5, 0.75, 0.875]),  # Exact in binary, like the scores, so that equal rows stay equal.
    block_cells=st.sampled_from([1, 25, 100, 10**6]),
    spool_bytes=st.sampled_from([1, 10**6]),
    threads=st.sampled_from([1, 2]),
    cheap=st.booleans(),
)
def test_ranking_equals_brute_force_however_the_work_is_split(
    seed, n_draws, n_rows, n_groups, n_values, k, by, prob, block_cells, spool_bytes, threads, cheap
):
    rng = np.random.default_rng(seed)
    scores = rng.integers(n_values, size=(n_draws, n_rows)).astype(float)
    groups = 3 * rng.integers(n_groups, size=n_rows) - 1

    def some_draws(part):
        return lambda rows: scores[part, rows]

    with mock.patch.multiple(
        ranking, _BLOCK_CELLS=block_cells, _SPOOL_BYTES=spool_bytes, _HELD_BLOCKS=2, _CACHED_CELLS=40, _GLANCE=2
    ):
        table = rank(scores, groups, k=k, by=by, prob=prob, threads=threads, some_draws=some_draws if cheap else None)
    pd.testing.assert_frame_equal(table, brute_force(scores, groups, k, by, prob), rtol=1e-12)


def test_a_row_that_the_first_draws_hide_is_still_found():
    scores = np.random.default_rng(0).normal(size=(400, 300))
    scores[:, 7] = np.where(np.arange(400) < 100, -5, 5)
    table = rank(scores, k=3, some_draws=lambda part: lambda rows: scores[part, rows])
    assert table.index[0] == 7
    pd.testing.assert_frame_equal(table, rank(scores, k=3), rtol=1e-12)


def test_summaries_equal_numpy_across_blocks(monkeypatch):
    monkeypatch.setattr(ranking, "_BLOCK_CELLS", 300)
    scores = np.random.default_rng(0).normal(size=(100, 10))
    lower, upper = np.quantile(scores, [0.1, 0.9], axis=0)
    expected = pd.DataFrame({"mean": scores.mean(axis=0), "sd": scores.std(axis=0), "lower": lower, "upper": upper})
    pd.testing.assert_frame_equal(ranking.summarise(lambda rows: scores[:, rows], 10, 100, 0.8), expected)


def test_no_rows_give_empty_tables_with_every_column():
    assert ranking.summarise(None, 0, 100, 0.9).shape == (0, 4)
    assert rank(np.empty((100, 0))).shape == (0, 8)


@pytest.mark.parametrize("position", range(5))
def test_equal_candidates_share_their_rank_and_the_first_place(position):
    scores = np.ones((40, 5))
    # Nudging one score in one draw makes each position in turn the row that is returned.
    nudged = scores.copy()
    nudged[0, position] += 1
    assert rank(scores, k=1).iloc[0, 4:].tolist() == pytest.approx([3, 3, 3, 0.2])
    assert rank(nudged, k=1).loc[position].iloc[4:].tolist() == pytest.approx([3, 3, 3, (39 * 0.2 + 1) / 40])


@pytest.mark.parametrize("n_draws", [2, 7, 20, 21, 101])
def test_rank_intervals_end_on_ranks_that_occur_and_never_undercover(n_draws):
    scores = np.random.default_rng(0).normal(size=(n_draws, 200))
    ranks, table = rankdata(-scores, axis=1), rank(scores, k=200).sort_index()
    lower, upper = table["rank_lower"].to_numpy(), table["rank_upper"].to_numpy()
    assert ((ranks == lower).any(axis=0) & (ranks == upper).any(axis=0)).all()
    assert ((lower <= ranks) & (ranks <= upper)).mean(axis=0).min() >= 0.9


def test_thompson_picks_each_row_as_often_as_it_is_best():
    scores = np.tile([[1.0, 0], [1, 0], [1, 0], [0, 1]], 2000)
    groups = np.arange(4000) // 2
    picks = rank(scores, groups, k=1, by="thompson").index
    assert np.mean(picks % 2) == pytest.approx(0.25, abs=0.04)
    assert not picks.equals(rank(scores, groups, k=1, by="thompson", seed=1).index)


@pytest.mark.parametrize("by", ranking.ORDERINGS)
def test_impossible_rows_come_last(by):
    table = rank(np.tile([-np.inf, 0, np.inf], (10, 1)), by=by)
    assert table.index.tolist() == [2, 1, 0]
    assert table["lower"].tolist() == table["upper"].tolist() == [np.inf, 0, -np.inf]


def test_a_nan_score_is_refused_by_row():
    scores = np.ones((10, 5))
    scores[7, 3] = np.nan
    with pytest.raises(ValueError, match=r"row 3 .* NaN"):
        rank(scores, k=1)
    with pytest.raises(ValueError, match=r"row 3 .* NaN"):
        ranking.summarise(lambda rows: scores[:, rows], 5, 10, 0.9)


@pytest.mark.parametrize(
    ("name", "value"),
    [("k", 0), ("k", 2.5), ("k", True), ("k", None), ("by", "sd"), ("prob", 90), ("prob", np.nan), ("prob", "0.9")],
)
def test_bad_options_are_named(name, value):
    with pytest.raises(ValueError, match=f"^`?{name}`? must"):
        rank(np.ones((10, 5)), **{name: value})


@pytest.mark.parametrize(("group_size", "k"), [(20, 10), (10_000, 10), (10_000, 10_000)])
def test_memory_is_bounded_and_no_row_is_scored_more_than_twice(monkeypatch, group_size, k):
    monkeypatch.setattr(ranking, "_BLOCK_CELLS", 2**15)
    monkeypatch.setattr(ranking, "_SPOOL_BYTES", 2**18)
    n_rows, n_draws = 10_000, 300
    times_scored = np.zeros(n_rows)

    def score(rows):
        times_scored[rows] += 1
        return np.arange(1.0, n_draws + 1)[:, None] * rows % 1009

    tracemalloc.start()
    ranking.rank(score, np.arange(n_rows) // group_size, n_draws, k=k, by="mean", prob=0.9, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n_rows * n_draws / 3
    assert times_scored.max() <= 2
