import importlib
import sys

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from bayesembed.control import Arm, CartPole, Pendulum, Plane
from bayesembed.control.worlds import arm, cart_pole
from bayesembed.control.worlds.drawing import draw_line

WORLDS = pytest.mark.parametrize("kind", [Plane, Pendulum, CartPole, Arm])


def random_moves(world, count=20):
    rng = np.random.default_rng(0)
    return [(world.anywhere(rng), world.strength * rng.uniform(-1, 1, world.action_size)) for _ in range(count)]


def step_from(world, state, action):
    world.reset(options={"state": state})
    return world.step(action)


@WORLDS
@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|not having a spec)")
def test_worlds_are_gymnasium_environments(kind):
    world = kind(render_mode="rgb_array")
    check_env(world)
    assert world.render().shape == (*world.image_shape[1:], 3)
    with pytest.raises(ValueError, match="finite values"):
        world.step(np.full(world.action_size, np.nan))


@WORLDS
def test_the_task_has_the_physics_and_the_cost_of_stepping(kind):
    world, traces = kind(), []

    @jax.jit
    def plan(task, state, action):
        traces.append(task)
        return (moved := task.dynamics(state, action)), task.cost(moved, action)

    for state, action in random_moves(world):
        moved, cost = plan(kind().task, state, action)
        _, reward, _, _, info = step_from(world, state, action)
        if world.allows(np.asarray(moved)):
            np.testing.assert_allclose(info["state"], moved, atol=1e-4)
            assert -reward == pytest.approx(float(cost), rel=1e-4)
    assert len(traces) == 1


@WORLDS
def test_resting_at_the_goal_is_free_and_succeeds_until_time_is_up(kind):
    world = kind()
    world.reset(options={"state": world.goal_state})
    images, rewards, _, truncated, infos = zip(
        *(world.step([0] * world.action_size) for _ in range(world.steps)), strict=True
    )
    assert truncated.index(True) == world.steps - 1
    assert not any(rewards)
    np.testing.assert_array_equal(images[-1], world.goal)
    states = [info["state"] for info in infos]
    assert world.succeeded(states)
    assert not world.succeeded([*states, states[-1] - 1.5])


@pytest.mark.parametrize("kind", [Pendulum, CartPole, Arm])
def test_the_earlier_frame_is_the_one_shown_before_even_at_a_stop(kind):
    world = kind()
    before, _ = world.reset(seed=0)
    for _ in range(25):
        after, *_ = world.step(np.full(world.action_size, 99))
        np.testing.assert_allclose(after[0], before[1].astype(int), atol=1)
        before = after
    if kind is not Pendulum:
        assert world.state[0] == pytest.approx(arm.LIMIT if kind is Arm else cart_pole.STOP)


def test_the_pendulum_moves_as_gymnasiums_does():
    world, theirs = Pendulum(), gym.make("Pendulum-v1").unwrapped
    for state, action in [*random_moves(world), (np.array([1.5, 7.9]), np.array([5.0]))]:
        theirs.state = state
        theirs.step(action)
        np.testing.assert_allclose(step_from(world, state, action)[-1]["state"], theirs.state)


def test_the_cart_pole_moves_as_gymnasiums_does_and_ends_when_it_falls():
    world, theirs = CartPole(), gym.make("CartPole-v1").unwrapped
    theirs.tau, theirs.length, theirs.polemass_length, theirs.kinematics_integrator = 0.08, 0.75, 0.075, "semi-implicit"
    for state, action in random_moves(world):
        theirs.state, theirs.force_mag, theirs.steps_beyond_terminated = state[[0, 2, 1, 3]], action[0], None
        theirs.step(1)
        np.testing.assert_allclose(step_from(world, state, action)[-1]["state"][[0, 2, 1, 3]], theirs.state)
    assert [step_from(world, [0, angle, 0, 0], 0)[2] for angle in (1.4, -1.6)] == [False, True]


def test_the_arm_obeys_newtons_laws_for_a_chain_of_beads():
    along = (np.arange(200) + 0.5) / 200

    def beads(angles):
        links = np.exp(1j * np.cumsum(angles))
        return ((np.cumsum(links) - links)[:, None] + links[:, None] * along).ravel()

    for state, torques in random_moves(Arm()):
        angles, speeds, h = 0.7 * state[:3], state[3:], 1e-4
        new_speeds = Arm.move(np.concat([angles, speeds]), torques)[3:]
        change = (new_speeds - speeds) / Arm.dt
        earlier, now, later = (beads(angles + t * speeds + t**2 / 2 * change) for t in (-h, 0, h))
        forces = arm.LINK_MASS / len(along) * (earlier - 2 * now + later) / h**2
        levers = np.array([(beads(angles + h * e) - beads(angles - h * e)) / (2 * h) for e in np.eye(3)])
        needed = (levers.conj() @ forces).real + arm.MOTOR_INERTIA * change + arm.DAMPING * new_speeds
        np.testing.assert_allclose(needed, torques, atol=1e-4)


def test_the_plane_has_walls_and_refuses_moves_into_obstacles():
    world = Plane()
    assert step_from(world, [2, 37], [-3, 3])[-1]["state"].tolist() == [1.5, 38.5]
    _, reward, _, _, info = step_from(world, [7.5, 20.5], [2, 0])
    assert info["state"].tolist() == [7.5, 20.5]
    assert -reward == pytest.approx(0.1 * (29.5**2 + 16.5**2) + 2**2 + 400 * (1 - 3 / 4) ** 2)
    assert world.cost([[0, 0], [37, 36], [37, 37]], [[1, 0], [0, 2]]) == pytest.approx(5.1)


def test_the_plane_outlines_each_obstacle_with_the_agent():
    world = Plane()
    scenery = world.goal & world.observe([3, 3])
    outline = np.array([np.argwhere(image[0] > scenery[0]).mean(axis=0) + 0.5 for image in world.obstacles[4]])
    assert (len(world.obstacles), len(outline)) == (6, 8)
    np.testing.assert_allclose(np.linalg.norm(outline - (10.5, 20.5), axis=1), 4, atol=0.25)


def test_effort_is_relative_to_the_mean_cost_of_a_state():
    assert Pendulum().effort == pytest.approx(0.01 * 2**2 / (2 + 0.1 * 8**2 / 3), rel=0.05)  # 4 standard errors


def test_a_line_has_the_area_and_the_centre_of_its_shape():
    ends = [8.3 + 20.1j, 21.7 + 9.4j]
    image = draw_line(np.zeros((30, 30), np.uint8), ends, 4) / 255
    rows, columns = np.indices(image.shape) + 0.5
    assert image.sum() == pytest.approx(4 * abs(ends[1] - ends[0]) + np.pi * 2**2, rel=0.01)
    assert np.average(columns + 1j * rows, weights=image) == pytest.approx(np.mean(ends), abs=0.05)
    assert not draw_line(np.zeros((5, 5), np.uint8), [-20 + 2j, -9 + 40j], 4).any()


def test_without_gymnasium_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    monkeypatch.delitem(sys.modules, "bayesembed.control.world")
    with pytest.raises(ImportError, match=r"pip install 'bayesembed\[control\]'"):
        importlib.import_module("bayesembed.control.world")
