"""The words that a model can read, and vectors of words that come from elsewhere."""

import os
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data.corpus import Corpus, running_text
from bayesembed.data.errors import DataError
from bayesembed.data.ids import decode_ids, encode_ids
from bayesembed.data.vector_files import read_vectors
from bayesembed.models.text.words.fit import WordFit


class Lexicon:
    """Reads texts with a list of words that need not be those of the fitted corpus."""

    def __init__(self, words: pd.Index) -> None:
        self.read = (listing := running_text([words.tolist()])).like
        self._rows = words.get_indexer(listing.vocabulary).astype(np.int32)

    def rows(self, texts: Corpus) -> np.ndarray:
        """The place in the list of each token of texts that `read` gave."""
        return self._rows[texts.tokens]


def word_table(source: Any) -> pd.DataFrame:
    """From a table indexed by word, a word model's fit, or a word2vec file."""
    if isinstance(source, str | os.PathLike):
        source = read_vectors(source, None)[0]
    elif isinstance(source, WordFit):
        source = source.vectors()
    if not isinstance(source, pd.DataFrame):
        raise DataError(
            f"`vectors` must be a table indexed by word, a word model's fit or a file, not a {type(source).__name__}."
        )
    if source.empty or not all(isinstance(word, str) for word in source.index):
        raise DataError("`vectors` must have a row for each word, and the words as its index. Use `set_index`.")
    if source.index.has_duplicates:
        raise DataError(f"`vectors` has several rows for {source.index[source.index.duplicated()][0]!r}. Keep one.")
    if other := [name for name, kind in source.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
        raise DataError(f"The column {other[0]!r} of `vectors` does not hold numbers. Drop it.")
    with np.errstate(over="ignore"):
        values = source.to_numpy(np.float32, copy=True, na_value=np.nan)
    for word in source.index[~np.isfinite(values).all(axis=1)][:1]:
        raise DataError(f"The vector of {word!r} is missing or not finite. Drop its row.")
    return pd.DataFrame(values, pd.Index(source.index.tolist(), dtype=str), copy=False)


def with_table(dataset: Any, table: pd.DataFrame | None) -> Any:
    if table is None:
        return dataset
    given = dataset.assign(given_vectors=(("given_word", "given_axis"), table.to_numpy()))
    return given.assign_attrs(given_words=encode_ids(table.index))


def table_in(dataset: Any) -> pd.DataFrame | None:
    """What `with_table` added."""
    if "given_vectors" not in dataset:
        return None
    return pd.DataFrame(dataset["given_vectors"].to_numpy(), decode_ids(dataset.attrs["given_words"]))
