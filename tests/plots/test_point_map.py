"""What a map's script is given. test_browser.py has what it makes of that."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from bayesembed.plots import look
from bayesembed.plots.point_map import NOTEBOOK_CAP, PAGE_CAP, Cap, PointMap

pytestmark = pytest.mark.filterwarnings("error")


def atlas(point_map, cap=PAGE_CAP):
    return json.loads(re.search(r'\nstart\("\w+", "(?:[^"\\]|\\.)*", (.*)\);', point_map.script(cap).text)[1])


def named_links(found):
    return {(found["names"][row], found["names"][end]) for row, ends in enumerate(found["neighbours"]) for end in ends}


@settings(deadline=None, derandomize=True, max_examples=20)
@given(st.lists(st.text() | st.sampled_from(["</script>", "<!--", "\ud800", "\u2028"]), min_size=1, max_size=4))
def test_any_text_arrives_as_text_and_cannot_end_the_script(texts):
    column = pd.Series(texts, name=texts[0], dtype=object)
    points = pd.DataFrame({"mean_0": 1.0, "mean_1": 2.0}, pd.Index(texts, dtype=object))
    point_map = PointMap(points, pd.DataFrame({"text": column}), links=np.zeros((0, 2), int))
    assert not re.search("</|<!|<s", point_map.script(PAGE_CAP).text)
    found = atlas(point_map)
    assert found["names"] == found["values"][0][1] == [look.shorten(text, 80) for text in texts]


@pytest.mark.parametrize("dim", [1, 2])
def test_regions_hold_nine_tenths_of_a_gaussian(dim):
    draws = np.random.default_rng(0).multivariate_normal([5, -3], [[4, -1.2], [-1.2, 1]], 40_000)
    row = {"mean_0": 5, "sd_0": 2} | ({"mean_1": -3, "sd_1": 1, "corr": -0.6} if dim == 2 else {})
    found = atlas(PointMap(pd.DataFrame([row])))
    squares = ((draws[:, 0] / found["unit"] - found["x"]) / found["rx"]) ** 2
    if dim == 2:
        across, up = ((draws / found["unit"] - np.r_[found["x"], found["y"]]) / np.r_[found["rx"], found["ry"]]).T
        corr = found["corr"][0] / 100
        squares += (up - corr * across) ** 2 / (1 - corr**2)
    assert np.mean(squares < 1) == pytest.approx(0.9, abs=4 * 0.3 / 200)


def test_a_point_estimate_has_no_regions_and_no_empty_values(make_points):
    points = make_points(3).assign(sd_0=np.nan, sd_1=np.nan, corr=np.nan)
    found = atlas(PointMap(points, pd.DataFrame({"none": np.nan, "some": [0.25, np.nan, 1]})))
    assert "rx" not in found
    assert found["values"] == [["some", ["0.250", "", "1.000"]]]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_nearest_are_of_the_other_shape_in_all_dimensions(metric):
    means = np.random.default_rng(0).normal(size=(40, 5))
    points, shape = pd.DataFrame(means).add_prefix("mean_"), pd.Series(20 * ["a"] + 20 * ["b"])
    found = atlas(PointMap(points, shape=shape, inner=metric == "cosine"))
    assert found["neighbours"][:20] == (20 + cdist(means[:20], means[20:], metric).argsort()[:, :5]).tolist()
    assert "first two of 5 dimensions" in " ".join(found["notes"])


def test_a_cap_keeps_the_heaviest_points_and_their_links_and_says_so(make_points):
    links = np.array([(0, 1), (4, 2), (2, 3), (1, 4), (3, 4)])
    point_map = PointMap(make_points(5, list("abcde")), weight=np.array([1, 2, 4, 3, 5]), links=links)
    whole, cut, thinned = (atlas(point_map, Cap(*most, 10**6)) for most in [(5, 5), (3, 5), (5, 2)])
    assert (whole["partial"], len(whole["notes"]), len(named_links(whole))) == (False, 1, 5)
    assert cut["names"] == ["e", "c", "d"]
    assert named_links(cut) == {("e", "c"), ("c", "d"), ("d", "e")}
    assert re.search("3 of 5 points.*other 2 are left out.*3 of 5 links", " ".join(cut["notes"]))
    assert named_links(thinned) < named_links(whole)
    assert "2 of 5 links: a random sample" in thinned["notes"][-1]


def test_a_cap_thins_times_and_keeps_a_thing_in_all_that_remain(make_points):
    frame = pd.Series(np.repeat(range(2000, 2021), 10), name="year")
    point_map = PointMap(make_points(210, 21 * list("abcdefghij")), frame=frame, timed=True)
    found = atlas(point_map, Cap(32, 0, 10**6))
    assert found["frames"] == ["2000", "2005", "2010", "2015", "2020"]
    assert np.bincount(found["thing"]).tolist() == 6 * [5]
    assert all(found["frame"][row] == found["frame"][near[0]] for row, near in enumerate(found["neighbours"]))
    assert "5 of the times" in found["notes"][-1]


@pytest.mark.parametrize(("cap", "name"), [(PAGE_CAP, "{}"), (NOTEBOOK_CAP, "{:語>70}")], ids=["page", "notebook"])
def test_a_hundred_thousand_points_stay_within_the_cap(make_points, cap, name):
    n, rng = 100_000, np.random.default_rng(0)
    point_map = PointMap(make_points(n, list(map(name.format, range(n)))), links=rng.integers(n, size=(5 * n, 2)))
    text = point_map.script(cap).text
    assert cap.size / 10 < len(text.encode()) < cap.size + 30_000  # the code itself
    assert "of 100,000 points" in text
