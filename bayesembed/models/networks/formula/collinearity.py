"""Refuse a column that the intercept and earlier columns determine, without listing all pairs.

Columns that are independent over some pairs are independent over all, so a small sample clears most of them. For the
rest the sample gives one linear relation, and a search looks for a pair that breaks it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from bayesembed.data.errors import DataError
from bayesembed.data.network import Network
from bayesembed.data.wording import listed
from bayesembed.models.networks.covariates import Covariates, Factor, Kind
from bayesembed.numerics.arrays import Floats

Positions = NDArray[np.int64]

SAMPLE = 1000
ALL_PAIRS_UP_TO = 1_000_000
PARTNERS = 6
ROUNDING = 1e-11
BATCH = 50_000


class Ends(NamedTuple):
    """The nodes that can be at each end of a pair."""

    sources: Positions
    targets: Positions

    @classmethod
    def of(cls, network: Network) -> "Ends":
        return cls(np.arange(network.n_sources or network.n_nodes), np.arange(network.n_sources, network.n_nodes))

    @property
    def n_pairs(self) -> int:
        return len(self.sources) * (len(self.targets) - int(self.targets[0] == 0))

    def allow(self, sources: Positions, targets: Positions) -> NDArray[np.bool_]:
        return (sources != targets) & (sources <= self.sources[-1]) & (targets >= self.targets[0])


def refuse_collinear(covariates: Covariates, ends: Ends) -> None:
    rng = np.random.default_rng(0)
    design = Covariates(("the intercept", *covariates.names), ((), *covariates.columns))
    sample = np.column_stack([rng.choice(end, SAMPLE) for end in ends])
    # The R of a QR decomposition stands for all the pairs seen so far.
    seen = _with_rows(np.zeros((len(design), len(design))), design.of_pairs(sample[ends.allow(*sample.T)]))
    for column in range(1, len(design)):
        if (weights := _relation(seen, column)) is None:
            continue
        involved = np.flatnonzero(weights)
        suspects = Covariates(tuple(design.names[k] for k in involved), tuple(design.columns[k] for k in involved))
        for pairs in _batches(_telling_pairs(suspects, ends, rng), ends):
            worst = np.abs(suspects.of_pairs(pairs) @ weights[involved]).argmax()
            seen = _with_rows(seen, design.of_pairs(pairs[[worst]]))
            if _relation(seen, column) is None:
                break
        else:
            raise DataError(_complaint(suspects.names))


def _complaint(names: tuple[str, ...]) -> str:
    *earlier, name = names
    if not set(earlier) - {"the intercept"}:
        return f"The column {name!r} is the same for every pair, so it has no effect to estimate. Leave it out."
    others = listed(earlier, 6).replace("'the intercept'", "the intercept")
    return (
        f"The column {name!r} is a linear combination of {others}, so their effects cannot be told apart. "
        "Leave out one of the terms, or merge levels."
    )


def _with_rows(triangle: Floats, rows: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack([triangle, rows]), mode="r"))


def _relation(triangle: Floats, column: int) -> Floats | None:
    """Find weights under which this column and the earlier, independent ones add to zero, if there are any."""
    weights = np.append(-solve_triangular(triangle[:column, :column], triangle[:column, column]), 1.0)
    sizes = np.abs(weights) * np.linalg.norm(triangle[:, : column + 1], axis=0)
    if abs(triangle[column, column]) > ROUNDING * sizes.sum():
        return None
    weights[:-1][sizes[:-1] <= ROUNDING * sizes.sum()] = 0
    return weights


def _batches(lists: Iterator[tuple[Positions, Positions]], ends: Ends) -> Iterator[Positions]:
    for sources, targets in lists:
        pairs = np.column_stack([sources, targets])[ends.allow(sources, targets)]
        yield from (pairs[start : start + BATCH] for start in range(0, len(pairs), BATCH))


def _telling_pairs(suspects: Covariates, ends: Ends, rng: np.random.Generator) -> Iterator[tuple[Positions, Positions]]:
    """Give the pairs at which a relation that nearly always holds can fail, the cheapest first."""
    factors = [factor for column in suspects.columns for factor in column]
    if by_node := [factor for factor in factors if factor.table is None]:
        sources = np.unique([_extremes(factor.left, ends.sources) for factor in by_node])
        targets = np.unique([_extremes(factor.right, ends.targets) for factor in by_node])
        yield _crossed(sources, targets)
    yield from (factor.table.nonzero() for factor in factors if factor.table is not None)
    if ends.n_pairs <= ALL_PAIRS_UP_TO:
        yield _crossed(*ends)
        return
    n_nodes = len(ends.sources) + len(ends.targets)
    yield from _pairs_within((), ends, n_nodes, rng)
    # Many suspects share out the nodes, so that the time stays linear in nodes times columns.
    share = max(SAMPLE, 2 * n_nodes // len(suspects))
    for column, is_additive in zip(suspects.columns, suspects.is_additive, strict=True):
        if column and not is_additive:
            yield from _pairs_within(column, ends, share, rng)


def _extremes(values: Floats, nodes: Positions) -> Positions:
    """The two lowest and the two highest: enough for a pair within a rare level."""
    return nodes[np.argsort(values[nodes], kind="stable").take([0, 1, -2, -1], mode="wrap")]


def _crossed(sources: Positions, targets: Positions) -> tuple[Positions, Positions]:
    return np.repeat(sources, len(targets)), np.tile(targets, len(sources))


def _pairs_within(
    column: tuple[Factor, ...], ends: Ends, most: int, rng: np.random.Generator
) -> Iterator[tuple[Positions, Positions]]:
    """Give up to `most` sources, and as many targets, partners with which the column need not be zero."""
    sources, targets = ends
    for factor in column:
        if factor.kind == Kind.SUM and not factor.right.any():
            sources = sources[factor.left[sources] != 0]
        elif factor.kind == Kind.SUM and not factor.left.any():
            targets = targets[factor.right[targets] != 0]
    groups = np.zeros(len(sources) + len(targets), dtype=np.int64)
    for factor in column:
        if factor.kind == Kind.EQUAL:
            codes = np.concatenate([factor.left[sources], factor.right[targets]]).astype(np.int64)
            groups = np.unique(groups * 2**24 + codes, return_inverse=True)[1]
    source_groups, target_groups = np.split(groups, [len(sources)])
    yield _partners(sources, source_groups, targets, target_groups, most, rng)
    yield _partners(targets, target_groups, sources, source_groups, most, rng)[::-1]


def _partners(
    nodes: Positions, groups: Positions, others: Positions, other_groups: Positions, most: int, rng: np.random.Generator
) -> tuple[Positions, Positions]:
    """Draw for each node a few of the others in its group, and not itself."""
    others = others[np.argsort(other_groups, kind="stable")]
    counts = np.bincount(other_groups, minlength=groups.max(initial=0) + 1)
    starts, chosen = counts.cumsum() - counts, np.flatnonzero(counts[groups])
    is_alone = (counts[groups[chosen]] == 1) & (others[starts[groups[chosen]]] == nodes[chosen])
    chosen = np.tile(rng.permutation(chosen[~is_alone])[:most], PARTNERS)
    nodes, groups = nodes[chosen], groups[chosen]
    starts, sizes = starts[groups], counts[groups]
    places = rng.integers(sizes)
    places += others[starts + places] == nodes
    return nodes, others[starts + places % sizes]
