"""A fitted latent tree's own verbs."""

from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError, require_count
from bayesembed.data.tables import find_name
from bayesembed.data.wording import listed
from bayesembed.inference.engine import Arrays
from bayesembed.models.kernels.latent_tree.problem import TreeProblem
from bayesembed.models.kernels.tables import DensityFit
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior import ranking
from bayesembed.posterior.checks import Check
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesembed.plots.report import Section

Given: TypeAlias = Mapping[Hashable, float] | pd.Series | None

_COMPLETIONS = 2000
_FENCE = 2  # widths of a central interval, beyond its ends
_CURVE_POINTS, _CURVE_DRAWS = 150, 400


class TreeFit(DensityFit):
    _problem: TreeProblem

    @property
    def order(self) -> list[Hashable]:
        """The columns along the chain, or depth first along the tree."""
        return self.structure().index.tolist()

    def structure(self) -> pd.DataFrame:
        """For each column in `order`: the hidden `node` that emits it, that node's `parent` or -1, and its `kind`."""
        tree = self._problem.tree
        nodes, places = np.nonzero(tree.members >= 0)
        kinds = np.array(["continuous", "constant", "discrete"])[tree.levels.clip(max=2)]
        columns = {"node": nodes, "parent": tree.parents[nodes], "kind": kinds[nodes]}
        return pd.DataFrame(columns, self.data.names[tree.members[nodes, places]].rename("column"))

    def impute(self, table: Any = None, prob: float = 0.9, seed: int = 0) -> pd.DataFrame:
        """The table, by default the fitted one, five times over: `mean`, `sd`, `lower`, `upper` and `median` by cell.

        So `fit.impute()["mean"]` is the table with its gaps filled. The interval is that of the missing value itself.
        """
        rows, rng = self.data if table is None else self.data.aligned(table), np.random.default_rng(seed)
        tail, usual = ranking.tail_mass(prob), np.nanquantile(self.data.values, [0.01, 0.99], axis=0, method="nearest")
        draws, values, gaps = flatten(self._run.sites), rows.values, np.isnan(rows.values)
        parts = {name: values.copy() for name in (*ranking.SCORE_COLUMNS, "median")} | {"sd": np.zeros_like(values)}
        for block in ranking.blocks(np.flatnonzero(gaps.any(axis=1)), _COMPLETIONS * values.shape[1] // 4):
            filled = self._problem.draw_gaps(draws, _evenly_among(draws), values[block], rng)
            row, column = np.nonzero(gaps[block])
            summary = _summary(filled, usual[:, column], tail)
            for name, part in parts.items():
                part[block[row], column] = summary[name]
        return pd.concat({name: pd.DataFrame(part, rows.index, rows.names) for name, part in parts.items()}, axis=1)

    def imputations(self, table: Any = None, n: int = 20, seed: int = 0) -> Iterator[pd.DataFrame]:
        """`n` completed copies of a table, by default the fitted one, each under another draw: multiple imputation."""
        require_count("n", n, least=0)
        rows, rng = self.data if table is None else self.data.aligned(table), np.random.default_rng(seed)
        numbers = np.resize(rng.permutation(self._n_draws), n)[:, None]
        return (pd.DataFrame(self._completed(rows.values, each, rng)[0], rows.index, rows.names) for each in numbers)

    def sample(self, n: int = 1, given: Given = None, seed: int = 0) -> pd.DataFrame:
        """`n` new rows from the posterior predictive distribution, with the `given` columns held at their values."""
        require_count("n", n)
        rng = np.random.default_rng(seed)
        numbers = np.sort(rng.integers(self._n_draws, size=n))
        return pd.DataFrame(
            rng.permutation(self._completed(self._row(given), numbers, rng)[:, 0]), columns=self.data.names
        )

    def conditional(self, column: Hashable, given: Given = None, at: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """The density of one column `given` some others, with its interval. For a discrete column, its levels' chances.

        It is indexed by the values `at`, which by default span all but the far tails.
        """
        place, row = self._place(column), self._row(given)
        if not np.isnan(row[0, place]):
            raise DataError(f"The column {column!r} cannot be given as well as asked for.")
        draws = {site: x[:: -(-len(x) // _CURVE_DRAWS)].copy() for site, x in flatten(self._run.sites).items()}
        at = self._span(draws, place, row) if at is None else np.atleast_1d(np.asarray(at, float))
        queries = row.repeat(len(at), axis=0)
        queries[:, place] = at
        evidence = self._problem.log_density(draws, row)

        def density(some: np.ndarray) -> Floats:
            return np.exp(self._problem.log_density(draws, queries[some]) - evidence)

        return ranking.summarise(density, len(at), len(evidence), prob).set_axis(
            pd.Index(at, name=self.data.names[place])
        )

    def plot(self, given: Given = None, prob: float = 0.9) -> "Figure":
        """The distribution of each of the first twelve columns, perhaps `given` some others, over its histogram."""
        from bayesembed.plots.densities import MOST_PANELS, plot_marginals
        from bayesembed.plots.look import percent, shorten

        row, names = self._row(given)[0], self.data.names
        if not (is_open := np.isnan(row)).any():
            raise DataError("Every column is given, so none is left to plot.")
        varies = is_open & (self._problem.columns.n_levels != 1)
        shown = np.flatnonzero(varies if varies.any() else is_open)[:MOST_PANELS]
        held = ", ".join(f"{name} = {value:g}" for name, value in zip(names, row, strict=True) if not np.isnan(value))
        label = f"{f'given {shorten(held, 40)}' if held else 'estimate'}, with {percent(prob)} intervals"
        curves = [self.conditional(names[place], given, prob=prob) for place in shown]
        return plot_marginals(self.data.table.iloc[:, shown], curves, label)

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        structure = Section("Structure", ["Columns of one node share a hidden state."], table=self.structure())
        return [structure, *super()._findings()]

    def _reported_check(self) -> Check:
        return self.check(n=100)

    def _completed(self, values: Floats, numbers: np.ndarray, rng: np.random.Generator) -> Floats:
        return self._problem.complete(flatten(self._run.sites), numbers, values, rng)

    def _place(self, column: Hashable) -> int:
        if (name := find_name(column, self.data.names)) is None:
            raise DataError(f"There is no column {column!r} among [{listed(self.data.names, 20)}].")
        return self.data.names.tolist().index(name)

    def _row(self, given: Given) -> Floats:
        cells = {self._place(name): value for name, value in ({} if given is None else dict(given)).items()}
        return self.data.aligned([[cells.get(place, np.nan) for place in range(len(self.data.names))]]).values

    def _span(self, draws: Arrays, place: int, row: Floats) -> Floats:
        columns = self._problem.columns
        if count := columns.n_levels[place]:
            return columns.level_values[place, :count]
        values = self._problem.complete(draws, _evenly_among(draws), row, np.random.default_rng(0))[:, 0, place]
        low, first, last, high = np.quantile(values, [0.002, 0.1, 0.9, 0.998])
        if reach := _FENCE * (last - first):  # or a long tail would leave the bulk a few points
            low, high = max(low, first - reach), min(high, last + reach)
        margin = (high - low) / 20 + columns.blur[place]
        return np.linspace(low - margin, high + margin, _CURVE_POINTS)


def _evenly_among(draws: Arrays) -> np.ndarray:
    """The number of each completion's draw."""
    return np.arange(_COMPLETIONS) * len(draws["freedom"]) // _COMPLETIONS


def _summary(filled: Floats, usual: Floats, tail: float) -> dict[str, Floats]:
    """Of each cell's draws. The few that echo a wild value in the table would swamp the moments, so they are fenced."""
    low, lower, median, upper, high = np.quantile(filled, [0.1, tail, 0.5, 1 - tail, 0.9], axis=0, method="nearest")
    low, high = np.minimum(low, usual[0]), np.maximum(high, usual[1])
    reach = np.where(high > low, _FENCE * (high - low), np.inf)
    fenced = filled.clip(low - reach, high + reach)
    return {"mean": fenced.mean(axis=0), "sd": fenced.std(axis=0), "lower": lower, "upper": upper, "median": median}
