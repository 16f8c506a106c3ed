"""Blocks carry no labels of their own, so those of every draw are matched to a consensus of communities."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.deferred import optimize

Labels = NDArray[np.integer]

_VOTERS = 100  # draws that shape the consensus
_ROUNDS = 4
_LEAST_CLAIM = 0.5


class Matching(NamedTuple):
    """Communities are numbered from the largest. The two modes of a bipartite network are matched separately."""

    labels: Labels  # by draw, mode and block: a permutation, in which blocks left over come after the communities
    homes: Labels  # the same, but a block that is left over counts towards the community that it overlaps most
    probabilities: NDArray[np.floating]  # by node and community


def match_blocks(blocks: Labels, n_communities: int, modes: list[slice]) -> Matching:
    """`blocks` has axes draw and node, and `modes` part the nodes."""
    width = max(int(blocks.max()) + 1, n_communities)
    voters = blocks[np.unique(np.linspace(0, len(blocks) - 1, _VOTERS).astype(int))]
    # Votes can join the parts of a community but never part two, so they begin with what two draws both keep together.
    consensus = np.unique(voters[0].astype(int) * width + voters[-1], return_inverse=True)[1]
    for count in (2 * n_communities, *_ROUNDS * [n_communities]):
        consensus = _by_size(consensus).clip(max=count - 1)
        consensus = _vote(voters, consensus, count, max(width, count), modes).probabilities.argmax(axis=1)
    labels, homes, probabilities = _vote(blocks, consensus, n_communities, width, modes)
    order = np.argsort(-np.bincount(probabilities.argmax(axis=1), minlength=width), kind="stable")
    return Matching(order.argsort()[labels], order.argsort()[homes], probabilities[:, order[:n_communities]])


def _by_size(partition: Labels) -> Labels:
    return np.argsort(-np.bincount(partition), kind="stable").argsort()[partition]


def _vote(blocks: Labels, consensus: Labels, n_communities: int, width: int, modes: list[slice]) -> Matching:
    labels, homes = np.empty((2, len(blocks), len(modes), width), np.int16)
    votes, nodes = np.zeros((blocks.shape[1], n_communities), np.float32), np.arange(blocks.shape[1])
    for mode, part in enumerate(modes):
        for draw, partition in enumerate(blocks[:, part]):
            overlaps = np.bincount(consensus[part] * width + partition, minlength=n_communities * width)
            labels[draw, mode], homes[draw, mode], say = _match(overlaps.reshape(n_communities, width))
            votes[nodes[part], homes[draw, mode][partition]] += say[partition]
    return Matching(labels, homes, votes / votes.sum(axis=1, keepdims=True))


def _match(overlaps: Labels) -> tuple[Labels, Labels, NDArray[np.float64]]:
    """Blocks' labels, homes and weights in the vote, from the nodes that each community shares with each block."""
    communities, matched = optimize.linear_sum_assignment(overlaps, maximize=True)
    labels = np.full(overlaps.shape[1], -1)
    labels[matched] = communities
    labels[labels < 0] = np.arange(len(overlaps), len(labels))
    # Where one community is split and another absent, a half of the first would be matched to the second.
    claims = overlaps / np.maximum(overlaps.sum(axis=1, keepdims=True), 1)
    is_sound = claims[communities, matched] >= _LEAST_CLAIM * claims.max(axis=0)[matched]
    is_sound |= ~overlaps.any(axis=1)  # no node is likeliest to be in such a community, so it can only be matched last
    homes = overlaps.argmax(axis=0)
    # A small block that is left over merely echoes the consensus, so it has only the say of the share that it holds.
    say = claims[homes, np.arange(len(homes))]
    homes[matched[is_sound]], say[matched[is_sound]] = communities[is_sound], 1
    return labels, homes, say
