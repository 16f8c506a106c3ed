"""Calibration curves: whether things that were given a probability happened that often."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError, require_between, require_count
from bayesembed.evaluate import resampling
from bayesembed.evaluate.predictions import read_predictions
from bayesembed.evaluate.resampling import Resampling, ratio
from bayesembed.numerics.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_BINS = 1000
_SHARE_BY_ROWS = 0.25  # of the bins; the others follow the outcomes' variance, which is where the evidence is


@dataclass(frozen=True, eq=False)
class CalibrationCurve:
    """`table` has a row for each bin of predictions, and `summary` one for each score of them all."""

    table: pd.DataFrame
    summary: pd.DataFrame
    prob: float

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        from bayesembed.plots.reliability import plot_reliability

        return plot_reliability(self.table, self.prob, ax)

    def __repr__(self) -> str:
        return "\n\n".join(each.to_string(float_format="{:.3g}".format) for each in (self.summary, self.table))

    def _repr_html_(self) -> str:
        from bayesembed.plots.report import render_table

        return render_table(self.summary) + render_table(self.table)


def calibration_curve(
    outcome: Any,
    probability: Any,
    *,
    bins: int | Sequence[float] = 10,
    groups: Any = None,
    prob: float = 0.9,
    seed: int = 0,
) -> CalibrationCurve:
    """Compare predicted probabilities with how often the outcomes were true.

    `outcome` is true or false for each row, and `probability` is a number or a table from `predict`. `bins` is a count,
    or the edges. Ids in `groups` mark rows that are not independent, and so are resampled together.
    """
    require_between("prob", prob, 1)
    rows = read_predictions(outcome, {"probability": probability}, groups=groups)
    happened, (chance,) = rows.outcome, rows.scores
    if len(outside := chance[(chance < 0) | (chance > 1)]):
        raise DataError(
            f"`probability` must lie between 0 and 1, but holds {outside[0]:g}. Other scores suit `ranking_metrics`."
        )
    cell = np.unique_inverse(np.searchsorted(_inner_edges(chance, bins), chance)).inverse_indices
    unit = next(each for each in (rows.groups, rows.query, np.arange(len(cell))) if each is not None)
    bootstrap, n_units = Resampling.of(unit, seed), int(unit.max()) + 1
    size, observed, expected = (
        bootstrap.weights @ bootstrap.tally(values, cell) for values in (np.ones(len(cell)), happened, chance)
    )

    share, trials = observed[0] / size[0], size[0]
    if n_units < len(cell):
        units = pd.Series(unit).groupby(cell).nunique().to_numpy()
        error = resampling.standard_error(ratio(observed - expected, size)[1:], units, prob)
        trials = np.minimum(trials, resampling.effective_trials(share, error, trials))
    lower, upper = resampling.share_interval(share, trials, prob)
    table = pd.Series(chance).groupby(cell).agg(least="min", most="max", rows="size", predicted="mean")
    table = table.assign(observed=share, lower=lower, upper=upper).rename_axis("bin")

    count = size.sum(axis=1)
    rate, predicted = observed.sum(axis=1) / count, expected.sum(axis=1) / count
    brier = bootstrap.totals((happened - chance) ** 2) / count
    surplus = rate - rate[0] * ratio(predicted, predicted[0])  # the part of the rate's noise that moves their ratio
    summary = _Summary(n_units, len(cell), prob)
    scores = {
        "Brier score": summary.share(brier),
        "Brier skill": summary.unbounded(1 - ratio(brier, rate * (1 - rate))),
        "log loss": summary.log_loss(np.where(happened, chance, 1 - chance), bootstrap, count),
        "calibration error": summary.calibration_error((observed - expected) / count[:, None]),
        "observed / predicted": ratio(summary.share(rate, surplus), predicted[0]),
    }
    columns = ["estimate", "lower", "upper"]
    return CalibrationCurve(table, pd.DataFrame(scores, columns).T.rename_axis("metric"), prob)


def _inner_edges(chance: Floats, bins: Any) -> Floats:
    """Equal widths would put nearly all pairs of a sparse network in one bin, and equal sizes all its ties."""
    if np.ndim(bins) == 0:
        require_count("bins", bins)
        if bins > MOST_BINS:
            raise DataError(f"`bins` can be at most {MOST_BINS:,}, not {bins:,}.")
        chance = np.sort(chance)
        doubt = chance * (1 - chance)
        weights = _SHARE_BY_ROWS / len(chance) + (1 - _SHARE_BY_ROWS) * np.nan_to_num(ratio(doubt, doubt.sum()))
        return np.quantile(chance, np.arange(1, bins) / bins, method="inverted_cdf", weights=weights)
    edges = np.asarray(bins, float)
    if edges.ndim > 1 or not 2 <= len(edges) <= MOST_BINS + 1 or not (np.diff(edges) > 0).all():
        raise DataError(f"`bins` must be a count, or 2 to {MOST_BINS + 1:,} rising edges such as [0, 0.01, 0.1, 1].")
    if chance.min() < edges[0] or chance.max() > edges[-1]:
        raise DataError(f"The edges in `bins` must span the probabilities, {chance.min():g} to {chance.max():g}.")
    return edges[1:-1]


@dataclass(frozen=True)
class _Summary:
    """Turns replicates, of which the first is the data, into an estimate with its lower and upper end."""

    units: int
    rows: int
    prob: float

    def share(self, values: Floats, varying: Floats | None = None) -> Floats:
        error = self._error(values if varying is None else varying)
        trials = resampling.effective_trials(values[0], error, self.rows)
        return np.r_[values[0], resampling.share_interval(values[0], trials, self.prob)]

    def unbounded(self, values: Floats) -> Floats:
        return np.r_[values[0], resampling.normal_interval(values[0], self._error(values), self.prob)]

    def log_loss(self, likelihood: Floats, bootstrap: Resampling, count: Floats) -> Floats:
        if not likelihood.all():
            return np.array([np.inf, np.nan, np.nan])
        geometric_mean = np.exp(bootstrap.totals(np.log(likelihood)) / count)
        return np.log(1 / self.share(geometric_mean))[[0, 2, 1]]

    def calibration_error(self, gaps: Floats) -> Floats:
        """Noise inflates a sum of absolute gaps, so each end allows for its own worst case.

        That of the lower is that all the gaps are noise, and that of the upper is that none has the wrong sign.
        """
        estimate = np.abs(gaps[0]).sum()
        noise = np.quantile(np.abs(gaps[1:] - gaps[0]).sum(axis=1), (1 + self.prob) / 2)
        lower = np.maximum(estimate - noise * resampling.widening(self.units, self.prob), 0)
        return np.array([estimate, lower, np.minimum(self.unbounded(gaps @ np.sign(gaps[0]))[2], 1)])

    def _error(self, values: Floats) -> Floats:
        return resampling.standard_error(values[1:], self.units, self.prob)
