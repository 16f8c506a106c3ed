"""What a latent tree's parameters add up to. Leading axes, such as chain and draw, are kept."""

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Arrays
from bayesembed.models.kernels.latent_tree.columns import Columns
from bayesembed.models.kernels.latent_tree.structure import Tree
from bayesembed.numerics.arrays import Floats


def state_shares(tree: Tree, transition: NDArray[np.float32]) -> Floats:
    """The chance of each state, by node."""
    shares = transition[..., 0, :].astype(float)
    for node, parent in enumerate(tree.parents[1:], 1):
        shares[..., node, :] = np.einsum("...p,...ps->...s", shares[..., parent, :], transition[..., node, :, :])
    return shares


def column_moments(tree: Tree, columns: Columns, sites: Arrays) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation."""
    shares = state_shares(tree, sites["transition"])
    mean, variance = np.empty((2, *sites["location"].shape[:-1]))
    for node, (members, levels) in enumerate(zip(tree.groups, tree.levels, strict=True)):
        weights = shares[..., [node], :]
        if levels:
            weights = weights @ sites["level_chances"][..., node, :, :levels]
            points = (columns.level_values[members, :levels] - columns.centre[members]) / columns.scale[members]
            within = np.zeros(levels)
        else:
            freedom, points = sites["freedom"][..., node, None, None], sites["location"][..., members, :]
            within = (sites["root"][..., members, :, :] ** 2).sum(axis=-2) * freedom / (freedom - 2)
        mean[..., members] = (weights * points).sum(axis=-1)
        variance[..., members] = (weights * ((points - mean[..., members, None]) ** 2 + within)).sum(axis=-1)
    return columns.centre + columns.scale * mean, columns.scale * np.sqrt(variance)
