"""Chains between two rounds of a run: all that must be sent to a worker or written to a checkpoint."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from bayesembed.inference.engine import Arrays, Batch, Generator, Sampler
from bayesembed.numerics.arrays import concatenate_padded

Stream = dict[str, Any]  # the state of a random generator


@dataclass
class Chain:
    state: Arrays
    rng: Generator
    steps: int = 0
    batches: list[Batch] = field(default_factory=list)

    @classmethod
    def resumed(cls, state: Arrays, stream: Stream, steps: int, batches: list[Batch]) -> Self:
        rng = np.random.default_rng()
        rng.bit_generator.state = stream
        return cls(state, rng, steps, batches)

    @property
    def stream(self) -> Stream:
        return dict(self.rng.bit_generator.state)

    def advance(self, sampler: Sampler, goal: int, stride: int) -> None:
        if steps := range(self.steps, min(goal, sampler.warmup)):
            sampler.warm(self.state, steps, self.rng)
        if steps := range(max(self.steps, sampler.warmup), goal):
            first_kept = (sampler.warmup - steps.start - 1) % stride
            self.batches.append(select(sampler.draw(self.state, steps, self.rng), slice(first_kept, None, stride)))
        self.steps = goal

    def gather(self) -> Batch:
        self.batches = [join(self.batches, concatenate_padded)]
        return self.batches[0]


@dataclass
class Plan:
    """What a run has decided so far."""

    stride: int = 1  # one step in so many is kept
    room: int = 0  # for so many draws of each chain, once their size is known
    goal: int = 0  # the number of draws at which convergence is next judged


def select(batch: Batch, index: Any) -> Batch:
    return Batch(*({name: values[index].copy() for name, values in part.items()} for part in batch))


def join(batches: Iterable[Batch], how: Callable[..., Any]) -> Batch:
    return Batch(
        *({name: how([each[name] for each in part]) for name in part[0]} for part in zip(*batches, strict=True))
    )
