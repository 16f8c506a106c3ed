"""A state-space model with its data.

A draw holds no path, only what fixes one: the parameters, or for a model without priors a `restart` and a `seed`. Paths
are drawn when they are asked for, from a stream that the draw's own bytes start, so they are the same every time.
"""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from numpyro.distributions import Distribution, ImproperUniform
from scipy import sparse
from scipy.special import logsumexp

from bayesembed.data.errors import DataError
from bayesembed.data.ids import unique_labels
from bayesembed.data.time_series import TimeSeries
from bayesembed.data.wording import counted, listed
from bayesembed.inference import placement
from bayesembed.inference.driver import Run
from bayesembed.inference.engine import Arrays, Batch, Engine, Generator, Target
from bayesembed.inference.kalman import Kalman
from bayesembed.inference.nuts import NUTS
from bayesembed.inference.traced import TracedDensity
from bayesembed.models.base import draw_scalars
from bayesembed.models.dynamics.state_space import accuracy
from bayesembed.models.dynamics.state_space.conditional import USUAL_ITERATIONS, Conditional, Smoothed, inputs_of
from bayesembed.models.dynamics.state_space.deletion import deleted_log_densities, unseen_log_densities
from bayesembed.models.dynamics.state_space.equations import Equations, program
from bayesembed.models.dynamics.state_space.statistics import STATISTICS
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.filtering import bytes_needed
from bayesembed.posterior.accuracy import Accuracy, worst
from bayesembed.posterior.problem import Problem, Statistic, flatten
from bayesembed.posterior.ranking import Scorer
from bayesembed.posterior.units import Units, fingerprints

if TYPE_CHECKING:
    from bayesembed.models.dynamics.state_space.model import StateSpace

MOST_BYTES = 2**32  # for one pass of the smoother
MOST_PATH_BYTES = 2**30  # for the paths in `idata` and in a saved fit
_CHAIN_BYTES = 2**26  # that the paths of one of the default engine's chains fill
_BLOCK_CELLS = 2**21
_MONITORED_STEPS = 100
_START_DRAWS = 9
_MOST_UNITS = 10_000  # that cross-validation scores, and holds for every draw

Rows = NDArray[np.intp]


