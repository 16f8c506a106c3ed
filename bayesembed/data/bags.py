"""One side of some pairs: bags of words, from texts or from counts."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError
from bayesembed.data.ids import as_index, as_list, positions_by_id
from bayesembed.data.texts import text_series
from bayesembed.data.tokens import split_words
from bayesembed.data.wording import counted, listed


@dataclass(frozen=True, eq=False)
class Bags:
    """Counts of words, with a row for each bag. The words of a matrix are its columns."""

    words: pd.Index
    counts: sparse.csr_array
    unseen: np.ndarray  # each bag's tokens of other words
    texts: pd.Index | None = None  # as they were given, with lists of tokens as tuples

    @classmethod
    def read(cls, source: Any, **options: Any) -> tuple["Bags", tuple[str, ...]]:
        """Read a matrix, dicts of counts, or texts with the options of `Corpus`. Notes say what was set aside."""
        if is_matrix(source):
            counts, names = _read_matrix(source)
            words = pd.RangeIndex(counts.shape[1]) if names is None else names
            return cls(words, counts, np.zeros(counts.shape[0])), ()
        if any(isinstance(cell, Mapping) for cell in source):
            words = dict.fromkeys(word for cell in source if isinstance(cell, Mapping) for word in cell)
            return cls.none(as_index(words)).like(source), ()
        corpus = Corpus(source, **options)
        return cls.none(corpus.vocabulary).like(source), corpus.notes

    @classmethod
    def none(cls, words: pd.Index) -> Self:
        return cls(words, sparse.csr_array((0, len(words))), np.zeros(0))

    def __len__(self) -> int:
        return len(self.unseen)

    @property
    def lengths(self) -> np.ndarray:
        """Each bag's tokens of known words."""
        return self.counts.sum(axis=1)

    @property
    def cells(self) -> pd.Index:
        """The bags as a table can hold them: the texts, or else dicts of counts."""
        if self.texts is not None:
            return self.texts
        words, counts = self.words[self.counts.indices].tolist(), self.counts.data.tolist()
        rows: list[Any] = [dict(zip(words[a:b], counts[a:b], strict=True)) for a, b in pairwise(self.counts.indptr)]
        return as_index(rows)

    def take(self, rows: np.ndarray) -> Self:
        texts = None if self.texts is None else self.texts[rows]
        return replace(self, counts=self.counts[rows], unseen=self.unseen[rows], texts=texts)

    def like(self, source: Any) -> "Bags":
        """Read other bags with these words: a matrix, or texts, lists of tokens, vectors of counts or dicts of them."""
        if isinstance(source, Bags):
            source = source.cells
        if is_matrix(source):
            return self._from_matrix(*_read_matrix(source))
        cells = text_series(source)
        return self._from_cells(cells) if any(map(holds_counts, cells)) else self._from_texts(cells)

    def distinct(self, column: pd.Series) -> tuple["Bags", np.ndarray]:
        """Read a column in which cells repeat. Give each bag once, and the bag of each row."""
        keys = (cell if isinstance(cell, str) else id(cell) for cell in list(column.array))
        codes = pd.factorize(np.fromiter(keys, dtype=object))[0]
        return self.like(column.iloc[np.unique(codes, return_index=True)[1]]), codes

    def fingerprints(self) -> np.ndarray:
        """A number for each bag, which only the same words give."""
        prints = np.empty(len(self), np.uint64)
        for row, (start, end) in enumerate(pairwise(self.counts.indptr)):
            content = np.r_[self.counts.indices[start:end], self.counts.data[start:end], self.unseen[row]].tobytes()
            if self.texts is not None and (self.unseen[row] or start == end):
                content += " ".join(sorted(split_words(str(self.texts[row])))).encode()
            prints[row] = int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())
        return prints

    def _from_texts(self, texts: pd.Series) -> "Bags":
        corpus, places = self._reader
        read = corpus.like(texts)
        cells = as_index(tuple(as_list(text)) if pd.api.types.is_list_like(text) else text for text in texts.tolist())
        return Bags(self.words, _tidy(read.counts()[:, places]), read.novel.astype(float), cells)

    def _from_matrix(self, counts: sparse.csr_array, names: pd.Index | None) -> "Bags":
        if names is None:
            if counts.shape[1] != len(self.words):
                raise DataError(
                    f"Give a count for each of the {counted(len(self.words), 'fitted word')}, not {counts.shape[1]:,}. "
                    "Or name the words, with a dict or a DataFrame."
                )
            return Bags(self.words, counts, np.zeros(counts.shape[0]))
        positions = positions_by_id(self.words)
        places = np.array([positions.get(name, -1) for name in names.tolist()], dtype=int)
        known = np.flatnonzero(places >= 0)
        moves = sparse.csr_array((np.ones(len(known)), (known, places[known])), shape=(len(names), len(self.words)))
        return Bags(self.words, _tidy(counts @ moves), counts @ (places < 0))

    def _from_cells(self, cells: pd.Series) -> "Bags":
        rows = [self._named_counts(label, cell) for label, cell in cells.items()]
        columns, names = pd.factorize(as_index(word for row in rows for word in row))
        starts = np.cumsum([0, *map(len, rows)])
        values = _as_counts([count for row in rows for count in row.values()])
        return self._from_matrix(sparse.csr_array((values, columns, starts), shape=(len(rows), len(names))), names)

    def _named_counts(self, label: Hashable, cell: Any) -> dict[Hashable, Any]:
        if not holds_counts(cell):
            raise DataError(f"Row {label!r} holds no counts, as others do. Give only texts, or only counts.")
        if isinstance(cell, Mapping | pd.Series):
            return dict(cell.items())
        vector = cell.reshape(1, -1) if sparse.issparse(cell) else np.reshape(cell, (1, -1))
        counts = self._from_matrix(*_read_matrix(vector)).counts
        return dict(zip(self.words[counts.indices].tolist(), counts.data, strict=True))

    @cached_property
    def _reader(self) -> tuple[Corpus, np.ndarray]:
        """A corpus of these words, and where it has put each."""
        words = self.words.tolist()
        if not all(isinstance(word, str) for word in words):
            raise DataError("The fitted matrix does not name its columns with strings. Give counts, not texts.")
        corpus = Corpus([words], stop_words=None, max_words=None)
        return corpus, corpus.vocabulary.get_indexer(words)


