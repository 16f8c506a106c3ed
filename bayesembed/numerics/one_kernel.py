"""Has JAX 0.10 compile a loop of tiny steps as one kernel, which later versions do by themselves.

Otherwise XLA dispatches each operation of each step on its own, which takes longer than the arithmetic. The request is
an internal mark that XLA obeys blindly, so it is made only for that version, and only for plain arithmetic.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun
from jax.flatten_util import ravel_pytree

T = TypeVar("T")

_NEEDED = jax.__version_info__[:2] == (0, 10)
_LARGEST_SUM = 1024  # XLA hands larger sums, and products of two matrices, to a library that a kernel cannot call
_PLAIN = """
    abs add and broadcast_in_dim clamp concatenate convert_element_type cos custom_jvp_call div eq erf erfc exp expm1
    ge gt integer_pow iota is_finite jit le log log1p logistic lt max min mul ne neg not or reshape rsqrt scan select_n
    sign sin slice split sqrt square squeeze stack sub tanh transpose unstack while
""".split()  # noqa: SIM905
_REDUCING = frozenset({"reduce_max", "reduce_min", "reduce_or", "reduce_sum"})


def as_one_kernel(loop: Callable[[], T]) -> T:
    """The result of `loop()`, inside a function that is being compiled for the CPU."""
    if not _NEEDED:
        return loop()
    from jax.experimental.scheduling_groups import xla_metadata_call

    traced, shapes = jax.make_jaxpr(loop, return_shape=True)()
    if not _is_plain(traced.jaxpr) or len({each.aval.dtype for each in traced.jaxpr.constvars}) != 1:
        outputs = jaxpr_as_fun(traced)()
    else:
        # XLA aborts if it finds no use for one of a kernel's inputs, so they go in as a single array.
        packed, unpack = ravel_pytree(traced.consts)
        outputs = xla_metadata_call(
            lambda packed: jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, unpack(packed)))(),
            xla_cpu_small_call="true",
            inlineable="false",
        )(packed)
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def _is_plain(program: Any) -> bool:
    for equation in program.eqns:
        name, inputs = equation.primitive.name, [variable.aval for variable in equation.invars]
        if name == "dot_general":
            allowed = min(each.ndim for each in inputs) == 1
        elif name in _REDUCING:
            allowed = inputs[0].size <= _LARGEST_SUM
        else:
            allowed = name in _PLAIN
        inner = [getattr(value, "jaxpr", value) for value in equation.params.values()]
        if not allowed or not all(_is_plain(each) for each in inner if isinstance(each, Jaxpr)):
            return False
    return True
