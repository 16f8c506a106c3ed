import _thread
import contextlib
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesembed.inference import driver
from bayesembed.inference.checkpoints import Checkpoint
from bayesembed.inference.engine import Batch, Engine, Target
from bayesembed.numerics.arrays import stack_padded


@dataclass(frozen=True)
class Walk(Engine):
    """A random walk that records its step numbers, and calls `on_draw` with each stretch of them."""

    on_draw: object = None
    warmup: int = 7
    max_draws: int = 5000
    width: int = 1
    name = "walk"
    first_check = 10

    def sampler(self, target):
        return self

    def start(self, rng):
        return {"x": rng.normal(size=1)}

    def warm(self, state, steps, rng):
        for _ in steps:
            state["x"] += rng.normal()

    def draw(self, state, steps, rng):
        if self.on_draw:
            self.on_draw(steps)
        path = np.cumsum([state["x"][0], *rng.normal(size=len(steps))])[1:]
        state["x"][0] = path[-1]
        return Batch({"x": np.outer(path, np.ones(self.width))}, {"step": np.array(steps)})


def run(engine=None, *, chains=3, draws=None, seed=0, enough=lambda sites: False, memory=2**28, **controls):
    controls = driver.Controls(**{"progress": False} | controls)
    target = Target(None, {}, memory=memory)
    return driver.run(engine or Walk(), target, chains=chains, draws=draws, seed=seed, enough=enough, controls=controls)


@settings(deadline=None, derandomize=True, max_examples=25)
@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 5))
def test_a_resumed_run_equals_an_unbroken_one_on_any_number_of_threads(first, more, threads):
    short = run(draws=first, threads=threads)
    resumed = driver.resume(short, None, more, driver.Controls(progress=False))
    np.testing.assert_array_equal(resumed.sites["x"], run(draws=first + more, threads=1).sites["x"])
    again = driver.resume(short, None, more, driver.Controls(progress=False))
    np.testing.assert_array_equal(again.sites["x"], resumed.sites["x"])


def test_sites_that_change_shape_are_padded_with_zeros():
    class Growing(Walk):
        def draw(self, state, steps, rng):
            sizes = rng.integers(1, 6, len(steps))
            squares = stack_padded([np.ones((size, size)) for size in sizes])
            return Batch({"square": squares, "size": sizes}, {})

    sites = run(Growing(), draws=6).sites
    inside = np.arange(sites["size"].max()) < sites["size"][..., None]
    np.testing.assert_array_equal(sites["square"], inside[..., None] & inside[..., None, :])


def test_chains_and_seeds_have_their_own_streams():
    ends = [run(draws=5, seed=seed).sites["x"][:, -1, 0] for seed in (0, 1)]
    assert len(np.unique(ends)) == 6


def test_chains_run_at_the_same_time():
    meeting = threading.Barrier(2, timeout=30)
    assert run(Walk(lambda steps: meeting.wait()), chains=2, threads=2, draws=10).shape == (2, 10)


def test_sampling_stops_at_the_first_check_that_passes():
    result = run(enough=lambda sites: sites["x"].shape[1] > 20)
    assert (result.shape, result.ending) == ((3, 22), "complete")


def test_a_spent_budget_leaves_evenly_thinned_draws_within_the_memory_budget():
    memory = 3 * 100 * 8 * 50
    result = run(Walk(width=100), memory=memory)
    assert result.ending == "budget"
    assert result.sites["x"].nbytes <= memory
    assert result.steps >= 5007
    unthinned = run(Walk(width=100), draws=result.steps - 7 + 2 * result.stride).sites["x"]
    resumed = driver.resume(result, None, 2, driver.Controls(progress=False))
    np.testing.assert_array_equal(resumed.sites["x"], unthinned[:, result.stride - 1 :: result.stride])


def test_an_interrupt_keeps_a_prefix_that_can_be_resumed():
    once = threading.Lock()

    def interrupt(steps):
        if steps.stop > 100 and once.acquire(blocking=False):
            _thread.interrupt_main()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
    try:
        result = run(Walk(interrupt), draws=10**7)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert result.ending == "interrupt"
    resumed = driver.resume(result, None, 5, driver.Controls(progress=False))
    np.testing.assert_array_equal(resumed.sites["x"], run(draws=result.shape[1] + 5).sites["x"])


