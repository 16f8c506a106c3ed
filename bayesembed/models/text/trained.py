"""Vectors of words or texts that an optimiser trains, and that get their intervals from halves of the corpus."""

import copy
from abc import abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError
from bayesembed.data.limits import Limit
from bayesembed.inference import driver, trainers
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.halves import Halves
from bayesembed.models.text.words import gauge
from bayesembed.models.text.words.parts import Part
from bayesembed.numerics import split_half
from bayesembed.numerics.row_draws import Gaussians
from bayesembed.numerics.threads import one_blas_thread
from bayesembed.posterior.accuracy import Accuracy, skipped
from bayesembed.posterior.problem import Problem

COORDINATES = Limit(5 * 10**8, "coordinates of vectors", 48, "Raise `min_count`, or lower `dim`.")
_LEAST_COVERED = 0.75  # of the other half's cosines, which lie further from a Gaussian than the true ones do
_LATE_GAIN, _SLIGHT = 0.25, 0.02  # the shares of all progress, and of the loss, that the last epoch may bring
_MOST_ALONE = 0.8  # the share of tokens that may be a whole text
_PREFIX = "learned_"


class VectorTrainer(trainers.Trainer, Protocol):
    def result(self, state: Arrays) -> Arrays:
        """The "vectors", the mean "losses" by epoch, and whatever else the fit should keep."""


class Stored(NamedTuple):
    """The data of a saved fit."""

    corpus: Corpus
    learned: Arrays

    @classmethod
    def read(cls, dataset: Any) -> Self:
        names = [name.removeprefix(_PREFIX) for name in dataset if name.startswith(_PREFIX)]
        return cls(Corpus.from_dataset(dataset), {name: np.array(dataset[_PREFIX + name]) for name in names})


class Trained(Problem):
    """Once trained it holds what was `learned`, and a draw is only a seed, from which vectors are made on demand."""

    def __init__(self, model: Any, corpus: Corpus, learned: Arrays) -> None:
        self.model, self.data, self.corpus, self.learned = model, corpus, corpus, learned

    @abstractmethod
    def trainer(self, part: Part, threads: int) -> VectorTrainer: ...

    @abstractmethod
    def program(self) -> None:
        """The NumPyro program, with the site "vectors"."""

    @abstractmethod
    def halves(self, rng: Generator) -> list[Part]: ...

    @property
    @abstractmethod
    def evidence(self) -> NDArray[np.int64]:
        """The tokens behind each vector."""

    @property
    def has_exact_program(self) -> bool:
        return False  # windows overlap, so it is a composite likelihood

    def default_engine(self) -> Engine:
        return Halves()

    def admit(self, engine: Engine) -> None:
        if self.corpus.n_words < 2:
            raise DataError(
                f"Fewer than two words are used {self.model.min_count} times. Lower `min_count`, or give more text."
            )
        if np.count_nonzero(np.diff(self.corpus.starts) == 1) > _MOST_ALONE * self.corpus.n_tokens:
            raise DataError(
                "Nearly every text is one word, which has no context. Give each sentence or document as one text."
            )
        COORDINATES.check(len(self.evidence) * self.model.dim, "The fit needs")

    def prepared(self, engine: Engine, seed: int, controls: driver.Controls) -> Self:
        if engine.name not in ("point", "halves"):
            return self
        halves = self.halves(np.random.default_rng(seed)) if engine.name == "halves" else []
        team = [self.trainer(part, 1 if halves else controls.workers) for part in (Part.whole(self.corpus), *halves)]
        states, finished = trainers.train(team, seed, controls)
        with one_blas_thread():
            learned, *others = (self._oriented(each.result(x)) for each, x in zip(team, states, strict=True))
            if others:
                estimates = learned["vectors"], [other["vectors"] for other in others]
                found, covered = split_half.gaussians(*estimates, self.evidence, gauge.word_weights(self.evidence))
                learned |= {name: np.asarray(x) for name, x in found._asdict().items()} | {"covered": covered}
        trained = copy.copy(self)
        trained.learned = learned | {"finished": np.array(finished, np.int8)}
        return trained

    def target(self) -> Target:
        if not self.learned:
            return Target(self.program, {})
        return Target(None, {}, search=_Done, deterministic=True, closed_form=_seeds)

    @cached_property
    def gaussians(self) -> Gaussians:
        """Those of a point estimate have no spread."""
        if "sd" not in self.learned:
            return Gaussians(self.learned["vectors"], np.zeros(self.learned["vectors"].shape, np.float32))
        return Gaussians._make(self.learned[name][()] for name in Gaussians._fields)

    def faults(self) -> list[str]:
        if not self.learned.get("finished", True):
            return ["`max_time` cut the training short. Fit again with more time."]
        if len(losses := self.learned.get("losses", np.zeros(0))) > 2:
            last, all_gains = losses[-2] - losses[-1], losses[0] - losses[-1]
            if last > max(_LATE_GAIN * all_gains, _SLIGHT * abs(losses[-1])):
                return ["The loss was still falling quickly in the last epoch. Fit again with more `epochs`."]
        return []

    def verdict(self) -> str:
        if not self.learned:
            return ""
        source = "Intervals come from two halves of the corpus." if "sd" in self.learned else "It has no intervals."
        state = "has settled" if len(self.learned["losses"]) > 2 else "was too short to show whether it has settled"
        return f"One run of training {state}. {source}"

    def accuracy(self, run: driver.Run, rng: Generator, threads: int) -> Accuracy:
        if (covered := self.learned.get("covered")) is None:
            return skipped("the likelihood of overlapping windows has no exact form")
        share, error = float(covered.mean()), float(covered.std() * np.sqrt(2 / len(covered)))  # pairs come twice
        method = "each half's cosines, as the other half predicts them"
        if share + 3 * error >= _LEAST_COVERED:
            return Accuracy("passed", method, ["cosine"], share, error)
        return Accuracy("failed", method, ["cosine"], share, error, remedy="Give more text, or lower `dim`.")

    def to_dataset(self) -> Any:
        return self.corpus.to_dataset().assign(
            {_PREFIX + name: ([f"{name}_{axis}" for axis in range(x.ndim)], x) for name, x in self.learned.items()}
        )

    def _oriented(self, result: Arrays) -> Arrays:
        """With the vectors centred and on their principal axes. New ones need the same `centre` and `axes`."""
        if not np.isfinite(result["vectors"]).all():
            raise FloatingPointError("Training has diverged. Fit again with a smaller `scale` or `window`.")
        centre, axes = gauge.principal_axes(result["vectors"], gauge.word_weights(self.evidence))
        return result | {"vectors": (result["vectors"] - centre) @ axes, "centre": centre, "axes": axes}


class _Done:
    """The search for a point estimate, which training has already made."""

    def best(self, rng: Generator) -> tuple[float, Arrays]:
        return 0.0, {"seed": np.zeros(1, np.int64)}


def _seeds(count: int, rng: Generator) -> Arrays:
    return {"seed": rng.integers(2**53, size=count)}
