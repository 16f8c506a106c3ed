"""A fitted TPME's own verbs."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.attributes import ByNode, values_by_id
from bayesembed.data.errors import DataError
from bayesembed.data.ids import locate
from bayesembed.models.text.topics.fit import TopicFit
from bayesembed.models.text.tpme.problem import TPMEProblem
from bayesembed.posterior import ranking
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesembed.plots.report import Section

_MAPS_SHOWN = 12
_DRAWS_FOR_TRAFFIC = 200


class TPMEFit(TopicFit):
    _problem: TPMEProblem

    def assortativity(self, attribute: ByNode, prob: float = 0.9) -> pd.DataFrame:
        """How far each topic's mail stays within the groups of an attribute: Newman's coefficient, from -1 to 1.

        `attribute` names a column of the people's table, or is a Series or dict by id. Its values are taken as
        categories, and people without one are left out. A message counts towards a topic by its share of tokens.
        """
        ranking.tail_mass(prob)
        groups = pd.factorize(self._by_person(attribute))[0]
        if groups.max() < 1:
            raise DataError("Assortativity needs an attribute with at least two values.")
        known, links = groups >= 0, self.data.recipients.tocoo()
        senders = self.data.senders[links.row]
        counted = known[senders] & known[links.col]
        messages, ends = links.row[counted], (groups[senders[counted]], groups[links.col[counted]])
        values = [_assortativity(shares[messages], *ends) for shares in self._token_shares()]
        table = ranking.summarise(lambda rows: np.array(values)[:, rows], self.model.topics, len(values), prob)
        table.attrs = {"attribute": attribute if isinstance(attribute, str) else "the attribute", "prob": prob}
        return table.rename_axis("topic")

    def plot_assortativity(self, attribute: ByNode, prob: float = 0.9) -> "Figure":
        """Draw `assortativity` for the largest topics, beside their words."""
        from bayesembed.plots.topics import plot_assortativity

        table = self.assortativity(attribute, prob)
        return plot_assortativity(self._shown_topics(5).join(table), **table.attrs)

    def plot(self, color: ByNode | None = None, topics: Iterable[int] | None = None, *, prob: float = 0.9) -> "Figure":
        """Small maps of the people who write or read about each topic. By default, of the twelve largest topics.

        `color` names a column of the people's table, or is a Series or dict by id.
        """
        from bayesembed.plots.topics import plot_topic_maps

        shown, n = self._shown_topics(6), self.data.n_people
        if topics is None:
            shown = shown.head(_MAPS_SHOWN)
        else:
            shown = shown.loc[locate(topics, {topic: topic for topic in shown.index}, "is not a topic of this fit")]
        links = self.data.recipients.tocoo()
        cells, shares = self.data.senders[links.row] * n + links.col, self._mixture_moments[0]
        traffic = [np.bincount(cells, shares[links.row, topic], n * n).reshape(n, n) for topic in shown.index]
        maps = [self._points.loc[topic] for topic in shown.index]
        return plot_topic_maps(shown, maps, traffic, None if color is None else self._by_person(color), prob)

    def _by_person(self, given: ByNode) -> pd.Series:
        return values_by_id(given, self.data.attributes, self.data.locate)

    def _token_shares(self) -> Iterable[NDArray[np.float64]]:
        """The share of each message's tokens in each topic, for a spread of draws."""
        draws, rng = flatten(self._matched), np.random.default_rng(0)
        for number in np.unique(np.linspace(0, self._n_draws - 1, _DRAWS_FOR_TRAFFIC).astype(int)):
            draw = {site: x[number : number + 1] for site, x in draws.items()}
            counts = self._problem.tally(self._problem.token_topics(draw, rng))
            yield counts / counts.sum(axis=1, keepdims=True)

    def _description(self) -> list[str]:
        smooth = "This engine fits the smooth form, in which recipients that follow the same token are independent."
        return super()._description() + ([] if self.engine.name == "gibbs" else [smooth])

    def _overview(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        return [*super()._overview(), Section("", figure=self.plot())]


def _assortativity(weights: NDArray[np.float64], *ends: NDArray[np.intp]) -> NDArray[np.float64]:
    """For each column of weights of links between groups. It is 0 where the links give no contrast."""
    weights = weights / weights.sum(axis=0).clip(1e-300)
    sent, received = (pd.DataFrame(weights).groupby(end).sum() for end in ends)
    by_chance = (sent * received).sum().to_numpy()
    return (weights[ends[0] == ends[1]].sum(axis=0) - by_chance) / np.maximum(1 - by_chance, 1e-9)
