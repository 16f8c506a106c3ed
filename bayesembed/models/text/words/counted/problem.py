"""A weighted matrix of counts, factored once for the whole corpus and once more without each group of texts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, Self, cast

import numpy as np
import pandas as pd
from scipy import sparse

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError
from bayesembed.data.limits import Limit
from bayesembed.data.wording import counted
from bayesembed.inference.bootstrap import Bootstrap
from bayesembed.inference.driver import Controls, progress_bar
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.models.text.words.counted.groups import deal, draw_weights, long_texts
from bayesembed.models.text.words.problem import ANCHORS, Vectors, WordProblem, by_parts, turn_towards
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.threads import in_threads, one_blas_thread
from bayesembed.numerics.truncated_svd import refined, truncated_svd
from bayesembed.posterior.problem import Scores, count_draws, flatten
from bayesembed.posterior.ranking import Ints

COORDINATES = Limit(2 * 10**8, "coordinates of vectors", 100, "Raise `min_count`, or lower `dim`.")
_FEWEST_TOKENS = 20  # in a group
_MOST_THREADS = 4  # each holds a matrix


class Factors(NamedTuple):
    vectors: Vectors  # by estimate, word and coordinate; the whole corpus's come first
    singular_values: Singles


class Learned(NamedTuple):
    """What a fit adds to its corpus."""

    groups: int = 0
    seed: int = 0  # by which texts were dealt into the groups
    factors: Factors | None = None


@dataclass
class _Weights:
    groups: int
    is_random: bool

    def best(self, rng: Generator) -> tuple[float, Arrays]:
        weights = draw_weights(self.groups, rng) if self.is_random else np.eye(self.groups + 1)[0]
        return 0.0, {"weights": weights[None]}


class Plain(WordProblem):
    """Scores each estimate as it is. It is never fitted."""

    def target(self) -> NoReturn:
        self._lacks("program")

    default_engine = target


class CountedProblem(WordProblem):
    """A draw is a set of `weights` on the estimates, so draws take next to no memory."""

    turned = ()

    def __init__(self, model: Any, corpus: Corpus, learned: Learned) -> None:
        super().__init__(model, corpus)
        self.learned, self.groups = learned, learned.groups

    def default_engine(self) -> Engine:
        return Bootstrap(max_draws=100)

    def admit(self, engine: Engine) -> None:
        COORDINATES.check(self.corpus.n_words * (self.model.dim or 1), "The words need")

    def prepared(self, engine: Engine, seed: int, controls: Controls) -> Self:
        problem = type(self)(self.model, self.corpus, Learned(self.model.groups * (engine.uncertainty != "none"), seed))
        with one_blas_thread():
            problem.learn(controls)
        return problem

    def learn(self, controls: Controls) -> None:
        counts, exponent = self.model.count(self.corpus), self.model.exponent
        whole = truncated_svd(self.whole_matrix(counts), self.model.dim)
        vectors = np.empty((self.groups + 1, *whole.vectors.shape), np.float32)
        vectors[0] = whole.scaled(exponent)
        replicates = self.without_groups(counts, lambda matrix: refined(matrix, whole).scaled(exponent), controls)
        for number, found in enumerate(replicates, 1):
            vectors[number] = found @ turn_towards(found[:ANCHORS], vectors[0, :ANCHORS])
        self.learned = self.learned._replace(factors=Factors(vectors, whole.values))

    def whole_matrix(self, counts: sparse.csr_array) -> sparse.csr_array:
        if not (matrix := self.model.weigh(counts)).nnz:
            cause = self.model.why_empty if self.corpus.n_words else "Lower `min_count`, or give more text."
            raise DataError(f"There is nothing to learn from. {self.corpus.describe()} {cause}")
        return matrix

    def without_groups(self, counts: sparse.csr_array, use: Callable[[Any], Any], controls: Controls) -> Iterator[Any]:
        """What `use` makes of the weighted matrix without each group."""

        def without(group: Corpus) -> Any:
            return use(self.model.weigh(counts - self.model.count(group)))

        groups = deal(self.corpus, self.groups, np.random.default_rng(self.learned.seed)) if self.groups else ()
        with progress_bar("group", controls.progress and self.groups > 0, total=self.groups, desc="bootstrap") as bar:
            for result in in_threads(without, groups, min(controls.workers, _MOST_THREADS)):
                bar.update()
                yield result

    def target(self) -> Target:
        return Target(None, {}, search=lambda: _Weights(self.groups, False), deterministic=True)

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        return Target(None, {}, search=lambda: _Weights(self.groups, True))

    @property
    def factors(self) -> Factors:
        return cast(Factors, self.learned.factors)

    @cached_property
    def estimates(self) -> tuple[WordProblem, Arrays]:
        """The estimates, as the draws of a problem of their own."""
        return Plain(self.model, self.corpus), {"vectors": self.factors.vectors}

    @property
    def directions(self) -> Vectors:
        """The words' singular vectors."""
        vectors, values = self.factors
        return vectors[0] / np.where(values > 0, values, 1) ** self.model.exponent

    def vectors(self, draws: Arrays, words: Ints) -> Vectors:
        return np.tensordot(draws["weights"].astype(np.float32), self.factors.vectors[:, words], 1)

    def centres(self, draws: Arrays) -> Vectors:
        return self.factors.vectors[0]

    def turns(self, draws: Arrays, centres: Vectors | None = None) -> Vectors:
        return np.broadcast_to(same := np.eye(self.model.dim, dtype=np.float32), (count_draws(draws), *same.shape))

    def cosines(self, draws: Arrays, probes: Ints, words: Ints, combine: Callable[[Vectors], Vectors]) -> Floats:
        plain, estimates = self.estimates
        return draws["weights"] @ plain.cosines(estimates, probes, words, combine)

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        plain, estimates = self.estimates
        each, least = plain.scores(estimates, table, kind).of_rows, -1 if self.model.dim else 0
        return by_parts("cosine", draws, lambda some, rows: (some["weights"] @ each(rows)).clip(least, 1))

    def identified(self, sites: Arrays) -> Arrays:
        first, second = (self.corpus.vocabulary[numbers] for numbers in self._watched)
        scores = self.scores(flatten(sites), pd.DataFrame({"word": first, "other": second}), None)
        return {"cosine": scores.of_rows(np.arange(len(first))).reshape(*sites["weights"].shape[:2], -1)}

    def align(self, sites: Arrays) -> Arrays:
        return sites | self.identified(sites)

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        dims, labels = super().axes()
        return dims | {"weights": ["estimate"]}, labels

    def describe(self) -> list[str]:
        notes = super().describe()
        if empty := self.count_empty():
            notes.append(f"The vector is zero, with cosines of 0, for {counted(empty, 'word')}. {self.model.why_empty}")
        if self.model.dim and (rank := np.count_nonzero(self.factors.singular_values)) < self.model.dim:
            notes.append(f"The matrix has rank {rank}, so the other coordinates are zero.")
        if self.groups:
            notes.append("Intervals say how cosines would vary with other such texts. They keep the method's bias.")
        if self.groups and (cut := int(long_texts(self.corpus, self.groups).sum())):
            notes.append(
                f"The bootstrap cut {counted(cut, 'long text')} into passages, so its intervals may leave out how "
                "whole texts differ."
            )
        return notes

    def verdict(self) -> str:
        if self.groups:
            return "Intervals come from a bootstrap over groups of texts, not from a posterior."
        return "The estimate depends on no random start. It has no intervals."

    def faults(self) -> list[str]:
        if self.corpus.n_tokens < _FEWEST_TOKENS * self.groups:
            return [
                "There is too little text to resample, so intervals mean little. Give more, or use `engine='point'`."
            ]
        most = 2 * self.count_empty() > self.corpus.n_words
        return [f"Most words have a vector of zeros. {self.model.why_empty}"] if most else []

    def count_empty(self) -> int:
        return int(np.count_nonzero(~self.factors.vectors[0].any(axis=1)))

    def to_dataset(self) -> Any:
        dataset = super().to_dataset().assign_attrs(groups=self.groups, seed=str(self.learned.seed))
        if self.learned.factors is None:
            return dataset
        (vectors, values), dims = self.factors, ("estimate", "word", "dim")
        return dataset.assign(vectors=(dims, vectors), singular_values=(dims[2:], values))
