"""How a tie's weight depends on its pair.

A model of a network has two parts. One says which pairs are tied. A tie's weight then follows a family's distribution,
around a location that the model gives. A weighted network with no untied pair has only the second part.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from bayesembed.data.errors import DataError
from bayesembed.data.network import Network
from bayesembed.deferred import dist, jnp, stats
from bayesembed.numerics.arrays import Floats

_ALLOWS: dict[str, Callable[[Floats], NDArray[np.bool_]]] = {
    "binary": lambda weights: weights == 1,
    "count": lambda weights: (weights > 0) & (weights % 1 == 0),
    "positive": lambda weights: weights > 0,
    "real": np.isfinite,
}
FAMILIES = (*_ALLOWS, "ordinal")
_FAR, _SUMMED, _MOST_LEVELS = 100.0, 8, 12
_MOST_NAMED_LEVELS = 25
_ROUNDED_ZEROS = 0.05  # among signed weights, a smaller share of zeros are values that happened to round to zero


@dataclass(frozen=True)
class Binary:
    """Ties that all have one weight."""

    weight: float = 1.0
    name = "binary"
    has_zeros = True

    def mean(self, location: Floats, noise: Floats) -> Floats:
        return np.full_like(location, self.weight)

    def sample(self, location: Floats, noise: Any, rng: np.random.Generator) -> Floats:
        return self.mean(location, noise)

    def log_density(self, weights: Floats, location: Floats, noise: Floats) -> Floats:
        return np.where(weights == self.weight, 0.0, -np.inf)


@dataclass(frozen=True)
class Count:
    """The least possible weight plus a negative binomial count, whose rate has `noise` as its relative spread."""

    has_zeros: bool
    centre: float
    name = "count"

    @property
    def least(self) -> int:
        return int(self.has_zeros)

    def response(self, weights: Floats) -> Floats:
        return weights - self.least

    def distribution(self, location: Any, noise: Any) -> "dist.Distribution":
        concentration = noise**-2
        return dist.NegativeBinomialLogits(concentration, self.centre + location + 2 * jnp.log(noise))

    def mean(self, location: Floats, noise: Floats) -> Floats:
        return self.least + np.exp(self.centre + location)

    def sample(self, location: Floats, noise: Any, rng: np.random.Generator) -> Floats:
        rate = np.exp(self.centre + location) * rng.gamma(noise**-2, noise**2, len(location))
        return self.least + rng.poisson(np.minimum(rate, 1e18)).astype(float)

    def log_density(self, weights: Floats, location: Floats, noise: Floats) -> Floats:
        return stats.nbinom.logpmf(
            self.response(weights), noise**-2, 1 / (1 + np.exp(self.centre + location) * noise**2)
        )


@dataclass(frozen=True)
class Real:
    """Normal weights. Location and noise are in standard deviations of the observed weights, from their mean."""

    has_zeros: bool
    centre: float
    spread: float
    name = "real"

    def response(self, weights: Floats) -> Floats:
        return (weights - self.centre) / self.spread

    def bounds(self, weights: Floats) -> Floats:
        """The lowest and the highest response that each weight stands for."""
        return np.column_stack([self.response(weights)] * 2)

    def distribution(self, location: Any, noise: Any) -> "dist.Distribution":
        return dist.Normal(location, noise)

    def mean(self, location: Floats, noise: Floats) -> Floats:
        return self.centre + self.spread * location

    def sample(self, location: Floats, noise: Any, rng: np.random.Generator) -> Floats:
        return self.centre + self.spread * rng.normal(location, noise)

    def log_density(self, weights: Floats, location: Floats, noise: Floats) -> Floats:
        return stats.norm.logpdf(weights, self.centre + self.spread * location, self.spread * noise)


@dataclass(frozen=True)
class Positive(Real):
    """Log-normal weights."""

    name = "positive"

    def response(self, weights: Floats) -> Floats:
        return super().response(np.log(weights))

    def mean(self, location: Floats, noise: Floats) -> Floats:
        return np.exp(super().mean(location, noise) + (self.spread * noise) ** 2 / 2)

    def sample(self, location: Floats, noise: Any, rng: np.random.Generator) -> Floats:
        return np.exp(super().sample(location, noise, rng))

    def log_density(self, weights: Floats, location: Floats, noise: Floats) -> Floats:
        return stats.lognorm.logpdf(weights, self.spread * noise, scale=np.exp(self.centre + self.spread * location))


@dataclass(frozen=True)
class Rounded(Positive):
    """Counts, as log-normal weights rounded to the nearest whole number of at least 1."""

    name = "count"

    def bounds(self, weights: Floats) -> Floats:
        edges = self.response(np.maximum(weights, 1)[:, None] + [-0.5, 0.5])
        edges[weights == 1, 0] = -_FAR
        return edges

    def mean(self, location: Floats, noise: Floats) -> Floats:
        """The sum of the chances of exceeding each count. Beyond the first few, an integral stands for it."""

        def above(weight: float, tilt: Floats | float = 0) -> Floats:
            return special.ndtr((location - self.response(np.array(weight))) / noise + tilt)

        rest = super().mean(location, noise) * above(_SUMMED, self.spread * noise) - _SUMMED * above(_SUMMED)
        return 1 + sum(above(count + 0.5) for count in range(1, _SUMMED)) + rest

    def sample(self, location: Floats, noise: Any, rng: np.random.Generator) -> Floats:
        return super().sample(location, noise, rng).round().clip(1)

    def log_density(self, weights: Floats, location: Floats, noise: Floats) -> Floats:
        return np.where(_ALLOWS["count"](weights), _log_mass(self.bounds(weights), location, noise), -np.inf)


@dataclass(frozen=True)
class Ordinal(Real):
    """A few levels, such as signs or ratings, as normal weights rounded to the nearest of them."""

    levels: tuple[float, ...]
    name = "ordinal"

    @property
    def _cuts(self) -> Floats:
        return np.r_[-_FAR, self.response(np.convolve(self.levels, [0.5, 0.5], "valid")), _FAR]

    def bounds(self, weights: Floats) -> Floats:
        level = np.searchsorted(self._cuts[1:-1], self.response(weights))
        return np.column_stack([self._cuts[level], self._cuts[level + 1]])

    def mean(self, location: Floats, noise: Floats) -> Floats:
        steps = zip(np.diff(self.levels), self._cuts[1:-1], strict=True)
        return sum((step * special.ndtr((location - cut) / noise) for step, cut in steps), np.array(self.levels[0]))

    def sample(self, location: Floats, noise: Any, rng: np.random.Generator) -> Floats:
        return np.take(self.levels, np.searchsorted(self._cuts[1:-1], rng.normal(location, noise)))

    def log_density(self, weights: Floats, location: Floats, noise: Floats) -> Floats:
        return np.where(np.isin(weights, self.levels), _log_mass(self.bounds(weights), location, noise), -np.inf)


@dataclass(frozen=True)
class Graded:
    """Ordered levels, whose spacing is learned: the location plus logistic noise falls between two cuts.

    The first cut is at zero. In place of the noise, the methods take the gaps between the cuts along a last axis.
    """

    has_zeros: bool
    levels: tuple[float, ...]
    name = "ordinal"

    def response(self, weights: Floats) -> NDArray[np.int64]:
        return np.searchsorted(np.convolve(self.levels, [0.5, 0.5], "valid"), weights)

    def distribution(self, location: Any, gaps: Any) -> "dist.Distribution":
        return dist.OrderedLogistic(location, jnp.append(0, jnp.cumsum(gaps)))

    def mean(self, location: Floats, gaps: Floats) -> Floats:
        steps = zip(np.diff(self.levels), self._cuts(gaps)[:, 1:-1].T, strict=True)
        return sum((step * special.expit(location - cut[:, None]) for step, cut in steps), np.array(self.levels[0]))

    def sample(self, location: Floats, noise: Any, rng: np.random.Generator) -> Floats:
        return np.take(self.levels, np.searchsorted(self._cuts(noise)[0, 1:-1], rng.logistic(location)))

    def log_density(self, weights: Floats, location: Floats, gaps: Floats) -> Floats:
        lower, upper = (self._cuts(gaps)[:, self.response(weights) + side] for side in (0, 1))
        between = special.log_expit(location - lower) + special.log_expit(upper - location)
        return np.where(np.isin(weights, self.levels), between + np.log(-np.expm1(lower - upper)), -np.inf)

    def _cuts(self, gaps: Floats) -> Floats:
        """By draw, with the infinite ones at either end."""
        finite = np.pad(np.atleast_2d(gaps), ((0, 0), (1, 0))).cumsum(axis=1)
        return np.pad(finite, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))


def _log_mass(bounds: Floats, location: Floats, noise: Floats) -> Floats:
    """Of a normal distribution between bounds."""
    low, high = ((edge - location) / noise for edge in bounds.T)
    logs = special.log_ndtr(np.where(low > 0, [-high, -low], [low, high]))  # the left tail keeps its digits
    return logs[1] + np.log(1e-300 - np.expm1(logs[0] - logs[1]))


Family = Binary | Count | Real | Graded


def require_family(name: object) -> None:
    if name is not None and name not in FAMILIES:
        raise ValueError(f"`family` must be one of {', '.join(map(repr, FAMILIES))}, not {name!r}.")


def choose_family(network: Network, name: str | None, *, rounded: bool = False) -> Family:
    """The named family, or else the narrowest that allows every weight, scaled to the weights.

    A model that takes `rounded` normal weights gets those for counts, and for other weights that have few levels.
    """
    weights = network.weights
    if name is None and np.all(weights == weights[:1]):
        return Binary(*weights[:1].tolist())
    if name == "ordinal":
        return _ordered_levels(network, rounded)
    may_be_ordinal = rounded and name is None
    name = name or next(name for name, allows in _ALLOWS.items() if allows(weights).all())
    _require_allowed(network, name)
    if name == "binary":
        return Binary()
    has_zeros = network.n_ties < network.n_observed
    if name == "count" and rounded:
        logs = np.log(np.r_[weights, 1, 2])  # with a spread, even if all counts are equal
        return Rounded(has_zeros, float(logs.mean()), float(logs.std()))
    if name == "count":
        return Count(has_zeros, centre=float(np.log(((weights - has_zeros).sum() + 1) / (len(weights) + 1))))
    if name == "real" and network.n_ties > (1 - _ROUNDED_ZEROS) * network.n_observed:
        weights, has_zeros = np.pad(weights, (0, network.n_observed - network.n_ties)), False
    values = np.log(weights) if name == "positive" else weights
    if np.all(values == values[:1]):
        raise DataError(f"The {name} family needs weights that differ, and these do not. Leave `family` out.")
    if may_be_ordinal and len(levels := np.unique(weights)) <= min(_MOST_LEVELS, len(weights) / 3):
        return Ordinal(has_zeros, *_moments(weights), tuple(levels.tolist()))
    return (Positive if name == "positive" else Real)(has_zeros, *_moments(values))


def _ordered_levels(network: Network, rounded: bool) -> Family:
    levels, has_zeros = np.unique(network.weights), network.n_ties < network.n_observed
    if has_zeros and not rounded and (levels < 0).any():  # no tie lies between a bad one and a good one
        levels, has_zeros = np.union1d(levels, 0), False
    if not 2 <= len(levels) <= _MOST_NAMED_LEVELS:
        raise DataError(
            f"The ordinal family needs from 2 to {_MOST_NAMED_LEVELS} different weights, and these ties have "
            f"{len(levels):,}. Leave `family` out, or put the weights into a few classes."
        )
    found = tuple(levels.tolist())
    return Ordinal(has_zeros, *_moments(network.weights), found) if rounded else Graded(has_zeros, found)


def _moments(values: Floats) -> tuple[float, float]:
    unit = 2.0 ** np.frexp(np.abs(values).max())[1]  # squares of very small or large weights would leave the floats
    return float(values.mean()), float((values / unit).std() * unit)


def _require_allowed(network: Network, name: str) -> None:
    refused = ~_ALLOWS[name](network.weights)
    if refused.any():
        tie = refused.argmax()
        remedy = (
            "Read the network with `weight=None` to count every tie as 1, or leave" if name == "binary" else "Leave"
        )
        raise DataError(
            f"{_name_tie(network, network.pairs[tie], network.weights[tie])}, which the {name} family does not "
            f"allow. {remedy} `family` out to let the weights choose."
        )


def require_possible(family: Family, network: Network, pairs: NDArray[np.int64], weights: Floats) -> None:
    """Refuse new data to which a fitted family gives no density."""
    shape = np.ones(len(family.levels) - 2 if isinstance(family, Graded) else 1)
    density = np.ravel(family.log_density(weights, np.zeros(1), shape))
    if (refused := np.isneginf(density) & ~((weights == 0) & family.has_zeros)).any():
        tie = refused.argmax()
        remedy = " Read the data with `be.Network(data, weight=None)`." if family == Binary() else ""
        raise DataError(
            f"{_name_tie(network, pairs[tie], weights[tie])}, which a fit to {family.name} ties cannot produce.{remedy}"
        )


def _name_tie(network: Network, pair: NDArray[np.int64], weight: float) -> str:
    source, target = network.nodes[pair]
    return f"The tie from {source!r} to {target!r} weighs {weight:g}"
