import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import bayesembed as be

SCENES = Path(__file__).with_name("sharded_scenes.py")
BRIEF = {"chains": 2, "draws": 5, "progress": False}
PATIENCE = 900  # seconds

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")


def mean(y, batch=None):
    centre = numpyro.sample("centre", dist.Normal())
    with numpyro.plate("row", len(y), subsample_size=batch) as rows:
        numpyro.sample("y", dist.Normal(centre), obs=y[rows])


@pytest.mark.system
def test_one_device_makes_the_unsharded_draws_and_the_setting_is_saved(tmp_path):
    model, data = be.Program(mean), {"y": np.arange(9.0), "batch": 4}
    plain, split = (model.fit(data, engine=be.SVI(20, sharded=choice), **BRIEF) for choice in (False, True))
    np.testing.assert_allclose(split.idata.posterior["centre"], plain.idata.posterior["centre"])
    split.save(tmp_path / "fit.nc")
    assert be.load(tmp_path / "fit.nc").engine == be.SVI(20, sharded=True)


def test_a_model_without_minibatches_is_refused():
    with pytest.raises(be.DataError, match="this model has none"):
        be.Program(mean).fit({"y": np.arange(9.0)}, engine=be.SVI(sharded=True), **BRIEF)


@pytest.mark.parametrize("setting", [2, "yes", None])
def test_the_setting_is_true_or_false(setting):
    with pytest.raises(be.DataError, match="True or False"):
        be.SVI(sharded=setting)


def test_a_time_limit_is_refused_since_processes_would_stop_at_different_steps():
    with pytest.raises(ValueError, match="max_time"):
        be.LatentSpace().fit(nx.path_graph(5), engine=be.SVI(sharded=True), max_time=60, **BRIEF)


def run_scenes(folder, devices, *arguments):
    """Start a process for each tuple of arguments, and return the fits of each."""
    processes, deadline = [], time.monotonic() + PATIENCE
    try:
        for number, own in enumerate(arguments):
            settings = {
                "XLA_FLAGS": f"--xla_force_host_platform_device_count={devices}",
                "JAX_PLATFORMS": "cpu",
                "PYTHONPATH": str(Path(be.__file__).parents[1]),
                "PYTHONHASHSEED": str(number + 1),
            }
            usual = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
            with (folder / f"{number}.log").open("w") as log:
                command = [sys.executable, SCENES, folder / f"{number}.npz", *map(str, own)]
                processes.append(subprocess.Popen(command, env=usual | settings, stdout=log, stderr=log))
        # One that fails would leave the other waiting.
        while None in (codes := [each.poll() for each in processes]) and not any(codes) and time.monotonic() < deadline:
            time.sleep(0.2)
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert set(codes) == {0}, "\n".join(log.read_text() for log in sorted(folder.glob("*.log")))
    return [dict(np.load(results)) for results in folder.glob("*.npz")]


def run_in_two_processes(folder, scenes):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    first, second = run_scenes(folder, 1, (scenes, port, 0), (scenes, port, 1))
    assert first
    assert all(np.isfinite(fit).all() for fit in first.values())
    np.testing.assert_equal(first, second)


@pytest.mark.system
def test_three_devices_in_one_process(tmp_path):
    scenes = """
        each_device_takes_its_share_of_the_same_gradient
        networks_train_as_on_one_device
        a_network_gets_the_same_gradient_in_shares
        too_little_to_split_is_refused
    """
    run_scenes(tmp_path, 3, (scenes,))


@pytest.mark.system
def test_two_processes_on_loopback_end_with_the_same_fits(tmp_path):
    scenes = """
        unlike_calls_fail_in_every_process
        each_device_takes_its_share_of_the_same_gradient
        a_regression_matches_its_closed_form
        networks_train_as_on_one_device
        a_network_gets_the_same_gradient_in_shares
        a_network_is_fitted
    """
    run_in_two_processes(tmp_path, scenes)


@pytest.mark.slow
def test_two_processes_train_the_same_e2c(tmp_path):
    run_in_two_processes(tmp_path, "e2c_goes_through_all_its_stages")
