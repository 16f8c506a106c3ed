"""How much of an exact reference lies inside an approximate fit's intervals, and whether that is enough."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincc, ndtri, stdtr

from bayesembed.numerics.arrays import Floats, spaced

PROB, LEAST_COVERAGE = 0.9, 0.85
FEWEST_DRAWS = 40  # for 90% intervals that are worth checking
_FAILURE, _DOUBT = 0.005, 0.04  # chances, which the groups share
_MOST_ENTRIES = 200  # of a group
_FEW_ENTRIES = 20  # up to which each entry of a group is judged by itself too
_LEAST_MOVEMENT = 0.5  # of the squared distance between independent draws
_MOST_ERROR, _MOST_SPREAD = 0.08, 1.5  # of a check that passes


@dataclass(frozen=True)
class Accuracy:
    """The outcome of an approximate fit's check of itself against a reference, which `method` names.

    The figures are those of the worst quantity if the check failed, and else of all that it could judge.

    Attributes:
        verdict: "passed", "failed", "inconclusive" if the reference could not tell, or "skipped" if there was none.
        method: the reference.
        compared: the quantities that the figures describe.
        coverage: the share of the reference that lies inside the fit's 90% intervals.
        error: the standard error of that share.
        spread: the fit's standard deviation over the reference's.
        shift: the distance between their means, in the reference's standard deviations.
        undecided: the quantities that the reference could not judge.
        reason: why not, or why the check was skipped.
        remedy: what to do about a failure, if another engine would not help.
    """

    verdict: Literal["passed", "failed", "inconclusive", "skipped"]
    method: str = ""
    compared: list[str] = field(default_factory=list)
    coverage: float | None = None
    error: float | None = None
    spread: float | None = None
    shift: float | None = None
    undecided: list[str] = field(default_factory=list)
    reason: str = ""
    remedy: str = ""

    def __str__(self) -> str:
        if self.verdict == "skipped":
            return f"Its accuracy was not checked: {self.reason}."
        if self.verdict == "inconclusive":
            return f"A check of its accuracy against {self.method} could not tell: {self.reason}."
        rest = f" It could not judge {listing(self.undecided)}: {self.reason}." if self.undecided else ""
        cover = f"{self.coverage:.0%} (± {self.error:.0%})"
        return f"It {self.verdict} a check against {self.method}: 90% intervals cover {cover}.{rest}"

    def problems(self, remedy: str) -> list[str]:
        if self.verdict != "failed":
            return []
        fault = f"The approximation is off for {listing(self.compared)}: 90% intervals cover about {self.coverage:.0%}."
        if self.spread is not None:
            fault += (
                f" Its spread is {self.spread:.2f} of the reference's, and its mean is {self.shift:.1f} standard "
                "deviations away."
            )
        return [f"{fault} {self.remedy or remedy}"]


class Reference(NamedTuple):
    """Some quantities under the fit and under the reference. They run along the last axis."""

    fitted: NDArray[Any]  # by draw
    exact: NDArray[Any]  # by independent chain and round
    starts: NDArray[Any] | None = None  # of the chains, if those are draws of the fit
    weights: NDArray[Any] | None = None  # of the chains, which sum to 1

    def of(self, entries: Any) -> "Reference":
        starts = None if self.starts is None else self.starts[:, entries]
        return Reference(self.fitted[:, entries], self.exact[..., entries], starts, self.weights)


def skipped(reason: str) -> Accuracy:
    return Accuracy("skipped", reason=reason)


def worst(outcomes: list[Accuracy]) -> Accuracy:
    return min(outcomes, key=lambda outcome: ("failed", "inconclusive", "skipped", "passed").index(outcome.verdict))


def assess(method: str, references: Mapping[str, Reference]) -> Accuracy:
    """Fail if some intervals cover too little, beyond doubt. Pass only on what the chains have moved through."""
    varying = {name: x.of(entries) for name, x in references.items() if (entries := _varies(x)).any()}
    if not varying:
        return skipped("no quantity varies among the draws")
    groups = {name: _measure(x) for name, x in varying.items()}
    if failing := dict(_shortfalls(references, groups, _FAILURE)):
        worst_first = sorted(failing, key=lambda name: failing[name].coverage)
        return Accuracy("failed", method, worst_first, *failing[worst_first[0]].figures)
    if doubtful := dict(_shortfalls(references, groups, _DOUBT)):
        name = min(doubtful, key=lambda name: doubtful[name].coverage)
        reason = f"90% intervals of {name} cover {doubtful[name].coverage:.0%}, but that may be chance"
        return Accuracy("inconclusive", method, [name], *doubtful[name].figures, list(doubtful), reason)
    judged = [name for name, x in groups.items() if x.movement >= _LEAST_MOVEMENT]
    undecided, reason = [name for name in groups if name not in judged], "the chains moved too little"
    if sum(groups[name].size for name in judged) <= sum(groups[name].size for name in undecided):
        return Accuracy("inconclusive", method, undecided=list(groups), reason=reason)
    fitted, exact = (np.concatenate([varying[name][part] for name in judged], axis=-1) for part in (0, 1))
    pooled = _measure(Reference(fitted, exact, weights=varying[judged[0]].weights))
    if pooled.error > _MOST_ERROR or pooled.spread > _MOST_SPREAD:
        wider = f"the fit is {pooled.spread:.1f} times as wide, so either it is too wide or the reference misses modes"
        reason = wider if pooled.spread > _MOST_SPREAD else "the reference has too few effective draws"
        return Accuracy("inconclusive", method, judged, *pooled.figures, list(groups), reason)
    return Accuracy("passed", method, judged, *pooled.figures, undecided, reason if undecided else "")


def listing(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


class _Measures(NamedTuple):
    coverage: float
    error: float
    spread: float
    shift: float
    chance: float  # that a reference would lie so far out in the fit's tails, if the fit were exact
    movement: float
    size: int

    @property
    def figures(self) -> tuple[float, float, float, float]:
        return float(self.coverage), float(self.error), float(self.spread), float(self.shift)

    def falls_short(self, level: float) -> bool:
        return self.coverage < LEAST_COVERAGE and self.chance < level


def _shortfalls(
    references: Mapping[str, Reference], groups: Mapping[str, _Measures], level: float
) -> Iterator[tuple[str, _Measures]]:
    """Among a few coefficients one may be off, which their mean coverage would hide."""
    for name, group in groups.items():
        if group.falls_short(level / len(groups)):
            yield name, group
        elif 1 < group.size <= _FEW_ENTRIES:
            for entry in np.flatnonzero(_varies(references[name])):
                if (own := _measure(references[name].of([entry]))).falls_short(level / len(groups) / group.size):
                    yield f"entry {entry} of {name}", own


def _measure(reference: Reference) -> _Measures:
    fitted, exact = reference.fitted.astype(float), reference.exact.astype(float)
    weights = np.full(len(exact), 1 / len(exact)) if reference.weights is None else reference.weights
    lower, upper = _interval(fitted)
    own, inside = (((lower <= x) & (x <= upper)).mean(axis=-1) for x in (fitted, exact))
    variance = max(own.var(), inside.var()) * _share_left(inside) * (weights @ weights) + own.var() / len(own)
    # Squared normal scores show a narrow or shifted fit much sooner than a count of those outside does.
    chance = _chance(_squared_scores(fitted, fitted), _squared_scores(exact, fitted), weights)

    mean = weights @ exact.mean(axis=1)
    sd = np.sqrt(weights @ ((exact - mean) ** 2).mean(axis=1) + 1e-4 * fitted.var(axis=0))
    spread, shift = np.median(fitted.std(axis=0) / sd), np.median(np.abs(fitted.mean(axis=0) - mean) / sd)
    movement = 1.0
    if reference.starts is not None:
        now, first = exact - mean, reference.starts[:, None] - mean
        movement = np.median(((now - first) ** 2).sum(axis=(0, 1)) / ((now**2 + first**2).sum(axis=(0, 1)) + 1e-300))
    coverage = weights @ inside.mean(axis=1)
    return _Measures(coverage, math.sqrt(variance), spread, shift, chance, movement, exact.shape[-1])


def _chance(own: Floats, values: Floats, weights: Floats) -> float:
    """That positive values, by chain and round, would have so high a mean if they were like the fit's `own`."""

    def tail(share_left: float) -> float:
        shape = own.mean() ** 2 / (own.var() * (share_left * (weights @ weights) + 1 / len(own)) + 1e-12)
        return gammaincc(shape, shape * (weights @ values.mean(axis=1)) / own.mean())

    # The share is an estimate from a few chains, so Student's t takes the normal's place. It is at most 1.
    return min(stdtr(len(values) - 1, ndtri(tail(_share_left(values)))), tail(1))


