"""The counts of a step as Gaussian factors, by linearising around whole beliefs rather than around their means.

A logit is `u @ v`, with `u = (2 * position, 1)` for an entity and `v = (position, popularity)` for a feature. Under
Gaussian beliefs its expected exponential is close to `exp(mean + variance / 2)`, which is one product of matrices.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from bayesembed.models.dynamics.dcode.program import Habits, Observed
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import kernel
from bayesembed.numerics.walks import Belief, Factors

BLOCK_CELLS = 2**18  # of steps by entities by features, so that a block stays in the cache
_SUMMED = 8
_NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


class Linearised(NamedTuple):
    entity: Factors
    feature: Factors
    centres: Floats  # by step and entity, the mean `v` of the features that it is expected to use
    shares: Floats  # of the map, a standard deviation below and above their mean, at each cell that is not zero


class _Block(NamedTuple):
    """Some entities, with arrays by step and entity."""

    entities: NDArray[np.intp]
    shares: Singles
    tables: Singles  # the counts that are news, and that the map must explain
    firmness: Floats  # the Fisher information of each row, as a number of independent counts
    at_cells: Floats


class Span:
    """The counts of one step, or of as many as fill a block, under beliefs about the entities and the features."""

    def __init__(
        self,
        observed: Observed,
        entity: Belief,
        feature: Belief,
        centres: Floats,
        habits: Habits,
        overdispersion: float,
    ) -> None:
        self.observed, self.entity, self.feature = observed, entity, feature
        self.habits, self.overdispersion = habits, overdispersion
        self.u, u_cov = np.ones(centres.shape), np.zeros((*centres.shape, centres.shape[-1]))
        self.u[..., :-1], u_cov[..., :-1, :-1] = 2 * entity.mean, 4 * entity.cov
        # Only a logit's variance relative to the row's mean matters, since the shares sum to one.
        shifts = np.matvec(u_cov, centres)
        self.tilts = np.vecdot(shifts, centres)
        self.entity_terms = _side_by_side(self.u - shifts, u_cov / 2, _outer(self.u) / 2)
        self.feature_terms = _side_by_side(feature.mean, _outer(feature.mean) + feature.cov, feature.cov)

    def linearise(self) -> Linearised:
        u, v, size = self.u, self.feature.mean, self.entity.mean.shape[-1] + 1
        by_entity = np.zeros(self.entity_terms.shape, np.float32)
        by_feature, on_feature = np.zeros((2, *self.feature_terms.shape), np.float32), np.zeros(v.shape)
        on_entity, weights, shares = np.zeros(u.shape), np.zeros((2, *u.shape[:-1], 1), np.float32), [np.zeros((2, 0))]
        for block in self._blocks():
            own = block.entities
            weights[:, :, own, 0] = block.tables.sum(axis=2), block.firmness
            on_entity[:, own] = block.tables @ self.feature_terms[..., :size]
            on_feature += block.tables.mT @ u[:, own].astype(np.float32)
            by_entity[:, own] = block.shares @ self.feature_terms
            by_feature += block.shares.mT @ (weights[:, :, own] * self.entity_terms[:, own])
            shares.append(block.at_cells)

        centres, squares, covs = _apart(by_entity, size)
        slope = 2 * (on_entity - weights[0] * (centres + np.matvec(covs, u)))[..., :-1]
        curve = 2 * weights[1, ..., None] * _plus_transpose(squares - _outer(centres))[..., :-1, :-1]
        entity = Factors(curve, slope + np.matvec(curve, self.entity.mean))
        (means, covs, _), (_, firm_covs, firm_squares) = (_apart(sums, size) for sums in by_feature)
        slope, curve = on_feature - means - 2 * np.matvec(covs, v), _plus_transpose(firm_covs + firm_squares)
        return Linearised(entity, Factors(curve, slope + np.matvec(curve, v)), centres, np.hstack(shares))

    def joint_precision(self) -> Floats:
        """At the first step, of all entities' coordinates and then all features', with the terms between them."""
        own, u, v = self.linearise(), self.u[0], self.feature.mean[0]
        places, size = v[:, :-1], v.shape[1]
        across, among = np.zeros((len(u), size - 1, *v.shape)), np.zeros((v.size, v.size))
        for entities, (shares, *_), _, (firmness, *_), _ in self._blocks():
            pulls, offsets = shares[:, :, None] * u[entities, None], 2 * (v - own.centres[0, entities, None])
            across[entities] = np.einsum("i,ija,ijb->iajb", firmness, offsets[..., :-1], pulls)
            flat = pulls.reshape(len(pulls), -1)
            among -= flat.T @ (firmness[:, None] * flat)
        # The counts cannot see a stretch of the features that the entities undo. That path is curved, so a Gaussian
        # that were free along it would leave the ridge: the features' frame is held instead.
        stiffness = np.trace(own.feature.precision[0, :, :-1, :-1].mean(axis=0)) / max(np.sum(places**2), len(v) / 4)
        among += stiffness * np.kron(places @ places.T, np.diag(np.arange(size) < size - 1))
        coupling, entity, feature = across.reshape(-1, v.size), own.entity.precision[0], own.feature.precision[0]
        return np.block([[block_diag(*entity), coupling], [coupling.T, block_diag(*feature) + among]])

    def _blocks(self) -> Iterator[_Block]:
        cells, counts, _, totals, _ = self.observed
        active, size = np.flatnonzero(totals.any(axis=0)), max(BLOCK_CELLS // self.feature.mean.shape[1], 1)
        for entities in (active[start : start + size] for start in range(0, len(active), size)):
            own = slice(None) if len(totals) > 1 else slice(*cells[:, 1].searchsorted([entities[0], entities[-1] + 1]))
            step, entity, feature = cells[own].T
            row = entities.searchsorted(entity)
            shares = self.entity_terms[:, entities] @ self.feature_terms.mT
            means = np.vecdot(self.u[step, entity], self.feature.mean[step, feature])
            variances = (2 * (shares[step, row, feature] - means) + self.tilts[step, entity]).clip(0)
            shares -= shares.max(axis=2, keepdims=True)
            np.exp(np.maximum(shares, -60, out=shares), out=shares)
            shares /= shares.sum(axis=2, keepdims=True)
            at_cells = shares[step, row, feature] * (1 + np.outer([-1, 1], np.tanh(np.sqrt(variances))))

            mapped = self.habits.kept[own] * at_cells + 1e-100
            whole = mapped + self.habits.recalled[own]
            (news, spreads), credit = (
                count_tables(totals[step, entity] * whole / self.overdispersion, counts[own]),
                mapped / whole,
            )
            tables, rows = np.zeros_like(shares), step * len(entities) + row
            tables[step, row, feature] = (credit * news).mean(axis=0)
            firmness = np.bincount(rows, (credit**2 * (news - spreads)).mean(axis=0), len(totals) * len(entities))
            yield _Block(entities, shares, tables, firmness.reshape(len(totals), -1).astype(float), at_cells)


def activity_factors(totals: Floats, watched: NDArray[np.bool_], log_mean: Belief, overdispersion: float) -> Factors:
    """Of each entity's negative binomial total, by step."""
    shapes = activity_nodes(log_mean) / overdispersion
    tables, variances = (x.reshape(shapes.shape) for x in count_tables(shapes.reshape(len(shapes), -1), totals.ravel()))
    exposure = shapes * math.log1p(overdispersion)
    slope, curve = (np.average(x, 0, NODE_WEIGHTS) * watched for x in (tables - exposure, exposure - variances))
    curve = curve.clip(0)[..., None]
    return Factors(curve[..., None], slope[..., None] + curve * log_mean.mean)


