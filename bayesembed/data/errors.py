"""The error that bad input raises."""


class DataError(ValueError):
    """The input cannot be used. The message names the column, row or id, and says what to do."""
