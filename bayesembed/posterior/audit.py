"""An SVI fit's check of itself: some of its draws are followed by a short exact run."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.driver import Run
from bayesembed.inference.engine import Arrays, Generator, Target, Vector
from bayesembed.inference.exact_run import FEWEST_LEAPS, follow
from bayesembed.inference.svi import SVI
from bayesembed.numerics.arrays import spaced
from bayesembed.posterior.accuracy import Accuracy, Reference, assess, skipped

if TYPE_CHECKING:
    from bayesembed.inference.exact_density import Reversible

Monitored = Callable[[Arrays], Arrays]

MOST_DRAWS = 1000  # that make the fit's intervals
_SHARE, _MOST_GRADIENTS = 0.18, 10_000  # of the fit's gradients
_CHAINS = 16
TOO_DEAR = "an exact run that could tell would add too much to the cost of this fit"
_THREADS_FROM = 500  # unknowns. Below that, a gradient takes no longer than handing it to a thread


def audit_program(run: Run, target: Target, monitored: Monitored, rng: Generator, threads: int) -> Accuracy:
    """Follow the draws on the target's program, with all its data."""
    from bayesembed.inference.exact_density import cost_of_whole, whole
    from bayesembed.inference.traced import TracedDensity

    if _leaps(run, 1) < FEWEST_LEAPS:
        return skipped(TOO_DEAR)
    density = getattr(run.sampler, "density", None)
    if not isinstance(density, TracedDensity):
        density = TracedDensity(target)
    if not density.subsampled:
        return audit(run, lambda: density, 1, monitored, rng, threads)
    try:
        return audit(run, lambda: whole(target), cost_of_whole(density), monitored, rng, threads)
    except (TypeError, ValueError, IndexError):
        return skipped("the program does not run with every row of its plates")


def audit(
    run: Run, exact: Callable[[], "Reversible"], cost: float, monitored: Monitored, rng: Generator, threads: int
) -> Accuracy:
    """`cost` is the number of the fit's steps that one gradient of the `exact` density is worth."""
    if (leaps := _leaps(run, cost)) < FEWEST_LEAPS:
        return skipped(TOO_DEAR)
    density, (restarts, draws) = exact(), run.shape
    picks = np.linspace(0, draws - 1, _chains(run) // restarts, dtype=int)
    chosen = (
        {site: x[restart, pick] for site, x in run.sites.items()} for restart in range(restarts) for pick in picks
    )
    starts = np.stack([density.position(draw) for draw in chosen])
    if not np.isfinite(starts).all():
        return skipped("some draws lie on the edge of their range")

    with ThreadPoolExecutor(threads) as pool:
        each = pool.map if threads > 1 and starts.shape[1] >= _THREADS_FROM else map

        def slopes(positions: Vector) -> tuple[Vector, Vector]:

            values, gradients = zip(*each(lambda position: density.estimate(position, idle), positions), strict=True)
            return np.array(values), np.array(gradients)

        idle = np.random.default_rng(0)  # an exact density owes nothing to it
        trace = follow(slopes, starts, leaps, rng)
    followed = density.sites(trace.reshape(-1, starts.shape[1]))
    return assess("a short exact run", _references(run, picks, followed, monitored))


def _references(run: Run, picks: NDArray[np.intp], followed: Arrays, monitored: Monitored) -> dict[str, Reference]:
    """All draws are monitored together, each with its own restart, in case a model aligns them to each other."""
    restarts, draws = run.shape
    kept = spaced(np.arange(draws), -(-MOST_DRAWS // restarts))
    together = {}
    for site, x in run.sites.items():
        own, shape = x[:, np.r_[kept, picks]], x.shape[2:]
        if followed[site].shape[1:] == shape:
            together[site] = np.hstack([own, followed[site].reshape(restarts, -1, *shape).astype(x.dtype)])
        else:  # it holds the rows of a minibatch, and a constant in its place is not judged
            together[site] = np.zeros((restarts, own.shape[1] + len(followed[site]) // restarts, *shape), x.dtype)
    references, chains = {}, restarts * len(picks)
    for name, values in monitored(together).items():
        if size := values[0, 0].size:
            fitted, starts, exact = np.split(values, [len(kept), len(kept) + len(picks)], axis=1)
            shaped = fitted.reshape(-1, size), exact.reshape(chains, -1, size), starts.reshape(chains, size)
            references[name] = Reference(*shaped)
    return references


def _chains(run: Run) -> int:
    return -(-_CHAINS // run.shape[0]) * run.shape[0]


def _leaps(run: Run, cost: float) -> int:
    assert isinstance(run.engine, SVI)
    gradients = min(_SHARE * run.shape[0] * run.engine.gradients(run.steps), _MOST_GRADIENTS)
    return int(gradients / cost / _chains(run))
