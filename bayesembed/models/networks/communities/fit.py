"""The verbs of a fit that has found communities."""

from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.attributes import ByNode, values_by_id
from bayesembed.data.tables import table_of_tuples, with_columns
from bayesembed.data.wording import counted
from bayesembed.inference.engine import Arrays
from bayesembed.models.networks.communities.matching import Matching
from bayesembed.models.networks.communities.problem import CommunityProblem
from bayesembed.models.networks.fit import NetworkFit
from bayesembed.posterior import ranking
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayesembed.plots.point_map import PointMap
    from bayesembed.plots.report import Section

_SURE, _WORTH_NAMING = 0.9, 0.005
_LISTED = 20  # communities, in a report


class CommunityFit(NetworkFit):
    _problem: CommunityProblem

    def communities(self, *, overlap: bool = False) -> pd.DataFrame:
        """By node, its likeliest `community` and the `probability` of that. Communities are numbered from the largest.

        With `overlap`, a node has a row for each community of which it is likelier than not to hold at least half as
        much as of any other. Only DER and mixed membership let a node be in several.
        """
        chances, nodes = self._matching.probabilities, np.arange(self.data.n_nodes)
        chosen = chances.argmax(axis=1)
        if overlap and (covers := self._problem.covers(self._draws, self._matching)):
            chances = sum(covers, np.zeros_like(chances)) / np.float32(self._n_draws)
            is_likeliest = chances.argmax(axis=1, keepdims=True) == np.arange(chances.shape[1])
            nodes, chosen = np.nonzero((chances > 0.5) | is_likeliest)
        columns = {"community": chosen, "probability": self._if_uncertain(chances[nodes, chosen].clip(max=1))}
        return pd.DataFrame(columns, index=self.data.nodes[nodes])

    def memberships(self) -> pd.DataFrame:
        """By node and community, the probability of belonging. Where memberships are mixed, the mean share."""
        return pd.DataFrame(self._share_moments[0], index=self.data.nodes, copy=True).rename_axis(columns="community")

    def embedding(self) -> pd.DataFrame:
        """The mean and standard deviation of each node's share in each community."""
        mean, square = self._share_moments
        moments = {"mean": mean, "sd": self._if_uncertain(np.sqrt((square - mean**2).clip(0)))}
        columns = {f"{name}_{number}": x[:, number] for number in range(mean.shape[1]) for name, x in moments.items()}
        return pd.DataFrame(columns, index=self.data.nodes)

    def together(self, pairs: pd.DataFrame | list[tuple[Any, Any]]) -> pd.Series:
        """For each `source` and `target`, the probability that they are in one block. No labels enter into it.

        If the modes of a bipartite network share ids, name two of one mode in full: `(("target", 1), ("target", 2))`.
        """
        table = with_columns(pairs if isinstance(pairs, pd.DataFrame) else table_of_tuples(pairs), ["source", "target"])
        sources, targets = (self.data.locate(table[role], role) for role in ("source", "target"))
        blocks, chances = self._draws["block"], np.empty(len(table))
        for rows in ranking.blocks(np.arange(len(table)), self._n_draws):
            chances[rows] = (blocks[:, sources[rows]] == blocks[:, targets[rows]]).mean(axis=0)
        return pd.Series(self._if_uncertain(chances), index=table.index, name="together")

    def block_count(self) -> pd.Series:
        """The probability of each number of blocks that hold some node."""
        if self.engine.name != "gibbs":
            raise TypeError("Only a fit with hard labels and engine='gibbs' has a posterior for the number of blocks.")
        counts = pd.Series(self._draws["blocks"], name="blocks").value_counts(normalize=True)
        return counts.sort_index().rename("probability")

    def rates(self, prob: float = 0.9, *, kind: str | None = None) -> pd.DataFrame:
        """For each two communities, the probability of a tie between average members, with its interval.

        `kind="weight"` gives the typical weight of such a tie. Draws that lack one of the communities are passed over.
        """
        problem, draws, tail = self._problem, self._draws, ranking.tail_mass(prob)
        if kind == "weight" and "weight_mean" not in draws:
            raise ValueError("This fit has no model of weights by community. Leave `kind` out.")
        chosen, (labels, homes, _) = problem.choose_kind(kind), self._matching
        held = [np.unique(self._likeliest[part]) for part in problem.modes]
        cells = pd.MultiIndex.from_product([held[0], held[-1]], names=["source", "target"])
        if not (self.data.directed or self.data.bipartite):
            cells = cells[cells.codes[0] <= cells.codes[1]]
        # Each community's own block in each draw, and whether the draw has one
        order, each = labels.argsort(), np.arange(self._n_draws)[:, None]
        present = np.take_along_axis(homes, order, axis=2) == np.arange(order.shape[2])
        for mode, part in enumerate(problem.modes):
            filled = np.zeros(present[:, mode].shape, bool)
            filled[each, draws["block"][:, part]] = True
            present[:, mode] &= np.take_along_axis(filled, order[:, mode], axis=1) | ("membership" in draws)

        table, score = np.full((len(cells), 4), np.nan), problem.cell_scores(draws, chosen)
        for rows in ranking.blocks(np.arange(len(cells)), self._n_draws):
            sources, targets = (cells[rows].get_level_values(end) for end in (0, 1))
            values = score(order[:, 0, sources], order[:, -1, targets])
            table[rows] = _summarise(values, present[:, 0, sources] & present[:, -1, targets], tail)
        table[:, 1:] = self._if_uncertain(table[:, 1:])
        return pd.DataFrame(table, index=cells, columns=ranking.SCORE_COLUMNS)

    def plot(self, labels: ByNode | bool = True, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the network by community, with each doubtful node as a pie of its probabilities.

        `labels` takes the name of a node attribute, or a Series or dict by id. By default the doubtful and the
        best-connected nodes are labelled with their ids; `labels=False` labels none.
        """
        from bayesembed.plots.communities import plot_communities

        names = (
            None
            if labels is True
            else values_by_id({} if labels is False else labels, self.data.attributes, self.data.locate)
        )
        return plot_communities(self._nodes, self.data.pairs, n_sources=self.data.n_sources, labels=names, ax=ax)

    def plot_adjacency(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the matrix of ties, in order of community."""
        from bayesembed.plots.adjacency import plot_adjacency

        network = self.data
        weights = network.weights if network.weighted else None
        return plot_adjacency(
            self._nodes, network.pairs, directed=network.directed, n_sources=network.n_sources, weights=weights, ax=ax
        )

    @cached_property
    def _draws(self) -> Arrays:
        return flatten(self._run.sites)

    @cached_property
    def _matching(self) -> Matching:
        return self._problem.match(self._draws)

    @property
    def _likeliest(self) -> NDArray[np.intp]:
        return self._matching.probabilities.argmax(axis=1)

    @cached_property
    def _share_moments(self) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        """The mean and the mean square."""
        if not (by_draw := self._problem.shares(self._draws, self._matching)):
            return self._matching.probabilities, self._matching.probabilities
        mean, square = reduce(np.add, (np.stack([x, x**2], dtype=float) for x in by_draw)) / self._n_draws
        return mean, square

    @cached_property
    def _nodes(self) -> pd.DataFrame:
        """The communities, with each node's second likeliest, by plain id."""
        others, nodes = self._matching.probabilities.copy(), np.arange(self.data.n_nodes)
        others[nodes, self._likeliest] = 0
        chance = others.max(axis=1)
        runner_up = np.where(chance > 0, others.argmax(axis=1), -1)
        table = self.communities().assign(runner_up=runner_up, runner_up_probability=chance)
        return table.set_axis(self._plain_ids)

    def _if_uncertain(self, values: Any) -> Any:
        """A single draw, such as a point estimate, gives no probabilities."""
        return values * np.float64(1 if self._n_draws > 1 else np.nan)

    def _description(self) -> list[str]:
        table = self.communities()
        found = f"Found {counted(table.community.nunique(), 'community', 'communities')}."
        if self.engine.name == "gibbs" and np.ptp(
            span := np.quantile(self._draws["blocks"], [0.05, 0.95], method="nearest")
        ):
            found += f" The draws have {span[0]} to {span[1]} blocks (90% interval)."
        if doubtful := int((table.probability < _SURE).sum()):
            found += f" For {counted(doubtful, 'node')} the probability of the likeliest is below {_SURE}."
        return [*super()._description(), found]

    def _point_map(self) -> "PointMap":
        from bayesembed.plots.communities import place_nodes
        from bayesembed.plots.point_map import PointMap

        nodes = self._nodes.reset_index(drop=True)
        runner_up = nodes.runner_up.where(nodes.runner_up_probability >= _WORTH_NAMING)
        second = {
            "runner-up": runner_up.astype("Int64"),
            "its probability": nodes.runner_up_probability.where(runner_up.notna()),
        }
        note = "Each community is drawn as a bunch, with its doubtful nodes outside. Distances have no exact meaning."
        return PointMap(
            place_nodes(self._nodes, self.data.pairs),
            self._node_values(probability=nodes.probability, **second),
            attributes=self.data.attributes,
            weight=self._degrees,
            links=self.data.pairs,
            directed=self.data.directed,
            color=nodes.community,
            shape=self._modes,
            ringed=(nodes.probability < _SURE).rename(f"under {_SURE:.0%} sure"),
            is_layout=True,
            notes=[note],
        )

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        nodes = self._nodes.iloc[np.argsort(-self._degrees, kind="stable")]
        groups = nodes.assign(name=nodes.index.map(str)).reset_index(drop=True).groupby("community")
        table = pd.DataFrame({"nodes": groups.size(), "mean probability": groups.probability.mean()}).dropna(axis=1)
        table["best-connected members"] = groups["name"].agg(lambda names: ", ".join(names[:5]))
        rest = [f"The largest {_LISTED} of {len(table):,}."] * (len(table) > _LISTED)
        return [
            Section("Communities", rest, table=table.head(_LISTED)),
            Section("Ties by community", figure=self.plot_adjacency()),
            *super()._findings(),
        ]


def _summarise(values: NDArray[np.float64], present: NDArray[np.bool_], tail: float) -> NDArray[np.float64]:
    """The mean, sd and interval of each column's present values."""
    counts, columns = present.sum(axis=0), np.arange(values.shape[1])
    masked = np.ma.masked_array(values, ~present)
    ordered = np.sort(masked.filled(np.nan), axis=0)
    outside = (tail * (counts - 1)).astype(int)
    moments = masked.mean(axis=0).filled(np.nan), masked.std(axis=0).filled(np.nan)
    return np.column_stack([*moments, ordered[outside, columns], ordered[counts - 1 - outside, columns]])
