"""The bootstrap engine: estimates on resampled data stand in for draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast
from urllib.parse import quote, unquote

import numpy as np

from bayesembed.data.errors import require_count
from bayesembed.inference.climbs import (
    Climb,
    ClimbingSampler,
    Gaussian,
    Summit,
    choose_climber,
    draw_position,
    stack_draws,
)
from bayesembed.inference.engine import Arrays, Batch, Density, Engine, Generator, Sampler, Target, Vector

_EFFORT = 0.5  # of a point estimate's steps, for a replicate
_FEWEST_REPLICATES = 50
_SETTLED_SHARE = 0.8


@dataclass(frozen=True)
class Bootstrap(Engine):
    """Each chain makes a point estimate, and then one more on each of many resampled data sets.

    Args:
        steps: the gradient steps or sweeps of an estimate. By default a replicate takes half of those of `Point`.
        widen: whether to undo the pull of the prior on the replicates. Without that, the intervals of a
            hierarchical model are too narrow.
        max_draws: the replicates of each chain when `fit` is given no `draws`.
    """

    steps: int | None = None
    widen: bool = True
    max_draws: int = 40
    name = "bootstrap"
    exact = False
    uncertainty = "bootstrap"

    def __post_init__(self) -> None:
        if self.steps is not None:
            require_count("steps", self.steps, least=20)
        require_count("max_draws", self.max_draws)

    def sampler(self, target: Target) -> Sampler:
        if target.resample is None:
            raise ValueError("The bootstrap engine needs a model that can resample its data.")
        return _Replicates(target, target.resample, self)

    def problems(self, states: Sequence[Arrays], stats: Arrays) -> list[str]:
        settled, problems = stats["settled"], []
        if settled.mean() < _SETTLED_SHARE:
            problems.append(
                f"The objective has not settled in {np.sum(~settled):,} of {settled.size:,} replicates. "
                f"Fit again with `engine=be.Bootstrap(steps={4 * (self.steps or 500)})`."
            )
        if settled.size < _FEWEST_REPLICATES:
            more = -(-2 * _FEWEST_REPLICATES // len(settled)) - settled.shape[1]
            problems.append(f"Intervals need at least {_FEWEST_REPLICATES} replicates. Use `fit.extend({more})`.")
        return problems


class _Replicates(ClimbingSampler):
    """After the warm-up, a chain's state is what it resamples from: a stack of draws, or a Gaussian's `guide`.

    An estimate is shrunk towards the prior, so data simulated from it are too tame, and their estimates shrink again.
    Widening therefore simulates from draws around the estimate.
    """

    def __init__(self, target: Target, resample: Callable[[Arrays, Generator], Target], settings: Bootstrap) -> None:
        super().__init__(choose_climber(target, settings.steps, for_draws=settings.widen))
        self.resample, self.settings = resample, settings

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        if climb := self.take_climb(state, rng):
            state.update(self._origin(climb, rng))
        replicates = (
            self._around_guide(state["guide"], rng) if "guide" in state else self._from_stack(state, number, rng)
            for number in steps
        )
        _, draws, settled = zip(*replicates, strict=True)
        return Batch(stack_draws(list(draws)), {"settled": np.array(settled)})

    def _origin(self, climb: Climb, rng: Generator) -> Arrays:
        if self.settings.widen and isinstance(climb, Gaussian):
            return {"guide": climb.guide}
        sources = climb.sources(rng) if self.settings.widen else climb.summit(rng).sites
        # States are saved by name: a site's may hold a slash, or clash with the name of another's axis.
        return {f"{quote(site, safe='')} estimate": x for site, x in sources.items()}

    def _from_stack(self, state: Arrays, number: int, rng: Generator) -> Summit:
        source = {unquote(name.removesuffix(" estimate")): x[[number % len(x)]] for name, x in state.items()}
        climb = self._climb(self.resample(source, rng), rng)
        return climb.sample(rng) if self.settings.widen else climb.summit(rng)

    def _around_guide(self, guide: Vector, rng: Generator) -> Summit:
        """The estimate, moved by the error that an estimate makes where the truth is known."""
        truth = draw_position(guide, rng)
        target = self.resample(cast(Density, self.climber.density).sites(truth[None]), rng)
        climb = cast(Gaussian, self._climb(target, rng))
        if not target.simulated:  # reweighted data have no known truth
            return climb.sample(rng)
        # The error leans towards the prior. With one sign it would shrink the estimate again, or undo its shrinking.
        return climb.at(guide[0] + rng.choice([-1, 1]) * (climb.guide[0] - truth))

    def _climb(self, target: Target, rng: Generator) -> Climb:
        return choose_climber(target, self.settings.steps, _EFFORT, for_draws=self.settings.widen).whole(rng)
