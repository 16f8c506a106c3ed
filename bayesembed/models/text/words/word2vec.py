"""Skip-gram and the continuous bag of words (Mikolov et al., 2013)."""

from dataclasses import dataclass
from typing import Any

from bayesembed.models.text.words.predictive import PredictiveModel, PredictiveProblem


@dataclass(frozen=True, eq=False, repr=False)
class SkipGram(PredictiveModel):
    """Each word predicts each of its neighbours.

    Args:
        dim: the length of a word's vector.
        window: the farthest neighbour on each side. Nearer ones count more.
        min_count: words that are used less often are set aside.
        negatives: the noise words against which each word is told apart.
        hierarchical: whether to predict by a hierarchical softmax instead.
        subsample: words that make up more than this share of the text are thinned. None keeps every token.
        epochs: passes over the text. By default 5, or up to 50 for fewer than a million tokens.
        scale: the standard deviation of each coordinate's Gaussian prior. By default 0.4, or more for a small corpus.
        lock_free: whether a point estimate uses all `threads`. The same seed then no longer gives the same vectors.
    """


class _CBOWProblem(PredictiveProblem):
    def form(self) -> dict[str, Any]:
        return {"pooled": True}


@dataclass(frozen=True, eq=False, repr=False)
class CBOW(PredictiveModel):
    """The mean of a word's neighbours predicts it. The arguments are those of `SkipGram`."""

    problem = _CBOWProblem
