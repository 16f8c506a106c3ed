from dataclasses import replace

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro.infer.util import log_density
from scipy.special import log_expit, softmax

import bayesembed as be
from bayesembed.inference.driver import Run
from bayesembed.models.networks.latent_space.fit import LatentSpaceFit
from bayesembed.models.networks.latent_space.newcomers import placing, walkers
from bayesembed.models.networks.latent_space.newcomers.arrivals import join_newcomers
from bayesembed.models.networks.latent_space.newcomers.conditional import Space
from bayesembed.models.networks.latent_space.structure import is_positive
from bayesembed.posterior.diagnostics import Diagnostics
from bayesembed.posterior.problem import flatten

N = 6
WEIGHTS = {"binary": [0, 1], "count": [0, 1, 2, 5], "positive": [0, 0.5, 2.5, 4], "ordinal": [0, 1, 2, 3]}
WEIGHTS |= {"dense": [-1.5, 0.3, 2.2], "signed": [-1, 0, 1]}
VARIANTS = {
    "plain": ("binary", {}, {}),
    "reciprocity": ("count", {"directed": True}, {"formula": "sender(age) + match(team) + pair(road)"}),
    "independent ways": ("positive", {"directed": True}, {"reciprocity": False, "popularity": False}),
    "two modes": ("ordinal", {"bipartite": True}, {"family": "ordinal", "kernel": "inner", "formula": "sender(age)"}),
    "clusters": ("dense", {}, {"clusters": 2}),
    "auto": ("signed", {"directed": True}, {"dim": "auto", "family": "ordinal"}),
}
SOME_QUICK = [
    pytest.param(name, marks=pytest.mark.slow if name in ("plain", "independent ways", "auto") else ())
    for name in VARIANTS
]


def variant(name):
    weights, kind, options = VARIANTS[name]
    rng, shape = np.random.default_rng(1), (3, 3) if "bipartite" in kind else (N, N)
    matrix, road = rng.choice(np.array(WEIGHTS[weights], float), shape), rng.random(shape)
    matrix[0, 1] = matrix[2, 0] = np.nan
    if not kind:
        matrix, road = np.triu(matrix) + np.triu(matrix).T, road + road.T
    nodes = pd.DataFrame({"age": rng.normal(size=N), "team": list("xyxyxy")}, index=list("abcdef"))
    return be.LatentSpace(**options), be.Network(matrix, nodes=nodes, pair_attributes={"road": road}, **kind)


def made_up(model, network, draws=200, uncertainty="bootstrap", **chosen):
    """A fit whose draws are all the same. As a bootstrap, it keeps the old nodes still."""
    problem, rng = model.bind(network), np.random.default_rng(0)
    structure, n = problem.structure, problem.data.n_nodes
    values = {
        site: rng.uniform(0.5, 1.5, shape) if is_positive(site) else rng.normal(0, 0.7, shape)
        for site, (_, shape) in structure.sites.items()
    }
    values["position"] = rng.normal(size=(n, structure.dim))
    values |= {effect: rng.normal(0, 0.5, n) for effect in structure.effects}
    values |= {"cluster_centre": rng.normal(0, 2, (structure.clusters, structure.dim))} if structure.clusters else {}
    sites = {
        site: np.tile(np.asarray(x, np.float32 if n in np.shape(x) else float), (1, draws, *[1] * np.ndim(x)))
        for site, x in (values | chosen).items()
    }
    run = Run(be.Gibbs(), sites, {}, [{}], [], draws, 1, True, "complete")
    return LatentSpaceFit(problem, run, Diagnostics(np.nan, np.nan, [], uncertainty))


def space_of(fit):
    problem, draws = fit._problem, flatten(fit._run.sites)
    points = np.array([*np.moveaxis(draws["position"], 2, 0), *(draws[name] for name in problem.structure.effects)])
    return Space(problem.data, problem.family, problem.structure, draws, points)


def joined(network, ties, **options):
    defaults = {"nodes": None, "weight": "weight", "missing": None, "only_listed": False, "pair_attributes": {}}
    return join_newcomers(network, ties, earlier=0, **defaults | options)


