"""Lay a network out by community: a disc for each, with doubtful nodes on the way to their runner-up.

Lengths are in a unit that gives each node the area of a circle of radius one. Inside, points are complex numbers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from bayesembed.numerics.arrays import Floats

Ints = NDArray[np.integer]
Points = NDArray[np.complex128]

_GOLDEN = (np.sqrt(5) - 1) / 2  # Its multiples, less their whole parts, spread evenly however many are taken.
_RAYS = np.exp(2j * np.pi * np.arange(60) / 60)
_MOST_REPACKED, _REPACKINGS = 60, 2
_ROUNDS, _ROUNDS_IF_LARGE, _AVERAGINGS = 16, 4, 5
_WIDEST_FAN = 1.0  # In radians, to either side.
_LARGE = 5_000
_MOST_SEPARATED, _SEPARATIONS, _ELBOW_ROOM = 1_000, 40, 1.9


class Layout(NamedTuple):
    """Where the nodes are, and the disc that holds the sure nodes of each community."""

    xy: Floats
    centres: Floats
    radii: Floats


def lay_out_communities(links: Ints, community: Ints, runner_up: Ints, lean: Floats, mark: float = 0) -> Layout:
    """Place nodes in time near linear in nodes and links, and quadratic in communities.

    A node whose `lean` is 0 lies in its community's disc. Any other lies outside it, on the side that faces its
    `runner_up` (-1 for none), and at a lean of 1 as far out as the border with the next community. Such nodes
    are kept apart, if they are few, by at least the share `mark` of the whole picture's width.
    """
    sizes, sure = np.bincount(community), lean == 0
    radii = np.sqrt(np.maximum(np.bincount(community, sure), sizes / 8))  # A disc remains though all are in doubt.
    borders = np.where(sizes > 0, 1.25 * np.sqrt(sizes) + 1.5, 0)
    runner_up = np.where(np.isin(runner_up, community), runner_up, community)
    centres = _pack(borders, _attraction(links, community, runner_up, lean))

    points = centres[community] + _fill_discs(links, community, sure, centres)
    if len(points) > _LARGE:  # So fine a pattern would beat against the pixels.
        points += 0.7 * _noise(len(points))

    own, other, rims = community[~sure], runner_up[~sure], radii + 0.9
    room = max(_ELBOW_ROOM, mark * 2 * (np.abs(centres) + radii).max())
    outside = centres[own] + _fan_out(own, other, lean[~sure], centres, rims[own], borders[own], room)
    if 0 < len(outside) <= _MOST_SEPARATED:
        outside = _separate(outside, room, centres[sizes > 0], rims[sizes > 0])
    points[~sure] = outside
    return Layout(_as_pairs(points), _as_pairs(centres), radii)


def _attraction(links: Ints, community: Ints, runner_up: Ints, lean: Floats) -> Floats:
    """How much two communities should be neighbours. The nodes between them count as much as the ties do."""
    count = community.max() + 1
    total = np.zeros((count, count))
    for first, second, weights in [(*community[links].T, None), (community, runner_up, lean)]:
        between = np.bincount(first * count + second, weights, count * count).reshape(count, count) * (
            1 - np.eye(count)
        )
        total += between / (between.sum() or 1)
    return total + total.T


def _pack(radii: Floats, attraction: Floats) -> Points:
    """Heap discs up with no overlap, the most attracted next. The heap lies wide, its first disc to the left."""
    centres, placed = np.zeros(len(radii), complex), np.zeros(len(radii), bool)
    pull = np.zeros(len(radii))
    for _ in radii:
        disc = np.argmax(np.where(placed, -1, (pull + 1e-9) * radii))
        if placed.any():
            centres[disc] = _best_spot(radii[disc], centres[placed], radii[placed], attraction[disc, placed])
        placed[disc] = True
        pull += attraction[disc]
    if 2 < len(radii) <= _MOST_REPACKED:  # The first discs chose before most others were there.
        for disc in np.tile(np.arange(len(radii)), _REPACKINGS):
            rest = np.arange(len(radii)) != disc
            centres[disc] = _best_spot(radii[disc], centres[rest], radii[rest], attraction[disc, rest], centres[disc])
    centres -= np.average(centres, weights=radii**2)
    centres *= np.exp(-0.5j * np.angle(np.sum((radii * centres) ** 2)))
    return -centres if centres[0].real > 0 else centres


def _best_spot(radius: float, others: Points, radii: Floats, attraction: Floats, *known: complex) -> complex:
    """Slide a disc towards the heap along each ray until it touches, and take the spot nearest to what attracts it."""
    middle = np.average(others, weights=radii**2 + 1e-9)
    rays = _RAYS * np.exp(1j * len(others))  # With the same rays each time, discs would line up in spokes.
    seen = (others - middle) * rays.conj()[:, None]
    chords = (radius + radii) ** 2 - seen.imag**2
    stops = np.where(chords > 0, seen.real + np.sqrt(chords.clip(0)), 0).max(axis=1)
    spots = np.append(known, middle + stops * rays)
    tied = attraction > 0
    strain = np.abs(spots[:, None] - others[tied]) @ attraction[tied] / (attraction.sum() or 1)
    gravity = max(0.5, np.log10(len(others)))  # Large heaps would grow arms.
    return spots[np.argmin(strain + gravity * np.abs(spots - middle))]


def _fill_discs(links: Ints, community: Ints, sure: NDArray[np.bool_], centres: Points) -> Points:
    """Give each sure node a seat in its disc, near its neighbours there and facing its neighbours elsewhere."""
    n = len(community)
    tails, heads = np.concatenate([links, links[:, ::-1]]).T
    within = (community[tails] == community[heads]) & sure[heads]
    neighbours = sparse.csr_array((np.ones(within.sum()), (tails[within], heads[within])), shape=(n, n))
    count = len(centres)
    elsewhere = sparse.csr_array((np.ones(len(tails)), (tails, community[heads])), shape=(n, count)).tocoo()
    bearings = elsewhere.data * np.sign(centres[elsewhere.col] - centres[community[elsewhere.row]])
    outward = _sum_by(elsewhere.row, bearings, n) * np.sqrt(np.bincount(community, sure))[community]
    weight = 1 + np.bincount(tails, minlength=n)

    rows = np.flatnonzero(sure)
    offsets = np.zeros(n, complex)
    offsets[rows] = _take_seats(_noise(len(rows)), community[rows])
    for _ in range(_ROUNDS if n <= _LARGE else _ROUNDS_IF_LARGE):
        for _ in range(_AVERAGINGS):
            offsets = (offsets + neighbours @ offsets + outward / _AVERAGINGS) / weight
        offsets[rows] = _take_seats(offsets[rows], community[rows])
    return offsets


def _take_seats(wishes: Points, groups: Ints) -> Points:
    """Spread each group evenly over a disc, like a sunflower's seeds, keeping its order outwards and around."""
    sizes = np.bincount(groups)[groups]
    wishes = wishes - _sum_by(groups, wishes, 0)[groups] / sizes
    # Averaging flattens a group towards a line, so it is stretched until it is as wide one way as another.
    flatness = 0.999 * _sum_by(groups, wishes**2, 0) / (np.bincount(groups, np.abs(wishes) ** 2) + 1e-12)
    wishes -= (flatness / (1 + np.sqrt(1 - np.abs(flatness) ** 2)))[groups] * wishes.conj()
    rank = _ranks_within(groups, np.abs(wishes))
    seats = np.sqrt(rank + 0.5 * (sizes > 1)) * np.exp(2j * np.pi * _GOLDEN * rank)
    rings = groups * len(groups) + np.sqrt(rank / 5).astype(int)
    taken = np.empty_like(seats)
    taken[np.lexsort((np.angle(wishes), rings))] = seats[np.lexsort((np.angle(seats), rings))]
    return taken


