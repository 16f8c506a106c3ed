"""Hands the compiled kernels to the engines, and names what they return."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesembed.data.errors import DataError
from bayesembed.data.network import Network
from bayesembed.inference.engine import Arrays, Compiled, Generator, Vector
from bayesembed.inference.tempering import initial_ladder
from bayesembed.models.networks.families import Family
from bayesembed.models.networks.latent_space.compiled import density
from bayesembed.models.networks.latent_space.compiled.blocks import BLOCK_NODES, Blocks, Dealer, Listed, list_pairs
from bayesembed.models.networks.latent_space.compiled.gradient import Observations
from bayesembed.models.networks.latent_space.compiled.groups import find_groups
from bayesembed.models.networks.latent_space.compiled.layout import (
    COLUMN,
    FIRST,
    SCALE,
    STOP,
    lay_out,
    name_sites,
    pair_states,
    responses_of,
)
from bayesembed.models.networks.latent_space.compiled.moves import Replicas
from bayesembed.models.networks.latent_space.compiled.partners import PLANES, Neighbours
from bayesembed.models.networks.latent_space.compiled.start import Start
from bayesembed.models.networks.latent_space.compiled.sweep import sweep
from bayesembed.models.networks.latent_space.compiled.terms import node_terms, pair_terms
from bayesembed.models.networks.latent_space.compiled.unseen import find_unseen
from bayesembed.models.networks.latent_space.structure import Structure
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.lanes import WIDTH, zeros


class _Accelerator:
    def __init__(self, network: Network, family: Family, structure: Structure) -> None:
        self.structure, self.layout = structure, lay_out(network, family, structure)
        self.first_guess = Start(network, structure, self.layout)
        self.node_terms = node_terms(network, structure, self.layout)
        self.unseen = find_unseen(network, self.layout, self.node_terms)


class FusedDensity(_Accelerator):
    """The density of `density.py`: exact with one block of nodes, and with the untied pairs subsampled with more."""

    def __init__(self, network: Network, family: Family, structure: Structure, n_blocks: int) -> None:
        super().__init__(network, family, structure)
        self.dealer = Dealer(network, n_blocks if family.has_zeros else 0)
        listed, terms = list_pairs(network, family, structure, self.dealer), pair_terms(network, structure, self.layout)
        seen = Observations(self.dealer.deal(), listed, self.node_terms, terms)
        self.inputs = density.Inputs(self.layout, self.unseen, seen)

    def compiled(self) -> Compiled:
        return Compiled(self, density.log_density, self.inputs)

    def start(self, rng: Generator) -> Vector:
        position = density.pack(self.layout, self.unseen, self.first_guess(rng))
        return np.append(position, 0) if self.dealer.count > 1 else position  # a large map may dilate

    def estimate(self, position: Vector, rng: Generator) -> tuple[float, Vector]:
        return self._evaluate(position, self._deal(rng), self.inputs.seen.listed)

    def share(self, number: int, count: int) -> Callable[[Vector, Generator], tuple[float, Vector]]:
        """One of `count` parts of `estimate`: some of the blocks, some of the listed pairs, and a share of the rest."""
        if 0 < self.dealer.count < count:
            raise DataError(
                f"`sharded=True` needs a block of nodes for each of the {count} devices, and this network makes "
                f"{self.dealer.count}: a block holds {BLOCK_NODES:,} nodes, or more among many ties. Fit it unsharded."
            )
        listed = self.inputs.seen.listed
        own = _cut(listed, *(len(listed.pairs) * end // count for end in (number, number + 1)))
        none, surplus = _cut(listed, 0, 0), 1 - 1 / count

        def estimate(position: Vector, rng: Generator) -> tuple[float, Vector]:
            blocks = self._deal(rng)
            value, slope = self._evaluate(position, blocks._replace(members=blocks.members[number::count].copy()), own)
            # The prior and the Jacobian come with every part, and must count once in all.
            rest, rest_slope = self._evaluate(position, blocks._replace(members=blocks.members[:0].copy()), none)
            return value - surplus * rest, slope - surplus * rest_slope

        return estimate

    def sites(self, positions: Vector) -> Arrays:
        drawn = (density.unpack(self.layout, self.unseen, position) for position in positions)
        return name_sites(self.structure, *map(np.stack, zip(*drawn, strict=True)))

    def _deal(self, rng: Generator) -> Blocks:
        return self.dealer.deal(rng) if self.dealer.count > 1 else self.inputs.seen.blocks

    def _evaluate(self, position: Vector, blocks: Blocks, listed: Listed) -> tuple[float, Vector]:
        gradient = np.empty_like(position)
        inputs = self.inputs._replace(seen=self.inputs.seen._replace(blocks=blocks, listed=listed))
        if self.dealer.count <= 1:
            return density.log_density(position, gradient, inputs), gradient
        # The value is watched for drift. The dilation drifts without harm, so its Jacobian is left out.
        dilation, dim = position[self.layout.n_unknowns :].sum(), self.structure.dim
        jacobian = dilation * (self.layout.n_nodes * dim - self.unseen.offsets[dim])
        return density.log_density(position, gradient, inputs) - jacobian, gradient


def _cut(listed: Listed, first: int, stop: int) -> Listed:
    columns: dict[str, Any] = {
        name: np.pad(getattr(listed, name)[:, first:stop], ((0, 0), (0, WIDTH)))
        for name in ("marks", "responses", "covariates")
    }
    return listed._replace(pairs=listed.pairs[first:stop].copy(), **columns)


class TemperedSweep(_Accelerator):
    def __init__(self, network: Network, family: Family, structure: Structure) -> None:
        super().__init__(network, family, structure)
        n, ends = network.n_nodes, network.pairs.ravel()
        order = np.argsort(ends, kind="stable")
        covariates = np.empty((n, n, len(structure.covariates)), np.float32)
        for node in range(n if structure.covariates else 0):
            pairs = np.column_stack([np.full(n, node), np.arange(n)])
            covariates[node] = structure.standardised(pairs if network.directed else np.sort(pairs))
        self.near = Neighbours(
            states=pair_states(network),
            covariates=covariates,
            split=network.n_sources if network.bipartite else 0,
            pairs=network.pairs.copy(),
            responses=responses_of(network, family).astype(np.float32),
            offsets=np.searchsorted(ends[order], np.arange(n + 1)),
            ties=order // 2,
            room=zeros(PLANES, n, WIDTH),
        )
        self.groups = find_groups(network, rigid=not structure.inner)
        self.n_scalars, self.changes = self.layout.directions.shape[1], self._unseen_changes()
        # Once a node's ties are together worth about one observation, nothing holds it in a mode.
        self.lowest_power = 1 / max(self.layout.information, 2.0)

    def start(self, rng: Generator) -> Arrays:
        parts, (scalars, nodes) = self.layout.parts, self.first_guess(rng)
        return {
            "state": np.repeat(np.r_[scalars, nodes.ravel()][:, None], WIDTH, axis=1).astype(np.float32),
            "ladder": initial_ladder(np.sum(parts[:, STOP] - parts[:, FIRST]), self.lowest_power),
            "precisions": np.full((*nodes.shape, WIDTH), 1 + self.layout.information, np.float32),
            "node_steps": np.ones((self.layout.n_nodes, WIDTH), np.float32),
            "group_steps": np.ones((len(self.groups.chances), WIDTH), np.float32),
            "scalar_steps": np.full((self.n_scalars + len(self.changes), WIDTH), 0.1, np.float32),
        }

    def run(self, state: Arrays, first: int, draws: int, thin: int, tuning: bool, rng: Generator) -> Arrays:
        if "precisions" not in state:
            state |= self._from_walks(state["node_steps"])
        shape = state["state"].shape
        replicas = Replicas(**state | {"state": zeros(*shape), "saved": zeros(*shape)}, lowest_power=self.lowest_power)
        replicas.state[:] = state["state"]
        near = self.near._replace(room=zeros(*self.near.room.shape))
        cold = sweep(self.layout, near, self.groups, self.changes, replicas, first, draws, thin, tuning, rng)
        state["state"][:] = replicas.state
        scalars, nodes = np.hsplit(cold, [self.n_scalars])
        return name_sites(self.structure, scalars, nodes.reshape(draws, self.layout.n_nodes, -1))

    def _from_walks(self, steps: Singles) -> Arrays:
        """A saved fit may hold random walks' steps, of about three standard deviations, for positions and effects."""
        precisions = np.repeat((3 / steps.reshape(-1, 2, WIDTH)) ** 2, [self.structure.dim, 2], axis=1)
        return {"precisions": precisions, "node_steps": np.ones((len(precisions), WIDTH), np.float32)}

    def _unseen_changes(self) -> Singles:
        """Rows of changes to a state: each scalar that only the prior of the nodes knows, and then `Unseen`."""
        layout, (offsets, basis, makeup) = self.layout, self.unseen
        n_scalars = layout.directions.shape[1]
        alone = [*np.unique(layout.parts[:, SCALE]), *range(layout.clusters.first or n_scalars, n_scalars)]
        rows = np.zeros((len(basis), layout.n_nodes, len(layout.axes) + 2))
        rows[np.arange(len(basis)), :, np.repeat(layout.parts[:, COLUMN], np.diff(offsets))] = basis
        joint = np.hstack([makeup, rows.reshape(len(basis), layout.n_nodes * rows.shape[2])]) * layout.n_nodes**0.5
        return np.vstack([np.eye(n_scalars, joint.shape[1])[alone], joint]).astype(np.float32)
