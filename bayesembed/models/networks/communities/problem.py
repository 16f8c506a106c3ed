"""What models of communities share once they have met a network. `pairs.py` describes their draws."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.errors import DataError, require_count
from bayesembed.data.ids import unique_labels
from bayesembed.data.network import Network
from bayesembed.inference.engine import Arrays, Engine, Generator
from bayesembed.models.networks import queries
from bayesembed.models.networks.communities.matching import Labels, Matching, match_blocks
from bayesembed.models.networks.communities.pairs import Pairs, draw_ties, tie_rates, weight_locations
from bayesembed.models.networks.families import Binary, Family, require_possible
from bayesembed.models.networks.statistics import default_statistics
from bayesembed.models.networks.units import hidden, pair_log_likelihood, pair_units
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.problem import Problem, Scores, Statistic, flatten
from bayesembed.posterior.ranking import Scorer
from bayesembed.posterior.units import Units

MOST_BLOCKS = 2000
MOST_NODES, MOST_LINKS = 2_000_000, 50_000_000
_BY_BLOCKS = ("rate", "weight_mean")


def require_block_count(blocks: Any) -> int:
    require_count("blocks", blocks)
    if blocks > MOST_BLOCKS:
        raise ValueError(f"`blocks` can be at most {MOST_BLOCKS:,}, not {blocks:,}.")
    return int(blocks)


class CommunityProblem(Problem):
    fields = ("source", "target")
    data: Network

    def __init__(self, model: Any, network: Network, family: Family) -> None:
        self.model, self.data, self.family = model, network, family

    def to_dataset(self) -> Any:
        return self.data.to_dataset()

    def admit(self, engine: Engine) -> None:
        n, links = self.data.n_nodes, self.data.n_ties + len(self.data.missing)
        if not self.data.n_observed:
            raise DataError("Every pair is missing. In a triangular matrix, fill the empty half with 0.")
        if isinstance(self.model.blocks, int) and self.model.blocks > n:
            raise DataError(f"There cannot be {self.model.blocks:,} blocks among {n:,} nodes. Lower `blocks`.")
        if n > MOST_NODES or links > MOST_LINKS:
            raise DataError(
                f"{self.name} takes up to {MOST_NODES:,} nodes and {MOST_LINKS:,} ties or missing pairs, "
                f"and this network has {n:,} and {links:,}."
            )

    @property
    def modes(self) -> list[slice]:
        split = self.data.n_sources
        return [slice(split), slice(split, None)] if self.data.bipartite else [slice(None)]

    def match(self, draws: Arrays) -> Matching:
        """There are as many communities as the median draw has blocks."""
        counts = draws["blocks"] if "blocks" in draws else draws["membership"].shape[-1]
        return match_blocks(draws["block"], int(np.quantile(counts, 0.5, method="lower")), self.modes)

    def shares(self, draws: Arrays, matching: Matching) -> Iterator[NDArray[np.floating]] | None:
        """Draw by draw, each node's share in each community. None if nodes belong to one alone."""
        if "membership" not in draws:
            return None
        return (
            self.relabel(shares, labels) for shares, labels in zip(draws["membership"], matching.labels, strict=True)
        )

    def covers(self, draws: Arrays, matching: Matching) -> Iterator[NDArray[np.bool_]] | None:
        """Draw by draw, the communities that each node is in. None if nodes belong to one alone."""
        if not (by_draw := self.shares(draws, matching)):
            return None
        return (shares >= shares.max(axis=1, keepdims=True) / 2 for shares in by_draw)

    def relabel(self, shares: NDArray[np.floating], labels: NDArray[np.integer]) -> NDArray[np.floating]:
        """Order the columns of one draw's table of nodes by blocks."""
        return np.concatenate([shares[part, labels[mode].argsort()] for mode, part in enumerate(self.modes)])

    def renumber(self, blocks: Labels, numbers: Labels) -> Labels:
        """Give the nodes of each draw their blocks' new numbers, which are by draw, mode and block."""
        parts = [np.take_along_axis(numbers[:, mode], blocks[:, part], 1) for mode, part in enumerate(self.modes)]
        return np.hstack(parts, dtype=blocks.dtype)

    def align(self, sites: Arrays) -> Arrays:
        draws = flatten(sites)
        matching = self.match(draws)
        aligned: Arrays = {"block": self.renumber(draws["block"], matching.labels)}
        aligned |= {
            site: _matched_cells(draws[site], draws.get("blocks"), matching) for site in _BY_BLOCKS if site in draws
        }
        if "membership" in draws:
            aligned["membership"] = np.stack(list(map(self.relabel, draws["membership"], matching.labels)))
        named = {site: x for site, x in sites.items() if not site.endswith(("_free", "_standard"))}
        return named | {site: x.reshape(*sites[site].shape[:2], *x.shape[1:]) for site, x in aligned.items()}

    def identified(self, sites: Arrays) -> Arrays:
        return {site: x for site, x in sites.items() if x.ndim == 2}

    def monitored(self, sites: Arrays) -> Arrays:
        draws, name = flatten(sites), "tie scores"
        scores = self._score(draws, self._monitored_pairs, self._kinds[0])
        if "blocks" in draws:
            scores, name = np.column_stack([scores, draws["blocks"]]), "tie scores or the number of blocks"
        return {name: scores.reshape(*sites["block"].shape[:2], -1)}

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        dims = {"block": ["node"], "membership": ["node", "community"]}
        dims |= {site: ["source_community", "target_community"] for site in _BY_BLOCKS}
        dims |= {site: ["role", "node"] for site in ("activity", "strength")}
        roles = ["source", "target"] if self.data.directed or self.data.bipartite else ["either"]
        return dims, {"node": unique_labels(self.data.nodes), "role": roles}

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        chosen, pairs = self.choose_kind(kind), self.data.locate_pairs(table["source"], table["target"])
        name = "probability of a tie" if chosen == "tie" else "expected weight"

        def some_draws(part: slice) -> Scorer:
            return lambda rows: self._score({site: x[part] for site, x in draws.items()}, pairs[rows], chosen)

        return Scores(name, some_draws(slice(None)), some_draws if self.scores_cheaply else None)

    def cell_scores(self, draws: Arrays, kind: str) -> Callable[[Labels, Labels], Floats]:
        """Scores for average members of two blocks, as a function of those blocks by draw and row."""
        matrix, effect = ("rate", "activity") if kind == "tie" else ("weight_mean", "strength")
        width, each = draws[matrix].shape[-1], np.arange(len(draws[matrix]))[:, None]
        averages = np.full((len(each), 2, width), float(kind == "tie"))
        for draw, effects in enumerate(draws.get(effect, ())):
            for end in (0, -1):
                blocks, values = draws["block"][draw, self.modes[end]], effects[end, self.modes[end]]
                sizes = np.bincount(blocks, minlength=width)
                np.divide(np.bincount(blocks, values, width), sizes, out=averages[draw, end], where=sizes > 0)

        def score(sources: Labels, targets: Labels) -> Floats:
            cells, ends = (
                draws[matrix][each, sources, targets],
                (averages[each, 0, sources], averages[each, 1, targets]),
            )
            if kind == "tie":
                return -np.expm1(-cells * np.multiply(*ends))
            return self.family.mean(cells + np.add(*ends), draws["weight_noise"][:, None])

        return score

    def choose_kind(self, kind: str | None) -> str:
        if kind is not None and kind not in self._kinds:
            raise ValueError(f"For this fit `kind` can be {' or '.join(map(repr, self._kinds))}, not {kind!r}.")
        return kind or self._kinds[0]

    def ids(self, field: str) -> pd.Index | None:
        return self.data.sources if field == "source" else self.data.targets

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        return queries.candidates(self.data, field, query, all_pairs=not self.family.has_zeros)

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        labels, pairs, weights = queries.weighed_pairs(self.data, data)
        require_possible(self.family, self.data, pairs, weights)
        return labels, lambda rows: self._log_density(draws, pairs[rows], weights[rows])

    def units(self) -> Units:
        return pair_units(self.data, self.family)

    def unit_log_likelihood(self, draws: Arrays, units: Units) -> Scorer:
        return pair_log_likelihood(
            units, len(draws["block"]), lambda pairs, weights, _: self._log_density(draws, pairs, weights)
        )

    def without(self, units: Units) -> "CommunityProblem":
        return type(self)(self.model, hidden(self.data, units), self.family)

    def replicate(self, draw: Arrays, rng: Generator) -> Network:
        pairs = draw_ties(draw, self.data, rng) if self.family.has_zeros else queries.observed_pairs(self.data)
        location, noise = self._weight_parameters(draw, pairs)
        return self.data.with_ties(pairs, self.family.sample(location[0], noise.item(), rng))

    def statistics(self) -> dict[str, Statistic]:
        return dict(default_statistics(self.data))

    @property
    def _kinds(self) -> tuple[str, ...]:
        return ("tie", "weight") if self.family.has_zeros else ("weight",)

    @cached_property
    def _monitored_pairs(self) -> Pairs:
        return queries.monitored_pairs(self.data)

    def _score(self, draws: Arrays, pairs: Pairs, kind: str) -> Floats:
        if not self.data.directed:
            pairs = np.sort(pairs)  # so that a pair scores exactly alike both ways
        scores = -np.expm1(-tie_rates(draws, pairs)) if self.family.has_zeros else 1.0
        if kind == "weight":
            scores = scores * self.family.mean(*self._weight_parameters(draws, pairs))
        return scores * (pairs[:, 0] != pairs[:, 1])  # self-loops are never observed

    def _log_density(self, draws: Arrays, pairs: Pairs, weights: Floats) -> Floats:
        if not self.family.has_zeros:
            return self.family.log_density(weights, *self._weight_parameters(draws, pairs))
        logs, tied = tie_rates(draws, pairs), weights != 0
        np.negative(logs, out=logs)
        logs[:, tied] = np.log(1e-300 - np.expm1(logs[:, tied]))
        if not isinstance(self.family, Binary):
            logs[:, tied] += self.family.log_density(weights[tied], *self._weight_parameters(draws, pairs[tied]))
        return logs

    def _weight_parameters(self, draws: Arrays, pairs: Pairs) -> tuple[Floats, Floats]:
        if isinstance(self.family, Binary):
            return np.zeros((len(draws["block"]), len(pairs))), np.ones((1, 1))
        return weight_locations(draws, pairs), draws["weight_noise"][:, None]


def _matched_cells(matrices: NDArray[np.floating], counts: Labels | None, matching: Matching) -> NDArray[np.floating]:
    """Reorder each draw's matrix between blocks. The blocks beyond its count get NaN."""
    each, order = np.arange(len(matrices))[:, None, None], matching.labels.argsort()
    rows, columns = order[:, 0, :, None], order[:, -1, None, :]
    matched = matrices[each, rows, columns]
    if counts is not None:
        matched[(rows >= counts[each]) | (columns >= counts[each])] = np.nan
    return matched
