"""What is worth checking in the values that any program observes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from bayesembed.models.program.arguments import Arguments, positions
from bayesembed.models.program.sources import Source
from bayesembed.posterior.problem import Statistic

Measure = Callable[[NDArray[np.float64]], Any]


def default_statistics(arguments: Arguments, sources: dict[str, Source]) -> dict[str, Statistic]:
    return {
        f"{site} {name}".strip(): partial(_measure, measure, arguments, source)
        for site, source in sources.items()
        for name, measure in _measures(arguments, site, source).items()
    }


def _measures(arguments: Arguments, name: str, source: Source) -> dict[str, Measure]:
    site = arguments.outline.sites[name]
    if len(source.places) < 2:
        return {"": np.mean} if len(source.places) else {}
    measures: dict[str, Measure] = {"mean": np.mean}
    if not site.is_boolean:
        measures |= {"sd": np.std, "min": np.min, "max": np.max}
    if site.is_discrete and not site.is_boolean:
        measures["share of zeros"] = lambda values: np.mean(values == 0)
    groupings = dict(zip(site.axes, np.indices(site.shape), strict=True)) if len(site.shape) > 1 else {}
    groupings |= {
        argument: codes
        for argument, codes in arguments.values.items()
        if argument in arguments.ids and argument != site.argument and codes.shape == site.shape
    }
    return measures | {f"spread by {by}": partial(_spread, groups[source.counted]) for by, groups in groupings.items()}


def _spread(groups: NDArray[np.integer], values: NDArray[np.float64]) -> float:
    """The standard deviation of the means of the values' groups."""
    return float(np.std((np.bincount(groups, values) / np.bincount(groups).clip(1))[groups]))


def _measure(measure: Measure, arguments: Arguments, source: Source, data: dict[str, Any]) -> float:
    paths = [path for path, _ in jax.tree.leaves_with_path(arguments.values)]
    name = paths[source.leaf][0].key
    value = data[name]
    if axis := arguments.ids.get(name):
        value = positions(name, value, axis, arguments.labels[axis])
    leaf = jax.tree.leaves(arguments.values | {name: value})[source.leaf]
    return float(measure(np.ravel(leaf)[source.places].astype(float)))
