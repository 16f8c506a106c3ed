"""The error that bad input raises."""

from numbers import Integral


class DataError(ValueError):
    """The input cannot be used. The message names the column, row or id, and says what to do."""


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
