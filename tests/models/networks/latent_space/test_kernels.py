"""Ties each compiled kernel to the NumPyro program's log density."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numba import njit
from numpyro.infer.util import log_density

import bayesembed as be
from bayesembed.models.networks.latent_space.compiled import blocks, density, node_moves, partners, replicas
from bayesembed.models.networks.latent_space.compiled.layout import name_sites
from bayesembed.models.networks.latent_space.compiled.moves import Replicas
from bayesembed.models.networks.latent_space.structure import is_positive
from bayesembed.numerics import lanes

WEIGHTS = {
    "binary": lambda rng, shape: np.ones(shape),
    "count": lambda rng, shape: rng.geometric(0.2, shape).astype(float),
    "positive": lambda rng, shape: rng.lognormal(3, 2, shape),
    "real": lambda rng, shape: rng.normal(-1, 5, shape),
    "ordinal": lambda rng, shape: rng.choice([1, 2, 3, 5, 9], shape).astype(float),
    "signed": lambda rng, shape: rng.choice([-2, -1, 1], shape).astype(float),
}
ONE_WAY = "sender(year) + receiver(team) + node(size) + match(team) + absdiff(year):sender(size) + pair(near)"
BOTH_WAYS = "node(year) + node(team) + match(team, each=True) + absdiff(year):pair(near) + product(size)"
CASES = [
    *({"weights": weights, "mode": mode} for weights in WEIGHTS for mode in ("undirected", "directed")),
    {"weights": "count", "density": 1},
    {"weights": "count", "unit": 10**6},
    {"weights": "real", "mode": "directed", "density": 1},
    {"mode": "directed", "popularity": False, "reciprocity": False, "dim": 3},
    {"weights": "count", "popularity": False, "dim": 3, "formula": BOTH_WAYS},
    {"formula": BOTH_WAYS, "clusters": 3, "dim": 3},
    {"weights": "count", "mode": "directed", "formula": ONE_WAY},
    {"mode": "directed", "kernel": "inner", "clusters": 2},
    {"weights": "ordinal", "mode": "bipartite", "formula": "sender(year) + receiver(team) + match(team) + pair(near)"},
    {"weights": "positive", "mode": "bipartite", "kernel": "inner"},
    {"dim": "auto"},
    {"weights": "count", "mode": "directed", "dim": 15},  # a node's two effects lie in different lanes of its row
    {"weights": "count", "dim": 18},
]


@pytest.fixture(autouse=True)
def few_automatic_axes(monkeypatch):
    """Each number of dimensions is compiled anew."""
    monkeypatch.setattr("bayesembed.models.networks.latent_space.structure.AUTO_AXES", 3)


def make_problem(weights="binary", mode="undirected", density=0.2, unit=1, n=37, **settings):
    rng = np.random.default_rng(0)
    matrix = unit * WEIGHTS[weights](rng, (n, n)) * (rng.random((n, n)) < density)
    matrix[rng.random((n, n)) < 0.05] = np.nan
    near = rng.random((n, n)) * (rng.random((n, n)) < 0.4)
    for square in (matrix, near):
        np.fill_diagonal(square, 0)
        square[:] = square if mode == "directed" else np.triu(square) + np.triu(square).T
    if mode == "bipartite":
        matrix, near = matrix[:18, 18:], near[:18, 18:]
    nodes = pd.DataFrame(
        {"year": rng.normal(1990, 9, n), "size": rng.gamma(2, size=n), "team": rng.choice([*"abc"], n)}
    )
    network = be.Network(matrix, nodes=nodes, bipartite=mode == "bipartite", pair_attributes={"near": near})
    family = "ordinal" if weights in ("ordinal", "signed") else None
    problem = be.LatentSpace(family=family, **settings).bind(network)
    assert (problem.family.name, problem.family.has_zeros) == (family or weights, density < 1 and weights != "signed")
    return problem


def program_density(target, sites):
    """With the Jacobian of the logarithm for positive scalars, which is how compiled code holds them."""
    with jax.enable_x64(True):
        values = {site: jnp.asarray(x, float) for site, x in sites.items()}
        value = float(log_density(target.program, (), target.arguments, values)[0])
    return value + sum(np.log(x).sum() for site, x in sites.items() if is_positive(site))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_fused_density_is_the_programs_after_its_change_of_variables(case):
    target, rng = make_problem(**case).target(), np.random.default_rng(1)
    density = target.compiled().density

    def free(positions):
        sites = density.sites(positions)
        logged = [np.log(x) if is_positive(site) else x for site, x in sites.items()]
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
    density, rng = make_problem(**case).target().compiled().density, np.random.default_rng(2)
    position = density.start(rng)
    position += rng.normal(0, 0.1, len(position))
    slopes = [
        (density.estimate(position + nudge, rng)[0] - density.estimate(position - nudge, rng)[0]) / 0.01
        for nudge in 0.005 * np.eye(len(position))
    ]
    np.testing.assert_allclose(density.estimate(position, rng)[1], slopes, rtol=3e-3, atol=0.05)


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"weights": "count", "mode": "directed", "formula": ONE_WAY},
        {"mode": "bipartite", "kernel": "inner", "formula": "pair(near)"},
    ],
    ids=str,
)
def test_subsampled_estimates_are_unbiased(case, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_NODES", 10)
    monkeypatch.setattr(blocks, "_PAIRS_PER_TIE", 0)
    target, rng = make_problem(density=0.1, **case).target(), np.random.default_rng(3)
    exact, subsampled = target.compiled().density, target.subsampled()
    position = exact.start(rng)
    position += rng.normal(0, 0.2, len(position))
    estimates = np.array([np.r_[subsampled.estimate(position, rng)] for _ in range(8000)])
    error = estimates.std(axis=0) / np.sqrt(len(estimates))
    assert error[0] > 0.01
    np.testing.assert_array_less(abs(estimates.mean(axis=0) - np.r_[exact.estimate(position, rng)]), 4.5 * error + 1e-3)


@pytest.mark.parametrize("case", CASES[::3], ids=str)
def test_the_shares_of_an_estimate_split_its_pairs_and_add_up_to_it(case, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_NODES", 6)
    monkeypatch.setattr(blocks, "_PAIRS_PER_TIE", 0)
    whole = make_problem(**case).target().subsampled()
    position, visited, evaluate = whole.start(np.random.default_rng(4)) + 0.1, [], density.log_density

    def counting(position, gradient, inputs):
        visited.append([len(inputs.seen.blocks.members), len(inputs.seen.listed.pairs)])
        return evaluate(position, gradient, inputs)

    monkeypatch.setattr(density, "log_density", counting)
    estimates = [whole.estimate, *(whole.share(number, 3) for number in range(3))]
    expected, *shares = (np.hstack(estimate(position, np.random.default_rng(5))) for estimate in estimates)
    np.testing.assert_allclose(sum(shares), expected, rtol=1e-4, atol=1e-2)
    np.testing.assert_array_equal(np.sum(visited[1:], axis=0), visited[0])
    np.testing.assert_array_less(np.max(visited[1:], axis=0), np.divide(visited[0], 3) + 1)


@pytest.mark.parametrize("case", [{}, {"kernel": "inner"}, {"clusters": 2}], ids=str)
def test_a_dilation_is_independent_of_the_unknowns_and_has_the_right_slope(case):
    exact, rng = make_problem(**case).target().compiled().density, np.random.default_rng(6)
    layout, plain = exact.layout, exact.start(rng)

    def evaluate(position):
        return exact.estimate(position, rng)

    dilated = np.r_[plain, 0.2]
    same = density.pack(exact.layout, exact.unseen, density.unpack(layout, exact.unseen, dilated))
    stretched = 2 * layout.n_nodes - (0 if layout.inner else 2)
    expected = exact.estimate(same, rng)[0] + 0.2 * stretched - (0.2 / 0.3) ** 2 / 2
    assert evaluate(dilated)[0] == pytest.approx(expected, abs=0.01)
    slopes = [(evaluate(dilated + x)[0] - evaluate(dilated - x)[0]) / 0.01 for x in 0.005 * np.eye(len(dilated))]
    np.testing.assert_allclose(evaluate(dilated)[1], slopes, rtol=3e-3, atol=0.05)


@njit
def replica_densities(layout, near, state, node):
    values = np.empty((3, lanes.WIDTH), np.float32)
    likelihood = partners.presence_log_likelihood(layout, near, state) + partners.weight_log_likelihood(
        layout, near, state
    )
    lanes.store(values, (0,), likelihood + replicas.log_prior(layout, state))
    local = partners.node_log_likelihood(layout, near, state, node) + replicas.nodes_log_prior(
        layout, state, node, node + 1
    )
    lanes.store(values, (1,), local)
    lanes.store(values, (2,), likelihood)
    return values


def node_rows(sweep, state):
    """A view of the nodes' rows, and how many of their columns the model has."""
    nodes = state[sweep.n_scalars :].reshape(sweep.layout.n_nodes, -1, lanes.WIDTH)
    return nodes, sweep.layout.parts[-1, 0] + 1


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_sweep_sees_the_programs_density_as_a_whole_and_node_by_node(case):
    target, rng = make_problem(**case).target(), np.random.default_rng(4)
    sweep = target.sweep()
    state = sweep.start(rng)["state"]
    state[sweep.layout.slots] += rng.normal(0, 0.3, (len(sweep.layout.slots), lanes.WIDTH))
    nodes, width = node_rows(sweep, state)
    nodes[:, :width] += rng.normal(0, 0.3, nodes[:, :width].shape)
    whole, local, _ = replica_densities(sweep.layout, sweep.near, state, 5)
    sites = name_sites(sweep.structure, state[: sweep.n_scalars].T, np.moveaxis(nodes, -1, 0))
    gaps = [whole[lane] - program_density(target, {site: x[lane] for site, x in sites.items()}) for lane in (0, 7, 15)]
    assert np.ptp(gaps) < 0.02

    nodes[5, :width] += rng.normal(size=(width, lanes.WIDTH))
    new_whole, new_local, _ = replica_densities(sweep.layout, sweep.near, state, 5)
    np.testing.assert_allclose(new_local - local, new_whole - whole, atol=0.02)


