"""Runs jobs on the user's executor: any of `concurrent.futures`, or a Dask client."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import cloudpickle

Item = TypeVar("Item")
Result = TypeVar("Result")


def each_job(function: Callable[[Item], Result], items: Iterable[Item], executor: Any) -> Iterator[Result]:
    """The results in order. Without an executor the jobs run here, one after another."""
    if executor is None:
        yield from map(function, items)
        return
    futures = [executor.submit(_run, cloudpickle.dumps((function, item))) for item in items]
    yield from (cloudpickle.loads(future.result()) for future in futures)


def _run(job: bytes) -> bytes:
    function, item = cloudpickle.loads(job)
    return cloudpickle.dumps(function(item))
