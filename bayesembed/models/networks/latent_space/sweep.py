"""One Metropolis-within-Gibbs sweep over tempered replicas: each node, some groups of nodes, then the scalars.

A move changes `state` in place, and `_keep` then accepts or undoes it lane by lane. Between moves, `saved` equals
`state`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Generator
from bayesembed.inference.tempering import POWERS, Ladder, exchange
from bayesembed.models.networks.latent_space.groups import Groups
from bayesembed.models.networks.latent_space.layout import (
    INTERCEPT,
    N_SCALARS,
    POSITION_SCALE,
    RECEIVER_SCALE,
    WEIGHT_INTERCEPT,
    Layout,
    dim_of,
    scale_of,
    width_of,
)
from bayesembed.models.networks.latent_space.replicas import (
    Neighbours,
    State,
    distance,
    log_prior,
    node_log_likelihood,
    node_log_prior,
    presence_log_likelihood,
    row_of,
    tie_affinity,
    weight_log_likelihood,
)
from bayesembed.numerics.compiling import inline, kernel, subroutine
from bayesembed.numerics.lanes import WIDTH, Lanes, add, exp, full, if_positive, load, log, store, uniform

_NODE_ATTEMPTS = 3
_TARGET_ACCEPTANCE = 0.3


class Replicas(NamedTuple):
    state: State
    saved: State
    ladder: Ladder
    lowest_power: float
    node_steps: NDArray[np.float32]  # proposal sizes, by move and lane
    group_steps: NDArray[np.float32]
    scalar_steps: NDArray[np.float32]


@inline
def _jitter(rng: Generator) -> Lanes:
    return 2 * uniform(rng) - 1


@inline
def _stride(rng: Generator) -> Lanes:
    """A step of about 1 either way. In one dimension, leaving out the tiny steps makes a random walk quicker."""
    jitter = _jitter(rng)
    return jitter + if_positive(jitter, 0.5, -0.5)


@inline
def _add(state: State, row: int, change: Lanes) -> None:
    add(state, (row,), change)


@inline
def _decide(log_ratio: Lanes, rng: Generator) -> Lanes:
    """1 in the lanes that accept, and 0 in the others."""
    return if_positive(log_ratio - log(uniform(rng)), 1, 0)


@inline
def _keep(replicas: Replicas, start: int, stop: int, accepted: Lanes) -> None:
    for row in range(start, stop):
        kept = if_positive(accepted, load(replicas.state, (row,)), load(replicas.saved, (row,)))
        store(replicas.state, (row,), kept)
        store(replicas.saved, (row,), kept)


@inline
def _tune(steps: NDArray[np.float32], move: int, accepted: Lanes, gain: float) -> None:
    store(steps, (move,), load(steps, (move,)) * (1 + gain * (accepted - _TARGET_ACCEPTANCE)))


@inline
def _node_density(layout: Layout, near: Neighbours, replicas: Replicas, node: int) -> Lanes:
    likelihood = node_log_likelihood(layout, near, replicas.state, node)
    return load(replicas.ladder, (POWERS,)) * likelihood + node_log_prior(layout, replicas.state, node)


@subroutine
def _move_node(layout: Layout, near: Neighbours, replicas: Replicas, node: int, gain: float, rng: Generator) -> None:
    """Random walk steps for a node's position and for its effects, in turn."""
    start, effects = row_of(layout, node), row_of(layout, node) + dim_of(layout)
    current = _node_density(layout, near, replicas, node)
    for attempt in range(_NODE_ATTEMPTS):
        for_effects = attempt % 2 == 1 and layout.n_effects > 0
        move = 2 * node + for_effects
        first, stop = (effects, effects + layout.n_effects) if for_effects else (start, effects)
        step = load(replicas.node_steps, (move,))
        for row in range(first, stop):
            _add(replicas.state, row, step * (_stride(rng) if for_effects else _jitter(rng)))
        proposed = _node_density(layout, near, replicas, node)
        accepted = _decide(proposed - current, rng)
        current = if_positive(accepted, proposed, current)
        _keep(replicas, first, stop, accepted)
        _tune(replicas.node_steps, move, accepted, gain)


@inline
def _group_density(layout: Layout, near: Neighbours, replicas: Replicas, members: NDArray[np.int64]) -> Lanes:
    """Pairs within the group count twice, which does no harm: a rigid move leaves them as they were."""
    value = full(0)
    for node in members:
        value += _node_density(layout, near, replicas, node)
    return value


@inline
def _offset(layout: Layout, state: State, node: int, origin: int, axis: int) -> Lanes:
    return load(state, (row_of(layout, node) + axis,)) - load(state, (row_of(layout, origin) + axis,))


