"""Forecasts of observations, as mixtures of Gaussians over the draws of parameters, or over simulated states."""

import numpy as np
from scipy.special import ndtr, ndtri

from bayesembed.data.errors import DataError
from bayesembed.data.time_series import TimeSeries
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.dynamics.state_space.problem import StateSpaceProblem
from bayesembed.numerics.arrays import Floats

_SIMULATIONS = 4000
_MOST_CELLS = 2**25
_HALVINGS = 30


class Mixture:
    """The mean and covariance by step of a mixture, to which parts are added one at a time."""

    mean: Floats
    cov: Floats
    weight = 0.0

    def add(self, mean: Floats, cov: Floats, weight: float) -> None:
        if self.weight:
            share, gap = weight / (self.weight + weight), mean - self.mean
            mean = self.mean + share * gap
            cov = (1 - share) * (self.cov + share * (gap[:, :, None] * gap[:, None])) + share * cov
        self.mean, self.cov = mean, cov
        self.weight += weight


def forecast(problem: StateSpaceProblem, draws: Arrays, whole: TimeSeries, tail: float, rng: Generator) -> Arrays:
    """For the steps of `whole` that follow the fitted ones."""
    equations, first, count = problem.equations, len(problem.data), len(next(iter(draws.values())))
    steps, runs = len(whole) - first, 1 if equations.is_linear else -(-_SIMULATIONS // count)
    parts = runs * count if equations.priors or not equations.is_linear else 1
    if steps > (most := _MOST_CELLS // (parts * max(equations.states, equations.series))):
        raise DataError(f"This fit can forecast at most {most:,} steps, not {steps:,}.")
    mixture, means, sds = Mixture(), [], []
    for conditional, rows in problem.conditionals(draws, whole):
        if equations.is_linear:
            filtered = conditional.filtered
            matrix, offset, root = (x[first:] if len(x) > 1 else x for x in filtered.system[-3:])
            centres = ((matrix @ filtered.means()[first:, :, None])[..., 0] + offset)[None]
            cov = matrix @ filtered.covariances(last=steps) @ matrix.mT + root @ root.mT
        else:
            # A linearised forecast soon fails, so the true equations carry on from draws of the last state.
            starts = [
                smoothed.filtered.paths(rng.standard_normal((runs * len(own), 2, equations.states)))[:, 0]
                for smoothed, own in problem.smoothers({site: x[rows] for site, x in draws.items()})
            ]
            _, centres, root = conditional.run(np.concatenate(starts), first - 1, rng)
            centres, cov = centres[:, 1:], (root @ root.mT)[1:]
        gaps = (centres - centres.mean(axis=0)).swapaxes(0, 1)
        mixture.add(centres.mean(axis=0), cov + gaps.mT @ gaps / len(centres), len(rows))
        means.append(centres)
        sds.append(np.broadcast_to(np.sqrt(cov.diagonal(axis1=1, axis2=2).clip(0)), centres.shape))
    lower, upper = (_quantile(np.concatenate(means), np.concatenate(sds), share) for share in (tail, 1 - tail))
    sd = np.sqrt(mixture.cov.diagonal(axis1=1, axis2=2).clip(0))
    return {"mean": mixture.mean, "cov": mixture.cov, "sd": sd, "lower": lower, "upper": upper}


def _quantile(means: Floats, sds: Floats, share: float) -> Floats:
    """Of an even mixture along the first axis. It lies between the parts' own quantiles."""
    own = means + ndtri(share) * sds
    low, high = own.min(axis=0), own.max(axis=0)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_low = ndtr((middle - means) / (sds + 1e-150)).mean(axis=0) < share
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return (low + high) / 2