def is_matrix(source: Any) -> bool:
    is_array = isinstance(source, np.ndarray) and source.ndim == 2 and source.dtype.kind in "biuf"
    return is_array or sparse.issparse(source) or isinstance(source, pd.DataFrame)


def holds_counts(cell: Any) -> bool:
    """Whether a cell is a vector or a dict of counts, not a text or a list of tokens."""
    if isinstance(cell, np.ndarray | pd.Series):
        return cell.dtype.kind in "biuf" and cell.size > 0
    if isinstance(cell, list | tuple):
        return bool(cell) and all(isinstance(item, Real) for item in cell)
    return isinstance(cell, Mapping) or sparse.issparse(cell)


def _read_matrix(matrix: Any) -> tuple[sparse.csr_array, pd.Index | None]:
    names = None
    if isinstance(matrix, pd.DataFrame):
        names = as_index(matrix.columns)
        if len(repeated := names[names.duplicated()]):
            raise DataError(f"Several columns are called {listed(repeated)}. Add them up, or rename them.")
        if others := [name for name, dtype in matrix.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]:
            raise DataError(f"The columns {listed(others)} do not hold counts. Drop them, or give a column of texts.")
        is_sparse = len(names) and all(isinstance(dtype, pd.SparseDtype) for dtype in matrix.dtypes)
        matrix = matrix.sparse.to_coo() if is_sparse else matrix.to_numpy(dtype=float, na_value=np.nan)
    counts = _tidy(matrix.reshape(1, -1) if matrix.ndim == 1 else matrix)
    if len(faults := np.flatnonzero(~_are_counts(counts.data))):
        row, column = np.searchsorted(counts.indptr, faults[0], side="right") - 1, int(counts.indices[faults[0]])
        raise DataError(
            f"Row {row} (counting from 0) has {counts.data[faults[0]]} in column "
            f"{column if names is None else names.tolist()[column]!r}. Counts must be finite, and 0 or more."
        )
    return counts, names


def _as_counts(values: Iterable[Any]) -> np.ndarray:
    if faults := [value for value in values if not (isinstance(value, Real) and _are_counts(float(value)))]:
        raise DataError(f"Counts must be finite numbers, 0 or more, unlike {listed(faults)}.")
    return np.array(values, dtype=float)


def _are_counts(values: Any) -> Any:
    return np.isfinite(values) & (values >= 0)


def _tidy(matrix: Any) -> sparse.csr_array:
    counts = sparse.csr_array(matrix, dtype=float, copy=True)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts
