"""The multilevel search for a good partition: start with many small blocks, and merge and refine them in turns."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesembed.deferred import vq
from bayesembed.models.networks.blocks.coarsening import survey
from bayesembed.models.networks.blocks.conditionals import Generator
from bayesembed.models.networks.blocks.layout import EVENNESS, STRENGTH_SCALE, WEIGHT_NOISE, Chain, Form, Graph, Ints
from bayesembed.models.networks.blocks.sweep import Draw, Plan, sweep
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.modularity import tight_groups
from bayesembed.numerics.spectral import bethe_directions, directions_of, similar_groups

_MOST_GROUPS, _RESOLUTION, _SIMILAR_GROUPS = 1500, 3.0, 80  # at the first level
_PARTNERS = 6  # tried for each block
_FORCED = 0.2  # the share of blocks that go at a level where no merge gains
_FEW = 8  # blocks, up to which a faint structure may have been missed

_PARAMETERS_ALONE = Plan(passes=0, reshapes=False, scalar_chance=1.0)
_SHAKE = Plan(passes=2, reshapes=False, imputes=False, scalar_chance=1.0)
_CLIMB = Plan(passes=2, greedy=True, reshapes=False, imputes=False, scalar_chance=0.0)


class Level(NamedTuple):
    value: float  # the log probability of its partition
    n_blocks: int
    chain: Chain


@dataclass
class Multilevel:
    graph: Graph
    form: Form
    blank: Chain  # with one block
    usual_prior: Floats  # of partitions, under which the search runs, since the model's own may forbid most of them
    is_fixed: bool  # whether the number of blocks is given

    def descend(self, rng: Generator) -> Chain:
        """A start for a chain."""
        chain = self._one_block(10, rng)
        if self._most == 1:
            return chain
        levels = list(self._levels(chain._replace(scalars=chain.scalars.copy()), math.inf, rng))
        for groups in self._first_groups(chain, rng):
            levels += self._levels(chain._replace(blocks=groups, scalars=chain.scalars.copy()), levels[0].value, rng)
        # Near the limit of detection no one partition is as likely as a single block, though together they outweigh it.
        evident = max(levels, key=lambda level: level.value).n_blocks
        if evident < min(_FEW, self._most) and evident < self._bethe[1]:
            return self._spectral(chain, rng)
        own, usual = self.form.partition_prior, self.usual_prior
        return max(levels, key=lambda level: level.value + own[level.n_blocks] - usual[level.n_blocks]).chain

    def climb(self, rng: Generator) -> tuple[float, Draw]:
        """A partition at a local maximum, with its log probability and the posterior means of its parameters."""
        chain = self.descend(rng)
        sweep(self.graph, self.form, chain, Plan(), 1, 15, rng)
        (draw,) = sweep(self.graph, self.form, chain, _CLIMB, 1, 8, rng)
        # Restarts impute different counts and boosts, so they are compared under the same blank ones.
        scalars = np.r_[chain.scalars[:EVENNESS], self.blank.scalars[EVENNESS:]]
        judged = chain._replace(
            counts=self.blank.counts, loops=self.blank.loops, octaves=self.blank.octaves, scalars=scalars
        )
        return survey(self.graph, self.form, judged, 0, rng)[0], draw

    def perturb(self, blocks: Ints, rng: Generator) -> Draw:
        """Climb from a partition under resampled counts and weights. Then draw the parameters that go with the top."""
        graph, chain = self.graph, copy.deepcopy(self.blank)
        chain.blocks[:] = blocks
        sweep(graph, self.form, chain, _PARAMETERS_ALONE, 1, 10, rng)
        counts = np.r_[rng.poisson(chain.counts[: graph.n_ties]), chain.counts[graph.n_ties :]].astype(np.int32)
        resampled = chain._replace(
            counts=counts, responses=rng.normal(chain.responses, math.exp(chain.scalars[WEIGHT_NOISE]))
        )
        sweep(graph, _without_births(self.form, int(blocks.max()) + 1), resampled, _CLIMB, 1, 8, rng)
        return sweep(graph, self.form, chain, _PARAMETERS_ALONE, 1, 5, rng)[0]

    @cached_property
    def _most(self) -> int:
        return min(int(np.flatnonzero(np.isfinite(self.form.partition_prior))[-1]), self.graph.n_nodes)

    def _one_block(self, sweeps: int, rng: Generator) -> Chain:
        """A chain that has learned the degrees, so that they will not pass for blocks."""
        chain = copy.deepcopy(self.blank)
        sweep(self.graph, self.form, chain, _PARAMETERS_ALONE, 1, sweeps, rng)
        chain.scalars[:STRENGTH_SCALE] = self.blank.scalars[:STRENGTH_SCALE]  # one block says little about these
        return chain

    @cached_property
    def _open(self) -> Form:
        """The form under which levels are compared. Nodes' own parameters stay as one block has left them."""
        learned = self.form.learned
        return self.form._replace(learned=learned[learned < STRENGTH_SCALE], partition_prior=self.usual_prior)

    def _first_groups(self, chain: Chain, rng: Generator) -> Iterator[Ints]:
        """Nodes that are tied to each other, which suits most networks. Then nodes whose ties and weights are alike."""
        graph, least = self.graph, 2 * self._most * self.is_fixed
        matrices = [self._matrix(np.ones(graph.n_ties))] * graph.has_zeros
        if len(graph.bounds):
            strengths = chain.strengths[[0, -1], graph.ends[: graph.n_ties]].sum(axis=1)
            residuals = chain.responses - strengths
            matrices.append(self._matrix(residuals - residuals.mean()))
        affinity = matrices[0].maximum(0)
        most = max(graph.n_nodes // 4, 4 * math.isqrt(graph.n_nodes), least)
        yield tight_groups(affinity + affinity.T, min(most, _MOST_GROUPS), _RESOLUTION, rng).astype(np.int32)
        yield similar_groups(matrices, min(max(min(graph.n_nodes // 4 + 1, _SIMILAR_GROUPS), least), _MOST_GROUPS), rng)

    def _levels(self, chain: Chain, one_block: float, rng: Generator) -> Iterator[Level]:
        """Partitions into ever fewer blocks, until they are clearly past their best."""
        graph, prior, best, declines = self.graph, self.usual_prior, -math.inf, 0
        sweep(graph, self._open, chain, _SHAKE._replace(passes=0), 1, 3, rng)
        while True:
            form = _without_births(self._open, len(np.unique(chain.blocks)))
            for plan in (_SHAKE, _CLIMB):
                sweep(graph, form, chain, plan, 1, 1, rng)
            level, partners, gains = self._level(chain, form, rng)
            yield level
            n_blocks, best, declines = level.n_blocks, max(best, level.value), (declines + 1) * (level.value < best)
            if n_blocks == 1 or (declines >= 2 and best > one_block and n_blocks <= self._most):
                return
            room = n_blocks - (self._most if n_blocks > self._most else 1)
            chain.blocks[:] = _merged(partners, gains + prior[n_blocks - 1] - prior[n_blocks], room)[chain.blocks]

    def _level(self, chain: Chain, form: Form, rng: Generator) -> tuple[Level, Ints, Floats]:
        """The chain as it is now, with each block's best partner and what merging them would gain."""
        value, partners, gains = survey(self.graph, form, chain, _PARTNERS, rng)
        kept = chain._replace(blocks=chain.blocks.copy(), scalars=chain.scalars.copy())
        return Level(value, len(partners), kept), partners, gains

    @cached_property
    def _bethe(self) -> tuple[Floats, int]:
        """Of the imputed counts. In the ties alone hubs seem to avoid each other, as they can be tied only once."""
        chain = self._one_block(30, np.random.default_rng(0))
        counts = self._matrix(chain.counts) + sparse.diags_array(chain.loops * (3 - self.graph.n_roles), dtype=float)
        return bethe_directions(
            counts if self.graph.n_roles == 1 else counts + counts.T, _FEW, bipartite=self.graph.n_sources > 0
        )

    def _spectral(self, chain: Chain, rng: Generator) -> Chain:
        directions, detectable = self._bethe
        points = directions_of(directions[:, : self._most if self.is_fixed else min(detectable, self._most)])
        chain.blocks[:] = vq.vq(points, vq.kmeans(points, points.shape[1], iter=5, rng=rng)[0])[0]
        sweep(self.graph, self.form, chain, _PARAMETERS_ALONE, 1, 5, rng)
        return chain

    def _matrix(self, values: np.ndarray) -> sparse.csr_array:
        """The matrix with these values at the first links, mirrored if the network is undirected."""
        ends, n = self.graph.ends[: len(values)], self.graph.n_nodes
        matrix = sparse.csr_array((values, tuple(ends.T)), shape=(n, n), dtype=float)
        return matrix + matrix.T if self.graph.n_roles == 1 else matrix


def _without_births(form: Form, n_blocks: int) -> Form:
    prior = form.partition_prior
    return form._replace(partition_prior=np.where(np.arange(len(prior)) <= n_blocks, prior, -np.inf))


def _merged(partners: Ints, gains: Floats, most: int) -> Ints:
    """New labels after the merges that gain, or else the least bad ones. No block merges twice."""
    labels, taken = np.arange(len(partners), dtype=np.int32), set[int]()
    order = np.argsort(-gains)
    if gains.max() > 0:
        order = order[gains[order] > 0]
    else:
        most = min(most, math.ceil(_FORCED * len(partners)))
    for block, partner in zip(order.tolist(), partners[order].tolist(), strict=True):
        if len(taken) < 2 * most and taken.isdisjoint((block, partner)):
            labels[block] = partner
            taken |= {block, partner}
    return labels
