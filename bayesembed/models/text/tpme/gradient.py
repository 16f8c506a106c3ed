"""The log likelihood of the recipients and its gradient, given the tokens' topics and with the slots summed out."""

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.text.topics.tokens import Texts
from bayesembed.models.text.tpme.layout import (
    BOND,
    DYAD,
    LEVEL,
    OWNED,
    POPULARITY,
    POSITION,
    RECEIVER,
    SENDER,
    SUMMED,
    USED,
    WORD,
    Layout,
    Rows,
)
from bayesembed.models.text.tpme.odds import (
    Unknowns,
    distances,
    fill_topic_odds,
    fill_word_odds,
    has,
    joint_odds,
    mark_recipients,
)
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, kernel, subroutine, uncounted
from bayesembed.numerics.lanes import WIDTH, add, aligned, clear, full, if_positive, load, log, magnitude, store, total


@kernel
def topic_shares(texts: Texts, topics: NDArray[np.int16], n_topics: int) -> Rows:
    """The share of each message's tokens in each of its topics."""
    starts, tally, size = np.zeros_like(texts.starts), np.zeros(n_topics, np.int64), 0
    columns, values = np.empty(len(topics), np.int64), np.empty(len(topics), np.float32)
    for message in range(len(starts) - 1):
        first, stop = texts.starts[message], texts.starts[message + 1]
        for token in range(first, stop):
            tally[topics[token]] += 1
        for token in range(first, stop):
            if tally[topics[token]]:
                columns[size], values[size] = topics[token], tally[topics[token]] / (stop - first)
                tally[topics[token]] = 0
                size += 1
        starts[message + 1] = size
    return Rows(starts, columns[:size], values[:size])


@uncounted
def _pass_back(layout: Layout, at: Unknowns, sender: int, by_affinity: Singles, slopes: Unknowns) -> None:
    """Carry the slopes by one sender's affinities back to the effects that make them."""
    blocks, shared, width = layout.blocks, layout.n_topics, at.effects.shape[1]
    for topic in range(layout.n_topics):
        sums, first = full(0), blocks[POSITION] + topic * layout.dim
        for start in range(0, width, WIDTH):
            slope = load(by_affinity, (topic, start))
            sums += slope
            add(by_affinity, (shared, start), slope)
            if has(layout, RECEIVER):
                add(slopes.effects, (blocks[RECEIVER] + topic, start), slope)
            store(by_affinity, (topic, start), slope / distances(layout, at.effects, topic, sender, start))
        slopes.effects[topic // width, topic % width] += total(sums)
        for row in range(first, first + layout.dim):
            sums = full(0)
            for start in range(0, width, WIDTH):
                pull = load(by_affinity, (topic, start)) * (load(at.effects, (row, start)) - at.effects[row, sender])
                add(slopes.effects, (row, start), -pull)
                sums += pull
            slopes.effects[row, sender] += total(sums)
    for person in range(layout.n_people):
        shared_slope = by_affinity[shared, person]
        slopes.scalars[LEVEL] += shared_slope
        if has(layout, DYAD):
            slopes.effects[blocks[SENDER], sender] += shared_slope
            slopes.effects[blocks[POPULARITY], person] += shared_slope
            slopes.effects[blocks[BOND] + min(sender, person), max(sender, person)] += shared_slope
            slopes.effects[blocks[DYAD] + sender, person] += shared_slope


@uncounted
def _pass_back_echoes(layout: Layout, slopes: Unknowns) -> None:
    for first in range(0, layout.ownership.size, SUMMED):
        used, owned = full(0), full(0)
        for cell in range(first, min(first + SUMMED, layout.ownership.size), WIDTH):
            ownership, slope = load(layout.ownership, (0, cell)), load(slopes.effects, (layout.blocks[WORD], cell))
            used += if_positive(ownership, slope, 0)
            owned += ownership * slope
        slopes.scalars[USED] += total(used)
        slopes.scalars[OWNED] += total(owned)


@borrowing
def _pass_back_words(layout: Layout, message: int, by_person: Singles, slopes: Unknowns) -> None:
    features, width = layout.features, len(by_person)
    entries = range(np.uint64(features.starts[message]), np.uint64(features.starts[message + 1]))
    for start in range(0, width, 2 * WIDTH):
        is_pair = start + WIDTH < width
        left, right = load(by_person, (start,)), load(by_person, (start + WIDTH * is_pair,))
        for entry in entries:
            row, weight = layout.blocks[WORD] + features.columns[entry], features.values[entry]
            add(slopes.effects, (row, start), weight * left)
            if is_pair:
                add(slopes.effects, (row, start + WIDTH), weight * right)


@subroutine
def log_likelihood(layout: Layout, shares: Rows, at: Unknowns, slopes: Unknowns, measuring: bool) -> float:
    """Write the gradient to `slopes`. The value is returned only when `measuring`, since it costs a logarithm more."""
    width, value = at.effects.shape[1], 0.0
    topic_odds, by_affinity = aligned(layout.n_topics + 1, width), aligned(layout.n_topics + 1, width)
    word_odds, signs, by_person = aligned(1, width)[0], aligned(1, width)[0], aligned(1, width)[0]
    parts = aligned(layout.n_topics, WIDTH)
    slopes.scalars[:] = 0
    clear(slopes.effects)
    signs[: layout.n_people] = -1
    for sender in range(layout.n_people):
        if layout.sent.starts[sender] == layout.sent.starts[sender + 1]:
            continue
        fill_topic_odds(layout, at, sender, topic_odds)
        clear(by_affinity)
        signs[sender] = 0
        for place in range(layout.sent.starts[sender], layout.sent.starts[sender + 1]):
            message, logs, by_message = layout.sent.columns[place], full(0), full(0)
            first, n_shares = (
                np.uint64(shares.starts[message]),
                np.uint64(shares.starts[message + 1] - shares.starts[message]),
            )
            fill_word_odds(layout, at, message, word_odds)
            mark_recipients(layout, message, signs, 1)
            for start in range(0, width, WIDTH):
                factor, sign, likelihood, sums = load(word_odds, (start,)), load(signs, (start,)), full(0), full(0)
                for k in range(n_shares):
                    odds = joint_odds(load(topic_odds, (shares.columns[first + k], start)), factor)
                    against = 1 / (1 + odds)
                    missed = shares.values[first + k] * against
                    likelihood += if_positive(sign, missed * odds, missed)
                    store(parts, (k,), missed * odds * against)
                scale = sign / likelihood
                for k in range(n_shares):
                    slope = load(parts, (k,)) * scale
                    add(by_affinity, (shares.columns[first + k], start), slope)
                    sums += slope
                store(by_person, (start,), sums)
                by_message += sums
                if measuring:
                    logs += magnitude(sign) * log(likelihood)
            mark_recipients(layout, message, signs, -1)
            _pass_back_words(layout, message, by_person, slopes)
            value += total(logs)
            slopes.scalars[USED] -= layout.mean_echoes[message, 0] * total(by_message)
            slopes.scalars[OWNED] -= layout.mean_echoes[message, 1] * total(by_message)
        signs[sender] = -1
        _pass_back(layout, at, sender, by_affinity, slopes)
    _pass_back_echoes(layout, slopes)
    return value
