"""How a table's columns are turned into what the hidden states emit, and back."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats

MOST_LEVELS = 12
_ROWS_PER_LEVEL = 3  # with fewer, a column has few values only because it has few rows
_FINEST = 1e-4  # of a column's spread: the least blur, which keeps exactly collinear columns from being singular
_FARTHEST = 1e9  # standard deviations, whose squares single precision can hold
_ON_GRID = 0.9


class Columns(NamedTuple):
    """A column is discrete, and coded by the number of its level, or else continuous and standardised."""

    centre: Floats
    scale: Floats
    step: Floats  # to which a continuous column was rounded, or 0
    blur: Floats  # the width of the uniform noise that undoes the rounding
    floor: Floats  # 0 for a continuous column without negative values, and else minus infinity
    level_values: Floats  # by column, filled up with NaN
    novelty: Floats  # the chance that a discrete column takes a value that it never had

    @classmethod
    def of(cls, values: Floats) -> Self:
        described = zip(*(_describe(column[~np.isnan(column)]) for column in values.T), strict=True)
        return cls(*map(np.array, described))

    @property
    def n_levels(self) -> NDArray[np.int64]:
        return np.count_nonzero(~np.isnan(self.level_values), axis=1)

    def encode(self, values: Floats) -> tuple[NDArray[np.float32], Floats]:
        """The codes, and what each row's log density gains from codes to values.

        A value that is no level of its column is coded as missing. Its density is Cauchy's, so that a far one counts
        as more unusual than a near one.
        """
        with np.errstate(over="ignore"):
            codes = ((values - self.centre) / self.scale).clip(-_FARTHEST, _FARTHEST)
        gains = np.where(np.isnan(values), 0, -np.log(self.scale))
        for column in np.flatnonzero(self.n_levels):
            matches = np.isclose(values[:, [column]], self.level_values[column], rtol=0, atol=1e-6 * self.scale[column])
            known, novelty = matches.any(axis=1), self.novelty[column]
            novel = gains[:, column] + np.log(novelty / np.pi) - np.log1p(codes[:, column] ** 2)
            gains[:, column] = np.where(known, np.log1p(-novelty), np.nan_to_num(novel))
            codes[:, column] = np.where(known, matches.argmax(axis=1), np.nan)
        return codes.astype(np.float32, order="C"), gains.sum(axis=1)

    def blurred(self, values: Floats) -> NDArray[np.float32]:
        """The codes to fit. Unblurred, every repeated value would draw a spike of unbounded density."""
        return self.encode(values + self.blur * np.random.default_rng(0).uniform(-0.5, 0.5, values.shape))[0]

    def decode(self, codes: NDArray[np.float32], columns: NDArray[np.intp]) -> Floats:
        """Values as they would be recorded. `columns` says where each place along the last axis comes from."""
        values, step = codes * self.scale[columns], self.step[columns]
        rounded, discrete = step > 0, self.n_levels[columns] > 0
        values[..., rounded] = np.round(values[..., rounded] / step[rounded]) * step[rounded]
        values = np.maximum(values + self.centre[columns], self.floor[columns])
        values[..., discrete] = self.level_values[columns[discrete], codes[..., discrete].astype(int)]
        return values


def _describe(values: Floats) -> tuple[float, float, float, float, float, Floats, float]:
    distinct, counts = np.unique_counts(values)
    low, centre, high = np.quantile(values, [0.25, 0.5, 0.75], method="lower")
    reach = np.abs(values - centre).max()
    scale = reach * np.std((values - centre) / reach) if reach else abs(centre) or 1.0
    levels = np.full(MOST_LEVELS, np.nan)
    if len(distinct) <= min(MOST_LEVELS, max(len(values) / _ROWS_PER_LEVEL, 1)):
        levels[: len(distinct)] = distinct
        return centre, scale, 0.0, 0.0, -np.inf, levels, 1 / (len(values) + 2)

    gaps = np.r_[np.inf, np.diff(distinct), np.inf]
    usual_gap = np.quantile(np.repeat(np.minimum(gaps[:-1], gaps[1:]), counts), 0.25, method="lower")
    step = float(f"{usual_gap:.9g}")  # without the error of the subtraction
    is_rounded = np.mean(np.abs(((values - centre) / step + 0.5) % 1 - 0.5) < 0.01) > _ON_GRID and len(distinct) > 2
    blur = max(step if counts.max() > 1 else 0.0, _FINEST * min(high - low or scale, scale))
    return centre, scale, step if is_rounded else 0.0, blur, 0.0 if distinct[0] >= 0 else -np.inf, levels, 0.0
