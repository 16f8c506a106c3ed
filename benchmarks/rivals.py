"""Two models that the TPME paper compares with, by collapsed Gibbs sampling with the paper's fixed settings.

Each takes the training messages and the test rows, and returns the rows' probabilities averaged over the sweeps of
four chains. As in the paper, the test messages join the fit with their recipients hidden.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numba import njit

ALPHA, BETA, GAMMA = 1.0, 0.01, 0.01
SWEEPS = 500
HIDDEN = -1


@njit(nogil=True)
def categorical(weights, rng):
    left = rng.random() * weights.sum()
    for choice in range(len(weights)):
        left -= weights[choice]
        if left <= 0:
            break
    return choice


@njit(nogil=True)
def sample(words, starts, n_words, cells, received, topics, slots_follow_tokens, rng):
    """`cells[message, person]` says which rate a slot has in each topic. Empty texts hold the word `n_words`."""
    n_messages, n_people = received.shape
    z = rng.integers(0, topics, len(words))
    by_text, by_word, sizes = np.zeros((n_messages, topics)), np.zeros((n_words + 1, topics)), np.zeros(topics)
    rates, means = np.zeros((cells.max() + 1, 2, topics)), np.zeros(received.shape)
    slots, weights = np.full(received.shape, -1), np.empty(topics)  # a slot holds a token, or else a topic

    def count_token(d, n, change):
        by_text[d, z[n]] += change
        by_word[words[n], z[n]] += change
        sizes[z[n]] += change * (words[n] < n_words)

    def count_slot(d, r, change):
        topic = z[slots[d, r]] if slots_follow_tokens else slots[d, r]
        rates[cells[d, r], received[d, r], topic] += change
        by_text[d, topic] += change * (not slots_follow_tokens)

    def rate(d, r, outcome, t):
        return (rates[cells[d, r], outcome, t] + GAMMA) / (
            rates[cells[d, r], 0, t] + rates[cells[d, r], 1, t] + 2 * GAMMA
        )

    for d in range(n_messages):
        for n in range(starts[d], starts[d + 1]):
            count_token(d, n, 1)
    for sweep in range(SWEEPS):
        for d in range(n_messages):
            for n in range(starts[d], starts[d + 1]):
                count_token(d, n, -1)
                for t in range(topics):
                    fit = (by_word[words[n], t] + BETA) / (sizes[t] + BETA * n_words) if words[n] < n_words else 1
                    weights[t] = (by_text[d, t] + ALPHA / topics) * fit
                for r in range(n_people * slots_follow_tokens):
                    if slots[d, r] == n:
                        count_slot(d, r, -1)
                        for t in range(topics):
                            weights[t] *= rate(d, r, received[d, r], t)
                z[n] = categorical(weights, rng)
                count_token(d, n, 1)
                for r in range(n_people * slots_follow_tokens):
                    if slots[d, r] == n:
                        count_slot(d, r, 1)
            for r in range(n_people):
                if received[d, r] == HIDDEN:
                    for t in range(topics * (sweep >= SWEEPS // 2)):
                        weights[t] = by_text[d, t] + (0 if slots_follow_tokens else ALPHA / topics)
                    for t in range(topics * (sweep >= SWEEPS // 2)):
                        means[d, r] += (
                            weights[t] / (by_text[d].sum() + ALPHA * (not slots_follow_tokens)) * rate(d, r, 1, t)
                        )
                    continue
                if slots[d, r] >= 0:
                    count_slot(d, r, -1)
                if slots_follow_tokens:
                    options = np.array([rate(d, r, received[d, r], t) for t in z[starts[d] : starts[d + 1]]])
                    slots[d, r] = starts[d] + categorical(options, rng)
                else:
                    for t in range(topics):
                        weights[t] = (by_text[d, t] + ALPHA / topics) * rate(d, r, received[d, r], t)
                    slots[d, r] = categorical(weights, rng)
                count_slot(d, r, 1)
    return means / (SWEEPS - SWEEPS // 2)


def predict(messages, test, topics, slots_follow_tokens):
    numbers, new = test.groupby(["sender", "text"], sort=False).ngroup(), test.drop_duplicates(["sender", "text"])
    corpus, texts, n = messages.corpus, messages.corpus.like(new.text), messages.n_people
    lengths = np.r_[np.diff(corpus.starts), np.diff(texts.starts)]
    words = np.insert(np.r_[corpus.tokens, texts.tokens], lengths.cumsum()[lengths == 0], corpus.n_words)
    senders, people = np.r_[messages.senders, messages.locate(new.sender)][:, None], np.arange(n)
    received = np.vstack([messages.recipients.toarray(), np.full((len(new), n), HIDDEN)])
    received[people == senders] = HIDDEN
    pairs = np.minimum(senders, people) * n + np.maximum(senders, people)
    cells = pairs if slots_follow_tokens else np.tile(people, (len(senders), 1))
    data = words, np.r_[0, np.maximum(lengths, 1).cumsum()], corpus.n_words, cells, received
    with ThreadPoolExecutor(2) as pool:
        chains = pool.map(partial(sample, *data, topics, slots_follow_tokens), np.random.default_rng(0).spawn(4))
    return np.mean(list(chains), axis=0)[messages.n_messages + numbers, messages.locate(test.recipient)]


MODELS = {"beta": partial(predict, slots_follow_tokens=True), "erosheva": partial(predict, slots_follow_tokens=False)}
