"""The sweep's move of a node: a short Hamiltonian trajectory of its position and effects together."""

from bayesembed.inference.engine import Generator
from bayesembed.inference.tempering import POWERS
from bayesembed.models.networks.latent_space.compiled.layout import COLUMN, Layout, dim_of
from bayesembed.models.networks.latent_space.compiled.moves import Replicas, decide, jitter, keep, tune
from bayesembed.models.networks.latent_space.compiled.partners import Neighbours, node_log_likelihood, set_node_slopes
from bayesembed.models.networks.latent_space.compiled.replicas import add_prior_slopes, nodes_log_prior, row_of
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, subroutine, uncounted
from bayesembed.numerics.lanes import WIDTH, Lanes, add, aligned, full, inverse_sqrt, load, normal, store

_LEAPFROGS, _TARGET_ACCEPTANCE = 2, 0.75


@borrowing
def node_density(layout: Layout, near: Neighbours, replicas: Replicas, node: int) -> Lanes:
    likelihood = node_log_likelihood(layout, near, replicas.state, node)
    return load(replicas.ladder, (POWERS,)) * likelihood + nodes_log_prior(layout, replicas.state, node, node + 1)


@uncounted
def density_and_forces(layout: Layout, near: Neighbours, replicas: Replicas, node: int, forces: Singles) -> Lanes:
    """Also writes the gradient by the node's row."""
    value = node_density(layout, near, replicas, node)
    set_node_slopes(layout, near, replicas.state, node, forces)
    for column in range(len(forces)):
        store(forces, (column,), load(replicas.ladder, (POWERS,)) * load(forces, (column,)))
    add_prior_slopes(layout, replicas.state, node, forces)
    return value


@borrowing
def _kick(momenta: Singles, steps: Singles, forces: Singles) -> None:
    for column in range(len(momenta)):
        add(momenta, (column,), 0.5 * load(steps, (column,)) * load(forces, (column,)))


@borrowing
def _kinetic_energy(momenta: Singles) -> Lanes:
    energy = full(0)
    for column in range(len(momenta)):
        energy += 0.5 * load(momenta, (column,)) * load(momenta, (column,))
    return energy


@subroutine
def move_nodes(layout: Layout, near: Neighbours, replicas: Replicas, gain: float, rng: Generator) -> None:
    """A coordinate's step follows from its mean squared force, which is its precision given all else."""
    width = layout.parts[-1, COLUMN] + 1
    forces, momenta, steps = aligned(dim_of(layout) + 2, WIDTH), aligned(width, WIDTH), aligned(width, WIDTH)
    for node in range(layout.n_nodes):
        row, value = row_of(layout, node), density_and_forces(layout, near, replicas, node, forces)
        size = load(replicas.node_steps, (node,)) * (1 + 0.2 * jitter(rng))
        for column in range(width):
            force, precision = load(forces, (column,)), load(replicas.precisions, (node, column))
            add(replicas.precisions, (node, column), gain / 2 * (force * force - precision))
            store(steps, (column,), size * inverse_sqrt(precision))
            store(momenta, (column,), normal(rng))
        before = value - _kinetic_energy(momenta)
        for _ in range(_LEAPFROGS):
            _kick(momenta, steps, forces)
            for column in range(width):
                add(replicas.state, (row + column,), load(steps, (column,)) * load(momenta, (column,)))
            value = density_and_forces(layout, near, replicas, node, forces)
            _kick(momenta, steps, forces)
        accepted = decide(value - _kinetic_energy(momenta) - before, rng)
        keep(replicas, row, row + width, accepted)
        tune(replicas.node_steps, node, accepted - _TARGET_ACCEPTANCE, gain / 2)
