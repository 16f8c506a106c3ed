"""Latent Dirichlet allocation."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus
from bayesembed.data.ids import locate
from bayesembed.data.wording import counted
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.models.base import Truth, draw_scalars
from bayesembed.models.dirichlet import draw_dirichlet
from bayesembed.models.quantities import PROBES, identified, probing
from bayesembed.models.text.topics.fit import TopicFit
from bayesembed.models.text.topics.model import TopicModel
from bayesembed.models.text.topics.new_texts import draw_counts, weigh_text
from bayesembed.models.text.topics.problem import CONCENTRATIONS, DRAW_MEMORY, TopicProblem
from bayesembed.models.text.topics.program import program
from bayesembed.models.text.topics.sweep import TopicSweep
from bayesembed.posterior.problem import Scores, Statistic, flatten
from bayesembed.posterior.ranking import Scorer
from bayesembed.posterior.units import Units

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MONITORED = 300
_REPEATS = 200


class LDAFit(TopicFit):
    def embedding(self) -> pd.DataFrame:
        """The mean and standard deviation of each text's share of each topic."""
        moments = dict(zip(("mean", "sd"), self._mixture_moments, strict=True))
        columns = {f"{name}_{topic}": x[:, topic] for topic in range(self.model.topics) for name, x in moments.items()}
        return self._as_known(pd.DataFrame(columns, index=self.data.index))

    def plot(self) -> "Figure":
        """The largest topics, with their words and their stability."""
        from bayesembed.plots.topics import plot_topics

        return plot_topics(self._shown_topics(7))

    def _scores(self, table: pd.DataFrame, kind: str | None) -> Scores:
        return self._problem.score_table(flatten(self._matched), table, kind)


@dataclass(frozen=True, eq=False, repr=False)
class LDA(TopicModel[LDAFit]):
    """Latent Dirichlet allocation: each text mixes topics, and each topic is a distribution over words.

    Args:
        topics: the number of topics.
        topic_concentration: the prior of the total Dirichlet concentration of a text's mixture.
        word_concentration: the prior of the Dirichlet concentration of a topic, for each word.
    """

    result = LDAFit
    container = Corpus

    def bind(self, data: Any) -> "LDAProblem":
        corpus = data if isinstance(data, Corpus) else Corpus(data)
        return LDAProblem(self, corpus, corpus)

    def from_dataset(self, dataset: Any) -> Corpus:
        return Corpus.from_dataset(dataset)

    def simulate(self, like: Any, seed: int = 0) -> tuple[Corpus, Truth]:
        """Draw a corpus from the prior, with the vocabulary and the lengths of `like`."""
        problem, rng = self.bind(like), np.random.default_rng(seed)
        values = draw_scalars({site: getattr(self, site) for site in CONCENTRATIONS}, rng)
        truth = Truth(problem, values | problem.draw_topics(values, rng))
        return problem.replicate(truth.draw, rng), truth

    def quantities(self, problem: Any, draws: Arrays, data: Corpus) -> Arrays:
        """Scores name a topic, and topics can trade places. The chance that one topic gives two words stays."""
        words = probing().choice(data.tokens, (2, PROBES))
        together = np.einsum("dtp,dtp->dp", *(draws["word_chances"][..., each] for each in words), dtype=float)
        return {"words that share topics": together} | identified(problem, draws)


class LDAProblem(TopicProblem):
    fields = ("text", "topic")
    repeats = 1  # of the random mixture that a draw gives a new text

    def for_engine(self, engine: Engine) -> "LDAProblem":
        other = copy.copy(self)
        other.repeats = _REPEATS if engine.uncertainty == "none" else 1  # no other draws will average the noise out
        return other

    def describe(self) -> list[str]:
        model = f"Latent Dirichlet allocation with {counted(self.n_topics, 'topic')}."
        return [self.corpus.describe(), *self.corpus.notes, model]

    def target(self) -> Target:
        return Target(
            partial(program, self.texts, self.model),
            {},
            sweep=lambda: TopicSweep(self.texts, self.n_topics, self.concentration_priors),
            memory=DRAW_MEMORY,
            averaging=self.averaging,
        )

    def monitored(self, sites: Arrays) -> Arrays:
        first, second = (sites["word_chances"][..., words] for words in self._monitored_words.T)
        return {"the words that share topics": (first * second).sum(axis=2)} | self.identified(sites)

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        if kind is not None:
            raise ValueError(f"LDA has one kind of score, so leave `kind` out, which is {kind!r}.")
        topics = locate(table["topic"], {topic: topic for topic in range(self.n_topics)}, "is not a topic of this fit")
        numbers, texts = self.distinct_texts(table["text"])

        def of_rows(rows: NDArray[np.integer]) -> NDArray[np.float64]:
            shares = np.empty((len(draws["topic_concentration"]), len(rows)))
            for text, places in pd.Series(rows).groupby(numbers[rows]).indices.items():
                fits, concentrations, rng = self.new_text(draws, texts.tokens_of(text))
                fits, concentrations = fits.repeat(self.repeats, axis=0), concentrations.repeat(self.repeats)
                shapes = draw_counts(fits, concentrations, rng) + concentrations[:, None] / self.n_topics
                mixtures = draw_dirichlet(shapes, rng).reshape(len(shares), self.repeats, -1).mean(axis=1)
                shares[:, places] = mixtures[:, topics[rows[places]]]
            return shares

        return Scores("share of the text", of_rows)

    def ids(self, field: str) -> pd.Index | None:
        return pd.RangeIndex(self.n_topics) if field == "topic" else None

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        return pd.RangeIndex(self.n_topics) if field == "topic" else pd.Index(self.corpus.texts.unique())

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        texts = self.corpus.like([data] if isinstance(data, str) else data)
        return texts.index, lambda rows: np.column_stack(
            [weigh_text(*self.new_text(draws, texts.tokens_of(row)))[0] for row in rows]
        )

    def without(self, units: Units) -> "LDAProblem":
        corpus = self.corpus.take(np.delete(np.arange(self.corpus.n_texts), units.places))
        return LDAProblem(self.model, corpus, corpus)

    def tally(self, topics: NDArray[np.integer]) -> NDArray[np.intp]:
        """The wordless token of an empty text says nothing here, so its mixture keeps the prior."""
        return super().tally(topics) * (np.diff(self.corpus.starts) > 0)[:, None]

    def replicate(self, draw: Arrays, rng: Generator) -> Corpus:
        return self.draw_corpus(draw["word_chances"][0], self.token_topics(draw, rng), rng)

    def statistics(self) -> dict[str, Statistic]:
        return {
            "distinct words in a text": lambda corpus: corpus.counts().nnz / corpus.n_texts,
            "words used": lambda corpus: np.count_nonzero(np.bincount(corpus.tokens)),
            "words used once": lambda corpus: np.count_nonzero(np.bincount(corpus.tokens) == 1),
            "most repeats in a text": lambda corpus: corpus.counts().data.max(initial=0),
        }

    @cached_property
    def _monitored_words(self) -> NDArray[np.int32]:
        """Pairs of neighbouring tokens. Their chance of coming from one topic does not depend on topics' labels."""
        tokens = self.corpus.tokens
        places = np.random.default_rng(0).permutation(len(tokens))[:_MONITORED]
        return np.unique(np.column_stack([tokens[places], tokens[places - 1]]), axis=0)
