"""What a model's settings mean: the objective that it trains by, and the networks that it needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax

from bayesembed.models.dynamics.e2c import programs
from bayesembed.models.dynamics.e2c.lens import Lens
from bayesembed.models.dynamics.e2c.networks import Decoder, Encoder, Networks, Scale, Spread, Transition

if TYPE_CHECKING:
    from bayesembed.models.dynamics.e2c.model import E2C


class Objective(NamedTuple):
    model: Callable[..., None]
    guide: Callable[..., None]
    trains: tuple[str, ...]  # the networks beside the encoder
    weight: float = math.nan  # the default of `consistency`, if it has such a term


OBJECTIVES = {
    "contrastive": Objective(programs.contrastive_model, programs.contrastive_guide, ("transition", "scale")),
    "published": Objective(programs.published_model, programs.published_guide, ("decoder", "transition"), 0.25),
    "vae": Objective(programs.vae_model, programs.vae_guide, ("decoder",), 0.0),
    "autoencoder": Objective(programs.autoencoder_model, programs.no_guide, ("decoder",)),
}


@dataclass(frozen=True)
class Blueprint:
    """Makes a model's networks for images like the lens's, and for so many actions."""

    model: "E2C"
    lens: Lens
    actions: int

    def networks(self, *names: str) -> Callable[[Any], Networks]:
        """From a JAX key to new networks of these kinds."""
        model, shape, convolutional = self.model, self.lens.mean.shape, self.model.network == "convolutional"
        fenced = model.objective != "published"
        makers = {
            "encoder": lambda key: Encoder(shape if convolutional else (len(self.lens.components),), model.dim, key),
            "decoder": lambda key: Decoder(shape, model.dim, convolutional, model.objective == "contrastive", key),
            "transition": lambda key: Transition.of(model.transition, model.dim, self.actions, fenced, key),
            "spread": lambda key: Spread(model.dim, self.actions, key),
            "scale": lambda key: Scale(jax.numpy.zeros(model.dim)),
        }

        def make(key: Any) -> Networks:
            keys = dict(zip(makers, jax.random.split(key, len(makers)), strict=True))
            return Networks(**{name: makers[name](keys[name]) for name in names})

        return make
