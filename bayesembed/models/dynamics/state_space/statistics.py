"""Statistics of a series that a state-space model should reproduce. Changes are between successive observed values."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from bayesembed.data.time_series import TimeSeries
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.problem import Statistic

_FEWEST = 4


def _autocorrelation(values: Floats, lag: int) -> float:
    changes = np.diff(values) - np.diff(values).mean()
    return changes[lag:] @ changes[:-lag] / (changes @ changes + 1e-300)


def _of_each(statistic: Callable[[Floats], float], series: TimeSeries) -> float | pd.Series:
    observed = (column[~np.isnan(column)] for column in series.values.T)
    results = [statistic(values) if len(values) >= _FEWEST else np.nan for values in observed]
    return results[0] if len(results) == 1 else pd.Series(results, series.names)


_OF_ONE: dict[str, Callable[[Floats], float]] = {
    "sd": np.std,
    "sd of changes": lambda values: np.diff(values).std(),
    "largest change": lambda values: np.abs(np.diff(values)).max(),
    "autocorrelation of changes": partial(_autocorrelation, lag=1),
    "autocorrelation of changes at lag 2": partial(_autocorrelation, lag=2),
}
STATISTICS: dict[str, Statistic] = {name: partial(_of_each, statistic) for name, statistic in _OF_ONE.items()}
