"""The latent space model bound to one network."""

import copy
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from bayesembed.data.errors import DataError
from bayesembed.data.ids import unique_labels
from bayesembed.data.network import Network
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.gibbs import Gibbs
from bayesembed.inference.nuts import NUTS
from bayesembed.inference.svi import SVI
from bayesembed.models.networks.covariates import Covariates
from bayesembed.models.networks.families import Binary, Family, require_possible
from bayesembed.models.networks.latent_space.accelerators import FusedDensity, Naming, TemperedSweep, subsample_size
from bayesembed.models.networks.latent_space.affinity import Affinity
from bayesembed.models.networks.latent_space.averaging import averaging
from bayesembed.models.networks.latent_space.layout import lay_out
from bayesembed.models.networks.latent_space.program import program
from bayesembed.models.networks.latent_space.simulation import draw_ties
from bayesembed.models.networks.queries import (
    candidates,
    monitored_pairs,
    observed_pairs,
    weighed_pairs,
    with_zeros_as_ties,
)
from bayesembed.models.networks.statistics import default_statistics
from bayesembed.numerics.alignment import align_positions
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.problem import Problem, Scores, Statistic, flatten
from bayesembed.posterior.ranking import Scorer

GIBBS_UP_TO = 150  # nodes, for engine="auto"
NUTS_UP_TO = 600
MOST_NODES = {"gibbs": 1000, "nuts": 10_000, "svi": 1_000_000}


