"""The Gibbs update of the tokens' topics, when each possible recipient follows one token of the message.

Those choices, the slots, are drawn afresh for each message just before its tokens are, so they are never stored.
"""

from typing import Any

import numpy as np

from bayesembed.models.text.topics.groups import resample_group
from bayesembed.models.text.topics.tokens import Counts, Texts, begin_sweep, resample_text, width_of
from bayesembed.models.text.tpme.layout import Layout
from bayesembed.models.text.tpme.odds import Unknowns, fill_topic_odds, fill_word_odds, joint_odds, mark_recipients
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, kernel
from bayesembed.numerics.lanes import WIDTH, aligned, full, load, maximum, minimum, store, uniform


@borrowing
def _likelihood(odds: Any, received: bool) -> Any:
    odds = min(max(odds, np.float32(1e-15)), np.float32(1e15))
    return (odds if received else np.float32(1)) / (np.float32(1) + odds)


@borrowing
def _weigh_tokens(
    counts: Counts, first: int, stop: int, odds: Singles, person: int, factor: float, received: bool, share: float
) -> int:
    """Draw a token in proportion to the likelihood under its topic."""
    left = 0.0
    for token in range(first, stop):
        left += _likelihood(odds[person, counts.topics[token]] * factor, received)
    left *= share
    for token in range(first, stop):
        left -= _likelihood(odds[person, counts.topics[token]] * factor, received)
        if left <= 0:
            break
    return token


@kernel
def resample_with_slots(layout: Layout, at: Unknowns, texts: Texts, counts: Counts, rng: np.random.Generator) -> None:
    people, topics = at.effects.shape[1], width_of(counts)
    by_topic, by_person = aligned(layout.n_topics + 1, people), aligned(people, topics)
    word_odds, signs, tosses = aligned(1, people)[0], aligned(1, people)[0], aligned(2, people)
    pulls, repeats = aligned((texts.starts[1:] - texts.starts[:-1]).max(), topics), np.zeros(texts.n_words, np.float32)
    begin_sweep(counts)
    for sender in range(layout.n_people):
        messages = layout.sent.columns[layout.sent.starts[sender] : layout.sent.starts[sender + 1]]
        if len(messages):
            fill_topic_odds(layout, at, sender, by_topic)
            by_person[:, : layout.n_topics] = by_topic[: layout.n_topics].T
        for message in messages:
            first, stop = texts.starts[message], texts.starts[message + 1]
            fill_word_odds(layout, at, message, word_odds)
            mark_recipients(layout, message, signs, 1)
            for start in range(0, people, WIDTH):
                store(tosses, (0, start), minimum(uniform(rng) * (stop - first), stop - first - 0.5))
                store(tosses, (1, start), uniform(rng))
            for token in range(stop - first):
                for block in range(0, topics, WIDTH):
                    store(pulls, (token, block), full(1))
            for person in range(layout.n_people):
                if person == sender:
                    continue
                # A token picked blindly is accepted with its likelihood, which is near 1 for most people.
                factor, received, token = word_odds[person], signs[person] > 0, first + int(tosses[0, person])
                current = _likelihood(by_person[person, counts.topics[token]] * factor, received)
                if tosses[1, person] > current:
                    token = _weigh_tokens(counts, first, stop, by_person, person, factor, received, rng.random())
                    current = _likelihood(by_person[person, counts.topics[token]] * factor, received)
                for block in range(0, topics, WIDTH):
                    odds = joint_odds(load(by_person, (person, block)), factor)
                    # Relative to the token's present topic, so that a long product stays in range.
                    ratio = (odds if received else full(1)) / (current + current * odds)
                    pull = load(pulls, (token - first, block)) * ratio
                    store(pulls, (token - first, block), minimum(maximum(pull, 1e-20), 1e20))
            mark_recipients(layout, message, signs, 0)
            resample_text(texts, counts, message, pulls, rng)
            resample_group(texts, counts, message, pulls, repeats, rng)
