"""How a fit of a nonlinear model checks its linearisation: against a particle filter, which needs none."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.dynamics.state_space.conditional import Conditional
from bayesembed.numerics.arrays import Floats, spaced
from bayesembed.numerics.particle_filter import Particles, Steps
from bayesembed.numerics.roots import lower_root
from bayesembed.posterior.accuracy import Accuracy, Reference, assess, skipped
from bayesembed.posterior.audit import MOST_DRAWS

if TYPE_CHECKING:
    from bayesembed.models.dynamics.state_space.problem import StateSpaceProblem

PARTICLES = 400
_RUNS, _LINES, _WEIGHED = 12, 20, 150  # filters; paths from each; draws of the parameters
_WINDOW, _MOST_STEPS, _MOST_NUMBERS = 200, 1000, 16
_MOST_NOISE = 1.5  # in a filter's log likelihood. With more, its particles have lost the state
_FEWEST_EFFECTIVE = 10  # particles at a step. Fewer would spread wider than the posterior
_LOST = -1e9  # the log likelihood of a filter whose particles have all left the functions' domain
_REMEDY = (
    "The model is too nonlinear for a Kalman filter. Write it with its states as a `be.Program` and use NUTS, or "
    "choose coordinates in which it is more nearly linear."
)


def of_states(problem: "StateSpaceProblem", draws: Arrays, rng: Generator) -> Accuracy:
    """Of a long series only the end is checked, from the filter's belief there."""
    first = max(len(problem.data) - _WINDOW, 0)
    known = problem.given({})
    if reason := _obstacle(known):
        return skipped(reason)
    method = "a particle filter" + f" of the last {_WINDOW} steps" * bool(first)
    runs = [_Filter(known, first).run(rng) for _ in range(_RUNS)]
    sound = np.median([run.effective for run in runs], axis=0) >= _FEWEST_EFFECTIVE
    if sound.mean() < 0.9 or not np.std([run.log_likelihood for run in runs], ddof=1) <= _MOST_NOISE:
        return _lost(method)
    paths = problem.paths({site: spaced(x, MOST_DRAWS) for site, x in draws.items()}, slice(first, None))[:, sound]
    exact = np.stack([_ancestors(run, rng) for run in runs])[:, :, sound]
    references = {
        f"the state's component {name!r}": Reference(paths[..., at], exact[..., at])
        for at, name in enumerate(problem.state_names.tolist())
    }
    return replace(assess(method, references), remedy=_REMEDY)


def of_parameters(problem: "StateSpaceProblem", draws: Arrays, rng: Generator) -> Accuracy:
    """Some draws are weighted by the ratio of the particle filter's likelihood to the extended filter's."""
    chosen = {site: spaced(x, _WEIGHED) for site, x in draws.items()}
    models, method = [model for model, _ in problem.conditionals(chosen)], "a particle filter's likelihood"
    if reason := _obstacle(models[0]) or (len(problem.data) > _MOST_STEPS and f"there are over {_MOST_STEPS:,} steps"):
        return skipped(reason)

    def log_ratios(models: list[Conditional]) -> Floats:
        ratios = [_Filter(model, 0).run(rng).log_likelihood - model.extended_log_likelihood() for model in models]
        return np.array(ratios)

    ratios = log_ratios(models[:_RUNS])
    if ratios.min() < _LOST / 2 or not np.std(log_ratios(models[:_RUNS]) - ratios, ddof=1) / 2**0.5 <= _MOST_NOISE:
        return _lost(method)
    ratios = np.r_[ratios, log_ratios(models[_RUNS:])]
    # Tempered weights lead part of the way to the exact posterior, and leave enough draws to show that they do.
    tempered = (softmax(power * ratios) for power in np.r_[0.8 ** np.arange(60), 0])
    weights = next(weights for weights in tempered if weights @ weights <= 5 / len(weights))
    references = {
        site: Reference(x.reshape(len(x), -1), chosen[site].reshape(len(weights), 1, -1), weights=weights)
        for site, x in draws.items()
    }
    return replace(assess(method, references), remedy=_REMEDY)


def _obstacle(model: Conditional) -> str:
    if model.equations.states + model.equations.series > _MOST_NUMBERS:
        return f"a particle filter cannot follow more than {_MOST_NUMBERS} states and series together"
    if not model.near_zero.observation_root.diagonal(axis1=1, axis2=2).all():
        return "a particle filter needs noise in every observation"
    return ""


def _lost(method: str) -> Accuracy:
    return Accuracy("inconclusive", method, reason="the particles lost track of the state")


def _ancestors(run: Particles, rng: Generator) -> Floats:
    """Of a few of the last particles, by line, step and component."""
    lines, paths = rng.choice(PARTICLES, _LINES, replace=False), []
    for states, survivors in zip(run.states[::-1], run.survivors[::-1], strict=True):
        lines = survivors[lines]
        paths.append(states[lines])
    return np.stack(paths[::-1], axis=1)


class _Filter:
    """From the step `first` on."""

    def __init__(self, model: Conditional, first: int) -> None:
        system, observed = model.near_zero, model.series.values[first:].copy()
        self.model, self.inputs = model, {name: x[first:] for name, x in model.inputs.items()}
        self.mean, root = system.initial_mean, system.initial_root[None]
        if first:  # the belief holds that step's observation already
            self.mean, observed[0] = model.filtered.means(smoothed=False)[first], np.nan
            root = lower_root(model.filtered.covariances(smoothed=False)[[first]])
        self.roots = np.concatenate([root, model.by_step(first, system.transition_root)[:-1]])
        seen, roots = ~np.isnan(observed), model.by_step(first, system.observation_root)
        roots = np.linalg.cholesky(np.where(seen[:, :, None] & seen[:, None], roots @ roots.mT, np.eye(seen.shape[1])))
        self.observed, self.whitening = np.nan_to_num(observed), np.linalg.inv(roots) * seen[:, None]
        self.constant = -np.log(roots.diagonal(axis1=1, axis2=2)).sum() - seen.sum() * math.log(2 * math.pi) / 2

    def run(self, rng: Generator) -> Particles:
        (steps, series), covs = self.observed.shape, self.roots @ self.roots.mT
        shocks = rng.standard_normal((steps, PARTICLES, len(self.mean))) @ self.roots.mT
        noise = shocks, rng.standard_normal((steps, PARTICLES, series)), rng.random(steps)
        given = Steps(self.observed, self.whitening, self.inputs, covs, *noise)
        run = self.model.equations.particles(self.model.values, self.mean, given)
        return run._replace(log_likelihood=np.nan_to_num(run.log_likelihood + self.constant, nan=_LOST, neginf=_LOST))
