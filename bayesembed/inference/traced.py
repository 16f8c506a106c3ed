"""A NumPyro program as a density that JAX differentiates, in double precision.

NumPyro's handlers are shared by all threads, so programs are traced under one lock, ahead of time, and only the
compiled functions run on the chains' threads.
"""

import copy
import hashlib
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from numpyro import handlers
from numpyro.distributions import MaskedDistribution, biject_to, constraints
from numpyro.infer import init_to_feasible
from numpyro.infer.util import constrain_fn, log_density, potential_energy, unconstrain_fn
from numpyro.ops.provenance import eval_provenance

from bayesembed.data.errors import DataError
from bayesembed.inference import placement
from bayesembed.inference.engine import Arrays, Generator, Target, Vector
from bayesembed.inference.executables import executable, index_fault

_START_TRIES = 100
_MOST_VERSIONS = 12  # of one function that stay traced
TRACING = threading.RLock()
_versions: dict[Any, list[Any]] = {}


@partial(
    jax.tree_util.register_dataclass,
    data_fields=["arrays", "discrete"],
    meta_fields=["program", "constants", "shapes", "fingerprint"],
)
@dataclass(frozen=True)
class Call:
    """A program with its arguments. Only the arrays are traced, so new data of the same shape compiles nothing."""

    program: Callable[..., Any]
    arrays: list[Any]  # the arguments' leaves, with None for a constant
    constants: tuple[Any, tuple[Any, ...]]  # their tree, and their leaves with None for an array
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()  # of the continuous latent sites, unconstrained
    fingerprint: str = ""
    discrete: dict[str, Any] = field(default_factory=dict)  # the values at which the discrete latent sites are held

    @classmethod
    def of(cls, program: Callable[..., Any], arguments: dict[str, Any]) -> Self:
        leaves, tree = jax.tree.flatten(arguments)
        constants = tuple(None if isinstance(leaf, np.ndarray) else leaf for leaf in leaves)
        with placement.on(double=True):
            arrays = [jax.device_put(leaf) if isinstance(leaf, np.ndarray) else None for leaf in leaves]
        return cls(program, arrays, (tree, constants))

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes)

    def on(self, device: Any) -> Self:
        with placement.on(device, double=True):
            return replace(self, arrays=placement.fetched(self.arrays))

    def model(self, seed: Any = 0) -> Callable[[], Any]:
        tree, constants = self.constants
        leaves = [constant if array is None else array for array, constant in zip(self.arrays, constants, strict=True)]
        seeded = handlers.seed(partial(self.program, **tree.unflatten(leaves)), seed)
        return handlers.substitute(seeded, data=self.discrete)

    def potential(self, position: Any, seed: Any = 0) -> Any:
        return potential_energy(self.model(seed), (), {}, self._split(position))

    def constrain(self, position: Any) -> dict[str, Any]:
        return constrain_fn(self.model(), (), {}, self._split(position), return_deterministic=True) | self.discrete

    def continuous(self, position: Any) -> dict[str, Any]:
        """The continuous latent sites alone, constrained."""
        return constrain_fn(self.model(), (), {}, self._split(position))

    def moved_to(self, position: Any, values: dict[str, Any]) -> Any:
        """The position with some sites set to these constrained values."""
        parts, constrained = self._split(position), self.constrain(position) | values
        free = unconstrain_fn(self.model(), (), {}, {name: constrained[name] for name in parts})
        return jax.numpy.concatenate([(free if name in values else parts)[name].ravel() for name in parts])

    def _split(self, position: Any) -> dict[str, Any]:
        ends = np.cumsum([math.prod(shape) for _, shape in self.shapes], dtype=int)
        parts = jax.numpy.split(position, ends)[:-1]
        return {name: part.reshape(shape) for (name, shape), part in zip(self.shapes, parts, strict=True)}


def precompile(function: Any, *examples: Any, device: Any = None, **static: Any) -> Callable[..., Any]:
    """A jitted function, compiled for arguments like these, that any thread can call and that returns NumPy arrays."""
    with TRACING, placement.on(device, double=True):
        _make_room(function, examples, static)
        compiled = executable(function, examples, static)

    def call(*arguments: Any) -> Any:
        with jax.enable_x64(True):
            return compiled(*arguments)

    return call


def device_of_gradient(call: Call) -> Any:
    """The device for a program's gradient, and so for the engine that takes it."""
    with TRACING, placement.on(double=True):
        example = call, np.zeros(call.size), np.uint32(0)
        return placement.device_for(lambda: _potential_and_gradient.trace(*example).jaxpr)


def as_one_step(function: Any, *arguments: Any) -> Any:
    """Call a jitted part of a program. Outside a trace, that is much quicker than to compile its steps one by one."""
    leaves = jax.tree.leaves(arguments)
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return precompile(function, *arguments)(*arguments)
    # A jitted call would hide the arrays that it closes over, and they would be compiled into the whole program.
    traced = function.trace(*arguments)
    outputs = jax.core.eval_jaxpr(traced.jaxpr.jaxpr, traced.jaxpr.consts, *leaves)
    return jax.tree.unflatten(jax.tree.structure(traced.out_info), outputs)


