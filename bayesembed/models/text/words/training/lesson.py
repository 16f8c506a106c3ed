"""Stochastic gradient ascent on the posterior of a `Layout`: its tables, its rates and the order of the text."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.text.words import gauge
from bayesembed.models.text.words.parts import Part
from bayesembed.models.text.words.training.layout import Layout
from bayesembed.models.text.words.training.loop import Task, train
from bayesembed.models.text.words.training.predictions import SURE, Table
from bayesembed.numerics import lanes
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.threads import in_threads

# The columns that follow a vector's own. Each is 1 in one table, and holds this in the other.
OUTPUT_BIAS, INPUT_BIAS, OFFSET = range(3)
TABLES = ("inputs", "outputs", "weights")

RATE = 0.1  # at the start, for a row that is seldom used. It falls to zero in a straight line
_MANY_USES = 10_000  # past which a row's rate falls with the root of its uses, as under AdaGrad
_USUAL_NEIGHBOURS = 6
_FIRST_LENGTH = 0.1
_STEP_TOKENS, _LONGEST_STRETCH, _SHORTEST_STRETCH = 2**17, 4096, 256
_NOISE_PER_WORD, _LEAST_NOISE = 32, 2**16


class Lesson:
    """A trainer. With several `threads` it is lock-free, and its result depends on their timing."""

    def __init__(self, layout: Layout, part: Part, epochs: int, threads: int = 1) -> None:
        self.layout, self.part, self.epochs, self.threads = layout, part, epochs, threads
        self.stretches = _stretches(part.starts)
        self.steps_each = -(-layout.corpus.n_tokens // (_STEP_TOKENS * threads))
        self.steps, self.width = epochs * self.steps_each, lanes.padded(layout.dim + OFFSET + 1)
        # Pooling divides a gradient among the window, and otherwise the window's gradients add up.
        neighbours = layout.neighbours + layout.has_texts
        self.output_rate = RATE * (1 if layout.pooled else min(_USUAL_NEIGHBOURS / neighbours, 1))
        self.input_rate = self.output_rate * (min(neighbours, _USUAL_NEIGHBOURS) if layout.pooled else 1)
        self.input_rate /= 1 if layout.negatives else 2  # a path through the tree asks more questions
        self.paces = self._paces()

    def start(self, rng: Generator) -> Arrays:
        layout, dim = self.layout, self.layout.dim
        inputs, outputs, weights = (lanes.zeros(len(pace), self.width) for pace, _ in self.paces)
        inputs[:, :dim] = rng.standard_normal((len(inputs), dim), np.float32) * (_FIRST_LENGTH / dim**0.5)
        inputs[:, [dim + OUTPUT_BIAS, dim + OFFSET]] = weights[:] = 1
        outputs[:-1, dim + INPUT_BIAS], outputs[:, dim + OFFSET] = layout.has_input_bias, [*layout.offsets, SURE]
        state = {"noise": self.noise(rng), "order": self.stretches.copy(), "tallies": np.zeros((self.epochs, 2))}
        return state | {"inputs": inputs, "outputs": outputs, "weights": weights}

    def noise(self, rng: Generator | np.random.RandomState) -> NDArray[np.int32]:
        """Noise words in their proportions, shuffled, to be read in order."""
        chances = self.layout.outputs.noise
        size = max(_NOISE_PER_WORD * len(chances), _LEAST_NOISE) if self.layout.negatives else 0
        return rng.permutation(chances.cumsum().searchsorted((np.arange(size) + 0.5) / max(size, 1)).astype(np.int32))

    def advance(self, state: Arrays, step: int, rng: Generator) -> None:
        (epoch, place), count = divmod(step, self.steps_each), len(self.stretches)
        if place == 0:
            state["order"] = self.stretches[rng.permutation(count)]
        due = np.arange(place * count // self.steps_each, (place + 1) * count // self.steps_each)
        shares = [due[thread :: self.threads] for thread in range(min(self.threads, len(due)))]
        seeds = rng.integers(2**63, size=len(shares)).tolist()
        tables = tuple(Table(state[name], *pace) for name, pace in zip(TABLES, self.paces, strict=True))
        learn = partial(train, self.task(state["noise"]), (np.asarray(self.layout.corpus.tokens), *self.part), tables)

        def run(thread: int) -> tuple[float, int]:
            speeds = 1 - (epoch + shares[thread] / count) / self.epochs
            return learn(state["order"][shares[thread]], speeds, seeds[thread])

        for tally in in_threads(run, range(len(shares)), self.threads):
            state["tallies"][epoch] += tally

    def task(self, noise: NDArray[Any]) -> Task:
        layout = self.layout
        form = layout.window, layout.shrinks, layout.pooled, layout.positional
        first_text, kept = layout.corpus.n_words if layout.has_texts else -1, layout.kept.astype(np.float32)
        return Task(*form, first_text, kept, layout.subwords, layout.outputs.paths, noise, layout.negatives)

    def result(self, state: Arrays) -> Arrays:
        """Word vectors in the balanced gauge, and subwords' if there are any."""
        layout, dim, n_words = self.layout, self.layout.dim, self.layout.corpus.n_words
        rows = state["inputs"][:, :dim]
        vectors = layout.mixing.astype(np.float32) @ rows[: layout.mixing.shape[1]]
        contexts = state["outputs"][:-1, :dim] * state["weights"][:, :dim].mean(axis=0)
        balance = gauge.balancing(*self._covariances(vectors, contexts))
        found = {"vectors": vectors @ balance, "losses": mean_losses(state)}
        return found | ({"subwords": rows[n_words:] @ balance} if len(layout.subwords.items) else {})

    def _covariances(self, vectors: Singles, contexts: Singles) -> tuple[Floats, Floats]:
        layout, uses = self.layout, self.layout.corpus.uses * self.layout.kept
        of_words = gauge.covariance(vectors, weights := uses / uses.sum())
        if layout.negatives:
            return of_words, gauge.covariance(contexts, weights)
        # The forks divide among them the variance of the contexts that the leaves stand for.
        yes, no = layout.outputs.answers(weights)
        return of_words, contexts.T * (yes * no / (yes + no)) @ contexts

    def pace(self, rate: float, uses: Floats, sharers: Floats | float = 1) -> Singles:
        """The `pace` of rows that are used so often in an epoch."""
        rates, shares = rate * sharers / np.sqrt(1 + uses * self.epochs / _MANY_USES), 1 / uses.clip(1) / sharers
        # An implicit step, which no prior can make overshoot.
        return np.column_stack([rates / (1 + rates * shares / self.layout.scale**2), shares]).astype(np.float32)

    def text_uses(self, lengths: NDArray[np.int64]) -> Floats:
        return lengths * np.average(self.layout.kept, weights=self.layout.corpus.uses)

    def _paces(self) -> list[tuple[Singles, Singles]]:
        """The `pace` and the `columns` of each table."""
        layout, uses = self.layout, self.part.uses(self.layout.corpus) * self.layout.kept
        inputs = self.pace(self.input_rate, uses @ (layout.mixing > 0), layout.sharers)
        if layout.has_texts:
            inputs = np.vstack([inputs, self.pace(self.input_rate, self.text_uses(np.diff(self.part.starts)))])
        outputs = np.vstack([self.pace(self.output_rate, np.add(*layout.outputs.answers(uses))), np.zeros(2, "f4")])
        weights = self.pace(self.input_rate, np.full(2 * layout.window + 1, uses.sum()))
        weights[:, 1] = 0  # they are so well known that their prior is flat
        biases = INPUT_BIAS if layout.has_input_bias else None, OUTPUT_BIAS, None
        return list(zip((inputs, outputs, weights), map(self._columns, biases), strict=True))

    def _columns(self, bias: int | None) -> Singles:
        columns, dim = lanes.zeros(2, self.width), self.layout.dim
        columns[0, :dim], columns[1, :dim] = 1, self.layout.scale**-2
        if bias is not None:
            columns[:, dim + bias] = 1
        return columns


def mean_losses(state: Arrays) -> Floats:
    return state["tallies"][:, 0] / state["tallies"][:, 1].clip(1)


def _stretches(starts: NDArray[Any]) -> NDArray[Any]:
    """The ends of runs of tokens, which are read in a random order. They end with a text if they can."""
    size = int(np.clip(starts[-1] // 256, _SHORTEST_STRETCH, _LONGEST_STRETCH))
    grid = np.arange(0, starts[-1], size)
    next_text = starts[starts.searchsorted(grid)]
    cuts = np.unique(np.append(np.where(next_text - grid < size, next_text, grid), starts[-1]))
    return np.column_stack([cuts[:-1], cuts[1:]])
