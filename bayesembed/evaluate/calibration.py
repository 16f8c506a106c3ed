"""Simulation-based calibration: whether fits to data from a model's prior hold the truth as often as they claim."""

import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.errors import DataError, require_between, require_count
from bayesembed.data.wording import counted, listed
from bayesembed.inference.driver import progress_bar
from bayesembed.inference.engine import Arrays, Engine
from bayesembed.inference.engines import ENGINES
from bayesembed.inference.executors import each_job
from bayesembed.models.base import Model, Truth
from bayesembed.numerics import uniformity
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.checks import simulation_seeds
from bayesembed.posterior.diagnostics import ConvergenceWarning
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import Problem, flatten
from bayesembed.posterior.ranking import blocks, tail_mass

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_DATA_SETS = 10_000
MOST_DRAWS = 400  # among which the truth is ranked: as many as a converged fit has effective ones
MOST_QUANTITIES = 200  # of one name, in one data set
LEAST_ALPHA = 0.001
PASSES = "passes"
_MOST_UNITS = 1000  # in the log likelihood


class Trial(NamedTuple):
    """What is kept of one simulated data set."""

    seed: int
    engine: str | None
    converged: bool
    error: str | None  # why it could not be fitted
    ranks: Arrays  # of the truth, by the name of the quantity
    shares: Arrays  # `uniformity.shares`, of the truth and its stand-ins


def calibrate(
    model: Model[Any],
    like: Any,
    *,
    engine: str | Engine = "auto",
    n: int = 100,
    prob: float = 0.9,
    alpha: float = 0.01,
    seed: int = 0,
    progress: bool = True,
    executor: Any = None,
    **options: Any,
) -> "Calibration":
    """Simulate `n` data sets from the prior, fit each, and rank the truth among the draws (Talts et al., 2018).

    Args:
        model: any model that has `simulate`.
        like: data that lend their size and layout to the simulations.
        engine: as for `fit`.
        n: the number of data sets. The errors of all results fall with its root.
        prob: the probability of the intervals whose coverage is counted.
        alpha: the chance that an exact sampler fails, over all quantities together.
        seed: the same seed gives the same result, with any executor.
        progress: whether to show a progress bar.
        executor: any of `concurrent.futures`, or a Dask client, to fit the data sets in parallel.
        options: further arguments of `fit`, such as `chains` and `draws`.
    """
    if not isinstance(model, Model):
        raise TypeError(f"`calibrate` takes a model, such as `be.LatentSpace()` or `fit.model`, not {type(model)}.")
    require_count("n", n, least=2)
    require_count("seed", seed, least=0)
    require_between("alpha", alpha, 1)
    tail_mass(prob)
    if n > MOST_DATA_SETS or alpha < LEAST_ALPHA:
        raise ValueError(f"`n` can be at most {MOST_DATA_SETS:,}, and `alpha` no less than {LEAST_ALPHA}.")
    if getattr(ENGINES.get(engine) if isinstance(engine, str) else engine, "uncertainty", None) == "none":
        raise ValueError("A point estimate has no intervals to calibrate. Choose another engine.")
    if "checkpoint" in options:
        raise TypeError("`calibrate` makes many fits, and a `checkpoint` holds only one.")
    job = partial(_try, model, model.template(like), prob, {"engine": engine, **options})
    seeds = simulation_seeds(n, seed)
    trials = list(progress_bar("fit", progress, iterable=each_job(job, seeds, executor), desc="calibrating", total=n))
    if all(trial.error for trial in trials):
        raise DataError(f"No simulated data set could be fitted. With the seed {seeds[0]}: {trials[0].error}")
    if not any(trial.ranks for trial in trials):
        raise ValueError(f"The simulations and the fits of {model!r} share no unknown to compare.")
    return Calibration(type(model).__name__, trials, prob, alpha)


