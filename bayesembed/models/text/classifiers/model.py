"""What the classifiers share: one network for each fold, trained without it and then calibrated on it."""

import math
import os
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError, require_count, require_within
from bayesembed.data.labelled_texts import LabelledTexts
from bayesembed.data.limits import Limit
from bayesembed.data.wording import counted
from bayesembed.inference import driver
from bayesembed.inference.engine import Arrays, Engine
from bayesembed.models.base import Model
from bayesembed.models.text.classifiers.fit import ClassifierFit
from bayesembed.models.text.classifiers.grams import Reading, own_texts
from bayesembed.models.text.classifiers.problem import ClassifierProblem, log_odds
from bayesembed.models.text.classifiers.training import Positions, Trainer
from bayesembed.numerics.arrays import Singles, spaced
from bayesembed.posterior.identity import identity

MOST_LABELS = 2000
TOKENS = Limit(2 * 10**8, "tokens", 50, "Fit a sample of the texts.")
WEIGHTS = Limit(2 * 10**9, "weights", 4, "Use smaller networks, or fewer `folds`.")
_MOST_TESTED = 10**7  # texts by labels


@dataclass(frozen=True, eq=False, repr=False)
class Classifier(Model[ClassifierFit]):
    """A subclass supplies a network up to its features. Its weights end in a linear `output` with a `bias`."""

    _: KW_ONLY
    folds: int = 4
    epochs: int | None = None

    engines = ("bootstrap", "point")
    result = ClassifierFit
    container = LabelledTexts
    spread: ClassVar[float] = 1  # of the replicates, as a share of what the jackknife over folds gives

    def __post_init__(self) -> None:
        require_within("folds", self.folds, 100, least=2)
        require_count("epochs", 1 if self.epochs is None else self.epochs)

    @abstractmethod
    def width(self, labels: int) -> int:
        """The number of features of one network."""

    @abstractmethod
    def survey(self, corpus: Corpus) -> Arrays:
        """What all networks share before any training, such as their n-grams."""

    @abstractmethod
    def count_weights(self, shared: Arrays, labels: int) -> int: ...

    @abstractmethod
    def read(self, shared: Arrays, reading: Reading) -> Any:
        """Texts in the form that `train` and `encode` take."""

    @abstractmethod
    def train(
        self, shared: Arrays, texts: Any, data: LabelledTexts, parts: list[Positions], trainer: Trainer
    ) -> tuple[Arrays, list[Arrays]]:
        """What the networks share, and each one's own weights. It may learn from the labels of its part only."""

    @abstractmethod
    def encode(self, weights: Arrays, texts: Any, chosen: Positions) -> Singles:
        """The features of some texts, under the shared and own weights of one network."""

    def epochs_on(self, parts: list[Positions], usual: int) -> int:
        """Given the `usual` number on 20,000 texts. Fewer texts need more passes."""
        return self.epochs or min(round(usual * max(math.sqrt(20_000 / len(parts[0])), 1)), 100)

    def fit(
        self,
        data: Any,
        *,
        engine: str | Engine = "auto",
        chains: int = 4,
        draws: int | None = None,
        seed: int = 0,
        threads: int | None = None,
        progress: bool = True,
        max_time: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        executor: Any = None,
    ) -> ClassifierFit:
        """Train the networks, calibrate them, and resample the result.

        The arguments are those of `Model.fit`. `chains` and `draws` count replicates, which take almost no time.
        """
        controls = driver.Controls(threads, progress, max_time, executor)
        self._require_supported(engine)
        driver.require_run(chains, draws, seed)
        self._admit(data := LabelledTexts(data))
        if checkpoint is not None:
            controls = controls.with_checkpoint(checkpoint, identity(self, data.to_dataset(), seed=seed))
        problem = self._trained(data, np.random.default_rng(seed), controls)
        chosen, target, quiet = self._choose(engine, problem), problem.full_target(), driver.Controls(1, False)
        run = driver.run(chosen, target, chains=chains, draws=draws, seed=seed, enough=bool, controls=quiet)
        return self.result.judge(problem, run, problem.monitor(1))

    def bind(self, data: ClassifierProblem) -> ClassifierProblem:
        """Data are bound by training, which `fit` does and a saved fit has behind it."""
        return data

    def from_dataset(self, dataset: Any) -> ClassifierProblem:
        return ClassifierProblem.from_dataset(self, dataset)

    def _admit(self, data: LabelledTexts) -> None:
        if not 2 <= len(data.labels) <= MOST_LABELS:
            found = counted(len(data.labels), "distinct label")
            raise DataError(f"There are {found}, and a classifier takes from 2 to {MOST_LABELS:,}. Check the labels.")
        if len(data.labelled) < self.folds:
            found = counted(len(data.labelled), "labelled text")
            raise DataError(f"{found} cannot fill {self.folds} folds. Label more texts, or lower `folds`.")
        if not np.diff(data.corpus.starts)[data.labelled].any():
            raise DataError("No labelled text has a word. Check that the texts come first, and then the labels.")
        TOKENS.check(data.corpus.n_tokens, "The texts have")

    def _trained(self, data: LabelledTexts, rng: np.random.Generator, controls: driver.Controls) -> ClassifierProblem:
        shared = self.survey(data.corpus)
        WEIGHTS.check(self.count_weights(shared, len(data.labels)), f"{self!r} would have")
        texts, dealt = self.read(shared, own_texts(data.corpus)), rng.permutation(data.labelled)
        dealt = dealt[np.argsort(data.codes[dealt], kind="stable")]  # so that the folds share each label evenly
        folds = [dealt[fold :: self.folds] for fold in range(self.folds)]
        trainer = Trainer(data.corpus.n_tokens, int(rng.integers(2**62)), controls)
        shared, networks = self.train(shared, texts, data, [np.setdiff1d(dealt, fold) for fold in folds], trainer)
        folds = [spaced(fold, _MOST_TESTED // len(data.labels) // self.folds) for fold in folds]
        logits = [
            log_odds(own, self.encode(shared | own, texts, fold)) for own, fold in zip(networks, folds, strict=True)
        ]
        held_out = {"texts": np.concatenate(folds), "logits": np.concatenate(logits)}
        return ClassifierProblem(self, data, shared, networks, held_out, trainer.whole)
