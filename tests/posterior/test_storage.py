import datetime as dt
import subprocess
import sys
import zlib
from pathlib import Path

import arviz as az
import h5netcdf
import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesembed as be
from bayesembed.data import typed_json

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")

IDS = ["oak", 40, "40", (1, "x"), dt.date(2020, 2, 29)]
TABLE = pd.DataFrame({"source": IDS[:4], "target": IDS[1:]})


def odd_graph():
    graph = nx.DiGraph((source, target, {"weight": k + 1}) for k, (source, target) in enumerate(TABLE.to_numpy()))
    graph.nodes["oak"]["kind"] = "tree"
    return be.Network(graph, missing=[(40, "oak")])


@pytest.fixture(scope="module")
def saved(quick_fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    quick_fit(nx.path_graph(3)).save(path)
    return path


@pytest.mark.parametrize(
    "engine",
    [
        be.Gibbs(warmup=20, thin=2),
        be.NUTS(warmup=20),
        be.SVI(steps=20),
        pytest.param(be.Point(steps=20), marks=pytest.mark.slow),
        pytest.param(be.Bootstrap(steps=20), marks=pytest.mark.slow),
    ],
    ids=lambda e: e.name,
)
def test_a_loaded_fit_is_the_saved_one_and_goes_on_alike(quick_fit, engine, tmp_path):
    model = be.LatentSpace(
        intercept=dist.StudentT(4.0, 1.0, 2.0), position_scale=dist.TruncatedNormal(1.0, 2.0, low=0.0)
    )
    fit = quick_fit(odd_graph(), model, engine=engine, draws=10)
    fit.save(tmp_path / "fit.nc")
    loaded = be.load(tmp_path / "fit.nc")
    assert (type(loaded), repr(loaded), repr(loaded.model), loaded.engine) == (
        type(fit),
        repr(fit),
        repr(model),
        engine,
    )
    assert loaded.embedding().index.tolist() == IDS
    pd.testing.assert_frame_equal(loaded.nodes(), fit.nodes(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.data.attributes, fit.data.attributes)
    np.testing.assert_array_equal(*(each.extend(5, progress=False).score_draws(TABLE) for each in (loaded, fit)))
    loaded.save(tmp_path / "fit.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


@pytest.mark.system
def test_a_fresh_process_reads_the_same_predictions(quick_fit, tmp_path):
    fit = quick_fit(nx.path_graph("abc"))
    fit.save(tmp_path / "fit.nc")
    script = "import sys, bayesembed as be; print(be.load(sys.argv[1]).rank(source='a').to_json(double_precision=15))"
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "fit.nc"], text=True)
    assert printed.strip() == fit.rank(source="a").to_json(double_precision=15)


def test_arviz_opens_the_file_with_aligned_draws(karate, tmp_path):
    karate.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(
        az.from_netcdf(tmp_path / "fit.nc").posterior["position"], karate.idata.posterior["position"]
    )


def test_a_file_of_format_1_still_opens():
    fit = be.load(Path(__file__).parent / "latent_space_format_1.nc")
    assert fit.embedding().index.tolist() == IDS
    assert fit.predict(TABLE)["mean"].tolist() == pytest.approx([0.309148, 0.216667, 0.281056, 0.356779], abs=1e-6)
    assert fit.extend(2, progress=False).score_draws(TABLE).shape == (2, 7, 4)
    later = fit.extend(200, progress=False).score_draws(TABLE)
    assert np.mean(np.diff(later, axis=1) != 0) > 0.9


def test_the_users_own_prior_is_not_saved_but_can_be_given_again(quick_fit, tmp_path):
    class Mine(dist.Normal):
        pass

    model = be.LatentSpace(intercept=Mine(0.0, 1.0))
    fit = quick_fit(odd_graph(), model)
    fit.save(tmp_path / "fit.nc")
    alone = be.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(alone.summary(), fit.summary())
    np.testing.assert_array_equal(alone.idata.posterior["position"], fit.idata.posterior["position"])
    with pytest.raises(TypeError, match="model="):
        alone.predict(TABLE)
    with pytest.raises(be.DataError, match="another model"):
        be.load(tmp_path / "fit.nc", model=be.LatentSpace(intercept=Mine(5.0, 1.0)))
    pd.testing.assert_frame_equal(be.load(tmp_path / "fit.nc", model=model).predict(TABLE), fit.predict(TABLE))


def test_another_model_is_refused(karate, tmp_path):
    karate.save(tmp_path / "fit.nc")
    with pytest.raises(be.DataError, match="another model"):
        be.load(tmp_path / "fit.nc", model=be.LatentSpace(dim=3))


def test_a_newer_format_is_refused_naming_both_versions(quick_fit, tmp_path):
    quick_fit(nx.path_graph(3)).save(tmp_path / "fit.nc")
    with h5netcdf.File(tmp_path / "fit.nc", "a") as file:
        file.attrs["bayesembed_format"] = 99
    with pytest.raises(be.DataError, match=r"version 99.*version 2\b"):
        be.load(tmp_path / "fit.nc")


def test_other_and_damaged_files_are_refused(quick_fit, tmp_path):
    path = tmp_path / "fit.nc"
    with pytest.raises(FileNotFoundError):
        be.load(path)
    quick_fit(nx.path_graph(3)).save(path)
    for content in (path.read_bytes()[:5000], b"source,target", bytes(xr.Dataset().to_netcdf(engine="h5netcdf"))):
        path.write_bytes(content)
        with pytest.raises(be.DataError, match="not a fit"):
            be.load(path)


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.floats(0, 1, exclude_max=True), st.sampled_from(["flipped", "zeroed", "cut"]))
def test_damage_anywhere_in_a_file_is_noticed(saved, share, damage):
    content = bytearray(saved.read_bytes())
    place = int(share * (len(content) - 4))
    if damage == "flipped":
        content[place] ^= 1
    else:
        content[place:] = bytes(len(content) - place) if damage == "zeroed" else b""
    saved.with_name("damaged.nc").write_bytes(content)
    with pytest.raises(be.DataError, match="damaged"):
        be.load(saved.with_name("damaged.nc"))


