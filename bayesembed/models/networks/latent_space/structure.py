"""Which unknowns a latent space has, once its settings have met a network."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.network import Network
from bayesembed.data.wording import counted
from bayesembed.inference.priors import DefaultPrior, Prior, as_distribution
from bayesembed.models.networks.covariates import Covariates
from bayesembed.models.networks.families import Binary, Family, Graded
from bayesembed.models.networks.queries import random_pairs
from bayesembed.numerics.arrays import Floats

AUTO_AXES = 8
SAMPLED_PAIRS = 20_000
_CLUSTER_CONCENTRATION = 3.0  # normalised gamma masses are Dirichlet shares


class Site(NamedTuple):
    """Numbers that belong to no node, and the prior of each."""

    given: Prior | DefaultPrior
    shape: tuple[int, ...] = ()

    @property
    def prior(self) -> Prior:
        return as_distribution(self.given)


@dataclass(frozen=True)
class Structure:
    dim: int
    inner: bool
    has_zeros: bool
    clusters: int  # 0 without
    effects: list[str]
    sites: dict[str, Site]
    covariates: Covariates
    centres: Floats  # of each covariate. Priors apply to (covariate - centre) / unit
    units: Floats

    @classmethod
    def of(cls, model: Any, network: Network, family: Family, covariates: Covariates) -> "Structure":
        dim = AUTO_AXES if model.dim == "auto" else model.dim
        effects = [] if not model.popularity else ["sender", "receiver"] if network.directed else ["popularity"]
        priors = vars(model)  # with the defaults still unbuilt
        sites = {"intercept": Site(priors["intercept"]), "position_scale": Site(priors["position_scale"])}
        scaled = ["source", "target"] if network.bipartite and effects else effects
        sites |= {f"{name}_scale": Site(priors["popularity_scale"]) for name in scaled}
        if family.has_zeros and not isinstance(family, Binary):
            # Without untied pairs the affinity has no scale of its own, so it is the weights' location itself.
            sites |= {
                "weight_intercept": Site(priors["weight_intercept"]),
                "weight_slope": Site(priors["weight_slope"]),
            }
        if isinstance(family, Graded):
            sites["level_gap"] = Site(priors["level_gap"], (len(family.levels) - 2,))
        elif not isinstance(family, Binary):
            sites["weight_noise"] = Site(priors["weight_noise"])
        if model.reciprocity and network.directed and family.has_zeros:
            sites["reciprocity"] = Site(priors["coefficient"])
        sites["coefficient"] = Site(priors["coefficient"], (len(covariates),))
        if model.dim == "auto":
            sites["axis_scale"] = Site(priors["axis_scale"], (dim - 1,))
        if model.clusters:
            sites["cluster_mass"] = Site(DefaultPrior("Gamma", _CLUSTER_CONCENTRATION), (model.clusters,))
            sites["cluster_scale"] = Site(priors["cluster_scale"], (model.clusters,))
        sites = {name: site for name, site in sites.items() if 0 not in site.shape}
        standards = _standards(covariates, network)
        return cls(
            dim, model.kernel == "inner", family.has_zeros, model.clusters or 0, effects, sites, covariates, *standards
        )

    def describe(self) -> str:
        size = (
            f"latent space of up to {self.dim} dimensions"
            if "axis_scale" in self.sites
            else f"{self.dim}-dimensional latent space"
        )
        parts = ["inner products"] * self.inner + [counted(self.clusters, "cluster")] * bool(self.clusters)
        parts.append(f"{' and '.join(self.effects)} effects" if self.effects else "no node effects")
        parts += ["reciprocity"] * ("reciprocity" in self.sites)
        parts += [counted(len(self.covariates), "covariate")] * bool(self.covariates)
        return f"A {size} with {', '.join(parts)}"

    @property
    def taper(self) -> Floats:
        """Each axis's share of its scale. Many equal axes would set all groups of nodes equally far apart."""
        return np.sqrt(np.minimum(1, 2 / np.arange(1, self.dim + 1)))

    def standardised(self, pairs: NDArray[np.int64]) -> Floats:
        """The covariates as the priors see them, by pair and column."""
        return (self.covariates.of_pairs(pairs) - self.centres) / self.units


def is_positive(site: str) -> bool:
    return site.endswith(("scale", "slope", "noise", "gap", "mass"))


def _standards(covariates: Covariates, network: Network) -> tuple[Floats, Floats]:
    """Two standard deviations of a number compare with the step of an indicator (Gelman, 2008). Ties have no say."""
    values = covariates.of_pairs(random_pairs(network, SAMPLED_PAIRS, np.random.default_rng(0)))
    is_indicator = np.isin(values, (0, 1, 2)).all(axis=0) | (values == values[0]).all(axis=0)
    centres = values.mean(axis=0)
    for number in np.flatnonzero(covariates.is_additive):  # exactly, so that each node's own part is centred too
        (factor,), split = covariates.columns[number], network.n_sources
        centres[number] = factor.left[: split or None].mean() + factor.right[split:].mean()
    return centres, np.where(is_indicator, 1, 2 * values.std(axis=0))
