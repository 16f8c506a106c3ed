import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesembed as be
from bayesembed.models.dynamics.e2c.episodes import HELD_OUT, Episodes

lengths = st.lists(st.integers(1, 200), min_size=1, max_size=30).filter(lambda each: sum(each) >= 20)
examples = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def numbered(lengths):
    """An action is its row's number, and images differ wherever they are not one and the same."""
    rows = np.arange(sum(lengths))
    before = rows + np.repeat(np.arange(len(lengths)), lengths)
    images = np.random.default_rng(0).integers(256, size=(before[-1] + 2, 3, 3), dtype=np.uint8)
    return be.Transitions(images[before], rows, images[before + 1])


@examples
@given(lengths)
def test_each_row_is_trained_on_or_held_out_and_keeps_its_images(lengths):
    data = numbered(lengths)
    images, every, training, held_out = Episodes.of(data)
    assert len(images) == len(data) + len(lengths)
    np.testing.assert_array_equal(images[every.first], data.observation)
    np.testing.assert_array_equal(images[every.first + 1], data.next_observation)
    assert sorted([*training.action, *held_out.action]) == list(data.action)
    assert abs(len(held_out.first) / len(data) - HELD_OUT) < 0.15


@examples
@given(lengths, st.integers(1, 12))
def test_a_window_lasts_until_its_episode_or_its_part_ends(lengths, steps):
    data = numbered(lengths)
    episodes = Episodes.of(data)
    for runs in episodes[1:]:
        rows = runs.action[:, 0].astype(int)
        images, actions, lasts = runs.windows(np.arange(len(rows)), steps)
        later = rows[:, None] + np.arange(steps)
        goes_on = np.isin(later, rows) & (data.episode.take(later, mode="clip") == data.episode[rows, None])
        np.testing.assert_array_equal(lasts, goes_on.cumprod(axis=1))
        np.testing.assert_array_equal(actions[lasts][:, 0], later[lasts])
        np.testing.assert_array_equal(episodes.images[images[:, 0]], data.observation[rows])
        np.testing.assert_array_equal(episodes.images[images[:, 1:][lasts]], data.next_observation[later[lasts]])
        assert images.max() < len(episodes.images)


def test_one_long_episode_is_held_out_in_stretches_that_allow_long_forecasts():
    held_out = Episodes.of(numbered([3000])).held_out
    assert (held_out.ahead == 1).sum() >= 5
    assert (held_out.ahead >= 10).mean() > 0.8
