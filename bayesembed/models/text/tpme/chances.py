"""From one draw to the chance that each of some people receives each of some messages."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bayesembed.inference.engine import Arrays
from bayesembed.models.text.tpme.layout import Ints, Rows
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import kernel
from bayesembed.numerics.lanes import WIDTH, exp, full, load, padded, sqrt, store, total

WORD_STEP = 1 / 16  # of their scale: word effects are most of a draw, and in such steps each fits in a byte
_NODES = np.linspace(-4, 4, 17)  # evenly spaced, since a wide blur makes the logistic curve nearly a step
_WEIGHTS = softmax(-(_NODES**2) / 2).astype(np.float32)


class Draw(NamedTuple):
    maps: Singles  # by person: the coordinates and then the effect as a receiver, each for all topics
    pair: Singles
    word_steps: NDArray[np.int8]
    word_scalars: NDArray[np.float64]  # their scale, and the effects of using and of owning a word


class Drafts(NamedTuple):
    """Messages whose recipients are in question."""

    senders: Ints
    features: Rows
    novelty: NDArray[np.float64]  # see `WordFeatures`, for this and the rest
    dilution: Singles
    mean_echoes: Singles


def in_steps(word_effect: NDArray[np.floating], scale: float) -> NDArray[np.int8]:
    return np.rint(word_effect * np.float32(1 / (WORD_STEP * scale))).clip(-127, 127).astype(np.int8)


def take(draws: Arrays, number: int) -> Draw:
    drawn = {site: x[number] for site, x in draws.items()}
    n_topics, n_people, dim = drawn["position"].shape
    maps = np.zeros((n_people, dim + 1, padded(n_topics)), np.float32)
    maps[:, :dim, :n_topics] = drawn["position"].transpose(1, 2, 0)
    maps[:, dim, :n_topics] = drawn["level"] + drawn["intercept"] + np.transpose(drawn.get("receiver", 0))
    pair = np.asarray(drawn.get("pair", np.zeros((0, 0))), np.float32)
    if "word_effect" in drawn:
        drawn["word_steps"] = in_steps(drawn["word_effect"], drawn["word_scale"])
    scalars = [drawn.get(site, 0.0) for site in ("word_scale", "used_word_effect", "owned_word_effect")]
    return Draw(maps, pair, drawn.get("word_steps", np.zeros((0, 0), np.int8)), np.array(scalars, float))


@kernel
def chances(
    draw: Draw, ownership: Singles, drafts: Drafts, shares: Singles, slots: Ints, by_topic: Singles
) -> NDArray[np.float64]:
    """For each slot, a row of a message and a recipient. `shares` are by message and topic, padded to whole lanes.

    If `by_topic` has rows, each gets the parts of a slot's chance that come from each topic.
    Novel words have effects too, known only by their prior, and those are integrated out.
    """
    values, maps, dim, features = np.zeros(len(slots)), draw.maps, draw.maps.shape[1] - 1, drafts.features
    scale, used, owned = draw.word_scalars
    blurs = np.exp(np.outer(scale * drafts.novelty, _NODES).clip(-30, 30)).astype(np.float32)
    for slot in range(len(slots)):
        message, person = slots[slot, 0], slots[slot, 1]
        sender = drafts.senders[message]
        if person == sender:
            continue
        shared = draw.pair[sender, person] if len(draw.pair) else 0.0
        shared -= used * drafts.mean_echoes[message, 0] + owned * drafts.mean_echoes[message, 1]
        for entry in range(features.starts[message], features.starts[message + 1]):
            word = features.columns[entry]
            effect = used * (ownership[word, person] > 0) + owned * ownership[word, person] * drafts.dilution[entry]
            if word < len(draw.word_steps):
                effect += scale * WORD_STEP * draw.word_steps[word, person]
            shared += features.values[entry] * effect
        sums = full(0)
        for block in range(0, shares.shape[1], WIDTH):
            squared = full(0)
            for axis in range(dim):
                gap = load(maps, (sender, axis, block)) - load(maps, (person, axis, block))
                squared += gap * gap
            against = exp(sqrt(squared) - load(maps, (person, dim, block)) - shared)
            part = 1 / (1 + against)
            if scale * drafts.novelty[message]:
                part = full(0)
                for node in range(len(_NODES)):
                    part += _WEIGHTS[node] / (1 + against * blurs[message, node])
            part *= load(shares, (message, block))
            sums += part
            if len(by_topic):
                store(by_topic, (slot, block), part)
        values[slot] = min(total(sums), 1 - 2.0**-24)
    return values
