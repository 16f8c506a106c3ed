"""The verbs of a fitted LowRankKernel."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesembed.data.wording import listed
from bayesembed.models.kernels.low_rank.problem import LowRankProblem
from bayesembed.models.kernels.low_rank.search import SEARCH_COLUMNS
from bayesembed.models.kernels.tables import DensityFit
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesembed.plots.report import Section

_CURVE_POINTS = 150


class LowRankFit(DensityFit):
    _problem: LowRankProblem

    @property
    def chosen(self) -> dict[str, Any]:
        """The settings that were used, as `LowRankKernel` takes them."""
        rank, bandwidth, floor = (self._setting(name).tolist() for name in ("rank", "bandwidth", "floor"))
        names = self.data.names
        return {
            "rank": rank,
            "bandwidth": dict(zip(names, bandwidth, strict=True)) if isinstance(bandwidth, list) else bandwidth,
            "floor": floor or None,
            "order": names[self._setting("order")].tolist(),
            "smoothing": self.model.smoothing,
        }

    @property
    def widths(self) -> pd.Series:
        """The kernel's standard deviation along each column, in that column's units."""
        return pd.Series(self._setting("widths"), self.data.names, name="width", copy=True)

    @property
    def search(self) -> pd.DataFrame:
        """The settings that were tried, best first. `loss` is the mean negative log density of held-out rows."""
        trials = pd.DataFrame(self._setting("search"), columns=SEARCH_COLUMNS).astype({"rank": int})
        return trials.sort_values("loss", kind="stable", ignore_index=True)

    def floor_rate(self, table: Any = None) -> float:
        """The share of a table's rows, by default the fitted ones, whose density comes from the floor alone."""
        rows = self.data if table is None else self.data.aligned(table)
        parts = self._problem.parts(flatten(self._run.sites), rows.values)
        return float(np.mean([0 if train is None else np.isinf(train).mean() for _, _, train in parts]))

    def plot(self) -> "Figure":
        """The estimated density of each of the first twelve columns, over its histogram. Far outliers are left out."""
        from bayesembed.plots.densities import MOST_PANELS, plot_marginals
        from bayesembed.plots.look import bulk

        columns, curves = self.data.table.iloc[:, :MOST_PANELS].apply(bulk), []
        for place, (_, values) in enumerate(columns.items()):
            low, high = values.quantile([0.002, 0.998]) + self.widths.iloc[place] * np.array([-3, 3])
            queries = np.full((_CURVE_POINTS, len(self.data.names)), np.nan)
            queries[:, place] = np.linspace(low, high, _CURVE_POINTS)
            curves.append(np.exp(self.log_predictive(queries)).set_axis(queries[:, place]).to_frame("mean"))
        return plot_marginals(columns, curves)

    def _setting(self, name: str) -> Any:
        return self._run.sites[name][0, 0]

    def _description(self) -> list[str]:
        *about, kept = super()._description()
        rank, _, floor, order, _ = self.chosen.values()
        bandwidths = dict.fromkeys(f"{each:.3g}" for each in np.sort(self._setting("bandwidth"), axis=None)[[0, -1]])
        width = f"a bandwidth of {' to '.join(bandwidths)} standard deviations"
        if rank == len(self.data):
            return [*about, f"The plain kernel estimate, of full rank, with {width}.", kept]
        about.append(f"A kernel estimate of rank {rank}, with {width}, along the columns {listed(order, 12)}.")
        about.append(f"A heavy-tailed floor holds {100 * floor:g}% of the mass.")
        if len(self.search):
            about[-1] += f" In cross-validation {self.search['floor_rate'][0]:.0%} of held-out rows fell to it."
        return [*about, kept]

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        search = [Section("The best settings tried", table=self.search.head(10))] if len(self.search) else []
        return [*super()._findings(), *search]
