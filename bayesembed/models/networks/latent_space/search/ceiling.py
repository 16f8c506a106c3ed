"""One draw's affinities, in the form from which a tree bounds them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bayesembed.models.networks.covariates import Factor, Kind
from bayesembed.models.networks.latent_space.affinity import Affinity
from bayesembed.numerics.arrays import Floats


class Term(NamedTuple):
    coefficient: float
    factors: tuple[Factor, ...]


@dataclass(frozen=True)
class Ceiling:
    """`sender[i] + receiver[j]`, plus the kernel of the positions, plus the terms.

    It is the affinity of every pair that no table of pair attributes lists.
    """

    sender: Floats
    receiver: Floats
    position: Floats  # node, axis
    inner: bool
    terms: tuple[Term, ...]

    @classmethod
    def of(cls, affinity: Affinity) -> Self:
        """From a stack of one draw. The intercept and the additive covariates go into the effects."""
        sender, receiver = affinity.sender[0].astype(float) + affinity.intercept[0], affinity.receiver[0].astype(float)
        covariates, terms = affinity.covariates, []
        columns = zip(affinity.coefficient[0].tolist(), covariates.columns, covariates.is_additive, strict=True)
        for coefficient, factors, is_additive in columns:
            if is_additive:
                sender += coefficient * factors[0].left
                receiver += coefficient * factors[0].right
            elif all(factor.kind != Kind.TABLE for factor in factors):
                terms.append(Term(coefficient, factors))
        return cls(sender, receiver, affinity.position[0].astype(float), affinity.inner, tuple(terms))

    def mutual(self, reciprocity: float) -> Self:
        """Of both directions together."""
        effects, terms = self.sender + self.receiver + reciprocity / 2, []
        for coefficient, factors in self.terms:
            if all(np.array_equal(factor.left, factor.right) for factor in factors):
                terms.append(Term(2 * coefficient, factors))
            else:
                turned = tuple(Factor(factor.kind, factor.right, factor.left) for factor in factors)
                terms += [Term(coefficient, factors), Term(coefficient, turned)]
        position = self.position * (math.sqrt(2) if self.inner else 2)
        return replace(self, sender=effects, receiver=effects, position=position, terms=tuple(terms))
