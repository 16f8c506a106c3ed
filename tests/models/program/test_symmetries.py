import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro import deterministic, plate, sample
from scipy import stats
from scipy.spatial.distance import pdist

import bayesembed as be
from bayesembed.posterior.problem import flatten
from bayesembed.posterior.settings import describe_setting

POINTS = np.array([[0, 0], [3, 0], [0, 1], [2, 2], [-2, 1]], float)


def survey(distance):
    scale = sample("scale", dist.LogNormal(0.7, 0.1))
    with plate("post", 5):
        position = deterministic("position", scale * sample("raw", dist.Normal().expand([2]).to_event(1)))
    first, second = np.triu_indices(5, 1)
    sample("distance", dist.Normal(jnp.linalg.norm(position[first] - position[second], axis=1), 0.2), obs=distance)


def mixture(y, centre=0.0):
    weight = sample("weight", dist.Dirichlet(np.full(3, 5.0)))
    with plate("component", 3):
        mean = sample("mean", dist.Normal(centre, 5))
    with plate("row", len(y)):
        label = sample("label", dist.Categorical(weight))
        sample("y", dist.Normal(mean[label], 1), obs=y)


SURVEY = be.Program(survey, symmetries=[be.Rotation("position", "raw"), be.Translation("raw")])


def test_turned_chains_pass_and_one_with_other_distances_does_not():
    rng, problem = np.random.default_rng(0), SURVEY.bind({"distance": pdist(POINTS)})
    raw = POINTS + rng.normal(0, 0.05, (4, 300, 5, 2))
    raw[0] = raw[0] @ [[0.6, 0.8], [0.8, -0.6]] + 7
    sites = {"scale": rng.normal(2, 0.01, (4, 300)), "raw": raw, "position": np.zeros_like(raw)}
    assert problem.monitor(1).is_enough(sites)
    position = problem.align(sites)["position"]
    np.testing.assert_allclose(pdist(position[0, 9]), sites["scale"][0, 9] * pdist(raw[0, 9]))
    raw[1, :, 0] += 1
    assert not problem.monitor(1).is_enough(dict(sites))


def blocks(rng, count):
    """Three blocks that differ only in their rates with each other."""
    rate = np.array([[5, 1, 2], [1, 5, 3], [2, 3, 5]]) + rng.normal(0, 0.01, (count, 3, 3))
    return {"rate": rate, "share": np.tile([0.2, 0.3, 0.5], (count, 4, 1)), "block": np.tile([0, 1, 1, 2], (count, 1))}


def vectors(rng, count):
    return {"u": POINTS + rng.normal(0, 0.01, (count, 5, 2)), "v": 1 + rng.normal(0, 0.01, (count, 2))}


@pytest.mark.parametrize(
    ("symmetry", "make"),
    [
        (be.Rotation("u", "v"), vectors),
        (be.Translation("u", "v"), vectors),
        (be.SignFlip("u", "v"), vectors),
        (be.SignFlip("u", "v", by_column=True), vectors),
        (be.Relabelling("rate", "share", axes={"rate": (0, 1), "share": -1}), blocks),
        (be.Relabelling("rate", "share", labels="block", axes={"rate": (0, 1), "share": -1}), blocks),
    ],
    ids=describe_setting,
)
@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32))
def test_alignment_undoes_any_moves(symmetry, make, seed):
    rng = np.random.default_rng(seed)
    values = {name: x for name, x in make(rng, 20).items() if name in symmetry.names}
    moved = symmetry.apply(values, rng.permutation(symmetry.trials(values, rng)))
    aligned = symmetry.apply(moved, symmetry.aligning(moved))
    for name in values:
        assert moved[name].std(axis=0).max() > 0.05 > aligned[name].std(axis=0).max()


