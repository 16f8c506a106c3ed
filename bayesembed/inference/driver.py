"""Runs any engine's chains: seeds, rounds, progress, thinning and when to stop.

Chains advance in step, in short rounds. Each owns its random stream and every decision falls at a fixed step, so the
draws depend neither on the workers nor on the clock, and a run that is cut short is a prefix of the full one.
"""

import copy
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from tqdm import auto, tqdm  # noqa: F401 (NumPyro may import `auto` later, when its warning is no longer hushed)

from bayesembed.data.errors import require_count
from bayesembed.inference import crews
from bayesembed.inference.chains import Chain, Plan, Stream, gather, select
from bayesembed.inference.checkpoints import Checkpoint, Stage
from bayesembed.inference.engine import Arrays, Batch, Engine, Sampler, Target
from bayesembed.inference.executors import as_executor
from bayesembed.inference.interrupts import interrupt_deferred

MOST_KEPT = 2000  # draws per chain, when the caller names no number of them
FEWEST_KEPT = 4
_LOCKSTEP_ROUND = 64

Ending = Literal["complete", "budget", "time", "interrupt"]


@dataclass(frozen=True)
class Run:
    """The draws, with axes chain and draw first, and all that is needed to make more."""

    engine: Engine
    sites: Arrays
    stats: Arrays
    states: list[Arrays]
    streams: list[Stream]
    steps: int  # made by each chain, warm-up included
    stride: int  # one step in so many is kept
    warmed: bool
    ending: Ending
    sampler: Sampler | None = None  # until the run is judged, so that a check need not compile its density again

    @property
    def shape(self) -> tuple[int, int]:
        chains, draws = next(iter(self.sites.values())).shape[:2]
        return chains, draws


