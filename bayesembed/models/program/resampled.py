"""A user's program on observations that it has simulated itself: the parametric bootstrap, compiled once.

It replaces the values of sites and leaves the arguments alone, so it also serves programs that transform their data.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpyro import handlers
from numpyro.primitives import Messenger

from bayesembed.inference.engine import Arrays, Generator, Target
from bayesembed.inference.traced import Call, TracedDensity, precompile
from bayesembed.models.program.sites import draw_again, is_observation


class _Observe(Messenger):
    def __init__(self, observed: Arrays) -> None:
        super().__init__()
        self.observed = observed

    def process_message(self, site: dict[str, Any]) -> None:
        if is_observation(site):
            site["value"] = self.observed[site["name"]]


class _Simulate(Messenger):
    def __init__(self, key: Any) -> None:
        super().__init__()
        self.key = key

    def process_message(self, site: dict[str, Any]) -> None:
        if not is_observation(site):
            return
        self.key, key = jax.random.split(self.key)
        site["value"] = draw_again(site, key)


@jax.jit
def _simulate(call: Call, latent: Arrays, seed: Any) -> Arrays:
    with handlers.trace() as trace, _Simulate(jax.random.key(seed)), handlers.substitute(data=latent):
        call.model()()
    return {name: site["value"] for name, site in trace.items() if is_observation(site)}


def _observing(function: Callable[..., Any], arguments: dict[str, Any], observed: Arrays) -> None:
    with _Observe(observed):
        function(**arguments)


class ResampledProgram:
    def __init__(self, target: Target) -> None:
        self.target, density = target, TracedDensity(target)
        if density.subsampled:
            raise ValueError("The bootstrap needs all the data, and a plate has a `subsample_size`. Use engine='svi'.")
        self.call, rng = density.call, np.random.default_rng(0)
        example = self.call, self._latent(density.sites(density.start(rng)[None])), np.uint32(0)
        self.simulate = precompile(_simulate, *example)
        if not (observed := self.simulate(*example)):
            raise ValueError("The bootstrap needs data to resample, and no site has an `obs`. Use engine='nuts'.")
        self.density = TracedDensity(self._given(observed))

    def __call__(self, estimate: Arrays, rng: Generator) -> Target:
        latent = self._latent(estimate)
        observed = self.simulate(self.call, latent, rng.integers(2**32, dtype=np.uint32))
        target = self._given(observed)._replace(start=lambda rng: latent, simulated=True)
        return target._replace(subsampled=lambda: self.density.given(target))

    def _latent(self, draw: Arrays) -> Arrays:
        return {site: np.asarray(draw[site][0]) for site, _ in self.call.shapes}

    def _given(self, observed: Arrays) -> Target:
        program = {"function": self.target.program, "arguments": self.target.arguments}
        return Target(_observing, program | {"observed": observed})
