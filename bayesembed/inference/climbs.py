"""Ways from a random start to one estimate, which the point and bootstrap engines share.

None seeks the joint mode of a density, where the scales of a hierarchy collapse. They aim at the posterior's centre.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from bayesembed.deferred import optimize
from bayesembed.inference.engine import Arrays, Averaging, Batch, Density, Generator, Sampler, Search, Target, Vector
from bayesembed.inference.svi import FIRST_SD, SVI, Approximation, has_settled
from bayesembed.numerics.arrays import stack_padded

if TYPE_CHECKING:
    from bayesembed.inference.traced import TracedDensity

_USUAL_STEPS = 1000
_FEWEST_AVERAGED = 8  # draws, however large they are
_SOURCES = 4  # draws that a chain keeps to resample from
_SETTLED_SHARE = 0.75  # of many short traces, a few fail by chance
_FIXED_PAIRS = 8
_STRETCH = 50  # iterations of L-BFGS, after which the unknowns are scaled afresh
_FLAT = 1e-3  # nats for each standard deviation


class Summit(NamedTuple):
    objective: float
    sites: Arrays  # a stack of one draw
    settled: bool = True


class Climb(ABC):
    @abstractmethod
    def advance(self, steps: range, rng: Generator) -> None: ...

    @abstractmethod
    def summit(self, rng: Generator) -> Summit:
        """The estimate, however few of the steps were made."""

    def sample(self, rng: Generator) -> Summit:
        """One draw from the uncertainty around the estimate, as far as the climb knows it."""
        return self.summit(rng)

    def sources(self, rng: Generator) -> Arrays:
        """A stack of draws to resample from. Unlike the estimate, they are not shrunk towards the prior."""
        return self.sample(rng).sites


@dataclass(frozen=True)
class Climber:
    """Starts climbs on one target."""

    steps: int
    begin: Callable[[Generator], Climb]
    density: Density | None = None  # if the climbs are Gaussian

    def whole(self, rng: Generator) -> Climb:
        climb = self.begin(rng)
        climb.advance(range(self.steps), rng)
        return climb


def choose_climber(target: Target, steps: int | None, effort: float = 1.0, for_draws: bool = False) -> Climber:
    """The best way that the target offers. Without `steps`, it makes `effort` times its usual number of them."""
    if target.search:
        search = target.search()
        return Climber(0, lambda rng: _OwnSearch(search))
    if target.amortised:
        from bayesembed.inference.amortised import Training  # equinox and optax take a while to import

        training = Training(target.amortised, steps or _USUAL_STEPS)
        return Climber(training.warmup, lambda rng: _TrainedNetworks(training, training.start(rng)))
    if averaging := target.averaging:
        engine = ((for_draws and averaging.exact) or averaging.engine)(steps or int(effort * averaging.steps))
        sampler, draws = engine.sampler(target), engine.max_draws
        return Climber(sampler.warmup + draws, partial(_AveragedChain, sampler, averaging, draws, target.memory))
    from bayesembed.inference.minibatches import MinibatchDensity
    from bayesembed.inference.traced import TracedDensity

    density, count = target.subsampled() if target.subsampled else TracedDensity(target), steps or _USUAL_STEPS
    if isinstance(density, TracedDensity) and not density.subsampled:
        return Climber(count, partial(_ExactGaussian, density), density)
    density = MinibatchDensity(density) if isinstance(density, TracedDensity) else density
    count = steps or int(effort * count)
    return Climber(count, partial(_NoisyGaussian, density, count), density)


class ClimbingSampler:
    """A sampler whose warm-up is a climb. The climb is no array, but it has left the state by the first draw."""

    warms_in_place = True

    def __init__(self, climber: Climber) -> None:
        self.climber, self.warmup = climber, climber.steps

    def start(self, rng: Generator) -> Arrays:
        return {"climb": np.zeros(0)}  # it begins where the chain takes its first step, which may be on a worker

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        state["climb"] = climb = cast(Any, self.take_climb(state, rng))
        climb.advance(steps, rng)

    def take_climb(self, state: Arrays, rng: Generator) -> Climb | None:
        """The warm-up's climb, the first time that it is asked for."""
        climb = state.pop("climb", None)
        return self.climber.begin(rng) if isinstance(climb, np.ndarray) else climb


def stack_draws(draws: list[Arrays]) -> Arrays:
    """Join stacks of one draw."""
    return {site: stack_padded([draw[site][0] for draw in draws]) for site in draws[0]}


@dataclass
class _OwnSearch(Climb):
    search: Search

    def advance(self, steps: range, rng: Generator) -> None:
        return

    def summit(self, rng: Generator) -> Summit:
        return Summit(*self.search.best(rng))


@dataclass
class _TrainedNetworks(Climb):
    """The estimate is the networks' `weights`, with the `seed` that they started from. The objective is for one row."""

    training: Sampler
    state: Arrays

    def advance(self, steps: range, rng: Generator) -> None:
        self.training.warm(self.state, steps, rng)

    def summit(self, rng: Generator) -> Summit:
        sites, stats = self.training.draw(self.state, range(1), rng)
        return Summit(stats["lp"][0], sites | {"seed": self.state["seed"][None]}, has_settled(self.state["elbo"]))


