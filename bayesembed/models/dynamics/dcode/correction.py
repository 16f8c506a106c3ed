"""On a small table, the smoother's draws only start short chains on the exact posterior.

The smoother treats entities and features as independent. Where each has few counts that shrinks the map, and habit
and overdispersion take up what it should have explained.
"""

from collections.abc import Callable, Iterator

import numpy as np

from bayesembed.inference.driver import Run
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.inference.exact_run import follow
from bayesembed.models.dynamics.dcode.density import Density
from bayesembed.models.dynamics.dcode.filter import Iteration
from bayesembed.models.dynamics.dcode.paths import PathSampler
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.accuracy import Accuracy, Reference, assess
from bayesembed.posterior.problem import flatten

CORRECTED_UP_TO = 2500  # steps times entities times features
_WALKERS, _ROUNDS, _LEAPS = 25, 10, 370  # the rounds that are kept, and the gradients of each walker
_SHARING = 5  # walkers that start from the same scalars


class CorrectedSampler(PathSampler):
    def __init__(self, iteration: Iteration, iterations: int, dense: bool, earlier: Iterator[Arrays] | None) -> None:
        super().__init__(iteration, iterations, dense, _WALKERS * _ROUNDS, earlier)
        self.plain = PathSampler(iteration, iterations, dense, _SHARING)
        self.density = Density(iteration.design, iteration.observed, iteration.scales)

    def accuracy(self, run: Run, monitored: Callable[[Arrays], Arrays], rng: Generator) -> Accuracy:
        """Whether chains like those of the fit move on to something else, if they are given longer."""
        starts = self._walk(self._starts(run.states[0], rng), _LEAPS, rng)[:, -1:]
        moved = self._walk(starts[:, 0], _LEAPS // 2, rng)

        def seen(points: Floats) -> Arrays:
            sites = self.density.sites(np.vstack(list(points)))
            return monitored({site: x.reshape(*points.shape[:2], *x.shape[1:]) for site, x in sites.items()})

        fitted, later, first = flatten(monitored(run.sites)), seen(moved), flatten(seen(starts))
        references = {name: Reference(fitted[name], later[name], first[name]) for name in fitted}
        return assess("a longer exact run", references)

    def _new_batch(self, state: Arrays, rng: Generator) -> Arrays:
        latest_first = self._walk(self._starts(state, rng), _LEAPS, rng)[:, : -_ROUNDS - 1 : -1]
        sites = self.density.sites(np.vstack(list(latest_first.swapaxes(0, 1))))
        return {site: x.astype(np.float32) if x.ndim > 1 else x for site, x in sites.items() if site != "fad"}

    def _starts(self, state: Arrays, rng: Generator) -> Floats:
        points = []
        for paths, logs in (self.plain.paths(state, rng) for _ in range(_WALKERS // _SHARING)):
            level, whole = paths["feature"]
            fad = np.moveaxis((whole - level)[:, :, -1], -1, 0)
            points.append(self.density.points(self._name(paths, logs) | {"fad": fad}))
        return np.vstack(points)

    def _walk(self, starts: Floats, leaps: int, rng: Generator) -> Floats:
        """By walker and round. Each coordinate is scaled midway between its marginal and its conditional spread."""
        scale = np.sqrt(starts.std(axis=0) / self.density.slopes(starts)[1].std(axis=0))

        def slopes(scaled: Floats) -> tuple[Floats, Floats]:
            values, gradients = self.density.slopes(scaled * scale)
            return values, gradients * scale

        return follow(slopes, starts / scale, leaps, rng, is_scaled=True) * scale
