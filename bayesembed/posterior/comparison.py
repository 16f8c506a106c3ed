"""Models of the same data, ranked by how well they predict what they have not seen."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError
from bayesembed.data.wording import counted
from bayesembed.deferred import optimize
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.loo import FOLDS, LOO, why_all_refit
from bayesembed.posterior.units import Units, hashed


class Comparison(pd.DataFrame):
    """A table that prints in full. To make room for the notes, pandas would hide the differences."""

    def __repr__(self) -> str:
        return self.to_string(float_format="{:,.2f}".format)


def compare(
    fits: Mapping[Hashable, Fit | LOO],
    *,
    folds: int = FOLDS,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
    executor: Any = None,
) -> pd.DataFrame:
    """Rank fits of the same data by cross-validation, best first. The options are those of `Fit.loo`.

    Args:
        fits: by name, fits or the results of their `loo`.

    Returns:
        By name: `elpd` and its `se`, the `difference` from the best and its `difference_se`, `p_loo`, the `weight` in
        the mixture of the models that predicts best (stacking), and `notes`.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise TypeError("Give two or more fits by name: `be.compare({'space': fit, 'blocks': other})`.")
    for name, fit in fits.items():
        if not isinstance(fit, Fit | LOO):
            raise TypeError(f"{name!r} is a {type(fit).__name__}. Give a fit, or the result of its `loo()`.")
    units = {name: fit._units if isinstance(fit, LOO) else fit._problem.units() for name, fit in fits.items()}
    orders = {name: each.order() for name, each in units.items()}
    (first, shared), *others = ((name, each.take(orders[name])) for name, each in units.items())
    for name, own in others:
        if cause := _mismatch(shared, own):
            raise DataError(f"{first!r} and {name!r} cannot be compared, as {cause}")

    # A refit sees less of the data than leave-one-out does. If one model must bear that, all do, in the same folds.
    is_forced = any(x._reason if isinstance(x, LOO) else why_all_refit(x, units[name]) for name, x in fits.items())
    options = {"folds": folds, "seed": seed, "threads": threads, "progress": progress, "executor": executor}
    results = {
        name: fit if isinstance(fit, LOO) else fit.loo(refit="all" if is_forced else "auto", **options)
        for name, fit in fits.items()
    }
    scores = np.array([result.pointwise["elpd"].to_numpy()[orders[name]] for name, result in results.items()])
    elpd = np.array([result.elpd for result in results.values()])
    best = np.argsort(-elpd, kind="stable")
    with np.errstate(invalid="ignore"):
        columns = {
            "elpd": elpd,
            "se": [result.se for result in results.values()],
            "difference": elpd - elpd[best[0]],
            "difference_se": list(map(shared.error, scores - scores[best[0]])),
            "p_loo": [result.p_loo for result in results.values()],
            "weight": _stacking_weights(scores, shared),
            "notes": [_notes(result, is_forced) for result in results.values()],
        }
    return Comparison(pd.DataFrame(columns, pd.Index(list(fits), name="model", tupleize_cols=False)).iloc[best])


def _mismatch(first: Units, second: Units) -> str:
    """Why two sets of units, each in its `order`, are not the same."""
    noun, remedy = first.noun, "Fit both to the same data."
    if noun != second.noun:
        return f"one predicts {noun}s and the other {second.noun}s."
    if first.count != second.count:
        return f"one has {counted(first.count, noun)} and the other {second.count:,}. {remedy}"
    keys = hashed(first.labels), hashed(second.labels)
    if not np.array_equal(*keys):
        if first.weights is not None or second.weights is not None:
            return f"their data differ, and so do their samples of {noun}s. {remedy}"
        (label,) = first.labels[[np.isin(*keys).argmin()]].tolist()
        return f"only the first has the {noun} {label!r}. {remedy}"
    outcomes, others = (units.outcomes.reshape(len(units), -1) for units in (first, second))
    if outcomes.shape != others.shape:
        return f"their {noun}s hold {outcomes.shape[1]} and {others.shape[1]} numbers each. {remedy}"
    if (differ := ((outcomes != others) & ~(pd.isna(outcomes) & pd.isna(others))).any(axis=1)).any():
        example = first.labels[differ][:1].tolist()[0]
        return f"their outcomes differ in {counted(int(differ.sum()), noun)}, such as {example!r}. {remedy}"
    if first.measure != second.measure:
        return (
            f"one gives a {first.measure} and the other a {second.measure}, which are on different scales. "
            "Use models that treat the same values as discrete, and weigh them alike."
        )
    return ""


def _stacking_weights(scores: Floats, units: Units) -> Floats:
    """Of the mixture with the highest elpd, given log densities by model and unit (Yao et al., 2018)."""
    densities, n_models = np.nan_to_num(np.exp(scores - scores.max(axis=0))), len(scores)
    counts = np.ones(len(units)) if units.weights is None else units.weights
    # Most pairs of a sparse network tell no model from another, so the scale is set by the units that do.
    counts = counts / max(counts @ np.ptp(densities, axis=0), 1e-9)

    def loss(weights: Floats) -> tuple[float, Floats]:
        mixed = weights @ densities + 1e-12
        return -counts @ np.log(mixed), -densities @ (counts / mixed)

    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    start = np.full(n_models, 1 / n_models)
    return optimize.minimize(loss, start, jac=True, bounds=[(0, 1)] * n_models, constraints=whole, tol=1e-10).x.round(6)


def _notes(result: LOO, is_forced: bool) -> str:
    notes = list(result._cautions)
    if is_forced and not result._reason:
        notes.append("saw more data than the others: use refit='all'")
    return "; ".join(notes)
