"""E2C's objectives, as NumPyro models and guides over a minibatch of transitions.

Each takes `(networks, data, rows, done)`, as the SVI engine calls it. `done` runs from 0 to 1 during training.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array, vmap
from jax.lax import stop_gradient
from numpyro import handlers

from bayesembed.inference import placement
from bayesembed.models.dynamics.e2c.episodes import Runs
from bayesembed.models.dynamics.e2c.networks import Networks, Transition

TAILS = 4  # degrees of freedom of a step's error: a collision should not bend the map
# While the map is trained, errors have one scale and lighter tails, or it would tear where it is hard to predict.
_MAP_TAILS = 10
REACH = 8  # steps over which the transition is trained, once the encoder is fixed
_LEAP = 6  # and while the encoder is trained
_BLUR, _FIRST_BLUR = 0.02, 0.3  # of a code, whose own spread is about 1
_STANDARDISING, _STRAIGHTENING, _TRESPASSING = 10, 20, 10  # weights of the priors on the map, for each transition
_SYSTEM_NOISE = 1e-2  # keeps the published transition's law proper where I + v r' is singular


class Sample(NamedTuple):
    """What a stage of training is given. Actions are scaled."""

    runs: Runs
    seen: Any  # for each image, the encoder's input, or its code once the encoder is fixed
    images: Any = None  # as bytes
    mean: Any = None  # the mean image
    weight: Any = None  # of the term that ties consecutive codes

    def encoded(self, encoder: Any, images: Array) -> tuple[Array, Array]:
        return vmap(encoder)(self.images[images] / 255 - self.mean if self.seen is None else self.seen[images])

    def ends(self, rows: Array) -> Array:
        """The images before these transitions, and then those after."""
        return jnp.concatenate([self.runs.first[rows], self.runs.first[rows] + 1])


def log_odds(decoder: Any, mean: Array, codes: Array) -> Array:
    return vmap(decoder)(codes) + jax.scipy.special.logit(mean.clip(1e-3, 1 - 1e-3))


def pixel_log_density(logits: Any, images: Any) -> Array:
    """Bernoulli's, which is also the usual cross entropy of grey pixels."""
    return (images * logits - jax.nn.softplus(logits)).sum(axis=(-3, -2, -1))


@placement.on()
@eqx.filter_jit
def follow(transition: Callable[[Array, Array], Array], codes: Any, actions: Any) -> Array:
    """The codes after each action, by row, step and axis."""

    def step(codes: Array, actions: Array) -> tuple[Array, Array]:
        return (moved := vmap(transition)(codes, actions)), moved

    return jax.lax.scan(step, codes, actions.swapaxes(0, 1))[1].swapaxes(0, 1)


def contrastive_guide(networks: Networks, data: Sample, rows: Array, done: Array) -> None:
    """Codes are blurred, much at first, so that the map finds its shape before its detail."""
    first, leaps = data.runs.first[rows], _leaps(data, rows)
    code, later_code = jnp.split(data.encoded(networks.encoder, jnp.concatenate([first, first + leaps]))[0], 2)
    numpyro.sample("code", dist.Normal(code, _BLUR))
    numpyro.sample("later_code", dist.Normal(later_code, _BLUR + _FIRST_BLUR * jnp.maximum(1 - 2 * done, 0) ** 2))


def contrastive_model(networks: Networks, data: Sample, rows: Array, done: Array) -> None:
    """In place of its pixels, what is observed of a later image is which row of the minibatch led to it."""
    code, actions = _prior_code(networks, len(rows)), data.runs.windows(rows, _LEAP)[1]
    centre = follow(networks.transition, code, actions)[jnp.arange(len(rows)), _leaps(data, rows) - 1]
    scale = networks.scale()
    later_code = numpyro.sample("later_code", dist.StudentT(_MAP_TAILS, centre, scale))
    squares = sum(((later_code[:, None, axis] - centre[:, axis]) / size) ** 2 for axis, size in enumerate(scale))
    fits = -(_MAP_TAILS + len(scale)) / 2 * jnp.log1p(squares / _MAP_TAILS)
    numpyro.sample("source", dist.Categorical(logits=fits), obs=jnp.arange(len(rows)))
    _standardise(jnp.concatenate([code, later_code]), len(rows))
    _straighten(networks.transition, code, actions[:, 0])
    _clear_fence(networks.transition, code)


def published_guide(networks: Networks, data: Sample, rows: Array, done: Array) -> None:
    # Encoding both ends, as the model does, lets the compiler do the work once.
    mean, sd = data.encoded(networks.encoder, data.ends(rows))
    numpyro.sample("code", dist.Normal(mean[: len(rows)], sd[: len(rows)]))


def published_model(networks: Networks, data: Sample, rows: Array, done: Array) -> None:
    """Watter et al.'s loss. The next image is decoded from the prediction, whose law is tied to that image's code."""
    code, action = _prior_code(networks, len(rows)), data.runs.action[rows]
    predicted = vmap(networks.transition)(code, action)
    _observe_pixels(networks, data, jnp.concatenate([code, predicted]), data.ends(rows))
    (mean, next_mean), (sd, next_sd) = (jnp.split(x, 2) for x in data.encoded(networks.encoder, data.ends(rows)))
    matrix = vmap(networks.transition.matrix)(code, action)
    centre = predicted + (matrix * (mean - code)[:, None]).sum(axis=2)
    numpyro.factor("consistency", -data.weight * divergence(centre, matrix * sd[:, None], next_mean, next_sd))


