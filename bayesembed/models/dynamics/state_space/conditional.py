"""The states of a model whose parameters all have values."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesembed.data.errors import DataError
from bayesembed.data.time_series import TimeSeries
from bayesembed.data.time_steps import as_numbers
from bayesembed.inference.engine import Generator
from bayesembed.models.dynamics.state_space.equations import Equations
from bayesembed.models.dynamics.state_space.parts import Values
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.extended_filter import relaxed
from bayesembed.numerics.filtering import Breakdown, Filtered, System
from bayesembed.numerics.roots import lower_root

USUAL_ITERATIONS = 100
# Of the largest move that a further linearisation proposes, in standard deviations of the state:
_STILL, _SETTLED = 1e-4, 0.25


def inputs_of(series: TimeSeries) -> Values:
    times = as_numbers(series.times)
    gaps = np.diff(times)
    # The last row's move leads nowhere, so any usual gap serves for it.
    return {"time": times, "dt": np.append(gaps, gaps[-1] if len(gaps) else 1), "control": series.controls}


class Smoothed(NamedTuple):
    filtered: Filtered
    settled: bool


class Conditional:
    """A nonlinear model is linearised twice over: step by step for filtering, and along a whole path for smoothing."""

    def __init__(self, equations: Equations, values: Values, series: TimeSeries, iterations: int) -> None:
        self.equations, self.values, self.series, self.iterations = equations, values, series, iterations
        self.inputs, self._zeros = inputs_of(series), np.zeros((len(series), equations.states))

    @cached_property
    def filtered(self) -> Filtered:
        """The filter in which no step has seen later data."""
        return self._filter(self.near_zero if self.equations.is_linear else self._along_filter(self._zeros))

    def smoothed(self, restart: int | None = None) -> Smoothed:
        """Gauss-Newton steps towards the likeliest path: from the filter's, or from a random one."""
        best, largest = self.filtered, np.inf
        if self.equations.is_linear:
            return Smoothed(best, True)
        path, sd = best.means(), np.sqrt(best.covariances().diagonal(axis1=1, axis2=2))
        unit = np.maximum(sd, 1e-9 * np.abs(path).max(axis=0) + 1e-100)
        usable = path
        if self.iterations > 1 and restart is not None:
            path = self._random_path(np.random.default_rng(restart))
        move, share = np.zeros_like(path), np.float64(1)
        for count in range(1, self.iterations + 1):
            try:
                proposal = self._filter(self._system(path, path))
            except DataError:  # the path has left the functions' domain
                path, share = (path + usable) / 2, share / 2
                continue
            last, move = move, (proposal.means() - path) / unit
            # The filter made the first linearisation, so the last one here only judges the one before.
            best, largest = proposal if count < self.iterations else best, np.abs(move).max()
            if largest < _STILL:
                break
            share = relaxed(share, last, move)
            usable, path = path, path + share * move * unit
        return Smoothed(best, bool(largest < _SETTLED))

    def extended_log_likelihood(self) -> float:
        """That of the plain extended filter, which the program uses."""
        inputs = self.inputs | {"shock": self._zeros}
        return self.equations.compiled_filter(self.values, self.series.values, inputs, 1).log_densities.sum()

    def run(self, starts: Floats, first: int, rng: Generator) -> tuple[Floats, Floats, Floats]:
        """Simulate from states at the step `first`.

        Return the states and their observations' means by run and step, and the observation noise's roots by step.
        """
        system, n, shocks = self.near_zero, self.equations.states, self._shocks(len(starts), first, rng)
        if self.equations.is_linear and len(starts) == 1 and not first:
            # With the shocks as known drifts and nothing observed, the filter's means are the run. Nothing compiles.
            still = {"initial_root": np.zeros((n, n)), "transition_root": np.zeros((1, n, n))}
            known = system._replace(initial_mean=starts[0], drift=system.drift + shocks[0], **still)
            states = self._filter(known, np.full_like(self.series.values, np.nan)).means()[None]
            means = (system.observation @ states[..., None])[..., 0] + system.offset
        else:
            inputs = {name: x[first:] for name, x in self.inputs.items()}
            states, means = self.equations.unroll(self.values, inputs, starts, shocks)
        if len(lost := np.flatnonzero(~np.isfinite(means).all(axis=(0, 2)))):
            raise self._breakdown(first + lost[0], "A simulated state has exploded, or left a function's domain.")
        return states, means, self.by_step(first, system.observation_root)

    def simulate(self, rng: Generator, start: Floats | None = None) -> tuple[TimeSeries, Floats]:
        """New data with the gaps of the old, and the states behind them."""
        if start is None:
            system = self.near_zero
            start = system.initial_mean + system.initial_root @ rng.standard_normal(self.equations.states)
        (states,), (means,), roots = self.run(start[None], 0, rng)
        values = means + (roots @ rng.standard_normal((*means.shape, 1)))[..., 0]
        return self.series.with_values(np.where(np.isnan(self.series.values), np.nan, values)), states

    def _random_path(self, rng: Generator) -> Floats:
        """The filter commits to one mode at each fork, so it is shaken by the model's own noise to show the others."""
        shaken = self.filtered
        with suppress(DataError):  # if it was shaken out of the functions' domain
            shaken = self._filter(self._along_filter(self._shocks(1, 0, rng)[0]))
        return shaken.paths(rng.standard_normal((1, len(self.series) + 1, self.equations.states)))[0]

    def _shocks(self, runs: int, first: int, rng: Generator) -> Floats:
        roots = self.by_step(first, self.near_zero.transition_root)
        return (roots @ rng.standard_normal((runs, *roots.shape[:2], 1)))[..., 0]

    def by_step(self, first: int, stack: Floats) -> Floats:
        return np.broadcast_to(stack, (len(self.series), *stack.shape[1:]))[first:]

    @cached_property
    def near_zero(self) -> System:
        """All of a linear model, and the start and the noises of any other."""
        return self._system(self._zeros, self._zeros)

    def _along_filter(self, shocks: Floats) -> System:
        inputs = self.inputs | {"shock": shocks}
        forward = self.equations.compiled_filter(self.values, self.series.values, inputs, self.iterations)
        return self._system(forward.observed_at, forward.moved_at)

    def _system(self, observed_at: Floats, moved_at: Floats) -> System:
        mean, cov, *stacks = self.equations.stacks(self.values, self.inputs, observed_at, moved_at)
        stacks = [x if x.ndim > ndim else x[None] for x, ndim in zip(stacks, (2, 1, 2) * 2, strict=True)]
        stacks[2], stacks[5] = self._root("transition_cov", stacks[2]), self._root("observation_cov", stacks[5])
        return System(mean, self._root("initial_cov", cov[None])[0], *stacks)

    def _root(self, name: str, covs: Floats) -> Floats:
        roots = lower_root(covs)
        if len(bad := np.flatnonzero(np.isnan(roots[:, 0, 0]))):
            cause = f"`{name}` is no covariance: it must be finite and symmetric, with no negative eigenvalue."
            raise self._breakdown(bad[0], cause)
        return roots

    def _filter(self, system: System, observed: Floats | None = None) -> Filtered:
        try:
            return Filtered(system, self.series.values if observed is None else observed)
        except Breakdown as error:
            raise self._breakdown(error.step, error.cause) from None

    def _breakdown(self, step: int, cause: str) -> DataError:
        time = "" if str(self.series.times[step]) == str(step) else f" ({self.series.times[step]})"
        return DataError(f"The model breaks down at step {step}{time}. {cause}")
