"""The log probability of a partition, with rates, mean weights, activities and blocks' shares integrated out."""

import math
from typing import NamedTuple

import numpy as np

from bayesembed.models.networks.blocks.layout import (
    BETWEEN_SHAPE,
    BETWEEN_TIES,
    BETWEEN_WEIGHT,
    WEIGHT_NOISE,
    WEIGHT_SPREAD,
    WITHIN_SHAPE,
    WITHIN_TIES,
    WITHIN_WEIGHT,
    Chain,
    Form,
    Graph,
    opposite,
    roles_of,
)
from bayesembed.models.networks.blocks.tally import SUM, TIES, Tally
from bayesembed.numerics import lanes
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.compiling import borrowing, uncounted
from bayesembed.numerics.scalars import log_rising


class CellPrior(NamedTuple):
    """What the pairs between two blocks are drawn from: a gamma rate of ties, and a normal mean weight."""

    shape: float
    rate: float
    mean: float
    spread: float  # the mean's variance, as a multiple of the noise's
    precision: float  # of the noise


class Priors(NamedTuple):
    within: CellPrior
    between: CellPrior


class Cell(NamedTuple):
    """The pairs from one block to another."""

    pairs: float
    events: float  # the sum of their counts
    ties: float
    total: float  # of the ties' residuals


@uncounted
def cell_priors(graph: Graph, form: Form, scalars: Floats) -> Priors:
    unit = 1 / graph.n_nodes if graph.has_zeros else 1e-20
    between = unit * math.exp(scalars[BETWEEN_TIES])
    within = unit * math.exp(scalars[WITHIN_TIES]) + between * form.assortative
    shapes = math.exp(scalars[WITHIN_SHAPE]), math.exp(scalars[BETWEEN_SHAPE])
    precision = math.exp(-2 * scalars[WEIGHT_NOISE])
    spread = math.exp(2 * scalars[WEIGHT_SPREAD]) * precision
    return Priors(
        CellPrior(shapes[0], shapes[0] / within, scalars[WITHIN_WEIGHT], spread, precision),
        CellPrior(shapes[1], shapes[1] / between, scalars[BETWEEN_WEIGHT], spread, precision),
    )


@borrowing
def cell_of(graph: Graph, tally: Tally, role: int, block: int, other: int) -> Cell:
    half = 0.5 if block == other and graph.n_roles == 1 else 1.0
    pairs = half * tally.sizes[role, block] * tally.sizes[opposite(graph, role), other]
    if not len(graph.bounds):
        return Cell(pairs, half * tally.counts[role, block, other], 0.0, 0.0)
    ties, total = tally.weights[role, block, other, TIES], tally.weights[role, block, other, SUM]
    return Cell(pairs, half * tally.counts[role, block, other], half * ties, half * total)


@borrowing
def _joined(a: Cell, b: Cell) -> Cell:
    return Cell(a.pairs + b.pairs, a.events + b.events, a.ties + b.ties, a.total + b.total)


@uncounted
def _weight_evidence(prior: CellPrior, ties: float, total: float) -> float:
    """Relative to residuals of mean zero."""
    shrunk = prior.spread * (total - ties * prior.mean) ** 2 / (1 + ties * prior.spread)
    return (
        prior.precision * (prior.mean * (2 * total - ties * prior.mean) + shrunk) - math.log1p(ties * prior.spread)
    ) / 2


@uncounted
def _evidence(prior: CellPrior, cell: Cell) -> float:
    value = -prior.shape * math.log1p(cell.pairs / prior.rate)
    if cell.events:
        value += log_rising(prior.shape, cell.events) - cell.events * math.log(prior.rate + cell.pairs)
    return value + _weight_evidence(prior, cell.ties, cell.total) if cell.ties else value


@uncounted
def _block_evidence(graph: Graph, form: Form, role: int, size: float, mass: float, total: float) -> float:
    """From its share of the nodes, and from how its links are spread over them."""
    value = log_rising(1.0, size) if graph.n_sources or not role else 0.0
    return value + total * math.log(size) - log_rising(mass, total) if form.degree_corrected and total else value


@uncounted
def cells_evidence(graph: Graph, tally: Tally, priors: Priors, between: bool) -> float:
    """Of the cells within blocks, and if asked of those between them."""
    value = 0.0
    for block in range(len(tally.members)):
        if not tally.members[block]:
            continue
        value += _evidence(priors.within, cell_of(graph, tally, 0, block, block))
        for other in range(between * (block if graph.n_roles == 1 else len(tally.members))):
            if other != block and tally.members[other]:
                value += _evidence(priors.between, cell_of(graph, tally, 0, block, other))
    return value


@uncounted
def noise_evidence(tally: Tally, priors: Priors) -> float:
    """What the cells' evidence on weights is relative to."""
    squares = 0.0
    for residual in tally.residuals:
        squares += residual**2
    return (len(tally.residuals) * math.log(priors.within.precision) - priors.within.precision * squares) / 2


@uncounted
def log_partition(graph: Graph, form: Form, tally: Tally, priors: Priors, n_blocks: int) -> float:
    """Up to terms that only the imputations, the strengths and the activities' prior change."""
    value = form.partition_prior[n_blocks] + cells_evidence(graph, tally, priors, True)
    value += noise_evidence(tally, priors)
    for role in range(graph.n_roles):
        for block in range(len(tally.members)):
            size, mass, total = (
                np.float64(tally.sizes[role, block]),
                tally.masses[role, block],
                tally.totals[role, block],
            )
            value += _block_evidence(graph, form, role, size, mass, total)
    return value


