"""D-CODE, as users configure it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data.cooccurrence import Cooccurrence
from bayesembed.data.errors import require_count
from bayesembed.inference.engine import Arrays
from bayesembed.inference.priors import Prior, default_prior, require_scalar_prior
from bayesembed.models.base import Model, Truth, seeded
from bayesembed.models.dynamics.dcode.fit import DCODEFit
from bayesembed.models.dynamics.dcode.problem import DCODEProblem
from bayesembed.models.dynamics.dcode.program import unknowns
from bayesembed.models.quantities import PROBES, identified, probing, scored

MOST_DIMENSIONS = 64


@dataclass(frozen=True, eq=False, repr=False)
class DCODE(Model[DCODEFit]):
    """Dynamic co-occurrence embedding: an entity uses a feature the more, the nearer it lies to it, and entities drift.

    With one step it is static CODE. All arguments but `dim` are priors of positive numbers.

    Args:
        dim: the number of dimensions.
        position_scale: how far entities start from the origin.
        drift: how far an entity moves in a step.
        wobble: how far it strays from its path for one step alone.
        feature_drift: how far a feature moves in a step. By default features hold still, and frame the map.
        overdispersion: how much the variance of a count exceeds its mean, as a multiple of that mean.
        habit: the weight, against the map's 1, of an entity's own counts in a typical earlier step. None leaves
            everything to the map.
        popularity_scale: the spread of features' log popularities at the start.
        popularity_drift: their change in a step.
        popularity_wobble: their change for one step alone.
        activity_scale: the spread of entities' log mean totals at the start.
        activity_drift: their change in a step.
        activity_overdispersion: the overdispersion of an entity's total in a step.
    """

    dim: int = 2
    _: KW_ONLY
    position_scale: Prior = default_prior("LogNormal", -0.3, 0.5)
    drift: Prior = default_prior("LogNormal", -2.0, 0.7)
    wobble: Prior = default_prior("LogNormal", -2.5, 0.7)
    feature_drift: Prior | None = None
    overdispersion: Prior = default_prior("LogNormal", -1.0, 1.5)
    habit: Prior | None = default_prior("LogNormal", -4.0, 1.5)
    popularity_scale: Prior = default_prior("LogNormal", 0.0, 0.5)
    popularity_drift: Prior = default_prior("LogNormal", -2.5, 0.7)
    popularity_wobble: Prior = default_prior("LogNormal", -2.5, 0.7)
    activity_scale: Prior = default_prior("LogNormal", -0.5, 0.5)
    activity_drift: Prior = default_prior("LogNormal", -2.0, 0.7)
    activity_overdispersion: Prior = default_prior("LogNormal", 0.5, 1.5)

    engines = ("kalman", "nuts", "svi", "point", "bootstrap")
    result = DCODEFit
    container = Cooccurrence

    def __post_init__(self) -> None:
        require_count("dim", self.dim)
        if self.dim > MOST_DIMENSIONS:
            raise ValueError(f"`dim` can be at most {MOST_DIMENSIONS}, not {self.dim}.")
        for name, prior in _priors_among(vars(self)).items():
            require_scalar_prior(name, prior, positive=True)

    @property
    def priors(self) -> dict[str, Prior]:
        return _priors_among(self.settings())

    def bind(self, data: Any) -> DCODEProblem:
        return DCODEProblem(self, data if isinstance(data, Cooccurrence) else Cooccurrence(data))

    def from_dataset(self, dataset: Any) -> Cooccurrence:
        return Cooccurrence.from_dataset(dataset)

    def simulate(self, like: Any, seed: int = 0) -> tuple[Cooccurrence, Truth]:
        """Draw counts from the prior, with the ids, the steps and the typical totals of `like`."""
        problem, rng = self.bind(like), np.random.default_rng(seed)
        with seeded(rng):
            drawn = unknowns(problem.design)
        values = {site: np.asarray(x, np.float32 if np.ndim(x) else float) for site, x in drawn.items()}
        data = problem.replicate(Truth(problem, values).draw, rng)
        simulated = self.bind(data)
        if self.habit is not None:  # it is measured in typical totals, which the new counts have changed
            values["habit"] *= np.exp(simulated.design.typical_activity - problem.design.typical_activity)
        return data, Truth(simulated, values)

    def quantities(self, problem: Any, draws: Arrays, data: Cooccurrence) -> Arrays:
        """Who produced a few random features, at a fitted step and at the next."""
        rng = probing()
        bags = [list(data.features[bag]) for bag in rng.integers(data.n_features, size=(PROBES // 5, 3))]
        entities = data.entities[rng.integers(data.n_entities, size=PROBES)]
        table = pd.DataFrame({"entity": entities, "features": 5 * bags})
        (latest,) = scored(problem, draws, table).values()
        if not data.is_timed:
            return {"probability of the entity": latest} | identified(problem, draws)
        midway = scored(problem, draws, table.assign(time=data.times[data.n_steps // 2]))
        return midway | {"its forecast": latest} | identified(problem, draws)


def _priors_among(settings: dict[str, Any]) -> dict[str, Any]:
    optional = "feature_drift", "habit"
    return {name: x for name, x in settings.items() if name != "dim" and not (x is None and name in optional)}