@pytest.mark.parametrize("name", SOME_QUICK)
def test_a_nodes_density_changes_as_the_programs_does(name):
    fit = made_up(*variant(name), draws=2)
    space, target, structure = space_of(fit), fit._problem.target(), fit._problem.structure
    draw = {site: x[0, 0] for site, x in fit._run.sites.items()}
    with jax.enable_x64(True):
        whole = jax.jit(lambda values: log_density(target.program, (), target.arguments, values)[0])
        for node in (0, N - 1):
            point = np.random.default_rng(node).normal(size=space.points.shape[:2]).astype(np.float32)
            wanted = []
            for here in point.T:
                values = {site: np.array(x, float) for site, x in draw.items()}
                values["position"][node] = here[: structure.dim]
                for effect, value in zip(structure.effects, here[structure.dim :], strict=True):
                    values[effect][node] = value
                wanted.append(float(whole(values)))
            found = space.prior(node).log_density(point) + space.likelihood(node).log_density(point)
            np.testing.assert_allclose(np.diff(found), np.diff(wanted), atol=1e-4)


@pytest.mark.parametrize("name", VARIANTS)
def test_gradients_match_differences(name):
    space = space_of(made_up(*variant(name), draws=3))
    point = np.random.default_rng(0).normal(size=space.points.shape[:2]).astype(np.float32)
    steps = 0.004 * np.eye(len(point), dtype=np.float32)[..., None]
    for part in (space.prior(0), space.likelihood(0)):
        differences = [(part.log_density(point + step) - part.log_density(point - step)) / 0.008 for step in steps]
        np.testing.assert_allclose(part.gradient(point), differences, atol=0.01)


def by_importance(fit, tied, seed=0, size=15_000):
    """Prior draws of a newcomer's position and popularity, and their log likelihoods, in plain NumPy."""
    old = {site: x[0, 0] for site, x in fit._run.sites.items()}
    scales = [old["position_scale"], old["position_scale"], old["popularity_scale"]]
    points = np.random.default_rng(seed).normal(0, scales, (size, 3)).astype(np.float32)
    gaps = np.hypot(*(points[:, [axis]] - old["position"][:, axis] for axis in (0, 1)))
    affinity = np.float32(old["intercept"]) + points[:, 2:] + old["popularity"] - gaps
    return points, affinity[:, tied].sum(axis=1) - np.log1p(np.exp(affinity)).sum(axis=1)


def assert_same_means(found, values, heights):
    weights = softmax(heights.astype(float))
    mean = weights @ values
    error = np.sqrt(weights**2 @ (values - mean) ** 2 + found.var(axis=0) / len(found))
    assert (np.abs(found.mean(axis=0) - mean) < 4 * error).all()


def points_of(placed, node):
    sites, (at,) = flatten(placed._run.sites), placed.data.locate([node])
    return np.column_stack([sites["position"][:, at], sites["popularity"][:, at]])


def test_two_modes_get_their_shares_even_through_a_sample_of_pairs():
    """A crowd between its two partners pushes the newcomer to either side, and more to one than the other."""
    position = np.vstack([[[-3, 0], [3, 0]], np.random.default_rng(0).normal([0, 0.1], [1.5, 0.3], (298, 2))])
    scalars = {"intercept": -1.0, "position_scale": 3.0, "popularity_scale": 0.3}
    fit = made_up(be.LatentSpace(), be.Network([], nodes=range(300)), 500, position=position, **scalars)
    placed = fit.place([("new", 0), ("new", 1)])
    points, heights = by_importance(fit, [0, 1])

    def moments(x):
        return np.column_stack([x, x**2, x[:, 1] > 0])

    assert placed.diagnostics.ok
    assert 0.2 < np.mean(points_of(placed, "new")[:, 1] > 0) < 0.8
    assert_same_means(moments(points_of(placed, "new")), moments(points), heights)


