"""What every model of words shares once it has met a corpus."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError
from bayesembed.data.ids import as_list, locate, positions_by_id
from bayesembed.data.tokens import split_words
from bayesembed.data.wording import counted
from bayesembed.inference.engine import Arrays
from bayesembed.numerics.arrays import Floats, blocks
from bayesembed.posterior.problem import Problem, Scores, count_draws, flatten
from bayesembed.posterior.ranking import Ints, Scorer

Vectors = NDArray[np.float32]

ANCHORS = 1000  # the most frequent words, by which spaces are turned to match
_BLOCK_CELLS = 2**21
_WATCHED = 8  # the most frequent words, whose cosines stand for the fit


def unit(vectors: Vectors) -> Vectors:
    """Scale to length one along the last axis. A zero vector stays zero."""
    return vectors / _lengths(vectors)[..., None]


def _lengths(vectors: Vectors) -> Vectors:
    return np.sqrt(np.vecdot(vectors, vectors)).clip(1e-30)


def turn_towards(vectors: Vectors, target: Vectors) -> Vectors:
    """The rotations or reflections that bring the words' directions closest to the target's."""
    left, _, right = np.linalg.svd(unit(vectors).mT @ unit(target), full_matrices=False)
    return left @ right


def some_of(draws: Arrays, part: slice) -> Arrays:
    return {site: x[part] for site, x in draws.items()}


class WordProblem(Problem):
    """All verbs rest on `vectors`, `centres`, `number` and `knows`, which a model may override."""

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
        if count_draws(draws) == 1:
            return self.vectors(draws, words)[0]
        turns = self.turns(draws)
        return np.concatenate([(vectors @ turns).mean(axis=0) for _, vectors in self.in_blocks(draws, words)])

    def means(self, centres: Vectors) -> Vectors:
        """The means of the draws, which differ from the `centres` if draws are shrunk."""
        return centres

    def number(self, words: Iterable[Hashable]) -> Ints:
        """The words' numbers. One that has no vector raises DataError."""
        words = as_list(words)
        try:
            return np.fromiter(map(self._numbers.__getitem__, words), np.int64, len(words))
        except (KeyError, TypeError) as error:
            cause = self._why_unseen(error.args[0])
        return locate(words, self._numbers, "is not in the vocabulary", cause)

    def knows(self, word: Hashable) -> bool:
        """Whether `number` takes the word."""
        return word in self._numbers

    def in_blocks(self, draws: Arrays, words: Ints) -> Iterator[tuple[slice, Vectors]]:
        """`vectors`, for a few of the words at a time."""
        width = self.vectors(some_of(draws, slice(1)), words[:1]).shape[2]
        for part in blocks(len(words), max(1, _BLOCK_CELLS // (count_draws(draws) * max(width, 1)))):
            yield part, self.vectors(draws, words[part])

    def turns(self, draws: Arrays, centres: Vectors | None = None) -> Vectors:
        """For each draw, the rotation or reflection that brings it closest to the centres, or else to the others."""
        anchors = np.arange(min(ANCHORS, self.corpus.n_words))
        if centres is None:
            pilot = self.vectors(some_of(draws, slice(None, None, -(-count_draws(draws) // 16))), anchors)
            centres = (pilot @ turn_towards(pilot, pilot[0])).mean(axis=0)
        parts = blocks(count_draws(draws), max(1, _BLOCK_CELLS // centres[anchors].size))
        return np.concatenate([turn_towards(self.vectors(some_of(draws, x), anchors), centres[anchors]) for x in parts])

    def cosines(self, draws: Arrays, probes: Ints, words: Ints, combine: Callable[[Vectors], Vectors]) -> Floats:
        """By draw and word. `combine` reduces the last axis, which holds the word's cosines with a few `probes`."""
        directions, found = unit(self.vectors(draws, probes)).mT, np.empty((count_draws(draws), len(words)))
        for part, vectors in self.in_blocks(draws, words):
            found[:, part] = combine((vectors @ directions / _lengths(vectors)[..., None]).clip(-1, 1))
        return found

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        if kind not in (None, "cosine"):
            raise ValueError(f"The only score of words is 'cosine', not {kind!r}. Leave `kind` out.")
        words, others = self.number(table["word"]), self.number(table["other"])

        def cosines(draws: Arrays, rows: Ints) -> Floats:
            for probes, rest in ((words[rows], others[rows]), (others[rows], words[rows])):
                if len(rows) and (probes == probes[0]).all():
                    return self.cosines(draws, probes[:1], rest, lambda found: found[..., 0])
            found = np.empty((count_draws(draws), len(rows)))
            for part, vectors in self.in_blocks(draws, words[rows]):
                found[:, part] = np.vecdot(unit(vectors), unit(self.vectors(draws, others[rows[part]])))
            return found.clip(-1, 1)

        return by_parts("cosine", draws, cosines)

    def ids(self, field: str) -> pd.Index | None:
        return self.corpus.vocabulary

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        return self.corpus.vocabulary[~np.isin(np.arange(self.corpus.n_words), self.number(query.values()))]

    def describe(self) -> list[str]:
        return [self.corpus.describe(), *self.corpus.notes]

    def to_dataset(self) -> Any:
        return self.corpus.to_dataset()

    def align(self, sites: Arrays) -> Arrays:
        draws, present = flatten(sites), [site for site in self.turned if site in sites]
        if not present or count_draws(draws) == 1:
            return sites
        turns = self.turns(draws)
        return sites | {site: (draws[site] @ turns).reshape(sites[site].shape) for site in present}

    def identified(self, sites: Arrays) -> Arrays:
        vectors = unit(self.vectors(flatten(sites), np.arange(min(_WATCHED, self.corpus.n_words))))
        first, second = self._watched
        cosines = (vectors @ vectors.mT)[:, first, second]
        return {"cosine": cosines.reshape(*next(iter(sites.values())).shape[:2], -1)}

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        words = self.corpus.vocabulary.tolist()
        pairs = [f"{words[first]} ~ {words[second]}" for first, second in zip(*self._watched, strict=True)]
        dims = {site: ["word", "dim"] for site in self.turned} | {"cosine": ["pair"]}
        return dims, {"word": words, "pair": pairs}

    def _why_unseen(self, word: Any) -> str:
        if word in self.corpus.rare:
            uses = counted(self.corpus.rare[word], "time")
            return f"It was used {uses}, and `min_count` is {self.model.min_count}. Lower that to keep it."
        pieces = split_words(word) if isinstance(word, str) else []
        if pieces and all(map(self.knows, pieces)):
            return f"Strings are read in lower case and split at spaces and punctuation, which makes it {pieces}."
        least = getattr(self.model, "min_count", 1)
        return f"Words used fewer than {least} times were set aside (`min_count`)." if least > 1 else ""

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return positions_by_id(self.corpus.vocabulary)

    @property
    def _watched(self) -> tuple[Ints, ...]:
        """With a single word, its cosine with itself."""
        return np.triu_indices(min(_WATCHED, self.corpus.n_words), int(self.corpus.n_words > 1))


def by_parts(name: str, draws: Arrays, score: Callable[[Arrays, Ints], Floats]) -> Scores:
    """Scores that can be had under any slice of the draws."""

    def under(part: slice) -> Scorer:
        return lambda rows: score(some_of(draws, part), rows)

    return Scores(name, under(slice(None)), under)


def as_words(words: Hashable | Iterable[Hashable], name: str) -> list[Any]:
    """A word or several, as a list without repeats."""
    listed = as_list(words) if isinstance(words, Iterable) and not isinstance(words, str | bytes) else [words]
    if not listed or not all(isinstance(word, str) for word in listed):
        raise DataError(f"`{name}` must be a word or a list of words, not {words!r:.60}.")
    return list(dict.fromkeys(listed))
