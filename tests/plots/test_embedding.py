from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import EllipseCollection, LineCollection, PathCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text

from bayesembed.plots import embedding, look
from bayesembed.plots.embedding import plot_embedding

pytestmark = pytest.mark.filterwarnings("error")


def drawn(figure, kind):
    return [collection for collection in figure.axes[0].collections if isinstance(collection, kind)]


def texts(artists):
    return [artist.get_text() for artist in artists]


@pytest.mark.parametrize("prob", [0.5, 0.9])
def test_each_ellipse_holds_prob_of_its_gaussian(make_points, prob):
    points, rng = make_points(5), np.random.default_rng(1)
    figure = plot_embedding(points, prob=prob)
    (ellipses,) = drawn(figure, EllipseCollection)
    shapes = zip(
        ellipses.get_offsets(), ellipses.get_widths(), ellipses.get_heights(), ellipses.get_angles(), strict=True
    )
    for point, (centre, width, height, angle) in zip(points.itertuples(), shapes, strict=True):
        cross = point.corr * point.sd_0 * point.sd_1
        draws = rng.multivariate_normal(
            [point.mean_0, point.mean_1], [[point.sd_0**2, cross], [cross, point.sd_1**2]], 20_000
        )
        turned = (draws - centre) @ [1, 1j] * np.exp(-1j * np.radians(angle))
        assert np.mean(np.hypot(turned.real / width, turned.imag / height) < 0.5) == pytest.approx(prob, abs=0.015)
    assert figure.axes[0].get_aspect() == 1
    assert "Only distances have meaning" in figure.axes[0].get_xlabel()


def test_links_join_their_rows(make_points):
    points = make_points(4)
    (lines,) = drawn(plot_embedding(points, links=np.array([[3, 1]])), LineCollection)
    np.testing.assert_allclose(lines.get_segments(), [points[["mean_0", "mean_1"]].iloc[[3, 1]]])


def test_automatic_labels_start_with_the_best_connected_and_never_overlap(make_points):
    links = np.column_stack([np.full(40, 70), np.arange(40)])
    figure = plot_embedding(make_points(77), links=links, color=pd.Series(np.arange(77) % 2 == 0, name="even"))
    figure.draw_without_rendering()
    labels = figure.axes[0].texts
    assert labels[0].get_text() == "node 70"
    assert 20 < len(labels) < 77
    assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in combinations(labels, 2))


def test_given_labels_are_all_written_and_no_others(make_points):
    points = make_points(4).assign(mean_0=0.0, mean_1=0.0)
    figure = plot_embedding(points, labels=pd.Series(["a", None, "c", "d"], points.index))
    assert texts(figure.axes[0].texts) == ["a", "c", "d"]


def test_a_large_network_is_thinned_and_says_so(make_points):
    links = np.random.default_rng(0).integers(3000, size=(20_000, 2))
    figure = plot_embedding(make_points(3000), links=links, labels=pd.Series(range(3000)))
    (dots,), (lines,), (ellipses,) = (drawn(figure, k) for k in (PathCollection, LineCollection, EllipseCollection))
    assert len(dots.get_offsets()) == 3000
    assert len(lines.get_segments()) == embedding.MAX_LINKS
    assert dots.get_rasterized()
    assert lines.get_rasterized()
    note = figure.axes[0].get_xlabel()
    assert f"{len(ellipses.get_offsets())} of 3,000 points" in note
    assert "8,000 of 20,000 links" in note
    assert "labels that fit" in note


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_categories_get_a_legend_and_missing_values_are_grey(make_points, dtype):
    figure = plot_embedding(make_points(4), color=pd.Series(["b", "_a", None, "b"], name="side", dtype=dtype))
    legend, (dots,) = figure.axes[0].get_legend(), drawn(figure, PathCollection)
    assert legend.get_title().get_text() == "side"
    assert texts(legend.get_texts()) == ["_a", "b", "missing"]
    expected = [look.ORANGE, look.BLUE, look.GREY, look.ORANGE]
    np.testing.assert_allclose(dots.get_facecolors(), [to_rgba(color) for color in expected])


def test_many_categories_stay_distinct_and_the_rarest_are_pooled(make_points):
    figure = plot_embedding(make_points(35), color=pd.Series([*map(str, range(30)), *["9"] * 5]))
    legend = figure.axes[0].get_legend()
    assert texts(legend.get_texts())[-2:] == ["9", "12 more"]
    assert len({(mark.get_color(), mark.get_marker()) for mark in legend.legend_handles}) == 19
    assert sum(len(dots.get_offsets()) for dots in drawn(figure, PathCollection)) == 35