def edited(saved, path, **changes):
    """A whole file whose header says something else."""
    tree = xr.load_datatree(saved, engine="h5netcdf")
    tree.attrs["bayesembed_fit"] = typed_json.dumps(typed_json.loads(tree.attrs["bayesembed_fit"]) | changes)
    content = bytes(tree.to_netcdf(engine="h5netcdf"))
    path.write_bytes(content + b"bayesembed crc32" + zlib.crc32(content).to_bytes(4))
    return path


@pytest.mark.parametrize(
    "changes",
    [{"engine": ("pathfinder", {})}, {"engine": ("gibbs", {"heat": 2})}, {"settings": typed_json.dumps({"bend": 1})}],
)
def test_a_later_releases_engine_or_setting_asks_for_an_upgrade(saved, tmp_path, changes):
    with pytest.raises(be.DataError, match=r"(pathfinder|heat|bend).*Upgrade"):
        be.load(edited(saved, tmp_path / "fit.nc", **changes))


def test_no_name_or_text_in_a_file_is_run_as_code(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    touch = "__import__('pathlib').Path('ran').touch()"
    for setting in ({"formula": f"node({touch})"}, {"intercept": {"prior": "kl_divergence", "parameters": {}}}):
        with pytest.raises(be.DataError):
            be.load(edited(saved, tmp_path / "fit.nc", settings=typed_json.dumps(setting)))
    assert type(be.load(edited(saved, tmp_path / "fit.nc", model="load"))) is be.Fit
    assert not Path("ran").exists()


def test_a_fit_by_the_users_own_engine_opens_but_cannot_go_on(quick_fit, tmp_path):
    class Mine(be.Gibbs):
        pass

    fit = quick_fit(odd_graph(), engine=Mine(warmup=10), draws=10)
    fit.save(tmp_path / "fit.nc")
    be.load(tmp_path / "fit.nc").save(tmp_path / "fit.nc")
    loaded = be.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(TABLE), fit.predict(TABLE))
    with pytest.raises(TypeError, match="engine of your own"):
        loaded.extend(1)


def test_a_disk_that_fills_up_leaves_the_old_file_whole(saved, tmp_path):
    resource = pytest.importorskip("resource")
    fit, limits = be.load(saved), resource.getrlimit(resource.RLIMIT_FSIZE)
    (tmp_path / "fit.nc").write_bytes(b"old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*fit\.nc"):
            fit.save(tmp_path / "fit.nc")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"fit.nc": b"old"}


@pytest.mark.system
def test_a_fit_without_its_model_summarises_what_the_model_would_derive(quick_fit, tmp_path):
    class Mine(dist.Normal):
        pass

    model = be.LatentSpace(dim="auto", intercept=Mine(0.0, 1.0))
    fit = quick_fit(nx.path_graph(6), model, engine=be.SVI(steps=20), draws=10)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(be.load(tmp_path / "fit.nc").summary(), fit.summary())
