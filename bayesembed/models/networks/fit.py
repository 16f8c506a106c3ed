"""The verbs and the report that all fits to a network share."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.roles import ROLES
from bayesembed.models.networks import centrality
from bayesembed.models.networks.tie_rankings import Search, TieRanking
from bayesembed.posterior.checks import Check
from bayesembed.posterior.fit import REPLICATES, Fit
from bayesembed.posterior.problem import Statistic, flatten

if TYPE_CHECKING:
    from bayesembed.plots.report import Section

# In nodes plus ties: of one network, and of all the replicates of a check.
_THREADS_FROM, _CHECKED_SIZE = 20_000, 60_000_000
_FEWEST_REPLICATES = 20


class NetworkFit(Fit):
    def rank_nodes(
        self,
        by: str | centrality.GraphFunction = "degree",
        k: int = 10,
        *,
        mode: str | None = None,
        weighted: bool = False,
        n: int | None = None,
        prob: float = 0.9,
        seed: int = 0,
        progress: bool = True,
    ) -> pd.DataFrame:
        """The `k` leading nodes, with the columns of `rank`, and a centrality's `observed` value in the data.

        Args:
            by: a node effect of the model, such as "popularity". Or a centrality, which is found in networks drawn
                from the fit: "degree", "pagerank", "betweenness", another of networkx's by name, or a function from
                a networkx graph to a dict by node.
            mode: whose ranking a bipartite network gives, "source" (the default) or "target".
            weighted: whether a named centrality uses the weights, as strengths. Paths then have steps of 1 / weight.
            n: the number of networks. By default from 400 down to 50, the more each one costs.
        """
        return centrality.rank_nodes(
            self, by, k, mode=mode, weighted=weighted, n=n, prob=prob, seed=seed, progress=progress
        )

    def missing_ties(self, k: int = 10, *, prob: float = 0.9, seed: int = 0) -> pd.DataFrame:
        """The `k` likeliest ties among all pairs that have no known one, unobserved pairs included.

        The columns are those of `rank_rows`, with ranks among all such pairs. The table's `attrs` say how many `draws`
        were used, whether the search was `exhaustive`, and whether it has `exact_ranks`: in a large latent space, a
        rank that lies thousands deep in some draw is estimated from a sample of pairs, which `seed` decides.
        """
        return self._tie_ranking(k, prob).missing(self._missing_search(), seed)

    def surprising_ties(self, k: int = 10, *, prob: float = 0.9) -> pd.DataFrame:
        """The `k` ties that the model finds least probable. In each draw, rank 1 is the least probable of all ties."""
        return self._tie_ranking(k, prob).surprising()

    def check(
        self,
        statistics: Mapping[str, Statistic] | Iterable[str] | None = None,
        *,
        n: int | None = None,
        prob: float = 0.9,
        seed: int = 0,
    ) -> Check:
        """Compare the network with `n` simulated ones: by default 200, falling to 50 at a million ties.

        `statistics` names some of the model's own, or maps names to functions of a Network that return a number.
        """
        affordable = int(np.clip(_CHECKED_SIZE // self._size // 10 * 10, _FEWEST_REPLICATES, REPLICATES))
        check = super().check(statistics, n=affordable if n is None else n, prob=prob, seed=seed)
        if n is not None or affordable == REPLICATES:
            return check
        few = f"A network of this size gets {affordable} replicates, not {REPLICATES}. Pass `n` for finer p-values."
        return replace(check, note=f"{check.note} {few}".lstrip())

    def _tie_ranking(self, k: int, prob: float) -> TieRanking:
        return TieRanking(self._problem, flatten(self._run.sites), k, prob, self._threads)

    def _missing_search(self) -> Search | None:
        """A way to the likeliest missing ties that does not visit every pair, if the model has one."""
        return None

    @property
    def _size(self) -> int:
        return self.data.n_nodes + self.data.n_ties

    @property
    def _threads_pay(self) -> bool:
        return self._size >= _THREADS_FROM

    def _node_values(self, **estimates: Any) -> pd.DataFrame:
        """What hovering over a node shows."""
        return pd.DataFrame({**estimates, "ties": self._degrees})

    @property
    def _degrees(self) -> NDArray[np.intp]:
        return np.bincount(self.data.pairs.ravel(), minlength=self.data.n_nodes)

    @property
    def _modes(self) -> pd.Series | None:
        is_source = np.arange(self.data.n_nodes) < self.data.n_sources
        return pd.Series(np.where(is_source, *ROLES), self.data.nodes, name="mode") if self.data.bipartite else None

    @property
    def _plain_ids(self) -> pd.Index:
        """Without the modes that tell apart the two users of one id."""
        return self.data.sources.append(self.data.targets) if self.data.bipartite else self.data.nodes

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        hub = self.data.nodes[self._degrees.argmax()]
        if not len(best := self.rank(source=hub)):
            return []
        about = f"The best candidates for {hub}, the node with the most ties."
        return [Section("Ranking", [about], figure=self.plot_ranking(best))]
