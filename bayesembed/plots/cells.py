"""Write the cells of a table as text."""

import numpy as np
import pandas as pd


def write_cells(column: pd.Series, missing: str = "n/a") -> list[str]:
    """Round measurements. Anything else, integers included, may be an id and is left as it is."""
    if not pd.api.types.is_float_dtype(column):
        return ["" if is_missing else str(value) for value, is_missing in zip(column, column.isna(), strict=True)]
    values = column.to_numpy(dtype=float, na_value=np.nan) + 0.0  # Adding zero clears the sign of -0.0.
    finite = values[np.isfinite(values)]
    exact = bool((finite % 0.5 == 0).all())  # Counts and ranks.
    return [missing if np.isnan(value) else _number(value, exact) for value in values]


def _number(value: float, exact: bool) -> str:
    size = abs(value)
    if size >= 1e12 or 0 < size < 0.01:
        return f"{value:.2g}"
    if exact:
        return f"{value:,.1f}".removesuffix(".0")
    return f"{value:,.{0 if size >= 100 else 1 if size >= 10 else 3}f}"
