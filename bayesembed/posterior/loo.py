"""Leave-one-out cross-validation: by importance sampling where that is sound, and by refits where it is not."""

import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError, require_count
from bayesembed.data.wording import counted, listed
from bayesembed.inference.driver import progress_bar
from bayesembed.inference.executors import as_executor, each_job
from bayesembed.numerics.threads import in_threads
from bayesembed.posterior import importance
from bayesembed.posterior.diagnostics import ConvergenceWarning
from bayesembed.posterior.problem import flatten
from bayesembed.posterior.ranking import blocks
from bayesembed.posterior.refits import Refit, deal_folds, folds_needed
from bayesembed.posterior.units import Ints, Units

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesembed.posterior.fit import Fit

FOLDS = 10
REFITS = ("auto", "all", "never")
METHODS = ("psis", "steady", "refit", "unsound")
_MOST_THREADS = 8  # each holds a block of scores
_DOMINANT, _FEW_DOMINATED = 0.5, 0.05  # one draw's share of a unit's density, and the share of such units
_NO_POSTERIOR = {
    "approximate": "approximate draws cannot be reweighted",
    "bootstrap": "bootstrap replicates cannot be reweighted",
    "none": "a point estimate cannot be reweighted",
}


@dataclass(frozen=True, eq=False, repr=False)
class LOO:
    """How well a model predicts each unit of its data from the others."""

    name: str
    _units: Units
    pointwise: pd.DataFrame
    """By unit: `elpd`, `p_loo`, `pareto_k`, `sway` and the `method`. A sample's units also have a `weight`."""
    refits: int
    _reason: str  # for refitting every unit, if so
    _cautions: dict[str, str]  # from a few words to a sentence

    @property
    def elpd(self) -> float:
        """The sum of the units' log predictive densities. Higher is better."""
        return self._units.total(self.pointwise["elpd"].to_numpy())

    @property
    def se(self) -> float:
        return self._units.error(self.pointwise["elpd"].to_numpy())

    @property
    def p_loo(self) -> float:
        """How much better the units score when they are fitted: the effective number of parameters."""
        return self._units.total(self.pointwise["p_loo"].to_numpy())

    @property
    def problems(self) -> list[str]:
        return list(self._cautions.values())

    @property
    def ok(self) -> bool:
        return not self._cautions

    def plot(self) -> "Figure":
        """Each unit's score against its influence on the fit, by how it was scored."""
        from bayesembed.plots.loo import plot_loo

        return plot_loo(self.pointwise, self._units.noun)

    def __repr__(self) -> str:
        return "\n- ".join(["\n".join([self._title, self._verdict, *self._description()]), *self.problems])

    def _repr_html_(self) -> str:
        from bayesembed.plots.report import Section, render_fragment

        worst = Section(f"The {self._units.noun}s predicted worst", table=self.pointwise.nsmallest(5, "elpd"))
        sections = [Section("", paragraphs=self._description(), bullets=self.problems), worst]
        return render_fragment(self._title, self._verdict, self.ok, sections)

    @property
    def _title(self) -> str:
        return f"Cross-validation of {self.name}, over {counted(self._units.count, self._units.noun)}"

    @property
    def _verdict(self) -> str:
        return f"elpd {self.elpd:,.1f} with a standard error of {self.se:,.1f}, and p_loo {self.p_loo:,.1f}."

    def _description(self) -> list[str]:
        units, counts, sentences = self._units, self.pointwise["method"].value_counts(), []
        if units.weights is not None:
            error = units.sampling_error(self.pointwise["elpd"].to_numpy())
            sentences.append(f"A sample of {len(units):,} was scored. The standard error includes its {error:,.1f}.")
        if reweighted := counts["psis"] + counts["steady"]:
            steady = f", of which {counts['steady']:,} by weights too even for Pareto's k to matter"
            sentences.append(f"Importance sampling scored {reweighted:,}{steady if counts['steady'] else ''}.")
        if self.refits:
            reason = self._reason or "importance sampling failed there"
            sentences.append(f"{counted(self.refits, 'refit')} scored {counts['refit']:,}, as {reason}.")
        return sentences


def why_all_refit(fit: "Fit", units: Units) -> str:
    """A clause on why the fit's draws cannot be reweighted, if so."""
    return units.leak or _NO_POSTERIOR.get(fit.diagnostics.uncertainty, "")


