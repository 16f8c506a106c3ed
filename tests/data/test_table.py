import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import bayesembed as be

ROWS = [[1.0, 2.5], [0.0, np.nan], [1.0, -4.0]]
FRAME = pd.DataFrame(ROWS, ["ash", "elm", "oak"], ["Tall", "girth"])


@pytest.mark.parametrize(
    "source",
    [
        FRAME,
        ROWS,
        np.float32(ROWS),
        np.ma.masked_equal(np.nan_to_num(ROWS, nan=9), 9),
        [(True, "2.5"), (False, None), (True, " -4 ")],
        {"a": [True, False, True], "b": pd.array([2.5, None, -4], "Float64")},
        {"a": pd.array([1, 0, 1], "Int8"), "b": pd.Categorical(["2.5", "", "-4e0"])},
        [{"a": 1, "b": 2.5}, {"a": 0}, {"b": -4, "a": 1}],
        FRAME.to_records(index=False),
        be.Table(FRAME),
    ],
)
def test_every_source_gives_the_same_numbers(source):
    table = be.Table(source)
    np.testing.assert_array_equal(table, ROWS, strict=True)
    assert repr(table) == "Table: 3 rows of 2 columns. Of 6 values, 1 missing."


def test_labels_are_kept_and_numbers_are_copied():
    pd.testing.assert_frame_equal(be.Table(FRAME).table, FRAME)
    pd.testing.assert_frame_equal(be.Table(FRAME["girth"]).table, FRAME[["girth"]])
    array, table = np.ones(3), be.Table(FRAME)
    assert be.Table(array).values.shape == (3, 1)
    assert not np.shares_memory(be.Table(array).values, array)
    assert not np.shares_memory(be.Table(table).values, table.values)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (FRAME.assign(kind=["1", "x", "y"]), "Column 'kind' .* 'x' in row elm.* drop a column of text"),
        (FRAME.assign(day=pd.date_range("2020", periods=3)), "Column 'day' .* in row ash"),
        (np.array([[1, 2], [3, -np.inf]]), "Column 1 .* -inf in row 1"),
        (FRAME.set_axis(["a", "a"], axis=1), "Several columns are named 'a'"),
        ([[1, 2], [3]], "differ in length"),
        ({"a": [1, 2], "b": [3]}, "all of one length"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (None, "one NoneType"),
        (FRAME[:0], "empty"),
        ([], "empty"),
    ],
)
def test_bad_input_is_refused(source, message):
    with pytest.raises(be.DataError, match=message):
        be.Table(source)


def test_new_rows_are_matched_by_name_or_by_place():
    table = be.Table(FRAME)
    shuffled = FRAME.assign(kind="tree").rename(columns={"Tall": " tall"}).iloc[:, ::-1]
    pd.testing.assert_frame_equal(table.aligned(shuffled).table, FRAME)
    for unnamed in (ROWS, be.Table(ROWS)):
        pd.testing.assert_frame_equal(table.aligned(unnamed).table, FRAME.reset_index(drop=True))
    np.testing.assert_array_equal(be.Table(ROWS).aligned(FRAME), ROWS)
    for row in (ROWS[0], shuffled.iloc[0], {"girth": 2.5, "Tall": 1}):
        np.testing.assert_array_equal(table.aligned(row), ROWS[:1])
    for nothing in (FRAME[:0], [], np.zeros((0, 2))):
        assert table.aligned(nothing).values.shape == (0, 2)
    with pytest.raises(be.DataError, match="no column 'girth'"):
        table.aligned(FRAME[["Tall"]])
    with pytest.raises(be.DataError, match=r"have 3 columns\. Give 2"):
        table.aligned(np.zeros((4, 3)))


def test_other_values_keep_the_labels_that_still_apply():
    table = be.Table(FRAME)
    pd.testing.assert_frame_equal(table.with_values(2 * table.values).table, 2 * FRAME)
    assert table.with_values(np.zeros((5, 2))).index.equals(pd.RangeIndex(5))
    with pytest.raises(be.DataError, match="Give 2 columns"):
        table.with_values(np.zeros(3))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(allow_infinity=False)), st.data())
def test_storage_keeps_numbers_and_labels(values, data):
    rows, columns = values.shape
    indexes = [
        pd.RangeIndex(3, 3 + 2 * rows, 2, name="case"),
        pd.Index([7, "7", (1, 2), 7, None, 0.5][:rows], dtype=object),
        pd.date_range("2020", periods=rows, tz="Europe/Oslo"),
        pd.MultiIndex.from_product([["a"], range(rows)], names=["group", "case"]),
    ]
    names = pd.Index(["a", 1, "1", (2, 3), 0.5, "b"][:columns], dtype=object)
    table = be.Table(pd.DataFrame(values, data.draw(st.sampled_from(indexes)), names))
    back = be.Table.from_dataset(table.to_dataset())
    np.testing.assert_array_equal(back, values)
    assert (back.names.tolist(), back.index.tolist()) == (names.tolist(), table.index.tolist())
    assert (back.index.names, type(back.index)) == (table.index.names, type(table.index))


def test_numbered_rows_are_stored_as_a_range():
    assert len(be.Table(np.zeros(10**6)).to_dataset().attrs["about"]) < 100


