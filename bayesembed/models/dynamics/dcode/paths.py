"""The smoother as the engines see it: draws of whole paths, or their means."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from bayesembed.inference.engine import Arrays, Batch, Generator
from bayesembed.models.dynamics.dcode.filter import PARTS, Iteration
from bayesembed.models.dynamics.dcode.scales import Logs
from bayesembed.models.dynamics.dcode.start import continued_state, fresh_state
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.walks import Factors, Smoother, Spread, Walk

Paths = Mapping[str, tuple[Floats, Floats]]  # by part: the level and x, with draws along the last axis

USUAL_ITERATIONS = 300


class PathSampler:
    """Draws come in batches that share one draw of the scales. Each has its own seed, so any split gives the same."""

    def __init__(
        self, iteration: Iteration, iterations: int, dense: bool, batch: int, earlier: Iterator[Arrays] | None = None
    ) -> None:
        self.iteration, self.warmup, self.dense, self.batch, self.earlier = iteration, iterations, dense, batch, earlier
        self._batches: dict[bytes, tuple[int, Arrays]] = {}  # each chain's latest
        self._joint: dict[bytes, Factors] = {}

    def start(self, rng: Generator) -> Arrays:
        return (
            continued_state(self.iteration, next(self.earlier), rng)
            if self.earlier
            else fresh_state(self.iteration, rng)
        )

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        for number in steps:
            if not state["settled"]:
                self.iteration.advance(state, number)

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        picks, chain = [], _name_of(state)
        for step in steps:
            number, place = divmod(step - self.warmup, self.batch)
            if self._batches.get(chain, [None])[0] != number:
                self._batches[chain] = number, self._new_batch(state, np.random.default_rng([*state["seed"], number]))
            picks.append({site: x[place] for site, x in self._batches[chain][1].items()})
        return Batch({site: np.stack([pick[site] for pick in picks]) for site in picks[0]}, {})

    def best(self, rng: Generator) -> tuple[float, Arrays, bool]:
        """The posterior means, with the log likelihood of the counts there."""
        iteration, state = self.iteration, self.start(rng)
        self.warm(state, range(self.warmup), rng)
        logs = iteration.logs(state)
        objective = iteration.dispersions(state, iteration.shares(state))["overdispersion"].expected(
            logs["overdispersion"]
        )
        smoothers = {part: iteration.smoother(state, part, logs) for part in PARTS}
        means = {part: (x.level[..., None], x.mean[..., None]) for part, x in smoothers.items()}
        return objective, self._name(means, logs) | {"is_estimate": np.ones(1)}, bool(state["settled"])

    def _new_batch(self, state: Arrays, rng: Generator) -> Arrays:
        return self._name(*self.paths(state, rng))

    def paths(self, state: Arrays, rng: Generator) -> tuple[Paths, Logs]:
        """A batch of draws, and the scalars that they share."""
        if "scalar root" not in state:
            state["scalar root"] = np.linalg.cholesky(self._scalar_covariance(state))
        drawn = state["scalars"] + state["scalar root"] @ rng.standard_normal(len(state["scalars"]))
        logs = dict(zip(self.iteration.design.priors, drawn, strict=True))
        smoothers = {part: self.iteration.smoother(state, part, logs) for part in PARTS}
        joint, paths = self._joint_noise(state, logs, rng) if self.dense else {}, {}
        for part, smoother in smoothers.items():
            level, x = joint.get(part) or smoother.noise(self.batch, rng)
            paths[part] = smoother.level[..., None] + level, smoother.mean[..., None] + x
        return paths, logs

    def _joint_noise(self, state: Arrays, logs: Logs, rng: Generator) -> Paths:
        """With all entities and features as one walker, which has a dense covariance."""
        iteration, (n_steps, *sizes) = self.iteration, self.iteration.design.shape
        if (chain := _name_of(state)) not in self._joint:
            precision = np.stack(
                [iteration.span(state, slice(step, step + 1)).joint_precision() for step in range(n_steps)]
            )[:, None]
            self._joint[chain] = Factors(precision, np.zeros(precision.shape[:-1]))
        counts = dict(zip(("entity", "feature"), sizes, strict=True))
        walk = Walk(*np.hstack([np.tile(iteration.scales.walk(part, logs), n) for part, n in counts.items()]))
        noise = np.stack(Smoother(self._joint[chain], walk).noise(self.batch, rng))[:, :, 0]
        parts = zip(counts.items(), np.split(noise, [sizes[0] * iteration.design.dim], axis=2), strict=True)
        return {part: tuple(x.reshape(2, n_steps, n, -1, self.batch)) for (part, n), x in parts}

    def _scalar_covariance(self, state: Arrays) -> Floats:
        """Laplace's approximation, for the logarithms."""
        iteration, logs = self.iteration, self.iteration.logs(state)
        places, covariance = {site: at for at, site in enumerate(logs)}, np.zeros((len(logs), len(logs)))
        for site, likelihood in iteration.dispersions(state, iteration.shares(state)).items():
            covariance[places[site], places[site]] = (
                iteration.square_error(state, site)
                if site in ("habit", "overdispersion")
                else iteration.scales.variance(site, logs[site], likelihood)
            )

        def spreads(part: str, at: Logs) -> list[Spread]:
            return iteration.smoother(state, part, at).moments()[1]

        for part in PARTS:
            own = [places[site] for site in iteration.scales.sites_of(part)]
            covariance[np.ix_(own, own)] = iteration.scales.covariance(part, logs, partial(spreads, part))
        return covariance

    def _name(self, paths: Paths, logs: Logs) -> Arrays:
        (position, placed), (feature, _), (activity, _) = (paths[part] for part in PARTS)
        arrays = {
            "position": position,
            "excursion": placed - position,
            "feature_position": feature[slice(None) if "feature_drift" in logs else slice(-1, None), :, :-1],
            "popularity": feature[:, :, -1],
            "activity": activity[:, :, 0] + self.iteration.design.typical_activity,
        }
        scalars = {site: np.full(position.shape[-1], np.exp(log)) for site, log in logs.items()}
        return scalars | {site: np.moveaxis(x, -1, 0).astype(np.float32, order="C") for site, x in arrays.items()}


def _name_of(state: Arrays) -> bytes:
    """Tells chains apart after their warm-up, also on a worker, which gets a new copy of the state in each round."""
    return state["seed"].tobytes() + state["scalars"].tobytes()
