"""A NumPyro program as a density that JAX differentiates, in double precision.

NumPyro's handlers are shared by all threads, so programs are traced under one lock, ahead of time, and only the
compiled functions run on the chains' threads.
"""

import copy
import hashlib
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from jax.experimental import checkify
from numpyro import handlers
from numpyro.distributions import MaskedDistribution, biject_to, constraints
from numpyro.infer import init_to_feasible
from numpyro.infer.util import constrain_fn, log_density, potential_energy, unconstrain_fn

from bayesembed.data.errors import DataError
from bayesembed.inference.engine import Arrays, Generator, Target, Vector

_START_TRIES = 100
TRACING = threading.RLock()


@partial(
    jax.tree_util.register_dataclass,
    data_fields=["arrays"],
    meta_fields=["program", "constants", "shapes", "fingerprint"],
)
@dataclass(frozen=True)
class Call:
    """A program with its arguments. Only the arrays are traced, so new data of the same shape compiles nothing."""

    program: Callable[..., Any]
    arrays: list[Any]  # the arguments' leaves, with None for a constant
    constants: tuple[Any, tuple[Any, ...]]  # their tree, and their leaves with None for an array
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()  # of the latent sites, unconstrained
    fingerprint: str = ""

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes)

    def model(self, seed: Any = 0) -> Callable[[], Any]:
        tree, constants = self.constants
        leaves = [constant if array is None else array for array, constant in zip(self.arrays, constants, strict=True)]
        return handlers.seed(partial(self.program, **tree.unflatten(leaves)), seed)

    def potential(self, position: Any, seed: Any = 0) -> Any:
        return potential_energy(self.model(seed), (), {}, self._split(position))

    def constrain(self, position: Any) -> dict[str, Any]:
        return constrain_fn(self.model(), (), {}, self._split(position), return_deterministic=True)

    def moved_to(self, position: Any, values: dict[str, Any]) -> Any:
        """The position with some sites set to these constrained values."""
        parts, constrained = self._split(position), self.constrain(position) | values
        free = unconstrain_fn(self.model(), (), {}, {name: constrained[name] for name in parts})
        return jax.numpy.concatenate([(free if name in values else parts)[name].ravel() for name in parts])

    def _split(self, position: Any) -> dict[str, Any]:
        ends = np.cumsum([math.prod(shape) for _, shape in self.shapes])
        parts = jax.numpy.split(position, ends[:-1])
        return {name: part.reshape(shape) for (name, shape), part in zip(self.shapes, parts, strict=True)}


def precompile(function: Any, *examples: Any, **static: Any) -> Callable[..., Any]:
    """A jitted function, compiled for arguments like these, that any thread can call and that returns NumPy arrays."""
    with TRACING, jax.enable_x64(True):
        compiled = function.lower(*examples, **static).compile()

    def call(*arguments: Any) -> Any:
        with jax.enable_x64(True):
            return jax.tree.map(np.array, compiled(*arguments))

    return call


_potential_and_gradient = jax.jit(jax.value_and_grad(Call.potential, argnums=1))
_potentials_and_gradients = jax.jit(lambda call, stack: jax.lax.map(jax.value_and_grad(call.potential), stack))
_constrain = jax.jit(Call.constrain)
_moved_to = jax.jit(Call.moved_to)


@jax.jit
def _index_faults(call: Call, position: Any) -> Any:
    """NumPyro's transforms of matrices index out of range on purpose, so they stay outside the check."""
    values = call.constrain(position)
    latent = {name: values[name] for name, _ in call.shapes}
    return checkify.checkify(lambda: log_density(call.model(), (), {}, latent)[0], errors=checkify.index_checks)()


