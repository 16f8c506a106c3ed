"""Draws of a latent tree's parameters from their prior."""

from typing import Any

import numpy as np

from bayesembed.deferred import jax, stats
from bayesembed.inference import placement
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.inference.priors import Prior
from bayesembed.models.dirichlet import draw_dirichlet
from bayesembed.models.kernels.latent_tree.conditionals import LEAST_FREEDOM, SPARE_FREEDOM
from bayesembed.models.kernels.latent_tree.messages import Parameters
from bayesembed.models.kernels.latent_tree.sweep import TreeSweep, blank_parameters
from bayesembed.numerics.arrays import Floats


def draw_prior(model: Any, sweep: TreeSweep, count: int, rng: Generator) -> Arrays:
    tree, states = sweep.tree, sweep.n_states
    draws = Parameters(*(x[None].repeat(count, axis=0) for x in blank_parameters(tree, states)))

    @placement.on()
    def scalars(prior: Prior) -> Floats:
        return np.asarray(prior.sample(jax.random.key(rng.integers(2**31)), (count,)), float)

    def chances(outcomes: int) -> Floats:
        shapes = scalars(model.concentration)[:, None] * rng.dirichlet(np.ones(outcomes), count)
        return draw_dirichlet(shapes[:, None].repeat(states, axis=1), rng)

    for node, (members, size, levels) in enumerate(zip(tree.groups, tree.sizes, tree.levels, strict=True)):
        draws.transition[:, node] = chances(states)
        if levels:
            draws.level_chances[:, node, :, :levels] = chances(levels)
            continue
        spread = np.linalg.inv(sweep.priors.precision[node, :size, :size])
        widths = np.column_stack([scalars(model.width) for _ in members])
        scales = stats.invwishart.rvs(size + SPARE_FREEDOM, 2 * np.eye(size), count * states, rng)
        roots = widths[:, None, :, None] * np.linalg.cholesky(np.reshape(scales, (count, states, size, size)))
        draws.location[:, members] = rng.multivariate_normal(np.zeros(size), spread, (count, states)).mT
        draws.root[:, members, :size] = roots.transpose(0, 2, 3, 1)
        draws.freedom[:, node] = LEAST_FREEDOM + scalars(model.tails)
    return draws._asdict()
