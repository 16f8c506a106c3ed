"""Take polars and Arrow frames as pandas ones, without importing either library."""

from typing import Any

import pandas as pd


def is_foreign(source: Any) -> bool:
    return type(source).__module__.partition(".")[0] in ("polars", "pyarrow")


def as_pandas(source: Any) -> Any:
    """Convert a frame, lazy or not, or a column. Anything else is returned as it is."""
    if not is_foreign(source):
        return source
    if hasattr(source, "collect"):
        source = source.collect()
    # polars' own `to_pandas` needs pyarrow.
    if hasattr(source, "get_columns"):
        return pd.DataFrame({column.name: _series(column) for column in source.get_columns()})
    if hasattr(source, "to_list"):
        return _series(source)
    return source.to_pandas() if hasattr(source, "to_pandas") else source


def _series(column: Any) -> pd.Series:
    dtype, name = column.dtype, column.name or None
    if dtype.is_float() or (dtype.is_integer() and not column.has_nulls()):
        return pd.Series(column.to_numpy(), name=name, copy=True)
    if dtype.is_integer():  # as floats, long ids would be rounded
        return pd.Series(column.to_list(), name=name, dtype="Int64" if dtype.is_signed_integer() else "UInt64")
    if type(dtype).__name__ == "Enum":
        return pd.Series(pd.Categorical(column.to_list(), dtype.categories.to_list()), name=name)
    return pd.Series(column.to_list(), name=name)
