import datetime as dt
import json
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesembed.data.errors import DataError
from bayesembed.data.ids import as_index, decode_ids, encode_ids, unique_labels

pytestmark = pytest.mark.filterwarnings("error")

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary() | st.dates()
IDS = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3).map(tuple) | st.frozensets(inner, max_size=3))
repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=50)


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 2**80, 1.0, float("-inf"), "Zoë", b"\x00\xff", Decimal("1.50"), UUID(int=7)),
        *(dt.date(2020, 2, 29), dt.datetime(2020, 1, 1, 3), dt.datetime(2020, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))),
        *(pd.Timestamp("2020-01-01 00:00:00.000000001"), pd.Timestamp("2020-06-01", tz="Europe/Paris")),
        *(dt.time(3, 4), dt.timedelta(days=-1, seconds=5), pd.Timedelta(5), pd.Period("2020Q1")),
        (1, ("a", frozenset([2.5])), ()),
    ],
    ids=repr,
)
def test_an_id_keeps_its_value_and_type_through_strict_json(value):
    text = encode_ids([value])
    json.loads(text, parse_constant=pytest.fail)
    assert repr(decode_ids(text)) == repr([value])


@repeatable
@given(st.lists(IDS, max_size=6))
def test_nested_ids_round_trip(ids):
    decoded = decode_ids(encode_ids(as_index(ids)))
    assert decoded == ids
    assert list(map(type, decoded)) == list(map(type, ids))


def test_numpy_scalars_become_their_python_equals():
    ids = [np.int32(1), np.float32(0.5), np.str_("a"), np.True_, np.datetime64("2020-01-01", "ns")]
    assert repr(decode_ids(encode_ids(ids))) == repr([1, 0.5, "a", True, pd.Timestamp("2020-01-01")])


def test_an_unknown_type_is_named():
    with pytest.raises(DataError, match="Fraction"):
        encode_ids([("a", Fraction(1, 3))])
    with pytest.raises(DataError, match="quaternion"):
        decode_ids('[{"quaternion": 1}]')


@pytest.mark.parametrize(
    "ids", [["oak", 40, "40"], [1, 2.5], [(0, 1), (1, 0)], [True, 2], [dt.datetime(2020, 1, 1)], [-1, 2**63], []]
)
def test_an_index_is_flat_and_keeps_types(ids):
    index = as_index(ids)
    assert index.nlevels == 1
    assert repr(index.tolist()) == repr(ids)


def test_a_set_of_ids_is_sorted():
    assert as_index({"plum", "fig", "pear"}).tolist() == ["fig", "pear", "plum"]
    assert as_index({10, 9, 200}).tolist() == [9, 10, 200]


def test_labels_are_the_ids_where_possible():
    assert unique_labels(as_index([5, 3])).tolist() == [5, 3]
    assert unique_labels(as_index(["b", "a"])) == ["b", "a"]
    assert unique_labels(as_index(["oak", 40, "40", (1, 2)])) == ["oak", "40 (int)", "40 (str)", "(1, 2)"]


def test_labels_stay_unique_when_an_id_looks_like_a_label():
    assert len(set(unique_labels(as_index([40, "40", "40 (int)", (1, "2"), (1, 2)])))) == 5