def _try(model: Model[Any], like: Any, prob: float, options: dict[str, Any], seed: int) -> Trial:
    try:
        data, truth = model.simulate(like, seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            fit = model.fit(data, seed=seed, progress=False, **options)
        if fit._run.ending == "interrupt":  # which `fit` takes as meant for itself alone
            raise KeyboardInterrupt
        ranks = _rank(truth, fit, np.random.default_rng([seed, 1]))
    except DataError as error:
        return Trial(seed, None, False, str(error), {}, {})
    except Exception as error:
        error.add_note(f"This is the data set of `model.simulate(like, seed={seed})`, fitted with the same seed.")
        raise
    shares = {name: uniformity.shares(x, prob) for name, x in ranks.items()}
    return Trial(seed, fit.engine.name, fit.diagnostics.ok, None, {k: x[0].copy() for k, x in ranks.items()}, shares)


def _rank(truth: Truth, fit: Fit, rng: np.random.Generator) -> Arrays:
    """The `fractional_ranks` of all that both know. One that cannot vary would only pad the result, and is left out."""
    if fit._n_draws < 2:
        raise ValueError("The fit has one draw, and so no intervals to calibrate.")
    kept = _evenly(fit._n_draws, MOST_DRAWS)
    drawn = _measure(fit._problem, {site: x[kept] for site, x in flatten(fit._run.sites).items()}, fit.data)
    ranks = {}
    for name, true in _measure(truth._problem, truth.draw, fit.data).items():
        if name not in drawn or true.shape[1:] != drawn[name].shape[1:]:
            continue
        # A truth in double precision would differ from draws that are equal to it in single.
        values = np.concatenate([true, drawn[name]], dtype=drawn[name].dtype, casting="unsafe")
        values = values.reshape(len(values), -1)
        values = values[:, _evenly(values.shape[1], MOST_QUANTITIES)]
        if np.isnan(values).any():
            raise ValueError(f"The quantity {name!r} is NaN in the truth or in a draw.")
        if (varies := ~np.isclose(values, values[0], rtol=1e-12, atol=0).all(axis=0)).any():
            ranks[name] = uniformity.fractional_ranks(values[0, varies], values[1:, varies], rng)
    return ranks


def _measure(problem: Problem, draws: Arrays, data: Any) -> Arrays:
    """Draws from the prior would pass on the unknowns alone, but not on the likelihood (Modrák et al., 2023)."""
    found = problem.model.quantities(problem, draws, data)
    has_likelihood = type(problem).log_likelihood is not Problem.log_likelihood and problem.model.ranks_likelihood
    if "log likelihood" in found or not has_likelihood:
        return found
    units, of_rows = problem.log_likelihood(draws, data)
    parts = (of_rows(rows).sum(axis=1) for rows in blocks(_evenly(len(units), _MOST_UNITS), MOST_DRAWS))
    return found | {"log likelihood": np.asarray(sum(parts))}


def _evenly(count: int, most: int) -> NDArray[np.intp]:
    return np.linspace(0, count, min(count, most), endpoint=False).astype(np.intp)


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """How the truth ranked among the draws, over simulated data sets."""

    name: str
    trials: list[Trial]
    prob: float
    alpha: float

    @cached_property
    def table(self) -> pd.DataFrame:
        """By quantity: the `coverage` of the intervals with its standard error `se`, a `p_value` and a `verdict`.

        Each data set counts once, however many quantities of one name it has. A verdict describes the draws.
        """
        by_data_set = pd.DataFrame([{name: x[0, -1] for name, x in each.shares.items()} for each in self.trials])
        coverage, counts = by_data_set.astype(float).mean(), by_data_set.count()
        # Data sets that all agree show no spread, so they get the error of one quantity each.
        errors = (by_data_set.sem() ** 2).where(by_data_set.std() > 0, self.prob * (1 - self.prob) / counts) ** 0.5
        p_values = self._verdicts.p_value
        verdicts = [
            PASSES if p_value > self.alpha else _fault(departure)
            for p_value, departure in zip(p_values, self._verdicts.departure, strict=True)
        ]
        table = pd.DataFrame({"data_sets": counts, "coverage": coverage, "se": errors}).loc[self._names]
        return table.assign(p_value=p_values, verdict=verdicts).rename_axis("quantity")

    @property
    def ok(self) -> bool:
        """Whether every quantity passes. With few data sets only gross faults show, as `se` tells."""
        return bool((self.table["verdict"] == PASSES).all())

    @property
    def ranks(self) -> pd.DataFrame:
        """The `rank` of each true value, as the share of the draws below it, with its `seed` and `quantity`."""
        rows = [(trial.seed, name, ranks) for trial in self.trials for name, ranks in trial.ranks.items()]
        table = pd.DataFrame(rows, columns=["seed", "quantity", "rank"])
        return table.explode("rank", ignore_index=True).astype({"rank": float})

    @property
    def fits(self) -> pd.DataFrame:
        """By seed: the `engine`, whether the fit `converged`, and the `error` if there was no fit."""
        return pd.DataFrame(self.trials).set_index("seed")[["engine", "converged", "error"]]

    def plot(self) -> "Figure":
        """The distribution of each quantity's ranks less the uniform one, in a band that allows for all panels."""
        from bayesembed.plots.uniformity import plot_uniformity

        found, grid = self._verdicts, uniformity.GRID
        curves = (x[:, :-1] - grid for x in (found.observed, found.lower, found.upper))
        table = self.table.assign(fails=self.table["verdict"] != PASSES)
        return plot_uniformity(table, grid, *curves, prob=self.prob, alpha=self.alpha)

    def __repr__(self) -> str:
        formats = {"coverage": "{:.1%}".format, "se": "{:.1%}".format, "p_value": "{:.2g}".format}
        return "\n".join([self._title, self._verdict, self.table.to_string(formatters=formats), *self._notes()])

    def _repr_html_(self) -> str:
        from bayesembed.plots.report import Section, render_fragment

        sections = [Section("", self._notes(), table=self.table, figure=self.plot())]
        return render_fragment(self._title, self._verdict, self.ok, sections)

    @property
    def _title(self) -> str:
        engines = " and ".join(self.fits["engine"].dropna().unique())
        return f"Calibration of {self.name} with {engines}, on {counted(len(self.trials), 'simulated data set')}"

    @property
    def _verdict(self) -> str:
        intervals = f"Coverage is that of {100 * self.prob:g}% intervals."
        if self.ok:
            return f"Passed: the truth ranks among the draws as it should, as far as these can show. {intervals}"
        failing = self.table.index[self.table["verdict"] != PASSES]
        return f"Failed: the draws of {listed(failing, 3)} are not those of the posterior. {intervals}"

    def _notes(self) -> list[str]:
        fits, notes = self.fits, []
        refused = fits["error"].dropna()
        if len(unsettled := fits.index[~fits["converged"]].drop(refused.index)):
            notes.append(
                f"{counted(len(unsettled), 'fit')} failed the diagnostics, and count like the others: see `fits`."
            )
        if len(refused):
            notes.append(
                f"{counted(len(refused), 'data set')} could not be fitted, as `fits` lists. "
                f"The seed {refused.index[0]} gave: {refused.iloc[0]}"
            )
        return notes

    @cached_property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for trial in self.trials for name in trial.shares))

    @cached_property
    def _verdicts(self) -> uniformity.Verdicts:
        def by_name(shares: Arrays) -> NDArray[np.float32]:
            absent = np.full_like(next(iter(shares.values())), np.nan)
            return np.stack([shares.get(name, absent) for name in self._names], axis=1)

        data_sets = [by_name(trial.shares) for trial in self.trials if trial.shares]
        return uniformity.judge(data_sets, self.prob, self.alpha, np.random.default_rng(0))


def _fault(departure: Floats) -> str:
    """From whether the truth falls too often among the lowest tenth of the draws, and among the highest."""
    is_low, is_high = departure[1] > 0, departure[len(uniformity.GRID) - 2] < 0
    if is_low == is_high:
        return "too narrow" if is_low else "too wide"
    return "too high" if is_low else "too low"
