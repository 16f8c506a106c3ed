"""The container of messages: who wrote what to whom."""

import copy
from collections.abc import Hashable, Iterable
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesembed.data import typed_json
from bayesembed.data.corpus import MAX_WORDS, Corpus
from bayesembed.data.envelopes import Columns, read_envelopes
from bayesembed.data.errors import DataError, require_count
from bayesembed.data.frames import decode_columns, encode_columns
from bayesembed.data.ids import as_index, decode_ids, encode_ids, locate, lookalike_notes, positions_by_id
from bayesembed.data.network import Network
from bayesembed.data.node_files import indexed_nodes
from bayesembed.data.rows import joined, node_table
from bayesembed.data.wording import counted, listed

if TYPE_CHECKING:
    import xarray as xr

_UNSEEN = "is not among the people of these messages"


class Messages:
    """Messages, read and checked once. Its `notes` say what was set aside, and never quote a text.

    Parameters
    ----------
    source
        A DataFrame with a row for each message, the path of such a table (CSV, TSV, Excel or Parquet), of an mbox
        file or of a folder of mail such as a Maildir, or another Messages.
    sender, recipients, text
        A table's columns. Recipients are lists of ids, or ids joined by ";". `text=None` reads no text.
    people
        Every id, in order, a table of attributes indexed by id, or the path of such a table.
    most_active
        Keep only this many people: those on the most messages. The messages that the others sent are set aside.
    stop_words, min_texts, max_words
        As for `Corpus`.
    """

    people: pd.Index
    attributes: pd.DataFrame
    """People's attributes, indexed like `people`."""
    senders: np.ndarray
    """The position in `people` of each message's sender."""
    recipients: sparse.csr_array
    """Messages by people: 1 for each recipient, who is never the sender."""
    corpus: Corpus
    notes: tuple[str, ...]

    def __init__(
        self,
        source: Any,
        *,
        sender: Hashable = "sender",
        recipients: Hashable = "recipients",
        text: Hashable | None = "text",
        people: Any = None,
        most_active: int | None = None,
        stop_words: str | Iterable[str] | None = "auto",
        min_texts: int = 1,
        max_words: int | None = MAX_WORDS,
    ) -> None:
        if most_active is not None:
            require_count("most_active", most_active, least=2)
        self._columns: Columns = source._columns if isinstance(source, Messages) else Columns(sender, recipients, text)
        table = None if people is None else node_table(indexed_nodes(people)[0], "`people`")
        texts = self._read(source, None if table is None else table.index)
        if table is not None:
            self._move_people(*joined(self.attributes, table, "`people`"))
        if most_active is not None and most_active < self.n_people:
            texts = texts.take(self._keep_most_active(most_active))
        if self.n_people < 2:
            raise DataError(
                f"Messages need at least 2 people, but these name only {listed(self.people)}. "
                "Check the column of recipients, and name anyone else in `people`."
            )
        self.corpus = Corpus(texts, stop_words=stop_words, min_texts=min_texts, max_words=max_words)
        self.notes = tuple(dict.fromkeys(self.notes + lookalike_notes(self.people, "people") + self.corpus.notes))

    @property
    def index(self) -> pd.Index:
        return self.corpus.index

    @property
    def n_messages(self) -> int:
        return len(self.senders)

    @property
    def n_people(self) -> int:
        return len(self.people)

    @property
    def table(self) -> pd.DataFrame:
        """The messages in the user's ids: `sender`, `recipients` as lists, and the `text` of kept words."""
        ids = self.people[self.recipients.indices].tolist()
        lists = [ids[start:end] for start, end in pairwise(self.recipients.indptr.tolist())]
        senders = pd.Series(self.people[self.senders], dtype=self.people.dtype)
        columns = {"sender": senders, "recipients": lists, "text": self.corpus.texts.array}
        return pd.DataFrame(columns).set_axis(self.index)

    def locate(self, ids: Iterable[Hashable]) -> np.ndarray:
        """Find the position of each id. Integers are ids, never positions, and an unseen id raises DataError."""
        return locate(ids, self._positions, _UNSEEN)

    def traffic(self) -> sparse.csr_array:
        """Count the messages from each person (row) to each other (column)."""
        links = self.recipients.tocoo()
        return sparse.csr_array((links.data, (self.senders[links.row], links.col)), shape=(self.n_people,) * 2)

    def to_network(self) -> Network:
        """Build the directed network whose weights are `traffic()`, with people's attributes."""
        return Network(self.traffic(), directed=True, nodes=self.attributes)

    def with_recipients(self, matrix: Any, corpus: Corpus | None = None) -> Self:
        """Give the same senders other recipients (a matrix of messages by people), and perhaps other texts.

        Any entry but zero marks a recipient. A sender's own entry is dropped.
        """
        if np.shape(matrix) != self.recipients.shape:
            raise DataError(f"Give a matrix of messages by people, {self.recipients.shape}, not {np.shape(matrix)}.")
        if corpus is not None and corpus.n_texts != self.n_messages:
            raise DataError(f"Give one text for each of the {counted(self.n_messages, 'message')}.")
        other = copy.copy(self)
        other._set_links(self.senders, *(matrix if sparse.issparse(matrix) else np.asarray(matrix)).nonzero())
        other.corpus, other.notes = self.corpus if corpus is None else corpus, ()
        return other

    def take(self, rows: np.ndarray) -> Self:
        """Keep the messages at these positions, with the same people and vocabulary."""
        other = copy.copy(self)
        other._set_links(self.senders[rows], *self.recipients[rows].nonzero())
        other.corpus, other.notes = self.corpus.take(rows), ()
        return other

    def like(self, source: Any, *, drop_unseen: bool = False) -> Self:
        """Read new messages with these people, columns and vocabulary.

        Unseen people raise DataError. With `drop_unseen` they are set aside, with the messages that they sent.
        """
        other = copy.copy(self)
        if isinstance(source, pd.DataFrame) and source.columns.tolist() == list(Columns()):
            other._columns = Columns()  # as `table` writes them
        texts = other._read(source, self.people)
        if drop_unseen:
            moved = np.array([self._positions.get(person, -1) for person in other.people.tolist()])
        else:
            moved = locate(
                other.people, self._positions, _UNSEEN, "Leave them out, or name them in `people` and refit."
            )
        other.corpus = self.corpus.like(texts.take(other._move_people(self.attributes, moved, "were not known")))
        other._columns, other.notes = self._columns, other.notes + other.corpus.notes
        return other

    def to_dataset(self) -> "xr.Dataset":
        """Lay out everything in types that netCDF can hold."""
        links = np.column_stack(self.recipients.nonzero()).astype(np.int64)
        dataset = self.corpus.to_dataset().assign(senders=("message", self.senders), links=(("link", "end"), links))
        return dataset.assign_attrs(
            people=encode_ids(self.people),
            attributes=encode_columns(self.attributes),
            columns=encode_ids(self._columns),
            message_notes=typed_json.dumps(self.notes),
        )

    @classmethod
    def from_dataset(cls, dataset: "xr.Dataset") -> Self:
        """Rebuild the messages that `to_dataset` laid out."""
        attrs = dataset.attrs
        messages = cls.__new__(cls)
        messages._set_people(decode_columns(attrs["attributes"], as_index(decode_ids(attrs["people"]))))
        messages._set_links(np.array(dataset["senders"], dtype=np.int64), *np.array(dataset["links"]).T)
        messages.corpus, messages.notes = Corpus.from_dataset(dataset), typed_json.loads(attrs["message_notes"])
        messages._columns = Columns(*decode_ids(attrs["columns"]))
        return messages

    def describe(self) -> str:
        """Say in one sentence what was read."""
        unaddressed = int(np.count_nonzero(np.diff(self.recipients.indptr) == 0))
        aside = f" ({unaddressed:,} to nobody else)" if unaddressed else ""
        return (
            f"{counted(self.n_messages, 'message')}{aside} among {self.n_people:,} people, "
            f"with {counted(self.recipients.nnz, 'recipient')} in all "
            f"and {counted(self.corpus.n_tokens, 'token')} of {counted(self.corpus.n_words, 'distinct word')}."
        )

    def __repr__(self) -> str:
        return "\n- ".join([self.describe(), *self.notes])

    def _read(self, source: Any, people: pd.Index | None) -> Corpus | pd.Series:
        """Take on the people and links that a source names, and give its texts."""
        if isinstance(source, Messages):
            self._set_people(source.attributes.copy())
            self.senders, self.recipients, self.notes = source.senders, source.recipients, source.notes
            return source.corpus
        envelopes = read_envelopes(source, self._columns, people)
        self._set_people(pd.DataFrame(index=as_index(envelopes.ids())))
        senders, named = self.locate(envelopes.senders), self.locate(chain.from_iterable(envelopes.recipients))
        rows = np.repeat(np.arange(len(senders)), [len(ids) for ids in envelopes.recipients])
        self._set_links(senders, rows, named)
        self.notes = envelopes.notes
        if to_self := len(np.unique(rows[named == senders[rows]])):
            self.notes += (f"Set aside the sender's own address on {counted(to_self, 'message')}, keeping the rest.",)
        return envelopes.texts

    def _set_people(self, attributes: pd.DataFrame) -> None:
        self.people, self.attributes = attributes.index, attributes
        self._positions = positions_by_id(self.people)

    def _set_links(self, senders: np.ndarray, rows: np.ndarray, people: np.ndarray) -> None:
        others = people != senders[rows]
        marks = np.ones(np.count_nonzero(others), dtype=np.int64)
        self.recipients = sparse.csr_array((marks, (rows[others], people[others])), shape=(len(senders), self.n_people))
        self.recipients.data[:] = 1  # someone named twice is one recipient
        self.senders = senders
        senders.flags.writeable = False

    def _keep_most_active(self, count: int) -> np.ndarray:
        activity = np.bincount(np.concatenate([self.senders, self.recipients.indices]), minlength=self.n_people)
        kept = np.sort(np.argsort(-activity, kind="stable")[:count])
        moved = np.full(self.n_people, -1)
        moved[kept] = np.arange(count)
        return self._move_people(self.attributes.iloc[kept], moved, f"are not among the {count:,} most active")

    def _move_people(self, attributes: pd.DataFrame, moved: np.ndarray, reason: str = "") -> np.ndarray:
        """Give people new positions, and drop those at -1 with what they sent. Return the rows that remain."""
        remaining = np.flatnonzero(moved[self.senders] >= 0)
        if not len(remaining):
            raise DataError(f"No message is left, because all their senders {reason}. Keep more people.")
        rows, people = self.recipients[remaining].nonzero()
        stays = moved[people] >= 0
        if dropped := np.count_nonzero(moved < 0):
            sent, received = self.n_messages - len(remaining), int(np.count_nonzero(~stays))
            self.notes += (
                f"Set aside {dropped:,} of {self.n_people:,} people, who {reason}: {counted(sent, 'message')} "
                f"from them, and {counted(received, 'recipient')} of the other messages.",
            )
        self._set_people(attributes)
        self._set_links(moved[self.senders[remaining]], rows[stays], moved[people[stays]])
        return remaining
