"""The density of one node's position and effects, given all else, in many draws at once.

A node's `point` has axes coordinate and draw. The coordinates are the axes of the space, and then the effects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from bayesembed.data.network import Network
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.networks.families import Binary, Count, Family, Graded, Real
from bayesembed.models.networks.latent_space.structure import Structure
from bayesembed.numerics.arrays import Floats, Singles, blocks

_BLOCK_CELLS = 2**15  # pairs by draws, which stay in the processor's cache
_SURE = 30  # log odds, beyond which a tie is as good as certain. Products of odds then fit single precision
_SMOOTHING = 1e-12
_SPARE_TIES, _PILOT_DRAWS, _EVEN_SHARE = 12, 16, 0.2


class Prior(NamedTuple):
    """A mixture of normals, which has one part if there are no clusters."""

    log_mass: Floats  # part, draw
    centre: Floats  # part, coordinate, draw
    scale: Floats

    @classmethod
    def of(cls, shared: Arrays, structure: Structure, effects: list[str]) -> "Prior":
        """`effects` name the scales of the node's effects."""
        first = shared["position_scale"][:, None]
        if structure.clusters:
            mass, centre = shared["cluster_mass"].T, shared["cluster_centre"].transpose(1, 2, 0)
            scale = shared["cluster_scale"].T[:, None]
        else:
            scale = np.hstack([first, shared.get("axis_scale", first.repeat(structure.dim - 1, axis=1))]).T[None]
            mass, centre = np.ones_like(first.T), np.zeros_like(scale)
        of_effects = np.reshape([shared[f"{effect}_scale"] for effect in effects], (1, len(effects), len(first)))
        scale = np.hstack([scale * structure.taper[:, None], of_effects.repeat(len(mass), axis=0)])
        return cls(np.log(mass), np.pad(centre, ((0, 0), (0, len(effects)), (0, 0))), scale)

    @property
    def precision(self) -> Floats:
        return (self.scale**-2).mean(axis=0)

    def sample(self, rng: Generator) -> Singles:
        part = (self.log_mass + rng.gumbel(size=self.log_mass.shape)).argmax(axis=0)
        return np.take_along_axis(rng.normal(self.centre, self.scale), part[None, None], 0)[0].astype(np.float32)

    def log_density(self, point: Singles) -> Floats:
        return np.logaddexp.reduce(self._heights(point))

    def gradient(self, point: Singles) -> Floats:
        heights = self._heights(point)
        shares = np.exp(heights - np.logaddexp.reduce(heights))
        return (shares[:, None] * (self.centre - point) / self.scale**2).sum(axis=0)

    def _heights(self, point: Singles) -> Floats:
        return self.log_mass - (np.log(self.scale) + ((point - self.centre) / self.scale) ** 2 / 2).sum(axis=1)


@dataclass(frozen=True)
class Space:
    """Draws of a latent space. `points` has axes coordinate, draw and node, and changes as nodes move."""

    network: Network
    family: Family
    structure: Structure
    shared: Arrays
    points: Singles

    def prior(self, node: int) -> Prior:
        effects = self.structure.effects
        if effects and self.network.bipartite:
            effects = ["source" if node < self.network.n_sources else "target"]
        return Prior.of(self.shared, self.structure, effects)

    def likelihood(self, node: int, without: Sequence[int] = ()) -> "Likelihood":
        network, others = self.network, np.arange(self.network.n_nodes)
        weights = np.vstack([matrix[node : node + 1].toarray() for matrix in self._weights])
        weights[:, [node, *without]] = np.nan
        if network.bipartite:
            weights[:, (others < network.n_sources) == (node < network.n_sources)] = np.nan
        pairs = np.column_stack([np.full_like(others, node), others])
        ways = [pairs, pairs[:, ::-1]] if network.directed else [np.sort(pairs)]
        columns = np.array([self.structure.covariates.of_pairs(way).T for way in ways])
        counts = (~np.isnan(weights)).any(axis=0).astype(np.float32)
        whole = Likelihood(self, self.points, weights, columns, counts)
        return whole if counts.mean() > 0.5 else whole.among(np.flatnonzero(counts))

    @cached_property
    def _weights(self) -> list[sparse.csr_array]:
        """Outgoing and then incoming, with NaN at missing pairs."""
        network = self.network
        values = np.r_[network.weights, np.full(len(network.missing), np.nan)]
        ends = tuple(np.vstack([network.pairs, network.missing]).T)
        matrix = sparse.csr_array((values, ends), shape=(network.n_nodes,) * 2)
        return [matrix, matrix.T.tocsr()] if network.directed else [matrix + matrix.T]


