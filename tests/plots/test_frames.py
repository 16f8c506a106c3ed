import numpy as np
import pytest
from PIL import Image

from bayesembed.plots.frames import animate_frames, plot_frames


def moving_dot(steps):
    """At step t the earlier frame lights column t, and the newest column t + 1."""
    return np.stack([np.eye(steps, steps + 1, lag) for lag in (0, 1)], axis=1)[:, :, None]


def test_strips_show_evenly_spaced_steps_with_the_newest_frame_darkest():
    figure = plot_frames({"real": moving_dot(11)}, np.arange(1, 12))
    assert [ax.get_title() for ax in figure.axes] == [f"step {step}" for step in (1, 3, 5, 7, 9, 11)]
    brightness = figure.axes[2].images[0].get_array().mean(axis=-1)[0]
    assert brightness[5] < 0.2 < brightness[4] < brightness[3] == 1


def test_three_channels_are_colours_and_a_missing_image_is_tinted():
    colours = np.random.default_rng(0).random((1, 3, 4, 5))
    real, gap = plot_frames({"real": colours, "gap": np.full((1, 1, 4, 5), np.nan)}).axes
    np.testing.assert_allclose(real.images[0].get_array(), colours[0].transpose(1, 2, 0))
    assert gap.get_ylabel() == "gap"
    assert 0.5 < gap.images[0].get_array().min() < 1


def test_a_film_has_every_step_and_a_short_panel_holds_its_last_image(tmp_path):
    film = animate_frames({"long": moving_dot(3), "short": moving_dot(3)[:2]})
    film.save(tmp_path / "run.gif")
    with Image.open(tmp_path / "run.gif") as gif:
        assert gif.n_frames == 3
    assert [ax.images[0].get_array().sum(axis=-1).argmin() for ax in film.figure.axes] == [3, 2]


def test_sequences_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="each of the 3 steps"):
        plot_frames({"real": moving_dot(3), "imagined": moving_dot(2)})
    with pytest.raises(ValueError, match="steps, channels, height, width"):
        animate_frames({"real": np.ones((3, 4, 4))})
