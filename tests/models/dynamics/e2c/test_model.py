"""Settings, and whole fits of every kind. Each kind compiles anew, so those are slow."""

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesembed as be


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dim": 0}, "`dim`"),
        ({"dim": 33}, "at most 32"),
        ({"transition": "linear"}, "'local', 'global', 'nonlinear'"),
        ({"network": "cnn"}, "'dense', 'convolutional'"),
        ({"objective": "elbo"}, "'contrastive', 'published'"),
        ({"consistency": 1}, "belongs to the objectives"),
        ({"objective": "published", "consistency": -1}, "`consistency`"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(be.DataError, match=message):
        be.E2C(**settings)


def test_another_engine_is_refused(blob):
    with pytest.raises(ValueError, match="'svi' and 'auto', not on 'nuts'"):
        be.E2C().fit(blob.transitions(2), engine="nuts")


def awkward(blob):
    """The fewest rows, shuffled, of colour images of an odd size, with an action that never changes."""
    places, actions = blob.runs(20, 1, seed=0)
    images = blob.draw(places)[..., :11, :9, None] * [1, 0.5, 0.2]
    return be.Transitions(images[:, 0], np.column_stack([actions[:, 0], np.full(20, 7)]), images[:, 1])


def one_episode(blob):
    places, actions = blob.runs(1, 200, seed=0)
    return be.Transitions(blob.draw(places[0, :-1]), actions[0, :, 0], blob.draw(places[0, 1:]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "make_data"),
    [
        (be.E2C(1, objective="published", transition="global", network="convolutional"), awkward),
        (be.E2C(3, objective="vae", transition="nonlinear", consistency=0.1), one_episode),
        (be.E2C(2, objective="autoencoder"), awkward),
        (be.E2C(2, network="convolutional"), one_episode),
    ],
    ids=["published", "vae", "autoencoder", "convolutional"],
)
def test_every_kind_of_fit_has_every_verb_and_is_saved_whole(blob, brief_fit, tmp_path, model, make_data):
    fit = brief_fit(data := make_data(blob), model)
    fit.save(tmp_path / "fit.nc")
    loaded, images, actions = be.load(tmp_path / "fit.nc"), data.as_given(data.observation[:4] / 255), data.action[:3]
    assert "One run cannot show that restarts agree" in " ".join(loaded.diagnostics.problems)
    xr.testing.assert_identical(loaded.rollout(images[0], actions), fit.rollout(images[0], actions))
    np.testing.assert_array_equal(loaded.decode(loaded.encode(images)), fit.decode(fit.encode(images)))
    assert fit.decode(fit.encode(images)).shape == images.shape
    plan = loaded.plan(images[0], images[3], 3)
    assert ((data.low <= plan.actions) & (plan.actions <= data.high)).all()
    tables = plan.costs, loaded.track(images, actions)["sd"], fit.check(n=10).table, fit.log_predictive(data)
    assert all(np.isfinite(np.asarray(table)).all() for table in tables)


@pytest.mark.slow
def test_a_fit_depends_on_neither_the_threads_nor_jaxs_precision_and_prints_nothing(blob, brief_fit, capsys):
    data = blob.transitions()
    images, actions = data.observation[:4], data.action[:3]

    def answers(threads):
        fit = brief_fit(data, chains=2, threads=threads)
        rollout, track = fit.rollout(images[0], actions), fit.track(images, actions)
        return fit.embedding(), rollout["draws"], track["mean"], fit.plan(images[0], images[3], 3).costs.mean()

    single = answers(threads=1)
    jax.config.update("jax_enable_x64", True)
    try:
        double = answers(threads=2)
    finally:
        jax.config.update("jax_enable_x64", False)
    pd.testing.assert_frame_equal(single[0], double[0], check_exact=True)
    for one, other in zip(single[1:], double[1:], strict=True):
        np.testing.assert_allclose(one, other, rtol=0.01, atol=1e-4)
    assert capsys.readouterr() == ("", "")


@pytest.mark.slow
def test_a_fit_that_runs_out_of_time_says_so_once(blob):
    with pytest.warns(be.ConvergenceWarning, match="`max_time` cut training short") as caught:
        fit = be.E2C().fit(blob.transitions(), chains=2, max_time=0.01, progress=False)
    assert len(caught) == 1
    assert not fit.diagnostics.ok
    assert "at most" in repr(fit)


@pytest.mark.slow
def test_the_plane_is_crossed_as_in_the_paper():
    world = be.control.Plane()
    fit = be.E2C(2).fit(be.Transitions.from_env(world, 3000), progress=False)
    table = be.control.evaluate(fit, world)
    assert fit.diagnostics.ok
    assert table["success"].all()
    assert table["cost"].mean() <= 1.24 * table["reference_cost"].mean()
