"""One Metropolis-within-Gibbs sweep over tempered replicas: each node, some groups of nodes, then the scalars."""

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Generator
from bayesembed.inference.tempering import count_untempered, exchange
from bayesembed.models.networks.latent_space.compiled.groups import Groups
from bayesembed.models.networks.latent_space.compiled.layout import Layout, dim_of
from bayesembed.models.networks.latent_space.compiled.moves import WALK_ACCEPTANCE, Replicas, decide, jitter, keep, tune
from bayesembed.models.networks.latent_space.compiled.node_moves import move_nodes, node_density
from bayesembed.models.networks.latent_space.compiled.partners import Neighbours
from bayesembed.models.networks.latent_space.compiled.replicas import State, distance, row_of
from bayesembed.models.networks.latent_space.compiled.scalar_moves import move_scalars
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, inline, kernel, subroutine, uncounted
from bayesembed.numerics.lanes import WIDTH, Lanes, add, full, if_positive, load, store
from bayesembed.numerics.scalars import below

_REPLICAS_PER_DRAW = 3


@uncounted
def _group_density(layout: Layout, near: Neighbours, replicas: Replicas, members: NDArray[np.int64]) -> Lanes:
    """Pairs within the group count twice, which does no harm: a rigid move leaves them as they were."""
    value = full(0)
    for node in members:
        value += node_density(layout, near, replicas, node)
    return value


@borrowing
def _offset(layout: Layout, state: State, node: int, origin: int, axis: int) -> Lanes:
    return load(state, (row_of(layout, node) + axis,)) - load(state, (row_of(layout, origin) + axis,))


@borrowing
def _height(layout: Layout, state: State, node: int, origin: int, normal: State) -> Lanes:
    value = full(0)
    for axis in range(dim_of(layout)):
        value += _offset(layout, state, node, origin, axis) * load(normal, (axis,))
    return value


@subroutine
def _reflect(layout: Layout, state: State, members: NDArray[np.int64], pivot: int, hinge: int, rng: Generator) -> None:
    """Mirror the members in a random plane through two nodes. Neither moves, so the same plane would undo it."""
    normal = np.empty((dim_of(layout), WIDTH), np.float32)
    for axis in range(dim_of(layout)):
        store(normal, (axis,), jitter(rng))
    span = distance(layout, state, hinge, pivot)
    tilt, squared = _height(layout, state, hinge, pivot, normal) / (span * span), full(0)
    for axis in range(dim_of(layout)):
        add(normal, (axis,), -tilt * _offset(layout, state, hinge, pivot, axis))
        squared += load(normal, (axis,)) * load(normal, (axis,))
    for node in members:
        height = _height(layout, state, node, pivot, normal) / squared
        for axis in range(dim_of(layout)):
            add(state, (row_of(layout, node) + axis,), -2 * height * load(normal, (axis,)))


@inline
def _pick_pivot(groups: Groups, group: int, rng: Generator) -> int:
    first, stop = groups.pivot_offsets[group], groups.pivot_offsets[group + 1]
    return groups.pivots[first + int(rng.random() * (stop - first))]


@subroutine
def _move_group(
    layout: Layout, near: Neighbours, groups: Groups, replicas: Replicas, group: int, gain: float, rng: Generator
) -> None:
    """Try to shift a group, and then to flip it about the ties by which it hangs."""
    state, members = replicas.state, groups.members[groups.offsets[group] : groups.offsets[group + 1]]
    current = _group_density(layout, near, replicas, members)
    for flip in range(len(members) == 1, 2):
        if flip:
            pivot = _pick_pivot(groups, group, rng)
            hinge = _pick_pivot(groups, group, rng) if dim_of(layout) > 1 else pivot
            _reflect(layout, state, members, pivot, hinge, rng)
        else:
            for axis in range(dim_of(layout)):
                shift = load(replicas.group_steps, (group,)) * jitter(rng)
                for node in members:
                    add(state, (row_of(layout, node) + axis,), shift)
        proposed = _group_density(layout, near, replicas, members)
        accepted = decide(proposed - current, rng)
        current = if_positive(accepted, proposed, current)
        for node in members:
            keep(replicas, row_of(layout, node), row_of(layout, node) + dim_of(layout), accepted)
        tune(replicas.group_steps, group, accepted - WALK_ACCEPTANCE, 0.0 if flip else gain)


@kernel
def sweep(
    layout: Layout,
    near: Neighbours,
    groups: Groups,
    unseen: Singles,
    replicas: Replicas,
    first: int,
    draws: int,
    thin: int,
    tuning: bool,
    rng: Generator,
) -> NDArray[np.float32]:
    """Make `draws * thin` steps, and return an untempered replica after every `thin` of them.

    A step is a sweep. But where many replicas are untempered, one sweep serves several steps after the warm-up.
    """
    cold = np.empty((draws, len(replicas.state)), np.float32)
    served = 1 if tuning else max((count_untempered(replicas.ladder) + 1) // _REPLICAS_PER_DRAW, 1)
    for number in range(first, first + draws * thin):
        if number % served == 0:
            gain = (1 + number / 4) ** -0.6 if tuning else 0.0
            for row in range(len(replicas.state)):
                store(replicas.saved, (row,), load(replicas.state, (row,)))
            move_nodes(layout, near, replicas, gain, rng)
            for group in range(len(groups.chances)):
                if rng.random() < groups.chances[group]:
                    _move_group(layout, near, groups, replicas, group, gain, rng)
            log_likelihood = move_scalars(layout, near, unseen, replicas, gain, rng)
            exchange(
                replicas.state, replicas.ladder, replicas.lowest_power, log_likelihood, number // served, gain, rng
            )
        # With replacement: if replicas took turns, draws would be alike only at long lags, and the ESS come out high.
        chosen = below(count_untempered(replicas.ladder), rng)
        for row in range(len(replicas.state)):
            cold[(number - first) // thin, row] = replicas.state[row, chosen]
    return cold