def test_newcomers_with_a_tie_between_them_are_drawn_together():
    fit = made_up(be.LatentSpace(), nx.path_graph(N), 1000, position_scale=2.0)
    placed = fit.place([("u", 0), ("u", 1), ("u", "v")])
    (u, of_u), (v, of_v) = by_importance(fit, [0, 1], 0, 100_000), by_importance(fit, [], 1, 100_000)

    def moments(u, v):
        return np.column_stack([np.linalg.norm(u[:, :2] - v[:, :2], axis=1), u, v, v**2])

    between = log_expit(fit._run.sites["intercept"][0, 0] + u[:, 2] + v[:, 2] - moments(u, v)[:, 0])
    assert_same_means(moments(points_of(placed, "u"), points_of(placed, "v")), moments(u, v), of_u + of_v + between)


@pytest.mark.parametrize("kernel", ["distance", "inner"])
def test_moving_a_group_as_one_keeps_the_prior_where_nothing_else_is_known(kernel):
    network = be.Network([(0, 1)], nodes=range(3), missing=[(0, 2), (1, 2)])
    space = space_of(made_up(be.LatentSpace(3, kernel=kernel), network, 2000, position_scale=2.0))
    rng, scales = np.random.default_rng(0), 2 * space.structure.taper[:, None]
    space.points[:3] = rng.normal(0, scales[..., None], (3, 2000, 3))
    before = space.points.copy()
    for _ in range(10):
        walkers.move_together(space, [0, 1], rng)
    np.testing.assert_allclose((space.points[:3, :, :2].std(axis=1) / scales), 1, atol=4 / 4000**0.5)
    assert (space.points[0, :, 0] != before[0, :, 0]).mean() > 0.9
    np.testing.assert_allclose(
        *(np.linalg.norm(np.diff(x[:3, :, :2]), axis=0) for x in (space.points, before)), atol=1e-4
    )


def test_a_newcomer_comes_close_to_a_refit(karate, quick_fit):
    graph = nx.karate_club_graph()
    ties = [(8, other, data["weight"]) for other, data in graph[8].items()]
    graph.remove_node(8)
    fit = quick_fit(graph, draws=400)
    placed = fit.place(ties)
    table = pd.DataFrame({"source": 8, "target": list(graph)})
    found, wanted = placed.predict(table), karate.predict(table)
    assert ((found["mean"] - wanted["mean"]).abs() / wanted.sd).median() < 0.3
    assert 0.8 < (found.sd / wanted.sd).median() < 1.3
    assert not {0, 2, 8} & set(placed.rank(source=8, k=40).index)

    old, new = fit.embedding(), placed.embedding()
    assert list(new.index) == [*graph, 8]
    assert (new.loc[old.index] - old).abs().median().max() < 0.1
    assert "Placed 1 newcomer (8), with 5 ties" in repr(placed)
    assert "Rings mark the newcomers." in placed.plot().axes[0].get_xlabel()


@pytest.mark.parametrize("name", SOME_QUICK)
def test_every_variant_takes_newcomers_and_offers_its_verbs(name):
    model, network = variant(name)
    fit = made_up(model, network, 8, "posterior")
    weight = network.weights[0]
    nodes = pd.DataFrame({"age": [0.5, 1.0], "team": ["x", "z"]}, index=["u", "v"])
    ties = [("u", "e", weight), ("b", "v", weight), ("u", "v", weight)]
    placed = fit.place(ties, nodes, pair_attributes={"road": [("u", "e", 2.0)]})
    assert placed.diagnostics.ok
    assert list(placed.newcomers) == ["u", "v"]
    assert np.isfinite(placed.nodes().to_numpy()).all()
    assert placed.idata.posterior["position"].shape[2] == N + 2
    assert "f" in placed.rank(source="u").index
    # Nodes that no newcomer is tied to are as they were, whatever has moved in the order of the nodes.
    table = pd.DataFrame({"source": ["a", "c"], "target": ["d", "f"]})
    pd.testing.assert_frame_equal(placed.predict(table), fit.predict(table))


