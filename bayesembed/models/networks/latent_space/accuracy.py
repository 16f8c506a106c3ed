"""How an SVI fit of a network checks itself: on every pair if it can afford that, and else on a few nodes."""

from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from bayesembed.inference.driver import Run
from bayesembed.inference.engine import Arrays, Generator, Vector
from bayesembed.models.networks.latent_space.compiled import density
from bayesembed.models.networks.latent_space.compiled.accelerators import FusedDensity
from bayesembed.models.networks.latent_space.compiled.blocks import count_blocks
from bayesembed.models.networks.latent_space.compiled.layout import Unknowns, slots_of
from bayesembed.models.networks.latent_space.newcomers.conditional import Space
from bayesembed.models.networks.latent_space.newcomers.walkers import Frame, Walker
from bayesembed.models.networks.latent_space.structure import is_positive
from bayesembed.models.networks.queries import with_zeros_as_ties
from bayesembed.numerics.arrays import spaced
from bayesembed.posterior.accuracy import Accuracy, Reference, assess, skipped
from bayesembed.posterior.audit import TOO_DEAR, audit
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from bayesembed.models.networks.latent_space.problem import LatentSpaceProblem

_MOST_BLOCKS = 4  # every pair costs about as many times a subsample as there are blocks
_DRAWS, _SWEEPS, _LANDMARKS = 32, 3, 500
_STEPS_PER_TIE, _FEWEST_TIES, _MOST_TIES = 60, 8, 40  # a restart's steps that pay for moving the two ends of a tie


def accuracy(problem: "LatentSpaceProblem", run: Run, rng: Generator, threads: int) -> Accuracy:
    network = problem.data if problem.family.has_zeros else with_zeros_as_ties(problem.data)
    cost = count_blocks(network) if problem.family.has_zeros else 1
    if cost > _MOST_BLOCKS:
        return _of_some_nodes(problem, run, rng)
    return audit(
        run, lambda: EveryPair(network, problem.family, problem.structure, 1), cost, problem.monitored, rng, threads
    )


class EveryPair(FusedDensity):
    def position(self, draw: Arrays) -> Vector:
        structure, free = self.structure, dict(draw)
        if structure.covariates:
            free["intercept"] = draw["intercept"] + draw["coefficient"] @ structure.centres
            free["coefficient"] = draw["coefficient"] * structure.units
        scalars = np.zeros(self.layout.directions.shape[1])
        for name, slots in slots_of(structure).items():
            scalars[slots] = np.log(free[name]) if is_positive(name) else free[name]
        nodes = np.column_stack([draw["position"], *(draw[effect] for effect in structure.effects)])
        return density.pack(self.layout, self.unseen, Unknowns(scalars, nodes))


def _of_some_nodes(problem: "LatentSpaceProblem", run: Run, rng: Generator) -> Accuracy:
    """Move both ends of some ties, given all other nodes, and compare the scores among the nodes that moved."""
    count = min(run.shape[0] * run.steps // 4 // _STEPS_PER_TIE, _MOST_TIES, problem.data.n_ties)
    if count < _FEWEST_TIES:
        return skipped(TOO_DEAR)
    ties, draws = rng.choice(problem.data.pairs, count, replace=False), flatten(run.sites)
    groups = {"tie scores": ties, "the scores of other pairs": np.column_stack([ties[:, 0], np.roll(ties[:, 1], 1)])}
    chosen = spaced(np.arange(len(draws["intercept"])), _DRAWS)
    moving, structure = {site: x[chosen] for site, x in draws.items()}, problem.structure
    points = np.dstack([moving["position"], *(moving[effect] for effect in structure.effects)])
    points = np.ascontiguousarray(np.moveaxis(points, 2, 0), np.float32)
    space = Space(problem.data, problem.family, structure, moving, points)
    frame = Frame.of(space, spaced(np.arange(problem.data.n_nodes), _LANDMARKS))
    walkers = [Walker(space, node, frame, rng, tqdm(disable=True)) for node in np.unique(ties).tolist()]

    def scores(draws: Arrays) -> Arrays:
        return {name: problem._score(draws, pairs, "tie") for name, pairs in groups.items()}

    trace = []
    for _ in range(_SWEEPS):
        with np.errstate(all="ignore"):  # a trajectory that diverges is refused
            for walker in walkers:
                walker.move()
        effects = dict(zip(structure.effects, points[structure.dim :], strict=True))
        trace.append(scores(moving | effects | {"position": np.moveaxis(points[: structure.dim], 0, 2)}))
    references = {
        name: Reference(x, np.stack([sweep[name] for sweep in trace[1:]], axis=1), x[chosen])
        for name, x in scores(draws).items()
    }
    return assess(f"a short exact run of {len(walkers)} nodes, given the rest", references)
