"""How the smoother checks itself: a short exact run of some entities' places, given the features and the scalars."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma, gammaln, softmax

from bayesembed.inference.driver import Run
from bayesembed.inference.engine import Generator
from bayesembed.inference.exact_run import follow
from bayesembed.models.dynamics.dcode.paths import PathSampler
from bayesembed.models.dynamics.dcode.program import Design, Observed, habits
from bayesembed.models.dynamics.dcode.scales import Logs
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.accuracy import Accuracy, Reference, assess, skipped
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from bayesembed.models.dynamics.dcode.problem import DCODEProblem

_DRAWS, _LEAPS, _WINDOW = 12, 28, 12
_OF_COUNTS = ("overdispersion", "habit")
_SHARE, _FEWEST_ENTITIES, _MOST_ENTITIES = 0.1, 8, 24  # of all rows of counts


class Window:
    """The counts of some entities, which are in order, from the step `first` on."""

    def __init__(self, design: Design, observed: Observed, entities: NDArray[np.intp], first: int) -> None:
        own = np.isin(observed.cells[:, 1], entities) & (observed.cells[:, 0] >= first)
        step, entity, feature = observed.cells[own].T
        self.design, self.entities, self.first = design, entities, first
        self.cells = step - first, entities.searchsorted(entity), feature
        self.counts, self.earlier = observed.counts[own], observed.earlier[:, own]
        self.totals = observed.totals[step, entity]

    def log_likelihood(self, places: Floats, features: Floats, logs: Logs) -> tuple[Floats, Floats]:
        """By entity and up to a constant, with its gradient. A feature's row ends with its popularity."""
        where = features[..., :-1]
        shares = softmax(2 * places @ where.mT + features[:, None, :, -1], axis=2)
        kept, recalled = habits(np.exp(logs.get("habit", -np.inf) - self.design.typical_activity), *self.earlier)
        masses = self.totals / np.exp(logs["overdispersion"])
        mapped = masses * kept * shares[self.cells]
        shapes, pulls = mapped + masses * recalled + 1e-300, np.zeros_like(shares)
        pulls[self.cells] = mapped * (digamma(shapes + self.counts) - digamma(shapes))
        values = np.bincount(self.cells[1], gammaln(shapes + self.counts) - gammaln(shapes), len(self.entities))
        return values.astype(float), 2 * (pulls - pulls.sum(axis=2, keepdims=True) * shares) @ where


class _Conditional:
    """The places in a window given the rest of one draw, in coordinates in which the smoother finds them standard."""

    def __init__(self, window: Window, level: Floats, places: Floats, features: Floats, logs: Logs, curve: Floats):
        first, own, dim = window.first, window.entities, window.design.dim
        self.window, self.logs, self.start, self.features = window, logs, places[first:, own], features[first:]
        scale, drift, wobble = (np.exp(2 * logs[site]) / dim for site in ("position_scale", "drift", "wobble"))
        steps, eye = np.arange(len(self.start)), np.eye(len(self.start))
        self.origin = level[first - 1, own] if first else 0
        self.precision = np.linalg.inv(
            (drift if first else scale) + drift * np.minimum.outer(steps, steps) + wobble * eye
        )
        firmness = np.trace(curve[first:, own], axis1=2, axis2=3).T / dim
        self.roots = np.linalg.inv(np.linalg.cholesky(self.precision + firmness[..., None] * eye)).mT

    def places(self, moves: Floats) -> Floats:
        return self.start + (self.roots @ moves.reshape(*self.roots.shape[:2], -1)).swapaxes(0, 1)

    def slopes(self, moves: Floats) -> tuple[Floats, Floats]:
        places = self.places(moves)
        values, gradient = self.window.log_likelihood(places, self.features, self.logs)
        pulls = np.tensordot(self.precision, places - self.origin, 1)
        gradient = self.roots.mT @ (gradient - pulls).swapaxes(0, 1)
        return values - (pulls * (places - self.origin)).sum(axis=(0, 2)) / 2, gradient.reshape(len(values), -1)


def accuracy(problem: "DCODEProblem", run: Run, rng: Generator) -> Accuracy:
    first = max(problem.data.n_steps - _WINDOW, 0)
    totals = problem.observed.totals
    if len(active := np.flatnonzero(totals[first:].any(axis=0))) < 2:
        return skipped("the last steps have too few entities to compare")
    count = np.clip(_SHARE * totals.size // len(totals[first:]), _FEWEST_ENTITIES, _MOST_ENTITIES)
    window = Window(problem.design, problem.observed, np.sort(rng.permutation(active)[: int(count)]), first)
    draws = _fresh_draws(run, window, rng)

    def slopes(moves: Floats) -> tuple[Floats, Floats]:
        parts = [draw.slopes(own) for draw, own in zip(draws, np.split(moves, len(draws)), strict=True)]
        return np.concatenate([values for values, _ in parts]), np.concatenate([slope for _, slope in parts])

    size = draws[0].start[:, 0].size
    trace = follow(slopes, np.zeros((len(draws) * len(window.entities), size)), _LEAPS, rng, is_scaled=True)
    by_draw = zip(draws, np.split(trace, len(draws)), strict=True)
    moved = np.array([[draw.places(moves) for moves in own.swapaxes(0, 1)] for draw, own in by_draw])

    fitted = flatten(run.sites)
    frames, axes = fitted["feature_position"][:, -1], fitted["feature_position"][0, -1]

    def seen(places: Floats, frames: Floats) -> Floats:
        """From one entity to the next, along axes that the features fix, so that no symmetry of the map shows."""
        along = np.einsum("d...a,dab->d...b", np.diff(places, axis=-2), frames.mT @ (axes - axes.mean(axis=0)))
        return along.reshape(*places.shape[:-3], -1)

    own_frames = np.array([draw.features[-1, :, :-1] for draw in draws])
    level, excursion = (fitted[site][:, first:, window.entities] for site in ("position", "excursion"))
    reference = Reference(
        seen(level + excursion, frames),
        seen(moved, own_frames),
        seen(np.array([draw.start for draw in draws]), own_frames),
    )
    method = f"a short exact run of {len(window.entities)} entities, given the rest"
    return assess(method, {"the entities' places": reference})


def _fresh_draws(run: Run, window: Window, rng: Generator) -> list[_Conditional]:
    """The fit's own lack the features' wobbles."""
    assert isinstance(run.sampler, PathSampler)
    draws: list[_Conditional] = []
    for number in range(min(max(len(run.states), 4), _DRAWS)):
        state = run.states[number % len(run.states)]
        paths, logs = run.sampler.paths(state, rng)
        # The paths are drawn as if these two were at their estimates, and would not suit other values.
        logs = {**logs} | {site: x for site, x in run.sampler.iteration.logs(state).items() if site in _OF_COUNTS}
        arrays = [*paths["entity"], paths["feature"][1]]
        for place in range(max(_DRAWS // max(len(run.states), 4), 1)):
            level, places, features = (x[..., place] for x in arrays)
            draws.append(_Conditional(window, level, places, features, logs, state["entity precision"]))
    return draws
