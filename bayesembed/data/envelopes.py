"""What every source of messages is first turned into: who wrote each one, to whom, and its text."""

import ast
import os
import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import pandas as pd

from bayesembed.data.addresses import as_addresses, entries_in, unaddressed_notes
from bayesembed.data.errors import DataError
from bayesembed.data.files import existing
from bayesembed.data.ids import as_list
from bayesembed.data.mail import is_mailbox, read_mailbox
from bayesembed.data.sheets import is_parquet, read_parquet, read_sheet
from bayesembed.data.tables import as_frame, blanks, find_name, is_blank
from bayesembed.data.wording import counted, listed
from bayesembed.data.written_ids import doubtful_id_notes, refuse_lists, refuse_non_ids, settle_ids

_SAVED_LIST = re.compile(r"\[.*\]|\(.*\)|\{.*\}", re.DOTALL)
_FIGURES = re.compile(r"[\d.,\s]*")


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

    def renamed(self, names: dict[Any, list[Any]]) -> Self:
        """Replace some ids, each by one or more. A sender becomes the first."""
        if not names:
            return self
        senders = [names.get(person, (person,))[0] for person in self.senders]
        recipients = [[new for old in people for new in names.get(old, (old,))] for people in self.recipients]
        return replace(self, senders=senders, recipients=recipients)


def read_envelopes(source: Any, columns: Columns, people: pd.Index | None) -> Envelopes:
    """Read a table, its file or a mailbox. Ids that were written as text take the types they have in `people`."""
    known = [] if people is None else people.tolist()
    if isinstance(source, str | os.PathLike):
        path = existing(source, "Give the path of a table, an mbox file or a Maildir folder.")
        if is_mailbox(path):
            table, notes = read_mailbox(path)
            texts = pd.Series("", index=table.index) if columns.text is None else table["text"]
            envelopes = Envelopes(table["sender"].tolist(), table["recipients"].tolist(), texts, notes)
            return _with_addresses(envelopes, known)
        if not is_parquet(path):
            envelopes = _from_table(read_sheet(path, columns), columns, known, from_file=True)
            return replace(envelopes, texts=envelopes.texts.reset_index(drop=True))
        source = read_parquet(path)
    wanted = "a DataFrame with a row for each message, or the path of a table, an mbox file or a Maildir folder"
    return _from_table(as_frame(source, wanted, dtype=object), columns, known, from_file=False)


def _from_table(table: pd.DataFrame, columns: Columns, people: list[Any], from_file: bool) -> Envelopes:
    found = _find_columns(table, columns)
    blank = blanks(table[found.sender])
    for label, *cells in table.loc[blank, [name for name in found if name is not None]].itertuples(name=None):
        if not all(map(is_blank, cells)):
            raise DataError(f"Row {label!r} has nothing in column {found.sender!r}. Fill it in or drop the row.")
    table = table[~blank] if blank.any() else table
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
    envelopes = _with_addresses(envelopes, people)
    # Text cannot say whether "7" is a number: that goes for every joined id, and for every id in a file.
    typed = [] if from_file else list(envelopes.senders)
    typed += chain(*(ids for ids, cell in zip(envelopes.recipients, cells, strict=True) if not isinstance(cell, str)))
    known = dict.fromkeys(chain(people, typed))
    mentions = Counter(chain(envelopes.senders, *envelopes.recipients))
    written = [person for person, _ in mentions.most_common() if isinstance(person, str) and person not in known]
    refuse_lists(written, set(map(str, {*known, *envelopes.senders})), found.recipients)
    doubts: tuple[str, ...] = ()
    if from_file:
        senders = set(envelopes.senders)
        refuse_non_ids(senders.union(cells).intersection(written), written, senders)
        doubts = doubtful_id_notes([person for person in written if person in senders], found.sender)
        strangers = {person for person in written if mentions[person] == 1} - set(map(str, people))
        _refuse_stray_lines(table, envelopes, strangers)
        _refuse_totals(table, found.sender, strangers)
    names, notes = settle_ids(written, known)
    return replace(envelopes, notes=envelopes.notes + doubts + notes).renamed(
        {old: [new] for old, new in names.items()}
    )


