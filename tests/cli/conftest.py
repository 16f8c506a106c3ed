import shlex
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import pytest

from bayesembed.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a line in an empty folder, and in this process."""
    monkeypatch.chdir(tmp_path)
    return lambda line: Ran(main(shlex.split(line)), *capsys.readouterr())


@pytest.fixture
def edges(run):
    rows = [f"{a},{b},{weight}\n" for a, b, weight in nx.karate_club_graph().edges(data="weight") if max(a, b) < 12]
    Path("edges.csv").write_text("source,target,weight\n" + "".join(rows))
    return Path("edges.csv")


@pytest.fixture(scope="session")
def _saved(tmp_path_factory, quick_fit):
    fit, path = quick_fit(nx.karate_club_graph(), draws=20), tmp_path_factory.mktemp("cli") / "fit.nc"
    fit.save(path)
    return fit, path


@pytest.fixture
def fit(run, _saved):
    """A run that is too short to converge, saved as fit.nc."""
    Path("fit.nc").write_bytes(_saved[1].read_bytes())
    return _saved[0]