class LatentSpaceProblem(Problem):
    fields = ("source", "target")
    data: Network

    def __init__(self, model: Any, network: Network, family: Family) -> None:
        self.model, self.data, self.family = model, network, family
        self.effects = [] if not model.popularity else ["sender", "receiver"] if network.directed else ["popularity"]
        self.priors = {"intercept": model.intercept, "position_scale": model.position_scale}
        self.priors |= {f"{effect}_scale": model.popularity_scale for effect in self.effects}
        if not isinstance(family, Binary):
            # Without untied pairs the affinity has no scale of its own, so it is the weights' location itself.
            sites = ("weight_intercept", "weight_slope", "weight_noise") if family.has_zeros else ("weight_noise",)
            self.priors |= {site: getattr(model, site) for site in sites}

    def describe(self) -> list[str]:
        effects = f"{' and '.join(self.effects)} effects" if self.effects else "no node effects"
        model = f"A {self.model.dim}-dimensional latent space with {effects}, for {self.family.name} ties."
        if not self.family.has_zeros:
            model += " Every observed pair has a weight, so the score is the expected weight."
        return [self.data.describe(), *self.data.notes, model]

    def to_dataset(self) -> Any:
        return self.data.to_dataset()

    def target(self) -> Target:
        network, dim = self.data if self.family.has_zeros else with_zeros_as_ties(self.data), self.model.dim
        arguments = {
            "network": network,
            "family": self.family,
            "priors": self.priors,
            "dim": dim,
            "effects": self.effects,
        }
        parts = (
            network,
            lay_out(network, self.family, dim, len(self.effects), self.priors),
            Naming(dim, [*self.priors], self.effects),
        )
        return Target(
            program,
            arguments,
            compiled=lambda: FusedDensity(*parts, network.n_nodes).compiled(),
            subsampled=lambda: FusedDensity(*parts, subsample_size(network)),
            sweep=lambda: TemperedSweep(*parts),
            averaging=averaging(self.data, self.family.has_zeros, self.affinity),
        )

    def default_engine(self) -> Engine:
        # Chains get trapped in few dimensions, where branches of the map cannot pass each other; tempering frees them.
        if self.data.n_nodes <= GIBBS_UP_TO and self.model.dim <= 3:
            return Gibbs()
        return NUTS() if self.data.n_nodes <= NUTS_UP_TO else SVI()

    def admit(self, engine: Engine) -> None:
        if not self.data.n_observed:
            raise DataError("Every pair is missing. In a triangular matrix, fill the empty half with 0.")
        n, limit = self.data.n_nodes, MOST_NODES.get(engine.name, MOST_NODES["svi"])  # the others run SVI
        if n > limit:
            able = [f"engine={name!r}" for name, most in MOST_NODES.items() if n <= most]
            raise DataError(
                f"The {engine.name} engine takes up to {limit:,} nodes, and this network has {n:,}. "
                f"Use {' or '.join(able) or 'a part of the network'}."
            )

    def align(self, sites: Arrays) -> Arrays:
        return sites | {"position": align_positions(sites["position"])}

    def identified(self, sites: Arrays) -> Arrays:
        return {site: sites[site] for site in self.priors}

    def monitored(self, sites: Arrays) -> Arrays:
        scores = self._score(flatten(sites), self._monitored_pairs, "tie" if self.family.has_zeros else "weight")
        return {"tie scores": scores.reshape(*sites["intercept"].shape, -1)} | self.identified(sites)

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        dims = {"position": ["node", "axis"]} | {effect: ["node"] for effect in self.effects}
        return dims, {"node": unique_labels(self.data.nodes), "axis": np.arange(self.model.dim)}

    def locations(self, sites: Arrays) -> tuple[pd.Index, NDArray[np.floating]]:
        return self.data.nodes, self.align(sites)["position"]

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        kinds = {"tie": "probability of a tie"} if self.family.has_zeros else {}
        kinds["weight"] = "expected weight"
        chosen = next(iter(kinds)) if kind is None else kind
        if chosen not in kinds:
            raise ValueError(f"For this network `kind` can be {' or '.join(map(repr, kinds))}, not {kind!r}.")
        pairs = self.data.locate_pairs(table["source"], table["target"])
        return Scores(kinds[chosen], lambda rows: self._score(draws, pairs[rows], chosen))

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        return candidates(self.data, field, query, all_pairs=not self.family.has_zeros)

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        labels, pairs, weights = weighed_pairs(self.data, data)
        require_possible(self.family, self.data, pairs, weights)

        def of_rows(rows: NDArray[np.integer]) -> Floats:
            affinity = self.affinity(draws)(pairs[rows])
            weighed = self.family.log_density(weights[rows], *self._weight_parameters(draws, affinity))
            if not self.family.has_zeros:
                return weighed
            return np.where(weights[rows] == 0, log_expit(-affinity), log_expit(affinity) + weighed)

        return labels, of_rows

    def replicate(self, draw: Arrays, rng: Generator) -> Network:
        pairs = draw_ties(self.affinity(draw), self.data, rng) if self.family.has_zeros else observed_pairs(self.data)
        location, noise = self._weight_parameters(draw, self.affinity(draw)(pairs))
        return self.data.with_ties(pairs, self.family.sample(location[0], noise.item(), rng))

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        other = copy.copy(self)  # binding the new weights afresh could choose another family, or rescale this one
        other.data = self.replicate(estimate, rng)
        return other.target()

    def statistics(self) -> dict[str, Statistic]:
        return dict(default_statistics(self.data))

    def affinity(self, draws: Arrays) -> Affinity:
        return Affinity.of_draws(draws, Covariates(), inner=False)

    @cached_property
    def _monitored_pairs(self) -> NDArray[np.int64]:
        return monitored_pairs(self.data)

    def _score(self, draws: Arrays, pairs: NDArray[np.int64], kind: str) -> Floats:
        affinity = self.affinity(draws)(pairs)
        if kind == "tie":
            scores = expit(affinity, out=affinity)
        else:
            weight = self.family.mean(*self._weight_parameters(draws, affinity))
            scores = weight * expit(affinity) if self.family.has_zeros else weight
        scores[:, pairs[:, 0] == pairs[:, 1]] = 0  # the model has no self-loops
        return scores

    @staticmethod
    def _weight_parameters(draws: Arrays, affinity: Floats) -> tuple[Floats, Floats]:
        def column(site: str, default: float) -> Floats:
            return np.reshape(draws.get(site, default), (-1, 1))

        return column("weight_intercept", 0) + column("weight_slope", 1) * affinity, column("weight_noise", 1)
