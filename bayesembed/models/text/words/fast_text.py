"""Word vectors that are means of vectors of character n-grams (Bojanowski et al., 2017)."""

import zlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayesembed.data.errors import require_count
from bayesembed.data.ids import as_list
from bayesembed.data.tokens import fold
from bayesembed.inference.engine import Arrays, Engine
from bayesembed.models.text.trained import COORDINATES
from bayesembed.models.text.words.predictive import PredictiveModel, PredictiveProblem
from bayesembed.models.text.words.problem import Vectors
from bayesembed.models.text.words.training.loop import NO_LISTS, Lists
from bayesembed.numerics.ngrams import subword_buckets
from bayesembed.posterior.ranking import Ints

_RAREST = 200  # words, whose uncertainty an unseen word takes after


class FastTextProblem(PredictiveProblem):
    """Unseen words are numbered from the end of the vocabulary on, as they are met."""

    model: "FastText"

    def form(self) -> dict[str, Any]:
        _, rows, starts = self._buckets
        subwords = (
            Lists((self.corpus.n_words + rows).astype(np.int32), starts.astype(np.int64)) if len(rows) else NO_LISTS
        )
        return {"pooled": self.model.pooled, "subwords": subwords}

    def admit(self, engine: Engine) -> None:
        super().admit(engine)
        COORDINATES.check(len(self._buckets[0]) * self.model.dim, "The n-grams need")

    def knows(self, word: Hashable) -> bool:
        if (is_known := super().knows(word)) or not (isinstance(word, str) and self.learned):
            return is_known
        # "War" is no new word if the texts were read in lower case, so it gets the error that says so.
        is_misread = word != fold(word) and self._is_folded
        return not is_misread and self._rows(word).count() > 0

    def number(self, words: Iterable[Hashable]) -> Ints:
        words = as_list(words)
        for word in {word for word in words if isinstance(word, str)}.difference(self._numbers):
            if self.knows(word):
                self._numbers[word] = self.corpus.n_words + len(self._unseen)
                self._unseen.append(word)
        return super().number(words)

    def vectors(self, draws: Arrays, words: Ints) -> Vectors:
        is_new = words >= self.corpus.n_words
        vectors = super().vectors(draws, np.where(is_new, 0, words))
        for place in np.flatnonzero(is_new):
            vectors[:, place] = self._of_unseen(draws, self._unseen[words[place] - self.corpus.n_words])
        return vectors

    def _of_unseen(self, draws: Arrays, word: str) -> Vectors:
        """It is known as well as the rarest words are, times the share of its n-grams that were met."""
        rows, learned = self._rows(word), self.learned
        estimate = (learned["subwords"][rows.compressed()].mean(axis=0) - learned["centre"]) @ learned["axes"]
        like = np.arange(self.corpus.n_words)[-_RAREST:]
        gaussian = self.gaussians.for_new(estimate[None], learned["vectors"], like, rows.count() / len(rows))
        return gaussian.draw(draws["seed"], [0], [2**32 + zlib.crc32(word.encode(errors="replace"))])[:, 0]

    def _rows(self, word: str) -> Any:
        """Its n-grams' rows among the subwords, masked where the corpus had none."""
        used, buckets = self._buckets[0], self._hashed([word])[0]
        return np.ma.array(used.searchsorted(buckets), mask=~np.isin(buckets, used))

    def _hashed(self, words: list[str]) -> tuple[Ints, Ints]:
        return subword_buckets(words, self.model.shortest, self.model.longest, self.model.buckets)

    @cached_property
    def _buckets(self) -> tuple[Ints, Ints, Ints]:
        """Only the buckets in use get rows. With them come each word's rows, and where those start."""
        buckets, starts = self._hashed(self.corpus.vocabulary.tolist())
        return *np.unique_inverse(buckets), starts

    @cached_property
    def _is_folded(self) -> bool:
        return all(word == fold(word) for word in self.corpus.vocabulary)

    @cached_property
    def _unseen(self) -> list[str]:
        return []


@dataclass(frozen=True, eq=False, repr=False)
class FastText(PredictiveModel):
    """Words that are spelled alike share evidence, and unseen words get vectors. Other arguments are `SkipGram`'s.

    Args:
        shortest, longest: the characters in an n-gram, counting the marks at a word's ends. `longest=0` means none.
        buckets: how many hash values n-grams can have. Only those in use take memory.
        pooled: whether to train as `CBOW` does.
    """

    shortest: int = field(default=3, kw_only=True)
    longest: int = field(default=6, kw_only=True)
    buckets: int = field(default=2_000_000, kw_only=True)
    pooled: bool = field(default=False, kw_only=True)

    problem = FastTextProblem

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("shortest", self.shortest)
        require_count("longest", self.longest, least=self.shortest if self.longest else 0)
        require_count("buckets", self.buckets)
        if self.buckets >= 2**31:
            raise ValueError(f"`buckets` must be fewer than {2**31:,}.")