@dataclass(frozen=True)
class Controls:
    threads: int | None = None
    progress: bool = True
    max_time: float | None = None
    executor: Any = None
    checkpoint: Checkpoint | None = None
    began: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.threads is not None:
            require_count("threads", self.threads)
        if self.executor is not None:
            as_executor(self.executor)
        if self.max_time is not None and not self.max_time > 0:
            raise ValueError(f"`max_time` must be a positive number of seconds, not {self.max_time!r}.")

    @property
    def workers(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.threads or cores or 1

    def with_checkpoint(self, path: str | os.PathLike[str], identity: dict[str, str]) -> "Controls":
        return replace(self, checkpoint=Checkpoint(path, identity))

    def has_spent(self, share: float) -> bool:
        return self.max_time is not None and time.monotonic() - self.began > share * self.max_time

    def remaining(self) -> "Controls":
        """For a run that starts now, with the time that is left."""
        now = time.monotonic()
        return replace(self, max_time=self.max_time and max(self.began + self.max_time - now, 1e-3), began=now)


def require_run(chains: int, draws: int | None, seed: int) -> None:
    require_count("chains", chains)
    require_count("seed", seed, least=0)
    if draws is not None:
        require_count("draws", draws)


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
    require_run(chains, draws, seed)

    def start(sampler: Sampler) -> Stage:
        return Stage([Chain(sampler.start(rng), rng) for rng in np.random.default_rng(seed).spawn(chains)], Plan())

    team = _Team(engine, target, start, controls)
    return team.work(lambda: team.sample(draws) if draws else team.sample_until(enough))


def resume(previous: Run, target: Target, draws: int, controls: Controls) -> Run:
    """A longer run, as if the earlier one had never stopped."""
    require_count("draws", draws)

    def start(sampler: Sampler) -> Stage:
        chains = []
        for number, (state, stream) in enumerate(zip(previous.states, previous.streams, strict=True)):
            # A run that kept its best draw alone lends that one to every chain.
            kept = select(Batch(previous.sites, previous.stats), number % previous.shape[0])
            chains.append(Chain.resumed(copy.deepcopy(state), stream, previous.steps, [kept]))
        return Stage(chains, Plan(previous.stride))

    team = _Team(previous.engine, target, start, controls, previous.warmed)
    return team.work(lambda: team.sample(team.kept_after(previous.steps) + draws))


class _Team:
    crew: crews.Crew
    bar: tqdm

    def __init__(
        self, engine: Engine, target: Target, start: Callable[[Sampler], Stage], controls: Controls, warmed: bool = True
    ) -> None:
        self.engine, self.target, self.controls, self.warmed = engine, target, controls, warmed
        self.sampler = engine.sampler(target)
        if getattr(self.sampler, "lockstep", False):
            _refuse_in_lockstep(controls)
        self.chains, self.plan = (controls.checkpoint and controls.checkpoint.next_stage()) or start(self.sampler)
        self.steps, self.round_size = self.chains[0].steps, 1
        self._gathered: tuple[tuple[int, int], Batch] | None = None

    @property
    def kept(self) -> int:
        return self.kept_after(self.steps)

    def kept_after(self, steps: int) -> int:
        return max(steps - self.sampler.warmup, 0) // self.plan.stride

    def work(self, sample: Callable[[], Ending]) -> Run:
        threads = min(self.controls.workers, len(self.chains))
        hired = crews.hire(self.engine, self.target, self.sampler, threads, self.controls.executor)
        with progress_bar("step", self.controls.progress, initial=self.steps) as self.bar:
            try:
                with hired as self.crew:
                    self._warm_up()
                    ending = sample()
                self._save()
            except KeyboardInterrupt:
                if all(chain.steps == self.steps for chain in self.chains):
                    self._save()
                if not self.kept:
                    raise
                ending = "interrupt"
                for chain in self.chains:
                    chain.advance(self.sampler, self.steps, self.plan.stride)
        sites, stats = self._gather()
        if self.engine.uncertainty == "none":
            chain_of_best, draw_of_best = np.unravel_index(stats["objective"].argmax(), stats["objective"].shape)
            sites, stats = select(Batch(sites, stats), np.ix_([chain_of_best], [draw_of_best]))
        states, streams = [chain.state for chain in self.chains], [chain.stream for chain in self.chains]
        return Run(
            self.engine, sites, stats, states, streams, self.steps, self.plan.stride, self.warmed, ending, self.sampler
        )

    def sample(self, kept: int) -> Ending:
        goal = self.sampler.warmup + kept * self.plan.stride
        self._announce("sampling", goal)
        while self.steps < goal:
            if self.kept >= FEWEST_KEPT and self.controls.has_spent(1):
                return "time"
            self._round(goal)
        return "complete"

    def sample_until(self, enough: Callable[[Arrays], bool]) -> Ending:
        plan, budget = self.plan, self.engine.max_draws
        if not plan.room:
            self.sample(1)
            draw_bytes = sum(values.nbytes for values in self._gather().sites.values())
            room = min(max(self.target.memory // draw_bytes // 2 * 2, 2 * FEWEST_KEPT), MOST_KEPT)
            plan.room, plan.goal = room, self.engine.first_check
        if not self.engine.exact:
            while budget > plan.room * plan.stride:
                self._thin()
            return self.sample(budget // plan.stride)
        while (ending := self.sample(min(plan.goal, plan.room, -(-budget // plan.stride)))) == "complete":
            if enough(self._gather().sites):
                break
            if self.kept * plan.stride >= budget:
                return "budget"
            with interrupt_deferred():
                if self.kept == plan.room:
                    self._thin()
                plan.goal = self.kept * 3 // 2
        return ending

    def _warm_up(self) -> None:
        self._announce("warming up", self.sampler.warmup)
        while self.steps < self.sampler.warmup:
            self._round(self.sampler.warmup)
            if self.steps < self.sampler.warmup and self.controls.has_spent(2 / 3):
                self._save()
                if self.controls.checkpoint:
                    self.controls.checkpoint.close()
                self.warmed, self.steps = False, self.sampler.warmup
                for chain in self.chains:
                    chain.steps = self.steps
        self.round_size = 1

    def _round(self, goal: int) -> None:
        began, count = time.monotonic(), goal - self.steps
        if self.controls.executor is not None and not self._can_move:
            count = self.sampler.warmup + 1
        elif self.crew.round_seconds:
            count = min(count, self.round_size)
        elif getattr(self.sampler, "lockstep", False):
            count = min(count, _LOCKSTEP_ROUND)
        with interrupt_deferred():
            self.steps += count
            self.crew.advance(self.chains, self.steps, self.plan.stride)
            self.bar.update(count)
        pace = count / max(time.monotonic() - began, 1e-6)
        self.round_size = int(np.clip(pace * (self.crew.round_seconds or 0), 1, 4 * self.round_size))
        if self.controls.checkpoint and self.controls.checkpoint.is_due:
            self._save()

    @property
    def _can_move(self) -> bool:
        """Whether the chains' states can leave their process."""
        return self.steps > self.sampler.warmup or not getattr(self.sampler, "warms_in_place", False)

    def _save(self) -> None:
        if self.controls.checkpoint and self._can_move:
            self.controls.checkpoint.write(Stage(self.chains, self.plan))

    def _thin(self) -> None:
        with interrupt_deferred():
            for chain in self.chains:
                chain.batches = [select(chain.gather(), slice(1, None, 2))]
            self.plan.stride *= 2

    def _gather(self) -> Batch:
        """The draws so far. They stay the same object until they change, so that what was measured on them holds."""
        if self._gathered is None or self._gathered[0] != (self.steps, self.plan.stride):
            self._gathered = None
            self._gathered = (self.steps, self.plan.stride), gather(self.chains, self.controls.workers)
        return self._gathered[1]

    def _announce(self, phase: str, goal: int) -> None:
        self.bar.total = max(goal, self.steps)
        self.bar.set_description(f"{self.engine.name} x {len(self.chains)}, {phase}")


def progress_bar(unit: str, shown: bool, **options: Any) -> tqdm:
    # A text bar works in every notebook, where stderr would be painted as an error.
    return tqdm(unit=unit, file=sys.stdout if "ipykernel" in sys.modules else sys.stderr, disable=not shown, **options)


def _refuse_in_lockstep(controls: Controls) -> None:
    for name in ("max_time", "executor", "checkpoint"):
        if getattr(controls, name) is not None:
            raise ValueError(f"A sharded fit cannot take `{name}`, as all its processes must make the same steps.")
