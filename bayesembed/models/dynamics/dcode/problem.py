"""D-CODE bound to one table of counts: how the engines see it, and how its draws are aligned and judged."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesembed.data.cooccurrence import Cooccurrence
from bayesembed.data.errors import DataError
from bayesembed.data.ids import unique_labels
from bayesembed.inference.driver import Run
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.kalman import Kalman
from bayesembed.models.dynamics.dcode.accuracy import accuracy
from bayesembed.models.dynamics.dcode.correction import CORRECTED_UP_TO, CorrectedSampler
from bayesembed.models.dynamics.dcode.filter import Iteration
from bayesembed.models.dynamics.dcode.paths import USUAL_ITERATIONS, PathSampler
from bayesembed.models.dynamics.dcode.predictions import Predictions
from bayesembed.models.dynamics.dcode.program import FEATURE_SCALE, program
from bayesembed.numerics.alignment import find_turns
from bayesembed.posterior.accuracy import Accuracy
from bayesembed.posterior.problem import flatten
from bayesembed.posterior.ranking import Scorer
from bayesembed.posterior.units import Units, fingerprints

MOST_PAIRS = {"kalman": 5_000_000_000, "nuts": 5_000_000, "svi": 20_000_000}  # steps times entities times features
MOST_BELIEFS = 30_000_000  # numbers in the covariances of one chain
CHEAP_DENSE_WORK = 1e8  # steps times the cube of the whole state's size
_CHEAP_BELIEFS, _FEW_STEPS = 200_000, 50
_FEW_CELLS = 200_000  # up to which the counts leave room for twice the draws
_MONITORED = 200
_MOST_UNITS = 20_000  # that cross-validation scores
_PLACES = ("position", "excursion", "feature_position")


class DCODEProblem(Predictions):
    def __init__(self, model: Any, data: Cooccurrence, earlier: list[Arrays] | None = None) -> None:
        """`earlier` holds the chains' states from a fit to the first steps."""
        super().__init__(model, data)
        self.earlier = earlier

    def describe(self) -> list[str]:
        movers = "entities and features" if "feature_drift" in self.design.priors else "entities"
        motion = f", on which {movers} drift" if self.data.n_steps > 1 else ""
        return [self.data.describe(), *self.data.notes, f"A {self.model.dim}-dimensional map{motion}."]

    def to_dataset(self) -> Any:
        return self.data.to_dataset()

    def default_engine(self) -> Engine:
        return Kalman()

    def admit(self, engine: Engine) -> None:
        if not len(self.data.counts):
            raise DataError("Every count is zero, so there is nothing to fit.")
        pairs, most = int(np.prod(self.design.shape)), MOST_PAIRS.get(engine.name, MOST_PAIRS["kalman"])
        fewer = "a longer `period`, or fewer entities or features"
        if pairs > most:
            raise DataError(
                f"For the {engine.name} engine, steps times entities times features can be at most {most:,}, not "
                f"{pairs:,}. Use {fewer if pairs > MOST_PAIRS['kalman'] else 'the kalman engine'}."
            )
        if self._belief_size > MOST_BELIEFS:
            raise DataError(
                f"The covariances would hold {self._belief_size:,} numbers, and at most {MOST_BELIEFS:,} are allowed. "
                f"Use a lower `dim`, {fewer}."
            )
        if getattr(engine, "covariance", None) == "dense" and self.data.n_steps * self._state_size**2 > MOST_BELIEFS:
            raise DataError(
                f"A state of {self._state_size:,} numbers is too large for covariance='dense'. Use 'block'."
            )

    def target(self) -> Target:
        return Target(
            partial(program, self.design),
            {"observed": self.observed},
            filter=self._sampler,
            search=lambda: self._sampler(Kalman()),
            start=self._start,
            memory=2**29 if len(self.data.counts) <= _FEW_CELLS else 2**28,
        )

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        """Counts are resampled. A replicate is a draw, since the prior would pull all their means the same way."""
        other = DCODEProblem(self.model, self.data.with_counts(self.data.cells, rng.poisson(self.data.counts)))
        sampler = (other if len(other.data.counts) else self)._sampler(Kalman(covariance="block"))
        return Target(None, {}, search=lambda: _OneDraw(sampler))

    def units(self) -> Units:
        """As in `log_likelihood`: how an entity's counts at a step fall on the features, given their total."""
        data = self.data
        places, row_of_cell = np.unique(data.cells[:, :2], axis=0, return_inverse=True)
        counts = sparse.coo_array((data.counts, (row_of_cell, data.cells[:, 2])), (len(places), data.n_features))
        return Units(
            "profile",
            pd.MultiIndex([data.times, data.entities], places.T, names=["time", "entity"]),
            fingerprints(counts, data.features),
            places,
            "probability",
            owners=np.add(places, (0, data.n_steps)),
            leak="each profile has unknowns of its own, and feeds later habits",
            source=data,
        ).at_most(_MOST_UNITS)

    def unit_log_likelihood(self, draws: Arrays, units: Units) -> Scorer:
        whole, is_scored = units.source, self._among(units.source, units)
        _, score = self.log_likelihood(draws, whole.with_counts(whole.cells[is_scored], whole.counts[is_scored]))
        ranks = np.lexsort(units.places.T[::-1]).argsort()
        return lambda rows: score(ranks[rows])

    def without(self, units: Units) -> "DCODEProblem":
        is_kept = ~self._among(self.data, units)
        other = DCODEProblem(self.model, self.data.with_counts(self.data.cells[is_kept], self.data.counts[is_kept]))
        other.observed.watched[*units.places.T] = False  # their totals are unknown, not zero
        return other

    def _among(self, data: Cooccurrence, units: Units) -> NDArray[np.bool_]:
        """Marks the cells that belong to the units."""
        marks = np.zeros(self.design.shape[:2], bool)
        marks[*units.places.T] = True
        return marks[*data.cells[:, :2].T]

    def accuracy(self, run: Run, rng: Generator, threads: int) -> Accuracy:
        if isinstance(run.sampler, CorrectedSampler):
            return run.sampler.accuracy(run, self.monitored, rng)
        is_smoother = isinstance(run.sampler, PathSampler)
        return accuracy(self, run, rng) if is_smoother else super().accuracy(run, rng, threads)

    def align(self, sites: Arrays) -> Arrays:
        draws = flatten(sites)
        named = {site: x for site, x in sites.items() if not site.endswith(("_standard", "is_estimate"))}
        turns = self.turns(draws)[:, None]
        return named | {site: (draws[site] @ turns).reshape(sites[site].shape) for site in _PLACES}

    def turns(self, draws: Arrays) -> NDArray[np.floating]:
        """For each draw, the rotation or reflection that matches its map to the others."""
        return find_turns(
            np.concatenate([draws[site].mean(axis=1) for site in ("position", "feature_position")], axis=1)
        )

    def identified(self, sites: Arrays) -> Arrays:
        timeless = [site for site in self.design.priors if site.endswith(("scale", "overdispersion"))]
        return {site: sites[site] for site in (self.design.priors if self.data.is_timed else timeless)}

    def monitored(self, sites: Arrays) -> Arrays:
        """How much more one entity than another favours one feature over another, which needs no sum over features."""
        rng, draws, (_, n_entities, n_features) = np.random.default_rng(0), flatten(sites), self.design.shape
        step, entity, feature = self.data.cells[rng.integers(len(self.data.cells), size=_MONITORED)].T
        places, features = draws["position"], draws["feature_position"]
        other, rival = rng.integers(n_entities, size=_MONITORED), rng.integers(n_features, size=_MONITORED)
        when = step.clip(max=features.shape[1] - 1)
        odds = np.vecdot(
            places[:, step, entity] - places[:, step, other], features[:, when, feature] - features[:, when, rival]
        )
        return {"the entities' preferences": odds.reshape(*sites["drift"].shape, -1)}

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        dims = {site: ["time", "entity", "axis"] for site in ("position", "excursion")}
        dims |= {"popularity": ["time", "feature"], "activity": ["time", "entity"]}
        dims["feature_position"] = ["time" if "feature_drift" in self.design.priors else "always", "feature", "axis"]
        labels = {"time": self.data.times, "entity": self.data.entities, "feature": self.data.features}
        return dims, {name: unique_labels(index) for name, index in labels.items()}

    @property
    def _state_size(self) -> int:
        return self.data.n_entities * self.model.dim + self.data.n_features * (self.model.dim + 1)

    @property
    def _belief_size(self) -> int:
        return self.data.n_steps * self._state_size * (self.model.dim + 1)

    @cached_property
    def _iteration(self) -> Iteration:
        return Iteration(self.design, self.observed)

    def _sampler(self, settings: Kalman) -> PathSampler:
        is_cheap = self.data.n_steps * self._state_size**3 <= CHEAP_DENSE_WORK
        dense = is_cheap if settings.covariance == "auto" else settings.covariance == "dense"
        is_quick = (is_cheap if dense else self._belief_size <= _CHEAP_BELIEFS) and self.data.n_steps <= _FEW_STEPS
        batch = 10 if is_quick else 25
        earlier = self.earlier and iter(self.earlier)
        iterations = settings.iterations or USUAL_ITERATIONS
        if settings.covariance == "auto" and np.prod(self.design.shape) <= CORRECTED_UP_TO:
            return CorrectedSampler(self._iteration, iterations, dense, earlier or None)
        return PathSampler(self._iteration, iterations, dense, batch, earlier or None)

    def _start(self, rng: Generator) -> Arrays:
        """For NUTS and SVI: a draw of the smoother, as the program's standardised terms."""
        draw = {site: x[0] for site, x in _OneDraw(self._sampler(Kalman(30, "block"))).best(rng)[1].items()}
        start, root = {site: draw[site] for site in self.design.priors}, self.model.dim**0.5
        walks = {
            "position": (draw["position_scale"] / root, draw["drift"] / root, 0),
            "feature_position": (FEATURE_SCALE, draw.get("feature_drift", 1) / root, 0),
            "popularity": (draw["popularity_scale"], draw["popularity_drift"], 0),
            "activity": (draw["activity_scale"], draw["activity_drift"], self.design.typical_activity),
        }
        for site, (scale, drift, origin) in walks.items():
            start[f"{site}_standard"] = np.concatenate(
                [(draw[site][:1] - origin) / scale, np.diff(draw[site], axis=0) / drift]
            )
        fads = np.zeros(draw["popularity"].shape)
        return start | {"excursion_standard": draw["excursion"] * root / draw["wobble"], "fad_standard": fads}


class _OneDraw:
    def __init__(self, sampler: PathSampler) -> None:
        self.sampler = sampler

    def best(self, rng: Generator) -> tuple[float, Arrays, bool]:
        state, warmup = self.sampler.start(rng), self.sampler.warmup
        self.sampler.warm(state, range(warmup), rng)
        return 0.0, self.sampler.draw(state, range(warmup, warmup + 1), rng).sites, bool(state["settled"])
