"""D-CODE as a NumPyro program."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.deferred import dist, jax, jnp, jspecial, numpyro
from bayesembed.inference.priors import Prior

# With this spread of the features, an entity's normalising sum cancels its distance from the origin.
FEATURE_SCALE = 0.5**0.5


class Observed(NamedTuple):
    cells: NDArray[np.int32]  # step, entity and feature
    counts: NDArray[np.float64]
    earlier: NDArray[np.float64]  # for each cell, what its pair counted at earlier steps, and what its entity did
    totals: NDArray[np.float64]  # by step and entity
    watched: NDArray[np.bool_]  # likewise: not before an entity first appears, nor at a step without any count


class Design(NamedTuple):
    shape: tuple[int, int, int]  # steps, entities and features
    dim: int
    priors: Mapping[str, Prior]
    typical_activity: float


class Habits(NamedTuple):
    """An entity's share for a feature is `kept` times the map's share, plus `recalled`."""

    kept: Any
    recalled: Any


def habits(weight: Any, of_pair: Any, of_entity: Any) -> Habits:
    """Given the weight of one earlier count. Habits never explain more than half, so that the map keeps its meaning."""
    return Habits(
        (1 + weight * of_entity) / (1 + 2 * weight * of_entity), weight * of_pair / (1 + 2 * weight * of_entity)
    )


def _typical_activity(design: Design) -> NDArray[np.float64]:
    """As an array. A plain number would be compiled in, and other data would compile anew."""
    return np.full(1, design.typical_activity)


def unknowns(design: Design) -> dict[str, Any]:
    """Scales and drifts of positions are lengths, which the axes share."""
    (steps, entities, features), dim = design.shape, design.dim
    drawn = {site: numpyro.sample(site, prior) for site, prior in design.priors.items()}

    def normal(site: str, *shape: int) -> Any:
        return numpyro.sample(f"{site}_standard", dist.Normal().expand(shape).to_event(len(shape)))

    def walk(site: str, scale: Any, drift: Any, *shape: int) -> Any:
        terms = normal(site, *shape)
        return jnp.concatenate([scale * terms[:1], drift * terms[1:]]).cumsum(axis=0)

    feature_steps, feature_drift = steps if "feature_drift" in drawn else 1, drawn.get("feature_drift", 0) / dim**0.5
    arrays = {
        "position": walk("position", drawn["position_scale"], drawn["drift"], steps, entities, dim) / dim**0.5,
        "excursion": drawn["wobble"] * normal("excursion", steps, entities, dim) / dim**0.5,
        "feature_position": walk("feature_position", FEATURE_SCALE, feature_drift, feature_steps, features, dim),
        "popularity": walk("popularity", drawn["popularity_scale"], drawn["popularity_drift"], steps, features),
        "activity": walk("activity", drawn["activity_scale"], drawn["activity_drift"], steps, entities)
        + _typical_activity(design),
    }
    drawn |= {site: numpyro.deterministic(site, value) for site, value in arrays.items()}
    return drawn | {"fad": drawn["popularity_wobble"] * normal("fad", steps, features)}


def program(design: Design, observed: Observed) -> None:
    drawn = unknowns(design)
    noise = drawn["activity_overdispersion"]
    totals = dist.GammaPoisson(jnp.exp(drawn["activity"]) / noise, 1 / noise).mask(observed.watched)
    numpyro.sample("totals", totals.to_event(2), obs=observed.totals)

    # This is popularity + |feature|^2 - |entity - feature|^2, but for a term that all features share.
    logits = 2 * (drawn["position"] + drawn["excursion"]) @ drawn["feature_position"].mT
    shares = jax.nn.softmax(logits + (drawn["popularity"] + drawn["fad"])[:, None])
    # The Dirichlet-multinomial, summed over the cells that are not zero
    step, entity, feature = observed.cells.T
    masses = jnp.maximum(observed.totals, 1) / drawn["overdispersion"]
    kept, recalled = habits(drawn.get("habit", 0) / np.exp(_typical_activity(design)), *observed.earlier)
    shapes = masses[step, entity] * (kept * shares[step, entity, feature] + recalled)
    cells = (
        jspecial.gammaln(shapes + observed.counts) - jspecial.gammaln(shapes) - jspecial.gammaln(observed.counts + 1)
    )
    rows = jspecial.gammaln(masses + observed.totals) - jspecial.gammaln(masses) - jspecial.gammaln(observed.totals + 1)
    numpyro.factor("counts", cells.sum() - rows.sum())
