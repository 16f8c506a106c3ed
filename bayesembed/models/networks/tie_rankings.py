"""Rankings over a whole network: of the pairs with no known tie, and of the ties."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError, require_count
from bayesembed.data.network import Network
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.networks.queries import Pairs, observed_pairs
from bayesembed.numerics.arrays import Floats, spaced
from bayesembed.posterior import ranking
from bayesembed.posterior.problem import Problem, Scores, count_draws

MOST_LISTED_PAIRS = 10_000_000
SEARCHED_FROM = 1_000_000  # pairs, where the model can search
MOST_SEARCHED_ROWS, MOST_SEARCHED_DRAWS = 5000, 1000
FEWEST_DRAWS, MOST_SCORES = 250, 1_000_000_000  # draws are thinned to so many scores, but not below the fewest


class Found(NamedTuple):
    """What a search gives: the best pairs, and by draw and pair their scores and the counts behind their ranks."""

    pairs: Pairs
    scores: Floats
    above: Floats
    tied: Floats
    is_exhaustive: bool  # whether no other pair can have a higher mean
    is_counted: bool  # whether no count is an estimate


Search = Callable[[Arrays, int, Generator, int], Found]
"""Takes the draws, `k`, a random stream and the number of threads."""


@dataclass(frozen=True)
class TieRanking:
    problem: Problem
    draws: Arrays
    k: int
    prob: float
    threads: int

    def __post_init__(self) -> None:
        require_count("k", self.k)
        ranking.tail_mass(self.prob)
        if not self.problem.family.has_zeros:  # type: ignore[attr-defined]
            raise DataError(
                "Every observed pair of this network has a weight, so no tie is missing and none is surprising. "
                "Use `rank` or `rank_rows` to rank pairs by their expected weight."
            )

    def surprising(self) -> pd.DataFrame:
        # The ranking puts the highest first, so it is given the negative, which loses no digit of a small probability.
        table = self._among(self.problem.data.pairs, sign=-1)
        table[["mean", "lower", "upper"]] = -table[["mean", "upper", "lower"]].to_numpy()
        return table

    def missing(self, search: Search | None, seed: int) -> pd.DataFrame:
        network = self.problem.data
        count = network.n_observed + len(network.missing) - network.n_ties
        can_list = count <= MOST_LISTED_PAIRS
        if search and count > SEARCHED_FROM and self.k <= MOST_SEARCHED_ROWS:
            draws = self._thinned(MOST_SEARCHED_DRAWS)
            found = search(draws, self.k, np.random.default_rng(seed), self.threads)
            if found.is_exhaustive or not can_list:
                return self._searched(found)
        if can_list:
            return self._among(_untied_pairs(network), sign=1)
        if search:
            raise DataError(f"Among {count:,} pairs, `k` can be at most {MOST_SEARCHED_ROWS:,}, not {self.k:,}.")
        raise DataError(
            f"This network has {count:,} pairs with no known tie, and {self.problem.name} ranks at most "
            f"{MOST_LISTED_PAIRS:,}. Use `rank(source=...)` for one node, or `rank_rows` for the pairs that matter."
        )

    def _among(self, pairs: Pairs, sign: int) -> pd.DataFrame:
        draws = self._thinned(max(FEWEST_DRAWS, MOST_SCORES // max(len(pairs), 1)))
        n_draws = count_draws(draws)

        def scores_of(rows: ranking.Ints | slice) -> Scores:
            return self.problem.scores(draws, self._ends(pairs[rows]), "tie")

        def by_block(rows: ranking.Ints) -> Floats:
            return sign * scores_of(rows).of_rows(np.arange(len(rows)))

        # Ids take room, so those of very many pairs are made a block at a time.
        whole = scores_of(slice(None)) if sign > 0 and len(pairs) <= SEARCHED_FROM else Scores("", by_block)
        options: dict[str, Any] = {"k": self.k, "threads": self.threads, "some_draws": whole.some_draws}
        group = np.zeros(len(pairs), np.int8)
        best = ranking.rank(whole.of_rows, group, n_draws, by="mean", prob=self.prob, seed=0, **options)
        return self._labelled(pairs[best.index], best, draws=n_draws, exhaustive=True, exact_ranks=True)

    def _searched(self, found: Found) -> pd.DataFrame:
        if not found.is_exhaustive:
            warnings.warn(
                "So many pairs are about equally likely that the search cannot rule out slightly likelier ones than "
                "these. Their probabilities and ranks hold. `rank(source=...)` is exact for one node.",
                stacklevel=4,
            )
        table = ranking.tabulate(found.scores, found.above.round(), found.tied.round(), self.k, self.prob)
        return self._labelled(
            found.pairs, table, draws=len(found.scores), exhaustive=found.is_exhaustive, exact_ranks=found.is_counted
        )

    def _thinned(self, most: int) -> Arrays:
        return (
            self.draws if count_draws(self.draws) <= most else {site: spaced(x, most) for site, x in self.draws.items()}
        )

    def _ends(self, pairs: Pairs) -> pd.DataFrame:
        network = self.problem.data
        ends = {"source": network.sources[pairs[:, 0]], "target": network.targets[pairs[:, 1] - network.n_sources]}
        return pd.DataFrame({name: pd.Series(ids, dtype=ids.dtype) for name, ids in ends.items()})

    def _labelled(self, pairs: Pairs, columns: pd.DataFrame, **facts: object) -> pd.DataFrame:
        table = self._ends(pairs).join(columns.reset_index(drop=True))
        table.attrs = {"score_name": "probability of a tie", "k": self.k, "prob": self.prob, **facts}
        return table


def _untied_pairs(network: Network) -> Pairs:
    hidden = copy.copy(network)
    hidden.missing = network.pairs  # in place of the pairs that are really missing, which are ranked too
    return observed_pairs(hidden)
