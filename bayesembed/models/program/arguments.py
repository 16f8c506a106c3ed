"""A program's data: the user's values and ids on one side, and the function's numeric arguments on the other."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Number
from typing import Any, Self

import jax
import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError
from bayesembed.data.foreign import as_pandas
from bayesembed.data.ids import as_index, as_list, locate, positions_by_id
from bayesembed.data.wording import listed
from bayesembed.models.program.adapted import adapt
from bayesembed.models.program.outline import Outline
from bayesembed.posterior.settings import describe_setting

Labels = dict[str, pd.Index]


@dataclass(frozen=True, eq=False)
class Arguments:
    values: dict[str, Any]  # as the function gets them
    labels: Labels  # the ids along each axis that has any
    ids: Mapping[str, str]  # the axis of each argument or field that holds ids
    outline: Outline
    program: Callable[..., Any]  # to be called with the values

    @cached_property
    def data(self) -> dict[str, Any]:
        """A dict that `read_arguments` would turn into these again."""
        return as_data(self.values, self.labels, self.ids)

    def equals(self, other: Self) -> bool:
        mine, theirs = (dict(jax.tree.leaves_with_path(each.data)) for each in (self, other))
        return mine.keys() == theirs.keys() and all(_is_same(mine[path], theirs[path]) for path in mine)

    def with_values(self, values: dict[str, Any]) -> Self:
        return replace(self, values=values)


def as_data(values: dict[str, Any], labels: Labels, ids: Mapping[str, str]) -> dict[str, Any]:
    named = {name: labels[ids[name]].to_numpy()[x] if name in ids else x for name, x in values.items()}
    return named | {axis: index for axis, index in labels.items() if not isinstance(values.get(axis), list)}


def positions(name: str, given: Any, axis: str, index: pd.Index) -> np.ndarray:
    """Where each of the ids in an argument or a field lies along its axis."""
    ids, shape = _flat_ids(given)
    return locate(ids, positions_by_id(index), f"in {name!r} is not among the ids of {axis!r}").reshape(shape)


def require_ids(ids: Any, function: Callable[..., Any], fields: tuple[str, ...]) -> None:
    if not (isinstance(ids, Mapping) and all(isinstance(axis, str) for axis in ids.values())):
        raise TypeError(f"`ids` maps arguments to axes, as in {{'home': 'team'}}, and is not {ids!r}.")
    for name, axis in ids.items():
        if not (_takes(function, name) or name in fields):
            raise ValueError(f"`ids` names {name!r}, which is no argument of the function and no field of the score.")
        if axis in ids:
            raise ValueError(f"The axis {axis!r} needs a name that no argument in `ids` has, such as '{axis}s'.")


def read_arguments(
    function: Callable[..., Any],
    data: Any,
    ids: Mapping[str, str],
    dims: Mapping[str, Any],
    fitted: Labels | None = None,
) -> Arguments:
    """New data for a fit hold the `fitted` ids, unless they list an axis themselves."""
    signature = inspect.signature(function)
    columns = list(data) if isinstance(data := as_pandas(data), pd.DataFrame) else []
    if isinstance(data, pd.DataFrame):
        data = {name: data[name] for name in data if _takes(function, name)}
    if not isinstance(data, Mapping):
        raise DataError(f"A program's data are its arguments as a dict or a table, not a {type(data).__name__}.")

    labels = {axis: _ids_of_axis(axis, data, ids, fitted or {}) for axis in dict.fromkeys(ids.values())}
    labels = {axis: index for axis, index in labels.items() if index is not None}
    values = {axis: np.arange(len(index)) for axis, index in labels.items() if axis in signature.parameters}
    for name, given in data.items():
        if name in ids:
            values[name] = positions(name, given, ids[name], labels[ids[name]])
        elif name not in labels and _takes(function, name):
            values[name] = _read(name, given)
    try:
        signature.bind(**values)
    except TypeError as error:
        raise DataError(f"The data do not match the arguments of {describe_setting(function)}: {error}.") from None

    program, outline = adapt(function, values, dims)
    absent = [name for name, each in signature.parameters.items() if each.default is None and name not in values]
    if columns and absent and not outline.named("observed", "factor"):  # a misnamed column would leave the prior
        raise DataError(
            f"The program observes nothing, as the table has no column {absent[0]!r}. Its columns are "
            f"{listed(columns, 20)}. To draw from the prior, pass the arguments as a dict."
        )
    if strays := [name for name in data if name not in (*values, *labels, *outline.sizes)]:
        raise DataError(
            f"The data do not match the arguments of {describe_setting(function)}: {strays[0]!r} is neither one of "
            f"them nor one of the axes {listed(outline.sizes, 20)}."
        )
    labels = _indexes(data, outline, values) | _listed_labels(data, outline, values) | labels
    for name, given in data.items():
        if isinstance(given, pd.Index) and name not in (*labels, *ids):
            _read(name, given.to_numpy())  # it labels nothing, so it must be numbers
    for axis, index in labels.items():
        if len(index) != outline.sizes.get(axis, len(index)):
            raise DataError(
                f"There are {len(index):,} ids for axis {axis!r}, which has {outline.sizes[axis]:,} entries."
            )
    return Arguments(values, labels, ids, outline, program)


def _takes(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _is_same(one: Any, other: Any) -> bool:
    return np.array_equal(one, other, equal_nan=all(np.asarray(x).dtype.kind == "f" for x in (one, other)))


def _flat_ids(given: Any) -> tuple[list[Any], tuple[int, ...]]:
    given = as_pandas(given)
    if isinstance(given, list | pd.Series | pd.Index | pd.Categorical):
        return as_list(given), (len(given),)
    return as_list(np.ravel(given)), np.shape(given)


def _ids_of_axis(axis: str, data: Mapping[str, Any], ids: Mapping[str, str], fitted: Labels) -> Any:
    """Those listed under the axis's name, or else all that its arguments hold, in order of appearance."""
    if axis in data:
        return _unique(axis, data[axis])
    if axis in fitted:
        return fitted[axis]
    found = {name: as_index(_flat_ids(data[name])[0]) for name in ids if ids[name] == axis and name in data}
    for name, index in found.items():
        if index.hasnans:
            raise DataError(f"Argument {name!r} has no id at position {index.isna().argmax()}. Drop that row.")
    return as_index(dict.fromkeys(each for index in found.values() for each in index)) if found else None


