import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pytest

import bayesembed as be
from bayesembed.inference.chains import Chain

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")

RING = nx.cycle_graph(6)


@pytest.fixture
def path(quick_fit, tmp_path):
    quick_fit(RING, checkpoint=tmp_path / "run")
    return tmp_path / "run"


def test_a_finished_run_is_not_made_again(quick_fit, path, monkeypatch):
    expected = quick_fit(RING).embedding()
    monkeypatch.delattr(Chain, "advance")
    assert quick_fit(RING, checkpoint=path, threads=1).embedding().equals(expected)


@pytest.mark.parametrize(
    ("changed", "options"),
    [
        ("data", {"data": nx.path_graph(6)}),
        ("data", {"data": nx.cycle_graph("abcdef")}),
        ("model", {"model": be.LatentSpace(intercept=dist.Normal(0.0, 1.5))}),
        ("engine", {"engine": be.Gibbs(warmup=101)}),
        ("chains and seed", {"chains": 2, "seed": 1}),
        ("draws", {"draws": 101}),
    ],
)
def test_another_runs_checkpoint_is_refused_and_left_as_it_is(quick_fit, path, changed, options):
    before = path.read_bytes()
    with pytest.raises(be.DataError, match=f"differs in its {changed}\\."):
        quick_fit(**{"data": RING, "checkpoint": path} | options)
    assert path.read_bytes() == before


def test_other_and_damaged_files_are_refused_and_left_as_they_are(quick_fit, path):
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(np.array(quick_fit(RING)._run.sites["position"][0, 50]).tobytes())] ^= 1
    for content in (whole[: len(whole) // 2], bytes(flipped), b"source,target"):
        path.write_bytes(content)
        with pytest.raises(be.DataError, match="not a checkpoint of bayesembed, or it is damaged"):
            quick_fit(RING, checkpoint=path)
        assert path.read_bytes() == content


def test_a_folder_that_does_not_exist_is_refused_before_the_run(quick_fit, tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        quick_fit(RING, checkpoint=tmp_path / "absent" / "run", draws=10**9)


def test_extend_has_a_checkpoint_of_its_own(quick_fit, path, monkeypatch):
    fit, options = quick_fit(RING), {"progress": False, "checkpoint": path.with_name("more")}
    with pytest.raises(be.DataError, match="differs in its start"):
        fit.extend(100, checkpoint=path)
    longer = fit.extend(7, **options)
    monkeypatch.delattr(Chain, "advance")
    assert fit.extend(7, **options).embedding().equals(longer.embedding())
