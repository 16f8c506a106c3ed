"""What is typed and what is printed: values, ids, remedies and tables."""

import csv
import datetime as dt
import io
import json
import unicodedata
from argparse import ArgumentTypeError

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesembed as be
from bayesembed.cli import tables, values
from bayesembed.cli.queries import match_ids
from bayesembed.cli.remedies import Remedies

quickly = settings(max_examples=60, derandomize=True, deadline=None, database=None)
labels = st.text(st.sampled_from("=+-@ \t\r\n\x00\x1b\x7f\x9b\u202e\u2028,\"'a1é猫\\"), max_size=5)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("3", 3),
        ("-1e-3", -0.001),
        ("007", "007"),
        ("None", None),
        ("auto", "auto"),
        ("en+de", "en+de"),
        ("a, b c", ["a", "b c"]),
        ("the,", ["the"]),
        ("'a,b'", "a,b"),
        ("[[1, -0.5], [a, 'b c']]", [[1, -0.5], ["a", "b c"]]),
        ("source=a.csv,target=b.csv", {"source": "a.csv", "target": "b.csv"}),
        ("{trade: trade.csv}", {"trade": "trade.csv"}),
    ],
)
def test_settings(text, meant):
    assert repr(values.setting(text)) == repr(meant)


def test_a_file_is_a_file_whatever_its_name(tmp_path):
    (path := tmp_path / "year=2020,(a).csv").touch()
    assert values.setting(str(path)) == str(path)


def test_priors_and_engines():
    prior, number = values.setting("[dist.TruncatedNormal(-1, 2, low=0), 3]")
    assert (prior.base_dist.loc, prior.base_dist.scale, prior.low, number) == (-1, 2, 0, 3)
    assert values.engine("be.nuts(1000, target_accept=0.9)") == be.NUTS(warmup=1000, target_accept=0.9)
    assert values.engine("SVI(correct=false)") == be.SVI(correct=False)
    assert values.engine("NUTS") == "nuts"


@pytest.mark.parametrize(
    "text",
    ["print(1)", "os.getcwd()", "Normal(0, 1).sample()", "Normal(0, 2 ** 3)", "Normal(0, -1)", "Normal(a)", "[1"],
)
def test_nothing_is_evaluated(text):
    with pytest.raises(ArgumentTypeError, match="cannot read"):
        values.setting(text)


def test_written_ids_take_the_fits_types():
    day, noon = pd.Timestamp("2024-01-31"), dt.datetime(2024, 1, 31, 12)
    known = [7, "8", "007", 2.5, day, noon, dt.date(2020, 1, 1), ("a", 1), "a;b", "é", " x", "x"]
    written = ["7", " 8", "007", "2.5", "2024-01-31", "2024-01-31T12:00:00", "2020-01-01", "(a,1)", "a;b", "e\u0301"]
    assert repr(match_ids([*written, " x", "x"], known)) == repr(known)
    assert match_ids(["7; 8", "new;s"], known) == [(7, "8"), "new;s"]


def test_a_clash_is_an_error_only_where_it_is_met():
    assert match_ids(["8"], [7, "7", 8]) == [8]
    with pytest.raises(be.DataError, match="any of the ids 7, '7'"):
        match_ids(["7"], [7, "7", 8])


@pytest.mark.parametrize(
    ("message", "typed"),
    [
        ("Add more with `fit.extend(500)`.", "Add more with `bayesembed extend 'a b.nc' --draws 500 --out NEW.nc`."),
        ("Use `engine=be.NUTS(target_accept=0.95)`.", "Use `--engine 'NUTS(target_accept=0.95)'`."),
        ("Use engine='gibbs', or a longer `max_time`.", "Use --engine gibbs, or a longer `--max-time`."),
        ("Pass `be.Network(data, directed=False)`.", "Pass `--no-directed`."),
        ("Name yours with time=. Or weight=None.", "Name yours with --time. Or --weight none."),
        ("Fit `be.LatentSpace(clusters=3)`.", "Fit `bayesembed fit LatentSpace --clusters 3`."),
        ("Its draws are in `fit.idata`.", "Its draws are in `fit.idata` in Python."),
        ("The model's id 'time=3' is new to Model(a=1, time=2), and other=1.", None),
    ],
)
def test_remedies(message, typed):
    remedies = Remedies({"engine", "max_time", "directed", "time", "weight"}, "a b.nc")
    assert remedies.as_typed(message) == (typed or message)


@quickly
@given(st.lists(st.tuples(labels, st.floats()), max_size=4), labels.filter(bool))
def test_no_label_drives_a_terminal_or_a_spreadsheet_and_numbers_stay_exact(rows, name):
    table = pd.DataFrame(rows, columns=["id", name], dtype=object).set_index("id")
    text, as_csv, as_json = (write(table) for write in tables.WRITERS.values())
    for printed, allowed in ((text, "\n"), (as_csv, "\n\t"), (as_json, "\n")):
        assert not [
            each for each in printed if unicodedata.category(each) in ("Cc", "Cf", "Zl") and each not in allowed
        ]
    assert text.count("\n") == len(rows) + 1
    assert json.loads(as_json) == [{"id": label, name: x if np.isfinite(x) else None} for label, x in rows]
    header, *cells = csv.reader(io.StringIO(as_csv))
    np.testing.assert_array_equal([float(row[1] or "nan") for row in cells], [x for _, x in rows])
    for cell in [*header, *(row[0] for row in cells)]:
        assert not cell.strip().startswith(tuple("=+-@")) or float(cell) < 0


def test_the_three_formats():
    ids = pd.Index(["=1+1", "-3", "猫", pd.Timestamp("2024-01-31"), ("a", 1)], tupleize_cols=False, name="mean")
    table = pd.DataFrame({"mean": [-0.123456, 12345.6, np.nan, 1e-9, -np.inf]}, ids)
    assert tables.as_text(table).splitlines() == [
        "mean_given     mean",
        "=1+1        -0.1235",
        "-3            12346",
        "猫                -",
        "2024-01-31    1e-09",
        "('a', 1)       -inf",
    ]
    assert tables.as_csv(table).splitlines()[1:5] == ["'=1+1,-0.123456", "-3,12345.6", "猫,", "2024-01-31,1e-09"]
    assert json.loads(tables.as_json(table))[-1] == {"mean_given": ["a", 1], "mean": None}