def activity_nodes(log_mean: Belief) -> Floats:
    """The mean total at the nodes of a Gauss-Hermite rule, along a new first axis."""
    return np.exp(log_mean.mean[..., 0] + np.multiply.outer(_NODES, np.sqrt(log_mean.cov[..., 0, 0])))


@kernel
def count_tables(shapes: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The first two derivatives of log(gamma(shape + count) / gamma(shape)) in the log shape.

    They are the mean and the variance of the number of tables in a Chinese restaurant: how many of the counts are
    news rather than repeats. `shapes` has several rows, each as long as `counts`.
    """
    means, variances = np.zeros(shapes.shape), np.zeros(shapes.shape)
    for cell in np.ndindex(shapes.shape):
        shape, count = float(shapes[cell]), float(counts[cell[1]])
        mean = square = min(count, 1.0)
        for seated in range(1, int(min(count, _SUMMED))):
            chance = shape / (shape + seated)
            mean, square = mean + chance, square + chance**2
        if count > _SUMMED:  # the rest by the midpoint rule, with its first correction
            low, high, rest = shape + _SUMMED - 0.5, shape + count - 0.5, count - _SUMMED
            mean += shape * (math.log1p(rest / low) + (high**-2 - low**-2) / 24)
            square += shape**2 * (rest / (low * high) + (high**-3 - low**-3) / 12)
        means[cell], variances[cell] = mean, mean - square
    return means, variances


def _outer(vectors: Floats) -> Floats:
    return vectors[..., None] * vectors[..., None, :]


def _plus_transpose(matrices: Floats) -> Floats:
    return matrices + matrices.mT


def _side_by_side(*parts: Floats) -> Singles:
    """A vector and two matrices, for each step and entity or feature, as one vector."""
    return np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=2, dtype=np.float32)


def _apart(terms: Singles, size: int) -> tuple[Floats, Floats, Floats]:
    vector, first, second = np.split(terms.astype(float), [size, size + size**2], axis=2)
    return vector, first.reshape(*vector.shape, size), second.reshape(*vector.shape, size)
