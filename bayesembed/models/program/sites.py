"""Running a program on all its data, and reading the sites of the trace."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import ExpandedDistribution, Independent, MaskedDistribution, Unit
from numpyro.primitives import Messenger

from bayesembed.inference.traced import Call, is_latent

Site = dict[str, Any]


class CannotSimulate(ValueError):
    """The program does not say how its data come about."""


class WholePlates(Messenger):
    """Turns subsampling off."""

    def process_message(self, site: Site) -> None:
        if site["type"] == "plate":
            size, batch = site["args"]
            site["args"], site["value"], site["batch"] = (size, None), jnp.arange(size), batch or size


def run_whole(call: Call, latent: dict[str, Any] | Callable[[Site], Any], seed: Any = 0) -> dict[str, Site]:
    """The trace, with `latent` values or a function that gives them. Unknowns without one come from their priors."""
    given = {"substitute_fn": latent} if callable(latent) else {"data": latent}
    return handlers.trace(WholePlates(handlers.substitute(call.model(seed), **given))).get_trace()


def run_as_fitted(call: Call, latent: dict[str, Any]) -> dict[str, Site]:
    """The trace, with the subsamples on which an engine records deterministic sites."""
    return handlers.trace(handlers.substitute(call.model(), data=latent)).get_trace()


def is_factor(site: Site) -> bool:
    return site["type"] == "sample" and isinstance(_layers(site["fn"])[-1], Unit)


def is_observation(site: Site) -> bool:
    return site["type"] == "sample" and site["is_observed"] and not is_factor(site)


def is_recorded(site: Site) -> bool:
    """Whether a fit holds its draws."""
    return is_latent(site) or site["type"] == "deterministic"


def full_shape(site: Site) -> tuple[int, ...]:
    return np.broadcast_shapes(np.shape(site["value"]), site["fn"].shape())


def batch_shape(site: Site) -> tuple[int, ...]:
    shape = full_shape(site)
    return shape[: len(shape) - site["fn"].event_dim]


def masks_of(site: Site) -> list[Any]:
    """Each mask on the site, in a shape that broadcasts against its value."""
    masked = (layer for layer in _layers(site["fn"]) if isinstance(layer, MaskedDistribution))
    return [jnp.reshape(layer._mask, jnp.shape(layer._mask) + (1,) * layer.event_dim) for layer in masked]


def counted_entries(site: Site) -> Any:
    """Which entries of the value no mask hides."""
    return jnp.all(jnp.stack([jnp.broadcast_to(mask, full_shape(site)) for mask in [True, *masks_of(site)]]), axis=0)


def log_terms(site: Site) -> Any:
    """What each of the site's batch entries adds to the log density."""
    terms = site["fn"].log_prob(site["value"])
    return terms if site["scale"] is None else site["scale"] * terms


def draw_again(site: Site, key: Any) -> Any:
    try:
        return site["fn"].expand(batch_shape(site)).sample(key)
    except NotImplementedError:
        raise CannotSimulate(
            f"Site {site['name']!r} cannot be simulated, as its distribution has no `sample`."
        ) from None


def _layers(distribution: Any) -> list[Any]:
    """A distribution and those that it wraps to mask, repeat or join their entries."""
    is_wrapper = isinstance(distribution, MaskedDistribution | ExpandedDistribution | Independent)
    return [distribution, *(_layers(distribution.base_dist) if is_wrapper else [])]
