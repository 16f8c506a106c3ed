"""The container of pairs: bags of words that belong together across two domains."""

import copy
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesembed.data import typed_json
from bayesembed.data.bags import Bags
from bayesembed.data.corpus import MAX_WORDS
from bayesembed.data.errors import DataError
from bayesembed.data.ids import as_index, decode_ids, encode_ids
from bayesembed.data.sides import SIDES, read_sides
from bayesembed.data.tables import find_name
from bayesembed.data.wording import counted, listed

if TYPE_CHECKING:
    import xarray as xr


class Pairs:
    """Pairs of bags of words, read and checked once. Its `notes` say what was set aside.

    Parameters
    ----------
    source
        A DataFrame or the path of a table (CSV, TSV, Excel or Parquet) with two columns of texts or of lists of
        tokens, a list of (source, target) tuples, or both sides as a tuple.
    target
        If given, `source` and `target` are each one side: a count matrix (dense, sparse, or a DataFrame whose columns
        name the words), texts, or the path of a file with one text a line.
    columns
        A table's source and target columns. By default those of these names, or else its only two text columns.
    stop_words, min_texts, max_words
        As for `Corpus`, on each side of texts. Stop words are kept by default, as they help to match translations.

    A Pairs given with the default options keeps its words.
    """

    source: Bags
    offered: Bags
    """The targets. Only in simulated pairs may some have no partner, or several."""
    partners: np.ndarray
    """The position in `offered` of each source's target."""
    index: pd.Index
    notes: tuple[str, ...]

    def __init__(
        self,
        source: Any,
        target: Any = None,
        *,
        columns: Sequence[Hashable] | None = None,
        stop_words: str | Iterable[str] | None = None,
        min_texts: int = 1,
        max_words: int | None = MAX_WORDS,
    ) -> None:
        if isinstance(source, Pairs):
            if (stop_words, min_texts, max_words) == (None, 1, MAX_WORDS):
                vars(self).update(vars(source))
                return
            source, target = (pd.Series(bags.cells, source.index) for bags in (source.source, source.target))
        sides = read_sides(source, target, columns)
        if sides.index.empty:
            raise DataError("There are no pairs. Check that the source is not empty.")
        self._columns, notes, read = sides.columns, [], []
        if sides.columns not in (None, SIDES):
            notes.append("The source is the column {!r}, and the target is {!r}.".format(*sides.columns or ()))
        for name, side in zip(SIDES, sides, strict=False):
            bags, remarks = Bags.read(side, stop_words=stop_words, min_texts=min_texts, max_words=max_words)
            read.append(bags)
            notes += [f"In the {name}s: {remark[0].lower()}{remark[1:]}" for remark in remarks]
        is_full = (read[0].lengths > 0) & (read[1].lengths > 0)
        if not is_full.any():
            raise DataError(" ".join(["No pair has a word on both sides.", *notes, "Check the two sides."]))
        if len(empty := sides.index[~is_full]):
            notes.append(f"Set aside {counted(len(empty), 'pair')} with no word on one side: rows {listed(empty)}.")
        kept = np.flatnonzero(is_full)
        self._set(read[0].take(kept), read[1].take(kept), sides.index[kept], tuple(notes))

    @property
    def n_pairs(self) -> int:
        return len(self.index)

    @property
    def target(self) -> Bags:
        return self.offered.take(self.partners)

    @property
    def table(self) -> pd.DataFrame:
        """The columns `source` and `target`. A row of a matrix becomes a dict of counts."""
        return pd.DataFrame({"source": self.source.cells, "target": self.target.cells}).set_axis(self.index)

    def with_partners(self, partners: np.ndarray) -> Self:
        """Give each source the target at this position in `offered`."""
        other = copy.copy(self)
        other.partners, other.notes = partners, ()
        return other

    def take(self, rows: np.ndarray) -> Self:
        """Keep the pairs at these positions, with the same words."""
        return copy.copy(self)._set(self.source.take(rows), self.target.take(rows), self.index[rows], ())

    def like(self, source: Any) -> Self:
        """Read new pairs with these words and columns. None is set aside, not even one without a known word."""
        other = copy.copy(self)
        if isinstance(source, Pairs):
            other._set(self.source.like(source.source), self.offered.like(source.offered), source.index, ())
            return other.with_partners(source.partners)
        names = source.columns if isinstance(source, pd.DataFrame) else None
        has_own = names is not None and all(find_name(name, names) is not None for name in self._columns or SIDES)
        sides = read_sides(source, None, self._columns if has_own or names is None else None)
        return other._set(self.source.like(sides.source), self.offered.like(sides.target), sides.index, ())

    def to_dataset(self) -> "xr.Dataset":
        """Lay out everything in types that netCDF can hold."""
        import xarray as xr

        arrays: dict[str, Any] = {"partners": ("pair", self.partners)}
        attrs = {"index": encode_ids(self.index), "about": typed_json.dumps([self._columns, self.notes])}
        for side, bags in zip(SIDES, (self.source, self.offered), strict=True):
            arrays[f"{side}_counts"] = f"{side}_entry", bags.counts.data
            arrays[f"{side}_columns"] = f"{side}_entry", bags.counts.indices
            arrays[f"{side}_starts"] = "pair_boundary", bags.counts.indptr
            arrays[f"{side}_unseen"] = "pair", bags.unseen
            attrs[f"{side}_words"] = encode_ids(bags.words)
            if bags.texts is not None:
                attrs[f"{side}_texts"] = encode_ids(bags.texts)
        return xr.Dataset(arrays, attrs=attrs)

    @classmethod
    def from_dataset(cls, dataset: "xr.Dataset") -> Self:
        """Rebuild the pairs that `to_dataset` laid out."""
        ids = {name: as_index(decode_ids(text)) for name, text in dataset.attrs.items() if name != "about"}

        def bags(side: str) -> Bags:
            parts = tuple(np.array(dataset[f"{side}_{part}"]) for part in ("counts", "columns", "starts"))
            counts = sparse.csr_array(parts, shape=(len(ids["index"]), len(ids[f"{side}_words"])))
            return Bags(ids[f"{side}_words"], counts, np.array(dataset[f"{side}_unseen"]), ids.get(f"{side}_texts"))

        pairs = cls.__new__(cls)
        pairs._columns, notes = typed_json.loads(dataset.attrs["about"])
        pairs._set(bags("source"), bags("target"), ids["index"], notes)
        pairs.partners = np.array(dataset["partners"])
        return pairs

    def describe(self) -> str:
        """Say in one sentence what was read."""
        source, target = (
            f"{bags.lengths.sum():,.0f} tokens of {counted(len(bags.words), 'distinct word')}"
            for bags in (self.source, self.target)
        )
        return f"{counted(self.n_pairs, 'pair')}, with {source} in the sources and {target} in the targets."

    def __repr__(self) -> str:
        return "\n- ".join([self.describe(), *self.notes])

    def _set(self, source: Bags, target: Bags, index: pd.Index, notes: tuple[str, ...]) -> Self:
        self.source, self.offered, self.partners = source, target, np.arange(len(index))
        self.index, self.notes = index, notes
        return self
