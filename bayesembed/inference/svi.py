"""The SVI engine: independent Gaussians fitted by stochastic gradients, then corrected by Langevin steps.

Independent Gaussians are too narrow wherever unknowns are correlated, and they bias the scales of a hierarchy. So by
default the fitted Gaussian is only a start for underdamped Langevin dynamics on the same gradients, in which a
thermostat on each coordinate carries off the heat of the subsampling noise (Ding et al., 2014).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayesembed.data.errors import DataError, require_count
from bayesembed.inference.engine import (
    Arrays,
    Batch,
    Density,
    Engine,
    Generator,
    Sampler,
    Target,
    Vector,
)
from bayesembed.inference.svi_steps import LEARNING_RATE, TIME_STEP, climb, langevin, perturb, track

if TYPE_CHECKING:
    from jax.sharding import Mesh

FIRST_SD = 0.1
_MOVES_PER_DRAW = 6


@dataclass(frozen=True)
class SVI(Engine):
    """Stochastic variational inference. Each chain is an independent restart.

    Args:
        steps: gradient steps that fit the Gaussian. The correction then takes as many again to settle.
        correct: whether to correct the Gaussian. Without that, intervals are usually too narrow.
        max_draws: the draws from each restart when `fit` is given no `draws`.
        sharded: whether to split each minibatch among all of `jax.devices()`, those of other processes included.
    """

    steps: int = 1000
    correct: bool = True
    max_draws: int = 250
    sharded: bool = False
    name = "svi"
    exact = False
    uncertainty = "approximate"

    def __post_init__(self) -> None:
        require_count("steps", self.steps, least=20)
        require_count("max_draws", self.max_draws)
        if not isinstance(self.sharded, bool):
            raise DataError(f"`sharded` must be True or False, not {self.sharded!r}. It uses all of `jax.devices()`.")

    def sampler(self, target: Target) -> Sampler:
        from bayesembed.inference import sharded

        return sharded.Lockstep(self, partial(self._sampler, target)) if self.sharded else self._sampler(target)

    def gradients(self, steps: int) -> int:
        """How many a restart has taken after so many steps, warm-up included."""
        return 2 * self.steps + _MOVES_PER_DRAW * (steps - 2 * self.steps) if self.correct else steps

    def problems(self, states: Sequence[Arrays], stats: Arrays) -> list[str]:
        if self.sharded:  # every run ends here
            from bayesembed.inference import sharded

            sharded.finish(states)
        problems = []
        if not all(
            has_settled(stats["lp"][chain] if self.correct else state["elbo"]) for chain, state in enumerate(states)
        ):
            problems.append(f"The objective has not settled. Fit again with `engine=be.SVI(steps={4 * self.steps})`.")
        if not np.isfinite(stats["lp"]).all():
            problems.append("Some steps met a log density that is not finite. Use narrower priors, or another engine.")
        return problems

    def _sampler(self, target: Target, mesh: "Mesh | None" = None) -> Sampler:
        from bayesembed.inference import sharded
        from bayesembed.inference.minibatches import MinibatchDensity
        from bayesembed.inference.traced import TracedDensity

        if target.amortised:
            from bayesembed.inference.amortised import Training  # equinox and optax take a while to import

            return Training(target.amortised, self.steps, mesh)
        density = target.subsampled() if target.subsampled else TracedDensity(target)
        if isinstance(density, TracedDensity) and density.subsampled:
            return Approximation(MinibatchDensity(density, mesh), self)
        return Approximation(density if mesh is None else sharded.DividedDensity(density, mesh), self)


def has_settled(objective: Vector) -> bool:
    """Whether the last quarter lies within the noise of the quarter before."""
    if len(objective) < 8:
        return False
    before, last = np.array_split(objective, 4)[2:]
    with np.errstate(invalid="ignore"):
        return bool(abs(last.mean() - before.mean()) <= 3 * max(before.std(), last.std()))


class Approximation:
    def __init__(self, density: Density, settings: SVI) -> None:
        self.density, self.steps, self.correct = density, settings.steps, settings.correct
        self.warmup = self.steps * (2 if self.correct else 1)

    def start(self, rng: Generator) -> Arrays:
        mean = self.density.start(rng)
        guide = np.stack([mean, np.full_like(mean, math.log(FIRST_SD))])
        return {
            "guide": guide,  # means, and logs of standard deviations
            "gradient_mean": np.zeros_like(guide),
            "gradient_square": np.ones_like(guide),
            "elbo": np.zeros(self.steps),
            "position": mean,
            "momentum": np.zeros_like(mean),
            "thermostat": np.full_like(mean, TIME_STEP / 4),
        }

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        for number in steps:
            if number < self.steps:
                self._climb(state, number, rng)
            else:
                self._wander(state, rng, tuning=1 / (10 + (number - self.steps) / 5))

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        positions, log_densities = np.empty((len(steps), len(state["position"]))), np.empty(len(steps))
        for number in range(len(steps)):
            if self.correct:
                log_densities[number] = np.mean([self._wander(state, rng) for _ in range(_MOVES_PER_DRAW)])
            else:
                state["position"] = perturb(state["guide"], rng)
                log_densities[number] = self.density.estimate(state["position"], rng)[0]
            positions[number] = state["position"]
        return Batch(self.density.sites(positions), {"lp": log_densities})

    def _climb(self, state: Arrays, number: int, rng: Generator) -> None:
        guide = state["guide"]
        position = perturb(guide, rng)
        value, slope = self.density.estimate(position, rng)
        state["elbo"][number] = value + guide[1].sum()
        if not np.isfinite(value + slope.sum()):
            guide[1] -= LEARNING_RATE
            return
        state["position"] = position
        climb(guide, (state["gradient_mean"], state["gradient_square"]), position, slope, number, self.steps)

    def _wander(self, state: Arrays, rng: Generator, tuning: float = 0.0) -> float:
        position, momentum, variance = state["position"], state["momentum"], state["gradient_square"][0]
        value, slope = self.density.estimate(position, rng)
        if not np.isfinite(value + slope.sum()):
            position[:], momentum[:] = state["guide"][0], rng.standard_normal(len(position))
            return math.nan
        if tuning:
            track(state["gradient_mean"][0], variance, slope, tuning)
        langevin(position, momentum, state["thermostat"], slope, variance, rng)
        return value
