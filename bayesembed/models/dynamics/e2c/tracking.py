"""A sequence of readings as a state-space model, for the extended smoother."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import equinox as eqx
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.distributions import ImproperUniform, constraints
from scipy import stats

from bayesembed.data.time_series import TimeSeries
from bayesembed.inference import placement
from bayesembed.models.dynamics.e2c.problem import E2CProblem
from bayesembed.models.dynamics.e2c.programs import TAILS
from bayesembed.models.dynamics.e2c.reading import Reading
from bayesembed.models.dynamics.state_space.model import StateSpace
from bayesembed.numerics.arrays import Floats

_SHORTEST, _LINEARISATIONS = 32, 20
_AS_NORMAL = stats.t.ppf(0.95, TAILS) / stats.norm.ppf(0.95)  # so that a normal's 90% interval is the t's


class Tracker:
    """A step's controls are its action and then the covariance of its reading, so one compiled model serves all."""

    def __init__(self, problem: E2CProblem) -> None:
        self.problem = problem

    def __call__(self, reading: Reading, actions: Floats, smoothed: bool) -> tuple[Floats, Floats]:
        """The mean and covariance of each state. There is an action after every image."""
        # Obstructed images together count as one, since their errors need not cancel.
        cov = reading.cov * np.where(reading.obstructed, reading.obstructed.sum(), 1)[:, None, None]
        controls, steps = np.column_stack([actions, cov.reshape(len(cov), -1)]), len(actions)
        # Unseen steps at the end change nothing, and let sequences of like length share their compiled code.
        padding = (0, max(2 ** (steps - 1).bit_length(), _SHORTEST) - steps), (0, 0)
        means = np.pad(reading.mean, padding, constant_values=np.nan)
        series = TimeSeries(means, controls=np.pad(controls, padding, "edge"))
        model, values = self._model
        conditional = replace(model.bind(series), iterations=_LINEARISATIONS).given(values)
        filtered = conditional.smoothed().filtered if smoothed else conditional.filtered
        return filtered.means(smoothed)[:steps], filtered.covariances(smoothed)[:steps]

    @cached_property
    @placement.on()
    def _model(self) -> tuple[StateSpace, dict[str, Floats]]:
        """All that was learned is the value of a parameter, so that fits of one shape share their compiled code."""
        problem, learned = self.problem, self.problem.learned
        dim, actions = problem.codes.shape[1], len(problem.data.low)
        waves, _, scale = learned.step(problem.codes, problem.episodes.training)
        doubt = learned.last_layer.amplitude**2 * ((waves @ learned.last_layer.root) ** 2).sum(axis=2).mean(axis=1)
        arrays, rest = eqx.partition(learned.dynamics, eqx.is_array)
        flat, unravel = ravel_pytree(arrays)
        values = {
            "initial_mean": problem.codes.mean(axis=0, dtype=float),
            "initial_cov": 4 * problem.codes.var(axis=0, dtype=float),
            "transition_cov": ((_AS_NORMAL * learned.noise.process * scale) ** 2).mean(axis=0) + doubt,
            "weights": np.asarray(flat, float),
        }

        def transition(state: Any, control: Any, weights: Any) -> Any:
            return eqx.combine(unravel(weights), rest)(state, control[:actions])

        def observation_cov(control: Any) -> Any:
            return control[actions:].reshape(dim, dim)

        # The priors only mark these as unknown. Their values are given, so no density is ever asked for.
        free = {name: ImproperUniform(constraints.positive, (), value.shape) for name, value in values.items()}
        parts = {"parameters": {"weights": free.pop("weights")}, **free}
        model = StateSpace(transition=transition, observation=np.eye(dim), observation_cov=observation_cov, **parts)
        return model, values
