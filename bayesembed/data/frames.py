"""Store a table of attributes as text, keeping its types."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data import typed_json
from bayesembed.data.errors import DataError
from bayesembed.data.ids import as_index


def encode_columns(table: pd.DataFrame) -> str:
    return "[" + ",".join(_encode_column(name, column) for name, column in table.items()) + "]"


def decode_columns(text: str, index: pd.Index) -> pd.DataFrame:
    stored = typed_json.loads(text)
    table = pd.DataFrame(dict(enumerate(_rebuild(column) for _, column in stored)), index=range(len(index)))
    return table.set_axis(index).set_axis(as_index(name for name, _ in stored), axis=1)


def _encode_column(name: Hashable, column: pd.Series) -> str:
    try:
        return typed_json.dumps([name, _take_apart(column)])
    except DataError as error:
        raise DataError(f"The node attribute {name!r} cannot be saved: drop it or convert it. {error}") from None


def _take_apart(column: pd.Series) -> dict[str, Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = _take_apart(column.cat.categories.to_series())
        return {"codes": column.cat.codes.tolist(), "categories": categories, "ordered": column.cat.ordered}
    return {"values": column.tolist(), "dtype": str(column.dtype)}


def _rebuild(parts: dict[str, Any]) -> pd.Series:
    if "codes" in parts:
        categories = _rebuild(parts["categories"])
        dtype = pd.CategoricalDtype(pd.Index(categories, dtype=categories.dtype), parts["ordered"])
        return pd.Series(pd.Categorical.from_codes(parts["codes"], dtype=dtype))
    values = pd.Series(np.fromiter(parts["values"], dtype=object), dtype=object)
    if parts["dtype"] == "str":  # pandas 2 would turn each gap into the text "nan"
        return values.infer_objects()
    try:
        return values.astype(parts["dtype"])
    except (TypeError, ValueError, ImportError):  # an extension type that is not installed here
        return values