def test_with_nothing_observed_a_newcomer_follows_the_prior_and_its_covariates():
    rank = pd.Categorical(["low", "high"] * 3, ["low", "high", "top"], ordered=True)
    network = be.Network(nx.path_graph(N), nodes=pd.DataFrame({"rank": rank}))
    fit = made_up(be.LatentSpace(formula="node(rank)"), network, 1000, coefficient=[2.0], popularity_scale=0.5)
    placed = fit.place(nodes=pd.DataFrame({"rank": ["high", "low", "high"]}, index=list("uvw")))
    nodes = placed.nodes()
    assert placed.data.attributes["rank"].dtype == rank.dtype
    assert placed.data.n_observed == network.n_observed
    np.testing.assert_allclose(nodes.popularity_mean[["u", "v"]], [1, -1], atol=4 * 0.5 / 1000**0.5)
    np.testing.assert_allclose(nodes.popularity_sd[["u", "v"]], 0.5, atol=4 * 0.5 / 2000**0.5)
    np.testing.assert_allclose(nodes.popularity_mean.iloc[:N], fit.nodes().popularity_mean, atol=1e-6)
    with pytest.raises(be.DataError, match=r"'rank' is missing for 1 node \('u'\)"):
        fit.place([("u", 0)])


def test_communities_keep_their_numbers_when_the_smaller_one_grows():
    position = np.array([[-4, 0]] * 3 + [[4, 0]] * 2) + np.random.default_rng(0).normal(0, 0.3, (5, 2))
    chosen = {"position": position, "cluster_centre": [[-4, 0], [4, 0]], "cluster_scale": [0.5, 0.5]}
    fit = made_up(be.LatentSpace(clusters=2), nx.path_graph(5), 50, **chosen)
    placed = fit.place([(new, old) for new in "uv" for old in (3, 4)])
    assert placed.communities().community.tolist() == [0, 0, 0, 1, 1, 1, 1]
    posterior = placed.idata.posterior.mean(["chain", "draw"])
    np.testing.assert_allclose(posterior["cluster_centre"][1], posterior["position"][-1], atol=1)


def test_a_point_estimate_gives_a_mean_and_no_intervals():
    many, one = (made_up(be.LatentSpace(), nx.path_graph(N), *x) for x in ((1000,), (1, "none")))
    wanted, found = (fit.place([("u", 0), ("u", 1)]).nodes().loc["u"] for fit in (many, one))
    assert found.drop(["mean_0", "mean_1", "popularity_mean"]).isna().all()
    assert abs(found.mean_0 - wanted.mean_0) < 4 * wanted.sd_0 * (1 / 128 + 1 / 1000) ** 0.5


def test_placing_again_is_placing_all_at_once():
    fit = made_up(be.LatentSpace(), nx.path_graph(N), 20, "posterior")
    twice, once = fit.place([("u", 0)]).place([("v", "u")], seed=3), fit.place([("u", 0), ("v", "u")], seed=3)
    pd.testing.assert_frame_equal(twice.nodes(), once.nodes())
    with pytest.raises(TypeError, match="Extend the first fit"):
        twice.extend(10)
    with pytest.raises(TypeError, match="Save the first fit"):
        twice.save("never.nc")


def test_a_refit_is_advised_for_a_new_hub():
    fit = made_up(be.LatentSpace(), nx.path_graph(40), 2)
    assert ["fit again" in repr(fit.place([("u", old) for old in range(ties)])) for ties in (2, 12)] == [False, True]


def test_chains_that_do_not_move_are_reported(monkeypatch):
    monkeypatch.setattr(placing, "_SWEEPS", (1, 9))
    monkeypatch.setattr(walkers, "_accepts", lambda ratio, rng: rng.random(len(ratio)) < 0.02)
    fit = made_up(be.LatentSpace(), nx.path_graph(N), 20)
    fit = replace(fit, diagnostics=replace(fit.diagnostics, problems=["It was cut short."]))
    with pytest.warns(be.ConvergenceWarning, match=r"1 newcomer \('u'\) still depend"):
        diagnostics = fit.place([("u", 0)]).diagnostics
    assert "have not settled" in repr(diagnostics)
    assert "In the first fit: It was cut short." in diagnostics.problems


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([{"directed": True}, {"directed": False}, {"bipartite": True}]))
def test_joining_restores_the_network_that_nodes_were_taken_from(seed, kind):
    rng, new = np.random.default_rng(seed), [1, 4]
    matrix = rng.choice([0, 1, 2, np.nan], (3, 3) if "bipartite" in kind else (N, N))
    whole = be.Network(np.triu(matrix) if kind.get("directed") is False else matrix, nodes=range(N), **kind)

    def rows(network):
        table = network.edges.set_axis(range(3), axis=1).to_numpy().tolist() + [
            [*network.nodes[x], 0] for x in network.missing
        ]
        return {(*(row[:2] if network.directed else sorted(row[:2])), row[2]) for row in table}

    listed = [(int(i), int(j), weight or np.nan) for i, j, weight in sorted(rows(whole))]
    nodes = {"source": [0, 2], "target": [3, 5]} if whole.bipartite else [0, 2, 3, 5]
    old = be.Network([row for row in listed if not {*row[:2]} & {*new}], nodes=nodes, **kind)
    grown = joined(old, listed, nodes={"source": [1], "target": [4]} if whole.bipartite else new)
    assert rows(grown) == rows(whole)


