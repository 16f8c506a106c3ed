"""Models of words whose vectors are trained by an optimiser, and get their intervals from halves of the corpus.

A model subclasses `TrainedModel`, and its problem `TrainedProblem`, which asks for a `trainer` and a `program`.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus, running_text
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.inference.halves import Halves
from bayesembed.models.base import Truth
from bayesembed.models.quantities import PROBES, probing, scored
from bayesembed.models.text.trained import Stored, Trained
from bayesembed.models.text.words import gauge, parts
from bayesembed.models.text.words.model import WordModel
from bayesembed.models.text.words.problem import Vectors, WordProblem
from bayesembed.models.text.words.simulation import SCALE, shortened, simulate_texts
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.problem import count_draws, flatten
from bayesembed.posterior.ranking import Ints

_EXPORTED = 2**15  # coordinates of each draw that ArviZ is given


class TrainedProblem(Trained, WordProblem):
    def prior_vectors(self, rng: Generator) -> Floats:
        return rng.normal(0, SCALE, (self.corpus.n_words, self.model.dim))

    def true_vectors(self, vectors: Floats, texts: Corpus) -> Floats:
        """The model's own vectors for texts that were simulated from these."""
        return vectors

    @property
    def evidence(self) -> NDArray[np.int64]:
        return self.corpus.uses

    def halves(self, rng: Generator) -> list[parts.Part]:
        return parts.halves(self.corpus, rng)

    def vectors(self, draws: Arrays, words: Ints) -> Vectors:
        return self.gaussians.draw(draws["seed"], words, words) if self.learned else super().vectors(draws, words)

    def centres(self, draws: Arrays) -> Vectors:
        return self.learned["vectors"] if self.learned else super().centres(draws)

    def means(self, centres: Vectors) -> Vectors:
        return self.gaussians.mean * np.float32(np.exp(self.gaussians.doubt**2 / 2)) if self.learned else centres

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

    @property
    def _n_exported(self) -> int:
        return min(self.corpus.n_words, _EXPORTED // self.model.dim if "sd" in self.learned else self.corpus.n_words)


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel(WordModel):
    engines = ("halves", "point", "nuts")
    problem: ClassVar[type[TrainedProblem]]

    def bind(self, data: Any) -> TrainedProblem:
        return self.problem(self, *(data if isinstance(data, Stored) else (running_text(data, self.min_count), {})))

    def from_dataset(self, dataset: Any) -> Any:
        return Stored.read(dataset)

    def simulate(self, like: Any, seed: int = 0) -> tuple[Corpus, Truth]:
        """Draw Gaussian vectors, and texts in which the log chance of two words is their product plus biases."""
        problem, rng = self.bind(like), np.random.default_rng(seed)
        problem.admit(Halves())
        vectors = shortened(problem.prior_vectors(rng))
        texts = simulate_texts(problem.corpus, vectors, rng)
        vectors = problem.true_vectors(vectors, texts)
        centre = gauge.word_weights(texts.uses * (texts.uses >= self.min_count)) @ vectors
        return running_text(texts, self.min_count), Truth(problem, {"vectors": vectors - centre})

    def quantities(self, problem: Any, draws: Arrays, data: Corpus) -> Arrays:
        """Cosines within the commonest tenth of the words, and within the rarest half."""
        found, words = {}, data.vocabulary
        for name, among in (("common", words[: max(len(words) // 10, 2)]), ("rare", words[len(words) // 2 - 1 :])):
            pairs = pd.DataFrame(probing().choice(among, (PROBES, 2)), columns=problem.fields).query("word != other")
            found[f"cosine of {name} words"] = scored(problem, draws, pairs)["cosine"]
        return found