def test_an_interrupt_before_any_draw_is_raised():
    class Interrupted(Walk):
        def warm(self, state, steps, rng):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(Interrupted(), draws=10)


def test_a_time_limit_cuts_the_warm_up_and_still_gives_draws():
    result = run(Walk(warmup=10**9), draws=10**9, max_time=1e-9)
    assert (result.ending, result.warmed) == ("time", False)
    assert result.shape[1] >= driver.FEWEST_KEPT


def test_an_engines_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run(Walk(lambda steps: 1 / 0), draws=10)


def test_progress_is_text_and_can_be_switched_off(capsys):
    run(draws=10, progress=True)
    assert "17/17" in "".join(capsys.readouterr())
    run(draws=10)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    "bad", [{"chains": 0}, {"draws": 0}, {"draws": 2.5}, {"seed": -1}, {"threads": 0}, {"max_time": 0}]
)
def test_bad_controls_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        run(**bad)


class Killed(Exception):
    pass


@pytest.fixture(scope="module")
def after_every_round():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "is_due", True)
        yield


def assert_same(one, other):
    np.testing.assert_equal(*(vars(each) | {"engine": None, "sampler": None} for each in (one, other)))


@settings(deadline=None, derandomize=True, max_examples=25)
@given(
    st.lists(st.integers(0, 320), min_size=1, max_size=3).map(sorted),
    st.sampled_from([None, 300]),
    st.booleans(),
    st.booleans(),
)
def test_a_run_that_dies_anywhere_goes_on_from_its_checkpoint_to_the_same_end(
    tmp_path_factory, after_every_round, deaths, draws, converges, exact
):
    class Mortal(Walk):
        def warm(self, state, steps, rng):
            super().warm(state, steps, rng)
            self.on_draw(steps)

    Mortal.exact, path, made = exact, tmp_path_factory.mktemp("run") / "checkpoint", []
    # The room is for 20 draws, so the run thins several times.
    options = {"draws": draws, "memory": 3 * 8 * 20, "enough": lambda sites: converges and np.ptp(sites["x"]) > 25}

    def run_until(death):
        def on_draw(steps):
            if steps.stop > death:
                raise Killed
            made.extend(steps)

        return run(Mortal(on_draw, max_draws=300), checkpoint=Checkpoint(path, {}), **options)

    for death in deaths:
        with contextlib.suppress(Killed):
            run_until(death)
    resumed = run_until(np.inf)
    assert len(made) == 3 * resumed.steps  # no step was made twice
    assert_same(resumed, run(Mortal(lambda steps: None, max_draws=300), **options))


def test_time_limits_add_up_to_an_unbroken_run_even_in_the_warm_up(tmp_path):
    def stint(max_time):
        return run(draws=20, max_time=max_time, checkpoint=Checkpoint(tmp_path / "run", {}))

    assert [stint(1e-9).warmed for _ in range(8)] == [False] * 6 + [True] * 2  # each makes one step of seven
    assert_same(stint(None), run(draws=20))


def test_a_checkpoint_that_cannot_be_written_does_not_end_the_run(tmp_path):
    (tmp_path / "gone").mkdir()
    checkpoint = Checkpoint(tmp_path / "gone" / "run", {})
    (tmp_path / "gone").rmdir()
    with pytest.warns(UserWarning, match="checkpoint is out of date"):
        assert run(draws=5, checkpoint=checkpoint).shape == (3, 5)


def test_chains_on_an_executor_give_the_same_draws_and_its_threads_make_them():
    options = {"memory": 3 * 8 * 20}

    def on_draw(steps):
        assert threading.current_thread().name.startswith("mine")

    with ThreadPoolExecutor(2, "mine") as executor:
        assert_same(
            run(Walk(on_draw, max_draws=200), executor=executor, **options), run(Walk(max_draws=200), **options)
        )


def test_a_sampler_in_lockstep_stays_on_this_thread_and_refuses_a_clock():
    class InStep(Walk):
        lockstep = True

    seen = []
    run(InStep(lambda steps: seen.append((threading.current_thread(), len(steps)))), chains=2, draws=70)
    assert seen == [(threading.current_thread(), count) for count in (64, 64, 6, 6)]
    with pytest.raises(ValueError, match="cannot take `max_time`"):
        run(InStep(), max_time=10)
