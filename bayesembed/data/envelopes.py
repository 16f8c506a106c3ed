"""What every source of messages is first turned into: who wrote each one, to whom, and its text."""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError
from bayesembed.data.files import existing, read_table
from bayesembed.data.ids import as_list
from bayesembed.data.mail import is_mailbox, read_mailbox
from bayesembed.data.tables import find_name
from bayesembed.data.tokens import fold
from bayesembed.data.wording import counted, listed

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")  # pandas writes 7.0 in a column with a gap


class Columns(NamedTuple):
    sender: Hashable = "sender"
    recipients: Hashable = "recipients"
    text: Hashable | None = "text"


@dataclass(frozen=True)
class Envelopes:
    """Messages as the source lists them, with repeated recipients and mail to oneself still in."""

    senders: list[Any]
    recipients: list[list[Any]]
    texts: pd.Series
    notes: tuple[str, ...] = ()

    def ids(self) -> list[Any]:
        """Everyone named: the senders in order of appearance, then those who only receive."""
        return list(dict.fromkeys(chain(self.senders, *self.recipients)))

    def renamed(self, names: dict[Any, Any]) -> Self:
        recipients = [[names.get(person, person) for person in people] for people in self.recipients]
        return replace(self, senders=[names.get(person, person) for person in self.senders], recipients=recipients)


def read_envelopes(source: Any, columns: Columns, people: pd.Index | None) -> Envelopes:
    """Read a table, its file or a mailbox. Ids that were written as text take the types they have in `people`."""
    from_file = isinstance(source, str | os.PathLike)
    if from_file:
        path = existing(source, "Give the path of a table, an mbox file or a Maildir folder.")
        if is_mailbox(path):
            table, notes = read_mailbox(path)
            texts = pd.Series("", index=table.index) if columns.text is None else table["text"]
            return Envelopes(table["sender"].tolist(), table["recipients"].tolist(), texts, notes)
        source = read_table(path, columns.sender)
    elif isinstance(source, dict) or (isinstance(source, list) and all(isinstance(row, dict) for row in source)):
        try:
            source = pd.DataFrame(source, dtype=object)
        except ValueError as error:
            raise DataError(f"Give one list for each column, with an entry for each message ({error}).") from None
    if not isinstance(source, pd.DataFrame):
        raise DataError(
            "Give a DataFrame with a row for each message, or the path of a table, an mbox file or a Maildir folder, "
            f"not a {type(source).__name__}."
        )
    return _from_table(source, columns, people, from_file)


def lookalike_people(people: pd.Index) -> tuple[str, ...]:
    """Point out ids such as 40 and "40", or "Ann" and "ann", which may be one person written two ways."""
    by_text = defaultdict(list)
    for person in people.tolist():
        by_text[fold(str(person)).strip()].append(person)
    alike = [tuple(group) for group in by_text.values() if len(group) > 1]
    return (f"Kept as separate people ids that differ only in type, case or form: {listed(alike)}.",) if alike else ()


def _from_table(table: pd.DataFrame, columns: Columns, people: pd.Index | None, from_file: bool) -> Envelopes:
    found = _find_columns(table, columns)
    blank = np.array([_is_blank(cell) for cell in table[found.sender].tolist()], dtype=bool)
    for label, *cells in table.loc[blank, [name for name in found if name is not None]].itertuples(name=None):
        if not all(map(_is_blank, cells)):
            raise DataError(f"Row {label!r} has nothing in column {found.sender!r}. Fill it in or drop the row.")
    if blank.any():
        table = table[~blank].reset_index(drop=True) if from_file else table[~blank]
    if table.empty:
        raise DataError("The table has no messages. Check that the source is not empty.")

    cells = table[found.recipients].tolist()
    envelopes = Envelopes(
        [_as_id(cell) for cell in table[found.sender].tolist()],
        [_recipients_in(cell) for cell in cells],
        pd.Series("", index=table.index) if found.text is None else table[found.text],
        (f"Set aside {counted(int(blank.sum()), 'empty row')}.",) if blank.any() else (),
    )
    _check_hashable(envelopes, found)
    # Text cannot say whether "7" is a number: that goes for every joined id, and for every id in a file.
    typed = [] if from_file else list(envelopes.senders)
    typed += chain(*(ids for ids, cell in zip(envelopes.recipients, cells, strict=True) if not isinstance(cell, str)))
    known = dict.fromkeys(typed if people is None else chain(people.tolist(), typed))
    written = [person for person in envelopes.ids() if isinstance(person, str) and person not in known]
    _refuse_commas(written, {str(person) for person in chain(known, envelopes.senders)}, found.recipients)
    names = _with_types(written, known)
    return envelopes.renamed(names) if names else envelopes


