"""The latent space model, as users configure it."""

from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral
from types import MappingProxyType
from typing import Any, Literal

import numpy as np

from bayesembed.data.errors import DataError
from bayesembed.data.network import Network
from bayesembed.inference.engine import Arrays
from bayesembed.inference.priors import Prior, default_prior, require_scalar_prior
from bayesembed.models.base import Model, Truth, seeded
from bayesembed.models.networks.covariates import Covariates
from bayesembed.models.networks.families import choose_family, require_family
from bayesembed.models.networks.formula import check_formula, read_formula
from bayesembed.models.networks.latent_space.fit import LatentSpaceFit
from bayesembed.models.networks.latent_space.problem import LatentSpaceProblem
from bayesembed.models.networks.latent_space.program import unknowns
from bayesembed.models.networks.latent_space.structure import Structure, is_positive
from bayesembed.models.networks.quantities import network_quantities

MOST_DIMENSIONS, MOST_CLUSTERS = 64, 50
KERNELS = ("distance", "inner")


@dataclass(frozen=True, eq=False, repr=False)
class LatentSpace(Model[LatentSpaceFit]):
    """Hoff's distance model with node effects: nodes that lie close, or are popular, are likely to be tied.

    A pair's affinity is `intercept + popularity[i] + popularity[j] - distance(i, j)`, the log odds of a tie. In a
    directed network each node has one effect as a sender and another as a receiver. The weight of a tie rises with
    its affinity.

    Args:
        dim: the number of dimensions, or "auto" for up to eight, of which a prior shrinks those that are not needed.
        formula: covariates that add to the affinity, such as "sender(rank) + match(office) + absdiff(age)".
        family: "binary", "count", "positive", "real" or "ordinal". By default the weights choose among the first four.
        kernel: "distance", or "inner" to add the inner product of two positions in its place.
        clusters: the number of normal clusters that the positions form, for `fit.communities()`.
        popularity: whether nodes have effects.
        reciprocity: whether, in a directed network, a tie changes the log odds of the tie back.
        intercept: the prior of the affinity of two average nodes in one place.
        coefficient: the prior of reciprocity, and of the change in affinity over one step of an indicator or two
            standard deviations of any other covariate.
        position_scale: the prior of the standard deviation along the first two axes. Along each later axis `k`, the
            variance is `2 / k` of theirs. With clusters, it is that of their centres.
        axis_scale: with `dim="auto"`, the prior of a scale of its own for each axis after the first.
        cluster_scale: the prior of the standard deviation within each cluster.
        popularity_scale: the prior of the standard deviation of each kind of effect.
        weight_intercept: the prior of the weights' standardised location at affinity zero.
        weight_slope: the prior of its rise with the affinity.
        weight_noise: the prior of the weights' standardised spread around it.
        level_gap: the prior of the width of each inner level of ordinal weights, in log odds.
    """

    dim: int | Literal["auto"] = 2
    formula: str | None = None
    _: KW_ONLY
    family: str | None = None
    kernel: str = "distance"
    clusters: int | None = None
    popularity: bool = True
    reciprocity: bool = True
    intercept: Prior = default_prior("Normal", 0.0, 3.0)
    coefficient: Prior = default_prior("Normal", 0.0, 2.5)
    position_scale: Prior = default_prior("Gamma", 2.0, 1.0)
    axis_scale: Prior = default_prior("Gamma", 0.5, 1.0)
    cluster_scale: Prior = default_prior("Gamma", 3.0, 4.0)
    popularity_scale: Prior = default_prior("Gamma", 2.0, 2.0)
    weight_intercept: Prior = default_prior("Normal", 0.0, 2.5)
    weight_slope: Prior = default_prior("Gamma", 2.0, 4.0)
    weight_noise: Prior = default_prior("LogNormal", -0.5, 0.5)
    level_gap: Prior = default_prior("Gamma", 2.0, 1.5)

    engines = ("gibbs", "nuts", "svi", "point", "bootstrap")
    result = LatentSpaceFit
    container = Network
    unsaved_settings = MappingProxyType({"reciprocity": False})

    def __post_init__(self) -> None:
        if self.dim != "auto":
            _require_from("dim", self.dim, 1, MOST_DIMENSIONS, '"auto"')
        if self.clusters is not None:
            _require_from("clusters", self.clusters, 2, MOST_CLUSTERS, "None")
            if self.dim == "auto":
                raise ValueError('`clusters` need a number as `dim`. Find one first with `dim="auto"` alone.')
        if self.kernel not in KERNELS:
            raise ValueError(f"`kernel` must be {' or '.join(map(repr, KERNELS))}, not {self.kernel!r}.")
        if self.formula is not None:
            check_formula(self.formula)
        require_family(self.family)
        for setting in fields(self):
            name, value = setting.name, vars(self)[setting.name]
            if setting.type is bool and not isinstance(value, bool):
                raise TypeError(f"`{name}` must be True or False, not {value!r}.")
            if setting.type is Prior:
                require_scalar_prior(name, value, positive=is_positive(name))

    def bind(self, data: Any) -> LatentSpaceProblem:
        network = data if isinstance(data, Network) else Network(data)
        if (self.clusters or 0) > network.n_nodes:
            raise DataError(f"{network.n_nodes} nodes cannot form {self.clusters} clusters. Lower `clusters`.")
        family = choose_family(network, self.family)
        covariates = Covariates() if self.formula is None else read_formula(self.formula, network)
        return LatentSpaceProblem(self, network, family, Structure.of(self, network, family, covariates))

    def from_dataset(self, dataset: Any) -> Network:
        return Network.from_dataset(dataset)

    def simulate(self, like: Any, seed: int = 0) -> tuple[Network, Truth]:
        """Draw a network from the prior, with all but the ties and weights of `like`."""
        problem, rng = self.bind(like), np.random.default_rng(seed)
        with seeded(rng):
            drawn = unknowns(problem.data, problem.structure)
        of_nodes = ("position", *problem.structure.effects)
        values = {site: np.asarray(x, np.float32 if site in of_nodes else float) for site, x in drawn.items()}
        network = problem.replicate(Truth(problem, values).draw, rng)
        return network, Truth(problem.with_data(network), values)

    def quantities(self, problem: Any, draws: Arrays, data: Network) -> Arrays:
        return network_quantities(problem, draws, data)


def _require_from(name: str, value: object, least: int, most: int, otherwise: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise DataError(f"`{name}` must be a whole number from {least} to {most}, or {otherwise}, not {value!r}.")
