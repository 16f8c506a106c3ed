"""Summaries and ranks of scores over posterior draws, in bounded memory.

A row's rank in a draw depends on every other row of its group, so the work is laid out by size:

- Small groups are scored once and ranked whole, many at a time.
- A larger group is passed over twice: once to choose its best rows, and once to count the rows that beat them. The
  scores of its first few blocks are held in between, unless they are cheap, and the rest are computed again.
- Where scores are cheap, a few of the draws stand in for the first pass. The second sums the scores as it counts, and
  is made again if that shows the choice to be wrong.
- If even the chosen rows overflow a block, the scores go to a temporary file, to be read back draw by draw.
  Counting would take a pass over the group for each block of chosen rows, which is quadratic.

Summaries are taken of scores with axes (..., row, draw), so that each row's draws lie together.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, product
from numbers import Real
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.errors import require_count
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.arrays import blocks as slices
from bayesembed.numerics.compiling import kernel
from bayesembed.numerics.threads import in_threads

Ints = NDArray[np.integer]
Counts = Ints | Floats  # an estimated count need not be whole
Scorer = Callable[[Ints], Floats]
"""Given row numbers, returns their scores with axes (draw, row)."""

SCORE_COLUMNS = ["mean", "sd", "lower", "upper"]
RANK_COLUMNS = ["rank_median", "rank_lower", "rank_upper", "p_top_k"]
ORDERINGS = ("mean", "lower", "upper", "thompson")

_ALL_COLUMNS = pd.Index(SCORE_COLUMNS + RANK_COLUMNS)
_BLOCK_CELLS = 2**21
_HELD_BLOCKS = 16
_FEW_ROWS, _FEW_PER_CHOSEN = 2000, 20
_GLANCE = 10  # One in so many pieces of the draws picks out one in so many rows.
_FEWEST_DRAWS = 16  # in a block, so that the look-up of a row serves several
_MOST_COUNTED = 2048  # Counting compares a rival with every chosen row, so beyond this sorting is quicker.
_CACHED_CELLS = 2**15  # Scores are turned in pieces that the processor's cache holds.
_SPOOL_BYTES = 2**27  # The temporary file stays in memory up to this size.


def summarise(score: Scorer, n_rows: int, n_draws: int, prob: float) -> pd.DataFrame:
    """Return each row's `mean`, `sd`, and the ends `lower` and `upper` of its equal-tailed `prob` interval."""
    tail = tail_mass(prob)
    table = np.empty((n_rows, len(SCORE_COLUMNS)))
    for rows in blocks(np.arange(n_rows), n_draws):
        table[rows] = _score_columns(_scores(score, rows, n_draws), tail)
    return _without_false_certainty(pd.DataFrame(table, columns=SCORE_COLUMNS), n_draws)


def rank(
    score: Scorer,
    groups: Ints,
    n_draws: int,
    *,
    k: int,
    by: str,
    prob: float,
    seed: int,
    threads: int = 1,
    some_draws: Callable[[slice], Scorer] | None = None,
) -> pd.DataFrame:
    """Return the best `k` rows of each group, indexed by row number: groups in order of their codes, best row first.

    `groups` holds each row's group code. Rows are chosen `by` their mean score, an end of their interval, or
    (`"thompson"`) their score in one seeded draw per group; equal rows keep their order.

    In each draw the highest score of the whole group has rank 1. Equal scores share their mean rank, and share the
    top `k` places that they span. `rank_lower` and `rank_upper` are ranks that occurred, rounded outwards.

    With several `threads`, `score` is called from them all at once. See `Scores` for `some_draws`.
    """
    require_count("k", k)
    if by not in ORDERINGS:
        raise ValueError(f"by must be one of {', '.join(map(repr, ORDERINGS))}, not {by!r}.")
    ranker = _Ranker(score, n_draws, min(int(k), len(groups)), by, tail_mass(prob), threads, some_draws)

    by_group = np.argsort(groups, kind="stable")
    sizes = np.unique_counts(groups).counts
    kept = np.minimum(sizes, ranker.k)
    starts, table_starts = np.cumsum(sizes) - sizes, np.cumsum(kept) - kept
    thompson_draws = np.random.default_rng(seed).integers(n_draws, size=len(sizes))

    index = np.empty(kept.sum(), dtype=np.int64)
    table = np.empty((kept.sum(), len(SCORE_COLUMNS + RANK_COLUMNS)))
    for size in np.unique(sizes):
        is_small = ranker.is_small(size)
        rank_batch = ranker.small_groups if is_small else ranker.large_group
        for batch in blocks(np.flatnonzero(sizes == size), size * n_draws if is_small else _BLOCK_CELLS):
            rows = by_group[starts[batch, None] + np.arange(size)]
            places = table_starts[batch, None] + np.arange(min(size, ranker.k))
            index[places], table[places] = rank_batch(rows, thompson_draws[batch])
    return _without_false_certainty(pd.DataFrame(table, index, _ALL_COLUMNS.view(), copy=False), n_draws)


