"""The container of texts."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from bayesembed.data import typed_json
from bayesembed.data.errors import DataError, require_count
from bayesembed.data.ids import as_index, decode_ids, encode_ids
from bayesembed.data.spool import count_texts, count_uses, gather, pieces_of, renumber, spooled
from bayesembed.data.stop_words import any_stop_words, languages_of, named_stop_words
from bayesembed.data.texts import read_texts
from bayesembed.data.tokens import spelled_out, split_words
from bayesembed.data.wording import counted

if TYPE_CHECKING:
    import xarray as xr


class _Default(int):
    """Tells a default from the same number when it is asked for."""


MAX_WORDS: int = _Default(20_000)


class Corpus:
    """Texts as numbered words, read and checked once. Its `notes` say what was set aside.

    Parameters
    ----------
    source
        Strings or lists of tokens (in a list, a Series, a dict or any iterable), the path of a UTF-8 file with one
        text a line, a table or its file, a Corpus or a Messages. Tokens are taken as they are. None and NaN are empty
        texts. Iterables and files of lines are read once, a piece at a time, so they may exceed memory.
    column
        A table's column of texts. By default the one called "text", or else the only one that holds texts.
    stop_words
        "auto" drops the commonest function words of the languages that the strings are in, and leaves lists of
        tokens alone. Otherwise None, language codes such as "en" or "en+de", or a list of words.
    min_texts
        Keep only the words that occur in at least this many texts.
    max_words
        Keep only this many of the most frequent words. None keeps all.

    A Corpus or a Messages given with the default options keeps its vocabulary.
    """

    vocabulary: pd.Index
    """The words, most frequent first, with ties in order of spelling."""
    tokens: np.ndarray
    """The word numbers of all the texts, end to end. Very many lie in a temporary file that is mapped to memory."""
    starts: np.ndarray
    """Text `i` is `tokens[starts[i]:starts[i + 1]]`."""
    index: pd.Index
    notes: tuple[str, ...]
    novel: np.ndarray
    """After `like`, each text's tokens of words that are new, are on no stop list, and would have been kept."""
    rare: Mapping[str, int] = {}
    """The uses of the words that `running_text` set aside. They are not saved."""
    _stop_words: list[str] | None  # those that were met, or None if rare words were set aside too
    _uncut: "Corpus | None" = None  # with the words that only the default options dropped, for `running_text`

    def __init__(
        self,
        source: Any,
        *,
        column: Hashable = None,
        stop_words: str | Iterable[str] | None = "auto",
        min_texts: int = 1,
        max_words: int | None = MAX_WORDS,
    ) -> None:
        require_count("min_texts", min_texts)
        if max_words is not None:
            require_count("max_words", max_words)
        automatic = isinstance(stop_words, str) and stop_words == "auto"
        unwanted = set() if automatic else named_stop_words(stop_words)
        if (known := _corpus_in(source)) is not None:
            self._set(known.vocabulary, known.tokens, known.starts, known.index, known.notes)
            self._stop_words, self._uncut = known._stop_words, known._uncut
            if automatic and (min_texts, max_words) == (1, MAX_WORDS):
                return
            automatic = False
        else:
            automatic &= self._read(source, column)
        is_capped = isinstance(max_words, _Default)
        if self._uncut or automatic or (is_capped and self.n_words > MAX_WORDS):
            self._uncut = copy.copy(self._uncut or self)
            self._uncut._prune(unwanted, min_texts, None if is_capped else max_words)
        self._prune(None if automatic else unwanted, min_texts, max_words)

    @property
    def n_texts(self) -> int:
        return len(self.index)

    @property
    def n_words(self) -> int:
        return len(self.vocabulary)

    @property
    def n_tokens(self) -> int:
        return len(self.tokens)

    @cached_property
    def uses(self) -> np.ndarray:
        """How many times each word of the vocabulary is used."""
        uses = count_uses(self.tokens, self.n_words)
        uses.flags.writeable = False
        return uses

    @property
    def texts(self) -> pd.Series:
        """Each text's kept words, joined by spaces."""
        return pd.Series([" ".join(words) for words in self._word_lists()], index=self.index, name="text", dtype=str)

    def tokens_of(self, text: int) -> np.ndarray:
        """The word numbers of the text at a position."""
        return self.tokens[self.starts[text] : self.starts[text + 1]]

    def counts(self) -> sparse.csr_array:
        """Count each word in each text: a matrix of texts by words."""
        parts = np.ones(self.n_tokens, dtype=np.int64), self.tokens.copy(), self.starts.copy()
        matrix = sparse.csr_array(parts, shape=(self.n_texts, self.n_words))
        matrix.sum_duplicates()
        return matrix

    def encode(self, texts: Any) -> tuple[np.ndarray, np.ndarray]:
        """Give the `tokens` and `starts` of new texts, less their unseen words. A lone string is one text."""
        other = self.like([texts] if isinstance(texts, str) else texts)
        return other.tokens, other.starts

    def like(self, source: Any) -> Self:
        """Read new texts with this vocabulary. Other words are dropped."""
        if (known := _corpus_in(source)) is not None:
            known = known._uncut or known  # its default options must not hide words that this vocabulary has
            words, tokens, starts, index = known.vocabulary.tolist(), known.tokens, known.starts, known.index
        else:
            (words, tokens, starts), index, _ = read_texts(source, split=self._split)
        kept, kept_starts = renumber(tokens, starts, np.array([self._numbers.get(word, -1) for word in words]))
        lost = len(tokens) - len(kept)
        notes = (f"Set aside {counted(lost, 'token')} outside the vocabulary.",) if lost else ()
        other = self._with(kept, kept_starts, index, notes)
        if self._stop_words is not None:
            met = {*self._numbers, *self._stop_words}
            is_novel = np.array([word not in met and word not in any_stop_words() for word in words], dtype=bool)
            other.novel = np.diff(renumber(tokens, starts, np.where(is_novel, 0, -1))[1])
        return other

    def with_tokens(self, tokens: ArrayLike) -> Self:
        """Give texts of the same lengths other words, as numbers in the same vocabulary."""
        tokens = np.asarray(tokens)
        if tokens.shape != self.tokens.shape:
            raise DataError(f"Give one word number for each of the {counted(self.n_tokens, 'token')}.")
        if tokens.size and (tokens.dtype.kind not in "iu" or not 0 <= tokens.min() <= tokens.max() < self.n_words):
            raise DataError(f"Tokens must be integers from 0 to {self.n_words - 1}: positions in the vocabulary.")
        return self._with(tokens.astype(np.int32), self.starts, self.index)

    def take(self, rows: ArrayLike) -> Self:
        """Keep the texts at these positions, or where a mask is true, with the same vocabulary."""
        rows = np.arange(self.n_texts)[np.asarray(rows)]
        other = self._with(*gather(self.tokens, self.starts, rows), self.index[rows])
        other.novel, other._uncut = self.novel[rows], self._uncut and self._uncut.take(rows)
        return other

    def to_dataset(self) -> "xr.Dataset":
        """Lay out everything in types that netCDF can hold."""
        import xarray as xr

        return xr.Dataset(
            {"tokens": ("token", self.tokens), "starts": ("text_boundary", self.starts)},
            attrs={
                "vocabulary": encode_ids(self.vocabulary),
                "index": encode_ids(self.index),
                "stop_words": typed_json.dumps(self._stop_words),
                "notes": typed_json.dumps(self.notes),
            },
        )

    @classmethod
    def from_dataset(cls, dataset: "xr.Dataset") -> Self:
        """Rebuild the corpus that `to_dataset` laid out."""
        attrs = dataset.attrs
        tokens = spooled(piece.astype(np.int32) for _, piece in pieces_of(dataset["tokens"].to_numpy()))
        starts = np.array(dataset["starts"], dtype=np.int64)
        index, notes = as_index(decode_ids(attrs["index"])), typed_json.loads(attrs["notes"])
        corpus = cls.__new__(cls)._set(decode_ids(attrs["vocabulary"]), tokens, starts, index, notes)
        corpus._stop_words = typed_json.loads(attrs["stop_words"])
        return corpus

    @classmethod
    def of_numbers(cls, vocabulary: Iterable[str], tokens: ArrayLike, starts: ArrayLike) -> Self:
        """Hold texts whose words are numbered already."""
        tokens, starts = np.asarray(tokens, np.int32), np.asarray(starts, np.int64)
        corpus = cls.__new__(cls)._set(vocabulary, tokens, starts, pd.RangeIndex(len(starts) - 1), ())
        corpus._stop_words = None
        return corpus

    def describe(self) -> str:
        """Say in one sentence what was read."""
        empty = int(np.count_nonzero(np.diff(self.starts) == 0))
        sizes = f"{counted(self.n_tokens, 'token')} of {counted(self.n_words, 'distinct word')}"
        return f"A corpus of {counted(self.n_texts, 'text')}{f' ({empty:,} empty)' if empty else ''}, with {sizes}."

    def __repr__(self) -> str:
        return "\n- ".join([self.describe(), *self.notes])

    def _read(self, source: Any, column: Hashable = None) -> bool:
        """Hold every word of the source, and say whether any text was a string."""
        (words, tokens, starts), index, has_strings = read_texts(source, column)
        if index.empty:
            raise DataError("There are no texts. Check that the source is not empty.")
        self._set(words, tokens, starts, index, ())._stop_words = []
        return has_strings

    def _set(self, words: Any, tokens: np.ndarray, starts: np.ndarray, index: pd.Index, notes: tuple[str, ...]) -> Self:
        self.vocabulary = words if isinstance(words, pd.Index) else pd.Index(words, dtype=str)
        self.tokens, self.starts, self.index, self.notes = tokens, starts, index, notes
        self.novel = np.zeros(len(index), np.int64)
        tokens.flags.writeable = starts.flags.writeable = False
        vars(self).pop("uses", None)
        return self

    def _with(self, tokens: np.ndarray, starts: np.ndarray, index: pd.Index, notes: tuple[str, ...] = ()) -> Self:
        """Other texts in the same vocabulary."""
        other = copy.copy(self)._set(self.vocabulary, tokens, starts, index, notes)
        other._uncut = None
        return other

    def _prune(self, unwanted: set[str] | None, min_texts: int, max_words: int | None, min_count: int = 0) -> None:
        """Drop words and sort the rest. With `unwanted` None, the stop words follow the languages found."""
        words, uses, languages = self.vocabulary.tolist(), self.uses, ""
        if unwanted is None:
            languages = "+".join(languages_of(dict(zip(words, uses.tolist(), strict=True))))
            unwanted = named_stop_words(languages or None)
        content = np.flatnonzero(~np.fromiter(map(unwanted.__contains__, words), bool, len(words)))
        common = content
        if min_texts > 1:
            common = content[count_texts(self.tokens, self.starts, len(words))[content] >= min_texts]
        frequent = np.array(sorted(common[uses[common] >= min_count].tolist(), key=words.__getitem__), int)
        kept = frequent[np.argsort(-uses[frequent], kind="stable")[:max_words]]
        if self._stop_words is not None:
            self._stop_words = [*self._stop_words, *sorted(unwanted.intersection(words))]
        if len(kept) < len(content):
            self._stop_words = None

        notes = list(self.notes)
        if lost := len(words) - len(content):
            reason = f" of the language {languages!r}. To keep them, pass stop_words=None" if languages else ""
            notes.append(f"Set aside {counted(lost, 'stop word')}{reason}.")
        if lost := len(content) - len(common):
            notes.append(f"Set aside {counted(lost, 'word')} found in fewer than {min_texts} texts.")
        if len(rare := common[(uses[common] < min_count) & (uses[common] > 0)]):
            notes.append(f"Set aside {counted(len(rare), 'word')} used fewer than {min_count} times (`min_count`).")
            self.rare = {
                **self.rare,
                **dict(zip(map(words.__getitem__, rare.tolist()), uses[rare].tolist(), strict=True)),
            }
        if lost := len(frequent) - len(kept):
            notes.append(f"Set aside the {counted(lost, 'rarest word')}. To keep more, raise `max_words`.")
        if not len(kept):
            notes.append("No text has a word left, so the vocabulary is empty.")
        numbers = np.full(len(words), -1)
        numbers[kept] = np.arange(len(kept))
        tokens, starts = renumber(self.tokens, self.starts, numbers)
        self._set([words[word] for word in kept.tolist()], tokens, starts, self.index, tuple(dict.fromkeys(notes)))
        for stale in ("_numbers", "_longest"):
            vars(self).pop(stale, None)

    def _word_lists(self) -> Iterable[list[str]]:
        words = self.vocabulary.to_numpy(dtype=object)
        return (words[self.tokens[start:end]].tolist() for start, end in pairwise(self.starts.tolist()))

    def _split(self, text: str) -> list[str]:
        # A vocabulary made from tokens may hold words, such as "New York", that splitting would change.
        return spelled_out(text, self._numbers, self._longest) or split_words(text)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.vocabulary.tolist())}

    @cached_property
    def _longest(self) -> int:
        return 1 + max((word.count(" ") for word in self._numbers), default=0)


def running_text(source: Any, min_count: int = 1) -> Corpus:
    """Read texts for a model of words in their order, less the words used fewer than `min_count` times.

    Stop words stay and the vocabulary has no cap, even in a Corpus, unless its options asked for that.
    """
    require_count("min_count", min_count)
    if (corpus := _corpus_in(source)) is None:
        corpus = Corpus.__new__(Corpus)
        corpus._read(source)
    else:
        corpus = corpus._uncut or corpus
        if (corpus.uses >= min_count).all() and (np.diff(corpus.uses) <= 0).all():
            return corpus
        corpus = copy.copy(corpus)
    corpus._prune(set(), 1, None, min_count)
    return corpus


def _corpus_in(source: Any) -> Corpus | None:
    """The source itself, or the corpus that a Messages holds."""
    held = getattr(source, "corpus", source)
    return held if isinstance(held, Corpus) else None
