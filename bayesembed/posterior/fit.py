"""The one result type."""

import os
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayesembed.data.atomic import replacing, require_writable
from bayesembed.data.errors import DataError, require_count
from bayesembed.data.ids import as_index, as_list
from bayesembed.data.wording import counted
from bayesembed.inference import driver
from bayesembed.inference.engine import Arrays, Engine, Generator
from bayesembed.posterior import labelled, ranking, storage
from bayesembed.posterior.checks import Check, checked_statistics, run_check
from bayesembed.posterior.diagnostics import ConvergenceWarning, Diagnostics, Monitor
from bayesembed.posterior.identity import identity
from bayesembed.posterior.loo import FOLDS, LOO, cross_validate
from bayesembed.posterior.problem import MissingPiece, Problem, Scores, Statistic, flatten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayesembed.plots.point_map import PointMap
    from bayesembed.plots.report import Section

MOST_SCORES = 500_000_000  # that `score_draws` returns: 4 GB
REPLICATES = 200
_MOST_THREADS = 4  # each may hold a simulated data set
_MOST_TRACES = 8
_CHECK_NOTES = {
    "none": "All data sets are simulated from one point estimate, so the intervals leave out its uncertainty.",
    "bootstrap": "The data sets are simulated from bootstrap replicates, not from a posterior.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Draws from a posterior, and everything that follows from them. `diagnostics` says whether to trust them."""

    _problem: Problem
    _run: driver.Run
    diagnostics: Diagnostics

    @classmethod
    def judge(cls, problem: Problem, run: driver.Run, monitor: Monitor) -> Self:
        """Diagnose a new run, and warn once if it fails."""
        diagnostics = monitor.diagnose(run)
        diagnostics = replace(diagnostics, problems=diagnostics.problems + problem.faults(), remark=problem.verdict())
        if diagnostics.uncertainty == "posterior" and not problem.has_exact_program:
            diagnostics = replace(diagnostics, uncertainty="approximate")
        if diagnostics.uncertainty == "approximate":
            diagnostics = monitor.audited(diagnostics, run, problem.accuracy)
        if not diagnostics.ok:
            warnings.warn(" ".join(diagnostics.problems), ConvergenceWarning, stacklevel=3)
        return cls(problem, replace(run, sampler=None), diagnostics)

    @property
    def model(self) -> Any:
        return self._problem.model

    @property
    def data(self) -> Any:
        return self._problem.data

    @property
    def engine(self) -> Engine:
        return self._run.engine

    @cached_property
    def idata(self) -> Any:
        """The installed ArviZ's own object, with labelled coordinates and aligned draws. It is a copy."""
        groups = {"posterior": self._problem.align(self._run.sites), "sample_stats": self._run.stats}
        axes = self._problem.axes()
        return labelled.as_arviz(
            {name: labelled.as_dataset(x, *axes).copy(deep=True) for name, x in groups.items() if x}
        )

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """ArviZ's table for the identified quantities."""
        ranking.tail_mass(prob)
        posterior = labelled.as_dataset(self._problem.identified(self._run.sites), *self._problem.axes())
        return labelled.summary_table(posterior, prob, chains=self.engine.exact)

    def embedding(self) -> pd.DataFrame:
        """The mean and standard deviation of each coordinate, after turning all draws to match."""
        return self._points.drop(columns="corr", errors="ignore")

    def predict(self, table: pd.DataFrame, prob: float = 0.9, *, kind: str | None = None) -> pd.DataFrame:
        """The `mean`, `sd`, `lower` and `upper` of each row's score. The interval is the score's, not an outcome's."""
        table = self._problem.as_rows(table)
        scores = self._scores(table, kind)
        return ranking.summarise(scores.of_rows, len(table), self._n_draws, prob).set_axis(table.index)

    def score_draws(self, table: pd.DataFrame, *, kind: str | None = None) -> NDArray[np.float64]:
        """Each row's score, with axes chain, draw and row."""
        table = self._problem.as_rows(table)
        scores = self._scores(table, kind)
        if (cells := len(table) * self._n_draws) > MOST_SCORES:
            raise DataError(
                f"{len(table):,} rows by {self._n_draws:,} draws would take {cells * 8e-9:.0f} GB. "
                "Pass the table in parts, or use `predict` or `rank_rows`, which never hold all the scores."
            )
        return scores.of_rows(np.arange(len(table))).reshape(*self._run.shape, len(table))

    def rank_rows(
        self,
        table: pd.DataFrame,
        within: Hashable | list[Hashable] | None = None,
        k: int = 10,
        by: str = "mean",
        prob: float = 0.9,
        seed: int = 0,
        *,
        kind: str | None = None,
    ) -> pd.DataFrame:
        """The best `k` rows of the table, or of each group of the columns `within`, with their ranks' uncertainty.

        In each draw the highest score of the group has rank 1. `by` orders rows by their "mean" score, the "lower" or
        "upper" end of its interval, or its value in one random draw ("thompson").
        """
        table = self._problem.as_rows(table)
        scores = self._scores(table, kind)
        named, places = self._problem.find_fields(table)
        keys = [] if within is None else within if isinstance(within, list) else [within]
        if absent := [key for key in keys if key not in table]:
            raise DataError(f"The table has no column {absent[0]!r} to rank within.")
        groups = np.zeros(len(table), int)
        if keys:
            hashable = table[keys].apply(_as_hashable)
            groups = hashable.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()
        best = self._ranked(scores, groups, k, by, prob, seed)
        shown = named.iloc[best.index, list(dict.fromkeys([*table.columns.get_indexer_for(keys), *places]))]
        shown = shown.rename(columns={column: f"{column}_given" for column in best})
        result = shown.assign(**{column: best[column].to_numpy() for column in best})
        result.attrs = best.attrs
        return result

    def rank(
        self,
        k: int = 10,
        by: str = "mean",
        candidates: Iterable[Hashable] | None = None,
        *,
        prob: float = 0.9,
        seed: int = 0,
        kind: str | None = None,
        **fields: Hashable,
    ) -> pd.DataFrame:
        """Give every field but one, and that one is ranked. The query and its known ties are left out by default."""
        ranked = self._problem.open_field(fields)
        if candidates is None:
            choices = self._problem.candidates(ranked, fields)
        else:
            is_many = isinstance(candidates, Iterable) and not isinstance(candidates, str)
            choices = as_index(candidates if is_many else cast(list[Hashable], [candidates])).unique()
        columns = {name: as_index([value]).repeat(len(choices)) for name, value in fields.items()} | {ranked: choices}
        scores = self._scores(self._problem.as_rows(pd.DataFrame(columns, copy=False)), kind)
        best = self._ranked(scores, np.zeros(len(choices), int), k, by, prob, seed)
        best.index = choices[best.index].rename(ranked)
        return best

    def log_predictive(self, data: Any) -> pd.Series:
        """The log posterior predictive density of each unit of new data."""
        labels, log_likelihood = self._problem.log_likelihood(flatten(self._run.sites), data)
        density = np.empty(len(labels))
        for rows in ranking.blocks(np.arange(len(labels)), self._n_draws):
            density[rows] = logsumexp(log_likelihood(rows), axis=0) - np.log(self._n_draws)
        return pd.Series(density, index=labels, name="log_predictive")

    def loo(
        self,
        folds: int = FOLDS,
        *,
        refit: str = "auto",
        seed: int = 0,
        threads: int | None = None,
        progress: bool = True,
        executor: Any = None,
    ) -> LOO:
        """How well each unit of the data is predicted from the others.

        Units for which importance sampling fails are dealt into at most `folds` refits, which may run on an `executor`.
        `refit` can also be "all", for K-fold cross-validation, or "never".
        """
        return cross_validate(self, folds, refit, seed, threads, progress, executor)

    def simulate(self, n: int = 1, seed: int = 0) -> Iterator[Any]:
        """`n` new data sets like the fitted one, made one at a time, each from another draw."""
        require_count("n", n, least=0)
        return (self._replicate(plan) for plan in self._simulation_plans(n, seed))

    def check(
        self,
        statistics: Mapping[str, Statistic] | Iterable[str] | None = None,
        *,
        n: int = REPLICATES,
        prob: float = 0.9,
        seed: int = 0,
    ) -> Check:
        """Compare the data with `n` simulated data sets.

        `statistics` names some of the model's own, or maps names to functions of a container that return a number.
        """
        require_count("n", n)
        ranking.tail_mass(prob)
        threads = 1 if isinstance(statistics, Mapping) else self._threads  # the user's own need not be safe in threads
        statistics = checked_statistics(self._problem, statistics)
        plans = self._simulation_plans(n, seed)
        check = run_check(statistics, self.data, plans, prob, make=self._replicate, threads=threads)
        return replace(check, note=_CHECK_NOTES.get(self.engine.uncertainty, ""))

    def plot(self) -> "Figure":
        """The model's main picture. One without an embedding shows its traces."""
        from bayesembed.plots.embedding import plot_embedding

        try:
            return plot_embedding(self._points)
        except MissingPiece:
            return self.plot_traces()

    def plot_traces(self) -> "Figure":
        """The chains of the first few identified quantities."""
        from bayesembed.plots.traces import plot_traces

        traces: Arrays = {}
        for site, values in self._problem.identified(self._run.sites).items():
            for index, _ in zip(np.ndindex(values.shape[2:]), range(_MOST_TRACES // 2), strict=False):
                traces[f"{site}{list(index) if index else ''}"] = values[:, :, *index]
        return plot_traces(dict(list(traces.items())[:_MOST_TRACES]))

    def plot_ranking(self, table: pd.DataFrame, ax: "Axes | None" = None) -> "Figure":
        """Draw a table from `rank` or `rank_rows`."""
        from bayesembed.plots.ranking import plot_ranking

        labels = self._problem.row_labels(table)
        name, k, prob = (table.attrs.get(key) for key in ("score_name", "k", "prob"))
        return plot_ranking(table, labels=labels, score_name=name or "score", k=k, prob=prob, ax=ax)

    def report(self, path: str | os.PathLike[str], *, attributes: Hashable | list[Hashable] | None = None) -> Path:
        """Write one self-contained HTML page. A failed write leaves an earlier file whole.

        Its map shows and searches the `attributes` of nodes or people that are named, and holds no others.
        """
        from bayesembed.posterior.sections import report_page

        path = require_writable(path)
        page = report_page(self, attributes)
        with replacing(path) as file:
            file.write(page.encode())
        return path

    def extend(
        self,
        draws: int,
        *,
        threads: int | None = None,
        progress: bool = True,
        max_time: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        executor: Any = None,
    ) -> Self:
        """A new fit with `draws` more in each chain, the same as if the run had never stopped.

        A point estimate makes so many more restarts in each chain, and again keeps the best.
        """
        controls = driver.Controls(threads, progress, max_time, executor)
        target = self._problem.full_target()
        if checkpoint is not None:
            start = self.engine, self._run.steps, self._run.streams
            known_by = identity(self.model, self._problem.to_dataset(), start=start, draws=draws)
            controls = controls.with_checkpoint(checkpoint, known_by)
        run = driver.resume(self._run, target, draws, controls)
        return self.judge(self._problem, run, self._problem.monitor(controls.workers))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file for `bayesembed.load`. A failed save leaves an earlier file whole."""
        storage.write(Path(path), self._problem, self._run, self.diagnostics)

    def __repr__(self) -> str:
        return "\n".join([self._title, *self._description(), repr(self.diagnostics)])

    def _repr_html_(self) -> str:
        from bayesembed.posterior.sections import notebook_view

        return notebook_view(self)

    @property
    def _title(self) -> str:
        return f"{self._problem.name} fit"

    @property
    def _n_draws(self) -> int:
        return self._run.shape[0] * self._run.shape[1]

    @property
    def _threads_pay(self) -> bool:
        """Whether the data are large, and the model can score and simulate in several threads at once."""
        return False

    @property
    def _threads(self) -> int:
        return min(driver.Controls().workers, _MOST_THREADS) if self._threads_pay else 1

    def _simulation_plans(self, n: int, seed: int) -> Iterator[tuple[int, Generator]]:
        """The draw and the random stream of each data set. Those that may be made at once share no stream."""
        rng = np.random.default_rng(seed)
        chosen = np.resize(rng.permutation(self._n_draws), n)
        return ((draw, rng.spawn(1)[0] if self._threads_pay else rng) for draw in chosen.tolist())

    def _replicate(self, plan: tuple[int, Generator]) -> Any:
        draw, rng = plan
        chain, step = divmod(draw, self._run.shape[1])
        return self._problem.replicate({site: x[chain, [step]] for site, x in self._run.sites.items()}, rng)

    @cached_property
    def _points(self) -> pd.DataFrame:
        """The embedding, with the correlation `corr` of the first two coordinates."""
        return self._summarise_points(*self._problem.locations(self._run.sites))

    def _summarise_points(self, ids: pd.Index, positions: NDArray[np.floating]) -> pd.DataFrame:
        mean = positions.mean(axis=(0, 1), dtype=float)
        offsets = (positions - mean.astype(positions.dtype)).reshape(-1, *mean.shape)
        sd = np.sqrt(np.einsum("dna,dna->na", offsets, offsets) / len(offsets), dtype=float)
        points = {
            f"{name}_{axis}": x[:, axis] for axis in range(mean.shape[1]) for name, x in (("mean", mean), ("sd", sd))
        }
        if mean.shape[1] > 1:
            covariance = np.einsum("dn,dn->n", offsets[..., 0], offsets[..., 1]) / len(offsets)
            points["corr"] = (covariance / np.maximum(sd[:, 0] * sd[:, 1], 1e-300)).clip(-1, 1)
        return self._as_known(pd.DataFrame(points, index=ids))

    def _as_known(self, table: pd.DataFrame, *kept: str) -> pd.DataFrame:
        """A single draw, such as a point estimate, shows no spread: all columns are NaN but the means and `kept`."""
        spreads = [name for name in table if "mean" not in name and name not in kept]
        return table if self._n_draws > 1 else table.assign(**dict.fromkeys(spreads, np.nan))

    def _scores(self, table: pd.DataFrame, kind: str | None) -> Scores:
        return self._problem.score_table(flatten(self._run.sites), table, kind)

    def _ranked(self, scores: Scores, groups: ranking.Ints, k: int, by: str, prob: float, seed: int) -> pd.DataFrame:
        if by in ranking.ORDERINGS[1:] and self.engine.uncertainty == "none":
            raise ValueError(f"A point estimate has no uncertainty to rank by {by!r}. Use `by='mean'`.")
        options: dict[str, Any] = {"threads": self._threads, "some_draws": scores.some_draws}
        best = ranking.rank(scores.of_rows, groups, self._n_draws, k=k, by=by, prob=prob, seed=seed, **options)
        best.attrs = {"score_name": scores.name, "k": k, "prob": prob}
        return best

    def _description(self) -> list[str]:
        (chains, draws), unit = self._run.shape, "chain" if self.engine.exact else "restart"
        kept = f"{draws:,} draws from " + (f"each of {chains} {unit}s" if chains > 1 else f"one {unit}")
        if self._run.states[0].get("deterministic", False):
            kept = "the method's one estimate"
        elif self.engine.uncertainty == "none":
            restarts = sum(len(state["objectives"]) for state in self._run.states)
            kept = f"the best estimate of {counted(restarts, 'restart')}"
        elif self.engine.independent or (self.diagnostics.uncertainty == "posterior" and not self.engine.exact):
            kept = counted(self._n_draws, "draw")
        elif self.engine.uncertainty == "bootstrap":
            kept = f"estimates on {counted(self._n_draws, 'resampled data set')}"
        return [*self._problem.describe(), f"The {self.engine.name} engine kept {kept}."]

    def _point_map(self) -> "PointMap | None":
        """What can be searched and hovered in place of the main picture."""
        from bayesembed.plots.point_map import PointMap

        try:
            return PointMap(self._points)
        except MissingPiece:
            return None

    def _highlights(self) -> list["Section"]:
        """What a model adds to the notebook's view, with which the report begins."""
        return []

    def _findings(self) -> list["Section"]:
        """What a model adds to the report."""
        return []

    def _reported_check(self) -> Check | str:
        """The report's check, or why there is none."""
        return self.check()


def _as_hashable(column: pd.Series) -> pd.Series:
    def key(cell: Any) -> Hashable:
        if isinstance(cell, list | np.ndarray | set):
            return tuple(as_list(cell))
        if isinstance(cell, Mapping | pd.Series):
            return frozenset(cell.items())
        return cell if isinstance(cell, Hashable) else id(cell)

    return column.map(key) if column.dtype == object else column
