"""What the models that learn by predicting words share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError, require_between, require_count, require_within
from bayesembed.inference.engine import Engine, Generator
from bayesembed.models.text.trained import VectorTrainer
from bayesembed.models.text.words import program
from bayesembed.models.text.words.parts import Part
from bayesembed.models.text.words.simulation import SCALE, as_pooled
from bayesembed.models.text.words.training.layout import Layout
from bayesembed.models.text.words.training.lesson import Lesson
from bayesembed.models.text.words.uncertainty import TrainedModel, TrainedProblem
from bayesembed.numerics.arrays import Floats

MOST_CELLS = 2_000_000  # for NUTS
MOST_WINDOW, MOST_NEGATIVES = 100, 1000
_TOKENS_READ, _FEWEST_EPOCHS, _MOST_EPOCHS = 5_000_000, 5, 50


@dataclass(frozen=True, eq=False, repr=False)
class Training:
    """The settings of the compiled loop."""

    negatives: int = field(default=5, kw_only=True)
    hierarchical: bool = field(default=False, kw_only=True)
    subsample: float | None = field(default=1e-3, kw_only=True)
    epochs: int | None = field(default=None, kw_only=True)
    scale: float | None = field(default=None, kw_only=True)
    lock_free: bool = field(default=False, kw_only=True)

    def check(self, window: int) -> None:
        require_within("window", window, MOST_WINDOW)
        require_within("negatives", self.negatives, MOST_NEGATIVES)
        if self.epochs is not None:
            require_count("epochs", self.epochs)
        for name in ("subsample", "scale"):
            if (setting := getattr(self, name)) is not None:
                require_between(name, setting)

    def lay_out(self, corpus: Corpus, dim: int, window: int, **form: Any) -> Layout:
        negatives = 0 if self.hierarchical else self.negatives
        return Layout(corpus, dim, window, self.scale, negatives, self.subsample, **form)

    def threads_of(self, threads: int) -> int:
        return threads if self.lock_free else 1

    def epochs_for(self, corpus: Corpus) -> int:
        return self.epochs or int(np.clip(_TOKENS_READ // corpus.n_tokens, _FEWEST_EPOCHS, _MOST_EPOCHS))


class PredictiveProblem(TrainedProblem):
    model: "PredictiveModel"

    @cached_property
    def layout(self) -> Layout:
        return self.model.lay_out(self.corpus, self.model.dim, self.model.window, **self.form())

    def form(self) -> dict[str, Any]:
        """The fields of `Layout` that set the model apart."""
        return {}

    def trainer(self, part: Part, threads: int) -> VectorTrainer:
        return Lesson(self.layout, part, self.model.epochs_for(self.corpus), self.model.threads_of(threads))

    def program(self) -> None:
        """A token is in many pairs, so they are weighed down until it counts once."""
        program.program(self.layout, 1 if self.layout.pooled else 1 / self._neighbours_in(self.corpus))

    def prior_vectors(self, rng: Generator) -> Floats:
        spread = (self.model.scale or SCALE) * np.sqrt(self.layout.sharers)[:, None]
        return self.layout.mixing @ rng.normal(0, spread, (len(spread), self.model.dim))

    def true_vectors(self, vectors: Floats, texts: Corpus) -> Floats:
        if not self.layout.pooled:
            return vectors
        return as_pooled(vectors, texts.uses * self.layout.kept, self._neighbours_in(texts))

    def admit(self, engine: Engine) -> None:
        super().admit(engine)
        if engine.name == "nuts" and program.cells(self.layout) > MOST_CELLS:
            raise DataError("The nuts engine takes only tiny corpora, of a few hundred words. Leave `engine` out.")

    def describe(self) -> list[str]:
        epochs = f" and {len(self.learned['losses'])} epochs" if self.learned else ""
        return [*super().describe(), f"{self.name} with {self.model.dim} dimensions{epochs}."]

    def _neighbours_in(self, texts: Corpus) -> float:
        """Roughly how many a token has."""
        lengths = np.diff(texts.starts)
        return max(float(np.average(np.minimum(lengths - 1, self.layout.neighbours), weights=lengths)), 1)


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveModel(Training, TrainedModel):
    problem = PredictiveProblem

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(self.window)
