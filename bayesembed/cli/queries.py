"""Turns what was typed, or written in a file, into a fit's own fields and ids."""

import datetime as dt
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.cli.outcome import UsageError, suggestion
from bayesembed.data import sheets, written_numbers
from bayesembed.data.errors import DataError
from bayesembed.data.ids import as_index
from bayesembed.data.number_files import read_numbers
from bayesembed.data.tables import blanks, find_name
from bayesembed.data.wording import listed
from bayesembed.data.written_ids import typed_ids
from bayesembed.models.kernels.tables import ColumnsProblem
from bayesembed.posterior.problem import Problem


class Queries:
    def __init__(self, problem: Problem) -> None:
        if not problem.fields:
            problem.open_field({})  # which says why there is nothing to score
        self._problem, self._fields = problem, [*problem.fields, *problem.optional_fields]
        self._holds_numbers = isinstance(problem, ColumnsProblem)

    def query(
        self, written: Iterable[tuple[str, str]], flags: Sequence[str], several: bool
    ) -> tuple[dict[str, Any], Any]:
        """The given fields, and the first that is left to rank, of `several` or one. An unknown one may be a flag."""
        query, names = {}, ", ".join(map(str, self._problem.fields))
        for name, text in written:
            if (field := self._field(name)) is None:
                hint = suggestion(f"--{name}", [*flags, *(f"--{each}" for each in self._fields)])
                raise UsageError(f"{name!r} is neither an option nor one of the fields {names}.{hint}")
            if field in query:
                raise UsageError(f"The field {field!r} is given twice. Put several queries in a file for --rows.")
            (query[field],) = self.values(field, [text])
        left = [field for field in self._problem.fields if field not in query]
        if not left or (len(left) > 1 and not several):
            raise UsageError(f"Give all but one of the fields {names} as --FIELD VALUE, or a table of them as --rows.")
        return query, left[0]

    def values(self, field: Any, written: list[str]) -> list[Any]:
        if self._holds_numbers:
            return written_numbers.converted(pd.DataFrame({field: written}), ",")[0][field].tolist()
        ids = self._problem.ids(field)
        return written if ids is None else match_ids(written, ids.tolist())

    def rows(self, path: Path, within: list[str]) -> tuple[pd.DataFrame, list[Hashable]]:
        """A file's table, and its own names for the columns `within`."""
        table = self._numbers(path, within) if self._holds_numbers else self._ids_and_texts(path, within)
        return table, [name if (found := find_name(name, table.columns)) is None else found for name in within]

    def _field(self, name: str) -> Any:
        spellings = (find_name(name.replace("-", mark), self._fields) for mark in "-_ ")
        return next((field for field in spellings if field is not None), None)

    def _numbers(self, path: Path, within: list[str]) -> pd.DataFrame:
        cells, labels, *_ = read_numbers(path)
        groups_are_labels = any(find_name(name, [labels.name]) for name in within)
        return cells.set_axis(labels).reset_index() if groups_are_labels else cells.set_axis(labels)

    def _ids_and_texts(self, path: Path, within: list[str]) -> pd.DataFrame:
        is_typed = sheets.is_parquet(path)
        table = sheets.read_parquet(path) if is_typed else sheets.read_sheet(path, [*self._fields, *within])
        if absent := [field for field in self._problem.fields if find_name(field, table.columns) is None]:
            wanted = listed(self._problem.fields)
            raise DataError(f"{path.name!r} has no column {absent[0]!r}. It needs a header that names {wanted}.")
        table = table[~np.all([blanks(column) for _, column in table.items()], axis=0)].copy()
        for field in self._fields:
            if (name := find_name(field, table.columns)) is None or self._problem.ids(field) is None:
                continue
            for row in table.index[blanks(table[name])][:1]:
                raise DataError(
                    f"Row {row} of {path.name!r} has nothing in column {name!r}. Fill it in or drop the row."
                )
            cells = table[name].tolist()
            written = list(dict.fromkeys(cell for cell in cells if isinstance(cell, str)))
            meant = dict(zip(written, self.values(field, written), strict=True))
            table[name] = as_index(meant[cell] if isinstance(cell, str) else cell for cell in cells)
        return table if is_typed else table.loc[:, table.columns != ""].reset_index(drop=True)


def match_ids(written: list[str], known: list[Any]) -> list[Any]:
    """The known id that each text spells, or a tuple for several joined by ";". The model refuses what is unknown."""
    readings = defaultdict(list)
    for each in known:
        for spelling in _spellings(each):
            readings[spelling].append(each)

    def split(text: str) -> list[str]:
        is_several = text.strip() not in readings and any(part.strip() in readings for part in text.split(";"))
        return text.split(";") if is_several else [text]

    parts = {text: split(text) for text in written}
    # As in any file, 7.0 is the id 7, and an accent has two encodings.
    loose = [part.strip() for each in parts.values() for part in each]
    usual = dict(zip(loose, typed_ids(loose, known), strict=True))

    def one(text: str) -> Any:
        first, *others = readings.get(text) or readings.get(text.strip()) or [usual[text.strip()]]
        if others:
            raise DataError(f"{text} could be any of the ids {listed([first, *others])}. Only Python tells them apart.")
        return first

    return [one(each[0]) if len(each) == 1 else tuple(map(one, each)) for each in map(parts.__getitem__, written)]


def _spellings(value: Any) -> set[str]:
    if isinstance(value, tuple):
        return {str(value), *(f"({mark.join(map(str, value))})" for mark in (",", ", "))}
    if isinstance(value, dt.datetime):
        return {str(value), value.isoformat(), *([str(value.date())] if value.time() == dt.time() else [])}
    return {str(value)}
