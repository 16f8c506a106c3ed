"""Cross-validation of the bandwidth, the rank and the floor."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.models.kernels.low_rank.estimate import Columns, log_floor, with_floor
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.kernel_train import MOST_DENSE_ROWS, fit_train, log_train_density
from bayesembed.numerics.kernels import in_units, log_kernel_density, scott_bandwidth

SEARCH_COLUMNS = ["bandwidth", "rank", "floor", "loss", "floor_rate"]

_RANKS = (1, 2, 4, 8, 16, 32, 64)  # the last only where the fit uses pivots, as its cost then counts for less
_FLOORS = (0.001, 0.01, 0.1, 0.3)
_FIRST_BANDWIDTH, _STEP, _MOST_STEPS = 0.6, 1.5, 12  # the first is a multiple of Scott's
_FEWEST_HELD, _MOST_HELD, _MOST_FITTED = 250, 1000, 10_000
_FEW_LEVELS = 30


class Choice(NamedTuple):
    bandwidth: float
    rank: int
    floor: float


@dataclass
class Search:
    """One half of the rows predicts the other, and in a small table also the reverse.

    A setting that is not None is held fixed.
    """

    values: Floats
    columns: Columns
    order: NDArray[np.intp]
    bandwidth: float | None
    rank: int | None
    floor: float | None
    smoothing: float

    def run(self) -> tuple[Choice, pd.DataFrame]:
        """The best settings, and all that were tried."""
        if self.bandwidth is None:
            bandwidth, trials = self._descend()
        else:
            bandwidth, trials = self.bandwidth, self._try(self.bandwidth, self._ranks)
        best = trials.iloc[trials["loss"].argmin()]
        return Choice(bandwidth, int(best["rank"]), best["floor"]), trials

    def _descend(self) -> tuple[float, pd.DataFrame]:
        """Walk a ladder of bandwidths until both neighbours are worse, and take the low point of their parabola.

        All ranks are tried where the walk begins and ends, and on the way only the best of the beginning.
        """
        first = _FIRST_BANDWIDTH * self._scott(len(self.values)) * self._thickness()
        trials = {0: self._try(first, self._ranks)}
        by_loss = trials[0].sort_values("loss")["rank"]
        best_rank = [int(rank) for rank in by_loss if rank in self._ranks][:1]

        def loss(step: int) -> float:
            if step not in trials:
                trials[step] = self._try(first * _STEP**step, best_rank)
            return float(trials[step]["loss"].min())

        step = 0
        for direction in (1, -1):
            while abs(step) < _MOST_STEPS and loss(step + direction) < loss(step):
                step += direction
        shift = 0.0
        if abs(step) < _MOST_STEPS and (bend := loss(step - 1) + loss(step + 1) - 2 * loss(step)) > 0:
            shift = (loss(step - 1) - loss(step + 1)) / (2 * bend)
        if step and len(self._ranks) > 1:
            trials[step] = self._try(first * _STEP**step, self._ranks)
        return first * _STEP ** (step + shift), pd.concat([trials[each] for each in sorted(trials)], ignore_index=True)

    def _thickness(self) -> float:
        """The geometric mean of the standardised rows' principal spreads: dependent columns need a narrower kernel."""
        columns = self.columns
        standard = in_units(self._folds[0][0], columns.centres, columns.widths(1))[:, columns.varies].clip(-5, 5)
        variances = np.linalg.eigvalsh(standard.T @ standard / len(standard)).clip(0.01, 1)
        return float(np.exp(np.log(variances).sum() / max(2 * len(variances), 1)))

    def _try(self, bandwidth: float, ranks: list[int]) -> pd.DataFrame:
        trials = np.array([list(self._score(bandwidth, ranks, *fold)) for fold in self._folds])
        means = np.average(trials[..., 2:], axis=0, weights=[len(held) for _, held in self._folds])
        return pd.DataFrame(np.c_[np.full(len(means), bandwidth), trials[0, :, :2], means], columns=SEARCH_COLUMNS)

    def _score(
        self, bandwidth: float, ranks: list[int], fitted: Floats, held: Floats
    ) -> Iterator[tuple[int, float, float, float]]:
        """The rank, floor, loss and floor rate of each candidate."""
        n_rows = len(self.values)
        widths = self.columns.widths(bandwidth * self._scott(len(fitted)) / self._scott(n_rows))  # fewer rows need more
        points, queries = (in_units(rows, self.columns.centres, widths)[:, self.order] for rows in (fitted, held))
        log_volume = np.log(widths).sum()
        if self.rank is None or self.rank >= n_rows:
            yield n_rows, 0.0, log_volume - log_kernel_density(queries, points).mean(), 0.0
        if ranks:
            train, floor = fit_train(points, max(ranks), self.smoothing, iterations=1), log_floor(queries, points)
            densities = log_train_density(train, queries, ranks)
            for rank, density in zip(ranks, densities, strict=True):
                for share in _FLOORS if self.floor is None else [self.floor]:
                    yield rank, share, log_volume - with_floor(density, floor, share).mean(), np.isinf(density).mean()

    @cached_property
    def _ranks(self) -> list[int]:
        """Those below full rank. One fit at the highest, truncated further, stands for them all."""
        n_rows = len(self.values)
        if self.rank is not None:
            return [self.rank] if self.rank < n_rows else []
        affordable = _RANKS if n_rows > MOST_DENSE_ROWS else _RANKS[:-1]
        return [rank for rank in affordable if rank < n_rows] if len(self.order) > 1 else [1]

    @cached_property
    def _folds(self) -> list[tuple[Floats, Floats]]:
        """Copies of a row stay together, as one would predict another at any bandwidth, however small.

        Among columns of a few levels, though, rows are equal by chance, and the widths cannot fall below the rounding.
        """
        rng = np.random.default_rng(0)
        rows = self.values[rng.permutation(len(self.values))[: 2 * _MOST_FITTED]]
        is_coarse = all(len(np.unique(column)) <= _FEW_LEVELS for column in rows.T)
        kinds = np.arange(len(rows)) if is_coarse else np.unique(rows, axis=0, return_inverse=True)[1]
        in_first = rng.permutation(kinds.max() + 1)[kinds] % 2 == 0
        first, second = rows[in_first], rows[~in_first]
        held = np.clip(len(rows) // 4, _FEWEST_HELD, _MOST_HELD)
        folds = [(first, second[:held]), (second, first[:held])]
        return folds[:1] if min(len(first), len(second)) >= _FEWEST_HELD else folds

    def _scott(self, n_rows: int) -> float:
        return scott_bandwidth(n_rows, int(self.columns.varies.sum()))
