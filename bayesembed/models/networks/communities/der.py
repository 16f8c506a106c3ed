"""DER as a model: its communities, with rates fitted to them so that ties can be predicted."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.errors import DataError, require_count
from bayesembed.data.network import Network
from bayesembed.data.wording import counted
from bayesembed.inference.bootstrap import Bootstrap
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.models.base import Model
from bayesembed.models.networks.communities.fit import CommunityFit
from bayesembed.models.networks.communities.matching import Labels, Matching
from bayesembed.models.networks.communities.pairs import roles_held
from bayesembed.models.networks.communities.problem import CommunityProblem, require_block_count
from bayesembed.models.networks.families import Binary
from bayesembed.models.networks.statistics import default_statistics
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.diffusion import diffusion_partition, memberships, overlapping_blocks
from bayesembed.posterior.problem import Statistic

MOST_CELLS = 50_000_000  # nodes times blocks
_WORK = 3e7  # for each chain, where a search costs ties times blocks times steps
_FEWEST_REPLICATES, _MOST_REPLICATES, _MOST_RESTARTS = 13, 40, 20
_PSEUDO_TIES, _IMPUTATIONS = 0.5, 10


@dataclass(frozen=True, eq=False, repr=False)
class DER(Model[CommunityFit]):
    """Kozdoba and Mannor's diffusion entropy reducer: nodes whose random walks end up alike form a community.

    Args:
        blocks: the number of communities.
        walk: the length of the longest walks. Overlapping communities show best at 2.
        restarts: the searches of each chain. By default 20, or fewer on a large network.
    """

    blocks: int
    _: KW_ONLY
    walk: int = 5
    restarts: int | None = None

    engines = ("bootstrap", "point")
    result = CommunityFit
    container = Network

    def __post_init__(self) -> None:
        object.__setattr__(self, "blocks", require_block_count(self.blocks))
        require_count("walk", self.walk)
        if self.restarts is not None:
            require_count("restarts", self.restarts)

    def bind(self, data: Any) -> "DERProblem":
        network = data if isinstance(data, Network) else Network(data)
        if network.directed:
            raise DataError(
                "DER needs an undirected network. Pass `be.Network(data, directed=False)`, or use BlockModel."
            )
        if (network.weights < 0).any():
            source, target, weight = network.edges.iloc[network.weights.argmin()]
            raise DataError(
                f"The tie from {source!r} to {target!r} weighs {weight:g}, and a random walk cannot follow a negative "
                "weight. Drop such ties, or use BlockModel."
            )
        return DERProblem(self, network, Binary())

    def from_dataset(self, dataset: Any) -> Network:
        return Network.from_dataset(dataset)


class DERProblem(CommunityProblem):
    def describe(self) -> list[str]:
        model = f"DER with {counted(self.model.blocks, 'block')} and walks of up to {counted(self.model.walk, 'step')}."
        model += " It splits any network, even a random one, and then rates contrast too much."
        if len(self.data.missing):
            model += " Walks do not cross missing pairs."
        return [self.data.describe(), *self.data.notes, model]

    def admit(self, engine: Engine) -> None:
        super().admit(engine)
        if self.data.n_nodes * self.model.blocks > MOST_CELLS:
            raise DataError(f"For DER, nodes times blocks can be at most {MOST_CELLS:,}. Use BlockModel.")

    def default_engine(self) -> Engine:
        return Bootstrap(max_draws=int(np.clip(self._affordable_searches, _FEWEST_REPLICATES, _MOST_REPLICATES)))

    def target(self) -> Target:
        restarts = self.model.restarts or int(np.clip(self._affordable_searches / 2, 1, _MOST_RESTARTS))
        return Target(None, {}, search=lambda: _Diffusion(self, np.ones(self.data.n_ties), restarts))

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        emphasis = rng.standard_exponential(self.data.n_ties)
        return Target(None, {}, search=lambda: _Diffusion(self, emphasis, 1, estimate["block"][0]))

    def shares(self, draws: Arrays, matching: Matching) -> Iterator[Floats]:
        return self._by_draw(memberships, draws, matching)

    def covers(self, draws: Arrays, matching: Matching) -> Iterator[NDArray[np.bool_]]:
        return self._by_draw(overlapping_blocks, draws, matching)

    def statistics(self) -> dict[str, Statistic]:
        return dict(default_statistics(self.data.with_ties(self.data.pairs, np.ones(self.data.n_ties))))

    @property
    def _affordable_searches(self) -> float:
        return _WORK / ((self.data.n_ties + 1) * self.model.blocks * self.model.walk)

    @property
    def _kinds(self) -> tuple[str, ...]:
        return ("tie",)

    def _by_draw(self, measure: Callable[..., Any], draws: Arrays, matching: Matching) -> Iterator[Any]:
        adjacency, width = self.data.adjacency(), matching.probabilities.shape[1]
        return (
            measure(adjacency, row, width, self.model.walk) for row in self.renumber(draws["block"], matching.homes)
        )


@dataclass
class _Diffusion:
    problem: DERProblem
    emphasis: Floats  # how much each tie counts
    restarts: int
    start: NDArray[Any] | None = None

    def best(self, rng: Generator) -> tuple[float, Arrays]:
        network, model = self.problem.data, self.problem.model
        # With a mean weight of 1 the objective is in nats.
        weights = self.emphasis * network.weights * (network.n_ties / (network.weights.sum() or 1))
        adjacency = network.with_ties(network.pairs, weights).adjacency()
        labels, objective = diffusion_partition(adjacency, model.blocks, model.walk, self.restarts, rng, self.start)
        if self.start is not None:  # nothing places an isolate, so each replicate puts it with a random node
            labels = np.where(adjacency.sum(axis=1) > 0, labels, rng.choice(labels, len(labels)))
        used, blocks = np.unique(labels, return_inverse=True)
        sites = {"blocks": np.array(len(used)), "block": blocks.astype(np.int16)}
        return objective, {site: x[None] for site, x in (sites | _fit_rates(network, blocks, self.emphasis)).items()}


def _fit_rates(network: Network, blocks: Labels, emphasis: Floats) -> Arrays:
    """The degree-corrected block model's parameters for a given partition, by expectation-maximisation.

    A tie stands for at least one event, and nothing is known of the events at missing pairs and self-loops.
    """
    roles, width = roles_held(network), int(blocks.max()) + 1
    loops = np.repeat(np.arange(network.n_nodes * (not network.bipartite)), 2).reshape(-1, 2)
    ends = np.concatenate([network.pairs, network.missing, loops])
    sizes = np.array([np.bincount(blocks, held, width) for held in roles])
    events = np.pad(emphasis, (0, len(ends) - network.n_ties))
    for _ in range(_IMPUTATIONS):
        cells = np.bincount(blocks[ends] @ (width, 1), events, width**2).reshape(width, width) + _PSEUDO_TIES / width
        rate = (cells if network.bipartite else cells + cells.T) / np.outer(sizes[0], sizes[-1]).clip(1)
        degrees = np.bincount(ends.ravel(), events.repeat(2), network.n_nodes) + _PSEUDO_TIES
        means = np.array([np.bincount(blocks, degrees * held, width) for held in roles]) / sizes.clip(1)
        activity = np.divide(degrees, means[:, blocks], out=np.zeros(roles.shape), where=roles)
        events = activity[0, ends[:, 0]] * activity[-1, ends[:, 1]] * rate[*blocks[ends].T]
        events[: network.n_ties] *= 1 + emphasis / np.expm1(events[: network.n_ties].clip(max=100))
        events[len(ends) - len(loops) :] /= 2
    return {"rate": rate.astype(np.float32), "activity": activity.astype(np.float32)}
