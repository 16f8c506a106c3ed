"""The model's positive scalars: how they shape the walks, and how they are learned."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesembed.inference.priors import Prior, log_density_of_log
from bayesembed.models.dynamics.dcode.program import FEATURE_SCALE
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.walks import STILL, Spread, Walk

Logs = Mapping[str, float]

_GRID = np.linspace(-25, 25, 10_001)
_NUDGE, _LONGEST_STEP, _LEAST_CURVATURE = 0.05, 0.5, 0.25


class Likelihood(NamedTuple):
    """The log likelihood of a scalar's log, as a sum of terms that each have a posterior at a few nodes."""

    terms: Callable[[float], Floats]  # by node and term
    weights: Floats  # of the nodes

    def expected(self, log: float) -> float:
        return (self.weights @ self.terms(log)).sum()

    def missing_information(self, log: float) -> float:
        """By how much its curvature overstates what is known (Louis, 1982)."""
        slopes = (self.terms(log + _NUDGE) - self.terms(log - _NUDGE)) / (2 * _NUDGE)
        return (self.weights @ (slopes - self.weights @ slopes) ** 2).sum()


class Scales:
    def __init__(self, priors: Mapping[str, Prior], dim: int) -> None:
        self.tables = {site: log_density_of_log(prior, _GRID) for site, prior in priors.items()}
        # For each kind of walker, and for its scale, drift and wobble: the site or the constant of each coordinate
        moving = "feature_drift" if "feature_drift" in priors else STILL
        self.layout: dict[str, list[list[str | float]]] = {
            "entity": [[site] * dim for site in ("position_scale", "drift", "wobble")],
            "feature": [
                [FEATURE_SCALE] * dim + ["popularity_scale"],
                [moving] * dim + ["popularity_drift"],
                [0.0] * dim + ["popularity_wobble"],
            ],
            "activity": [["activity_scale"], ["activity_drift"], [0.0]],
        }

    def likeliest(self) -> dict[str, float]:
        return {site: _GRID[table.argmax()] for site, table in self.tables.items()}

    def log_priors(self, logs: Floats) -> tuple[Floats, Floats]:
        """For a stack of the logs of all sites: their joint log prior, and its gradient."""
        spacing, tables = _GRID[1] - _GRID[0], list(self.tables.values())
        knots, parts = np.divmod((np.nan_to_num(logs).clip(_GRID[0], _GRID[-2]) - _GRID[0]) / spacing, 1)
        low, high = (np.column_stack(list(map(np.take, tables, knots.T.astype(int) + side))) for side in (0, 1))
        return (low + parts * (high - low)).sum(axis=1), (high - low) / spacing

    def sites_of(self, part: str) -> list[str]:
        return list(dict.fromkeys(site for row in self.layout[part] for site in row if isinstance(site, str)))

    def walk(self, part: str, logs: Logs) -> Walk:
        """The coordinates that a site governs share it, as a length."""
        return Walk(
            *(
                np.array([np.exp(logs[x]) / row.count(x) ** 0.5 if isinstance(x, str) else x for x in row])
                for row in self.layout[part]
            )
        )

    def evidence(self, part: str, spreads: list[Spread], logs: Logs) -> dict[str, tuple[float, float]]:
        """For each site, how many of its terms the data determine, and the squares of their standardised means."""
        found = {}
        for row, spread, sds in zip(self.layout[part], spreads, self.walk(part, logs), strict=True):
            for site in (x for x in row if isinstance(x, str)):
                own = np.array([x == site for x in row])
                count, square, variance = (x[own].sum() for x in spread)
                found[site] = max(count - variance / sds[own][0] ** 2, 0), square / sds[own][0] ** 2
        return found

    def improve_scale(self, site: str, log: float, determined: float, square: float) -> float:
        """MacKay's update, which is far quicker than expectation-maximisation where the data say little."""
        # Where the scale is too large, `determined` falls with it, and the last term keeps the step from overshooting.
        excess = max(determined - square, 0)
        return self.improve(
            site, log, lambda x: -determined * x - square * np.exp(2 * (log - x)) / 2 - excess * (x - log) ** 2
        )

    def improve(self, site: str, log: float, log_likelihood: Callable[[float], float]) -> float:
        """A step of Newton's method."""
        slope, curvature = self.slope_and_curvature(site, log, log_likelihood)
        return log + np.clip(slope / max(curvature, _LEAST_CURVATURE), -_LONGEST_STEP, _LONGEST_STEP)

    def slope_and_curvature(
        self, site: str, log: float, log_likelihood: Callable[[float], float]
    ) -> tuple[float, float]:
        prior = partial(np.interp, xp=_GRID, fp=self.tables[site])
        below, here, above = (prior(x) + log_likelihood(x) for x in (log - _NUDGE, log, log + _NUDGE))
        return (above - below) / (2 * _NUDGE), (2 * here - above - below) / _NUDGE**2

    def covariance(self, part: str, logs: Logs, spreads_at: Callable[[Logs], list[Spread]]) -> Floats:
        """Of the logs of a walk's sites, from the change in the slopes of their marginal likelihood."""
        sites = self.sites_of(part)

        def slopes(at: Logs) -> Floats:
            evidence = self.evidence(part, spreads_at(at), at)
            return np.array([evidence[site][1] - evidence[site][0] for site in sites])

        here = slopes(logs)
        information = np.array([here - slopes({**logs, site: logs[site] + _NUDGE}) for site in sites]) / _NUDGE
        values, vectors = np.linalg.eigh((information + information.T) / 2)
        prior = [self.of_prior(site, logs[site])[1] for site in sites]
        return np.linalg.inv(vectors * values.clip(0) @ vectors.T + np.diag(prior))

    def variance(self, site: str, log: float, likelihood: Likelihood) -> float:
        """Of the log of a scalar that no walk has."""
        curvature = self.slope_and_curvature(site, log, likelihood.expected)[1] - likelihood.missing_information(log)
        return 1 / max(curvature, self.of_prior(site, log)[1])

    def of_prior(self, site: str, log: float) -> tuple[float, float]:
        """Its slope and its curvature."""
        slope, curvature = self.slope_and_curvature(site, log, lambda x: 0)
        return slope, max(curvature, _LEAST_CURVATURE)


def log_rising(shapes: Floats, counts: Floats) -> Floats:
    return gammaln(shapes + counts) - gammaln(shapes)