@inline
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
        store(normal, (axis,), _jitter(rng))
    span = distance(layout, state, hinge, pivot)
    tilt, squared = _height(layout, state, hinge, pivot, normal) / (span * span), full(0)
    for axis in range(dim_of(layout)):
        _add(normal, axis, -tilt * _offset(layout, state, hinge, pivot, axis))
        squared += load(normal, (axis,)) * load(normal, (axis,))
    for node in members:
        height = _height(layout, state, node, pivot, normal) / squared
        for axis in range(dim_of(layout)):
            _add(state, row_of(layout, node) + axis, -2 * height * load(normal, (axis,)))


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
                shift = load(replicas.group_steps, (group,)) * _jitter(rng)
                for node in members:
                    _add(state, row_of(layout, node) + axis, shift)
        proposed = _group_density(layout, near, replicas, members)
        accepted = _decide(proposed - current, rng)
        current = if_positive(accepted, proposed, current)
        for node in members:
            _keep(replicas, row_of(layout, node), row_of(layout, node) + dim_of(layout), accepted)
        _tune(replicas.group_steps, group, accepted, 0.0 if flip else gain)


@subroutine
def _mean_tie_affinity(layout: Layout, state: State) -> Lanes:
    value = full(0)
    for tie in range(len(layout.pairs)):
        value += tie_affinity(layout, state, tie)
    return value / max(len(layout.pairs), 1)


@inline
def _stretch(layout: Layout, state: State, slot: int, log_factor: Lanes) -> Lanes:
    """Stretch the columns that a scale governs, keep the ties' mean affinity, and return the log Jacobian."""
    before, log_jacobian = _mean_tie_affinity(layout, state), full(0)
    for column in range(width_of(layout)):
        if scale_of(layout, column) == slot:
            log_jacobian += layout.n_nodes * log_factor
            for node in range(layout.n_nodes):
                row = row_of(layout, node) + column
                store(state, (row,), load(state, (row,)) * exp(log_factor))
    _add(state, INTERCEPT, before - _mean_tie_affinity(layout, state))
    return log_jacobian


@subroutine
def _move_unseen(layout: Layout, replicas: Replicas, gain: float, rng: Generator) -> None:
    """Moves that the likelihood cannot see: a scale alone, and a whole column with the intercept making up for it."""
    state, current = replicas.state, log_prior(layout, replicas.state)
    n_scales, n_columns = 1 + layout.n_effects, width_of(layout)
    for number in range(n_scales + n_columns):
        move, column = N_SCALARS + number, number - n_scales
        step = load(replicas.scalar_steps, (move,)) * _stride(rng)
        if number < n_scales:
            _add(state, POSITION_SCALE + number, step)
        else:
            for node in range(layout.n_nodes):
                _add(state, row_of(layout, node) + column, step)
            if column >= dim_of(layout):
                _add(state, INTERCEPT, -step * (1 if layout.directed else 2))
        proposed = log_prior(layout, state)
        accepted = _decide(proposed - current, rng)
        current = if_positive(accepted, proposed, current)
        _keep(replicas, 0, len(state), accepted)
        _tune(replicas.scalar_steps, move, accepted, gain)


@subroutine
def _move_scalars(layout: Layout, near: Neighbours, replicas: Replicas, gain: float, rng: Generator) -> Lanes:
    """Move each scalar, a scale together with what it governs. Returns the log likelihood."""
    state, power = replicas.state, load(replicas.ladder, (POWERS,))
    presence, weights = presence_log_likelihood(layout, near, state), weight_log_likelihood(layout, state)
    prior = log_prior(layout, state)
    for slot in layout.slots:
        step = load(replicas.scalar_steps, (slot,)) * _stride(rng)
        _add(state, slot, step)
        log_jacobian = _stretch(layout, state, slot, step) if POSITION_SCALE <= slot <= RECEIVER_SCALE else full(0)
        new_presence = presence_log_likelihood(layout, near, state) if slot < WEIGHT_INTERCEPT else presence
        new_weights, new_prior = weight_log_likelihood(layout, state), log_prior(layout, state)
        change = power * (new_presence - presence + (new_weights - weights)) + (new_prior - prior)
        accepted = _decide(change + log_jacobian, rng)
        presence = if_positive(accepted, new_presence, presence)
        weights = if_positive(accepted, new_weights, weights)
        prior = if_positive(accepted, new_prior, prior)
        _keep(replicas, 0, len(state), accepted)
        _tune(replicas.scalar_steps, slot, accepted, gain)
    return presence + weights


@kernel
def sweep(
    layout: Layout,
    near: Neighbours,
    groups: Groups,
    replicas: Replicas,
    first: int,
    draws: int,
    thin: int,
    tuning: bool,
    rng: Generator,
) -> NDArray[np.float32]:
    """Make `draws * thin` sweeps, and return an untempered replica after every `thin` of them."""
    cold = np.empty((draws, len(replicas.state)), np.float32)
    for number in range(first, first + draws * thin):
        gain = (1 + number / 4) ** -0.6 if tuning else 0.0
        for row in range(len(replicas.state)):
            store(replicas.saved, (row,), load(replicas.state, (row,)))
        for node in range(layout.n_nodes):
            _move_node(layout, near, replicas, node, gain, rng)
        for group in range(len(groups.chances)):
            if rng.random() < groups.chances[group]:
                _move_group(layout, near, groups, replicas, group, gain, rng)
        _move_unseen(layout, replicas, gain, rng)
        log_likelihood = _move_scalars(layout, near, replicas, gain, rng)
        chosen = exchange(replicas.state, replicas.ladder, replicas.lowest_power, log_likelihood, number, gain, rng)
        for row in range(len(replicas.state)):
            cold[(number - first) // thin, row] = replicas.state[row, chosen]
    return cold
