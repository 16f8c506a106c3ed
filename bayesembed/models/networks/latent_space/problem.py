"""The latent space model bound to one network."""

from collections.abc import Hashable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.errors import DataError
from bayesembed.data.ids import unique_labels
from bayesembed.data.network import Network
from bayesembed.inference.driver import Run
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.svi import SVI
from bayesembed.models.networks.families import Binary, Family, Graded, require_possible
from bayesembed.models.networks.latent_space import limits, symmetries
from bayesembed.models.networks.latent_space.accuracy import accuracy
from bayesembed.models.networks.latent_space.affinity import Affinity
from bayesembed.models.networks.latent_space.averaging import averaging
from bayesembed.models.networks.latent_space.compiled.accelerators import FusedDensity, TemperedSweep
from bayesembed.models.networks.latent_space.compiled.blocks import count_blocks
from bayesembed.models.networks.latent_space.program import program
from bayesembed.models.networks.latent_space.search.simulation import draw_ties
from bayesembed.models.networks.latent_space.structure import Structure
from bayesembed.models.networks.queries import (
    Pairs,
    candidates,
    monitored_pairs,
    observed_pairs,
    returned,
    weighed_pairs,
    with_zeros_as_ties,
)
from bayesembed.models.networks.statistics import default_statistics
from bayesembed.models.networks.units import hidden, pair_log_likelihood, pair_units
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.logistic import log_logistic
from bayesembed.posterior.accuracy import Accuracy
from bayesembed.posterior.problem import Problem, Scores, Statistic, flatten
from bayesembed.posterior.ranking import Scorer
from bayesembed.posterior.units import Units


