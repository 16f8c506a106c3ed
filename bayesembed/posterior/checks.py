"""Posterior predictive checks: statistics of the data against the same statistics of simulated data."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesembed.data.errors import require_count
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.threads import in_threads
from bayesembed.posterior.problem import Problem, Statistic
from bayesembed.posterior.ranking import tail_mass

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Check:
    """Statistics as `observed`, and as `replicated` with a row for each simulated data set."""

    observed: pd.Series
    replicated: pd.DataFrame
    panels: dict[str, dict[str, str]]  # each statistic's rows, with their bins' labels
    prob: float
    note: str = ""  # on the simulated data, if they are few or not from a posterior

    @property
    def table(self) -> pd.DataFrame:
        """The replicates' central interval, and the share of them above the observed value; equals count half."""
        lower, upper = self.replicated.quantile([(1 - self.prob) / 2, (1 + self.prob) / 2]).to_numpy()
        p_value = ((1 + np.sign(self.replicated - self.observed)) / 2).mean()
        columns = {"observed": self.observed, "lower": lower, "upper": upper, "p_value": p_value}
        return pd.DataFrame(columns).rename_axis("statistic")

    def plot(self) -> "Figure":
        from bayesembed.plots.checks import plot_checks

        return plot_checks(self.observed, self.replicated, self.panels, prob=self.prob)

    def __repr__(self) -> str:
        return f"{self.table.to_string(float_format='{:.3g}'.format)}\n{self.note}".rstrip()

    def _repr_html_(self) -> str:
        from bayesembed.plots.report import render_table

        return render_table(self.table, [self.note])


def chosen_statistics(own: Mapping[str, Statistic], chosen: Iterable[str] | None) -> dict[str, Statistic]:
    names = own if chosen is None else [chosen] if isinstance(chosen, str) else list(chosen)
    if unknown := [name for name in names if name not in own]:
        raise ValueError(f"There is no statistic {unknown[0]!r}. Choose from {', '.join(map(repr, own))}.")
    return {name: own[name] for name in names}


def checked_statistics(
    problem: Problem, chosen: Mapping[str, Statistic] | Iterable[str] | None
) -> Mapping[str, Statistic]:
    """The user's own functions, or those of the model that they name."""
    if callable(chosen):
        raise TypeError("Give the function a name: `statistics={'my statistic': function}`.")
    return chosen if isinstance(chosen, Mapping) else chosen_statistics(problem.statistics(), chosen)


def check_prior(
    model: Any, like: Any, statistics: Mapping[str, Statistic] | Iterable[str] | None, n: int, prob: float, seed: int
) -> Check:
    require_count("n", n)
    require_count("seed", seed, least=0)
    tail_mass(prob)
    template = model.template(like)
    replicates = (model.simulate(template, each)[0] for each in simulation_seeds(n, seed))
    first, problem = next(replicates), model.bind(template)  # a model with no prior is refused at once
    check = run_check(checked_statistics(problem, statistics), problem.data, chain([first], replicates), prob)
    return replace(check, note="The data sets are simulated from the prior.")


def simulation_seeds(n: int, seed: int) -> list[int]:
    """For `Model.simulate`. A longer list begins with a shorter one."""
    first = int(np.random.default_rng(seed).integers(2**30))
    return list(range(first, first + n))


def run_check(
    statistics: Mapping[str, Statistic],
    data: Any,
    replicates: Iterable[Any],
    prob: float,
    *,
    make: Callable[[Any], Any] = lambda replicate: replicate,
    threads: int = 1,
) -> Check:
    """`make` turns each of `replicates` into a data set, in the thread that then measures it."""
    if not statistics:
        raise ValueError("There are no statistics to check.")

    def measure(sample: Any) -> dict[str, dict[str, float]]:
        return {name: _by_bin(statistic(sample)) for name, statistic in statistics.items()}

    def row_name(name: str, label: str) -> str:
        return f"{name}: {label}" if label else name

    def row(measured: dict[str, dict[str, float]]) -> Floats:
        return np.array([measured[name].get(label, np.nan) for name, label in cells], float)

    first = measure(data)
    cells = [(name, label) for name, bins in first.items() for label in bins]
    observed = pd.Series(row(first), [row_name(*cell) for cell in cells])
    rows = in_threads(lambda replicate: row(measure(make(replicate))), replicates, threads)
    replicated = pd.DataFrame(np.array(list(rows)), columns=observed.index)
    panels = {name: {row_name(name, label): label for label in bins} for name, bins in first.items()}
    return Check(observed, replicated, panels, prob)


def _by_bin(value: float | pd.Series | dict[str, float]) -> dict[str, float]:
    if isinstance(value, pd.Series | dict):
        return {str(label): each for label, each in value.items()}
    return {"": float(value)}
