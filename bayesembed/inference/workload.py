"""Whether a JAX function would be quicker on a GPU. Its work is counted, not timed, so the answer never varies."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

_UNKNOWN_TURNS = 100  # of a loop whose end depends on values
_VIEWS = {"broadcast_in_dim", "convert_element_type", "reshape", "squeeze", "stop_gradient", "transpose"}
_FACTORINGS = {"cholesky", "eigh", "lu", "qr", "svd", "triangular_solve"}


class Work(NamedTuple):
    steps: float = 0  # operations, each of which a GPU must launch
    entries: float = 0  # of the arrays that they go through
    products: float = 0  # the multiplications within products of matrices
    scattered: float = 0  # entries that are added at places given by an index, which a GPU repeats only in turn


# Nanoseconds for each, with four chains at once: fitted to `benchmarks/gpu.py` on 16 cores and an H100. The GPU's
# cost of scattering is a cautious guess, of one turn of a loop for each entry.
_ON_CPU = Work(steps=0, entries=0.05, products=0.01, scattered=0.5)
_ON_GPU = Work(steps=600, entries=0.001, products=0.0001, scattered=10_000)
_GPU_CALL = 550_000


def gains_from_gpu(jaxpr: Any) -> bool:
    work = work_of(jaxpr)
    return bool(np.dot(work, _ON_CPU) > _GPU_CALL + np.dot(work, _ON_GPU))


def work_of(jaxpr: Any) -> Work:
    total = np.zeros(len(Work._fields))
    for step in jaxpr.eqns:
        turns = _UNKNOWN_TURNS if step.primitive.name == "while" else step.params.get("length", 1)
        parts = list(map(work_of, _inner(step)))
        total += turns * np.sum(parts, axis=0) if parts else _work_of_step(step)
    return Work(*total)


def _inner(step: Any) -> Iterator[Any]:
    """The bodies of a call, a loop or a branch."""
    if not step.primitive.name.startswith("scatter"):  # whose body adds two numbers
        for setting in step.params.values():
            yield from (x for x in (setting if isinstance(setting, tuple) else [setting]) if hasattr(x, "eqns"))


def _work_of_step(step: Any) -> Work:
    name, settings = step.primitive.name, step.params
    inputs, outputs = ([_shape(x) for x in side] for side in (step.invars, step.outvars))
    read, written = sum(map(math.prod, inputs)), sum(map(math.prod, outputs))
    if name in _VIEWS:
        return Work()
    if name == "dot_general":
        return Work(1, read + written, written * math.prod(inputs[0][x] for x in settings["dimension_numbers"][0][0]))
    if name == "conv_general_dilated":
        filters = inputs[1][settings["dimension_numbers"].rhs_spec[0]]
        return Work(1, read + written, written * math.prod(inputs[1]) / max(filters, 1))
    if name in _FACTORINGS:
        return Work(inputs[0][-1], read, written * inputs[0][-1] / 2)
    if name.startswith("scatter"):
        return Work(1, entries := math.prod(inputs[2]), scattered=0 if settings["unique_indices"] else entries)
    if name == "dynamic_update_slice":
        return Work(1, math.prod(inputs[1]))
    return Work(1, read if name.startswith("reduce") else written)


def _shape(variable: Any) -> tuple[int, ...]:
    return getattr(variable.aval, "shape", ())  # a token of a side effect has none