@dataclass(eq=False)
class StateSpaceProblem(Problem):
    model: "StateSpace"
    data: TimeSeries
    equations: Equations
    iterations: int = USUAL_ITERATIONS
    _restarts: dict[int, Smoothed] = field(default_factory=dict, init=False)

    @property
    def state_names(self) -> pd.Index:
        return pd.RangeIndex(self.equations.states) if self.model.names is None else pd.Index(self.model.names)

    @property
    def has_exact_program(self) -> bool:
        return self.equations.is_linear

    def target(self) -> Target:
        return self._target(self.data)._replace(start=self._start, filter=lambda engine: _Draws(self))

    def default_engine(self) -> Engine:
        if self.equations.priors:
            return NUTS()
        return Kalman(max_draws=min(max(_CHAIN_BYTES // self._path_bytes, 4), Kalman.max_draws))

    def for_engine(self, engine: Engine) -> "StateSpaceProblem":
        return replace(self, iterations=engine.iterations) if isinstance(engine, Kalman) and engine.iterations else self

    def admit(self, engine: Engine) -> None:
        if isinstance(engine, Kalman) and (priors := self.equations.priors):
            raise ValueError(f"The kalman engine needs numbers for {listed(priors)}. To infer them, use engine='nuts'.")
        if not isinstance(engine, Kalman) and not self.equations.priors:
            raise ValueError(f"The model has no prior, so {engine.name!r} has nothing to infer. Use engine='kalman'.")
        if isinstance(engine, Kalman) and engine.covariance == "block":
            raise ValueError("A StateSpace has no blocks, so its covariance is always dense.")
        self._require_room(self.data)

    def describe(self) -> list[str]:
        kind, priors = "linear" if self.equations.is_linear else "nonlinear", self.equations.priors
        known = f"The unknown parameters are {listed(priors)}." if priors else "Its parameters are known."
        sentences = [
            self.data.describe(),
            f"A {kind} model with a state of {counted(self.equations.states, 'number')}. {known}",
        ]
        if priors and not self.equations.is_linear:
            sentences.append("Their likelihood is that of the extended filter, which is an approximation.")
        return sentences

    def to_dataset(self) -> Any:
        return self.data.to_dataset().assign(probe=("probe_axis", self.equations.probe))

    def accuracy(self, run: Run, rng: Generator, threads: int) -> Accuracy:
        """SVI on the extended filter's likelihood approximates twice, and must pass both checks."""
        if not self.equations.priors:
            return accuracy.of_states(self, flatten(run.sites), rng)
        if self.equations.is_linear:
            return super().accuracy(run, rng, threads)
        filtered = accuracy.of_parameters(self, flatten(run.sites), rng)
        return filtered if run.engine.exact else worst([filtered, super().accuracy(run, rng, threads)])

    def align(self, sites: Arrays) -> Arrays:
        chains, draws = next(iter(sites.values())).shape[:2]
        if chains * draws * self._path_bytes > MOST_PATH_BYTES:
            warnings.warn("The paths are left out, as they would fill over 1 GB. Use `fit.paths(n)`.", stacklevel=4)
            return self.identified(sites)
        return self.identified(sites) | {"state": self._by_chain(sites, slice(None))}

    def identified(self, sites: Arrays) -> Arrays:
        return sites if self.equations.priors else {"last_state": self._by_chain(sites, slice(-1, None))[:, :, 0]}

    def monitored(self, sites: Arrays) -> Arrays:
        if self.equations.priors:
            return sites
        return {"the states": self._by_chain(sites, slice(0, None, -(-len(self.data) // _MONITORED_STEPS)))}

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        times = self.data.times
        is_plain = isinstance(times.dtype, np.dtype)  # netCDF knows neither periods nor time zones
        coords = {"time": times.to_numpy() if is_plain else list(times.astype(str))}
        coords["component"] = unique_labels(self.state_names)
        return {"state": ["time", "component"], "last_state": ["component"]}, coords

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        new = self.data.aligned(data if isinstance(data, TimeSeries) else TimeSeries(data))
        whole = self.prepare(new if new.times[0] == self.data.times[0] else self.data.followed_by(new))
        first = whole.times.get_loc(new.times[0])
        densities = np.empty((len(next(iter(draws.values()))), len(whole) - first))
        for conditional, rows in self.conditionals(draws, whole):
            densities[rows] = conditional.filtered.log_densities[first:]
        if first:  # each new step also tells which draws of the parameters suit the later ones
            earlier = densities.cumsum(axis=1) - densities
            densities += earlier - logsumexp(earlier, axis=0, b=1 / len(earlier))
        columns = whole.times.get_indexer(new.times) - first
        return new.times, lambda rows: densities[:, columns[rows]]

    def units(self) -> Units:
        """A step is predicted from all others, both earlier and later."""
        steps = np.flatnonzero(~np.isnan(self.data.values).all(axis=1))
        outcomes = fingerprints(sparse.coo_array(self.data.values[steps]), self.data.names)
        neighbours = np.column_stack([steps, steps + 1])
        units = Units("step", self.data.times[steps], outcomes, steps, "density", neighbours, source=self.data)
        return units.at_most(_MOST_UNITS)

    def unit_log_likelihood(self, draws: Arrays, units: Units) -> Scorer:
        steps, values, n_draws = units.places, self.data.values, len(next(iter(draws.values())))
        densities, smoothers = np.empty((n_draws, len(steps))), self.smoothers(draws)
        if np.isnan(values[steps]).all():
            for smoothed, rows in smoothers:
                densities[rows] = unseen_log_densities(smoothed.filtered, steps, units.source.values[steps])
        else:
            size = max(_BLOCK_CELLS // (len(values) * (self.equations.states + self.equations.series) ** 2), 1)
            while batch := list(islice(smoothers, size)):
                found = deleted_log_densities([smoothed.filtered for smoothed, _ in batch], values)
                for (_, rows), each in zip(batch, found, strict=True):
                    densities[rows] = each[steps]
        return lambda rows: densities[:, rows]

    def without(self, units: Units) -> "StateSpaceProblem":
        values = self.data.values.copy()
        values[units.places] = np.nan
        return replace(self, data=self.data.with_values(values))

    def replicate(self, draw: Arrays, rng: Generator) -> TimeSeries:
        """It starts where the data did, as a wide initial covariance would put it anywhere."""
        ((conditional, _),) = self.conditionals(draw)
        return conditional.simulate(rng, self.paths(draw, slice(0, 1))[0, 0])[0]

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        ((conditional, _),) = self.conditionals(estimate)
        target = self._target(conditional.simulate(rng)[0])._replace(
            start=lambda rng: conditional.values, simulated=True
        )
        return target._replace(subsampled=lambda: self._density.given(target))

    def statistics(self) -> dict[str, Statistic]:
        return dict(STATISTICS)

    def prepare(self, series: TimeSeries) -> TimeSeries:
        """Further data, as the model is to see them."""
        series = series if self.equations.asks_for("dt") else series.evenly_spaced()
        self._require_room(series)
        return series

    def given(self, values: Mapping[str, Any], series: TimeSeries | None = None) -> Conditional:
        return Conditional(self.equations, dict(values), series or self.data, self.iterations)

    def conditionals(self, draws: Arrays, series: TimeSeries | None = None) -> Iterator[tuple[Conditional, Rows]]:
        """The model at each value of the parameters, with the draws that hold that value."""
        rows = np.arange(len(next(iter(draws.values()))))
        if not self.equations.priors:
            yield self._known if series is None else self.given({}, series), rows
            return
        for row in rows:
            yield self.given({site: draws[site][row] for site in self.equations.priors}, series), rows[[row]]

    def smoothers(self, draws: Arrays) -> Iterator[tuple[Smoothed, Rows]]:
        if self.equations.priors:
            return ((conditional.smoothed(), rows) for conditional, rows in self.conditionals(draws))
        restarts = draws["restart"]
        return ((self.restarted(int(each)), np.flatnonzero(restarts == each)) for each in np.unique(restarts))

    def restarted(self, restart: int) -> Smoothed:
        if restart not in self._restarts:
            self._restarts[restart] = self._known.smoothed(restart)
        return self._restarts[restart]

    def paths(self, draws: Arrays, steps: slice) -> Floats:
        """Each draw's states at these steps."""
        kept, n = range(len(self.data))[steps], self.equations.states
        shape = (len(self.data) - kept.start + 1, n)
        paths = np.empty((len(next(iter(draws.values()))), len(kept), n))
        for smoothed, rows in self.smoothers(draws):
            for block in np.array_split(rows, min(1 + len(rows) * shape[0] * n // _BLOCK_CELLS, len(rows))):
                noise = np.stack([_stream(draws, row).standard_normal(shape) for row in block])
                paths[block] = smoothed.filtered.paths(noise)[:, : kept.stop - kept.start : kept.step]
        return paths

    def _by_chain(self, sites: Arrays, steps: slice) -> Floats:
        paths = self.paths(flatten(sites), steps)
        return paths.reshape(*next(iter(sites.values())).shape[:2], *paths.shape[1:])

    def _target(self, series: TimeSeries) -> Target:
        return Target(program, {"equations": self.equations, "observed": series.values, "inputs": inputs_of(series)})

    def _start(self, rng: Generator) -> Arrays:
        """Near the priors' medians, for the data may be on any scale."""
        priors = {
            site: prior
            for site, prior in self.equations.priors.items()
            if not (prior.event_shape or isinstance(prior, ImproperUniform))
        }
        draws = draw_from({site: prior.expand_by([_START_DRAWS]) for site, prior in priors.items()}, rng)
        return {site: np.median(x, axis=0) for site, x in draws.items()}

    def _require_room(self, series: TimeSeries) -> None:
        if (needed := bytes_needed(len(series), self.equations.states, self.equations.series)) > MOST_BYTES:
            raise DataError(
                f"Smoothing {len(series):,} steps of a state of {self.equations.states} would take "
                f"{needed / 2**30:,.1f} GB, and the limit is {MOST_BYTES // 2**30}. Use fewer steps or a smaller state."
            )

    @property
    def _path_bytes(self) -> int:
        return 8 * len(self.data) * self.equations.states

    @cached_property
    def _known(self) -> Conditional:
        return self.given({})

    @cached_property
    def _density(self) -> TracedDensity:
        return TracedDensity(self.target())


def draw_from(priors: Mapping[str, Distribution], rng: Generator) -> Arrays:
    """In double precision, for JAX fails on a prior's NumPy array that it has met in both."""
    with placement.on(double=True):
        return draw_scalars(priors, rng) if priors else {}


def _stream(draws: Arrays, row: int) -> Generator:
    numbers = np.concatenate([np.ravel(draws[site][row]) for site in sorted(draws)], dtype=float)
    return np.random.default_rng(numbers.view(np.uint32))


class _Draws:
    """The kalman engine's sampler."""

    warmup = 0
    instant = True

    def __init__(self, problem: StateSpaceProblem) -> None:
        self.problem = problem

    def start(self, rng: Generator) -> Arrays:
        exact = self.problem.equations.is_linear
        restart = 0 if exact else int(rng.integers(2**31))
        state = {"restart": restart, "settled": self.problem.restarted(restart).settled, "exact": exact}
        return {name: np.array(value) for name, value in state.items()}

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        return

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        return Batch({"restart": np.full(len(steps), state["restart"]), "seed": rng.random(len(steps))}, {})
