"""The collapsed Gibbs sampler of LDA, as the engine runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.dirichlet import draw_dirichlet
from bayesembed.models.text.topics.abreast import Rounds, resample_abreast, rounds_if_quicker
from bayesembed.models.text.topics.concentrations import resample_concentrations
from bayesembed.models.text.topics.tokens import Counts, Texts, count, resample_texts

Step = Callable[[int, bool, Generator], None]

_CONCENTRATIONS_EVERY = 10  # sweeps, as a tally of the whole vocabulary can take as long as a sweep
_FEW_TOKENS = 5000  # up to which that costs little, and every sweep does it
_FIRST_CONCENTRATIONS = 1.0, 0.05
_SETTLING = 50  # sweeps of the warm-up before they are learned: tokens placed at random would inflate them


def draw_categories(weights: NDArray[np.floating], rng: Generator) -> NDArray[np.intp]:
    """A column for each row, in proportion to the weights."""
    sums = weights.cumsum(axis=1)
    return (sums < rng.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1)


def as_chances(chances: NDArray[np.floating]) -> NDArray[np.float32]:
    """Single precision, with every word possible in every topic."""
    return np.maximum(chances, 1e-25).astype(np.float32)


@dataclass
class TopicSweep:
    texts: Texts
    n_topics: int
    priors: NDArray[np.float64]

    def start(self, rng: Generator) -> Arrays:
        topics = rng.integers(self.n_topics, size=len(self.texts.words), dtype=np.int16)
        return {"topics": topics, "concentrations": np.array(_FIRST_CONCENTRATIONS)}

    def run(self, state: Arrays, first: int, draws: int, thin: int, tuning: bool, rng: Generator) -> Arrays:
        counts = count(self.texts, self.n_topics, state["topics"], state["concentrations"])
        step, kept = self.stepper(state, counts), []
        every = 1 if len(self.texts.words) <= _FEW_TOKENS else _CONCENTRATIONS_EVERY
        for number in range(first, first + draws * thin):
            step(number, tuning, rng)
            if number % every == 0 and (number >= _SETTLING or not tuning):
                resample_concentrations(self.texts, counts, self.priors, rng)
            if not tuning and (number + 1) % thin == 0:
                kept.append(self.sites(state, counts, rng))
        return {site: np.stack([draw[site] for draw in kept]) for site in (kept[0] if kept else ())}

    def stepper(self, state: Arrays, counts: Counts) -> Step:
        """One sweep, but for the concentrations."""
        if rounds := self._rounds:
            return lambda number, tuning, rng: resample_abreast(rounds, counts, rng)
        return lambda number, tuning, rng: resample_texts(self.texts, counts, rng)

    @cached_property
    def _rounds(self) -> Rounds | None:
        return rounds_if_quicker(self.texts, self.n_topics)

    def sites(self, state: Arrays, counts: Counts, rng: Generator) -> Arrays:
        topic_concentration, word_concentration = counts.concentrations
        by_topic = counts.by_word[:, : self.n_topics].T.astype(float, order="C")
        return {
            "topic_concentration": topic_concentration,
            "word_concentration": word_concentration,
            "word_chances": as_chances(draw_dirichlet(by_topic + word_concentration, rng)),
            "token_topic": counts.topics.astype(np.min_scalar_type(self.n_topics - 1)),
        }
