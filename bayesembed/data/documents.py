"""The container of documents whose sentences matter."""

import re
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesembed.data.corpus import Corpus, running_text
from bayesembed.data.errors import DataError
from bayesembed.data.texts import text_series
from bayesembed.data.wording import counted

if TYPE_CHECKING:
    import xarray as xr

# A full stop after an initial or a title ends nothing.
_END = re.compile(
    r"(?:(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|vs))(?<!\bMrs)(?<!\b[a-z]\.[a-z])\.|[!?\u061f\u0964])[\"'\u201d\u2019)]*\s"
    r"|[\u3002\uff01\uff1f]|\n\s*\n"
)


class Documents:
    """Sentences in their order, each of which knows its document.

    Args:
        source: what `Corpus` takes. A string is cut into sentences at its full stops, question and exclamation marks
            and empty lines. A list holds a document's sentences, as strings or lists of tokens.
        column: a table's column of texts.
        split: if False, each text is one sentence and an empty one ends a document. So it is for a Corpus, which has
            lost its punctuation.
    """

    corpus: Corpus
    """The sentences that have words, each under its document's label."""
    document: np.ndarray
    """For each sentence, the number of its document, from 0 and without gaps."""

    def __init__(self, source: Any, *, column: Hashable = None, split: bool = True) -> None:
        if isinstance(source, Documents):
            self.corpus, self.document = source.corpus, source.document
            return
        if isinstance(source, Corpus) or not split:
            corpus = running_text(source if isinstance(source, Corpus) else text_series(source, column))
            document = np.cumsum(np.diff(corpus.starts) == 0)
        else:
            texts = text_series(source, column)
            sentences = [_sentences_of(text) for text in texts.tolist()]
            document = np.repeat(np.arange(len(texts)), list(map(len, sentences)))
            flat = [sentence for each in sentences for sentence in each]
            corpus = running_text(pd.Series(flat, texts.index[document], dtype=object))
        if not corpus.n_tokens:
            raise DataError("No text has a word. Check that the source is not empty.")
        has_words = np.diff(corpus.starts) > 0
        self.corpus, self.document = corpus.take(has_words), np.unique_inverse(document[has_words]).inverse_indices

    @property
    def n_documents(self) -> int:
        return int(self.document[-1]) + 1

    @property
    def middles(self) -> np.ndarray:
        """Positions of the sentences that have one before them and one after them in their own document."""
        return 1 + np.flatnonzero(self.document[:-2] == self.document[2:])

    def to_dataset(self) -> "xr.Dataset":
        return self.corpus.to_dataset().assign(document=("sentence", self.document))

    @classmethod
    def from_dataset(cls, dataset: "xr.Dataset") -> Self:
        documents = cls.__new__(cls)
        documents.corpus, documents.document = Corpus.from_dataset(dataset), dataset["document"].to_numpy()
        return documents

    def describe(self) -> str:
        sentences, corpus = counted(len(self.document), "sentence"), self.corpus
        sizes = f"{counted(corpus.n_tokens, 'token')} of {counted(corpus.n_words, 'distinct word')}"
        return f"{sentences} in {counted(self.n_documents, 'document')}, with {sizes}."

    def __repr__(self) -> str:
        return self.describe()


def _sentences_of(text: Any) -> list[Any]:
    if isinstance(text, str):
        return _END.split(text)
    return list(text) if isinstance(text, list | tuple | np.ndarray | pd.Series) else [text]
