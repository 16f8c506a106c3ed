"""GloVe's weighted least squares with Gaussian priors, by AdaGrad over shuffled cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Arrays, Generator
from bayesembed.numerics import lanes
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, kernel

_RATE = 1.0  # for the first half of the training, after which it falls to zero
_FIRST_LENGTH = 0.03
_STEP_CELLS = 2**20
_AHEAD = 6  # cells, whose vectors are on their way into the cache
BIAS, _SQUARES, _PULL, _BIAS_PULL = range(4)  # the numbers that go with each vector


class Cells(NamedTuple):
    """Two rows of the table of vectors, whose product and biases should add up to the value."""

    words: NDArray[np.int32]
    contexts: NDArray[np.int32]
    values: Singles
    precisions: Singles


class LeastSquares:
    """A trainer. The table holds the words' vectors and then the contexts'. `scales` are the priors' of both parts."""

    def __init__(self, cells: Cells, n_words: int, dim: int, scales: tuple[float, float], epochs: int) -> None:
        order = np.random.default_rng(0).permutation(len(cells.words))
        self.cells, self.dim, self.scales, self.epochs = Cells._make(x[order] for x in cells), dim, scales, epochs
        self.sizes = sum(np.bincount(rows, minlength=2 * n_words) for rows in cells[:2])
        self.steps_each = len(order) // _STEP_CELLS + 1
        self.steps = epochs * self.steps_each

    def start(self, rng: Generator) -> Arrays:
        sizes = np.asarray(self.sizes)
        vectors, extras = lanes.zeros(len(sizes), lanes.padded(self.dim)), lanes.zeros(len(sizes), 4)
        vectors[:, : self.dim] = rng.standard_normal((len(sizes), self.dim), np.float32) * _FIRST_LENGTH / self.dim**0.5
        vectors[sizes == 0], extras[:, _SQUARES] = 0, 1
        extras[:, _PULL:] = 1 / np.outer(sizes.clip(1), np.square(self.scales))  # each cell bears its share of a prior
        return {"vectors": vectors, "extras": extras, "losses": np.zeros(self.epochs)}

    def advance(self, state: Arrays, step: int, rng: Generator) -> None:
        epoch, place = divmod(step, self.steps_each)
        due, rate = slice(place * _STEP_CELLS, (place + 1) * _STEP_CELLS), _RATE * min(1, 2 - 2 * step / self.steps)
        loss = descend(*(x[due] for x in self.cells), state["vectors"], state["extras"], np.float32(rate))
        state["losses"][epoch] += loss / max(len(self.cells.words), 1)

    def result(self, state: Arrays) -> Arrays:
        words, contexts = np.split(state["vectors"][:, : self.dim], 2)
        return {"vectors": (words + contexts) / 2, "losses": state["losses"]}


@kernel
def descend(
    words: NDArray,
    contexts: NDArray,
    values: Singles,
    precisions: Singles,
    vectors: Singles,
    extras: Singles,
    rate: float,
) -> float:
    """One step for each cell. Gives minus their log likelihood, but for a constant."""
    loss = 0.0
    for cell in range(len(words)):
        i, j, ahead = np.uint32(words[cell]), np.uint32(contexts[cell]), min(cell + _AHEAD, len(words) - 1)
        product, first, second = lanes.full(0), lanes.full(0), lanes.full(0)
        for at in range(0, vectors.shape[1], lanes.WIDTH):
            lanes.prefetch(vectors, (words[ahead], at))
            lanes.prefetch(vectors, (contexts[ahead], at))
            x, y = lanes.load(vectors, (i, at)), lanes.load(vectors, (j, at))
            product, first, second = product + x * y, first + x * x, second + y * y
        lanes.prefetch(extras, (words[ahead],))
        lanes.prefetch(extras, (contexts[ahead],))
        miss = lanes.total(product) + extras[i, BIAS] + extras[j, BIAS] - values[cell]
        slope = precisions[cell] * miss
        loss += slope * miss / 2
        keep_x, move_x = _step(extras, i, slope, lanes.total(second), rate)
        keep_y, move_y = _step(extras, j, slope, lanes.total(first), rate)
        for at in range(0, vectors.shape[1], lanes.WIDTH):
            x, y = lanes.load(vectors, (i, at)), lanes.load(vectors, (j, at))
            lanes.store(vectors, (i, at), keep_x * x - move_x * y)
            lanes.store(vectors, (j, at), keep_y * y - move_y * x)
    return loss


@borrowing
def _step(extras: Singles, row: int, slope: float, partner: float, rate: float) -> tuple[float, float]:
    """Move a row's bias, and give the factors of its vector and its partner's, whose squared length is `partner`.

    A row has one sum of squared gradients, not one for each coordinate, which halves the memory that a step reads.
    """
    one = np.float32(1)
    extras[row, _SQUARES] += slope * slope * (partner + one)
    step = rate / np.sqrt(extras[row, _SQUARES])
    extras[row, BIAS] -= step * (slope + extras[row, _BIAS_PULL] * extras[row, BIAS])
    keep = one / (one + step * extras[row, _PULL])  # an implicit step, which no prior can make overshoot
    return keep, keep * step * slope
