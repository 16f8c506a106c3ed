"""The result of every model that maps texts to vectors."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.inference.engine import Arrays
from bayesembed.models.text.sentences.problem import Rows, SentenceProblem
from bayesembed.numerics.alignment import find_turns
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.spectral import directions_of
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import flatten

_SHOWN, _SHOWN_WITH_REGIONS = 300, 40  # texts in a picture
_AXES = 10  # of a map, which draws two and finds neighbours in all
_ANCHORS = 1000  # texts by which draws are turned to match


class SentenceFit(Fit):
    _problem: SentenceProblem

    def transform(self, texts: Any) -> Singles:
        """A row for each text, in order: the mean of its vector over the draws. A lone string is one text."""
        new = self._problem.read([texts] if isinstance(texts, str) else texts)
        return self._moments(lambda rows: self._problem.vectors(self._draws, new.take(rows)), new.n_texts, np.mean)[0]

    def embedding(self) -> pd.DataFrame:
        """The mean and standard deviation of each coordinate of each fitted text's vector."""
        index, dim = self._problem.corpus.index, self._problem.dim
        moments = self._moments(self._fitted, len(index), np.mean, np.std)
        if self._n_draws == 1:
            moments[1] = np.nan
        columns = [f"{name}_{axis}" for axis in range(dim) for name in ("mean", "sd")]
        return pd.DataFrame(moments.transpose(1, 2, 0).reshape(len(index), -1), index, columns, copy=False)

    def _moments(self, vectors: Callable[[Rows], Singles], count: int, *summaries: Callable[..., Any]) -> Singles:
        """By summary over the draws, text and coordinate."""
        moments = np.empty((len(summaries), count, self._problem.dim), np.float32)
        for rows in self._problem.blocks(self._draws, count):
            block = self._turned(vectors(rows))
            moments[:, rows] = [summary(block, axis=0) for summary in summaries]
        return moments

    def _fitted(self, rows: Rows) -> Singles:
        return self._problem.fitted_vectors(self._draws, rows)

    def _turned(self, vectors: Singles) -> Singles:
        return vectors if self._problem.shares_axes or self._n_draws == 1 else vectors @ self._turns

    @cached_property
    def _draws(self) -> Arrays:
        return flatten(self._run.sites)

    @cached_property
    def _turns(self) -> Any:
        return find_turns(self._fitted(self._problem.probes(_ANCHORS)))

    @cached_property
    def _points(self) -> pd.DataFrame:
        """For pictures: some texts' directions, on the axes along which they differ most."""
        rows = self._problem.probes(_SHOWN if self._n_draws == 1 else _SHOWN_WITH_REGIONS)

        def units(block: Rows) -> Singles:
            return directions_of(self._fitted(rows[block])).astype(np.float32, copy=False)

        means = self._moments(units, len(rows), np.mean)[0]
        centre = means.mean(axis=0)
        axes = np.linalg.svd(means - centre, full_matrices=False).Vh[:_AXES].T
        parts = [(self._turned(units(block)) - centre) @ axes for block in self._problem.blocks(self._draws, len(rows))]
        return self._summarise_points(self._problem.corpus.index[rows], np.hstack(parts)[None])
