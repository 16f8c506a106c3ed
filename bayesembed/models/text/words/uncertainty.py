"""Models whose word vectors are trained by an optimiser, and get their intervals from halves of the corpus.

A model subclasses `TrainedModel`, and its problem `TrainedProblem`, which asks for a `trainer` and a `program`.
"""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from bayesembed.data.corpus import Corpus, running_text
from bayesembed.data.errors import DataError
from bayesembed.data.limits import Limit
from bayesembed.inference import driver, trainers
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.halves import Halves
from bayesembed.models.base import Truth
from bayesembed.models.quantities import PROBES, probing, scored
from bayesembed.models.text.words import gauge, parts
from bayesembed.models.text.words.model import WordModel
from bayesembed.models.text.words.parts import Part
from bayesembed.models.text.words.problem import Vectors, WordProblem, count_draws
from bayesembed.models.text.words.simulation import SQUARED_LENGTH, simulate_texts
from bayesembed.numerics import split_half
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.threads import one_blas_thread
from bayesembed.posterior.accuracy import Accuracy, skipped
from bayesembed.posterior.problem import flatten
from bayesembed.posterior.ranking import Ints

COORDINATES = Limit(5 * 10**8, "coordinates of vectors", 48, "Raise `min_count`, or lower `dim`.")
_EXPORTED = 2**15  # coordinates of each draw that ArviZ is given
_LEAST_COVERED = 0.75  # of the other half's cosines, which lie further from a Gaussian than the true ones do
_LATE_GAIN = 0.25  # the share of all progress that may still come in the last epoch
_PREFIX = "learned_"


class WordTrainer(trainers.Trainer, Protocol):
    def result(self, state: Arrays) -> Arrays:
        """The "vectors" by word, the mean "losses" by epoch, and whatever else the fit should keep.

        Any "subwords" are vectors in the same space, and will be moved along.
        """


class Stored(NamedTuple):
    """The data of a saved fit."""

    corpus: Corpus
    learned: Arrays


