"""A network and its model, as the arrays that compiled code reads.

The unknowns are some scalars, positive ones by their logarithm, and a row for each node: its coordinates, its effect
as a sender and, if ties are directed, its effect as a receiver. Seven scalars have fixed slots, and the rest follow
them. What a model leaves out stays at zero. Coefficients are those of the standardised covariates.
"""

import math
from collections.abc import Sized
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.network import Network
from bayesembed.inference.engine import Arrays
from bayesembed.inference.priors import tabulate
from bayesembed.models.networks.families import Binary, Count, Family, Graded
from bayesembed.models.networks.latent_space.structure import SAMPLED_PAIRS, Structure, is_positive
from bayesembed.models.networks.queries import returned
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import borrowing

_N_FIXED = 7
INTERCEPT, POSITION_SCALE, SENDER_SCALE, RECEIVER_SCALE, WEIGHT_INTERCEPT, WEIGHT_SLOPE, WEIGHT_NOISE = range(_N_FIXED)
_FIXED_SLOTS = {
    "intercept": INTERCEPT,
    "position_scale": POSITION_SCALE,
    **dict.fromkeys(["popularity_scale", "sender_scale", "source_scale"], SENDER_SCALE),
    **dict.fromkeys(["receiver_scale", "target_scale"], RECEIVER_SCALE),
    "weight_intercept": WEIGHT_INTERCEPT,
    "weight_slope": WEIGHT_SLOPE,
    "weight_noise": WEIGHT_NOISE,
}
COLUMN, FIRST, STOP, SCALE = range(4)
UNOBSERVED, UNTIED, TIED = range(3)
NO_WEIGHTS, COUNTS, NORMAL, LEVELS = range(4)
SMOOTHING = 1e-12  # added to squared distances, so that their roots have a gradient everywhere


class Span(NamedTuple):
    first: int
    size: int


class Layout(NamedTuple):
    n_nodes: int
    n_unknowns: int
    axes: Sized  # for the usual two a tuple, whose length is part of the type. Other numbers share one compilation
    shares: Floats  # of its scale, for the standard deviation of each column of the nodes' rows
    parts: NDArray[np.int64]  # of those rows: a COLUMN from node FIRST to STOP, and the slot of the SCALE that it has
    directed: bool
    inner: bool
    has_zeros: bool
    information: float  # roughly the precision that the data give to a typical node's effect
    slots: NDArray[np.int64]  # the scalars that this model has
    directions: Floats  # for each of them, a change of the scalars that is nearly independent of the others
    priors: Floats  # tables
    prior_rows: NDArray[np.int64]  # the table of each of the scalars, but for the clusters' centres, which come last
    reciprocity: Span
    coefficients: Span
    level_gaps: Span
    clusters: Span  # their masses. Their scales follow, and then their centres
    weight_kind: int
    count_centre: float
    tally: Floats  # each distinct count or level, and how many ties have it


class Unknowns(NamedTuple):
    """Values of the unknowns, or the slopes of the log density by them."""

    scalars: Floats
    nodes: Singles


@borrowing
def dim_of(layout: Layout) -> int:
    return len(layout.axes)


@borrowing
def n_scalars_of(layout: Layout) -> int:
    return layout.directions.shape[1]


@borrowing
def is_clustered(layout: Layout, part: int) -> bool:
    """Whether the part's prior is the mixture, so that its scale governs only the centres."""
    return layout.clusters.size > 0 and part < dim_of(layout)


def slots_of(structure: Structure) -> dict[str, NDArray[np.int64]]:
    """Where each site lies among the scalars."""
    shapes = {name: site.shape for name, site in structure.sites.items()}
    if structure.clusters:
        shapes["cluster_centre"] = structure.clusters, structure.dim
    slots, free = {}, _N_FIXED
    for name, shape in shapes.items():
        slots[name] = np.arange(math.prod(shape)).reshape(shape) + _FIXED_SLOTS.get(name, free)
        free += 0 if name in _FIXED_SLOTS else slots[name].size
    return slots


def name_sites(structure: Structure, scalars: NDArray[np.floating], nodes: Singles) -> Arrays:
    """Name a stack of draws of the unknowns."""
    free = {name: scalars[:, slots].astype(float) for name, slots in slots_of(structure).items()}
    named = {name: np.exp(values) if is_positive(name) else values for name, values in free.items()}
    if structure.covariates:
        named["coefficient"] /= structure.units
        named["intercept"] -= named["coefficient"] @ structure.centres
    effects = {name: nodes[:, :, structure.dim + column] for column, name in enumerate(structure.effects)}
    return named | {"position": nodes[:, :, : structure.dim]} | effects


