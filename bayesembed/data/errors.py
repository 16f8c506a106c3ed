"""The error that bad input raises."""

import math
from numbers import Integral, Real


class DataError(ValueError):
    """The input cannot be used. The message names the column, row or id, and says what to do."""


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")


def require_within(name: str, value: int, most: int, least: int = 1) -> None:
    require_count(name, value, least)
    if value > most:
        raise DataError(f"`{name}` can be at most {most:,}, not {value:,}.")


def require_between(name: str, value: object, high: float = math.inf) -> None:
    """Between zero and `high`, with neither end allowed."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < high:
        wanted = "a positive number" if high == math.inf else f"a number strictly between 0 and {high:g}"
        raise DataError(f"`{name}` must be {wanted}, not {value!r}.")
