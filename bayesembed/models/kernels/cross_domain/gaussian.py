"""The Gaussian kernel, as published: every word's vector is unknown, and closeness is minus the squared MMD."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from bayesembed.data.bags import Bags
from bayesembed.data.pairs import Pairs
from bayesembed.deferred import jnp
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.kernels.cross_domain.cca import canonical_vectors
from bayesembed.models.kernels.cross_domain.groups import Ints, deal
from bayesembed.models.kernels.cross_domain.space import Closeness, Floats, Space
from bayesembed.models.kernels.cross_domain.weights import Weights
from bayesembed.numerics.alignment import align_positions
from bayesembed.numerics.kernels import gaussian_kernel

USUAL_DIM = 12
_BAGS_AT_ONCE = 32
_START_NOISE = 0.3


class Grouped(NamedTuple):
    """The words that each group uses, and their weights by group, bag and word."""

    source_words: Any
    source_weights: Any
    target_words: Any
    target_weights: Any

    def closeness(self, drawn: dict[str, Any]) -> Any:
        """The source's overlap with itself is left out, as it is the same for all its candidates."""
        x, y = (drawn["vector"][words] / drawn["length_scale"] for words in (self.source_words, self.target_words))
        own = (self.target_weights @ _kernel(y, y) * self.target_weights).sum(axis=-1)
        return 2 * self.source_weights @ _kernel(x, y) @ self.target_weights.mT - own[:, None]


def _kernel(x: Any, y: Any) -> Any:
    return jnp.exp(x @ y.mT - (x**2).sum(axis=-1)[:, :, None] / 2 - (y**2).sum(axis=-1)[:, None] / 2)


class GaussianSpace(Space):
    def __init__(self, model: Any, pairs: Pairs) -> None:
        super().__init__(model, pairs)
        self.dim, self.groups = model.dim or USUAL_DIM, deal(pairs.n_pairs)
        self.weighting = "rarity" if model.weights == "auto" else model.weights
        self.weights = (
            Weights.learn(pairs.source, pairs.target, self.weighting),
            Weights.learn(pairs.offered, pairs.source, self.weighting),
        )
        self.priors = {site: getattr(model, site) for site in ("temperature", "length_scale")}
        self.shape = sum(map(len, self.words)), self.dim

    def describe(self) -> str:
        return f"Words have {self.dim}-dimensional vectors, a Gaussian kernel, and weights by {self.weighting!r}."

    @property
    def most_words(self) -> int:
        """That one side of one group uses."""
        sides = self.pairs.source.counts, self.pairs.offered.counts
        return max(len(np.unique(counts[rows].indices)) for counts in sides for rows in self.groups)

    @cached_property
    def candidates(self) -> Grouped:
        return Grouped(*self._by_group(0, self.pairs.source), *self._by_group(1, self.pairs.offered))

    def within_groups(self, draw: Arrays) -> Floats:
        closeness, size = self.closeness(draw, self.pairs.source, self.pairs.offered), self.groups.shape[1]
        return np.stack([closeness(rows.repeat(size), np.tile(rows, size)).reshape(size, size) for rows in self.groups])

    def closeness(self, draws: Arrays, sources: Bags, targets: Bags) -> Closeness:
        bags = self._weigh(0, sources), self._weigh(1, targets)
        own = [_overlaps(draws, each, each, *[np.arange(each.shape[0])] * 2) for each in bags]
        return lambda i, j: 2 * _overlaps(draws, *bags, i, j) - own[0][:, i] - own[1][:, j]

    def terms(self, draws: Arrays, source: Bags, target: Bags) -> tuple[Ints, Ints, Callable[[], Iterator[Floats]]]:
        first, second = self._weigh(0, source), self._weigh(1, target)
        shares = np.outer(first.data, second.data)
        return (
            first.indices,
            second.indices - len(self.words[0]),
            lambda: (shares * kernel for kernel in _kernels(draws, first.indices, second.indices)),
        )

    def moments(self, sites: Arrays) -> tuple[Floats, Floats]:
        aligned = align_positions(sites["vector"] / sites["length_scale"][..., None, None])
        return aligned.mean(axis=(0, 1)), aligned.std(axis=(0, 1))

    def start(self, rng: Generator) -> Arrays:
        noise = _START_NOISE * rng.standard_normal(self.shape)
        return {"vector": self._canonical + noise, "temperature": np.array(20.0), "length_scale": np.sqrt(self.dim)}

    @cached_property
    def _canonical(self) -> Floats:
        """CCA's directions, at the prior's usual distance from the origin."""
        sources, targets = self.weights[0].of(self.pairs.source), self.weights[1].of(self.pairs.target)
        vectors = canonical_vectors(normalize(sources), normalize(targets), self.dim, self.model.ridge)
        return np.sqrt(self.dim) * normalize(np.vstack([each.mean for each in vectors]))

    def _weigh(self, side: int, bags: Bags) -> sparse.csr_array:
        """Each bag as a distribution over the words of both sides."""
        shares = normalize(self.weights[side].of(bags), "l1")
        columns = shares.indices + side * len(self.words[0])
        return sparse.csr_array((shares.data, columns, shares.indptr), shape=(len(bags), self.shape[0]))

    def _by_group(self, side: int, bags: Bags) -> tuple[Ints, Floats]:
        shares = self._weigh(side, bags)
        parts = [_compact(shares[rows]) for rows in self.groups]
        width = max(len(words) for words, _ in parts)
        words = np.stack([np.pad(words, (0, width - len(words))) for words, _ in parts])
        return words, np.stack([np.pad(part.toarray(), ((0, 0), (0, width - part.shape[1]))) for _, part in parts])


def _compact(bags: sparse.csr_array) -> tuple[Ints, sparse.csr_array]:
    words = np.unique(bags.indices)
    return words, bags[:, words]


def _kernels(draws: Arrays, words: Ints, others: Ints) -> Iterator[Floats]:
    for vectors, scale in zip(draws["vector"], draws["length_scale"], strict=True):
        yield gaussian_kernel(vectors[words], vectors[others], float(scale))


def _overlaps(draws: Arrays, first: sparse.csr_array, second: sparse.csr_array, i: Ints, j: Ints) -> Floats:
    """Inner products of mean embeddings, by draw and pair. A few bags at a time keep the kernel matrices small."""
    overlaps = np.empty((len(draws["vector"]), len(i)))
    batches = np.unique(i, return_inverse=True)[1] // _BAGS_AT_ONCE
    for batch in np.unique(batches):
        pairs = np.flatnonzero(batches == batch)
        (rows, row_of), (columns, column_of) = (np.unique(each[pairs], return_inverse=True) for each in (i, j))
        (words, left), (others, right) = _compact(first[rows]), _compact(second[columns])
        for draw, kernel in enumerate(_kernels(draws, words, others)):
            overlaps[draw, pairs] = (right @ (left @ kernel).T)[column_of, row_of]
    return overlaps