def _make_room(function: Any, examples: Any, static: dict[str, Any]) -> None:
    """JAX keeps thousands of traced versions, and with them any data that their programs close over."""
    leaves, tree = jax.tree.flatten(examples)
    versions, version = _versions.setdefault(function, []), (tree, list(map(np.shape, leaves)), static)
    if version not in versions:
        if len(versions) == _MOST_VERSIONS:
            function.clear_cache()
            versions.clear()
        versions.append(version)


_potential_and_gradient = jax.jit(jax.value_and_grad(Call.potential, argnums=1))
_potentials_and_gradients = jax.jit(lambda call, stack: jax.lax.map(jax.value_and_grad(call.potential), stack))
_constrain = jax.jit(Call.constrain)
_moved_to = jax.jit(Call.moved_to)


@jax.jit
def _drawn_discrete(call: Call, position: Any, seed: Any) -> dict[str, Any]:
    model = replace(call, discrete={}).model(seed)
    trace = handlers.trace(handlers.substitute(model, data=call.continuous(position))).get_trace()
    return {name: trace[name]["value"].astype(int) for name in call.discrete}


@jax.jit
def _log_joint(call: Call, latent: dict[str, Any]) -> Any:
    return log_density(call.model(), (), {}, latent)[0]


class Traced(NamedTuple):
    """A program that has been run once, and has passed the checks of its sites and its data."""

    call: Call  # which holds each discrete site at its highest value
    order: list[str]  # of the sites
    subsampled: bool
    lowest: Arrays  # of each discrete site


def trace_program(target: Target) -> Traced:
    if target.program is None:
        raise ValueError("This engine needs a model that has a program.")
    with TRACING, placement.on(double=True):
        call = Call.of(target.program, target.arguments)
        trace = handlers.trace(handlers.substitute(call.model(), substitute_fn=init_to_feasible)).get_trace()
        call = replace(call, shapes=_latent_shapes(trace))
        lowest, highest = _discrete_ranges(call, trace)
        call, origin = replace(call, discrete=highest), np.zeros(call.size)
        call = replace(call, fingerprint=fingerprint(_outputs, call, origin))
        # NumPyro's transforms of matrices index out of range on purpose, so the check starts from constrained values.
        example = call, {name: trace[name]["value"] for name, _ in call.shapes}
        _make_room(_log_joint, example, {})
        if fault := index_fault(_log_joint, *example):  # JAX would quietly use the last entry
            raise DataError(f"The program uses an index past the end of an array; indices count from 0. {fault}")
    return Traced(call, list(trace), bool(_subsampled_plates(trace)), lowest)


