"""NumPyro's own NUTS on a program, in short compiled stretches so that it can report progress and be stopped.

If the program has discrete unknowns, NumPyro's Gibbs sweep over them goes before each trajectory.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer.gibbs import discrete_gibbs_sweep, select_discrete_proposal
from numpyro.infer.hmc import hmc

from bayesembed.inference.engine import Arrays, Batch, Generator, Target
from bayesembed.inference.traced import Call, TracedDensity

_STRETCH = 50
MOST_TRIALS = 10_000  # of other values for the discrete unknowns in a sweep, each of which runs the whole program

Settings = tuple[int, float, int]


def _kernel(call: Call, position: Any, key: Any, settings: Settings) -> tuple[Any, Any]:
    warmup, target_accept, max_depth = settings
    initialise, step = hmc(potential_fn_gen=lambda discrete: replace(call, discrete=discrete).potential)
    # NumPyro's `step` works only after `initialise` has run in the same trace.
    options = {"target_accept_prob": target_accept, "max_tree_depth": max_depth, "model_args": (call.discrete,)}
    return (initialise(position, warmup, rng_key=key, **options), call.discrete), step


def _sweep(call: Call, lowest: Arrays, state: Any, discrete: Arrays) -> tuple[Any, Arrays]:
    """Draw each discrete value given all else. `call` holds their highest values."""
    low, unravel = ravel_pytree(lowest)
    key, next_key = jax.random.split(state.rng_key)

    def given(offsets: Any) -> Call:
        return replace(call, discrete=unravel(low + offsets))

    offsets, _ = discrete_gibbs_sweep(
        key,
        ravel_pytree(discrete)[0] - low,
        state.potential_energy,
        lambda offsets: given(offsets).potential(state.z),
        ravel_pytree(call.discrete)[0] - low + 1,
        select_discrete_proposal(random_walk=False, modified=False),
    )
    potential, gradient = jax.value_and_grad(given(offsets).potential)(state.z)
    return state._replace(potential_energy=potential, z_grad=gradient, rng_key=next_key), given(offsets).discrete


@partial(jax.jit, static_argnames="settings")
def _begin(call: Call, position: Any, key: Any, settings: Settings) -> list[Any]:
    return jax.tree.leaves(_kernel(call, position, key, settings)[0])


@partial(jax.jit, static_argnames="settings")
def _advance(call: Call, lowest: Arrays, leaves: list[Any], first: Any, count: Any, settings: Settings) -> Any:
    blank, step = _kernel(call, jnp.zeros(call.size), jnp.zeros(2, jnp.uint32), settings)

    def record(state: Any, discrete: Arrays) -> Any:
        stats = {"acceptance_rate": state.accept_prob, "n_steps": state.num_steps, "diverging": state.diverging}
        return replace(call, discrete=discrete).constrain(state.z), stats if call.size else {}

    def body(number: Any, carried: Any) -> Any:
        (state, discrete), records = carried
        if discrete:
            state, discrete = _sweep(call, lowest, state, discrete)
        if call.size:
            state = step(state, model_args=(discrete,))
        return (state, discrete), jax.tree.map(
            lambda rows, row: rows.at[number].set(row), records, record(state, discrete)
        )

    state, discrete = jax.tree.unflatten(jax.tree.structure(blank), leaves)
    state = state._replace(i=first.astype(state.i.dtype))
    records = jax.tree.map(lambda row: jnp.broadcast_to(row, (_STRETCH, *jnp.shape(row))), record(state, discrete))
    chain, records = jax.lax.fori_loop(0, count, body, ((state, discrete), records))
    return jax.tree.leaves(chain), records


class NumPyroNUTS:
    def __init__(
        self, target: Target, warmup: int, target_accept: float, max_depth: int, discrete: bool = False
    ) -> None:
        self.density, self.warmup = TracedDensity(target, discrete), warmup
        self._program = call, lowest = self.density.call, self.density.lowest
        if self.density.subsampled:
            raise ValueError("NUTS needs all the data, and a plate of this program has a `subsample_size`. Use SVI.")
        if (trials := sum(int((call.discrete[name] - low).sum()) for name, low in lowest.items())) > MOST_TRIALS:
            raise ValueError(
                f"A sweep over the discrete sites would run the program {trials:,} times, and the limit is "
                f"{MOST_TRIALS:,}. Sum them out in the program, as `MixtureSameFamily` does."
            )
        settings = warmup, target_accept, max_depth
        example = self.density.origin, np.zeros(2, np.uint32)
        self._begin = self.density.compile(_begin, *example, settings=settings)
        leaves = self._begin(call, *example)
        self._advance = self.density.compile(_advance, lowest, leaves, np.int64(0), np.int64(0), settings=settings)

    def start(self, rng: Generator) -> Arrays:
        position, discrete = self.density.find_start(rng)
        call = replace(self.density.call, discrete=discrete)
        leaves = self._begin(call, position, rng.integers(2**32, size=2, dtype=np.uint32))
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
                *self._program, [state[name] for name in names], np.int64(first), np.int64(count)
            )
            state.update(zip(names, leaves, strict=True))
            yield jax.tree.map(lambda rows, count=count: rows[:count], records)
