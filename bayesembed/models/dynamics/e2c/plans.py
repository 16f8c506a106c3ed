"""A goal as a cost on codes, and what a sequence of actions may cost."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from bayesembed.control.task import Misses, Task
from bayesembed.inference import placement
from bayesembed.models.dynamics.e2c.dynamics import Dynamics
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.posterior import ranking

EFFORT = 0.05
_RESERVE = 0.15  # see `Task.reserve`
_OBSTACLE_WEIGHT = 20.0  # so high that a plan keeps clear of an outline, whose size is the user's margin


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """`actions` by step, the likeliest `codes` from the start on, and draws of the `costs` of acting blind."""

    actions: Floats
    codes: Floats
    costs: Floats

    def cost(self, prob: float = 0.9) -> pd.Series:
        """The `mean`, `sd`, `lower` and `upper` of the cost."""
        return ranking.summarise(lambda _: self.costs[:, None], 1, len(self.costs), prob).iloc[0].rename("cost")

    def __repr__(self) -> str:
        mean, _, lower, upper = self.cost()
        return (
            f"A plan of {len(self.actions)} actions, which costs {mean:.3g} (90% interval {lower:.3g} to {upper:.3g})."
        )


@placement.on()
def make_task(dynamics: Dynamics, codes: Singles, goal: Floats, outlines: list[Floats], effort: float) -> Task:
    """A step costs 1 at the codes' typical distance from the goal, and `effort` for an action at full strength."""
    scale = ((codes - goal) ** 2).sum(axis=1).mean() ** -0.5
    centres = np.array([outline.mean(axis=0) for outline in outlines]).reshape(-1, len(goal))
    radii = [np.linalg.norm(outline - centre, axis=1).mean() for outline, centre in zip(outlines, centres, strict=True)]
    miss = Misses(*(jnp.asarray(x, float) for x in (goal, scale, centres, radii, _OBSTACLE_WEIGHT)))
    limits = dynamics.limits
    strongest = np.abs([limits.low, limits.high]).max(axis=0)
    weight = effort / (strongest + (strongest == 0)) ** 2
    return Task(dynamics, miss, jnp.asarray(weight), jnp.asarray(limits.low), jnp.asarray(limits.high), _RESERVE)


@placement.on()
def path_costs(task: Task, paths: Any, actions: Any) -> Floats:
    """By draw, for paths by draw, step and axis."""
    return np.asarray(jax.vmap(jax.vmap(task.cost), (0, None))(paths, actions).sum(axis=1), float)


def rank_costs(costs: Floats, names: pd.Index, k: int, by: str, prob: float, seed: int) -> pd.DataFrame:
    """Of costs by draw and plan, the lowest first. `by` names a column of the result, or is "thompson"."""
    mirrored = {"lower": "upper", "upper": "lower"}
    best = ranking.rank(
        lambda rows: -costs[:, rows],
        np.zeros(len(names), int),
        len(costs),
        k=k,
        by=mirrored.get(by, by),
        prob=prob,
        seed=seed,
    )
    wins = np.bincount(costs.argmin(axis=1), minlength=len(names)) / len(costs)
    table = best.assign(mean=-best["mean"], lower=-best["upper"], upper=-best["lower"], p_best=wins[best.index])
    table.attrs = {"score_name": "cost", "k": k, "prob": prob}
    return table.set_axis(names[best.index])
