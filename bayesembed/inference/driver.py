"""Runs any engine's chains: seeds, threads, progress, thinning and when to stop.

Chains advance in step, in short rounds. Each owns its random stream and every decision falls at a fixed step, so the
draws depend neither on the threads nor on the clock, and a run that is cut short is a prefix of the full one.
"""

import copy
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from bayesembed.data.errors import require_count
from bayesembed.inference.engine import Arrays, Batch, Engine, Generator, Sampler, Target
from bayesembed.inference.interrupts import interrupt_deferred

MOST_KEPT = 2000  # draws per chain, when the caller names no number of them
FEWEST_KEPT = 4
_ROUND_SECONDS = 0.4

Ending = Literal["complete", "budget", "time", "interrupt"]


@dataclass(frozen=True)
class Run:
    """The draws, with axes chain and draw first, and all that is needed to make more."""

    engine: Engine
    sites: Arrays
    stats: Arrays
    states: list[Arrays]
    streams: list[dict[str, Any]]
    steps: int  # made by each chain, warm-up included
    stride: int  # one step in so many is kept
    warmed: bool
    ending: Ending

    @property
    def shape(self) -> tuple[int, int]:
        chains, draws = next(iter(self.sites.values())).shape[:2]
        return chains, draws


@dataclass(frozen=True)
class Controls:
    threads: int | None = None
    progress: bool = True
    max_time: float | None = None
    began: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.threads is not None:
            require_count("threads", self.threads)
        if self.max_time is not None and not self.max_time > 0:
            raise ValueError(f"`max_time` must be a positive number of seconds, not {self.max_time!r}.")

    @property
    def workers(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.threads or cores or 1

    def has_spent(self, share: float) -> bool:
        return self.max_time is not None and time.monotonic() - self.began > share * self.max_time

    def remaining(self) -> "Controls":
        """For a run that starts now, with the time that is left."""
        now = time.monotonic()
        return replace(self, max_time=self.max_time and max(self.began + self.max_time - now, 1e-3), began=now)


def run(
    engine: Engine,
    target: Target,
    *,
    chains: int,
    draws: int | None,
    seed: int,
    enough: Callable[[Arrays], bool],
    controls: Controls,
) -> Run:
    """Make `draws` draws in each chain, or else as many as it takes for `enough(sites)` to hold."""
    require_count("chains", chains)
    require_count("seed", seed, least=0)
    if draws is not None:
        require_count("draws", draws)
    sampler = engine.sampler(target)
    streams = np.random.default_rng(seed).spawn(chains)
    team = _Team(engine, sampler, [_Chain(sampler.start(rng), rng) for rng in streams], controls)
    return team.work(lambda: team.sample(draws) if draws else team.sample_until(enough, target.memory))


def resume(previous: Run, target: Target, draws: int, controls: Controls) -> Run:
    """A longer run, as if the earlier one had never stopped."""
    require_count("draws", draws)
    chains = []
    for number, (state, stream) in enumerate(zip(previous.states, previous.streams, strict=True)):
        rng = np.random.default_rng()
        rng.bit_generator.state = stream
        # A run that kept its best draw alone lends that one to every chain.
        kept = _select(Batch(previous.sites, previous.stats), number % previous.shape[0])
        chains.append(_Chain(copy.deepcopy(state), rng, previous.steps, [kept]))
    sampler = previous.engine.sampler(target)
    team = _Team(previous.engine, sampler, chains, controls, previous.stride, previous.warmed)
    return team.work(lambda: team.sample(team.kept + draws))


def stack_padded(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Stack arrays along a new first axis. Shorter axes are filled up with zeros at the end."""
    return _concatenate_padded([np.asarray(array)[None] for array in arrays])


def _concatenate_padded(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len(shapes := {array.shape[1:] for array in arrays}) == 1:
        return np.concatenate(arrays)
    ends = np.cumsum([len(array) for array in arrays])
    joined = np.zeros((ends[-1], *np.max(list(shapes), axis=0)), np.result_type(*{array.dtype for array in arrays}))
    for end, array in zip(ends, arrays, strict=True):
        joined[end - len(array) : end, *map(slice, array.shape[1:])] = array
    return joined


def _select(batch: Batch, index: Any) -> Batch:
    return Batch(*({name: values[index].copy() for name, values in part.items()} for part in batch))


def _join(batches: Iterable[Batch], join: Callable[..., Any]) -> Batch:
    return Batch(
        *({name: join([each[name] for each in part]) for name in part[0]} for part in zip(*batches, strict=True))
    )


@dataclass
class _Chain:
    state: Arrays
    rng: Generator
    steps: int = 0
    batches: list[Batch] = field(default_factory=list)

    def advance(self, sampler: Sampler, goal: int, stride: int) -> None:
        steps = range(self.steps, goal)
        if steps and goal <= sampler.warmup:
            sampler.warm(self.state, steps, self.rng)
        elif steps:
            first_kept = (sampler.warmup - self.steps - 1) % stride
            self.batches.append(_select(sampler.draw(self.state, steps, self.rng), slice(first_kept, None, stride)))
        self.steps = goal

    def gather(self) -> Batch:
        self.batches = [_join(self.batches, _concatenate_padded)]
        return self.batches[0]


class _Team:
    def __init__(
        self,
        engine: Engine,
        sampler: Sampler,
        chains: list[_Chain],
        controls: Controls,
        stride: int = 1,
        warmed: bool = True,
    ) -> None:
        self.engine, self.sampler, self.chains, self.controls = engine, sampler, chains, controls
        self.stride, self.warmed, self.steps, self.round_size = stride, warmed, chains[0].steps, 1
        self._gathered: tuple[tuple[int, int], Batch] | None = None
        self.pool = ThreadPoolExecutor(min(controls.workers, len(chains)))
        # A text bar works in every notebook, where stderr would be painted as an error.
        stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr
        self.bar = tqdm(initial=self.steps, unit="step", file=stream, disable=not controls.progress)

    @property
    def kept(self) -> int:
        return max(self.steps - self.sampler.warmup, 0) // self.stride

    @property
    def is_instant(self) -> bool:
        """Whether threads and short rounds would take longer than the sampler's draws."""
        return getattr(self.sampler, "instant", False)

    def work(self, sample: Callable[[], Ending]) -> Run:
        # The chains are the parallel work. BLAS threads of their own would only fight them for the cores.
        with self.bar, nullcontext() if self.is_instant else threadpool_limits(1, "blas"):
            try:
                with self.pool:
                    self._warm_up()
                    ending = sample()
            except KeyboardInterrupt:
                if not self.kept:
                    raise
                ending = "interrupt"
                for chain in self.chains:
                    chain.advance(self.sampler, self.steps, self.stride)
        sites, stats = self._gather()
        if self.engine.uncertainty == "none":
            chain_of_best, draw_of_best = np.unravel_index(stats["objective"].argmax(), stats["objective"].shape)
            sites, stats = _select(Batch(sites, stats), np.ix_([chain_of_best], [draw_of_best]))
        states, streams = [c.state for c in self.chains], [dict(c.rng.bit_generator.state) for c in self.chains]
        return Run(self.engine, sites, stats, states, streams, self.steps, self.stride, self.warmed, ending)

    def sample(self, kept: int) -> Ending:
        goal = self.sampler.warmup + kept * self.stride
        self._announce("sampling", goal)
        while self.steps < goal:
            if self.kept >= FEWEST_KEPT and self.controls.has_spent(1):
                return "time"
            self._round(goal)
        return "complete"

    def sample_until(self, enough: Callable[[Arrays], bool], memory: int) -> Ending:
        self.sample(1)
        draw_bytes = sum(values.nbytes for values in self._gather().sites.values())
        room = min(max(memory // draw_bytes // 2 * 2, 2 * FEWEST_KEPT), MOST_KEPT)
        if not self.engine.exact:
            while self.engine.max_draws > room * self.stride:
                self._thin()
            return self.sample(self.engine.max_draws // self.stride)
        goal = self.engine.first_check
        while (ending := self.sample(min(goal, room, -(-self.engine.max_draws // self.stride)))) == "complete":
            if enough(self._gather().sites):
                break
            if self.kept * self.stride >= self.engine.max_draws:
                return "budget"
            if self.kept == room:
                self._thin()
            goal = self.kept * 3 // 2
        return ending

    def _warm_up(self) -> None:
        self._announce("warming up", self.sampler.warmup)
        while self.steps < self.sampler.warmup:
            self._round(self.sampler.warmup)
            if self.steps < self.sampler.warmup and self.controls.has_spent(2 / 3):
                self.warmed, self.steps = False, self.sampler.warmup
                for chain in self.chains:
                    chain.steps = self.steps
        self.round_size = 1

    def _round(self, goal: int) -> None:
        if self.is_instant:
            count, self.steps = goal - self.steps, goal
            for chain in self.chains:
                chain.advance(self.sampler, goal, self.stride)
            self.bar.update(count)
            return
        began, count = time.monotonic(), min(self.round_size, goal - self.steps)
        self.steps += count
        with interrupt_deferred():
            jobs = [self.pool.submit(chain.advance, self.sampler, self.steps, self.stride) for chain in self.chains]
            while wait(jobs, timeout=0.1).not_done:  # an endless wait would be deaf to Ctrl-C on Windows
                pass
            for job in jobs:
                job.result()
            self.bar.update(count)
        pace = count / max(time.monotonic() - began, 1e-6)
        self.round_size = int(np.clip(pace * _ROUND_SECONDS, 1, 4 * self.round_size))

    def _thin(self) -> None:
        halves = [[_select(chain.gather(), slice(1, None, 2))] for chain in self.chains]
        for chain, batches in zip(self.chains, halves, strict=True):
            chain.batches = batches
        self.stride *= 2

    def _gather(self) -> Batch:
        """The draws so far. They stay the same object until they change, so that what was measured on them holds."""
        if self._gathered is None or self._gathered[0] != (self.steps, self.stride):
            self._gathered = None
            self._gathered = (self.steps, self.stride), _join((chain.gather() for chain in self.chains), stack_padded)
        return self._gathered[1]

    def _announce(self, phase: str, goal: int) -> None:
        self.bar.total = max(goal, self.steps)
        self.bar.set_description(f"{self.engine.name} x {len(self.chains)}, {phase}")
