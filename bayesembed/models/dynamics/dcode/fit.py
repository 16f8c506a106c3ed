"""The verbs of a D-CODE fit."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesembed.data.errors import require_count
from bayesembed.deferred import stats
from bayesembed.inference import driver
from bayesembed.inference.engine import Arrays
from bayesembed.models.dynamics.dcode.problem import DCODEProblem
from bayesembed.models.dynamics.dcode.snapshots import at_step
from bayesembed.numerics.arrays import spaced
from bayesembed.posterior import ranking
from bayesembed.posterior.checks import Check
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayesembed.plots.point_map import PointMap
    from bayesembed.plots.report import Section

Ids = Iterable[Hashable] | None

_SHOWN, _SHOWN_WHEN_STATIC = 6, 40
_MAPPED_STEPS = 24
_CHECKED_CELLS = 2e8  # steps times entities times features, over all the simulations of a report


class DCODEFit(Fit):
    _problem: DCODEProblem

    def embedding(self, time: Any = None) -> pd.DataFrame:
        """Each entity's place at a time, by default the last. A later one is a forecast."""
        return self._places("position", self._step(time), self.data.entities).drop(columns="corr", errors="ignore")

    def feature_embedding(self, time: Any = None) -> pd.DataFrame:
        """The same for the features."""
        table = self._places("feature_position", self._step(time), self.data.features)
        return table.drop(columns="corr", errors="ignore")

    def trajectories(self, entities: Ids = None) -> pd.DataFrame:
        """By entity and time: the embedding, the `corr` of its first two axes, and whether the entity was `active`."""
        chosen = np.arange(self.data.n_entities) if entities is None else self.data.locate_entities(entities)
        places = (self._draws["position"][:, :, chosen] @ self._turns[:, None]).swapaxes(1, 2)
        index = pd.MultiIndex.from_product([self.data.entities[chosen], self.data.times], names=["entity", "time"])
        table = self._summarise_points(index, places.reshape(1, len(places), len(index), -1))
        return table.assign(active=self._problem.observed.totals[:, chosen].T.ravel() > 0)

    def movers(self, start: Any = None, end: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """Who moved most, and whether that is more than noise. By default each goes from its first counts to its last.

        `distance` is the length of the mean move, less that of the median entity, with an interval along its
        direction. `p_still` is the posterior probability of a move that is less plausible than none, and `moved` says
        that this is below `1 - prob`.
        """
        active, entities = self._problem.observed.totals > 0, np.arange(self.data.n_entities)
        usual = active.argmax(axis=0), len(active) - 1 - active[::-1].argmax(axis=0)
        first, last = (
            own if time is None else np.full_like(own, self._step(time))
            for own, time in zip(usual, (start, end), strict=True)
        )
        if max(first.max(), last.max()) >= self.data.n_steps:
            raise ValueError(f"`start` and `end` must not be later than the last step, {self.data.times[-1]}.")
        last = np.maximum(first, last) if end is None else last
        # A shift of all entities is the same as a trend in popularity, so moves are against that of the median entity.
        places = self._draws["position"] @ self._turns[:, None]
        places -= np.median(places - places[:, :1], axis=2, keepdims=True)
        moves = (places[:, last, entities] - places[:, first, entities]).astype(float)
        mean = moves.mean(axis=0)
        direction = mean / (np.linalg.norm(mean, axis=1, keepdims=True) + 1e-300)
        along = np.vecdot(moves, direction)
        table = ranking.summarise(lambda rows: along[:, rows], len(entities), len(along), prob)
        covariance = np.einsum("dea,deb->eab", moves - mean, moves - mean) / len(moves)
        squares, spare = np.vecdot(mean, np.matvec(np.linalg.pinv(covariance), mean)), len(moves) - self.model.dim
        p_still = stats.f.sf(squares * spare / (len(moves) * self.model.dim), self.model.dim, spare)  # Hotelling's law
        table = table.rename(columns={"mean": "distance"}).assign(p_still=p_still)
        table = table.assign(moved=table.p_still < 1 - prob, start=self.data.times[first], end=self.data.times[last])
        return table.set_axis(self.data.entities.rename("entity")).sort_values(
            "distance", ascending=False, kind="stable"
        )

    def rank_history(self, features: Any, entities: Ids = None, ahead: int = 1, prob: float = 0.9) -> pd.DataFrame:
        """By entity and time, its score and rank among all entities for these features, `ahead` steps past the last.

        The default entities are those that come nearest to the top at some time.
        """
        require_count("ahead", ahead, least=0)
        times, n = self.data.label_times(range(self.data.n_steps + ahead)), self.data.n_entities
        tables = [self.rank(features=features, time=time, k=n, prob=prob).drop(columns="p_top_k") for time in times]
        table = pd.concat([each.reindex(self.data.entities) for each in tables], ignore_index=True)
        best = table["mean"].to_numpy().reshape(len(times), n).max(axis=0)
        chosen = np.argsort(-best, kind="stable")[:_SHOWN] if entities is None else self.data.locate_entities(entities)
        index = pd.MultiIndex.from_product([self.data.entities[chosen], times], names=["entity", "time"])
        return table.iloc[(chosen[:, None] + n * np.arange(len(times))).ravel()].set_axis(index)

    def update(self, data: Any, *, seed: int = 0, threads: int | None = None, progress: bool = True) -> Self:
        """A new fit that has absorbed later steps. Each chain goes on from its beliefs, and does not start afresh."""
        if self.engine.name != "kalman":
            raise TypeError(f"Only the kalman engine can update a fit, and this one used {self.engine.name!r}.")
        problem = DCODEProblem(self.model, self.data.followed_by(data), earlier=self._run.states)
        problem.admit(self.engine)
        controls = driver.Controls(threads, progress)
        options: dict[str, Any] = {
            "chains": len(self._run.states),
            "draws": None if self._run.stride > 1 else self._run.shape[1],
            "seed": seed,
            "controls": controls,
        }
        run = driver.run(self.engine, problem.target(), enough=lambda sites: True, **options)
        problem = self.model.bind(problem.data)  # which lets go of the earlier states
        return self.judge(problem, run, problem.monitor(controls.workers))

    def plot(self, entities: Ids = None, *, prob: float = 0.9, ax: "Axes | None" = None) -> "Figure":
        """Draw entities' paths with their ellipses among the features. The default ones have the most counts."""
        from bayesembed.plots.trajectories import plot_trajectories

        return plot_trajectories(self._paths(entities), self._backdrop(self.data.n_steps - 1), prob=prob, ax=ax)

    def plot_rank_history(
        self, features: Any, entities: Ids = None, ahead: int = 1, *, prob: float = 0.9, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw `rank_history`."""
        from bayesembed.plots.rank_history import plot_rank_history

        table = self.rank_history(features, entities, ahead, prob)
        return plot_rank_history(table, last_observed=self.data.times[-1], prob=prob, ax=ax)

    def animate(self, entities: Ids = None, *, prob: float = 0.9) -> Any:
        """`plot`, step by step. It plays in a notebook, and `.save(path)` writes a .gif or .html file."""
        from bayesembed.plots.animation import animate_trajectories

        frames = [self._backdrop(step) for step in range(self._draws["feature_position"].shape[1])]
        features = pd.concat(
            frames * (self.data.n_steps // len(frames)), keys=self.data.times, names=["time", "feature"]
        )
        return animate_trajectories(self._paths(entities), features.swaplevel(), prob=prob)

    @cached_property
    def _draws(self) -> Arrays:
        return flatten(self._run.sites)

    @cached_property
    def _turns(self) -> NDArray[np.floating]:
        return self._problem.turns(self._draws)

    def _step(self, time: Any) -> int:
        return (
            self.data.n_steps - 1 if time is None or not self.data.is_timed else int(self.data.locate_times([time])[0])
        )

    def _places(self, site: str, step: int, ids: pd.Index) -> pd.DataFrame:
        return self._summarise_points(ids, (at_step(self._draws, site, step) @ self._turns)[None])

    def _paths(self, entities: Ids) -> pd.DataFrame:
        busiest = np.argsort(-self._problem.observed.totals.sum(axis=0), kind="stable")
        shown = busiest[: _SHOWN if self.data.n_steps > 1 else _SHOWN_WHEN_STATIC]
        return self.trajectories(self.data.entities[shown] if entities is None else entities)

    def _backdrop(self, step: int) -> pd.DataFrame:
        """The features, with those first that are both common and far from the middle."""
        table = self._places("feature_position", step, self.data.features)
        usage = np.bincount(self.data.cells[:, 2], self.data.counts, self.data.n_features)
        return table.iloc[np.argsort(-usage * (table.filter(like="mean_") ** 2).sum(axis=1).to_numpy(), kind="stable")]

    def _point_map(self) -> "PointMap":
        """An entity is on it from its first counts to its last."""
        from bayesembed.plots.point_map import PointMap

        data, steps, parts = self.data, spaced(np.arange(self.data.n_steps), _MAPPED_STEPS), []
        for kind, site, ids, axis in [
            ("entity", "position", data.entities, 1),
            ("feature", "feature_position", data.features, 2),
        ]:
            counts = sparse.csr_array((data.counts, data.cells[:, [0, axis]].T), shape=(data.n_steps, len(ids)))
            for step in steps:
                is_present = (counts[: step + 1].sum(axis=0) > 0) & (counts[step:].sum(axis=0) > 0)
                about = {"kind": kind, "step": step, "count": counts[step].toarray(), "total": counts.sum(axis=0)}
                parts.append(self._places(site, step, ids).assign(**about)[is_present | (kind == "feature")])
        points = pd.concat(parts)
        times = pd.Categorical.from_codes(np.searchsorted(steps, points["step"]), data.times[steps])
        notes = ["The line from a point is its path through time."] * (data.n_steps > 1)
        notes += [f"It is known at {len(steps)} of the {data.n_steps:,} steps."] * (len(steps) < data.n_steps)
        return PointMap(
            points,
            points[["count", "total"]].set_axis(["count at this time", "count in all"], axis=1),
            weight=points["total"].to_numpy(),
            color=points["kind"],
            shape=points["kind"],
            frame=pd.Series(times.rename_categories(data.times[steps].astype(str)), name="time"),
            timed=True,
            notes=notes,
        )

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        if self.data.n_steps == 1:
            return []
        about = "The length of each move with its 90% interval. A move counts if it is more than noise."
        return [Section("Who moved most", [about], table=self.movers().head(10))]

    def _reported_check(self) -> Check:
        return self.check(n=int(np.clip(_CHECKED_CELLS / np.prod(self._problem.design.shape), 10, 200)))
