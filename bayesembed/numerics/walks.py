"""The Kalman filter and smoother in information form, for many independent Gaussian random walks at once.

Arrays have the axes step, walker and coordinate. What the data say of a walker at a step is a Gaussian factor
`exp(information @ x - x @ precision @ x / 2)`, which may be flat in any direction. Here `x` is the walker's level plus
a wobble that lasts for that step alone.
"""

from typing import NamedTuple

import numpy as np

from bayesembed.numerics.arrays import Floats

STILL = 1e-4  # the drift that stands for none


class Walk(NamedTuple):
    """Standard deviations, by coordinate."""

    scale: Floats  # of the first level, around zero
    drift: Floats  # of each step of the level
    wobble: Floats


class Factors(NamedTuple):
    precision: Floats
    information: Floats


class Belief(NamedTuple):
    mean: Floats
    cov: Floats


class Spread(NamedTuple):
    """Sums over the posteriors of some of a walk's independent normal terms, by coordinate."""

    terms: Floats  # their number
    square: Floats  # of their means
    variance: Floats


class Smoother:
    def __init__(self, factors: Factors, walk: Walk) -> None:
        self.walk, self.pull = walk, walk.drift**-2.0
        # Given its level, x has the covariance `blur` and the mean `follow @ level + blur @ information`.
        identity, scales = np.eye(len(walk.scale)), np.outer(walk.wobble, walk.wobble)
        self.unit_blur = _inverse(identity + factors.precision * scales)
        self.blur = self.unit_blur * scales
        self.follow = identity - self.blur @ factors.precision

        # The filter: the covariance of each level, given the data so far and the next level
        self.covs = factors.precision @ self.follow
        for step, total in enumerate(self.covs):
            total += np.diag((self.pull if step else walk.scale**-2.0) + self.pull * (step < len(self.covs) - 1))
            if step:
                total -= self.pull[:, None] * self.covs[step - 1] * self.pull
            total[:] = _inverse(total)
        self.level, self.mean = (x[..., 0] for x in self.solve(factors.information[..., None]))

    def solve(self, information: Floats) -> tuple[Floats, Floats]:
        """The posterior means of the level and of x, for each of the informations along the last axis."""
        own = self.follow.mT @ information
        for step in range(len(own)):
            own[step] = self.covs[step] @ (own[step] + self.pull[:, None] * own[step - 1] if step else own[step])
        level = self._backwards(own)
        return level, self.follow @ level + self.blur @ information

    def moments(self) -> tuple[Belief, list[Spread]]:
        """The posterior of x, and the spreads of the first levels, of their steps and of the wobbles."""
        covs, steps = self.covs.copy(), _diagonal(self.covs[:-1]).copy()
        for step in reversed(range(len(covs) - 1)):
            gain = self.covs[step] * self.pull
            covs[step] += gain @ covs[step + 1] @ gain.mT
            rest = gain - np.eye(len(self.pull))
            steps[step] += np.vecdot(rest @ covs[step + 1], rest)
        carried = self.follow @ covs
        cov = self.blur + carried @ self.follow.mT
        variances = _diagonal(covs[:1]), steps, _diagonal(cov) + _diagonal(covs) - 2 * _diagonal(carried)
        terms = zip(_terms(self.level, self.mean), variances, strict=True)
        return Belief(self.mean, cov), [
            Spread(*(x.sum(axis=(0, 1)) for x in (np.ones_like(m), m**2, v))) for m, v in terms
        ]

    def noise(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draws of whole paths of the level and of x, less their means, along a new last axis."""
        shape = *self.level.shape, count
        level = self._backwards(np.linalg.cholesky(self.covs) @ rng.standard_normal(shape))
        wobble = self.walk.wobble[:, None] * (np.linalg.cholesky(self.unit_blur) @ rng.standard_normal(shape))
        return level, self.follow @ level + wobble

    def _backwards(self, own: Floats) -> Floats:
        """Add to each step's columns what follows from the next step's."""
        for step in reversed(range(len(own) - 1)):
            own[step] += self.covs[step] @ (self.pull[:, None] * own[step + 1])
        return own


class AnchoredSmoother:
    """The same as `Smoother`, but far quicker, where all coordinates except the last neither drift nor wobble."""

    def __init__(self, factors: Factors, walk: Walk) -> None:
        precision, information = factors
        self.walk, coupling = walk, precision[..., -1:, :-1]
        self.last = Smoother(Factors(precision[..., -1:, -1:], information[..., -1:]), Walk(*(x[-1:] for x in walk)))
        # The last coordinate's level and x fall by so much for each unit of the fixed ones.
        self.slopes = self.last.solve(coupling)
        schur = precision[..., :-1, :-1].sum(axis=0) - np.einsum(
            "twia,twib->wab", coupling, self.slopes[1], optimize=True
        )
        self.cov = _inverse(schur + np.diag(walk.scale[:-1] ** -2.0))
        fixed = np.matvec(self.cov, (information[..., :-1] - coupling[..., 0, :] * self.last.mean).sum(axis=0))
        self.level, self.mean = (
            x[..., 0] for x in self._whole(fixed[..., None], self.last.level[..., None], self.last.mean[..., None])
        )

    def moments(self) -> tuple[Belief, list[Spread]]:
        """Spreads are of the last coordinate alone."""
        (_, variance), own = self.last.moments()
        across = -self.slopes[1] @ self.cov
        cov = np.empty((*self.mean.shape, self.mean.shape[-1]))
        cov[..., :-1, :-1], cov[..., -1:, :-1], cov[..., :-1, -1:] = self.cov, across, across.mT
        cov[..., -1:, -1:] = variance - across @ self.slopes[1].mT
        terms = zip(own, _terms(self.level[..., -1], self.mean[..., -1]), _terms(*self.slopes), strict=True)
        spreads = [Spread(x.terms, np.array(np.sum(m**2)), x.variance + np.sum(s @ self.cov * s)) for x, m, s in terms]
        is_last = np.arange(cov.shape[-1]) == cov.shape[-1] - 1
        return Belief(self.mean, cov), [Spread(*(is_last * x for x in spread)) for spread in spreads]

    def noise(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        fixed = np.linalg.cholesky(self.cov) @ rng.standard_normal((*self.cov.shape[:2], count))
        return self._whole(fixed, *self.last.noise(count, rng))

    def _whole(self, fixed: Floats, level: Floats, x: Floats) -> tuple[Floats, Floats]:
        """All coordinates, from the fixed ones and from the last as it would be if those were zero."""
        always = np.broadcast_to(fixed, (len(x), *fixed.shape))
        level, x = (
            np.concatenate([always, own - slope @ fixed], axis=2)
            for own, slope in zip((level, x), self.slopes, strict=True)
        )
        return level, x


def _terms(level: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
    """What is independent under the prior."""
    return level[:1], np.diff(level, axis=0), x - level


def _inverse(matrices: Floats) -> Floats:
    if matrices.shape[-1] == 1:
        return 1 / matrices
    inverse = np.linalg.inv(matrices)
    return (inverse + inverse.mT) / 2


def _diagonal(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=-2, axis2=-1)
