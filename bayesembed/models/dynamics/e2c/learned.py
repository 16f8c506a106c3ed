"""All that training leaves: the way from images to codes and back, and the dynamics between."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from bayesembed.data.images import Images, as_unit
from bayesembed.inference import placement
from bayesembed.inference.engine import Generator
from bayesembed.models.dynamics.e2c.dynamics import Dynamics, LastLayer, Noise, draw_kicks, simulate
from bayesembed.models.dynamics.e2c.episodes import Runs
from bayesembed.models.dynamics.e2c.lens import Lens
from bayesembed.models.dynamics.e2c.networks import Decoder, Encoder
from bayesembed.models.dynamics.e2c.programs import TAILS, follow, log_odds
from bayesembed.numerics.arrays import Floats, Singles, blocks

_BLOCK = 256


class Camera(eqx.Module):
    """From images on the scale 0-1 to their codes."""

    lens: Lens
    encoder: Encoder

    def __call__(self, images: Singles) -> Singles:
        seen = images - self.lens.mean if self.encoder.convolutions else self.lens(images)
        return in_blocks(_encode, self.encoder, seen)

    def of_bytes(self, images: Images) -> Singles:
        return np.concatenate([self(as_unit(images[part])) for part in blocks(len(images), _BLOCK)])


class Learned(eqx.Module):
    camera: Camera
    decoder: Decoder
    dynamics: Dynamics
    last_layer: LastLayer
    noise: Noise

    def log_odds(self, codes: Singles) -> Singles:
        return in_blocks(_decode, (self.decoder, self.camera.lens.mean), codes)

    def step(self, codes: Singles, runs: Runs) -> tuple[Floats, Floats, Floats]:
        """For each transition, the last layer's waves, the error of the likeliest next code, and the error's scale."""
        moves = np.column_stack([codes[runs.first], runs.action])
        centre, scale, waves = np.split(
            in_blocks(_step, self, moves).astype(float), np.arange(1, 3) * codes.shape[1], 1
        )
        return waves, codes[runs.first + 1] - centre, scale

    def evidence(self, codes: Singles, runs: Runs) -> dict[str, Floats]:
        """The arguments of `last_layer_program`. Once seen, an error has the variance that Student's t gives."""
        waves, errors, scale = self.step(codes, runs)
        return {"waves": waves, "sd": np.sqrt((TAILS * scale**2 + errors**2) / (TAILS + 1)) / self.last_layer.amplitude}

    def paths(self, layers: Singles, starts: Singles, actions: Singles, rng: Generator) -> Singles:
        """The states that `actions` lead to from `starts`, by run, draw, step and axis."""
        kicks = draw_kicks((*starts.shape[:2], actions.shape[1], starts.shape[2]), rng)
        return np.asarray(simulate(self.dynamics, self.last_layer, self.noise, layers, starts, actions, kicks))

    def likeliest_path(self, code: Floats, actions: Singles) -> Singles:
        """With the start."""
        return np.vstack([code, follow(self.dynamics, code[None].astype(np.float32), actions[None])[0]])

    def blurred(self, codes: NDArray[Any], rng: Generator) -> Singles:
        """With the error of reading an image: from a state to its code, or from a code to its state."""
        return (codes + self.noise.reading * rng.standard_normal(codes.shape, np.float32)).astype(np.float32)

    def predicted_codes(self, layers: Singles, codes: Singles, actions: Singles, rng: Generator) -> Singles:
        """Draws of the codes of later images, given those of clean first images."""
        starts = self.blurred(codes[:, None].repeat(len(layers), axis=1), rng)
        return self.blurred(self.paths(layers, starts, actions, rng), rng)


@placement.on()
def in_blocks(function: Any, networks: Any, rows: NDArray[Any]) -> Singles:
    """Blocks are of one row or of a fixed size, so that any number of rows compiles at most twice."""
    size, results = 1 if len(rows) == 1 else _BLOCK, []
    for part in blocks(len(rows), size):
        filled = np.zeros((size, *rows.shape[1:]), np.float32)
        filled[: part.stop - part.start] = rows[part]
        results.append(np.asarray(function(networks, filled))[: part.stop - part.start])
    return np.concatenate(results)


@eqx.filter_jit
def _encode(encoder: Encoder, seen: jax.Array) -> jax.Array:
    return jax.vmap(encoder)(seen)[0]


@eqx.filter_jit
def _decode(decoding: tuple[Decoder, jax.Array], codes: jax.Array) -> jax.Array:
    return log_odds(*decoding, codes)


@eqx.filter_jit
@eqx.filter_vmap(in_axes=(None, 0))
def _step(learned: Learned, move: jax.Array) -> jax.Array:
    code, action = jnp.split(move, [len(learned.noise.reading)])
    scaled = learned.dynamics.limits.scaled(action)
    return jnp.concatenate(
        [learned.dynamics(code, action), learned.noise.spread(code, scaled), learned.last_layer.waves(code, scaled)]
    )
