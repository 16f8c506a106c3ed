"""The collapsed sweep of LDA through sixteen texts abreast, one in each lane.

Within a text each draw waits for the one before, which leaves a processor mostly idle. Tokens of different texts and
different words are tied only by the topics' sizes. So a round takes sixteen such tokens out, draws each as if it were
the only one, and corrects for the sizes with one Metropolis test. That nearly always passes, unless topics are tiny.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from bayesembed.models.text.topics.tokens import NO_WORD, TOTAL, Counts, Texts
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, inline, kernel
from bayesembed.numerics.lanes import (
    WIDTH,
    Lanes,
    aligned,
    equals,
    exceeds,
    four_columns,
    full,
    load,
    magnitude,
    positive_bits,
    prefetch,
    running_total,
    store,
    uniform,
)
from bayesembed.numerics.scalars import below

_IDLE = np.uint32(2**32 - 1)
# Beyond these, one text at a time is as quick: the topics, the busy lanes of an average round, and the tokens.
_MOST_TOPICS, _FEWEST_BUSY, _FEWEST_TOKENS = 2 * WIDTH, 11, 5000


class Rounds(NamedTuple):
    """The order of a sweep. It follows from the words alone."""

    tokens: NDArray[np.uint32]  # by round and lane, or _IDLE
    words: NDArray[np.uint32]  # likewise, with any word for an idle lane
    entries: NDArray[np.int64]  # for each text as it enters: the round, the lane, and its first token and their end
    wordless: NDArray[np.int64]


class _State(NamedTuple):
    n_topics: int
    topics: NDArray[np.uint16]  # unsigned indices spare numba's test for negative ones
    by_word: Singles
    sizes: Singles
    in_text: NDArray[np.int32]  # topic, lane
    sums: Singles  # topic, lane: of the weights up to that topic
    inverses: Singles  # of each topic's size and prior, with the round's tokens out
    taken: NDArray[np.int32]  # the round's tokens in each topic
    old: NDArray[np.int32]  # each lane's topic, or -1
    new: Singles


def plan_rounds(texts: Texts, most: int) -> Rounds | None:
    """None, if it takes more than `most` rounds."""
    is_wordless = texts.words[texts.starts[:-1]] == NO_WORD
    order = np.argsort(-np.diff(texts.starts), kind="stable")  # longest first, so that all lanes end together
    order = order[~is_wordless[order]]
    tokens, words = np.full((most + 1, WIDTH), _IDLE), np.zeros((most + 1, WIDTH), np.uint32)
    rounds = Rounds(tokens, words, np.full((len(order) + 1, 4), -1), texts.starts[:-1][is_wordless])
    used = _fill(texts, order, rounds) + 1  # an idle round ends them
    return rounds._replace(tokens=tokens[:used].copy(), words=words[:used].copy()) if used else None


def rounds_if_quicker(texts: Texts, n_topics: int) -> Rounds | None:
    suits = n_topics <= _MOST_TOPICS and len(texts.words) >= _FEWEST_TOKENS
    return plan_rounds(texts, len(texts.words) // _FEWEST_BUSY) if suits else None


@kernel
def _fill(texts: Texts, order: NDArray[np.int64], rounds: Rounds) -> int:
    """Returns the number of rounds, or -1. A lane waits while another has its word."""
    tokens, stops, entered = np.zeros(WIDTH, np.int64), np.zeros(WIDTH, np.int64), 0
    last_round = np.full(texts.n_words, -1)
    for number in range(len(rounds.tokens)):
        is_over = True
        for lane in range(WIDTH):
            if tokens[lane] == stops[lane] and entered < len(order):
                tokens[lane], stops[lane] = texts.starts[order[entered]], texts.starts[order[entered] + 1]
                entry = rounds.entries[entered]
                entry[0], entry[1], entry[2], entry[3] = number, lane, tokens[lane], stops[lane]
                entered += 1
            if tokens[lane] < stops[lane] and last_round[texts.words[tokens[lane]]] < number:
                word = texts.words[tokens[lane]]
                rounds.tokens[number, lane], rounds.words[number, lane] = tokens[lane], word
                last_round[word], is_over = number, False
                tokens[lane] += 1
        if is_over:
            return number
    return -1


@inline
def _state_of(counts: Counts) -> _State:
    width = counts.by_word.shape[1]
    return _State(
        n_topics=counts.n_topics,
        topics=counts.topics.view(np.uint16),
        by_word=counts.by_word,
        sizes=counts.rows[TOTAL],
        in_text=aligned(width, WIDTH).view(np.int32),
        sums=aligned(width, WIDTH),
        inverses=aligned(1, width)[0],
        taken=aligned(1, width)[0].view(np.int32),
        old=aligned(1, WIDTH)[0].view(np.int32),
        new=aligned(1, WIDTH)[0],
    )


@borrowing
def _enter(rounds: Rounds, state: _State, text: int) -> None:
    lane = np.uint64(rounds.entries[text, 1])
    for topic in range(np.uint64(state.n_topics)):
        state.in_text[topic, lane] = 0
    for token in range(np.uint64(rounds.entries[text, 2]), np.uint64(rounds.entries[text, 3])):
        state.in_text[state.topics[token], lane] += 1


@borrowing
def _take_out(rounds: Rounds, state: _State, number: int, every: float) -> None:
    for lane in range(np.uint64(WIDTH)):
        for topic in (0, state.n_topics - 1):
            prefetch(state.by_word, (rounds.words[number + np.uint64(1), lane], topic))
        state.old[lane] = -1
        if rounds.tokens[number, lane] != _IDLE:
            state.old[lane] = old = state.topics[rounds.tokens[number, lane]]
            state.taken[old] += 1
    for block in range(0, state.n_topics, WIDTH):
        sizes = load(state.sizes, (block,)) - load(state.taken, (block,))
        is_real = exceeds(state.n_topics - block + 1, running_total(full(1)))
        store(state.inverses, (block,), is_real / (sizes + every))
        for topic in range(np.uint64(WIDTH)):
            state.taken[np.uint64(block) + topic] = 0


@borrowing
def _draw(words: NDArray[np.uint32], state: _State, prior: float, each: float, luck: Lanes) -> int:
    """Fill in `state.new`, and return a bit for each lane whose token would move."""
    old, topic, sums = load(state.old, (0,)), full(0), full(0)
    for first in range(0, state.n_topics, 4):
        of_words = four_columns(state.by_word, words, first)
        for step in range(4):
            own = equals(old, topic)
            weight = (of_words[step] - own + each) * (load(state.in_text, (first + step,)) - own + prior)
            sums += weight * state.inverses[np.uint64(first + step)]
            store(state.sums, (first + step,), sums)
            topic += 1
    mass, even, odd = luck * sums, full(0), full(0)  # two tallies, to halve the wait for the last sum
    for first in range(0, state.n_topics - 1, 2):
        even += exceeds(mass, load(state.sums, (first,)))
        odd += exceeds(mass, load(state.sums, (first + 1,)))
    store(state.new, (0,), even + odd)
    return positive_bits(magnitude(even + odd - old) * (old + 1))


@borrowing
def _move(rounds: Rounds, state: _State, number: int, lanes: int, back: bool, every: float) -> float:
    """Move the tokens of some lanes, and return the ratio of Metropolis and Hastings."""
    one, above, beneath = np.float32(1), 1.0, 1.0
    while lanes:
        lane, lanes = np.uint64(trailing_zeros(lanes)), lanes & (lanes - 1)  # type: ignore[call-arg]
        old, new, word = np.uint16(state.old[lane]), np.uint16(state.new[lane]), rounds.words[number, lane]
        if back:
            old, new = new, old
        above *= (state.sizes[old] - one + every) * state.inverses[old]
        beneath *= (state.sizes[new] + every) * state.inverses[new]
        state.topics[rounds.tokens[number, lane]] = new
        for topic, change in ((old, -1), (new, 1)):
            state.by_word[word, topic] += np.float32(change)
            state.sizes[topic] += np.float32(change)
            state.in_text[topic, lane] += change
    return above / beneath


@kernel
def resample_abreast(rounds: Rounds, counts: Counts, rng: np.random.Generator) -> None:
    state, concentrations = _state_of(counts), counts.concentrations
    prior, each = np.float32(concentrations[0] / state.n_topics), np.float32(concentrations[1])
    every, entered = np.float32(concentrations[1] * len(state.by_word)), 0
    for token in rounds.wordless:
        state.topics[token] = below(state.n_topics, rng)
    for number in range(np.uint64(len(rounds.tokens) - 1)):
        luck, bar = uniform(rng), rng.random()
        while rounds.entries[entered, 0] == number:
            _enter(rounds, state, entered)
            entered += 1
        _take_out(rounds, state, number, every)
        movers = _draw(rounds.words[number], state, prior, each, luck)
        if _move(rounds, state, number, movers, False, every) < bar:
            _move(rounds, state, number, movers, True, every)
