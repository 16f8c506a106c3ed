import gymnasium
import numpy as np
import pytest

import bayesembed as be
from bayesembed.control import Plane, evaluate, run


class Reader:
    """Stands in for a fit. It finds the plane's agent in a picture, and believes it to be `error` further on."""

    def __init__(self, error=0):
        self.error, self.looks = error, 0
        self.scenery = np.minimum(Plane().observe([3, 3]), Plane().goal)

    def encode(self, observations):
        self.looks += 1
        return np.array([np.argwhere(each > self.scenery).mean(axis=0)[1:] + 0.5 + self.error for each in observations])

    def task(self, goal, avoid=(), effort=None):
        self.asked = goal, avoid, effort
        return Plane().task


def test_a_faithful_fit_does_as_well_as_the_reference():
    fit, world = Reader(), Plane()
    table = evaluate(fit, world, episodes=3)
    assert list(table) == ["success", "cost", "reference_cost", "reference_success"]
    assert table.success.tolist() == table.reference_success.tolist() == [True] * 3
    assert table.cost.to_numpy() == pytest.approx(table.reference_cost.to_numpy(), rel=0.1)
    assert table.reference_cost.nunique() == 3
    for given, wanted in zip(fit.asked, (world.goal, world.obstacles, world.effort), strict=True):
        assert np.array_equal(given, wanted)


def test_a_mistaken_fit_fails_and_leaves_the_reference_alone():
    good, bad = (evaluate(Reader(error), Plane(), episodes=2) for error in (0, 6))
    assert not bad.success.any()
    assert (bad.cost > bad.reference_cost).all()
    assert bad.reference_cost.equals(good.reference_cost)


def test_a_run_replays_a_row():
    world = Plane()
    row = evaluate(Reader(), world, episodes=2, seed=3).loc[1]
    episode, reference = (run(fit, world, seed=3, episode=1) for fit in (Reader(), None))
    assert (episode.cost, reference.cost) == (row.cost, row.reference_cost)
    assert np.array_equal(episode.states[0], reference.states[0])
    assert np.array_equal(episode.observations, [world.observe(state) for state in episode.states])
    world.reset(options={"state": episode.states[0]})
    assert episode.cost == pytest.approx(-sum(world.step(action)[1] for action in episode.actions))
    assert episode.animate() is not None


@pytest.mark.parametrize(("open_loop", "steps", "looks"), [(None, 40, 1), (False, 40, 40), (True, 90, 3)])
def test_open_loop_looks_once_for_each_plan(open_loop, steps, looks):
    fit, world = Reader(), Plane()
    world.steps = steps
    assert len(run(fit, world, open_loop=open_loop, horizon=40).actions) == steps
    assert fit.looks == looks


def test_the_callers_world_is_left_as_it_was():
    used, untouched = gymnasium.wrappers.TimeLimit(Plane(), 5), Plane()
    used.reset(seed=1), untouched.reset(seed=1)
    assert run(None, used).success
    assert np.array_equal(used.unwrapped.state, untouched.state)
    assert np.array_equal(used.reset()[1]["state"], untouched.reset()[1]["state"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate(Reader(), gymnasium.make("Pendulum-v1")), "must be a World"),
        (lambda: evaluate(Reader(), Plane), "must be a World"),
        (lambda: evaluate(Reader(), gymnasium.wrappers.FrameStackObservation(Plane(), 2)), "changes observations"),
        (lambda: evaluate(Reader(), gymnasium.wrappers.TransformAction(Plane(), abs, None)), "changes observations"),
        (lambda: evaluate(Reader(), be.control.Pendulum()), "actions have 2 parts"),
        (lambda: evaluate("fit", Plane()), "`encode` and `task`"),
        (lambda: evaluate(Reader(), Plane(), episodes=0), "`episodes`"),
        (lambda: run(Reader(), Plane(), horizon=0), "`horizon`"),
        (lambda: run(Reader(), Plane(), seed=-1), "`seed`"),
        (lambda: run(Reader(), Plane(), open_loop="no"), "`open_loop`"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(be.DataError, match=message):
        call()


@pytest.mark.slow
@pytest.mark.parametrize("planner", ["ilqr", "aico"])
@pytest.mark.parametrize("name", ["Plane", "Pendulum", "CartPole", "Arm"])
def test_the_reference_always_succeeds(name, planner):
    world = getattr(be.control, name)()
    assert all(run(None, world, episode=episode, planner=planner).success for episode in range(30))
