"""Compiled JAX functions, shared by all that compute alike.

JAX knows a function by its identity, and compiles the arrays that it closes over into it. Here those arrays become
arguments, and a function is known by its lowered text. So a closure over other data of the same shape compiles nothing.
"""

import hashlib
import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import numpy as np
from jax.experimental import checkify
from jax.interpreters.partial_eval import dce_jaxpr

from bayesembed.inference import placement

_MOST_KEPT = 48  # some dozens of NUTS use up the memory maps that Linux allows
_UNWRITTEN = re.compile(r"jax\.const|callback")  # marks an array or a Python function that the text leaves out


class _Closure(NamedTuple):
    digest: object
    constants: list[Any]


_closures: WeakKeyDictionary[Any, _Closure] = WeakKeyDictionary()
_executables: dict[Hashable, Any] = {}  # the one that was used last comes last


def executable(function: Any, examples: Any, static: dict[str, Any]) -> Callable[..., Any]:
    """A jitted function, compiled for arguments like these. One thread at a time may ask."""
    traced = function.trace(*examples, **static)
    outputs = jax.tree.structure(traced.out_info)
    compiled, constants = _shared(traced.jaxpr, jax.tree.leaves(examples), tuple(static.values()))
    return lambda *arguments: jax.tree.unflatten(
        outputs, map(np.array, compiled(constants, jax.tree.leaves(arguments)))
    )


def index_fault(function: Any, *arguments: Any) -> str | None:
    """Where a jitted function reads past the end of an array, if it does."""
    leaves = jax.tree.leaves(arguments)
    compiled, constants = _shared(function.trace(*arguments).jaxpr, leaves, checked=True)
    return compiled(constants, leaves)[0].get()


def _shared(jaxpr: Any, leaves: list[Any], static: Hashable = (), checked: bool = False) -> tuple[Any, list[Any]]:
    """The executable, and the constants that it takes before the `leaves`."""

    def opened(constants: list[Any], leaves: list[Any]) -> Any:
        return jax.core.eval_jaxpr(jaxpr.jaxpr, constants, *leaves)

    jitted = jax.jit(opened)
    if jaxpr not in _closures:
        constants = placement.fetched(list(jaxpr.consts))
        _closures[jaxpr] = _Closure(_digest(jitted.trace(constants, leaves)), constants)
    digest, constants = _closures[jaxpr]

    places = [getattr(x, "sharding", None) for x in (*constants, *leaves)]
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    options = placement.compiler_options()
    key = digest, static, checked, device, bool(options), len(constants), *places
    if checked:  # only now, as each trace numbers its checks anew
        jitted = jax.jit(checkify.checkify(opened, errors=checkify.index_checks))
    compiled = _executables[key] = _executables.pop(key, None) or jitted.lower(constants, leaves).compile(options)
    if len(_executables) > _MOST_KEPT:
        del _executables[next(iter(_executables))]
    return compiled, constants


def _digest(traced: Any) -> object:
    """The text lists only the arguments that it uses, so their places count too."""
    if _UNWRITTEN.search(text := traced.lower().as_text()):
        return object()
    used = dce_jaxpr(traced.jaxpr.jaxpr, True)[1]
    return hashlib.sha256(f"{text}{used}{traced.jaxpr.in_avals}".encode()).digest()
