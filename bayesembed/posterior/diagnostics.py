"""Whether a run can be trusted, and what to do if not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.driver import FEWEST_KEPT, Run
from bayesembed.inference.engine import Arrays, Engine, Generator, Uncertainty
from bayesembed.inference.svi import SVI
from bayesembed.numerics.convergence import rhat_and_ess
from bayesembed.numerics.threads import one_blas_thread
from bayesembed.posterior.accuracy import FEWEST_DRAWS, Accuracy, listing, skipped

RHAT, WORST_RHAT, ESS, SHARE = 1.01, 1.05, 400, 0.99
_STOPPING_MARGIN = 1.3
_MODES_RATIO = 4
_HOPELESS_RHAT = 1.3
_ROUGH_RHAT, _ROUGH_SHARE = 1.2, 0.9  # for approximations

_CUT_SHORT = {
    "interrupt": "The run was interrupted, so it is incomplete. `fit.extend(draws)` goes on from here.",
    "time": "The run reached `max_time`, so it is incomplete. `fit.extend(draws)` goes on from here.",
}
_VERDICTS = {  # on a run without Markov chains that is ok, and on one that is not
    "approximate": (
        "The approximation has settled and its restarts agree.",
        "The approximation should not be trusted yet.",
    ),
    "bootstrap": (
        "The bootstrap's replicates have settled. Intervals come from resampled data, not from a posterior.",
        "The bootstrap should not be trusted yet.",
    ),
    "none": (
        "The point estimate has settled, and its objective does not depend on the start. It has no intervals.",
        "The point estimate should not be trusted yet. It has no intervals.",
    ),
}


class ConvergenceWarning(UserWarning):
    """A fit has failed its diagnostics."""


@dataclass(frozen=True)
class Diagnostics:
    """The verdict on a fit. R-hat and ESS are the worst of the monitored ones, and NaN without Markov chains.

    `accuracy` is an approximate fit's check of itself, and None for any other. A `remark` is a model's own verdict
    on a fit that is ok.
    """

    rhat_max: float
    ess_min: float
    problems: list[str]
    uncertainty: Uncertainty
    accuracy: Accuracy | None = field(default=None, kw_only=True)
    remark: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.accuracy, dict):  # as `asdict` saves it
            object.__setattr__(self, "accuracy", Accuracy(**self.accuracy))

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def verdict(self) -> str:
        return self._convergence if self.accuracy is None else f"{self._convergence} {self.accuracy}"

    @property
    def _convergence(self) -> str:
        if self.ok and self.remark:
            return self.remark
        if self.uncertainty in _VERDICTS and np.isnan(self.rhat_max):
            return _VERDICTS[self.uncertainty][not self.ok]
        if self.ok and np.isnan(self.rhat_max):  # Markov chains pass only with an R-hat
            return "The posterior is exact, and its draws are independent."
        is_only_inaccurate = self.accuracy is not None and self.accuracy.verdict == "failed" and len(self.problems) == 1
        figures = f"R-hat is at most {self.rhat_max:.3f} and the effective sample size at least {self.ess_min:,.0f}"
        state = "Converged" if self.ok or is_only_inaccurate else "Not converged"
        state += " on an approximation of the posterior" if self.uncertainty == "approximate" else ""
        return f"{state}." if np.isnan(self.rhat_max) else f"{state}: {figures}."

    def __repr__(self) -> str:
        return "\n- ".join([self.verdict, *self.problems])


class _Group:
    """Monitored quantities of one name, by chain, draw and quantity."""

    def __init__(self, values: NDArray[Any], threads: int) -> None:
        self.values, self.threads = values.reshape(*values.shape[:2], -1), threads

    @cached_property
    def measures(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return rhat_and_ess(self.values, self.threads)

    def passes(self, margin: float = 1) -> bool:
        rhat, ess = self.measures
        good = (rhat - 1 <= (RHAT - 1) / margin) & (ess >= ESS * margin)
        return bool(good.mean() >= SHARE and np.all(rhat - 1 <= (WORST_RHAT - 1) / margin))


class Monitor:
    """Judges draws by a model's monitored quantities, and measures the same draws only once.

    `engines` are those of the model, which are all that a remedy may name.
    """

    def __init__(self, monitored: Callable[[Arrays], Arrays], threads: int = 1, engines: Sequence[str] = ()) -> None:
        self._monitored, self._threads, self._engines = monitored, threads, engines
        self._sites: Arrays | None = None
        self._groups: dict[str, _Group] = {}

    def is_enough(self, sites: Arrays) -> bool:
        """The rule for stopping. It is stricter than the verdict, as stopping at the first pass favours luck."""
        cheapest_first = sorted(self._watch(sites).values(), key=lambda group: group.values.size)
        return all(group.passes(_STOPPING_MARGIN) for group in cheapest_first)

    def is_stuck(self, sites: Arrays) -> bool:
        """Whether chains rest so far apart that only a sampler that crosses between modes would gain by going on."""
        return any(
            np.mean(apart := group.measures[0] > _HOPELESS_RHAT) > 1 - SHARE and _in_modes(group.values[:, :, apart])
            for group in self._watch(sites).values()
        )

    def diagnose(self, run: Run) -> Diagnostics:
        problems = [_CUT_SHORT[run.ending]] if run.ending in _CUT_SHORT else []
        if not run.warmed:
            problems.append("`max_time` cut the warm-up short. Fit again with more time.")
        problems += run.engine.problems(run.states, run.stats)
        uncertainty = run.engine.uncertainty_of(run.states)
        if uncertainty == "approximate" and not run.engine.independent:
            problems += _restart_problems(self._watch(run.sites), self._engines)
        if not run.engine.exact:
            return Diagnostics(np.nan, np.nan, problems, uncertainty)
        if run.shape[1] < FEWEST_KEPT:
            problems.append("There are too few draws to judge. Use `fit.extend(draws)`, or leave `draws` out.")
            return Diagnostics(np.nan, np.nan, problems, "posterior")

        groups = self._watch(run.sites)
        if failing := {name: group for name, group in groups.items() if not group.passes()}:
            parts = [group.values[:, :, group.measures[0] > WORST_RHAT] for group in failing.values()]
            disagreeing = np.concatenate(parts, axis=2)
            is_apart = bool(disagreeing.size) and (_in_modes(disagreeing) or self.is_stuck(run.sites))
            problems.append(_chain_problem(listing(list(failing)), disagreeing, is_apart, run))
        rhat, ess = map(np.concatenate, zip(*(group.measures for group in groups.values()), strict=True))
        return Diagnostics(float(rhat.max()), float(ess.min()), problems, "posterior")

    def audited(
        self, diagnostics: Diagnostics, run: Run, check: Callable[[Run, Generator, int], Accuracy]
    ) -> Diagnostics:
        """With the outcome of an approximate fit's `check`, on a random stream that follows from the run's."""
        if run.ending in _CUT_SHORT or not run.warmed:
            accuracy = skipped("the run was cut short")
        elif run.shape[0] * run.shape[1] < FEWEST_DRAWS:
            accuracy = skipped(f"there are fewer than {FEWEST_DRAWS} draws")
        else:
            try:
                with one_blas_thread():
                    accuracy = check(run, np.random.default_rng(run.streams[0]["state"]["state"]), self._threads)
            except KeyboardInterrupt:
                accuracy = skipped("the check was interrupted")
        problems = diagnostics.problems + accuracy.problems(_remedy(run.engine, self._engines))
        return replace(diagnostics, problems=problems, accuracy=accuracy)

    def _watch(self, sites: Arrays) -> dict[str, _Group]:
        if sites is not self._sites:
            self._groups = {name: _Group(x, self._threads) for name, x in self._monitored(sites).items() if x.size}
            self._sites = sites
        return self._groups


def _remedy(engine: Engine, engines: Sequence[str]) -> str:
    """For an approximation that is off."""
    exact = [f"`engine={name!r}`" for name in ("nuts", "gibbs") if name in engines]
    if isinstance(engine, SVI):
        better = f"`engine=be.SVI(steps={4 * engine.steps})`" if engine.correct else "`engine=be.SVI(correct=True)`"
        exact.insert(len(exact) if engine.correct else 0, better)
    return f"Fit again with {' or '.join(exact[:2])}." if exact else "Do not rely on its intervals."


def _in_modes(disagreeing: NDArray[Any]) -> bool:
    """Tell chains that rest in different places from slow ones, whose two halves differ as much as two chains do."""
    chains, draws = disagreeing.shape[:2]
    standard = disagreeing / (disagreeing.std(axis=(0, 1)) + 1e-300)
    early, late = standard[:, : draws // 2].mean(axis=1), standard[:, draws // 2 :].mean(axis=1)
    return chains > 1 and (early + late).var(axis=0, ddof=1).mean() > _MODES_RATIO * ((early - late) ** 2).mean()


def _chain_problem(names: str, disagreeing: NDArray[Any], is_apart: bool, run: Run) -> str:
    more = f"`fit.extend({max(run.shape[1], 500)})`"
    if not disagreeing.size:
        return (
            f"The chains nearly agree, but have too few effective draws of {names} (the aim is R-hat at most {RHAT} "
            f"and {ESS} effective draws). Add more with {more}."
        )
    if is_apart:
        return (
            f"The chains have settled in different modes, and disagree on {names}. Intervals span the modes that were "
            "found, but not in the right proportions, and a few more draws will not mend that. Use more chains, or a "
            "model with more room, if it has a setting such as dimensions, topics or states."
        )
    return f"The chains are still drifting in {names}. Go on with {more}, or fit again with a longer warm-up."


def _restart_problems(groups: dict[str, _Group], engines: Sequence[str]) -> list[str]:
    """Split R-hat shows both restarts that end apart and a correction that has not yet crossed a ridge."""
    if any(len(group.values) < 2 for group in groups.values()):
        return ["One run cannot show that restarts agree. Fit again with `chains=4`."]
    failing = [name for name, group in groups.items() if np.mean(group.measures[0] <= _ROUGH_RHAT) < _ROUGH_SHARE]
    if not failing:
        return []
    exact = next((f", or with `engine={name!r}`" for name in ("nuts", "gibbs") if name in engines), "")
    return [
        f"The restarts disagree on {listing(failing)}. They may have found different modes, or seen only part of one, "
        f"so intervals may be too narrow. Fit again with more `chains` or more `draws`{exact}."
    ]
