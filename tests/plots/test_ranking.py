import numpy as np
import pytest

from bayesembed.plots.ranking import plot_ranking

pytestmark = pytest.mark.filterwarnings("error")


def test_rows_run_downwards_with_their_scores_and_ranks(ranking_table):
    figure = plot_ranking(ranking_table, labels=["first", "second"], score_name="tie", k=2, prob=0.9)
    figure.draw_without_rendering()
    (ax,) = figure.axes
    assert ax.yaxis_inverted()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["first", "second"]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [(0.8, 0), (0.3, 1)])
    np.testing.assert_allclose(ax.collections[0].get_segments(), [[(0.6, 0), (0.9, 0)], [(0.1, 1), (0.5, 1)]])
    beside = [[text.get_text() for text in ax.texts if text.xy[1] == row] for row in (0, 1)]
    assert beside == [["1", "1", ">99%"], ["2.5", "2 to 1,200", "40%"]]
    boxes = [text.get_window_extent() for text in ax.texts]
    assert all(ax.bbox.x1 < box.x0 and box.x1 <= figure.bbox.x1 for box in boxes)


def test_a_long_table_is_cut_and_says_so(ranking_table):
    (ax,) = plot_ranking(ranking_table.iloc[[0] * 70], labels=range(70), score_name="tie").axes
    assert len(ax.get_yticks()) == 50
    assert "first 50 of 70" in ax.get_xlabel()


def test_an_empty_table_says_so(ranking_table):
    (ax,) = plot_ranking(ranking_table.head(0), labels=[], score_name="tie").axes
    assert ax.texts[0].get_text() == "Nothing to rank"


def test_labels_must_match_the_rows(ranking_table):
    with pytest.raises(ValueError, match="1 values, but the table has 2"):
        plot_ranking(ranking_table, labels=["only"], score_name="tie")
