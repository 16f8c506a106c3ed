"""What all figures have in common."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from bayesembed.plots import look
from bayesembed.plots.checks import plot_checks
from bayesembed.plots.embedding import plot_embedding
from bayesembed.plots.ranking import plot_ranking
from bayesembed.plots.traces import plot_traces

pytestmark = pytest.mark.filterwarnings("error")


def test_text_is_never_read_as_mathematics(make_points, ranking_table):
    name = r"_$\bad{$ <b>"
    points, words, numbers = make_points(2, [name, 2]), pd.Series([name, "b"], name=name), pd.Series([1, 2], name=name)
    figures = [
        plot_embedding(points, color=words, size=numbers),
        plot_embedding(points[["mean_0", "sd_0"]], color=numbers),
        plot_ranking(ranking_table, labels=words, score_name=name),
        plot_checks(numbers, pd.DataFrame(np.eye(2)), {name: {0: name, 1: name}}, prob=0.9),
        plot_traces({name: np.eye(2)}),
    ]
    for figure in figures:
        figure.draw_without_rendering()  # Raises if the name is parsed.
        assert name in [text.get_text() for text in figure.findobj(Text)]


def test_long_text_keeps_both_ends_on_one_line():
    assert look.shorten("first\nline " + "x" * 99 + " end\0", 18) == "first line …xx end"


def test_a_figure_displays_once_without_pyplot_or_changed_settings():
    script = """
import sys
import matplotlib
from IPython.core.formatters import DisplayFormatter

settings = lambda: list(dict.items(matplotlib.rcParams))  # Reading them any other way would import pyplot.
before = settings()
from bayesembed.plots import checks, embedding, ranking, report, traces

shown, _ = DisplayFormatter().format(traces.plot_traces({"x": [[1, 2]]}))
print(sorted(shown), "matplotlib.pyplot" in sys.modules, settings() == before)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "['image/png', 'text/plain'] False True"
