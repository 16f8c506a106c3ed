"""The networks. Each takes one example, and `jax.vmap` makes it take many."""

import math
from itertools import pairwise
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

Shape = tuple[int, ...]

_WIDE, _NARROW = 128, 64
_FILTERS = 16
_SMALLEST_SIDE = 6  # convolutions halve an image until it is no larger than this
_POSTS = 48
_WAVES = 128
_FINEST_WAVE = 12  # in radians for each unit of the latent space
FIRST_STEP = 0.3  # the size of a move, and of its noise, before training


def _perceptron(inputs: int, outputs: int, width: int, key: Array, depth: int = 2) -> eqx.nn.MLP:
    return eqx.nn.MLP(inputs, outputs, width, depth, jax.nn.silu, key=key)


def _halvings(shape: Shape) -> tuple[int, Shape]:
    """How often an image is halved, and the shape of the features that are left."""
    count = max(math.ceil(math.log2(max(shape[1:]) / _SMALLEST_SIDE)), 1)
    return count, (_FILTERS, *(-(-side // 2**count) for side in shape[1:]))


class Encoder(eqx.Module):
    """From an image, or its components, to the mean and the standard deviation of its code."""

    convolutions: list[eqx.nn.Conv2d]
    dense: eqx.nn.MLP

    def __init__(self, shape: Shape, dim: int, key: Array) -> None:
        count, left = _halvings(shape) if len(shape) == 3 else (0, shape)
        key, *keys = jax.random.split(key, count + 1)
        sizes = zip(pairwise([shape[0]] + [_FILTERS] * count), keys, strict=True)
        layers = [eqx.nn.Conv2d(*size, 5 if size[0] < _FILTERS else 3, 2, "SAME", key=each) for size, each in sizes]
        self.convolutions = jax.tree.map(lambda weights: 2.5 * weights, layers)  # or faint images fade on the way
        self.dense = _perceptron(math.prod(left), 2 * dim, _WIDE, key)

    def __call__(self, seen: Array) -> tuple[Array, Array]:
        for convolution in self.convolutions:
            seen = jax.nn.silu(convolution(seen))
        mean, spread = jnp.split(self.dense(seen.ravel()), 2)
        return mean, jax.nn.softplus(spread - 2) + 1e-4


class Decoder(eqx.Module):
    """From a code to the log odds of each pixel, over the mean image's. Waves of the code let it draw sharply."""

    waves: eqx.nn.Linear | None
    dense: eqx.nn.MLP
    convolutions: list[eqx.nn.ConvTranspose2d]
    shape: Shape = eqx.field(static=True)

    def __init__(self, shape: Shape, dim: int, convolutional: bool, waves: bool, key: Array) -> None:
        count, first = _halvings(shape) if convolutional else (0, shape)
        wave_key, key, *keys = jax.random.split(key, count + 2)
        sizes = zip(pairwise([_FILTERS] * count + [shape[0]]), keys, strict=True)
        self.waves = eqx.nn.Linear(dim, _WAVES, key=wave_key) if waves else None
        self.dense = _perceptron(dim + _WAVES * waves, math.prod(first), _WIDE, key)
        self.convolutions = [eqx.nn.ConvTranspose2d(*size, 4, 2, 1, key=each) for size, each in sizes]
        self.shape = shape

    def __call__(self, code: Array) -> Array:
        if self.waves is not None:
            code = jnp.concatenate([code, jnp.sin(jnp.linspace(1, _FINEST_WAVE, _WAVES) * self.waves(code))])
        image = self.dense(code).reshape(_halvings(self.shape)[1] if self.convolutions else self.shape)
        for convolution in self.convolutions:
            image = convolution(jax.nn.silu(image))
        return image[:, : self.shape[1], : self.shape[2]]


class Fence(eqx.Module):
    """A layer that pushes a code back to where codes can be.

    A smooth network spreads a wall or an end stop over a wide strip, in which it then misjudges every move. The kinks
    of this layer can lie on the wall itself.
    """

    normals: Array
    places: Array
    pushes: Array

    @classmethod
    def of(cls, dim: int, key: Array, around: Any = None) -> Self:
        """Just inside the codes `around`, or where the edge of a standardised map is likely to be."""
        normals = jax.random.normal(key, (dim, _POSTS))
        normals /= jnp.linalg.norm(normals, axis=0)
        edge = jnp.full(_POSTS, 2.0) if around is None else (around @ normals).max(axis=0)
        return cls(normals, edge - 0.2, -0.1 * normals.T)

    def __call__(self, code: Array) -> Array:
        return jnp.maximum(code @ self.normals - self.places, 0) @ self.pushes


class Transition(eqx.Module):
    """From a code and a scaled action to the next code.

    "local" gives (I + v r') z + B u + o, where a network of z sets v, r, B and o. "global" gives A z + B u + o with
    constants. "nonlinear" gives z plus a network of z and u.
    """

    network: eqx.nn.MLP
    fence: Fence | None
    kind: str = eqx.field(static=True)
    still: bool = eqx.field(static=True, default=False)  # whether nothing moves without an action

    @classmethod
    def of(cls, kind: str, dim: int, actions: int, fenced: bool, key: Array) -> Self:
        key, fence_key = jax.random.split(key)
        sizes = (dim, dim * (3 + actions)) if kind == "local" else (dim + actions, dim)
        network = _perceptron(*sizes, _NARROW, key, depth=0 if kind == "global" else 2)
        return cls(network, Fence.of(dim, fence_key) if fenced and kind != "global" else None, kind)

    def __call__(self, code: Array, action: Array) -> Array:
        moved = code + (self.push(code, action) if self.still else self._move(code, action))
        return moved if self.fence is None else moved + self.fence(moved)

    def push(self, code: Array, action: Array) -> Array:
        """The part of a move that is due to the action."""
        if self.kind == "local":
            return FIRST_STEP * (action[:, None] * self.network(code).reshape(-1, len(code))[3:]).sum(axis=0)
        return self._move(code, action) - self._move(code, jnp.zeros_like(action))

    def matrix(self, code: Array, action: Array) -> Array:
        """A, with which the published objective moves a code's covariance. For "local" it is not the Jacobian."""
        if self.kind != "local":
            return jax.jacfwd(self)(code, action)
        v, r = self.network(code).reshape(-1, len(code))[:2]
        return jnp.eye(len(code)) + FIRST_STEP * jnp.outer(v, r)

    def _move(self, code: Array, action: Array) -> Array:
        if self.kind != "local":
            return FIRST_STEP * self.network(jnp.concatenate([code, action]))
        parts = self.network(code).reshape(-1, len(code))
        (v, r, offset), pushes = parts[:3], parts[3:]
        return FIRST_STEP * (v * (r * code).sum() + (action[:, None] * pushes).sum(axis=0) + offset)


class Scale(eqx.Module):
    """A size of errors on each axis."""

    weights: Array

    def __call__(self) -> Array:
        return FIRST_STEP * jnp.exp(10 * self.weights)  # the factor lets Adam's small steps move it far


class Spread(eqx.Module):
    """From a code and an action to the scale of the next code's error, within a factor of 12 of the usual one."""

    network: eqx.nn.MLP
    usual: Scale

    def __init__(self, dim: int, actions: int, key: Array) -> None:
        self.network, self.usual = _perceptron(dim + actions, dim, _NARROW // 2, key), Scale(jnp.zeros(dim))

    def __call__(self, code: Array, action: Array) -> Array:
        return self.usual() * jnp.exp(2.5 * jnp.tanh(self.network(jnp.concatenate([code, action])) / 2.5))


class Networks(eqx.Module):
    """Those that one stage of training needs."""

    encoder: Any = None
    decoder: Any = None
    transition: Any = None
    spread: Any = None
    scale: Any = None
