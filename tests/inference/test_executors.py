"""Real processes: killed ones, forked ones, and a Dask cluster on loopback."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from distributed import Client, LocalCluster

import bayesembed as be
from bayesembed.inference.executors import each_job

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")

BRIEFLY = {"chains": 2, "draws": 50, "progress": False}


def own_program():
    """A local function, which plain pickle could not send."""
    return be.Program(lambda y: numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Normal()), 1), obs=y))


def same_draws(one, other):
    np.testing.assert_equal(one._run.sites, other._run.sites)


def test_jobs_come_back_in_order_and_take_turns_within_a_process():
    def job(number):
        with numpyro.handlers.seed(rng_seed=number):
            time.sleep(0.01)
            return float(numpyro.sample("x", dist.Normal()))

    with ThreadPoolExecutor(4) as executor:
        assert list(each_job(job, range(8), executor)) == list(map(job, range(8)))


def test_a_jobs_error_reaches_the_caller_and_later_jobs_are_called_off(tmp_path):
    def job(number):
        (tmp_path / str(number)).touch()
        time.sleep(0.05)
        raise be.DataError("no good")

    with ThreadPoolExecutor(1) as executor, pytest.raises(be.DataError, match="no good"):
        list(each_job(job, range(1000), executor))
    assert len(list(tmp_path.iterdir())) < 1000


@pytest.mark.parametrize("executor", [4, "dask", ThreadPoolExecutor])
def test_what_is_no_executor_is_refused(executor):
    with pytest.raises(TypeError, match="`executor` must be"):
        be.LatentSpace().fit(nx.path_graph(3), executor=executor)


def test_what_cannot_be_sent_is_named():
    lock = threading.Lock()
    with ThreadPoolExecutor() as executor, pytest.raises(TypeError, match=r"cannot be sent.*lock"):
        list(each_job(lambda item: lock.locked(), [1], executor))


@posix
@pytest.mark.system
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_pool_of_processes_runs_a_program_after_jax_has_started(method):
    model, data = own_program(), {"y": 1.0}
    here = model.fit(data, **BRIEFLY)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as executor:
        same_draws(model.fit(data, executor=executor, **BRIEFLY), here)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        yield client


@posix
@pytest.mark.system
def test_a_dask_cluster_gives_the_same_draws_though_a_worker_is_killed_on_the_way(client, tmp_path):
    death = tmp_path / "death"

    class Doomed(be.Gibbs):
        """The first worker to get well into the draws is killed in the middle of its round."""

        def sampler(self, target):
            sampler = super().sampler(target)
            draw = sampler.draw

            def draw_or_die(state, steps, rng):
                batch = draw(state, steps, rng)
                if steps.stop > 400 and not death.exists():
                    death.write_text(str(os.getpid()))
                    os.kill(os.getpid(), signal.SIGKILL)
                return batch

            sampler.draw = draw_or_die
            return sampler

    model, graph, options = be.LatentSpace(), nx.karate_club_graph(), {"draws": 600, "progress": False}
    here, workers = model.fit(graph, engine=be.Gibbs(), **options), client.run(os.getpid).values()
    same_draws(model.fit(graph, engine=Doomed(), executor=client, **options), here)
    assert int(death.read_text()) in workers


@pytest.mark.system
def test_a_dask_cluster_takes_folds_and_calibration_runs(client, quick_fit):
    fit = quick_fit(nx.florentine_families_graph())

    def results(executor):
        folds = fit.loo(folds=3, refit="all", progress=False, executor=executor)
        return folds.pointwise, be.calibrate(own_program(), {"y": 1.0}, n=3, executor=executor, **BRIEFLY).ranks

    for there, here in zip(results(client), results(None), strict=True):
        assert there.equals(here)


@posix
@pytest.mark.system
def test_a_killed_process_goes_on_from_its_checkpoint_to_the_draws_of_an_unbroken_run(tmp_path):
    path = tmp_path / "run.npz"
    script = """
import os, signal, sys, networkx as nx, bayesembed as be
from bayesembed.inference import chains, checkpoints

checkpoints.SECONDS_BETWEEN = 0
advance = chains.Chain.advance

def advance_or_die(chain, *arguments):
    if chain.steps > be.Gibbs().warmup and os.path.exists(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
    advance(chain, *arguments)

chains.Chain.advance = advance_or_die
be.LatentSpace().fit(nx.karate_club_graph(), checkpoint=sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, path], capture_output=True).returncode == -signal.SIGKILL
    written = path.read_bytes()
    resumed = be.LatentSpace().fit(nx.karate_club_graph(), checkpoint=path, progress=False)
    assert path.read_bytes() != written
    same_draws(resumed, be.LatentSpace().fit(nx.karate_club_graph(), progress=False))
