"""A map over threads, for work that releases the interpreter's lock, and a limit on BLAS's own threads."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Results in order. Unlike an executor's `map` it runs only a little ahead, so results never pile up."""
    if threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        started: deque[Future[Result]] = deque()
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > threads:
                yield started.popleft().result()
        yield from (future.result() for future in started)


@lru_cache(1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """The search for them is slow, and only an import can bring new ones."""
    return ThreadpoolController()


class _OneBlasThread:
    """Chains are the parallel work, and BLAS's threads would only fight them for the cores.

    The limit holds for the whole process, so the last of the threads that asked for it lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._holders, self._limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._limit.enter_context(_libraries(len(sys.modules)).limit(limits=1, user_api="blas"))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.close()


one_blas_thread = _OneBlasThread()
