"""The point engine: one best estimate, and no uncertainty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesembed.data.errors import require_count
from bayesembed.inference.climbs import Climber, ClimbingSampler, choose_climber, stack_draws
from bayesembed.inference.engine import Arrays, Batch, Engine, Generator, Sampler, Target


@dataclass(frozen=True)
class Point(Engine):
    """The best of several restarts. Each chain makes one, or as many as `draws`.

    Args:
        steps: the gradient steps or sweeps of a restart. By default 1,000, or fewer sweeps on large data.
    """

    steps: int | None = None
    name = "point"
    exact = False
    uncertainty = "none"
    max_draws = 1

    def __post_init__(self) -> None:
        if self.steps is not None:
            require_count("steps", self.steps, least=20)

    def sampler(self, target: Target) -> Sampler:
        return _Restarts(choose_climber(target, self.steps), target.deterministic)

    def problems(self, states: Sequence[Arrays], stats: Arrays) -> list[str]:
        objectives = np.sort(np.concatenate([state["objectives"] for state in states]))[::-1]
        problems = []
        if not stats["settled"].all():
            more = 4 * (self.steps or 1000)
            problems.append(f"The objective has not settled. Fit again with `engine=be.Point(steps={more})`.")
        if states[0].get("deterministic", False):
            return problems
        if len(objectives) < 2:
            problems.append("One run cannot show that restarts agree. Fit again with `chains=4`.")
        elif not objectives[0] <= objectives[1] + states[0]["tolerance"]:
            problems.append(
                f"The restarts disagree: the best objective is {objectives[0]:,.1f} and the next {objectives[1]:,.1f}, "
                "so a better estimate may exist. Add restarts with `fit.extend(4)`."
            )
        return problems


class _Restarts(ClimbingSampler):
    def __init__(self, climber: Climber, deterministic: bool) -> None:
        super().__init__(climber)
        self.deterministic = deterministic

    def start(self, rng: Generator) -> Arrays:
        return super().start(rng) | {"deterministic": np.array(self.deterministic)}

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        summits = [(self.take_climb(state, rng) or self.climber.whole(rng)).summit(rng) for _ in steps]
        objectives, draws, settled = zip(*summits, strict=True)
        stats = {"objective": np.where(np.isnan(objectives), -np.inf, objectives), "settled": np.array(settled)}
        state["objectives"] = np.append(state.get("objectives", []), stats["objective"])
        # A log density has about this standard deviation over its own posterior, so a smaller gap means little.
        state.setdefault("tolerance", np.array(math.sqrt(sum(x.size for x in draws[0].values()) / 2)))
        return Batch(stack_draws(list(draws)), stats)
