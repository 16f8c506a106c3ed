"""Running a program on many draws, in pieces of one size so that it compiles once."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from bayesembed.inference.traced import Call, precompile
from bayesembed.numerics.arrays import blocks

_MOST_DRAWS, _MOST_CELLS = 64, 2**22  # in a piece


@partial(jax.jit, static_argnames="each")
def _mapped(call: Call, piece: Any, shared: Any, each: Callable[..., Any]) -> Any:
    return jax.lax.map(lambda draw: each(call, draw, *shared), piece)


def in_pieces(function: Callable[..., Any], call: Call, draws: Any, *shared: Any, cells: int) -> Iterator[Any]:
    """`function(call, draw, *shared)`, stacked for a few draws at a time. It returns about `cells` numbers."""
    size, compiled = int(np.clip(_MOST_CELLS // max(cells, 1), 1, _MOST_DRAWS)), None
    for rows in blocks(len(jax.tree.leaves(draws)[0]), size):
        piece = _select(draws, np.resize(np.r_[rows], size))
        compiled = compiled or precompile(_mapped, call, piece, shared, each=function)
        yield _select(compiled(call, piece, shared), slice(rows.stop - rows.start))


def over_draws(function: Callable[..., Any], call: Call, draws: Any, cells: int) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *in_pieces(function, call, draws, cells=cells))


def _select(stacks: Any, rows: Any) -> Any:
    return jax.tree.map(lambda stack: stack[rows], stacks)
