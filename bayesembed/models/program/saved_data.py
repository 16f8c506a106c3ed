"""A program's data in a saved fit."""

from typing import Any

import numpy as np

from bayesembed.data import typed_json
from bayesembed.data.errors import DataError
from bayesembed.inference.engine import Target
from bayesembed.inference.traced import TracedDensity
from bayesembed.models.program.adapted import adapt
from bayesembed.models.program.arguments import as_data
from bayesembed.models.program.layout import Layout


def to_dataset(target: Target, layout: Layout) -> Any:
    import xarray as xr

    arrays = {name: x for name, x in target.arguments.items() if isinstance(x, np.ndarray)}
    attributes: dict[str, Any] = {}
    try:
        attributes["layout"] = layout.dumps()
        attributes["constants"] = typed_json.dumps({n: x for n, x in target.arguments.items() if n not in arrays})
    except DataError as error:  # the draws are still worth saving
        return xr.Dataset(attrs=attributes | {"refusal": str(error), "probe": _probe(target)})
    variables = {name: ([f"{name} axis {axis}" for axis in range(x.ndim)], x) for name, x in arrays.items()}
    return xr.Dataset(variables, attrs=attributes | {"probe": _probe(target)})


def saved_layout(dataset: Any) -> Layout | None:
    return Layout.loads(dataset.attrs["layout"]) if "layout" in dataset.attrs else None


def from_dataset(dataset: Any, model: Any) -> dict[str, Any]:
    if "refusal" in dataset.attrs:
        raise DataError(f"This fit's data were not saved, so it opens only without `model`. {dataset.attrs['refusal']}")
    arrays = {name: variable.to_numpy() for name, variable in dataset.data_vars.items()}
    values = typed_json.loads(dataset.attrs["constants"]) | arrays
    program, _ = adapt(model.function, values, {})
    if not np.isclose(_probe(Target(program, values)), dataset.attrs["probe"], rtol=1e-9):
        raise DataError(f"{model!r} has another log density than the program that was fitted.")
    layout = saved_layout(dataset)
    return as_data(values, layout.labels if layout else {}, model.ids)


def _probe(target: Target) -> float:
    """The log density at a fixed point, by which a saved fit knows its function again."""
    density, rng = TracedDensity(target, discrete=True), np.random.default_rng(0)
    position, discrete = density.find_start(rng)
    return density.holding(discrete).estimate(position, rng)[0]
