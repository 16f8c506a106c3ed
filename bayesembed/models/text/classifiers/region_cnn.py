"""Johnson and Zhang's one-hot CNN, with two-view embeddings of its regions."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401 (the kernels' BLAS must be loaded before its threads can be limited)

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError, require_within
from bayesembed.data.labelled_texts import LabelledTexts
from bayesembed.data.wording import listed
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.text.classifiers import regions, views
from bayesembed.models.text.classifiers.grams import Reading, choose_grams, count_words, find_grams, rarity
from bayesembed.models.text.classifiers.layers import random_output, random_table
from bayesembed.models.text.classifiers.model import Classifier
from bayesembed.models.text.classifiers.regions import Layer, Network, Texts
from bayesembed.models.text.classifiers.training import Lesson, Positions, Trainer
from bayesembed.numerics import lanes
from bayesembed.numerics.arrays import Singles, spaced

VIEWS = {"unsup": 1, "parsup": 1, "unsup3": 3}  # with the longest n-gram that each reads
_MOST_WORDS, _MOST_NGRAMS, _LEAST_USES = 30_000, 100_000, 5
_VIEW_RATES = 0.01, 0.003
_SAMPLED_REGIONS = 5000  # that give a view's mean and scale
_ABSENT = Layer(np.zeros((0, 0), np.float32), 1, 1, 1)


class _Recipe(NamedTuple):
    size: int
    rarity: int  # the power of surprisal by which a word's steps grow
    cover: float  # how many of a step's regions hold each word
    epochs: int
    rates: tuple[float, float, float]  # see `regions.learn`


_RECIPES = {"sequence": _Recipe(3, 2, 1.4, 6, (1.5, 0.03, 0.001)), "bag": _Recipe(20, 4, 0.7, 12, (1.5, 0.03, 0.003))}


@dataclass(frozen=True, eq=False, repr=False)
class RegionCNN(Classifier):
    """A convolutional network on one-hot regions of text, which also learns from texts without a label.

    Args:
        neurons: the features of each network.
        regions: "sequence" keeps the order of a region's words, which suits sentiment. "bag" suits topics.
        size: the words in a region. By default 3 in a sequence and 20 in a bag.
        views: the two-view embeddings: "unsup", "parsup", "unsup3", several joined by "+", "all", or None.
        view_dim: the size of each two-view embedding.
        folds: the number of networks. Each is trained without one fold of the labelled texts, and tested on it.
        epochs: the passes over the labelled texts. By default from 6 to 100, the fewer the texts the more.
    """

    neurons: int = 128
    _: KW_ONLY
    regions: str = "sequence"
    size: int | None = None
    views: str | Sequence[str] | None = "unsup3"
    view_dim: int = 64

    spread = 2 / 3  # the networks also differ by chance, which the jackknife magnifies and their average shrinks

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("neurons", self.neurons, 4096)
        require_within("view_dim", self.view_dim, 1024)
        if self.regions not in list(_RECIPES):
            raise DataError(f"`regions` must be 'sequence' or 'bag', not {self.regions!r}.")
        require_within("size", self._size, 100)
        if isinstance(self.views, list | tuple):
            object.__setattr__(self, "views", "+".join(map(str, self.views)) or None)
        if self.views not in (None, "all") and not set(str(self.views).split("+")) <= set(VIEWS):
            raise DataError(
                f"`views` must be one of {listed(VIEWS)}, several joined by '+', 'all' or None, not {self.views!r}."
            )

    def width(self, labels: int) -> int:
        return self.neurons

    def survey(self, corpus: Corpus) -> Arrays:
        return choose_grams(corpus, _MOST_WORDS, self._longest, _LEAST_USES, _MOST_NGRAMS)

    def count_weights(self, shared: Arrays, labels: int) -> int:
        own = count_words(shared) * self._places * lanes.padded(self.neurons)
        return self.folds * own + (self.folds + 1) * len(shared["uses"]) * self.view_dim * bool(self._views)

    def read(self, shared: Arrays, reading: Reading) -> Texts:
        weights = np.sqrt(rarity(shared["uses"], self._recipe.rarity, count_words(shared)))
        return Texts(find_grams(reading, shared, self._longest), reading.starts, weights)

    def train(
        self, shared: Arrays, texts: Texts, data: LabelledTexts, parts: list[Positions], trainer: Trainer
    ) -> tuple[Arrays, list[Arrays]]:
        def embed(names: list[str], teachers: list[Layer], effort: float) -> list[Arrays]:
            every, epochs = np.arange(data.corpus.n_texts), min(round(effort / math.sqrt(trainer.tokens)), 30) or 1
            lessons = [
                Lesson(partial(self._start_view, shared, name), partial(self._learn_view, texts, name, teacher), every)
                for name, teacher in zip(names, teachers, strict=True)
            ]
            trained = trainer.train(lessons, epochs)
            return [self._standard(texts, name, state["table"]) for name, state in zip(names, trained, strict=True)]

        def classify(known: list[Arrays]) -> list[Arrays]:
            lessons = [
                Lesson(
                    partial(self._start, each, len(data.labels)), partial(self._learn, texts, data.codes, each), part
                )
                for each, part in zip(known, parts, strict=True)
            ]
            return trainer.train(lessons, self.epochs_on(parts, self._recipe.epochs))

        # Each network has its own teacher, or the labels of the fold that tests it would reach it through parsup.
        own: list[Arrays] = [{}] * self.folds
        if "parsup" in self._views:
            teachers = [self._layer(each) for each in classify([shared] * self.folds)]
            own = embed(["parsup"] * self.folds, teachers, effort=3000)
        if common := [name for name in self._views if name != "parsup"]:
            for view in embed(common, [_ABSENT] * len(common), effort=8000):
                shared = shared | view
        networks = classify([shared | view for view in own])
        return shared, [network | view for network, view in zip(networks, own, strict=True)]

    def encode(self, weights: Arrays, texts: Texts, chosen: Positions) -> Singles:
        return regions.encode(texts, chosen, self._network(weights))

    @property
    def _recipe(self) -> _Recipe:
        return _RECIPES[self.regions]

    @property
    def _size(self) -> int:
        return self._recipe.size if self.size is None else self.size

    @property
    def _places(self) -> int:
        return self._size if self.regions == "sequence" else 1

    @property
    def _stride(self) -> int:
        return max(self._size // 5, 1) if self.regions == "bag" else 1

    @property
    def _views(self) -> list[str]:
        return [name for name in VIEWS if self.views == "all" or name in str(self.views).split("+")]

    @property
    def _longest(self) -> int:
        return max((VIEWS[name] for name in self._views), default=1)

    def _layer(self, weights: Arrays) -> Layer:
        return Layer(weights["table"], int(self._size), int(self._places), 1)

    def _view(self, name: str, table: Singles) -> Layer:
        return Layer(table, int(self._size), 1, VIEWS[name])

    def _network(self, weights: Arrays) -> Network:
        first, second, third = (self._view(name, weights[name]) if name in weights else _ABSENT for name in VIEWS)
        means = np.concatenate([np.zeros(0, np.float32), *(weights[f"{x}_mean"] for x in VIEWS if x in weights)])
        last = weights["mix"], weights["output"], weights["bias"]
        return Network(self._layer(weights), int(self._stride), (first, second, third), means, *last)

    def _start(self, known: Arrays, labels: int, rng: Generator) -> Arrays:
        table = random_table(1 + count_words(known) * self._places, self.neurons, 0.02, rng)
        table[0] = 0
        return {
            "table": table,
            "mix": lanes.zeros(table.shape[1], sum(known[name].shape[1] for name in VIEWS if name in known)),
            "output": random_output(labels, self.neurons, rng),
            "bias": np.zeros(labels, np.float32),
        }

    def _learn(
        self,
        texts: Texts,
        labels: Positions,
        known: Arrays,
        state: Arrays,
        chosen: Positions,
        share: float,
        rng: Generator,
    ) -> None:
        kept, rates = (
            min(self._recipe.cover * self._stride / self._size, 0.5),
            tuple(share * rate for rate in self._recipe.rates),
        )
        regions.learn(texts, chosen, labels, self._network(known | state), kept, rates, rng)

    def _start_view(self, shared: Arrays, name: str, rng: Generator) -> Arrays:
        grams = len(shared["uses"]) if VIEWS[name] > 1 else count_words(shared)
        table, neurons = random_table(1 + grams, self.view_dim, 0.03, rng), lanes.padded(self.neurons)
        table[0] = 0
        head = lanes.zeros(neurons if name == "parsup" else count_words(shared), table.shape[1])
        return {"table": table, "head": head, "usual": lanes.zeros(neurons)}

    def _learn_view(
        self, texts: Texts, name: str, teacher: Layer, state: Arrays, chosen: Positions, share: float, rng: Generator
    ) -> None:
        view, rates = self._view(name, state["table"]), tuple(share * rate for rate in _VIEW_RATES)
        views.learn_view(texts, chosen, view, state["head"], teacher, state["usual"], rates, rng)

    def _standard(self, texts: Texts, name: str, table: Singles) -> Arrays:
        """A view, scaled so that the variances of all that are used add up to about 1, and its mean."""
        centres = spaced(np.arange(texts.starts[-1]), _SAMPLED_REGIONS)
        owners = np.searchsorted(texts.starts, centres, side="right") - 1
        active = np.maximum(views.respond(texts, owners, centres, self._view(name, table)), 0)
        scale = np.float32(math.sqrt(active.var(axis=0).sum() * len(self._views) + 1e-6))
        table /= scale
        return {name: table, f"{name}_mean": active.mean(axis=0) / scale}
