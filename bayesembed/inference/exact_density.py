"""The exact density behind an SVI fit, and how many of its gradients a check can afford."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer import init_to_feasible

from bayesembed.inference import placement
from bayesembed.inference.engine import Arrays, Density, Target, Vector
from bayesembed.inference.traced import TRACING, Call, TracedDensity

_CALL_FLOPS = 1e5  # take about as long as a step spends outside the program


class Reversible(Density, Protocol):
    """An exact density that can find a draw again."""

    def position(self, draw: Arrays) -> Vector: ...


def whole(target: Target) -> TracedDensity:
    """The program's density with every row of its plates."""
    return TracedDensity(target._replace(program=target.program and _Whole(target.program)))


def cost_of_whole(density: TracedDensity) -> float:
    """At most so many minibatch steps take as long as one with every row. It is counted, not timed."""
    with TRACING, placement.on(double=True):
        analysis = jax.jit(Call.potential).lower(density.call, density.origin).cost_analysis() or {}
        feasible = handlers.substitute(density.call.model(), substitute_fn=init_to_feasible)
        plates = [site for site in handlers.trace(feasible).get_trace().values() if site["type"] == "plate"]
    flops = analysis.get("flops", 0) + analysis.get("transcendentals", 0)
    growth = np.prod([plate["args"][0] / len(plate["value"]) for plate in plates])
    return float((growth * flops + _CALL_FLOPS) / (flops + _CALL_FLOPS) if flops else growth)


@dataclass(frozen=True)
class _Whole:
    """Two of these are equal if their programs are, so JAX's cache of compiled functions holds from fit to fit."""

    program: Callable[..., Any]

    def __call__(self, /, **arguments: Any) -> Any:
        with _EveryRow():
            return self.program(**arguments)


class _EveryRow(handlers.Messenger):
    def process_message(self, msg: Any) -> None:
        if msg["type"] == "plate":
            size = msg["args"][0]
            msg["args"], msg["value"] = (size, None), jax.numpy.arange(size)
