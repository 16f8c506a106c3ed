"""Undoes what the likelihood cannot see: how a draw's map is turned, and how its clusters are numbered."""

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Arrays
from bayesembed.models.networks.communities.matching import Matching, match_blocks
from bayesembed.models.networks.latent_space.structure import Structure
from bayesembed.numerics.alignment import align_positions, find_turns
from bayesembed.numerics.arrays import Floats, blocks
from bayesembed.posterior.problem import flatten

_BLOCK_CELLS = 2**21
_CLUSTER_SITES = ("cluster_mass", "cluster_scale", "cluster_centre")


def turn(sites: Arrays, structure: Structure) -> Arrays:
    """Positions and centres, turned to match. Distances also let the map be centred."""
    n, points = sites["position"].shape[2], sites["position"]
    if structure.clusters:
        points = np.concatenate([points, sites["cluster_centre"]], axis=2, dtype=points.dtype)
    if structure.inner:
        draws = points.reshape(-1, *points.shape[2:])
        points = (draws @ find_turns(draws[:, :n])).reshape(points.shape)
    else:
        points = align_positions(points, np.r_[np.ones(n), np.zeros(structure.clusters)])
    return {"position": points[:, :, :n]} | ({"cluster_centre": points[:, :, n:]} if structure.clusters else {})


def match_clusters(draws: Arrays, structure: Structure) -> Matching:
    """Draw each node's cluster given its position, and match the draws. A single estimate takes the likeliest."""
    (count, n, dim), rng = draws["position"].shape, np.random.default_rng(0)
    labels = np.empty((count, n), np.int16)
    for chosen in blocks(count, max(_BLOCK_CELLS // (n * dim * structure.clusters), 1)):
        mass, scale, centre = (draws[site][chosen, None] for site in _CLUSTER_SITES)
        squares = (((draws["position"][chosen, :, None] - centre) / structure.taper) ** 2).sum(axis=-1)
        heights = np.log(mass) - dim * np.log(scale) - squares / scale**2 / 2
        labels[chosen] = (heights + (count > 1) * rng.gumbel(size=heights.shape)).argmax(axis=-1)
    return match_blocks(labels, structure.clusters, [slice(None)])


def align(sites: Arrays, structure: Structure) -> Arrays:
    aligned = sites | turn(sites, structure)
    if structure.clusters:
        order = match_clusters(flatten(sites), structure).labels[:, 0].argsort()
        for site, values in flatten({site: aligned[site] for site in _CLUSTER_SITES}).items():
            aligned[site] = values[np.arange(len(order))[:, None], order].reshape(aligned[site].shape)
    return aligned


def axis_spreads(position: NDArray[np.floating], structure: Structure) -> Floats:
    """Each draw's standard deviation along its own principal axes, the widest first. Leading axes are kept."""
    squares = (position.mT @ position).astype(float) / position.shape[-2]
    if not structure.inner:
        mean = position.mean(axis=-2, keepdims=True, dtype=float)
        squares -= mean.mT @ mean
    return np.sqrt(np.linalg.eigvalsh(squares)[..., ::-1].clip(0))
