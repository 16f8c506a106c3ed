"""SkipThought with its documents."""

from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from bayesembed.data.corpus import Corpus
from bayesembed.data.documents import Documents
from bayesembed.data.errors import DataError
from bayesembed.data.spool import renumber
from bayesembed.data.wording import counted
from bayesembed.inference import placement
from bayesembed.inference.amortised import weights_of, with_weights
from bayesembed.inference.bootstrap import Bootstrap
from bayesembed.inference.engine import Amortised, Arrays, Engine, Generator, Target
from bayesembed.inference.point import Point
from bayesembed.models.text.sentences.lexicon import Lexicon, with_table
from bayesembed.models.text.sentences.problem import SentenceProblem
from bayesembed.models.text.sentences.skip_thought.networks import Network, Shape, Triples, no_guide, program
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.spectral import directions_of

MOST_TOKENS = 500_000_000
MOST_WORD_WEIGHTS = 100_000_000
_BATCH, _PASSES = 64, 3
_FEWEST_STEPS, _MOST_STEPS = 100, 1500  # by default
_FEWEST_DOCUMENTS, _REPLICATES = 10, 50  # for the bootstrap


class SkipThoughtProblem(SentenceProblem):
    """A draw holds the networks' `weights`. `given` are the vectors by which the vocabulary is expanded."""

    shares_axes = False

    def __init__(self, model: Any, documents: Documents, given: pd.DataFrame | None = None) -> None:
        super().__init__(model, documents.corpus)
        self.data, self.given, self.trained = documents, given, documents.corpus.vocabulary[: model.max_words]
        self.added = self.trained[:0] if given is None else given.index.difference(self.trained, sort=False)
        self.lexicon = Lexicon(self.trained.append(self.added))
        self.shape = Shape(len(self.trained), model.word_dim, model.units)

    @property
    def dim(self) -> int:
        return self.model.dim

    def admit(self, engine: Engine) -> None:
        if not len(self.data.middles):
            raise DataError(
                "No document has three sentences in a row. Give each document as one string or as a list of its "
                "sentences. If each text is one sentence of running text, use `be.Documents(texts, split=False)`."
            )
        if self.corpus.n_tokens > MOST_TOKENS:
            raise DataError(f"SkipThought takes up to {MOST_TOKENS:,} tokens, not {self.corpus.n_tokens:,}.")
        if len(self.trained) * self.model.word_dim > MOST_WORD_WEIGHTS:
            raise DataError(f"Words times `word_dim` can be at most {MOST_WORD_WEIGHTS:,}. Lower `max_words`.")
        if engine.name == "bootstrap" and len(np.unique(self.data.document[self.data.middles])) < _FEWEST_DOCUMENTS:
            raise DataError(f"The bootstrap needs at least {_FEWEST_DOCUMENTS} documents of three sentences or more.")

    def default_engine(self) -> Point:
        return Point(min(max(_PASSES * len(self.data.middles) // _BATCH, _FEWEST_STEPS), _MOST_STEPS))

    def engine_named(self, name: str) -> Engine:
        return Bootstrap(self.default_engine().steps, max_draws=_REPLICATES)

    def target(self) -> Target:
        return self._target(self.data.middles)

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        """Trained afresh on resampled documents. Their triples are evened to the same number, so nothing compiles."""
        middles = self.data.middles
        documents, document = np.unique_inverse(self.data.document[middles])
        copies = np.bincount(rng.integers(len(documents), size=len(documents)), minlength=len(documents))
        drawn = middles.repeat(copies[document])
        return self._target(drawn[np.linspace(0, len(drawn), len(middles), endpoint=False, dtype=int)])

    def describe(self) -> list[str]:
        about = f"It learns {counted(len(self.trained), 'word')} from {counted(len(self.data.middles), 'triple')}"
        about += f", and reads {len(self.added):,} more by given vectors." if len(self.added) else "."
        return [*super().describe(), about]

    def verdict(self) -> str:
        return "Training has settled. Any intervals come from the bootstrap, not from a posterior."

    def to_dataset(self) -> Any:
        return with_table(self.data.to_dataset(), self.given)

    def read(self, texts: Any) -> Corpus:
        return self.lexicon.read(texts)

    def vectors(self, draws: Arrays, texts: Corpus) -> Singles:
        rows = self.lexicon.rows(texts)

        def by(network: Network) -> Singles:
            return directions_of(network.read(self.word_vectors(network), rows, texts.starts)).astype(np.float32)

        return np.stack([np.hstack([by(network) for network in self.networks(x)]) for x in draws["weights"]])

    def word_vectors(self, network: Network) -> Singles:
        """Those that were trained, and then those that regression gives the added words."""
        if not len(self.added):
            return network.words
        shared, inverse, added = self._regression
        return np.vstack([network.words, added @ (inverse @ network.words[shared])])

    def networks(self, weights: Singles) -> list[Network]:
        with placement.on(placement.cpu()):
            return jax.tree.map(np.asarray, with_weights(self._like, weights))

    @placement.on()
    def first_weights(self, seed: int) -> Singles:
        return np.asarray(weights_of(self.shape(jax.random.key(seed)))[0])

    def _target(self, middles: np.ndarray) -> Target:
        triples = Triples(*self._sentences, middles.astype(np.int32))
        training = Amortised(program, no_guide, self.shape, triples, len(middles), _BATCH)
        return Target(None, {}, amortised=training, deterministic=True, memory=2**32)

    @cached_property
    def _sentences(self) -> tuple[np.ndarray, np.ndarray]:
        numbers = np.arange(self.corpus.n_words)
        numbers[len(self.trained) :] = -1
        tokens, starts = renumber(self.corpus.tokens, self.corpus.starts, numbers)
        return tokens, starts.astype(np.int32)

    @cached_property
    def _like(self) -> list[Network]:
        return self.shape(jax.random.key(0))

    @cached_property
    def _regression(self) -> tuple[np.ndarray, Singles, Singles]:
        given: Any = self.given
        shared = np.flatnonzero(self.trained.isin(given.index))
        known, added = (np.c_[given.loc[x], np.ones(len(x), np.float32)] for x in (self.trained[shared], self.added))
        return shared, np.linalg.pinv(known, rtol=1e-5), added
