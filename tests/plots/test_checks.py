import numpy as np
import pandas as pd
import pytest

from bayesembed.plots.checks import plot_checks

pytestmark = pytest.mark.filterwarnings("error")


def misfits(ax):
    return [x for line in ax.lines if line.get_gid() == "misfit" for x in line.get_xdata()]


@pytest.mark.parametrize(
    ("observed", "replicates", "note"),
    [
        (94, range(101), "observed 94"),
        (96, range(101), "observed 96: model too low"),
        (4, range(101), "observed 4: model too high"),
        (0.1, [0.1] * 9, "observed 0.1"),
        (0.3, [0.3, 0.3, 0.1 + 0.2], "observed 0.3"),
        (1, [0] * 9, "observed 1: model too low"),
        (2, [1, 3, np.nan, np.inf], "observed 2"),
        (2, [np.nan] * 3, "observed 2"),
        (np.nan, [1, 2, 3], "not defined for the data"),
        (np.nan, [np.nan], "not defined for the data"),
    ],
)
def test_a_histogram_marks_an_observation_only_outside_the_interval(observed, replicates, note):
    figure = plot_checks(pd.Series({"s": observed}), pd.DataFrame({"s": replicates}), {"S": {"s": ""}}, prob=0.9)
    figure.draw_without_rendering()
    (ax,) = figure.axes
    assert ax.texts[0].get_text() == note
    assert misfits(ax) == ([observed] if "too" in note else [])
    assert ("undefined in" in ax.get_xlabel()) == (not np.isfinite(replicates).all())
    assert np.isnan(observed) or ax.get_xlim()[0] < observed < ax.get_xlim()[1]


def test_a_distribution_shows_the_band_in_the_order_of_its_bins():
    replicated = pd.DataFrame({"c": np.arange(101) + 200, "a": np.arange(101), "b": np.arange(101) + 100})
    observed = pd.Series({"b": 190, "a": 50, "c": np.nan})
    (ax,) = plot_checks(observed, replicated, {"Degree": {"a": "0", "b": "1", "c": "2+"}}, prob=0.5).axes
    corners = set(map(tuple, ax.collections[0].get_paths()[0].vertices))
    assert corners == {(0, 25), (0, 75), (1, 125), (1, 175), (2, 225), (2, 275)}
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1", "2+"]
    assert misfits(ax) == [1]
    assert ax.texts[0].get_text() == "1 of 2 bins outside the interval"


def test_every_panel_is_drawn_with_histograms_first():
    replicated = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    panels = {"both": {"a": "a", "b": "b"}} | {title: {"a": ""} for title in "vwxyz"}
    figure = plot_checks(replicated.mean(), replicated, panels, prob=0.9)
    assert [ax.get_title("left") for ax in figure.axes] == [*"vwxyz", "both"]