@pytest.mark.system
@pytest.mark.parametrize(
    ("symmetry", "centre", "message"),
    [
        (be.Relabelling("mean", "weight"), 0.0, "not a symmetry"),
        (be.Relabelling("mean", labels="label"), 0.0, "not a symmetry.*'label'"),
        (be.Translation("mean"), 0.0, "not a symmetry.*'y'"),
        (be.Relabelling("mean", "weight", labels="label"), 0.01, "not a symmetry.*'mean'"),
        (be.Relabelling("mean", "label"), 0.0, r"shapes of its sites: 'mean' \(3,\), 'label' \(4,\)"),
        (be.Relabelling("mean", labels="weight"), 0.0, "must be discrete"),
        (be.Rotation("means"), 0.0, "names 'means', but"),
    ],
    ids=describe_setting,
)
def test_a_false_declaration_is_refused(symmetry, centre, message):
    with pytest.raises(ValueError, match=message):
        be.Program(mixture, symmetries=[symmetry]).fit({"y": [0.0, 1, 2, 3], "centre": centre * np.arange(3)})


@pytest.mark.system
def test_a_mixtures_chains_agree_once_relabelled():
    truth = np.repeat([2, 0, 1], [12, 10, 8])
    y = np.array([-8, 0, 8])[truth] + np.random.default_rng(0).normal(size=30)
    model = be.Program(mixture, symmetries=be.Relabelling("mean", "weight", labels="label"))
    fit = model.fit({"y": y}, draws=600, progress=False)
    assert len({tuple(chain.argsort()) for chain in fit._run.sites["mean"].mean(axis=1)}) > 1
    assert fit.diagnostics.ok
    table, counts = fit.summary(), np.bincount(truth)
    exact = np.r_[stats.dirichlet(5 + counts).mean(), np.bincount(truth, y) / (counts + 1 / 25)]
    np.testing.assert_array_less(abs(table["mean"][:6] - exact), 4 * table.mcse_mean[:6])
    np.testing.assert_array_equal(fit.predict(site="label")["mean"].round(), truth)


@pytest.mark.system
@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
def test_a_map_is_recovered_and_survives_saving_without_its_code(tmp_path):
    fit = SURVEY.fit({"distance": pdist(POINTS), "post": list("abcde")}, draws=300, progress=False)
    points = fit.embedding()
    assert points.index.tolist() == list("abcde")
    np.testing.assert_allclose(pdist(points[["mean_0", "mean_1"]]), pdist(POINTS), atol=0.2)
    assert points[["sd_0", "sd_1"]].max(axis=None) < 0.3 < fit._run.sites["position"].std(axis=(0, 1)).min()
    fit.save(tmp_path / "fit.nc")
    alone = be.load(tmp_path / "fit.nc")
    assert alone.embedding().equals(points)
    assert set("abcde") <= {text.get_text() for text in alone.plot().axes[0].texts}
    assert "Rotation" in alone.report(tmp_path / "report.html").read_text(encoding="utf-8")
    draws = {site: x[:3] for site, x in flatten(fit._run.sites).items()}
    turned = draws | {"raw": draws["raw"] @ [[0.6, 0.8], [0.8, -0.6]] + 1}
    ranked, again = (SURVEY.quantities(fit._problem, each, fit.data)["position"] for each in (draws, turned))
    np.testing.assert_allclose(ranked, again, atol=1e-9)


def test_components_are_told_apart_by_their_means_when_their_weights_are_alike():
    rng, symmetry = np.random.default_rng(0), be.Relabelling("mean", "weight")
    for _ in range(5):
        share = rng.beta(10, 10, 50)
        share[-1] = 0.2  # a draw that would make a misleading start
        values = {"mean": rng.normal([-1.5, 1.5], 0.4, (50, 2)), "weight": np.column_stack([share, 1 - share])}
        mixed = symmetry.apply(values, rng.random((50, 2)).argsort())
        np.testing.assert_array_equal(symmetry.apply(mixed, symmetry.aligning(mixed))["mean"], values["mean"])
