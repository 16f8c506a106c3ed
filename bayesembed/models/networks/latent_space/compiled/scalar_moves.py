"""The sweep's moves of the scalars, each together with what it governs.

`scalar_steps` has a row for each scalar, and then one for each change that the likelihood cannot see.
"""

from bayesembed.inference.engine import Generator
from bayesembed.inference.tempering import POWERS
from bayesembed.models.networks.latent_space.compiled.layout import (
    COLUMN,
    FIRST,
    INTERCEPT,
    SCALE,
    STOP,
    WEIGHT_INTERCEPT,
    WEIGHT_NOISE,
    Layout,
    dim_of,
    is_clustered,
    n_scalars_of,
)
from bayesembed.models.networks.latent_space.compiled.mixture import (
    centre_slot,
    component,
    log_mixture,
    scale_slot,
    total_mass,
)
from bayesembed.models.networks.latent_space.compiled.moves import WALK_ACCEPTANCE, Replicas, decide, keep, stride, tune
from bayesembed.models.networks.latent_space.compiled.partners import (
    Neighbours,
    presence_log_likelihood,
    tie_affinity,
    weight_log_likelihood,
)
from bayesembed.models.networks.latent_space.compiled.replicas import State, log_prior, row_of, scalars_log_prior
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, subroutine, uncounted
from bayesembed.numerics.lanes import Lanes, add, exp, full, if_positive, load, store, uniform


@uncounted
def _mean_tie_affinity(layout: Layout, near: Neighbours, state: State) -> Lanes:
    value = full(0)
    for tie in range(len(near.pairs)):
        value += tie_affinity(layout, near, state, tie)
    return value / max(len(near.pairs), 1)


@borrowing
def _multiply(state: State, row: int, factor: Lanes) -> None:
    store(state, (row,), load(state, (row,)) * factor)


@uncounted
def _stretch(layout: Layout, near: Neighbours, state: State, slot: int, log_factor: Lanes) -> Lanes:
    """Stretch the parts that a scale governs, and keep the ties' mean affinity. Returns the centres' log Jacobian."""
    before, count, factor = _mean_tie_affinity(layout, near, state), 0, exp(log_factor)
    for part in range(len(layout.parts)):
        if layout.parts[part, SCALE] == slot:
            for node in range(layout.parts[part, FIRST], layout.parts[part, STOP]):
                _multiply(state, row_of(layout, node) + layout.parts[part, COLUMN], factor)
            for cluster in range(layout.clusters.size * is_clustered(layout, part)):
                _multiply(state, centre_slot(layout, cluster, part), factor)
                add(state, (scale_slot(layout, cluster),), log_factor / dim_of(layout))
                count += 1
    add(state, (INTERCEPT,), before - _mean_tie_affinity(layout, near, state))
    return count * log_factor


@subroutine
def _move_unseen(layout: Layout, unseen: Singles, replicas: Replicas, gain: float, rng: Generator) -> None:
    """`unseen` has a row of changes to the state for each move."""
    state, current = replicas.state, log_prior(layout, replicas.state)
    for number in range(len(unseen)):
        move = n_scalars_of(layout) + number
        step = load(replicas.scalar_steps, (move,)) * stride(rng)
        for row in range(len(state)):
            add(state, (row,), unseen[number, row] * step)
        proposed = log_prior(layout, state)
        accepted = decide(proposed - current, rng)
        current = if_positive(accepted, proposed, current)
        keep(replicas, 0, len(state), accepted)
        tune(replicas.scalar_steps, move, accepted - WALK_ACCEPTANCE, gain)


@subroutine
def _carry_members(layout: Layout, state: State, slot: int, step: Lanes, rng: Generator) -> None:
    """Change a cluster's scale or centre, and its members with it, whose prior then stays as it was.

    The members are drawn afresh from their probabilities.
    """
    dim, number = dim_of(layout), slot - centre_slot(layout, 0, 0)
    cluster = number // dim if number >= 0 else slot - scale_slot(layout, 0)
    mass, growth = total_mass(layout, state), exp(step) - 1
    for node in range(layout.n_nodes):
        row = row_of(layout, node)
        chance = exp(component(layout, state, state, row, cluster) - log_mixture(layout, state, state, row)) / mass
        is_member = if_positive(chance - uniform(rng), 1, 0)
        for axis in range(dim):
            offset = load(state, (row + axis,)) - load(state, (centre_slot(layout, cluster, axis),))
            add(state, (row + axis,), is_member * (growth * offset if number < 0 else step * (axis == number % dim)))


@borrowing
def _is_scale(layout: Layout, slot: int) -> bool:
    found = False
    for part in range(len(layout.parts)):
        found |= layout.parts[part, SCALE] == slot
    return found


@subroutine
def move_scalars(
    layout: Layout, near: Neighbours, unseen: Singles, replicas: Replicas, gain: float, rng: Generator
) -> Lanes:
    """Returns the log likelihood."""
    _move_unseen(layout, unseen, replicas, gain, rng)
    state, power, clusters = replicas.state, load(replicas.ladder, (POWERS,)), layout.clusters
    presence, weights = presence_log_likelihood(layout, near, state), weight_log_likelihood(layout, near, state)
    for entry, slot in enumerate(layout.slots):
        if 0 <= slot - clusters.first < clusters.size:  # a mass is unseen
            continue
        # What a scalar carries along keeps its prior, once the Jacobian is counted.
        before, step = scalars_log_prior(layout, state), load(replicas.scalar_steps, (slot,)) * stride(rng)
        if _is_scale(layout, slot):
            before -= _stretch(layout, near, state, slot, step)
        elif clusters.size and slot > clusters.first:
            _carry_members(layout, state, slot, step, rng)
        for other in range(n_scalars_of(layout)):
            add(state, (other,), layout.directions[entry, other] * step)
        only_weighs = (
            WEIGHT_INTERCEPT <= slot <= WEIGHT_NOISE or 0 <= slot - layout.level_gaps.first < layout.level_gaps.size
        )
        new_presence = presence if only_weighs else presence_log_likelihood(layout, near, state)
        new_weights = weight_log_likelihood(layout, near, state)
        change = power * (new_presence - presence + (new_weights - weights)) + (
            scalars_log_prior(layout, state) - before
        )
        accepted = decide(change, rng)
        presence, weights = if_positive(accepted, new_presence, presence), if_positive(accepted, new_weights, weights)
        keep(replicas, 0, len(state), accepted)
        tune(replicas.scalar_steps, slot, accepted - WALK_ACCEPTANCE, gain)
    return presence + weights