class TracedDensity:
    def __init__(self, target: Target) -> None:
        if target.program is None:
            raise ValueError("This engine needs a model that has a program.")
        leaves, tree = jax.tree.flatten(target.arguments)
        constants = tuple(None if isinstance(leaf, np.ndarray) else leaf for leaf in leaves)
        with TRACING, jax.enable_x64(True):
            call = Call(target.program, _arrays(target), (tree, constants))
            trace = handlers.trace(handlers.substitute(call.model(), substitute_fn=init_to_feasible)).get_trace()
            call = replace(call, shapes=_latent_shapes(trace))
            self.origin = np.zeros(call.size)
            self.call = replace(call, fingerprint=fingerprint(_outputs, call, self.origin))
            if fault := _index_faults(self.call, self.origin)[0].get():  # JAX would quietly use the last entry
                raise DataError(f"The program uses an index past the end of an array; indices count from 0. {fault}")
        self.order, self.subsampled = list(trace), bool(_subsampled_plates(trace))
        self._potential = precompile(_potential_and_gradient, self.call, self.origin, np.uint32(0))
        self._start = target.start
        self._on_demand: dict[Any, Callable[..., Any]] = {}
        self._constrain = precompile(_constrain, self.call, self.origin)

    def given(self, target: Target) -> Self:
        """The density of a target that differs only in its start and its arrays' values. Nothing is traced again."""
        other = copy.copy(self)
        other.call, other._start = replace(self.call, arrays=_arrays(target)), target.start
        return other

    def start(self, rng: Generator) -> Vector:
        for _ in range(_START_TRIES):
            position = rng.uniform(-2, 2, self.call.size)
            if self._start:
                values = {name: np.asarray(x, float) for name, x in self._start(rng).items()}
                position = self._apply(_moved_to, position, values)
            value, gradient = self.estimate(position, rng)
            if np.isfinite(value + gradient.sum()):
                return position
        raise DataError(
            f"The program's log density or its gradient is not finite at any of {_START_TRIES} random starts. "
            "Look for NaN in the data, and for arguments of distributions that can leave their range."
        )

    def estimate(self, position: Vector, rng: Generator) -> tuple[float, Vector]:
        potential, gradient = self._potential(self.call, position, rng.integers(2**32, dtype=np.uint32))
        return -float(potential), -gradient

    def estimates(self, positions: Vector) -> tuple[Vector, Vector]:
        """`estimate` for a stack of positions in one call, if nothing is subsampled."""
        potentials, gradients = self._apply(_potentials_and_gradients, positions)
        return -potentials, -gradients

    def sites(self, positions: Vector) -> Arrays:
        draws = [self._constrain(self.call, position) for position in positions]
        return {name: np.stack([draw[name] for draw in draws]) for name in self.order if name in draws[0]}

    def _apply(self, function: Any, *arguments: Any) -> Any:
        """Call a function that few engines need, and so is compiled at its first use with these shapes."""
        key = function, str(jax.tree.map(np.shape, arguments))
        if key not in self._on_demand:
            self._on_demand[key] = precompile(function, self.call, *arguments)
        return self._on_demand[key](self.call, *arguments)


def _arrays(target: Target) -> list[Any]:
    with jax.enable_x64(True):
        return [jax.device_put(x) if isinstance(x, np.ndarray) else None for x in jax.tree.leaves(target.arguments)]


def _outputs(call: Call, position: Any) -> Any:
    return call.potential(position), call.constrain(position)


def fingerprint(function: Callable[..., Any], *examples: Any) -> str:
    """Tells JAX's cache when a function has changed under the same name, as when it reads a global that was edited."""
    # The lambda is new to JAX, and so is traced afresh.
    traced = jax.jit(lambda *arguments: function(*arguments), keep_unused=True).trace(*examples)
    digest = hashlib.sha256(traced.lower().as_text().encode())
    for constant in traced.jaxpr.consts:  # newer versions of JAX leave large ones out of the text
        is_key = jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    return digest.hexdigest()


def _subsampled_plates(trace: dict[str, Any]) -> set[str]:
    return {name for name, site in trace.items() if site["type"] == "plate" and len(site["value"]) < site["args"][0]}


def _latent_shapes(trace: dict[str, Any]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    shapes = []
    for name, site in trace.items():
        if site["type"] == "param":
            raise ValueError(f"Site {name!r} is a `numpyro.param`. Give it a prior with `numpyro.sample`.")
        if name in ("chain", "draw") and site["type"] != "plate":
            raise ValueError(f"A site cannot be called {name!r}, which is the name of an axis of its draws.")
        if site["type"] != "sample":
            continue
        if site["is_observed"]:
            _require_possible(name, site["fn"], site["value"])
        elif (support := site["fn"].support).is_discrete:
            raise ValueError(f"Site {name!r} is discrete, and gradients cannot move it. Sum it out in the program.")
        elif _subsampled_plates(trace) & {plate.name for plate in site["cond_indep_stack"]}:
            raise ValueError(f"Site {name!r} lies in a subsampled plate. Sample it outside, and index it inside.")
        else:
            shapes.append((name, tuple(biject_to(support).inverse_shape(np.shape(site["value"])))))
    if not shapes:
        raise ValueError("The program has nothing to infer: none of its `numpyro.sample` sites is unobserved.")
    return tuple(shapes)


def _require_possible(name: str, distribution: Any, observed: Any) -> None:
    """Check observations against a support that no unknown can move."""
    support = getattr(distribution.support, "base_constraint", distribution.support)
    fixed = (constraints.real, constraints.positive, constraints.nonnegative, constraints.unit_interval)
    if isinstance(distribution, MaskedDistribution) or not (support.is_discrete or any(support is x for x in fixed)):
        return
    if len(impossible := np.argwhere(~np.atleast_1d(support(observed)))):
        raise DataError(
            f"At index {impossible[0].tolist()}, site {name!r} observes NaN or a value that its distribution cannot "
            "produce. Correct it, or leave it out with `numpyro.handlers.mask`."
        )
