"""Turn the user's texts into numbered words."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data import sheets
from bayesembed.data.errors import DataError
from bayesembed.data.files import existing, read_lines
from bayesembed.data.foreign import as_pandas
from bayesembed.data.ids import as_list
from bayesembed.data.mail import is_mailbox
from bayesembed.data.numbering import Numbered, number_lines, number_texts
from bayesembed.data.tables import blanks, find_name, holds_texts
from bayesembed.data.wording import listed


def read_texts(
    source: Any, column: Hashable = None, split: Callable[[str], list[str]] | None = None
) -> tuple[Numbered, pd.Index, bool]:
    """Number the words of any source. Also give the texts' labels, and whether any was a string.

    A file of lines and a plain iterable are read once, a piece at a time.
    """
    if isinstance(source, str | os.PathLike):
        source = _read_file(source, column)
    if isinstance(source, Path) and split is None:
        numbered, has_strings = number_lines(source), True
    elif column is None and _is_plain(source := as_pandas(source)):
        numbered, has_strings = number_texts(source, None, split)
    else:
        texts = text_series(source, column)
        numbered, has_strings = number_texts(texts.tolist(), texts.index, split)
        return numbered, texts.index, has_strings
    return numbered, pd.RangeIndex(len(numbered[2]) - 1), has_strings


def _is_plain(source: Any) -> bool:
    """Whether it gives its texts in order, and has no labels for them."""
    is_special = isinstance(source, bytes | Mapping | set | frozenset | pd.DataFrame)
    return isinstance(source, Iterable) and not (is_special or hasattr(source, "tolist") or hasattr(source, "tocsr"))


def text_series(source: Any, column: Hashable = None) -> pd.Series:
    """Hold the texts of a file, a table's column or a collection, with their labels."""
    source = _read_file(source, column) if isinstance(source, str | os.PathLike) else as_pandas(source)
    if isinstance(source, Path):
        source = read_lines(source)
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


def _read_file(source: str | os.PathLike, column: Hashable) -> pd.DataFrame | Path:
    """A table, or else the path of a file of lines."""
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
    return path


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
