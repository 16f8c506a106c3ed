import numpy as np
import pytest

from bayesembed.plots.traces import plot_traces

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("n_chains", [1, 4, 10])
def test_each_chain_has_a_trace_and_a_histogram_in_its_own_colour(n_chains):
    draws = np.random.default_rng(0).normal(size=(n_chains, 50))
    trace, marginal = plot_traces({"scale": draws}).axes
    assert trace.get_title("left") == "scale"
    np.testing.assert_array_equal([line.get_ydata() for line in trace.lines], draws)
    assert [steps.get_data().values.sum() for steps in marginal.patches] == [50] * n_chains
    assert len({line.get_color() for line in trace.lines}) == n_chains


def test_constant_undefined_and_short_traces_are_drawn():
    traces = {"constant": np.ones((2, 9)), "nan": np.full((2, 9), np.nan), "one": [[1], [2]], "inf": [[0, np.inf, 1]]}
    figure = plot_traces(traces)
    figure.draw_without_rendering()
    assert [len(ax.lines) for ax in figure.axes[::2]] == [2, 2, 2, 1]


def test_a_trace_with_other_axes_is_named():
    with pytest.raises(ValueError, match="'position'"):
        plot_traces({"position": np.zeros((2, 9, 3))})
