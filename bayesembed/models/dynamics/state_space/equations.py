"""A model's parts at the size of its data: the one description from which its program and its filter follow."""

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Distribution, biject_to

from bayesembed.data.errors import DataError
from bayesembed.inference import placement
from bayesembed.inference.traced import fingerprint
from bayesembed.models.dynamics.state_space.parts import Entries, Function, Values
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.extended_filter import Pass, extended_filter
from bayesembed.numerics.particle_filter import Particles, Steps, particle_filter

EQUATIONS = ("transition", "observation")
Part = Entries | Function


def _compiled(method: Callable[..., Any]) -> Any:
    """Compile once for all equations that are equal, and run in double precision, from and to NumPy arrays."""
    jitted = jax.jit(method, static_argnums=0)

    @wraps(method)
    def call(*arguments: Any) -> Any:
        with placement.on(double=True):
            return jax.tree.map(np.array, jitted(*arguments))

    return call


class Equations:
    """`values` holds a value for each prior, and `inputs` the `dt`, `time` and `control` of one step or of all."""

    def __init__(self, parts: dict[str, Part], priors: dict[str, Distribution], series: int, controls: int) -> None:
        self.parts, self.priors, self.series, self.controls = parts, priors, series, controls
        self.functions = [part for part in parts.values() if isinstance(part, Function)]
        if bool(controls) != ("control" in parts or self.asks_for("control")):
            raise DataError(
                "The data have controls, but the model has no `control` matrix, and no function asks for `control`."
                if controls
                else "The model needs controls. Give them as `be.TimeSeries(data, controls=...)`."
            )
        try:
            outputs = self._measure()
            with placement.on(double=True):
                fingerprints = tuple((each.name, self._fingerprint(each)) for each in self.functions)
                self.is_linear = all(self._is_linear(each) for each in self.functions if each.takes_state)
        except jax.errors.JAXTypeError as error:
            raise TypeError(
                "JAX cannot trace a function of the model. Use `jax.numpy` in place of `numpy` or `math`, and "
                "`jnp.where` in place of `if`."
            ) from error
        # It is saved with a fit to recognise the functions, as their fingerprints change with JAX's version.
        self.probe = np.concatenate([output.ravel() for output in outputs.values()])
        self._key = fingerprints, tuple(priors), self.states, series, controls, self.probe.tobytes()

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Equations) and self._key == other._key

    def asks_for(self, name: str) -> bool:
        return any(name in function.arguments for function in self.functions)

    def matrix(self, name: str, values: Values, inputs: Values) -> Any:
        """A part at its full shape. A number or a vector stands for a diagonal, or else for the one row or column."""
        n, m, value = self.states, self.series, self.parts[name](values, inputs)
        others = {"initial_mean": (n,), "observation": (m, n), "observation_cov": (m, m), "control": (n, self.controls)}
        shape = others.get(name, (n, n))
        if value.shape == shape:
            return value
        if len(set(shape)) == 1 and value.shape in ((), shape[:1]):
            return value * (np.eye(shape[0]) if len(shape) == 2 else np.ones(shape))
        if value.shape == (max(shape),) and min(shape) == 1:
            return value.reshape(shape)
        raise self._misfit(f"`{name}` has the shape {value.shape}", shape)

    def initial(self, values: Values) -> tuple[Any, Any]:
        return self.matrix("initial_mean", values, {}), self.matrix("initial_cov", values, {})

    def mean(self, name: str, values: Values, state: Any, inputs: Values) -> Any:
        """Of the next state, or of the observation."""
        matrix, shift, _ = self.linearised(name, values, state, inputs)
        return matrix @ state + shift

    def linearised(self, name: str, values: Values, state: Any, inputs: Values) -> tuple[Any, Any, Any]:
        """The matrix, the shift and the noise's covariance of an equation near a state."""
        if self.parts[name].takes_state:
            matrix, mean = jax.jacfwd(lambda x: (self._call(name, values, x, inputs),) * 2, has_aux=True)(state)
            shift = mean - (matrix * state).sum(axis=1)
        else:
            matrix = self.matrix(name, values, inputs)
            shift = np.zeros(len(matrix))
        if name == "transition" and "control" in self.parts:
            shift = shift + inputs["control"] @ self.matrix("control", values, {}).T
        return matrix, shift, self.matrix(f"{name}_cov", values, inputs)

    def stacks(self, values: Values, inputs: Values, observed_at: Floats, moved_at: Floats) -> tuple[Any, ...]:
        """The initial mean and covariance, and each equation linearised at a state for each step.

        What is the same at every step lacks the axis for steps.
        """
        stacks = _compiled_stacks if self.functions else Equations._stacks  # matrices need no compiling
        return stacks(self, values, inputs, observed_at, moved_at)

    def filter(self, values: Values, observed: Any, inputs: Values, iterations: Any = None) -> Pass:
        """A `shock` among the inputs is added to each move."""

        def move(state: Any, now: Values) -> tuple[Any, Any, Any]:
            matrix, shift, cov = self.linearised("transition", values, state, now)
            return matrix, shift + now.get("shock", 0), cov

        observe = partial(self.linearised, "observation", values)
        return extended_filter(self.initial(values), observe, move, observed, inputs, iterations)

    compiled_filter = _compiled(filter)

    @_compiled
    def particles(self, values: Values, mean: Floats, steps: Steps) -> Particles:
        move, observe = (partial(self.linearised, name, values) for name in EQUATIONS)
        return particle_filter(mean, observe, move, steps)

    @_compiled
    def unroll(self, values: Values, inputs: Values, starts: Floats, shocks: Floats) -> tuple[Any, Any]:
        """States and their observations' means, by run and step, from each run's first state and its noises."""

        def step(state: Any, row: Any) -> Any:
            following, observed = (self.mean(name, values, state, row[0]) for name in EQUATIONS)
            return following + row[1], (state, observed)

        return jax.vmap(lambda start, shocks: jax.lax.scan(step, start, (inputs, shocks))[1])(starts, shocks)

    def _stacks(self, values: Values, inputs: Values, observed_at: Any, moved_at: Any) -> tuple[Any, ...]:
        stacks = list(self.initial(values))
        for name, states in zip(EQUATIONS, (moved_at, observed_at), strict=True):
            linearised, varies = partial(self.linearised, name, values), self.parts[f"{name}_cov"].varies
            if self.parts[name].varies or varies:
                axes = (0 if self.parts[name].varies else None, 0, 0 if varies else None)
                linearised = jax.vmap(linearised, out_axes=axes)
            stacks += linearised(states, inputs)
        return tuple(stacks)

    def _call(self, name: str, values: Values, state: Any, inputs: Values) -> Any:
        function, size = self.parts[name], self.states if name == "transition" else self.series
        assert isinstance(function, Function)
        if (mean := function(values, inputs, state)).size != size:
            raise self._misfit(f"The function for `{name}` returns the shape {mean.shape}", (size,))
        return mean.reshape(size)

    def _misfit(self, fault: str, shape: tuple[int, ...]) -> DataError:
        return DataError(f"{fault}. For a state of {self.states} and {self.series} series, it must be {shape}.")

    @cached_property
    def _example(self) -> tuple[Values, Values]:
        """Values and inputs that depend on no data."""
        values: Values = {}
        for site, prior in self.priors.items():
            with placement.on(double=True):
                transform = biject_to(prior.support)
                values[site] = np.array(
                    transform(np.full(transform.inverse_shape(prior.shape()), 0.3 + len(values) / 7))
                )
        return values, {"dt": np.array(0.7), "time": np.array(0.6), "control": np.linspace(0.8, 1.7, self.controls)}

    def _measure(self, *, may_retry: bool = True) -> dict[str, Floats]:
        """Find the state's size, and return the parts' outputs."""
        try:
            with placement.on(double=True):
                self.states = self._count_states()
                return {name: self._outputs(part) for name, part in self.parts.items()}
        except jax.errors.JaxRuntimeError:
            if not may_retry:
                raise
        # JAX 0.10 fails on a function's NumPy array while it remembers compiling that in single precision.
        jax.clear_caches()
        gc.collect()
        return self._measure(may_retry=False)

    def _count_states(self) -> int:
        for name in ("initial_mean", "initial_cov", "transition", "transition_cov"):
            if not self.parts[name].takes_state and (shape := self.parts[name](*self._example).shape):
                return shape[0]
        if self.parts["observation"].takes_state:
            return 1
        shape = self.parts["observation"](*self._example).shape
        return self.series if not shape else shape[-1] if len(shape) > 1 or self.series == 1 else 1

    def _outputs(self, part: Part, reach: float = 1) -> Floats:
        """A part's value at the example, and for a function of the state at three states in a line."""
        values, inputs = self._example
        if not part.takes_state:
            return np.asarray(self.matrix(part.name, values, inputs))
        state = jnp.asarray(reach * self._example_state)
        return np.array([self._call(part.name, values, scale * state, inputs) for scale in (-29, 1, 51)])

    @property
    def _example_state(self) -> Floats:
        return np.sqrt(np.arange(self.states) + 2) / np.pi

    def _fingerprint(self, function: Function) -> str:
        """It also shows that JAX can trace the function, and that this reads no component that the state lacks."""
        if not function.takes_state:
            return fingerprint(function, *self._example)
        traced = fingerprint(function, *self._example, self._example_state)
        try:  # where JAX would quietly use the last component, NumPy objects
            with suppress(AttributeError, TypeError), np.errstate(all="ignore"):
                function(*self._example, self._example_state)
        except IndexError as error:
            raise DataError(
                f"The function for `{function.name}` reads past the end of a state of {self.states}. Indices count "
                "from 0, and `initial_mean` needs an entry for each component."
            ) from error
        return traced

    def _is_linear(self, function: Function) -> bool:
        values, inputs = self._example
        derivative = jax.jacfwd(partial(self._call, function.name, values, inputs=inputs))
        try:  # JAX refuses this if the derivative depends on the state
            jax.eval_shape(jax.vmap(derivative, out_axes=None), self._example_state[None])
        except ValueError:
            return False
        # A jump, such as that of `sign` or at a threshold far from 0, does not show in the derivative.
        low, middle, high = outputs = np.stack([self._outputs(function, reach) for reach in (1, 1e6)], axis=1)
        return bool(np.all(np.abs(5 * (low - middle) + 3 * (high - middle)) <= 1e-12 * np.abs(outputs).sum(axis=0)))


_compiled_stacks = _compiled(Equations._stacks)


@partial(jax.jit, static_argnums=0, inline=True)  # or else each plain run of the program would compile its loop anew
def _log_likelihood(equations: Equations, values: Values, observed: Any, inputs: Values) -> Any:
    return equations.filter(values, observed, inputs).log_densities.sum()


def program(equations: Equations, observed: Any, inputs: Values) -> None:
    """The parameters' posterior, with the states integrated out."""
    values = {site: numpyro.sample(site, prior) for site, prior in equations.priors.items()}
    log_likelihood = _log_likelihood(equations, values, observed, inputs)
    for name, part in equations.parts.items():
        if name.endswith("_cov") and not part.varies and (isinstance(part, Function) or part.fixed.ndim == 2):
            # Priors on single entries allow matrices that are no covariances, which the filter may not notice.
            eigenvalues = jnp.linalg.eigvalsh(jax.lax.stop_gradient(equations.matrix(name, values, {})))
            log_likelihood = jnp.where(eigenvalues[0] < -1e-10 * eigenvalues[-1], -jnp.inf, log_likelihood)
    numpyro.factor("observations", log_likelihood)
