"""Global vectors (Pennington, Socher and Manning, 2014)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import require_between, require_count
from bayesembed.deferred import dist, numpyro
from bayesembed.inference.engine import Arrays
from bayesembed.models.text.words import gauge
from bayesembed.models.text.words.counting import cooccurrences
from bayesembed.models.text.words.least_squares import Cells, LeastSquares
from bayesembed.models.text.words.parts import Part
from bayesembed.models.text.words.uncertainty import TrainedModel, TrainedProblem
from bayesembed.numerics.arrays import Singles

_BIAS_SCALE = 10.0
_CELLS_READ, _FEWEST_EPOCHS, _MOST_EPOCHS = 20_000_000, 15, 100


class _Trainer(LeastSquares):
    uses: NDArray[np.int64] | None = None

    def result(self, state: Arrays) -> Arrays:
        found = super().result(state)
        return found if self.uses is None else found | {"vectors": detrended(found["vectors"], self.uses)}


def detrended(vectors: Singles, uses: NDArray[np.int64]) -> Singles:
    """Less a cubic in the log of the words' uses, as far as it is stronger than chance would make it.

    Leaving out the pairs never seen makes rare words' counts look too high, and the vectors mend that with a trend.
    """
    powers = np.vander(np.log(uses) - np.log(uses).mean(), 4)
    basis = linalg.orth(powers - powers.mean(axis=0)).astype(np.float32)
    vectors = vectors - vectors.mean(axis=0)
    left, sizes, right = np.linalg.svd(basis.T @ vectors, full_matrices=False)
    trends, dim = basis @ left, vectors.shape[1]
    residuals = vectors - trends * sizes @ right
    chance = np.vecdot(residuals, residuals) @ trends**2 * (1 + 4 / dim**0.5) ** 2  # a square that noise seldom reaches
    return vectors - trends * (sizes * (sizes**2 > chance)) @ right


class GloVeProblem(TrainedProblem):
    model: "GloVe"

    def cells(self, part: Part) -> Cells:
        model, corpus = self.model, Corpus.of_numbers(self.corpus.vocabulary, self.corpus.tokens, part.starts)
        counts = cooccurrences(corpus, model.window, "harmonic", part.kept).tocoo()
        precisions = np.minimum(counts.data / model.x_max, 1) ** 0.75 / model.noise**2
        return Cells(counts.row, counts.col + corpus.n_words, np.log(counts.data), precisions.astype(np.float32))

    def trainer(self, part: Part, threads: int) -> LeastSquares:
        model, corpus = self.model, self.corpus
        most_cells = min(corpus.n_words**2, corpus.n_tokens * model.window)
        epochs = model.epochs or int(np.clip(_CELLS_READ // most_cells, _FEWEST_EPOCHS, _MOST_EPOCHS))
        trainer = _Trainer(self.cells(part), corpus.n_words, model.dim, (model.scale, _BIAS_SCALE), epochs)
        trainer.uses = corpus.uses if model.detrend else None
        return trainer

    def program(self) -> None:
        n_words, (i, j, values, precisions) = self.corpus.n_words, self.cells(Part.whole(self.corpus))
        rows = numpyro.sample(
            "rows", dist.Normal(0, self.model.scale).expand([2 * n_words, self.model.dim]).to_event(2)
        )
        biases = numpyro.sample("biases", dist.Normal(0, _BIAS_SCALE).expand([2 * n_words]).to_event(1))
        means = (rows[i] * rows[j]).sum(axis=1) + biases[i] + biases[j]
        numpyro.sample("log_counts", dist.Normal(means, precisions**-0.5).to_event(1), obs=values)
        vectors = (rows[:n_words] + rows[n_words:]) / 2
        numpyro.deterministic("vectors", vectors - gauge.word_weights(self.corpus.uses) @ vectors)


@dataclass(frozen=True, eq=False, repr=False)
class GloVe(TrainedModel):
    """The log of how often two words are near each other is the product of their vectors, plus biases and noise.

    Args:
        dim: the length of a word's vector.
        window: the farthest neighbour on each side. One at distance d counts 1 / d.
        min_count: words that are used less often are set aside.
        x_max: the count from which pairs have full weight.
        noise: the standard deviation of a log count of full weight.
        scale: the standard deviation of each coordinate's Gaussian prior.
        epochs: passes over the counts. By default 15, or up to 100 for a small corpus.
        detrend: whether to take out of the vectors what follows from frequency. Without that, intervals are too narrow.
    """

    _: KW_ONLY
    x_max: float = 100
    noise: float = 0.2
    scale: float = 0.5
    epochs: int | None = None
    detrend: bool = True

    engines: ClassVar[Any] = ("halves", "point")
    problem = GloVeProblem

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("x_max", "noise", "scale"):
            require_between(name, getattr(self, name))
        if self.epochs is not None:
            require_count("epochs", self.epochs)
