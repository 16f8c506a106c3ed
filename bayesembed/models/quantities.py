"""The pieces from which a model names what calibration ranks. Each has the draws along its first axis."""

import numpy as np
import pandas as pd

from bayesembed.inference.engine import Arrays, Generator
from bayesembed.posterior.problem import Problem, flatten

PROBES = 100  # rows that are scored


def probing() -> Generator:
    """A stream that picks the same rows for the truth and for the fit, and others than the stopping rule watches."""
    return np.random.default_rng(1)


def identified(problem: Problem, draws: Arrays) -> Arrays:
    return flatten(problem.identified({site: x[None] for site, x in draws.items()}))


def scored(problem: Problem, draws: Arrays, table: pd.DataFrame, kind: str | None = None) -> Arrays:
    """The rows' scores, under the score's name."""
    scores = problem.score_table(draws, table, kind)
    return {scores.name: scores.of_rows(np.arange(len(table)))}
