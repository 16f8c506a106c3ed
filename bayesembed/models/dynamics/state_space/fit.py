"""A fitted state-space model's own verbs."""

import warnings
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesembed.data.errors import DataError, require_count
from bayesembed.data.wording import listed
from bayesembed.inference.engine import Arrays
from bayesembed.models.dynamics.state_space.conditional import Smoothed
from bayesembed.models.dynamics.state_space.forecast import Mixture, forecast
from bayesembed.models.dynamics.state_space.problem import StateSpaceProblem
from bayesembed.posterior.diagnostics import ConvergenceWarning
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import flatten
from bayesembed.posterior.ranking import tail_mass

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from bayesembed.plots.report import Section

_MOST_AVERAGED = 400  # draws of the parameters, each of which costs a pass of the smoother
_SETTLED_SHARE = 0.9
_MOST_PANELS = 6
_REPORTED_STEPS = 3


class StateSpaceFit(Fit):
    _problem: StateSpaceProblem

    def states(self, smoothed: bool = True) -> "xr.Dataset":
        """The `mean` and `cov` of each state, given all the data, or if not `smoothed` those up to its own time."""
        problem, mixture, unsettled = self._problem, Mixture(), 0
        filters = ((Smoothed(each.filtered, True), rows) for each, rows in problem.conditionals(self._averaged))
        for (filtered, settled), rows in problem.smoothers(self._averaged) if smoothed else filters:
            mixture.add(filtered.means(smoothed), filtered.covariances(smoothed), len(rows))
            unsettled += 0 if settled else len(rows)
        # Without priors, the diagnostics have said so already.
        if problem.equations.priors and unsettled > (1 - _SETTLED_SHARE) * mixture.weight:
            share = f"{unsettled / mixture.weight:.0%}"
            message = f"The smoother has not settled for {share} of the draws: the model is too far from linear."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return _labelled({"mean": mixture.mean, "cov": mixture.cov}, self.data.times, "component", problem.state_names)

    @cached_property
    def log_likelihood(self) -> float:
        """The log density of the data, with the states integrated out. With priors, it is the mean over draws."""
        totals = [each.filtered.log_densities.sum() for each, _ in self._problem.conditionals(self._averaged)]
        return float(np.mean(totals))

    def forecast(self, steps: Any = 1, prob: float = 0.9, *, controls: Any = None, seed: int = 0) -> "xr.Dataset":
        """The `mean`, `cov`, `sd`, `lower` and `upper` of later observations, noise included.

        Args:
            steps: a number of steps, or a list of times.
            prob: the probability between `lower` and `upper`.
            controls: a row for each step, if the data have controls.
            seed: for a nonlinear model, whose forecast is simulated.
        """
        tail, ahead = tail_mass(prob), self.data.ahead(steps, controls)
        whole = self._problem.prepare(self.data.followed_by(ahead))
        arrays = forecast(self._problem, self._averaged, whole, tail, np.random.default_rng(seed))
        rows = whole.times.get_indexer(ahead.times) - len(self.data)
        return _labelled({name: x[rows] for name, x in arrays.items()}, ahead.times, "series", self.data.names)

    def paths(self, n: int = 20) -> "xr.DataArray":
        """`n` of the draws of whole paths, without making all those of `idata`."""
        import xarray as xr

        require_count("n", n)
        if n > self._n_draws:
            raise DataError(f"The fit has only {self._n_draws:,} draws. Add more with `fit.extend`.")
        coords = {"draw": np.arange(n), "time": self.data.times.rename("time"), "component": self._problem.state_names}
        return xr.DataArray(self._problem.paths(self._spaced(n), slice(None)), coords, tuple(coords), "state")

    def plot(
        self, components: Sequence[Hashable] | None = None, *, smoothed: bool = True, prob: float = 0.9
    ) -> "Figure":
        """Draw the first six `components` of the state, or those named, with bands, and the data."""
        from bayesembed.plots.states import plot_states

        names = self._problem.state_names
        shown = (
            names[:_MOST_PANELS]
            if components is None
            else pd.Index(components if pd.api.types.is_list_like(components) else [components])
        )
        if absent := [name for name in shown if name not in names]:
            raise DataError(f"The state has no component {absent[0]!r}. It has {listed(names)}.")
        states = self.states(smoothed).sel(component=shown, other_component=shown)
        mean = pd.DataFrame(states["mean"].to_numpy(), self.data.times, shown)
        half = -ndtri(tail_mass(prob)) * np.sqrt(states["cov"].to_numpy().diagonal(axis1=1, axis2=2))
        ends = mean.to_numpy() - half, mean.to_numpy() + half
        series = self.data.table.iloc[:, :_MOST_PANELS]
        measured = [None if place is None else names[place] for place in self._measured()[:_MOST_PANELS]]
        return plot_states(mean, ends, series, measured, prob=prob, kind="smoothed" if smoothed else "filtered")

    @cached_property
    def _averaged(self) -> Arrays:
        return self._spaced(_MOST_AVERAGED) if self._problem.equations.priors else flatten(self._run.sites)

    def _spaced(self, count: int) -> Arrays:
        rows = np.linspace(0, self._n_draws, min(count, self._n_draws), endpoint=False, dtype=int)
        return {site: x[rows] for site, x in flatten(self._run.sites).items()}

    def _measured(self) -> list[int | None]:
        """For each series, the component of the state that it is a noisy copy of."""
        system = next(self._problem.conditionals(self._averaged))[0].filtered.system
        rows = system.observation[0]
        is_fixed = (system.observation == rows).all(axis=(0, 2)) & ~system.offset.any(axis=0)
        is_copy = is_fixed & (np.count_nonzero(rows, axis=1) == 1) & (rows.sum(axis=1) == 1)
        return [int(row.argmax()) if copies else None for row, copies in zip(rows, is_copy, strict=True)]

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        try:
            ahead = self.forecast(_REPORTED_STEPS).isel(series=slice(_MOST_PANELS))
        except DataError:  # it needs what only the user can give, such as controls
            return []
        table = ahead[["mean", "sd", "lower", "upper"]].to_dataframe(["series", "time"])
        return [Section("Forecast", ["The next observations, with 90% intervals."], table=table)]


def _labelled(arrays: Arrays, times: pd.Index, axis: str, labels: pd.Index) -> "xr.Dataset":
    import xarray as xr

    dims = ("time", axis, f"other_{axis}")
    coords = {dim: index.rename(dim) for dim, index in zip(dims, (times, labels, labels), strict=True)}
    return xr.Dataset({name: (dims[: x.ndim], x) for name, x in arrays.items()}, coords)
