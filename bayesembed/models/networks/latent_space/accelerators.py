"""Hands the compiled kernels to the engines, and names what they return."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.network import Network
from bayesembed.inference.engine import Arrays, Compiled, Generator, Vector
from bayesembed.inference.tempering import initial_ladder
from bayesembed.models.networks.latent_space import density
from bayesembed.models.networks.latent_space.gradient import Blocks
from bayesembed.models.networks.latent_space.groups import find_groups
from bayesembed.models.networks.latent_space.layout import N_SCALARS, SLOTS, UNTIED, Layout, is_positive, pair_states
from bayesembed.models.networks.latent_space.replicas import Neighbours
from bayesembed.models.networks.latent_space.start import Start
from bayesembed.models.networks.latent_space.sweep import Replicas, sweep
from bayesembed.numerics.lanes import WIDTH, zeros

BLOCK_NODES = 1024
_PAIRS_PER_TIE = 16  # so many pairs in a block take as long as one listed tie


def subsample_size(network: Network) -> int:
    """The nodes in a block. Among many ties, blocks grow until they take as long as the ties do."""
    return max(BLOCK_NODES, 2 * _PAIRS_PER_TIE * network.n_ties // network.n_nodes)


@dataclass(frozen=True)
class Naming:
    dim: int
    scalars: Sequence[str]
    effects: Sequence[str]

    def sites(self, scalars: NDArray[np.floating], nodes: NDArray[np.float32]) -> Arrays:
        """Name a stack of draws of the unknowns."""
        free = {site: scalars[:, SLOTS[site]].astype(float) for site in self.scalars}
        named = {site: np.exp(values) if is_positive(site) else values for site, values in free.items()}
        effects = {site: nodes[:, :, self.dim + column] for column, site in enumerate(self.effects)}
        return named | {"position": nodes[:, :, : self.dim]} | effects


class FusedDensity:
    """The density of `density.py`, exact up to `block_nodes` nodes and with the untied pairs subsampled beyond."""

    def __init__(self, network: Network, layout: Layout, naming: Naming, block_nodes: int) -> None:
        self.layout, self.naming, self.first_guess = layout, naming, Start(network, layout)
        n = network.n_nodes
        self.n_blocks = -(-n // block_nodes) if layout.has_zeros else 0
        size = n // self.n_blocks if self.n_blocks else 0
        if self.n_blocks > 1:
            states = np.pad(np.full((size, size), UNTIED, np.uint8), ((0, 0), (0, -size % WIDTH)))
            np.fill_diagonal(states, 0)
            listed = np.concatenate([network.pairs, network.missing])
        else:
            states = pair_states(network) if self.n_blocks else np.zeros((0, 0), np.uint8)
            listed = layout.pairs[: len(layout.responses) - WIDTH]
        tied = np.zeros(len(listed) + WIDTH, np.float32)
        tied[: network.n_ties] = self.n_blocks > 1
        self.blocks = Blocks(
            members=np.arange(self.n_blocks * size).reshape(self.n_blocks, size),
            states=states if network.directed else np.triu(states),
            scale=n * (n - 1) / (self.n_blocks * size * (size - 1)) if size else 1.0,
            listed=listed,
            linear=tied,
            curved=-tied,
        )

    def compiled(self) -> Compiled:
        return Compiled(self, density.log_density, density.Inputs(self.layout, self.blocks))

    def start(self, rng: Generator) -> Vector:
        return density.pack(self.layout, self.first_guess(rng))

    def estimate(self, position: Vector, rng: Generator) -> tuple[float, Vector]:
        gradient = np.empty_like(position)
        blocks = self._deal(rng) if self.n_blocks > 1 else self.blocks
        return density.log_density(position, gradient, density.Inputs(self.layout, blocks)), gradient

    def sites(self, positions: Vector) -> Arrays:
        scalars, nodes = zip(*(density.unpack(self.layout, position) for position in positions), strict=True)
        return self.naming.sites(np.stack(scalars), np.stack(nodes))

    def _deal(self, rng: Generator) -> Blocks:
        """Deal the nodes at random. Blocks take every pair for untied, so their listed pairs are taken out again."""
        blocks, n = self.blocks, self.layout.n_nodes
        members = rng.permutation(n)[: blocks.members.size].reshape(blocks.members.shape)
        home = -1 - np.arange(n)
        home[members] = np.arange(self.n_blocks)[:, None]
        together = np.flatnonzero(home[blocks.listed[:, 0]] == home[blocks.listed[:, 1]])
        curved = blocks.curved.copy()
        curved[together] += blocks.scale
        return blocks._replace(members=members, curved=curved)


class TemperedSweep:
    def __init__(self, network: Network, layout: Layout, naming: Naming) -> None:
        self.layout, self.naming, self.first_guess = layout, naming, Start(network, layout)
        ends = network.pairs.ravel()
        order = np.argsort(ends, kind="stable")
        self.near = Neighbours(
            pair_states(network), np.searchsorted(ends[order], np.arange(network.n_nodes + 1)), order // 2
        )
        self.groups = find_groups(network)
        # Once a node's ties are together worth about one observation, nothing holds it in a mode.
        self.lowest_power = 1 / max(layout.information, 2.0)

    def start(self, rng: Generator) -> Arrays:
        n, width = self.layout.n_nodes, len(self.layout.axes) + self.layout.n_effects
        guesses = [self.first_guess(rng) for _ in range(WIDTH)]
        return {
            "state": np.column_stack([np.r_[scalars, nodes.ravel()] for scalars, nodes in guesses]).astype(np.float32),
            "ladder": initial_ladder(n * width, self.lowest_power),
            "node_steps": np.ones((2 * n, WIDTH), np.float32),
            "group_steps": np.ones((len(self.groups.chances), WIDTH), np.float32),
            "scalar_steps": np.full((N_SCALARS + 3 + width, WIDTH), 0.1, np.float32),
        }

    def run(self, state: Arrays, first: int, draws: int, thin: int, tuning: bool, rng: Generator) -> Arrays:
        shape = state["state"].shape
        replicas = Replicas(**state | {"state": zeros(*shape), "saved": zeros(*shape)}, lowest_power=self.lowest_power)
        replicas.state[:] = state["state"]
        cold = sweep(self.layout, self.near, self.groups, replicas, first, draws, thin, tuning, rng)
        state["state"][:] = replicas.state
        return self.naming.sites(cold[:, :N_SCALARS], cold[:, N_SCALARS:].reshape(draws, self.layout.n_nodes, -1))
