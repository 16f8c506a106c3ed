"""Every model, on each of its engines, can be moved to a worker or to a file at any step."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pytest
from cases import CASES, MODELS

from bayesembed.inference import crews
from bayesembed.inference.checkpoints import Checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")

RUNS = [
    pytest.param(name, engine, marks=pytest.mark.system if engine == CASES[name].engine else pytest.mark.slow)
    for name in MODELS
    for engine in CASES[name].model.engines
]


class Killed(Exception):
    pass


@pytest.mark.parametrize(("name", "engine"), RUNS)
def test_a_run_that_keeps_dying_and_changing_workers_gives_the_same_draws(name, engine, tmp_path, monkeypatch):
    case, path, write, writes = CASES[name], tmp_path / "run", Checkpoint.write, itertools.count(1)
    if name == "StateSpace" and engine != "kalman":  # which alone has something to do without a prior
        case = replace(case, model=replace(case.model, observation_cov=dist.LogNormal()))
    unbroken = case.fit(engine, draws=6)

    def write_and_die(checkpoint, stage):
        write(checkpoint, stage)
        if next(writes) in (2, 5):  # in the warm-up, and for most models after it
            raise Killed

    monkeypatch.setattr(Checkpoint, "is_due", True)
    monkeypatch.setattr(Checkpoint, "write", write_and_die)
    monkeypatch.setattr(crews._Workers, "round_seconds", 1e9)
    with ThreadPoolExecutor(2) as executor:
        while True:
            monkeypatch.setattr(crews, "_samplers", {})
            try:
                broken = case.fit(engine, draws=6, checkpoint=path, executor=executor)
                break
            except Killed:
                pass
        np.testing.assert_equal(broken._run.sites, unbroken._run.sites)
        case.answer(broken)  # which fills its caches
        longer = broken.extend(2, progress=False, executor=executor)
    np.testing.assert_equal(longer._run.sites, unbroken.extend(2, progress=False)._run.sites)