def _find_columns(table: pd.DataFrame, columns: Columns) -> Columns:
    found = Columns(*(None if name is None else find_name(name, table.columns) for name in columns))
    if found.sender is None and found.recipients is None and found.text is None:
        # The names are not quoted, because without a header they are somebody's message.
        raise DataError(
            f"The table has none of the columns {listed(columns)}. Name yours with sender=, recipients= and text=. "
            "In a file the header must be the first line, with no title above it."
        )
    for role, wanted, name in zip(Columns._fields, columns, found, strict=True):
        if name is None and (role, wanted) != ("text", None):
            remedy = f"Name the right one with {role}=" + (", or pass text=None" if role == "text" else "")
            raise DataError(f"The table has no column {wanted!r} among [{listed(table.columns, 20)}]. {remedy}.")
    return found


def _is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else pd.api.types.is_scalar(cell) and bool(pd.isna(cell))


def _as_id(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell.strip()
    # A gap in a column makes pandas hold integer ids as floats.
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _recipients_in(cell: Any) -> list[Any]:
    if isinstance(cell, str):
        cell = _saved_list(cell) if cell.startswith("[") else cell.split(";")
    people = as_list(cell) if pd.api.types.is_list_like(cell) else [cell]
    return [_as_id(person) for person in people if not _is_blank(person)]


def _saved_list(cell: str) -> Any:
    """Read back a list that pandas wrote into a CSV file."""
    try:
        return ast.literal_eval(
            cell.replace("' '", "', '")
        )  # an array has no commas, and Python would join its strings
    except (ValueError, SyntaxError):
        return cell.split(";")


def _check_hashable(envelopes: Envelopes, columns: Columns) -> None:
    for label, sender, recipients in zip(envelopes.texts.index, envelopes.senders, envelopes.recipients, strict=True):
        try:
            hash((sender, *recipients))
        except TypeError as error:
            raise DataError(
                f"Row {label!r} needs one id in column {columns.sender!r} and a flat list of ids in "
                f"{columns.recipients!r}. Use strings, numbers or tuples ({error})."
            ) from None


def _refuse_commas(written: list[str], known: set[str], column: Hashable) -> None:
    """Stop at "ann,bob", which is two people, but not at "Lee, Ann", who is one."""
    for person in written:
        parts = [part.strip() for part in person.split(",")]
        if len(parts) > 1 and person not in known and all(part in known or "@" in part for part in parts):
            raise DataError(
                f"{person!r} in column {column!r} looks like several people. Join recipients by ';', not by commas. "
                "If it is one person, name them in `people`."
            )


def _with_types(written: list[str], known: Iterable[Any]) -> dict[str, Any]:
    """Match written ids to the known ones that read the same. If all ids are integers, so are the new ones."""
    by_text = {str(person).strip(): person for person in known}
    if not any(isinstance(person, str) for person in known) and all(map(_INTEGER.fullmatch, written)):
        return {person: by_text.get(person, int(person.removesuffix(".0"))) for person in written}
    return {person: by_text[person] for person in written if person in by_text}