def test_numbers_get_a_colour_bar_and_a_size_key_inside_the_figure(make_points):
    values = pd.Series([1, 5, None, 9], name="age", dtype="Int64")
    figure = plot_embedding(make_points(4), color=values, size=values)
    figure.draw_without_rendering()
    (bar,), (dots,) = figure.axes[0].child_axes, drawn(figure, PathCollection)
    assert (bar.get_ylabel(), bar.get_ylim()) == ("age", (1, 9))
    np.testing.assert_allclose(dots.get_offsets()[:, 0], make_points(4)["mean_0"].iloc[[3, 1, 0, 2]])
    assert (np.diff(dots.get_sizes()) < 0).all()
    keys = figure.findobj(Legend)
    assert sorted(texts(key.get_texts()) for key in keys) == [["1", "5", "9", "missing"], ["missing"]]
    assert all(key.get_window_extent().x1 <= figure.bbox.x1 for key in keys)


def test_one_dimension_gives_named_intervals_in_order():
    points = pd.DataFrame({"mean_0": [2.0, -1.0], "sd_0": [1.0, 0.5]}, index=["high", "low"])
    figure = plot_embedding(points, prob=0.95)
    (bars,), ax = drawn(figure, LineCollection), figure.axes[0]
    np.testing.assert_allclose(bars.get_segments(), [[(0.04, 1), (3.96, 1)], [(-1.98, 0), (-0.02, 0)]], atol=1e-3)
    assert dict(zip(ax.get_yticks(), texts(ax.get_yticklabels()), strict=True)) == {0: "low", 1: "high"}


@pytest.mark.parametrize("sd", [0, np.nan])
@pytest.mark.parametrize("n", [1, 3])
def test_a_point_estimate_claims_no_uncertainty(make_points, sd, n):
    figure = plot_embedding(make_points(n).assign(sd_0=sd, sd_1=sd, corr=np.nan))
    assert not drawn(figure, EllipseCollection)
    assert "regions" not in figure.axes[0].get_xlabel()


def test_given_axes_are_drawn_on_even_in_a_subfigure(make_points):
    figure = Figure()
    ax = figure.subfigures(1, 2)[1].add_subplot()
    assert plot_embedding(make_points(3), color=pd.Series([1.0, 1.0, 1.0]), ax=ax) is figure
    assert len(ax.texts) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [({"prob": 90}, "prob must"), ({"color": pd.Series([1])}, "1 values"), ({"size": pd.Series([*"abc"])}, "numbers")],
)
def test_bad_options_are_explained(make_points, options, message):
    with pytest.raises(ValueError, match=message):
        plot_embedding(make_points(3), **options)


def test_regions_that_bury_the_map_are_kept_for_the_best_connected(make_points):
    points, hubs = make_points(60).assign(sd_0=20.0, sd_1=20.0), np.arange(50, 60)
    figure = plot_embedding(points, links=np.column_stack([hubs, np.roll(hubs, 1)]))
    (ellipses,), ax = drawn(figure, EllipseCollection), figure.axes[0]
    np.testing.assert_allclose(ellipses.get_offsets(), points[["mean_0", "mean_1"]].iloc[hubs])
    assert "10 best-connected of 60 points" in ax.get_xlabel()
    assert "The median region is" in ax.get_xlabel()


def test_names_in_a_small_huddle_stand_off_with_lines_to_their_points(make_points):
    points = make_points(12)
    points.loc[points.index[2:], ["mean_0", "mean_1"]] *= 0.02
    figure = plot_embedding(points)
    figure.draw_without_rendering()
    labels = figure.axes[0].texts
    assert len(labels) == 12
    assert any(label.arrow_patch for label in labels)
    boxes = [Text.get_window_extent(label) for label in labels]  # without the lines
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_shapes_tell_the_modes_apart_whatever_the_colours(make_points):
    points = make_points(30)
    figure = plot_embedding(points, color=pd.Series([*"abcdefghij"] * 3), n_sources=12)
    targets, sources = drawn(figure, PathCollection)
    np.testing.assert_allclose(sources.get_offsets(), points[["mean_0", "mean_1"]][:12])
    assert len(targets.get_paths()[0].vertices) == 5
    assert "squares are targets" in figure.axes[0].get_xlabel()


def test_a_map_of_inner_products_marks_its_origin_and_claims_no_distances(make_points):
    ax = plot_embedding(make_points(5), inner=True).axes[0]
    assert len(ax.lines) == 2
    assert "inner products" in ax.get_xlabel()
    assert "distances" not in ax.get_xlabel()
