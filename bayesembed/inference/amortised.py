"""SVI for a model and guide that hold neural networks: Adam climbs the evidence lower bound of minibatches."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh
from numpyro import handlers
from numpyro.infer.util import log_density

from bayesembed.inference import devices, placement
from bayesembed.inference.engine import Amortised, Arrays, Batch, Generator
from bayesembed.inference.traced import TRACING, fingerprint

_LEARNING_RATE = 3e-3
_RISE = 0.02  # the share of the steps over which the rate rises. Then it falls to zero along a cosine
_LONGEST_GRADIENT = 10
_WEIGHT_DECAY = 0.02
_CHUNK = 64  # steps in one compiled call

_adam = optax.chain(
    optax.zero_nans(),
    optax.clip_by_global_norm(_LONGEST_GRADIENT),
    optax.scale_by_adam(),
    optax.add_decayed_weights(_WEIGHT_DECAY),
)


class _Programs(NamedTuple):
    model: Callable[..., None]
    guide: Callable[..., None]
    rows: int
    batch: int
    frame: tuple[Any, tuple[Any, ...]]  # the tree of the networks and the data, and its leaves with None for an array
    mesh: Mesh | None = None  # the devices that share each minibatch


class Training:
    """The warm-up trains the networks, and a draw is their `weights`, as `with_weights` reads them."""

    def __init__(self, amortised: Amortised, steps: int, mesh: Mesh | None = None) -> None:
        self.amortised, self.warmup = amortised, steps
        with placement.on():
            leaves, tree = jax.tree.flatten((like := amortised.networks(jax.random.key(0)), amortised.data))
        # Inside a compiled loop XLA's convolutions take four times as long, and all else takes less.
        self.chunk = 1 if any(np.ndim(leaf) > 2 for leaf in jax.tree.leaves(like)) else _CHUNK
        arrays, others = eqx.partition(tuple(leaves), eqx.is_array)
        programs = _Programs(amortised.model, amortised.guide, amortised.rows, amortised.batch, (tree, others))
        self.is_double = jnp.result_type(float) == np.float64  # the chains' threads do not inherit this setting
        with TRACING, placement.on():  # compile before the chains' threads start
            state = self.start(np.random.default_rng(0))
            if mesh is not None:
                program = fingerprint(partial(_loss, programs), arrays, state["weights"], jax.random.key(0), 0.5)
                devices.agree("the data or the model", (amortised.data, program))
            self.moving = ["weights", *(name for name in state if name.startswith("adam_"))]
            example = [state[name] for name in self.moving], self._counts(state, range(0))
            trace = partial(_climb.trace, programs._replace(mesh=mesh), self.chunk)
            self.device = placement.device_for(lambda: trace(arrays, *example).jaxpr)
            with placement.on(self.device):
                self.arrays = placement.fetched(arrays) if mesh is None else devices.copied(arrays, mesh)
                self._climb = trace(self.arrays, *example).lower().compile(placement.compiler_options())

    @placement.on()
    def start(self, rng: Generator) -> Arrays:
        seed = rng.integers(2**31, dtype=np.int32)
        weights = weights_of(self.amortised.networks(jax.random.key(seed)))[0]
        moments = {f"adam_{place}": leaf for place, leaf in enumerate(jax.tree.leaves(_adam.init(weights)))}
        return jax.tree.map(np.array, {"seed": seed, "weights": weights, "elbo": np.zeros(self.warmup), **moments})

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        moving = [state[name] for name in self.moving]
        for first in steps[:: self.chunk]:
            part = range(first, min(first + self.chunk, steps.stop))
            with jax.enable_x64(self.is_double):
                moving, elbo = self._climb(self.arrays, moving, self._counts(state, part))
            state["elbo"][part] = np.asarray(elbo)[: len(part)]
        state.update(zip(self.moving, map(np.asarray, moving), strict=True))

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        made = state["elbo"][state["elbo"] != 0]
        late = np.full(len(steps), made[len(made) * 9 // 10 :].mean())
        return Batch({"weights": np.tile(state["weights"], (len(steps), 1))}, {"lp": late})

    def _counts(self, state: Arrays, steps: range) -> Any:
        return np.array([state["seed"], steps.start, steps.stop, self.warmup], np.int32)


def with_weights(like: Any, weights: Any) -> Any:
    """Networks of the same make as `like`, with these weights."""
    return eqx.combine(weights_of(like)[1](weights), like)


def weights_of(networks: Any) -> tuple[Array, Callable[[Any], Any]]:
    return ravel_pytree(eqx.filter(networks, eqx.is_inexact_array))


def _loss(programs: _Programs, arrays: Any, weights: Array, key: Array, done: Array) -> Array:
    """Minus the evidence lower bound, for each row of a random minibatch.

    NumPyro's `Trace_ELBO` adds its sites in the order of a set, so each process would compile a program of its own.
    """
    tree, others = programs.frame
    like, data = tree.unflatten(eqx.combine(arrays, others))
    rows_key, draws_key = jax.random.split(key)
    model_key, guide_key = jax.random.split(draws_key)
    rows = devices.split(jax.random.randint(rows_key, (programs.batch,), 0, programs.rows), programs.mesh)
    arguments = with_weights(like, devices.whole(weights, programs.mesh)), data, rows, done
    log_guide, drawn = log_density(handlers.seed(programs.guide, guide_key), arguments, {}, {})
    log_model, _ = log_density(handlers.replay(handlers.seed(programs.model, model_key), drawn), arguments, {}, {})
    return (log_guide - log_model) / programs.batch


@jax.jit(static_argnums=(0, 1))
def _climb(programs: _Programs, chunk: int, arrays: Any, moving: list[Any], counts: Any) -> tuple[list[Array], Array]:
    """Each step has a random key of its own, so it does not matter how the steps are split among calls."""
    (weights, *moments), (seed, first, stop, total) = moving, counts
    loss = partial(_loss, programs, arrays)

    def step(number: Array, carry: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        (weights, adam, elbo), done = carry, (number + 0.5) / total
        value, gradient = jax.value_and_grad(loss)(weights, jax.random.fold_in(jax.random.key(seed), number), done)
        direction, adam = _adam.update(gradient, adam, weights)
        rate = _LEARNING_RATE * jnp.minimum(done / _RISE, jnp.cos(jnp.pi / 2 * done) ** 2)
        return (weights - rate * direction).astype(weights.dtype), adam, elbo.at[number - first].set(-value)

    carry = weights, jax.tree.unflatten(jax.tree.structure(_adam.init(weights)), moments), jnp.zeros(chunk)
    weights, adam, elbo = step(first, carry) if chunk == 1 else jax.lax.fori_loop(first, stop, step, carry)
    return devices.whole(([weights, *jax.tree.leaves(adam)], elbo), programs.mesh)