class _AveragedChain(Climb):
    """One short chain of another engine, which the model averages."""

    def __init__(self, sampler: Sampler, averaging: Averaging, draws: int, memory: int, rng: Generator) -> None:
        self.sampler, self.averaging, self.state = sampler, averaging, sampler.start(rng)
        self.bytes_each = memory // (4 * draws)  # four chains are usual
        self.kept: list[Arrays] = []
        self.traces: list[Arrays] = []
        self.longest_stride = max(draws // _FEWEST_AVERAGED, 1)

    def advance(self, steps: range, rng: Generator) -> None:
        if tuning := range(steps.start, min(steps.stop, self.sampler.warmup)):
            self.sampler.warm(self.state, tuning, rng)
        for _ in steps[len(tuning) :]:
            self._draw(rng)

    def summit(self, rng: Generator) -> Summit:
        chain = Batch(stack_draws(self._draws(rng)), stack_draws(self.traces))
        return Summit(*self.averaging.estimate(chain), self._has_settled())

    def sample(self, rng: Generator) -> Summit:
        return Summit(np.nan, self._draws(rng)[-1], self._has_settled())

    def sources(self, rng: Generator) -> Arrays:
        draws = self._draws(rng)
        return stack_draws([draws[i] for i in np.linspace(0, len(draws) - 1, _SOURCES, dtype=int)])

    def _has_settled(self) -> bool:
        settled = [has_settled(trace) for trace in stack_draws(self.traces).values()]
        return sum(settled) >= _SETTLED_SHARE * len(settled)

    def _draws(self, rng: Generator) -> list[Arrays]:
        if not self.kept:  # time ran out in the warm-up
            self._draw(rng)
        return self.kept

    def _draw(self, rng: Generator) -> None:
        number = self.sampler.warmup + len(self.traces)
        sites, stats = self.sampler.draw(self.state, range(number, number + 1), rng)
        stride = min(1 + sum(x.nbytes for x in sites.values()) // self.bytes_each, self.longest_stride)
        if len(self.traces) % stride == 0:
            self.kept.append(sites)
        self.traces.append(stats or {site: x for site, x in sites.items() if x.ndim == 1})


class Gaussian(Climb):
    """Independent Gaussians, fitted by the evidence lower bound. Their means are the estimate."""

    density: Density
    guide: Vector  # means, and logs of standard deviations

    @abstractmethod
    def outcome(self) -> tuple[float, bool]:
        """The objective, and whether it has settled."""

    def summit(self, rng: Generator) -> Summit:
        return self.at(self.guide[0])

    def sample(self, rng: Generator) -> Summit:
        return self.at(draw_position(self.guide, rng))

    def at(self, position: Vector) -> Summit:
        objective, settled = self.outcome()
        return Summit(objective, self.density.sites(position[None]), settled)


def draw_position(guide: Vector, rng: Generator) -> Vector:
    return rng.normal(guide[0], np.exp(guide[1]))


class _NoisyGaussian(Gaussian):
    """Fitted as SVI fits it, which needs only unbiased gradients."""

    def __init__(self, density: Density, steps: int, rng: Generator) -> None:
        self.svi = Approximation(density, SVI(steps, correct=False))
        self.state, self.done = self.svi.start(rng), 0
        self.density, self.guide = density, self.state["guide"]

    def advance(self, steps: range, rng: Generator) -> None:
        self.svi.warm(self.state, steps, rng)
        self.done = steps.stop

    def outcome(self) -> tuple[float, bool]:
        elbo = self.state["elbo"][: self.done]
        return elbo[len(elbo) * 3 // 4 :].mean(), has_settled(elbo)


class _ExactGaussian(Gaussian):
    """Fitted by L-BFGS on a fixed sample of offsets. They come in opposite pairs, so a normal mean is found exactly."""

    density: "TracedDensity"

    def __init__(self, density: "TracedDensity", rng: Generator) -> None:
        mean = density.start(rng)
        self.density, self.guide = density, np.stack([mean, np.full_like(mean, np.log(FIRST_SD))])
        self.offsets = _fixed_offsets(len(mean))
        self.objective, self.settled = -np.inf, False

    def advance(self, steps: range, rng: Generator) -> None:
        for number in steps:
            if number % _STRETCH == 0 and not self.settled:
                self._stretch()

    def outcome(self) -> tuple[float, bool]:
        return self.objective, self.settled

    def _stretch(self) -> None:
        units = np.stack([np.exp(self.guide[1]), np.ones(self.guide.shape[1])])

        def loss(move: Vector) -> tuple[float, Vector]:
            mean, log_sd = self.guide + units * move.reshape(units.shape)
            offsets = np.exp(log_sd) * self.offsets
            values, slopes = self.density.estimates(mean + offsets)
            gradient = units * np.stack([slopes.mean(axis=0), (slopes * offsets).mean(axis=0) + 1])
            elbo = values.mean() + log_sd.sum()
            return (-elbo, -gradient.ravel()) if np.isfinite(elbo + gradient.sum()) else (np.inf, np.zeros(units.size))

        options = {"maxiter": _STRETCH, "ftol": 1e-13, "gtol": _FLAT / 10}
        with np.errstate(all="ignore"):  # a trial step may overflow
            result = optimize.minimize(loss, np.zeros(units.size), jac=True, method="L-BFGS-B", options=options)
        if not np.isfinite(result.fun):
            self.guide[1] -= 2  # narrower offsets may stay where the density is finite
            return
        self.guide += units * result.x.reshape(units.shape)
        self.objective, self.settled = -result.fun, -result.fun - self.objective < _FLAT


def _fixed_offsets(size: int) -> Vector:
    """Normal, with a mean of exactly 0 and a variance of exactly 1. Every climb has the same, so objectives compare."""
    half = np.random.default_rng(0).standard_normal((_FIXED_PAIRS, size))
    return np.concatenate([half, -half]) / np.sqrt((half**2).mean(axis=0))