def lay_out(network: Network, family: Family, structure: Structure) -> Layout:
    slots, sites = slots_of(structure), structure.sites

    def span(name: str) -> Span:
        return Span(int(np.min(slots[name])), np.size(slots[name])) if name in slots else Span(0, 0)

    kind = {Binary: NO_WEIGHTS, Count: COUNTS, Graded: LEVELS}.get(type(family), NORMAL)
    tallied = responses_of(network, family) if kind in (COUNTS, LEVELS) else np.empty(0)
    used = np.concatenate([np.ravel(where) for where in slots.values()])
    return Layout(
        n_nodes=network.n_nodes,
        n_unknowns=len(used) + network.n_nodes * (structure.dim + len(structure.effects)),
        axes=(0, 1) if structure.dim == 2 else np.arange(structure.dim),
        shares=np.r_[structure.taper, 1, 1],
        parts=_parts(network, structure, slots),
        directed=network.directed,
        inner=structure.inner,
        has_zeros=family.has_zeros,
        information=_information(network, family),
        slots=used,
        directions=_directions(network, structure, slots, max(used.max() + 1, _N_FIXED))[used],
        priors=np.stack([tabulate(site.prior, positive=is_positive(name)) for name, site in sites.items()]),
        prior_rows=np.repeat(np.arange(len(sites)), [math.prod(site.shape) for site in sites.values()]),
        reciprocity=span("reciprocity"),
        coefficients=span("coefficient"),
        level_gaps=span("level_gap"),
        clusters=span("cluster_mass"),
        weight_kind=kind,
        count_centre=family.centre if isinstance(family, Count) else 0.0,
        tally=np.column_stack(np.unique(tallied, return_counts=True)).astype(float),
    )


def responses_of(network: Network, family: Family) -> Floats:
    """The ties' weights as the family models them."""
    return np.zeros(network.n_ties) if isinstance(family, Binary) else family.response(network.weights).astype(float)


def _parts(network: Network, structure: Structure, slots: dict[str, NDArray[np.int64]]) -> NDArray[np.int64]:
    n, dim = network.n_nodes, structure.dim
    scales = [POSITION_SCALE, *slots.get("axis_scale", np.full(dim - 1, POSITION_SCALE))]
    parts = [(axis, 0, n, scale) for axis, scale in enumerate(scales)]
    if network.bipartite and structure.effects:
        return np.array(
            [*parts, (dim, 0, network.n_sources, SENDER_SCALE), (dim, network.n_sources, n, RECEIVER_SCALE)]
        )
    return np.array(parts + [(dim + number, 0, n, SENDER_SCALE + number) for number in range(len(structure.effects))])


def _directions(network: Network, structure: Structure, slots: dict[str, NDArray[np.int64]], size: int) -> Floats:
    """Whiten the covariates over the ties, which hold most of the information, and keep the ties' mean affinity."""
    directions = np.eye(size)
    if structure.covariates and network.n_ties:
        values = structure.standardised(np.random.default_rng(0).permutation(network.pairs)[:SAMPLED_PAIRS])
        covariance = np.atleast_2d(np.cov(values.T, ddof=0)) + np.eye(values.shape[1]) / len(values)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        directions[np.ix_(slots["coefficient"], slots["coefficient"])] = whitening
        directions[slots["coefficient"], INTERCEPT] = -whitening @ values.mean(axis=0)
    if "reciprocity" in slots and network.n_ties:
        mutual = np.mean(returned(network, network.pairs) == 1)
        directions[slots["reciprocity"], INTERCEPT] = -mutual / (1 + mutual)
    return directions


def _information(network: Network, family: Family) -> float:
    ties_per_node = network.n_ties / network.n_nodes * (1 if network.directed else 2)
    untied_share = 1 - network.n_ties / max(network.n_observed, 1)
    return ties_per_node * (untied_share / 2 if family.has_zeros else 1.0)


def pair_states(network: Network) -> NDArray[np.uint8]:
    """UNOBSERVED, UNTIED or TIED for each ordered pair."""
    states, split = np.full((network.n_nodes,) * 2, UNTIED, np.uint8), network.n_sources
    np.fill_diagonal(states, UNOBSERVED)
    if network.bipartite:
        states[:split, :split] = states[split:, split:] = UNOBSERVED
    for pairs, state in ((network.pairs, TIED), (network.missing, UNOBSERVED)):
        states[pairs[:, 0], pairs[:, 1]] = state
        if not network.directed:
            states[pairs[:, 1], pairs[:, 0]] = state
    return states
