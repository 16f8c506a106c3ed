"""A fit of E2C, and its own verbs."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp, ndtri

from bayesembed.control.controller import Controller
from bayesembed.control.planners import Planner
from bayesembed.control.task import Task
from bayesembed.data.errors import DataError, require_between, require_count
from bayesembed.data.ids import as_index
from bayesembed.data.images import as_unit
from bayesembed.data.transitions import Transitions
from bayesembed.inference.engine import Generator
from bayesembed.models.dynamics.e2c import calibration, checks, plans, queries
from bayesembed.models.dynamics.e2c.dynamics import CALIBRATED_STEPS
from bayesembed.models.dynamics.e2c.episodes import Episodes
from bayesembed.models.dynamics.e2c.plans import EFFORT, Plan
from bayesembed.models.dynamics.e2c.problem import E2CProblem
from bayesembed.models.dynamics.e2c.programs import pixel_log_density
from bayesembed.models.dynamics.e2c.reading import Reading
from bayesembed.models.dynamics.e2c.tracking import Tracker
from bayesembed.numerics.arrays import Floats, Singles, blocks, spaced
from bayesembed.posterior.checks import Check, chosen_statistics, run_check
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import Statistic, flatten
from bayesembed.posterior.ranking import tail_mass

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from bayesembed.plots.point_map import PointMap
    from bayesembed.plots.report import Section

_SCORING_DRAWS = 32
_FEWEST_PATHS = 200
_SHADES = 6  # of the map


class E2CFit(Fit):
    """Images are given as the fitted ones were. They may be noisy, and NaN marks a pixel that was not seen."""

    _problem: E2CProblem

    def encode(self, observations: Any) -> Floats:
        """The code of one image, or a row for each of several."""
        images, single = self.data.read(observations)
        codes = self._read(images).mean
        return codes[0] if single else codes

    def decode(self, codes: Any) -> Singles:
        """The imagined image of each code, on the scale 0-1."""
        return self.data.as_given(self._imagine(codes))

    def embedding(self) -> pd.DataFrame:
        """The code of each row's `observation`, with the error of reading an image."""
        means, sds = self._problem.codes[self._problem.episodes.every.first].T, self._problem.learned.noise.reading
        pairs = [{f"mean_{axis}": means[axis], f"sd_{axis}": sd} for axis, sd in enumerate(sds)]
        return pd.DataFrame({name: values for pair in pairs for name, values in pair.items()}, dtype=float)

    def rollout(self, observation: Any, actions: Any, prob: float = 0.9, *, seed: int = 0) -> "xr.Dataset":
        """Forecast the codes of the images that `actions` lead to: `mean`, `sd`, `lower`, `upper`, and the `draws`."""
        tail, rng = tail_mass(prob), _generator(seed)
        paths = self._paths(self._starts(observation, rng), queries.as_actions(self.data, actions), rng)
        draws = self._problem.learned.blurred(paths, rng).astype(float)
        lower, upper = calibration.band(draws, tail, axis=0)
        summary = _labelled(1, prob, mean=draws.mean(axis=0), sd=draws.std(axis=0), lower=lower, upper=upper)
        return summary.assign(draws=(("draw", "step", "component"), draws))

    def track(self, observations: Any, actions: Any, prob: float = 0.9, *, smoothed: bool = True) -> "xr.Dataset":
        """The `mean`, `sd`, `lower`, `upper` and `cov` of the state behind each image. None marks a missing image.

        If not `smoothed`, each state is given the images up to its own.
        """
        reach, (images, actions) = -ndtri(tail_mass(prob)), queries.as_run(self.data, observations, actions)
        if np.isnan(images).all():
            raise DataError("Every image is missing, so there is nothing to track.")
        mean, cov = self._tracker(self._problem.reader(images), np.vstack([actions, actions[-1:]]), smoothed)
        sd = np.sqrt(cov.diagonal(axis1=1, axis2=2))
        summary = _labelled(0, prob, mean=mean, sd=sd, lower=mean - reach * sd, upper=mean + reach * sd)
        return summary.assign(cov=(("step", "component", "other_component"), cov))

    def task(self, goal: Any, *, avoid: Sequence[Any] = (), effort: float = EFFORT) -> Task:
        """The task of reaching the image `goal`, on codes.

        Args:
            goal: an image.
            avoid: for each region to keep out of, a stack of images that outline it.
            effort: the cost of an action at full strength, where a step at a typical distance from the goal costs 1.
        """
        require_between("effort", effort)
        if not isinstance(avoid, Iterable):
            raise DataError(f"`avoid` must be a list with a stack of images for each region, not {avoid!r}.")
        outlines = [np.atleast_2d(self.encode(outline)) for outline in avoid]
        if any(not np.ptp(outline, axis=0).any() for outline in outlines):
            raise DataError("Each entry of `avoid` must be a stack of different images that outline one region.")
        problem = self._problem
        return plans.make_task(problem.learned.dynamics, problem.codes, self._one(goal).mean[0], outlines, effort)

    def plan(
        self,
        observation: Any,
        goal: Any,
        horizon: int,
        *,
        avoid: Sequence[Any] = (),
        effort: float = EFFORT,
        planner: str | Planner = "ilqr",
        seed: int = 0,
    ) -> Plan:
        """`horizon` actions from one image towards another, with the distribution of their cost."""
        task, rng = self.task(goal, avoid=avoid, effort=effort), _generator(seed)
        best = Controller(task, horizon, planner, seed).plan(self._one(observation).mean[0])
        paths = self._paths(self._starts(observation, rng), best.actions.astype(np.float32), rng)
        return Plan(best.actions, best.states, plans.path_costs(task, paths, best.actions))

    def rank_plans(
        self,
        observation: Any,
        goal: Any,
        candidates: Mapping[Hashable, Any] | Sequence[Any],
        k: int = 10,
        by: str = "mean",
        prob: float = 0.9,
        *,
        avoid: Sequence[Any] = (),
        effort: float = EFFORT,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The cheapest `k` plans or sequences of actions, with their costs, ranks, and chances `p_best` of winning."""
        named = queries.as_candidates(self.data, candidates)
        task, rng = self.task(goal, avoid=avoid, effort=effort), _generator(seed)
        starts = self._starts(observation, rng)
        costs = np.column_stack([plans.path_costs(task, self._paths(starts, x, rng), x) for x in named.values()])
        return plans.rank_costs(costs, as_index(list(named)).rename("plan"), k, by, prob, seed)

    def log_predictive(self, data: Transitions) -> pd.Series:
        """For each transition, the log density of the next image's pixels, given the image and the action."""
        data = queries.as_transitions(data, like=self.data)
        learned, rng, density = self._problem.learned, _generator(0), []
        layers, starts = spaced(self._layers, _SCORING_DRAWS), learned.camera.of_bytes(data.observation)
        codes = learned.predicted_codes(layers, starts, data.action[:, None], rng)[:, :, 0]
        for part in blocks(len(data), 256 // _SCORING_DRAWS):
            logits = learned.log_odds(np.concatenate(codes[part])).reshape(-1, len(layers), *data.layout.shape)
            each = pixel_log_density(logits, as_unit(data.next_observation[part, None]))
            density.append(logsumexp(each, axis=1, b=1 / len(layers)))
        return pd.Series(np.concatenate(density), name="log_predictive", dtype=float)

    def check(
        self,
        statistics: Mapping[str, Statistic] | Iterable[str] | None = None,
        *,
        n: int = 200,
        prob: float = 0.9,
        seed: int = 0,
        data: Transitions | None = None,
        steps: int = CALIBRATED_STEPS,
    ) -> Check:
        """The errors of forecasts up to `steps` ahead, on the held-out runs or on new `data`, against `n` simulations.

        Functions of your own are given Transitions, whose next images are real or imagined.
        """
        if isinstance(statistics, Mapping) or callable(statistics):
            if data is not None:
                raise DataError("Functions of your own are checked on the fitted data only. Leave out `data`.")
            return super().check(statistics, n=n, prob=prob, seed=seed)
        require_count("n", n)
        require_count("steps", steps)
        tail_mass(prob)
        chosen, problem, rng = chosen_statistics(checks.STATISTICS, statistics), self._problem, _generator(seed)
        codes, runs = problem.codes, problem.episodes.held_out
        if data is not None:
            episodes = Episodes.of(queries.as_transitions(data, like=self.data))
            codes, runs = problem.learned.camera.of_bytes(episodes.images), episodes.every
        layers = self._layers[np.resize(rng.permutation(self._n_draws), n)]
        return run_check(chosen, *checks.forecast_errors(problem.learned, layers, codes, runs, steps, rng), prob)

    def plot(self, colours: pd.DataFrame | None = None) -> "Figure":
        """The latent map, coloured by a table with a row for each transition: by default, the data's true states."""
        from bayesembed.plots.latent_map import plot_latent_map

        if colours is not None and not np.ndim(colours):
            raise DataError(f"`colours` must be a table with a row for each transition, not {colours!r}.")
        codes = self._problem.codes[self._problem.episodes.every.first]
        return plot_latent_map(codes, self.data.state if colours is None else pd.DataFrame(colours))

    def plot_frames(self, observations: Any, actions: Any) -> "Figure":
        """Real images, over those imagined from the first one and the actions."""
        from bayesembed.plots.frames import plot_frames

        images, actions = queries.as_run(self.data, observations, actions)
        path = self._problem.learned.likeliest_path(self._read(images[:1]).mean[0], actions)
        return plot_frames({"real": images, "imagined": self._imagine(path)})

    def plot_bands(self, path: "xr.Dataset", observations: Any = None) -> "Figure":
        """Draw a result of `rollout` or `track`, with the codes of the real `observations` from step 0 on."""
        from bayesembed.plots.states import plot_states

        if "prob" not in getattr(path, "attrs", ()):
            raise DataError(f"`path` must be a result of `rollout` or `track`, not {type(path).__name__}.")
        mean, real = path["mean"].to_pandas().add_prefix("code "), pd.DataFrame()
        if observations is not None:
            codes = self._problem.reader(queries.as_sequence(self.data, observations)).mean
            if len(codes) != mean.index[-1] + 1:
                raise DataError(f"Give an image for each step from 0 to {mean.index[-1]}, not {len(codes):,} images.")
            real = pd.DataFrame(codes[mean.index], mean.index, mean.columns)
        band, kind = (path["lower"].to_numpy(), path["upper"].to_numpy()), "tracked" if "cov" in path else "forecast"
        return plot_states(mean, band, real, list(real), prob=path.attrs["prob"], kind=kind)

    @cached_property
    def _layers(self) -> Singles:
        """Few draws are repeated, each time with fresh noise, or bands would be too narrow."""
        layers = flatten(self._run.sites)["last_layer"]
        return np.resize(layers, (max(len(layers), _FEWEST_PATHS), *layers.shape[1:]))

    @cached_property
    def _tracker(self) -> Tracker:
        return Tracker(self._problem)

    def _read(self, images: Singles) -> Reading:
        if len(absent := np.flatnonzero(np.isnan(images).all(axis=(1, 2, 3)))):
            raise DataError(f"Image {absent[0]}, counting from 0, is all NaN. Only `track` bridges missing images.")
        return self._problem.reader(images)

    def _one(self, observation: Any) -> Reading:
        images = self.data.read(observation)[0]
        if len(images) != 1:
            raise DataError(f"Give one image of shape {self.data.layout.given}, not {len(images):,} of them.")
        return self._read(images)

    def _imagine(self, codes: Any) -> Singles:
        codes = queries.as_codes(codes, self.model.dim)
        images = expit(self._problem.learned.log_odds(codes.reshape(-1, self.model.dim)))
        return images.reshape(*codes.shape[:-1], *images.shape[1:])

    def _starts(self, observation: Any, rng: Generator) -> Singles:
        reading = self._one(observation)
        return rng.multivariate_normal(reading.mean[0], reading.cov[0], len(self._layers)).astype(np.float32)

    def _paths(self, starts: Singles, actions: Singles, rng: Generator) -> Singles:
        return self._problem.learned.paths(self._layers, starts[None], actions[None], rng)[0]

    def _point_map(self) -> "PointMap":
        """Coloured by the first of the true states, if the data have any."""
        from bayesembed.plots.point_map import PointMap

        points, color = self.embedding().rename(index="row {}".format), None
        states = pd.DataFrame(self.data.state).rename(columns=lambda x: x if isinstance(x, str) else f"state {x}")
        if not states.empty and (first := states.iloc[:, 0].astype(float)).nunique() > 1 and np.isfinite(first).all():
            color = pd.cut(first, _SHADES, precision=2).rename(f"range of {first.name}")
        return PointMap(points, attributes=states, color=color, notes=["Each point is the code of an image."])

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        episodes = self._problem.episodes
        runs = episodes.held_out
        images, actions, _ = runs.windows(runs.ahead.argmax()[None], min(runs.ahead.max(), CALIBRATED_STEPS - 1))
        about = (
            "The checks below set the errors of forecasts on such runs against those that the fit expects of itself."
        )
        figure = self.plot_frames(episodes.images[images[0]] / 255, actions[0])
        return [Section("A held-out run", [about], figure=figure)]


def _generator(seed: int) -> Generator:
    require_count("seed", seed, least=0)
    return np.random.default_rng(seed)


def _labelled(first_step: int, prob: float, **tables: Floats) -> "xr.Dataset":
    import xarray as xr

    steps, dim = tables["mean"].shape
    coords = {"step": first_step + np.arange(steps), "component": np.arange(dim)}
    return xr.Dataset({name: (tuple(coords), table) for name, table in tables.items()}, coords, {"prob": prob})
