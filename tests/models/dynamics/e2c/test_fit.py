"""One small fit, judged against the world that made its data."""

from dataclasses import replace

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesembed as be

pytestmark = pytest.mark.system  # the fit that they share trains for half a minute

START, GOAL = np.array([3.0, 3.5]), np.array([8.0, 7.5])
STILL = np.zeros((10, 2))


@pytest.fixture(scope="module")
def runs(blob):
    """Places, images and actions that the fit has not seen."""
    places, actions = blob.runs(100, 10, seed=1)
    return places, blob.draw(places), actions


@pytest.fixture(scope="module")
def plan(fit, blob):
    return fit.plan(blob.draw(START), blob.draw(GOAL), 10)


def codes_of(fit, images):
    return fit.encode(images.reshape(-1, 12, 12)).reshape(*images.shape[:-2], 2)


def covered(bands, codes):
    """By run, step and axis."""
    lower, upper = (np.array([each[end] for each in bands]) for end in ("lower", "upper"))
    return (lower < codes) & (codes < upper)


def test_the_fit_is_healthy_and_says_what_it_read(fit):
    assert fit.diagnostics.ok
    assert fit.diagnostics.uncertainty == "approximate"
    assert fit.diagnostics.accuracy.coverage == pytest.approx(0.92, abs=4 * fit.diagnostics.accuracy.error)
    assert "600 transitions in 60 episodes" in repr(fit)
    assert "Nothing was found to move without an action" in repr(fit)


def test_the_map_is_affine_in_the_true_place(fit, runs):
    places, images, _ = runs
    design = np.column_stack([fit.encode(images[:, 0]), np.ones(len(places))])
    errors = places[:, 0] - design @ np.linalg.lstsq(design, places[:, 0])[0]
    assert errors.std(axis=0).max() < 0.15  # pixels, where the places' own spread is 2


def test_the_embedding_holds_the_code_of_each_row(fit):
    table = fit.embedding()
    assert list(table) == ["mean_0", "sd_0", "mean_1", "sd_1"]
    np.testing.assert_allclose(table[["mean_0", "mean_1"]], fit.encode(fit.data.observation), atol=1e-4)


def test_a_code_decodes_to_its_image(fit, runs):
    images = runs[1][:, 0]
    assert (fit.decode(fit.encode(images)) - images).var() < 0.15 * images.var(axis=0).mean()
    assert fit.decode(fit.encode(images[0])).shape == (12, 12)


def test_rollout_bands_cover_new_runs(fit, runs):
    _, images, actions = runs
    bands = [
        fit.rollout(each[0], moves, seed=seed) for seed, (each, moves) in enumerate(zip(images, actions, strict=True))
    ]
    share = covered(bands, codes_of(fit, images[:, 1:])).mean(axis=(0, 2))
    # Two axes of the 100 new runs, and of the 60 on which the bands were calibrated.
    np.testing.assert_allclose(share[[0, 4, 9]], 0.9, atol=2.5 * (0.09 / 200 + 0.09 / 120) ** 0.5)


def test_rollout_bands_widen_with_time_and_away_from_the_data(fit, blob):
    def sd(image, action):
        return fit.rollout(image, np.resize([action, np.negative(action)], (10, 2)))["sd"].mean("component").values

    usual = sd(blob.draw(START), [0.5, 0.5])
    assert usual[-1] > 2 * usual[0]
    assert sd(blob.draw(START), [4, 4])[0] > 2 * usual[0]
    assert sd(blob.draw([12, 12]), [-0.5, -0.5])[0] > 2 * usual[0]


def test_a_plan_reaches_the_goal_in_the_true_world(blob, plan):
    rng = np.random.default_rng(0)
    ends = blob.follow(np.tile(START, (200, 1)), np.tile(plan.actions, (200, 1, 1)), rng)[:, -1]
    assert np.abs(plan.actions).max() <= 1
    assert np.linalg.norm(ends.mean(axis=0) - GOAL) < 0.4


def test_a_plans_cost_is_what_following_it_costs(fit, blob, plan):
    places = blob.follow(np.tile(START, (200, 1)), np.tile(plan.actions, (200, 1, 1)), np.random.default_rng(0))
    goal = fit.encode(blob.draw(GOAL))
    typical = ((fit.encode(fit.data.observation) - goal) ** 2).sum(axis=1).mean()
    costs = ((codes_of(fit, blob.draw(places[:, 1:])) - goal) ** 2).sum(axis=(1, 2)) / typical
    costs += 0.05 * (plan.actions**2).sum()
    assert plan.cost()["lower"] < costs.mean() < plan.cost()["upper"]
    assert 0.5 < plan.cost()["sd"] / costs.std() < 2.5


