"""The block model, as users configure it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from bayesembed.data.network import Network
from bayesembed.deferred import dist
from bayesembed.inference.engine import Arrays
from bayesembed.inference.priors import Prior, default_prior, is_prior, require_scalar_prior
from bayesembed.models.base import Model, Truth, seeded
from bayesembed.models.networks.blocks.problem import BlockProblem
from bayesembed.models.networks.blocks.program import unknowns
from bayesembed.models.networks.communities.fit import CommunityFit
from bayesembed.models.networks.communities.problem import require_block_count
from bayesembed.models.networks.families import choose_family, require_family
from bayesembed.models.networks.quantities import network_quantities

_SWITCHES = ("degree_corrected", "assortative", "mixed")


@dataclass(frozen=True, eq=False, repr=False)
class BlockModel(Model[CommunityFit]):
    """The stochastic block model: nodes fall into blocks, and the blocks of a pair set its chance of a tie.

    A pair is tied with probability `1 - exp(-activity[i] * activity[j] * rate[block[i], block[j]])`. The weight of a
    tie depends on the two blocks too.

    Args:
        blocks: the number of blocks, or a discrete prior for it. None stands for `Poisson(1)`, given at least one.
        degree_corrected: whether nodes differ in activity, and in the strength of their weights.
        assortative: whether to have one rate within blocks, and one lower rate between them.
        mixed: whether each node has a share in every block.
        family: "binary", "count", "positive" or "real". By default the weights choose.
        rate: a gamma prior for every rate, in place of one that is learned through the next four.
        within_ties: the prior of the mean rate within blocks, times the number of nodes. If `assortative`, it is the
            excess over `between_ties`.
        between_ties: the same, between blocks.
        within_shape: the prior of the gamma shape of the rates within blocks. The higher, the more alike they are.
        between_shape: the same, between blocks.
        evenness: the prior of the gamma shape of ordinary nodes' activities.
        mixing: the prior of the Dirichlet concentration, for each block, of mixed memberships.
        weight_mean: the prior of the mean standardised weight within blocks, and of that between them.
        weight_spread: the prior of the standard deviation of two blocks' own mean around those.
        weight_noise: the prior of the standard deviation of a weight around its mean.
        strength_scale: the prior of the standard deviation of what a node adds to its weights.
    """

    blocks: int | Prior | None = None
    _: KW_ONLY
    degree_corrected: bool = True
    assortative: bool = False
    mixed: bool = False
    family: str | None = None
    rate: Prior | None = None
    within_ties: Prior = default_prior("LogNormal", 3.0, 1.5)
    between_ties: Prior = default_prior("LogNormal", 1.0, 1.5)
    within_shape: Prior = default_prior("LogNormal", 0.5, 1.0)
    between_shape: Prior = default_prior("LogNormal", 0.0, 1.0)
    evenness: Prior = default_prior("LogNormal", 1.5, 1.5)
    mixing: Prior = default_prior("LogNormal", -2.0, 0.5)
    weight_mean: Prior = default_prior("Normal", 0.0, 1.0)
    weight_spread: Prior = default_prior("Gamma", 2.0, 4.0)
    weight_noise: Prior = default_prior("LogNormal", -0.5, 0.5)
    strength_scale: Prior = default_prior("Gamma", 2.0, 6.0)

    result = CommunityFit
    container = Network

    def __post_init__(self) -> None:
        if self.blocks is not None and not is_prior(self.blocks):
            object.__setattr__(self, "blocks", require_block_count(self.blocks))
        elif is_prior(self.blocks) and (self.blocks.shape() or not self.blocks.is_discrete):
            raise TypeError("A prior for `blocks` must be a distribution of one whole number, such as Poisson(3).")
        require_family(self.family)
        if self.rate is not None and (not isinstance(self.rate, dist.Gamma) or self.rate.shape() or self.assortative):
            raise TypeError("`rate` must be a Gamma distribution of one number, and needs `assortative=False`.")
        for name, value in vars(self).items():
            if name in _SWITCHES and not isinstance(value, bool):
                raise TypeError(f"`{name}` must be True or False, not {value!r}.")
            if name not in (*_SWITCHES, "blocks", "family", "rate"):
                require_scalar_prior(name, value, positive=name != "weight_mean")

    @property
    def engines(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("nuts" if self.mixed else "gibbs", "svi", "point", "bootstrap")

    def bind(self, data: Any) -> BlockProblem:
        network = data if isinstance(data, Network) else Network(data)
        return BlockProblem(self, network, choose_family(network, self.family, rounded=True), self.mixed)

    def from_dataset(self, dataset: Any) -> Network:
        return Network.from_dataset(dataset)

    def simulate(self, like: Any, seed: int = 0) -> tuple[Network, Truth]:
        """Draw a network from the prior, with the nodes, direction, missing pairs and kind of weights of `like`."""
        problem, rng = self.bind(like), np.random.default_rng(seed)
        design = problem.design
        with seeded(rng):
            if self.mixed and not isinstance(design.blocks, int):
                design = design._replace(blocks=1 + int(rng.choice(len(design.blocks), p=np.exp(design.blocks))))
            drawn = unknowns(design, problem.observed.roles)
        values = {site: np.asarray(x) for site, x in drawn.items() if site != "width" and site not in design.fixed}
        if self.mixed:  # the program's form of the Dirichlet has a density but cannot be sampled
            values["membership"] = rng.dirichlet(np.full(drawn["width"], values["mixing"]), problem.data.n_nodes)
            values["block"] = values["membership"].argmax(axis=1)
        truth = Truth(problem, values)
        return problem.replicate(truth.draw, rng), truth

    def quantities(self, problem: Any, draws: Arrays, data: Network) -> Arrays:
        return network_quantities(problem, draws, data)
