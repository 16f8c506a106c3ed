"""Stochastic gradient descent on the common driver, which brings threads, progress, Ctrl-C and checkpoints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference import driver
from bayesembed.inference.engine import Arrays, Batch, Engine, Generator, Sampler, Target

Positions = NDArray[np.int64]

_ROUND_TOKENS = 200_000
_FEWEST_ROUNDS = 16  # over which the rate falls


class Lesson(NamedTuple):
    """One network to train."""

    start: Callable[[Generator], Arrays]
    learn: Callable[[Arrays, Positions, float, Generator], None]  # from these texts, at this share of the full rate
    texts: Positions


@dataclass
class Trainer:
    """Runs one stage after another. The networks of a stage are trained side by side."""

    tokens: int
    seed: int
    controls: driver.Controls
    whole: bool = True  # if not, `max_time` cut a stage short

    def train(self, lessons: Sequence[Lesson], epochs: int) -> list[Arrays]:
        self.seed += 1
        descent = _Descent(lessons, epochs, max(-(-self.tokens // _ROUND_TOKENS), -(-_FEWEST_ROUNDS // epochs)))
        controls, target = self.controls.remaining(), Target(None, {})
        run = driver.run(descent, target, chains=len(lessons), draws=1, seed=self.seed, enough=bool, controls=controls)
        if run.ending == "interrupt":
            raise KeyboardInterrupt
        self.whole &= run.warmed
        return [{name: x for name, x in state.items() if name not in ("lesson", "order")} for state in run.states]


class _Descent(Engine):
    """Each chain takes a lesson, and its warm-up is the training. The rate falls in a straight line."""

    name, exact, max_draws = "training", False, 1

    def __init__(self, lessons: Sequence[Lesson], epochs: int, parts: int) -> None:
        self.lessons, self.parts, self.warmup, self.started = lessons, parts, epochs * parts, 0

    def sampler(self, target: Target) -> Sampler:
        return self

    def start(self, rng: Generator) -> Arrays:
        lesson, self.started = self.lessons[self.started], self.started + 1
        return lesson.start(rng) | {"lesson": np.array(self.started - 1), "order": lesson.texts.copy()}

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        for step in steps:
            if step % self.parts == 0:
                rng.shuffle(state["order"])
            texts = np.array_split(state["order"], self.parts)[step % self.parts]
            self.lessons[int(state["lesson"])].learn(state, texts, 1 - step / self.warmup, rng)

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        return Batch({"done": np.ones(len(steps))}, {})
