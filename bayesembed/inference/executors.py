"""Runs jobs on the user's executor: any of `concurrent.futures`, or a Dask client.

Jobs travel by cloudpickle, so that they can hold functions from a notebook.
"""

import io
import os
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from functools import cache, cached_property
from multiprocessing.util import Finalize
from typing import Any, TypeVar

import cloudpickle

Item = TypeVar("Item")
Result = TypeVar("Result")

_IMPORTED_BY = os.getpid()
_one_job = threading.RLock()


def each_job(function: Callable[[Item], Result], items: Iterable[Item], executor: Any) -> Iterator[Result]:
    """The results in order. Without an executor the jobs run here, one after another."""
    if executor is None:
        yield from map(function, items)
        return
    executor, packed = as_executor(executor), pack(function)
    jobs = [submit(executor, _alone, packed, item) for item in list(items)]
    try:
        for job in jobs:
            yield cloudpickle.loads(*results([job]))
    finally:
        for job in jobs:
            job.cancel()


def as_executor(executor: Any) -> Executor:
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    if isinstance(executor, type) or not hasattr(executor, "submit"):
        raise TypeError(f"`executor` must be an executor of `concurrent.futures` or a Dask client, not {executor!r}.")
    return executor


def submit(executor: Executor, function: Callable[..., Any], *arguments: Any) -> Future[bytes]:
    """Start a job whose result comes back pickled."""
    return executor.submit(_run, pack((function, arguments)))


def results(jobs: Sequence[Future[Result]]) -> list[Result]:
    while wait(jobs, timeout=0.1).not_done:  # an endless wait would be deaf to Ctrl-C on Windows
        pass
    return [job.result() for job in jobs]


def pack(value: Any) -> bytes:
    packed = io.BytesIO()
    try:
        _WithoutCaches(packed).dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"The model and its data cannot be sent to the executor: {error}. Keep such objects out of your functions."
        ) from error
    return packed.getvalue()


class _WithoutCaches(cloudpickle.Pickler):
    """Cached properties can be large or hold compiled code, and a worker can make them again."""

    def reducer_override(self, value: Any) -> Any:
        if not (cached := _cached_names(type(value))):  # type: ignore[arg-type]
            return super().reducer_override(value)
        rebuild, arguments, state, *rest = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return rebuild, arguments, state and {name: x for name, x in state.items() if name not in cached}, *rest


@cache
def _cached_names(kind: type) -> set[str]:
    is_ours = any(base.__module__.startswith("bayesembed.") for base in kind.__mro__)
    if not is_ours or kind.__reduce__ is not object.__reduce__:
        return set()
    return {name for name in dir(kind) if isinstance(getattr(kind, name, None), cached_property)}


def _run(job: bytes) -> bytes:
    if os.getpid() != _IMPORTED_BY:  # JAX hangs in a forked process, so that hands its jobs to a fresh one
        return _fresh_process().submit(_run, job).result()
    function, arguments = cloudpickle.loads(job)
    return pack(function(*arguments))


@cache
def _fresh_process() -> Executor:
    """loky starts one without importing the user's script again."""
    import loky

    pool = loky.ProcessPoolExecutor(1)
    Finalize(None, pool.shutdown, exitpriority=20)  # or the worker would wait for it for ever as it exits
    return pool


def _alone(function: bytes, item: Any) -> Any:
    """NumPyro's handlers are shared by a process's threads, so its jobs take turns. Each has threads of its own."""
    with _one_job:
        return cloudpickle.loads(function)(item)
