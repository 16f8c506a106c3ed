"""Two-view embeddings of regions, in compiled code.

Texts are cut into passages. One view is a region, and the other is the rest of its passage. The embedding is the hidden
layer of a network that predicts the second from the first, under square loss.
"""

import math

import numpy as np

from bayesembed.models.text.classifiers.layers import add_to_row, times_row
from bayesembed.models.text.classifiers.regions import Layer, Texts, convolve
from bayesembed.models.text.classifiers.training import Positions
from bayesembed.numerics import lanes
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import kernel, subroutine
from bayesembed.numerics.lanes import WIDTH

_PASSAGE = 200  # words, at most
_RUN = 20  # words that are read from one random place, in search of absent ones
_LONGEST_STRIDE = 5
_MEMORY = 0.01  # the weight of one passage in the teacher's usual features


@kernel
def learn_view(
    texts: Texts,
    chosen: Positions,
    view: Layer,
    head: Singles,
    teacher: Layer,
    usual: Singles,
    rates: tuple[float, float],
    rng: np.random.Generator,
) -> None:
    """A step on each passage. The head predicts the teacher's features, or words if the teacher has no columns."""
    stride, marks = min(view.size, _LONGEST_STRIDE), np.zeros(len(head), np.int64)
    for text in chosen:
        start, length = texts.starts[text], texts.starts[text + 1] - texts.starts[text]
        passages = -(-length // _PASSAGE)
        for passage in range(passages):
            first, end = start + length * passage // passages, start + length * (passage + 1) // passages
            centres = np.arange(first + int(rng.random() * stride), end, stride)
            if teacher.table.shape[1]:
                outputs, targets = _features(texts, text, first, end, centres, view.size, teacher, usual)
            else:
                outputs, targets = _words(texts, first, end, centres, view.size, marks, rng)
            if targets.size:
                _step(texts, text, centres, view, head, outputs, targets, rates)


@subroutine
def _words(
    texts: Texts, first: int, end: int, centres: Positions, size: int, marks: Positions, rng: np.random.Generator
) -> tuple[Positions, Singles]:
    """The passage's words, with the target 1, and those of as many tokens from elsewhere, with the target -1.

    A word that is in both is left out, as stop words nearly always are. A region's own words have no target: NaN.
    `marks` is zero before and after.
    """
    tokens, met, count, other = texts.grams[0], np.empty(2 * (end - first), np.int64), 0, 0
    for at in range(first, end):
        other = int(rng.random() * len(tokens)) if (at - first) % _RUN == 0 else (other + 1) % len(tokens)
        for side, word in ((1, tokens[at]), (2, tokens[other])):
            if word >= 0:
                met[count] = word
                count += marks[word] == 0
                marks[word] |= side
    words, signs, kept = np.empty(count, np.int64), np.empty(count, np.float32), 0
    for word in met[:count]:
        words[kept], signs[kept] = word, 1 if marks[word] == 1 else -1
        kept += marks[word] < 3
        marks[word] = kept * (marks[word] < 3)  # one more than its column
    targets = np.empty((len(centres), kept), np.float32)
    for region, centre in enumerate(centres):
        for column in range(kept):
            targets[region, column] = signs[column]
        for word in tokens[max(centre - (size - 1) // 2, first) : min(centre + size // 2 + 1, end)]:
            if word >= 0 and marks[word]:
                targets[region, marks[word] - 1] = np.nan
    for word in met[:count]:
        marks[word] = 0
    return words[:kept], targets


@subroutine
def _features(
    texts: Texts, text: int, first: int, end: int, centres: Positions, size: int, teacher: Layer, usual: Singles
) -> tuple[Positions, Singles]:
    """The teacher's features, pooled over the regions of the passage that do not overlap each of these."""
    stride, reach = 1 if teacher.places > 1 else min(size, _LONGEST_STRIDE), (size + teacher.size + 1) // 2
    others, targets = np.arange(first, end, stride), np.zeros((len(centres), len(usual)), np.float32)
    responses = np.empty((len(others), len(usual)), np.float32)
    convolve(texts, text, others, teacher, responses, np.int64(0))
    for at in range(0, len(usual), WIDTH):
        best, other = lanes.full(0), 0
        for region in range(len(centres)):
            while others[other] <= centres[region] - reach and other < len(others) - 1:
                best, other = lanes.maximum(best, lanes.load(responses, (other, at))), other + 1
            lanes.store(targets, (region, at), best)
        best, other, mean = lanes.full(0), len(others) - 1, lanes.load(usual, (at,))
        for region in range(len(centres) - 1, -1, -1):
            while others[other] >= centres[region] + reach:
                best, other = lanes.maximum(best, lanes.load(responses, (other, at))), other - 1
            unusual = lanes.maximum(best, lanes.load(targets, (region, at))) - mean
            lanes.store(targets, (region, at), unusual)
            lanes.add(usual, (at,), _MEMORY / len(centres) * unusual)
    return np.arange(len(usual)), targets


@subroutine
def _step(
    texts: Texts,
    text: int,
    centres: Positions,
    view: Layer,
    head: Singles,
    outputs: Positions,
    targets: Singles,
    rates: tuple[float, float],
) -> None:
    """Down the square loss. Steps are damped, since a text that repeats itself would make them overshoot."""
    dim = head.shape[1]
    hidden, used = np.empty((len(centres), dim), np.float32), np.zeros((len(outputs), dim), np.float32)
    rows, values, bounds = convolve(texts, text, centres, view, hidden, np.int64(0))
    curvature = 0.0
    for region in range(len(centres)):
        for at in range(0, dim, WIDTH):
            lanes.store(hidden, (region, at), lanes.maximum(lanes.load(hidden, (region, at)), 0))
        curvature += times_row(hidden, region, hidden[region])
    for column, output in enumerate(outputs):
        add_to_row(used, column, 1.0, head[output])
    errors = np.dot(hidden, used.T)
    for region in range(len(centres)):
        for column in range(len(outputs)):
            error = targets[region, column] - errors[region, column]
            errors[region, column] = 0 if math.isnan(error) else error
    slopes, head_slopes = np.dot(errors, used), np.dot(errors.T, hidden)
    for column, output in enumerate(outputs):
        add_to_row(head, output, rates[1] / max(1, rates[1] * curvature), head_slopes[column])
    for region in range(len(centres)):
        slope = slopes[region]
        for at in range(0, dim, WIDTH):
            lanes.store(slope, (at,), lanes.if_positive(lanes.load(hidden, (region, at)), lanes.load(slope, (at,)), 0))
        rate = rates[0] / max(1, 10 * rates[0] * math.sqrt(times_row(slopes, region, slope)))
        for entry in range(bounds[region] + 1, bounds[region + 1]):  # the bias stays zero, so no neuron dies
            add_to_row(view.table, rows[entry], rate * values[entry], slope)


@kernel
def respond(texts: Texts, chosen: Positions, centres: Positions, view: Layer) -> Singles:
    """To one region of each chosen text, before the relu."""
    out = np.empty((len(chosen), view.table.shape[1]), np.float32)
    for row, text in enumerate(chosen):
        convolve(texts, text, centres[row : row + 1], view, out[row : row + 1], np.int64(0))
    return out