def _share_left(values: Floats) -> float:
    """Of the variance of values by chain and round, once they are averaged along each chain."""
    return np.clip(values.mean(axis=1).var(ddof=1) / (values.var() + 1e-300), 1 / values.shape[1], 1)


def _squared_scores(values: Floats, fitted: Floats) -> Floats:
    """The mean over quantities, by the values' ranks among the fitted ones."""
    total = np.zeros(values.shape[:-1])
    for column, own in zip(np.moveaxis(values, -1, 0), np.sort(fitted.T), strict=True):
        ranks = (own.searchsorted(column, "left") + own.searchsorted(column, "right") + 1) / 2
        total += ndtri(ranks / (len(own) + 1)) ** 2
    return total / values.shape[-1]


def _interval(draws: Floats) -> Floats:
    """Ends that hold `PROB` on average, however few the draws."""
    return np.quantile(draws, [(1 - PROB) / 2, (1 + PROB) / 2], axis=0, method="weibull")


def _varies(reference: Reference) -> NDArray[np.bool_]:
    """Rounding alone would take a constant out of its interval. Of very many quantities, only some are taken."""
    taken = np.zeros(reference.fitted.shape[-1], bool)
    chosen = spaced(np.arange(len(taken)), _MOST_ENTRIES)
    fitted, exact = reference.of(chosen)[:2]
    with np.errstate(invalid="ignore"):
        lower, upper = _interval(fitted.astype(float))
        is_finite = np.isfinite(fitted).all(axis=0) & np.isfinite(exact).all(axis=(0, 1))
        taken[chosen] = is_finite & (upper - lower > 1e-12 * np.abs(upper))
    return taken
