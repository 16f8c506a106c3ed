"""How well scores rank what happened above what did not, with intervals."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError, require_between, require_count
from bayesembed.evaluate import ranked_lists, resampling
from bayesembed.evaluate.predictions import Ints, Predictions, read_predictions
from bayesembed.evaluate.resampling import Resampling
from bayesembed.numerics.arrays import Floats, blocks

_BATCH_CELLS = 2**17


class _Measured(NamedTuple):
    replicates: list[pd.DataFrame]  # for each scorer, by replicate and metric; the first is the estimate
    units: pd.Series  # by metric, the independent units that it rests on
    trials: pd.Series  # by metric, the coin tosses that a perfect score is worth


def ranking_metrics(
    outcome: Any,
    score: Any,
    *,
    query: Any = None,
    groups: Any = None,
    k: int | Iterable[int] = 10,
    prob: float = 0.9,
    seed: int = 0,
) -> pd.DataFrame:
    """AUC, average precision, MRR, and precision, recall, hits and NDCG at `k`, each with a bootstrap interval.

    `outcome` is true or false for each row, and `score` is a number or a table from `predict`. With an id in `query`
    for each row, metrics are averaged over the queries that have a positive. Without, all rows are one list. Ids in
    `groups` mark rows or queries that are not independent, and so are resampled together.
    """
    rows = read_predictions(outcome, {"score": score}, query, groups)
    (replicates,), units, trials = _measure(rows, _read_ks(k), prob, seed)
    estimate = replicates.to_numpy()[0]
    error = resampling.standard_error(replicates.to_numpy()[1:], units, prob)
    interval = resampling.share_interval(estimate, resampling.effective_trials(estimate, error, trials), prob)
    table = _table(estimate, interval, units)
    for name in table.index[table.index.str.startswith("precision@") & (estimate == 1)]:
        # Where the top is all positive the replicates never miss, so recall takes its doubt from precision.
        recall = name.replace("precision", "recall")
        table.loc[recall, "lower"] = np.minimum(table.lower[recall], table.estimate[recall] * table.lower[name])
    return table


def ranking_difference(
    outcome: Any,
    score: Any,
    baseline: Any,
    *,
    query: Any = None,
    groups: Any = None,
    k: int | Iterable[int] = 10,
    prob: float = 0.9,
    seed: int = 0,
) -> pd.DataFrame:
    """The `ranking_metrics` of `score` less those of `baseline`. Both are resampled alike, so shared luck cancels."""
    rows = read_predictions(outcome, {"score": score, "baseline": baseline}, query, groups)
    (ours, theirs), units, _ = _measure(rows, ks := _read_ks(k), prob, seed)
    gaps = (ours - theirs).to_numpy()
    error = resampling.standard_error(gaps[1:], units, prob)
    unseen = _unseen_error(rows, ks).reindex(units.index, fill_value=0).to_numpy()
    # The replicates of one list already move rows across rank k, so there it is only a floor.
    error = np.maximum(error, unseen) if rows.query is None else np.hypot(error, unseen)
    return _table(gaps[0], resampling.normal_interval(gaps[0], error, prob).clip(-1, 1), units)


def _unseen_error(rows: Predictions, ks: list[int]) -> pd.Series:
    """By metric, the error from half a disagreement each way, as in Agresti and Min's interval for paired shares.

    A coarse metric tells two scorers apart in few lists or none, and no resampling shows what has not been seen.
    """
    ours, theirs = (np.unique_inverse(score).inverse_indices for score in rows.scores)
    if np.array_equal(ours, theirs):
        return pd.Series(dtype=float)  # they are one ranking
    positives = np.bincount(np.zeros(len(rows.outcome), int) if rows.query is None else rows.query, rows.outcome)
    steps = pd.DataFrame(ranked_lists.steps(positives[positives > 0].astype(float), ks))
    return (steps**2).mean() ** 0.5 / len(steps)


def _read_ks(k: Any) -> list[int]:
    ks = list(k) if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    for each in ks:
        require_count("k", each)
    return ks


def _table(estimate: Floats, interval: Floats, units: pd.Series) -> pd.DataFrame:
    columns = {"estimate": estimate, "lower": interval[0], "upper": interval[1], "units": units}
    return pd.DataFrame(columns).rename_axis("metric")


def _measure(rows: Predictions, ks: list[int], prob: float, seed: int) -> _Measured:
    require_between("prob", prob, 1)
    if not rows.outcome.any():
        raise DataError("No `outcome` is true, so there is nothing to find. Include rows that happened.")
    return _pooled(rows, ks, seed) if rows.query is None else _by_query(rows, rows.query, ks, seed)


def _measure_lists(lists: Ints, score: Floats, outcome: Floats, ks: list[int]) -> pd.DataFrame:
    block, starts = ranked_lists.find_blocks(lists, score, outcome)
    size, found = np.bincount(block).astype(float), np.bincount(block, outcome).astype(float)
    return pd.DataFrame(ranked_lists.measure(starts, size, found, ks))


def _by_query(rows: Predictions, query: Ints, ks: list[int], seed: int) -> _Measured:
    unit = np.arange(query.max() + 1)
    if rows.groups is not None:
        unit[query] = rows.groups
        if (unit[query] != rows.groups).any():
            raise DataError(
                "Some query has rows in several `groups`. If those are separate lists, "
                "pass both columns as the query, as in `query=table[['split', 'source']]`."
            )
    tables = [_measure_lists(query, score, rows.outcome, ks) for score in rows.scores]
    defined = tables[0].notna()
    kept = defined.any(axis=1).to_numpy()
    bootstrap = Resampling.of(np.unique_inverse(unit[kept]).inverse_indices, seed)

    def mean(values: pd.Series) -> Floats:
        return resampling.ratio(*(bootstrap.totals(x.to_numpy(float)) for x in (values.fillna(0), values.notna())))

    units = defined.groupby(unit).any().sum()
    return _Measured([pd.DataFrame({name: mean(x[kept]) for name, x in each.items()}) for each in tables], units, units)


def _pooled(rows: Predictions, ks: list[int], seed: int) -> _Measured:
    unit = np.arange(len(rows.outcome)) if rows.groups is None else rows.groups
    bootstrap, one_list = Resampling.of(unit, seed), np.zeros(len(unit), int)

    def replicate(score: Floats) -> pd.DataFrame:
        block, _ = ranked_lists.find_blocks(one_list, score, rows.outcome)
        tallies = [bootstrap.tally(values, block) for values in (np.ones(len(block)), rows.outcome)]
        width, parts = tallies[0].shape[1], [_measure_lists(one_list, score, rows.outcome, ks)]
        for batch in blocks(resampling.REPLICATES, max(1, _BATCH_CELLS // width)):
            size, found = ((bootstrap.weights[1:][batch] @ tally).ravel() for tally in tallies)
            # One list has one first positive, of whose luck no resampling can tell.
            metrics = ranked_lists.measure(np.arange(0, len(size), width), size, found, ks, first=False)
            parts.append(pd.DataFrame(metrics))
        return pd.concat(parts, ignore_index=True)

    replicates = [replicate(score) for score in rows.scores]
    # However many rows there are, the rarer outcome sets the precision.
    count = min(len(np.unique(unit[rows.outcome == value])) for value in (0, 1))
    units = pd.Series(count, replicates[0].columns).where(replicates[0][1:].notna().any(), 1)
    trials = units.copy()
    for k in ks:
        trials[[f"precision@{k}", f"NDCG@{k}"]] = min(k, count)
    return _Measured(replicates, units, trials)