@dataclass(frozen=True)
class Likelihood:
    """Of one node's pairs. A directed pair has two ways, out and in, and any other has one."""

    space: Space
    others: Singles  # coordinate, draw, other node
    weights: Floats  # way, other node. NaN where nothing was observed
    columns: Floats  # way, covariate, other node
    counts: Singles  # how many nodes each of the others stands for

    @cached_property
    def partners(self) -> NDArray[np.int64]:
        """The others with which the node has a tie."""
        return np.flatnonzero(self._tied.any(axis=0))

    def among(self, chosen: NDArray[np.int64], chances: Floats | float = 1) -> "Likelihood":
        others, counts = self.others.take(chosen, axis=2), (self.counts[chosen] / chances).astype(np.float32)
        return Likelihood(self.space, others, self.weights[:, chosen], self.columns.take(chosen, axis=2), counts)

    def sketch(self, point: Singles, per_tie: int, rng: Generator) -> "Likelihood":
        """A stand-in with every tie, and a weighted sample of the other pairs that favours likely ties.

        It moves the node by about `per_tie ** -0.5` of its standard deviation.
        """
        size = per_tie * (len(self.partners) + _SPARE_TIES)
        if not self.space.family.has_zeros or np.count_nonzero(self.counts) < 2 * size:
            return self
        pilot = rng.choice(point.shape[1], _PILOT_DRAWS)
        odds = sum(_odds(self._affinities(point, slice(draw, draw + 1))[0]).clip(1e-30, 1) for draw in pilot)
        shares = np.sum(odds, axis=(0, 1)) * self.counts
        chances = size * ((1 - _EVEN_SHARE) * shares / shares.sum() + _EVEN_SHARE * self.counts / self.counts.sum())
        chances[self.partners] = 1
        chosen = np.flatnonzero(rng.random(len(chances)) < chances)
        return self.among(chosen, chances[chosen].clip(max=1))

    def log_density(self, point: Singles) -> Floats:
        total, family = np.zeros(point.shape[1]), self.space.family
        for draws in self._blocks():
            affinity = self._affinities(point, draws)[0]
            if family.has_zeros:
                total[draws] = self._of_ties(affinity, draws)
            if not isinstance(family, Binary):
                location, shape, _ = self._weight_parameters(affinity, draws)
                total[draws] += family.log_density(self.weights[self._weighed], location, shape).sum(axis=1)
        return total

    def gradient(self, point: Singles) -> Floats:
        return self._summed_slopes(point, 1)

    def information(self, point: Singles) -> Floats:
        """The squared slopes of the pairs, which estimate the curvature along each coordinate."""
        return self._summed_slopes(point, 2)

    def _summed_slopes(self, point: Singles, power: int) -> Floats:
        total, structure = np.zeros(point.shape), self.space.structure
        for draws in self._blocks():
            affinity, towards, lengths = self._affinities(point, draws)
            slopes = self._slopes(affinity, draws)
            pulls = (slopes.sum(axis=0) / lengths) ** power * self.counts
            total[: structure.dim, draws] = np.einsum("ado,do->ad", towards**power, pulls)
            if structure.effects:
                total[structure.dim :, draws] = slopes**power @ self.counts
        return total

    def _blocks(self) -> Iterator[slice]:
        return blocks(self.others.shape[1], max(_BLOCK_CELLS // max(len(self.counts), 1), 1))

    def _affinities(self, point: Singles, draws: slice) -> tuple[Singles, Singles, Singles | float]:
        """By way, draw and other node. Then their slope along each axis, as a numerator and a denominator."""
        structure, shared = self.space.structure, self.space.shared
        here, there = point[:, draws, None], self.others[:, draws]
        own = shared["intercept"][None, draws, None].astype(np.float32).repeat(len(self.weights), axis=0)
        if structure.inner:
            towards, lengths = there[: structure.dim], 1.0
            values = own + np.einsum("ado,ad->do", towards, point[: structure.dim, draws])
        else:
            towards = there[: structure.dim] - here[: structure.dim]
            lengths = np.sqrt(np.einsum("ado,ado->do", towards, towards) + _SMOOTHING)
            values = own - lengths
        if structure.effects:
            values += here[structure.dim :]
            values += there[structure.dim :][::-1]
        if structure.covariates:
            values += shared["coefficient"][draws] @ self.columns
        return values, towards, lengths

    def _of_ties(self, affinity: Singles, draws: slice) -> Floats:
        """The odds of the outcomes that agree with what was seen, over those of all outcomes."""
        odds, (ways, others) = _odds(affinity), self._ties
        seen = affinity[ways, :, others].clip(max=_SURE).sum(axis=0, dtype=float)
        if len(odds) == 1:
            return seen - np.log(1 + odds[0]) @ self.counts
        bond = self._bond(draws)
        seen += np.log(bond[:, 0]) * self._tied[:, self.partners].all(axis=0).sum()
        seen += self.counts[self._unseen[1]] @ np.log1p(self._unseen_odds(odds, bond))
        return seen - np.log(1 + odds[0] + odds[1] * (1 + bond * odds[0])) @ self.counts

    def _slopes(self, affinity: Singles, draws: slice) -> Singles:
        """Of the log likelihood, by each affinity."""
        slopes, family = np.zeros_like(affinity), self.space.family
        if family.has_zeros:
            odds, bond = _odds(affinity), self._bond(draws)
            if len(odds) == 1:
                slopes = self._tied[:, None] - odds / (1 + odds)
            else:
                both, unseen = bond * odds[0] * odds[1], self._unseen_odds(odds, bond)
                slopes = self._tied[:, None] - (odds + both) / (1 + odds[0] + odds[1] + both)
                slopes[self._unseen[0], :, self._unseen[1]] += unseen / (1 + unseen)
        if not isinstance(family, Binary):
            location, shape, rise = self._weight_parameters(affinity, draws)
            by_location = _weight_slopes(family, self.weights[self._weighed], location, shape)
            slopes[self._weighed[0], :, self._weighed[1]] += (rise * by_location).T
        return slopes

    def _unseen_odds(self, odds: Singles, bond: Singles) -> Singles:
        """Of each missing tie given the tie back, by tie and draw."""
        ways, others = self._unseen
        return odds[ways, :, others] * np.where(self._tied[1 - ways, others, None], bond.T, 1)

    def _bond(self, draws: slice) -> Singles:
        return np.exp(self._column("reciprocity", 0, draws), dtype=np.float32)

    def _weight_parameters(self, affinity: Singles, draws: slice) -> tuple[Floats, Floats, Floats]:
        """By draw, each weight's location, the family's noise or gaps, and the rise of location with affinity."""
        (ways, others), rise = self._weighed, self._column("weight_slope", 1, draws)
        location = self._column("weight_intercept", 0, draws) + rise * affinity[ways, :, others].T
        if not isinstance(self.space.family, Graded):
            return location, self._column("weight_noise", 1, draws), rise
        return location, self.space.shared.get("level_gap", np.empty((self.others.shape[1], 0)))[draws], rise

    def _column(self, site: str, default: float, draws: slice) -> Floats:
        shared = self.space.shared
        return shared[site][draws, None].astype(float) if site in shared else np.full((1, 1), float(default))

    @cached_property
    def _tied(self) -> Singles:
        return (np.abs(self.weights) > 0).astype(np.float32)

    @cached_property
    def _ties(self) -> tuple[NDArray[np.int64], ...]:
        return self._tied.nonzero()

    @cached_property
    def _weighed(self) -> tuple[NDArray[np.int64], ...]:
        return self._ties if self.space.family.has_zeros else np.isfinite(self.weights).nonzero()

    @cached_property
    def _unseen(self) -> tuple[NDArray[np.int64], ...]:
        """The missing ways of pairs whose other way was observed."""
        return (np.isnan(self.weights) & (self.counts > 0)).nonzero()


def _odds(affinity: Singles) -> Singles:
    return np.exp(affinity if affinity.max(initial=0) < _SURE else np.minimum(affinity, _SURE))


def _weight_slopes(family: Count | Real | Graded, weights: Floats, location: Floats, shape: Floats) -> Floats:
    """Of the log density of weights, by their location."""
    if isinstance(family, Graded):
        lower, upper = (family._cuts(shape)[:, family.response(weights) + side] for side in (0, 1))
        return expit(lower - location) - expit(location - upper)
    response = family.response(weights)
    if isinstance(family, Count):
        return response - (response + shape**-2) * expit(family.centre + location + 2 * np.log(shape))
    return (response - location) / shape**2
