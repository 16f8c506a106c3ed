"""Each container reads from a file or a polars frame what it reads from a pandas one."""

import datetime as dt
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import io, sparse

import bayesembed as be
from bayesembed.data.table import Table

DAYS = [dt.datetime(2024, 1, 30), dt.datetime(2024, 1, 31), dt.datetime(2024, 2, 1)]
IDS = ["007", "Zoë", "x"]
CASES = {
    "network": ({"source": IDS, "target": ["NA"] * 3, "weight": [1.5, 2, 3]}, lambda data: be.Network(data).edges),
    "messages": ({"sender": IDS, "recipients": ["a;b", "a", "b"], "text": IDS}, lambda data: be.Messages(data).table),
    "counts": ({"entity": IDS, "feature": [1, 2, 1], "time": DAYS}, lambda data: be.Cooccurrence(data).table),
    "pairs": ({"en": ["fox", "owl", "café"], "de": IDS}, lambda data: pd.Series(be.Pairs(data).target.words)),
    "corpus": ({"year": [1, 2, 3], "body": ["red fox", "", "owl"]}, lambda data: be.Corpus(data).texts),
    "table": ({"a": [1.5, None, 3.0], "b": [1, 2, 3]}, lambda data: Table(data).table),
    "series": ({"y": [1.5, None, 3.0], "day": DAYS}, lambda data: be.TimeSeries(data, time="day").table),
}


def assert_same(read, expected):
    assert pd.DataFrame(read).to_csv() == pd.DataFrame(expected).to_csv()


@pytest.mark.parametrize("case", CASES)
def test_files(tmp_path, case):
    columns, read = CASES[case]
    table = pd.DataFrame(columns)
    table.to_csv(tmp_path / "a.tsv.gz", sep="\t", index=False)
    text = table.to_csv(sep=";", decimal=",", index=False, date_format="%d.%m.%Y", lineterminator="\r\n")
    (tmp_path / "a.CSV").write_bytes(f"\ufeffOur data\r\n\r\n{text}".encode())
    table.to_excel(tmp_path / "a.xlsx", index=False, startrow=1)
    table.to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        assert_same(read(str(path)), read(table))


@pytest.mark.parametrize("case", CASES)
def test_polars_frames_are_read_without_its_bridge_to_arrow(monkeypatch, case):
    columns, read = CASES[case]
    for method in ("to_pandas", "to_arrow"):
        monkeypatch.delattr(pl.DataFrame, method)
    frame = pl.DataFrame(columns, strict=False)
    for source in (frame, frame.lazy()):
        assert_same(read(source), read(pd.DataFrame(columns)))


def test_polars_nodes_missing_pairs_and_columns():
    large = 2**62 + 1
    nodes = pl.DataFrame(
        {"rank": pl.Series(["low", "high", None], dtype=pl.Enum(["low", "high"])), "id": [1, large, 3]}
    )
    edges, missing = pl.DataFrame({"a": [1, None], "b": [large, None]}), pl.LazyFrame({"a": [1], "b": [3]})
    network = be.Network(edges, nodes=nodes, missing=missing, pair_attributes={"x": missing})
    assert network.nodes.tolist() == [1, large, 3]
    assert network.attributes["rank"].cat.codes.tolist() == [0, 1, -1]
    assert (network.missing.tolist(), network.pair_attributes["x"][0, 2]) == ([[0, 2]], 1)
    assert be.Corpus(pl.Series([["a", "b"], ["a"]])).n_tokens == 3
    assert be.TimeSeries(pl.DataFrame({"y": [1, 2, 3], "day": DAYS})).times.tolist() == DAYS


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    (tmp_path / "a.parquet").touch()
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(be.DataError, match=r"bayesembed\[files\]"):
        be.Network(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("Year,y\n2001,1\n2002,2\n", [2001, 2002]),
        ("y\n1\n2\n", [0, 1]),
        ("month,y\nJan 2024,1\nFeb 2024,2\n", pd.period_range("2024-01", periods=2, freq="M")),
        (
            "at,y\n2024-10-27 02:00+02:00,1\n2024-10-27 02:00+01:00,2\n",
            pd.date_range("2024-10-27", periods=2, freq="h", tz="UTC"),
        ),
    ],
)
def test_times_are_found_in_a_file(tmp_path, text, times):
    (tmp_path / "y.csv").write_text(text)
    series = be.TimeSeries(tmp_path / "y.csv")
    assert (series.times.tolist(), series.values.tolist()) == (list(times), [[1], [2]])


@pytest.mark.parametrize("cell", ["1,250.5", "1.250,5", "1\xa0250,5", "1'250.500", "1 250,500"])
def test_grouped_numbers_that_leave_no_doubt(tmp_path, cell):
    (tmp_path / "t.tsv").write_text(f"a\tb\n{cell}\t1\n", encoding="utf-8")
    assert Table(tmp_path / "t.tsv").values.tolist() == [[1250.5, 1]]


def test_texts_people_and_counts_from_files(tmp_path):
    (tmp_path / "t.csv").write_text("text\nred fox, old\n\nowl\n")
    assert be.Corpus(tmp_path / "t.csv", stop_words=None).texts.tolist() == ["red fox old", "", "owl"]
    (tmp_path / "t.csv").write_text("id,title,body\na,fox,owl\nb,elk,ant\n")
    assert be.Corpus(tmp_path / "t.csv", column="Body").texts.tolist() == ["owl", "ant"]
    messages = be.Messages({"sender": ["b"], "recipients": ["a"]}, text=None, people=tmp_path / "t.csv")
    assert messages.attributes["title"].to_dict() == {"a": "fox", "b": "elk"}
    io.mmwrite(tmp_path / "m.mtx", sparse.coo_array(np.array([[1, 0, 2], [0, 3, 0]])))
    assert be.Pairs(tmp_path / "m.mtx", tmp_path / "m.mtx").source.lengths.tolist() == [3, 3]
