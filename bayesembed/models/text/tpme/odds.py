"""The odds that each person receives a message, in two factors: one from its sender and a topic, one from its words."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.text.tpme.layout import (
    BOND,
    DYAD,
    LEVEL,
    OWNED,
    POPULARITY,
    POSITION,
    RECEIVER,
    SENDER,
    SMOOTHING,
    USED,
    WORD,
    Layout,
)
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, uncounted
from bayesembed.numerics.lanes import WIDTH, Lanes, exp, full, if_positive, load, maximum, minimum, sqrt, store


class Unknowns(NamedTuple):
    """Values of the unknowns, or the slopes of the log likelihood by them."""

    scalars: NDArray[np.float64]
    effects: Singles  # with a row for every word, where only some have effects of their own


@borrowing
def has(layout: Layout, kind: int) -> bool:
    return layout.blocks[kind + 1] > layout.blocks[kind]


@borrowing
def distances(layout: Layout, effects: Singles, topic: int, sender: int, start: int) -> Lanes:
    squared, first = full(SMOOTHING), layout.blocks[POSITION] + topic * layout.dim
    for row in range(first, first + layout.dim):
        gap = load(effects, (row, start)) - effects[row, sender]
        squared += gap * gap
    return sqrt(squared)


@uncounted
def fill_topic_odds(layout: Layout, at: Unknowns, sender: int, odds: Singles) -> None:
    """One sender's odds by topic and recipient. `odds` has one more row, for scratch."""
    effects, blocks, shared, width = at.effects, layout.blocks, layout.n_topics, at.effects.shape[1]
    odds[shared] = at.scalars[LEVEL]
    if has(layout, DYAD):
        for person in range(layout.n_people):
            bond = effects[blocks[BOND] + min(sender, person), max(sender, person)]
            traits = effects[blocks[SENDER], sender] + effects[blocks[POPULARITY], person]
            odds[shared, person] += traits + bond + effects[blocks[DYAD] + sender, person]
    for topic in range(layout.n_topics):
        intercept = effects[topic // width, topic % width]
        for start in range(0, width, WIDTH):
            affinity = load(odds, (shared, start)) + intercept - distances(layout, effects, topic, sender, start)
            if has(layout, RECEIVER):
                affinity += load(effects, (blocks[RECEIVER] + topic, start))
            store(odds, (topic, start), exp(affinity))


@uncounted
def add_echoes(layout: Layout, at: Unknowns) -> None:
    """Add to the words' own effects what follows from who writes them."""
    first, used, owned = layout.blocks[WORD], np.float32(at.scalars[USED]), np.float32(at.scalars[OWNED])
    with_own = (layout.blocks[-1] - first) * at.effects.shape[1]
    for cell in range(0, layout.ownership.size, WIDTH):
        ownership, own = (
            load(layout.ownership, (0, cell)),
            load(at.effects, (first, cell)) if cell < with_own else full(0),
        )
        store(at.effects, (first, cell), own + if_positive(ownership, used + owned * ownership, 0))


@borrowing
def fill_word_odds(layout: Layout, at: Unknowns, message: int, odds: Singles) -> None:
    features, first = layout.features, layout.blocks[WORD]
    centre = at.scalars[USED] * layout.mean_echoes[message, 0] + at.scalars[OWNED] * layout.mean_echoes[message, 1]
    entries = range(np.uint64(features.starts[message]), np.uint64(features.starts[message + 1]))
    for start in range(0, len(odds), 2 * WIDTH):  # two sums at once share the work of finding each word's row
        second = min(start + WIDTH, len(odds) - WIDTH)
        sums, others = full(-centre), full(-centre)
        for entry in entries:
            row, weight = first + features.columns[entry], features.values[entry]
            sums += weight * load(at.effects, (row, start))
            others += weight * load(at.effects, (row, second))
        store(odds, (start,), exp(sums))
        store(odds, (second,), exp(others))


@borrowing
def joint_odds(topic_odds: Lanes, word_odds: Lanes) -> Lanes:
    """Their product, kept clear of overflow and of slow subnormal numbers."""
    return minimum(maximum(topic_odds * word_odds, 1e-15), 1e15)


@borrowing
def mark_recipients(layout: Layout, message: int, signs: Singles, sign: int) -> None:
    for entry in range(layout.recipients.starts[message], layout.recipients.starts[message + 1]):
        signs[layout.recipients.columns[entry]] = sign