def cross_validate(
    fit: "Fit", folds: int, refit: str, seed: int, threads: int | None, progress: bool, executor: Any
) -> LOO:
    require_count("folds", folds, least=2)
    require_count("seed", seed, least=0)
    if refit not in REFITS:
        raise ValueError(f"`refit` can be {', '.join(map(repr, REFITS))}, not {refit!r}.")
    if executor is not None:
        as_executor(executor)
    units, refitter = fit._problem.units(), Refit.like(fit._problem, fit._run, threads)
    if len(units) < 2:
        raise DataError(f"Cross-validation needs at least two {units.noun}s, and the data have {len(units)}.")
    reason = why_all_refit(fit, units) or ("you asked" if refit == "all" else "")
    if reason and refit == "never":
        raise ValueError(f"This fit can be cross-validated only by refits, as {reason}. Leave `refit` out.")

    table = _score_fitted(fit, units, not reason, min(refitter.controls.workers, _MOST_THREADS), progress)
    failed = np.flatnonzero(table["method"] == "unsound")
    parts = [] if refit == "never" else _folds_of(units, failed, folds, seed)
    seeds = np.random.SeedSequence(seed).generate_state(len(parts)).tolist()
    results = each_job(refitter, zip(map(units.take, parts), seeds, strict=True), executor)
    faults = []
    for rows, found in zip(parts, _bar(results, len(parts), "refitting", "fold", progress), strict=True):
        table.loc[rows, ["elpd", "sway"]] = np.column_stack([found.elpd, found.sway])
        table.loc[rows, "method"] = "refit"
        faults.append(found.fault)

    cautions = _cautions(table, faults, units)
    if cautions:
        warnings.warn(" ".join(cautions.values()), ConvergenceWarning, stacklevel=3)
    if not fit.diagnostics.ok:
        cautions = {"fit failed its diagnostics": "The fit itself failed its diagnostics."} | cautions
    table.insert(1, "p_loo", table.pop("fitted") - table["elpd"])
    table = table if units.weights is None else table.assign(weight=units.weights)
    return LOO(fit._problem.name, units, table.set_axis(units.labels), len(parts), reason, cautions)


def _score_fitted(fit: "Fit", units: Units, reweigh: bool, threads: int, progress: bool) -> pd.DataFrame:
    """By unit: its density as it was `fitted`, and what importance sampling makes of it."""
    score = fit._problem.unit_log_likelihood(flatten(fit._run.sites), units)
    fitted, elpd, pareto_k, sway = np.full((4, len(units)), np.nan)
    is_sound = np.zeros(len(units), bool)
    parts = list(blocks(np.arange(len(units)), fit._n_draws, fit._problem.scores_cheaply))

    def measure(rows: Ints) -> None:
        values = np.asarray(score(rows), float)
        if reweigh:
            elpd[rows], fitted[rows], pareto_k[rows], sway[rows], is_sound[rows] = importance.reweigh(values)
        else:
            fitted[rows] = importance.log_mean(values)[0]

    measured = in_threads(measure, parts, threads if fit._problem.scores_cheaply else 1)
    list(_bar(measured, len(parts), "scoring", "block", progress))
    method = np.select([pareto_k <= importance.highest_k(fit._n_draws), is_sound], ["psis", "steady"], "unsound")
    columns = {"elpd": elpd, "fitted": fitted, "pareto_k": pareto_k, "sway": sway}
    return pd.DataFrame(columns | {"method": pd.Categorical(method, METHODS)})


def _folds_of(units: Units, rows: Ints, folds: int, seed: int) -> list[Ints]:
    if not len(rows):
        return []
    if units.weights is not None and len(rows) == len(units):
        folds = math.ceil(folds / units.weights.min())  # a sample's folds hide so much less of the data
    elif units.owners is not None:
        folds = min(folds, folds_needed(units, rows))
    return [rows[part] for part in deal_folds(units.take(rows), folds, seed)]


def _cautions(table: pd.DataFrame, faults: list[str], units: Units) -> dict[str, str]:
    cautions, noun = {}, units.noun
    if units.unscored:
        cautions["factors not scored"] = (
            f"A factor counts as part of the prior, so {listed(units.unscored)} is neither left out nor scored. If it "
            "belongs to the likelihood, as for censored or truncated data, elpd is wrong: write it as a distribution."
        )
    if unsound := int((table["method"] == "unsound").sum()):
        cautions[f"{counted(unsound, noun)} unsound"] = (
            f"Importance sampling failed for {counted(unsound, noun)}, so elpd may be too high. "
            "Leave `refit` out to score them by refits."
        )
    if failed := list(filter(None, faults)):
        cautions[f"{len(failed)} of {len(faults)} refits failed diagnostics"] = (
            f"{len(failed)} of {counted(len(faults), 'refit')} failed the diagnostics. Of the first: {failed[0]}"
        )
    dominated = int(((table["method"] == "refit") & (table["sway"] > _DOMINANT)).sum())
    if dominated > _FEW_DOMINATED * len(table):
        cautions["elpd may be too low"] = (
            f"For {counted(dominated, noun)} one draw gives most of the density, so elpd may be too low. "
            "That counts against the model with more to learn about each."
        )
    return cautions


def _bar(items: Any, total: int, phase: str, unit: str, progress: bool) -> Any:
    return progress_bar(unit, progress and total > 1, iterable=items, desc=phase, total=total)
