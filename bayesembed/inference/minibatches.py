"""A program's gradient on minibatches. NumPyro's own choice of rows takes time in proportion to all of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from numpyro.primitives import Messenger

from bayesembed.inference import devices
from bayesembed.inference.engine import Generator, Vector
from bayesembed.inference.traced import Call, TracedDensity, device_of_gradient, precompile


class MinibatchDensity:
    """The density of a program that has subsampled plates. The devices of a `mesh` share each minibatch."""

    def __init__(self, density: TracedDensity, mesh: Mesh | None = None) -> None:
        self.start, self.sites, call = density.start, density.sites, density.call
        if mesh is not None:
            devices.agree("the data or the model", (call.arrays, call.fingerprint))
        call = replace(call, program=_Minibatched(call.program, mesh))
        self.device = device_of_gradient(call)
        with jax.enable_x64(True):
            self.call = (
                call.on(self.device) if mesh is None else replace(call, arrays=devices.copied(call.arrays, mesh))
            )
        example = self.call, density.origin, np.uint32(0)
        self._potential = precompile(potential_and_gradient, *example, device=self.device, mesh=mesh)

    def estimate(self, position: Vector, rng: Generator) -> tuple[float, Vector]:
        potential, gradient = self._potential(self.call, position, rng.integers(2**32, dtype=np.uint32))
        return -float(potential), -gradient


@jax.jit(static_argnames="mesh")
def potential_and_gradient(call: Call, position: Any, seed: Any, mesh: Mesh | None) -> Any:
    return devices.whole(jax.value_and_grad(call.potential)(devices.whole(position, mesh), seed), mesh)


def stratified_rows(size: int, count: int, key: jax.Array) -> jax.Array:
    """A row from each of `count` equal stretches of the data, so that each is expected `count / size` times."""
    return (jnp.arange(count) * size + jax.random.randint(key, (count,), 0, size)) // count


@dataclass(frozen=True)
class _Minibatched:
    """Two of these are equal if their programs are, so JAX's cache of compiled functions holds from fit to fit."""

    program: Callable[..., Any]
    mesh: Mesh | None

    def __call__(self, /, **arguments: Any) -> Any:
        with _Plates(self.mesh):
            return self.program(**arguments)


class _Plates(Messenger):
    def __init__(self, mesh: Mesh | None) -> None:
        super().__init__()
        self.mesh = mesh

    def process_message(self, msg: Any) -> None:
        if msg["type"] == "plate":
            msg["fn"] = self._choose  # called only if the plate is subsampled, and nothing else has chosen its rows

    def _choose(self, size: int, count: int, rng_key: jax.Array) -> jax.Array:
        return devices.split(stratified_rows(size, count, rng_key), self.mesh)
