"""Fits of a problem without some of its units, which then score those units."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from bayesembed.data.errors import DataError
from bayesembed.data.wording import counted
from bayesembed.inference import driver
from bayesembed.inference.engine import Engine
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.importance import log_mean
from bayesembed.posterior.problem import Problem, flatten
from bayesembed.posterior.ranking import blocks
from bayesembed.posterior.units import Ints, Units

_FEWEST_DRAWS, _EFFORT = 250, 1 / 4  # for each chain: a mean needs fewer draws than an interval does
_UNNOTICED = 0.02  # a share of the units that are not zeros, whose loss barely changes the fit
_HIGHEST_RHAT = 1.1  # for such short chains


def folds_needed(units: Units, rows: Ints) -> int:
    """So many that leaving out these rows a fold at a time is much like leaving them out one by one."""
    assert units.owners is not None
    telling = units.total(~_is_zero(units))
    most_of_an_owner = np.unique_counts(units.owners[rows]).counts.max()
    return max(int(most_of_an_owner), math.ceil(len(rows) / max(_UNNOTICED * telling, 1)))


def _is_zero(units: Units) -> Any:
    return ~(np.abs(units.outcomes.reshape(len(units), -1)) > 0).any(axis=1)


def deal_folds(units: Units, folds: int, seed: int) -> list[Ints]:
    """The rows of each fold. They depend on the units and the seed, and not on the units' order or the model."""
    rng, order = np.random.default_rng(seed), units.order()
    order, fold_of = order[rng.permutation(len(units))], np.empty(len(units), int)
    if units.groups is not None:
        distinct, numbers = np.unique(units.groups, return_inverse=True)
        fold_of = rng.permutation(len(distinct))[numbers] % folds
    elif units.owners is None or len(units) <= folds:
        fold_of[order] = np.arange(len(units)) % folds
    else:
        # Zeros say little, so the other units are spread first.
        order = order[_is_zero(units)[order].argsort(kind="stable")]
        fold_of[order] = _spread(units.owners.reshape(len(units), -1)[order], folds)
    return [np.flatnonzero(fold_of == fold) for fold in np.unique(fold_of)]


def _spread(owners: Ints, folds: int) -> Ints:
    """Each unit in turn joins the fold that has taken least from its owners, and of those the smallest."""
    owners = np.unique(owners, return_inverse=True)[1].reshape(owners.shape)
    taken, sizes = np.zeros((owners.max() + 1, folds)), np.zeros(folds)
    chosen = np.empty(len(owners), int)
    for unit, own in enumerate(owners):
        chosen[unit] = fold = (taken[own].sum(axis=0) + sizes / len(owners)).argmin()
        taken[own, fold] += 1
        sizes[fold] += 1
    return chosen


class HeldOut(NamedTuple):
    elpd: Floats  # by unit
    sway: Floats  # the share of a unit's density that its best draw gives, less an equal share
    fault: str  # why the refit should not be trusted, if so


@dataclass(frozen=True)
class Refit:
    """A job. It is called with the units to leave out and a seed."""

    problem: Problem
    engine: Engine
    chains: int
    draws: int | None
    controls: driver.Controls

    @classmethod
    def like(cls, problem: Problem, run: driver.Run, threads: int | None) -> Self:
        """With the run's engine and chains. A point estimate's one draw says nothing of its effort."""
        kept = run.shape[1]
        draws = min(kept, max(int(_EFFORT * kept * run.stride), _FEWEST_DRAWS))
        controls = driver.Controls(threads, progress=False)
        return cls(problem, run.engine, len(run.states), None if run.engine.uncertainty == "none" else draws, controls)

    def __call__(self, job: tuple[Units, int]) -> HeldOut:
        units, seed = job
        try:
            problem = self.problem.without(units)
            problem.admit(self.engine)
        except DataError as error:
            raise DataError(
                f"Without {counted(len(units), units.noun)}, the data cannot be refitted. {error}"
            ) from error
        run = driver.run(
            self.engine,
            problem.full_target(),
            chains=self.chains,
            draws=self.draws,
            seed=seed,
            enough=lambda sites: True,
            controls=self.controls,
        )
        if run.ending == "interrupt":
            raise KeyboardInterrupt
        score, (elpd, sway) = problem.unit_log_likelihood(flatten(run.sites), units), np.empty((2, len(units)))
        for rows in blocks(np.arange(len(units)), run.shape[0] * run.shape[1]):
            elpd[rows], share = log_mean(values := score(rows))
            sway[rows] = share - 1 / len(values)
        return HeldOut(elpd, sway, self._fault(problem, run))

    def _fault(self, problem: Problem, run: driver.Run) -> str:
        found = problem.monitor(self.controls.workers).diagnose(run)
        problems = found.problems
        if self.engine.exact:
            problems = self.engine.problems(run.states, run.stats)
            if not found.rhat_max <= _HIGHEST_RHAT:
                problems.append(f"Its chains disagree, with an R-hat of {found.rhat_max:.2f}.")
        return next(iter([*problems, *problem.faults()]), "")
