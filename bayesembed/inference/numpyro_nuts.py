"""NumPyro's own NUTS on a program, in short compiled stretches so that it can report progress and be stopped."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc

from bayesembed.inference.engine import Arrays, Batch, Generator, Target
from bayesembed.inference.traced import Call, TracedDensity, precompile

_STRETCH = 50

Settings = tuple[int, float, int]


def _kernel(call: Call, position: Any, key: Any, settings: Settings) -> tuple[Any, Any]:
    warmup, target_accept, max_depth = settings
    initialise, step = hmc(call.potential)
    # NumPyro's `step` works only after `initialise` has run in the same trace.
    return initialise(position, warmup, target_accept_prob=target_accept, max_tree_depth=max_depth, rng_key=key), step


@partial(jax.jit, static_argnames="settings")
def _begin(call: Call, position: Any, key: Any, settings: Settings) -> list[Any]:
    return jax.tree.leaves(_kernel(call, position, key, settings)[0])


@partial(jax.jit, static_argnames="settings")
def _advance(call: Call, leaves: list[Any], first: Any, count: Any, settings: Settings) -> tuple[list[Any], Any]:
    blank, step = _kernel(call, jnp.zeros(call.size), jnp.zeros(2, jnp.uint32), settings)

    def record(state: Any) -> Any:
        stats = {"acceptance_rate": state.accept_prob, "n_steps": state.num_steps, "diverging": state.diverging}
        return call.constrain(state.z), stats

    def body(number: Any, carried: Any) -> Any:
        state = step(carried[0])
        return state, jax.tree.map(lambda rows, row: rows.at[number].set(row), carried[1], record(state))

    state = jax.tree.unflatten(jax.tree.structure(blank), leaves)
    state = state._replace(i=first.astype(state.i.dtype))
    records = jax.tree.map(lambda row: jnp.broadcast_to(row, (_STRETCH, *jnp.shape(row))), record(state))
    state, records = jax.lax.fori_loop(0, count, body, (state, records))
    return jax.tree.leaves(state), records


class NumPyroNUTS:
    def __init__(self, target: Target, warmup: int, target_accept: float, max_depth: int) -> None:
        self.density, self.warmup = TracedDensity(target), warmup
        if self.density.subsampled:
            raise ValueError("NUTS needs all the data, and a plate of this program has a `subsample_size`. Use SVI.")
        settings = warmup, target_accept, max_depth
        example = self.density.call, self.density.origin, np.zeros(2, np.uint32)
        self._begin = precompile(_begin, *example, settings=settings)
        leaves = self._begin(*example)
        self._advance = precompile(_advance, self.density.call, leaves, np.int64(0), np.int64(0), settings=settings)

    def start(self, rng: Generator) -> Arrays:
        leaves = self._begin(self.density.call, self.density.start(rng), rng.integers(2**32, size=2, dtype=np.uint32))
        return {f"leaf_{number}": leaf for number, leaf in enumerate(leaves)}

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        for _ in self._stretches(state, steps):
            pass

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        sites, stats = jax.tree.map(lambda *parts: np.concatenate(parts), *self._stretches(state, steps))
        return Batch({name: sites[name] for name in self.density.order if name in sites}, stats)

    def _stretches(self, state: Arrays, steps: range) -> Iterator[Any]:
        names = [f"leaf_{number}" for number in range(len(state))]
        for first in steps[::_STRETCH]:
            count = min(_STRETCH, steps.stop - first)
            leaves, records = self._advance(
                self.density.call, [state[name] for name in names], np.int64(first), np.int64(count)
            )
            state.update(zip(names, leaves, strict=True))
            yield jax.tree.map(lambda rows, count=count: rows[:count], records)
