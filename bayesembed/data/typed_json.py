"""JSON that remembers Python types, so that saved ids and attributes come back without pickle or eval.

None, booleans, integers, finite floats, strings and lists are plain JSON. Anything else is `{tag: payload}`.
"""

import datetime as dt
import json
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError


def dumps(value: Any) -> str:
    return json.dumps(_tag(value), separators=(",", ":"))


def loads(text: str) -> Any:
    return json.loads(text, object_hook=_untag)


def as_python(value: Any) -> Any:
    """Turn a NumPy scalar into its Python equal, and leave anything else alone."""
    if not isinstance(value, np.generic):
        return value
    # `item` would give a bare count of nanoseconds for these two.
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    if isinstance(value, np.timedelta64):
        return pd.Timedelta(value)
    return value.item()


def _tag(value: Any) -> Any:
    value = as_python(value)
    if value is pd.NA or value is pd.NaT:
        return {"absent": str(value)}
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else {"float": str(value)}
        case list():
            return [_tag(item) for item in value]
        case tuple():
            return {"tuple": _tag(list(value))}
        case frozenset() | set():
            # Sorted, so that the text does not depend on the hash seed.
            return {"set" if isinstance(value, set) else "frozenset": sorted(map(_tag, value), key=json.dumps)}
        case dict():
            return {"dict": [[_tag(key), _tag(item)] for key, item in value.items()]}
        case np.ndarray():
            return {"array": [value.dtype.str, list(value.shape), _tag(list(value.flat))]}
        case bytes():
            return {"bytes": value.hex()}
        case UUID():
            return {"uuid": str(value)}
        case Decimal():
            return {"decimal": str(value)}
        case pd.Timestamp():
            return {"timestamp": [value.isoformat(), _zone_name(value), value.unit]}
        case dt.datetime():
            return {"datetime": [value.isoformat(), _zone_name(value)]}
        case dt.date():
            return {"date": value.isoformat()}
        case dt.time():
            return {"time": value.isoformat()}
        case pd.Timedelta():
            return {"duration": [int(value.asm8.view("int64")), value.unit]}
        case dt.timedelta():
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
        case pd.Period():
            return {"period": [value.ordinal, value.freqstr]}
        case pd.Interval():
            return {"interval": _tag([value.left, value.right, value.closed])}
    raise DataError(
        f"Cannot store {value!r}, of type {type(value).__name__}. Use strings, numbers, dates or tuples of these."
    )


def _zone_name(moment: dt.datetime) -> str | None:
    return getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)  # zoneinfo, then pytz


def _in_zone(moment: dt.datetime, zone: str | None) -> Any:
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


def _array(dtype: str, shape: list[int], items: list[Any]) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items)).astype(dtype).reshape(shape)


_READERS: dict[str, Callable[[Any], Any]] = {
    "absent": lambda name: pd.NaT if name == "NaT" else pd.NA,
    "float": float,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "array": lambda parts: _array(*parts),
    "bytes": bytes.fromhex,
    "uuid": UUID,
    "decimal": Decimal,
    "timestamp": lambda parts: _in_zone(pd.Timestamp(parts[0]).as_unit(parts[2]), parts[1]),
    "datetime": lambda parts: _in_zone(dt.datetime.fromisoformat(parts[0]), parts[1]),
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "duration": lambda parts: pd.Timedelta(np.timedelta64(*parts)),
    "timedelta": lambda parts: dt.timedelta(*parts),
    "period": lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
    "interval": lambda parts: pd.Interval(*parts),
}


def _untag(tagged: dict[str, Any]) -> Any:
    if len(tagged) != 1 or not tagged.keys() <= _READERS.keys():
        raise DataError(f"The stored text holds an unknown type, {list(tagged)}. A newer release may have written it.")
    [(tag, payload)] = tagged.items()
    return _READERS[tag](payload)
