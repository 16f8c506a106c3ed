"""How a table's columns are turned into what the hidden states emit, and back."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats, Singles

MOST_LEVELS = 12
_ROWS_PER_LEVEL = 3  # with fewer, a column has few values only because it has few rows
_FINEST = 1e-4  # of a column's spread: the least blur, which keeps exactly collinear columns from being singular
_FARTHEST = 1e9  # standard deviations, whose squares single precision can hold
_ON_GRID = 0.9
_PILE = 5  # times as common as the next value, and blurred so many times less


class Columns(NamedTuple):
    """A column is discrete, and coded by the number of its level, or else continuous and standardised."""

    centre: Floats
    scale: Floats
    least: Floats
    step: Floats  # to which a continuous column was rounded, or 0
    blur: Floats  # the width of the uniform noise that undoes the rounding
    pile: Floats  # a value far more common than any other of a continuous column, such as 0 for none, or NaN
    level_values: Floats  # by column, filled up with NaN
    novelty: Floats  # the chance that a discrete column takes a value that it never had

    @classmethod
    def of(cls, values: Floats) -> Self:
        described = [_describe(column[~np.isnan(column)]) for column in values.T]
        return cls(*(np.array([each[field] for each in described]) for field in cls._fields))

    @property
    def n_levels(self) -> NDArray[np.int64]:
        return np.count_nonzero(~np.isnan(self.level_values), axis=1)

    def encode(self, values: Floats) -> tuple[Singles, Floats]:
        """The codes, and what each row's log density gains from codes to values.

        A value that is no level of its column is coded as the nearest one. It strays from that by Cauchy's law, so
        that a far one counts as more unusual than a near one.
        """
        codes, gains = self._standard(values - self.centre, slice(None)), np.tile(-np.log(self.scale), (len(values), 1))
        for column in np.flatnonzero(self.n_levels):
            cells, levels = values[:, column], self.level_values[column, : self.n_levels[column]]
            nearest, novelty = np.searchsorted((levels[1:] + levels[:-1]) / 2, cells), self.novelty[column]
            stray = np.log(novelty / np.pi) - np.log1p(self._standard(cells - levels[nearest], column) ** 2)
            is_level = np.isclose(cells, levels[nearest], rtol=1e-7, atol=0)
            gains[:, column] = np.where(is_level, np.log1p(-novelty), gains[:, column] + stray)
            codes[:, column] = np.where(np.isnan(cells), np.nan, nearest)
        return codes.astype(np.float32, order="C"), gains.sum(axis=1, where=~np.isnan(values))

    def blurred(self, values: Floats) -> Singles:
        """The codes to fit. Unblurred, every repeated value would draw a spike of unbounded density."""
        widths = np.where(values == self.pile, self.blur / _PILE, self.blur)
        return self.encode(values + widths * np.random.default_rng(0).uniform(-0.5, 0.5, values.shape))[0]

    def decode(self, codes: Singles, columns: NDArray[np.intp]) -> Floats:
        """Values as they would be recorded. `columns` says where each place along the last axis comes from."""
        centre, scale, least, step, blur, pile, *_ = (part[columns] for part in self)
        values, rounded, discrete = codes * scale, step > 0, self.n_levels[columns] > 0
        values[..., rounded] = np.round(values[..., rounded] / step[rounded]) * step[rounded]
        values += centre
        values = np.where(np.abs(values - pile) < blur / 2, pile, values)
        values = np.where((values < 0) & (least >= 0), -values * (least > 0), values)
        values[..., discrete] = self.level_values[columns[discrete], codes[..., discrete].astype(int)]
        return values

    def _standard(self, offsets: Floats, columns: slice | np.intp) -> Floats:
        with np.errstate(over="ignore"):
            return (offsets / self.scale[columns]).clip(-_FARTHEST, _FARTHEST)


def _describe(values: Floats) -> dict[str, float | Floats]:
    distinct, counts = np.unique_counts(values)
    low, centre, high = np.quantile(values, [0.25, 0.5, 0.75], method="lower")
    reach = np.abs(values - centre).max()
    scale = reach * np.std((values - centre) / reach) if reach else abs(centre) or 1.0
    levels = np.full(MOST_LEVELS, np.nan)
    column = {"centre": centre, "scale": scale, "least": distinct[0], "level_values": levels}
    if len(distinct) <= min(MOST_LEVELS, max(len(values) / _ROWS_PER_LEVEL, 1)):
        levels[: len(distinct)] = distinct
        return column | {"step": 0.0, "blur": 0.0, "pile": np.nan, "novelty": 1 / (len(values) + 2)}

    # The commonest value counts no more than the next, or its distance from the rest would pass for the rounding.
    gaps, weights = np.r_[np.inf, np.diff(distinct), np.inf], np.minimum(counts, np.sort(counts)[-2])
    usual_gap = np.quantile(np.repeat(np.minimum(gaps[:-1], gaps[1:]), weights), 0.25, method="lower")
    step = float(f"{usual_gap:.9g}")  # without the error of the subtraction
    on_grid = np.abs(((distinct - centre) / step + 0.5) % 1 - 0.5) < 0.01
    return column | {
        "step": step if len(distinct) > 2 and np.average(on_grid, weights=weights) > _ON_GRID else 0.0,
        "blur": max(step if counts.max() > 1 else 0.0, _FINEST * min(high - low or scale, scale)),
        "pile": distinct[counts.argmax()] if counts.max() >= _PILE * weights.max() else np.nan,
        "novelty": 0.0,
    }
