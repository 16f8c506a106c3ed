"""The loop over tokens. Each token is predicted from its window, in the way that a `Task` lays down.

A token's vector is read once, as it enters the window, and learns once, as it leaves. All the words of a window meet
the same noise words, so that each row that is fetched from memory serves several predictions.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.text.words.training.predictions import (
    AT_ONCE,
    Hidden,
    Numbers,
    Singles,
    Table,
    fetch,
    learn,
    predict,
)
from bayesembed.numerics import lanes
from bayesembed.numerics.compiling import borrowing, kernel
from bayesembed.numerics.lanes import WIDTH, load, store

Places = NDArray[np.int64]

_LONGEST_PATH = 128  # which Huffman's tree would reach only with 10**26 tokens
_AHEAD = 2  # tokens, for which rows are fetched early


class Lists(NamedTuple):
    """Word `i` has `items[starts[i]:starts[i + 1]]`."""

    items: Numbers
    starts: Places


NO_LISTS = Lists(np.zeros(0, np.int32), np.zeros(1, np.int64))


class Task(NamedTuple):
    window: int
    shrinks: bool  # whether each window's reach is drawn from 1 to `window`
    pooled: bool  # whether the window predicts by its mean, or each of its words alone
    positional: bool  # whether vectors are multiplied by weights for their place in the window
    first_text: int  # the input row of the first text's own vector, which joins every window, or else -1
    kept: Singles  # by word, the chance that subsampling keeps a token
    subwords: Lists  # further input rows, which are averaged with the word's own. Without items, there are none
    paths: Lists  # output rows that must say yes, or as ~row no. Without items, the word's own row must say yes
    noise: Numbers  # shuffled output rows that must say no
    negatives: int


@kernel
def train(
    task: Task,
    text: tuple[Numbers, Places, NDArray[np.bool_]],
    tables: tuple[Table, Table, Table],
    stretches: Places,
    speeds: NDArray[np.float64],
    seed: int,
) -> tuple[float, int]:
    """Learn from stretches of tokens, each at its share of the full rates. Return the loss and the predictions made.

    `text` has the tokens, where texts start, and which of them to read. `tables` has the inputs, the outputs, whose
    last row is a dummy that is always right, and the weights of the places.
    """
    inputs, outputs, weights = tables
    width, window, ring = inputs.rows.shape[1], task.window, 4
    while ring < 2 * window + 2:
        ring *= 2
    # The ring of tokens, the text's vector, and then what is computed from those.
    rows = 2 * ring + 1
    hidden = Hidden(lanes.aligned(rows, width), lanes.aligned(rows, width), np.zeros(ring, np.int32))
    sources, places = np.zeros((2, ring), np.int32)
    most = AT_ONCE + task.negatives + _LONGEST_PATH
    targets, signs = np.zeros(most, np.int32), np.zeros(most, np.float32)
    errors = np.zeros(most * ring + WIDTH, np.float32)
    words, texts = np.zeros((2, (stretches[:, 1] - stretches[:, 0]).max() + 1), np.int32)
    stream, loss, made = np.full(1, seed, np.uint64), 0.0, 0

    for stretch, speed in enumerate(speeds):
        size = _subsample(text, stretches[stretch, 0], stretches[stretch, 1], task.kept, words, texts, stream)
        cursor, losses = _below(len(task.noise), stream), lanes.full(0)
        for at in range(-window, size + window):
            if window and at + window < size:
                _read(task, inputs, words[at + window], hidden, (at + window) & (ring - 1))
                fetch(inputs, words[min(at + window + _AHEAD, size - 1)])
            if 0 <= at < size:
                count, reach = 0, 1 + _below(window, stream) if task.shrinks else window
                for near in range(max(at - reach, 0), min(at + reach + 1, size)):
                    sources[count], places[count] = near & (ring - 1), near - at + window
                    count += near != at and texts[near] == texts[at]
                if task.first_text >= 0:
                    _take(inputs, task.first_text + texts[at], hidden, ring)
                    sources[count], places[count] = ring, window
                    count += 1
                if count:
                    if cursor + (_AHEAD + 1) * task.negatives > len(task.noise):
                        cursor = 0
                    _fetch_targets(task, outputs, words[min(at + _AHEAD, size - 1)], cursor + _AHEAD * task.negatives)
                    asked = _list_targets(task, words[at], cursor, len(outputs.rows) - 1, targets, signs)
                    speakers = _combine(task, weights, hidden, sources, places, count, ring + 1)
                    losses += predict(hidden, speakers, outputs, targets[:asked], signs, errors, speed)
                    _share_out(task, weights, hidden, sources, places, count, speed)
                    cursor, made = cursor + task.negatives, made + speakers
                if task.first_text >= 0:
                    _give(inputs, task.first_text + texts[at], hidden, ring, 1.0, speed)
            if window and at >= window:
                _write(task, inputs, words[at - window], hidden, (at - window) & (ring - 1), speed)
        loss += lanes.total(losses)
    return loss, made


@borrowing
def _below(limit: int, stream: NDArray[np.uint64]) -> Any:
    """A random whole number, from the high bits of Knuth's congruential generator."""
    stream[0] = stream[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64((stream[0] >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@borrowing
def _subsample(
    text: tuple, first: int, last: int, kept: Singles, words: Numbers, texts: Numbers, stream: NDArray[np.uint64]
) -> int:
    tokens, starts, read = text
    size, number = 0, np.searchsorted(starts, first, side="right") - 1
    while first < last:
        end = min(starts[number + 1], last)
        for place in range(first, end if read[number] else first):
            words[size], texts[size] = tokens[place], number
            size += _below(2**24, stream) < kept[tokens[place]] * 2**24
        first, number = end, number + 1
    return size


@borrowing
def _take(inputs: Table, row: int, hidden: Hidden, slot: int) -> None:
    for start in range(0, inputs.rows.shape[1], WIDTH):
        store(hidden.values, (slot, start), load(inputs.rows, (row, start)))
        store(hidden.gradients, (slot, start), lanes.full(0))


@borrowing
def _give(inputs: Table, row: int, hidden: Hidden, slot: int, share: float, speed: float) -> None:
    for start in range(0, inputs.rows.shape[1], WIDTH):
        learn(inputs, row, start, share * load(hidden.gradients, (slot, start)), speed)


@borrowing
def _read(task: Task, inputs: Table, word: int, hidden: Hidden, slot: int) -> None:
    _take(inputs, word, hidden, slot)
    if len(task.subwords.items):
        rows = task.subwords.items[task.subwords.starts[word] : task.subwords.starts[word + 1]]
        for start in range(0, inputs.rows.shape[1], WIDTH):
            total = load(hidden.values, (slot, start))
            for row in rows:
                total += load(inputs.rows, (row, start))
            store(hidden.values, (slot, start), total * (1 / (1 + len(rows))))


@borrowing
def _write(task: Task, inputs: Table, word: int, hidden: Hidden, slot: int, speed: float) -> None:
    share = 1.0
    if len(task.subwords.items):
        rows = task.subwords.items[task.subwords.starts[word] : task.subwords.starts[word + 1]]
        share = 1 / (1 + len(rows))
        for row in rows:
            _give(inputs, row, hidden, slot, share, speed)
    _give(inputs, word, hidden, slot, share, speed)


@borrowing
def _fetch_targets(task: Task, outputs: Table, word: int, cursor: int) -> None:
    if not len(task.paths.items):
        fetch(outputs, word)
    for place in range(cursor, cursor + task.negatives):
        fetch(outputs, task.noise[place])


@borrowing
def _list_targets(task: Task, word: int, cursor: int, dummy: int, targets: Numbers, signs: Singles) -> int:
    count, targets[0], signs[0] = 1, word, 1
    if len(task.paths.items):
        count = 0
        for row in task.paths.items[task.paths.starts[word] : task.paths.starts[word + 1]]:
            targets[count], signs[count] = (row, 1) if row >= 0 else (~row, -1)
            count += 1
    for place in range(cursor, cursor + task.negatives):
        targets[count], signs[count] = task.noise[place], -1
        count += 1
    while count % AT_ONCE:
        targets[count], signs[count] = dummy, 1
        count += 1
    return count


@borrowing
def _combine(
    task: Task, weights: Table, hidden: Hidden, sources: Numbers, places: Numbers, count: int, free: int
) -> int:
    """Choose the hidden vectors that predict, and count them. Those that must be computed go in rows from `free` on."""
    speakers, each = (1, count) if task.pooled else (count, 1)
    for speaker in range(speakers):
        hidden.chosen[speaker] = free + speaker if task.pooled or task.positional else sources[speaker]
        for start in range(0, hidden.values.shape[1] if task.pooled or task.positional else 0, WIDTH):
            total = lanes.full(0)
            for i in range(speaker, speaker + each):
                values = load(hidden.values, (sources[i], start))
                total += values * load(weights.rows, (places[i], start)) if task.positional else values
            store(hidden.values, (free + speaker, start), total * (1 / each))
            store(hidden.gradients, (free + speaker, start), lanes.full(0))
    return speakers


@borrowing
def _share_out(
    task: Task, weights: Table, hidden: Hidden, sources: Numbers, places: Numbers, count: int, speed: float
) -> None:
    """Pass gradients back through `_combine`."""
    for i in range(count if task.pooled or task.positional else 0):
        speaker, share = (hidden.chosen[0], np.float32(1 / count)) if task.pooled else (hidden.chosen[i], np.float32(1))
        for start in range(0, hidden.values.shape[1], WIDTH):
            gradient = share * load(hidden.gradients, (speaker, start))
            if task.positional:
                weight = load(weights.rows, (places[i], start))
                learn(weights, places[i], start, gradient * load(hidden.values, (sources[i], start)), speed)
                gradient *= weight
            lanes.add(hidden.gradients, (sources[i], start), gradient)
