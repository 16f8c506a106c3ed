"""The units in which models of a network are cross-validated: pairs of nodes, with both directions together.

Reciprocity ties the two directions, so one direction alone would mean different things to different models.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.network import Network
from bayesembed.models.networks.families import Binary, Family, Ordinal, Real, Rounded
from bayesembed.models.networks.queries import Pairs, weights_at
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.ranking import Scorer
from bayesembed.posterior.units import Units

MOST_UNITS, MOST_TIED = 200_000, 50_000  # beyond which pairs are sampled, and those with a tie have this much room

Ints = NDArray[np.int64]
ArcDensity = Callable[[Pairs, Floats, Floats], Floats]
"""By draw, the log density of weights, given that the tie back is there (1), is not (0) or is unknown (NaN)."""


class _Numbering:
    """Numbers every pair in the order of its ids, so that the order of the network's nodes does not matter."""

    def __init__(self, network: Network) -> None:
        n, split = network.n_nodes, network.n_sources
        ids = [*network.sources.tolist(), *network.targets.tolist()] if split else network.nodes.tolist()
        keys = [(at >= split, type(x).__name__, x if type(x) is int else str(x)) for at, x in enumerate(ids)]
        self._nodes = np.array(sorted(range(n), key=keys.__getitem__))
        self._ranks = self._nodes.argsort()
        self._first_partner = np.full(split, split) if split else np.arange(1, n)
        self._starts = np.r_[0, (n - self._first_partner).cumsum()]
        self.count = int(self._starts[-1])

    def of(self, pairs: Pairs) -> Ints:
        low, high = np.sort(self._ranks[pairs]).T
        return self._starts[low] + high - self._first_partner[low]

    def pairs(self, numbers: Ints) -> Pairs:
        low = self._starts.searchsorted(numbers, "right") - 1
        return self._nodes[np.column_stack([low, numbers - self._starts[low] + self._first_partner[low]])]


def pair_units(network: Network, family: Family) -> Units:
    """The observed pairs, or a sample of those with a tie and of those without.

    An outcome has a weight for each direction, which is 0 without a tie and NaN if it is missing.
    """
    numbering, rng = _Numbering(network), np.random.default_rng(0)
    tied = np.unique(numbering.of(network.pairs))
    missing, directions = np.unique_counts(numbering.of(network.missing))
    skipped = np.union1d(tied, missing[directions > network.directed])
    n_untied = numbering.count - len(skipped)

    some_tied = rng.choice(tied, min(len(tied), max(MOST_TIED, MOST_UNITS - n_untied)), replace=False)
    some_untied = rng.choice(n_untied, min(n_untied, MOST_UNITS - len(some_tied)), replace=False)
    some_untied += np.searchsorted(skipped - np.arange(len(skipped)), some_untied, "right")
    numbers = np.sort(np.r_[some_tied, some_untied])
    shares = len(tied) / max(len(some_tied), 1), n_untied / max(len(some_untied), 1)

    pairs = numbering.pairs(numbers)
    outcomes = np.column_stack([weights_at(network, arcs) for arcs in _directions(network, pairs)])
    codes = pairs[:, 0], pairs[:, 1] - network.n_sources
    return Units(
        "directed pair" if network.directed else "pair",
        pd.MultiIndex([network.sources, network.targets], codes, names=["source", "target"]),
        np.abs(np.sign(outcomes)) if isinstance(family, Binary) else outcomes,
        pairs,
        _measure(family),
        owners=pairs,
        weights=np.where(np.isin(numbers, tied), *shares) if max(shares) > 1 else None,
    )


def hidden(network: Network, units: Units) -> Network:
    return network.with_missing(np.concatenate(_directions(network, units.places.astype(np.int64))))


def pair_log_likelihood(units: Units, n_draws: int, of_arcs: ArcDensity) -> Scorer:
    """The first direction, and then the second given the first."""

    def of_rows(rows: NDArray[np.integer]) -> Floats:
        total, pairs, back = None, units.places[rows], np.full(len(rows), np.nan)
        for weights in units.outcomes[rows].T:
            if (seen := ~np.isnan(weights)).all() and total is None:
                total = of_arcs(pairs, weights, back)
            elif seen.any():
                total = np.zeros((n_draws, len(rows))) if total is None else total
                total[:, slice(None) if seen.all() else seen] += of_arcs(pairs[seen], weights[seen], back[seen])
            pairs, back = pairs[:, ::-1], np.abs(np.sign(weights))
        return np.zeros((n_draws, len(rows))) if total is None else total

    return of_rows


def _directions(network: Network, pairs: Pairs) -> list[Pairs]:
    return [pairs, pairs[:, ::-1]] if network.directed else [np.sort(pairs)]


def _measure(family: Family) -> str:
    if not isinstance(family, Real) or isinstance(family, Rounded | Ordinal):
        return "probability"
    return "density of a tie's weight" if family.has_zeros else "density"
