"""What a predictive model is, once it has met a corpus. The compiled loop and the NumPyro program both read this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesembed.data.corpus import Corpus
from bayesembed.models.text.words.simulation import SCALE
from bayesembed.models.text.words.training.loop import NO_LISTS, Lists
from bayesembed.models.text.words.training.outputs import Outputs, hierarchical_softmax, negative_sampling
from bayesembed.numerics.arrays import Floats

_SUBWORD_SCALE = 1.0  # a tighter prior hides what is a rare word's own from both halves alike


@dataclass(frozen=True, eq=False)
class Layout:
    """A score is `hidden @ output + the output's bias and offset + the hidden vector's bias`."""

    corpus: Corpus
    dim: int
    window: int
    given_scale: float | None
    negatives: int  # with none, the softmax is hierarchical
    subsample: float | None
    pooled: bool = False
    positional: bool = False
    normalised: bool = False  # whether scores are log probabilities: windows are fixed, and noise is unigram
    subwords: Lists = NO_LISTS
    has_texts: bool = False  # whether each text has an input row, after those of the words

    @cached_property
    def kept(self) -> Floats:
        """The chance that subsampling keeps a token of each word."""
        if self.subsample is None:
            return np.ones(self.corpus.n_words)
        ratio = self.subsample * self.corpus.n_tokens / self.corpus.uses
        return np.minimum(np.sqrt(ratio) + ratio, 1)

    @cached_property
    def scale(self) -> float:
        """The prior sd of a coordinate. Vectors that are averaged must be longer.

        The posterior's mode wipes out each axis whose singular value is below the prior's precision. By default the
        prior is too weak to do that to those of mere noise, or a small corpus would be left with a single axis.
        """
        if self.has_texts:  # a sentence has so few words that a tighter prior would leave nothing of it
            return self.given_scale or 1.0
        pairs = np.sort(self.corpus.uses * self.kept)[::-1][: 2 * self.dim][-1] * self.neighbours
        pooling = self.neighbours if self.pooled else 1
        usual = _SUBWORD_SCALE if len(self.subwords.items) else SCALE
        return (self.given_scale or max(usual, float(pairs) ** -0.25)) * pooling**0.5

    @cached_property
    def outputs(self) -> Outputs:
        uses = self.corpus.uses.astype(float)
        if not self.negatives:
            return hierarchical_softmax(uses * self.kept)
        return negative_sampling(uses, self.negatives, 1 if self.normalised else 0.75)

    @cached_property
    def offsets(self) -> Floats:
        """Each output's log odds of yes, if contexts told nothing."""
        yes, no = self.outputs.answers(self.corpus.uses * self.kept)
        return np.log(yes / no)

    @cached_property
    def mixing(self) -> sparse.csr_array:
        """By word and input row: a word's vector is the mean of its own row and its subwords'."""
        own, (items, starts) = sparse.eye_array(n_words := self.corpus.n_words, format="csr"), self.subwords
        if not len(items):
            return own
        more = sparse.csr_array((np.ones(len(items)), items - n_words, starts))
        return sparse.diags_array(1 / (1 + np.diff(starts))) @ sparse.hstack([own, more], format="csr")

    @cached_property
    def sharers(self) -> Floats:
        """With how many rows an input row is typically averaged. Its prior variance is as many times larger."""
        return self.corpus.uses @ self.mixing / (self.corpus.uses @ self.mixing.power(2))

    @property
    def has_input_bias(self) -> bool:
        """It stands in for the normalising constant, which the other forms do not need."""
        return bool(self.negatives) and not self.normalised

    @property
    def shrinks(self) -> bool:
        """Whether the reach of each window is drawn from 1 to `window`."""
        return bool(self.window) and not self.normalised

    @property
    def neighbours(self) -> int:
        """The mean number of words in a window, away from the ends of texts."""
        return self.window + 1 if self.shrinks else 2 * self.window