def _fan_out(
    own: Ints, other: Ints, lean: Floats, centres: Points, inner: Floats, outer: Floats, room: float
) -> Points:
    """Put the nodes that two communities share in a sector between two radii, as wide as their number needs."""
    _, pair, counts = np.unique(own * len(centres) + other, return_inverse=True, return_counts=True)
    width = np.minimum(1.3 * room**2 * counts[pair] / (outer**2 - inner**2), _WIDEST_FAN)
    width[own == other] = np.pi
    side = 2 * ((0.5 + _GOLDEN * _ranks_within(pair, lean)) % 1) - 1
    angle = np.angle(centres[other] - centres[own]) + width * side
    return np.sqrt(inner**2 + lean * ((outer - 0.5) ** 2 - inner**2)) * np.exp(1j * angle)


def _separate(points: Points, room: float, centres: Points, radii: Floats) -> Points:
    """Push points apart until each has its room, and keep them off the discs."""
    tree = KDTree(_as_pairs(centres))
    for _ in range(_SEPARATIONS):
        first, second = KDTree(_as_pairs(points)).query_pairs(room, output_type="ndarray").T
        apart = points[first] - points[second] + 1e-6 * np.exp(1j * first)
        push = 0.4 * (room * np.sign(apart) - apart)
        moves = _sum_by(np.append(first, second), np.append(push, -push), len(points))
        points = points + moves / np.abs(2 * moves / room).clip(1)
        for disc in tree.query(_as_pairs(points), k=range(1, min(len(centres), 4) + 1))[1].T:
            offsets = points - centres[disc]
            points += np.sign(offsets) * (radii[disc] - np.abs(offsets)).clip(0)
    return points


def _noise(count: int) -> Points:
    return np.random.default_rng(0).uniform(-1, 1, 2 * count).view(np.complex128)


def _sum_by(groups: Ints, points: Points, count: int) -> Points:
    return np.bincount(groups, points.real, count) + 1j * np.bincount(groups, points.imag, count)


def _ranks_within(groups: Ints, values: Floats) -> Ints:
    order = np.lexsort((values, groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _as_pairs(points: Points) -> Floats:
    return np.column_stack([points.real, points.imag])