@uncounted
def merge_gain(graph: Graph, form: Form, tally: Tally, priors: Priors, a: int, b: int) -> float:
    """How `log_partition` would change if two blocks were one, but for the prior of their number."""
    first, second = cell_of(graph, tally, 0, a, a), cell_of(graph, tally, 0, b, b)
    inside, gain = _joined(first, second), -_evidence(priors.within, first) - _evidence(priors.within, second)
    for role in range(graph.n_roles):
        across = cell_of(graph, tally, role, a, b)
        inside, gain = _joined(inside, across), gain - _evidence(priors.between, across)
        for other in range(len(tally.members)):
            if tally.members[other] and other != a and other != b:
                first, second = cell_of(graph, tally, role, a, other), cell_of(graph, tally, role, b, other)
                gain += _evidence(priors.between, _joined(first, second))
                gain -= _evidence(priors.between, first) + _evidence(priors.between, second)
        size, mass, total = 0.0, 0.0, 0.0
        for block in (a, b):
            own = np.float64(tally.sizes[role, block]), tally.masses[role, block], tally.totals[role, block]
            gain -= _block_evidence(graph, form, role, own[0], own[1], own[2])
            size, mass, total = size + own[0], mass + own[1], total + own[2]
        gain += _block_evidence(graph, form, role, size, mass, total)
    return gain + _evidence(priors.within, inside)


@borrowing
def node_gain(
    graph: Graph, form: Form, chain: Chain, tally: Tally, priors: Priors, node: int, n_near: int, block: int
) -> float:
    """How `log_partition` would change if a node that is out of all blocks joined one, their number aside."""
    gain, product = 0.0, 1.0  # factors are gathered, to save logarithms
    for role in roles_of(graph, node):
        size, degree = np.float64(tally.sizes[role, block]), tally.degrees[role, node] * form.degree_corrected
        log_size = math.log(size + 1)
        gain += (degree + (graph.n_sources > 0 or role == 0)) * log_size
        if form.degree_corrected:
            mass, total = tally.masses[role, block], tally.totals[role, block]
            gain += log_rising(mass, total) - log_rising(mass + tally.shapes[role, node], total + degree)
            gain += total * (log_size - math.log(max(size, 1)))
        gain += _more_pairs(graph, tally, priors.between, role, block)
        for place in range(n_near):
            other = tally.near[place]
            if other != block:
                before = cell_of(graph, tally, role, block, other)
                pairs = before.pairs + tally.sizes[opposite(graph, role), other]
                gain, product = _more_links(
                    priors.between, before, _links(graph, tally, role, other, pairs), gain, product
                )

    inside = cell_of(graph, tally, 0, block, block)
    pairs = graph.n_roles * (tally.members[block] + 0.5)
    if graph.n_sources:
        pairs = tally.sizes[int(node < graph.n_sources), block]
    more = Cell(inside.pairs + pairs, np.float64(chain.loops[node]), 0.0, 0.0)
    for role in roles_of(graph, node):
        more = _joined(more, _links(graph, tally, role, block, 0.0))
    gain -= (priors.within.shape + inside.events) * math.log1p(pairs / (priors.within.rate + inside.pairs))
    gain, product = _more_links(priors.within, inside, more, gain, product)
    return gain + math.log(product)


@borrowing
def _links(graph: Graph, tally: Tally, role: int, other: int, pairs: float) -> Cell:
    """Those of the node that was looked around with one block."""
    events = np.float64(tally.near_counts[role, other])
    if not len(graph.bounds):
        return Cell(pairs, events, 0.0, 0.0)
    return Cell(pairs, events, tally.near_weights[role, other, TIES], tally.near_weights[role, other, SUM])


@borrowing
def _more_pairs(graph: Graph, tally: Tally, prior: CellPrior, role: int, block: int) -> float:
    """The cost of a new member's pairs with all other blocks, sixteen blocks at a time, as if none were tied."""
    facing, size, cost = opposite(graph, role), tally.sizes[role, block], lanes.full(0)
    own, tally.sizes[facing, block] = tally.sizes[facing, block], 0
    for start in range(0, len(tally.members), lanes.WIDTH):
        others = lanes.load(tally.sizes, (facing, start))
        growth = others / (prior.rate + size * others)
        logs = lanes.log1p(growth)
        if not size:  # only then can the growth exceed 1
            logs = lanes.if_positive(growth - 1, lanes.log(1 + growth), logs)
        cost += (lanes.load(tally.counts, (role, block, start)) + prior.shape) * logs
    tally.sizes[facing, block] = own
    return -lanes.total(cost)


@borrowing
def _more_links(prior: CellPrior, before: Cell, more: Cell, gain: float, product: float) -> tuple[float, float]:
    """Add the gain from links in a cell that has already grown to `more.pairs`."""
    scale = 1 / (prior.rate + more.pairs)
    for step in range(int(more.events)):
        product *= (prior.shape + before.events + step) * scale
        if not 1e-200 < product < 1e200:
            gain, product = gain + math.log(product), 1.0
    if more.ties:
        gain += _weight_evidence(prior, before.ties + more.ties, before.total + more.total)
        gain -= _weight_evidence(prior, before.ties, before.total)
    return gain, product
