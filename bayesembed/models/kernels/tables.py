"""What the models of a table share."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesembed.data.table import Table
from bayesembed.inference.engine import Arrays
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior import ranking
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import Problem, Scores, flatten, thinned
from bayesembed.posterior.ranking import Scorer
from bayesembed.posterior.units import Units, fingerprints

if TYPE_CHECKING:
    from bayesembed.plots.report import Section

_TYPICAL_ROWS, _TYPICAL_DRAWS = 64, 4
_REPORTED_SCORES = 20_000_000  # rows times draws, beyond which a report does not look for unusual rows
_MOST_UNITS, _SCORING_DRAWS = 20_000, 400  # in cross-validation


class ColumnsProblem(Problem):
    """Its fields are the columns of the fitted rows, and it scores whatever `Table.aligned` takes."""

    def __init__(self, rows: Table) -> None:
        self._rows, self.fields = rows, tuple(rows.names)

    def as_rows(self, table: Any) -> pd.DataFrame:
        return table if isinstance(table, pd.DataFrame) else self._rows.aligned(table).table

    def find_fields(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[int]]:
        return table, self._rows.places(table.columns)

    def row_labels(self, table: pd.DataFrame) -> Iterable[object]:
        return table.index

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        return pd.Index(self._rows.table[field].dropna().unique()).sort_values()


class TableProblem(ColumnsProblem):
    """A row's score is its log density."""

    data: Table

    def __init__(self, model: Any, data: Any) -> None:
        self.model, self.data = model, data if isinstance(data, Table) else Table(data)
        super().__init__(self.data)

    @abstractmethod
    def log_density(self, draws: Arrays, values: Floats) -> Floats:
        """By draw and row, in the units of the columns. Missing cells are integrated out."""

    def own_log_density(self, draws: Arrays) -> Scorer:
        """Of the fitted rows, for a method that would otherwise credit each row with having seen it."""
        return self.log_likelihood(draws, self.data)[1]

    def typical_rows(self, draws: Arrays, count: int) -> Floats:
        """Rows without gaps, like those of the table."""
        return np.random.default_rng(0).choice(self.data.values, count)

    def usual_surprise(self, draws: Arrays, values: Floats) -> Floats:
        """What each row's missing cells would add to its surprise, if it were a typical row."""
        patterns, pattern_of_row = np.unique(np.isnan(values), axis=0, return_inverse=True)
        if not patterns.any():
            return np.zeros(len(values))
        few = thinned(draws, _TYPICAL_DRAWS)
        typical = self.typical_rows(draws, _TYPICAL_ROWS)
        whole, usual = self.log_density(few, typical), np.empty(len(patterns))
        for block in ranking.blocks(np.arange(len(patterns)), typical.size):
            masked = np.where(patterns[block, None], np.nan, typical).reshape(-1, values.shape[1])
            parts = self.log_density(few, masked).reshape(len(whole), len(block), -1)
            usual[block] = (parts - whole[:, None]).mean(axis=(0, 2))
        return usual[pattern_of_row]

    def to_dataset(self) -> Any:
        return self.data.to_dataset()

    def score_table(self, draws: Arrays, table: Any, kind: str | None) -> Scores:
        if kind is not None:
            raise ValueError(f"{self.name} has one kind of score, so leave `kind` out, which is {kind!r}.")
        return Scores("log density", self.log_likelihood(draws, table)[1])

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        table = self.data.aligned(data)
        return table.index, lambda rows: self.log_density(draws, table.values[rows])

    def units(self) -> Units:
        data, leak = self.data, "the model's structure or settings are learned outside the draws"
        rows = np.flatnonzero(~np.isnan(data.values).all(axis=1))
        units = Units("row", data.index[rows], rows, rows, self._measure, leak=leak, source=data).at_most(_MOST_UNITS)
        return replace(units, outcomes=fingerprints(sparse.coo_array(data.values[units.places]), data.names))

    def unit_log_likelihood(self, draws: Arrays, units: Units) -> Scorer:
        few = thinned(draws, _SCORING_DRAWS)
        return lambda rows: self.log_density(few, units.source.values[units.places[rows]])

    def without(self, units: Units) -> "TableProblem":
        return self.with_table(self.data.with_values(np.delete(self.data.values, units.places, axis=0)))

    def with_table(self, table: Table) -> "TableProblem":
        """For other rows of the same columns."""
        return type(self)(self.model, table)

    @property
    def _measure(self) -> str:
        return "density"


class DensityFit(Fit):
    _problem: TableProblem

    def unusual(
        self, table: Any = None, k: int = 10, by: str = "mean", prob: float = 0.9, seed: int = 0
    ) -> pd.DataFrame:
        """The `k` rows of a table, by default the fitted one, with the highest surprise: minus their log density.

        A missing cell counts as much as it usually does, so that rows with gaps compare fairly with the others.
        """
        rows = self.data if table is None else self.data.aligned(table)
        draws, groups = flatten(self._run.sites), np.zeros(len(rows), int)
        usual = self._problem.usual_surprise(draws, rows.values)
        density = (
            self._problem.own_log_density(draws) if table is None else self._problem.log_likelihood(draws, rows)[1]
        )

        def surprise(some: NDArray[np.integer]) -> Floats:
            return usual[some] - density(some)

        best = ranking.rank(surprise, groups, self._n_draws, k=k, by=by, prob=prob, seed=seed)
        best = best.set_axis(rows.index[best.index])
        best.attrs = {"score_name": "surprise", "k": k, "prob": prob}
        return best

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        if len(self.data) * self._n_draws > _REPORTED_SCORES:
            return []
        about = "The rows with the highest surprise, which is minus the log density."
        return [Section("Unusual rows", [about], table=self.unusual().dropna(axis=1, how="all"))]
