"""The verbs and the report that all fits to a network share."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesembed.models.networks import centrality
from bayesembed.posterior.fit import Fit

if TYPE_CHECKING:
    from bayesembed.plots.report import Section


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

    def _overview(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        return [*super()._overview(), Section("", figure=self.plot())]

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        check, sections = self.check(), []
        hub = self.data.nodes[np.bincount(self.data.pairs.ravel(), minlength=1).argmax()]
        if len(best := self.rank(source=hub)):
            about = f"The best candidates for {hub}, the node with the most ties."
            sections.append(Section("Ranking", [about], figure=self.plot_ranking(best)))
        about = (
            f"The network against {len(check.replicated)} others simulated from the fit. "
            "A p-value near 0 or 1 marks something that the model misses."
        )
        single = [name for name, bins in check.panels.items() if name in bins]
        return [*sections, Section("Checks", [about], table=check.table.loc[single], figure=check.plot())]
