"""Rank a large vocabulary without scoring every word in every draw."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesembed.posterior.problem import Scores
from bayesembed.posterior.ranking import blocks

PILOT_DRAWS = 16
_REACH = 6  # standard deviations: a new draw goes further once in 30,000 times, by Student's t


def rank_contenders(
    scores: Scores, n_rows: int, n_draws: int, k: int, rank: Callable[..., pd.DataFrame]
) -> pd.DataFrame:
    """`rank(scores, groups)` over the rows that, to judge by a few draws, could beat one of the best `k` in any."""
    assert scores.some_draws
    pilot, step = scores.some_draws, n_draws // PILOT_DRAWS
    found = map(pilot(slice(0, step * PILOT_DRAWS, step)), blocks(np.arange(n_rows), PILOT_DRAWS))
    mean, sd = np.hstack([[each.mean(axis=0), each.std(axis=0, ddof=1)] for each in found])
    floor = scores.of_rows(np.argsort(-mean)[:k]).min()
    while True:
        rows = np.union1d(np.flatnonzero(~(mean + _REACH * sd < floor)), np.argsort(-mean)[:k])
        best = rank(_of_some(scores, rows), np.zeros(len(rows), int))
        best.index = pd.Index(rows[best.index])
        if (lowest := scores.of_rows(best.index.to_numpy()).min()) >= floor - 1e-6:
            return best
        floor = lowest


def _of_some(scores: Scores, rows: np.ndarray) -> Scores:
    return Scores(scores.name, lambda chosen: scores.of_rows(rows[chosen]))
