"""Checks on predictions over several steps: real codes against simulated ones, by their distance from the forecast."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesembed.inference.engine import Generator
from bayesembed.models.dynamics.e2c import calibration
from bayesembed.models.dynamics.e2c.episodes import Runs
from bayesembed.models.dynamics.e2c.learned import Learned
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.posterior.problem import Statistic

_CENTRING_DRAWS = 50


def _by_step(measure: Callable[[Floats], Floats]) -> Statistic:
    return lambda errors: pd.Series(measure(errors), np.arange(1, errors.shape[1] + 1))


# Each takes errors by run, step and axis.
STATISTICS = {
    "median error by step": _by_step(lambda errors: np.median(np.linalg.norm(errors, axis=2), axis=0)),
    "90% error by step": _by_step(lambda errors: np.quantile(np.linalg.norm(errors, axis=2), 0.9, 0)),
    "bias by step": _by_step(lambda errors: np.linalg.norm(np.median(errors, axis=0), axis=1)),
}


def forecast_errors(
    learned: Learned, layers: Singles, codes: Singles, runs: Runs, steps: int, rng: Generator
) -> tuple[Singles, Singles]:
    """Those of the real runs, and those of runs simulated with each of the last layers."""
    images, actions, _ = runs.windows(*calibration.choose_starts(runs, steps))
    centring = learned.last_layer.draw(_CENTRING_DRAWS, rng)
    drawn = learned.predicted_codes(np.concatenate([centring, layers]), codes[images[:, 0]], actions, rng)
    forecast = np.median(drawn[:, :_CENTRING_DRAWS], axis=1)
    return codes[images[:, 1:]] - forecast, drawn[:, _CENTRING_DRAWS:].swapaxes(0, 1) - forecast
