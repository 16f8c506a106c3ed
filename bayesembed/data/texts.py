"""Turn the user's texts into numbered words."""

import os
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data import sheets
from bayesembed.data.errors import DataError
from bayesembed.data.files import existing, read_lines
from bayesembed.data.foreign import as_pandas
from bayesembed.data.ids import as_list
from bayesembed.data.mail import is_mailbox
from bayesembed.data.tables import blanks, find_name, holds_texts
from bayesembed.data.typed_json import as_python
from bayesembed.data.wording import listed


def text_series(source: Any, column: Hashable = None) -> pd.Series:
    """Hold the texts of a file, a table's column or a collection, with their labels."""
    source = _read_file(source, column) if isinstance(source, str | os.PathLike) else as_pandas(source)
    if isinstance(source, pd.DataFrame):
        return _column_of(source, column)
    if column is not None:
        raise DataError(f"column={column!r} is given, but the source is not a table. Leave it out.")
    if isinstance(source, pd.Series):
        return source
    if isinstance(source, Mapping):
        return pd.Series(source, dtype=object)
    if isinstance(source, bytes) or not isinstance(source, Iterable) or hasattr(source, "tocsr"):
        raise DataError(f"Give strings, lists of tokens or the path of a text file, not a {type(source).__name__}.")
    return pd.Series(as_list(source), dtype=object)


def _read_file(source: str | os.PathLike, column: Hashable) -> pd.DataFrame | list[str]:
    path = existing(source, "Check the path, or put a single text in a list.")
    if sheets.is_parquet(path):
        return sheets.read_parquet(path)
    if sheets.is_table(path) or column is not None:
        table = sheets.read_sheet(path, ["text" if column is None else column])
        if table.columns.empty:
            if not (header := sheets.guess_header(path)):
                raise DataError(
                    f"{path.name!r} is a table without the column {column or 'text'!r}. Name yours with column=, "
                    "add a header, or save one text a line as .txt."
                )
            table = sheets.read_sheet(path, header)
        if table.shape[1] > 1:  # in a single column, an empty row is an empty text
            table = table[~np.all([blanks(cells) for _, cells in table.items()], axis=0)]
        return table.reset_index(drop=True)
    if is_mailbox(path):
        raise DataError(f"{path.name!r} is a folder or a mailbox. Give a list of texts, or for mail Messages(path).")
    return read_lines(path)


def _column_of(table: pd.DataFrame, column: Hashable) -> pd.Series:
    """The named column, or else the one called "text", or else the only one that holds texts."""
    name = find_name("text" if column is None else column, table.columns)
    names = (
        [name]
        if name is not None or column is not None
        else [each for each, cells in table.items() if holds_texts(cells)]
    )
    if len(names) != 1 or names[0] is None:
        raise DataError(
            f"Give the column that holds the texts, or name it with column=: [{listed(table.columns, 20)}]."
        )
    return table[names[0]]


def number_words(texts: pd.Series, split: Callable[[str], list[str]]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Give the distinct words, every token's number among them, and where each text starts."""
    numbers: dict[Any, int] = defaultdict(count().__next__)
    tokens, starts = array("i"), array("q", [0])
    for label, text in zip(texts.index, texts.tolist(), strict=True):
        try:
            tokens.extend(map(numbers.__getitem__, split(text) if isinstance(text, str) else _tokens_of(text, split)))
        except TypeError:
            raise DataError(
                f"The text in row {label!r}, of type {type(text).__name__}, is not a string or a flat list of words. "
                "Decode or convert it first."
            ) from None
        starts.append(len(tokens))
    numbered, offsets = np.array(tokens, dtype=np.int32), np.array(starts, dtype=np.int64)
    for number, word in enumerate(numbers):
        if not isinstance(word, str):
            row = np.searchsorted(offsets, np.argmax(numbered == number), side="right") - 1
            raise DataError(
                f"The text in row {texts.index.tolist()[row]!r} holds a token of type {type(word).__name__}. "
                "Tokens must be strings: convert them with str."
            )
    return list(map(str, numbers)), numbered, offsets


def _tokens_of(text: Any, split: Callable[[str], list[str]]) -> list[Any]:
    if isinstance(text, list | tuple | set | frozenset | np.ndarray | pd.Series):
        return as_list(text)
    if isinstance(text, bytes) or not pd.api.types.is_scalar(text):
        raise TypeError
    # A spreadsheet turns a subject such as "2011" into a number.
    return [] if pd.isna(text) else split(str(as_python(text)).removesuffix(".0"))


def renumber(tokens: np.ndarray, starts: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each word its new number, and drop those whose number is negative."""
    tokens = numbers.astype(np.int32)[tokens]
    dropped = np.flatnonzero(tokens < 0)
    return tokens[tokens >= 0], starts - np.searchsorted(dropped, starts)
