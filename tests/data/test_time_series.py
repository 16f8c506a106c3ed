import numpy as np
import pandas as pd
import pytest

import bayesembed as be

CALENDARS = {
    "years": pd.Index(range(1900, 2000, 5)),
    "tenths": pd.Index(np.arange(20) / 10),
    "days across a change of clocks": pd.date_range("2024-03-20", periods=20, tz="Europe/Paris"),
    "hours across a change of clocks": pd.date_range("2024-03-30 20:00", periods=20, freq="h", tz="Europe/Paris"),
    "business days": pd.bdate_range("2024-01-01", periods=20),
    "weeks": pd.date_range("2024-01-01", periods=20, freq="W"),
    "month ends": pd.date_range("2024-01-01", periods=20, freq="ME"),
    "quarters": pd.date_range("2024-02-01", periods=20, freq="3MS"),
    "middles of months": pd.date_range("2024-01-15", periods=20, freq=pd.DateOffset(months=1)),
    "periods": pd.period_range("2024Q1", periods=20, freq="Q"),
    "durations": pd.timedelta_range(0, periods=20, freq="20ms"),
}


@pytest.mark.parametrize("times", CALENDARS.values(), ids=CALENDARS)
def test_skipped_steps_are_found_and_the_calendar_goes_on_also_after_saving(times):
    whole = pd.Series(np.arange(17.0), times[:17], name="y")
    series = be.TimeSeries(whole.drop(times[[3, 4, 9]])[::-1]).evenly_spaced()
    saved = be.TimeSeries.from_dataset(series.to_dataset())
    assert repr(saved) == repr(series)
    for each in (series, saved):
        np.testing.assert_array_equal(each.table["y"], whole.mask(whole.isin([3, 4, 9])))
        assert each.followed_by(each.ahead(3)).evenly_spaced().times.equals(times)


def test_a_stated_step_replaces_the_longest_one():
    assert len(be.TimeSeries(pd.Series([1, 2], [0, 2]), step=0.5).evenly_spaced()) == 5
    dated = pd.Series([1, 2], ["2024-01-01", "2024-02-01"])
    assert [len(be.TimeSeries(dated, step=step).evenly_spaced()) for step in (None, "D")] == [2, 32]


def test_an_index_s_own_frequency_is_its_step_also_after_saving():
    times = pd.date_range("2024-01-05 14:00", periods=6, freq="bh")
    saved = be.TimeSeries.from_dataset(be.TimeSeries(pd.Series(0, times[:5])).to_dataset())
    assert saved.followed_by(saved.ahead(1)).evenly_spaced().times.equals(times)


def test_every_form_of_missing_value_is_read_and_the_source_is_left_alone():
    array = np.array([1, np.nan, 3])
    sources = array, [1, None, 3], np.ma.masked_equal([1, 9, 3], 9), pd.Series([1, pd.NA, 3], dtype="Int64")
    for source in sources:
        np.testing.assert_array_equal(be.TimeSeries(source), [[1], [np.nan], [3]])
    assert not np.shares_memory(be.TimeSeries(array).values, array)


def test_times_and_controls_may_be_columns():
    series = be.TimeSeries(pd.DataFrame({"year": [2001, 2000], "y": [1, 2], "u": [3, 4]}), time="year", controls="u")
    assert series.table.to_dict() == {"y": {2000: 2, 2001: 1}}
    assert series.controls.tolist() == [[4], [3]]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "empty"),
        ("y.csv", {}, "no file"),
        ([[1, 2], [3]], {}, "differ in length"),
        ([1, np.inf], {}, "inf in row 1"),
        (pd.DataFrame({"day": pd.date_range("2024", periods=2), "y": 1}), {}, "Column 'day'.*times the index"),
        (pd.Series([1, 2], [5, 5]), {}, "Several rows have the time 5"),
        (pd.Series([1, 2], ["spring", "summer"]), {}, "Times must be"),
        (pd.Series([1, 2], [0, np.nan]), {}, "no time"),
        (pd.Series([1, 2, 3], [0, 1, np.pi]), {}, "lambda dt"),
        (pd.Series([1, 2, 3], [0, 1, 3]), {"controls": [1, 1, 1]}, "time 2, so its controls are unknown"),
        (pd.Series([1, 2]), {"time": "year"}, "no column 'year'"),
        ([1, 2], {"controls": [1]}, "controls have 1 row"),
        ([1, 2], {"controls": [1, np.nan]}, "missing in row 1"),
        ([1, 2], {"step": "D"}, "`step` must be"),
    ],
)
def test_bad_input_is_named(source, options, message):
    with pytest.raises(be.DataError, match=message):
        be.TimeSeries(source, **options).evenly_spaced()
