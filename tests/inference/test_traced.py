import gc

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

from bayesembed.inference import traced
from bayesembed.inference.engine import Target
from bayesembed.inference.traced import TracedDensity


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
    monkeypatch.setattr(traced, "_MOST_VERSIONS", 2)
    monkeypatch.setattr(traced, "_versions", {})

    def executables_after(mean):
        TracedDensity(Target(lambda: numpyro.sample("x", dist.Normal(mean)), {}))
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    counts = list(map(executables_after, (0.0, 1.0, 2.0, 3.0, 4.0)))
    assert counts[2] < counts[3]
    assert counts[4] == counts[2]
