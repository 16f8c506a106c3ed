"""Labelled texts with trained networks. What is left to the engines is how those are combined."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from bayesembed.data.errors import DataError
from bayesembed.data.ids import locate, positions_by_id, unique_labels
from bayesembed.data.labelled_texts import LabelledTexts
from bayesembed.inference.bootstrap import Bootstrap
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.models.text.classifiers.calibration import Blend, Calibration
from bayesembed.models.text.classifiers.grams import Reading, new_texts
from bayesembed.models.text.classifiers.training import Positions
from bayesembed.numerics.arrays import Floats, Singles, blocks
from bayesembed.numerics.threads import one_blas_thread
from bayesembed.posterior.problem import Problem, Scores
from bayesembed.posterior.ranking import Scorer

if TYPE_CHECKING:
    from bayesembed.models.text.classifiers.model import Classifier

_BLOCK_CELLS = 2**22  # of draws by texts by labels


@dataclass(eq=False)
class ClassifierProblem(Problem):
    model: "Classifier" = field()
    data: LabelledTexts = field()
    shared: Arrays
    networks: list[Arrays]
    held_out: Arrays  # some labelled `texts`, and their `logits` under the networks that did not train on them
    is_whole: bool

    fields = ("text", "label")

    @cached_property
    def calibration(self) -> Calibration:
        with one_blas_thread():
            return Calibration.of(self.held_out["logits"].astype(float), self.tested_labels)

    @property
    def tested_labels(self) -> Positions:
        return self.data.codes[self.held_out["texts"]]

    @cached_property
    def tested_chances(self) -> Floats:
        """Of every label, for the held-out texts."""
        best = self.calibration.best
        return softmax(np.exp(best[0]) * self.held_out["logits"] + best[1:], axis=1)

    def read(self, texts: Any) -> Reading:
        return new_texts(texts, self.data.corpus)

    def features(self, reading: Reading) -> Iterator[Singles]:
        """Under each network in turn."""
        texts, every = self.model.read(self.shared, reading), np.arange(len(reading.names))
        for own in self.networks:
            with one_blas_thread():
                features = self.model.encode(self.shared | own, texts, every)
            yield features

    def logits(self, reading: Reading) -> Singles:
        """By network, text and label."""
        return np.stack(list(map(log_odds, self.networks, self.features(reading))))

    def log_chances(self, draws: Arrays, logits: Singles) -> Iterator[tuple[slice, Floats]]:
        """Blocks of texts, and their log probabilities by draw, text and label."""
        weights, shifts = draws["scale"][:, None] * draws["blend"], draws["shift"][:, None]
        for part in blocks(logits.shape[1], max(_BLOCK_CELLS // shifts.size, 1)):
            yield part, log_softmax(np.tensordot(weights, logits[:, part], 1) + shifts, axis=2)

    def scorer(self, draws: Arrays, logits: Singles, texts: Positions, labels: Positions) -> Scorer:
        """The log probability of each row's label, given the number of its text among the `logits`."""

        def of_rows(rows: Any) -> Floats:
            distinct, places = np.unique(texts[rows], return_inverse=True)
            scores = np.empty((len(draws["scale"]), len(rows)))
            for part, logs in self.log_chances(draws, logits[:, distinct]):
                inside = (part.start <= places) & (places < part.stop)
                scores[:, inside] = logs[:, places[inside] - part.start, labels[rows][inside]]
            return scores

        return of_rows

    def target(self) -> Target:
        return Target(None, {}, search=partial(Blend, self.calibration, self.model.folds), deterministic=True)

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        return Target(None, {}, search=partial(Blend, self.calibration, self.model.folds, self.model.spread))

    def default_engine(self) -> Engine:
        return Bootstrap()

    def describe(self) -> list[str]:
        errors = self.tested_chances.argmax(axis=1) != self.tested_labels
        guessing = 1 - np.bincount(self.tested_labels).max() / len(errors)
        return [
            self.data.describe(),
            *self.data.notes,
            f"{self.model!r} averages {self.model.folds} networks. On texts that it did not train on, one network "
            f"mislabels {errors.mean():.1%}, and always guessing the commonest label {guessing:.1%}.",
        ]

    def faults(self) -> list[str]:
        return [] if self.is_whole else ["`max_time` cut the training short. Fit again with more time."]

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        return {"shift": ["class"], "blend": ["network"]}, {"class": unique_labels(self.data.labels)}

    def identified(self, sites: Arrays) -> Arrays:
        return {"scale": sites["scale"], "shift": sites["shift"] - sites["shift"].mean(axis=-1, keepdims=True)}

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        if kind is not None:
            raise ValueError(f"{self.name} has one kind of score, so leave `kind` out, which is {kind!r}.")
        labels = self._codes(table["label"])
        cells = [tuple(cell) if isinstance(cell, list | np.ndarray) else cell for cell in table["text"].tolist()]
        texts, distinct = pd.Series(cells, dtype=object).factorize(use_na_sentinel=False)
        logs = self.scorer(draws, self.logits(self.read(distinct.tolist())), texts, labels)
        return Scores("probability", lambda rows: np.exp(logs(rows)))

    def ids(self, field: str) -> pd.Index | None:
        return self.data.labels if field == "label" else None

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        """Every label, or the fitted texts that have none."""
        if field == "label":
            return self.data.labels
        if not (is_open := self.data.codes < 0).any():
            raise DataError("Every fitted text has a label already. Give the texts to rank as `candidates`.")
        return pd.Index(self.data.corpus.take(is_open).texts.unique())

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        new = LabelledTexts(data)
        texts, labels = new.labelled, self._codes(new.labels)[new.codes[new.labelled]]
        return new.corpus.index[texts], self.scorer(draws, self.logits(self.read(new.corpus)), texts, labels)

    def to_dataset(self) -> Any:
        groups = {"shared": self.shared, "held_out": self.held_out} | dict(enumerate(self.networks))
        arrays = {f"{group}.{name}": x for group, named in groups.items() for name, x in named.items()}
        variables = {name: ([f"{name}_{axis}" for axis in range(x.ndim)], x) for name, x in arrays.items()}
        return self.data.to_dataset().assign(variables).assign_attrs(is_whole=int(self.is_whole))

    @classmethod
    def from_dataset(cls, model: "Classifier", dataset: Any) -> Self:
        def group(name: object) -> Arrays:
            saved = dataset.data_vars.items()
            return {
                key.partition(".")[2]: np.require(x, requirements=("C", "W"))
                for key, x in saved
                if key.startswith(f"{name}.")
            }

        data, networks = LabelledTexts.from_dataset(dataset), list(map(group, range(model.folds)))
        return cls(model, data, group("shared"), networks, group("held_out"), bool(dataset.attrs["is_whole"]))

    def _codes(self, labels: Any) -> Positions:
        return locate(labels, positions_by_id(self.data.labels), "is not one of the fitted labels")


def log_odds(network: Arrays, features: Singles) -> Singles:
    """In double precision, so that a text's odds do not depend on the others that come with it."""
    return (features @ network["output"].T.astype(float) + network["bias"]).astype(np.float32)
