"""Read outcomes and their predictions in the forms that users have them, and line them up by row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.errors import DataError
from bayesembed.numerics.arrays import Floats

Ints = NDArray[np.integer]


@dataclass(frozen=True)
class Predictions:
    """Rows in an order that their contents fix, so that no result depends on the order in which they came."""

    outcome: Floats
    scores: list[Floats]
    query: Ints | None
    groups: Ints | None


def read_predictions(outcome: Any, scores: Mapping[str, Any], query: Any = None, groups: Any = None) -> Predictions:
    """`scores` are keyed by the names of their arguments. Each row of a matrix is a query."""
    ids = {name: each for name, each in {"query": query, "groups": groups}.items() if each is not None}
    _require_same_index({"outcome": outcome, **scores, **ids})
    happened = _numbers(outcome, "outcome")
    if len(other := happened[(happened != 0) & (happened != 1)]):
        raise DataError(
            f"`outcome` must be True or False, or 1 or 0, but holds {other[0]:g}. For weights, pass `weight > 0`."
        )
    columns = {name: _numbers(_mean_column(each, name), name) for name, each in scores.items()}
    codes = {name: _codes(each, name) for name, each in ids.items()}
    for name, each in (columns | codes).items():
        if each.shape != (happened.shape if name in columns else happened.shape[:1]):
            raise DataError(f"`outcome` has shape {happened.shape} but `{name}` has {each.shape}. Give the same rows.")
    if happened.ndim == 2:
        codes = {"query": np.arange(len(happened))} | codes
        codes = {name: each.repeat(happened.shape[1]) for name, each in codes.items()}
    order = np.lexsort([each.ravel() for each in (happened, *columns.values(), *codes.values())])
    codes = {name: each[order] for name, each in codes.items()}
    ordered = [each.ravel()[order] for each in columns.values()]
    return Predictions(happened.ravel()[order], ordered, codes.get("query"), codes.get("groups"))


def _require_same_index(arguments: Mapping[str, Any]) -> None:
    indexes = [(name, each.index) for name, each in arguments.items() if isinstance(each, pd.Series | pd.DataFrame)]
    for name, index in indexes[1:]:
        if len(index) == len(indexes[0][1]) and not index.equals(indexes[0][1]):
            raise DataError(
                f"`{indexes[0][0]}` and `{name}` have different indexes, so their rows may not match. "
                "Reindex one like the other, or pass arrays to match rows by position."
            )


def _mean_column(source: Any, name: str) -> Any:
    if not isinstance(source, pd.DataFrame):
        return source
    if "mean" not in source:
        raise DataError(f"The table `{name}` has no column 'mean', as those of `predict` do. Pass one of its columns.")
    return source["mean"]


def _numbers(source: Any, name: str) -> Floats:
    if isinstance(source, pd.DataFrame):
        raise DataError(f"`{name}` is a table. Pass one of its columns.")
    try:
        values = np.asarray(source)
        values = np.where(pd.isna(values), np.nan, values).astype(float)
    except (TypeError, ValueError):
        raise DataError(f"`{name}` must hold numbers, as a list, an array or a column does.") from None
    if values.ndim not in (1, 2) or not values.size:
        raise DataError(
            f"`{name}` has shape {values.shape}. Give a value for each row, or a matrix of queries by candidates."
        )
    _require_present(np.isnan(values).reshape(len(values), -1).any(axis=1), name)
    return values


def _codes(source: Any, name: str) -> Ints:
    """Number the ids, or the distinct rows of a table of them."""
    if not pd.api.types.is_list_like(source):
        raise DataError(f"`{name}` must give an id for each row, such as `table['source']`, not {source!r}.")
    table = source if isinstance(source, pd.DataFrame) else pd.Series(list(source), dtype=object).to_frame()
    _require_present(table.isna().any(axis=1).to_numpy(), name)
    codes = np.zeros(len(table), np.int64)
    for _, column in table.items():
        try:
            numbers, ids = pd.factorize(column)
        except TypeError as error:
            raise DataError(f"Ids in `{name}` must be hashable, such as strings or numbers ({error}).") from None
        places = np.argsort(np.argsort([repr(each) for each in ids]))  # ids of mixed types have no order of their own
        codes = np.unique_inverse(codes * len(ids) + places[numbers]).inverse_indices
    return codes


def _require_present(is_missing: NDArray[np.bool_], name: str) -> None:
    if is_missing.any():
        raise DataError(
            f"`{name}` is missing (NaN) in row {is_missing.argmax():,}, counting from 0. "
            "Fill it in, or leave the row out of every argument."
        )