def divergence(mean: Array, root: Array, other_mean: Array, other_sd: Array) -> Array:
    """From N(mean, root root' + system noise) to independent normals, for each row."""
    cov = root @ root.mT + _SYSTEM_NOISE**2 * jnp.eye(mean.shape[1])
    squares = (cov.diagonal(axis1=1, axis2=2) + (mean - other_mean) ** 2) / other_sd**2
    return ((squares - 1) / 2 + jnp.log(other_sd)).sum(axis=1) - jnp.linalg.slogdet(cov)[1] / 2


def vae_guide(networks: Networks, data: Sample, rows: Array, done: Array) -> None:
    numpyro.sample("code", dist.Normal(*data.encoded(networks.encoder, data.ends(rows))))


def vae_model(networks: Networks, data: Sample, rows: Array, done: Array) -> None:
    """Single images, with no dynamics. A positive weight makes it the VAE with slowness."""
    codes = _prior_code(networks, 2 * len(rows))
    _observe_pixels(networks, data, codes, data.ends(rows))
    numpyro.factor("slowness", -data.weight * jnp.abs(jnp.subtract(*jnp.split(codes, 2))))


def autoencoder_model(networks: Networks, data: Sample, rows: Array, done: Array) -> None:
    codes = data.encoded(networks.encoder, data.ends(rows))[0]
    _observe_pixels(networks, data, codes, data.ends(rows))
    _standardise(codes, len(rows))


def decoder_model(networks: Networks, data: Sample, rows: Array, done: Array) -> None:
    """With the encoder fixed: images from their codes."""
    _observe_pixels(networks, data, data.seen[data.runs.first[rows]], data.runs.first[rows])


def spread_model(networks: Networks, data: Sample, rows: Array, done: Array) -> None:
    """With the encoder fixed: the size of a step's error. It does not move the transition."""
    code, next_code = jnp.split(data.seen[data.ends(rows)], 2)
    action = data.runs.action[rows]
    centre = stop_gradient(vmap(networks.transition)(code, action))
    numpyro.sample("next_code", dist.StudentT(TAILS, centre, vmap(networks.spread)(code, action)), obs=next_code)


def rollout_model(networks: Networks, data: Sample, rows: Array, done: Array) -> None:
    """With the encoder fixed: several steps at once, from a blurred start, so that errors die away and do not grow."""
    spread_model(networks, data, rows, done)
    images, actions, lasts = data.runs.windows(rows, REACH)
    codes = data.seen[images]
    start = codes[:, 0] + _BLUR * jax.random.normal(numpyro.prng_key(), codes[:, 0].shape)
    path = follow(networks.transition, start, actions)
    errors, counted = jnp.abs(stop_gradient(path) - codes[:, 1:]), lasts[:, :, None]
    scale = (errors * counted).sum(axis=0) / (counted.sum(axis=0) + 1e-6) + 1e-4
    with handlers.scale(scale=1 / REACH), handlers.mask(mask=counted):
        numpyro.sample("path", dist.StudentT(TAILS, path, scale), obs=codes[:, 1:])
    if networks.transition.still:
        _clear_fence(networks.transition, codes[:, 0])


def no_guide(networks: Networks, data: Sample, rows: Array, done: Array) -> None:
    """For a model with no latent site."""


def _leaps(data: Sample, rows: Array) -> Array:
    """How many steps each row looks ahead. Only over several does a velocity matter as much as a position."""
    return jnp.minimum(data.runs.ahead[rows], 1 + jnp.arange(len(rows)) % _LEAP)


def _prior_code(networks: Networks, count: int) -> Array:
    return numpyro.sample("code", dist.Normal().expand((count, networks.encoder.dense.out_size // 2)))


def _observe_pixels(networks: Networks, data: Sample, codes: Array, images: Array) -> None:
    numpyro.factor("pixels", pixel_log_density(log_odds(networks.decoder, data.mean, codes), data.images[images] / 255))


def _standardise(codes: Array, count: int) -> None:
    """Keeps all the axes in use, with a mean near 0 and a covariance near I, to which any map can be moved."""
    mean, dim = codes.mean(axis=0), codes.shape[1]
    cov = (codes - mean).T @ (codes - mean) / len(codes) + 1e-6 * jnp.eye(dim)
    gap = (mean @ mean + cov.trace() - dim) / 2 - jnp.log(jnp.linalg.cholesky(cov).diagonal()).sum()
    numpyro.factor("standard", -_STANDARDISING * count * gap)


def _straighten(transition: Transition, code: Array, action: Array) -> None:
    """Of the many maps that predict well, favours one on which an action pushes the same way everywhere."""
    # Two actions at each code, rather than two codes for each action, let a local transition run its network once.
    actions = jnp.stack([action, jnp.roll(action, -1, axis=0)])
    here, there = vmap(vmap(transition.push), (None, 0))(code, actions)
    elsewhere = jnp.roll(there, 1, axis=0)
    numpyro.factor("straight", -_STRAIGHTENING * jnp.sqrt(((here - elsewhere) ** 2).sum(axis=1) + 1e-6))


def _clear_fence(transition: Transition, code: Array) -> None:
    """Real codes lie inside the fence."""
    if transition.fence is not None:
        numpyro.factor("inside", -_TRESPASSING * jnp.abs(vmap(transition.fence)(code)))
