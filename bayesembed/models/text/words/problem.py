"""What every model of words shares once it has met a corpus."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus
from bayesembed.data.ids import locate, positions_by_id
from bayesembed.inference.engine import Arrays
from bayesembed.numerics.arrays import blocks
from bayesembed.posterior.problem import Problem, Scores, flatten
from bayesembed.posterior.ranking import Ints

Vectors = NDArray[np.float32]

_BLOCK_CELLS = 2**22
_ANCHORS = 2000  # the most frequent words, by which draws are turned to match
_WATCHED = 8  # the most frequent words, whose cosines stand for the fit


def unit(vectors: Vectors) -> Vectors:
    """Scale to length one along the last axis. A zero vector stays zero."""
    return vectors / np.sqrt(np.einsum("...a,...a->...", vectors, vectors)).clip(1e-30)[..., None]


class WordProblem(Problem):
    """All verbs rest on `vectors`, `centres` and `number`, which a model may override."""

    fields = ("word", "other")
    turned: ClassVar[tuple[str, ...]] = ("vectors",)  # the sites, by word and coordinate, that `align` turns

    def __init__(self, model: Any, corpus: Corpus) -> None:
        self.model, self.data, self.corpus = model, corpus, corpus

    def vectors(self, draws: Arrays, words: Ints) -> Vectors:
        """By draw, word and coordinate. A draw's vector of a word must not depend on what else is asked for."""
        return draws["vectors"][:, words].astype(np.float32, copy=False)

    def centres(self, draws: Arrays) -> Vectors:
        """One best vector for each word."""
        words = np.arange(self.corpus.n_words)
        if _count(draws) == 1:
            return self.vectors(draws, words)[0]
        turns = self._turns(draws)
        parts = blocks(len(words), max(1, _BLOCK_CELLS // turns[:, 0].size))
        return np.concatenate([(self.vectors(draws, words[part]) @ turns).mean(axis=0) for part in parts])

    def number(self, words: Iterable[Hashable]) -> Ints:
        remedy = f"Words used fewer than {self.model.min_count} times are set aside (`min_count`)."
        return locate(words, self._numbers, "is not in the vocabulary", remedy)

    def describe(self) -> list[str]:
        return [self.corpus.describe(), *self.corpus.notes]

    def to_dataset(self) -> Any:
        return self.corpus.to_dataset()

    def align(self, sites: Arrays) -> Arrays:
        draws, present = flatten(sites), [site for site in self.turned if site in sites]
        if not present or _count(draws) == 1:
            return sites
        turns = self._turns(draws)
        return sites | {site: (draws[site] @ turns).reshape(sites[site].shape) for site in present}

    def identified(self, sites: Arrays) -> Arrays:
        first, second = self._watched
        vectors = unit(self.vectors(flatten(sites), np.arange(min(_WATCHED, self.corpus.n_words))))
        cosines = (vectors @ vectors.mT)[:, first, second]
        return {"cosine": cosines.reshape(*next(iter(sites.values())).shape[:2], -1)}

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        words = self.corpus.vocabulary.tolist()
        pairs = [f"{words[first]} ~ {words[second]}" for first, second in zip(*self._watched, strict=True)]
        dims = {site: ["word", "dim"] for site in self.turned} | {"cosine": ["pair"]}
        return dims, {"word": words, "pair": pairs}

    def locations(self, sites: Arrays) -> tuple[pd.Index, NDArray[np.floating]]:
        draws = flatten(sites)
        aligned = self.vectors(draws, np.arange(self.corpus.n_words)) @ self._turns(draws)
        return self.corpus.vocabulary.rename("word"), aligned[None]

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        words, others = self.number(table["word"]), self.number(table["other"])

        def cosines(rows: Ints) -> NDArray[np.float64]:
            found = np.empty((_count(draws), len(rows)))
            for part in blocks(len(rows), max(1, _BLOCK_CELLS // (len(found) * self.model.dim))):
                first, second = (unit(self.vectors(draws, each[rows[part]])) for each in (words, others))
                found[:, part] = np.einsum("dwa,dwa->dw", first, second)
            return found

        return Scores("cosine", cosines)

    def ids(self, field: str) -> pd.Index | None:
        return self.corpus.vocabulary

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        return self.corpus.vocabulary[~np.isin(np.arange(self.corpus.n_words), self.number(query.values()))]

    def _turns(self, draws: Arrays) -> Vectors:
        """For each draw, the rotation or reflection that brings it closest to the first."""
        anchors = self.vectors(draws, np.arange(min(_ANCHORS, self.corpus.n_words)))
        left, _, right = np.linalg.svd(anchors.mT @ anchors[0])
        return left @ right

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return positions_by_id(self.corpus.vocabulary)

    @property
    def _watched(self) -> tuple[Ints, ...]:
        return np.triu_indices(min(_WATCHED, self.corpus.n_words), 1)


def _count(draws: Arrays) -> int:
    return len(next(iter(draws.values())))