FILES = {
    "commas": "Tall,girth\n1,2.5\n0,\n1,-4\n",
    "tabs and words": "Tall\tgirth\nTRUE\t2.5\nfalse\tN/A\ntrue\t\u22124\n",
    "decimal commas": "Tall;girth\n1;2,5\n0;NA\n1;-4,0\n",
    "quoted decimal commas": 'Tall,girth\n1,"2,5"\n0,?\n1,-4\n',
    "titles and empty rows": "\ufeffTrees of 2020,\r\nPlot 7\r\n\r\nTall,girth\r\n1,2.5\r\n,\r\n0,null\r\n\r\n1,-4\r\n",
    "a rule": "Tall,girth\n----,-\n1,2.5\n0,-\n1,-4\n",
    "closing separators": "Tall|girth|\n1|2.5|\n0||\n1|-4|\n",
    "aligned by spaces": "# Tall girth\n  1   2.5\n  0   nan\n  1  -4e0\n",
    "joined files": "Tall, girth\n1, 2.5\nTall, girth\n0\n1, -4\n",
}


def written(folder, text):
    (folder / "trees.csv").write_bytes(text.encode())
    return folder / "trees.csv"


@pytest.mark.parametrize("name", FILES)
def test_files_are_read_as_people_save_them(name, tmp_path):
    pd.testing.assert_frame_equal(be.Table(written(tmp_path, FILES[name])).table, FRAME.reset_index(drop=True))


@pytest.mark.parametrize("frame", [FRAME, FRAME.rename_axis("tree"), FRAME.set_axis([4, 2, 9])])
def test_saved_row_labels_come_back(frame, tmp_path):
    for write, name in (("to_csv", "a.csv.gz"), ("to_excel", "a.xlsx"), ("to_parquet", "a.parquet")):
        getattr(frame, write)(tmp_path / name)
        pd.testing.assert_frame_equal(be.Table(str(tmp_path / name)).table, frame)


@pytest.mark.parametrize(
    ("text", "values", "note"),
    [
        ("1,2.5\n0,\n1,-4\n", ROWS, "no header"),
        ("Trees,,\n1,2,3\n", [[1, 2, 3]], "Skipped 1 line above"),
        ("0,1\n1,1\n", [[0, 1], [1, 1]], "no header"),
        (",0,1\n0,1,2.5\n1,0,\n2,1,-4\n", ROWS, "labels"),
        ('"a" "b"\n"x" 1 2\n"y" 3 4\n', [[1, 2], [3, 4]], "labels"),
        ("a;2020\n1,234;5\n1;2\n", [[1.234, 5], [1, 2]], "decimal marks"),
        ("tree girth\n1\n\n2\n", [[1], [2]], "Skipped 1 empty row"),
    ],
)
def test_what_was_inferred_is_noted(text, values, note, tmp_path):
    table = be.Table(written(tmp_path, text))
    np.testing.assert_array_equal(table, values)
    assert note in repr(table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,oops\n2,3\n4,5\n", "Column 'b' .* 'oops' in row 2"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "Row 4 has more cells"),
        ("a\tb\n1,234\t5\n", "'1,234', in row 2 of column 'a', marks decimals or thousands"),
        ("a;b\n1.234;5,5\n", "decimals or thousands"),
        ("a\n1,5\n2,5\n", "Row 1 has one cell"),
        ("a,a\n1,2\n", "Several columns are named 'a'"),
        ("a,b\n", "empty"),
        ("", "empty"),
    ],
)
def test_doubtful_files_are_refused(text, message, tmp_path):
    with pytest.raises(be.DataError, match=message):
        be.Table(written(tmp_path, text))


def test_new_rows_come_from_files_too(tmp_path):
    table = be.Table(FRAME)
    np.testing.assert_array_equal(table.aligned(written(tmp_path, "girth,kind,tall\n2.5,ash,1\n")), ROWS[:1])
    assert not len(table.aligned(written(tmp_path, "girth,Tall\n")))
    with pytest.raises(be.DataError, match="no file"):
        table.aligned(tmp_path / "absent.csv")


def test_an_error_in_a_workbook_is_a_missing_value(tmp_path):
    FRAME.astype(object).fillna("#DIV/0!").to_excel(tmp_path / "a.xlsx")
    pd.testing.assert_frame_equal(be.Table(tmp_path / "a.xlsx").table, FRAME)


def test_numbers_are_names_except_in_a_bare_array():
    frame = pd.DataFrame([[0.0, 1, 2]])
    table = be.Table(frame[[2, 1]])
    for rows in (frame, be.Table(frame), frame.iloc[0], [[2, 1]], be.Table(np.array([[2, 1]]))):
        assert table.aligned(rows).values.tolist() == [[2, 1]]
    assert be.Table(frame[[1, 0]]).aligned(frame[[0, 1]]).values.tolist() == [[1, 0]]


def test_one_column_does_not_stand_for_two():
    with pytest.raises(be.DataError, match="no column 'T'"):
        be.Table({"t": [1], "T": [2]}).aligned({"t": [1]})


@pytest.mark.parametrize("top", ["a,b\ncm,kg", "Trees\na,b\n[knots],m/s", "a,b\n,%", "Site,North\na,b"])
def test_units_do_not_replace_the_header(top, tmp_path):
    table = be.Table(written(tmp_path, top + "\n1,2\n3,4\n"))
    assert table.table.to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    assert ("units" in repr(table)) != top.endswith("a,b")
