"""Where chains take their steps: on this thread, on a pool of threads, or on the user's executor."""

import hashlib
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

import cloudpickle

from bayesembed.inference import executors
from bayesembed.inference.chains import Chain
from bayesembed.inference.engine import Engine, Sampler, Target
from bayesembed.numerics.threads import one_blas_thread

_MOST_SAMPLERS = 2  # that a worker holds on to
_samplers: dict[str, Sampler] = {}
_samplers_lock = threading.Lock()


class Crew(Protocol):
    round_seconds: float | None  # how long a round should take. With None its steps do not depend on the clock

    def advance(self, chains: Sequence[Chain], goal: int, stride: int) -> None: ...


@contextmanager
def hire(engine: Engine, target: Target, sampler: Sampler, threads: int, executor: Any) -> Iterator[Crew]:
    if getattr(sampler, "instant", False):  # anything else would take longer than the draws
        yield _ThisThread(sampler)
        return
    with one_blas_thread():
        if getattr(sampler, "lockstep", False):
            yield _ThisThread(sampler)
        elif executor is not None:
            yield _Workers(executors.as_executor(executor), executors.pack((engine, target)))
        else:
            with ThreadPoolExecutor(threads) as pool:
                yield _Threads(sampler, pool)


class _ThisThread:
    round_seconds: float | None = None

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler

    def advance(self, chains: Sequence[Chain], goal: int, stride: int) -> None:
        for chain in chains:
            chain.advance(self.sampler, goal, stride)


class _Threads:
    round_seconds: float | None = 0.4

    def __init__(self, sampler: Sampler, pool: Executor) -> None:
        self.sampler, self.pool = sampler, pool
        self._seconds: dict[int, float] = {}  # of each chain's last round

    def advance(self, chains: Sequence[Chain], goal: int, stride: int) -> None:
        def timed(number: int) -> None:
            began = time.perf_counter()
            chains[number].advance(self.sampler, goal, stride)
            self._seconds[number] = time.perf_counter() - began

        # The slowest go first, so that the threads end the round together.
        order = sorted(range(len(chains)), key=lambda number: -self._seconds.get(number, 0))
        executors.results([self.pool.submit(timed, number) for number in order])


class _Workers:
    """Each round of a chain is a job that carries the chain's state, so any worker can take it, or take it again."""

    round_seconds: float | None = 3

    def __init__(self, executor: Executor, recipe: bytes) -> None:
        self.executor, self.recipe, self.key = executor, recipe, hashlib.sha256(recipe).hexdigest()

    def advance(self, chains: Sequence[Chain], goal: int, stride: int) -> None:
        # The recipe holds the data, so it follows only to workers that turn out to lack it.
        first = not any(chain.steps for chain in chains)
        for recipe in [self.recipe] if first else [None, self.recipe]:
            behind = [chain for chain in chains if chain.steps < goal]
            light = [replace(chain, batches=[]) for chain in behind]
            jobs = [executors.submit(self.executor, _advance, self.key, recipe, each, goal, stride) for each in light]
            for chain, moved in zip(behind, map(cloudpickle.loads, executors.results(jobs)), strict=True):
                chain.state, chain.rng, chain.steps = moved.state, moved.rng, moved.steps
                chain.batches += moved.batches


def _advance(key: str, recipe: bytes | None, chain: Chain, goal: int, stride: int) -> Chain:
    """On a worker. Without the sampler or its recipe, the chain comes back as it was."""
    with _samplers_lock:
        if key not in _samplers and recipe is not None:
            engine, target = cloudpickle.loads(recipe)
            _samplers[key] = engine.sampler(target)
            if len(_samplers) > _MOST_SAMPLERS:
                del _samplers[next(iter(_samplers))]
        sampler = _samplers.get(key)
    if sampler is not None:
        with one_blas_thread():
            chain.advance(sampler, goal, stride)
    return chain
