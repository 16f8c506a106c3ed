"""Runs models' own optimisers side by side, with the driver's threads, progress, checkpoints and executors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol

import numpy as np

from bayesembed.inference import driver
from bayesembed.inference.engine import Arrays, Batch, Engine, Generator, Sampler, Target


class Trainer(Protocol):
    """An optimiser that makes a set number of short steps. Its whole state is a dict of arrays, changed in place."""

    steps: int

    def start(self, rng: Generator) -> Arrays: ...

    def advance(self, state: Arrays, step: int, rng: Generator) -> None: ...


def train(trainers: Sequence[Trainer], seed: int, controls: driver.Controls) -> tuple[list[Arrays], bool]:
    """The trainers' last states, and whether they had time for all their steps. The first is as it would be alone."""
    engine, target = _Training(trainers), Target(None, {})
    run = driver.run(engine, target, chains=len(trainers), draws=1, seed=seed, enough=bool, controls=controls)
    return run.states, run.warmed


@dataclass(frozen=True)
class _Training(Engine):
    trainers: Sequence[Trainer]
    name = "training"
    exact = False

    def sampler(self, target: Target) -> Sampler:
        return _SideBySide(self.trainers, max(trainer.steps for trainer in self.trainers))


@dataclass
class _SideBySide:
    """Each chain is one trainer's, and all its steps are a warm-up."""

    trainers: Sequence[Trainer]
    warmup: int
    numbers: "count[int]" = field(default_factory=count)

    def start(self, rng: Generator) -> Arrays:
        number = next(self.numbers)
        return self.trainers[number].start(rng) | {"trainer": np.array(number)}

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        trainer = self.trainers[int(state["trainer"])]
        for step in range(steps.start, min(steps.stop, trainer.steps)):
            trainer.advance(state, step, rng)

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        return Batch({"done": np.ones(len(steps))}, {})
