"""Latent semantic analysis (Deerwester, Dumais, Furnas, Landauer and Harshman, 1990)."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError
from bayesembed.models.text.words.counted.fit import CountedFit
from bayesembed.models.text.words.counted.model import CountedModel
from bayesembed.models.text.words.counting import cooccurrences
from bayesembed.numerics.arrays import Singles

_CHOICES = {"context": ("texts", "windows"), "weighting": ("log-entropy", "tf-idf", "raw")}


class LSAFit(CountedFit):
    def transform(self, texts: Any) -> Singles:
        """Fold texts in, with the fitted weights: a row for each, in order. A lone string is one text."""
        counts = self.data.like([texts] if isinstance(texts, str) else texts).counts().astype(np.float32)
        return self.model.weigh(counts, self._word_weights) @ self._problem.directions

    @cached_property
    def _word_weights(self) -> Singles:
        return self.model.word_weights(self.model.count(self.data))


@dataclass(frozen=True, eq=False, repr=False)
class LSA(CountedModel):
    """The truncated SVD of weighted counts of words, in texts or near other words.

    Args:
        dim: the number of singular vectors.
        context: "texts", or "windows" of `window` words to each side.
        weighting: "log-entropy", "tf-idf" or "raw".
        exponent: the power of the singular values in the words' vectors. Lower ones give frequency less say.
        min_count: rarer words are set aside.
        groups: of texts, each of which the bootstrap leaves out once. More give steadier intervals, and take longer.
    """

    _: KW_ONLY
    context: str = "texts"
    weighting: str = "log-entropy"
    exponent: float = 1

    result = LSAFit

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise DataError(f"`{name}` must be one of {list(choices)}, not {getattr(self, name)!r}.")

    @property
    def why_empty(self) -> str:
        other = "`context='windows'`" if self.context == "texts" else "longer texts"
        return f"A word has no weight if it is in no context, or in all alike. Try {other}, or `weighting='raw'`."

    def count(self, corpus: Corpus) -> sparse.csr_array:
        return corpus.counts().astype(np.float32) if self.context == "texts" else cooccurrences(corpus, self.window)

    def weigh(self, counts: sparse.csr_array, word_weights: Singles | None = None) -> sparse.csr_array:
        word_weights = self.word_weights(counts) if word_weights is None else word_weights
        matrix = counts.log1p() if self.weighting == "log-entropy" else counts.copy()
        matrix.data *= word_weights[matrix.indices]
        matrix.eliminate_zeros()
        return matrix

    def word_weights(self, counts: sparse.csr_array) -> Singles:
        """The more evenly a word is spread over the contexts that are not empty, the less it weighs."""
        contexts, n_words = max(int(np.count_nonzero(np.diff(counts.indptr))), 1), counts.shape[1]
        if self.weighting == "raw":
            return np.ones(n_words, np.float32)
        if self.weighting == "tf-idf":
            return np.log(contexts / np.bincount(counts.indices, minlength=n_words).clip(1), dtype=np.float32)
        totals = np.bincount(counts.indices, counts.data, n_words).clip(1)
        entropy = np.log(totals) - np.bincount(counts.indices, counts.data * np.log(counts.data), n_words) / totals
        weights = 1 - entropy / np.log(contexts) if contexts > 1 else np.zeros(n_words)
        return np.where(weights > 1e-6, weights, 0).astype(np.float32)  # less is rounding error
