"""The cross-domain model, as users configure it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesembed.data.errors import require_between, require_count
from bayesembed.data.pairs import Pairs
from bayesembed.inference.engine import Arrays
from bayesembed.inference.priors import Prior, default_prior, require_scalar_prior
from bayesembed.models.base import Model, Truth, seeded
from bayesembed.models.kernels.cross_domain.cca import MOST_COMPONENTS
from bayesembed.models.kernels.cross_domain.fit import CrossDomainFit
from bayesembed.models.kernels.cross_domain.luck import TRUE_LUCKS
from bayesembed.models.kernels.cross_domain.problem import SPACES, CrossDomainProblem
from bayesembed.models.kernels.cross_domain.program import unknowns
from bayesembed.models.kernels.cross_domain.weights import WEIGHTINGS
from bayesembed.models.quantities import PROBES, identified, probing, scored


class _Saved(NamedTuple):
    dataset: Any


@dataclass(frozen=True, eq=False, repr=False)
class CrossDomain(Model[CrossDomainFit]):
    """Matches bags of words across two domains, after Yoshikawa, Iwata, Sawada and Yamada (2015).

    Each word has a vector, a bag is the kernel mean embedding of its words' vectors, and partners are near in MMD.

    Args:
        dim: the number of dimensions. By default up to 256 for the linear kernel, and 12 for the Gaussian.
        kernel: "linear" takes the vectors from CCA, and learns on held-out pairs how far to trust them. "gaussian" is
            the published form, which samples every vector. It suits a few hundred words at most.
        weights: how much a word counts: "equal", by its "rarity", or also by its "association" with the other side.
            "auto" is whichever of the last two does better on held-out pairs, and "rarity" for the Gaussian kernel.
        ridge: the penalty of CCA, for bags of length 1.
        temperature: the prior of the inverse temperature, which multiplies closeness to give log odds.
        crowding: linear kernel: the prior of how much a bag is held back for being near many others.
        doubt: linear kernel: the prior of the squared length, against the usual, below which a mean vector says little.
        length_scale: Gaussian kernel: the prior of its width. Each coordinate of a vector is standard normal.
    """

    dim: int | None = None
    _: KW_ONLY
    kernel: str = "linear"
    weights: str = "auto"
    ridge: float = 1.0
    temperature: Prior = default_prior("LogNormal", 3.0, 1.0)
    crowding: Prior = default_prior("Normal", 0.5, 0.5)
    doubt: Prior = default_prior("LogNormal", -2.0, 1.0)
    length_scale: Prior = default_prior("LogNormal", 1.0, 0.5)

    engines = ("nuts", "svi", "point", "bootstrap")
    result = CrossDomainFit
    container = Pairs

    def __post_init__(self) -> None:
        if self.dim is not None:
            require_count("dim", self.dim)
            if self.dim > MOST_COMPONENTS:
                raise ValueError(f"`dim` can be at most {MOST_COMPONENTS:,}, not {self.dim:,}.")
        for name, choices in (("kernel", tuple(SPACES)), ("weights", ("auto", *WEIGHTINGS))):
            if getattr(self, name) not in choices:
                raise ValueError(f"`{name}` can be {', '.join(map(repr, choices))}, not {getattr(self, name)!r}.")
        if (self.kernel, self.weights) == ("gaussian", "association"):
            raise ValueError("Weights by association must be judged on held-out pairs, which needs `kernel='linear'`.")
        require_between("ridge", self.ridge)
        for name in ("temperature", "crowding", "doubt", "length_scale"):
            require_scalar_prior(name, vars(self)[name], positive=name != "crowding")

    def bind(self, data: Any) -> CrossDomainProblem:
        if isinstance(data, CrossDomainProblem):
            return data
        if not isinstance(data, _Saved):
            return CrossDomainProblem(self, data if isinstance(data, Pairs) else Pairs(data))
        problem = CrossDomainProblem(self, Pairs.from_dataset(data.dataset))
        problem.space.restore(data.dataset)
        return problem

    def from_dataset(self, dataset: Any) -> _Saved:
        return _Saved(dataset)

    def simulate(self, like: Any, seed: int = 0) -> tuple[Pairs, Truth]:
        """Draw from the prior, and let each source of `like` pick a partner among its targets.

        Under the linear kernel, the true word vectors are those that CCA finds in `like`.
        """
        problem, rng = self.bind(like), np.random.default_rng(seed)
        with seeded(rng):
            drawn = unknowns(problem.space.priors, problem.space.shape)
        values = {site: np.asarray(x, float) for site, x in drawn.items()}
        truth = Truth(problem, values | {"luck": np.array(rng.integers(TRUE_LUCKS))})
        return problem.replicate(truth.draw, rng), truth

    def template(self, like: Any) -> CrossDomainProblem:
        return self.bind(like)

    @property
    def ranks_likelihood(self) -> bool:
        return self.kernel != "linear"

    def quantities(self, problem: Any, draws: Arrays, data: Pairs) -> Arrays:
        """The scalars of the linear kernel refer to vectors that each fit learns anew, so only scores compare."""
        sources, targets = probing().integers(data.n_pairs, size=(2, PROBES))
        table = pd.DataFrame({"source": data.source.take(sources).cells, "target": data.offered.take(targets).cells})
        found = scored(problem, draws, table)
        if self.kernel == "linear":
            return found
        return found | scored(problem, draws, table, "closeness") | identified(problem, draws)
