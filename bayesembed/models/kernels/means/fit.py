"""The verbs of a fitted KernelMean."""

import math
from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesembed.data.errors import require_between
from bayesembed.data.wording import listed
from bayesembed.models.kernels.means.problem import KernelMeanProblem
from bayesembed.posterior import ranking
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesembed.plots.report import Section

_MOST_OWN_ROWS, _CURVE_POINTS = 1000, 400
_EXTREMES = 5  # of each sign, in a report


class KernelMeanFit(Fit):
    _problem: KernelMeanProblem

    @property
    def length_scale(self) -> float:
        """The kernel is `exp(-|(x - y) / units|² / (2 length_scale²))`."""
        return self._problem.length_scale

    @property
    def units(self) -> pd.Series:
        """What each column is divided by: 1, or its pooled standard deviation, capped against outliers."""
        return pd.Series(self._problem.column_units, self.data.first.names, name="unit", copy=True)

    @property
    def p_value(self) -> float:
        """Of the permutation test that both samples come from one distribution."""
        self._require_pair("p-value")
        return self._problem.test.p_value

    def different(self, level: float = 0.05) -> bool:
        """Whether the samples differ. If they do not, it says so wrongly with a chance of at most `level`."""
        require_between("level", level, high=1)
        if level * (self.model.permutations + 1) < 1:
            raise ValueError(f"A level of {level:g} needs at least `KernelMean(permutations={math.ceil(1 / level)})`.")
        return bool(self.p_value <= level)

    def mmd(self, prob: float = 0.9) -> pd.Series:
        """The `mean`, `sd`, `lower` and `upper` of the distance between the two embeddings, at `length_scale`."""
        self._require_pair("MMD")
        return ranking.summarise(lambda _: self._mmd_draws, 1, self._n_draws, prob).iloc[0].rename("mmd")

    def witness(self, rows: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """The first sample's embedding less the second's, with its band: positive where the first is denser.

        By default at the samples' own rows, up to 1,000 of each.
        """
        self._require_pair("witness")
        return self._band(rows, prob, None)

    def embedding(self, rows: Any = None, prob: float = 0.9, *, sample: Hashable | None = None) -> pd.DataFrame:
        """The expected kernel between each row and a draw from the distribution, with its band. Of two, name one."""
        if self._problem.is_pair and sample is None:
            raise TypeError(f"Name the `sample` to embed: {listed(self.data)}. Their difference is `fit.witness()`.")
        return self._band(rows, prob, sample)

    def predict(self, table: Any, prob: float = 0.9, *, kind: str | None = None) -> pd.DataFrame:
        """The witness of two samples, or the embedding of one."""
        return self._band(table, prob, kind)

    def plot(self, prob: float = 0.9) -> "Figure":
        """The witness of two samples, or the embedding of one: along a single column, or else at the rows."""
        from bayesembed.plots.witness import plot_along_column, plot_at_rows

        rows, names = self._own_rows, list(self.data)
        if rows.shape[1] > 1:
            return plot_at_rows(rows, self._band(rows, prob, None), names, prob)
        margin = min(self.length_scale * self.units.iloc[0], np.ptp(rows.to_numpy()) / 10 or np.inf)
        low, high = np.quantile(rows, [0.005, 0.995]) + np.array([-margin, margin])
        grid = pd.Series(line := np.linspace(low, high, _CURVE_POINTS), line, name=rows.columns[0])
        embeddings = {name: self._band(grid, prob, name) for name in names}
        return plot_along_column(rows, embeddings, self.witness(grid, prob) if len(names) == 2 else None, prob)

    @cached_property
    def _mmd_draws(self) -> Any:
        return self._problem.identified(self._run.sites)["mmd"].reshape(-1, 1)

    @property
    def _own_rows(self) -> pd.DataFrame:
        """Labelled by sample and row, or for one sample by row alone."""
        rows = {name: table.table.iloc[:: -(-len(table) // _MOST_OWN_ROWS)] for name, table in self.data.items()}
        if not self._problem.is_pair:
            return next(iter(rows.values()))
        labels = [(name, label) for name, part in rows.items() for label in part.index]
        return pd.concat(rows.values()).set_axis(pd.MultiIndex.from_tuples(labels, names=["sample", "row"]))

    def _band(self, rows: Any, prob: float, sample: Hashable | None) -> pd.DataFrame:
        table = self.data.first.aligned(self._own_rows if rows is None else rows)
        scores = self._problem.score_table(flatten(self._run.sites), table, sample)
        band = ranking.summarise(scores.of_rows, len(table), self._n_draws, prob).set_axis(table.index)
        return band.clip(0 if scores.name == "embedding" else -1, 1)  # as a kernel lies between 0 and 1

    def _require_pair(self, what: str) -> None:
        if not self._problem.is_pair:
            raise TypeError(f"One sample has no {what}. Fit two: `be.KernelMean().fit((x, y))`.")

    def _description(self) -> list[str]:
        *about, kept = super()._description()
        if self._problem.is_pair:
            mmd, verdict = self.mmd(), "The samples differ" if self.p_value <= 0.05 else "No difference shows"
            about.append(
                f"{verdict} at the level 0.05 (p = {self.p_value:.3g}). Their MMD is {mmd['mean']:.3g}, with a 90% "
                f"interval from {mmd['lower']:.3g} to {mmd['upper']:.3g}."
            )
        return [*about, kept]

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        if not self._problem.is_pair:
            return []
        band = self.witness().sort_values("mean", ascending=False, kind="stable")
        about = (
            f"The rows with the highest and the lowest witness. It is positive where {next(iter(self.data))} is denser."
        )
        table = band if len(band) <= 2 * _EXTREMES else pd.concat([band.head(_EXTREMES), band.tail(_EXTREMES)])
        return [Section("Where the samples differ", [about], table=table)]
