"""How a tie's weight depends on its pair's affinity.

Every family has two parts. A pair is tied with probability sigmoid(affinity); a tie's weight then follows a
distribution whose location is linear in the affinity. A weighted network with no untied pair has only the second part.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpy.typing import NDArray
from scipy import stats

from bayesembed.data.errors import DataError
from bayesembed.data.network import Network

Floats = NDArray[np.float64]

_ALLOWS: dict[str, Callable[[Floats], NDArray[np.bool_]]] = {
    "binary": lambda weights: weights == 1,
    "count": lambda weights: (weights > 0) & (weights % 1 == 0),
    "positive": lambda weights: weights > 0,
    "real": np.isfinite,
}
FAMILIES = tuple(_ALLOWS)
_ROUNDED_ZEROS = 0.05  # among signed weights, a smaller share of zeros are values that happened to round to zero


@dataclass(frozen=True)
class Binary:
    """Ties that all have one weight."""

    weight: float = 1.0
    name = "binary"
    has_zeros = True

    def mean(self, location: Floats, noise: Floats) -> Floats:
        return np.full_like(location, self.weight)

    def sample(self, location: Floats, noise: float, rng: np.random.Generator) -> Floats:
        return self.mean(location, location)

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

    def distribution(self, location: Any, noise: Any) -> dist.Distribution:
        concentration = noise**-2
        return dist.NegativeBinomialLogits(concentration, self.centre + location + 2 * jnp.log(noise))

    def mean(self, location: Floats, noise: Floats) -> Floats:
        return self.least + np.exp(self.centre + location)

    def sample(self, location: Floats, noise: float, rng: np.random.Generator) -> Floats:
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

    def distribution(self, location: Any, noise: Any) -> dist.Distribution:
        return dist.Normal(location, noise)

    def mean(self, location: Floats, noise: Floats) -> Floats:
        return self.centre + self.spread * location

    def sample(self, location: Floats, noise: float, rng: np.random.Generator) -> Floats:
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

    def sample(self, location: Floats, noise: float, rng: np.random.Generator) -> Floats:
        return np.exp(super().sample(location, noise, rng))

    def log_density(self, weights: Floats, location: Floats, noise: Floats) -> Floats:
        return stats.lognorm.logpdf(weights, self.spread * noise, scale=np.exp(self.centre + self.spread * location))


Family = Binary | Count | Real


def choose_family(network: Network, name: str | None) -> Family:
    """The named family, or else the narrowest that allows every weight, scaled to the weights."""
    weights = network.weights
    if name is None and np.all(weights == weights[:1]):
        return Binary(*weights[:1].tolist())
    name = name or next(name for name, allows in _ALLOWS.items() if allows(weights).all())
    _require_allowed(network, name)
    if name == "binary":
        return Binary()
    has_zeros = network.n_ties < network.n_observed
    if name == "count":
        return Count(has_zeros, centre=float(np.log(((weights - has_zeros).sum() + 1) / (len(weights) + 1))))
    if name == "real" and network.n_ties > (1 - _ROUNDED_ZEROS) * network.n_observed:
        weights, has_zeros = np.pad(weights, (0, network.n_observed - network.n_ties)), False
    values = np.log(weights) if name == "positive" else weights
    if np.all(values == values[:1]):
        raise DataError(f"The {name} family needs weights that differ, and these do not. Leave `family` out.")
    return (Positive if name == "positive" else Real)(has_zeros, float(values.mean()), float(values.std()))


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
    density = family.log_density(weights, np.zeros(1), np.ones(1))
    if (refused := np.isneginf(density) & ~((weights == 0) & family.has_zeros)).any():
        tie = refused.argmax()
        remedy = " Read the data with `be.Network(data, weight=None)`." if family == Binary() else ""
        raise DataError(
            f"{_name_tie(network, pairs[tie], weights[tie])}, which a fit to {family.name} ties cannot produce.{remedy}"
        )


def _name_tie(network: Network, pair: NDArray[np.int64], weight: float) -> str:
    source, target = network.nodes[pair]
    return f"The tie from {source!r} to {target!r} weighs {weight:g}"
