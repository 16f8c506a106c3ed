"""Where JAX computes. Left alone it would put everything on a GPU, where most of this package's work is slower.

So work stays on the CPU, and a gradient moves to the GPU if it gains from it. A device or a platform that the user has
named to JAX is obeyed. A device of None stands for JAX's own default.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from bayesembed.deferred import jax
from bayesembed.inference.workload import gains_from_gpu

_REPEATABLE = {"xla_gpu_deterministic_ops": True}  # or else a GPU adds in any order


class _Thread(threading.local):
    has_chosen = False  # whether JAX's default device was set here, and not by the user
    leaves_choice = False


_thread = _Thread()


@contextmanager
def on(device: Any = None, *, double: bool | None = None) -> Iterator[None]:
    """Has this thread compute on a device: by default on the one that is set, or else the CPU."""
    before, choices = _thread.has_chosen, _choices()
    device = device or _default() or (choices and choices[0])
    with jax.default_device(device), jax.enable_x64(jax.enable_x64.value if double is None else double):
        _thread.has_chosen = choices is not None
        try:
            yield
        finally:
            _thread.has_chosen = before


@contextmanager
def left_to_jax() -> Iterator[None]:
    """For work that is split among all of JAX's own devices."""
    before, _thread.leaves_choice = _thread.leaves_choice, True
    try:
        yield
    finally:
        _thread.leaves_choice = before


def device_for(trace: Callable[[], Any]) -> Any:
    """For a function that will be called many times. `trace` is asked for its jaxpr only if there is a choice."""
    if (choices := _choices()) is None:
        return _default()
    host, gpu = choices
    with on(host):
        return gpu if gains_from_gpu(trace()) else host


def cpu() -> Any:
    """Or None, if the user has left it out of JAX's platforms."""
    platforms = jax.config.jax_platforms or "cpu"  # type: ignore[attr-defined]
    return jax.local_devices(backend="cpu")[0] if "cpu" in platforms else None


def fetched(arrays: Any) -> Any:
    """A tree of arrays on the default device, which would otherwise copy them at each call. They are not tied to it."""

    def fetch(x: Any) -> Any:
        is_elsewhere = isinstance(x, jax.Array) and _default() and x.devices() != {_default()}
        return jax.device_put(jax.device_get(x) if is_elsewhere else x, may_alias=False)

    return jax.tree.map(fetch, arrays)


def compiler_options() -> dict[str, Any] | None:
    """For the default device. A GPU that was chosen here must give the same bits each time, as the CPU would have."""
    return _REPEATABLE if _thread.has_chosen and _default() != cpu() else None


def _default() -> Any:
    return jax.config.jax_default_device  # type: ignore[attr-defined]


def _choices() -> tuple[Any, Any] | None:
    """The CPU and the GPU, if there are both and the user has named neither."""
    is_named = jax.config.jax_platforms or (_default() and not _thread.has_chosen)  # type: ignore[attr-defined]
    return None if is_named or _thread.leaves_choice else _cpu_and_gpu()


def _cpu_and_gpu() -> tuple[Any, Any] | None:
    return (cpu(), jax.local_devices()[0]) if jax.default_backend() == "gpu" else None
