"""A fitted latent space model's own verbs."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.attributes import ByNode, values_by_id
from bayesembed.deferred import nx
from bayesembed.models.networks.fit import NetworkFit
from bayesembed.models.networks.latent_space import symmetries
from bayesembed.models.networks.latent_space.problem import LatentSpaceProblem
from bayesembed.models.networks.latent_space.search.missing import missing_search
from bayesembed.models.networks.tie_rankings import Search
from bayesembed.posterior import ranking
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayesembed.models.networks.latent_space.newcomers.placed import PlacedFit
    from bayesembed.plots.point_map import PointMap
    from bayesembed.plots.report import Section

_NEEDED = 0.1  # of the variance. An axis that holds only noise often has half as much


class LatentSpaceFit(NetworkFit):
    _problem: LatentSpaceProblem

    def coefficients(self, prob: float = 0.9) -> pd.DataFrame:
        """The intercept, each covariate's coefficient in log odds per unit, and reciprocity, with intervals.

        `p_positive` is the probability that the number is above zero.
        """
        draws, shown = flatten(self._run.sites), ("intercept", "coefficient", "reciprocity")
        values = np.column_stack([draws[site] for site in shown if site in draws])
        names = ["intercept", *self._problem.structure.covariates.names, *["reciprocity"] * ("reciprocity" in draws)]
        table = _summarise(values, prob).assign(p_positive=(values > 0).mean(axis=0))
        return self._as_known(table.set_axis(pd.Index(names, name="term")))

    def nodes(self, prob: float = 0.9) -> pd.DataFrame:
        """The embedding with an interval for each coordinate, then each effect's mean, sd and interval.

        An effect includes what the node's own covariates add to it.
        """
        positions = self._problem.locations(self._run.sites)[1].reshape(self._n_draws, self.data.n_nodes, -1)
        parts = [
            _summarise(values, prob).add_suffix(f"_{axis}") for axis, values in enumerate(np.moveaxis(positions, 2, 0))
        ]
        effects = self._problem.node_effects(flatten(self._run.sites))
        parts += [_summarise(values, prob).add_prefix(f"{effect}_") for effect, values in effects.items()]
        return pd.concat(parts, axis=1).set_axis(self.data.nodes)

    def dimensions(self, prob: float = 0.9) -> pd.DataFrame:
        """The nodes' standard deviation along each principal axis of a draw, the widest first, with its interval.

        `share` is the axis's mean share of the variance, and `p_needed` the probability that this is over 10%.
        """
        spreads = symmetries.axis_spreads(flatten(self._run.sites)["position"], self._problem.structure)
        shares = spreads**2 / (spreads**2).sum(axis=1, keepdims=True)
        table = _summarise(spreads, prob).assign(share=shares.mean(axis=0), p_needed=(shares > _NEEDED).mean(axis=0))
        return self._as_known(table.rename_axis("axis"), "share")

    def communities(self) -> pd.DataFrame:
        """By node, its likeliest `community` and the `probability` of that. The largest community is number 0."""
        chances = self.memberships()
        table = pd.DataFrame({"community": chances.idxmax(axis=1), "probability": chances.max(axis=1)})
        return self._as_known(table, "community")

    def memberships(self) -> pd.DataFrame:
        """By node and community, the probability of belonging."""
        return pd.DataFrame(self._memberships, index=self.data.nodes, dtype=float).rename_axis(columns="community")

    def place(
        self,
        ties: Any = None,
        nodes: Any = None,
        *,
        observed: Literal["all", "listed"] | None = None,
        missing: Any = None,
        weight: Hashable | None = "weight",
        pair_attributes: Mapping[str, Any] | None = None,
        seed: int = 0,
        progress: bool = True,
    ) -> "PlacedFit":
        """Take in nodes that were not in the fit, without fitting again. The result covers old and new nodes.

        Args:
            ties: the newcomers' ties, in any form that `Network` reads. Without them nothing was observed.
            nodes: the newcomers' ids, or a table of their attributes. Any other unknown id is then refused.
            observed: whether "all" of a newcomer's pairs were observed, so that those not in `ties` have no tie, or
                only the "listed" ones, with weight 0 for no tie. The default is "all" if `ties` are given, unless the
                fitted network has a weight at every observed pair.
            missing: pairs of newcomers that were not observed.
            weight: as for `Network`. None counts every tie as 1.
            pair_attributes: the newcomers' values of the covariates of pairs, by name.
            seed: the same seed gives the same draws.
            progress: whether to show progress, once a few seconds have passed.
        """
        from bayesembed.models.networks.latent_space.newcomers.placed import place

        return place(self, ties, nodes, observed, missing, weight, pair_attributes or {}, seed, progress)

    def to_networkx(self) -> "nx.Graph":
        """The fitted network, with the columns of `nodes()` as attributes, and the mean position as `pos`."""
        graph, table = self.data.to_networkx(), self._estimates()
        places = table.filter(regex=r"^mean_\d").itertuples(index=False, name=None)
        for node, columns, place in zip(self.data.nodes, table.to_dict("records"), places, strict=True):
            graph.nodes[node].update(columns, pos=place)
        return graph

    def plot(
        self,
        color: ByNode | None = None,
        size: ByNode | None = None,
        labels: ByNode | bool = True,
        *,
        prob: float = 0.9,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the map, with a region of probability `prob` around each node.

        `color`, `size` and `labels` each take the name of a node attribute or of a column of `nodes()` or
        `communities()`, or a Series or dict by id. By default colours show the communities or else the two modes, and
        the best-connected nodes are labelled with their ids; `labels=False` labels none.
        """
        from bayesembed.plots.embedding import plot_embedding

        if isinstance(labels, bool):
            labels = None if labels else {}
        return plot_embedding(
            self._points,
            links=self.data.pairs,
            n_sources=self.data.n_sources,
            inner=self._problem.structure.inner,
            color=self._by_node(self._usual_color if color is None else color),
            size=self._by_node(size),
            labels=self._by_node(labels),
            prob=prob,
            ax=ax,
        )

    def plot_coefficients(self, prob: float = 0.9, *, ax: "Axes | None" = None) -> "Figure":
        """Draw `coefficients()`, without the intercept."""
        from bayesembed.plots.coefficients import plot_coefficients

        if (table := self.coefficients(prob).iloc[1:]).empty:
            raise TypeError("This fit has no coefficients to draw. Give the model a `formula`.")
        return plot_coefficients(table, prob, ax=ax)

    @cached_property
    def _memberships(self) -> NDArray[np.floating]:
        if not self._problem.structure.clusters:
            raise TypeError("This fit has no communities. Fit `be.LatentSpace(clusters=3)`, or `be.BlockModel()`.")
        return symmetries.match_clusters(flatten(self._run.sites), self._problem.structure).probabilities

    def _estimates(self) -> pd.DataFrame:
        if not self._problem.structure.clusters:
            return self.nodes()
        return self.nodes().assign(**self.communities().astype({"community": "category"}))

    @property
    def _usual_color(self) -> pd.Series | None:
        return self.communities()["community"].astype("category") if self._problem.structure.clusters else self._modes

    def _point_map(self) -> "PointMap":
        from bayesembed.plots.point_map import PointMap

        structure = self._problem.structure
        values = {"probability": self.communities()["probability"].to_numpy()} if structure.clusters else {}
        for effect, draws in self._problem.node_effects(flatten(self._run.sites)).items():
            values[effect] = draws.mean(axis=0)
            values |= {f"sd of {effect}": draws.std(axis=0)} if self._n_draws > 1 else {}
        return PointMap(
            self._points.set_axis(self._plain_ids),
            self._node_values(**values),
            attributes=self.data.attributes,
            weight=self._degrees,
            links=self.data.pairs,
            directed=self.data.directed,
            color=self._usual_color,
            shape=self._modes,
            inner=structure.inner,
        )

    def _highlights(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        if not self._problem.structure.covariates:
            return []
        return [Section("Coefficients", ["In log odds per unit, with 90% intervals."], table=self.coefficients())]

    def _missing_search(self) -> Search:
        return missing_search(self._problem.affinity, self.data)

    def _by_node(self, given: ByNode | None) -> pd.Series | None:
        if given is None:
            return None
        table = self.data.attributes
        if isinstance(given, str) and given not in table:
            table = table.assign(**{name: column.array for name, column in self._estimates().items()})
        return values_by_id(given, table, self.data.locate)


def _summarise(values: NDArray[np.floating], prob: float) -> pd.DataFrame:
    """Each column of draws."""
    return ranking.summarise(lambda columns: values[:, columns].astype(float), values.shape[1], len(values), prob)