@pytest.mark.slow
@pytest.mark.parametrize("planner", ["ilqr", "aico"])
def test_a_plan_keeps_out_of_an_outline(fit, blob, plan, planner):
    centre, angles = (START + GOAL) / 2, np.arange(8) * np.pi / 4
    outline = blob.draw(centre + 1.5 * np.column_stack([np.cos(angles), np.sin(angles)]))
    around = fit.plan(blob.draw(START), blob.draw(GOAL), 14, avoid=[outline], planner=planner)
    straight, bent = (START + each.actions.cumsum(axis=0) for each in (plan, around))
    assert np.linalg.norm(straight - centre, axis=1).min() < 1
    assert np.linalg.norm(bent - centre, axis=1).min() > 1.2
    assert np.linalg.norm(bent[-1] - GOAL) < 0.5


def test_plans_are_ranked_by_cost_with_their_chances(fit, blob, plan):
    candidates = {"wait": STILL, "plan": plan, "flee": -plan.actions, "twin": plan.actions}
    table = fit.rank_plans(blob.draw(START), blob.draw(GOAL), candidates)
    assert set(table.index[:2]) == {"plan", "twin"}
    assert list(table.index[2:]) == ["wait", "flee"]
    assert ((table["lower"] < table["mean"]) & (table["mean"] < table["upper"])).all()
    assert table.loc["plan", "mean"] == pytest.approx(plan.cost()["mean"], abs=plan.cost()["sd"] / 4)
    np.testing.assert_allclose(table["p_best"], [0.5, 0.5, 0, 0], atol=4 * 0.5 / 500**0.5)
    assert list(fit.rank_plans(blob.draw(START), blob.draw(GOAL), [STILL, plan], k=1, by="upper").index) == [1]


def test_tracking_bridges_a_gap_and_widens_in_it(fit, runs):
    images, actions = runs[1][:8], runs[2][:8]
    gapped = [[*each[:3], *[None] * 5, *each[8:]] for each in images]
    tracks = [fit.track(*run) for run in zip(gapped, actions, strict=True)]
    assert covered(tracks, codes_of(fit, images))[:, 3:8].mean() > 0.75
    smoothed, filtered = tracks[0]["sd"], fit.track(gapped[0], actions[0], smoothed=False)["sd"]
    assert (smoothed[5] > 2 * smoothed[1]).all()
    assert (filtered[2:8].diff("step") > 0).all()
    assert (filtered[7] > 1.5 * smoothed[7]).all()


def test_another_fit_of_the_same_shape_tracks_without_compiling(fit, runs, caplog):
    images, actions = runs[1][0], runs[2][0]
    learned = fit._problem.learned
    faster = eqx.tree_at(lambda each: each.dynamics.limits.strength, learned, replace_fn=lambda x: x / 2)
    other = replace(fit, _problem=replace(fit._problem, learned=faster))
    usual = fit.track(images, actions)["mean"]
    with jax.log_compiles():
        assert not np.allclose(other.track(images, actions)["mean"], usual, atol=1e-3)
    assert "XLA compilation" not in caplog.text


def test_tracking_beats_reading_noisy_images_one_by_one(fit, runs):
    images, actions = runs[1][:8], runs[2][:8]
    noisy, truth = images + np.random.default_rng(0).normal(0, 0.3, images.shape), codes_of(fit, images)
    tracks = [fit.track(*run) for run in zip(noisy, actions, strict=True)]
    assert np.abs([each["mean"] for each in tracks] - truth).mean() < 0.7 * np.abs(codes_of(fit, noisy) - truth).mean()
    assert covered(tracks, truth).mean() > 0.75


def test_a_bar_that_stays_does_not_make_tracking_sure_of_the_wrong_place(fit, runs):
    images, actions = runs[1][:8], runs[2][:8]
    barred = images.copy()
    barred[..., 3:5, :] = 0.7
    tracks = [fit.track(*run) for run in zip(barred, actions, strict=True)]
    assert covered(tracks, codes_of(fit, images)).mean() > 0.75


def test_a_world_at_rest_does_not_drift_in_a_long_forecast(fit, blob):
    image = blob.draw(START)
    assert np.abs(fit.plan(image, image, 40).codes - fit.encode(image)).max() < 1e-3


def test_a_half_hidden_image_is_read_from_what_shows(fit, blob):
    image = blob.draw(START)
    hidden = np.where(np.arange(12) % 2, image, np.nan)
    assert np.linalg.norm(fit.encode(hidden) - fit.encode(image)) < 0.2


