"""The command as a process among others, and the examples of its page in the manual."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "bayesembed"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and pipes")


@pytest.fixture(autouse=True)
def _this_copy(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_help_and_usage_errors_import_no_heavy_library():
    script = """
import sys
from bayesembed.cli import main
for line in ["--help", "--version", "rank --help", "", "fit LatentSpace", "fit Latnt a -o b", "summary a --format xml",
             "fit LatentSpace a -o b --draws many", "rank a --within b", "rank a --source b", "predict a b"]:
    main(line.split())
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", script], **PIPES, text=True, check=True).stdout.splitlines()[-1]
    assert not {"jax", "numba", "numpy", "pandas", "scipy", "arviz", "matplotlib"} & set(loaded.split())


@pytest.mark.system
def test_each_verb_loads_only_what_it_needs(run, karate):
    karate.save("fit.nc")
    script = """
import sys
from bayesembed.cli import main
for line in sys.argv[1:]:
    assert main(line.split()) == 0
    print("Loaded", *sys.modules)
"""
    heavy = {"jax", "networkx", "matplotlib", "sklearn", "formulaic", "arviz", "scipy.stats", "scipy.optimize"}
    allowed = {f"fit {name} --help": set() for name in ("LatentSpace", "BlockModel", "LDA", "TPME", "LatentTree")}
    allowed |= {"rank fit.nc source=0": set(), "show fit.nc embedding": set()}
    allowed["summary fit.nc"] = {"scipy.stats", "scipy.optimize", "matplotlib"}  # which arviz-stats imports
    printed = subprocess.run([sys.executable, "-c", script, *allowed], **PIPES, text=True, check=True).stdout
    loaded = [heavy & set(line.split()) for line in printed.splitlines() if line.startswith("Loaded")]
    assert [names - fair for names, fair in zip(loaded, allowed.values(), strict=True)] == [set()] * len(allowed)


@posix
@pytest.mark.system
@pytest.mark.parametrize("words", [["--help"], ["rank", "fit.nc", "source=0"]])
def test_a_closed_pipe_is_quiet(words, run, karate, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    karate.save("fit.nc")
    reading, writing = os.pipe()
    os.close(reading)
    ended = subprocess.run([*COMMAND, *words], stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (141, b"")


@pytest.mark.system
def test_json_is_utf8_whatever_the_locale(run, quick_fit):
    quick_fit(nx.path_graph(["a", "b", "猫"])).save("fit.nc")
    words, env = ["rank", "fit.nc", "source=a", "--format", "json"], os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.run([*COMMAND, *words], **PIPES, env=env, check=True).stdout
    assert "猫".encode() in printed
    assert json.loads(printed)[0]["target"] == "猫"


@posix
@pytest.mark.system
@pytest.mark.parametrize(("warmup", "phase", "saved"), [(10**8, "warming", []), (10, "sampling", ["a.interrupted.nc"])])
def test_ctrl_c_is_quiet_and_keeps_any_draws(edges, warmup, phase, saved):
    words = f"fit LatentSpace edges.csv --engine Gibbs({warmup}) --draws 100000000 --progress --out a.nc".split()
    # A job in the background starts out deaf to Ctrl-C.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import bayesembed.__main__"
    with subprocess.Popen([sys.executable, "-c", script, *words], **PIPES, text=True) as child:
        try:
            next(line for line in child.stderr if re.search(rf"{phase}.* \d{{3,}}/", line))
            child.send_signal(signal.SIGINT)
            out, err = child.communicate(timeout=300)
        finally:
            child.kill()
    assert (child.returncode, out) == (130, "")
    assert len([line for line in err.splitlines() if line and phase not in line]) == len(saved)
    assert [path.name for path in Path().glob("*.nc")] == saved


@pytest.mark.docs
def test_the_shell_examples_of_the_manual_run(run, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "command_line.md").read_text("utf-8"), flags=re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    assert lines
    for line in lines:
        if line.startswith("bayesembed "):  # in this process, which imports once
            assert (ran := run(line.removeprefix("bayesembed "))).status == 0, ran.err
        else:
            subprocess.run(line, shell=True, check=True)
