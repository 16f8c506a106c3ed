"""Chains between two rounds of a run: all that must be sent to a worker or written to a checkpoint."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from bayesembed.inference.engine import Arrays, Batch, Generator, Sampler
from bayesembed.numerics.arrays import concatenate_padded, fill_padded
from bayesembed.numerics.threads import in_threads

Stream = dict[str, Any]  # the state of a random generator

_THREADS_FROM = 2**22  # bytes to copy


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
        self.batches = [join(self.batches)]
        return self.batches[0]


@dataclass
class Plan:
    """What a run has decided so far."""

    stride: int = 1  # one step in so many is kept
    room: int = 0  # for so many draws of each chain, once their size is known
    goal: int = 0  # the number of draws at which convergence is next judged


def gather(chains: Sequence[Chain], threads: int) -> Batch:
    """All draws, by chain and draw. Each is copied once, and the chains then hold views of the result."""

    def room(part: int, name: str) -> Any:
        arrays = [batch[part][name] for chain in chains for batch in chain.batches]
        widest = map(max, zip(*(x.shape[1:] for x in arrays), strict=True))
        shape = len(chains), sum(map(len, arrays)) // len(chains), *widest
        return np.zeros(shape, np.result_type(*{x.dtype for x in arrays}))

    def move(number: int) -> None:
        own = Batch(*({name: x[number] for name, x in part.items()} for part in whole))
        for part, pieces in zip(own, zip(*chains[number].batches, strict=True), strict=True):
            for name, x in part.items():
                fill_padded(x, [piece[name] for piece in pieces])
        chains[number].batches = [own]

    whole = Batch(*({name: room(at, name) for name in part} for at, part in enumerate(chains[0].batches[0])))
    is_large = sum(x.nbytes for x in whole.sites.values()) >= _THREADS_FROM
    list(in_threads(move, range(len(chains)), threads if is_large else 1))
    return whole


def select(batch: Batch, index: Any) -> Batch:
    return Batch(*({name: values[index].copy() for name, values in part.items()} for part in batch))


def join(batches: Iterable[Batch]) -> Batch:
    return Batch(
        *(
            {name: concatenate_padded([each[name] for each in part]) for name in part[0]}
            for part in zip(*batches, strict=True)
        )
    )
