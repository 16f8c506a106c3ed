"""The package as a guest in a process, in a terminal and in a notebook."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import bayesembed as be

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(page for folder in ("docs", "models", "inference") for page in (ROOT / folder).glob("*.md")),
]


def python(script, **options):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, **options)


def test_importing_loads_no_heavy_library():
    loaded = python("import sys, bayesembed.cli; print(*sys.modules)").stdout.split()
    assert not {"jax", "numba", "numpy", "arviz", "matplotlib"} & set(loaded)


@pytest.mark.system
def test_a_fit_needs_no_compiler_and_changes_no_global_setting():
    script = """
import logging, warnings
import arviz, jax, matplotlib, numba, numpy, numpyro, scipy.stats

def settings():
    return dict(jax.config.values), warnings.filters[:], logging.root.handlers[:], numpy.random.get_state()[2]

jax.numpy.ones(3).sum()
before = settings()
import bayesembed as be
fit = be.LatentSpace().fit([("a", "b"), ("b", "c"), ("a", "c")], progress=False)
fit.idata, fit.summary(), fit.plot()
print(fit.diagnostics.ok, settings() == before)
"""
    assert python(script, env=os.environ | {"PATH": ""}).stdout == "True True\n"


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.system
def test_ctrl_c_returns_the_draws_so_far_and_the_next_fit_works():
    script = """
import signal, networkx as nx, bayesembed as be
signal.signal(signal.SIGINT, signal.default_int_handler)
fit = be.LatentSpace().fit(nx.cycle_graph(10), draws=10**8)
print(fit.diagnostics.problems[0])
print(be.LatentSpace().fit(nx.cycle_graph(10), progress=False).diagnostics.ok)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            next(line for line in child.stderr if re.search(r"sampling.* \d{4,}/", line))
            child.send_signal(signal.SIGINT)
            printed = child.communicate(timeout=300)[0].splitlines()
        finally:
            child.kill()
    assert "interrupted, so it is incomplete" in printed[0]
    assert printed[1] == "True"


@pytest.fixture
def short_chains(monkeypatch):
    """Cut every run of Gibbs or SVI short, whoever sets it up."""

    def shorten(kind, **limits):
        check = kind.__post_init__

        def shortened(engine):
            check(engine)
            for name, most in limits.items():
                object.__setattr__(engine, name, min(getattr(engine, name), most))

        monkeypatch.setattr(kind, "__post_init__", shortened)

    shorten(be.Gibbs, warmup=100, thin=2, max_draws=100)
    shorten(be.SVI, steps=100)


EXAMPLES = pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda page: page.name
)


def run_examples(page):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), flags=re.DOTALL)), names)
    assert "be" in names


@EXAMPLES
@pytest.mark.docs
@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
def test_examples_in_the_manual_run(page, tmp_path, monkeypatch, short_chains):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


@EXAMPLES
@pytest.mark.slow
def test_examples_in_the_manual_run_at_full_length(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_links_in_the_manual_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.docs
@pytest.mark.parametrize("path", sorted((ROOT / "tutorials").glob("*.ipynb")), ids=lambda path: path.stem)
def test_tutorials_run_with_text_progress_and_pictures(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    streams = {
        name: "".join(each.text for each in outputs if each.get("name") == name) for name in ("stdout", "stderr")
    }
    assert "sampling: 100%" in streams["stdout"]
    assert streams["stderr"] == ""
    assert any("image/png" in output.get("data", {}) for output in outputs)
