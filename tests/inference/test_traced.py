import gc

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

from bayesembed.inference import executables
from bayesembed.inference.engine import Target
from bayesembed.inference.traced import TracedDensity, precompile


def test_a_targets_start_sets_its_sites_and_leaves_the_others_random():
    def program():
        numpyro.sample("scale", dist.HalfNormal())
        numpyro.sample("shares", dist.Dirichlet(np.ones(3)))

    density = TracedDensity(Target(program, {}, start=lambda rng: {"shares": np.array([0.7, 0.2, 0.1])}))
    rng = np.random.default_rng(0)
    sites = density.sites(np.stack([density.start(rng), density.start(rng)]))
    np.testing.assert_allclose(sites["shares"], [[0.7, 0.2, 0.1]] * 2)
    assert sites["scale"][0] != sites["scale"][1]


@pytest.mark.system
def test_compiled_programs_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(executables, "_MOST_KEPT", 4)
    monkeypatch.setattr(executables, "_executables", {})

    def executables_after(mean):
        TracedDensity(Target(lambda: numpyro.sample("x", dist.Normal(mean)), {}))
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    counts = list(map(executables_after, (0.5, 1.5, 2.5, 3.5, 4.5)))
    assert counts[0] < counts[2] == counts[4]


@pytest.mark.parametrize("hidden", ["plainly", "in a jitted function", "in a callback"])
def test_closures_over_other_data_get_their_own_values(hidden):
    def total_of(data):
        ways = {
            "plainly": lambda x: x @ data,
            "in a jitted function": jax.jit(lambda x: x @ data),
            "in a callback": lambda x: jax.pure_callback(lambda x: np.float32(x @ data), np.float32(0), x),
        }
        return precompile(jax.jit(lambda x: ways[hidden](x)), np.ones(500))(np.ones(500))

    assert [total_of(np.arange(500.0) % size) for size in (2, 5)] == [250, 1000]


def test_functions_that_use_different_arguments_are_told_apart():
    given = np.float64(1), np.float64(2)
    assert [precompile(jax.jit(pick), *given)(*given) for pick in (lambda x, y: -x, lambda x, y: -y)] == [-1, -2]
