import numpy as np
import pandas as pd
import pytest

from bayesembed.plots.latent_map import plot_latent_map

CODES = np.random.default_rng(0).normal(size=(50, 5))


def panels(figure):
    return [ax for ax in figure.axes if ax.get_title("left")]


def test_each_code_has_its_own_colour_and_only_a_full_turn_wraps():
    x = np.linspace(-5, 5, 50)
    colours = pd.DataFrame({"angle": x, "angle_speed": x, "pole angle": x / 5, "heading": 40 * x})
    dots = [ax.collections[0] for ax in panels(plot_latent_map(np.column_stack([x, -x]), colours))]
    assert [each.cmap.name for each in dots] == ["wheel", "viridis", "viridis", "wheel"]
    shown = np.asarray(dots[0].get_offsets()[:, 0])
    np.testing.assert_allclose(dots[0].get_array(), np.angle(np.exp(1j * shown)))
    np.testing.assert_allclose(dots[1].get_array(), shown)
    assert dots[3].get_clim() == (-180, 180)


def test_one_axis_is_drawn_against_the_column():
    (ax,) = plot_latent_map(CODES[:, :1], pd.DataFrame(2 * CODES[:, 0])).axes
    x, y = ax.collections[0].get_offsets().T
    np.testing.assert_allclose(y, 2 * x)
    assert sum(bar.get_height() for bar in plot_latent_map(CODES[:, :1]).axes[0].patches) == 50


def test_what_is_left_out_is_said(monkeypatch):
    monkeypatch.setattr("bayesembed.plots.latent_map.MAX_PANELS", 1)
    figure = plot_latent_map(CODES, pd.DataFrame(CODES[:, :2]))
    assert [ax.name for ax in panels(figure)] == ["3d"]
    assert figure.get_supxlabel() == "Shown: 3 of 5 axes, 1 of 2 columns."
    with pytest.raises(ValueError, match="50 codes"):
        plot_latent_map(CODES, pd.DataFrame(CODES[:9]))
