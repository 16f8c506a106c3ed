"""The container of texts with labels."""

import os
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesembed.data import sheets
from bayesembed.data.corpus import Corpus, running_text
from bayesembed.data.errors import DataError
from bayesembed.data.files import existing
from bayesembed.data.foreign import as_pandas
from bayesembed.data.ids import as_index, as_list, decode_ids, encode_ids, lookalike_notes
from bayesembed.data.tables import as_frame, blanks, with_columns
from bayesembed.data.texts import text_series
from bayesembed.data.wording import counted
from bayesembed.data.written_ids import doubtful_id_notes, typed_ids

if TYPE_CHECKING:
    import xarray as xr

_WANTED = "(texts, labels), or a table or its file with a column of each"
_REMEDY = "Name your columns with `text=` and `label=`, in `be.LabelledTexts`."


class LabelledTexts:
    """Texts with at most one label each, read and checked once. None, NaN and blanks mark unlabelled texts.

    Parameters
    ----------
    source
        The pair `(texts, labels)`, whose texts are anything that `Corpus` reads, or a table or its file.
    text
        A table's column of texts.
    label
        A table's column of labels.
    """

    corpus: Corpus
    labels: pd.Index
    """The distinct labels, in order if they have one."""
    codes: np.ndarray
    """The position in `labels` of each text's label, or -1."""
    notes: tuple[str, ...]

    def __init__(self, source: Any, *, text: Hashable = "text", label: Hashable = "label") -> None:
        if isinstance(source, LabelledTexts):
            vars(self).update(vars(source))
            return
        texts, labels, notes = _read(source, text, label)
        self.corpus = running_text(texts)
        self.codes, self.labels = _numbered(labels, self.corpus.n_texts)
        self.notes = (*self.corpus.notes, *notes, *lookalike_notes(self.labels, "labels"))

    @property
    def labelled(self) -> np.ndarray:
        """The positions of the texts that have a label."""
        return np.flatnonzero(self.codes >= 0)

    def to_dataset(self) -> "xr.Dataset":
        """Lay out everything in types that netCDF can hold."""
        attrs = {"labels": encode_ids(self.labels), "label_notes": encode_ids(self.notes)}
        return self.corpus.to_dataset().assign(codes=("text", self.codes)).assign_attrs(attrs)

    @classmethod
    def from_dataset(cls, dataset: "xr.Dataset") -> Self:
        """Rebuild what `to_dataset` laid out."""
        data = cls.__new__(cls)
        data.corpus, data.codes = Corpus.from_dataset(dataset), np.array(dataset["codes"], np.int64)
        data.labels = as_index(decode_ids(dataset.attrs["labels"]))
        data.notes = tuple(decode_ids(dataset.attrs["label_notes"]))
        return data

    def describe(self) -> str:
        """Say in two sentences what was read."""
        labelled = counted(len(self.labelled), "text has", "texts have")
        return f"{self.corpus.describe()} {labelled} one of {counted(len(self.labels), 'label')}."

    def __repr__(self) -> str:
        return "\n- ".join([self.describe(), *self.notes])


def _read(source: Any, text: Any, label: Any) -> tuple[Any, Any, tuple[str, ...]]:
    """The texts, their labels, and notes on them."""
    if isinstance(source, tuple) and len(source) == 2:
        texts, labels = map(as_pandas, source)
        texts = text_series(texts) if isinstance(texts, Mapping) else texts
        labels = pd.Series(labels, dtype=object) if isinstance(labels, Mapping) else labels
        return texts, _aligned(labels, texts), ()
    if not isinstance(source, str | os.PathLike):
        table = with_columns(as_frame(source, _WANTED, object), [text, label], _REMEDY)
        return table[text], table[label], ()
    if sheets.is_parquet(path := existing(source, f"Give {_WANTED}.")):
        return _read(sheets.read_parquet(path), text, label)
    table = with_columns(sheets.read_sheet(path, [text, label]), [text, label], _REMEDY)
    table = table[~(blanks(table[text]) & blanks(table[label]))].reset_index(drop=True)
    cells = table[label][~blanks(table[label])].astype(str).str.strip()
    written = cells.unique().tolist()
    meant = dict(zip(written, typed_ids(written, ()), strict=True))
    labels = pd.Series([meant[cell] for cell in cells], cells.index, object).reindex(table.index)
    return table[text], labels, doubtful_id_notes(written, label)


def _aligned(labels: Any, texts: Any) -> Any:
    """Labels that name their texts are matched by name, and all others by position."""
    if not (isinstance(texts, pd.Series) and isinstance(labels, pd.Series)) or labels.index.equals(texts.index):
        return labels
    are_named = texts.index.is_unique and labels.index.is_unique and labels.index.isin(texts.index).all()
    if are_named and any(each.index.equals(pd.RangeIndex(len(each))) for each in (texts, labels)):
        raise DataError(
            "The texts and the labels have different indexes, so they could be matched by index or by position. "
            "Put them in one table, or give `list(labels)` to match them by position."
        )
    return labels.astype(object).reindex(texts.index) if are_named else labels


def _numbered(labels: Any, count: int) -> tuple[np.ndarray, pd.Index]:
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable) or getattr(labels, "ndim", 1) != 1:
        raise DataError(f"Give the labels as a flat list or a Series, not as this {type(labels).__name__}.")
    cells = pd.Series(as_list(labels), dtype=object)
    if len(cells) != count:
        raise DataError(
            f"There are {counted(count, 'text')} and {counted(len(cells), 'label')}. Give None for a text without one."
        )
    try:
        codes, distinct = pd.factorize(cells.mask(blanks(cells)))
    except TypeError:
        raise DataError("A text can have only one label, such as a string or a number, and no list of them.") from None
    names = distinct.tolist()
    if all(isinstance(name, float) and name.is_integer() for name in names):  # a gap makes pandas hold them as floats
        names = list(map(int, names))
    try:
        order = np.array(sorted(range(len(names)), key=names.__getitem__), int)
    except TypeError:
        order = np.arange(len(names))
    return np.append(np.argsort(order), -1)[codes], as_index(names[place] for place in order)