class TrainedProblem(WordProblem):
    """Once trained it holds what was `learned`, and a draw is only a seed, from which vectors are made on demand."""

    def __init__(self, model: Any, corpus: Corpus, learned: Arrays) -> None:
        super().__init__(model, corpus)
        self.learned = learned

    @abstractmethod
    def trainer(self, part: Part, threads: int) -> WordTrainer: ...

    @abstractmethod
    def program(self) -> None:
        """The NumPyro program, with the site "vectors"."""

    def prior_vectors(self, rng: Generator) -> Floats:
        """For simulations, up to a factor."""
        return rng.standard_normal((self.corpus.n_words, self.model.dim))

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
        if np.diff(self.corpus.starts).max() < 2:
            raise DataError(
                "No text has two words, so no word has a context. Give each sentence or document as one text."
            )
        COORDINATES.check(self.corpus.n_words * self.model.dim, "The words need")

    def prepared(self, engine: Engine, seed: int, controls: driver.Controls) -> Self:
        if engine.name not in ("point", "halves"):
            return self
        corpus, weights = self.corpus, gauge.word_weights(self.corpus.uses)
        halves = parts.halves(corpus, np.random.default_rng(seed)) if engine.name == "halves" else []
        team = [self.trainer(part, 1 if halves else controls.workers) for part in (Part.whole(corpus), *halves)]
        states, finished = trainers.train(team, seed, controls)
        with one_blas_thread():
            learned, *others = (_oriented(each.result(x), weights) for each, x in zip(team, states, strict=True))
            if others:
                estimates = learned["vectors"], [other["vectors"] for other in others]
                found, covered = split_half.gaussians(*estimates, corpus.uses.astype(float), weights)
                learned |= {name: np.asarray(x) for name, x in found._asdict().items()} | {"covered": covered}
        trained = copy.copy(self)
        trained.learned = learned | {"finished": np.array(finished, np.int8)}
        return trained

    def target(self) -> Target:
        if not self.learned:
            return Target(self.program, {})
        return Target(None, {}, search=_Done, deterministic=True, closed_form=_seeds)

    def gaussians(self, words: Ints) -> tuple[split_half.Gaussians, Ints, Ints]:
        """Those of some words, the words' rows in them, and a number that stands for each word."""
        learned = self.learned
        return split_half.Gaussians(learned["mean"], learned["sd"], float(learned["doubt"])), words, words

    def estimates(self, words: Ints) -> Vectors:
        return self.learned["vectors"][words]

    def vectors(self, draws: Arrays, words: Ints) -> Vectors:
        if "seed" not in draws:
            return super().vectors(draws, words)
        if "sd" not in self.learned:
            return self.estimates(words)[None]
        gaussians, rows, keys = self.gaussians(words)
        return gaussians.draw(draws["seed"], rows, keys)

    def centres(self, draws: Arrays) -> Vectors:
        return self.learned["vectors"] if self.learned else super().centres(draws)

    def turns(self, draws: Arrays, centres: Vectors | None = None) -> Vectors:
        if not self.learned:
            return super().turns(draws, centres)
        return np.tile(np.eye(self.model.dim, dtype=np.float32), (count_draws(draws), 1, 1))

    def align(self, sites: Arrays) -> Arrays:
        if not self.learned:
            return super().align({"vectors": sites["vectors"]})
        vectors = self.vectors(flatten(sites), np.arange(self._n_exported))
        return {"vectors": vectors.reshape(*sites["seed"].shape, *vectors.shape[1:])}

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        dims, labels = super().axes()
        return dims, labels | {"word": labels["word"][: self._n_exported]}

    def faults(self) -> list[str]:
        if not self.learned.get("finished", True):
            return ["`max_time` cut the training short. Fit again with more time."]
        if len(losses := self.learned.get("losses", np.zeros(0))) > 2:
            last, all_gains = losses[-2] - losses[-1], losses[0] - losses[-1]
            if last > max(_LATE_GAIN * all_gains, 0.02 * abs(losses[-1])):
                return ["The loss was still falling quickly in the last epoch. Fit again with more `epochs`."]
        return []

    def verdict(self) -> str:
        if not self.learned:
            return ""
        source = "Intervals come from two halves of the corpus." if "sd" in self.learned else "It has no intervals."
        return f"One run of training has settled. {source}"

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

    @property
    def _n_exported(self) -> int:
        return min(self.corpus.n_words, _EXPORTED // self.model.dim if "sd" in self.learned else self.corpus.n_words)


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel(WordModel):
    engines = ("halves", "point", "nuts")
    problem: ClassVar[type[TrainedProblem]]

    def bind(self, data: Any) -> TrainedProblem:
        if isinstance(data, Stored):
            return self.problem(self, *data)
        return self.problem(self, running_text(data, self.min_count), {})

    def from_dataset(self, dataset: Any) -> Any:
        names = [name.removeprefix(_PREFIX) for name in dataset if name.startswith(_PREFIX)]
        return Stored(Corpus.from_dataset(dataset), {name: np.array(dataset[_PREFIX + name]) for name in names})

    def simulate(self, like: Any, seed: int = 0) -> tuple[Corpus, Truth]:
        """Draw Gaussian vectors, and texts in which the log chance of two words is their product plus biases."""
        problem, rng = self.bind(like), np.random.default_rng(seed)
        problem.admit(Halves())
        vectors = problem.prior_vectors(rng)
        vectors *= np.sqrt(SQUARED_LENGTH / (vectors**2).sum(axis=1).mean())
        texts = simulate_texts(problem.corpus, vectors, rng)
        centre = gauge.word_weights(texts.uses * (texts.uses >= self.min_count)) @ vectors
        return running_text(texts, self.min_count), Truth(problem, {"vectors": vectors - centre})

    def quantities(self, problem: Any, draws: Arrays, data: Corpus) -> Arrays:
        """Cosines within the commonest tenth of the words, and within the rarest half."""
        found, words = {}, data.vocabulary
        for name, among in (("common", words[: max(len(words) // 10, 2)]), ("rare", words[len(words) // 2 - 1 :])):
            pairs = pd.DataFrame(probing().choice(among, (PROBES, 2)), columns=problem.fields).query("word != other")
            found[f"cosine of {name} words"] = scored(problem, draws, pairs)["cosine"]
        return found


class _Done:
    """The search for a point estimate, which training has already made."""

    def best(self, rng: Generator) -> tuple[float, Arrays]:
        return 0.0, {"seed": np.zeros(1, np.int64)}


def _seeds(count: int, rng: Generator) -> Arrays:
    return {"seed": rng.integers(2**53, size=count)}


def _oriented(result: Arrays, weights: Floats) -> Arrays:
    centre, axes = gauge.principal_axes(result["vectors"], weights)
    return result | {name: (result[name] - centre) @ axes for name in ("vectors", "subwords") if name in result}
