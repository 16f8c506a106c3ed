"""A fitted topic model's own verbs."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.errors import require_count
from bayesembed.inference.engine import Arrays
from bayesembed.models.text.topics.matching import stability
from bayesembed.models.text.topics.problem import TopicProblem
from bayesembed.posterior.checks import Check
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from bayesembed.plots.report import Section


_FEWEST_TEXTS_SHOWN = 3
_SPREAD = 200


class TopicFit(Fit):
    _problem: TopicProblem

    def topics(self, words: int = 10) -> pd.DataFrame:
        """Each topic's likeliest `words`, its `share` of the tokens, and its `stability` across chains, from 0 to 1."""
        corpus, tokens = self._problem.corpus, self._mean_tokens
        # Chains agree on a topic that is mostly prior, but they have found nothing.
        found = tokens >= 1 + corpus.n_words * self._matched["word_concentration"].mean()
        columns = {
            "words": [corpus.vocabulary[best].tolist() for best in self._best_words(words)],
            "share": tokens / tokens.sum(),
            "stability": np.where(found, stability(self._matched["word_chances"]), np.nan),
        }
        return pd.DataFrame(columns).rename_axis("topic")

    def coherence(self, words: int = 10) -> pd.Series:
        """How often each topic's likeliest words share a text (Mimno et al., 2011). Nearer to zero is better."""
        present = (self._problem.corpus.counts() > 0).astype(float).tocsc()
        values = []
        for best in self._best_words(words):
            together = (present[:, best].T @ present[:, best]).toarray()
            values.append(np.tril(np.log((together + 1) / together.diagonal().clip(1)), -1).sum())
        return pd.Series(values, name="coherence").rename_axis("topic")

    def mixtures(self) -> pd.DataFrame:
        """The posterior mean of each fitted text's share of each topic."""
        table = pd.DataFrame(self._mixture_moments[0], index=self._problem.corpus.index, copy=True)
        return table.rename_axis(columns="topic")

    @cached_property
    def _matched(self) -> Arrays:
        return self._problem.align(self._run.sites)

    @cached_property
    def _mixture_moments(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return self._problem.mixture_moments(flatten(self._matched))

    @cached_property
    def _mean_chances(self) -> NDArray[np.float64]:
        return self._matched["word_chances"].mean(axis=(0, 1), dtype=float)

    @cached_property
    def _mean_tokens(self) -> NDArray[np.float64]:
        rng = np.random.default_rng(0)
        assigned = (self._problem.token_topics(draw, rng) for draw in self._spread_of_draws())
        return np.mean([np.bincount(topics, minlength=self.model.topics) for topics in assigned], axis=0)

    def _spread_of_draws(self) -> Iterator[Arrays]:
        """Evenly spaced draws with matched topics, each as a stack of one."""
        draws = flatten(self._matched)
        for number in np.unique(np.linspace(0, self._n_draws - 1, _SPREAD).astype(int)):
            yield {site: x[number : number + 1] for site, x in draws.items()}

    def _best_words(self, words: int) -> NDArray[np.intp]:
        require_count("words", words)
        return np.argsort(-self._mean_chances, axis=1, kind="stable")[:, :words]

    def _shown_topics(self, words: int) -> pd.DataFrame:
        """The topics for a picture or a report, largest first, with no word that could give one text away."""
        corpus, table = self._problem.corpus, self.topics().drop(columns="words")
        distinct = corpus.counts()[np.flatnonzero(~corpus.texts.duplicated())]
        common = np.flatnonzero((distinct > 0).sum(axis=0) >= _FEWEST_TEXTS_SHOWN)
        best = common[np.argsort(-self._mean_chances[:, common], axis=1, kind="stable")[:, :words]]
        table.insert(0, "words", [", ".join(corpus.vocabulary[row]) for row in best])
        return table.sort_values("share", ascending=False, kind="stable")

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        about = (
            "Stability is the probability mass that two chains' versions of a topic share: near 1 they found the same "
            f"topic. Words that occur in fewer than {_FEWEST_TEXTS_SHOWN} different texts are not shown."
        )
        return [Section("Topics", [about], table=self._shown_topics(8).join(self.coherence()))]

    def _reported_check(self) -> Check:
        return self.check(n=100)
