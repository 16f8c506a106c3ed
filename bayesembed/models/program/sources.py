"""Where in a program's arguments each observed site finds its values.

An argument is filled with marks that all differ, and the program is run to see where they turn up. This follows any
indexing, slicing and reshaping.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from numpyro.infer import init_to_feasible

from bayesembed.data.wording import listed
from bayesembed.inference.traced import Call, precompile
from bayesembed.models.program import sites
from bayesembed.models.program.adapted import Adapted
from bayesembed.models.program.arguments import Arguments

_FIRST_MARK, _MARK_STEP = 17, 3
Undo = Callable[[Any], Any]
# From an observed value back to the argument, for `obs=y`, `y - 1`, `log(y)` and `log1p(y)`.
_UNDOINGS: tuple[Undo, ...] = (lambda x: x, lambda x: x + 1, np.exp, np.expm1)


class Source(NamedTuple):
    leaf: int  # of the flattened arguments
    counted: NDArray[np.bool_]  # the site's entries that no mask hides
    places: NDArray[np.intp]  # of those entries, in the flattened leaf
    undo: Undo

    @property
    def keeps_whole_numbers(self) -> bool:
        return self.undo in _UNDOINGS[:2]


@jax.jit
def _observed(call: Call) -> dict[str, Any]:
    trace = sites.run_whole(call, init_to_feasible)
    return {
        name: (jnp.broadcast_to(site["value"], sites.full_shape(site)), sites.counted_entries(site))
        for name, site in trace.items()
        if sites.is_observation(site)
    }


def observations(call: Call) -> dict[str, tuple[NDArray[Any], NDArray[np.bool_]]]:
    """Each observed site's values, and which of them count."""
    return precompile(_observed, call)(call)


def with_leaves(call: Call, leaves: dict[int, NDArray[Any]]) -> Call:
    """The call with other values for some leaves of its arguments. Those that were constants become arrays."""
    tree, constants = call.constants
    arrays = [leaves.get(number, array) for number, array in enumerate(call.arrays)]
    constants = tuple(None if number in leaves else constant for number, constant in enumerate(constants))
    return replace(call, arrays=arrays, constants=(tree, constants))


def find_sources(call: Call, arguments: Arguments) -> dict[str, Source]:
    if not (names := arguments.outline.named("observed")):
        raise sites.CannotSimulate(
            "The program has no data to simulate: no site has an `obs`. Pass its observations, or placeholders of "
            "their shape."
        )
    seen, sources = observations(call), {}
    for number, leaf in _likeliest_first(arguments):
        marks = _FIRST_MARK + _MARK_STEP * np.arange(leaf.size, dtype=float).reshape(leaf.shape)
        try:
            marked = observations(with_leaves(call, {number: marks}))
        except Exception:  # the program cannot take floats here, as for an index, a mask or a size
            try:
                marked = observations(with_leaves(call, {number: marks.astype(int)}))
            except Exception:
                continue
        for name in names:
            if name not in sources and (source := _match(number, leaf, *seen[name], marked[name][0])):
                sources[name] = source
        if len(sources) == len(names):
            break
    if lost := [name for name in names if name not in sources]:
        fixed = arguments.program.fixed if isinstance(arguments.program, Adapted) else {}
        read = f" An argument that NumPy or Python reads is a constant: here, {listed(fixed)}." if fixed else ""
        raise sites.CannotSimulate(
            f"Site {lost[0]!r} cannot be simulated, as its `obs` is not an argument, part of one, or its logarithm. "
            "Prepare the values before the fit and pass them as an argument. Write a constraint as `numpyro.factor`."
            + read
        )
    _require_observed_once(sources)
    return {name: sources[name] for name in names}


def _likeliest_first(arguments: Arguments) -> Iterator[tuple[int, NDArray[Any]]]:
    hints = {hint for name, site in arguments.outline.sites.items() for hint in (name, site.argument)}
    leaves = enumerate(jax.tree.leaves_with_path(arguments.values))
    for number, (_, leaf) in sorted(leaves, key=lambda entry: entry[1][0][0].key not in hints):
        if isinstance(leaf, np.ndarray | Real | np.bool_):
            yield number, np.asarray(leaf)


def _match(
    number: int, leaf: NDArray[Any], values: NDArray[Any], counted: NDArray[np.bool_], marked: NDArray[Any]
) -> Source | None:
    if marked.shape != values.shape:
        return None
    for undo in _UNDOINGS:
        with np.errstate(all="ignore"):
            found = (undo(marked[counted].astype(float)) - _FIRST_MARK) / _MARK_STEP
            places = found.round()
            if not np.all((abs(found - places) < 0.01) & (places >= 0) & (places < leaf.size)):
                continue
            places = places.astype(np.intp)
            if np.allclose(leaf.ravel()[places], undo(values[counted].astype(float)), rtol=1e-5):
                return Source(number, counted, places, undo)
    return None


def _require_observed_once(sources: dict[str, Source]) -> None:
    for leaf in {source.leaf for source in sources.values()}:
        names = [name for name, source in sources.items() if source.leaf == leaf]
        places = np.concatenate([sources[name].places for name in names])
        if len(np.unique(places)) < len(places):
            raise sites.CannotSimulate(
                f"The same entry of an argument is observed more than once, by {' and '.join(map(repr, names))}, so "
                "it cannot be simulated. See that each `obs` has the shape of its distribution."
            )