def _find_columns(table: pd.DataFrame, columns: Columns) -> Columns:
    found = Columns(*(None if name is None else find_name(name, table.columns) for name in columns))
    if found.sender is None and found.recipients is None and found.text is None:
        # The names are not quoted, because without a header they are somebody's message.
        raise DataError(
            f"The table has none of the columns {listed(columns)}. Name yours with sender=, recipients= and text=. "
            "A file needs a header, and commas, tabs, semicolons or bars between its columns."
        )
    for role, wanted, name in zip(Columns._fields, columns, found, strict=True):
        if name is None and (role, wanted) != ("text", None):
            remedy = f"Name the right one with {role}=" + (", or pass text=None" if role == "text" else "")
            raise DataError(f"The table has no column {wanted!r} among [{listed(table.columns, 20)}]. {remedy}.")
    return found


def _as_id(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell.strip()
    # A gap in a column makes pandas hold integer ids as floats.
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _recipients_in(cell: Any) -> list[Any]:
    if isinstance(cell, str):
        if not _SAVED_LIST.fullmatch(cell):
            return list(filter(None, map(str.strip, cell.replace("\n", ";").split(";"))))
        cell = _saved_list(cell)
    people = as_list(cell) if pd.api.types.is_list_like(cell) else [cell]
    return [_as_id(person) for person in people if not is_blank(person)]


def _saved_list(cell: str) -> Any:
    """Read back a list that pandas wrote into a CSV file."""
    # NumPy prints its scalars as calls, and its arrays without commas.
    literal = re.sub(r"(?<=['\"])\s+(?=['\"])", ",", re.sub(r"np\.\w+(?=\()", "", cell))
    try:
        return ast.literal_eval(literal)
    except (ValueError, SyntaxError, TypeError):
        return re.split(r"[,;]|(?<=\d)\s+(?=\d)", cell[1:-1])


def _check_hashable(envelopes: Envelopes, columns: Columns) -> None:
    for label, sender, recipients in zip(envelopes.texts.index, envelopes.senders, envelopes.recipients, strict=True):
        try:
            hash((sender, *recipients))
        except TypeError as error:
            raise DataError(
                f"Row {label!r} needs one id in column {columns.sender!r} and a flat list of ids in "
                f"{columns.recipients!r}. Use strings, numbers or tuples ({error})."
            ) from None


def _with_addresses(envelopes: Envelopes, people: list[Any]) -> Envelopes:
    """Make "Ann <Ann@example.org>" and "ann@example.org" one person, spelled as in `people` if they are there."""
    spelled = {as_addresses(person)[0]: person for person in people} | {person: person for person in people}
    names = {
        person: [spelled.get(address, address) for address in as_addresses(person)]
        for person in envelopes.ids()
        if person not in spelled or spelled[person] != person
    }
    names = {old: new for old, new in names.items() if new != [old]}
    lost = {old: entries_in(old).count([]) for old in names if isinstance(old, str) and "@" in old}
    notes = unaddressed_notes(sum(lost.get(person, 0) for person in chain(*envelopes.recipients)))
    return replace(envelopes, notes=envelopes.notes + notes).renamed(names)


def _refuse_stray_lines(table: pd.DataFrame, envelopes: Envelopes, strangers: set[str]) -> None:
    """Stop at a footer, or at the rest of a text that broke its row, which would pass for a sender."""
    suspects = table[[sender in strangers for sender in envelopes.senders]]
    for label, *cells in suspects.itertuples(name=None):
        if sum(not is_blank(cell) for cell in cells) == 1:
            raise DataError(
                f"Row {label} holds only a sender, who is on no other message. Delete it if it is a note, "
                "quote texts that span lines, or name the sender in `people`."
            )


def _refuse_totals(table: pd.DataFrame, sender: Hashable, strangers: set[str]) -> None:
    """Stop at last rows like "Total,2", unless a message above also holds just a name and numbers."""
    senders = table[sender].str.strip()
    words = table.map(lambda cell: not _FIGURES.fullmatch(cell))
    alike = words[sender] & (words.sum(axis=1) == 1)
    rest = alike.cummax()
    if rest.any() and not rest.all() and (alike & senders.isin(strangers))[rest].all():
        raise DataError(
            f"Row {rest.idxmax()} looks like a total: it holds only numbers and a sender who is on no other message. "
            "Delete it, or name the sender in `people`."
        )
