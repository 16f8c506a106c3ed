"""How much of an exact reference lies inside an approximate fit's intervals, and whether that is enough."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

PROB, LEAST_COVERAGE = 0.9, 0.85
FEWEST_DRAWS = 40  # for 90% intervals that are worth checking
_FALSE_ALARMS = 0.005  # among the groups, and again among their entries
_FEW_ENTRIES = 20  # up to which each entry of a group is judged by itself too
_LEAST_MOVEMENT = 0.5  # of the squared distance between independent draws
_MOST_ERROR = 0.06  # of a coverage that passes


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
        return [
            f"The approximation is off for {listing(self.compared)}: 90% intervals cover about {self.coverage:.0%}. Its "
            f"spread is {self.spread:.2f} of the reference's, and its mean is {self.shift:.1f} standard deviations "
            f"away. {self.remedy or remedy}"
        ]


class Reference(NamedTuple):
    """Some quantities under the fit and under the reference. They run along the last axis."""

    fitted: NDArray[Any]  # by draw
    exact: NDArray[Any]  # by independent chain and round
    starts: NDArray[Any] | None = None  # of the chains, if those are draws of the fit
    weights: NDArray[Any] | None = None  # of the chains, which sum to 1


def skipped(reason: str) -> Accuracy:
    return Accuracy("skipped", reason=reason)


def assess(method: str, references: Mapping[str, Reference]) -> Accuracy:
    """Fail if some intervals cover too little, beyond doubt. Pass only on what the chains have moved through."""
    varying = {name: x for name, x in references.items() if _varies(x).any()}
    if not varying:
        return skipped("no quantity varies among the draws")
    groups = {name: _measure(x, _varies(x)) for name, x in varying.items()}
    if failing := dict(_failures(varying, groups)):
        worst_first = sorted(failing, key=lambda name: failing[name].coverage)
        return Accuracy("failed", method, worst_first, *map(float, failing[worst_first[0]][:4]))
    judged = {name: x for name, x in groups.items() if x.movement >= _LEAST_MOVEMENT}
    undecided, reason = [name for name in groups if name not in judged], "the chains moved too little"
    if sum(x.size for x in judged.values()) <= sum(groups[name].size for name in undecided):
        return Accuracy("inconclusive", method, undecided=list(groups), reason=reason)
    pooled = _measure(_joined([varying[name] for name in judged]), slice(None))
    figures = [float(x) for x in pooled[:4]]
    if pooled.coverage < LEAST_COVERAGE or pooled.error > _MOST_ERROR:
        reason = f"90% intervals cover {pooled.coverage:.0%}, but with a standard error of {pooled.error:.0%}"
        return Accuracy("inconclusive", method, list(judged), *figures, list(groups), reason)
    return Accuracy("passed", method, list(judged), *figures, undecided, reason if undecided else "")


class _Measures(NamedTuple):
    coverage: float
    error: float
    spread: float
    shift: float
    movement: float
    size: int
    chains: int

    def falls_short(self, chance: float) -> bool:
        doubt = -stdtrit(self.chains - 1, chance) * self.error
        return bool(self.coverage < LEAST_COVERAGE and self.coverage + doubt < PROB)


def _failures(references: Mapping[str, Reference], groups: Mapping[str, _Measures]) -> Iterator[tuple[str, _Measures]]:
    """Among a few coefficients one may be off, which their mean coverage would hide."""
    chance = _FALSE_ALARMS / len(groups)
    for name, group in groups.items():
        if group.falls_short(chance):
            yield name, group
        elif 1 < group.size <= _FEW_ENTRIES:
            for entry in np.flatnonzero(_varies(references[name])):
                if (own := _measure(references[name], [entry])).falls_short(chance / group.size):
                    yield f"entry {entry} of {name}", own


def _measure(reference: Reference, entries: Any) -> _Measures:
    fitted, exact = reference.fitted[:, entries].astype(float), reference.exact[..., entries].astype(float)
    chains, rounds, size = exact.shape
    weights = np.full(chains, 1 / chains) if reference.weights is None else reference.weights
    lower, upper = _interval(fitted)
    inside, own = (((lower <= x) & (x <= upper)).mean(axis=-1) for x in (exact, fitted))
    coverage = weights @ inside.mean(axis=1)
    # Chains vary at least as much as independent draws would, and the intervals' ends have an error too.
    among_chains = max(inside.mean(axis=1).var(ddof=1), own.var() / rounds)
    error = math.sqrt(among_chains * (weights @ weights) + own.var() / len(own))

    mean = weights @ exact.mean(axis=1)
    variance = weights @ ((exact - mean) ** 2).mean(axis=1) + 1e-6 * fitted.var(axis=0)
    spread = np.median(np.sqrt(fitted.var(axis=0) / variance))
    shift = np.median(np.abs(fitted.mean(axis=0) - mean) / np.sqrt(variance))
    movement = 1.0
    if reference.starts is not None:
        moves = (exact - reference.starts[:, None, entries]) ** 2
        offsets = (exact - mean) ** 2 + (reference.starts[:, None, entries] - mean) ** 2
        movement = np.median(moves.mean(axis=(0, 1)) / (offsets.mean(axis=(0, 1)) + 1e-300))
    return _Measures(coverage, error, spread, shift, movement, size, chains)


def _interval(draws: NDArray[Any]) -> NDArray[Any]:
    """Ends that hold `PROB` on average, however few the draws."""
    return np.quantile(draws, [(1 - PROB) / 2, (1 + PROB) / 2], axis=0, method="weibull")


def _varies(reference: Reference) -> NDArray[np.bool_]:
    """Rounding alone would take a constant out of its interval."""
    with np.errstate(invalid="ignore"):
        lower, upper = _interval(reference.fitted.astype(float))
        is_finite = np.isfinite(reference.fitted).all(axis=0) & np.isfinite(reference.exact).all(axis=(0, 1))
        return is_finite & (upper - lower > 1e-12 * np.abs(upper))


def _joined(references: list[Reference]) -> Reference:
    fitted, exact = (np.concatenate([x[part][..., _varies(x)] for x in references], axis=-1) for part in (0, 1))
    return Reference(fitted, exact, weights=references[0].weights)


def listing(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
