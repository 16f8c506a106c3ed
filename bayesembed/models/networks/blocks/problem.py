"""The block model bound to one network."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesembed.data.errors import DataError
from bayesembed.data.network import Network
from bayesembed.data.wording import counted
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.gibbs import Gibbs
from bayesembed.inference.nuts import NUTS
from bayesembed.inference.priors import Prior
from bayesembed.inference.svi import SVI
from bayesembed.models.networks.blocks.accelerator import Collapsed, Resampled
from bayesembed.models.networks.blocks.counting import log_prior_of_count
from bayesembed.models.networks.blocks.program import Design, Observed, cells, evenness_by_role, program
from bayesembed.models.networks.communities.pairs import roles_held
from bayesembed.models.networks.communities.problem import CommunityProblem
from bayesembed.models.networks.families import Binary, Family, Ordinal, Real, Rounded
from bayesembed.models.networks.queries import with_zeros_as_ties
from bayesembed.models.networks.units import hidden
from bayesembed.posterior.units import Units

NUTS_UP_TO = 300  # nodes, for mixed membership and engine="auto"
MOST_MIXED_CELLS = 20_000_000  # blocks times nodes and links

_WORK = 8e9  # for each chain, in rough nanoseconds reckoned from the sizes, so that no clock decides the draws
_FEWEST_SWEEPS, _MOST_SWEEPS, _MOST_WARMUP = 150, 16_500, 500
_MOST_DRAWS, _DRAW_MEMORY = 5500, 2**27


class BlockProblem(CommunityProblem):
    def __init__(self, model: Any, network: Network, family: Family, mixed: bool) -> None:
        super().__init__(model, network, family)
        self.mixed, self.scores_cheaply = mixed, not mixed

    def for_engine(self, engine: Engine) -> "BlockProblem":
        return BlockProblem(self.model, self.data, self.family, mixed=True) if engine.name == "svi" else self

    def describe(self) -> list[str]:
        model = self.model
        kinds = {
            "degree-corrected": model.degree_corrected,
            "assortative": model.assortative,
            "mixed-membership": model.mixed,
        }
        kind = ", ".join(name for name, holds in kinds.items() if holds) or "plain"
        size = counted(model.blocks, "block") if isinstance(model.blocks, int) else "an unknown number of blocks"
        sentences = [f"A{'n' * kind.startswith('a')} {kind} block model with {size}, for {self.family.name} ties."]
        if not self.family.has_zeros:
            sentences.append("Every observed pair has a weight, so the score is the expected weight.")
        if self.mixed and not model.mixed:
            sentences.append("Gradients cannot move hard labels, so the model was relaxed to mixed membership.")
        if self.mixed and not isinstance(model.blocks, int):
            sentences.append("A short chain with hard labels chose the number of blocks, which was then held fixed.")
        return [self.data.describe(), *self.data.notes, " ".join(sentences)]

    @cached_property
    def observed(self) -> Observed:
        network = self.data if self.family.has_zeros else with_zeros_as_ties(self.data)
        bounds = self.family.bounds(network.weights) if isinstance(self.family, Real) else np.empty((0, 2))
        return Observed(roles_held(network), network.pairs, network.missing, bounds, np.ones(network.n_ties))

    @cached_property
    def design(self) -> Design:
        model, has_zeros = self.model, self.family.has_zeros
        priors: dict[str, Prior] = {}
        fixed: dict[str, float] = {}
        if has_zeros and model.rate is not None:
            fixed = dict.fromkeys(("within_ties", "between_ties"), float(model.rate.mean) * self.data.n_nodes)
            fixed |= dict.fromkeys(("within_shape", "between_shape"), float(model.rate.concentration))
        elif has_zeros:
            priors |= {"within_ties": model.within_ties, "between_ties": model.between_ties}
            if not model.assortative:
                priors |= {"within_shape": model.within_shape, "between_shape": model.between_shape}
        if has_zeros and model.degree_corrected:
            priors |= dict.fromkeys(("evenness", "target_evenness")[: len(self.observed.roles)], model.evenness)
        if not isinstance(self.family, Binary):
            priors |= dict.fromkeys(("within_weight", "between_weight"), model.weight_mean)
            priors |= {"weight_noise": model.weight_noise}
            priors |= {} if model.assortative else {"weight_spread": model.weight_spread}
            priors |= {"strength_scale": model.strength_scale} if model.degree_corrected else {}
        return Design(
            blocks=model.blocks if isinstance(model.blocks, int) else log_prior_of_count(model.blocks),
            priors=priors | ({"mixing": model.mixing} if self.mixed else {}),
            fixed=fixed,
            degree_corrected=model.degree_corrected,
            assortative=model.assortative,
            mixed=self.mixed,
            bipartite=self.data.bipartite,
            has_zeros=has_zeros,
            rounded=isinstance(self.family, Rounded | Ordinal),
        )

    def target(self) -> Target:
        if self.mixed:
            return self._mixed_target
        arguments, collapsed = {"observed": self.observed}, self._collapsed
        declared = partial(program, self.design)
        return Target(declared, arguments, sweep=lambda: collapsed, search=lambda: collapsed, memory=_DRAW_MEMORY)

    def without(self, units: Units) -> "BlockProblem":
        return BlockProblem(self.model, hidden(self.data, units), self.family, self.mixed)

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        """Ties are reweighted. Networks simulated from the estimate would forget which nodes are doubtful."""
        if not self.mixed:
            return Target(None, {}, search=lambda: Resampled(self._collapsed, estimate))
        emphasis = rng.standard_exponential(len(self.observed.ties))
        return self.target()._replace(arguments={"observed": self.observed._replace(emphasis=emphasis)})

    @cached_property
    def _collapsed(self) -> Collapsed:
        return Collapsed(self.design, self.observed)

    @cached_property
    def _mixed_target(self) -> Target:
        guess = self._collapsed.typical(self._sweeps // 30, np.random.default_rng(0))  # where all chains begin
        width = self.design.blocks if isinstance(self.design.blocks, int) else int(guess["blocks"][0])
        if width * (self.data.n_nodes + self.data.n_ties + len(self.data.missing)) > MOST_MIXED_CELLS:
            raise DataError(
                f"With mixed membership, blocks times nodes and ties can be at most {MOST_MIXED_CELLS:,}, and this "
                f"network has {width:,} blocks. Lower `blocks`, or use hard labels and engine='gibbs'."
            )
        design = self.design._replace(blocks=width)
        return Target(
            partial(program, design),
            {"observed": self.observed},
            start=partial(_near, design, guess, width, len(self.observed.roles)),
        )

    @property
    def _sweeps(self) -> int:
        work = 1500 * self.data.n_nodes + 250 * (self.data.n_ties + len(self.data.missing))
        return int(np.clip(_WORK / work, _FEWEST_SWEEPS, _MOST_SWEEPS))

    def default_engine(self) -> Engine:
        if self.mixed:
            return NUTS(target_accept=0.9) if self.data.n_nodes <= NUTS_UP_TO else SVI()
        sweeps = self._sweeps
        warmup, thin = min(sweeps // 3, _MOST_WARMUP), -(-sweeps // _MOST_DRAWS)
        return Gibbs(warmup=warmup, thin=thin, max_draws=(sweeps - warmup) // thin)


def _near(design: Design, guess: Arrays, width: int, n_roles: int, rng: Generator) -> Arrays:
    """Starting values for mixed membership, from a stack of one draw with hard labels."""
    values = {site: x[0] for site, x in guess.items()}
    start = {site: values[site] for site in design.priors if site in values} | {"mixing": np.array(0.15)}
    start["membership_free"] = rng.normal(np.where(values["block"][:, None] == np.arange(width), 0.8, -1.5), 0.3)
    for site in ("rate", "weight_mean"):
        if site in values and not design.assortative:
            start[f"{site}_free"] = np.pad(values[site], (0, width - len(values[site])), "mean")[cells(width, n_roles)]
    if "activity" in values:
        logs = np.log(np.where(values["activity"] > 0, values["activity"], 1))
        start["activity_standard"] = logs * np.sqrt(evenness_by_role(values, n_roles))
    if "strength" in values:
        start["strength_standard"] = values["strength"] / values["strength_scale"]
    return start
