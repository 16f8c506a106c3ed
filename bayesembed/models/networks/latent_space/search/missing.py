"""The likeliest missing ties of a large network, without a visit to every pair.

Each draw lists its best pairs, down to a floor. A pair's mean probability is at most the mean of its listed ones and,
where it is not listed, of the floors. Pairs are scored in the order of that bound until none can beat the chosen, as in
Fagin's threshold algorithm. The lists also give exact ranks above their floors. A deeper rank is estimated from a
priority sample of the pairs above it, each of which counts for the inverse of its chance to be sampled.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from bayesembed.data.network import Network
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.networks.latent_space.affinity import Affinity
from bayesembed.models.networks.latent_space.search.ceiling import Ceiling
from bayesembed.models.networks.latent_space.search.sieve import tabled
from bayesembed.models.networks.latent_space.search.tree import Cut, search
from bayesembed.models.networks.queries import Pairs, PairSet, returned
from bayesembed.models.networks.tie_rankings import Found, Search
from bayesembed.numerics.arrays import Floats, blocks
from bayesembed.numerics.threads import in_threads

_MOST_LISTED, _DEEPEST = 2**23, 2**16  # pairs in the lists of all draws, and in that of one
_MOST_SCORES, _BLOCK_SCORES = 2**27, 2**21
_SAMPLED = 2**13  # pairs of one draw behind its estimated ranks
_SPARE = 0.1  # draws start their lists this far below the first draw's floor
_STEP = 1e-3  # a floor rises this far past a full list, or else countless equal pairs would all be visited
_EVERY_CLOCK = 1e6  # a shift that passes all pairs


class _List(NamedTuple):
    pairs: NDArray[np.int32]
    log_odds: Floats
    floor: float  # every pair above it is listed


def missing_search(affinity: Callable[[Arrays], Affinity], network: Network) -> Search:
    return lambda draws, k, rng, threads: _search(affinity(draws), network, k, rng, threads)


def _search(affinity: Affinity, network: Network, k: int, rng: Generator, threads: int) -> Found:
    n_draws = len(affinity.intercept)
    untied = _Untied(affinity, network, min(_MOST_LISTED // n_draws, _DEEPEST))
    streams = rng.spawn(n_draws)
    start = untied.best(0, -math.inf, streams[0]).floor - _SPARE
    lists = list(in_threads(lambda draw: untied.best(draw, start, streams[draw]), range(n_draws), threads))
    pairs, is_exhaustive = _choose(untied, lists, k)
    log_odds = untied.log_odds(pairs)

    def count(draw: int) -> tuple[Floats, Floats, bool]:
        own, (_, listed, floor) = log_odds[draw], lists[draw]
        values = listed[listed > floor]
        weights = np.ones(len(values))
        if (own <= floor).any():
            deep, deep_weights = untied.sample(draw, own.min(), floor, streams[draw])
            values, weights = np.r_[values, deep], np.r_[weights, deep_weights]
        order = values.argsort()
        from_here = np.r_[weights[order[::-1]].cumsum()[::-1], 0]
        at_least, above = (from_here[values[order].searchsorted(own, side)] for side in ("left", "right"))
        return above, np.maximum(at_least - above, 1), bool((weights == 1).all())

    above, tied, is_counted = map(np.array, zip(*in_threads(count, range(n_draws), threads), strict=True))
    return Found(pairs, expit(log_odds), above, tied, is_exhaustive, bool(is_counted.all()))


class _Untied:
    """The pairs that have no known tie, of which a search of one draw keeps `depth`."""

    def __init__(self, affinity: Affinity, network: Network, depth: int) -> None:
        self.affinity, self.network, self.depth = affinity, network, depth
        # The ceiling knows neither tables nor which ties are there, so pairs that hang on those are always scored.
        apart = [tabled(affinity.covariates, network)]
        if affinity.reciprocity is not None:
            apart += [apart[0][:, ::-1], network.missing]
        listed = PairSet(network, *apart)[:]
        self._listed = listed[PairSet(network, network.pairs).lacks(listed)]
        self._unsearched, self._unobserved = PairSet(network, network.pairs, listed), PairSet(network, network.missing)
        self._listed_back = self._back(self._listed)

    def log_odds(self, pairs: Pairs) -> Floats:
        return self.affinity.log_odds(pairs, self._back(pairs))

    def _back(self, pairs: Pairs) -> Floats:
        """As in `predict`, only an unobserved pair is scored given its opposite tie."""
        back, given = np.full(len(pairs), np.nan), ~self._unobserved.lacks(pairs)
        if self.affinity.reciprocity is not None and given.any():
            back[given] = returned(self.network, pairs[given])
        return back

    def best(self, draw: int, floor: float, rng: Generator) -> _List:
        cut, listed, values = Cut(floor, math.inf), np.empty((0, 2), np.int32), np.empty(0)
        for pairs, log_odds, _ in self._batches(draw, cut, rng):
            listed, values = np.concatenate([listed, pairs], dtype=np.int32), np.r_[values, log_odds]
            if len(values) > self.depth:
                kept, passed_over = _highest(values, self.depth)
                listed, values = listed.take(kept, axis=0), values[kept]
                cut.floor = max(cut.floor, passed_over + _STEP)
        return _List(listed, values, cut.floor)

    def sample(self, draw: int, lowest: float, highest: float, rng: Generator) -> tuple[Floats, Floats]:
        """Log odds in a closed range, each with the number of pairs that it stands for."""
        cut, values, priorities = Cut(lowest, _EVERY_CLOCK), np.empty(0), np.empty(0)
        for _, log_odds, clocks in self._batches(draw, cut, rng):
            priority = log_odds - np.log(np.maximum(clocks, 1e-300))
            wanted = (log_odds <= highest) & (priority > -cut.shift)
            values, priorities = np.r_[values, log_odds[wanted]], np.r_[priorities, priority[wanted]]
            if len(values) > _SAMPLED:
                kept, passed_over = _highest(priorities, _SAMPLED)
                values, priorities, cut.shift = values[kept], priorities[kept], -passed_over
        return values, -1 / np.expm1(-np.exp(np.minimum(values + cut.shift, 10)))

    def _batches(self, draw: int, cut: Cut, rng: Generator) -> Iterator[tuple[Pairs, Floats, Floats]]:
        """Pairs that reach the floor, with their log odds and clocks."""
        affinity, network = self.affinity[draw], self.network
        for rows in blocks(len(self._listed), _DEEPEST):
            log_odds = affinity.log_odds(self._listed[rows], self._listed_back[rows])[0]
            kept = np.flatnonzero(log_odds >= cut.floor)
            yield self._listed[rows][kept], log_odds[kept], rng.standard_exponential(len(kept))
        for pairs, clocks in _candidates(affinity, network, cut, rng):
            log_odds = affinity.log_odds(pairs, np.full(len(pairs), np.nan))[0]
            kept = np.flatnonzero(log_odds >= cut.floor)
            kept = kept[self._unsearched.lacks(pairs[kept])]
            yield pairs[kept], log_odds[kept], clocks[kept]


def _candidates(affinity: Affinity, network: Network, cut: Cut, rng: Generator) -> Iterator[tuple[Pairs, Floats]]:
    """As `search`, for the log odds of a tie whose opposite is not known."""
    ceiling = Ceiling.of(affinity)
    if affinity.reciprocity is None or (reciprocity := float(affinity.reciprocity[0])) <= 0:
        yield from search(ceiling, network.n_sources, network.directed, cut, rng)
        return

    # The odds are at most those of this tie alone plus those of both ties, and so at most twice the larger.
    def doubled(ceiling: Ceiling) -> Ceiling:
        return replace(ceiling, sender=ceiling.sender + math.log(2))

    def is_rather_alone(pairs: Pairs) -> NDArray[np.bool_]:
        return affinity(pairs[:, ::-1])[0] + reciprocity <= 0

    for pairs, clocks in search(doubled(ceiling), 0, True, cut, rng):
        kept = is_rather_alone(pairs)
        yield pairs[kept], clocks[kept]
    for dyads, clocks in search(doubled(ceiling.mutual(reciprocity)), 0, False, cut, rng):
        pairs = np.r_[dyads, dyads[:, ::-1]]
        kept = ~is_rather_alone(pairs)
        yield pairs[kept], np.tile(clocks, 2)[kept]


def _highest(values: Floats, count: int) -> tuple[NDArray[np.intp], float]:
    """The places of the highest values, and the highest of the rest."""
    places = values.argpartition(-count - 1)
    return places[-count:], float(values[places[-count - 1]])


def _total_excess(lists: list[_List], n_nodes: int) -> sparse.csr_array:
    """For each listed pair, how far its probabilities lie above the floors, summed over the draws."""
    excess = np.concatenate([np.maximum(expit(each.log_odds) - expit(each.floor), 0) for each in lists])
    sources, targets = (np.concatenate([each.pairs[:, end] for each in lists]) for end in (0, 1))
    return sparse.csr_array((excess, (sources, targets)), shape=(n_nodes, n_nodes))


def _choose(untied: _Untied, lists: list[_List], k: int) -> tuple[Pairs, bool]:
    """The pairs of the highest mean probability, and whether the bounds prove that no other is higher."""
    unlisted, excess = expit([each.floor for each in lists]).mean(), _total_excess(lists, untied.network.n_nodes)
    order = np.argsort(-excess.data)
    best, means, rest = np.empty((0, 2), np.int64), np.empty(0), unlisted
    for rows in blocks(min(len(order), _MOST_SCORES // len(lists)), _BLOCK_SCORES // len(lists)):
        pairs = np.column_stack([excess.indptr.searchsorted(order[rows], "right") - 1, excess.indices[order[rows]]])
        best, means = np.r_[best, pairs], np.r_[means, expit(untied.log_odds(pairs)).mean(axis=0)]
        leaders = np.lexsort([best[:, 1], best[:, 0], -means])[:k]
        best, means = best[leaders], means[leaders]
        rest = unlisted + excess.data[order[rows.stop : rows.stop + 1]].sum() / len(lists)
        if len(best) == k and means[-1] > rest:
            break
    return best, bool(rest <= (means[-1] if len(best) == k else 0))
