"""The blocked Gibbs sampler of a latent tree, as the engine runs it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesembed.deferred import vq
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.kernels.latent_tree.conditionals import Hierarchy, Priors, sweep
from bayesembed.models.kernels.latent_tree.messages import Hidden, Parameters, fill_log_densities
from bayesembed.models.kernels.latent_tree.structure import Tree
from bayesembed.numerics.arrays import Floats, Singles

_FIRST_WIDTH, _FIRST_FREEDOM = 0.3, 10.0


@dataclass
class TreeSweep:
    n_states: int
    scalar_priors: Floats
    tree: Tree
    codes: Singles

    @cached_property
    def priors(self) -> Priors:
        """A node's states lie as its columns do, with twice their variance."""
        precision = np.zeros((*self.tree.members.shape, self.tree.members.shape[1]))
        for node, members in enumerate(self.tree.groups):
            cells, size = np.nan_to_num(self.codes[:, members].astype(float)), len(members)
            cells /= np.linalg.norm(cells, axis=0).clip(1e-30)
            precision[node, :size, :size] = np.linalg.inv(cells.T @ cells + np.eye(size) * size / len(cells)) / 2
        return Priors(self.scalar_priors, precision)

    def start(self, rng: Generator) -> Arrays:
        """Every node gives a row the same state: that of the nearest of some rows chosen at random."""
        (rows, columns), nodes, filled = self.codes.shape, len(self.tree.parents), np.nan_to_num(self.codes)
        points = filled / filled.std(axis=0).clip(1)
        nearest = vq.vq(points, rng.choice(points, self.n_states))[0].astype(np.uint8)
        hidden = Hidden(nearest[:, None].repeat(nodes, axis=1), np.ones((rows, nodes), np.float32), filled)
        shares = np.full((2, nodes, max(self.n_states, self.tree.levels.max())), 1 / self.n_states)
        hierarchy = Hierarchy(np.ones((2, nodes)), shares, np.full(columns, _FIRST_WIDTH))
        return blank_parameters(self.tree, self.n_states)._asdict() | hierarchy._asdict() | hidden._asdict()

    def run(self, state: Arrays, first: int, draws: int, thin: int, tuning: bool, rng: Generator) -> Arrays:
        parts = [part_of(state, kind) for kind in (Hierarchy, Parameters, Hidden)]
        kept = {site: np.empty((draws, *state[site].shape), np.float32) for site in Parameters._fields if not tuning}
        for draw in range(draws):
            sweep(self.tree, self.codes, self.priors, *parts, first + draw * thin, thin, rng)
            for site, values in kept.items():
                values[draw] = state[site]
        return kept


def log_densities(tree: Tree, draws: Arrays, codes: Singles) -> Floats:
    """By draw and row."""
    densities = np.empty((len(draws["freedom"]), len(codes)))
    fill_log_densities(tree, part_of(draws, Parameters), codes, densities)
    return densities


def blank_parameters(tree: Tree, states: int) -> Parameters:
    """Arrays of the right shapes, with values that a sweep can start from."""
    (nodes, size), columns = tree.members.shape, tree.sizes.sum()
    root = np.zeros((columns, size, states), np.float32)
    for members in tree.groups:
        root[members, np.arange(len(members))] = _FIRST_WIDTH
    return Parameters(
        transition=np.zeros((nodes, states, states), np.float32),
        level_chances=np.zeros((nodes, states, max(tree.levels.max(), 1)), np.float32),
        location=np.zeros((columns, states), np.float32),
        root=root,
        freedom=np.full(nodes, _FIRST_FREEDOM, np.float32),
    )


def part_of(arrays: Arrays, kind: Any) -> Any:
    """Those of the arrays that a named tuple holds, laid out as compiled code takes them."""
    return kind(*(np.require(arrays[name], requirements=["C", "W"]) for name in kind._fields))