def test_only_listed_pairs_are_observed_if_asked():
    network = be.Network([("a", "b"), ("b", "c")], directed=True)
    grown = joined(network, [("u", "a", 1), ("b", "u", 0)], only_listed=True)
    assert {tuple(grown.nodes[pair]) for pair in grown.missing} == {("a", "u"), ("u", "b"), ("u", "c"), ("c", "u")}


def test_two_modes_come_from_graphs_and_may_share_ids():
    network = be.Network([("ann", "film"), ("bo", "play")], bipartite=True)
    grown = joined(network, nx.Graph([("film", "cy"), ("ann", "opera")]))
    assert (list(grown.sources), list(grown.targets)) == (["ann", "bo", "cy"], ["film", "play", "opera"])
    with pytest.raises(be.DataError, match="may be swapped"):
        joined(network, [("film", "cy")])
    shared = joined(be.Network([(0, 0), (1, 1)], bipartite=True), [(2, 0), (("source", 0), 2)])
    assert {(2, 0), (0, 2)} < set(shared.edges[["source", "target"]].itertuples(index=False, name=None))


def test_ids_in_a_file_take_the_types_of_the_fit(tmp_path):
    (path := tmp_path / "ties.csv").write_text("source,target\nnew,0\nnew,2\n")
    assert list(joined(be.Network(nx.path_graph(3)), path).nodes) == [0, 1, 2, "new"]


def test_a_misspelt_id_is_pointed_out():
    grown = joined(be.Network([("Valjean", "Javert")]), [("new", "Valjeen"), ("new", "Javert")])
    assert "'Valjeen' is tied to newcomers alone. Did you mean 'Valjean'?" in grown.notes[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ties": [("new", "Valjeen")], "nodes": ["new"]}, "neither in the fit nor in `nodes`. Did you mean 'Valjean'"),
        ({"ties": [("new", "valjean ")]}, "would be a newcomer, but the fit has 'Valjean'"),
        ({"ties": [("new", "Javert"), ("Javert", "Cosette")]}, "joins two old nodes"),
        ({"ties": [("Valjean", "Javert")]}, "no newcomer"),
        ({"ties": [("new", "Javert", 3)]}, "weighs 3.*Pass weight=None"),
        ({"nodes": range(1001)}, "up to 1,000 newcomers"),
        ({"nodes": ["new"], "pair_attributes": {"road": []}}, "no pair attribute 'road'"),
        ({"nodes": ["new"], "observed": "some"}, "must be 'all' or 'listed'"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    fit = made_up(be.LatentSpace(), [("Valjean", "Javert"), ("Valjean", "Cosette")], 2)
    with pytest.raises(ValueError, match=message):
        fit.place(**arguments)


def test_what_the_model_needs_is_asked_for():
    with pytest.raises(be.DataError, match="needs the newcomers' 'road'"):
        made_up(*variant("reciprocity"), 2).place([("u", "a")])
    complete = made_up(be.LatentSpace(), [("a", "b", 0.5), ("b", "c", 1.5), ("a", "c", 2.5)], 2)
    assert len(complete.place([("u", "a", 1.0)]).data.missing) == 2
    with pytest.raises(be.DataError, match="cannot produce a pair without one"):
        complete.place([("u", "a", 1.0)], observed="all")
