"""TPME, as users configure it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesembed.data.errors import require_count
from bayesembed.data.messages import Messages
from bayesembed.inference.engine import Arrays
from bayesembed.inference.priors import Prior, default_prior, require_scalar_prior
from bayesembed.models.base import Truth, draw_scalars, seeded
from bayesembed.models.quantities import PROBES, identified, probing, scored
from bayesembed.models.text.topics.model import TopicModel
from bayesembed.models.text.topics.problem import CONCENTRATIONS
from bayesembed.models.text.tpme.fit import TPMEFit
from bayesembed.models.text.tpme.layout import SCALARS
from bayesembed.models.text.tpme.problem import TPMEProblem
from bayesembed.models.text.tpme.program import effects

MOST_DIMENSIONS = 64


@dataclass(frozen=True, eq=False, repr=False)
class TPME(TopicModel[TPMEFit]):
    """Topic-partitioned multinetwork embeddings: the topics of messages, and a map of the people for each topic.

    For each possible recipient a message picks one of its tokens. The closer that person lies to the sender in the
    map of that token's topic, the likelier they are to receive the message.

    Args:
        topics: the number of topics.
        dim: the dimensions of each map.
        dyads: whether senders, recipients and pairs have effects that all topics share.
        receivers: whether each person has an effect as a receiver in each topic.
        words: whether words act directly on the recipients.
        topic_concentration: the prior of the total Dirichlet concentration of a message's mixture.
        word_concentration: the prior of the Dirichlet concentration of a topic, for each word.
        level: the prior of the log odds for two average people in one place.
        position_scale: the prior of the standard deviation of a coordinate.
        effect_scale: the prior of the standard deviation of each kind of effect but those of words.
        word_scale: the prior of the standard deviation of a word's effect on a person.
        echo: the prior of the effects on a person of having used a word, and of owning it.
    """

    dim: int = 2
    _: KW_ONLY
    dyads: bool = True
    receivers: bool = True
    words: bool = True
    level: Prior = default_prior("StudentT", 3.0, -2.0, 2.5)
    position_scale: Prior = default_prior("LogNormal", 0.5, 0.75)
    effect_scale: Prior = default_prior("LogNormal", -0.5, 1.0)
    word_scale: Prior = default_prior("LogNormal", 0.3, 1.0)
    echo: Prior = default_prior("StudentT", 3.0, 0.0, 2.5)

    result = TPMEFit
    container = Messages

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("dim", self.dim)
        if self.dim > MOST_DIMENSIONS:
            raise ValueError(f"`dim` can be at most {MOST_DIMENSIONS}, not {self.dim}.")
        for name in ("dyads", "receivers", "words"):
            if not isinstance(getattr(self, name), bool):
                raise TypeError(f"`{name}` must be True or False, not {getattr(self, name)!r}.")
        for name in ("level", "position_scale", "effect_scale", "word_scale", "echo"):
            require_scalar_prior(name, vars(self)[name], positive=name.endswith("_scale"))

    @classmethod
    def published(cls, topics: int = 20, dim: int = 2, **priors: Prior) -> Self:
        """The model of Krafft, Moore, Desmarais and Wallach (2012): maps and topics' intercepts alone."""
        return cls(topics, dim, dyads=False, receivers=False, words=False, **priors)

    def scalar_priors(self) -> dict[str, Prior]:
        shared = {site: self.effect_scale if site.endswith("_scale") else self.echo for site in SCALARS}
        return shared | {site: getattr(self, site) for site in ("level", "position_scale", "word_scale")}

    def bind(self, data: Any) -> TPMEProblem:
        return TPMEProblem(self, data if isinstance(data, Messages) else Messages(data))

    def from_dataset(self, dataset: Any) -> Messages:
        return Messages.from_dataset(dataset)

    def simulate(self, like: Any, seed: int = 0) -> tuple[Messages, Truth]:
        """Draw words and recipients from the prior, with the people, senders, vocabulary and lengths of `like`."""
        template, rng = self.bind(like), np.random.default_rng(seed)
        values = draw_scalars({site: getattr(self, site) for site in CONCENTRATIONS}, rng)
        values |= template.draw_topics(values, rng)
        corpus = template.draw_corpus(values["word_chances"], values["token_topic"], rng)
        with seeded(rng):
            drawn = effects(self, template.data.n_people, corpus.n_words)
        problem = self.bind(template.data.with_recipients(template.data.recipients, corpus))
        truth = Truth(problem, values | {site: np.asarray(x, float) for site, x in drawn.items()})
        return problem.replicate(truth.draw, rng), truth

    def quantities(self, problem: Any, draws: Arrays, data: Messages) -> Arrays:
        rng, corpus = probing(), data.corpus
        messages = rng.integers(data.n_messages, size=PROBES)
        senders = data.senders[messages]
        others = (senders + rng.integers(1, data.n_people, PROBES)) % data.n_people
        texts = [list(corpus.vocabulary[corpus.tokens_of(message)]) for message in messages]
        table = pd.DataFrame({"sender": data.people[senders], "text": texts, "recipient": data.people[others]})
        return scored(problem, draws, table) | identified(problem, draws)