class LatentSpaceProblem(Problem):
    fields = ("source", "target")
    scores_cheaply = True
    data: Network

    def __init__(self, model: Any, network: Network, family: Family, structure: Structure) -> None:
        self.model, self.data, self.family, self.structure = model, network, family, structure

    def describe(self) -> list[str]:
        model = f"{self.structure.describe()}, for {self.family.name} ties."
        if not self.family.has_zeros:
            model += " Every observed pair has a weight, so the score is the expected weight."
            model += " The two directions of a pair are taken as independent." * self.data.directed
        return [self.data.describe(), *self.data.notes, model]

    def to_dataset(self) -> Any:
        return self.data.to_dataset()

    def with_data(self, network: Network) -> "LatentSpaceProblem":
        """For other ties among the same nodes. Binding them afresh could choose another family, or rescale this one."""
        return LatentSpaceProblem(self.model, network, self.family, self.structure)

    def target(self) -> Target:
        network = self.data if self.family.has_zeros else with_zeros_as_ties(self.data)
        parts = network, self.family, self.structure
        return Target(
            program,
            dict(zip(("network", "family", "structure"), parts, strict=True)),
            compiled=lambda: FusedDensity(*parts, 1).compiled(),
            subsampled=lambda: FusedDensity(*parts, count_blocks(network)),
            sweep=lambda: TemperedSweep(*parts),
            averaging=averaging(self.data, self.family.has_zeros, self.affinity, self.align),
        )

    def default_engine(self) -> Engine:
        return limits.default_engine(self.data, self.structure)

    def admit(self, engine: Engine) -> None:
        if not self.data.n_observed:
            raise DataError("Every pair is missing. In a triangular matrix, fill the empty half with 0.")
        limits.require_room(self.data, self.structure, engine)

    def accuracy(self, run: Run, rng: Generator, threads: int) -> Accuracy:
        return accuracy(self, run, rng, threads) if isinstance(run.engine, SVI) else super().accuracy(run, rng, threads)

    def align(self, sites: Arrays) -> Arrays:
        return symmetries.align(sites, self.structure)

    def identified(self, sites: Arrays) -> Arrays:
        """Axes and clusters can trade places, so their own scales are left out."""
        shown = {site: sites[site] for site in self.structure.sites if not site.startswith(("cluster", "axis"))}
        if "axis_scale" in sites:
            shown["position_scale"] = symmetries.axis_spreads(sites["position"], self.structure)[..., 0]
        return shown

    def monitored(self, sites: Arrays) -> Arrays:
        scores = self._score(flatten(sites), self._monitored_pairs, "tie" if self.family.has_zeros else "weight")
        return {"tie scores": scores.reshape(*sites["intercept"].shape, -1)} | self.identified(sites)

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        dims = {"position": ["node", "axis"], "cluster_centre": ["cluster", "axis"], "coefficient": ["term"]}
        dims |= {effect: ["node"] for effect in self.structure.effects}
        dims |= {"cluster_mass": ["cluster"], "cluster_scale": ["cluster"], "level_gap": ["level"]}
        labels = {"node": unique_labels(self.data.nodes), "term": list(self.structure.covariates.names)}
        return dims, labels | ({"level": list(self.family.levels[1:-1])} if isinstance(self.family, Graded) else {})

    def locations(self, sites: Arrays) -> tuple[pd.Index, NDArray[np.floating]]:
        return self.data.nodes, symmetries.turn(sites, self.structure)["position"]

    def node_effects(self, draws: Arrays) -> Arrays:
        """By draw and node, each kind of effect with what the node's own covariates add to it."""
        covariates, effects = self.structure.covariates, {}
        for effect in self.structure.effects:
            effects[effect] = draws[effect]
            if (chosen := covariates.is_additive).any():
                values = covariates.of_nodes(self.data.n_sources, receiving=effect == "receiver")
                effects[effect] = draws[effect] + draws["coefficient"][:, chosen] @ values
        return effects

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        kinds = {"tie": "probability of a tie"} if self.family.has_zeros else {}
        kinds["weight"] = "expected weight"
        if "reciprocity" in draws:
            kinds["conditional"] = "probability of a tie, given the tie back"
        chosen = next(iter(kinds)) if kind is None else kind
        if chosen not in kinds:
            raise ValueError(f"For this network `kind` can be {' or '.join(map(repr, kinds))}, not {kind!r}.")
        pairs = self.data.locate_pairs(table["source"], table["target"])

        def some_draws(part: slice) -> Scorer:
            return lambda rows: self._score({site: x[part] for site, x in draws.items()}, pairs[rows], chosen)

        return Scores(kinds[chosen], some_draws(slice(None)), some_draws)

    def ids(self, field: str) -> pd.Index | None:
        return self.data.sources if field == "source" else self.data.targets

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        return candidates(self.data, field, query, all_pairs=not self.family.has_zeros)

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        labels, pairs, weights = weighed_pairs(self.data, data)
        require_possible(self.family, self.data, pairs, weights)
        return labels, lambda rows: self._log_density(
            draws, pairs[rows], weights[rows], self._tie_back(draws, pairs[rows])
        )

    def units(self) -> Units:
        return pair_units(self.data, self.family)

    def unit_log_likelihood(self, draws: Arrays, units: Units) -> Scorer:
        return pair_log_likelihood(units, len(draws["intercept"]), partial(self._log_density, draws))

    def without(self, units: Units) -> "LatentSpaceProblem":
        return self.with_data(hidden(self.data, units))

    def replicate(self, draw: Arrays, rng: Generator) -> Network:
        pairs = draw_ties(self.affinity(draw), self.data, rng) if self.family.has_zeros else observed_pairs(self.data)
        if isinstance(self.family, Binary):
            return self.data.with_ties(pairs, np.full(len(pairs), self.family.weight))
        location, shape = self._weight_parameters(draw, pairs)
        return self.data.with_ties(pairs, self.family.sample(location[0], shape[0], rng))

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        return self.with_data(self.replicate(estimate, rng)).target()

    def statistics(self) -> dict[str, Statistic]:
        return dict(default_statistics(self.data))

    def affinity(self, draws: Arrays) -> Affinity:
        return Affinity.of_draws(draws, self.structure.covariates, self.structure.inner)

    @cached_property
    def _monitored_pairs(self) -> Pairs:
        return monitored_pairs(self.data)

    def _tie_back(self, draws: Arrays, pairs: Pairs, conditional: bool = False) -> Floats:
        """A missing tie is predicted given the tie back. An observed pair would be drawn afresh in both directions."""
        back = np.full(len(pairs), np.nan)
        if "reciprocity" in draws and (conditional or len(self.data.missing)):
            given = np.isnan(returned(self.data, pairs[:, ::-1])) | conditional
            back[given] = returned(self.data, pairs[given])
        return back

    def _score(self, draws: Arrays, pairs: Pairs, kind: str) -> Floats:
        if self.family.has_zeros:
            scores = self.affinity(draws).chances(pairs, self._tie_back(draws, pairs, kind == "conditional"))
        else:
            scores = np.ones((len(draws["intercept"]), len(pairs)))
        if kind == "weight":
            scores *= self.family.mean(*self._weight_parameters(draws, pairs))
        scores[:, pairs[:, 0] == pairs[:, 1]] = 0  # the model has no self-loops
        return scores

    def _log_density(self, draws: Arrays, pairs: Pairs, weights: Floats, back: Floats) -> Floats:
        if not self.family.has_zeros:
            return self.family.log_density(weights, *self._weight_parameters(draws, pairs))
        tied, log_odds = weights != 0, self.affinity(draws).log_odds(pairs, back)
        logs = log_logistic(np.multiply(log_odds, np.where(tied, 1.0, -1.0), out=log_odds))
        if not isinstance(self.family, Binary):
            logs[:, tied] += self.family.log_density(weights[tied], *self._weight_parameters(draws, pairs[tied]))
        return logs

    def _weight_parameters(self, draws: Arrays, pairs: Pairs) -> tuple[Floats, Floats]:
        """By draw, the location of each pair's weight, and the family's noise or gaps."""

        def column(site: str, default: float) -> Floats:
            return np.reshape(draws.get(site, default), (-1, 1))

        location = column("weight_intercept", 0) + column("weight_slope", 1) * self.affinity(draws)(pairs)
        is_graded = isinstance(self.family, Graded)
        return location, draws.get("level_gap", np.empty((1, 0))) if is_graded else column("weight_noise", 1)
