"""The two ways to turn the choice of a word into questions of yes or no."""

import heapq
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesembed.models.text.words.training.loop import NO_LISTS, Lists
from bayesembed.numerics.arrays import Floats


class Outputs(NamedTuple):
    """Output rows, and the questions that predicting a word asks of them."""

    paths: Lists
    yes: sparse.csr_array  # by word and row
    no: sparse.csr_array
    noise: Floats  # the chance that a noise word is each row
    negatives: int

    def answers(self, predicted: Floats) -> tuple[Floats, Floats]:
        """How often each row should say yes and no, given how often each word is predicted along the last axis."""
        from_noise = self.negatives * predicted.sum(axis=-1, keepdims=True) * self.noise
        return predicted @ self.yes, predicted @ self.no + from_noise


def negative_sampling(uses: Floats, negatives: int, power: float) -> Outputs:
    """A row for each word, which tells it from noise words."""
    yes, noise = sparse.eye_array(len(uses), format="csr"), uses**power
    return Outputs(NO_LISTS, yes, sparse.csr_array(yes.shape), noise / noise.sum(), negatives)


def hierarchical_softmax(uses: Floats) -> Outputs:
    """A row for each fork of a Huffman tree, whose leaves are the words."""
    n_words = len(uses)
    forks, heap = np.zeros(2 * n_words - 1, np.int32), sorted(zip(uses.tolist(), range(n_words), strict=True))
    for fork in range(n_words - 1):
        (light, left), (heavy, right) = heapq.heappop(heap), heapq.heappop(heap)
        forks[left], forks[right] = fork, ~fork
        heapq.heappush(heap, (light + heavy, n_words + fork))

    words, nodes, levels = np.arange(n_words), np.arange(n_words), []
    while len(words):
        levels.append((words, steps := forks[nodes]))
        nodes = n_words + np.maximum(steps, ~steps)
        words, nodes = words[nodes < len(forks) - 1], nodes[nodes < len(forks) - 1]
    words, steps = map(np.concatenate, zip(*levels, strict=True))
    paths = Lists(steps[words.argsort(kind="stable")], np.append(0, np.bincount(words).cumsum()))
    yes, no = (
        sparse.csr_array((np.ones(side.sum()), (words[side], rows[side])), (n_words, n_words - 1))
        for side, rows in ((steps >= 0, steps), (steps < 0, ~steps))
    )
    return Outputs(paths, yes, no, np.zeros(n_words - 1), 0)
