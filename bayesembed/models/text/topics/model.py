"""The settings that every topic model has."""

from dataclasses import dataclass, field

from bayesembed.data.errors import require_count
from bayesembed.inference.priors import Prior, default_prior, require_scalar_prior
from bayesembed.models.base import FitType, Model

MOST_TOPICS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class TopicModel(Model[FitType]):
    topics: int = 20
    topic_concentration: Prior = field(default=default_prior("LogNormal", 0.0, 1.0), kw_only=True)
    word_concentration: Prior = field(default=default_prior("LogNormal", -3.0, 1.0), kw_only=True)

    engines = ("gibbs", "nuts", "svi", "point", "bootstrap")

    def __post_init__(self) -> None:
        require_count("topics", self.topics)
        if self.topics > MOST_TOPICS:
            raise ValueError(f"`topics` can be at most {MOST_TOPICS:,}, not {self.topics:,}.")
        for name in ("topic_concentration", "word_concentration"):
            require_scalar_prior(name, vars(self)[name], positive=True)
