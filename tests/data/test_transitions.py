from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesembed as be


def recording(n=24):
    """Colour frames of two runs, the second from row 10."""
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (n + 2, 6, 7, 3), np.uint8)
    starts = np.delete(np.arange(n + 1), 10)
    return {"observation": frames[starts], "action": rng.normal(size=n), "next_observation": frames[starts + 1]}


class Counter:
    """Lights one more pixel at each step, in one buffer, and ends at the fifth."""

    state_names = ("count",)

    def __init__(self, low=(-1, 2), high=(1, 5)):
        self.observation_space = SimpleNamespace(low=0, high=1, shape=(5, 5), dtype=np.float32)
        self.action_space = SimpleNamespace(low=np.array(low), high=np.array(high), shape=(2,), dtype=np.float32)
        self.image, self.count, self.actions = np.zeros((5, 5), np.float32), np.zeros(1, int), []

    def reset(self, seed=None):
        self.image[:], self.count[:] = 0, 0
        return self.image, {"state": self.count}

    def step(self, action):
        self.actions.append(action)
        self.image.flat[self.count] = 1
        self.count += 1
        return self.image, 0.0, self.count[0] == 5, False, {"state": self.count}


def test_arrays_are_copied_and_described():
    arrays = recording()
    data = be.Transitions(**arrays, low=-4, high=[4])
    np.testing.assert_array_equal(data.as_given(data.next_observation), arrays["next_observation"])
    np.testing.assert_array_equal(data.action, arrays["action"][:, None].astype(np.float32), strict=True)
    assert data.episode.tolist() == [0] * 10 + [1] * 14
    assert repr(data) == (
        "Transitions: 24 transitions in 2 episodes. Images are 6 x 7 with 3 channels, and actions lie in [-4, 4]."
    )
    for name, array in arrays.items():
        assert not np.shares_memory(array, getattr(data, name))
        np.testing.assert_array_equal(array, recording()[name])
    plain = be.Transitions(**arrays)
    assert (plain.low, plain.high, plain.state) == (data.action.min(), data.action.max(), None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action": np.ones(23)}, "24 rows, but `action` has 23"),
        ({"state": np.ones((5, 2))}, "`state` has 5"),
        ({name: array[:19] for name, array in recording().items()}, "at least 20"),
        ({"action": [0.0] * 23 + [np.nan]}, "Row 23 of `action`"),
        ({"action": ["left"] * 24}, "numbers"),
        ({"next_observation": np.ones((24, 6, 7))}, r"shape \(6, 7\)"),
        ({"next_observation": recording()["next_observation"] / 255}, "on 0-1"),
        ({"observation": np.full((24, 6, 7, 3), 90)}, "same image"),
        ({"low": [0, 0]}, "`low` must be a finite number"),
        ({"high": np.inf}, "`high` must be a finite number"),
        ({"low": 1, "high": 0}, "must not exceed"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    with pytest.raises(be.DataError, match=message):
        be.Transitions(**recording() | change)


def test_taking_rows_finds_the_episodes_again():
    data = be.Transitions(**recording(), state=np.arange(24))
    assert data.episode[-1] == 1
    part = data.take([3, 4, 6, 9, 10])
    assert part.episode.tolist() == [0, 0, 1, 2, 3]
    assert part.state[0].tolist() == [3, 4, 6, 9, 10]
    assert part.high == data.high
    assert [len(data.take(rows)) for rows in (5, slice(4), data.episode == 1)] == [1, 4, 14]
    with pytest.raises(be.DataError, match="out of bounds"):
        data.take([24])


@pytest.mark.parametrize("rows", [slice(None), [7], [5, 2, 3]])
def test_a_file_holds_each_frame_once_and_gives_everything_back(rows, tmp_path):
    state = pd.DataFrame({"angle": np.arange(24.0), 3: 1.0}) if rows != [7] else None
    data = be.Transitions(**recording(), state=state).take(rows)
    xr.DataTree.from_dict({"data": data.to_dataset()}).to_netcdf(tmp_path / "data.nc", engine="h5netcdf")
    stored = xr.load_datatree(tmp_path / "data.nc", engine="h5netcdf")["data"].to_dataset()
    loaded = be.Transitions.from_dataset(stored)
    assert stored["observation"].encoding["zlib"]
    assert len(stored["last_observation"]) == data.episode[-1] + 1
    assert loaded.layout == data.layout
    for name in ("observation", "action", "next_observation", "low", "high", "episode"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(data, name), strict=True)
    assert loaded.state is None if state is None else loaded.state.equals(data.state)


@pytest.mark.parametrize(("episode_steps", "length"), [(3, 3), (12, 5)])
def test_collecting_copies_buffers_and_resets(episode_steps, length):
    env = Counter()
    data = be.Transitions.from_env(env, 30, episode_steps=episode_steps)
    counts = np.arange(30) % length
    np.testing.assert_array_equal(data.observation.sum(axis=(1, 2, 3)), 255 * counts)
    np.testing.assert_array_equal(data.next_observation.sum(axis=(1, 2, 3)), 255 * (counts + 1))
    np.testing.assert_array_equal(data.state["count"], counts)
    np.testing.assert_array_equal(data.episode, np.arange(30) // length)
    np.testing.assert_array_equal(data.action, env.actions)
    assert (data.low.tolist(), data.high.tolist()) == ([-1, 2], [1, 5])


def test_a_policy_is_clipped_and_an_open_limit_is_the_range_of_the_actions():
    data = be.Transitions.from_env(Counter(), 20, policy=lambda image: [-9, 2 + image.sum()])
    assert data.action[:5].tolist() == [[-1, 2], [-1, 3], [-1, 4], [-1, 5], [-1, 5]]
    data = be.Transitions.from_env(Counter(high=(np.inf, 5)), 20)
    assert data.high.tolist() == [data.action[:, 0].max(), 5]
    with pytest.raises(be.DataError, match="policy must return"):
        be.Transitions.from_env(Counter(), 20, policy=lambda image: 0)


def test_a_wrapped_world_is_collected_by_its_seed():
    env = gym.wrappers.AddRenderObservation(be.control.Plane(render_mode="rgb_array"))
    first, again, other = (
        be.Transitions.from_env(gym.wrappers.FrameStackObservation(env, 2), 20, seed) for seed in (1, 1, 2)
    )
    assert first.observation.shape == (20, 6, 40, 40)
    assert list(first.state) == ["row", "column"]
    assert first.state.equals(again.state)
    assert not first.state.equals(other.state)


@pytest.mark.parametrize(
    ("make", "n", "message"),
    [
        (lambda: gym.make("CartPole-v1"), 20, "must be continuous"),
        (lambda: gym.make("Pendulum-v1"), 20, "AddRenderObservation.*ResizeObservation.*FrameStackObservation"),
        (lambda: gym.make_vec("Pendulum-v1", 2), 20, "one instance"),
        (lambda: "Pendulum-v1", 20, "Gymnasium environment"),
        (Counter, 5, "at least 20"),
        (Counter, 10**9, "limit is 4 GB"),
    ],
)
def test_unusable_environments_are_refused_before_collecting(make, n, message):
    with pytest.raises(be.DataError, match=message):
        be.Transitions.from_env(make(), n)
