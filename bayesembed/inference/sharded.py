"""SVI with each minibatch split among all devices.

Every process holds all the data and the whole state of each chain. Only the gradient is shared out, and its parts are
added up on all devices, so every process takes the same steps.
"""

import threading
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np
from jax.sharding import Mesh

from bayesembed.data.errors import DataError
from bayesembed.inference import devices, placement
from bayesembed.inference.engine import Arrays, Batch, Density, Engine, Generator, Sampler, Vector
from bayesembed.numerics.threads import in_threads

Estimate = Callable[[Vector, Generator], tuple[float, Vector]]

_DEVICES = threading.Lock()  # two fits' sums would wait for each other if they reached the devices in different orders


@runtime_checkable
class Divisible(Protocol):
    """A density with its own compiled gradient, whose minibatch can be worked out in parts."""

    inputs: Any  # a tree of all the arrays and numbers that it depends on

    def share(self, number: int, count: int) -> Estimate:
        """One of `count` functions that add up to `estimate`, if each is given the same random stream."""


class Lockstep:
    """A sampler that goes on only while all processes are at the same step of the same chain."""

    lockstep = True

    def __init__(self, engine: Engine, build: Callable[[Mesh], Sampler]) -> None:
        with _DEVICES:
            devices.agree("the engine's settings", engine)
            with devices.failing_together(), placement.left_to_jax():
                self.sampler = build(devices.every_device())
        self.warmup = self.sampler.warmup

    def start(self, rng: Generator) -> Arrays:
        with _DEVICES:
            devices.agree("`seed` or `chains`", rng.bit_generator.state)
            with devices.failing_together():
                return self.sampler.start(rng)

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        self._advance(self.sampler.warm, state, steps, rng)

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        return self._advance(self.sampler.draw, state, steps, rng)

    def _advance(self, method: Callable[..., Any], state: Arrays, steps: range, rng: Generator) -> Any:
        with _DEVICES:
            devices.agree("`chains`, `draws` or the state of a chain", (steps, state, rng.bit_generator.state))
            return method(state, steps, rng)


def finish(states: Any) -> None:
    """The last check, which also tells a process that wants more draws that the others have stopped."""
    with _DEVICES:
        devices.agree("`draws` or the state of a chain", states)


class DividedDensity:
    """Compiled code runs on the host, so a thread works out each device's share, and the devices add them up."""

    def __init__(self, density: Density, mesh: Mesh) -> None:
        if not isinstance(density, Divisible):
            raise DataError(
                "`sharded=True` needs minibatches that can be split, and this model has none for these data. Fit it "
                "without that setting, or in a program of your own give a plate a `subsample_size` below its size."
            )
        devices.agree("the data or the model", density.inputs)
        self.start, self.sites, self.mesh = density.start, density.sites, mesh
        self.shares = [density.share(place, mesh.size) for place in devices.local_places(mesh)]

    def estimate(self, position: Vector, rng: Generator) -> tuple[float, Vector]:
        seed = rng.integers(2**63)

        def part(share: Estimate) -> Vector:
            return np.hstack(share(position, np.random.default_rng(seed)))

        total = devices.add_up(np.stack(list(in_threads(part, self.shares, len(self.shares)))), self.mesh)
        return float(total[0]), total[1:]
