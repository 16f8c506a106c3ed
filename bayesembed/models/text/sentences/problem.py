"""What every model that maps texts to vectors shares once it has met its corpus."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus
from bayesembed.inference.engine import Arrays
from bayesembed.numerics.arrays import Floats, Singles, blocks, spaced
from bayesembed.numerics.spectral import directions_of
from bayesembed.posterior.problem import Problem, Scores, count_draws, flatten

Rows = NDArray[np.integer]

_BLOCK_CELLS = 2**23  # of vectors held at a time
_PROBES = 10  # pairs of texts whose cosines stand for a draw


class SentenceProblem(Problem):
    """A subclass supplies `dim`, `vectors`, `target` and `default_engine`, and every verb follows."""

    fields = ("text", "other")
    shares_axes: ClassVar[bool] = True  # if not, each draw's vectors are turned to match before they are averaged

    def __init__(self, model: Any, corpus: Corpus) -> None:
        self.model, self.data, self.corpus = model, corpus, corpus

    @property
    @abstractmethod
    def dim(self) -> int:
        """The length of a text's vector."""

    @abstractmethod
    def vectors(self, draws: Arrays, texts: Corpus) -> Singles:
        """Of texts that `read` gave, by draw, text and coordinate. A text's vector must not depend on the others."""

    def fitted_vectors(self, draws: Arrays, rows: Rows) -> Singles:
        """Of the fitted texts at these positions. A model that keeps a vector for each gives those."""
        return self.vectors(draws, self.read(self.corpus.take(rows)))

    def read(self, texts: Any) -> Corpus:
        """New texts as numbered words."""
        return self.corpus.like(texts)

    def blocks(self, draws: Arrays, count: int) -> Iterator[Rows]:
        """Positions of so many texts, in blocks whose vectors fit in memory."""
        size = max(_BLOCK_CELLS // (count_draws(draws) * self.dim), 1)
        return (np.arange(part.start, part.stop) for part in blocks(count, size))

    def probes(self, most: int) -> Rows:
        """Positions of evenly spaced texts that have words."""
        return spaced(np.flatnonzero(np.diff(self.corpus.starts)), most)

    def describe(self) -> list[str]:
        return [self.data.describe(), *self.corpus.notes, f"{self.model!r} gives each text {self.dim:,} numbers."]

    def to_dataset(self) -> Any:
        return self.data.to_dataset()

    def identified(self, sites: Arrays) -> Arrays:
        """The cosines of a few pairs of fitted texts."""
        units = directions_of(self.fitted_vectors(flatten(sites), self.probes(_PROBES + 1)))
        cosines = np.einsum("dta,dta->dt", units, np.roll(units, -1, axis=1), dtype=float)[:, :_PROBES]
        return {"cosine": cosines.reshape(*next(iter(sites.values())).shape[:2], -1)}

    def align(self, sites: Arrays) -> Arrays:
        return self.identified(sites)  # the weights themselves mean nothing to a reader

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        return {"cosine": ["pair"]}, {}

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        if kind is not None:
            raise ValueError(f"{self.name} has one kind of score, so leave `kind` out, which is {kind!r}.")
        cells = [_as_key(cell) for field in self.fields for cell in table[field].tolist()]
        numbers, distinct = pd.factorize(pd.Series(cells, dtype=object), use_na_sentinel=False)
        pairs, places = numbers.reshape(2, -1), np.array([self._places.get(text, -1) for text in distinct], int)
        new, among_new = self.read(list(distinct[places < 0])), np.cumsum(places < 0) - 1

        def cosines(pairs: Rows) -> Floats:
            texts, (first, second) = np.unique_inverse(pairs)
            vectors = np.empty((count_draws(draws), len(texts), self.dim), np.float32)
            if (is_fitted := places[texts] >= 0).any():
                vectors[:, is_fitted] = self.fitted_vectors(draws, places[texts[is_fitted]])
            if not is_fitted.all():
                vectors[:, ~is_fitted] = self.vectors(draws, new.take(among_new[texts[~is_fitted]]))
            units = directions_of(vectors)
            return np.einsum("dta,dta->dt", units[:, first], units[:, second], dtype=float).clip(-1, 1)

        def of_rows(rows: Rows) -> Floats:
            parts = [cosines(pairs[:, rows[block]]) for block in self.blocks(draws, len(rows))]
            return np.hstack([np.empty((count_draws(draws), 0)), *parts])

        return Scores("cosine", of_rows)

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        """The distinct fitted texts, less the query."""
        asked = set(self.corpus.like([_as_key(text) for text in query.values()]).texts)
        return pd.Index([text for text in self._places if text and text not in asked], dtype=str)

    @cached_property
    def _places(self) -> dict[str, int]:
        """Where each distinct text first stands, by its kept words."""
        places: dict[str, int] = {}
        for place, text in enumerate(self.corpus.texts.tolist()):
            places.setdefault(text, place)
        return places


def _as_key(text: Any) -> Any:
    return tuple(text) if isinstance(text, list | np.ndarray) else text
