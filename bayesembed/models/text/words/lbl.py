"""Log-bilinear language models, trained by noise-contrastive estimation (Mnih and Kavukcuoglu, 2013)."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError, require_count
from bayesembed.inference.engine import Arrays
from bayesembed.models.text.trained import VectorTrainer
from bayesembed.models.text.words.fit import WordFit, Words
from bayesembed.models.text.words.parts import Part
from bayesembed.models.text.words.predictive import PredictiveModel, PredictiveProblem
from bayesembed.models.text.words.training.lesson import TABLES, Lesson
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.ranking import Ints

_BLANK = re.compile(r"(?<!\w)_+(?!\w)")


class _KeepingTables(Lesson):
    def result(self, state: Arrays) -> Arrays:
        return super().result(state) | {name: state[name] for name in TABLES}


class LBLProblem(PredictiveProblem):
    model: "LBL"

    def form(self) -> dict[str, Any]:
        return {"pooled": not self.model.inverse, "positional": self.model.positional, "normalised": True}

    def trainer(self, part: Part, threads: int) -> VectorTrainer:
        return _KeepingTables(self.layout, part, self.model.epochs_for(self.corpus), self.model.threads_of(threads))

    def filling(self, before: Ints, after: Ints) -> Floats:
        """For each word in the gap, the log chances of the words that it bears on, less what all words share."""
        if not self.learned:
            raise TypeError("Sentences are completed by a trained estimate. Fit again without `engine`.")
        (inputs, outputs, weights), window = (self.learned[name] for name in TABLES), self.model.window
        words, gap = np.concatenate([before, [0], after]), len(before)
        near = np.setdiff1d(np.arange(max(gap - window, 0), min(gap + window + 1, len(words))), gap)
        sizes = np.minimum(near, window) + np.minimum(len(words) - 1 - near, window)
        shares = np.ones(len(near)) if self.model.inverse else 1 / sizes
        scores = inputs @ (shares @ (weights[gap - near + window] * outputs[words[near]]))
        scores += np.log(self.layout.outputs.noise)
        if not self.model.inverse and len(near):
            scores += outputs[:-1] @ (weights[near - gap + window] * inputs[words[near]]).mean(axis=0)
        return scores


class LBLFit(WordFit):
    _problem: LBLProblem

    def complete(self, sentence: str, candidates: Words | None = None, k: int = 10) -> pd.DataFrame:
        """The best `k` words for the one blank, "_", of a sentence. Its unseen words are passed over.

        `score` is the sentence's log probability, less that with the best word. It has no interval.
        """
        require_count("k", k)
        if not isinstance(sentence, str) or len(sides := _BLANK.split(sentence)) != 2:
            raise DataError('Give a sentence with one blank, written as an underscore: "the dog _ loudly".')
        index, numbers = self._look_up(candidates, "candidates")
        scores = self._problem.filling(*(self.data.encode(side.strip())[0] for side in sides))[numbers]
        return pd.DataFrame({"score": scores - scores.max()}, index).nlargest(k, "score")


@dataclass(frozen=True, eq=False, repr=False)
class LBL(PredictiveModel):
    """Scores are log probabilities of words, so a fit can `complete` sentences. Other arguments are `SkipGram`'s.

    Args:
        inverse: False for vLBL, in which the context predicts a word. True for ivLBL, in which a word predicts
            each of its neighbours.
        positional: whether each place in the window has its own weights.
    """

    inverse: bool = field(default=False, kw_only=True)
    positional: bool = field(default=False, kw_only=True)
    subsample: float | None = field(default=None, kw_only=True)

    problem = LBLProblem
    result = LBLFit

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hierarchical:
            raise ValueError("LBL is trained by noise-contrastive estimation, so it cannot be `hierarchical`.")
