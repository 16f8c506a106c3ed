"""The standardised covariates, for the compiled gradient.

A column that is a number of the source plus a number of the target is added to the nodes' effects. Any other is worked
out for one node's pairs at a time. In a directed network, the same columns for the opposite ties follow those.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayesembed.data.network import Network
from bayesembed.models.networks.covariates import Factor, Kind
from bayesembed.models.networks.latent_space.compiled.layout import Layout, Unknowns, dim_of
from bayesembed.models.networks.latent_space.structure import Structure
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import inline, subroutine, uncounted
from bayesembed.numerics.lanes import WIDTH, add, aligned, clear, full, if_positive, load, magnitude, store, total

_EQUAL, _GAP, _TABLE = map(int, (Kind.EQUAL, Kind.GAP, Kind.TABLE))


class NodeTerms(NamedTuple):
    slots: NDArray[np.int64]
    values: Singles  # by column, effect and node


class PairTerms(NamedTuple):
    slots: NDArray[np.int64]
    ways: NDArray[np.int64]  # of each column: 0 from the node, and 1 to it
    standards: Singles  # a column is the product of its factors times the first of these, less the second
    offsets: NDArray[np.int64]  # column c has the factors from offsets[c] to offsets[c + 1]
    kinds: NDArray[np.int64]
    sides: Singles  # by factor, side and node
    starts: NDArray[np.int64]  # factor f's table has the row of node i at starts[f * n + i], as in a CSR matrix
    partners: NDArray[np.int64]
    entries: Singles


class Row(NamedTuple):
    """Room for the pairs of one node with the members of its block."""

    rights: Singles  # by factor and place
    values: Singles  # by column and place
    sums: Singles  # by way and place: what the columns add to the affinities
    slopes: Singles  # likewise, of the log likelihood by the affinities


def node_terms(network: Network, structure: Structure, layout: Layout) -> NodeTerms:
    chosen, ways = np.flatnonzero(structure.covariates.is_additive), (False, True)[: 1 + network.directed]
    values = np.empty((len(chosen), len(ways), network.n_nodes), np.float32)
    for receiving in ways if len(chosen) else ():
        own = structure.covariates.of_nodes(network.n_sources, receiving=receiving)
        values[:, int(receiving)] = own / structure.units[chosen, None]
    return NodeTerms(layout.coefficients.first + chosen, values)


def pair_terms(network: Network, structure: Structure, layout: Layout) -> PairTerms:
    n, chosen = network.n_nodes, np.flatnonzero(~structure.covariates.is_additive)
    columns = [structure.covariates.columns[number] for number in chosen]
    if network.directed:
        columns += [tuple(map(_opposite, column)) for column in columns]
    numbers, factors = np.resize(chosen, len(columns)), [factor for column in columns for factor in column]
    blank = sparse.csr_array((n, n))
    tables = sparse.vstack([blank[:0], *(blank if f.table is None else f.table for f in factors)], format="csr")
    return PairTerms(
        slots=layout.coefficients.first + numbers,
        ways=np.repeat(np.arange(1 + network.directed), len(chosen)),
        standards=np.column_stack([1 / structure.units, structure.centres / structure.units])[numbers].astype(
            np.float32
        ),
        offsets=np.cumsum([0, *map(len, columns)]),
        kinds=np.array([factor.kind for factor in factors], np.int64),
        sides=np.array([_sides(factor, n) for factor in factors], np.float32).reshape(-1, 2, n),
        starts=tables.indptr.astype(np.int64),
        partners=tables.indices.astype(np.int64),
        entries=tables.data.astype(np.float32),
    )


def _opposite(factor: Factor) -> Factor:
    return Factor(factor.kind, factor.right, factor.left, None if factor.table is None else factor.table.T.tocsr())


def _sides(factor: Factor, n: int) -> Floats:
    if factor.kind == Kind.TABLE:
        return np.zeros((2, n))
    sides = np.stack([factor.left, factor.right])
    return sides - np.median(sides) if factor.kind == Kind.GAP else sides  # single precision would blur a timestamp


@subroutine
def add_to_effects(layout: Layout, terms: NodeTerms, at: Unknowns) -> None:
    for effect in range(terms.values.shape[1] if len(terms.slots) else 0):
        summed = np.zeros(layout.n_nodes, np.float32)
        for column, slot in enumerate(terms.slots):
            coefficient = np.float32(at.scalars[slot])
            for node in range(layout.n_nodes):
                summed[node] += coefficient * terms.values[column, effect, node]
        for node in range(layout.n_nodes):
            at.nodes[node, dim_of(layout) + effect] += summed[node]


@uncounted
def add_node_slopes(layout: Layout, terms: NodeTerms, slopes: Unknowns) -> None:
    for column in range(len(terms.slots)):
        summed = 0.0
        for effect in range(terms.values.shape[1]):
            for node in range(layout.n_nodes):
                summed += terms.values[column, effect, node] * slopes.nodes[node, dim_of(layout) + effect]
        slopes.scalars[terms.slots[column]] += summed


@inline
def make_row(terms: PairTerms, members: NDArray[np.int64], padded: int) -> Row:
    rights = aligned(len(terms.kinds), padded)
    for factor in range(len(terms.kinds)):
        for place, node in enumerate(members):
            rights[factor, place] = terms.sides[factor, 1, node]
    return Row(rights, aligned(len(terms.slots), padded), aligned(2, padded), aligned(2, padded))


@uncounted
def fill_row(terms: PairTerms, row: Row, seats: NDArray[np.int32], node: int, first: int, scalars: Floats) -> None:
    """Work out a node's pairs from the place `first` on. `seats` holds each node's block and its place there."""
    padded = row.sums.shape[1]
    clear(row.sums)
    for factor in range(len(terms.kinds)):
        if terms.kinds[factor] == _TABLE:
            for j in range(first, padded, WIDTH):
                store(row.rights, (factor, j), full(0))
            start = factor * len(seats) + node
            for entry in range(terms.starts[start], terms.starts[start + 1]):
                if seats[terms.partners[entry], 0] == seats[node, 0]:
                    row.rights[factor, seats[terms.partners[entry], 1]] = terms.entries[entry]
    for column in range(len(terms.slots)):
        way, coefficient = terms.ways[column], full(scalars[terms.slots[column]])
        for j in range(first, padded, WIDTH):
            value = full(terms.standards[column, 0])
            for factor in range(terms.offsets[column], terms.offsets[column + 1]):
                left, right = terms.sides[factor, 0, node], load(row.rights, (factor, j))
                if terms.kinds[factor] == _EQUAL:
                    value = if_positive(magnitude(left - right), 0, value)
                else:
                    value *= magnitude(left - right) if terms.kinds[factor] == _GAP else left + right
            value -= terms.standards[column, 1]
            store(row.values, (column, j), value)
            add(row.sums, (way, j), coefficient * value)


@uncounted
def add_row_slopes(terms: PairTerms, row: Row, first: int, scale: float, slopes: Floats) -> None:
    for column in range(len(terms.slots)):
        summed = full(0)
        for j in range(first, row.sums.shape[1], WIDTH):
            summed += load(row.values, (column, j)) * load(row.slopes, (terms.ways[column], j))
        slopes[terms.slots[column]] += scale * total(summed)
