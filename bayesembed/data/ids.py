"""The user's ids: hold them, find them, label them and store them without changing their types."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from difflib import get_close_matches
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data import typed_json
from bayesembed.data.errors import DataError
from bayesembed.data.tokens import fold
from bayesembed.data.wording import counted, listed


def encode_ids(values: Iterable[Hashable]) -> str:
    """Write ids as typed JSON. An id of a type that cannot be rebuilt safely raises DataError."""
    return typed_json.dumps(as_list(values))


def decode_ids(text: str) -> list[Any]:
    """Read what `encode_ids` wrote."""
    return typed_json.loads(text)


def as_list(values: Iterable[Any]) -> list[Any]:
    """List the values, in an order that never depends on the hash seed."""
    if isinstance(values, set | frozenset):
        return sorted(values, key=lambda v: (v if isinstance(v, int | float) else 0, _text(v), type(v).__name__))
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        values = pd.Index(values)
    return values.tolist() if hasattr(values, "tolist") else list(values)


def as_index(values: Iterable[Hashable]) -> pd.Index:
    """Hold ids in a flat index. Tuples stay tuples, and ids of mixed types keep them."""
    ids = [typed_json.as_python(value) for value in as_list(values)]
    if set(map(type, ids)) in ({int}, {float}, {str}):
        index = pd.Index(ids)
        if index.dtype.kind != "f" or isinstance(ids[0], float):  # pandas may round integers that span 64 bits
            return index
    return pd.Index(np.fromiter(ids, dtype=object, count=len(ids)), dtype=object, tupleize_cols=False)


def unique_labels(index: pd.Index) -> list[str] | np.ndarray:
    """Give coordinate labels that netCDF and ArviZ accept: integers or strings as they are, otherwise unique text."""
    index = as_index(index)
    if index.dtype == np.int64 and index.is_unique:
        return index.to_numpy()
    texts = [_text(value) for value in index]
    uses = Counter(texts)
    labels: dict[str, None] = {}
    for value, text in zip(index, texts, strict=True):
        label = text if uses[text] == 1 else f"{text} ({type(value).__name__})"
        while label in labels:
            label += "'"
        labels[label] = None
    return list(labels)


def _text(value: object) -> str:
    if isinstance(value, frozenset):
        return "{" + ", ".join(map(_text, as_list(value))) + "}"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(_text, value)) + ")"
    return str(value)


def positions_by_id(index: pd.Index) -> dict[Hashable, int]:
    """Map ids to positions. Unlike a pandas lookup, a dict never parses a string as a date."""
    return {value: position for position, value in enumerate(index.tolist())}


def locate(ids: Iterable[Hashable], positions: Mapping[Hashable, int], problem: str, remedy: str = "") -> np.ndarray:
    """Find the position of each id. The error for an unseen one reads "<id> <problem>", then hints, then the remedy."""
    ids = [ids] if isinstance(ids, str | bytes) or not isinstance(ids, Iterable) else as_list(ids)
    try:
        found = np.fromiter(map(positions.get, ids, repeat(-1)), dtype=np.int64, count=len(ids))
    except TypeError as error:
        raise DataError(f"Ids must be hashable, such as strings, numbers or tuples ({error}).") from None
    if (found >= 0).all():
        return found
    first, *others = dict.fromkeys(ids[row] for row in np.flatnonzero(found < 0))
    sentences = [f"{first!r} {problem}.", _suggestion(first, positions)]
    if others:
        sentences.append(f"The same goes for {counted(len(others), 'other id')}: {listed(others)}.")
    raise DataError(" ".join(filter(None, [*sentences, remedy])))


def lookalike_notes(ids: pd.Index, nouns: str) -> tuple[str, ...]:
    """Point out ids such as 40 and "40", or "Oak" and "oak ", which may be one id written two ways."""
    alike = [] if ids.dtype.kind in "iuf" else lookalikes(ids.tolist())
    return (f"Kept as separate {nouns} ids that differ only in type, case or form: {listed(alike)}.",) if alike else ()


def lookalikes(values: Iterable[Hashable]) -> list[tuple[Hashable, ...]]:
    by_text = defaultdict(list)
    for value in values:
        by_text[fold(str(value)).strip()].append(value)
    return [tuple(group) for group in by_text.values() if len(group) > 1]


def _suggestion(unseen: Hashable, known: Iterable[Hashable]) -> str:
    by_text = {str(value).strip().casefold(): value for value in known}
    text = str(unseen).strip().casefold()
    close = get_close_matches(text, by_text) if isinstance(unseen, str) else by_text.keys() & {text}
    if close:
        return f"Did you mean {' or '.join(repr(by_text[match]) for match in close)}?"
    return f"The known ids are {listed(known)}."