def tabulate(scores: Floats, above: Counts, tied: Counts, k: int, prob: float) -> pd.DataFrame:
    """The table of `rank`, for rows that were chosen and counted elsewhere.

    By draw and row: the score, the number of rows above it, and the number equal to it, itself included.
    """
    table = _columns(np.ascontiguousarray(scores.T), above.T, tied.T, k, tail_mass(prob))
    return _without_false_certainty(pd.DataFrame(table, columns=SCORE_COLUMNS + RANK_COLUMNS), len(scores))


def _without_false_certainty(table: pd.DataFrame, n_draws: int) -> pd.DataFrame:
    """A single draw, such as a point estimate, shows no spread."""
    return table if n_draws > 1 else table.filter(["mean", "rank_median"]).reindex(columns=table.columns)


@dataclass(frozen=True)
class _Ranker:
    """Takes row numbers with axes (group, row), and gives the best of each group with their columns of the table."""

    score: Scorer
    n_draws: int
    k: int
    by: str
    tail: float
    threads: int
    some_draws: Callable[[slice], Scorer] | None

    def is_small(self, size: int) -> bool:
        """Counting is quicker than sorting, but calls the scorer for each group, which only a cheap one can afford."""
        most = (
            max(self.k, _CACHED_CELLS // self.n_draws) if self.some_draws else max(_FEW_ROWS, _FEW_PER_CHOSEN * self.k)
        )
        return size * self.n_draws <= _BLOCK_CELLS and size <= most

    def small_groups(self, rows: Ints, thompson_draws: Ints) -> tuple[Ints, Floats]:
        scores = self._scores(rows)
        best = np.arange(len(rows))[:, None], self._best(self._merit(scores, thompson_draws))
        above, tied = (count.mT[best] for count in _count_within(scores.mT))
        return rows[best], self._columns(scores[best], above, tied)

    def large_group(self, rows: Ints, thompson_draws: Ints) -> tuple[Ints, Floats]:
        (rows,) = rows
        is_counted = self.k * self.n_draws <= _BLOCK_CELLS and self.k <= _MOST_COUNTED
        held: dict[int, Floats] = {}
        is_guess = bool(is_counted and self.some_draws and self.by == "mean" and len(rows) >= _GLANCE * self.k)
        if is_guess:
            glance = self._merits(rows, thompson_draws, every=_GLANCE)
            likely = np.sort(self._best_of_many(glance, 2 * self.k + len(rows) // _GLANCE**2))
            best = likely[self._best(self._merits(rows[likely], thompson_draws))]
        else:
            merit = self._merits(rows, thompson_draws, held if is_counted and not self.some_draws else None)
            best = self._best_of_many(merit, self.k)
        if not is_counted:
            return rows[best], self._through_file(rows[best], np.delete(rows, best))
        columns, sums = self._by_counting(rows, best, held)
        if is_guess and not np.array_equal(best, best := self._best_of_many(sums, self.k)):
            columns, _ = self._by_counting(rows, best, held)
        return rows[best], columns

    def _merits(
        self, rows: Ints, thompson_draws: Ints, held: dict[int, Floats] | None = None, every: int = 1
    ) -> Floats:
        """By which the rows of a large group are chosen. A mean is left as a sum."""
        pieces = self._pieces(len(rows), by_draws=self.by == "mean", every=every)

        def merits(piece: int) -> Floats:
            scores = self._piece(pieces[piece][0], rows[pieces[piece][1]])
            if held is not None and piece < _HELD_BLOCKS:
                held[piece] = scores
            if self.by == "mean":
                return _sums(scores)
            parts = slices(scores.shape[1], max(1, _CACHED_CELLS // self.n_draws))
            return np.hstack([self._merit(scores[:, part].T.copy()[None], thompson_draws)[0] for part in parts])

        merit = np.zeros(len(rows))
        with np.errstate(invalid="ignore"):
            for (_, part), found in zip(pieces, in_threads(merits, range(len(pieces)), self.threads), strict=True):
                merit[part] += found
        return merit

    def _pieces(self, n_rows: int, by_draws: bool = True, every: int = 1) -> list[tuple[slice, slice]]:
        """Draws and rows. Many rows under few draws find each draw in the cache."""
        if not (by_draws and self.some_draws):
            return [(slice(0, self.n_draws), part) for part in slices(n_rows, max(1, _BLOCK_CELLS // self.n_draws))]
        cells = _cheap_cells(n_rows * self.n_draws)
        width = min(n_rows, max(cells // _FEWEST_DRAWS, 1))
        return list(product(list(slices(self.n_draws, max(cells // width, 1)))[::every], slices(n_rows, width)))

    def _piece(self, draws: slice, rows: Ints) -> Floats:
        score = self.some_draws(draws) if self.some_draws else self.score
        return _by_draw(score, rows, draws.stop - draws.start)

    def _by_counting(self, rows: Ints, best: Ints, held: dict[int, Floats]) -> tuple[Floats, Floats]:
        """The columns of the `best`, and the sum of each row's scores."""
        chosen, is_rival = _by_draw(self.score, rows[best], self.n_draws), np.ones(len(rows), bool)
        pieces, is_rival[best] = self._pieces(len(rows)), False
        places = {part.start: part.start + np.flatnonzero(is_rival[part]) for _, part in pieces}

        def rivals(piece: int) -> tuple[slice, Ints, Floats]:
            draws, part = pieces[piece]
            wanted = places[part.start]
            if (scores := held.pop(piece, None)) is not None:
                return draws, wanted, scores if is_rival[part].all() else scores.compress(is_rival[part], axis=1)
            return draws, wanted, self._piece(draws, rows[wanted]) if len(wanted) else np.empty((0, 0))

        # The chosen rows come in the same parts as the others, so that equal rows have equal sums.
        own = ((draws, best, chosen[draws]) for draws, part in pieces if not part.start)
        sums, (above, tied) = np.zeros(len(rows)), np.zeros((2, *chosen.shape), np.int32)
        for draws, wanted, scores in chain(own, in_threads(rivals, range(len(pieces)), self.threads)):
            _count_rivals(scores, chosen[draws], above[draws], tied[draws])
            with np.errstate(invalid="ignore"):
                sums[wanted] += _sums(scores)
        parts = slices(len(best), max(1, _CACHED_CELLS // 2 // self.n_draws))
        columns = [self._columns(chosen[:, x].T.copy(), above[:, x].T.copy(), tied[:, x].T.copy()) for x in parts]
        return np.vstack(columns), sums

    def _through_file(self, chosen: Ints, others: Ints) -> Floats:
        chosen_blocks = list(blocks(chosen, self.n_draws))
        summaries = []
        with SpooledTemporaryFile(_SPOOL_BYTES) as file:
            tiles: list[_Tile] = []
            for block in [*chosen_blocks, *blocks(others, self.n_draws)]:
                scores = self._scores(block)
                if len(tiles) < len(chosen_blocks):
                    summaries.append(_score_columns(scores, self.tail))
                tiles.append(_Tile(file, file.tell(), len(block)))
                tiles[-1].write(0, scores.T)

            # Once a draw has been ranked its scores are spent, so the ranks take their place.
            chosen_tiles = tiles[: len(chosen_blocks)]
            edges = np.cumsum([tile.width for tile in chosen_tiles])[:-1]
            top_k_total = np.zeros(len(chosen))
            for draws in blocks(np.arange(self.n_draws), len(chosen) + len(others)):
                by_draw = np.hstack([tile.read(draws[0], len(draws)) for tile in tiles])
                above, tied = (count[:, : len(chosen)] for count in _count_within(by_draw))
                top_k_total += _top_k_share(above, tied, self.k).sum(axis=0)
                for tile, ranks in zip(chosen_tiles, np.hsplit(_mean_rank(above, tied), edges), strict=True):
                    tile.write(draws[0], ranks)
            intervals = [_rank_columns(tile.read(0, self.n_draws).T, self.tail) for tile in chosen_tiles]
        return np.column_stack([np.vstack(summaries), np.vstack(intervals), top_k_total / self.n_draws])

    def _scores(self, rows: Ints) -> Floats:
        return _scores(self.score, rows.ravel(), self.n_draws).reshape(*rows.shape, self.n_draws)

    def _merit(self, scores: Floats, thompson_draws: Ints) -> Floats:
        """Reduce (group, row, draw) scores to the number by which rows are chosen."""
        if self.by == "thompson":
            return scores[np.arange(len(scores)), :, thompson_draws]
        if self.by == "mean":
            with np.errstate(invalid="ignore"):
                return scores.mean(axis=-1)
        return _quantile(np.sort(scores), self.tail if self.by == "lower" else 1 - self.tail)

    def _best(self, merit: Floats) -> Ints:
        return np.argsort(-merit, kind="stable")[..., : self.k]

    def _best_of_many(self, merit: Floats, count: int) -> Ints:
        contenders = np.flatnonzero(~(-merit > np.sort(-merit)[:count][-1]))
        return contenders[np.argsort(-merit[contenders], kind="stable")[:count]]

    def _columns(self, scores: Floats, above: Ints, tied: Ints) -> Floats:
        return _columns(scores, above, tied, self.k, self.tail)


@dataclass(frozen=True)
class _Tile:
    """A (draw, row) array of floats that lies at an offset in a file."""

    file: IO[bytes]
    offset: int
    width: int

    def read(self, first_draw: int, n_draws: int) -> Floats:
        self._seek(first_draw)
        return np.frombuffer(self.file.read(8 * n_draws * self.width)).reshape(n_draws, self.width)

    def write(self, first_draw: int, values: Floats) -> None:
        self._seek(first_draw)
        self.file.write(values.tobytes())

    def _seek(self, draw: int) -> None:
        self.file.seek(self.offset + 8 * int(draw) * self.width)


def tail_mass(prob: float) -> float:
    if not isinstance(prob, Real) or not 0 < prob < 1:
        raise ValueError(f"prob must lie strictly between 0 and 1, such as 0.9 for a 90% interval, not {prob!r}.")
    return (1 - float(prob)) / 2


def blocks(items: Ints, cells_each: int, cheap: bool = False) -> Iterator[Ints]:
    cells = _cheap_cells(len(items) * cells_each) if cheap else _BLOCK_CELLS
    return (items[part] for part in slices(len(items), max(1, cells // cells_each)))


def _cheap_cells(total: int) -> int:
    """Small blocks stay in the cache, but each costs a call. The square root balances the two."""
    return min(64 * math.isqrt(total), _BLOCK_CELLS)


def _scores(score: Scorer, rows: Ints, n_draws: int) -> Floats:
    return np.ascontiguousarray(_by_draw(score, rows, n_draws).T)


def _by_draw(score: Scorer, rows: Ints, n_draws: int) -> Floats:
    scores = np.ascontiguousarray(score(rows), dtype=np.float64)
    if scores.shape != (n_draws, len(rows)):
        raise ValueError(f"Expected scores of shape (draws, rows) = {(n_draws, len(rows))}, but got {scores.shape}.")
    if np.isnan(scores).any():
        row = rows[np.isnan(scores).any(axis=0)][0]
        raise ValueError(f"The score of row {row} (counting from 0) is NaN in some draws. Check the fit's diagnostics.")
    return scores


@kernel
def _sums(scores: Floats) -> Floats:
    """Over the first axis. Equal rows have equal sums, in whichever block they lie."""
    sums = np.zeros(scores.shape[1])
    for draw in range(len(scores)):
        for row in range(len(sums)):
            sums[row] += scores[draw, row]
    return sums


@kernel
def _count_rivals(rivals: Floats, chosen: Floats, above: Ints, tied: Ints) -> None:
    """By draw and chosen row, add the rivals that score more, and those that score the same."""
    reaching = np.empty(rivals.shape[1] + 1)
    for draw in range(len(rivals)):
        count, lowest = np.uint64(0), math.inf
        for row in range(chosen.shape[1]):
            lowest = min(lowest, chosen[draw, row])
        for row in range(rivals.shape[1]):  # always written but seldom kept, which spares an unpredictable branch
            reaching[count] = rivals[draw, row]
            count += np.uint64(rivals[draw, row] >= lowest)
        for row in range(chosen.shape[1]):
            more = same = 0
            for at in range(count):
                more += reaching[at] > chosen[draw, row]
                same += reaching[at] == chosen[draw, row]
            above[draw, row] += more
            tied[draw, row] += same


def _count_within(values: Floats) -> tuple[Ints, Ints]:
    """Count, along the last axis, the values above each one and the values equal to it (itself included)."""
    values = np.ascontiguousarray(values)
    size = values.shape[-1]
    lanes = values.reshape(-1, size)
    order = np.argsort(lanes) + size * np.arange(len(lanes))[:, None]
    ordered = values.ravel()[order]
    above, tied = np.empty(values.size, dtype=np.int32), np.ones(values.size, dtype=np.int32)
    above[order] = np.arange(size, dtype=np.int32)[::-1]

    # Ties are usually few, so they are patched afterwards, run by run.
    equals_next = np.zeros(values.size + 1, dtype=bool)
    equals_next[1:].reshape(lanes.shape)[:, :-1] = ordered[:, :-1] == ordered[:, 1:]
    first, last = np.flatnonzero(equals_next[1:] != equals_next[:-1]).reshape(-1, 2).T
    members, lengths = order.ravel()[equals_next[1:] | equals_next[:-1]], last - first + 1
    above[members], tied[members] = np.repeat(size - 1 - last % size, lengths), np.repeat(lengths, lengths)
    return above.reshape(values.shape), tied.reshape(values.shape)


def _columns(scores: Floats, above: Counts, tied: Counts, k: int, tail: float) -> Floats:
    p_top_k = _top_k_share(above, tied, k).mean(axis=-1, keepdims=True)
    intervals = _rank_columns(_mean_rank(above, tied), tail)
    return np.concatenate([_score_columns(scores, tail), intervals, p_top_k], axis=-1)


def _top_k_share(above: Counts, tied: Counts, k: int) -> Floats:
    return np.clip((k - above) / tied, 0, 1)


def _mean_rank(above: Counts, tied: Counts) -> Floats:
    return above + (tied + 1) / 2


def _score_columns(scores: Floats, tail: float) -> Floats:
    ordered = np.sort(scores)
    with np.errstate(invalid="ignore"):  # An infinite score, such as the log of zero, has no sd.
        moments = scores.mean(axis=-1), scores.std(axis=-1)
    return np.stack([*moments, _quantile(ordered, tail), _quantile(ordered, 1 - tail)], axis=-1)


def _rank_columns(ranks: Floats, tail: float) -> Floats:
    ordered = np.sort(ranks)
    outside = int(tail * (ranks.shape[-1] - 1))
    return np.stack([_quantile(ordered, 0.5), ordered[..., outside], ordered[..., -1 - outside]], axis=-1)


def _quantile(ordered: Floats, level: float) -> Floats:
    """Interpolate as `np.quantile` does, but in sorted values (several times faster) that may be infinite."""
    position = level * (ordered.shape[-1] - 1)
    below, above = ordered[..., int(position)], ordered[..., int(np.ceil(position))]
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(below), below, below + (position % 1) * (above - below))
