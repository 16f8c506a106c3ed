"""The state-space model, as users configure it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesembed.data.errors import DataError
from bayesembed.data.time_series import TimeSeries
from bayesembed.inference.engine import Arrays
from bayesembed.models.base import Model, Truth
from bayesembed.models.dynamics.state_space.equations import EQUATIONS, Equations, Part
from bayesembed.models.dynamics.state_space.fit import StateSpaceFit
from bayesembed.models.dynamics.state_space.parts import INPUTS, Entries, Function, is_function, plain
from bayesembed.models.dynamics.state_space.problem import StateSpaceProblem, draw_from
from bayesembed.models.quantities import PROBES

_PARTS = ("initial_mean", "initial_cov", "transition", "transition_cov", "observation", "observation_cov", "control")
_TAKEN = (*_PARTS, *INPUTS, "state", "last_state", "component", "observations", "chain", "draw")


@dataclass(frozen=True, eq=False, repr=False)
class StateSpace(Model[StateSpaceFit]):
    """A hidden state that moves and is observed, both with Gaussian noise.

        state[0] ~ Normal(initial_mean, initial_cov)
        state[t + 1] ~ Normal(transition(state[t]) + control @ controls[t], transition_cov)
        data[t] ~ Normal(observation(state[t]), observation_cov)

    Each setting is a matrix, a vector for a diagonal (or for the only row or column), or a number for a multiple of
    the identity. Any of these, or any single entry, may be a NumPyro prior.

    A setting may also be a JAX function. It asks by name for any of `parameters`, and for the step's `time`, its
    `control` and the time `dt` to the next step. `transition` and `observation` may take the state first, and then
    return a mean rather than a matrix.

    Args:
        initial_mean: of the state at the first observation.
        initial_cov: its covariance. Like the other two it may be singular, and a prior is that of a variance.
        transition: from a state to the mean of the next.
        transition_cov: the covariance of the noise that each step adds.
        observation: from a state to the mean of its observation.
        observation_cov: the covariance of the noise in an observation.
        control: the matrix through which the data's controls move the state.
        parameters: numbers or priors, by the names under which the functions ask for them.
        names: of the state's components.
    """

    initial_mean: Any
    initial_cov: Any
    transition: Any
    transition_cov: Any
    observation: Any
    observation_cov: Any
    _: KW_ONLY
    control: Any = None
    parameters: Mapping[str, Any] | None = None
    names: Sequence[str] | None = None

    engines = ("kalman", "nuts", "svi", "point", "bootstrap")
    result = StateSpaceFit
    container = TimeSeries

    def __post_init__(self) -> None:
        kept = {
            name: plain(name, getattr(self, name)) for name in _PARTS if name != "control" or self.control is not None
        }
        if self.parameters is not None:
            if not isinstance(self.parameters, Mapping):
                raise TypeError(f"`parameters` must be a dict by name, not a {type(self.parameters).__name__}.")
            kept["parameters"] = {name: plain(name, value) for name, value in self.parameters.items()}
        if self.names is not None:
            kept["names"] = names = [self.names] if isinstance(self.names, str) else list(self.names)
            if len(set(names)) < len(names):
                raise ValueError(f"`names` must all differ, but they are {names}.")
        for name, value in kept.items():
            object.__setattr__(self, name, value)
        asked = {name for part in self._parts.values() for name in part.arguments}
        if unused := [name for name in self._parameters if name not in asked]:
            raise ValueError(f"No function of the model asks for the parameter {unused[0]!r}.")

    def bind(self, data: Any) -> StateSpaceProblem:
        series = data if isinstance(data, TimeSeries) else TimeSeries(data)
        entries = [part for part in (self._parts | self._parameters).values() if isinstance(part, Entries)]
        priors = {site: prior for part in entries for site, prior in part.priors.items()}
        equations = Equations(self._parts, priors, len(series.names), series.controls.shape[1])
        if self.names is not None and len(self.names) != equations.states:
            raise DataError(f"`names` has {len(self.names)} entries, for a state of {equations.states}.")
        return StateSpaceProblem(self, series if equations.asks_for("dt") else series.evenly_spaced(), equations)

    def from_dataset(self, dataset: Any) -> TimeSeries:
        series = TimeSeries.from_dataset(dataset)
        if not np.allclose(self.bind(series).equations.probe, dataset["probe"], rtol=1e-9, atol=1e-14, equal_nan=True):
            raise DataError(f"{self!r} has other equations than the model that was fitted.")
        return series

    def simulate(self, like: Any, seed: int = 0) -> tuple[TimeSeries, Truth]:
        """Draw data from the prior, with the times, gaps and controls of `like`. The truth's `state` is their path."""
        problem, rng = self.bind(like), np.random.default_rng(seed)
        values = draw_from(problem.equations.priors, rng)
        series, states = problem.given(values).simulate(rng)
        return series, Truth(problem, values | {"state": states})

    def quantities(self, problem: Any, draws: Arrays, data: TimeSeries) -> Arrays:
        steps = slice(0, None, -(-len(data) // PROBES))
        states = draws["state"][:, steps] if "state" in draws else problem.paths(draws, steps)
        likelihood = np.empty(len(states))  # `log_likelihood` would take an array's rows for later steps
        for conditional, rows in problem.conditionals(draws, data):
            likelihood[rows] = conditional.filtered.log_densities.sum()
        parameters = {site: draws[site] for site in problem.equations.priors}
        return {"state": states} | parameters | {"log likelihood": likelihood}

    @cached_property
    def _parameters(self) -> dict[str, Entries]:
        for name, value in (self.parameters or {}).items():
            if name in _TAKEN:
                raise ValueError(f"A parameter cannot be called {name!r}, which has a meaning of its own.")
            if is_function(value):
                raise TypeError(f"The parameter {name!r} must hold numbers or priors, not a function.")
        return {name: Entries(name, value) for name, value in (self.parameters or {}).items()}

    @cached_property
    def _parts(self) -> dict[str, Part]:
        if is_function(self.control):
            raise TypeError(
                "`control` must be a matrix. For more, let the function for `transition` ask for `control`."
            )
        return {
            name: Function(name, given, self._parameters, may_take_state=name in EQUATIONS)
            if is_function(given)
            else Entries(name, given, is_covariance=name.endswith("_cov"))
            for name in _PARTS
            if (given := getattr(self, name)) is not None
        }