def test_checks_and_scores_tell_other_dynamics_from_the_fitted_ones(fit, blob):
    alike = blob.transitions(20, seed=2)
    other = be.Transitions(alike.observation, 0.7 * alike.action, alike.next_observation)
    fitting, failing = (fit.check("median error by step", n=50, data=data).table for data in (alike, other))
    assert len(fitting) == 10
    assert fitting["p_value"].median() > 0.05
    assert (failing["p_value"] < 0.02).all()
    scores = [fit.log_predictive(data) for data in (alike, other)]
    assert len(scores[0]) == 200
    assert (scores[0] > scores[1]).mean() > 0.7


def test_simulated_transitions_have_next_images_like_the_real_ones(fit):
    before = fit.data.next_observation.copy()
    first, second = (each.next_observation.astype(float) for each in fit.simulate(2))
    np.testing.assert_array_equal(fit.data.next_observation, before)
    assert (first != second).any()
    assert (first - before).var() < 0.5 * (fit.data.observation.astype(float) - before).var()


def test_a_saved_fit_answers_alike_and_extends(fit, blob, plan, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded, image = be.load(tmp_path / "fit.nc"), blob.draw(START)
    assert repr(loaded) == repr(fit)
    pd.testing.assert_frame_equal(loaded.embedding(), fit.embedding())
    xr.testing.assert_identical(loaded.rollout(image, plan), fit.rollout(image, plan.actions))
    np.testing.assert_array_equal(loaded.decode([0, 0]), fit.decode([0, 0]))
    longer, same = (each.extend(5, progress=False).idata.posterior["last_layer"] for each in (loaded, fit))
    xr.testing.assert_equal(longer, same)
    np.testing.assert_array_equal(longer[:, :-5], fit.idata.posterior["last_layer"])


def test_plots_show_the_map_and_a_forecast(fit, runs):
    images, actions = runs[1][0], runs[2][0]
    assert [ax.get_title("left") for ax in fit.plot().axes if ax.get_title("left")] == ["column 0", "column 1"]
    assert len(fit.plot_bands(fit.rollout(images[0], actions), images).axes) == 2


@pytest.mark.slow
def test_the_report_shows_a_run_and_the_checks(fit, tmp_path):
    page = fit.report(tmp_path / "fit.html").read_text()
    assert "A held-out run" in page
    assert "median error by step" in page


IMAGE = np.eye(12)
MISTAKES = {
    r"shape \(12, 12\)": lambda fit: fit.encode(np.eye(11)),
    "no images": lambda fit: fit.encode(np.empty((0, 12, 12))),
    "Image 1, counting from 0, is all NaN": lambda fit: fit.encode([IMAGE, IMAGE * np.nan]),
    "A code is 2 numbers": lambda fit: fit.decode([1, 2, 3]),
    "`codes` must be finite": lambda fit: fit.decode([1, np.nan]),
    "`codes` must be an array": lambda fit: fit.decode([[1, 2], [3]]),
    "not 2 of them": lambda fit: fit.rollout([IMAGE, IMAGE], STILL),
    r"\(steps, 2\)": lambda fit: fit.rollout(IMAGE, STILL.T),
    "Action 1": lambda fit: fit.rollout(IMAGE, [[0, 0], [0, np.inf]]),
    "`seed`": lambda fit: fit.rollout(IMAGE, STILL, seed=-1),
    "nothing to track": lambda fit: fit.track([None] * 11, STILL),
    "an action between each two": lambda fit: fit.track([IMAGE] * 3, STILL),
    "`horizon`": lambda fit: fit.plan(IMAGE, IMAGE, 0),
    "`effort`": lambda fit: fit.task(IMAGE, effort=-1),
    "`avoid` must be a list": lambda fit: fit.task(IMAGE, avoid=None),
    "stack of different images": lambda fit: fit.task(IMAGE, avoid=[IMAGE]),
    "list or a dict of plans": lambda fit: fit.rank_plans(IMAGE, IMAGE, None),
    r"one length.*\[3, 10\]": lambda fit: fit.rank_plans(IMAGE, IMAGE, [STILL, STILL[:3]]),
    "takes Transitions, not ndarray": lambda fit: fit.log_predictive(IMAGE),
    "Given: .*11 x 11": lambda fit: fit.check(
        data=(images := fit.data.observation[..., 1:, 1:], fit.data.action, images)
    ),
    "fitted data only": lambda fit: fit.check({"length": len}, data=fit.data),
    "`colours` must be a table": lambda fit: fit.plot("row"),
    "result of `rollout` or `track`": lambda fit: fit.plot_bands(STILL),
    "at least 20 transitions, not 5": lambda fit: fit.model.fit(fit.data.take(range(5))),
    "`chains`": lambda fit: fit.model.fit(fit.data, chains=0),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(fit, message):
    with pytest.raises(be.DataError, match=message):
        MISTAKES[message](fit)


def test_colours_must_be_numbers(fit):
    with pytest.raises(ValueError, match="'kind' of colours"):
        fit.plot(pd.DataFrame({"kind": ["a"] * 600}))
