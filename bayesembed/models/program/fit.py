"""A fitted program's verbs. All that concerns its sites needs no code, and so works on a fit that is loaded alone."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.ids import as_index
from bayesembed.data.wording import listed
from bayesembed.inference.engine import Arrays
from bayesembed.models.program.layout import Layout, entries
from bayesembed.models.program.problem import ProgramProblem
from bayesembed.models.program.saved_data import saved_layout
from bayesembed.models.program.scores import SiteEntries
from bayesembed.models.program.sites import CannotSimulate
from bayesembed.posterior import ranking
from bayesembed.posterior.checks import Check
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import Scores, flatten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ProgramFit(Fit):
    """Each verb that takes a `site` works on its entries in place of the model's `score`, with its axes as fields."""

    def embedding(self, site: str | None = None) -> pd.DataFrame:
        """The mean and standard deviation of each coordinate. By default the site is that of the declared symmetry."""
        return self._points_of(site).drop(columns="corr", errors="ignore")

    def plot_site(self, site: str, *, prob: float = 0.9, ax: "Axes | None" = None) -> "Figure":
        """The map of another site that the symmetries move."""
        from bayesembed.plots.embedding import plot_embedding

        return plot_embedding(self._points_of(site), prob=prob, ax=ax)

    def predict(
        self, table: Any = None, prob: float = 0.9, *, kind: str | None = None, site: str | None = None
    ) -> pd.DataFrame:
        """As `Fit.predict`. For a `site`, the table may be left out to get all its entries."""
        if table is None and site is not None:
            table = entries(self._layout.labels, self._sizes(site)).to_frame()
        return Fit.predict(self._scoring(site), table, prob, kind=kind)

    def score_draws(self, table: Any, *, kind: str | None = None, site: str | None = None) -> NDArray[np.float64]:
        return Fit.score_draws(self._scoring(site), table, kind=kind)

    def rank_rows(self, table: Any, *arguments: Any, site: str | None = None, **options: Any) -> pd.DataFrame:
        return Fit.rank_rows(self._scoring(site), table, *arguments, **options)

    def rank(  # type: ignore[override]
        self,
        k: int = 10,
        by: str = "mean",
        candidates: Iterable[Hashable] | None = None,
        *,
        prob: float = 0.9,
        seed: int = 0,
        kind: str | None = None,
        site: str | None = None,
        **fields: Hashable,
    ) -> pd.DataFrame:
        """As `Fit.rank`. For a `site`, all entries along the axes that are not given are ranked together."""
        scoring, sizes = self._scoring(site), {} if site is None else self._sizes(site)
        left = {axis: size for axis, size in sizes.items() if axis not in fields}
        if len(left) < 2 or candidates is not None or not set(fields) <= set(sizes):
            return Fit.rank(scoring, k, by, candidates, prob=prob, seed=seed, kind=kind, **fields)
        index = entries(self._layout.labels, left)
        table = index.to_frame(index=False).assign(**{x: as_index([fields[x]]).repeat(len(index)) for x in fields})
        best = scoring.rank_rows(table, None, k, by, prob, seed, kind=kind)
        return best[ranking.SCORE_COLUMNS + ranking.RANK_COLUMNS].set_axis(index[best.index])

    @cached_property
    def _layout(self) -> Layout:
        if isinstance(self._problem, ProgramProblem):
            return self._problem.layout
        axes, coordinates = self._problem.axes()
        labels = {axis: as_index(ids) for axis, ids in coordinates.items()}  # as text, if the ids could not be saved
        return saved_layout(self._problem.to_dataset()) or Layout(axes, labels)

    @cached_property
    def _aligned(self) -> Arrays:
        return self._problem.align(self._run.sites)

    @cached_property
    def _points(self) -> pd.DataFrame:
        if self._layout.position is None:
            self._problem._lacks("embedding, as it declares no `Rotation`. Name a `site`")
        return self._points_of(self._layout.position)

    def _points_of(self, site: str | None) -> pd.DataFrame:
        if site is None:
            return self._points
        sizes = self._sizes(site)
        leading = {axis: size for axis, size in sizes.items() if axis != self._layout.axes[site][-1]}
        ids = entries(self._layout.labels, leading or sizes)
        return self._summarise_points(ids, self._aligned[site].reshape(*self._run.shape, len(ids), -1).astype(float))

    def _sizes(self, site: str) -> dict[str, int]:
        """Of the site's axes, but for those of one entry with which plates pad a shape."""
        if not self._layout.axes.get(site):
            choices = listed((name for name, axes in self._layout.axes.items() if axes), 20) or "none"
            raise ValueError(f"There is no site {site!r} with entries. Those that have them are: {choices}.")
        sizes = dict(zip(self._layout.axes[site], self._aligned[site].shape[2:], strict=True))
        return {axis: size for axis, size in sizes.items() if size > 1 or "_dim_" not in axis} or sizes

    def _scoring(self, site: str | None) -> Fit:
        if site is None:
            if not self._problem.fields:
                self._problem._lacks("`score` to predict or rank. Name a `site`")
            return self
        sizes = self._sizes(site)
        indexes = {axis: entries(self._layout.labels, {axis: size}) for axis, size in sizes.items()}
        run = replace(self._run, sites={site: self._aligned[site].reshape(*self._run.shape, *sizes.values())})
        return Fit(SiteEntries(self._problem, site, indexes), run, self.diagnostics)

    def _scores(self, table: pd.DataFrame, kind: str | None) -> Scores:
        return self._problem.score_table(flatten(self._aligned), table, kind)

    def _reported_check(self) -> Check | str:
        try:
            return self.check()
        except CannotSimulate as error:
            return str(error)
