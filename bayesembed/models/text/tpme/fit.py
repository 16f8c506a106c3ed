"""A fitted TPME's own verbs."""

from collections.abc import Iterable
from functools import cached_property
from itertools import cycle, islice
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.attributes import ByNode, values_by_id
from bayesembed.data.errors import DataError
from bayesembed.data.ids import locate
from bayesembed.models.text.topics.fit import TopicFit
from bayesembed.models.text.tpme.problem import TPMEProblem
from bayesembed.models.text.tpme.statistics import assortativity
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior import ranking
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesembed.plots.point_map import PointMap

_MAPS_SHOWN = 12
_RESAMPLES = 400  # of a Bayesian bootstrap over the messages


class TPMEFit(TopicFit):
    _problem: TPMEProblem

    def assortativity(self, attribute: ByNode, prob: float = 0.9) -> pd.DataFrame:
        """How far each topic's mail stays within the groups of an attribute: Newman's coefficient, from -1 to 1.

        `attribute` names a column of the people's table, or is a Series or dict by id. Its values are taken as
        categories, and people without one are left out. A link from a sender to a recipient counts towards the topic
        that explains it, and `links` is their mean number. The interval also allows for how few the messages are. A
        topic whose links lie within a single group has no coefficient.
        """
        tail, rng = ranking.tail_mass(prob), np.random.default_rng(0)
        groups = pd.factorize(self._by_person(attribute))[0]
        if groups.max() < 1:
            raise DataError("Assortativity needs an attribute with at least two values.")
        messages, recipients = self.data.recipients.nonzero()
        ends = np.stack([groups[self.data.senders[messages]], groups[recipients]])
        known, n_topics = (ends >= 0).all(axis=0), self.model.topics
        topics, ends, messages = self._link_topics[:, known], ends[:, known], messages[known]
        values = pd.DataFrame(
            assortativity(each, n_topics, ends, rng.standard_exponential(self.data.n_messages)[messages])
            for each in islice(cycle(topics), _RESAMPLES)
        )
        summary = values.mean(), values.std(), values.quantile(tail), values.quantile(1 - tail)
        table = pd.concat(summary, axis=1, keys=ranking.SCORE_COLUMNS).where(values.notna().mean() >= 0.5)
        table["links"] = np.bincount(topics.ravel(), minlength=n_topics) / len(topics)
        table = self._as_known(table, "links")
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

        shown = self._shown_topics(6)
        if topics is None:
            shown = shown.head(_MAPS_SHOWN)
        else:
            shown = shown.loc[locate(topics, {topic: topic for topic in shown.index}, "is not a topic of this fit")]
        positions = flatten(self._matched)["position"]
        maps, traffic = [positions[:, topic] for topic in shown.index], list(map(self._traffic, shown.index))
        colors = None if color is None else self._by_person(color)
        return plot_topic_maps(shown, self.data.people, maps, traffic, colors, prob)

    def _traffic(self, topic: int) -> Floats:
        """By sender and recipient, the mean number of links that the topic explains."""
        (messages, recipients), n = self.data.recipients.nonzero(), self.data.n_people
        cells = self.data.senders[messages] * n + recipients
        return np.bincount(cells, (self._link_topics == topic).mean(axis=0), n * n).reshape(n, n).astype(float)

    def _by_person(self, given: ByNode) -> pd.Series:
        return values_by_id(given, self.data.attributes, self.data.locate)

    @cached_property
    def _link_topics(self) -> NDArray[np.int16]:
        """By draw and link."""
        rng = np.random.default_rng(0)
        return np.stack([self._problem.link_topics(draw, rng) for draw in self._spread_of_draws()])

    def _description(self) -> list[str]:
        smooth = "This engine fits the smooth form, in which recipients that follow the same token are independent."
        return super()._description() + ([smooth] if self.engine.name in ("nuts", "svi") else [])

    def _point_map(self) -> "PointMap":
        from bayesembed.plots.topics import map_topics

        positions = flatten(self._matched)["position"]
        people = self.data.attributes.set_axis(self.data.people)
        return map_topics(self._shown_topics(6), people, positions, self._traffic)
