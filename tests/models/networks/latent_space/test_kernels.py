"""Ties each compiled kernel to the NumPyro program's log density."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numba import njit
from numpyro.infer.util import log_density

import bayesembed as be
from bayesembed.models.networks.latent_space import accelerators, replicas
from bayesembed.models.networks.latent_space.layout import N_SCALARS, is_positive
from bayesembed.numerics import lanes

WEIGHTS = {
    "binary": lambda rng, shape: np.ones(shape),
    "count": lambda rng, shape: rng.geometric(0.2, shape).astype(float),
    "positive": lambda rng, shape: rng.lognormal(3, 2, shape),
    "real": lambda rng, shape: rng.normal(-1, 5, shape),
}
CASES = [
    *itertools.product(WEIGHTS, [False, True], [0.2], [True], [2]),
    ("count", False, 1, True, 2),
    ("count", False, 0.2, True, 2, 10**6),
    ("real", True, 1, True, 2),
    ("binary", True, 0.2, False, 3),
    ("count", False, 0.2, False, 3),
]


def make_problem(family, directed, density, popularity, dim, unit=1, n=37):
    rng = np.random.default_rng(0)
    matrix = unit * WEIGHTS[family](rng, (n, n)) * (rng.random((n, n)) < density)
    matrix[rng.random((n, n)) < 0.05] = np.nan
    np.fill_diagonal(matrix, 0)
    matrix = matrix if directed else np.triu(matrix) + np.triu(matrix).T
    problem = be.LatentSpace(dim, popularity=popularity).bind(matrix)
    assert (problem.family.name, problem.family.has_zeros) == (family, density < 1)
    return problem


def program_density(target, sites):
    """With the Jacobian of the logarithm for positive scalars, which is how compiled code holds them."""
    with jax.enable_x64(True):
        values = {site: jnp.asarray(x, float) for site, x in sites.items()}
        value = float(log_density(target.program, (), target.arguments, values)[0])
    return value + sum(np.log(x) for site, x in sites.items() if np.ndim(x) == 0 and is_positive(site))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_fused_density_is_the_programs_after_its_change_of_variables(case):
    target, rng = make_problem(*case).target(), np.random.default_rng(1)
    density = target.compiled().density

    def free(positions):
        sites = density.sites(positions)
        logged = [np.log(x) if x.ndim == 1 and is_positive(site) else x for site, x in sites.items()]
        return np.hstack([x.reshape(len(positions), -1) for x in logged]).astype(float)

    gaps = []
    for _ in range(3):
        position = density.start(rng)
        position += rng.normal(0, 0.3, len(position))
        nudges = 0.02 * np.eye(len(position))
        jacobian = (free(position + nudges) - free(position - nudges)) / 0.04
        sites = {site: x[0] for site, x in density.sites(position[None]).items()}
        gaps.append(
            density.estimate(position, rng)[0] - program_density(target, sites) - np.linalg.slogdet(jacobian)[1]
        )
    assert np.ptp(gaps) < 0.02


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_fused_gradient_is_the_slope_of_the_fused_density(case):
    density, rng = make_problem(*case).target().compiled().density, np.random.default_rng(2)
    position = density.start(rng)
    position += rng.normal(0, 0.1, len(position))
    slopes = [
        (density.estimate(position + nudge, rng)[0] - density.estimate(position - nudge, rng)[0]) / 0.01
        for nudge in 0.005 * np.eye(len(position))
    ]
    np.testing.assert_allclose(density.estimate(position, rng)[1], slopes, rtol=3e-3, atol=0.05)


@pytest.mark.parametrize("case", [("binary", False, 0.1, True, 2), ("count", True, 0.1, True, 2)], ids=str)
def test_subsampled_estimates_are_unbiased(case, monkeypatch):
    monkeypatch.setattr(accelerators, "BLOCK_NODES", 10)
    monkeypatch.setattr(accelerators, "_PAIRS_PER_TIE", 0)
    target, rng = make_problem(*case).target(), np.random.default_rng(3)
    exact, subsampled = target.compiled().density, target.subsampled()
    position = exact.start(rng)
    estimates = np.array([np.r_[subsampled.estimate(position, rng)] for _ in range(20_000)])
    error = estimates.std(axis=0) / np.sqrt(len(estimates))
    assert error[0] > 0.01
    np.testing.assert_array_less(abs(estimates.mean(axis=0) - np.r_[exact.estimate(position, rng)]), 4.5 * error + 1e-3)


@njit
def replica_densities(layout, near, state, node):
    values = np.empty((2, lanes.WIDTH), np.float32)
    likelihood = replicas.presence_log_likelihood(layout, near, state) + replicas.weight_log_likelihood(layout, state)
    lanes.store(values, (0,), likelihood + replicas.log_prior(layout, state))
    local = replicas.node_log_likelihood(layout, near, state, node) + replicas.node_log_prior(layout, state, node)
    lanes.store(values, (1,), local)
    return values


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_sweep_sees_the_programs_density_as_a_whole_and_node_by_node(case):
    target, rng = make_problem(*case).target(), np.random.default_rng(4)
    sweep = target.sweep()
    state = sweep.start(rng)["state"]
    state[sweep.layout.slots] += rng.normal(0, 0.3, (len(sweep.layout.slots), lanes.WIDTH))
    nodes = state[N_SCALARS:].reshape(sweep.layout.n_nodes, -1, lanes.WIDTH)
    whole, local = replica_densities(sweep.layout, sweep.near, state, 5)
    sites = sweep.naming.sites(state[:N_SCALARS].T, np.moveaxis(nodes, -1, 0))
    gaps = [whole[lane] - program_density(target, {site: x[lane] for site, x in sites.items()}) for lane in (0, 7, 15)]
    assert np.ptp(gaps) < 0.02

    width = len(sweep.layout.axes) + sweep.layout.n_effects
    nodes[5, :width] += rng.normal(size=(width, lanes.WIDTH))
    new_whole, new_local = replica_densities(sweep.layout, sweep.near, state, 5)
    np.testing.assert_allclose(new_local - local, new_whole - whole, atol=0.02)


def test_what_is_stored_at_a_missing_pair_changes_neither_density_nor_gradient():
    results = []
    for stored in (0, 1, np.nan):
        matrix = np.array([[0, 1, stored, 0], [1, 0, 1, 0], [stored, 1, 0, 1], [0, 0, 1, 0]])
        density = be.LatentSpace().bind(be.Network(matrix, missing=[(0, 2)])).target().compiled().density
        results.append(np.r_[density.estimate(np.linspace(-1, 1, 15), None)])
    assert np.isfinite(results).all()
    np.testing.assert_array_equal(results[1:], [results[0]] * 2)