@njit
def tempered_density(layout, near, replicas, node, forces):
    value = np.empty(lanes.WIDTH, np.float32)
    lanes.store(value, (0,), node_moves.density_and_forces(layout, near, replicas, node, forces))
    return value


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_nodes_forces_are_the_slopes_of_its_tempered_density(case):
    sweep, rng = make_problem(**case).target().sweep(), np.random.default_rng(6)
    start = sweep.start(rng)
    start["state"][sweep.layout.slots] += rng.normal(0, 0.3, (len(sweep.layout.slots), lanes.WIDTH))
    tempered = Replicas(**start, saved=start["state"], lowest_power=0.5)
    nodes, width = node_rows(sweep, start["state"])
    forces, heights = np.empty_like(nodes[0]), np.empty((2, width, lanes.WIDTH))
    for node in (0, len(nodes) - 1):
        for column, side in np.ndindex(width, 2):
            nodes[node, column] += (nudge := 0.004 - 0.008 * side)
            heights[side, column] = tempered_density(sweep.layout, sweep.near, tempered, node, forces)
            nodes[node, column] -= nudge
        tempered_density(sweep.layout, sweep.near, tempered, node, forces)
        np.testing.assert_allclose(forces[:width], (heights[0] - heights[1]) / 0.008, rtol=0.01, atol=0.03)


@pytest.mark.parametrize("case", CASES[-7:], ids=str)
def test_the_sweeps_unseen_changes_leave_the_likelihood_as_it_is(case):
    sweep, rng = make_problem(**case).target().sweep(), np.random.default_rng(5)
    state = sweep.start(rng)["state"]
    changed = (state + sweep.changes.T @ rng.normal(0, 0.5, (len(sweep.changes), lanes.WIDTH))).astype(np.float32)
    before, after = (replica_densities(sweep.layout, sweep.near, x, 0) for x in (state, changed))
    np.testing.assert_allclose(after[2], before[2], atol=0.01)
    assert abs(after[0] - before[0]).mean() > 1


def test_what_is_stored_at_a_missing_pair_changes_neither_density_nor_gradient():
    results = []
    for stored in (0, 1, np.nan):
        matrix = np.array([[0, 1, stored, 0], [1, 0, 1, 0], [stored, 1, 0, 1], [0, 0, 1, 0]])
        density = be.LatentSpace().bind(be.Network(matrix, missing=[(0, 2)])).target().compiled().density
        results.append(np.r_[density.estimate(np.linspace(-1, 1, 15), None)])
    assert np.isfinite(results).all()
    np.testing.assert_array_equal(results[1:], [results[0]] * 2)
