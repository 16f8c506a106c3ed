import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

from bayesembed.plots import look
from bayesembed.plots.coefficients import plot_coefficients

pytestmark = pytest.mark.filterwarnings("error")

TERMS = [r"node(pay)[$\low$]", "absdiff(age)"]
TABLE = pd.DataFrame([[0.8, 0.1, 0.6, 0.9], [0.002, 0.002, -0.001, 0.005]], TERMS, ["mean", "sd", "lower", "upper"])


def beside(ax, row):
    return [text.get_text().replace("\N{MINUS SIGN}", "-") for text in ax.texts if text.xy[1] == row]


def test_terms_run_downwards_with_their_intervals_and_figures():
    figure = plot_coefficients(TABLE, 0.9)
    figure.draw_without_rendering()
    (ax,) = figure.axes
    bars, points = ax.collections
    assert ax.yaxis_inverted()
    assert [label.get_text() for label in ax.get_yticklabels()] == TERMS
    np.testing.assert_allclose(bars.get_segments(), [[(0.6, 0), (0.9, 0)], [(-0.001, 1), (0.005, 1)]])
    np.testing.assert_allclose(points.get_offsets(), [(0.8, 0), (0.002, 1)])
    assert list(map(to_hex, points.get_facecolors())) == [look.BLUE, "#ffffff"]
    assert [beside(ax, row) for row in (0, 1)] == [["0.80", "0.60 to 0.90"], ["0.0020", "-0.0010 to 0.0050"]]


def test_a_point_estimate_claims_no_interval_and_keeps_zero_in_view():
    (ax,) = plot_coefficients(TABLE.head(1).assign(sd=np.nan, lower=np.nan, upper=np.nan), 0.9).axes
    assert "no interval" in ax.get_xlabel()
    assert beside(ax, 0) == ["0.80"]
    assert ax.get_xlim()[0] < 0


def test_an_empty_table_says_so():
    assert plot_coefficients(TABLE.head(0), 0.9).axes[0].texts[0].get_text() == "No coefficients"
