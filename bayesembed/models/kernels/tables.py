"""What the models of a table's density share."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.table import Table
from bayesembed.inference.engine import Arrays
from bayesembed.posterior import ranking
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import Problem, Scores, flatten
from bayesembed.posterior.ranking import Scorer


class TableProblem(Problem):
    """Its fields are the table's columns, and a row's score is its log density."""

    data: Table

    def __init__(self, model: Any, data: Any) -> None:
        self.model, self.data = model, data if isinstance(data, Table) else Table(data)
        self.fields = tuple(self.data.names)

    @abstractmethod
    def log_density(self, draws: Arrays, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """By draw and row, in the units of the columns. Missing cells are integrated out."""

    def to_dataset(self) -> Any:
        return self.data.to_dataset()

    def score_table(self, draws: Arrays, table: Any, kind: str | None) -> Scores:
        if kind is not None:
            raise ValueError(f"{self.name} has one kind of score, so leave `kind` out, which is {kind!r}.")
        return Scores("log density", self.log_likelihood(draws, table)[1])

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        table = self.data.aligned(data)
        return table.index, lambda rows: self.log_density(draws, table.values[rows])


class DensityFit(Fit):
    _problem: TableProblem

    def unusual(
        self, table: Any = None, k: int = 10, by: str = "mean", prob: float = 0.9, seed: int = 0
    ) -> pd.DataFrame:
        """The `k` rows of a table, by default the fitted one, with the highest surprise: minus their log density."""
        rows = self.data if table is None else self.data.aligned(table)
        density = self._problem.log_likelihood(flatten(self._run.sites), rows)[1]
        groups = np.zeros(len(rows), int)
        best = ranking.rank(lambda some: -density(some), groups, self._n_draws, k=k, by=by, prob=prob, seed=seed)
        best = best.set_axis(rows.index[best.index])
        best.attrs = {"score_name": "surprise", "k": k, "prob": prob}
        return best
