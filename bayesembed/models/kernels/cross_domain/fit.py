"""A fitted cross-domain model's own verbs."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.bags import Bags, holds_counts, is_matrix
from bayesembed.data.errors import require_count
from bayesembed.data.ids import as_index
from bayesembed.data.sides import SIDES
from bayesembed.models.kernels.cross_domain.problem import CrossDomainProblem
from bayesembed.models.kernels.cross_domain.weights import SPARE
from bayesembed.posterior import ranking
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayesembed.plots.point_map import PointMap
    from bayesembed.plots.report import Section

_MOST_EXPLAINING = 1000  # draws


class CrossDomainFit(Fit):
    _problem: CrossDomainProblem

    def rank(
        self,
        k: int = 10,
        by: str = "mean",
        candidates: Any = None,
        *,
        prob: float = 0.9,
        seed: int = 0,
        kind: str | None = None,
        **fields: Any,
    ) -> pd.DataFrame:
        """Give a `source` or a `target`, and `candidates` for the other: by default, the fitted ones.

        Each is a text, a list of tokens, or a vector or dict of counts. Candidates may also be the rows of a matrix.
        Texts become the index. Counts are labelled by their row.
        """
        ranked = self._problem.open_field(fields)
        labels, cells = self._choices(self._bags[ranked], candidates)
        table = pd.DataFrame({name: as_index([value]).repeat(len(cells)) for name, value in fields.items()})
        best = self.rank_rows(table.assign(**{ranked: cells}), None, k, by, prob, seed, kind=kind)
        return best.drop(columns=list(SIDES)).set_axis(labels[best.index].rename(ranked))

    def explain(self, source: Any, target: Any, k: int = 10, *, pairs: bool = False, prob: float = 0.9) -> pd.DataFrame:
        """The `k` words of each side that add most to the two bags' inner product, or the `k` such `pairs` of words.

        All the words of one side add up to that product, and so do all the pairs. Intervals are those of the vectors.
        """
        require_count("k", k)
        space, step = self._problem.space, -(-self._n_draws // _MOST_EXPLAINING)
        draws = {site: x[::step] for site, x in flatten(self._run.sites).items()}
        *numbers, terms = space.terms(draws, self.data.source.like([source]), self.data.offered.like([target]))
        words, total = [space.words[side][each] for side, each in enumerate(numbers)], sum(terms(), np.zeros(1))
        if pairs:
            rows, columns = np.unravel_index(np.argsort(-total, axis=None)[:k], total.shape)
            index = pd.MultiIndex.from_arrays([words[0][rows], words[1][columns]], names=SIDES)
            shares = np.array([term[rows, columns] for term in terms()])
        else:
            rows, columns = (np.argsort(-total.sum(axis=axis))[:k] for axis in (1, 0))
            index = _by_side(words[0][rows], words[1][columns])
            shares = np.array([np.r_[term[rows].sum(axis=1), term[:, columns].sum(axis=0)] for term in terms()])
        return ranking.summarise(lambda rows: shares[:, rows].astype(float), len(index), len(shares), prob).set_axis(
            index
        )

    def plot(self, words: int = 20, *, prob: float = 0.9, ax: "Axes | None" = None) -> "Figure":
        """Map so many common `words` of each side: those that reach farthest along the first two axes."""
        from bayesembed.plots.embedding import plot_embedding

        require_count("words", words)
        points = self._points.iloc[:, :6]
        reach = (points.filter(["mean_0", "mean_1"]) ** 2).sum(axis=1) * np.log1p(self._bags_by_word)
        order = np.argsort(-reach.to_numpy(), kind="stable")
        shown = points.iloc[order].groupby(level="side").head(words)
        sides, names = (shown.index.get_level_values(level) for level in ("side", "word"))
        return plot_embedding(
            shown.set_axis(names).assign(corr=0.0), color=pd.Series(sides, name="side"), prob=prob, ax=ax
        )

    @property
    def _bags(self) -> dict[str, Bags]:
        return {"source": self.data.source, "target": self.data.offered}

    @property
    def _bags_by_word(self) -> NDArray[np.integer]:
        return np.concatenate([(bags.counts > 0).sum(axis=0) for bags in self._bags.values()])

    @cached_property
    def _points(self) -> pd.DataFrame:
        space = self._problem.space
        mean, sd = space.moments(self._run.sites)
        is_word = np.concatenate([np.arange(len(words)) < len(words) - SPARE for words in space.words])
        columns = [f"{name}_{axis}" for axis in range(mean.shape[1]) for name in ("mean", "sd")]
        values = np.stack([mean, sd if self._n_draws > 1 else sd * np.nan], axis=-1).reshape(len(mean), -1)
        return pd.DataFrame(values[is_word], _by_side(self.data.source.words, self.data.offered.words), columns)

    def _choices(self, fitted: Bags, candidates: Any) -> tuple[pd.Index, pd.Index]:
        """Labels for the candidates, and the candidates as cells."""
        labels = self.data.index if candidates is None else getattr(candidates, "index", None)
        if isinstance(candidates, str) or (holds_counts(candidates) and not is_matrix(candidates)):
            candidates = [candidates]
        bags = fitted if candidates is None else fitted.like(candidates)
        if bags.texts is not None:
            return bags.texts.unique(), bags.texts.unique()
        return labels if isinstance(labels, pd.Index) else pd.RangeIndex(len(bags)), bags.cells

    def _point_map(self) -> "PointMap":
        from bayesembed.plots.point_map import PointMap

        sides, bags = self._points.index.get_level_values("side").to_series(), self._bags_by_word
        return PointMap(
            self._points.droplevel("side"),
            pd.DataFrame({"bags with it": bags}),
            weight=bags,
            color=sides,
            shape=sides,
            inner=self.model.kernel == "linear",
            notes=["A word's nearest are those of the other side, in all dimensions."],
        )

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        first = (bags.take(np.array([0])).cells[0] for bags in (self.data.source, self.data.target))
        return [Section("Words", ["The words that explain the first pair."], table=self.explain(*first, pairs=True))]


def _by_side(source_words: pd.Index, target_words: pd.Index) -> pd.MultiIndex:
    sides = np.repeat(SIDES, [len(source_words), len(target_words)])
    return pd.MultiIndex.from_arrays([sides, source_words.append(target_words)], names=["side", "word"])