def _unique(axis: str, given: Any) -> pd.Index:
    if not pd.api.types.is_list_like(given := as_pandas(given)) or getattr(given, "ndim", 1) != 1:
        raise DataError(f"The data name the axis {axis!r}, so they must give a list of its ids.")
    if (index := as_index(given)).has_duplicates:
        raise DataError(f"The ids of axis {axis!r} hold {index[index.duplicated()][0]!r} twice.")
    return index


def _listed_labels(data: Mapping[str, Any], outline: Outline, values: dict[str, Any]) -> Labels:
    """Entries named after axes. An argument of plain numbers is no list of ids: it may index the axis."""
    return {
        name: _unique(name, given)
        for name, given in data.items()
        if name in outline.sizes and (name not in values or _could_label(given, values[name], outline.sizes[name]))
    }


def _could_label(given: Any, value: Any, size: int) -> bool:
    is_ids = isinstance(given, pd.Index) or (isinstance(value, list) and all(isinstance(x, str) for x in value))
    return is_ids and len(given) == len(set(given)) == size


def _indexes(data: Mapping[str, Any], outline: Outline, values: dict[str, Any]) -> Labels:
    """A pandas index labels the axis of its name, and that of an observed argument the axis that it runs along."""
    observed = {site.argument: site for site in outline.sites.values() if site.kind == "observed"}
    labels: Labels = {}
    for name, given in data.items():
        for number, index in enumerate(given.axes if isinstance(given, pd.Series | pd.DataFrame) else []):
            axis = index.name if index.name in outline.sizes else None
            is_row_numbers = index.name is None and index.dtype.kind in "iu"
            if axis is None and name in observed and observed[name].shape == given.shape and not is_row_numbers:
                axis = observed[name].axes[number]
            if axis is None or axis in values or not index.is_unique or len(index) != outline.sizes[axis]:
                continue
            if not labels.setdefault(axis, as_index(index)).equals(as_index(index)):
                raise DataError(f"The index of {name!r} differs from another on axis {axis!r}. Use `reindex`.")
    return labels


def _read(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _read(f"{name}[{key!r}]", item) for key, item in value.items()}
    if isinstance(value, np.ma.MaskedArray):
        raise DataError(f"Argument {name!r} is a masked array, and JAX would ignore the mask. Pass the mask by itself.")
    if isinstance(value, pd.Index) and value.dtype.kind not in "biufc":
        return np.arange(len(value))
    if (isinstance(value, list) and all(isinstance(item, Number | list | None) for item in value)) or (
        hasattr(value, "__array__") and not isinstance(value, np.generic)
    ):
        try:
            array = np.array(value)
        except ValueError:
            raise DataError(f"Argument {name!r} has rows of different lengths. Pad them, and pass a mask.") from None
        if array.dtype.kind not in "biufc":
            raise DataError(
                f"Argument {name!r} holds values that are not numbers. If they are ids, name their axis with "
                f"`be.Program(..., ids={{{name!r}: ...}})`."
            )
        return array
    return value
