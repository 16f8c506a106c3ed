"""Which pairs the compiled gradient visits.

Nodes are dealt into blocks, and all pairs within a block are visited. One block of all nodes is exact. Several random
blocks, scaled up, estimate the untied pairs' share without bias, and the ties are then added exactly from a list.
Both directions of a pair are always visited together.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.network import Network
from bayesembed.inference.engine import Generator
from bayesembed.models.networks.families import Binary, Family
from bayesembed.models.networks.latent_space.compiled.layout import TIED, UNOBSERVED, UNTIED, pair_states, responses_of
from bayesembed.models.networks.latent_space.structure import Structure
from bayesembed.numerics.arrays import Singles, blocks
from bayesembed.numerics.lanes import WIDTH

OUT, BACK, COUNTED, HIDDEN = range(4)

BLOCK_NODES = 1024  # in a larger network blocks shrink, so as to hold about as many pairs in all
_PAIRS_PER_TIE = 5  # so many pairs in a block take about as long as one listed tie
_FEWEST_BLOCK_NODES = 192
_CACHED_NODES = 2048  # listed pairs keep their second ends among so many nodes at a time


class Blocks(NamedTuple):
    members: NDArray[np.int64]  # by block and place. A bipartite network's first mode comes first in each
    seats: NDArray[np.int32]  # each node's block and place. A node left over has a negative block of its own
    split: int  # the places of the first mode, or 0
    states: NDArray[np.uint8]  # of each two places, the earlier first; and if directed, whether the tie back is there
    scale: float  # one over the chance that a pair shares a block


class Listed(NamedTuple):
    """Pairs that are visited one by one. All but `pairs` have the pair as their last axis, padded to whole lanes."""

    pairs: NDArray[np.int32]
    marks: NDArray[np.uint8]  # a tie OUT, a tie BACK, whether these are COUNTED here, and whether the second is HIDDEN
    responses: Singles  # of the ties out and back
    covariates: Singles  # the columns of `PairTerms`
    excess: float  # the weight with which a block has taken such a pair for untied


def count_blocks(network: Network) -> int:
    """For subsampling. Among many ties, blocks grow until they take as long as the ties do."""
    n = network.n_nodes
    usual = min(BLOCK_NODES, max(BLOCK_NODES**2 // n, _FEWEST_BLOCK_NODES))
    size = max(usual, 2 * _PAIRS_PER_TIE * network.n_ties // n)
    if network.bipartite:  # as many pairs in all as with one mode
        return -(-2 * network.n_sources * (n - network.n_sources) // (n * size))
    return -(-n // size)


class Dealer:
    def __init__(self, network: Network, count: int) -> None:
        n, self.count = network.n_nodes, count
        self.modes = np.split(np.arange(n), [network.n_sources]) if network.bipartite else [np.arange(n)]
        sizes = [len(mode) // count if count else 0 for mode in self.modes]
        self.split, size = sizes[0] if network.bipartite else 0, sum(sizes)
        states = pair_states(network) if count == 1 else np.full((size, size), UNTIED, np.uint8)
        planes = [states * (states.T != UNOBSERVED), states.T == TIED] if network.directed else [states]
        planes = [np.triu(plane[: self.split or size], 1) for plane in planes]
        self.states = np.pad(np.stack(planes, dtype=np.uint8), ((0, 0), (0, 0), (0, -size % WIDTH)))
        self.states[:, :, : self.split] = UNOBSERVED
        if network.bipartite:
            every, visited = len(self.modes[0]) * len(self.modes[1]), sizes[0] * sizes[1]
        else:
            every, visited = n * (n - 1), size * (size - 1)
        self.scale = every / (count * visited) if count else 1.0

    def deal(self, rng: Generator | None = None) -> Blocks:
        """Deal the nodes at random, or else in order."""
        modes = [mode if rng is None else rng.permutation(mode) for mode in self.modes]
        sizes = [len(mode) // self.count if self.count else 0 for mode in modes]
        members = np.hstack(
            [x[: self.count * size].reshape(self.count, size) for x, size in zip(modes, sizes, strict=True)]
        )
        seats = np.repeat(-1 - np.arange(sum(map(len, modes)), dtype=np.int32), 2).reshape(-1, 2)
        seats[members, 0], seats[members, 1] = np.arange(self.count)[:, None], np.arange(members.shape[1])
        return Blocks(members, seats, self.split, self.states, self.scale)


def list_pairs(network: Network, family: Family, structure: Structure, dealer: Dealer) -> Listed:
    """The pairs with a tie or a missing direction, as far as the blocks do not account for them."""
    known, n = np.concatenate([network.pairs, network.missing]), network.n_nodes
    keys, rows = np.unique(known.min(axis=1) * n + known.max(axis=1), return_inverse=True)
    pairs, ways = np.column_stack(np.divmod(keys, n)), (known[:, 0] > known[:, 1]).astype(int)
    states, responses = np.full((2, len(pairs)), UNTIED, np.uint8), np.zeros((2, len(pairs)), np.float32)
    states[ways, rows] = np.repeat([TIED, UNOBSERVED], [network.n_ties, len(network.missing)])
    responses[ways[: network.n_ties], rows[: network.n_ties]] = responses_of(network, family)
    if network.directed:  # a direction that is missing comes second
        turned = states[OUT] == UNOBSERVED
        pairs[turned], states[:, turned], responses[:, turned] = (
            pairs[turned, ::-1],
            states[::-1, turned],
            responses[::-1, turned],
        )

    is_subsampled, is_seen = dealer.count > 1, (states[OUT] != UNOBSERVED) & family.has_zeros
    hidden = is_seen & (states[BACK] == UNOBSERVED)
    marks = np.vstack([states == TIED, is_seen if is_subsampled else hidden, hidden]).astype(np.uint8)
    needed = is_subsampled | hidden | ((states == TIED).any(axis=0) & (not isinstance(family, Binary)))
    needed = np.flatnonzero(needed)[np.argsort(pairs[needed, 1] // _CACHED_NODES, kind="stable")]
    pairs, padding = pairs[needed], ((0, 0), (0, WIDTH))
    return Listed(
        pairs.astype(np.int32),
        np.pad(np.ascontiguousarray(marks[:, needed]), padding),
        np.pad(np.ascontiguousarray(responses[:, needed]), padding),
        _pair_columns(structure, [pairs, pairs[:, ::-1]][: 1 + network.directed]),
        dealer.scale if is_subsampled else 0.0,
    )


def _pair_columns(structure: Structure, ways: list[NDArray[np.int64]]) -> Singles:
    chosen, count = ~structure.covariates.is_additive, len(ways[0])
    values = np.zeros((len(ways), chosen.sum(), count + WIDTH), np.float32)
    for way, pairs in enumerate(ways if chosen.any() else []):
        for rows in blocks(count, 2**22 // len(chosen)):
            values[way, :, :count][:, rows] = structure.standardised(pairs[rows])[:, chosen].T
    return values.reshape(-1, count + WIDTH)
