"""A word's vector as a sum of a few "atoms of discourse", which are its senses (Arora et al., 2018)."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.text.words.problem import Vectors, unit
from bayesembed.numerics.sparse_coding import learn_atoms, pursue, weigh

_MOST_WORDS = 10_000  # the most frequent, from which atoms are learned and by which they are shown
_WORDS_AN_ATOM = 20


class Atoms(NamedTuple):
    atoms: Vectors
    common: Vectors  # the direction that all words share, which would otherwise be a sense of each
    words: Vectors

    @classmethod
    def learn(cls, centres: Vectors, count: int | None, sparsity: int, seed: int) -> Self:
        common = unit(centres[:_MOST_WORDS]).mean(axis=0)
        words = unit(unit(centres[:_MOST_WORDS]) - common)
        count = count or max(len(words) // _WORDS_AN_ATOM, 2 * sparsity)
        return cls(learn_atoms(words, count, sparsity, np.random.default_rng(seed)), common, words)

    def split(self, centre: Vectors, draws: Vectors, sparsity: int) -> tuple[NDArray[np.intp], Vectors, Vectors]:
        """The centre's atoms, their weights in each draw, and the share of draws that would choose each."""
        vectors = unit(unit(np.vstack([centre, draws])) - self.common)
        chosen, weights = pursue(vectors, self.atoms, sparsity)
        own = chosen[0, weights[0] > 0]
        is_chosen = (chosen[1:, :, None] == own) & (weights[1:, :, None] > 0)
        return own, weigh(vectors[1:], self.atoms[own]), is_chosen.any(axis=1).mean(axis=0)

    def nearest(self, atom: int, count: int, without: int) -> NDArray[np.intp]:
        order = np.argsort(-(self.words @ self.atoms[atom]), kind="stable")
        return order[order != without][:count]