class TracedDensity:
    """The density of a program's continuous unknowns. Discrete ones are refused unless they are asked for."""

    def __init__(self, target: Target, discrete: bool = False) -> None:
        self.call, self.order, self.subsampled, self.lowest = trace_program(target)
        if self.lowest and not discrete:
            raise ValueError(
                f"Site {next(iter(self.lowest))!r} is discrete, and gradients cannot move it. Use `engine='gibbs'`, "
                "or sum it out in the program, as `MixtureSameFamily` does."
            )
        self.origin, self.device = np.zeros(self.call.size), device_of_gradient(self.call)
        self.call = self.call.on(self.device)
        self._potential = self.compile(_potential_and_gradient, self.origin, np.uint32(0))
        self._start = target.start
        self._on_demand: dict[Any, Callable[..., Any]] = {}
        self._constrain = self.compile(_constrain, self.origin)

    def compile(self, function: Any, *examples: Any, **static: Any) -> Callable[..., Any]:
        """A jitted function of the call and of arguments like these, on this density's device."""
        return precompile(function, self.call, *examples, device=self.device, **static)

    def given(self, target: Target) -> Self:
        """The density of a target that differs only in its start and its arrays' values. Nothing is traced again."""
        other, arrays = copy.copy(self), Call.of(self.call.program, target.arguments).arrays
        other.call, other._start = replace(self.call, arrays=arrays).on(self.device), target.start
        return other

    def holding(self, discrete: Arrays) -> Self:
        """The density given these values of the discrete sites."""
        other = copy.copy(self)
        other.call = replace(self.call, discrete=discrete)
        return other

    def start(self, rng: Generator) -> Vector:
        return self.find_start(rng)[0]

    def find_start(self, rng: Generator) -> tuple[Vector, Arrays]:
        """A position and values of the discrete sites at which the density and its gradient are finite."""
        for attempt in range(_START_TRIES):
            position = rng.uniform(-2, 2, self.call.size)
            if self._start:
                values = {name: np.asarray(x, float) for name, x in self._start(rng).items()}
                position = self._apply(_moved_to, position, values)
            discrete = self._discrete_start(position, attempt, rng) if self.lowest else {}
            value, gradient = self.holding(discrete).estimate(position, rng)
            if np.isfinite(value + gradient.sum()):
                return position, discrete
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
        return self.sites_at([(position, self.call.discrete) for position in positions])

    def sites_at(self, points: Sequence[tuple[Vector, Arrays]]) -> Arrays:
        """For pairs of a position and the values of the discrete sites."""
        draws = [self._constrain(replace(self.call, discrete=discrete), position) for position, discrete in points]
        return {name: np.stack([draw[name] for draw in draws]) for name in self.order if name in draws[0]}

    def position(self, draw: Arrays) -> Vector:
        """The inverse of `sites`, for one draw."""
        values = {name: np.asarray(draw[name], float) for name, _ in self.call.shapes}
        return self._apply(_moved_to, self.origin, values)

    def _discrete_start(self, position: Vector, attempt: int, rng: Generator) -> Arrays:
        """From the prior. Data can rule out nearly all its draws, as sightings do of occupancy: then try the ends."""
        if attempt >= _START_TRIES // 2:
            return self.lowest if attempt % 2 else self.call.discrete
        return self._apply(_drawn_discrete, position, rng.integers(2**32, dtype=np.uint32))

    def _apply(self, function: Any, *arguments: Any) -> Any:
        """Call a function that few engines need, and so is compiled at its first use with these shapes."""
        key = function, str(jax.tree.map(np.shape, arguments))
        if key not in self._on_demand:
            self._on_demand[key] = self.compile(function, *arguments)
        return self._on_demand[key](self.call, *arguments)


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
    shapes, follows_discrete = [], False
    for name, site in trace.items():
        if site["type"] == "param":
            raise ValueError(f"Site {name!r} is a `numpyro.param`. Give it a prior with `numpyro.sample`.")
        if name in ("chain", "draw") and site["type"] != "plate":
            raise ValueError(f"A site cannot be called {name!r}, which is the name of an axis of its draws.")
        if site["type"] != "sample":
            continue
        if site["is_observed"]:
            _require_possible(name, site["fn"], site["value"], follows_discrete)
        elif _subsampled_plates(trace) & {plate.name for plate in site["cond_indep_stack"]}:
            raise ValueError(f"Site {name!r} lies in a subsampled plate. Sample it outside, and index it inside.")
        elif not (support := site["fn"].support).is_discrete:
            shapes.append((name, tuple(biject_to(support).inverse_shape(np.shape(site["value"])))))
        else:
            follows_discrete = True
    if not any(map(is_latent, trace.values())):
        raise ValueError("The program has nothing to infer: none of its `numpyro.sample` sites is unobserved.")
    return tuple(shapes)


def _discrete_ranges(call: Call, trace: dict[str, Any]) -> tuple[Arrays, Arrays]:
    """The lowest and the highest values of the discrete latent sites."""
    latent = {name: site["value"] for name, site in trace.items() if is_latent(site)}
    if not (names := [name for name in latent if trace[name]["fn"].support.is_discrete]):
        return {}, {}

    def ranges_given(**values: Any) -> dict[str, Any]:
        trace = handlers.trace(handlers.substitute(call.model(), data=values)).get_trace()
        return {name: _range(trace[name]) for name in names}

    for name, (below, above) in eval_provenance(ranges_given, **latent).items():
        if below | above:
            raise ValueError(
                f"The range of the discrete site {name!r} depends on the unknown {min(below | above)!r}. Give it a "
                "fixed range, with probability zero where it cannot be."
            )
    lowest, highest = (
        {name: np.broadcast_to(_range(trace[name])[end], np.shape(latent[name])).astype(int) for name in names}
        for end in (0, 1)
    )
    return lowest, highest


def _range(site: dict[str, Any]) -> tuple[Any, Any]:
    if (support := entry_support(site["fn"])) is constraints.boolean:
        return 0, 1
    if isinstance(support, constraints.integer_interval):
        return support.lower_bound, support.upper_bound
    raise ValueError(
        f"Site {site['name']!r} is discrete, and its values are not whole numbers between two bounds, so they cannot "
        "be tried in turn. Draw it from a `Categorical` over the plausible values, or sum it out in the program."
    )


def is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def entry_support(distribution: Any) -> Any:
    """The support, whether or not `to_event` has joined the entries."""
    return getattr(distribution.support, "base_constraint", distribution.support)


def _require_possible(name: str, distribution: Any, observed: Any, follows_discrete: bool) -> None:
    """Check observations against a support that no unknown can move."""
    support = entry_support(distribution)
    if follows_discrete and isinstance(support, constraints.integer_interval):  # as a binomial's total may be unknown
        support = constraints.integer_interval(-np.inf, np.inf)
    fixed = (constraints.real, constraints.positive, constraints.nonnegative, constraints.unit_interval)
    if isinstance(distribution, MaskedDistribution) or not (support.is_discrete or any(support is x for x in fixed)):
        return
    if len(impossible := np.argwhere(~np.atleast_1d(support(observed)))):
        raise DataError(
            f"At index {impossible[0].tolist()}, site {name!r} observes NaN or a value that its distribution cannot "
            "produce. Correct it, or leave it out with `numpyro.handlers.mask`."
        )
