"""Draws newcomers' positions and effects, with a short Markov chain in each draw of a fit."""

from itertools import compress, pairwise

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from bayesembed.deferred import nx
from bayesembed.inference.engine import Arrays, Generator, Uncertainty
from bayesembed.models.networks.latent_space.newcomers.conditional import Space
from bayesembed.models.networks.latent_space.newcomers.walkers import Frame, Walker, move_together
from bayesembed.models.networks.latent_space.problem import LatentSpaceProblem
from bayesembed.numerics.arrays import Floats, Singles, spaced

SETTLED_RHAT = 1.1

_SWEEPS = (4, 16, 32, 64, 128, 256)  # the end of the warm-up, and then of each stretch that is judged
_FEWEST_CHAINS, _TWINS = 128, 40  # so many draws get a second chain, from another start
_ADJUSTING_SWEEPS, _PARTNERS, _PARTNER_CELLS = 3, 50, 200_000_000
_LANDMARKS, _QUIET_SECONDS = 500, 5


def draw_newcomers(
    problem: LatentSpaceProblem,
    draws: Arrays,
    is_new: NDArray[np.bool_],
    uncertainty: Uncertainty,
    rng: Generator,
    progress: bool,
) -> tuple[Arrays, Floats]:
    """The positions and effects of all nodes, given draws for the old ones, and each newcomer's R-hat.

    In draws from a posterior, the newcomers' partners then adjust to them. That comes nearer to a refit, whereas
    weighting the draws by the new ties would leave few that count. A point estimate gets the mean of many chains.
    """
    structure, count = problem.structure, len(draws["intercept"])
    chains = np.resize(np.arange(count), max(count, _FEWEST_CHAINS))
    twins = spaced(np.arange(len(chains)), _TWINS)
    chains, twins = np.r_[chains, chains[twins]], np.r_[twins, len(chains) + np.arange(_TWINS)]
    points = np.zeros((structure.dim + len(structure.effects), len(chains), len(is_new)), np.float32)
    coordinates = [*np.moveaxis(draws["position"], 2, 0), *(draws[effect] for effect in structure.effects)]
    for coordinate, values in zip(points, coordinates, strict=True):
        coordinate[:, ~is_new] = values[chains]
    shared = {site: x[chains] for site, x in draws.items() if site not in ("position", *structure.effects)}
    space = Space(problem.data, problem.family, structure, shared, points)

    frame = Frame.of(space, spaced(np.flatnonzero(~is_new), _LANDMARKS))
    bar = tqdm(desc="Placing", unit=" moves", delay=_QUIET_SECONDS, leave=False, disable=not progress)
    walkers = [Walker(space, node, frame, rng, bar) for node in np.flatnonzero(is_new).tolist()]
    adjusting = _partners(space, is_new).tolist() if uncertainty in ("posterior", "approximate") else []
    with bar, np.errstate(all="ignore"):  # a trajectory that diverges is refused
        _start(space, walkers, is_new, rng)
        rhat = _settle(space, walkers, twins, rng)
        partners = [Walker(space, node, frame, rng, bar) for node in adjusting]
        for walker in (partners + walkers) * _ADJUSTING_SWEEPS if partners else ():
            walker.move()

    if uncertainty == "none":
        points[:, 0, is_new] = points[:, :, is_new].mean(axis=1)
    effects = {effect: x[:count].copy() for effect, x in zip(structure.effects, points[structure.dim :], strict=True)}
    return {"position": np.moveaxis(points[: structure.dim, :count], 0, 2).copy()} | effects, rhat


def _start(space: Space, walkers: list[Walker], is_new: NDArray[np.bool_], rng: Generator) -> None:
    """Those with most ties to old nodes go first, and show the others where to go."""
    for walker in walkers:
        space.points[:, :, walker.node] = space.prior(walker.node).sample(rng)
    anchors = np.bincount(_old_to_new(space, is_new).ravel(), minlength=len(is_new))
    for walker in sorted(walkers, key=lambda walker: -anchors[walker.node]):
        walker.start()


def _settle(space: Space, walkers: list[Walker], twins: NDArray[np.int64], rng: Generator) -> Floats:
    """Move each newcomer until its twin chains agree, or the sweeps are spent."""
    rhat = np.full(len(walkers), np.inf)
    for walker in walkers * _SWEEPS[0]:
        walker.move()
    for done, sweeps in pairwise(_SWEEPS):
        unsettled = ~(rhat <= SETTLED_RHAT)
        if not (moving := list(compress(walkers, unsettled))):
            break
        trace, groups = [], _groups(space, moving) if done > _SWEEPS[0] else []
        for _ in range(done, sweeps):
            for group in groups:
                move_together(space, group, rng)
            trace.append([walker.move()[:, twins] for walker in moving])
        rhat[unsettled] = _twin_rhat(np.moveaxis(np.array(trace), 1, -1))
    return rhat


def _groups(space: Space, walkers: list[Walker]) -> list[list[int]]:
    pairs = space.network.pairs
    among = pairs[np.isin(pairs, [walker.node for walker in walkers]).all(axis=1)]
    return [sorted(group) for group in nx.connected_components(nx.Graph(among.tolist()))]


def _partners(space: Space, is_new: NDArray[np.bool_]) -> NDArray[np.int64]:
    """As many of the newcomers' old partners as can be afforded. Those with few ties have most to learn."""
    ends = np.unique(_old_to_new(space, is_new))
    ends, degrees = ends[~is_new[ends]], np.bincount(space.network.pairs.ravel(), minlength=len(is_new))
    most = min(max(_PARTNERS, int(is_new.sum())), _PARTNER_CELLS // space.points[0].size)
    return ends[degrees[ends].argsort(kind="stable")[:most]]


def _old_to_new(space: Space, is_new: NDArray[np.bool_]) -> NDArray[np.int64]:
    return space.network.pairs[is_new[space.network.pairs].sum(axis=1) == 1]


def _twin_rhat(trace: Singles) -> Floats:
    """Split R-hat within each draw, pooled over draws. Axes are sweep, coordinate, chain and node."""
    length = len(trace) // 2
    halves = trace.reshape(2, length, trace.shape[1], 2, _TWINS, -1).astype(float)
    within = halves.var(axis=1, ddof=1).mean(axis=(0, 2, 3))
    between = halves.mean(axis=1).var(axis=(0, 2), ddof=1).mean(axis=1)
    return np.sqrt(1 - 1 / length + between / within).max(axis=0)
