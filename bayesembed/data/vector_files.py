"""Word vectors in the text and binary formats of word2vec, and in GloVe's, which is the text without a header."""

import bz2
import codecs
import gzip
import lzma
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.atomic import replacing
from bayesembed.data.errors import DataError, require_count
from bayesembed.data.files import existing, opened, suffix_of
from bayesembed.data.limits import Limit
from bayesembed.data.wording import counted, listed

NUMBERS = Limit(2 * 10**9, "numbers or more", 9, "Read only the first words, with `limit`.")

_PACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_PIECE = 2**20
_BREAKS = re.compile(r"[ \t-\r]")  # which end a word in a file

Rows = Iterator[tuple[bytes, bytes]]  # a word, and its vector as little-endian float32


def write_vectors(path: str | os.PathLike[str], words: Iterable[str], vectors: NDArray, binary: bool | None) -> None:
    """Spaces and line breaks in a word become underscores, as in word2vec's phrases."""
    path, names = Path(path), _without_breaks(list(words))
    if path.suffix.lower() == ".zip":
        raise DataError("Vectors can be compressed as .gz, .bz2 or .xz, but not as .zip.")
    binary = suffix_of(path) == ".bin" if binary is None else binary
    pack, numbers = _PACKERS.get(path.suffix.lower(), lambda file, _: nullcontext(file)), b" %.9g" * vectors.shape[1]
    with replacing(path) as draft, pack(draft, "wb") as file:
        file.write(b"%d %d\n" % vectors.shape)
        for name, vector in zip(names, vectors.astype("<f4", copy=False), strict=True):
            file.write(name.encode() + (b" " + vector.tobytes() if binary else numbers % (*vector.tolist(),)) + b"\n")


def _without_breaks(words: list[str]) -> Iterator[str]:
    taken = set(words)
    for word in words:
        name = _BREAKS.sub("_", word) or "_"
        while name != word and name in taken:
            name += "_"
        taken.add(name)
        yield name


def read_vectors(source: str | os.PathLike[str], limit: int | None) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """A table indexed by word, and notes on what was set aside. The contents, not the name, tell the format."""
    if limit is not None:
        require_count("limit", limit)
    path = existing(source, "Check the path.")
    words, numbers = [], bytearray()
    with opened(path) as file:
        count, rows = _rows(file, path)
        for word, vector in islice(rows, limit):
            # word2vec cuts long words at a number of bytes, which may be in the middle of a character.
            words.append(codecs.utf_8_decode(word, "strict", False)[0])
            numbers += vector
            NUMBERS.check(
                max(len(words), min(count or 0, limit or count or 0)) * len(vector) // 4, f"{path.name!r} has"
            )
    if not words:
        raise DataError(f"{path.name!r} holds no vectors.")
    if count is not None and len(words) != min(count, limit or count):
        raise DataError(
            f"The first line of {path.name!r} promises {counted(count, 'word')}, but there are {len(words):,}. "
            "The file is cut short, or that line is wrong."
        )
    table = pd.DataFrame(np.frombuffer(numbers, "<f4").reshape(len(words), -1), words, copy=False)
    if not (again := table.index.duplicated()).any():
        return table, ()
    return table[~again], (f"Kept the first vector of words that have several: {listed(table.index[again].unique())}.",)


def _rows(file: IO[bytes], path: Path) -> tuple[int | None, Rows]:
    """The number of words, if a header gives it, and the rows."""
    first = file.readline(_PIECE).removeprefix(codecs.BOM_UTF8)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UnicodeError
    if not (header := re.fullmatch(rb"\s*(\d+)\s+(\d+)\s*", first)):
        return None, _text_rows(enumerate(chain([first], file), 1), None, path)
    (count, dim), start = map(int, header.groups()), file.tell()
    sample = file.read(_PIECE)
    file.seek(start)
    # As text, the first vector fills its line with numbers. As bytes, some are all but sure to be unprintable.
    line, _, rest = sample.lstrip().partition(b"\n")
    is_text = _count_numbers(line.split()) >= dim or not re.search(rb"[^\s -~]", line.partition(b" ")[2] + rest[:1])
    if is_text and b"\0" not in sample:
        return count, _text_rows(enumerate(file, 2), dim, path)
    return count, _binary_rows(file, 4 * dim, path)


def _count_numbers(fields: list[bytes]) -> int:
    """At the end of a line, whose first field is a word whatever it looks like."""
    for count, field in enumerate(fields[:0:-1]):
        try:
            float(field)
        except ValueError:
            return count
    return max(len(fields) - 1, 0)


def _text_rows(lines: Iterable[tuple[int, bytes]], dim: int | None, path: Path) -> Rows:
    for number, line in lines:
        if line.isspace() or not line:
            continue
        dim = dim or _count_numbers(line.split())
        word, *fields = line.rsplit(None, dim)
        try:
            vector = np.array(fields, "<f4")
        except ValueError:
            vector = np.empty(0)
        # GloVe's own files have words such as ". . .", but a word that ends in a fraction is a row too long.
        if not dim or len(vector) != dim or re.search(rb"\r|\s-?\d+\.\d+(e-?\d+)?$", word):
            wanted = counted(dim, "number") if dim else "its numbers"
            raise DataError(f"Line {number:,} of {path.name!r} should hold a word and {wanted}, separated by spaces.")
        yield word.strip(), vector.tobytes()


def _binary_rows(file: IO[bytes], size: int, path: Path) -> Rows:
    held, start = b"", 0
    while more := file.read(_PIECE):
        held, start = held[start:] + more, 0
        while (space := held.find(b" ", start)) >= 0 and space + size < len(held):
            yield held[start:space].lstrip(b"\n"), held[space + 1 : space + 1 + size]
            start = space + 1 + size
    if held[start:].strip():
        raise DataError(f"{path.name!r} ends in the middle of a vector. It is cut short, or its first line is wrong.")
