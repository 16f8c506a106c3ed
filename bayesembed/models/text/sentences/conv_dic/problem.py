"""ConvDic with its corpus."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError
from bayesembed.inference.bootstrap import Bootstrap
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.point import Point
from bayesembed.models.text.sentences.conv_dic.coordinates import nearest_rotation, of_bags, of_one_hots, skewed_axes
from bayesembed.models.text.sentences.lexicon import Lexicon, with_table
from bayesembed.models.text.sentences.problem import SentenceProblem
from bayesembed.numerics.arrays import Singles, blocks, spaced
from bayesembed.numerics.convolutions import bispectrum, decompose, deconvolve
from bayesembed.numerics.spectral import directions_of
from bayesembed.numerics.threads import one_blas_thread

MOST_CELLS = 200_000_000  # words times coordinates
_PATCHES = 10_000
_STARTS, _ROUNDS = 2, 30
_BLOCK_CELLS = 2**20
_REPLICATES = 13  # of each chain; each holds coordinates for every word


class ConvDicProblem(SentenceProblem):
    """A draw holds the `filters`, and either the `words` or the `axes` to which given vectors are turned."""

    def __init__(self, model: Any, corpus: Corpus) -> None:
        super().__init__(model, corpus)
        self.given = model.vectors
        self.lexicon = Lexicon(corpus.vocabulary if self.given is None else self.given.index)
        self.word_dim = min(model.word_dim, corpus.n_words) if self.given is None else model.word_dim

    @property
    def dim(self) -> int:
        return self.word_dim * (self.model.filters * self.model.pool + self.model.totals)

    def admit(self, engine: Engine) -> None:
        if not self._readable.n_tokens:
            lack = "a word" if self.given is None else "a word of `vectors`, which must be spelled in lower case"
            raise DataError(f"No text has {lack}.")
        if self.given is None and self.corpus.n_words * self.word_dim > MOST_CELLS:
            raise DataError(f"Words times `word_dim` can be at most {MOST_CELLS:,}. Use `be.Corpus(max_words=...)`.")

    def describe(self) -> list[str]:
        given = [] if self.given is None else [f"Its coordinates are given vectors of {len(self.given):,} words."]
        return super().describe() + given

    def verdict(self) -> str:
        return "The filters come from fixed starts. Any intervals come from the bootstrap, not from a posterior."

    def default_engine(self) -> Engine:
        return Point()

    def engine_named(self, name: str) -> Engine:
        return Bootstrap(max_draws=_REPLICATES)

    def target(self) -> Target:
        return Target(None, {}, search=lambda: _Made(self._estimate), deterministic=True, memory=2**33)

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        texts = self._readable.take(rng.choice(worded := np.flatnonzero(np.diff(self._readable.starts)), len(worded)))
        return Target(None, {}, search=lambda: _Made(self._learn(texts, estimate)))

    def to_dataset(self) -> Any:
        return with_table(self.corpus.to_dataset(), self.given)

    def read(self, texts: Any) -> Corpus:
        return self.lexicon.read(texts)

    def vectors(self, draws: Arrays, texts: Corpus) -> Singles:
        used, tokens = np.unique_inverse(self.lexicon.rows(texts))
        each = ({site: x[number] for site, x in draws.items()} for number in range(len(draws["filters"])))
        return np.stack([self._decode(self._words(draw, used), draw["filters"], tokens, texts.starts) for draw in each])

    def _words(self, draw: Arrays, rows: np.ndarray) -> Singles:
        words = draw["words"][rows] if self.given is None else self.given.to_numpy()[rows] @ draw["axes"]
        return words - draw["centre"]

    def _decode(self, words: Singles, filters: Singles, tokens: np.ndarray, starts: np.ndarray) -> Singles:
        lengths, pool = np.diff(starts), self.model.pool
        peaks = np.zeros((len(lengths), *filters.shape[:2], pool), np.float32)
        totals = np.zeros((len(lengths), self.word_dim), np.float32)
        for length in np.unique(lengths[lengths > 0]):
            alike = np.flatnonzero(lengths == length)
            for part in blocks(len(alike), max(_BLOCK_CELLS // (length * self.word_dim), 1)):
                texts = alike[part]
                signals = words[tokens[starts[texts, None] + np.arange(length)]]
                maps, totals[texts] = deconvolve(signals.mT, filters), signals.sum(axis=1)
                peaks[texts] = np.sort(maps)[..., : -pool - 1 : -1] if pool > 1 else maps.max(axis=-1, keepdims=True)
        parts = [peaks.reshape(len(lengths), -1), totals][: 1 + self.model.totals]
        return np.hstack([directions_of(part) for part in parts])

    @cached_property
    def _readable(self) -> Corpus:
        return self.read(self.corpus)

    @cached_property
    def _estimate(self) -> Arrays:
        return self._learn(self._readable, None)

    def _learn(self, texts: Corpus, estimate: Arrays | None) -> Arrays:
        """A stack of one draw. A replicate takes its axes and its start from the `estimate`, to be comparable."""
        with one_blas_thread():
            draw = self._coordinates(texts, estimate)
            patches, shape = self._patches(texts), (self.word_dim, self.model.filters, self.model.width)
            used, patches = np.unique_inverse(patches)
            signals = np.where(used[:, None] < 0, 0, self._words(draw, used)).T
            starts = estimate["filters"] if estimate else np.random.default_rng(0).normal(size=(_STARTS, *shape))
            found = [
                decompose(bispectrum(signals[part][:, patches]), starts[:, part].astype(float), _ROUNDS).filters
                for part in blocks(self.word_dim, max(_BLOCK_CELLS // patches.size, 1))
            ]
        return {site: x[None].astype(np.float32) for site, x in (draw | {"filters": np.concatenate(found)}).items()}

    def _coordinates(self, texts: Corpus, estimate: Arrays | None) -> Arrays:
        uses = np.bincount(self.lexicon.rows(texts), minlength=texts.n_words)
        shares: Any = uses.astype(np.float32) / texts.n_tokens
        common = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        if self.given is not None:
            centre = shares @ (words := self.given.to_numpy())
            axes = estimate["axes"][0] if estimate else skewed_axes(words[common] - centre)
            return {"axes": axes, "centre": centre @ axes}
        is_plain = self.model.coordinates == "one-hot"
        words = (of_one_hots if is_plain else of_bags)(self.corpus.like(texts).counts(), self.word_dim)
        if estimate:
            words = words @ nearest_rotation(words.T @ estimate["words"][0])
        elif not is_plain:
            words = words @ skewed_axes(words[common] - shares @ words)
        return {"words": words, "centre": shares @ words}

    def _patches(self, texts: Corpus) -> np.ndarray:
        """Rows of words by patch and place, from texts cut into pieces. A short piece is filled up with -1."""
        width = self.model.width
        firsts = np.r_[0, np.cumsum(-(-np.diff(texts.starts) // width))]
        chosen = spaced(np.arange(firsts[-1]), _PATCHES)
        text = np.searchsorted(firsts, chosen, "right") - 1
        places = (texts.starts[text] + width * (chosen - firsts[text]))[:, None] + np.arange(width)
        return np.where(places < texts.starts[text + 1, None], self.lexicon.rows(texts).take(places, mode="clip"), -1)


@dataclass
class _Made:
    """An estimate as the engines ask for it. It has no objective to compare."""

    draw: Arrays

    def best(self, rng: Generator) -> tuple[float, Arrays]:
        return 0.0, self.draw
